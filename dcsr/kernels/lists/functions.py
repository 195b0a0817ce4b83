"""The functions that sums need most, in forms that vectorise in float64 too.

As in `dcsr.kernels.elementary`, each is a truncated series after range reduction, good to a few
units in the last place.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types
from numpy.polynomial import Chebyshev, Polynomial

from dcsr.kernels import elementary
from dcsr.kernels.compiling import inlined, reinterpret, typed_as

F = np.float32
# Beyond this, `sin` and `cos` lose digits in float64, and the C library's must take their place.
LARGEST_ANGLE = 1e5
# Adding this leaves a number's nearest integer in the lowest bits.
_ROUNDER = float(3 << 51)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
# ln 2 and π/2 in parts. The leading ones have few bits, so that their whole multiples are exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)


def _economised(series: list[float], low: float, high: float, terms: int) -> tuple[float, ...]:
    """A few terms that match a long series within a range, from the highest power down."""
    chebyshev = Polynomial(series).convert(domain=(low, high), kind=Chebyshev)
    return tuple(chebyshev.truncate(terms).convert(kind=Polynomial).coef[::-1].tolist())


# The functions' leading terms stay as they are, so that 2⁰ and cos 0 are exactly 1.
_TWO_TO_THE = [math.log(2) ** k / math.factorial(k) for k in range(1, 20)]
_EXP2 = (*_economised(_TWO_TO_THE, -0.5, 0.5, 10), 1.0)
_SINGLE_EXP2 = tuple(map(F, (*_economised(_TWO_TO_THE, -0.5, 0.5, 5), 1.0)))
# The rest are series in the square of the argument.
_LOG = (*_economised([2 / k for k in range(3, 40, 2)], 0, 0.0295, 6), 2.0)
_ATAN = (*_economised([(-1) ** (k // 2) / k for k in range(3, 50, 2)], 0, 0.1716, 10), 1.0)
# Sine and cosine, up to π/4 and up to π/2.
_SIN, _COS, _WIDE_SIN, _WIDE_COS = (
    (*_economised([(-1) ** (k // 2) / math.factorial(k) for k in powers], 0, high, terms), 1.0)
    for high, terms in ((0.617, 6), (2.468, 8))
    for powers in (range(3, 30, 2), range(2, 30, 2))
)


def _in_float64(single: Any) -> Callable[[Any], Any]:
    """A function that is `single` in float32, and the decorated one in float64."""

    def choose_by_type(double: Any) -> Any:
        def function(*arguments: Any) -> Any:
            raise NotImplementedError("it exists only in compiled code")

        compiled = inlined(double)

        @typed_as(function)
        def implementation(*arguments: Any) -> Any:
            chosen = single if arguments[0] == types.float32 else compiled
            return lambda *arguments: chosen(*arguments)

        return function

    return choose_by_type


@inlined
def _series(x: Any, coefficients: Any) -> Any:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value


@inlined
def _bits(x: float) -> Any:
    return np.float64(x).view(np.int64)


@inlined
def _number(bits: int) -> Any:
    return np.int64(bits).view(np.float64)


@_in_float64(elementary.exp)
def exp(x: Any) -> Any:
    bounded = -750.0 if x < -750.0 else (710.0 if x > 710.0 else x)
    twos = np.rint(bounded * (1 / math.log(2)))
    r = bounded - twos * _LN2[0] - twos * _LN2[1]
    # With the power of two in halves, the result overflows and underflows as it should.
    whole = _bits(twos + _ROUNDER) - _bits(_ROUNDER)
    half = whole >> 1
    value = _series(r * (1 / math.log(2)), _EXP2)
    return value * _number((half + 1023) << 52) * _number((whole - half + 1023) << 52)


@inlined
def _single_power(logarithm: Any, exponent: Any) -> Any:
    """Unlike the float32 `exp`, it gives exactly 0 for a base of 0."""
    x = logarithm * (exponent * F(1 / math.log(2)))
    x = F(-127) if x < F(-127) else x
    x = F(128) if x > F(128) else x
    twos = np.rint(x)
    scale = reinterpret(np.int32(reinterpret(twos + F((3 << 22) + 127)) << 23))
    return _series(x - twos, _SINGLE_EXP2) * scale


@_in_float64(_single_power)
def power_from_log(logarithm: Any, exponent: Any) -> Any:
    """It saves time over `exp` by giving 0 in the place of subnormal numbers."""
    x = logarithm * (exponent * (1 / math.log(2)))
    x = -1023.0 if x < -1023.0 else x
    x = 1024.0 if x > 1024.0 else x
    twos = np.rint(x)
    return _series(x - twos, _EXP2) * _number(_bits(twos + (_ROUNDER + 1023)) << 52)


@_in_float64(elementary.tanh)
def tanh(x: Any) -> Any:
    """It is formed from exp(2|x|) − 1, whose series keeps every digit of a small x."""
    scaled = (20.0 if abs(x) > 20.0 else abs(x)) * (2 / math.log(2))
    twos = np.rint(scaled)
    r, scale = scaled - twos, _number(_bits(twos + (_ROUNDER + 1023)) << 52)
    rise = scale * r * _series(r, _EXP2[:-1]) + (scale - 1)
    return math.copysign(rise / (rise + 2), x)


@_in_float64(elementary.log)
def log(x: Any) -> Any:
    is_subnormal = x < 2.0**-1022
    bits = _bits(x * 2.0**54 if is_subnormal else x)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = _number(bits - (twos << 52))
    s = (mantissa - 1) / (mantissa + 1)
    whole = _number(twos + _bits(_ROUNDER)) - (_ROUNDER + 54 if is_subnormal else _ROUNDER)
    value = s * _series(s * s, _LOG) + whole * math.log(2)
    return -np.inf if x == 0 else (value if x < np.inf else x)


@inlined
def _less_quarter_turns(x: Any, quarters: Any) -> Any:
    return x - quarters * _HALF_PI[0] - quarters * _HALF_PI[1] - quarters * _HALF_PI[2]


@inlined
def _sine(x: Any, quarters_ahead: int) -> Any:
    quarters = np.rint(x * (2 / math.pi))
    r = _less_quarter_turns(x, quarters)
    quadrant = _bits(quarters + _ROUNDER) + quarters_ahead
    odd, even = r * _series(r * r, _SIN), _series(r * r, _COS)
    value = even if quadrant & 1 else odd
    return -value if quadrant & 2 else value


@_in_float64(elementary.sin)
def sin(x: Any) -> Any:
    return _sine(x, 0)


@_in_float64(elementary.cos)
def cos(x: Any) -> Any:
    return _sine(x, 1)


@inlined
def _within_half_turn(x: Any) -> Any:
    """The angle between ±π/2 whose sine and cosine are those of x, and their sign as a bit."""
    halves = np.rint(x * (1 / math.pi))
    return _less_quarter_turns(x, halves + halves), _bits(halves + _ROUNDER) << 63


@_in_float64(elementary.sin)
def axis_sin(x: Any) -> Any:
    """It needs one series and not two, but may exceed 1 in the last place."""
    r, sign = _within_half_turn(x)
    return _number(_bits(r * _series(r * r, _WIDE_SIN)) ^ sign)


@_in_float64(elementary.cos)
def axis_cos(x: Any) -> Any:
    """Its error is small beside 1, but not beside its value near a zero."""
    r, sign = _within_half_turn(x)
    return _number(_bits(_series(r * r, _WIDE_COS)) ^ sign)


@inlined
def axis_atan2(y: Any, x: Any) -> Any:
    """It is `atan2` for finite arguments, without regard to the sign of a zero."""
    is_steep = abs(y) > abs(x)
    small, large = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
    is_far = small > math.tan(math.pi / 8) * large
    above, below = (small - large, small + large) if is_far else (small, large)
    r = above / (below if below != 0 else 1.0)
    angle = r * _series(r * r, _ATAN) + (math.pi / 4 if is_far else 0.0)
    angle = math.pi / 2 - angle if is_steep else angle
    angle = math.pi - angle if x < 0 else angle
    return -angle if y < 0 else angle


@inlined
def wrap(angle: Any) -> Any:
    turn = type(angle)(2 * math.pi)
    return angle - turn * np.rint(angle / turn)


# Those that the instructions' expressions may call.
CALLABLE = {
    "exp": exp, "log": log, "sin": sin, "cos": cos, "tanh": tanh, "power_from_log": power_from_log,
    "axis_sin": axis_sin, "axis_cos": axis_cos, "axis_atan2": axis_atan2, "wrap": wrap,
}  # fmt: skip
