"""Fitting the exponents and constants within sums, together with those of the tree around them.

A sum S with the numbers θ₀ is written as S·exp(Σ (θ − θ₀)·∂ln S/∂θ), or as S + Σ (θ − θ₀)·∂S/∂θ if
it has both signs. The slopes are columns, and θ are ordinary constants, so the kernels fit them
under any loss. Each such fit is one step of Gauss and Newton's method.
"""

from collections.abc import Callable, Container, Iterator
from functools import reduce
from itertools import pairwise

from dcsr.formulas.algebra import is_non_negative
from dcsr.formulas.reductions import Reduction
from dcsr.formulas.summation.translation import is_parameter
from dcsr.formulas.trees import FIXED, Constant, Node, Nodes, apply, branch_at, branch_end
from dcsr.objectives.powers import power_of_number
from dcsr.objectives.sum_columns import Slope
from dcsr.search.lists.vocabulary import ListVocabulary
from dcsr.tables import operators as ops

# The slopes hold only nearby. In one step, an exponent moves by no more than the first number,
# and a constant by no more than the second as a share of itself.
_EXPONENT_REACH, _CONSTANT_REACH = 0.6, 0.6


class _Origin(Constant):
    """θ₀. In a linearised tree, θ stands just before it and its slope just after."""

    def __init__(self, value: float, is_exponent: bool) -> None:
        super().__init__(value, token=FIXED)
        self.is_exponent = is_exponent


def linearised(nodes: Nodes, lists: ListVocabulary, free: Container[Reduction]) -> Nodes:
    """A tree in which the numbers within the `free` sums are constants to fit."""
    result: Nodes = []
    for node in nodes:
        numbers = list(free_numbers(node, lists)) if node in free else []
        if not numbers:
            result.append(node)
            continue
        assert isinstance(node, Reduction)
        is_relative = node in lists.non_negative
        terms = [
            apply(
                ops.MUL,
                apply(ops.SUB, [Constant(it.value)], [_Origin(it.value, it.arity == 1)]),
                [Slope(node, index, is_relative)],
            )
            for index, it in numbers
        ]
        change = reduce(lambda total, term: apply(ops.ADD, total, term), terms)
        operator = ops.MUL if is_relative else ops.ADD
        result += apply(operator, [node], apply(ops.EXP, change) if is_relative else change)
    return result


def free_numbers(reduction: Reduction, lists: ListVocabulary) -> Iterator[tuple[int, Node]]:
    """The constants and powers that a fit may change, with their places among a sum's slopes."""
    for index, (body, site) in enumerate(_numbers(reduction)):
        node = body[site]
        if isinstance(node, Constant):
            # The factor of a whole body is one of the tree around it, too.
            if len(body) > 1:
                yield index, node
        elif lists.has_powers and is_non_negative(branch_at(body, site + 1), lists.non_negative):
            yield index, node


def number_sites(nodes: Nodes) -> list[int]:
    """Where the numbers within sums stand in a linearised tree."""
    return [site - 1 for site, node in enumerate(nodes) if isinstance(node, _Origin)]


def overreach(fitted: Nodes) -> float:
    """The longest step that a fit has taken within a sum, as a share of what slopes can foresee."""
    steps = (
        abs(number.value - origin.value)
        / (_EXPONENT_REACH if origin.is_exponent else _CONSTANT_REACH * abs(origin.value) or 1)
        for number, origin in pairwise(fitted)
        if isinstance(origin, _Origin)
    )
    return max(steps, default=0.0)


def with_inner_numbers(fitted: Nodes, change: Callable[[float, float, bool], float]) -> Nodes:
    """With the numbers within sums changed and fixed.

    `change` takes one's value, its value before the fit, and whether it is an exponent.
    """
    nodes = list(fitted)
    for site, node in enumerate(fitted):
        if isinstance(node, _Origin):
            value = change(fitted[site - 1].value, node.value, node.is_exponent)
            nodes[site - 1] = Constant(value, token=FIXED)
    return nodes


def delinearised(fitted: Nodes, lists: ListVocabulary) -> Nodes | None:
    """The tree of the sums that have the fitted numbers, if the search may make them."""
    nodes = list(fitted)
    for site in reversed(range(1, len(nodes) - 1)):
        old = nodes[site]
        if not isinstance(old, Reduction) or nodes[site - 1].arity != 2:
            continue
        change = nodes[site + 1 : branch_end(nodes, site + 1)]
        values = {
            it.index: change[place - 2].value
            for place, it in enumerate(change)
            if isinstance(it, Slope)
        }
        if values:
            new = lists.simplified(_with_numbers(old, values, iter(range(old.size))))
            if new is None or new.ret is not old.ret or (new is not old and not lists.allows(new)):
                return None
            nodes[site - 1 : site + 1 + len(change)] = [new]
    return nodes


def _numbers(reduction: Reduction) -> Iterator[tuple[Nodes, int]]:
    for site, node in enumerate(reduction.body):
        if isinstance(node, Reduction):
            yield from _numbers(node)
        elif is_parameter(node):
            yield reduction.body, site


def _with_numbers(old: Reduction, values: dict[int, float], places: Iterator[int]) -> Reduction:
    body: Nodes = []
    for node in old.body:
        if isinstance(node, Reduction):
            body.append(_with_numbers(node, values, places))
        elif not is_parameter(node) or (value := values.get(next(places))) is None:
            body.append(node)
        else:
            body += power_of_number(value) if node.arity else [Constant(value, node.ret)]
    return old.with_body(body)
