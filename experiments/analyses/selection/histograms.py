"""Histograms of one variable in several samples."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import stats
from dcsr.tables.frames import units_of
from experiments.report.labels import label_of
from stats.base.estimates import Flags, Floats
from stats.classifiers.diagnostics import bulk
from stats.style import plain

DEFAULT_BINS = 30


@dataclass(frozen=True)
class Histograms:
    """The outer bins take the overflow. Events without a value are left out."""

    unit: str
    edges: Floats
    yields: dict[str, Floats]

    @classmethod
    def of(
        cls,
        values: Floats,
        weights: Floats,
        samples: dict[str, Flags],
        edges: Floats,
        unit: str = "",
    ) -> "Histograms":
        counted = np.isfinite(values)
        clipped = values.clip(edges[0], edges[-1])
        yields = {
            name: np.histogram(clipped[rows & counted], edges, weights=weights[rows & counted])[0]
            for name, rows in samples.items()
        }
        return cls(unit, edges, yields)

    @classmethod
    def of_classes(cls, data: stats.Dataset, values: Floats) -> "Histograms":
        samples = {name: data.process == code for code, name in enumerate(data.processes)}
        return cls.of(values, data.judging_weights, samples, edges_for(values, DEFAULT_BINS))

    @classmethod
    def of_column(cls, data: stats.Dataset, name: str) -> "Histograms":
        column = data.inputs([name])
        unit = units_of(column).get(name) or ""
        return replace(cls.of_classes(data, column[name].to_numpy()), unit=unit)

    def draw(self, ax: Any, name: str, normalise: bool = True, legend: bool = True) -> None:
        for sample, yields in self.yields.items():
            total = (yields.sum() or 1) if normalise else 1
            ax.stairs(yields / total, self.edges, label=plain(sample), linewidth=1.8)
        ax.set_xlabel(label_of(name, self.unit))
        ax.set_ylabel("Share of events" if normalise else "Expected events")
        ax.margins(x=0, y=0.25)
        if legend:
            ax.legend()


def edges_for(values: Floats, bins: int) -> Floats:
    """Even bins over the bulk of the values; whole numbers get a whole number to each bin."""
    values = values[np.isfinite(values)]
    low, high = bulk(values, 0.005)
    if values.size and (values == values.round()).all():
        step = math.ceil((high - low + 1) / bins)
        return np.arange(math.floor(low) - 0.5, high + step, step)
    return np.histogram_bin_edges([], bins, (low, high))
