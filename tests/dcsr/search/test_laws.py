"""Exact laws of kinds that the benchmarks do not hold, and how they are written."""

import numpy as np
import pytest

from dcsr import Formula, SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.formulas.printing import to_text
from dcsr.formulas.rewriting import complexity, neatest, with_fixed_powers
from dcsr.formulas.trees import evaluate
from dcsr.tables import operators as ops


def columns(seed, ranges):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(*ends, 300) for name, ends in ranges.items()}


@pytest.mark.parametrize(
    ("law", "ranges"),
    [
        ("3*x**-2.7", {"x": (0.01, 50)}),
        ("(x - y)**2/z", {"x": (-3, 3), "y": (-3, 3), "z": (1, 2)}),
        ("x*sinh(y)", {"x": (1, 5), "y": (-0.3, 0.3)}),
        ("x*exp(-7*y)", {"x": (1, 5), "y": (0, 5)}),
        ("(x + y)/(1 - x*y)", {"x": (-2, 2), "y": (-2, 2)}),
    ],
)
def test_a_law_is_exact_on_new_events_and_no_longer_than_it_need_be(law, ranges):
    truth, table, new = Formula.parse(law), columns(0, ranges), columns(1, ranges)
    model = SymbolicRegressor(generations=15, n_jobs=1, random_state=0).fit(table, truth(table))
    assert model.predict(new) == pytest.approx(truth(new), rel=1e-7, abs=0)
    assert model.formula_.size <= truth.size + 1
    assert len(model.history_) == model.generations_ > 0


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("cos(a)*cos(b) + sin(a)*sin(b)", 4),
        ("a**2 - 2*a*b + b**2", 4),
        ("exp(a) - exp(-a)", 4),
        ("a**2/(b*(a/b + 2.02))", 8),
    ],
)
def test_a_neater_form_has_the_same_values(text, size):
    nodes, table = Scope(None).parse(text), columns(2, {"a": (0.5, 2), "b": (0.5, 2)})
    neat = neatest(nodes, ops.for_laws(ops.operator_set(None)), complexity, ())
    assert len(neat) == size
    assert evaluate(neat, table, 300) == pytest.approx(evaluate(nodes, table, 300))


def test_a_power_of_a_root_is_one_power():
    scope = Scope(None)
    assert to_text(with_fixed_powers(scope.parse("sqrt(1 - x)**18.6"))) == "(1 - x)**9.3"
