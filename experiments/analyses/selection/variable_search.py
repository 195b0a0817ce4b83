"""The search for the variables that work best together (arXiv:1010.3698, section 6)."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

import stats
from dcsr.tables.wording import Argument
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.ranking import Choosing, Ranked
from experiments.analyses.selection.sections import TALL, max_sic, shown
from experiments.analyses.selection.separating import prefixed, with_known_errors
from experiments.analyses.selection.settings import VariableSearchSettings
from experiments.report.page import Report
from experiments.settings import Shown
from experiments.store.learned import SEARCH_FILE
from stats import search_plots
from stats.base.estimates import Estimate, Estimates, Flags
from stats.variables import search

FIGURES = {
    "max_sic": "Maximum SIC",
    "share": "÷ the last",
    "auc": "AUC",
    "auc_left": "AUC still to gain",
}


@dataclass(frozen=True)
class Searched:
    """`growth` has the figures of the best set of each size; `used` flags the choosing events."""

    sets: search.ChosenSets
    ranked: Ranked
    growth: list[Estimates]
    used: Flags


class VariableSearch(VariableSearchSettings, Choosing):
    checks: Shown[bool] = False

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        offered = {*self.spelled(inputs, self.inputs)} - {*self.spelled(inputs, self.always)}
        if self.size > len(offered):
            raise ValueError(
                f"cannot choose {self.size} of {len(offered)} variables; lower {Argument('size')}"
            )

    def compute(self, inputs: StageInputs) -> Searched:
        data, model = self.dataset(inputs, [*self.inputs, *self.always]), self.classifier.model()
        inputs.work.mkdir(exist_ok=True)
        with _progress_bar(self.size) as progress:
            found = stats.search_variables(
                data,
                self.size,
                self.spelled(inputs, self.inputs),
                model,
                always=self.spelled(inputs, self.always),
                beam=self.beam,
                shortlist=self.shortlist,
                exhaustive=self.exhaustive,
                checkpoint=inputs.work / SEARCH_FILE,
                resume=self.resume,
                progress=progress,
                **self.common(inputs),
            )
        held_out = found.held_out
        distinct = [it.name for it in found.ranking if it.name not in found.dropped]
        ranked = Ranked.of(data, found.ranking, self.pair_matrix(inputs, held_out, distinct))
        if self.confirm:
            growth = found.growth(model, **self.common(inputs))
        else:
            growth = [Estimates(max_sic=max_sic(stage[0].curve)) for stage in found.stages]
        sets = search.ChosenSets(
            found.dropped, found.stages, found.curve, found.auc, found.sets_trained
        )
        return Searched(sets, ranked, growth, held_out.is_unjudged)

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = FIGURES if self.confirm else ["max_sic"]
        return [f"{size}.{name}" for size in range(1, self.size + 1) for name in names]

    def numbers(self, result: Searched) -> dict[str, Estimate]:
        each = (prefixed(str(size), figures) for size, figures in enumerate(result.growth, 1))
        return with_known_errors(
            {name: number for numbers in each for name, number in numbers.items()}
        )

    def details(self, result: Searched) -> dict[str, Any]:
        ranking = result.ranked.command_results()
        return vars(result.sets) | {"stage_ranges": result.sets.stage_ranges} | ranking

    def command_results(self, result: Searched) -> dict[str, Any]:
        sets = result.sets
        names = "variables", "auc", "sets_trained", "dropped", "stage_ranges"
        own = {name: getattr(sets, name) for name in names} | {"max_sic": max_sic(sets.curve)}
        own["stages"] = [
            [{"variables": kept.variables, **sections.curve_numbers(kept.curve)} for kept in stage]
            for stage in sets.stages
        ]
        if self.confirm:
            own["growth"] = result.growth
        return result.ranked.command_results() | {"search": own}

    def summary(self, result: Searched) -> list[str]:
        return [*result.ranked.findings(), *_findings(result.sets)]

    def show(self, report: Report, result: Searched) -> None:
        sets = result.sets
        sections.findings(report, _findings(sets))
        report.text(
            "Those events are a quarter of the total. They give every figure of the chosen sets, "
            "of the pairs, and of a selection that is trained on the chosen variables."
        )
        if sets.dropped:
            examples = [f"{name} ({kept})" for name, kept in list(sets.dropped.items())[:20]]
            report.text(
                f"Dropped as over 99% correlated with a better variable: {len(sets.dropped)}, "
                f"beginning with {', '.join(examples)}."
            )
        rows = [
            [size, *map(shown, figures.values()), ", ".join(stage[0].variables)]
            for size, (figures, stage) in enumerate(zip(result.growth, sets.stages, strict=True), 1)
        ]
        caption = "Each set is trained again out of fold. Comparisons are paired."
        header = ["Size", *(FIGURES[name] for name in result.growth[0]), "Best set"]
        report.table(header, rows, caption if self.confirm else "")
        with report.figure("growth", "The best set of each size.", size=TALL) as ax:
            search_plots.plot_maxima([figures["max_sic"] for figures in result.growth], ax)
        caption = "The best, second and third sets of each size, as solid, dashed and dotted lines."
        with report.figure("convergence", caption, size=TALL) as ax:
            search_plots.plot_convergence(sets, ax)
        caption = "The stages at which each variable was in a kept set. The final ones are blue."
        with report.figure("stages", caption, size=(6.4, 1.5 + 0.2 * len(sets.stage_ranges))) as ax:
            search_plots.plot_stages(sets, ax)
        if self.checks:
            report.section("Single variables")
            result.ranked.show_singles(report, checks=True)
        result.ranked.show_pairs(report)


def _findings(sets: search.ChosenSets) -> list[str]:
    figures = f"maximum SIC {shown(max_sic(sets.curve))}, AUC {shown(sets.auc)}"
    return [
        f"Chosen, after training {sets.sets_trained} sets: {', '.join(sets.variables)}.",
        f"With the search's classifier, on events that it never saw: {figures}.",
    ]


@contextmanager
def _progress_bar(stages: int) -> Iterator[search.Progress]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Ranking", total=None)

        def advance(stage: int, done: int, total: int) -> None:
            bar.update(task, description=f"Stage {stage} of {stages}", completed=done, total=total)
            if done == total:
                print(f"Stage {stage} of {stages}: {total} sets trained", file=sys.stderr)

        yield advance
