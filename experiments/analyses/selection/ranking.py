"""Single variables in order of merit, and the pairs of the best (arXiv:1010.3698, section 6)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.histograms import Histograms
from experiments.analyses.selection.sections import TALL, max_sic, shown
from experiments.analyses.selection.separating import Cutting
from experiments.analyses.selection.settings import RankingSettings
from experiments.report.page import Report
from experiments.settings import Shown, Some, Variable
from stats.base.estimates import Estimate
from stats.search_plots import plot_pairs
from stats.variables.ranking import RankedVariable

_CURVES, _ROWS = 10, 40


@dataclass(frozen=True)
class Ranked:
    """`entries` has every variable, `curves` the best few, and `shape` the very best.

    `winner` and `pair_curves` are there if the ranking was confirmed.
    """

    entries: list[dict[str, Any]]
    curves: dict[str, stats.SicCurve]
    shape: Histograms
    correlations: dict[str, pd.DataFrame]
    pairs: stats.PairMatrix | None
    pair_curves: dict[str, stats.SicCurve]
    winner: RankedVariable | None = None

    @classmethod
    def of(
        cls, data: stats.Dataset, ranking: Sequence[RankedVariable], pairs: stats.PairMatrix | None
    ) -> "Ranked":
        entries = [
            {"variable": it.name, "max_sic": max_sic(it.curve), "best_cut": it.curve.best_cut}
            | {"separation": it.curve.separation}
            for it in ranking
        ]
        curves = {it.name: it.curve for it in ranking[:_CURVES]}
        return cls(entries, curves, Histograms.of_column(data, ranking[0].name), {}, pairs, {})

    def findings(self) -> list[str]:
        best = ", ".join(f"{it['variable']} ({shown(it['max_sic'])})" for it in self.entries[:3])
        lines = [f"Best single variables by maximum SIC, out of {len(self.entries)}: {best}."]
        if self.winner:
            lines.append(
                "The top of such a list runs high. Picked on half of the events, the best is "
                f"{self.winner.name}; its maximum SIC on the other half is "
                f"{shown(max_sic(self.winner.curve))}."
            )
        return lines

    def command_results(self) -> dict[str, Any]:
        results: dict[str, Any] = {"ranking": self.entries}
        if self.correlations:
            results["correlations"] = self.correlations
        if self.pairs:
            results["pairs"] = {**vars(self.pairs), "improvement": self.pairs.improvement}
        if self.winner:
            results["best"] = {"variable": self.winner.name, "max_sic": max_sic(self.winner.curve)}
        return results

    def show_singles(self, report: Report, checks: bool) -> None:
        sections.findings(report, self.findings())
        rows = [
            (it["variable"], shown(it["max_sic"]), it["best_cut"].describe("x"), it["separation"])
            for it in self.entries[: _ROWS if checks else _CURVES]
        ]
        caption = (
            "Each window is scored on events that did not choose it. Variables that raise SIC by "
            "less than twice its error follow by separation, the largest ε_S − ε_B. results.json "
            "lists all."
        )
        report.table(("Variable", "Maximum SIC", "Best window", "Separation"), rows, caption)
        subject, best = "windows on the best variables", self.entries[0]["variable"]
        if not checks:
            caption = f"Significance improvement of {subject}."
            sections.curve_figure(report, "single sic", caption, self.curves)
            return
        sections.three_curves(report, "single", subject, self.curves)
        with report.figure("best variable", f"The shape of {best} in each sample.") as ax:
            self.shape.draw(ax, best)
        sections.correlation_figures(report, self.correlations)

    def show_pairs(self, report: Report) -> None:
        if not self.pairs:
            return
        report.section("Pairs")
        if self.pair_curves:
            caption = "The best pairs. They were picked on these events, so the top ones run high."
            sections.curve_figure(report, "best pairs", caption, self.pair_curves)
        errors = f"The median error is {100 * np.nanmedian(self.pairs.error):.1f} points."
        caption = f"Held-out maximum SIC of pairs, with single windows on the diagonal. {errors}"
        with report.figure("pairs", caption, size=TALL) as ax:
            plot_pairs(self.pairs, False, ax)
        with report.figure("pair improvement", "What each pair gains.", size=TALL) as ax:
            plot_pairs(self.pairs, True, ax)


class Choosing(Cutting, RankingSettings):
    """A stage that ranks its `inputs`."""

    inputs: Some[Variable]
    checks: Shown[bool] = True

    def pair_matrix(
        self, inputs: StageInputs, data: stats.Dataset, ranked: Sequence[str]
    ) -> stats.PairMatrix | None:
        if len(best := ranked[: self.pairs]) < 2:
            return None
        return stats.pair_improvement(data, best, self.classifier.model(), **self.common(inputs))


class Ranking(Choosing):
    correlations: bool = True

    def compute(self, inputs: StageInputs) -> Ranked:
        data, options = self.dataset(inputs, self.inputs), self.common(inputs)
        ranking = stats.rank_variables(data, **options)
        names = [variable.name for variable in ranking]
        result = Ranked.of(data, ranking, self.pair_matrix(inputs, data, names))
        if self.correlations:
            matrices = stats.correlations(data, names[: sections.MOST_CORRELATED])
            result = replace(result, correlations=matrices)
        if not self.confirm:
            return result
        model = self.classifier.model()
        curves = {
            ", ".join(pair): stats.cross_validate(data, pair, model, folds=2, **options).curve
            for pair in (result.pairs.best_pairs()[:_CURVES] if result.pairs else [])
        }
        return replace(result, pair_curves=curves, winner=stats.best_variable(data, **options))

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = self.spelled(inputs, self.inputs)
        return [*(["best"] if self.confirm else []), *(f"max_sic.{name}" for name in names)]

    def numbers(self, result: Ranked) -> dict[str, Estimate]:
        best = {"best": max_sic(result.winner.curve)} if result.winner else {}
        return best | {f"max_sic.{it['variable']}": it["max_sic"] for it in result.entries}

    def command_results(self, result: Ranked) -> dict[str, Any]:
        return result.command_results()

    def summary(self, result: Ranked) -> list[str]:
        return result.findings()

    def show(self, report: Report, result: Ranked) -> None:
        result.show_singles(report, self.checks)
        result.show_pairs(report)
