"""Interval arithmetic: bounds on a tree's value and slopes that hold throughout a box of inputs.

Many boxes are worked on at once. The bounds may be loose, and tighten as a box shrinks. They are
NaN where the tree may be undefined or have a pole, and where no rule is known for an operator.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from dcsr.formulas.trees import Constant, Leaf, Nodes, fold
from dcsr.tables import operators as ops


class Interval(NamedTuple):
    low: Any
    high: Any


class Enclosure(NamedTuple):
    """`slope` has a row for each variable that is followed, or is None if all of them are 0."""

    value: Interval
    slope: Interval | None = None


_ONE = Interval(1.0, 1.0)


def enclosure(nodes: Nodes, leaves: Mapping[Leaf, Enclosure], is_finite: bool) -> Enclosure:
    """If the box `is_finite`, a part of the tree that may overflow counts as undefined."""
    is_sound: Any = True

    def terminal(node: Leaf | Constant) -> Enclosure:
        if isinstance(node, Leaf):
            return leaves[node]
        return Enclosure(Interval(np.float64(node.value), np.float64(node.value)))

    def combine(operator: ops.Operator, *arguments: Enclosure) -> Enclosure:
        nonlocal is_sound
        result = _applied(operator, *arguments)
        low, high = result.value
        is_sound = is_sound & (np.isfinite(high - low) if is_finite else low <= high)
        return result

    with np.errstate(all="ignore"):
        value, slope = fold(nodes, terminal, combine)
    return Enclosure(_where(is_sound, value), slope)


def _applied(operator: ops.Operator, a: Enclosure, b: Enclosure | None = None) -> Enclosure:
    if operator.definition is not None:
        return _UNKNOWN
    if b is not None:
        return _BINARY[operator.name](a, b) if operator.name in _BINARY else _UNKNOWN
    if operator.exponent is not None:
        return _raised(a, float(operator.exponent))
    if operator.name not in _UNARY:
        return _UNKNOWN
    bounds, derivative = _UNARY[operator.name]
    value = bounds(operator.function, a.value)
    return Enclosure(value, a.slope and _times(derivative(a.value, value), a.slope))


def _where(is_defined: Any, x: Interval) -> Interval:
    return Interval(np.where(is_defined, x.low, np.nan), np.where(is_defined, x.high, np.nan))


def _plus(x: Interval | None, y: Interval | None) -> Any:
    return Interval(x.low + y.low, x.high + y.high) if x and y else x or y


def _negated(x: Interval | None) -> Any:
    return x and Interval(-x.high, -x.low)


def _times(x: Interval, y: Interval | None) -> Any:
    """An infinite end is never reached, so its product with 0 is 0."""
    if y is None:
        return None
    products = np.array(np.broadcast_arrays(*(a * b for a in x for b in y)))
    if np.isnan(products).any():
        is_known = (x.low <= x.high) & (y.low <= y.high)
        products = np.where(np.isnan(products) & is_known, 0, products)
    return Interval(products.min(axis=0), products.max(axis=0))


def _rising(function: Callable[..., Any], x: Interval) -> Interval:
    return Interval(function(x.low), function(x.high))


def _falling(function: Callable[..., Any], x: Interval) -> Interval:
    return Interval(function(x.high), function(x.low))


def _size(x: Interval) -> Interval:
    return Interval(np.maximum(np.maximum(x.low, -x.high), 0), np.maximum(-x.low, x.high))


def _even(function: Callable[..., Any], x: Interval) -> Interval:
    return _rising(function, _size(x))


def _reaches(x: Interval, phase: float, period: float) -> Any:
    """Whether the interval holds the phase plus some multiple of the period."""
    return np.floor((x.high - phase) / period) >= np.ceil((x.low - phase) / period)


def _wave(function: Callable[..., Any], x: Interval) -> Interval:
    crest, ends = np.pi / 2 * (function is np.sin), (function(x.low), function(x.high))
    return Interval(
        np.where(_reaches(x, crest + np.pi, 2 * np.pi), -1, np.minimum(*ends)),
        np.where(_reaches(x, crest, 2 * np.pi), 1, np.maximum(*ends)),
    )


def _logarithm(function: Callable[..., Any], x: Interval) -> Interval:
    return _where(x.low > 0, _rising(function, x))


def _tangent(function: Callable[..., Any], x: Interval) -> Interval:
    return _where(~_reaches(x, np.pi / 2, np.pi), _rising(function, x))


def _power(x: Interval, exponent: float) -> Interval:
    """A negative power is infinite at 0, as the slope of a root is."""
    base = _size(x) if exponent % 2 == 0 else x
    # Adding 0 turns −0 into 0, whose negative powers have the other sign.
    return (_rising if exponent >= 0 else _falling)(lambda it: np.power(it + 0.0, exponent), base)


def _avoids_zero(x: Interval) -> Any:
    return (x.low > 0) | (x.high < 0)


def _raised(a: Enclosure, exponent: float) -> Enclosure:
    value = _power(a.value, exponent)
    value = _where(_avoids_zero(a.value), value) if exponent < 0 else value
    if a.slope is None:
        return Enclosure(value)
    derivative = _times(Interval(exponent, exponent), _power(a.value, exponent - 1))
    return Enclosure(value, _times(derivative, a.slope))


def _sum(a: Enclosure, b: Enclosure) -> Enclosure:
    return Enclosure(_plus(a.value, b.value), _plus(a.slope, b.slope))


def _opposite(a: Enclosure) -> Enclosure:
    return Enclosure(_negated(a.value), _negated(a.slope))


def _product(a: Enclosure, b: Enclosure) -> Enclosure:
    slope = _plus(_times(a.value, b.slope), _times(b.value, a.slope))
    return Enclosure(_times(a.value, b.value), slope)


def _quotient(a: Enclosure, b: Enclosure) -> Enclosure:
    inverse = _raised(Enclosure(b.value), -1).value
    value = _times(a.value, inverse)
    return Enclosure(value, _times(inverse, _plus(a.slope, _negated(_times(value, b.slope)))))


def _least(a: Enclosure, b: Enclosure) -> Enclosure:
    value = Interval(np.minimum(a.value.low, b.value.low), np.minimum(a.value.high, b.value.high))
    if not (a.slope or b.slope):
        return Enclosure(value)
    first, second = (each.slope or Interval(0.0, 0.0) for each in (a, b))
    cases = [a.value.high < b.value.low, b.value.high < a.value.low]
    low = np.where(cases[0], first.low, np.minimum(first.low, second.low))
    high = np.where(cases[0], first.high, np.maximum(first.high, second.high))
    slope = Interval(np.where(cases[1], second.low, low), np.where(cases[1], second.high, high))
    return Enclosure(value, slope)


def _sign(x: Interval, _: Interval) -> Interval:
    return Interval(np.where(x.low >= 0, 1, -1), np.where((x.high > 0) | (x.low >= 0), 1, -1))


def _jump(x: Interval, _: Interval) -> Interval:
    return Interval(np.float64(0), np.where(_avoids_zero(x), 0, np.inf))


def _one_less_square(x: Interval) -> Interval:
    return _plus(_ONE, _negated(_power(x, 2)))


def _gaussian(x: Interval, _: Interval) -> Interval:
    return _falling(lambda it: 2 / np.sqrt(np.pi) * np.exp(-it * it), _size(x))


_UNKNOWN = Enclosure(Interval(np.float64(np.nan), np.float64(np.nan)))
_BINARY: dict[str, Callable[[Enclosure, Enclosure], Enclosure]] = {
    "add": _sum,
    "sub": lambda a, b: _sum(a, _opposite(b)),
    "mul": _product,
    "div": _quotient,
    "min": _least,
    "max": lambda a, b: _opposite(_least(_opposite(a), _opposite(b))),
    "**": lambda a, b: _applied(ops.EXP, _product(b, _applied(ops.LOG, a))),
    "hypot": lambda a, b: _raised(_sum(_raised(a, 2), _raised(b, 2)), 0.5),
}
# How to bound each function, and its derivative from the bounds on its argument x and its value y.
_UNARY: dict[str, tuple[Callable[..., Interval], Callable[[Interval, Interval], Interval]]] = {
    "neg": (_falling, lambda x, y: _negated(_ONE)),
    "abs": (_even, _sign),
    "sin": (_wave, lambda x, y: _wave(np.cos, x)),
    "cos": (_wave, lambda x, y: _negated(_wave(np.sin, x))),
    "tan": (_tangent, lambda x, y: _plus(_ONE, _power(y, 2))),
    "exp": (_rising, lambda x, y: y),
    "log": (_logarithm, lambda x, y: _power(x, -1)),
    "log10": (_logarithm, lambda x, y: _falling(lambda it: 1 / (np.log(10) * it), x)),
    "cosh": (_even, lambda x, y: _rising(np.sinh, x)),
    "sinh": (_rising, lambda x, y: _even(np.cosh, x)),
    "tanh": (_rising, lambda x, y: _one_less_square(y)),
    "asin": (_rising, lambda x, y: _power(_one_less_square(x), -0.5)),
    "acos": (_falling, lambda x, y: _negated(_power(_one_less_square(x), -0.5))),
    "atan": (_rising, lambda x, y: _power(_plus(_ONE, _power(x, 2)), -1)),
    "erf": (_rising, _gaussian),
    "sign": (_rising, _jump),
    "step": (_rising, _jump),
}
