"""Out-of-fold scores, their performance, and the paired gain from adding variables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from dcsr.tables.frames import units_of
from dcsr.tables.training_events import TrainingEvents
from stats.base.estimates import Estimate, Flags, Floats, Indices, Tally
from stats.classifiers.boosting import NEGATIVE_WEIGHTS, BalancedClassifier
from stats.classifiers.dataset import Dataset
from stats.classifiers.selection import Selection
from stats.classifiers.training import score, train
from stats.cuts.curves import SicCurve, auc_tally, curve_of
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND, choice_error
from stats.display import Row, Tabulated, with_error

# A selection stores the values of this many inputs, by which it knows its events' sources.
_RECORDED_INPUTS = 4
# On fewer values than this, trees are grown mostly in Python, where threads hinder each other.
# An event's gradient costs about as much as ten of its values.
_THREADS_FROM, _VALUES_PER_GRADIENT = 100_000, 10


@dataclass(frozen=True)
class CrossValidation(Tabulated):
    """One classifier a fold, and each event's score from the one that did not train on it."""

    data: Dataset = field(repr=False)
    variables: tuple[str, ...]
    models: tuple[Any, ...]
    folds: Indices
    scores: Floats
    min_background: float

    @cached_property
    def curve(self) -> SicCurve:
        classes = self.data.sorted_classes(self.scores, self.folds)
        return curve_of(*classes, "above", self.min_background)

    @property
    def auc(self) -> Estimate:
        return self._auc.estimate(self.data.groups)

    @property
    def max_sic(self) -> Estimate:
        sic = self._sic.estimate(self.data.groups)
        return Estimate(sic.value, float(np.hypot(sic.error, self.curve.choice_error)))

    @property
    def notes(self) -> tuple[str, ...]:
        """What training did that the user did not ask for."""
        return (NEGATIVE_WEIGHTS,) if (self.data.weights < 0).any() else ()

    def relative_sic(self, reference: ArrayLike) -> Estimate:
        """Maximum SIC over the SIC of a reference cut, given as a flag for each event it keeps."""
        divisor = _sic_tally(self.data, np.asarray(reference, bool))
        if not divisor.value > 0:
            raise ValueError("the reference cut must keep some signal and some background")
        ratio = (self._sic / divisor).estimate(self.data.groups)
        from_choice = self.curve.choice_error / divisor.value
        return Estimate(ratio.value, float(np.hypot(ratio.error, from_choice)))

    def selection(self, name: str = "bdt") -> Selection:
        """The classifiers as an observable, to save or to apply to other events."""
        inputs = self.data.inputs(self.variables, lists=True)
        data, units = self.data, units_of(inputs)
        every = {name: units.get(name) for name in self.variables}
        training = TrainingEvents.of(inputs, every, identity=data.identity).compact(
            _RECORDED_INPUTS
        )
        choosing = training[data.is_unjudged]
        return Selection(name, self.variables, units, self.models, training, self.folds, choosing)

    def _rows(self) -> list[Row]:
        cut = self.curve.best_cut.describe("score")
        return [{"AUC": self.auc, "Maximum SIC": self.max_sic, "Best cut": cut}]

    def _caption(self) -> str:
        return " ".join([f"Out of fold, with {', '.join(self.variables)}.", *self.notes])

    @cached_property
    def _auc(self) -> Tally:
        return auc_tally(self.scores, self.data.is_signal, self.data.judging_weights)

    @cached_property
    def _sic(self) -> Tally:
        lowest = np.array([cut.low for cut in self.curve.fold_cuts])
        return _sic_tally(self.data, self.scores >= lowest.take(self.folds, mode="clip"))


def cross_validate(
    data: Dataset,
    variables: Sequence[str] | None = None,
    classifier: Any = None,
    *,
    train_on: Flags | None = None,
    folds: int = FOLDS,
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
    jobs: int = -1,
) -> CrossValidation:
    """Train a classifier without each fold in turn, and score that fold with it.

    `classifier` is any scikit-learn classifier or pipeline, and `BoostedTrees()` by default.
    `train_on` flags the events that may be trained on; all are scored. The same data, `folds` and
    `seed` always give the same folds.
    """
    inputs = data.inputs(variables, lists=isinstance(classifier, Pipeline))
    fold_of = data.folds(folds, seed)
    usable = (data.weights != 0) & (True if train_on is None else train_on)

    def run(fold: int) -> tuple[Any, Floats]:
        rows = usable & (fold_of != fold)
        model = train(classifier, inputs[rows], data.is_signal[rows], data.weights[rows], seed)
        return model, score(model, inputs[fold_of == fold])

    values = inputs.size + _VALUES_PER_GRADIENT * len(inputs)
    if values < _THREADS_FROM and isinstance(classifier, BalancedClassifier | None):
        jobs = 1
    results = Parallel(jobs, prefer="threads")(delayed(run)(fold) for fold in range(folds))
    scores = np.empty(len(data))
    for fold, (_, fold_scores) in enumerate(results):
        scores[fold_of == fold] = fold_scores
    models = tuple(model for model, _ in results)
    return CrossValidation(data, tuple(inputs), models, fold_of, scores, min_background)


@dataclass(frozen=True)
class Gain(Tabulated):
    """The changes in AUC and maximum SIC from `before` to `after`, with paired errors."""

    before: CrossValidation
    after: CrossValidation
    auc: Estimate
    max_sic: Estimate
    max_sic_ratio: Estimate

    def _rows(self) -> list[Row]:
        return [
            {
                "Figure": title,
                "Before": getattr(self.before, name),
                "After": getattr(self.after, name),
                "Paired change": with_error(change.value, change.error, signed=True),
            }
            for title, name in (("AUC", "auc"), ("Maximum SIC", "max_sic"))
            for change in [getattr(self, name)]
        ]


def paired_gain(before: CrossValidation, after: CrossValidation) -> Gain:
    """Compare two classifiers that were validated on the same events and folds."""
    if not (
        np.array_equal(before.folds, after.folds)
        and np.array_equal(before.data.judging_weights, after.data.judging_weights)
    ):
        raise ValueError("a paired comparison needs the same events, weights, folds and seed")

    def paired(change: Tally, peak: float | None = None) -> Estimate:
        # An event moves the change as a scored event, which its influence measures, and again
        # through the other folds' training and cuts. Where the change is noise, the two are equal;
        # the second is larger if the change between the peaks shows that a choice of cut misfired.
        estimate = change.estimate(before.data.groups)
        from_choice = 0 if peak is None else choice_error(peak, estimate.value)
        second = max(estimate.error, from_choice)
        return Estimate(estimate.value, float(np.hypot(estimate.error, second)))

    peaks = after.curve.peak_sic, before.curve.peak_sic
    return Gain(
        before,
        after,
        paired(after._auc - before._auc),
        paired(after._sic - before._sic, peaks[0] - peaks[1]),
        paired(after._sic / before._sic, peaks[0] / peaks[1]),
    )


def _sic_tally(data: Dataset, passed: Flags) -> Tally:
    signal, background = (
        Tally.of(data.judging_weights * (side & passed)) / Tally.of(data.judging_weights * side)
        for side in (data.is_signal, ~data.is_signal)
    )
    return signal / background.sqrt()
