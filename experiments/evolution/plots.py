"""The figures of a run."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dcsr.tables.arrays import Floats
from stats.style import axes_or_new, hep_style, plain

_MOST_POINTS = 17
_MOST_RUNS_DRAWN = 100


class RunTables(Protocol):
    """What the figures need of a `dcsr.Runs`."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def front(self) -> pd.DataFrame: ...
    @property
    def losses(self) -> pd.DataFrame: ...
    @property
    def convergence(self) -> pd.DataFrame: ...


@hep_style()
def plot_history(history: pd.DataFrame, label: str, ax: Axes | None = None) -> Axes:
    """The best training loss after each generation."""
    ax = axes_or_new(ax)
    marker = "o" if len(history) < 20 else ""
    ax.plot(history["generation"], history["best_loss"], drawstyle="steps-post", marker=marker)
    ax.set(xlabel="Generation", ylabel=plain(label), yscale=_scale(history["best_loss"]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.03)
    return ax


@hep_style()
def plot_convergence(groups: Mapping[str, RunTables], label: str, ax: Axes | None = None) -> Axes:
    """Each group's median training loss by generation, in the band of its central 68% of runs.

    A lone group also shows the runs themselves.
    """
    ax = axes_or_new(ax)
    for name, runs in groups.items():
        course = runs.convergence
        x = course["generation"]
        (line,) = ax.plot(x, course["median"], marker="o" * (len(x) < 2), label=plain(name))
        ax.fill_between(x, course["low"], course["high"], color=line.get_color(), alpha=0.2, lw=0)
        if len(groups) == 1:
            ax.plot(
                runs.losses.iloc[:, :_MOST_RUNS_DRAWN], color="grey", lw=0.5, alpha=0.5, zorder=1
            )
    losses = pd.concat(runs.convergence[end] for runs in groups.values() for end in ("low", "high"))
    ax.set(xlabel="Generation", ylabel=plain(label), yscale=_scale(losses))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.03)
    ax.legend(fontsize="small" if len(groups) > 4 else None)
    return ax


@hep_style()
def plot_merged_fronts(groups: Mapping[str, RunTables], label: str, ax: Axes | None = None) -> Axes:
    """Each group's merged front as a line, and the formula that each of its runs chose as a dot."""
    ax = axes_or_new(ax)
    losses = []
    for name, runs in groups.items():
        front = runs.front[(runs.front["size"] > 1) | (len(runs.front) < 4)]
        (line,) = ax.plot(front["size"], front["loss"], drawstyle="steps-post", label=plain(name))
        ax.plot(runs.table["size"], runs.table["loss"], "o", color=line.get_color(), alpha=0.5)
        losses.append(front["loss"])
    ax.set(xlabel="Nodes", ylabel=plain(label), yscale=_scale(pd.concat(losses)))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.03)
    ax.legend(fontsize="small" if len(groups) > 4 else None)
    return ax


@hep_style()
def plot_front(
    front: pd.DataFrame, label: str, ax: Axes | None = None, short: int | None = None
) -> Axes:
    """Loss against size, with the chosen formula marked, and that of the size `short`."""
    ax = axes_or_new(ax)
    # A lone input is often so far off that it would flatten the rest of the curve.
    shown = front[(front["size"] > 1) | front["chosen"] | (len(front) < 4)]
    ax.plot(shown["size"], shown["loss"], drawstyle="steps-post", label="Training events")
    ax.plot(shown["size"], shown["validation_loss"], "o", label="Validation events")
    chosen = front[front["chosen"]]
    ax.plot(chosen["size"], chosen["validation_loss"], "*", markersize=15, label="Chosen")
    if len(marked := front[front["size"] == short]):
        ax.plot(marked["size"], marked["validation_loss"], "D", markersize=8, label="Short")
    ax.set(xlabel="Nodes", ylabel=plain(label), yscale=_scale(shown["loss"]))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(x=0.03)
    ax.legend()
    return ax


def response_table(values: Floats, target: Floats, weight: Floats) -> pd.DataFrame:
    """A variable's median and central 68% in ranges of the true value, for `plot_response`."""
    count = int(np.clip(len(target) // 20, 1, _MOST_POINTS))
    edges = np.unique(np.quantile(target, np.linspace(0, 1, count + 1)[:-1]))
    slot, rows = np.searchsorted(edges, target, side="right"), []
    for each in np.unique(slot[weight > 0]):
        here = (slot == each) & (weight > 0)
        levels = np.quantile(
            values[here], [0.16, 0.5, 0.84], weights=weight[here], method="inverted_cdf"
        )
        rows.append((np.average(target[here], weights=weight[here]), *levels))
    return pd.DataFrame(rows, columns=["true", "low", "median", "high"])


@hep_style()
def plot_response(
    variables: Mapping[str, pd.DataFrame], label: str, ax: Axes | None = None
) -> Axes:
    """Each variable's median and central 68% against the true value.

    The first variable and the ideal line set the axis, which the others can at most triple.
    """
    ax = axes_or_new(ax)
    for index, (name, table) in enumerate(variables.items()):
        centres, low, median, high = table.to_numpy().T
        step = np.ptp(centres) / len(centres) / (len(variables) + 2)
        places = centres + step * (index - (len(variables) - 1) / 2)
        ax.errorbar(
            places, median, [median - low, high - median], fmt="o", linewidth=1.2, label=plain(name)
        )
    ax.axline((centres[0], centres[0]), slope=1, color="black", linewidth=0.8, label="Ideal")
    ax.set(xlabel=plain(f"True {label}"), ylabel="Median and central 68%")
    ax.margins(x=0.03, y=0.2)
    own = next(iter(variables.values())).to_numpy()
    if reach := np.ptp(own):
        ax.set_ylim(*np.clip(ax.get_ylim(), own.min() - reach, own.max() + reach))
    ax.legend(loc="upper left", ncols=1 + (len(variables) > 2))
    return ax


def _scale(losses: pd.Series) -> str:
    return "log" if 0 < 20 * losses.min() < losses.max() else "linear"
