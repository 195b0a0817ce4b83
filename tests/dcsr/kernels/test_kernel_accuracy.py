"""The kernels compute what is printed, to within the round-off that each tree magnifies."""

from itertools import product
from random import Random

import numpy as np
import pytest
import sympy

from dcsr import Formula, define_operator
from dcsr.formulas.algebra import simplified
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import Constant, Leaf, apply, fold
from dcsr.kernels import layout
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

EVENTS = 16
HYPOT = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
SCOPE = Scope(None)
LEAVES = [SCOPE.leaf(name) for name in "xyz"]
VALUES = np.random.default_rng(0).uniform([0.5, -2, 1], [2, 2, 3], (EVENTS, 3)).T
COLUMNS = dict(zip("xyz", VALUES, strict=True))
# The largest error of one function in units of the machine's epsilon; arithmetic has less than 1.
FUNCTION_ERROR = 4


def with_error_bound(tree, precision):
    """A tree's value on each event, and the most by which rounding can change that.

    Each operator adds its own rounding to the largest change that its arguments' errors allow.
    The bound is not finite on an event whose errors reach a pole, an overflow or a domain's edge.
    """
    limits = np.finfo(precision)

    def terminal(node):
        value = COLUMNS[node.name] if isinstance(node, Leaf) else np.full(EVENTS, node.value)
        return value.astype(np.longdouble), limits.eps * abs(value)

    def combine(operator, *arguments):
        def function(*values):
            is_guarded = operator in (ops.SQRT, ops.LOG)
            return operator.function(*(map(abs, values) if is_guarded else values))

        value = function(*(each for each, _ in arguments))
        if operator in (ops.SIN, ops.COS):
            # Their slope is at most 1. The float32 kernels give up on angles beyond 1e5.
            ((angle, error),) = arguments
            error = np.where(abs(angle) + error < 1e5, error, np.inf)
        else:
            # The others are monotone on either side of 0, so the extremes lie among these points.
            points = product(*((a - e, a + e, np.clip(0, a - e, a + e)) for a, e in arguments))
            error = np.max([abs(function(*point) - value) for point in points], axis=0)
        rounding = abs(value)
        if operator.rule.takes == "dimensionless":
            rounding = FUNCTION_ERROR * (rounding + (operator is not ops.EXP))
        error = error + limits.eps * rounding + 2 * limits.tiny
        return value, np.where(abs(value) + error < 1e30, error, np.nan)

    with np.errstate(all="ignore"):
        return [part.astype(float) for part in fold(tree, terminal, combine)]


def printed_values(tree, precision):
    """The values of the formula that a user would see, and how far the kernels' may be off."""
    values, bound = with_error_bound(tree, precision)
    # The algebra gives up on a tree with a very high power, which the search then drops.
    if nodes := simplified(tree, ()):
        values = Formula.from_tree(nodes)(COLUMNS)
        bound += with_error_bound(nodes, np.float64)[1]
        assert np.isfinite(values[np.isfinite(bound)]).all()
    return values, bound + np.finfo(precision).eps * abs(values)


def defined_tree(grammar, size, rng):
    """A tree such as 1/(x - x) or asin(9 + x) has no value to compare, so another is drawn."""
    while True:
        tree = grammar.random_tree(size, rng)
        if np.isfinite(with_error_bound(tree, np.float32)[1]).any():
            return tree


def short_trees(rng):
    grammar = Grammar(LEAVES, [*ops.operator_set(None), HYPOT], DIMENSIONLESS)
    return [defined_tree(grammar, rng.randint(1, 20), rng) for _ in range(400)]


def long_trees(rng):
    """Trees of exactly 200 nodes, without the functions that would leave most of them undefined."""
    operators = [each for each in ops.operator_set(None) if not each.has_bounded_domain]
    grammar, trees = Grammar(LEAVES, [*operators, HYPOT], DIMENSIONLESS), []
    for _ in range(20):
        tree = defined_tree(grammar, 190, rng)
        while (room := 199 - len(tree)) > 0:
            tree = apply(rng.choice((ops.ADD, ops.SUB)), tree, defined_tree(grammar, room, rng))
        trees.append(tree if len(tree) == 200 else apply(ops.NEG, tree))
    # The two deepest shapes hold the fewest and the most intermediate values at once.
    left = right = apply(ops.NEG, LEAVES[:1])
    for _ in range(33):
        term = apply(ops.MUL, [Constant(rng.random())], apply(ops.ADD, LEAVES[:1], LEAVES[1:2]))
        left, right = apply(ops.SUB, left, term), apply(ops.SUB, term, right)
    assert {len(tree) for tree in (*trees, left, right)} == {200}
    return [*trees, left, right]


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("draw", [short_trees, long_trees])
def test_every_random_tree_scores_as_its_printed_formula_does(draw, precision):
    trees, epsilon = draw(Random(0)), np.finfo(precision).eps
    expected, bounds = np.swapaxes([printed_values(tree, precision) for tree in trees], 0, 1)
    for event in range(EVENTS):
        # On a single event with the target 0, the loss is the size of the tree's value.
        data = LossData(layout.ABSOLUTE, np.zeros(1), np.ones(1))
        scorer = Scorer(LEAVES, VALUES[:, [event]], data, [HYPOT], precision)
        kept = np.flatnonzero(np.isfinite(bounds[:, event]))
        differences = [apply(ops.SUB, trees[i], [Constant(expected[i, event])]) for i in kept]
        for index, error in zip(kept, scorer.losses(differences), strict=True):
            assert error <= bounds[index, event], Formula.from_tree(trees[index])
    # Every tree was compared, and on most events the bound is tight.
    assert np.isfinite(bounds).any(axis=1).all()
    assert np.mean(bounds < 1000 * epsilon * (1 + abs(expected))) > 0.7


@pytest.mark.parametrize("text", ["tan(x/4)", "sinh(x)", "erf(x)", "abs(x)**cos(x)", "step(x)"])
def test_the_special_operators_keep_the_precision_of_float32(text):
    values = np.linspace(-5, 5, 2000, dtype=np.float32).astype(float)
    tree = SCOPE.parse(text)
    expected = Formula.from_tree(tree)({"x": values})
    data = LossData(layout.ABSOLUTE, expected, 1 / (abs(expected) + 1e-30) / len(values))
    assert Scorer(LEAVES[:1], [values], data).losses([tree])[0] < 3e-7


def test_a_fit_moves_the_edge_of_a_step():
    values = np.random.default_rng(0).uniform(0, 2, 500)
    data = LossData(layout.SQUARED, 1 + 2.0 * (values > 1.3), np.ones(500) / 500)
    scorer = Scorer(LEAVES[:1], [values], data)
    assert scorer.fitted([SCOPE.parse("0.8 + 1.5*step(x - 0.9)")], 20)[0].loss < 1e-10


def test_the_constants_of_a_tree_of_200_nodes_match_least_squares():
    rng = np.random.default_rng(0)
    columns, target = rng.normal(size=(50, 600)), rng.normal(size=600)
    leaves = [SCOPE.leaf(f"x{index}") for index in range(50)]
    start = SCOPE.parse(f"-({' + '.join(f'1*{leaf.name}' for leaf in leaves)})")
    scorer = Scorer(leaves, columns, LossData(layout.SQUARED, target, np.ones(600)))
    (tree,) = scorer.fitted([start], 8, 1e-9)
    assert len(tree) == 200
    found = [node.value for node in tree if isinstance(node, Constant)]
    assert found == pytest.approx(np.linalg.lstsq(-columns.T, target)[0], abs=1e-4)
