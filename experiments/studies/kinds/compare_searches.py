"""Many independent runs of a search under each of several settings."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pydantic import Field

from dcsr import Formula
from experiments.analyses.evolution.analysis import Searching
from experiments.analyses.evolution.display import loss_label
from experiments.analyses.evolution.experiment import RunGroup
from experiments.analyses.evolution.scores import Scorer
from experiments.analyses.evolution.settings import FitSettings, Loss
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.evolution.plots import plot_convergence
from experiments.report.page import Report
from experiments.settings import SampleName, Settings, Shown, Some, at_key
from stats.base.estimates import Estimate, mean_of_trials, success_rate
from stats.style import plain

FIGURES = {
    "loss": "Final training loss",
    "to_goal": "Generations to the goal",
    "reached": "Share that reach it",
    "relative_error": "Relative error",
    "slope": "Slope",
    "usable": "Share usable",
    "known": "Share that find it",
}
MOST_FORMULAS_LISTED = 3


class Usable(Settings):
    """What a run's formula must reach on the test events."""

    slope: float
    relative_error: float


Variants = dict[str, RunGroup]


class CompareSearches(Searching):
    """Each variant is loaded and fitted as a `learn-formula` stage with its settings would be."""

    signal: Some[SampleName]
    target: str = "m_h"
    runs: int = Field(default=10, ge=2, le=10_000)
    variants: dict[str, FitSettings] = Field(min_length=1)
    goal: Shown[dict[Loss, float]] = {}  # noqa: RUF012
    usable: Shown[Usable | None] = None

    def variant(self, name: str) -> Self:
        changes = self.variants[name]
        return self.model_copy(update={it: getattr(changes, it) for it in changes.model_fields_set})

    def identity(self) -> Any:
        # A variant that sets a key to its default still overrides the stage's.
        return [self.variant(name).model_dump() for name in self.variants]

    def check(self, inputs: StageInputs) -> None:
        if self.rivals:
            raise ValueError("rivals are scored beside one formula; use a learn-formula stage")
        for name in self.variants:
            with at_key(f"variants.{name}"):
                Searching.check(self.variant(name), inputs)

    def compute(self, inputs: StageInputs) -> Variants:
        return {
            name: self.variant(name)._repeat(replace(inputs, work=inputs.work / f"variant-{place}"))
            for place, name in enumerate(self.variants)
        }

    def _repeat(self, inputs: StageInputs) -> RunGroup:
        events = self.load(inputs)
        (runs,), scorer = self.fit(inputs, events).groups, Scorer(self, events)
        table = runs.table.drop(columns="seconds")
        scores = [scorer.figures(formula) for formula in table["formula"]]
        for key in ("relative_error", "slope"):
            table[key] = [each[key].value if key in each else np.nan for each in scores]
        if self.known:
            table["known"] = [scorer.is_known(formula) for formula in table["formula"]]
        return RunGroup.of(runs, table)

    def number_names(self, inputs: StageInputs) -> list[str]:
        absent = {"usable": self.usable is None, "known": self.known is None}
        figures = [figure for figure in FIGURES if not absent.get(figure)]
        return [f"{figure}.{name}" for name in self.variants for figure in figures]

    def numbers(self, result: Variants) -> dict[str, Estimate]:
        return {
            f"{figure}.{name}": estimate
            for name, variant in result.items()
            for figure, estimate in self._figures(variant, self._goal(result, variant.loss))
        }

    def formulas(self, result: Variants) -> list[Formula]:
        return [variant.best_formula.renamed(name) for name, variant in result.items()]

    def _goal(self, result: Variants, loss: Any) -> float:
        """By default, a training loss that half the runs of every variant with this loss reach."""
        if loss in self.goal:
            return self.goal[loss]
        return max(it.losses.iloc[-1].median() for it in result.values() if it.loss == loss)

    def _figures(self, variant: RunGroup, goal: float) -> Iterator[tuple[str, Estimate]]:
        runs, losses = variant.table, variant.losses
        # Runs that end on one formula differ by rounding.
        reached = losses <= goal + 1e-4 * abs(goal)
        waited = reached.idxmax().where(reached.any(), losses.index[-1] + 1)
        yield "loss", mean_of_trials(losses.iloc[-1].to_numpy())
        # A generation is counted whole, so runs that agree still leave that much open.
        counted = mean_of_trials(waited.to_numpy(float))
        yield "to_goal", Estimate(counted.value, float(np.hypot(counted.error, 12**-0.5)))
        yield "reached", success_rate(reached.any().to_numpy())
        for key in ("relative_error", "slope"):
            yield key, mean_of_trials(runs[key].to_numpy())
        if self.usable:
            narrow = runs["relative_error"] <= self.usable.relative_error
            yield "usable", success_rate(narrow & (runs["slope"] >= self.usable.slope))
        if self.known:
            yield "known", success_rate(runs["known"].to_numpy())

    def show(self, report: Report, result: Variants) -> None:
        numbers, first = self.numbers(result), next(iter(result))
        rows: list[list[Any]] = [
            [title, *(numbers[f"{figure}.{name}"] for name in result)]
            for figure, title in FIGURES.items()
            if f"{figure}.{first}" in numbers
        ]
        goals = ["The goal", *(self._goal(result, it.loss) for it in result.values())]
        rows = [["Loss", *(it.loss for it in result.values())], rows[0], goals, *rows[1:]]
        report.table(["", *result], rows, self._caption())
        for loss in dict.fromkeys(variant.loss for variant in result.values()):
            caption = (
                "The best training loss: the median run and the central 68%. Dotted: the goal."
            )
            with report.figure(f"convergence {loss}", caption) as ax:
                alike = {name: it for name, it in result.items() if it.loss == loss}
                plot_convergence(alike, loss_label(loss, next(iter(alike.values())).front), ax)
                ax.axhline(self._goal(result, loss), color="black", lw=1, ls=":")
        with report.figure("formulas", "Each run's formula on the test events.") as ax:
            self._draw_formulas(ax, result)
        report.text("The best run of each variant chose this formula.")
        sections.formulas(report, self.formulas(result))
        repeated = [
            [name, row.runs, row.size, row.formula]
            for name, variant in result.items()
            for row in variant.frequencies[:MOST_FORMULAS_LISTED].itertuples(index=False)
            if row.runs > 1
        ]
        if repeated:
            report.table(
                ["", "Runs", "Nodes", "Formula"], repeated, "Formulas found more than once."
            )

    def _caption(self) -> str:
        caption = (
            f"Means over {self.runs} runs, with errors from their scatter. A run that misses the "
            "goal counts as one generation more than it had. Relative error and slope are on test "
            "events."
        )
        if self.usable:
            caption += (
                f" Usable: a slope of at least {self.usable.slope:g} and a relative error of at "
                f"most {self.usable.relative_error:g}."
            )
        if self.known:
            caption += f" Found: a multiple of {self.known}, to 1% in 99% of the events."
        return caption

    def _draw_formulas(self, ax: Any, result: Variants) -> None:
        for name, variant in result.items():
            runs = variant.table
            ax.plot(runs["slope"], runs["relative_error"], "o", alpha=0.6, label=plain(name))
        ax.set(xlabel=plain(f"Slope against {self.target}"), ylabel="Mean relative error")
        ax.margins(0.08)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


KIND = CompareSearches
