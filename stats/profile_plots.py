"""Figures of profile-likelihood fits: the yields against the data, the pulls and the impacts."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from stats.base.estimates import Floats
from stats.limit_plots import GREEN, YELLOW
from stats.profiling.results import ProfileFit, RegionYields
from stats.style import BACKGROUND_COLOUR, COLOURS, SIGNAL_COLOUR, axes_or_new, hep_style, plain
from stats.template_plots import (
    bin_frame,
    draw_band,
    draw_data,
    draw_magnified,
    draw_ratio,
    draw_stack,
    legend_above_data,
    ratio_panels,
)

MAX_PARAMETERS = 20


@hep_style()
def plot_fitted_yields(yields: RegionYields, ax: Axes | None = None, *, label: str = "") -> Axes:
    """One region's stacked yields with their error, and below them the ratio of any data to them.

    Parameters
    ----------
    yields
        An entry of a `ProfileFit`'s `prefit` or `postfit`.
    ax
        The axes to draw on, whose lowest quarter becomes the ratio's panel.
    label
        The title of the horizontal axis.
    """
    ax = axes_or_new(ax)
    upper, lower = ratio_panels(ax)
    edges, widths = bin_frame(lower, yields.edges, len(yields.signal), label)
    if len(widths) == 1:
        lower.set_xlabel("All events")
        lower.set_xticks([])
    floor = draw_stack(upper, yields.backgrounds, edges, widths)
    total = floor + yields.signal / widths
    if yields.signal.any():
        # A negative fitted signal is outlined, so that it does not hide the background.
        style = {"fill": True, "baseline": floor} if yields.signal.sum() > 0 else {"lw": 1.5}
        upper.stairs(total, edges, color=SIGNAL_COLOUR, label="Signal", **style)
    # In the stack a large background hides the signal.
    if yields.signal.sum() > 0 and abs(yields.signal / widths).max() < 0.05 * total.max():
        draw_magnified(upper, yields.signal / widths, edges, total.max() / 2)
    draw_band(upper, total, yields.errors / widths, edges, "Uncertainty")
    if yields.observed is not None:
        draw_data(upper, yields.observed, edges, widths)
    draw_ratio(lower, yields.observed, total * widths, yields.errors, edges)
    upper.set_ylabel("Events per unit" if np.any(widths != 1) else "Events")
    legend_above_data(upper)
    return ax


@hep_style()
def plot_pulls(fit: ProfileFit, ax: Axes | None = None) -> Axes:
    """The fitted nuisance parameters against their bands before the fit, at most the first 20.

    Parameters
    ----------
    fit
        The result of `ProfileLikelihood.fit`. Its impacts, if it has any, give the order.
    ax
        The axes to draw on.
    """
    ax = axes_or_new(ax)
    names = [name for name in fit.impacts or fit.pulls if name in fit.pulls][:MAX_PARAMETERS]
    values, errors = ([getattr(fit.pulls[it], key) for it in names] for key in ("value", "error"))
    ax.axvspan(-2, 2, color=YELLOW, lw=0)
    ax.axvspan(-1, 1, color=GREEN, lw=0)
    ax.axvline(0, color="black", ls="--", lw=1)
    ax.errorbar(values, _named_rows(ax, names), xerr=errors, fmt="ko", lw=1.5)
    reach = max(3, 1.1 * np.nansum(abs(np.array([values, errors])), axis=0).max(initial=0))
    ax.set(xlim=(-reach, reach), xlabel=r"Pull, $(\hat\theta - \theta_0)/\Delta\theta$")
    return ax


@hep_style()
def plot_impacts(fit: ProfileFit, ax: Axes | None = None) -> Axes:
    """How far each parameter moves the signal strength, for the 20 that move it most.

    Parameters
    ----------
    fit
        The result of `ProfileLikelihood.fit`, with its impacts.
    ax
        The axes to draw on.
    """
    ax = axes_or_new(ax)
    names = list(fit.impacts)[:MAX_PARAMETERS]
    rows = _named_rows(ax, names)
    for side, sign, colour, offset in (
        ("up", "+", COLOURS[0], -0.2),
        ("down", "−", COLOURS[1], 0.2),
    ):
        after, before = (
            [getattr(fit.impacts[name], key) for name in names] for key in (side, f"prefit_{side}")
        )
        ax.barh(rows + offset, after, 0.38, color=colour, label=f"{sign}1σ after the fit")
        outlined = f"{sign}1σ before it"
        ax.barh(rows + offset, before, 0.38, fill=False, edgecolor=colour, lw=1.2, label=outlined)
    ax.axvline(0, color="black", lw=1)
    reach = 1.1 * abs(np.array(ax.get_xlim())).max()
    ax.set(xlim=(-reach, reach), xlabel="Change in the fitted signal strength")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


@hep_style()
def plot_fitted_strengths(
    fits: Mapping[float, ProfileFit], ax: Axes | None = None, *, label: str = "Test mass"
) -> Axes:
    """The fitted signal strength against the test mass, with its total and statistical errors.

    Parameters
    ----------
    fits
        The fit at each test mass.
    ax
        The axes to draw on.
    label
        The title of the horizontal axis.
    """
    ax = axes_or_new(ax)
    masses = sorted(fits)
    rows = [
        (fits[it].strength.value, fits[it].strength.error, fits[it].statistical_error)
        for it in masses
    ]
    values, total, statistical = np.array(rows).T
    ax.errorbar(masses, values, total, fmt="ko", lw=1, capsize=3, label="Total error", zorder=3)
    ax.errorbar(
        masses,
        values,
        statistical,
        fmt="none",
        lw=5,
        color=SIGNAL_COLOUR,
        label="Statistical error",
    )
    ax.margins(x=0.04)
    ax.axhline(0, color="0.4", lw=1)
    ax.axhline(1, color=BACKGROUND_COLOUR, lw=1)
    ax.set(xlabel=plain(label), ylabel="Fitted signal strength")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax


def _named_rows(ax: Axes, names: list[str]) -> Floats:
    rows = np.arange(len(names), dtype=float)
    ax.set_yticks(rows, [plain(name) for name in names])
    ax.set_yticks([], minor=True)
    ax.set_ylim(len(names) - 0.3, -0.7)
    return rows
