import ast

import numpy as np
import pytest

from dcsr import SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.search.constraints.form import Form

SMALL = {"generations": 4, "population_size": 64, "n_jobs": 1, "random_state": 0}


def tree(text):
    return Scope(None).parse(text)


@pytest.mark.parametrize(
    ("limits", "allowed", "refused"),
    [
        ({"nesting": {"sin": {"sin": 0}}}, "sin(cos(x)) + sin(x)", "sin(1 + cos(sin(x)))"),
        ({"nesting": {"exp": {"log": 1}}}, "exp(log(x)*log(y))", "exp(log(y + log(x)))"),
        ({"nesting": {"^": {"^": 0}}}, "sqrt(x**2) + y**3", "(1 + x**2)**y"),
        ({"argument_sizes": {"/": (None, 1)}}, "(x + y)/x", "x/(x + y)"),
        ({"argument_sizes": {"exp": 3}, "costs": {"constant": 2}}, "exp(x*y)", "exp(2*y)"),
        ({"max_depth": 3}, "x*y + sin(x)", "x + sin(x*y)"),
        ({"nesting": {"sin": {"cos": 0}}}, "cos(x)", "sin(sum(cos(pt[i]) for i in Jet))"),
    ],
)
def test_limits_on_known_formulas(limits, allowed, refused):
    assert Form(**limits).holds(tree(allowed))
    assert not Form(**limits).holds(tree(refused))


def test_a_square_costs_what_a_power_does_unless_it_is_named():
    nodes = tree("x**2 + y**3")
    assert Form(costs={"**": 4}).cost(nodes) == 11
    assert Form(costs={"**": 4, "square": 1, "input": 2}).cost(nodes) == 10


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"costs": {"sine": 2}}, "unknown operator 'sine'"),
        ({"costs": {"sin": 0.5}}, "whole number from 1"),
        ({"costs": {"*": 2, "mul": 3}}, "twice"),
        ({"nesting": {"sin": 0}}, "needs a mapping"),
        ({"argument_sizes": {"sin": (1, 2)}}, "takes 1 argument"),
        ({"max_depth": 0}, "max_depth"),
    ],
)
def test_bad_limits_are_refused(limits, message):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(**limits).fit({"x": [1.0, 2.0]}, [1.0, 3.0])


def calls(node):
    return [it.func.id for it in ast.walk(node) if isinstance(it, ast.Call)]


def test_the_whole_front_keeps_to_nesting_and_costs():
    x = np.random.default_rng(0).uniform(-3, 3, 200)
    limits = {"nesting": {"sin": {"sin": 0}}, "costs": {"sin": 5}, "max_size": 16}
    model = SymbolicRegressor(operators="+ * sin", start="sin(2*sin(x))", **limits, **SMALL)
    front = model.fit({"x": x}, np.sin(2 * np.sin(x))).front_
    assert any("sin" in str(each) for each in front["formula"])
    for formula, cost in zip(front["formula"], front["cost"], strict=True):
        parsed = ast.parse(str(formula))
        sines = [it for it in ast.walk(parsed) if isinstance(it, ast.Call) and it.func.id == "sin"]
        assert not any("sin" in calls(it.args[0]) for it in sines)
        assert cost == formula.size + 4 * len(sines) <= 16
    assert front["cost"].is_monotonic_increasing
