"""Figures of templates and of mass fits."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from hist.intervals import poisson_interval
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from stats.base.estimates import Floats
from stats.style import COLOURS, SIGNAL_COLOUR, axes_or_new, hep_style, plain
from stats.templates.model import Channel
from stats.templates.morphing import SignalMorph

if TYPE_CHECKING:  # They load numba, which limits have no use for.
    from stats.mass.errors import MassErrors
    from stats.mass.fit import MassFit
    from stats.mass.resolution_curve import ResolutionCurve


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
        factor = 10 ** np.floor(np.log10(top.max() / density.max()))
        ax.stairs(factor * density, edges, color=SIGNAL_COLOUR, lw=2, label=f"Signal × {factor:g}")
    legend_above_data(ax)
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
    """Resolution against the true mass. Open markers: over 10% of the fits failed."""
    ax = axes_or_new(ax)
    for name, curve in curves.items():
        known = np.isfinite(curve.resolution)
        resolution, error = (np.where(known, v, np.nan) for v in (curve.resolution, curve.error))
        label = plain(name) if known.any() else f"{plain(name)}: no resolution"
        (line,) = ax.plot(curve.mass, resolution, "-o", label=label)
        ax.errorbar(curve.mass, resolution, error, fmt="none", lw=1, color=line.get_color())
        failing = curve.failed > 0.1
        ax.plot(curve.mass[failing], resolution[failing], "o", mfc="white", color=line.get_color())
    ax.margins(x=0.03)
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
    hatched = {"facecolor": "none", "edgecolor": "0.25", "hatch": "////", "linewidth": 0}
    ax.stairs(heights + errors, edges, baseline=heights - errors, fill=True, label=label, **hatched)


def draw_data(ax: Axes, counts: Floats, edges: Floats, divisors: Floats) -> None:
    bars = abs(poisson_interval(counts) - counts) / divisors
    centres = (edges[:-1] + edges[1:]) / 2
    ax.errorbar(centres, counts / divisors, bars, fmt="ko", lw=1, ms=4, label="Data")


def bin_frame(ax: Axes, edges: Floats | None, bins: int, label: str) -> tuple[Floats, Floats]:
    """Label the x axis, and give the edges to draw and the widths to divide by."""
    if edges is None:
        edges = np.arange(-0.5, bins, dtype=np.float64)
        label = f"Bin of {label}" if label else "Bin"
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel=plain(label or "Variable"), xlim=edges[[0, -1]])
    widths = np.diff(edges)
    return edges, np.ones(bins) if np.allclose(widths, widths[0], atol=0) else widths


def legend_above_data(ax: Axes) -> None:
    rows = (len(ax.get_legend_handles_labels()[0]) + 1) // 2
    ax.set_ylim(0, ax.get_ylim()[1] * (1.1 + 0.09 * rows))
    ax.legend(loc="upper right", ncols=2)
