"""Single variables in order of merit, and the pairs of the best (arXiv:1010.3698, section 6)."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from pydantic import Field

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.report.page import Report
from experiments.settings import Shown, Some, Variable
from experiments.studies.kinds._separating import QUICK_BDT, Classifier, Cutting
from stats import curve_plots
from stats.base.estimates import Estimate

BEST = 10


@dataclass(frozen=True)
class Ranked:
    entries: list[dict[str, Any]]
    curves: dict[str, stats.SicCurve]
    correlations: dict[str, pd.DataFrame]
    pairs: stats.PairMatrix | None
    pair_curves: dict[str, stats.SicCurve]
    winner: str
    best: Estimate


class Ranking(Cutting):
    inputs: Some[Variable]
    pairs: int = Field(default=0, ge=0, le=50)
    classifier: Classifier = QUICK_BDT
    checks: Shown[bool] = True

    def compute(self, inputs: StageInputs) -> Ranked:
        data = self.dataset(inputs, self.inputs)
        ranked = stats.rank_variables(data, **self.common(inputs))
        curves = {each.name: curve_plots.thinned(each.curve) for each in ranked[:BEST]}
        matrix, pair_curves = None, {}
        if len(names := [each.name for each in ranked[: self.pairs]]) > 1:
            model = self.classifier.model()
            matrix = stats.pair_improvement(data, names, model, **self.common(inputs))
            for pair in _best_pairs(matrix):
                trained = stats.cross_validate(data, pair, model, folds=2, **self.common(inputs))
                pair_curves[", ".join(pair)] = curve_plots.thinned(trained.curve)
        correlations = stats.correlations(data, list(curves))
        entries = sections.ranking_entries(ranked)
        return Ranked(entries, curves, correlations, matrix, pair_curves, *self._best(inputs, data))

    def _best(self, inputs: StageInputs, data: stats.Dataset) -> tuple[str, Estimate]:
        """The top of a ranking runs high, so one half of the events picks and the other scores."""
        half, options = data.folds(2, inputs.seed + 1) == 0, self.common(inputs)
        winner = stats.rank_variables(data.not_judged_on(half), **options)[0].name
        (scored,) = stats.rank_variables(data.not_judged_on(~half), [winner], **options)
        return winner, sections.max_sic(scored.curve)

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = self.spelled(inputs, self.inputs)
        return ["best", *(f"max_sic.{name}" for name in names)]

    def numbers(self, result: Ranked) -> dict[str, Estimate]:
        each = {f"max_sic.{entry['variable']}": entry["max_sic"] for entry in result.entries}
        return {"best": result.best} | each

    def show(self, report: Report, result: Ranked) -> None:
        report.text(f"The best of {len(result.entries)} variables, by a window on each alone.")
        sections.ranking_table(report, result.entries[:BEST])
        report.text(
            "The top of such a list runs high. Picked on half of the events, the best is "
            f"{result.winner}; its maximum SIC on the other half is {sections.shown(result.best)}."
        )
        subject = "windows on the best variables"
        if self.checks:
            sections.three_curves(report, "single", subject, result.curves)
            sections.correlation_figures(report, result.correlations)
        else:
            caption = f"Significance improvement of {subject}."
            with report.figure("single sic", caption, size=sections.TALL) as ax:
                curve_plots.plot_curves(result.curves, "sic", ax)
        if result.pairs:
            caption = "The best pairs. They were picked on these events, so the top ones run high."
            with report.figure("best pairs", caption, size=sections.TALL) as ax:
                curve_plots.plot_curves(result.pair_curves, "sic", ax)
            sections.pair_figures(report, result.pairs)


def _best_pairs(matrix: stats.PairMatrix) -> list[tuple[str, str]]:
    places = combinations(range(len(matrix.variables)), 2)
    best = sorted(places, key=lambda place: -np.nan_to_num(matrix.max_sic[place]))[:BEST]
    return [(matrix.variables[first], matrix.variables[second]) for first, second in best]


KIND = Ranking
