"""Evolving formulas inside each training fold: setting up the search, and saving what it finds."""

import sys
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import dcsr
import stats
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.fields import FIELD
from dcsr.tables.frames import units_of
from dcsr.tables.roles import IDENTITY_COLUMNS, Roles, left_out, with_role
from experiments.analyses.evolution.display import say_forbidden
from experiments.analyses.evolution.varied import VariedEvents
from experiments.analyses.evolution.vectors import recognised_vectors, with_vectors
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.settings import FormulaSearch, Learner
from experiments.report.page import Report
from experiments.samples.lists import list_roles, lists_among
from experiments.samples.reading import Reading
from experiments.samples.sample import EventSample
from experiments.store.learned import save_reading
from experiments.store.output import write_json
from experiments.store.runs import record_seen
from observables.base.names import listing
from stats.base.estimates import Flags

FOLDER = "formulas"
_INTERRUPTED = "the search was interrupted"


@dataclass(frozen=True)
class Terminals:
    """The leaves of a search: the columns that formulas are built from, and their vectors."""

    columns: list[str]
    vectors: dict[str, tuple[str, ...]]
    genuine: tuple[float, ...]
    """Values that look like placeholders, but that the user has declared measured."""
    lists: dict[str, list[str]] = field(default_factory=dict)
    """The lists that formulas sum over, each with its fields."""
    field_roles: Roles = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        search: FormulaSearch,
        samples: Sequence[EventSample],
        names: list[str],
        genuine: tuple[float, ...],
        variables: Sequence[str] = (),
    ) -> "Terminals":
        """`names` are the ordinary columns, and `variables` may name the fields of the lists."""
        events, roles = samples[0].outline, list_roles(samples, search.over, variables)
        vectors = search.components or (recognised_vectors(events, names) if search.vectors else {})
        known = [it for it in (*names, *with_role(roles, "input")) if it in events]
        units = {name: events.first.resolve(name).unit for name in known if roles}
        if any(UnitSystem().resolve(unit)[0].powers for unit in units.values()):
            # These are not even read, since many hold placeholders.
            bare = (it for it, role in roles.items() if role == FIELD and units[it] is None)
            roles = left_out(roles, dict.fromkeys(bare, "no unit"))
        lists = lists_among(events, search.over, with_role(roles, "input"))
        return cls(with_vectors(events, names, vectors), vectors, genuine, lists, roles)

    @property
    def fields(self) -> list[str]:
        """The columns of the lists."""
        return with_role(self.field_roles, "input")


@dataclass(frozen=True)
class Formulas:
    """Those learned from all events, and from each fold's training events.

    `short` has the short form of each of `overall`, where that is another formula.
    """

    overall: list[dcsr.Formula]
    by_fold: list[list[dcsr.Formula]]
    short: list[dcsr.Formula] = field(default_factory=list)

    @classmethod
    def of(cls, learned: stats.LearnedVariables) -> "Formulas":
        pairs = zip(learned.overall.short_formulas_, learned.overall.formulas_, strict=True)
        short = [each for each, full in pairs if each.size < full.size]
        return cls(learned.overall.formulas_, [it.formulas_ for it in learned.by_fold], short)

    def show(self, report: Report) -> None:
        report.text(
            "Each fold is scored with formulas learned from the other folds alone, so the gain is "
            "the method's. These formulas come from the same search on all events:"
        )
        sections.formulas(report, [*self.overall, *self.short])
        if self.short:
            report.text("A short formula is the smallest that keeps 90% of its search's gain.")
        folds = enumerate(self.by_fold, 1)
        rows = [(number, each.name, each) for number, fold in folds for each in fold]
        caption = "The formulas that gave the scores. Those that recur can be trusted most."
        report.table(("Fold", "Name", "Formula"), rows, caption)


@dataclass(frozen=True)
class Variations:
    """The varied events of the selection `baseline`, on whose folds formulas are learned."""

    events: VariedEvents
    baseline: stats.CrossValidation
    expected_events: float | None

    def learn(
        self, features: "dcsr.SymbolicFeatures", variables: list[str], classifier: Any, seed: int
    ) -> stats.LearnedVariables:
        events = self.events
        sides = events.sides.acting_on(
            [*(features.baseline or ()), *(features.inputs or ())], events.weight
        )
        # A fold's training events have to make up the yields of all.
        whole = self.expected_events or float(events.weight[~events.is_background].sum())
        features.set_params(loss="significance", expected_events=whole)

        def fitted(rows: Flags) -> "dcsr.SymbolicFeatures":
            table = events.table.loc[rows, [*variables, *IDENTITY_COLUMNS]]
            parts = ~events.is_background[rows], events.weight[rows], sides[rows].for_fit()
            return copy(features).fit(table, *parts)

        # This also gives a fold to the events that pass the cuts only when they are varied.
        folds = self.baseline.selection().folds_of(events.table)
        by_fold = [fitted(folds != fold) for fold in range(len(self.baseline.models))]
        overall = fitted(folds >= 0).set_params(callback=None)
        parts = variables, by_fold, overall, classifier, seed
        return stats.LearnedVariables.of_fitted(self.baseline, *parts)


def learn(
    settings: Learner,
    inputs: StageInputs,
    data: stats.Dataset,
    terminals: Terminals,
    *,
    folds: int,
    decorrelate: str | None = None,
    varied: Variations | None = None,
    **options: Any,
) -> stats.LearnedVariables:
    """Learn formulas that add to the variables of `data`, and save them in the stage's folder.

    `options` go to `stats.learn_variables`. With `varied`, formulas maximise a significance.
    """
    searches, started = settings.formulas * (folds + 1), count(1)
    parameters = settings.parameters(inputs.seed, inputs.jobs)
    if settings.time:
        parameters["max_time"] = settings.time / searches

    def announce(progress: dcsr.Progress) -> None:
        if progress.generation == 1:
            print(f"Search {next(started)} of {searches}", file=sys.stderr)

    features = dcsr.SymbolicFeatures(
        n_formulas=settings.formulas,
        baseline=list(data.variables),
        decorrelate=decorrelate and str(decorrelate),
        callback=announce,
        **what_to_learn_from(data, terminals),
        **parameters,
    )
    variables = [*data.variables, *(features.inputs or ()), *filter(None, [features.decorrelate])]
    with warnings.catch_warnings():
        # A search that is interrupted only warns, and the next fold's would then start.
        warnings.filterwarnings("error", _INTERRUPTED)
        # The report lists each fold's formulas, and a shortfall on all events is printed below.
        warnings.filterwarnings("ignore", r"only \d+ of \d+ formulas were learned")
        try:
            learned = (
                varied.learn(
                    features, [*dict.fromkeys(variables)], options["classifier"], inputs.seed
                )
                if varied
                else stats.learn_variables(
                    data, features, variables, folds=folds, seed=inputs.seed, **options
                )
            )
        except UserWarning as warning:
            if str(warning).startswith(_INTERRUPTED):
                raise KeyboardInterrupt from None
            raise
    for fitted in learned.by_fold:
        fitted.set_params(callback=None)
    overall = learned.overall
    if unused := [name for name in features.inputs or () if name not in overall.inputs_]:
        print(f"In no formula, being often missing: {listing(unused)}", file=sys.stderr)
    if len(overall.formulas_) < settings.formulas:
        print("Learning ended early, as a search only repeated a formula.", file=sys.stderr)
    say_forbidden(overall.forbidden_)
    _save(learned, inputs.folder / FOLDER, inputs.samples[data.processes[0]].reading)
    return learned


def _save(learned: stats.LearnedVariables, folder: Path, reading: Reading) -> None:
    """A file for each formula, beside the record of the events that it was learned from."""
    table, folds = learned.validation.data.table, learned.validation.folds
    fits = {folder: (learned.overall, table)} | {
        folder / f"fold-{fold + 1}": (features, table[folds != fold])
        for fold, features in enumerate(learned.by_fold)
    }
    for place, (features, seen) in fits.items():
        formulas = features.formulas_ + features.short_formulas_ * (place == folder)
        for formula in formulas:
            write_json(place / f"{formula.name}.json", formula.to_dict())
        record_seen(place, formulas, seen)
        save_reading(reading, place)


def what_to_learn_from(data: stats.Dataset, terminals: Terminals) -> dict[str, Any]:
    """The inputs, units, vectors, genuine values and name of the formulas."""
    units, inputs = units_of(data.table), [*terminals.columns, *terminals.fields]
    unknown = [name for name in inputs if name not in units]
    has_units = not unknown or any(UnitSystem().resolve(units.get(n))[0].powers for n in inputs)
    if not has_units:
        print("There are no units, so this is ordinary symbolic regression.", file=sys.stderr)
    elif unknown:
        print(f"In no formula, having no unit (see --unit): {listing(unknown)}", file=sys.stderr)
        inputs = [name for name in inputs if name in units]
    vectors = {
        name: parts for name, parts in terminals.vectors.items() if set(parts) <= set(inputs)
    }
    if vectors:
        print(f"Vectors, searched through their invariants: {', '.join(vectors)}", file=sys.stderr)
    # Columns from an earlier run may be among the inputs.
    name = "learned"
    while any(column.startswith(f"{name}_") for column in data.table):
        name += "2"
    return {
        "inputs": inputs,
        "units": None if has_units else False,
        "vectors": vectors,
        "genuine": terminals.genuine,
        "name": name,
    }
