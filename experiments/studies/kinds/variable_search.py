"""The search for the variables that work best together (arXiv:1010.3698, section 6)."""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import PositiveInt

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.report.page import Report
from experiments.settings import Many, Some, Variable
from experiments.studies.kinds._separating import QUICK_BDT, Classifier, Cutting, doubted, prefixed
from stats.base.estimates import Estimate, Flags
from stats.curve_plots import thinned
from stats.search_plots import plot_maxima
from stats.variables.search import ChosenSets

FIGURES = {
    "max_sic": "Maximum SIC",
    "share": "÷ the last",
    "auc": "AUC",
    "auc_left": "AUC still to gain",
}
FOLDS = 4


@dataclass(frozen=True)
class Searched:
    """`growth` has the `FIGURES` of the best set of each size; `used` flags the choosing events."""

    sets: ChosenSets
    candidates: int
    growth: list[dict[str, Estimate]]
    used: Flags


class VariableSearch(Cutting):
    inputs: Some[Variable]
    size: PositiveInt = 10
    always: Many[Variable] = []  # noqa: RUF012
    beam: PositiveInt = 3
    shortlist: PositiveInt = 8
    exhaustive: bool = False
    classifier: Classifier = QUICK_BDT

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        offered = {*self.spelled(inputs, self.inputs)} - {*self.spelled(inputs, self.always)}
        if self.size > len(offered):
            raise ValueError(f"cannot choose {self.size} of {len(offered)} variables; lower size")

    def compute(self, inputs: StageInputs) -> Searched:
        data, model = self.dataset(inputs, [*self.inputs, *self.always]), self.classifier.model()
        (inputs.folder / "work").mkdir(exist_ok=True)
        found = stats.search_variables(
            data,
            self.size,
            classifier=model,
            always=self.spelled(inputs, self.always),
            beam=self.beam,
            shortlist=self.shortlist,
            exhaustive=self.exhaustive,
            checkpoint=inputs.folder / "work" / "search.json",
            **self.common(inputs),
        )
        # Trained again on more events than the search could spare, and with scores to pair.
        best = [
            stats.cross_validate(
                found.held_out, stage[0].variables, model, folds=FOLDS, **self.common(inputs)
            )
            for stage in found.stages
        ]
        growth = [
            {
                "max_sic": each.max_sic,
                "share": stats.paired_gain(best[-1], each).max_sic_ratio,
                "auc": each.auc,
                "auc_left": stats.paired_gain(each, best[-1]).auc,
            }
            for each in best
        ]
        stages = [[replace(it, curve=thinned(it.curve)) for it in stage] for stage in found.stages]
        sets = ChosenSets(
            found.dropped, stages, thinned(found.curve), found.auc, found.sets_trained
        )
        return Searched(sets, len(data.variables), growth, found.held_out.judging_weights == 0)

    def number_names(self, inputs: StageInputs) -> list[str]:
        return [f"{size}.{name}" for size in range(1, self.size + 1) for name in FIGURES]

    def numbers(self, result: Searched) -> dict[str, Estimate]:
        each = (prefixed(str(size), figures) for size, figures in enumerate(result.growth, 1))
        return doubted({name: number for numbers in each for name, number in numbers.items()})

    def details(self, result: Searched) -> dict[str, Any]:
        return vars(result.sets) | {"stage_ranges": result.sets.stage_ranges}

    def show(self, report: Report, result: Searched) -> None:
        sets = result.sets
        report.text(
            f"Of {result.candidates} variables, {len(sets.dropped)} were dropped as over 99% "
            f"correlated with a better one, and {sets.sets_trained} sets were trained. The figures "
            "come from a quarter of the events, which had no part in the choice."
        )
        rows = [
            [size, *map(sections.shown, figures.values()), ", ".join(stage[0].variables)]
            for size, (figures, stage) in enumerate(zip(result.growth, sets.stages, strict=True), 1)
        ]
        caption = "The best set of each size, trained again out of fold. Comparisons are paired."
        report.table(["Size", *FIGURES.values(), "Variables"], rows, caption)
        with report.figure("growth", "The best set of each size.", size=sections.TALL) as ax:
            plot_maxima([figures["max_sic"] for figures in result.growth], ax)
        sections.search_figures(report, sets)


KIND = VariableSearch
