"""Histograms of variables in several samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from experiments.report import Report, with_error
from experiments.studies.inputs import Inputs, Rows
from experiments.studies.labels import label_of
from experiments.studies.settings import SampleName, Shown, Some, Variable
from experiments.studies.stage import Stage
from stats.estimates import Estimate, Floats, Tally
from stats.style import plain


@dataclass(frozen=True)
class Histograms:
    """One variable. The outer bins take the overflow."""

    unit: str
    edges: Floats
    yields: dict[str, Floats]
    means: dict[str, Estimate]


class Distributions(Stage):
    samples: Some[SampleName]
    plot: Some[Variable]
    bins: int = Field(30, ge=1, le=1000)
    normalise: Shown[bool] = True
    log: Shown[bool] = False

    def compute(self, inputs: Inputs) -> dict[str, Histograms]:
        rows = inputs.read(self.samples, self.plot).unseen()
        return {name: self._histograms(rows, name) for name in rows.table}

    def _histograms(self, rows: Rows, name: str) -> Histograms:
        rows = rows[np.isfinite(rows.values(name))]
        if len(rows.table) == 0:
            raise ValueError(f"{name!r} is undefined in every event")
        span = np.quantile(rows.values(name), [0.002, 0.99])
        edges = np.histogram_bin_edges([], self.bins, tuple(span))
        yields, means = {}, {}
        for sample in self.samples:
            part = rows[rows.sample == sample]
            values = part.values(name)
            yields[sample] = np.histogram(values.clip(*span), edges, weights=part.weights)[0]
            means[sample] = (Tally.of(part.weights * values) / Tally.of(part.weights)).estimate()
        return Histograms(rows.unit(name), edges, yields, means)

    def number_names(self, inputs: Inputs) -> list[str]:
        names = inputs.expand(self.samples[0], self.plot)
        return [f"mean.{name}.{sample}" for name in names for sample in self.samples]

    def numbers(self, result: dict[str, Histograms]) -> dict[str, Estimate]:
        return {
            f"mean.{name}.{sample}": mean
            for name, histograms in result.items()
            for sample, mean in histograms.means.items()
        }

    def show(self, report: Report, result: dict[str, Histograms]) -> None:
        for name, histograms in result.items():
            with report.figure(name, f"{name}. The outer bins take the overflow.") as ax:
                self._draw(ax, name, histograms)
        rows = [
            [name, *(with_error(mean.value, mean.error) for mean in histograms.means.values())]
            for name, histograms in result.items()
        ]
        report.table(["Mean of", *self.samples], rows)

    def _draw(self, ax: Any, name: str, histograms: Histograms) -> None:
        for sample, yields in histograms.yields.items():
            total = (yields.sum() or 1) if self.normalise else 1
            ax.stairs(yields / total, histograms.edges, label=plain(sample), linewidth=1.8)
        ax.set_xlabel(label_of(name, histograms.unit))
        ax.set_ylabel("Share of events" if self.normalise else "Expected events")
        if self.log:
            ax.set_yscale("log")
        ax.margins(x=0, y=0.25)
        ax.legend()


KIND = Distributions
