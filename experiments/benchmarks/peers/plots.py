"""Held-out error against time."""

from collections.abc import Mapping, Sequence
from math import ceil

import matplotlib.pyplot as plt
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from experiments.benchmarks.base.records import Record
from stats.style import COLOURS, hep_style

_COLUMNS = 5


@hep_style()
def plot_errors(records: Sequence[Record], labels: Mapping[str, str]) -> Figure:
    """A panel for each problem and size, and a line for each engine that `labels` names."""
    panels = list(dict.fromkeys((each["rows"], each["problem"]) for each in records))
    columns = min(_COLUMNS, len(panels))
    lines = ceil(len(panels) / columns)
    size = (max(3.4 * columns, 6.4), 2.8 * lines + 1)
    figure, axes = plt.subplots(lines, columns, figsize=size, squeeze=False)
    handles = {}
    for record in records:
        engine, curve = record["engine"], record["curve"]
        ax = axes.flat[panels.index((record["rows"], record["problem"]))]
        (handles[labels[engine]],) = ax.plot(
            [point["seconds"] for point in curve],
            [point["error"] for point in curve],
            marker="o",
            markersize=3,
            drawstyle="steps-post",
            color=COLOURS[list(labels).index(engine)],
        )
        ax.set(xscale="log", yscale="log")
        ax.set_title(f"{record['problem']}, {record['training_rows']:,} rows", fontsize="medium")
    for ax in axes.flat[: len(panels)]:
        ax.margins(0.06)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0, 0)))
        low, high = ax.get_ylim()
        if high < 10 * low:
            ax.set_yscale("linear")
    for ax in axes.flat[len(panels) :]:
        ax.remove()
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=5, fontsize="medium")
    figure.supxlabel("Processor time [s]")
    figure.supylabel("Held-out RMS error / σ")
    return figure
