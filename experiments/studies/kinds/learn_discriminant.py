"""One formula that separates signal from background, learned on a share of the events."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pydantic import Field

import dcsr
import stats
from experiments.analyses.selection import sections
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.learning import what_to_learn_from
from experiments.report.page import Report
from experiments.samples.rows import held_out
from experiments.store.runs import save_results
from experiments.studies.inputs import Inputs
from experiments.studies.kinds._histograms import Histograms
from experiments.studies.kinds._learner import FormulaSearch
from experiments.studies.kinds._separating import Cutting, prefixed
from experiments.studies.settings import Many, Some, Variable
from observables.base.names import listing
from stats import curve_plots
from stats.base.estimates import Estimate, Flags


@dataclass(frozen=True)
class Scored:
    """A variable on the events that the search never saw."""

    auc: Estimate
    curve: stats.SicCurve

    def numbers(self) -> dict[str, Estimate]:
        return {"auc": self.auc, "max_sic": sections.max_sic(self.curve)}


@dataclass(frozen=True)
class Discriminant:
    formula: dcsr.Formula
    scored: Scored
    rivals: dict[str, Scored]
    histograms: Histograms
    trained_on: int
    judged_on: int
    sculpting: Sculpting | None = None


class LearnDiscriminant(Cutting, FormulaSearch):
    inputs: Some[Variable]
    rivals: Many[Variable] = []  # noqa: RUF012
    metric: Literal["auc", "sic"] = "auc"
    decorrelate: Variable | None = None
    test_fraction: float = Field(default=0.7, ge=0.05, le=0.95)

    def check(self, inputs: Inputs) -> None:
        super().check(inputs)
        self.material(self, inputs, self.inputs)

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: Inputs) -> Discriminant:
        material = self.material(self, inputs, self.inputs)
        rivals = inputs.expand(self.signal, self.rivals)
        data = self.dataset(inputs, self.inputs, [*material.columns, *rivals, self.decorrelate])
        model = dcsr.SymbolicClassifier(
            metric=self.metric,
            decorrelate=self.decorrelate,
            **self.parameters(inputs),
            **what_to_learn_from(data, material),
        ).set_params(name=inputs.name)
        # Whole events are set aside, complete or not, so that the rest stand for the sample.
        used = ~held_out(data.table, self.test_fraction, inputs.seed)
        rows = used & self._complete(
            data, [*(model.inputs or ()), *filter(None, [model.decorrelate])]
        )
        model.fit(data.table[rows], data.is_signal[rows], sample_weight=data.weights[rows])
        save_results(inputs.folder, model, data.table[used])
        data = data.not_judged_on(used)
        values = np.asarray(model.formula_(data.table), float)
        return Discriminant(
            model.formula_,
            self._scored(inputs, data, values),
            {name: self._scored(inputs, data, data.inputs([name])[name]) for name in rivals},
            replace(Histograms.of_classes(data, values), unit=model.formula_.unit or ""),
            int(rows.sum()),
            int(np.count_nonzero(data.judging_weights)),
            Sculpting.of({inputs.name: values}, data, self.decorrelate)
            if self.decorrelate
            else None,
        )

    def _complete(self, data: stats.Dataset, names: list[str]) -> Flags:
        present = np.isfinite(data.inputs(names))
        complete = present.all(axis=1).to_numpy()
        if min(complete[data.is_signal].mean(), complete[~data.is_signal].mean()) < 0.5:
            worst = present.mean().sort_values(kind="stable")
            raise ValueError(
                "over half of the signal or background lacks an input; leave out those that are "
                f"often missing, beginning with {listing(worst[worst < 1].index[:8])}"
            )
        return complete

    def _scored(self, inputs: Inputs, data: stats.Dataset, values: np.ndarray) -> Scored:
        classes, groups = data.by_class(values), data.class_groups
        curve = stats.sic_curve(
            *classes,
            groups=groups,
            kind="window",
            min_background=self.min_background,
            seed=inputs.seed,
        )
        area = stats.auc(*classes, groups=groups)
        # A variable that is low for signal separates as well as its negative.
        area = max(
            area,
            stats.auc(-classes[0], -classes[1], *classes[2:], groups=groups),
            key=lambda it: it.value,
        )
        return Scored(area, curve_plots.thinned(curve))

    def number_names(self, inputs: Inputs) -> list[str]:
        rivals = (f"rivals.{name}." for name in inputs.expand(self.signal, self.rivals))
        names = [start + name for start in ("", *rivals) for name in ("auc", "max_sic")]
        return names + ["sculpting"] * bool(self.decorrelate)

    def numbers(self, result: Discriminant) -> dict[str, Estimate]:
        numbers = result.scored.numbers()
        for name, rival in result.rivals.items():
            numbers |= prefixed(f"rivals.{name}", rival.numbers())
        if result.sculpting:
            numbers["sculpting"] = result.sculpting.largest(result.formula.name)
        return numbers

    def formulas(self, result: Discriminant) -> list[dcsr.Formula]:
        return [result.formula]

    def show(self, report: Report, result: Discriminant) -> None:
        sections.formulas(report, [result.formula])
        name = result.formula.name
        scored = {name: result.scored} | result.rivals
        report.table(
            ["Variable", "AUC", "Maximum SIC of a window"],
            [[it, *map(sections.shown, each.numbers().values())] for it, each in scored.items()],
            f"Learned from {result.trained_on:,} events and scored on {result.judged_on:,} others.",
        )
        with report.figure("shape", "The formula's values, on the events not learned from.") as ax:
            result.histograms.draw(ax, name)
        with report.figure("sic", "Significance improvement of the best windows.") as ax:
            curve_plots.plot_curves({it: each.curve for it, each in scored.items()}, "sic", ax)
        if result.sculpting:
            result.sculpting.show(report)


KIND = LearnDiscriminant
