"""The choice among formulas when the events are too few to hold any out for validation.

A search of many formulas finds one through any handful of points. So a fit counts only for the
events beyond its number of constants, and every node has to be paid for, as in the evidence of a
Bayesian model comparison.
"""

from collections.abc import Callable
from math import log

import numpy as np

from dcsr.formulas.trees import Call, Constant, Leaf, Nodes
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.regression import Regression
from dcsr.search.problem import Problem

# In units of χ², the price of a node, and what a number costs beyond that.
_NODE, _NUMBER = 1.2, 2.0
# The price of a node pays for a choice among so many inputs.
_USUAL_INPUTS = 3


def description_length(
    problem: Problem, complexity: Callable[[Nodes], int]
) -> Callable[[Nodes, float], float] | None:
    """Twice the length in nats of a formula with a given loss, or None if the loss gives none."""
    objective = problem.objective
    if type(objective) is not Regression:
        return None
    events = np.arange(len(objective.target))
    loss_of = objective.score_on(events)
    # Those events that a formula spends on its constants are known no better than from a number.
    spread = min(loss_of(np.full(len(events), level)) for level in objective.target)
    if not spread > 0:
        return None
    power = 1 if objective.kind == SQUARED else 2
    choice = 2 * log(max(len(problem.vocabulary.leaves) / _USUAL_INPUTS, 1))

    def length(nodes: Nodes, loss: float) -> float:
        exponents = sum(isinstance(it, Call) and it.token.name == "pow" for it in nodes)
        numbers = sum(isinstance(it, Constant) for it in nodes) + exponents
        numbers += problem.hidden_constants(nodes)
        fit = max(len(events) - max(numbers, 1), 0) * power * log(max(loss / spread, 1e-300))
        inputs = sum(isinstance(it, Leaf) for it in nodes)
        return fit + _NODE * complexity(nodes) + _NUMBER * numbers + choice * inputs

    return length
