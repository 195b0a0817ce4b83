"""A known equation, with the units and ranges of its variables."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from dcsr.tables.arrays import Floats

_SIGNS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_FUNCTIONS = {
    **{
        name: getattr(sympy, name)
        for name in ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    **{"ln": sympy.log, "arcsin": sympy.asin, "arccos": sympy.acos, "arctan": sympy.atan},
}


@dataclass(frozen=True)
class Variable:
    """Drawn uniformly, in its logarithm if it `spans_decades`; fixed if `low` equals `high`."""

    unit: str
    low: float
    high: float
    spans_decades: bool = False

    def at(self, fractions: Floats) -> Floats:
        if self.spans_decades:
            return self.low * (self.high / self.low) ** fractions
        return self.low + (self.high - self.low) * fractions


@dataclass(frozen=True)
class Equation:
    """`variables` become columns; `constants` are declared to the search by name."""

    name: str
    text: str
    unit: str
    variables: Mapping[str, Variable]
    constants: Mapping[str, Variable] = field(default_factory=dict)

    @property
    def symbols(self) -> dict[str, Variable]:
        return {**self.variables, **self.constants}

    @cached_property
    def truth(self) -> sympy.Expr:
        return exact_expression(self.text, self.symbols)

    def points(self, draw: Callable[[], Floats]) -> dict[str, Floats]:
        """A column for each symbol; `draw` gives positions within a range, from 0 to 1."""
        return {name: variable.at(draw()) for name, variable in self.symbols.items()}

    def uniform_points(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.points(lambda: rng.random(count))


def exact_expression(text: str, names: Collection[str]) -> sympy.Expr:
    """Read arithmetic without running it. Unlike `Formula.parse`, it keeps 1/3 and π exact."""

    def read(node: ast.expr) -> sympy.Expr:
        match node:
            case ast.Constant(value=int() | float() as number):
                return sympy.Rational(str(number))
            case ast.Name(id=name) if name in names:
                return sympy.Symbol(name)
            case ast.Name(id="pi"):
                return sympy.pi
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -read(operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _SIGNS:
                return _SIGNS[type(sign)](read(left), read(right))
            case ast.Call(func=ast.Name(id=name), args=[argument]) if name in _FUNCTIONS:
                return _FUNCTIONS[name](read(argument))
        raise ValueError(f"cannot read {ast.unparse(node)!r} in the equation {text!r}")

    try:
        return read(ast.parse(text, mode="eval").body)
    except SyntaxError as error:
        raise ValueError(f"cannot read the equation {text!r}: {error.msg}") from None
