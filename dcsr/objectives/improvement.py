"""The objective of a variable that is to help a boosted classifier."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits

from dcsr.formulas.algebra import Frame, is_non_negative
from dcsr.formulas.trees import Call, Constant, Leaf, Nodes, arguments_at
from dcsr.kernels import layout
from dcsr.objectives.base import centred, quantile_bins
from dcsr.objectives.decorrelation import TwoClasses
from dcsr.objectives.scoring import LossData
from dcsr.search.subsampling import drawn, importance
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices

_FOLDS = 3
_LEVELS = 64
_TREES = 50
_MOST_TRAINING_EVENTS = 50_000
_MOST_GROUPS, _EVENTS_PER_GROUP = 6, 1000
# Cuts are made where signal is a few times likelier than background, so the loss looks there.
_BACKGROUND_EMPHASIS = 3
# A search fits the few events that weigh more than this share of their class, and little else.
_HEAVIEST_SHARE = 1e-3
# Where weights cancel to less than this share of their sizes, what is left cannot be measured.
_LEAST_NET_SHARE = 0.05


@dataclass
class Improvement(TwoClasses):
    """The log-loss that a histogram of the formula takes off a baseline classifier's.

    `baseline` is that classifier's out-of-fold logit, and the gain is one Newton step's. Each
    of a few bins of the baseline gets its own histogram, as trees would give it.
    """

    frame: Frame = "free"
    screening_events: int = 4096
    # Gains are so small that the validation events alone would choose mostly by their own noise.
    standard_errors: float = 0.0
    training_weight: float = 0.8
    baseline: Floats | None = None

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        assert self.baseline is not None
        is_signal, logit = self.target[events], self.baseline[events]
        probability = np.clip(expit(logit - np.log(_BACKGROUND_EMPHASIS)), 0.02, 0.98)
        variance = probability * (1 - probability)
        emphasis = np.where(is_signal, 2, 2 * _BACKGROUND_EMPHASIS) / (1 + _BACKGROUND_EMPHASIS)
        signed = self.shares(events) * emphasis * variance / 2
        # The gradient keeps the weights' signs. The curvature takes their sizes, scaled to the
        # same total, since a bin whose weights nearly cancel would magnify its own noise.
        net_share = max(signed.sum() / abs(signed).sum(), _LEAST_NET_SHARE)
        weight = abs(signed) * net_share
        step = np.sign(signed) / net_share * (is_signal - probability) / variance
        groups = int(np.clip(len(self.target) // _EVENTS_PER_GROUP, 1, _MOST_GROUPS))
        # Centred in finer bins, a formula earns nothing by recalibrating the baseline.
        finer = quantile_bins(probability, weight, 3 * groups)
        step, basis = centred(step, weight, finer), self.flatness_basis(events)
        return events, LossData(layout.PROFILE, step, weight, finer // 3, basis=basis)


def unwrapped(nodes: Nodes, non_negative: Container[Leaf]) -> Nodes:
    """Without the outer operations that only rise or only fall, to which trees are blind."""
    while isinstance(nodes[0], Call):
        operator, arguments = nodes[0].token, list(arguments_at(nodes, 0))
        inner, *others = [a for a in arguments if not isinstance(a[0], Constant)] or arguments
        is_power = operator.exponent or (operator is ops.DIV and inner is arguments[1])
        is_monotone = is_non_negative(inner, non_negative) if is_power else operator.is_monotone
        if others or not (is_monotone or operator is ops.SQRT):
            break
        nodes = inner
    return nodes


def without_outliers(weight: Floats, is_signal: Floats) -> Floats:
    """Weights cut down to a thousandth of their class's sum, or to three times its mean."""
    side = is_signal.astype(int)
    totals = np.bincount(side, abs(weight))
    limit = (totals * np.maximum(_HEAVIEST_SHARE, 3 / np.bincount(side)))[side]
    return np.clip(weight, -limit, limit)


def out_of_fold_logits(features: Sequence[Floats], is_signal: Floats, weight: Floats) -> Floats:
    """The log-odds that quick boosted trees give shuffled events which they did not train on."""
    logits = np.zeros(len(is_signal))
    if not features:
        return logits
    # Binning weighted events costs scikit-learn more than the boosting; levels need none.
    ranks = pd.DataFrame(np.column_stack(features)).rank(pct=True).to_numpy()
    levels = np.nan_to_num(np.floor(ranks * _LEVELS), nan=-1)
    fold = np.arange(len(logits)) % _FOLDS
    for held_out in np.unique(fold):
        training = np.flatnonzero(fold != held_out)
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


def _net_log_odds(trees: HistGradientBoostingClassifier, levels: Floats) -> Floats:
    """Classes 2 and 3 are the background and signal that are subtracted from classes 0 and 1."""
    if trees.classes_.max() == 1:
        return trees.decision_function(levels)
    probability = np.full((4, len(levels)), 1e-9)
    probability[trees.classes_.astype(int)] += trees.predict_proba(levels).T
    added, subtracted = probability[:2], probability[2:]
    background, signal = np.maximum(added - subtracted, _LEAST_NET_SHARE * (added + subtracted))
    return np.log(signal / background)
