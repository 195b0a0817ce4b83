import pytest
import sympy

from experiments.benchmarks.base.recovery.equations import Equation, Variable, exact_expression
from experiments.benchmarks.base.recovery.judge import Judge

RANGES = {name: Variable("", 1, 5) for name in "xyz"} | {
    "s": Variable("", -2, 2),
    "u": Variable("", 0.1, 0.9),
}
SYMBOLS = {name: sympy.Symbol(name) for name in RANGES}


def judge(truth):
    return Judge(Equation("test", truth, "", RANGES))


def formula(text):
    return sympy.parse_expr(text, SYMBOLS)


@pytest.mark.parametrize(
    ("truth", "found"),
    [
        ("x*y/(4*pi)", "0.07958*x*y"),
        ("(x - y)**2", "x**2 - 2.0001*x*y + y**2"),
        ("x**2 - y**2", "(x + y)*(x - 1.00002*y)"),
        ("1/(1/x + z/y)", "x*y/(y + x*z)"),
        ("x/(y + z)", "3.7*x/(3.70001*y + 3.69999*z)"),
        ("sin(x)**2", "0.5 - 0.50001*cos(2.00001*x)"),
        ("sin(x/2)**2", "sin(0.50001*x)*sin(0.49998*x)"),
        ("sin(x)*cos(x)", "0.5*sin(2*x)"),
        ("1/(exp(x) + exp(-x))", "0.5/cosh(x)"),
        ("1/(exp(x) - 1)", "0.5/tanh(0.5*x) - 0.5"),
        ("cos(x - y)", "sin(x - y + 1.5708)"),
        ("cos(x - y)", "cos(x)*cos(y) + sin(x)*sin(y)"),
        ("x*y", "sqrt(x**2)*Abs(y)"),
        ("x - u", "Abs(u - x)"),
        ("x - u", "Max(0, x - u)"),
        ("x", "Min(x, 7.3)"),
        ("log(x/y)", "0.50001*log(x**2) - log(y)"),
        ("exp(-x**2/2)/sqrt(2*pi)", "exp(-0.5*x**2 - 0.918939)"),
        ("exp(-x**2/2)/sqrt(2*pi)", "0.2*exp(0.690499 - 0.5*x**2)"),
        ("arccos(u)", "1.5708 - asin(u)"),
        ("arcsin(u)", "atan(u/sqrt(1 - u**2))"),
        ("(1 + u)/sqrt(1 - u**2)", "sqrt((1.00001 + u)/(1 - u))"),
        ("x**(3/2)", "x**1.50001"),
        ("x", "x*(sin(y)**2 + cos(y)**2)"),
        ("1e-34*x/y", "1.00001e-34*x/y"),
    ],
)
def test_equal_forms_are_accepted(truth, found):
    assert judge(truth).is_strict_match(formula(found), 1e-4)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-2])
@pytest.mark.parametrize(
    ("truth", "found"),
    [
        ("x*y", "x*y + 1e-7"),
        ("x*y", "x*y + 1e-13*z"),
        ("x*y", "x*y + 1e-90*z"),
        ("x*y", "x*y + exp(-1000*z)"),
        ("x*y", "x*y*tanh(15*z)"),
        ("x*y", "x*y*tanh(1000*z)"),
        ("x*y", "x*y*cos(1e-60*z)"),
        ("x*y", "x*y*z**1e-80"),
        ("x*y", "x*y*(z + 1.00001)/(z + 1.00002)"),
        ("x*y", "x*y + sin(1.000001*z) - sin(z)"),
        ("x", "1e6*sin(1e-6*x)"),
        ("x", "1e50*sin(1e-50*x)"),
        ("x", "log(exp(200*x) + 1)/200"),
        ("sin(x)", "sin(x + 1e-6)"),
        ("sin(u)", "u - u**3/6 + u**5/120 - u**7/5040 + u**9/362880"),
        ("1/sqrt(1 - u**2/100)", "1 + 0.005*u**2 + 0.0000375*u**4"),
        ("exp(u)", "(1 + u/1000000)**1000000"),
        ("s", "Abs(s)"),
        ("s + 1.99", "sqrt((s + 1.99)**2)"),
        ("x*y*z*u", "Min(x*y*z*u, 111)"),
        ("x*y", "Max(x*y, 1.02)"),
        ("x + y", "x + y + Max(0, 0.01 - Abs(z - 3))"),
        ("x", "x*(y + 1000.05)/y - 999.95*x/y"),
        ("x", "-x"),
        ("x", "3"),
        ("x", "sqrt(-x)"),
        ("x", "x + 1/exp(exp(exp(exp(exp(y)))))"),
        ("x", "x + zoo"),
    ],
)
def test_approximations_are_rejected(truth, found, tolerance):
    assert not judge(truth).is_strict_match(formula(found), tolerance)


@pytest.mark.parametrize("tolerance", [1e-4, 1e-2])
@pytest.mark.parametrize(
    ("truth", "found"),
    [
        ("x*y/3", "x*y*{}/3"),
        ("x + y/1000", "x + y*{}/1000"),
        ("x/(2*y + 3)", "{}*x/(2*y + 3)"),
        ("sqrt(2*x/pi)", "{}*sqrt(2*x/pi)"),
        ("x*exp(-y)", "x*exp(-y*{})"),
        ("x/sqrt(1 - u**2/9)", "x/sqrt(1 - {}*u**2/9)"),
        ("cos(x)", "sin(x + 1.5707963268*{})"),
    ],
)
def test_the_tolerance_is_sharp(truth, found, tolerance):
    for error, is_right in ((0.9, True), (-0.9, True), (1.1, False), (-1.1, False)):
        written = formula(found.format(1 + error * tolerance))
        assert judge(truth).is_strict_match(written, tolerance) == is_right


@pytest.mark.parametrize(
    ("found", "is_right"),
    [
        ("3*x*exp(-y)", True),
        ("x*exp(-y) + 2", True),
        ("x*exp(-1.004*y)", True),
        ("x*exp(-y) + 0.001*z", True),
        ("3*x*exp(-y) + 2", False),
        ("x*exp(-1.02*y)", False),
        ("x*exp(-y) + 0.02*z", False),
        ("x/cosh(y)", False),
        ("0", False),
    ],
)
def test_lenient_rule(found, is_right):
    assert judge("x*exp(-y)").is_lenient_match(formula(found)) == is_right


@pytest.mark.parametrize("text", ["__import__('os')", "x.real", "x +", "w", "sin(x, y)"])
def test_only_arithmetic_is_read(text):
    with pytest.raises(ValueError, match="cannot read"):
        exact_expression(text, "xy")
