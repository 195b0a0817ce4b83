"""Figures of classifiers: scores, overtraining, importances and the two steps."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Flags, Floats
from stats.classifiers.dataset import Dataset
from stats.classifiers.diagnostics import ScoreComparison, ScoreGrid, bulk, score_grid
from stats.classifiers.two_step import TwoStepYields
from stats.classifiers.validation import CrossValidation
from stats.curve_plots import legend
from stats.style import (
    BACKGROUND_COLOUR,
    SIGNAL_COLOUR,
    axes_or_new,
    hep_style,
    plain,
    stairs_with_errors,
)

_BINS = 30


def _shares(values: Floats, weights: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """Each bin's share of the total weight, and its error."""
    share = weights / weights.sum()
    contents, squares = (np.histogram(values, edges, weights=w)[0] for w in (share, share**2))
    return contents, np.sqrt(np.maximum(squares, 0))


@hep_style()
def plot_distributions(
    data: Dataset, values: ArrayLike, name: str, rows: Flags | None = None, ax: Axes | None = None
) -> Axes:
    """The shape of a variable or score in each sample, optionally for the flagged rows only."""
    ax = axes_or_new(ax)
    column = np.asarray(values, float)
    weights = data.judging_weights if rows is None else data.judging_weights * rows
    edges = np.histogram_bin_edges(bulk(column[weights != 0], 0.002), _BINS)
    for code, process in enumerate(data.processes):
        own = data.process == code
        if weights[own].sum() > 0:
            shares = _shares(column[own], weights[own], edges)
            stairs_with_errors(ax, *shares, edges, label=plain(process))
    ax.set(xlabel=plain(name), ylabel="Share of events")
    ax.margins(y=0.2)
    legend(ax)
    return ax


@hep_style()
def plot_overtraining(comparisons: Mapping[str, ScoreComparison], ax: Axes | None = None) -> Axes:
    """Training scores as histograms and test scores as points, with the KS test's p-values."""
    ax = axes_or_new(ax)
    edges = np.histogram_bin_edges(np.concatenate([c.test for c in comparisons.values()]), _BINS)
    colours = SIGNAL_COLOUR, BACKGROUND_COLOUR
    for (name, scores), colour in zip(comparisons.items(), colours, strict=True):
        trained = _shares(scores.train, scores.train_weights, edges)
        stairs_with_errors(ax, *trained, edges, color=colour, linewidth=1, label=f"Training {name}")
        tested = _shares(scores.test, scores.test_weights, edges)
        label = f"Test {name} (KS p = {scores.ks.p_value:.2g})"
        ax.errorbar((edges[1:] + edges[:-1]) / 2, *tested, fmt="o", color=colour, label=label)
    ax.set(xlabel="Score", ylabel="Share of events", ylim=(0, 1.3 * ax.get_ylim()[1]))
    ax.legend(loc="upper center")
    return ax


@hep_style()
def plot_importances(importances: Mapping[str, Estimate], ax: Axes | None = None) -> Axes:
    """The twenty most important variables."""
    ax = axes_or_new(ax)
    names, losses = zip(*list(importances.items())[:20], strict=True)
    positions = range(len(names))
    ax.barh(positions, [loss.value for loss in losses], xerr=[loss.error for loss in losses])
    name_rows(ax, names)
    ax.set_xlabel("AUC lost when shuffled")
    ax.margins(x=0.05)
    return ax


def name_rows(ax: Axes, names: ArrayLike) -> None:
    """Label the rows 0, 1, ... from the top."""
    labels = [plain(name) for name in np.asarray(names)]
    ax.set_yticks(range(len(labels)), labels, fontsize="small")
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.yaxis.minorticks_off()
    ax.tick_params(axis="y", length=0)


def plot_score_map(validation: CrossValidation, ax: Axes | None = None) -> Axes:
    """The score of a two-variable classifier over its plane (arXiv:1010.3698, figures 17, 18)."""
    return plot_score_grid(score_grid(validation), ax)


@hep_style()
def plot_score_grid(grid: ScoreGrid, ax: Axes | None = None) -> Axes:
    ax = axes_or_new(ax)
    mesh = ax.pcolormesh(*grid.axes, grid.scores, cmap="RdBu", vmin=-1, vmax=1, rasterized=True)
    ax.set(xlabel=plain(grid.variables[0]), ylabel=plain(grid.variables[1]))
    ax.figure.colorbar(mesh, ax=ax, label="Score")
    return ax


@hep_style()
def plot_first_cut_scan(result: TwoStepYields, ax: Axes | None = None) -> Axes:
    """Purity and contamination against the first cut (arXiv:1706.02864, figure 8).

    Dashed lines are the one-step BDT of the first step's variables.
    """
    ax = axes_or_new(ax)
    cuts, standard = [point.cuts[0] for point in result.scan], next(iter(result.one_step.values()))
    for quantity, colour in (("purity", SIGNAL_COLOUR), ("contamination", BACKGROUND_COLOUR)):
        figures = [getattr(point, quantity) for point in result.scan]
        values, errors = 100 * np.array([(f.value, f.error) for f in figures]).T
        ax.errorbar(cuts, values, errors, fmt="o-", color=colour, label=quantity.capitalize())
        level = 100 * getattr(standard, quantity).value
        ax.axhline(level, color=colour, linestyle="--", linewidth=1, label=f"One-step {quantity}")
    ax.axvline(result.two_step.cuts[0], color="grey", linestyle=":", label="Chosen cut")
    ax.set(xlabel="Cut on the first score", ylabel="Per cent", ylim=(0, None))
    ax.margins(x=0.05)
    legend(ax)
    return ax
