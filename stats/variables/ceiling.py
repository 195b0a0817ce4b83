"""What boosted trees make of a formula's inputs, as a practical ceiling on any formula of them."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.frames import as_frame, units_of
from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.binning import binned_inputs, quantile_edges
from stats.classifiers.boosting import BoostedTrees, without_signs
from stats.classifiers.forest import Forest
from stats.cuts.scanning import checked_weights

CeilingLoss = Literal["log_loss", "squared", "absolute", "relative", "relative_rms"]
# Training takes at most this many events, and fewer if they have many inputs.
_MOST_EVENTS, _MOST_VALUES, _FEWEST_EVENTS = 60_000, 2_000_000, 5_000
_LEARNING_RATE = 0.12
# An absolute loss is approached by least squares, with new weights in each of these rounds.
_ROUNDS = 4
# With this many events, some can be spared to stop a regression before it learns their noise.
_EVENTS_TO_VALIDATE = 1000


def tree_ceiling(
    inputs: Any,
    target: ArrayLike,
    is_test: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    loss: CeilingLoss = "log_loss",
    target_unit: str | None = None,
    seed: int = 0,
) -> Floats:
    """The values of boosted trees on the test events, after training on the others.

    Score them as you score a formula. The gap is about what a longer formula could still gain.
    A formula may also do better, since trees follow a smooth law only in steps.

    Parameters
    ----------
    inputs
        A table. `model.leaves(X)` gives the trees the very inputs that a search had.
    target
        The true value, or under the log-loss 1 for signal and 0 for background.
    is_test
        Flags the events to give values for. Of the others, at most 60,000 are trained on.
    weights
        The event weights, which may be negative.
    loss
        "log_loss", for which the values are log-odds, or a regression's loss.
    target_unit
        Makes the trees obey dimensional analysis, as a formula must: their values then scale with
        the inputs, whose units are in `attrs["units"]`. Free trees can do far better on a mass
        merely by learning the range in which it was generated.
    seed
        For the draw of training events from a large sample.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(2000, 2))
    >>> is_signal, is_test = x[:, 0] * x[:, 1] > 0, np.arange(2000) < 500
    >>> bool(np.mean((tree_ceiling(x, is_signal, is_test) > 0) == is_signal[is_test]) > 0.9)
    True
    """
    if loss not in (losses := CeilingLoss.__args__):  # type: ignore[attr-defined]
        raise ValueError(f"unknown loss {loss!r}; choose from {', '.join(losses)}")
    table, truth, test = as_frame(inputs), np.asarray(target, float), np.asarray(is_test, bool)
    if not truth.shape == test.shape == (len(table),):
        raise ValueError("target and is_test must hold one value for each row of the inputs")
    weight = checked_weights(weights, len(table), "sample") * ~test
    is_signal = (truth == 1) & (loss == "log_loss")
    rows, weight = training_draw(weight, is_signal, table.shape[1], seed)
    if not (weight.sum() > 0 and np.isfinite(truth[rows]).all()):
        raise ValueError("the trees need training events, each with a finite target")
    values = table.iloc[np.r_[rows, np.flatnonzero(test)]].to_numpy(float, na_value=np.nan)
    values, count = np.where(np.isinf(values), np.nan, values), len(rows)
    # Few events are overtrained by many trees, or by deep ones.
    trees, depth = int(np.clip(count // 100, 40, 200)), 4 + (count > 5_000) + (count > 20_000)
    with threadpool_limits(1, user_api="openmp"):
        if loss == "log_loss":
            # These do not stop early, so the many trees of a large sample must be restrained.
            model = BoostedTrees(trees, depth, _LEARNING_RATE)
            if count > 5_000:
                model.set_params(depth=5, learning_rate=0.08, min_leaf=count // 150)
            model.fit(values[:count], is_signal[rows], weight)
            return model.decision_function(values[count:])
        scale = np.ones(len(values))
        if target_unit is not None:
            values, scale = _scale_free(values, table, target_unit, count)
        if loss.startswith("relative") and not truth[rows].all():
            raise ValueError("a relative loss is undefined where the target is 0")
        ratio = truth[rows] / scale[:count]
        if (weight < 0).any():
            weight = without_signs(np.column_stack([values[:count], ratio]), weight)
        # This turns an error in the ratio into the error that the loss counts.
        lever = abs(scale[:count] / truth[rows] if loss.startswith("relative") else scale[:count])
        is_absolute = loss in ("absolute", "relative")
        fitted = _regression(values, ratio, weight, lever, is_absolute, trees, depth)
        return (fitted * scale)[count:]


def training_draw(
    weights: Floats, is_signal: Flags, columns: int, seed: int
) -> tuple[Indices, Floats]:
    """The rows to train on, and weights with which they stand for all. Heavy rows are likelier."""
    most = np.clip(_MOST_VALUES // max(columns, 1), _FEWEST_EVENTS, _MOST_EVENTS)
    chance = 1.0 * (weights != 0)
    if chance.sum() > most:
        sides = [side for side in (is_signal, ~is_signal) if chance[side].any()]
        for side in sides:
            # A rare class is kept whole, and leaves its room to the other.
            room = max(most / len(sides), most - np.count_nonzero(weights[~side]))
            size = abs(weights[side]) / abs(weights[side]).sum() + chance[side] / chance[side].sum()
            is_whole = chance[side].sum() <= room
            chance[side] = chance[side] if is_whole else np.minimum(room * size / 2, 1)
    rows = np.flatnonzero(np.random.default_rng([seed, 0xCE11]).random(len(chance)) < chance)
    return rows, weights[rows] / chance[rows]


def _scale_free(
    values: Floats, table: pd.DataFrame, target_unit: str, training: int
) -> tuple[Floats, Floats]:
    """The inputs as pure numbers, and each event's own scale in the dimension of the target.

    The inputs of one dimension give a magnitude, and a least-squares fit to the logarithms of
    those gives each base unit a size. A change of units alters both alike, and so no ratio.
    """
    system, units = UnitSystem(), units_of(table)
    dimensions = [system.resolve(it)[0] for it in (*map(units.get, table), target_unit)]
    bases = sorted({base for it in dimensions for base, _ in it.powers})
    powers = np.array(
        [[float(dict(it.powers).get(base, 0)) for base in bases] for it in dimensions]
    )
    kinds = [it for it in dict.fromkeys(dimensions[:-1]) if it.powers]
    if not kinds:
        return values, np.ones(len(values))
    sizes = np.nan_to_num(abs(values))
    typical = sizes[:training].mean(axis=0)
    sizes /= np.where(typical > 0, typical, 1)
    means = np.array([sizes[:, [it is k for it in dimensions[:-1]]].mean(axis=1) for k in kinds])
    logarithms = np.log(np.where(means > 0, means, 1))
    base_sizes = np.linalg.pinv(powers[[dimensions.index(it) for it in kinds]]) @ logarithms
    scales = np.exp(powers @ base_sizes).T
    # A ratio that is constant but for its last digits would give the scale away.
    return (values / scales[:, :-1]).astype(np.float32).astype(float), scales[:, -1]


def _regression(
    values: Floats,
    target: Floats,
    weights: Floats,
    lever: Floats,
    is_absolute: bool,
    trees: int,
    depth: int,
) -> Floats:
    """The fit to the first rows, for all rows. scikit-learn's own absolute loss is far slower."""
    count, columns = len(target), np.asfortranarray(values)
    # As in `BoostedTrees`, since scikit-learn's own binning and prediction are slow.
    edges = [quantile_edges(column, 254) for column in columns[:count].T]
    binned = binned_inputs(columns[:count], edges)
    rounds, fitted, emphasis = _ROUNDS if is_absolute else 1, np.zeros(len(values)), lever**2
    for _ in range(rounds):
        # The trees work in single precision, and their thresholds assume numbers near 1.
        residuals, weight = target - fitted[:count], weights * emphasis
        spread = residuals.std() or 1.0
        booster = HistGradientBoostingRegressor(
            max_iter=trees // rounds,
            max_depth=depth,
            learning_rate=_LEARNING_RATE,
            min_samples_leaf=int(np.clip(count // 20, 1, 100)),
            early_stopping=count >= _EVENTS_TO_VALIDATE,
            validation_fraction=0.15,
            n_iter_no_change=5,
            random_state=0,
        )
        booster.fit(binned, residuals / spread, sample_weight=weight / weight.mean())
        fitted += spread * Forest.checked(booster, edges, columns[:count], binned)(columns)
        errors = lever * abs(target - fitted[:count])
        emphasis = lever**2 / np.maximum(errors, np.mean(errors) / 4 or 1.0)
    return fitted
