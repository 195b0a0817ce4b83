"""A formula for a target, such as a mass, which later stages can use by this stage's name."""

from dataclasses import dataclass

import pandas as pd

from dcsr import Formula
from experiments.evolution import plots
from experiments.report.page import Report
from experiments.store.runs import save_results
from experiments.studies.inputs import Inputs
from experiments.studies.kinds._searching import (
    LOSS_LABELS,
    SCORES,
    SearchSettings,
    Task,
    show_formula,
)
from experiments.studies.stage import Stage
from stats.base.estimates import Estimate
from stats.display import with_error


@dataclass(frozen=True)
class Learned:
    formula: Formula
    scores: dict[str, Estimate]
    test_events: int
    is_known: bool | None
    generations: int
    front: pd.DataFrame
    history: pd.DataFrame


class LearnFormula(Stage, Task, SearchSettings):
    def check(self, inputs: Inputs) -> None:
        self.check_task(inputs, self)

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: Inputs) -> Learned:
        searched = self.search(inputs, self, "runs")
        best, test = searched.runs.best, searched.test
        save_results(inputs.folder, best, searched.seen)
        return Learned(
            best.formula_,
            self.score(best.formula_, test),
            len(test.table),
            self.is_known(best.formula_, test) if self.known else None,
            best.generations_,
            best.front_,
            best.history_,
        )

    def number_names(self, inputs: Inputs) -> list[str]:
        return [*SCORES, "size", *(["is_known"] if self.known else [])]

    def numbers(self, result: Learned) -> dict[str, Estimate]:
        known = {} if result.is_known is None else {"is_known": Estimate(int(result.is_known), 0)}
        return result.scores | {"size": Estimate(result.formula.size, 0)} | known

    def formulas(self, result: Learned) -> list[Formula]:
        return [result.formula]

    def show(self, report: Report, result: Learned) -> None:
        formula, label = result.formula, LOSS_LABELS[self.loss]
        show_formula(report, formula, formula.name)
        if self.known:
            report.text(f"It is {'' if result.is_known else 'not '}a multiple of {self.known}.")
        scores = {
            title: result.scores[name] for name, title in SCORES.items() if name in result.scores
        }
        report.table(
            ["Nodes", "Generations", *scores],
            [
                [
                    formula.size,
                    result.generations,
                    *(with_error(it.value, it.error) for it in scores.values()),
                ]
            ],
            f"On {result.test_events:,} signal events that the search never saw.",
        )
        with report.figure("history", "The best training loss by generation.") as ax:
            plots.plot_history(result.history, label, ax)
        with report.figure("front", "The best formula of each size.") as ax:
            plots.plot_front(result.front, label, ax)


KIND = LearnFormula
