"""Many independent runs of a search under each of several settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from pydantic import Field

from dcsr import Formula
from experiments.report.page import Report
from experiments.studies.inputs import Inputs
from experiments.studies.kinds._searching import (
    LOSS_LABELS,
    Loss,
    SearchSettings,
    Task,
    show_formula,
)
from experiments.studies.settings import Settings, Shown, at_key
from experiments.studies.stage import Stage
from stats.base.estimates import Estimate, mean_of_trials, success_rate
from stats.display import with_error
from stats.style import COLOURS, plain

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


@dataclass(frozen=True)
class Variant:
    """`runs` has a row a run, and `courses` a column a run of its best loss by generation."""

    loss: Loss
    runs: pd.DataFrame
    courses: pd.DataFrame
    best: Formula
    frequencies: pd.DataFrame


Variants = dict[str, Variant]


class CompareSearches(Stage, Task, SearchSettings):
    runs: int = Field(10, ge=2, le=10_000)
    variants: dict[str, SearchSettings] = Field(min_length=1)
    goal: Shown[dict[Loss, float]] = {}  # noqa: RUF012
    usable: Shown[Usable | None] = None

    def settings_of(self, name: str) -> SearchSettings:
        shared = {key: getattr(self, key) for key in SearchSettings.model_fields}
        return SearchSettings(**shared | self.variants[name].model_dump(exclude_unset=True))

    def identity(self) -> Any:
        # A variant that sets a key to its default still overrides the stage's.
        return [super().identity(), [self.settings_of(name).model_dump() for name in self.variants]]

    def check(self, inputs: Inputs) -> None:
        for name in self.variants:
            with at_key(f"variants.{name}"):
                self.check_task(inputs, self.settings_of(name))

    def compute(self, inputs: Inputs) -> Variants:
        return {name: self._run(inputs, name, place) for place, name in enumerate(self.variants)}

    def _run(self, inputs: Inputs, name: str, place: int) -> Variant:
        settings = self.settings_of(name)
        searched = self.search(inputs, settings, f"variant-{place}")
        runs, test = searched.runs, searched.test
        table = runs.table.drop(columns="seconds")
        scores = [self.score(formula, test) for formula in table["formula"]]
        for key in ("relative_error", "slope"):
            table[key] = [each[key].value if key in each else np.nan for each in scores]
        if self.known:
            table["known"] = [self.is_known(formula, test) for formula in table["formula"]]
        courses = {
            model.repetition: model.history_.set_index("generation")["best_loss"]
            for model in runs.models
        }
        return Variant(
            settings.loss,
            table,
            pd.DataFrame(courses).sort_index().ffill(),
            runs.best.formula_,
            runs.frequencies[["runs", "size", "formula"]],
        )

    def number_names(self, inputs: Inputs) -> list[str]:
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
        return [variant.best.renamed(name) for name, variant in result.items()]

    def _goal(self, result: Variants, loss: Loss) -> float:
        """By default, a training loss that half the runs of every variant with this loss reach."""
        if loss in self.goal:
            return self.goal[loss]
        return max(it.courses.iloc[-1].median() for it in result.values() if it.loss == loss)

    def _figures(self, variant: Variant, goal: float) -> Iterator[tuple[str, Estimate]]:
        runs, courses = variant.runs, variant.courses
        # Runs that end on one formula differ by rounding.
        reached = courses <= goal + 1e-4 * abs(goal)
        waited = reached.idxmax().where(reached.any(), courses.index[-1] + 1)
        yield "loss", mean_of_trials(courses.iloc[-1].to_numpy())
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
            yield "known", success_rate(runs["known"])

    def show(self, report: Report, result: Variants) -> None:
        numbers, first = self.numbers(result), next(iter(result))
        rows: list[list[Any]] = [
            [title, *(with_error(**vars(numbers[f"{figure}.{name}"])) for name in result)]
            for figure, title in FIGURES.items()
            if f"{figure}.{first}" in numbers
        ]
        goals = ["The goal", *(self._goal(result, it.loss) for it in result.values())]
        rows = [["Loss", *(it.loss for it in result.values())], rows[0], goals, *rows[1:]]
        report.table(["", *result], rows, self._caption())
        for loss in dict.fromkeys(variant.loss for variant in result.values()):
            caption = (
                "The best training loss of each run, and in bold their median. Dotted: the goal."
            )
            with report.figure(f"convergence {loss}", caption) as ax:
                self._draw_courses(ax, result, loss)
        with report.figure("formulas", "Each run's formula on the test events.") as ax:
            self._draw_formulas(ax, result)
        for name, variant in result.items():
            show_formula(report, variant.best, f"The best run of {name}")
        repeated = [
            [name, *row]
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

    def _draw_courses(self, ax: Any, result: Variants, loss: Loss) -> None:
        for place, (name, variant) in enumerate(result.items()):
            if variant.loss == loss:
                courses, colour = variant.courses, COLOURS[place % len(COLOURS)]
                ax.plot(courses.index, courses.iloc[:, :100], color=colour, lw=0.5, alpha=0.5)
                ax.plot(courses.median(axis=1), color=colour, lw=2.5, label=plain(name), zorder=3)
        ax.axhline(self._goal(result, loss), color="black", lw=1, ls=":")
        ax.set(xlabel="Generation", ylabel=LOSS_LABELS[loss])
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.margins(x=0.02, y=0.15)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)

    def _draw_formulas(self, ax: Any, result: Variants) -> None:
        for name, variant in result.items():
            runs = variant.runs
            ax.plot(runs["slope"], runs["relative_error"], "o", alpha=0.6, label=plain(name))
        ax.set(xlabel=plain(f"Slope against {self.target}"), ylabel="Mean relative error")
        ax.margins(0.08)
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


KIND = CompareSearches
