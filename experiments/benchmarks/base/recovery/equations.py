"""A known equation, with the units and ranges of its variables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import sympy

from dcsr.formulas.symbolic import applied
from dcsr.tables import operators as ops
from dcsr.tables import syntax
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.recovery.programs import Program

# Published tables of equations have other names for some functions.
_OTHER_NAMES = {"ln": "log", "arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_FUNCTIONS = {(name, each.arity): each for name, each in ops.FUNCTIONS.items()} | {
    (other, 1): ops.FUNCTIONS[name] for other, name in _OTHER_NAMES.items()
}
# An equation may hold these too, though a formula has to spell them otherwise.
_ONLY_IN_SYMPY = ("asinh", "acosh", "atanh", "erfc")
_MOST_DRAWS = 1000


@dataclass(frozen=True)
class Variable:
    """Drawn uniformly, in its logarithm if it `spans_decades`; fixed if `low` equals `high`.

    One that `is_signed` has either sign, and that range in size.
    """

    unit: str
    low: float
    high: float
    spans_decades: bool = False
    is_signed: bool = False
    is_whole: bool = False

    def at(self, fractions: Floats) -> Floats:
        if self.is_signed:
            sizes = replace(self, is_signed=False).at(abs(2 * fractions - 1))
            return np.copysign(sizes, fractions - 0.5)
        if self.spans_decades:
            return self.low * (self.high / self.low) ** fractions
        values = self.low + (self.high - self.low) * fractions
        return values.round() if self.is_whole else values


@dataclass(frozen=True)
class Equation:
    """`variables` become columns; `constants` are declared to the search by name.

    Its domain is where the variables' ranges give it a real value whose size is within `sizes`.
    With the `unit` None, the search is told no units.
    """

    name: str
    text: str
    unit: str | None
    variables: Mapping[str, Variable]
    constants: Mapping[str, Variable] = field(default_factory=dict)
    # It holds a number with a unit, which the search is told to fit.
    needs_scale: bool = False
    sizes: tuple[float, float] = (0.0, np.finfo(float).max)

    @property
    def symbols(self) -> dict[str, Variable]:
        return {**self.variables, **self.constants}

    @cached_property
    def truth(self) -> sympy.Expr:
        return exact_expression(self.text, self.symbols)

    def points(self, draw: Callable[[], Floats]) -> dict[str, Floats]:
        """A column for each symbol; `draw` gives positions within a range, from 0 to 1.

        Points outside the domain are drawn again.
        """
        program, (least, most) = Program(self.truth, is_exact=True), self.sizes
        kept = np.empty((len(self.symbols), 0))
        for _ in range(_MOST_DRAWS):
            drawn = np.array([variable.at(draw()) for variable in self.symbols.values()])
            size = abs(program(dict(zip(self.symbols, drawn, strict=True))))
            kept = np.hstack([kept, drawn[:, (least <= size) & (size <= most)]])
            if kept.shape[1] >= len(size):
                return dict(zip(self.symbols, kept[:, : len(size)], strict=True))
        raise ValueError(f"the equation {self.name!r} has no real value in most of its ranges")

    def uniform_points(self, count: int, rng: np.random.Generator) -> dict[str, Floats]:
        return self.points(lambda: rng.random(count))


def exact_expression(text: str, names: Collection[str]) -> sympy.Expr:
    """Read arithmetic without running it. Unlike `Formula.parse`, it keeps 1/3 and π exact."""

    def build(step: syntax.Step, *arguments: sympy.Expr) -> sympy.Expr:
        match step.kind, step.text, step.arity:
            case "number", digits, _ if not step.unit:
                return sympy.pi if digits == "pi" else sympy.Rational(digits)
            case "name", name, _ if name in names:
                return sympy.Symbol(name)
            case "sign", "-", 1:
                return -arguments[0]
            case "sign", "**", _:
                return arguments[0] ** arguments[1]
            case "sign", sign, _ if sign in ops.INFIX:
                return applied(ops.INFIX[sign], *arguments)
            case "call", name, 1 if name in _ONLY_IN_SYMPY:
                return getattr(sympy, name)(*arguments)
            case "call", _, _:
                return applied(syntax.function_of(step, _FUNCTIONS), *arguments)
        raise ValueError(f"{step.place} is no variable or arithmetic")

    is_variable = set(names).__contains__
    try:
        return syntax.read(text, build, is_variable, is_variable)
    except ValueError as error:
        raise ValueError(f"cannot read the equation {text!r}: {error}") from None
