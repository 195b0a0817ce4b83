from random import Random

import numpy as np
import pytest

from dcsr import SymbolicClassifier, SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import on_leaves
from dcsr.search.constraints.intervals import Enclosure, Interval, enclosure
from dcsr.search.constraints.shape import Shape, ShapeOptions
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

SMALL = {"generations": 3, "population_size": 48, "max_size": 15, "n_jobs": 1, "random_state": 0}


def test_bounds_enclose_values_and_difference_quotients_of_random_trees():
    x, y = map(Scope(None).leaf, "xy")
    operators = [*ops.for_laws(ops.operator_set(None)), ops.NEG, ops.power(3), ops.power(-1.5)]
    operators += [ops.BUILT_IN["hypot"], ops.BUILT_IN["log10"]]
    grammar, rng, draws = (
        Grammar([x, y], operators, DIMENSIONLESS),
        Random(0),
        np.random.default_rng(0),
    )
    checked = 0
    for _ in range(500):
        nodes = grammar.random_tree(rng.randint(2, 9), rng)
        low = draws.uniform(-3, 3, 2)
        high = low + draws.exponential(1, 2)
        leaves = {
            x: Enclosure(Interval(low[0], high[0]), Interval(1.0, 1.0)),
            y: Enclosure(Interval(low[1], high[1])),
        }
        value, slope = enclosure(nodes, leaves, is_finite=True)
        if np.isnan(value.low):
            continue
        grid = np.meshgrid(*np.linspace(low, high, 21).T)
        values = on_leaves(nodes, {x: grid[0].ravel(), y: grid[1].ravel()}, 441).reshape(21, 21)
        margin = 1e-9 * (1 + abs(values).max())
        assert value.low - margin <= values.min() <= values.max() <= value.high + margin
        steps, width = np.diff(values), (high[0] - low[0]) / 20
        least, most = slope or (0, 0)
        assert not steps.min() < least * width - margin
        assert not steps.max() > most * width + margin
        checked += 1
    assert checked > 250


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("x/(3 + x)", {"monotonic": {"x": 1}}, True),
        ("x**3 - 3*x**2 + 3.1*x", {"monotonic": {"x": 1}}, True),
        ("x**3 - 3*x**2 + 2.999*x", {"monotonic": {"x": 1}}, False),
        ("x - sin(x)", {"monotonic": {"x": 1}, "ranges": {"x": (None, None)}}, True),
        ("-1/(x - 0.3)", {"monotonic": {"x": 1}}, False),
        ("x - 0.01*step(x - 0.7)", {"monotonic": {"x": 1}}, False),
        ("x*y", {"monotonic": {"x": 1}}, False),
        ("exp(-x)*y**2", {"monotonic": {"x": "decreasing"}}, True),
        ("x**2 - x + 0.3", {"positive": True}, True),
        ("x**2", {"positive": True}, False),
        ("x**2", {"bounds": (0, 4)}, True),
        ("x**2", {"bounds": (0, 4), "ranges": {"x": (0, 2.1)}}, False),
        ("1 - 2*exp(-1e8*(x - 0.37)**2)", {"positive": True}, False),
        ("1 + tanh(sqrt(x))", {"positive": True}, False),
    ],
)
def test_proofs_of_known_formulas(text, options, expected):
    scope, columns = Scope(None), {"x": np.linspace(-1, 2, 7), "y": np.linspace(-1, 1, 7)}
    shape = Shape(ShapeOptions(**options), {it: scope.leaf(it) for it in columns}, columns, 1.0)
    assert shape.holds(scope.parse(text)) == expected


def test_the_whole_front_holds_between_and_beyond_events_that_break_the_limits():
    rng = np.random.default_rng(0)
    X = {"pt": rng.uniform(1, 5, 150), "eta": rng.uniform(-2, 2, 150)}
    y = X["pt"] + np.sin(3 * X["pt"]) + X["eta"] ** 2 - 2
    limits = {"monotonic": {"pt": "increasing"}, "positive": True, "ranges": {"pt": (0.5, 9)}}
    model = SymbolicRegressor(**limits, **SMALL).fit(X, y, rng.uniform(-0.1, 1, 150))
    assert model.ranges_["pt"] == (0.5, 9)
    assert model.score(X, y) > 0.5
    pt, eta = np.meshgrid(np.linspace(0.5, 9, 500), np.linspace(X["eta"].min(), X["eta"].max(), 41))
    for formula in model.front_["formula"]:
        values = formula({"pt": pt.ravel(), "eta": eta.ravel()}).reshape(pt.shape)
        assert values.min() > 0
        assert np.diff(values).min() >= -1e-12


def test_limits_are_in_the_units_of_the_columns():
    rng = np.random.default_rng(1)
    X = {"a": rng.uniform(1, 2, 100), "b": rng.uniform(1000, 2000, 100)}
    units = {"units": {"a": "GeV", "b": "MeV"}, "target_unit": "MeV", "scales": False}
    model = SymbolicRegressor(**units, bounds=(0, 5100), ranges={"b": (0, 3000)}, **SMALL)
    assert model.fit(X, 1000 * X["a"] + X["b"]).score(X, 1000 * X["a"] + X["b"]) > 0.999999
    assert model.ranges_["b"] == (0, 3000)


def test_probabilities_follow_a_monotonic_discriminant():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 3, 600)
    model = SymbolicClassifier(monotonic={"x": "decreasing"}, **SMALL)
    model.fit({"x": x}, rng.random(600) < np.exp(-x * x))
    chance = model.predict_proba({"x": np.linspace(x.min(), x.max(), 300)})[:, 1]
    assert np.diff(chance).max() <= 1e-12
    assert chance[0] > chance[-1] + 0.3


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"monotonic": {"X": 1}}, "matches none"),
        ({"monotonic": {"x": "up"}}, "'increasing' or 'decreasing'"),
        ({"monotonic": ["x"]}, "needs a mapping"),
        ({"bounds": (1, 0)}, "lower end"),
        ({"bounds": (-2, 0), "positive": True}, "no room"),
        ({"ranges": {"x": (0, 1)}}, "where limits hold"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(**limits, **SMALL).fit({"x": [1.0, 2.0]}, [1.0, 3.0])
