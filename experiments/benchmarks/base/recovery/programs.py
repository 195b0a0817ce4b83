"""A SymPy expression as steps that run in double precision or in 100 digits, constants apart."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import mpmath
import numpy as np
import sympy
from numpy.typing import NDArray
from scipy import special

Values = NDArray[Any]

DIGITS = 100
_CONTEXT = mpmath.MPContext()
_CONTEXT.dps = DIGITS
_FOLDS = {"Add": np.add, "Mul": np.multiply, "Min": np.minimum, "Max": np.maximum}
# These change their form where their first argument passes 0.
SWITCHES = ("Abs", "sign", "Heaviside")
# With a larger argument, mpmath may take for ever over a tower of exponentials.
_LARGEST_ARGUMENT = 1e9
# An exponent such as 3/2 is part of a formula's shape; one such as 1.49 is a constant.
_PLAIN_DENOMINATOR = 12

precise = np.frompyfunc(_CONTEXT.mpf, 1, 1)


class Step(NamedTuple):
    """`kind` is a SymPy class, or "symbol", "number" or "constant" with a `payload`."""

    kind: str
    arguments: tuple[int, ...] = ()
    payload: Any = None

    @property
    def is_function(self) -> bool:
        return bool(self.arguments) and self.kind not in (*_FOLDS, "Pow", *SWITCHES)


class Program:
    """`constants` are the numbers that may be adjusted, one for each place where one stands.

    In a program that `is_exact` no written number is adjustable. Its constants are factors of 1,
    on the whole, on each term of a sum and on each function's argument.
    """

    def __init__(self, expression: sympy.Expr, is_exact: bool = False) -> None:
        self.steps: list[Step] = []
        self.constants: list[float] = []
        self._is_exact = is_exact
        self._add_part(expression)

    def extend(self, kind: str, constant: float) -> int:
        """Add a constant to the result, or multiply it by one."""
        return self._append(Step(kind, (len(self.steps) - 1, self._add_constant(constant))))

    def __call__(self, points: Mapping[str, Values], constants: Values | None = None) -> Values:
        return self.trace(points, constants)[-1]

    def trace(self, points: Mapping[str, Values], constants: Values | None = None) -> list[Values]:
        """Every step's values, as precise as the points. NaN stands for what is not real."""
        first = next(iter(points.values()))
        is_precise = first.dtype == object
        numbers = np.array(self.constants) if constants is None else constants
        numbers = precise(numbers) if is_precise else numbers.astype(float)
        values: list[Values] = []
        with np.errstate(all="ignore"):
            for kind, arguments, payload in self.steps:
                if kind == "symbol":
                    result = points[payload]
                elif kind == "constant":
                    result = np.full(len(first), numbers[payload], first.dtype)
                elif kind == "number":
                    result = np.full(len(first), payload, first.dtype)
                else:
                    result = _apply(kind, [values[index] for index in arguments], is_precise)
                values.append(result)
        return values

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _add_constant(self, value: float) -> int:
        self.constants.append(value)
        return self._append(Step("constant", payload=len(self.constants) - 1))

    def _add_part(self, expression: sympy.Expr) -> int:
        index = self._add(expression)
        return self.extend("Mul", 1.0) if self._is_exact else index

    def _add(self, expression: sympy.Expr, is_exponent: bool = False) -> int:
        if expression.is_Symbol:
            return self._append(Step("symbol", payload=expression.name))
        if expression.is_number:
            return self._add_number(expression, is_exponent)
        if expression.is_Pow:
            arguments = [self._add(expression.base), self._add(expression.exp, is_exponent=True)]
        elif expression.is_Mul:
            # SymPy leaves 0.5*sqrt(2) as two numbers.
            numbers, others = sympy.sift(expression.args, lambda each: each.is_number, binary=True)
            factors = [sympy.Mul(*numbers), *others] if numbers else others
            arguments = [self._add(factor) for factor in factors]
        else:
            arguments = [self._add_part(argument) for argument in expression.args]
        return self._append(Step(type(expression).__name__, tuple(arguments)))

    def _add_number(self, number: sympy.Expr, is_exponent: bool) -> int:
        value = number.evalf(DIGITS)
        if not value.is_real:
            return self._append(Step("number", payload=_CONTEXT.nan))
        is_plain = is_exponent and number.is_Rational and number.q <= _PLAIN_DENOMINATOR
        if self._is_exact or is_plain or number in (0, 1, -1):
            return self._append(Step("number", payload=_CONTEXT.mpf(value)))
        return self._add_constant(float(value))


def _apply(kind: str, arguments: Sequence[Values], is_precise: bool) -> Values:
    if kind in _FOLDS:
        return reduce(_FOLDS[kind], arguments)
    if kind == "Abs":
        return np.abs(arguments[0])
    if kind == "Heaviside":
        return np.where(
            arguments[0] == 0, arguments[1], (1 + _apply("sign", arguments[:1], is_precise)) / 2
        )
    if kind == "cot" and not is_precise:
        # SymPy writes tan(π/2 − x) so.
        return 1 / np.tan(arguments[0])
    name = "power" if kind == "Pow" else kind
    if not is_precise:
        return getattr(np if hasattr(np, name) else special, name)(*arguments)
    return np.frompyfunc(_real(name), len(arguments), 1)(*arguments)


def _real(name: str) -> Callable[..., Any]:
    function = getattr(_CONTEXT, name)

    def real(*arguments: Any) -> Any:
        if (
            name not in ("log", "atan", "atan2", "sign")
            and not abs(arguments[-1]) < _LARGEST_ARGUMENT
        ):
            return _CONTEXT.nan
        try:
            result = function(*arguments)
        except ZeroDivisionError:
            return _CONTEXT.nan
        return result if isinstance(result, _CONTEXT.mpf) else _CONTEXT.nan

    return real
