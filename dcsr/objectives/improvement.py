"""The objective of a variable that is to help a boosted classifier."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from dcsr.formulas.algebra import is_non_negative
from dcsr.formulas.trees import Call, Constant, Leaf, Nodes, arguments_at
from dcsr.kernels import layout
from dcsr.objectives.base import HistogramObjective, centred
from dcsr.objectives.decorrelation import TwoClasses
from dcsr.objectives.scoring import LossData
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.spectra import quantile_bins

_MOST_GROUPS, _EVENTS_PER_GROUP = 6, 1000
# Cuts are made where signal is a few times likelier than background, so the loss looks there.
_BACKGROUND_EMPHASIS = 3
# Where weights cancel to less than this share of their sizes, what is left cannot be measured.
LEAST_NET_SHARE = 0.05


@dataclass
class Improvement(HistogramObjective, TwoClasses):
    """The log-loss that a histogram of the formula takes off a baseline classifier's.

    `baseline` is that classifier's out-of-fold logit, and the gain is one Newton step's. Each
    of a few bins of the baseline gets its own histogram, as trees would give it.
    """

    baseline: Floats | None = None

    screening_events = 4096
    # Gains are so small that the validation events alone would choose mostly by their own noise.
    standard_errors = 0.0
    training_weight = 0.8

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        assert self.baseline is not None
        is_signal, logit = self.target[events], self.baseline[events]
        probability = np.clip(expit(logit - np.log(_BACKGROUND_EMPHASIS)), 0.02, 0.98)
        variance = probability * (1 - probability)
        emphasis = np.where(is_signal, 2, 2 * _BACKGROUND_EMPHASIS) / (1 + _BACKGROUND_EMPHASIS)
        signed = self.shares(events) * emphasis * variance / 2
        # The gradient keeps the weights' signs. The curvature takes their sizes, scaled to the
        # same total, since a bin whose weights nearly cancel would magnify its own noise.
        net_share = max(signed.sum() / abs(signed).sum(), LEAST_NET_SHARE)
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
