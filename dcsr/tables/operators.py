"""The built-in operators: what each computes, its unit rule and its spelling in code."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Literal

import numpy as np

from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.units import as_fraction


@dataclass(frozen=True)
class UnitRule:
    """Which dimensions an operator takes; it gives the product of their `powers`."""

    takes: Literal["any", "same", "dimensionless"]
    powers: tuple[float, ...]

    def result(self, arguments: Sequence[Dimension]) -> Dimension | None:
        """None if the operator cannot take these."""
        if self.takes != "any":
            required = arguments[0] if self.takes == "same" else DIMENSIONLESS
            if any(argument is not required for argument in arguments):
                return None
        dimension = DIMENSIONLESS
        for argument, exponent in zip(arguments, self.powers, strict=True):
            dimension *= argument**exponent
        return dimension


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """`python` and `cpp` are format strings. `definition` is a user's operator in SymPy."""

    name: str
    rule: UnitRule
    function: Callable[..., Any]
    python: str
    cpp: str
    exponent: Fraction | None = None
    definition: Any = None

    @property
    def arity(self) -> int:
        return len(self.rule.powers)

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return (power, (self.exponent,)) if self.name == "pow" else (built_in, (self.name,))


def _infix(name: str, sign: str, rule: UnitRule, function: Callable[..., Any]) -> Operator:
    return Operator(name, rule, function, sign, sign)


def _function(name: str, rule: UnitRule) -> Operator:
    return Operator(name, rule, getattr(np, name), f"np.{name}({{0}})", f"std::{name}({{0}})")


@cache
def power(exponent: float | Fraction) -> Operator:
    """Raising to a fixed power."""
    if exponent in (2, 0.5):
        return SQUARE if exponent == 2 else SQRT
    if not isinstance(exponent, Fraction):
        simple = as_fraction(exponent)
        return power(simple if float(simple) == exponent else Fraction(exponent))
    value = float(exponent)
    return Operator(
        "pow",
        UnitRule("any", (value,)),
        lambda base: np.power(base, value),
        f"np.power({{0}}, {value!r})",
        f"std::pow({{0}}, {value!r})",
        exponent,
    )


_ALIKE = UnitRule("same", (1, 0))
_PURE = UnitRule("dimensionless", (0,))

ADD = _infix("add", " + ", _ALIKE, np.add)
SUB = _infix("sub", " - ", _ALIKE, np.subtract)
MUL = _infix("mul", "*", UnitRule("any", (1, 1)), np.multiply)
DIV = _infix("div", "/", UnitRule("any", (1, -1)), np.divide)
NEG = _infix("neg", "-", UnitRule("any", (1,)), np.negative)
MIN = Operator("min", _ALIKE, np.minimum, "np.minimum({0}, {1})", "lesser({0}, {1})")
MAX = Operator("max", _ALIKE, np.maximum, "np.maximum({0}, {1})", "greater({0}, {1})")
SQUARE = Operator(
    "square", UnitRule("any", (2,)), np.square, "np.square({0})", "std::pow({0}, 2)", Fraction(2)
)
SQRT = Operator(
    "sqrt", UnitRule("any", (0.5,)), np.sqrt, "np.sqrt({0})", "std::sqrt({0})", Fraction(1, 2)
)
ABS = _function("abs", UnitRule("any", (1,)))
SIN, COS, EXP, LOG, COSH, TANH = (
    _function(name, _PURE) for name in ("sin", "cos", "exp", "log", "cosh", "tanh")
)
ASIN, ACOS, ATAN = (_function(name, _PURE) for name in ("asin", "acos", "atan"))
INVERSE_CIRCULAR = ASIN, ACOS, ATAN

FUNCTIONS = {
    operator.name: operator
    for operator in (SQRT, SQUARE, ABS, MIN, MAX, SIN, COS, EXP, LOG, COSH, TANH, *INVERSE_CIRCULAR)
}
BUILT_IN = {operator.name: operator for operator in (ADD, SUB, MUL, DIV, NEG)} | FUNCTIONS
_SIGNS = {"+": ADD, "-": SUB, "−": SUB, "*": MUL, "×": MUL, "/": DIV, "÷": DIV}
DEFAULT_OPERATORS = ("+", "-", "*", "/", *FUNCTIONS)


def built_in(name: str) -> Operator:
    operator = _SIGNS.get(name) or BUILT_IN.get(name)
    if operator is None:
        raise ValueError(f"unknown operator {name!r}; choose from {' '.join(DEFAULT_OPERATORS)}")
    return operator


def operator_set(chosen: str | Iterable[str | Operator] | None) -> tuple[Operator, ...]:
    """Operators from their names or signs, given as a list or as text such as "+ - * sqrt"."""
    if chosen is None:
        chosen = DEFAULT_OPERATORS
    if isinstance(chosen, str):
        chosen = chosen.replace(",", " ").split()
    operators = [each if isinstance(each, Operator) else built_in(each) for each in chosen]
    if not operators:
        raise ValueError("the operator set is empty")
    own_names = {each.name for each in operators if each.definition is not None}
    replaced = [each for each in INVERSE_CIRCULAR if each.name in own_names]
    return tuple(each for each in dict.fromkeys(operators) if each not in replaced)
