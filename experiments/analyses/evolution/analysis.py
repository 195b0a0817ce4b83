"""Learning one formula, as `dcsr evolve` and the stages whose kinds begin with `learn-` do."""

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Self

import pandas as pd

from dcsr import Formula
from dcsr.estimators.shortening import KEPT_GAIN
from dcsr.tables.display import TextTable
from dcsr.tables.roles import Role
from dcsr.tables.training_events import Split
from experiments.analyses.checks import known
from experiments.analyses.checks.data import DataCheck, DataChecks
from experiments.analyses.checks.list_variables import list_variables
from experiments.analyses.checks.settings import DataSettings
from experiments.analyses.compatibility import (
    check_target,
    require_distinct,
    require_same_measure,
    require_yields,
)
from experiments.analyses.evolution import breakdown, coupling, fitting, loading
from experiments.analyses.evolution.ceiling import NETWORKS, TREES
from experiments.analyses.evolution.columns import choose_columns
from experiments.analyses.evolution.coupling import CouplingScorer, CouplingScores
from experiments.analyses.evolution.display import FRONT_HEADINGS, loss_label, say_forbidden
from experiments.analyses.evolution.experiment import Experiment
from experiments.analyses.evolution.fitting import Fitted
from experiments.analyses.evolution.grid import flags_of_run
from experiments.analyses.evolution.guides import Guided
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.scores import (
    DISCRIMINANT_TITLES,
    INFORMATION_NUMBERS,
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
from experiments.settings import KeyOnly, Many, SampleName
from experiments.store.learned import save_reading
from experiments.store.output import write_bytes
from experiments.store.runs import SHORT_FILE, save_results
from stats.base.estimates import Estimate
from stats.variables.resemblance import Resemblance


@dataclass(frozen=True)
class Evolved:
    """The chosen formula, its scores, and the search that found it.

    `calibration` gives the log-odds or the score, and `notes` are the warnings of the search.
    `short` is the shortest formula that keeps nearly all of the gain, and may be the same one.
    """

    formula: Formula
    short: Formula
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
    resemblances: dict[str, Resemblance]
    data: DataChecks
    guided: Guided | None = None
    # The numbers of islands and trees, if the search added some for further cores.
    layout: tuple[int, int] | None = None


class Searching(Stage, EvolveSettings):
    """A stage that loads events and fits an estimator to them."""

    def check(self, inputs: StageInputs) -> None:
        self.check_options()
        names = [*self.signal, *self.background]
        require_distinct(inputs, names)
        if self.target is not None:
            check_target(inputs, self.signal, self.target)
        else:
            for name in self.coupling_columns:
                check_target(inputs, self.signal, name, "score" if self.score else "reweighted")
            require_same_measure(inputs, names if self.learns_coupling else self.background)
            for name in (name for name in names if inputs.samples[name].observed):
                raise ValueError(f"the sample {name!r} is observed data, which has no class")
        if self.wants_significance:
            require_yields(inputs, names)
        choose_columns(self, inputs)

    def load(self, inputs: StageInputs) -> SearchEvents:
        return loading.load(self, inputs)

    def fit(self, inputs: StageInputs, events: SearchEvents) -> Fitted:
        return fitting.fit(fitting.estimator(self, events, inputs), self, events, inputs.work)


class Evolve(Searching, DataSettings):
    """Learns one formula, saves it as a run folder, and scores it on the test events."""

    data: Annotated[Many[SampleName], KeyOnly] = []  # noqa: RUF012

    @property
    def _data_check(self) -> DataCheck:
        if not self.background or self.learns_coupling:
            return DataCheck(self, self.data, [*self.signal, *self.background])
        # A regression's signal may hold many masses, whose sum is no prediction.
        return DataCheck(self, self.data, self.background, self.signal, self.target is None)

    @property
    def _search(self) -> Self:
        """Most regressions learn nothing from backgrounds or variations, which the data need."""
        is_unused = self.data and self.target is not None and self.loss != "resolution"
        return self.model_copy(update={"background": [], "vary": []}) if is_unused else self

    def check(self, inputs: StageInputs) -> None:
        Searching.check(self._search, inputs)
        self._data_check.check(inputs)

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: StageInputs) -> Evolved:
        data, every_region, search = self._data_check, inputs, self._search
        inputs = data.in_signal_region(inputs)
        events = search.load(inputs)
        data.require_columns(inputs, events.inputs)
        scorer: Scorer | CouplingScorer = Scorer(search, events)
        if self.learns_coupling:
            scorer = CouplingScorer.of(search, events, inputs)
        fitted = search.fit(inputs, events)
        model, folder, group = fitted.model, inputs.folder, fitted.best_group
        reading = inputs.samples[self.signal[0]].reading
        history = model.history_.drop(columns="seconds") if self.in_study else model.history_
        # The formula is saved before it is scored, so that nothing can lose the search's work.
        split = Split(self.test_fraction, inputs.seed)
        save_results(folder, model, events.training_side, group and group.front, split)
        save_reading(reading, folder)
        write_bytes(folder / "history.csv", history.to_csv(index=False).encode())
        experiment = Experiment.of(fitted, scorer) if group else None
        if experiment:
            experiment.save(folder, reading, events.training_side, split)
        scores = scorer.scores(model)
        for note in scores.notes:
            print(f"Note: {note}", file=sys.stderr)
        say_forbidden(model.forbidden_)
        has_grown = model.population_size_ != model.population_size
        return Evolved(
            formula=model.formula_,
            short=model.short_formula(),
            calibration=getattr(model, "calibration_", None),
            scores=scores,
            loss=getattr(model, "loss", None),
            front=model.front_,
            history=history,
            generations=model.generations_,
            layout=(model.islands_, model.population_size_) if has_grown else None,
            repetition=model.repetition,
            interrupted=model.interrupted_,
            notes=fitted.notes,
            roles={
                name: {"role": it.kind, "reason": it.reason} for name, it in events.roles.items()
            },
            experiment=experiment,
            resemblances=search._resemblances(inputs, events, model),
            data=data.compare(every_region, {inputs.name: folder}),
            guided=Guided.of(model) if self.guides() else None,
        )

    def _resemblances(
        self, inputs: StageInputs, events: SearchEvents, model: Any
    ) -> dict[str, Resemblance]:
        """On test events. A discriminant's classes count equally, and a regression has no other."""
        sides = [~events.is_background, *[events.is_background] * self.is_discriminant]
        classes = [events.is_test & side for side in sides]
        rows, weights = known.drawn(events.table, events.weight, classes, inputs.seed)
        if not len(rows):
            return {}
        table = events.table.iloc[rows]
        samples = [inputs.samples[name] for name in (*self.signal, *self.background)]
        entries = known.catalogue_values(samples, events.table, rows)
        entries.pop(str(self.target), None)
        named = [*events.rivals, *filter(None, [self.known, self.given]), *events.inputs]
        flat = [it for it in dict.fromkeys(map(str, named)) if table[it].dtype.kind in "biuf"]
        candidates = [table[flat], entries, list_variables(table, events.lists)]
        with suppress(ValueError):
            candidates.append(model.leaves(table))
        truth = None if self.target is None else table[self.target]
        own = {model.name: model.formula_(table)}
        return known.resemblances(own, candidates, weights, within=truth, groups=events.event[rows])

    def number_names(self, inputs: StageInputs) -> list[str]:
        rivals = inputs.expand(self.signal[0], self.rivals)
        shared = ["short.size", "resemblance", *self._data_check.number_names()]
        if self.learns_coupling:
            return [*coupling.number_names(rivals), "size", *shared]
        if self.target is None:
            figures, own = list(DISCRIMINANT_TITLES), ["sculpting"] * bool(self.decorrelate)
        else:
            figures, own = list(REGRESSION_NUMBERS), ["undefined", "size"]
            figures += INFORMATION_NUMBERS * (self.loss == "resolution")
            own += ["is_known"] * bool(self.known)
        own += [f"{it}.{name}" for it in ("short", "ceiling") for name in (*figures, "gap")]
        if self.wants_significance or self.expected_events:
            own += breakdown.number_names(self, rivals)
        own += shared
        return [*figures, *own, *(f"rivals.{it}.{name}" for it in rivals for name in figures)]

    def numbers(self, result: Evolved) -> dict[str, Estimate]:
        size = {} if self.is_discriminant else {"size": Estimate(result.formula.size, 0)}
        size["short.size"] = Estimate(result.short.size, 0)
        closest = known.closest(result.resemblances.get(result.formula.name))
        return result.scores.numbers | size | closest | result.data.numbers()

    def formulas(self, result: Evolved) -> list[Formula]:
        return [result.formula]

    def details(self, result: Evolved) -> dict[str, Any]:
        fields = {name: it for name, it in vars(result).items() if name not in ("data", "guided")}
        return fields | result.data.results() | (result.guided.results() if result.guided else {})

    def command_results(self, result: Evolved) -> dict[str, Any]:
        scores = result.scores
        results: dict[str, Any] = {"formula": result.formula.to_dict()}
        if scores.sculpting:
            results["flatness"] = scores.sculpting.numbers()
        if scores.breakdown:
            by_size = [{"size": size, **it} for size, it in scores.breakdown.front.items()]
            results["sources"] = {"front": by_size, "rivals": scores.breakdown.rivals}
        rows = dict(scores.rows)
        short = rows.pop(result.short.name, rows.get(result.formula.name))
        results["short"] = {"formula": result.short.to_dict(), "test": short}
        if rows:
            results |= {
                "ceiling": rows.pop(NETWORKS if self.networks else TREES, None),
                "test": rows,
            }
        if "is_known" in scores.numbers:
            results["is_known"] = bool(scores.numbers["is_known"].value)
        results |= {"resemblances": result.resemblances} | result.data.results()
        results["roles"] = result.roles
        results |= result.guided.results() if result.guided else {}
        return results | (result.experiment.results() if result.experiment else {})

    def summary(self, result: Evolved) -> list[str | TextTable]:
        formula, scores, experiment = result.formula, result.scores, result.experiment
        both = [formula, *[result.short] * (result.short.size < formula.size)]
        parts: list[str | TextTable] = [""]
        for it in both:
            unit = "" if it.unit in ("", "dimensionless") else f"  [{it.unit}]"
            parts.append(f"{it.name} = {it}{unit}")
        definitions = {name: text for it in both for name, text in it.definitions.items()}
        parts += [f"  where {name} = {text}" for name, text in definitions.items()]
        parts += result.guided.summary() if result.guided else []
        tables = [scores.table()]
        if scores.breakdown:
            tables.append(scores.breakdown.table(whole=False))
        if scores.sculpting:
            tables.append(TextTable(*scores.sculpting.table()))
        if experiment:
            tables += [
                experiment.groups[experiment.best].frequency_table(),
                experiment.comparison(),
            ]
        parts += [part for table in tables if table.rows for part in ("", table)]
        findings = scores.sculpting.findings() if scores.sculpting else []
        findings += [*self._rediscovery(scores), *self._findings(result), *result.data.summary()]
        return [*parts, "", *findings]

    def show(self, report: Report, result: Evolved) -> None:
        for note in result.notes:
            report.warning(f"{note[0].upper()}{note[1:]}.")
        report.section("Formula")
        is_shorter = result.short.size < result.formula.size
        sections.formulas(report, [result.formula, *[result.short] * is_shorter])
        gain = f"keeps {KEPT_GAIN:.0%} of the gain over the best one of three nodes"
        report.text(
            f"{result.short.name} is the shortest formula that {gain}, on validation events. "
            f"It is saved as {SHORT_FILE}."
            if is_shorter
            else f"No shorter formula {gain}."
        )
        if result.guided:
            result.guided.show(report)
        if result.calibration:
            lead = "The score is about" if self.learns_coupling else "The log-odds of signal are"
            report.text(f"{lead} {result.calibration}.")
        sections.findings(report, self._findings(result))
        if (table := known.table_of(result.resemblances, self.target)).rows:
            report.add(table)
        self._show_scores(report, result.formula, result.scores)
        if result.scores.breakdown:
            result.scores.breakdown.show(report)
        result.data.show(report)
        if result.experiment:
            result.experiment.show(report, result.repetition)
        self._show_search(report, result)
        report.section("Columns")
        show_roles(
            report, {name: Role(it["role"], it["reason"]) for name, it in result.roles.items()}
        )

    def _findings(self, result: Evolved) -> list[str]:
        return [*result.scores.findings, *known.findings(result.resemblances, self.target)]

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
        if isinstance(scores, CouplingScores):
            scores.show(report, _with_unit(formula.name, formula))
            return
        if RESOLUTION in scores.rows[formula.name]:
            report.text(
                "Resolution × √N is 1/√I, with I the Fisher information on the target in one "
                "signal event's value. It counts no background, unlike a template fit."
            )
        if self.target is None:
            caption = f"Significance improvement of {self.sic_cut} cuts on test events."
            sections.curve_figure(report, "sic", caption, scores.curves)
            caption = f"ROC curves of {self.sic_cut} cuts, as far as enough background is left."
            sections.curve_figure(report, "roc", caption, scores.curves, "roc")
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
        label, front = loss_label(result.loss, result.front), result.front
        report.section("The best run" if result.experiment else "The search")
        if len(result.history):
            report.text(self._effort(result))
            with report.figure("history", "The best training loss by generation.") as ax:
                plots.plot_history(result.history, label, ax)
        with report.figure("front", "The best formula of each size.") as ax:
            short = result.short.size if result.short.size < result.formula.size else None
            plots.plot_front(front, label, ax, short)
        caption = "The front."
        if self.decorrelate and self.wants_significance:
            caption += f" Its losses include the penalty on sculpting {self.decorrelate}."
        elif self.decorrelate:
            caption += (
                f" Its figures are for classes with one spectrum of {self.decorrelate}, and "
                "its losses include the penalty on sculpting it."
            )
        marks = {str(result.short): " (short)", str(result.formula): " (chosen)"}
        columns = [name for name in FRONT_HEADINGS if name in front]
        rows = [
            (f"{row['size']}{marks.get(str(row['formula']), '')}", *(row[name] for name in columns))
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
        if result.layout:
            flags = "--islands {} --population-size {} ".format(*result.layout) + flags
        if experiment:
            run = flags_of_run(result.repetition, experiment.groups[experiment.best].options)
            flags = f"{run} {flags}, --runs or --grid"
        return f"{spent}. With {flags}, the command repeats it."


def _with_unit(name: str, formula: Formula) -> str:
    return name if formula.unit in (None, "", "dimensionless") else f"{name} [{formula.unit}]"
