"""What learned variables add to a classifier, when knowing a mass is to count for nothing."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline, make_pipeline

import stats
from dcsr.objectives.decorrelation import equal_spectrum_weights
from experiments.analyses.selection.learning import Learned
from experiments.analyses.selection.options import Training
from stats.base.estimates import Floats
from stats.classifiers.training import score, steps_for, train


@dataclass(frozen=True)
class Comparison:
    """The selections without and with the learned variables, and the gain between them.

    `equalised_in` names the mass, if both were trained and compared at equal values of it.
    """

    baseline: stats.CrossValidation
    learned: Learned
    gain: stats.Gain
    equalised_in: str | None = None

    def remark(self) -> str:
        return (
            "The classifiers with and without learned variables are trained, and their gain is "
            f"measured, on classes that are reweighted to one spectrum of {self.equalised_in}."
        )


def compared(
    baseline: stats.CrossValidation, learned: Learned, model: Any, training: Training
) -> Comparison:
    """A classifier that has the protected mass as an input can gain nothing by rebuilding it.

    One that lacks it could rebuild it even from flat variables, as from pt and pt/m. So both
    classifiers are then trained again, on classes that are reweighted to one mass spectrum.
    """
    data, mass = baseline.data, learned.overall.decorrelate
    if mass is None or mass in baseline.variables:
        return Comparison(baseline, learned, stats.paired_gain(baseline, learned.validation))
    masses = data.inputs([mass])[mass].to_numpy(float)
    # Events without a mass form a range of their own, below all others.
    has_mass = np.isfinite(masses)
    masses = np.where(has_mass, masses, masses[has_mass].min() - np.ptp(masses[has_mass]))
    weights, judging_weights = (
        equal_spectrum_weights(masses, 1.0 * data.is_signal, each).astype(np.float64)
        for each in (data.weights, data.judging_weights)
    )
    equalised = replace(data, weights=weights, judging_weights=judging_weights)
    before = stats.cross_validate(
        equalised, baseline.variables, model, folds=training.folds, **training.common
    )
    after = _retrained(learned, model, weights, training.seed)
    gain = stats.paired_gain(before, replace(after, data=equalised))
    return Comparison(replace(before, data=data), replace(learned, validation=after), gain, mass)


def _retrained(learned: Learned, model: Any, weights: Floats, seed: int) -> stats.CrossValidation:
    """Each fold keeps its formulas, and gets a classifier that is trained with these weights."""
    validation, data = learned.validation, learned.validation.data
    inputs, scores, models = data.inputs(validation.variables), np.empty(len(data)), []
    for fold, features in enumerate(learned.by_fold):
        is_held_out = validation.folds == fold
        rows = ~is_held_out & (weights != 0)
        events = features.transform(inputs[rows]), data.is_signal[rows], weights[rows]
        classifier = train(make_pipeline(*steps_for(model)), *events, seed)
        models.append(Pipeline([validation.models[fold].steps[0], *classifier.steps]))
        scores[is_held_out] = score(models[-1], inputs[is_held_out])
    return replace(validation, models=tuple(models), scores=scores)
