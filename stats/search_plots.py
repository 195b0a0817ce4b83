"""Figures of sets of variables: correlations, pairs, and the course of the search."""

from collections.abc import Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from stats.base.estimates import Estimate
from stats.classifier_plots import name_rows
from stats.curve_plots import SIC, SIGNAL_EFFICIENCY, legend, points_to_draw
from stats.style import COLOURS, SIGNAL_COLOUR, axes_or_new, hep_style, plain
from stats.variables.ranking import PairMatrix
from stats.variables.search import ChosenSets

_MOST_NUMBERED = 14


@hep_style()
def plot_correlations(matrix: pd.DataFrame, ax: Axes | None = None) -> Axes:
    return _matrix(axes_or_new(ax), 100 * matrix, "Correlation [%]", "RdBu_r", (-100, 100))


@hep_style()
def plot_pairs(pairs: PairMatrix, improvement: bool = True, ax: Axes | None = None) -> Axes:
    """What each pair gains over its better variable or, if not `improvement`, its maximum SIC."""
    values = 100 * (pairs.improvement if improvement else pairs.max_sic)
    label = "Gain over the better variable [%]" if improvement else "Maximum SIC [%]"
    matrix = pd.DataFrame(values, pairs.variables, pairs.variables)
    limits = np.nanmin(values), np.nanmax(values)
    return _matrix(axes_or_new(ax), matrix, label, "Blues", limits)


def _matrix(
    ax: Axes, matrix: pd.DataFrame, label: str, colours: str, limits: tuple[float, float]
) -> Axes:
    values, steps = matrix.to_numpy(), np.arange(len(matrix))
    mesh = ax.pcolormesh(steps, steps, values, cmap=colours, vmin=limits[0], vmax=limits[1])
    name_rows(ax, matrix.index)
    names = [plain(name) for name in matrix.columns]
    ax.set_xticks(steps, names, rotation=45, ha="right", rotation_mode="anchor", fontsize="small")
    ax.minorticks_off()
    ax.tick_params(length=0)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    if len(matrix) <= _MOST_NUMBERED:
        for row, column in np.argwhere(np.isfinite(values)):
            dark = sum(mesh.to_rgba(values[row, column])[:3]) < 1.5
            text = str(round(values[row, column]))
            colour = "white" if dark else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=8, color=colour)
    return ax


@hep_style()
def plot_convergence(search: ChosenSets, ax: Axes | None = None) -> Axes:
    """SIC curves of the best sets of each size: solid, dashed and dotted by rank (figure 24)."""
    ax = axes_or_new(ax)
    count = len(search.stages)
    colours = matplotlib.colormaps["turbo"](np.linspace(0, 1, count)) if count > 10 else COLOURS
    for number, (stage, colour) in enumerate(zip(search.stages, colours, strict=False), 1):
        for kept, line in zip(stage, ("-", "--", ":"), strict=False):
            shown = points_to_draw(kept.curve)
            x, y = kept.curve.signal_efficiency[shown], kept.curve.sic[shown]
            first = line == "-"
            ax.plot(x, y, line, color=colour, lw=1.6 if first else 0.8, label=str(number) * first)
    ax.set(xlabel=SIGNAL_EFFICIENCY, ylabel=SIC, xlim=(0, 1))
    legend(ax, title="Variables")
    return ax


def plot_growth(search: ChosenSets, ax: Axes | None = None) -> Axes:
    """The held-out maximum SIC of the best set of each size."""
    curves = [stage[0].curve for stage in search.stages]
    return plot_maxima([Estimate(c.max_sic, c.max_sic_error) for c in curves], ax)


@hep_style()
def plot_maxima(maxima: Sequence[Estimate], ax: Axes | None = None) -> Axes:
    """Maximum SIC with one variable, two, and so on."""
    ax = axes_or_new(ax)
    sizes = np.arange(1, len(maxima) + 1)
    ax.errorbar(sizes, [m.value for m in maxima], [m.error for m in maxima], fmt="o-")
    _stage_axis(ax, len(maxima))
    ax.set_ylabel("Maximum SIC")
    return ax


@hep_style()
def plot_stages(search: ChosenSets, ax: Axes | None = None) -> Axes:
    """From the first to the last stage at which each variable was in a kept set (table 4)."""
    ax = axes_or_new(ax)
    ranges = search.stage_ranges
    first, last = np.array(list(ranges.values())).T
    colours = [SIGNAL_COLOUR if name in search.variables else "silver" for name in ranges]
    ax.barh(range(len(ranges)), last - first + 0.8, left=first - 0.4, color=colours)
    name_rows(ax, list(ranges))
    _stage_axis(ax, len(search.stages))
    return ax


def _stage_axis(ax: Axes, stages: int) -> None:
    ax.set(xlabel="Number of variables", xlim=(0.5, stages + 0.5))
    ax.set_xticks(range(1, stages + 1, stages // 16 + 1))
    ax.xaxis.minorticks_off()
