"""Telling a law from a formula that merely fits well.

If a target spans decades, a squared loss sees only its largest values, and a wrong formula can
match those to many digits. A law is the best formula under every loss, so it may be looked for, and
then tidied, under a loss that hears all events alike.
"""

import numpy as np

from dcsr.formulas.reductions import within
from dcsr.formulas.trees import Call, Nodes
from dcsr.objectives.regression import Regression
from dcsr.search.subsampling import Subsample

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


def complexity(nodes: Nodes) -> int:
    """The size of a formula, in which a function such as the sine counts as several nodes."""
    return sum(node.token.complexity if isinstance(node, Call) else 1 for node in within(nodes))
