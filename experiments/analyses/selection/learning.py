"""`dcsr bdt --learn`: formulas evolved inside each training fold, and once on all events."""

import sys
import warnings
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

import dcsr
import stats
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.frames import units_of
from experiments.analyses.evolution.display import say_forbidden
from experiments.analyses.selection.loading import Material
from experiments.analyses.selection.options import Training
from experiments.samples.reading import Reading
from experiments.store.learned import save_reading
from experiments.store.output import write_json
from experiments.store.runs import record_seen
from observables.base.names import listing
from stats.base.estimates import Flags
from stats.classifiers.training import steps_for, train

FOLDER = "formulas"
_INTERRUPTED = "the search was interrupted"


@dataclass(frozen=True)
class Learned:
    """Each model of `validation` is a pipeline that starts with its own fold's formulas."""

    validation: stats.CrossValidation
    overall: "dcsr.SymbolicFeatures"

    @property
    def by_fold(self) -> list["dcsr.SymbolicFeatures"]:
        return [model[0] for model in self.validation.models]

    def classifiers(self) -> stats.CrossValidation:
        """The validation as one of the classifiers alone, with the formulas' values as columns."""
        validation, data = self.validation, self.validation.data
        inputs = data.inputs(validation.variables)
        names = tuple(self.overall.get_feature_names_out())
        values = np.empty((len(data), len(names)))
        for fold, features in enumerate(self.by_fold):
            values[validation.folds == fold] = features.transform(inputs[validation.folds == fold])
        data = replace(data, table=pd.DataFrame(values, columns=names), variables=names)
        models = tuple(model[1:] for model in validation.models)
        return replace(validation, data=data, variables=names, models=models)

    def save(self, run: Path, reading: Reading | None) -> list[Path]:
        """A file for each formula, beside the record of the events that it was learned from.

        Returns the files of the formulas of all events.
        """
        table, folds = self.validation.data.table, self.validation.folds
        fits = {run / FOLDER: (self.overall, table)} | {
            run / FOLDER / f"fold-{fold + 1}": (features, table[folds != fold])
            for fold, features in enumerate(self.by_fold)
        }
        for folder, (features, seen) in fits.items():
            for formula in features.formulas_:
                write_json(folder / f"{formula.name}.json", formula.to_dict())
            record_seen(folder, features.formulas_, seen)
            save_reading(reading, folder)
        return [run / FOLDER / f"{each.name}.json" for each in self.overall.formulas_]


def learn(
    data: stats.Dataset,
    material: Material,
    model: Any,
    parameters: dict[str, Any],
    training: Training,
    train_on: Flags | None = None,
) -> Learned:
    """`parameters` are those of `SymbolicFeatures`; `train_on` flags the events to learn from."""
    searches, started = parameters["n_formulas"] * (training.folds + 1), count(1)

    def announce(progress: dcsr.Progress) -> None:
        if progress.generation == 1:
            print(f"Search {next(started)} of {searches}", file=sys.stderr)

    features = dcsr.SymbolicFeatures(
        baseline=list(data.variables),
        callback=announce,
        **what_to_learn_from(data, material),
        **parameters,
    )
    pipeline = make_pipeline(features, *steps_for(model))
    variables = [*data.variables, *(features.inputs or ()), *filter(None, [features.decorrelate])]
    # The folds take turns, since each search uses every core and has its own share of the time.
    options: dict[str, Any] = training.common | {"folds": training.folds, "jobs": 1}
    with warnings.catch_warnings():
        # A search that is interrupted only warns, and the next fold's would then start.
        warnings.filterwarnings("error", _INTERRUPTED)
        # The report lists each fold's formulas, and a shortfall on all events is printed below.
        warnings.filterwarnings("ignore", r"only \d+ of \d+ formulas were learned")
        try:
            validation = stats.cross_validate(
                data, variables, pipeline, train_on=train_on, **options
            )
            rows = slice(None) if train_on is None else train_on
            everything = data.inputs(variables)[rows], data.is_signal[rows], data.weights[rows]
            overall = train(pipeline, *everything, training.seed)[0]
        except UserWarning as warning:
            if str(warning).startswith(_INTERRUPTED):
                raise KeyboardInterrupt from None
            raise
    learned = Learned(validation, overall)
    for fitted in learned.by_fold:
        fitted.set_params(callback=None)
    if unused := [name for name in features.inputs or () if name not in overall.inputs_]:
        print(f"In no formula, being often missing: {listing(unused)}", file=sys.stderr)
    if len(overall.formulas_) < parameters["n_formulas"]:
        print("Learning ended early, as a search only repeated a formula.", file=sys.stderr)
    say_forbidden(overall.forbidden_)
    return learned


def what_to_learn_from(data: stats.Dataset, material: Material) -> dict[str, Any]:
    """The inputs, units, vectors, genuine values and name of the formulas."""
    units, inputs = units_of(data.table), material.columns
    unknown = [name for name in inputs if name not in units]
    has_units = not unknown or any(UnitSystem().resolve(units.get(n))[0].powers for n in inputs)
    if not has_units:
        print("There are no units, so this is ordinary symbolic regression.", file=sys.stderr)
    elif unknown:
        print(f"In no formula, having no unit (see --unit): {listing(unknown)}", file=sys.stderr)
        inputs = [name for name in inputs if name in units]
    vectors = {name: parts for name, parts in material.vectors.items() if set(parts) <= set(inputs)}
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
        "genuine": material.genuine,
        "name": name,
    }
