"""A classifier on a set of variables, beside rival sets and with learned variables added."""

from dataclasses import replace
from typing import Any

import numpy as np

import stats
from dcsr import Formula
from dcsr.tables.display import TextTable
from dcsr.tables.wording import Argument
from experiments.analyses.checks import known
from experiments.analyses.checks.data import DataCheck
from experiments.analyses.checks.list_variables import VARIABLES_PER_LIST, beside, list_variables
from experiments.analyses.compatibility import require_same_measure, require_yields
from experiments.analyses.evolution.varied import VariedEvents
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection.bdt_report import BdtReport
from experiments.analyses.selection.bdt_results import (
    ALONE,
    WITH,
    WITHOUT,
    Added,
    Change,
    Learned,
    Performance,
    Trained,
)
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.histograms import Histograms
from experiments.analyses.selection.learning import FOLDER, Formulas, Terminals, Variations, learn
from experiments.analyses.selection.separating import (
    Cutting,
    LoadedInputs,
    passing,
    prefixed,
    with_known_errors,
)
from experiments.analyses.selection.settings import BdtSettings, VariableSet
from experiments.analyses.selection.significances import Significances
from experiments.analyses.selection.systematics import Systematics
from experiments.analyses.selection.variable_search import VariableSearch
from experiments.report.page import Report
from experiments.samples.varied import VariedRows
from experiments.settings import Many, SampleName, Shown, Variable
from experiments.store.learned import load_learned
from stats.base.estimates import Estimate, Flags
from stats.classifiers.selection import FILE_NAME
from stats.cuts.significance import SignificanceScan
from stats.variables.resemblance import Resemblance

WITH_ADDED, WITHOUT_LEARNED = "with-added.skops", "without-learned.skops"
# The ceiling is one more cross-validation, on more columns, so it is left out beyond this.
_MOST_LEAF_VALUES = 10_000_000


class Bdt(Cutting, BdtSettings, VariableSet):
    add: Many[Variable] = []  # noqa: RUF012
    data: Many[SampleName] = []  # noqa: RUF012
    methods: bool = False
    label: Shown[str] = "BDT"
    checks: Shown[bool] = True

    @property
    def _sets(self) -> list[VariableSet]:
        return [self, *self.rivals.values()]

    @property
    def _searches(self) -> set[str]:
        return {each.search for each in self._sets if each.search}

    @property
    def _data_check(self) -> DataCheck:
        return DataCheck(self, self.data, self.background, [self.signal])

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        self._data_check.check(inputs)
        if self._searches and self.control_regions:
            raise ValueError(
                "a variable search knows no control regions, so its events are not this stage's; "
                "name the variables that it chose as inputs"
            )
        for name in self._searches:
            search = inputs.stages[name]
            if not isinstance(search, VariableSearch):
                raise ValueError(f"the stage {name!r} is no variable-search")
            if search.samples != self.samples:
                raise ValueError(
                    f"the stage {name!r} has other samples, so the events that chose its variables "
                    "could not be told from the rest; give both stages the same"
                )
        if self.label in self.rivals:
            raise ValueError(f"a rival is called {self.label!r}, which is the stage's own label")
        for name, rival in ((name, it) for name, it in self.rivals.items() if not it.trained):
            if rival.classifier or rival.search or len(self.spelled(inputs, rival.inputs)) != 1:
                raise ValueError(f"the untrained rival {name!r} takes one input and no classifier")
        if self.learn and self.learn.expected_events and not self.vary:
            raise ValueError(
                f"{Argument('expected_events')} is for learning with {Argument('vary')}"
            )
        if self.learn and self.vary and self.learn.expected_events:
            require_same_measure(inputs, self.samples)
        elif self.background_uncertainty is not None or (self.learn and self.vary):
            require_yields(inputs, self.samples)
        if self.learn:
            self.terminals(inputs, self.learn, self.inputs)

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: StageInputs) -> Trained:
        every_region, inputs = inputs, self._data_check.in_signal_region(inputs)
        own = self._names(inputs, self)
        terminals = self.terminals(inputs, self.learn, own) if self.learn else None
        data = replace(self._dataset(inputs, terminals), variables=tuple(own))
        columns = [*own, *(terminals.columns if terminals else ())]
        columns += filter(None, [self.flat_in if terminals else None])
        fields = terminals.fields if terminals else []
        varied = self.varied(inputs, columns, self.vary, fields) if self.vary else None
        reference = passing(data, self.reference) if self.reference else None
        final = baseline = trees = main = self._validate(inputs, data, own)
        learned, significances, scores = None, None, {ALONE: main.scores}
        if terminals:
            learned, compared = self._learn(inputs, main, terminals, reference, varied)
            if varied is not None and self.learn:
                events = self.learn.expected_events
                significances = Significances.of(varied, self.signal, compared, events)
            baseline, final = compared.baseline, compared.learned.validation
            trees = compared.learned.classifiers()
            scores = {WITHOUT: baseline.scores, WITH: final.scores}
            _save(baseline, inputs, WITHOUT_LEARNED)
        _save(final, inputs, FILE_NAME)
        importances = stats.importances(trees, seed=inputs.seed)
        ranked = [name for name in importances if name in own]
        formulas = learned.formulas.overall if learned else []
        runs = {inputs.name: inputs.folder / FILE_NAME}
        runs |= {it.name: inputs.folder / FOLDER / f"{it.name}.json" for it in formulas}
        return Trained(
            own=Performance.of(main, reference),
            rivals=self._rivals(inputs, main, reference),
            learned=learned,
            added=self._added(inputs, main) if self.add else Added(),
            methods=self._methods(inputs, baseline, final, ranked) if self.methods else {},
            correlations=stats.correlations(data, ranked) if self.methods else {},
            reference=None if reference is None else data.efficiencies(reference),
            judged_share=np.count_nonzero(data.judging_weights) / np.count_nonzero(data.weights),
            yields=[weights.sum() for weights in data.by_class(final.scores)[2:]],
            scores=Histograms.of_classes(data, final.scores),
            overtraining=stats.overtraining(final),
            importances=importances,
            significance=self._significance(inputs, final),
            sculpting=Sculpting.of(scores, data, self.flat_in) if self.flat_in else None,
            systematics=None
            if varied is None
            else replace(Systematics.of(varied, self.signal, final), significances=significances),
            resemblances=self._resemblances(inputs, final, formulas, terminals),
            data=self._data_check.compare(every_region, runs),
            warnings=_warnings(final),
        )

    def _resemblances(
        self,
        inputs: StageInputs,
        final: stats.CrossValidation,
        formulas: list[Formula],
        terminals: Terminals | None,
    ) -> dict[str, Resemblance]:
        """Of the score and of each learned formula, with the two classes counting equally."""
        data = final.data
        classes = data.is_signal, ~data.is_signal
        rows, weights = known.drawn(data.table, data.judging_weights, classes, inputs.seed)
        rivals = [name for each in self.rivals.values() for name in self._names(inputs, each)]
        flat = [it for it in final.variables if not (terminals and it in terminals.fields)]
        named = data.inputs([*flat, *rivals, *filter(None, [self.flat_in])]).iloc[rows]
        of_lists = list_variables(data.table.iloc[rows], terminals.lists if terminals else {})
        samples = [inputs.samples[name] for name in self.samples]
        entries = known.catalogue_values(samples, data.table, rows)
        variables: dict[str, Any] = {inputs.name: final.scores[rows]}
        variables |= {it.name: it(data.table.iloc[rows]) for it in formulas}
        candidates = [named, entries, of_lists]
        return known.resemblances(variables, candidates, weights, groups=data.first_row[rows])

    def _names(self, inputs: StageInputs, given: VariableSet) -> list[str]:
        chosen = inputs.results[given.search].sets.variables if given.search else ()
        return list(dict.fromkeys([*chosen, *self.spelled(inputs, given.inputs)]))[: given.first]

    def _dataset(self, inputs: StageInputs, terminals: Terminals | None) -> stats.Dataset:
        searches = [inputs.results[name] for name in sorted(self._searches)]
        names = [name for each in self._sets for name in each.inputs]
        names += [name for search in searches for name in search.sets.variables]
        names += [*self.add, *(self.learn.inputs if self.learn else [])]
        extras = [*(terminals.columns if terminals else []), self.reference, self.flat_in]
        data = self.dataset(inputs, names, extras, terminals.fields if terminals else ())
        for search in searches:
            data = data.not_judged_on(search.used)
        return data

    def _validate(
        self, inputs: StageInputs, data: stats.Dataset, names: list[str], model: Any = None
    ) -> stats.CrossValidation:
        model = self.classifier.model() if model is None else model
        return stats.cross_validate(data, names, model, folds=self.folds, **self.common(inputs))

    def _rivals(
        self, inputs: StageInputs, main: stats.CrossValidation, reference: Flags | None
    ) -> dict[str, Performance]:
        rivals = {}
        for name, rival in self.rivals.items():
            names = self._names(inputs, rival)
            if rival.trained:
                model = (rival.classifier or self.classifier).model()
                other = self._validate(inputs, main.data, names, model)
            else:
                # An event without a value fails every cut.
                ranks = main.data.inputs(names).iloc[:, 0].rank(na_option="top", pct=True)
                other = replace(main, variables=tuple(names), scores=2 * ranks.to_numpy() - 1)
            rivals[name] = Performance.of(other, reference, stats.paired_gain(other, main))
        return rivals

    def _learn(
        self,
        inputs: StageInputs,
        main: stats.CrossValidation,
        terminals: Terminals,
        reference: Flags | None,
        varied: VariedRows | None,
    ) -> tuple[Learned, stats.LearnedGain]:
        assert self.learn is not None
        mass = None if self.learn.allow_sculpting else self.flat_in
        found = learn(
            self.learn,
            inputs,
            main.data,
            terminals,
            decorrelate=mass,
            varied=None
            if varied is None
            else Variations(VariedEvents.of(varied, self.signal), main, self.learn.expected_events),
            classifier=self.classifier.model(),
            folds=self.folds,
            min_background=self.min_background,
        )
        compared = found.compared_with(main, mass, jobs=inputs.jobs)
        performance = Performance.of(compared.learned.validation, reference, compared.gain)
        parts = Formulas.of(found), Change.of(compared.gain), mass, compared.equalised_in
        short = ceiling = None
        notes = compared.notes
        shortened = [fold.shortened() for fold in found.by_fold]
        if any(a.formulas_ != b.formulas_ for a, b in zip(shortened, found.by_fold, strict=True)):
            short = Change.of(compared.gain_with(shortened))
        width = len(terminals.columns) + VARIABLES_PER_LIST * len(terminals.lists)
        if len(main.data) * width > _MOST_LEAF_VALUES:
            notes += ("With so many events, the ceiling on their gain is not measured.",)
        else:
            of_lists = list_variables(main.data.table, terminals.lists, self.learn.irc_safe)
            leaves = beside(found.overall.leaves(main.data.table), of_lists)
            if set(leaves) - set(main.variables):
                ceiling = Change.of(compared.gain_from(leaves, jobs=inputs.jobs))
        return Learned(performance, *parts, notes, short, ceiling), compared

    def _added(self, inputs: StageInputs, main: stats.CrossValidation) -> Added:
        """Each variable's gain, and that of all together, on events that none was learned from."""
        data, columns, warnings = main.data, self.spelled(inputs, self.add), []
        if isinstance(inputs, LoadedInputs) and inputs.seen.any():
            data = data.not_judged_on(inputs.seen)
            warnings.append(
                f"{inputs.seen.sum():,} events took part in learning the formula, and are left out "
                f"of the comparison. It rests on {np.count_nonzero(data.judging_weights):,} others."
            )
        changes = {}
        for names in dict.fromkeys([*((name,) for name in columns), tuple(columns)]):
            extended = self._validate(inputs, data, [*main.variables, *names])
            gain = stats.paired_gain(replace(main, data=data), extended)
            changes[" and ".join(names)] = Change.of(gain)
        _save(extended, inputs, WITH_ADDED)
        runs = {it: load_learned(inputs.learned[it]) for it in columns if it in inputs.learned}
        formulas = [it.renamed(name) for name, it in runs.items() if isinstance(it, Formula)]
        return Added(changes, formulas, tuple(warnings))

    def _methods(
        self,
        inputs: StageInputs,
        baseline: stats.CrossValidation,
        final: stats.CrossValidation,
        ranked: list[str],
    ) -> dict[str, Performance]:
        """The selection beside simpler methods. `ranked` are its variables by importance."""
        data, pair = baseline.data, ranked[:2]
        name = type(self.classifier.model()).__name__.replace("BoostedTrees", "BDT")
        methods = {f"{name} with learned variables": final} if self.learn else {}
        methods[name] = baseline
        methods["Fisher"] = self._validate(inputs, data, list(data.variables), stats.Fisher())
        if len(ranked) > 2:
            methods[f"{name}, best two variables"] = self._validate(inputs, data, pair)
        likelihood = "Likelihood, best two variables" if len(ranked) > 2 else "Likelihood"
        methods[likelihood] = self._validate(inputs, data, pair, stats.BinnedLikelihood())
        return {title: Performance.of(validation) for title, validation in methods.items()}

    def _significance(
        self, inputs: StageInputs, final: stats.CrossValidation
    ) -> SignificanceScan | None:
        if self.background_uncertainty is None:
            return None
        return stats.best_significance(
            *final.data.by_class(final.scores),
            groups=final.data.class_groups,
            background_uncertainty=self.background_uncertainty,
            kind="above",
            min_background=self.min_background,
            seed=inputs.seed,
        )

    def number_names(self, inputs: StageInputs) -> list[str]:
        own = ["auc", "max_sic", *(["relative_sic"] if self.reference else [])]
        others = [*(f"rivals.{name}" for name in self.rivals), *(["learned"] if self.learn else [])]
        names = own + [f"{it}.{name}" for it in others for name in (*own, "gain", "auc_gain")]
        if self.flat_in:
            names += ["sculpting", *(["learned.sculpting"] if self.learn else [])]
        added = self.spelled(inputs, self.add)
        names += [f"added.{it}.{name}" for it in added for name in ("gain", "auc_gain")]
        names += [f"vary.{text.partition(':')[0].strip()}.*" for text in self.vary]
        names += ["profiled.*"] if self.vary and self.learn else []
        names += ["resemblance", *self._data_check.number_names()]
        for it in ("short", "ceiling") if self.learn else ():
            names += [f"learned.{it}.gain", f"learned.{it}.auc_gain"]
        names += ["methods.*.auc", "methods.*.max_sic"] if self.methods else []
        return names + ([] if self.background_uncertainty is None else ["significance"])

    def numbers(self, result: Trained) -> dict[str, Estimate]:
        numbers = dict(result.own.figures)
        for group, members in (("rivals", result.rivals), ("methods", result.methods)):
            for name, member in members.items():
                numbers |= prefixed(f"{group}.{name}", member.figures)
        if result.learned:
            numbers |= prefixed("learned", result.learned.performance.figures)
        changes = {f"added.{name}": change for name, change in result.added.changes.items()}
        if learned := result.learned:
            changes["learned.short"] = learned.short or learned.change
            changes |= {"learned.ceiling": learned.ceiling} if learned.ceiling else {}
        for name, change in changes.items():
            gains = {"gain": change.figures["max_sic_ratio"], "auc_gain": change.figures["auc"]}
            numbers |= prefixed(name, gains)
        for name, flatness in result.sculpting.scores.items() if result.sculpting else ():
            numbers["learned.sculpting" if name == WITH else "sculpting"] = flatness.largest
        if result.significance:
            numbers["significance"] = result.significance.significance
        closest = known.closest(next(iter(result.resemblances.values()), None))
        effects = result.systematics.numbers() if result.systematics else {}
        return with_known_errors(numbers) | effects | closest | result.data.numbers()

    def formulas(self, result: Trained) -> list[Formula]:
        return result.learned.formulas.overall if result.learned else []

    def details(self, result: Trained) -> dict[str, Any]:
        fields = {name: it for name, it in vars(result).items() if name != "data"}
        if result.systematics is None:
            del fields["systematics"]
        return fields | {"overtraining": result.tests} | result.data.results()

    def command_results(self, result: Trained) -> dict[str, Any]:
        return result.command_results(self.reference)

    def summary(self, result: Trained) -> list[str | TextTable]:
        effects = result.systematics.summary() if result.systematics else []
        return [*BdtReport(result, self.label, self.reference).summary(), *effects]

    def show(self, report: Report, result: Trained) -> None:
        BdtReport(result, self.label, self.reference).show(report, self.checks)
        if result.systematics:
            result.systematics.show(report)


def _save(validation: stats.CrossValidation, inputs: StageInputs, file: str) -> None:
    validation.selection(inputs.name).save(inputs.folder / file, overwrite=True)


def _warnings(final: stats.CrossValidation) -> tuple[str, ...]:
    if final.curve.reliable[1:].any():
        return final.notes
    option = Argument("min_background")
    return f"No cut leaves enough background to judge it by; see {option}.", *final.notes
