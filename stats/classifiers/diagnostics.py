"""Checks on a trained classifier and its inputs: overtraining, importances, correlations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import kstwo

from stats.base.estimates import Estimates, Flags, Floats
from stats.classifiers.dataset import Dataset
from stats.classifiers.training import score
from stats.classifiers.validation import CrossValidation
from stats.cuts.curves import auc_tally
from stats.cuts.scanning import checked_weights
from stats.display import Row, Tabulated

_IMPORTANCE_EVENTS = 20_000


@dataclass(frozen=True)
class KsTest:
    distance: float
    p_value: float


def weighted_ks(
    first: ArrayLike,
    second: ArrayLike,
    first_weights: ArrayLike | None = None,
    second_weights: ArrayLike | None = None,
) -> KsTest:
    """The two-sample Kolmogorov–Smirnov test, with each sample's size taken as (Σw)²/Σw²."""
    samples = np.asarray(first, float), np.asarray(second, float)
    one = checked_weights(first_weights, len(samples[0]), "first sample")
    other = checked_weights(second_weights, len(samples[1]), "second sample")
    shares = np.concatenate([one / one.sum(), -other / other.sum()])
    _, rank = np.unique(np.concatenate(samples), return_inverse=True)
    distance = float(np.abs(np.cumsum(np.bincount(rank, shares))).max())
    return KsTest(distance, float(kstwo.sf(distance, max(1, round(1 / (shares @ shares))))))


@dataclass(frozen=True)
class ScoreComparison:
    """One class's scores on the events that a classifier trained on, and on the rest."""

    train: Floats
    test: Floats
    train_weights: Floats
    test_weights: Floats

    @property
    def ks(self) -> KsTest:
        return weighted_ks(self.train, self.test, self.train_weights, self.test_weights)


class Overtraining(Tabulated, dict[str, ScoreComparison]):
    """A dict with the comparison of the signal and that of the background."""

    def _rows(self) -> list[Row]:
        tests = {name: comparison.ks for name, comparison in self.items()}
        return [
            {"Class": name, "KS distance": test.distance, "p-value": test.p_value}
            for name, test in tests.items()
        ]


def overtraining(validation: CrossValidation, train_on: Flags | None = None) -> Overtraining:
    """Training against test scores of the first fold's classifier, for signal and background.

    `train_on` is what `cross_validate` was given.
    """
    data, test = validation.data, validation.folds == 0
    usable = True if train_on is None else train_on
    scores = score(validation.models[0], data.inputs(validation.variables, lists=True))
    comparisons = Overtraining()
    for side, name in ((data.is_signal, "signal"), (~data.is_signal, "background")):
        rows = side & usable & ~test, side & usable & test
        comparisons[name] = ScoreComparison(
            scores[rows[0]], scores[rows[1]], data.weights[rows[0]], data.weights[rows[1]]
        )
    return comparisons


def importances(validation: CrossValidation, *, seed: int = 0) -> Estimates:
    """The out-of-fold AUC that is lost when a variable is shuffled, largest first.

    It uses up to 20,000 events of each class. Variables that can stand in for each other share
    their importance.
    """
    data, rng = validation.data, np.random.default_rng(seed)
    judged = data.judging_weights != 0
    sides = (np.flatnonzero(side & judged) for side in (data.is_signal, ~data.is_signal))
    rows = np.concatenate([rng.permutation(side)[:_IMPORTANCE_EVENTS] for side in sides])
    inputs = data.inputs(validation.variables)
    shuffled = np.empty((inputs.shape[1], len(rows)))
    for fold, model in enumerate(validation.models):
        own = validation.folds[rows] == fold
        # The table is a view of the array, so shuffling a column copies nothing else.
        values = np.array(inputs.to_numpy()[rows[own]], order="F")
        table = pd.DataFrame(values, columns=inputs.columns, copy=False)
        table.attrs = inputs.attrs
        for column, scores in zip(values.T, shuffled, strict=True):
            original = column.copy()
            rng.shuffle(column)
            scores[own] = score(model, table)
            column[:] = original
    classes = data.is_signal[rows], data.judging_weights[rows]
    intact = auc_tally(validation.scores[rows], *classes)
    losses = [(intact - auc_tally(scores, *classes)).estimate() for scores in shuffled]
    return Estimates(sorted(zip(inputs, losses, strict=True), key=lambda item: -item[1].value))


def bulk(values: Floats, tail: float) -> Floats:
    """The range of the finite values, without that share at each end."""
    finite = values[np.isfinite(values)]
    return np.quantile(finite, [tail, 1 - tail]) if finite.size else np.array([0.0, 1.0])


@dataclass(frozen=True)
class ScoreGrid:
    """`scores[j, i]` belongs to the values `axes[0][i]` and `axes[1][j]` of the two variables."""

    variables: tuple[str, ...]
    axes: list[Floats]
    scores: Floats


def score_grid(validation: CrossValidation) -> ScoreGrid:
    """The first fold's score over the plane of a two-variable classifier."""
    if len(validation.variables) != 2:
        raise ValueError("a score map needs a classifier of two variables")
    inputs = validation.data.inputs(validation.variables)
    ranges = (bulk(column, 0.01) for column in inputs.to_numpy().T)
    axes = [np.linspace(low, high, 120) for low, high in ranges]
    x, y = np.meshgrid(*axes)
    grid = pd.DataFrame(np.column_stack([x.ravel(), y.ravel()]), columns=inputs.columns)
    grid.attrs = inputs.attrs
    return ScoreGrid(validation.variables, axes, score(validation.models[0], grid).reshape(x.shape))


def correlations(data: Dataset, variables: Sequence[str] | None = None) -> dict[str, pd.DataFrame]:
    """Weighted linear correlation matrices of the signal and of the background."""
    inputs = data.inputs(variables)
    return {
        name: pd.DataFrame(
            correlation_matrix(inputs.to_numpy()[side], data.weights[side]),
            index=inputs.columns,
            columns=inputs.columns,
        )
        for side, name in ((data.is_signal, "signal"), (~data.is_signal, "background"))
    }


def correlation_matrix(values: Floats, weights: Floats) -> Floats:
    """Each pair of columns over the events that have both; NaN if one of them is constant."""
    present = np.isfinite(values)
    # Measured from one of its own values, a constant column is exactly zero.
    origin = values[present.argmax(axis=0), np.arange(values.shape[1])]
    with np.errstate(invalid="ignore", divide="ignore"):
        shifted = np.where(present, values - origin, 0)
        weighted = shifted.T * weights
        # One column of ones stands for all when nothing is missing.
        has = present[:, :1].astype(float) if present.all() else present.astype(float)
        total = has.T * weights @ has
        mean = weighted @ has / total
        variance = weighted * shifted.T @ has / total - mean**2
        covariance = weighted @ shifted / total - mean * mean.T
        varies = variance > 1e-12 * mean**2
        return np.where(varies & varies.T, covariance / np.sqrt(variance * variance.T), np.nan)
