"""Figures of the LEP method: −2 ln Q distributions, band plots and the spaghetti plot."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtr

from stats.base.estimates import Floats
from stats.limits.confidence import HypothesisTest, Levels
from stats.limits.scans import Scan
from stats.style import BACKGROUND_COLOUR, COLOURS, SIGNAL_COLOUR, axes_or_new, hep_style, plain

GREEN, YELLOW = "#2fbf4a", "#ffdf3b"
MINUS_2_LN_Q = r"$-2\ln Q$"
# The size of −2 ln Q at about 5σ.
DECISIVE = 25


@hep_style()
def plot_distributions(test: HypothesisTest, ax: Axes | None = None) -> Axes:
    """−2 ln Q under both hypotheses, with 1 − CL_b and CL_s+b shaded."""
    ax = axes_or_new(ax)
    both = test.background_only, test.signal_plus_background
    observed = [] if test.observed is None else [test.observed.minus_2_ln_q]
    ends = np.concatenate([*(each.quantile([0.0005, 0.9995]) for each in both), observed])
    margin = 0.03 * np.ptp(ends) or 1
    edges = np.linspace(ends.min() - margin, ends.max() + margin, 61)
    styles = [
        ("Background", BACKGROUND_COLOUR, r"$1 - \mathrm{CL_b}$", np.less),
        ("Signal + background", SIGNAL_COLOUR, r"$\mathrm{CL_{s+b}}$", np.greater_equal),
    ]
    for distribution, (name, colour, area, beyond) in zip(both, styles, strict=True):
        values, weights = distribution.values, distribution.probabilities
        weights = np.full(len(values), 1 / len(values)) if weights is None else weights
        ax.stairs(np.histogram(values, edges, weights=weights)[0], edges, color=colour, label=name)
        for value in observed:
            tail = np.histogram(values, edges, weights=weights * beyond(values, value - 1e-9))[0]
            ax.stairs(tail, edges, fill=True, color=colour, alpha=0.35, label=area)
    for value in observed:
        ax.axvline(value, ymax=0.72, color="black", label="Observed")
    ax.set(xlabel=MINUS_2_LN_Q, ylabel="Probability", ylim=(0, 1.4 * ax.get_ylim()[1]))
    ax.legend(loc="upper center", ncols=2)
    return ax


@hep_style()
def plot_likelihood_ratio(scan: Scan, ax: Axes | None = None, *, label: str = "Test mass") -> Axes:
    """−2 ln Q against the test mass, with the bands expected of the background."""
    ax = axes_or_new(ax)
    _scan_bands(ax, scan, "minus_2_ln_q", label)
    _signal_curves(ax, scan, "minus_2_ln_q")
    ax.axhline(0, color="0.4", lw=1)
    ax.set_ylabel(MINUS_2_LN_Q)
    # Masses that are settled either way would flatten the open ones, if there are enough of those.
    if np.mean([levels.minus_2_ln_q < DECISIVE for levels in scan.expected[2]]) >= 0.25:
        lowest = min((levels.minus_2_ln_q for levels in scan.observed or ()), default=0)
        low, high = ax.get_ylim()
        ax.set_ylim(max(low, min(-DECISIVE, 1.1 * lowest)), min(high, 2 * DECISIVE))
    _legend_on_top(ax)
    return ax


@hep_style()
def plot_cls(scan: Scan, ax: Axes | None = None, *, label: str = "Test mass") -> Axes:
    """CLs along a scan of the mass or of the signal strength."""
    ax = axes_or_new(ax)
    _scan_bands(ax, scan, "cls", label)
    ax.axhline(1 - scan.confidence, color=BACKGROUND_COLOUR, lw=1)
    lowest = min(levels.cls for levels in (*scan.expected[0], *(scan.observed or ())))
    floor = np.clip(lowest, 1e-8, (1 - scan.confidence) / 10)
    ax.set(yscale="log", ylim=(floor, 1.3), ylabel=r"$\mathrm{CL_s}$")
    _legend_on_top(ax)
    return ax


@hep_style()
def plot_p_values(scan: Scan, ax: Axes | None = None, *, label: str = "Test mass") -> Axes:
    """1 − CL_b against the test mass, with lines at one-sided significances."""
    ax = axes_or_new(ax)
    if scan.observed is not None:
        _curve(ax, scan.points, scan.observed, "p_value", color="black", label="Observed")
    _signal_curves(ax, scan, "p_value")
    floor = np.clip(ax.dataLim.ymin / 3, 1e-9, 1e-3)
    for sigma in (sigma for sigma in range(1, 6) if ndtr(-sigma) > floor):
        ax.axhline(ndtr(-sigma), color="0.5", lw=0.8, ls=":")
        ax.text(1.01, ndtr(-sigma), f"{sigma}σ", va="center", transform=ax.get_yaxis_transform())
    ax.set(yscale="log", ylim=(floor, 1.3), xlim=scan.points[[0, -1]])
    ax.set(xlabel=plain(label), ylabel=r"$1 - \mathrm{CL_b}$")
    _legend_on_top(ax)
    return ax


@hep_style()
def plot_strength_limits(
    scans: Mapping[float, Scan], ax: Axes | None = None, *, label: str = "Test mass"
) -> Axes:
    """The upper limit on the signal strength against the test mass."""
    ax = axes_or_new(ax)
    masses = np.array(sorted(scans))
    ordered = [scans[mass] for mass in masses]
    bands = np.array([[limit.value for limit in scan.expected_limits] for scan in ordered], float)
    _bands(ax, masses, bands.T, label)
    if observed := [scan.observed_limit.value for scan in ordered if scan.observed_limit]:
        ax.plot(masses, np.array(observed, float), "k-o", ms=3, label="Observed")
    ax.axhline(1, color=BACKGROUND_COLOUR, lw=1)
    ax.set(yscale="log", ylabel=f"{100 * ordered[0].confidence:g}% limit on signal strength")
    _legend_on_top(ax)
    return ax


@hep_style()
def plot_spaghetti(
    weights: pd.DataFrame, ax: Axes | None = None, *, label: str = "Test mass"
) -> Axes:
    """`candidate_weights` against the test mass. Curves carry their candidates' ranks."""
    ax = axes_or_new(ax)
    masses = weights.columns.to_numpy(float)
    # Candidates in one bin share a curve.
    ranks: dict[tuple[float, ...], list[int]] = {}
    for rank, row in enumerate(weights.to_numpy(), start=1):
        ranks.setdefault(tuple(row), []).append(rank)
    for curve, shared in ranks.items():
        name = f"{shared[0]}" if len(shared) == 1 else f"{shared[0]}–{shared[-1]}"
        ax.plot(masses, curve, "-" if len(ax.lines) < len(COLOURS) else "--", lw=1.4, label=name)
    ax.set(xlabel=plain(label), ylabel=r"Event weight $\ln(1 + s/b)$", xlim=masses[[0, -1]])
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=5)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), title="Candidate", fontsize="x-small")
    return ax


def _scan_bands(ax: Axes, scan: Scan, field: str, label: str) -> None:
    bands = np.array([[getattr(levels, field) for levels in band] for band in scan.expected])
    # Far below the limit, a bound is where the toys run out, and no edge of a band.
    bounded = np.array([[field in levels.bounds for levels in band] for band in scan.expected])
    bands[bounded & (bands < 1 - scan.confidence)] = 0
    _bands(ax, scan.points, bands, label)
    if scan.observed is not None:
        _curve(ax, scan.points, scan.observed, field, color="black", label="Observed")


def _bands(ax: Axes, points: Floats, bands: Floats, label: str) -> None:
    ax.fill_between(points, bands[0], bands[4], color=YELLOW, lw=0, label="±2σ")
    ax.fill_between(points, bands[1], bands[3], color=GREEN, lw=0, label="±1σ")
    ax.plot(points, bands[2], "k--", lw=1.4, label="Expected, background")
    ax.set(xlabel=plain(label), xlim=points[[0, -1]])


def _signal_curves(ax: Axes, scan: Scan, field: str) -> None:
    with_signal = [test.expected_with_signal for test in scan.tests]
    _curve(ax, scan.points, with_signal, field, color=SIGNAL_COLOUR, label="Expected, signal")
    if injected := [test.injected for test in scan.tests if test.injected]:
        _curve(ax, scan.points, injected, field, color=COLOURS[4], label="Injected signal")


def _curve(
    ax: Axes, points: Floats, curve: Sequence[Levels], field: str, color: str, label: str
) -> None:
    """Upper bounds get a downward triangle."""
    values = np.array([getattr(levels, field) for levels in curve])
    ax.plot(points, values, "-" if label == "Observed" else "-.", color=color, label=label)
    bounded = np.array([field in levels.bounds for levels in curve])
    ax.plot(points[bounded], values[bounded], "v", color=color)


def _legend_on_top(ax: Axes) -> None:
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1.2)
