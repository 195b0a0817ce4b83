"""Histograms of variables in several samples: alone, in pairs, and their correlations."""

from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from experiments.analyses.inputs import Rows, StageInputs
from experiments.analyses.selection.histograms import DEFAULT_BINS, Histograms, edges_for
from experiments.analyses.selection.sections import TALL
from experiments.analyses.stage import Stage
from experiments.report.labels import label_of, panels
from experiments.report.page import Report
from experiments.settings import Many, SampleName, Shown, Some, Variable, unknown
from stats.base.estimates import Estimate, Floats, Tally
from stats.classifiers.diagnostics import correlation_matrix
from stats.search_plots import plot_correlations
from stats.style import plain

PANELS_A_FIGURE = 12


@dataclass(frozen=True)
class Plane:
    """Each sample's expected events in the cells of two variables, the first along the rows."""

    units: dict[str, str]
    edges: list[Floats]
    yields: dict[str, Floats]


@dataclass(frozen=True)
class Shapes:
    histograms: dict[str, Histograms]
    means: dict[str, dict[str, Estimate]]
    planes: list[Plane]
    correlations: dict[str, pd.DataFrame]


class Distributions(Stage):
    samples: Some[SampleName]
    plot: Many[Variable] = []  # noqa: RUF012
    planes: list[tuple[Variable, Variable]] = []  # noqa: RUF012
    correlations: Many[Variable] = []  # noqa: RUF012
    ranges: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    bins: int = Field(default=DEFAULT_BINS, ge=1, le=1000)
    normalise: Shown[bool] = True
    log: Shown[bool] = False

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.plot or self.planes or self.correlations):
            raise ValueError("give plot, planes or correlations")
        return self

    def check(self, inputs: StageInputs) -> None:
        for plane in self.planes:
            if inputs.expand(self.samples[0], plane) != list(plane):
                raise ValueError(f"a plane needs two single variables, not {list(plane)}")
        drawn = inputs.expand(self.samples[0], [*self.plot, *chain(*self.planes)])
        for name, (low, high) in self.ranges.items():
            if name not in drawn:
                raise ValueError(f"ranges: {unknown('plotted variable', name, drawn)}")
            if low >= high:
                raise ValueError(f"ranges: that of {name!r} is empty")

    def compute(self, inputs: StageInputs) -> Shapes:
        plotted, related = (
            inputs.expand(self.samples[0], names) for names in (self.plot, self.correlations)
        )
        rows = inputs.read(self.samples, [*plotted, *chain(*self.planes), *related]).unseen()
        for name in (name for name in rows.table if not np.isfinite(rows.values(name)).any()):
            raise ValueError(f"{name!r} is undefined in every event")
        flags = {sample: rows.sample == sample for sample in self.samples}
        parts = {sample: rows[own] for sample, own in flags.items()}
        return Shapes(
            {
                name: Histograms.of(
                    rows.values(name), rows.weights, flags, self._edges(rows, name), rows.unit(name)
                )
                for name in plotted
            },
            {name: {it: _mean(part, name) for it, part in parts.items()} for name in plotted},
            [self._plane(rows, parts, plane) for plane in self.planes],
            {
                sample: pd.DataFrame(
                    correlation_matrix(part.values(related), part.weights), related, related
                )
                for sample, part in parts.items()
                if related
            },
        )

    def _edges(self, rows: Rows, name: str) -> Floats:
        if name in self.ranges:
            return np.linspace(*self.ranges[name], self.bins + 1)
        return edges_for(rows.values(name), self.bins)

    def _plane(self, rows: Rows, parts: dict[str, Rows], names: tuple[str, str]) -> Plane:
        edges = [self._edges(rows, name) for name in names]
        yields = {
            sample: np.histogramdd(part.values(names), edges, weights=part.weights)[0]
            for sample, part in parts.items()
        }
        return Plane({str(name): rows.unit(name) for name in names}, edges, yields)

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = inputs.expand(self.samples[0], self.plot)
        return [f"mean.{name}.{sample}" for name in names for sample in self.samples]

    def numbers(self, result: Shapes) -> dict[str, Estimate]:
        return {
            f"mean.{name}.{sample}": mean
            for name, means in result.means.items()
            for sample, mean in means.items()
        }

    def show(self, report: Report, result: Shapes) -> None:
        names = list(result.histograms)
        for start in range(0, len(names), PANELS_A_FIGURE):
            self._show_histograms(report, result, names[start : start + PANELS_A_FIGURE])
        if names:
            rows = [[name, *means.values()] for name, means in result.means.items()]
            report.table(["Mean of", *self.samples], rows)
        for plane in result.planes:
            self._show_plane(report, plane)
        for sample, matrix in result.correlations.items():
            caption = f"Linear correlations in {sample}, over the events that have both values."
            with report.figure(f"correlations {sample}", caption, size=TALL) as ax:
                plot_correlations(matrix, ax)

    def _show_histograms(self, report: Report, result: Shapes, names: list[str]) -> None:
        caption = f"{', '.join(names)}. The outer bins take the overflow."
        with panels(report, names[0], caption, len(names)) as axes:
            for ax, name in zip(axes, names, strict=True):
                if self.log:
                    ax.set_yscale("log")
                result.histograms[name].draw(ax, name, self.normalise, legend=len(names) == 1)
            if len(names) > 1:
                entries = axes[0].get_legend_handles_labels()
                axes[0].figure.legend(*entries, loc="outside upper center", ncols=4, fontsize=13)

    def _show_plane(self, report: Report, plane: Plane) -> None:
        x, y = plane.units
        with panels(report, f"{x} {y}", f"{y} against {x}.", len(plane.yields)) as axes:
            for ax, (sample, yields) in zip(axes, plane.yields.items(), strict=True):
                mesh = ax.pcolormesh(*plane.edges, yields.T, cmap="Blues", rasterized=True)
                ax.set_xlabel(label_of(x, plane.units[x]))
                ax.set_ylabel(label_of(y, plane.units[y]))
                ax.set_title(plain(sample))
                ax.figure.colorbar(mesh, ax=ax, label="Expected events")


def _mean(rows: Rows, name: str) -> Estimate:
    rows = rows[np.isfinite(rows.values(name))]
    return (Tally.of(rows.weights * rows.values(name)) / Tally.of(rows.weights)).estimate()


KIND = Distributions
