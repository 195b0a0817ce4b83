"""Histograms of one variable in several samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import stats
from dcsr.tables.frames import units_of
from experiments.report.labels import label_of
from stats.base.estimates import Flags, Floats
from stats.base.ranges import even_edges
from stats.classifiers.diagnostics import bulk
from stats.style import plain, stairs_with_errors

DEFAULT_BINS = 30


@dataclass(frozen=True)
class Histograms:
    """The outer bins take the overflow. Events without a value are left out."""

    unit: str
    edges: Floats
    yields: dict[str, Floats]
    errors: dict[str, Floats]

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
        yields, errors = {}, {}
        for name, rows in samples.items():
            own, weight = clipped[rows & counted], weights[rows & counted]
            yields[name], squares = (np.histogram(own, edges, weights=weight**n)[0] for n in (1, 2))
            errors[name] = np.sqrt(abs(squares))
        return cls(unit, edges, yields, errors)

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
            errors = self.errors[sample] / abs(total)
            stairs_with_errors(ax, yields / total, errors, self.edges, label=plain(sample))
        ax.set_xlabel(label_of(name, self.unit))
        ax.set_ylabel("Share of events" if normalise else "Expected events")
        ax.margins(x=0, y=0.25)
        if legend:
            ax.legend()


def edges_for(values: Floats, bins: int) -> Floats:
    """Even bins over the bulk of the values; whole numbers get a whole number to each bin."""
    return even_edges(values, bulk(values, 0.005), bins)
