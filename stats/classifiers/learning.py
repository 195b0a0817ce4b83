"""Variables that are learned inside each training fold, and what they add to a classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline

from dcsr.tables.spectra import equal_spectrum_weights
from stats.base.estimates import Flags, Floats
from stats.classifiers.boosting import BoostedTrees
from stats.classifiers.dataset import Dataset
from stats.classifiers.training import score, steps_for, train
from stats.classifiers.validation import CrossValidation, Gain, cross_validate, paired_gain
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND
from stats.display import Row, Tabulated


@dataclass(frozen=True)
class LearnedVariables(Tabulated):
    """The result of `learn_variables`.

    Each model of `validation` is a pipeline that starts with its own fold's fitted transformer.
    `overall` is the transformer fitted to all events, whose variables are the ones to quote.
    """

    validation: CrossValidation
    overall: Any
    classifier: Any = field(repr=False)
    seed: int

    @classmethod
    def of_fitted(
        cls,
        baseline: CrossValidation,
        variables: Sequence[str],
        by_fold: Sequence[Any],
        overall: Any,
        classifier: Any,
        seed: int,
    ) -> "LearnedVariables":
        """For transformers that need more than a table, and so were fitted by the caller.

        Each of `by_fold` takes the `variables`, and has not seen its fold of `baseline`.
        """
        untrained = cls(replace(baseline, variables=tuple(variables)), overall, classifier, seed)
        return replace(untrained, validation=untrained._retrained(baseline.data.weights, by_fold))

    @property
    def by_fold(self) -> list[Any]:
        """The fitted transformer of each fold."""
        return [model[0] for model in self.validation.models]

    def classifiers(self) -> CrossValidation:
        """The validation of the classifiers alone, with the transformers' outputs as its columns.

        Pass it to `importances` to rank the learned variables among the given ones.
        """
        validation, data = self.validation, self.validation.data
        inputs = data.inputs(validation.variables, lists=True)
        names = tuple(self.overall.get_feature_names_out())
        values = np.empty((len(data), len(names)))
        for fold, fitted in enumerate(self.by_fold):
            values[validation.folds == fold] = fitted.transform(inputs[validation.folds == fold])
        data = replace(data, table=pd.DataFrame(values, columns=names), variables=names)
        models = tuple(model[1:] for model in validation.models)
        return replace(validation, data=data, variables=names, models=models)

    def compared_with(
        self, baseline: CrossValidation, mass: str | None = None, *, jobs: int = -1
    ) -> "LearnedGain":
        """What the variables add to `baseline`, which has the same events, folds and classifier.

        With a `mass`, rebuilding that column counts for nothing. That holds by itself if the
        baseline has the mass as an input. Otherwise a classifier could rebuild it even from flat
        variables, as from pt and pt/m. Both classifiers are then trained again, and compared, on
        classes that are reweighted to one spectrum of the mass.
        """
        if mass is None or mass in baseline.variables:
            return LearnedGain(baseline, self, paired_gain(baseline, self.validation), None)
        data = baseline.data
        equalised = _at_equal_mass(data, mass)
        before = cross_validate(
            equalised,
            baseline.variables,
            self.classifier,
            folds=len(baseline.models),
            min_background=baseline.min_background,
            seed=self.seed,
            jobs=jobs,
        )
        after = self._retrained(equalised.weights)
        gain = paired_gain(before, replace(after, data=equalised))
        return LearnedGain(replace(before, data=data), replace(self, validation=after), gain, mass)

    def _retrained(self, weights: Floats, transformers: Sequence[Any] = ()) -> CrossValidation:
        """Each fold gets a classifier that is trained with `weights`.

        It keeps its variables, unless there are other fitted `transformers`, one for each fold.
        """
        validation, data = self.validation, self.validation.data
        inputs, scores, models = (
            data.inputs(validation.variables, lists=True),
            np.empty(len(data)),
            [],
        )
        for fold, fitted in enumerate(transformers or self.by_fold):
            is_held_out = validation.folds == fold
            rows = ~is_held_out & (weights != 0)
            transformed = pd.DataFrame(fitted.transform(inputs[rows]))
            events = transformed, data.is_signal[rows], weights[rows]
            classifier = train(make_pipeline(*steps_for(self.classifier)), *events, self.seed)
            first_step = make_pipeline(fitted).steps[0]
            models.append(Pipeline([first_step, *classifier.steps]))
            scores[is_held_out] = score(models[-1], inputs[is_held_out])
        return replace(validation, models=tuple(models), scores=scores)

    def _rows(self) -> list[Row]:
        return self.validation._rows()

    def _caption(self) -> str:
        return "Out of fold, with the variables that each fold learned from the other folds."


@dataclass(frozen=True)
class LearnedGain(Tabulated):
    """The classifiers without and with learned variables, and the paired gain between them.

    `equalised_in` names the mass, if both were trained again and compared at equal values of it.
    """

    baseline: CrossValidation
    learned: LearnedVariables
    gain: Gain
    equalised_in: str | None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the comparison did that the user did not ask for."""
        note = (
            "The classifiers with and without learned variables are trained, and their gain is "
            f"measured, on classes that are reweighted to one spectrum of {self.equalised_in}."
        )
        return (note,) if self.equalised_in else ()

    def gain_with(self, transformers: Sequence[Any]) -> Gain:
        """The gain if each fold had another fitted transformer, such as its `shortened()` one."""
        before = self.gain.before
        after = self.learned._retrained(before.data.weights, transformers)
        return paired_gain(before, replace(after, data=before.data))

    def gain_from(self, columns: pd.DataFrame, *, jobs: int = -1) -> Gain:
        """The gain if the classifier had these columns instead, such as the formulas' leaves."""
        before, learned = self.gain.before, self.learned
        data = before.data
        added = [name for name in columns if name not in before.variables]
        table = pd.concat([data.inputs(before.variables), columns[added]], axis=1)
        after = cross_validate(
            replace(data, table=table),
            list(table),
            learned.classifier,
            folds=len(before.models),
            min_background=before.min_background,
            seed=learned.seed,
            jobs=jobs,
        )
        return paired_gain(before, after)

    def _rows(self) -> list[Row]:
        return self.gain._rows()

    def _caption(self) -> str:
        return " ".join(self.notes)


def learn_variables(
    data: Dataset,
    transformer: Any,
    variables: Sequence[str] | None = None,
    classifier: Any = None,
    *,
    train_on: Flags | None = None,
    folds: int = FOLDS,
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
) -> LearnedVariables:
    """Fit a transformer and a classifier without each fold in turn, and once on all events.

    No event is scored with variables that were learned from it, so the figures are those of the
    method. The folds take turns, because a search for formulas uses every core by itself.

    Parameters
    ----------
    data
        The events.
    transformer
        Any scikit-learn transformer, such as `dcsr.SymbolicFeatures`. The classifier sees only its
        output, so it should pass on the columns that the classifier is to keep.
    variables
        The columns that the transformer gets. By default those of `data`. They may include list
        columns, for a transformer that sums over them.
    classifier
        Any scikit-learn classifier. By default `BoostedTrees()`.
    train_on
        Flags the events that may be learned from. All events are scored.
    folds, min_background, seed
        As for `cross_validate`. Give the baseline the same, so that the gain can be paired.

    Examples
    --------
    >>> from sklearn.preprocessing import PolynomialFeatures
    >>> from stats import Fisher
    >>> rng = np.random.default_rng(0)
    >>> data = Dataset.from_samples(rng.normal(0, 1, (500, 2)), rng.normal(0, 2, (500, 2)))
    >>> learned = learn_variables(data, PolynomialFeatures(), classifier=Fisher())
    >>> learned.compared_with(cross_validate(data, None, Fisher())).gain.auc.value > 0.2
    True
    """
    model = BoostedTrees() if classifier is None else classifier
    pipeline = make_pipeline(transformer, *steps_for(model))
    validation = cross_validate(
        data,
        variables,
        pipeline,
        train_on=train_on,
        folds=folds,
        min_background=min_background,
        seed=seed,
        jobs=1,
    )
    rows = slice(None) if train_on is None else train_on
    everything = data.inputs(variables, lists=True)[rows], data.is_signal[rows], data.weights[rows]
    return LearnedVariables(validation, train(pipeline, *everything, seed)[0], model, seed)


def _at_equal_mass(data: Dataset, mass: str) -> Dataset:
    masses = data.inputs([mass])[mass].to_numpy(float)
    # Events without a mass form a range of their own, below all others.
    has_mass = np.isfinite(masses)
    masses = np.where(has_mass, masses, masses[has_mass].min() - np.ptp(masses[has_mass]))
    weights, judging_weights = (
        equal_spectrum_weights(masses, 1.0 * data.is_signal, each).astype(np.float64)
        for each in (data.weights, data.judging_weights)
    )
    return replace(data, weights=weights, judging_weights=judging_weights)
