"""Each record is checked against its own `function`, so that a new operator needs no new test."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import sympy
from matplotlib.mathtext import MathTextParser

from dcsr import DEFAULT_OPERATORS, Formula, define_operator
from dcsr.formulas.custom_operators import c_function
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import apply
from dcsr.kernels import compiling, layout, loops
from dcsr.tables import operators as ops

RECORDS = [*ops.BUILT_IN.values(), ops.power(3), ops.power(-1.5)]
each_record = pytest.mark.parametrize("operator", RECORDS, ids=lambda operator: operator.name)
VALUES = np.random.default_rng(0).uniform(-4, 4, (2, layout.BLOCK))
TABLE = dict(zip("ab", VALUES, strict=True))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def formula_of(operator, name="f"):
    scope = Scope(None)
    arguments = [scope.parse(text) for text in ("a", "b - a/8")[: operator.arity]]
    return Formula.from_tree(apply(operator, *arguments), name)


def test_the_default_operators_keep_their_order():
    expected = "+ - * / sqrt square abs min max sin cos exp log cosh tanh asin acos atan"
    assert " ".join(DEFAULT_OPERATORS) == expected


def test_only_the_default_operators_bring_the_special_ones_to_a_law():
    few = ops.operator_set("+ * ^ erf")
    assert ops.for_laws(few) == few
    own = define_operator("erf", lambda a: 2 * a, "1 -> 1")
    added = ops.for_laws(ops.operator_set([*DEFAULT_OPERATORS, own]))[len(DEFAULT_OPERATORS) + 1 :]
    assert [each.name for each in added] == ["**", "tan", "sinh", "sign", "step"]


def test_a_missing_derivative_is_an_error():
    with pytest.raises(ValueError, match="'log10' needs a derivative"):
        replace(ops.FUNCTIONS["log10"], kernel="np.log10(a)")
    with pytest.raises(ValueError, match="no real derivative"):
        c_function(define_operator("f", lambda a: sympy.Abs(sympy.asin(a)), "1 -> 1"), 0)


@pytest.mark.parametrize("code", layout.OPERATORS, ids=lambda code: layout.OPERATORS[code].name)
def test_the_kernels_loops_give_the_value_and_its_derivatives(code):
    operator = layout.OPERATORS[code]
    arguments, exponent = VALUES[: operator.arity], float(operator.exponent or 0)
    exact, (out, slope) = operator.function(*arguments), np.full((2, layout.BLOCK), np.nan)
    is_defined, up = np.isfinite(exact), np.linspace(1, 2, layout.BLOCK)
    (loops.unary, loops.binary)[operator.arity - 1].py_func(code, out, *arguments, exponent)
    assert out[is_defined] == pytest.approx(exact[is_defined], rel=1e-14)
    if operator in (ops.SIGN, ops.STEP):
        # The ramp that stands in for the edge rises by as much as the edge does.
        grid = np.linspace(-1, 1, layout.BLOCK)
        loops.gradient.py_func(2 * code, slope, np.ones(layout.BLOCK), out, grid, grid, exponent)
        assert np.trapezoid(slope, grid) == pytest.approx(np.ptp(exact), rel=0.01)
        return
    for side, step in enumerate(1e-7 * np.eye(operator.arity)[:, :, None]):
        change = operator.function(*(arguments + step)) - operator.function(*(arguments - step))
        key = 2 * code + side
        loops.gradient.py_func(key, slope, up, out, arguments[side], arguments[side - 1], exponent)
        found = up if loops.is_passed_on.py_func(key) else slope
        assert found[is_defined] == pytest.approx((up * change / 2e-7)[is_defined], 1e-5, 1e-7)


def test_a_changed_record_changes_the_name_in_numbas_cache(monkeypatch):
    def name():
        return compiling.kernel(lambda: 0).py_func.__qualname__

    before = name()
    monkeypatch.setitem(layout.OPERATORS, layout.DIV, replace(ops.DIV, gradients=("up", "-up")))
    assert name() != before


@each_record
def test_the_facts_are_true(operator):
    function, arguments = operator.function, VALUES[: operator.arity]
    values = function(*arguments)
    if operator.rule.takes != "dimensionless":
        scaled = values * 3 ** sum(operator.rule.powers)
        np.testing.assert_allclose(function(*(3 * arguments)), scaled, atol=1e-12)
    if operator.parity:
        np.testing.assert_allclose(function(*-arguments), operator.parity * values)
    if when := operator.non_negative_if:
        applies = when == "always" or getattr(np, when)(arguments >= 0, axis=0)
        assert not np.any(applies & (values < 0))
    if operator.is_bounded:
        assert abs(values).max() <= 1
    if operator.is_monotone:
        steps = np.diff(function(np.sort(arguments[0]), *arguments[1:, 0]))
        assert not (np.any(steps > 0) and np.any(steps < 0))
    if operator.inverse:
        inner = ops.BUILT_IN[operator.inverse].function(arguments[0])
        assert function(inner[np.isfinite(inner)]) == pytest.approx(
            arguments[0, np.isfinite(inner)]
        )
    assert (
        operator.has_bounded_domain
        == np.isnan(function(*np.tile([-9.0, 9.0], (operator.arity, 1)))).all()
    )


@each_record
def test_the_spellings_agree(operator):
    formula, namespace = formula_of(operator), {}
    expected = operator.function(*(VALUES[0], VALUES[1] - VALUES[0] / 8)[: operator.arity])
    exec(formula.to_python(), namespace)
    in_sympy = sympy.lambdify(sympy.symbols(formula.inputs), formula.to_sympy(), "scipy")
    columns = [TABLE[name] for name in formula.inputs]
    for found in (formula(TABLE), namespace["f"](*columns), in_sympy(*columns)):
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    assert MathTextParser("path").parse(f"${formula.to_latex()}$").width > 0


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_the_cpp_spellings_agree(tmp_path):
    formulas = [formula_of(each, f"f{index}") for index, each in enumerate(RECORDS)]
    calls = [
        f'printf("%.17g\\n", {f.name}({", ".join(str(TABLE[n][row]) for n in f.inputs)}));'
        for f in formulas
        for row in range(12)
    ]
    source = "".join(f.to_cpp() for f in formulas)
    (tmp_path / "f.cpp").write_text(f"{source}#include <cstdio>\nint main() {{{''.join(calls)}}}")
    subprocess.run(["c++", "-Wall", "-Werror", "f.cpp", "-o", "f"], cwd=tmp_path, check=True)
    found = np.array(subprocess.check_output([tmp_path / "f"]).split(), dtype=float)
    np.testing.assert_allclose(found, np.concatenate([f(TABLE)[:12] for f in formulas]), rtol=1e-9)


def test_a_users_operator_replaces_the_built_in_one_of_its_name():
    own = define_operator("hypot", lambda a: 2 * a, "u -> u")
    formula = Formula.from_dict(Formula.parse("hypot(a)", operators=[own]).to_dict())
    assert formula({"a": [4.0]}) == [8]


def test_a_formula_needs_no_numba():
    code = (
        "import sys, dcsr; dcsr.Formula.parse('tanh(a)')({'a': [1]}); exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
