"""Learning one formula, as `dcsr evolve`, `learn-formula` and `learn-discriminant` all do."""

import sys
from dataclasses import dataclass
from typing import Any

import pandas as pd

from dcsr import Formula
from dcsr.tables.display import TextTable
from dcsr.tables.roles import Role
from experiments.analyses.compatibility import check_target, require_distinct, require_same_measure
from experiments.analyses.evolution import fitting, loading
from experiments.analyses.evolution.columns import choose_columns
from experiments.analyses.evolution.display import FRONT_HEADINGS, LOSS_LABELS, say_forbidden
from experiments.analyses.evolution.experiment import Experiment
from experiments.analyses.evolution.fitting import Fitted
from experiments.analyses.evolution.grid import flags_of_run
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.scores import (
    DISCRIMINANT_TITLES,
    REGRESSION_NUMBERS,
    RESOLUTION,
    Scorer,
    Scores,
)
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.stage import Stage
from experiments.evolution import plots
from experiments.report.page import Report
from experiments.samples.roles import show_roles
from experiments.store.learned import save_reading
from experiments.store.output import write_bytes
from experiments.store.runs import save_results
from stats.base.estimates import Estimate
from stats.curve_plots import plot_curves


@dataclass(frozen=True)
class Evolved:
    """The chosen formula, its scores, and the search that found it.

    `calibration` gives a discriminant's log-odds, and `notes` are the warnings of the search.
    """

    formula: Formula
    calibration: Formula | None
    scores: Scores
    loss: str | None
    front: pd.DataFrame
    history: pd.DataFrame
    generations: int
    repetition: int
    interrupted: bool
    notes: list[str]
    roles: dict[str, dict[str, Any]]
    experiment: Experiment | None


class Searching(Stage, EvolveSettings):
    """A stage that loads events and fits an estimator to them."""

    def check(self, inputs: StageInputs) -> None:
        self.check_options()
        names = [*self.signal, *self.background]
        require_distinct(inputs, names)
        if self.target is not None:
            check_target(inputs, self.signal, self.target)
        else:
            require_same_measure(inputs, self.background)
            for name in (name for name in names if inputs.samples[name].observed):
                raise ValueError(f"the sample {name!r} is observed data, which has no class")
        choose_columns(self, inputs)

    def load(self, inputs: StageInputs) -> SearchEvents:
        return loading.load(self, inputs)

    def fit(self, inputs: StageInputs, events: SearchEvents) -> Fitted:
        return fitting.fit(fitting.estimator(self, events, inputs), self, events, inputs.work)


class Evolve(Searching):
    """Learns one formula, saves it as a run folder, and scores it on the test events."""

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: StageInputs) -> Evolved:
        events = self.load(inputs)
        fitted = self.fit(inputs, events)
        model, folder, group = fitted.model, inputs.folder, fitted.best_group
        reading = inputs.samples[self.signal[0]].reading
        history = model.history_.drop(columns="seconds") if self.in_study else model.history_
        # The formula is saved before it is scored, so that nothing can lose the search's work.
        save_results(folder, model, events.training_side, merged=group and group.front)
        save_reading(reading, folder)
        write_bytes(folder / "history.csv", history.to_csv(index=False).encode())
        scorer = Scorer(self, events)
        experiment = Experiment.of(fitted, scorer) if group else None
        if experiment:
            experiment.save(folder, reading, events.training_side)
        scores = scorer.scores(model)
        for note in scores.notes:
            print(f"Note: {note}", file=sys.stderr)
        say_forbidden(model.forbidden_)
        return Evolved(
            formula=model.formula_,
            calibration=getattr(model, "calibration_", None),
            scores=scores,
            loss=getattr(model, "loss", None),
            front=model.front_,
            history=history,
            generations=model.generations_,
            repetition=model.repetition,
            interrupted=model.interrupted_,
            notes=fitted.notes,
            roles={
                name: {"role": it.kind, "reason": it.reason} for name, it in events.roles.items()
            },
            experiment=experiment,
        )

    def number_names(self, inputs: StageInputs) -> list[str]:
        if self.target is None:
            figures, own = list(DISCRIMINANT_TITLES), ["sculpting"] * bool(self.decorrelate)
        else:
            figures, own = list(REGRESSION_NUMBERS), ["undefined", "size"]
            own += ["is_known"] * bool(self.known)
        rivals = inputs.expand(self.signal[0], self.rivals)
        return [*figures, *own, *(f"rivals.{it}.{name}" for it in rivals for name in figures)]

    def numbers(self, result: Evolved) -> dict[str, Estimate]:
        size = {} if self.target is None else {"size": Estimate(result.formula.size, 0)}
        return result.scores.numbers | size

    def formulas(self, result: Evolved) -> list[Formula]:
        return [result.formula]

    def command_results(self, result: Evolved) -> dict[str, Any]:
        scores = result.scores
        results: dict[str, Any] = {"formula": result.formula.to_dict()}
        if scores.sculpting:
            results["flatness"] = scores.sculpting.numbers()
        if scores.rows:
            results["test"] = scores.rows
        if "is_known" in scores.numbers:
            results["is_known"] = bool(scores.numbers["is_known"].value)
        results["roles"] = result.roles
        return results | (result.experiment.results() if result.experiment else {})

    def summary(self, result: Evolved) -> list[str | TextTable]:
        formula, scores, experiment = result.formula, result.scores, result.experiment
        unit = "" if formula.unit in ("", "dimensionless") else f"  [{formula.unit}]"
        parts: list[str | TextTable] = ["", f"{formula.name} = {formula}{unit}"]
        parts += [f"  where {name} = {text}" for name, text in formula.definitions.items()]
        tables = [scores.table()]
        if scores.sculpting:
            tables.append(TextTable(*scores.sculpting.table()))
        if experiment:
            tables += [
                experiment.groups[experiment.best].frequency_table(),
                experiment.comparison(),
            ]
        parts += [part for table in tables if table.rows for part in ("", table)]
        findings = scores.sculpting.findings() if scores.sculpting else []
        return [*parts, "", *findings, *self._rediscovery(scores)]

    def show(self, report: Report, result: Evolved) -> None:
        for note in result.notes:
            report.warning(f"{note[0].upper()}{note[1:]}.")
        report.section("Formula")
        sections.formulas(report, [result.formula])
        if result.calibration:
            report.text(f"The log-odds of signal are {result.calibration}.")
        self._show_scores(report, result.formula, result.scores)
        if result.experiment:
            result.experiment.show(report, result.repetition)
        self._show_search(report, result)
        report.section("Columns")
        show_roles(
            report, {name: Role(it["role"], it["reason"]) for name, it in result.roles.items()}
        )

    def _rediscovery(self, scores: Scores) -> list[str]:
        if (found := scores.numbers.get("is_known")) is None:
            return []
        return [f"The formula is {'' if found.value else 'not '}a multiple of {self.known}."]

    def _show_scores(self, report: Report, formula: Formula, scores: Scores) -> None:
        report.section("On test events")
        for note in scores.notes:
            report.warning(note)
        if not scores.rows:
            return
        report.add(scores.table(), *self._rediscovery(scores))
        if RESOLUTION in scores.rows[formula.name]:
            report.text(
                "Resolution × √N is 1/√I, with I the Fisher information on the target in one "
                "signal event's value. It counts no background, unlike a template fit."
            )
        if self.target is None:
            caption = f"Significance improvement of {self.sic_cut} cuts on test events."
            with report.figure("sic", caption) as ax:
                plot_curves(scores.curves, ax=ax)
            name, label = "distributions", _with_unit(formula.name, formula)
        else:
            with report.figure("response", "The response by true value, on test events.") as ax:
                plots.plot_response(scores.responses, _with_unit(self.target, formula), ax)
            name, label = "ratio", f"Value ÷ true {self.target}"
        if scores.shapes:
            with report.figure(
                name, f"{label} on test events. The outer bins hold the overflow."
            ) as ax:
                scores.shapes.draw(ax, label)
        if scores.sculpting:
            report.section(f"Flatness in {self.decorrelate}")
            scores.sculpting.show(report)

    def _show_search(self, report: Report, result: Evolved) -> None:
        label, front = LOSS_LABELS[result.loss], result.front
        report.section("The best run" if result.experiment else "The search")
        if len(result.history):
            report.text(self._effort(result))
            with report.figure("history", "The best training loss by generation.") as ax:
                plots.plot_history(result.history, label, ax)
        with report.figure("front", "The best formula of each size.") as ax:
            plots.plot_front(front, label, ax)
        caption = "The front."
        if self.decorrelate:
            caption += (
                f" Its figures are for classes with one spectrum of {self.decorrelate}, and "
                "its losses include the penalty on sculpting it."
            )
        columns = [name for name in FRONT_HEADINGS if name in front]
        rows = [
            (f"{row['size']}{' (chosen)' * row['chosen']}", *(row[name] for name in columns))
            for row in front.to_dict("records")
        ]
        report.table(("Size", *(FRONT_HEADINGS[name] for name in columns)), rows, caption)

    def _effort(self, result: Evolved) -> str:
        """What the search spent, and how a command can repeat it."""
        last, experiment = result.history.iloc[-1], result.experiment
        spent = f"{result.generations} generations tried {last['candidates']:,.0f} formulas"
        if self.in_study:
            return f"{spent}."
        spent += f" in {last['seconds']:.0f} s{', until it was interrupted' * result.interrupted}"
        flags = f"--generations {result.generations} and no --time"
        if experiment:
            run = flags_of_run(result.repetition, experiment.groups[experiment.best].options)
            flags = f"{run} {flags}, --runs or --grid"
        return f"{spent}. With {flags}, the command repeats it."


def _with_unit(name: str, formula: Formula) -> str:
    return name if formula.unit in (None, "", "dimensionless") else f"{name} [{formula.unit}]"
