"""Figures of templates and of mass fits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.ticker import MaxNLocator
from scipy.special import gammaincinv, ndtr

from stats.base.estimates import Floats
from stats.style import COLOURS, SIGNAL_COLOUR, axes_or_new, hep_style, plain
from stats.templates.comparison import DataComparison
from stats.templates.model import Channel
from stats.templates.morphing import SignalMorph

if TYPE_CHECKING:  # They load numba, which limits have no use for.
    from stats.mass.errors import MassErrors
    from stats.mass.fit import MassFit
    from stats.mass.resolution_curve import ResolutionCurve

# As a share of the axes.
_ROOM_FOR_A_NUMBER = 0.025
# Bins are drawn to scale unless their mean width is over this many times the median one.
_LONGEST_AXIS = 8


@hep_style()
def plot_templates(
    channel: Channel,
    ax: Axes | None = None,
    *,
    backgrounds: Mapping[str, Floats] | None = None,
    label: str = "",
) -> Axes:
    """The signal stacked on the background, or on its parts `backgrounds`, with any data."""
    ax = axes_or_new(ax)
    edges, widths = bin_frame(ax, channel.edges, len(channel.signal), label)
    floor = draw_stack(ax, backgrounds or {"Background": channel.background}, edges, widths)
    top = floor + channel.signal / widths
    ax.stairs(top, edges, baseline=floor, fill=True, color=SIGNAL_COLOUR, label="Signal")
    if channel.background_errors.any():
        draw_band(ax, floor, channel.background_errors / widths, edges, "Simulation error")
    if channel.observed is not None:
        draw_data(ax, channel.observed, edges, widths)
    ax.set_ylabel("Events per unit" if np.any(widths != 1) else "Events")
    density = channel.signal / widths
    # In the stack a large background hides the signal.
    if 0 < density.max() < 0.05 * top.max():
        draw_magnified(ax, density, edges, top.max())
    legend_above_data(ax)
    return ax


@hep_style()
def plot_template_map(channel: Channel, ax: Axes | None = None) -> Axes:
    """The bins of a two-variable template at their real edges, coloured by signal ÷ background.

    Parameters
    ----------
    channel
        It needs its `plane`, as `channels_from_events` gives it. Each bin bears the number under
        which `plot_templates` shows it, if there is room. The outer bins also hold the overflow.
    ax
        The axes to draw on.
    """
    if (plane := channel.plane) is None:
        raise ValueError("a template map needs a channel that is binned in two variables")
    ax = axes_or_new(ax)
    (x, y), bins = plane.edges, plane.bin_of_cell
    has_background = channel.background.any()
    with np.errstate(divide="ignore", invalid="ignore"):
        shown = channel.signal / channel.background if has_background else channel.signal
    shown = np.ma.masked_less_equal(np.nan_to_num(shown, posinf=0), 0)
    norm = None
    if shown.count() and shown.max() > 20 * shown.min():
        # A nearly empty bin would leave all the others in one colour.
        norm = LogNorm(max(shown.min(), shown.max() / 300), shown.max())
    # The darkest blues would hide the bins' numbers.
    colours = ListedColormap(colormaps["Blues"](np.linspace(0.03, 0.7, 256)))
    mesh = ax.pcolormesh(x, y, shown[bins].T, norm=norm, cmap=colours, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="Signal ÷ background" if has_background else "Signal")
    # Cells that were merged into one bin have no line between them.
    i, j = np.nonzero(np.diff(bins, axis=0))
    ax.vlines(x[i + 1], y[j], y[j + 1], color="black", linewidth=0.6)
    i, j = np.nonzero(np.diff(bins, axis=1))
    ax.hlines(y[j + 1], x[i], x[i + 1], color="black", linewidth=0.6)
    room = np.minimum.outer(np.diff(x) / np.ptp(x), np.diff(y) / np.ptp(y))
    for number in range(len(channel.signal)):
        column, row = np.unravel_index(np.argmax(room * (bins == number)), bins.shape)
        if room[column, row] > _ROOM_FOR_A_NUMBER:
            centre = x[column : column + 2].mean(), y[row : row + 2].mean()
            ax.text(*centre, str(number), ha="center", va="center", fontsize="xx-small")
    ax.set(xlabel=plain(plane.titles[0]), ylabel=plain(plane.titles[1]))
    return ax


@hep_style()
def plot_data_comparison(
    comparison: DataComparison, ax: Axes | None = None, *, label: str = ""
) -> Axes:
    """Data on the stacked simulation and its error band, above a panel with their ratio.

    Parameters
    ----------
    comparison
        The result of `compare_with_data`.
    ax
        The axes to draw on. The two panels are its `child_axes`.
    label
        The title of the horizontal axis.
    """
    ax = axes_or_new(ax)
    edges, expected, errors = comparison.edges, comparison.expected, comparison.errors
    upper, lower = ratio_panels(ax)
    lower.set(xlabel=plain(label or "Variable"), xlim=edges[[0, -1]])
    # A merged bin is drawn at the height of the even bins that it replaces.
    step = np.diff(edges).min()
    widths = np.diff(edges) / step
    parts = {name: comparison.scale * it for name, it in comparison.simulated.items()}
    top = draw_stack(upper, parts, edges, widths)
    band = "Simulation and systematic errors" if comparison.varied else "Simulation error"
    draw_band(upper, top, errors / widths, edges, band)
    draw_data(upper, comparison.observed, edges, widths)
    if comparison.signal is not None and comparison.signal.max() > 0:
        draw_magnified(upper, comparison.signal / widths, edges, top.max())
    upper.set_ylabel(f"Events / {step:.3g}")
    upper.set_title(str(comparison.goodness), loc="right", fontsize="medium")
    legend_above_data(upper)
    # The few events at a high score matter most, and a linear axis would hide them.
    if (depth := top.max() / top.min()) > 100:
        upper.set(ylim=(top.min() / 5, 3 * top.max() * depth**0.4), yscale="log")
    draw_ratio(lower, comparison.observed, expected, errors, edges)
    return ax


@hep_style()
def plot_signal_shapes(
    signal: SignalMorph, edges: Floats | None = None, ax: Axes | None = None, *, label: str = ""
) -> Axes:
    """The interpolated signal at five masses, each with unit area."""
    ax = axes_or_new(ax)
    masses = np.linspace(signal.masses[0], signal.masses[-1], 5)
    shapes = signal(masses)
    edges, widths = bin_frame(ax, edges, shapes.shape[1], label)
    for mass, shape in zip(masses, shapes, strict=True):
        ax.stairs(shape / shape.sum() / widths, edges, lw=1.8, label=f"Mass {mass:.4g}")
    ax.set_ylabel("Probability density")
    legend_above_data(ax)
    return ax


@hep_style()
def plot_likelihood_scans(
    fits: Mapping[str, "MassFit"], ax: Axes | None = None, *, label: str = "Mass"
) -> Axes:
    """−Δln L against the mass hypothesis, with each fit's parabola dashed."""
    ax = axes_or_new(ax)
    shown = []
    for name, fit in fits.items():
        masses = fit.hypotheses
        (line,) = ax.plot(masses, fit.delta_nll, label=plain(name))
        if np.isfinite(fit.error):
            parabola = ((masses - fit.mass) / fit.error) ** 2 / 2
            ax.plot(masses, parabola, "--", lw=1, color=line.get_color())
        shown.append(masses[np.convolve(fit.delta_nll < 5, np.ones(9), "same") > 0])
    ax.axhline(0.5, color="0.4", lw=1, ls=":")
    visible = np.concatenate(shown)
    ax.set(xlim=(visible.min(), visible.max()), ylim=(0, 4.5))
    ax.set(xlabel=plain(label), ylabel=r"$-\Delta\ln L$")
    ax.legend(loc="upper center", frameon=True, edgecolor="none", framealpha=0.9)
    return ax


@hep_style()
def plot_resolution(
    curves: Mapping[str, "ResolutionCurve"], ax: Axes | None = None, *, unit: str = "GeV"
) -> Axes:
    """Resolution against the true mass. Open markers: over 10% of the fits failed.

    Triangles mark what lies above five times the best variable's worst resolution.
    """
    ax = axes_or_new(ax)
    finite = (it.resolution[np.isfinite(it.resolution)] for it in curves.values())
    highest = 5 * min((it.max() for it in finite if it.size), default=np.inf)
    for name, curve in curves.items():
        known = np.isfinite(curve.resolution)
        resolution, error = (np.where(known, v, np.nan) for v in (curve.resolution, curve.error))
        label = plain(name) if known.any() else f"{plain(name)}: no resolution"
        uncut, resolution = resolution, np.where(resolution > highest, np.nan, resolution)
        (line,) = ax.plot(curve.mass, resolution, "-o", label=label)
        _mark_beyond(ax, curve.mass, uncut, highest, line.get_color())
        ax.errorbar(curve.mass, resolution, error, fmt="none", lw=1, color=line.get_color())
        failing = curve.failed > 0.1
        ax.plot(curve.mass[failing], resolution[failing], "o", mfc="white", color=line.get_color())
    ax.margins(x=0.03)
    ax.set_ylim(0, min(ax.get_ylim()[1], 1.05 * highest))
    suffix = f" [{plain(unit)}]" if unit else ""
    ax.set(xlabel=f"True mass{suffix}", ylabel=f"Mass resolution{suffix}")
    legend_above_data(ax)
    return ax


@hep_style()
def plot_mass_errors(
    errors: Mapping[str, "MassErrors"], ax: Axes | None = None, *, unit: str = "GeV"
) -> Axes:
    """The statistical error, that from each source and the total, for several variables.

    Parameters
    ----------
    errors
        Each variable's errors, by its name. All must have the same sources.
    ax
        The axes to draw on.
    unit
        The unit of the mass.
    """
    ax = axes_or_new(ax)
    names = ["Statistical", *next(iter(errors.values())).systematic, "Total"]
    rows, height = np.arange(len(names)), 0.8 / len(errors)
    for place, (name, each) in enumerate(errors.items()):
        figures = [each.statistical, *each.systematic.values(), each.total]
        values, spreads = np.array([(it.value, it.error) for it in figures]).T
        values = np.where(np.isfinite(values), values, np.nan)
        places = rows - 0.4 + (place + 0.5) * height
        ax.barh(places, values, height, xerr=spreads, error_kw={"lw": 1}, label=plain(name))
    ax.set_yticks(rows, [plain(name) for name in names])
    ax.set_yticks([], minor=True)
    suffix = f" [{plain(unit)}]" if unit else ""
    ax.set(xlim=(0, None), ylim=(len(names) - 0.5, -0.5), xlabel=f"Error on the mass{suffix}")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax


def draw_stack(ax: Axes, parts: Mapping[str, Floats], edges: Floats, widths: Floats) -> Floats:
    """Stack the backgrounds, and give the height of their top."""
    floor = 0 * widths
    for number, (name, yields) in enumerate(parts.items()):
        top = floor + yields / widths
        colour = COLOURS[1 + number % (len(COLOURS) - 1)]
        ax.stairs(top, edges, baseline=floor, fill=True, color=colour, label=plain(name))
        floor = top
    return floor


def draw_band(ax: Axes, heights: Floats, errors: Floats, edges: Floats, label: str) -> None:
    hatched: dict[str, Any] = {
        "facecolor": "none",
        "edgecolor": "0.25",
        "hatch": "////",
        "linewidth": 0,
    }
    ax.stairs(heights + errors, edges, baseline=heights - errors, fill=True, label=label, **hatched)


def draw_data(ax: Axes, counts: Floats, edges: Floats, divisors: Floats) -> None:
    bars = abs(poisson_interval(counts) - counts) / divisors
    centres = (edges[:-1] + edges[1:]) / 2
    ax.errorbar(centres, counts / divisors, bars, fmt="ko", lw=1, ms=4, label="Data")


def ratio_panels(ax: Axes) -> tuple[Axes, Axes]:
    """Divide the axes into a main panel, and a lower one with the same horizontal axis."""
    upper, lower = ax.inset_axes((0, 0.28, 1, 0.72)), ax.inset_axes((0, 0, 1, 0.25))
    ax.set_axis_off()
    upper.sharex(lower)
    upper.tick_params(labelbottom=False)
    return upper, lower


def draw_ratio(
    ax: Axes, observed: Floats | None, expected: Floats, errors: Floats, edges: Floats
) -> None:
    """Any data over the expected yields, in the band of their errors. The axis ends at 2."""
    expected = np.where(expected > 0, expected, np.nan)
    reach = np.nan_to_num(errors / expected)
    draw_band(ax, np.ones(len(expected)), reach, edges, "")
    ax.axhline(1, color="0.4", lw=1)
    if observed is not None:
        draw_data(ax, observed, edges, expected)
        reach = np.fmax(reach, abs(poisson_interval(observed) / expected - 1).max(axis=0))
        _mark_beyond(ax, (edges[:-1] + edges[1:]) / 2, observed / expected, 2, "black")
    span = float(np.clip(1.15 * np.nanmax(reach), 0.01, 1))
    ax.set(ylim=(1 - span, 1 + span), ylabel="Ratio")
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))


def draw_magnified(ax: Axes, signal: Floats, edges: Floats, height: float) -> None:
    """The signal's outline, times as many powers of ten as keep it below `height`."""
    factor = 10 ** np.floor(np.log10(max(height / signal.max(), 1)))
    label = "Signal" if factor == 1 else f"Signal × {factor:g}"
    ax.stairs(factor * signal, edges, color=SIGNAL_COLOUR, lw=2, label=label)


def _mark_beyond(ax: Axes, x: Floats, y: Floats, limit: float, colour: Any) -> None:
    if (is_beyond := y > limit).any():
        ax.plot(x[is_beyond], np.full(is_beyond.sum(), limit), "^", color=colour, clip_on=False)


def bin_frame(ax: Axes, edges: Floats | None, bins: int, label: str) -> tuple[Floats, Floats]:
    """Label the x axis, and give the edges to draw and the widths to divide by."""
    if edges is None:
        edges = np.arange(-0.5, bins, dtype=np.float64)
        label = f"Bin of {label}" if label else "Bin"
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    elif np.ptp(edges) > _LONGEST_AXIS * bins * np.median(np.diff(edges)):
        # A long tail would squeeze most bins into a line, so each gets the same room.
        ticks = np.arange(1, bins, -(-bins // 6))
        ax.set_xticks(ticks, [f"{edge:.4g}".replace("-", "−") for edge in edges[ticks]])
        edges = np.arange(bins + 1.0)
        label = f"{label or 'Variable'}, in bins of unequal width"
    ax.set(xlabel=plain(label or "Variable"), xlim=edges[[0, -1]])
    widths = np.diff(edges)
    return edges, np.ones(bins) if np.allclose(widths, widths[0], atol=0) else widths


def legend_above_data(ax: Axes) -> None:
    rows = (len(ax.get_legend_handles_labels()[0]) + 1) // 2
    ax.set_ylim(0, ax.get_ylim()[1] * (1.1 + 0.09 * rows))
    ax.legend(loc="upper right", ncols=2)


def poisson_interval(counts: Floats) -> Floats:
    """The two ends of Garwood's central 68.3% interval for each count's mean.

    `hist.intervals` has it too, but imports `scipy.stats`, which would slow every limit's start.
    """
    lower = np.where(counts > 0, gammaincinv(counts, ndtr(-1)), 0)
    return np.stack([lower, gammaincinv(counts + 1, ndtr(1))])
