import pickle
from functools import cache
from random import Random

import numpy as np
import pint
import pytest
import sympy
from deap import algorithms, gp, tools

from dcsr import SymbolicRegressor, define_operator
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import Constant, Leaf, fold
from dcsr.objectives.scoring import Scorer
from dcsr.search.grammar import Grammar
from dcsr.search.selection import pareto_order
from dcsr.search.variation import Variation
from dcsr.tables.operators import operator_set

REGISTRY = pint.UnitRegistry()
CUBE_ROOT = define_operator(
    "root3", lambda a: sympy.Abs(a) ** sympy.Rational(1, 3), "u -> u**(1/3)"
)
CASES = [
    ({"a": "GeV", "b": "MeV", "phi": "deg"}, "GeV", None),
    ({"a": "GeV**2", "b": "GeV**2"}, "GeV", None),
    ({"a": "GeV"}, "", None),
    ({"a": "GeV", "b": "GeV"}, "GeV**3", "+ - *"),
    ({"a": "GeV", "b": "GeV"}, "GeV", "+ max"),
    ({"a": "m", "b": "m"}, "m**(1/3)", ["+", "*", CUBE_ROOT]),
    ({"m": "kg", "r": "m", "t": "s", "q": "C", "T": "K"}, "V*K**2/m**3", None),
    ({"G": "m**3/kg/s**2", "h": "J*s", "c": "m/s"}, "m", None),
]


@cache
def unit_after(operator, *units):
    """The operator on pint quantities, which raise an error of their own at any wrong dimension."""
    # pint does not know erf, whose rule is that of tanh.
    function = {"erf": np.tanh, CUBE_ROOT.name: np.cbrt}.get(operator.name, operator.function)
    arguments = [REGISTRY.Quantity(np.array([0.3]), unit) for unit in units]
    # Only the unit matters, and 0.3 GeV/MeV is outside the domain of acos.
    with np.errstate(all="ignore"):
        return REGISTRY.Quantity(function(*arguments)).units


@cache
def unit_of_terminal(leaf, dimension):
    if leaf is not None and leaf.definition:
        return unit_of(leaf.definition)
    return REGISTRY.Unit(str(dimension) if leaf is None else leaf.unit)


def unit_of(tree):
    """A tree's unit according to pint, which is asked once about each kind of node."""

    def terminal(node):
        return unit_of_terminal(node if isinstance(node, Leaf) else None, node.ret)

    return fold(tree, terminal, unit_after)


@cache
def are_convertible(first, second):
    return all(
        abs(power) < 1e-9 for power in (first / REGISTRY.Unit(second)).dimensionality.values()
    )


def has_unit(tree, unit):
    return are_convertible(unit_of(tree), unit)


@pytest.mark.parametrize("size", [35, 200])
@pytest.mark.parametrize(("units", "target", "operators"), CASES)
def test_no_offspring_is_dimensionally_wrong(units, target, operators, size):
    scope = Scope(units)
    dimension = scope.system.resolve(target)[0]
    grammar = Grammar([scope.leaf(name) for name in units], operator_set(operators), dimension)
    variation = Variation(grammar, size, rng := Random(0))
    trees = [variation.individual() for _ in range(20)]
    trees += [tree for _ in range(10) if len(tree := grammar.random_tree(size, rng)) <= size]
    for _ in range(120):
        trees += variation.crossover(rng.choice(trees), rng.choice(trees))
        trees += variation.mutate(rng.choice(trees))
    assert len({tuple(tree) for tree in trees}) > 60
    assert max(map(len, trees)) > 0.9 * size
    for tree in trees:
        assert has_unit(tree, target)
        assert len(tree) <= size
        assert not any(isinstance(node, Constant) and node.ret.powers for node in tree)
        assert {node.token for node in tree if node.arity} <= set(grammar.operators)


@pytest.mark.parametrize("loss", ["relative", "resolution"])
def test_no_tree_that_a_search_scores_is_wrong_or_holds_a_scale(hww, leptons, monkeypatch, loss):
    # Every tree reaches the kernels through `encode`, and those that are scored then through `run`.
    encoded, scored = {}, []
    encode, run = Scorer.encode, Scorer.run

    def noting_encode(scorer, trees):
        programs = encode(scorer, trees)
        encoded[id(programs)] = programs, list(trees)
        return programs

    def noting_run(scorer, programs, *arguments, **options):
        # Sketches are no trees: they are written in dimensionless groups.
        scored.extend(encoded.get(id(programs), (None, []))[1])
        return run(scorer, programs, *arguments, **options)

    monkeypatch.setattr(Scorer, "encode", noting_encode)
    monkeypatch.setattr(Scorer, "run", noting_run)
    model = SymbolicRegressor(
        loss=loss, vectors=leptons, generations=12, population_size=64, random_state=0, n_jobs=1
    )
    model.fit(hww[:1500], hww["m_h"][:1500])
    assert len(scored) > 12 * 64
    assert all(has_unit(tree, "GeV") for tree in scored)
    # The terms that are offered for a hole in a tree have that hole's unit.
    for tree in (tree for _, trees in encoded.values() for tree in trees):
        assert has_unit(tree, str(tree[0].ret))
        assert not any(
            isinstance(node, Constant) and node.ret.powers and node.value for node in tree
        )


def test_an_unreachable_target_is_refused(uniform):
    table = uniform(a="GeV", b="GeV")
    for unit, operators in (("m", None), ("GeV**0.5", "+ * /"), ("1/GeV", "+ *")):
        with pytest.raises(ValueError, match="cannot be formed from inputs in"):
            SymbolicRegressor(target_unit=unit, operators=operators, scales=False).fit(
                table, np.ones(400)
            )


def test_the_operators_work_under_deaps_own_algorithm(uniform):
    table = uniform(a="GeV", b="GeV", c="GeV")
    target = (table["a"] * table["b"] / table["c"]).to_numpy()
    toolbox = SymbolicRegressor(target_unit="GeV", random_state=0).toolbox(table, target)
    best = tools.HallOfFame(1)
    # eaSimple decides who mates with the global generator; with certainty, it has no say.
    population, _ = algorithms.eaSimple(
        toolbox.population(150), toolbox, 1, 1, 15, halloffame=best, verbose=False
    )
    assert isinstance(best[0], gp.PrimitiveTree)
    assert all(has_unit(tree, "GeV") for tree in population)
    assert toolbox.formula(best[0])(table) == pytest.approx(target)
    assert best[0].fitness.values[0] < 1e-10
    restored = pickle.loads(pickle.dumps(population))
    assert [*map(toolbox.evaluate, restored)] == [*map(toolbox.evaluate, population)]
    (child,) = toolbox.mutate(pickle.loads(pickle.dumps(best[0])))
    assert has_unit(child, "GeV")


def test_pareto_order_agrees_with_peeling_by_brute_force():
    rng = Random(0)
    sizes, losses = [rng.randint(1, 12) for _ in range(80)], [rng.random() for _ in range(80)]
    left, expected = set(range(80)), {}
    while left:
        front = {
            i for i in left if not any(sizes[j] <= sizes[i] and losses[j] < losses[i] for j in left)
        }
        expected |= dict.fromkeys(front, len(set(expected.values())))
        left -= front
    assert {
        index: front for front, index in pareto_order([*sizes, 1], [*losses, np.inf])
    } == expected
