"""Users' own operators. One SymPy definition gives the values, the derivatives and every export."""

import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache, reduce
from typing import Any

import numpy as np
import sympy
from sympy.printing.cxx import CXX11CodePrinter
from sympy.printing.numpy import NumPyPrinter

from dcsr.formulas.latex import upright
from dcsr.tables.operators import Operator, UnitRule

ARGUMENTS = sympy.symbols("argument_0 argument_1", real=True)
# dcsr itself writes these into trees. A user's operator takes the place of any other built-in one
# of its name, so that a stored formula keeps its meaning when that name is later built in.
_RESERVED_NAMES = {
    *("add", "sub", "mul", "div", "neg", "pow"),
    *("sqrt", "square", "abs", "min", "max", "exp", "log"),
}
MAX_DEFINITION_DEPTH = 12
# What NumPy, C++ and numba all have. A stored definition can name nothing else.
_PARTS = {
    name: getattr(sympy, name)
    for name in (
        *("Add", "Mul", "Pow", "Abs", "Min", "Max", "exp", "log", "erf", "erfc"),
        *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
        *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    )
}
_FACTOR = r"([a-z])(?:\*\*\(?(-?\d+(?:\.\d+|/[1-9]\d*)?)\)?)?"


class _UserOperator(Operator):
    """It is pickled as its description, since no other process could look its name up."""

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_operator, (describe_operator(self),)


def define_operator(name: str, definition: Callable[..., Any], units: str) -> Operator:
    """A new operator of one or two arguments, from a SymPy function and its unit rule.

    In the rule, letters stand for any unit and 1 for a pure number:

    >>> hypot = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    >>> cube = define_operator("cube", lambda a: a**3, "u -> u**3")
    >>> erf = define_operator("erf", sympy.erf, "1 -> 1")
    """
    rule = _parse_rule(units)
    arguments = ARGUMENTS[: len(rule.powers)]
    try:
        expression = definition(*arguments)
    except TypeError as error:
        raise ValueError(
            f"operator {name!r} must take {len(arguments)} SymPy symbol(s), as {units!r} says, "
            f"and use SymPy's functions, not NumPy's: {error}"
        ) from error
    if not isinstance(expression, sympy.Expr) or expression.free_symbols != set(arguments):
        raise ValueError(f"operator {name!r} must return a SymPy expression of all its arguments")
    return restore_operator(_description(name, rule, expression))


def describe_operator(operator: Operator) -> dict[str, Any]:
    """The operator as plain data, for a formula's file."""
    return _description(operator.name, operator.rule, operator.definition)


def restore_operator(description: dict[str, Any]) -> Operator:
    name = description["name"]
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _RESERVED_NAMES:
        raise ValueError(f"{name!r} cannot name an operator; use a new name of letters and digits")
    rule = UnitRule(description["takes"], tuple(map(float, description["powers"])))
    if rule.takes not in ("any", "same", "dimensionless") or len(rule.powers) not in (1, 2):
        raise ValueError(f"operator {name!r} has no valid unit rule")
    expression = _decode(description["definition"], MAX_DEFINITION_DEPTH)
    arguments = ARGUMENTS[: len(rule.powers)]
    if expression.free_symbols != set(arguments):
        raise ValueError(f"operator {name!r} does not use the arguments that its unit rule names")
    function = sympy.lambdify(arguments, expression, modules=["scipy", "numpy"])
    _check_rule(name, rule, function)
    python, cpp = (_template(printer.doprint(expression)) for printer in (_NumPy(), _Cpp()))
    listed = ", ".join(["{0}", "{1}"][: len(arguments)])
    command = upright(name).replace("{", "{{").replace("}", "}}")
    return _UserOperator(
        name,
        rule,
        function,
        python=python,
        cpp=cpp,
        latex=rf"{command}\left({listed}\right)",
        sympy=lambda _, *given: expression.xreplace(dict(zip(arguments, given, strict=True))),
        definition=expression,
    )


@cache
def c_function(operator: Operator, by: int | None) -> Any:
    """The value, or its derivative `by` an argument, as a C function of two doubles."""
    # Imported here so that `dcsr export` need not wait for numba.
    import numba

    expression = operator.definition
    if by is not None:
        expression = expression.diff(ARGUMENTS[by]).rewrite(sympy.Piecewise)
        if expression.has(sympy.Derivative, sympy.re, sympy.im, sympy.arg):
            raise ValueError(
                f"SymPy finds no real derivative of {operator.name!r}, and a search needs one; "
                "write Abs(f) as sqrt(f**2)"
            )
    # Python's own min and max would drop a NaN, which the exports keep.
    expression = expression.replace(sympy.Min, lambda *it: reduce(sympy.Function("minimum"), it))
    expression = expression.replace(sympy.Max, lambda *it: reduce(sympy.Function("maximum"), it))
    modules = [{"minimum": np.minimum, "maximum": np.maximum}, "math"]
    function = sympy.lambdify(ARGUMENTS, expression, modules=modules)
    return numba.cfunc("float64(float64, float64)", error_model="numpy")(function)


def _description(name: str, rule: UnitRule, expression: sympy.Expr) -> dict[str, Any]:
    encoded = _encode(expression)
    return {"name": name, "takes": rule.takes, "powers": list(rule.powers), "definition": encoded}


def _encode(expression: sympy.Expr) -> Any:
    if expression.is_Symbol:
        return str(expression)
    if expression.is_number:
        return float(expression)
    kind = type(expression).__name__
    if kind not in _PARTS:
        raise ValueError(f"an operator cannot use {kind}; it may use {', '.join(_PARTS)}")
    return [kind, *map(_encode, expression.args)]


def _decode(encoded: Any, depth: int) -> sympy.Expr:
    if depth == 0:
        raise ValueError(f"an operator's definition nests deeper than {MAX_DEFINITION_DEPTH}")
    if isinstance(encoded, str):
        return {str(argument): argument for argument in ARGUMENTS}[encoded]
    if isinstance(encoded, list):
        parts = [_decode(part, depth - 1) for part in encoded[1:]]
        if all(part.is_number for part in parts):
            raise ValueError("an operator's definition holds a function of numbers alone")
        return _PARTS[encoded[0]](*parts)
    halves = 2 * float(encoded)
    is_simple = halves.is_integer() and abs(halves) < 100
    return sympy.Rational(int(halves), 2) if is_simple else sympy.Float(encoded, 17)


def _parse_rule(text: str) -> UnitRule:
    match = re.fullmatch(
        rf"([a-z1])(?:,([a-z1]))?->((?:1|{_FACTOR})(?:[*/]{_FACTOR})*)", text.replace(" ", "")
    )
    takes = [letter for letter in match.groups()[:2] if letter] if match else []
    factors = re.findall(rf"(/?){_FACTOR}", match[3]) if match else []
    is_mixed = "1" in takes and set(takes) != {"1"}
    if not match or is_mixed or any(letter not in takes for _, letter, _ in factors):
        raise ValueError(
            f"cannot read the unit rule {text!r}; write it like "
            "'1 -> 1', 'u -> u**3', 'u, u -> u', 'u, u -> 1' or 'u, v -> u/v'"
        )
    powers = [0.0] * len(takes)
    for slash, letter, exponent in factors:
        powers[takes.index(letter)] += float(Fraction(exponent or 1)) * (-1 if slash else 1)
    if "1" in takes:
        return UnitRule("dimensionless", tuple(powers))
    return UnitRule("any" if len(set(takes)) == len(takes) else "same", tuple(powers))


def _check_rule(name: str, rule: UnitRule, function: Callable[..., Any]) -> None:
    """A rule is true if a change of units changes the value as the rule says."""
    if rule.takes == "dimensionless":
        return
    values = np.random.default_rng(0).uniform(-2, 2, (len(rule.powers), 64))
    scales = np.array([3.0, 3.0 if rule.takes == "same" else 0.2])[: len(rule.powers)]
    with np.errstate(all="ignore"):
        expected = function(*values) * np.prod(scales ** np.array(rule.powers))
        found = function(*(values * scales[:, None]))
    if not np.allclose(found, expected, rtol=1e-9, equal_nan=True):
        raise ValueError(
            f"operator {name!r} does not scale with its arguments as its unit rule says"
        )


class _NumPy(NumPyPrinter):
    def _print_erf(self, expression: sympy.Expr) -> str:
        return f"np.vectorize(math.{type(expression).__name__})({self._print(expression.args[0])})"

    _print_erfc = _print_erf


class _Cpp(CXX11CodePrinter):
    def _print_Integer(self, expression: sympy.Integer) -> str:
        # std::min and std::max refuse an int beside a double.
        return repr(float(expression))


def _template(code: str) -> str:
    return "(" + re.sub(r"argument_(\d)", r"({\1})", code.replace("numpy.", "np.")) + ")"
