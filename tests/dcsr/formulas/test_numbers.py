import math

import numpy as np
import pytest
import sympy
from scipy.optimize import least_squares

from dcsr import DEFAULT_OPERATORS, Formula, SymbolicRegressor, define_operator
from dcsr.formulas.numbers import roundings, spelled
from dcsr.formulas.parsing import Scope
from dcsr.formulas.printing import to_text
from dcsr.formulas.trees import evaluate

PI = math.pi
COLUMNS = dict(zip("abc", np.random.default_rng(0).uniform(1, 3, (3, 300)), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{1 / (4 * PI)}*a/(b*c)", "a/(4*pi*b*c)"),
        (f"{2 / 3}*a*b", "2*a*b/3"),
        (f"{-1 / 3}*a + b", "-1*a/3 + b"),
        (f"c*sin({2 * PI}*a) + {PI**2 / 6}", "c*sin(2*pi*a) + pi**2/6"),
        (f"{(2 * PI) ** -0.5}*exp(a)/b", "exp(a)/(sqrt(2*pi)*b)"),
        (f"{(2 / PI) ** 0.5}*a", "sqrt(2/pi)*a"),
        (f"a/({1 / 3}*b) + {1 / 3}/c", "a/(b/3) + 1/(3*c)"),
        ("0.25*a + 3.1416*b", "0.25*a + 3.1416*b"),
    ],
)
def test_special_numbers_are_spelled_and_keep_their_values(text, expected):
    nodes = Scope(None).parse(text)
    assert to_text(spelled(nodes)) == expected
    assert evaluate(spelled(nodes), COLUMNS, 300) == pytest.approx(evaluate(nodes, COLUMNS, 300))


def test_pi_is_offered_only_where_three_digits_would_not_do():
    numbers = [number for _, number in roundings(0.7855, is_pure=True)]
    assert numbers.index(0.79) < numbers.index(PI / 4) < numbers.index(0.7855)
    assert PI / 4 not in [number for _, number in roundings(0.7855, is_pure=False)]


def test_pi_is_exported_by_name():
    formula = Formula.parse("a/(4*pi)", {"a": ""})
    assert formula.to_sympy() == sympy.Symbol("a") / (4 * sympy.pi)
    assert r"\pi" in formula.to_latex()
    assert Formula.from_dict(formula.to_dict())({"a": [4 * PI]}) == pytest.approx([1])


def test_a_column_called_pi_is_never_taken_for_the_number():
    table = {"a": COLUMNS["a"], "pi": COLUMNS["b"]}
    block = Formula.parse("sin(pi*a)", {"a": None})
    target = PI * table["pi"] * np.sin(PI * table["a"])
    model = SymbolicRegressor(blocks={"wave": block}, generations=10, random_state=0, n_jobs=1)
    assert model.fit(table, target).predict(table) == pytest.approx(target, rel=1e-7)
    assert model.formula_.definitions == {"wave": f"sin({PI}*a)"}


def test_a_users_own_atan_takes_the_place_of_the_built_in_one():
    own = define_operator("atan", sympy.atan2, "u, u -> 1")
    target = np.arctan2(COLUMNS["a"], COLUMNS["b"])
    model = SymbolicRegressor(operators=[*DEFAULT_OPERATORS, own], generations=10, random_state=0)
    stored = model.set_params(n_jobs=1).fit(COLUMNS, target).formula_.to_dict()
    assert stored["text"] == "atan(a, b)"
    assert Formula.from_dict(stored)(COLUMNS) == pytest.approx(target)


@pytest.mark.parametrize(("max_size", "expected"), [(7, "2*a*b/3"), (5, "0.66666667*a*b")])
def test_a_fraction_needs_room_to_be_written(max_size, expected):
    model = SymbolicRegressor(max_size=max_size, generations=5, random_state=0, n_jobs=1)
    assert str(model.fit(COLUMNS, COLUMNS["a"] * COLUMNS["b"] * 2 / 3).formula_) == expected


@pytest.mark.parametrize("events", [25, 40, 30_000])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_costs_only_what_the_data_cannot_tell(events, seed):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 6, events)
    mean = 2137.3 * np.exp(-0.857 * x) + 32.17
    error = np.sqrt(mean)
    y = rng.normal(mean, error)
    model = SymbolicRegressor(start="2000*exp(-0.8*x) + 30", max_size=8, generations=1, n_jobs=1)
    model.set_params(random_state=seed, validation_fraction=0.2 if events < 1000 else 0)
    chi2 = np.sum(((model.fit({"x": x}, y, error**-2).predict({"x": x}) - y) / error) ** 2)
    fit = least_squares(lambda c: (c[0] * np.exp(c[1] * x) + c[2] - y) / error, [2000, -1, 30])
    least = 2 * fit.cost
    assert chi2 - least < 1.1 * least / events


def test_a_fraction_needs_room_once_symmetric_inputs_are_written_out():
    model = SymbolicRegressor(symmetric=[("a", "b")], max_size=7, generations=5, random_state=0)
    target = (COLUMNS["a"] + COLUMNS["b"]) * COLUMNS["c"] * 2 / 3
    assert str(model.set_params(n_jobs=1).fit(COLUMNS, target).formula_).startswith("0.66666667*")
