"""Rounding the exponents of a finished formula, and the numbers within its sums."""

from collections.abc import Container

from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import Nodes, Tree
from dcsr.objectives.powers import closed, exponent_sites, opened
from dcsr.objectives.sum_columns import sums_in
from dcsr.search.lists.linearising import delinearised, linearised, number_sites, overreach
from dcsr.search.tidying import Tidier

_ITERATIONS, _TOLERANCE = 6, 1e-7
# An exact law is fitted in this many steps, each of which squares the error of the last.
_EXACT_STEPS = 2
_DIGITS = 12


def with_round_exponents(tidier: Tidier, nodes: Nodes) -> Nodes:
    """A tree in working units, with these numbers refitted and as round as the events allow."""
    sums = tidier.problem.sums
    assert sums is not None
    (tree,) = tidier.scorer.fitted([nodes], _ITERATIONS, _TOLERANCE)
    for _ in range(_EXACT_STEPS * sums.exact):
        stepped = _stepped(tidier, tree, sums_in(tree), is_rounded=False)
        tree = stepped if stepped and stepped.loss < tree.loss else tree
    # The slopes may mislead, and then only the exponents outside the sums are rounded.
    for free in (sums_in(tree), ()):
        rounded = _stepped(tidier, tree, free, is_rounded=True)
        if rounded and rounded.loss <= tidier.limit_of_a_cut(tree.loss):
            return rounded
    return tree


def _stepped(
    tidier: Tidier, tree: Nodes, free: Container[Reduction], is_rounded: bool
) -> Tree | None:
    problem, scorer = tidier.problem, tidier.scorer
    assert problem.sums is not None
    lists = problem.sums.lists
    nodes = opened(linearised(tree, lists, free))
    sites = [*number_sites(nodes), *exponent_sites(nodes)]
    (fitted,) = scorer.fitted([nodes], _ITERATIONS, _TOLERANCE)
    if not sites or overreach(fitted) > 1:
        return None
    nodes = tidier.rounded_at(fitted, sites, problem.sums.exact) if is_rounded else fitted
    changed = delinearised(closed(nodes, _DIGITS), lists)
    if not changed or not (changed := problem.simplified(changed)):
        return None
    if problem.is_defined(tree) and not problem.is_defined(changed):
        return None
    return scorer.fitted([changed], _ITERATIONS, _TOLERANCE)[0]
