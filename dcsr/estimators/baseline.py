"""The quick boosted classifier that learned variables are to improve on, and its weights."""

from collections.abc import Sequence

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from dcsr.objectives.improvement import LEAST_NET_SHARE
from dcsr.search.subsampling import drawn, importance
from dcsr.tables.arrays import Floats

_FOLDS = 3
_LEVELS = 64
_TREES = 50
_MOST_TRAINING_EVENTS = 50_000
# A search fits the few events that weigh more than this share of their class, and little else.
_HEAVIEST_SHARE = 1e-3


def without_outliers(weight: Floats, is_signal: Floats) -> Floats:
    """Weights cut down to a thousandth of their class's sum, or to three times its mean."""
    side = is_signal.astype(int)
    totals = np.bincount(side, abs(weight))
    limit = (totals * np.maximum(_HEAVIEST_SHARE, 3 / np.bincount(side)))[side]
    return np.clip(weight, -limit, limit)


def out_of_fold_logits(features: Sequence[Floats], is_signal: Floats, weight: Floats) -> Floats:
    """The log-odds that quick boosted trees give shuffled events which they did not train on.

    The features may go on with further layers of the same events, which are only scored.
    """
    count = len(is_signal)
    if not features:
        return np.zeros(count)
    # Binning weighted events costs scikit-learn more than the boosting; levels need none.
    ranks = np.column_stack([_ranks(values, count) for values in features])
    levels = np.nan_to_num(np.floor(ranks * _LEVELS), nan=-1)
    logits, fold = np.zeros(len(levels)), np.arange(len(levels)) % count % _FOLDS
    for held_out in np.unique(fold):
        training = np.flatnonzero(fold[:count] != held_out)
        if len(training) < 2:
            continue
        places, chance = drawn(importance(weight[training]), _MOST_TRAINING_EVENTS)
        training, shares = training[places], weight[training[places]] / chance
        if len(np.unique(is_signal[training])) < 2:
            continue
        trees = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=min(_TREES, len(training) // 40 + 1),
            max_depth=4,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=0,
        )
        with threadpool_limits(1, user_api="openmp"):
            # Trees cannot take negative weights, so such events form classes of their own.
            classes = is_signal[training] + 2 * (shares < 0)
            trees.fit(levels[training], classes, abs(shares) / abs(shares).mean())
            logits[fold == held_out] = _net_log_odds(trees, levels[fold == held_out])
    return logits


def _ranks(values: Floats, count: int) -> Floats:
    """Each value's rank among the first `count`, as a share. Ties share their mean rank."""
    known = np.sort(values[:count][~np.isnan(values[:count])])
    below, up_to = (np.searchsorted(known, values, side) for side in ("left", "right"))
    return np.where(np.isnan(values), np.nan, (below + up_to + 1) / 2 / max(len(known), 1))


def _net_log_odds(trees: HistGradientBoostingClassifier, levels: Floats) -> Floats:
    """Classes 2 and 3 are the background and signal that are subtracted from classes 0 and 1."""
    if trees.classes_.max() == 1:
        return trees.decision_function(levels)
    probability = np.full((4, len(levels)), 1e-9)
    probability[trees.classes_.astype(int)] += trees.predict_proba(levels).T
    added, subtracted = probability[:2], probability[2:]
    background, signal = np.maximum(added - subtracted, LEAST_NET_SHARE * (added + subtracted))
    return np.log(signal / background)
