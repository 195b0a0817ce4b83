"""Figures of how cuts change the background's spectrum of a mass."""

import numpy as np
from matplotlib.axes import Axes

from stats.base.estimates import Floats
from stats.cuts.sculpting import TOLERANCE, CutFlatness, Flatness
from stats.style import COLOURS, axes_or_new, hep_style, plain

# Grey is kept for the background before any cut.
_CUT_COLOURS = [colour for colour in COLOURS if colour != COLOURS[3]]


@hep_style()
def plot_flatness(result: Flatness, name: str = "mass", ax: Axes | None = None) -> Axes:
    """The background's efficiency against the mass for each cut, relative to its mean."""
    ax = axes_or_new(ax)
    ax.axhspan(1 - TOLERANCE, 1 + TOLERANCE, color=COLOURS[3], alpha=0.25, linewidth=0)
    ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    for number, cut in enumerate(result.cuts):
        edges = np.clip(cut.edges, *result.edges[[0, -1]])
        _draw(ax, result, number, edges, cut.relative, cut.errors)
    ax.set_ylim(0, 1.3 * max(ax.get_ylim()[1], 1.6))
    return _finished(ax, result, name, "Background efficiency ÷ its mean")


@hep_style()
def plot_spectra(result: Flatness, name: str = "mass", ax: Axes | None = None) -> Axes:
    """The shape of the background's spectrum before any cut and after each one."""
    ax = axes_or_new(ax)
    ax.stairs(result.spectrum, result.edges, fill=True, color=COLOURS[3], alpha=0.4, label="No cut")
    for number, cut in enumerate(result.cuts):
        _draw(ax, result, number, result.edges, cut.spectrum, cut.spectrum_errors)
    ax.set_ylim(0, 1.3 * ax.get_ylim()[1])
    return _finished(ax, result, name, "Share of the background")


def _draw(
    ax: Axes, result: Flatness, number: int, edges: Floats, values: Floats, errors: Floats
) -> None:
    colour, label = _CUT_COLOURS[number % len(_CUT_COLOURS)], _label(result.cuts[number])
    ax.stairs(values, edges, baseline=None, color=colour, linewidth=1.4, label=label)
    # Each cut's error bars stand at their own place in the bin, so that none hides another.
    places = edges[:-1] + np.diff(edges) * (number + 1) / (len(result.cuts) + 1)
    ax.errorbar(places, values, errors, fmt="none", color=colour, linewidth=0.9)


def _label(cut: CutFlatness) -> str:
    return f"Best {100 * cut.efficiency:.2g}%"


def _finished(ax: Axes, result: Flatness, name: str, quantity: str) -> Axes:
    for edge, label in zip(result.window or (), ("Signal window", None), strict=False):
        ax.axvline(edge, ymax=0.8, color="black", linewidth=0.8, linestyle="--", label=label)
    ax.set(xlabel=plain(name), ylabel=quantity, xlim=result.edges[[0, -1]])
    if ax.get_legend_handles_labels()[1]:
        ax.legend(ncols=3, loc="upper center")
    return ax
