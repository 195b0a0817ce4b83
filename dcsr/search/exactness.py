"""Telling a law from a formula that merely fits well.

If a target spans decades, a squared loss sees only its largest values, and a wrong formula can
match those to many digits. A law is the best formula under every loss, so it may be looked for, and
then tidied, under a loss that hears all events alike.
"""

from math import log10, sqrt

import numpy as np

from dcsr.formulas.rewriting import complexity
from dcsr.formulas.trees import Nodes
from dcsr.objectives.regression import Regression
from dcsr.search.subsampling import Subsample

# A formula that misses the target by less than this share of it counts as a law.
LAW_PRECISION = 1e-10
_ROUNDING, _NODES_PER_DIGIT = 1e-15, 6
# Beyond this many times the typical target, an event's weight would underflow.
_WIDEST = 1e100


def evenly_heard(sample: Subsample) -> Subsample:
    """The events under a squared loss that is relative for the larger half of the targets.

    A small target may be a difference of large terms, so its relative error proves nothing.
    A user's loss stays as it is, since it need not be least where the formula is the target.
    """
    objective = sample.objective
    if type(objective) is not Regression:
        return sample
    sizes = abs(objective.target[sample.events])
    if not sizes.any():
        return sample
    sizes = sizes / np.median(sizes[sizes > 0])
    weight = np.zeros(len(objective.target))
    weight[sample.events] = (sizes < _WIDEST) / (1 + np.minimum(sizes, _WIDEST) ** 2)
    weight *= objective.weight != 0
    return Subsample(Regression(objective.target, weight, objective.unit_factor), sample.events)


def rank_of_law(nodes: Nodes, miss: float) -> float:
    """A number below 1, which is lower for a simpler law and for a more exact one.

    `miss` is the loss as a share of that at `LAW_PRECISION`. A Taylor series may come within that
    precision, but it loses digits that its function keeps.
    """
    error = LAW_PRECISION * sqrt(max(miss, 0))
    lost_digits = int(log10(max(error / _ROUNDING, 1)))
    return 1 - 1 / (2 + complexity(nodes) + _NODES_PER_DIGIT * lost_digits)
