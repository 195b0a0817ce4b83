"""Elementary functions that vectorise in float32, where a call to the C library would not.

Each is a truncated series after range reduction, good to a few units in the last place. In
float64 they are the C library's.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from dcsr.kernels.compiling import inlined, reinterpret, typed_as

F = np.float32
# Leading parts with few bits, so that their whole multiples are exact.
_LN2_HIGH, _PI_HIGH = 355 / 512, 201 / 64
_PI_MIDDLE = float(F(math.pi - _PI_HIGH))
_PI_LOW = math.pi - _PI_HIGH - _PI_MIDDLE
_ROOT_HALF_BITS = int(F(math.sqrt(0.5)).view(np.int32))
# Beyond this, float32 keeps too little of an angle's phase for its sine to mean anything.
_LARGEST_ANGLE = 1e5


def _in_float32(exact: Any) -> Callable[[Any], Any]:
    def choose_by_type(fast: Any) -> Any:
        def function(x: Any) -> Any:
            return exact(x)

        compiled = inlined(fast)

        @typed_as(function)
        def implementation(x: Any) -> Any:
            return (lambda x: compiled(x)) if x == types.float32 else (lambda x: exact(x))

        return function

    return choose_by_type


@_in_float32(np.exp)
def exp(x: Any) -> Any:
    bounded = F(-87) if x < F(-87) else (F(88) if x > F(88) else x)
    twos = np.rint(bounded * F(1 / math.log(2)))
    r = bounded - twos * F(_LN2_HIGH) - twos * F(math.log(2) - _LN2_HIGH)
    series = F(1 / 24) + r * (F(1 / 120) + r * F(1 / 720))
    series = F(1) + r * (F(1) + r * (F(1 / 2) + r * (F(1 / 6) + r * series)))
    value = series * reinterpret(np.int32((_low_bits(twos) + 127) << 23))
    return F(np.inf) if x > F(88) else value


@inlined
def _low_bits(whole: Any) -> Any:
    """A whole number's lowest 22 bits. A cast would be undefined for NaN."""
    return reinterpret(whole + F(3 << 22))


@_in_float32(np.log)
def log(x: Any) -> Any:
    bits = reinterpret(x)
    twos = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = reinterpret(np.int32(bits - (twos << 23)))
    s = (mantissa - F(1)) / (mantissa + F(1))
    q = s * s
    series = F(2) + q * (F(2 / 3) + q * (F(2 / 5) + q * F(2 / 7)))
    value = s * series + F(twos) * F(math.log(2))
    return F(-np.inf) if x == F(0) else (value if x < F(np.inf) else x)


@inlined
def _sine_near(x: Any, half_turns: Any, parity: Any) -> Any:
    r = x - half_turns * F(_PI_HIGH) - half_turns * F(_PI_MIDDLE) - half_turns * F(_PI_LOW)
    q = r * r
    series = F(-1 / 5040) + q * (F(1 / 362880) + q * F(-1 / 39916800))
    value = r + r * q * (F(-1 / 6) + q * (F(1 / 120) + q * series))
    signed = reinterpret(np.int32(reinterpret(value) ^ (_low_bits(parity) << 31)))
    return signed if abs(x) < F(_LARGEST_ANGLE) else F(np.nan)


@_in_float32(np.sin)
def sin(x: Any) -> Any:
    half_turns = np.rint(x * F(1 / math.pi))
    return _sine_near(x, half_turns, half_turns)


@_in_float32(np.cos)
def cos(x: Any) -> Any:
    half_turns = np.rint(x * F(1 / math.pi) + F(0.5))
    return _sine_near(x, half_turns - F(0.5), half_turns)


@_in_float32(np.tanh)
def tanh(x: Any) -> Any:
    q = x * x
    near_zero = x + x * q * (F(-1 / 3) + q * (F(2 / 15) + q * F(-17 / 315)))
    elsewhere = F(1) - F(2) / (exp(x + x) + F(1))
    return near_zero if q < F(0.04) else elsewhere


@_in_float32(np.cosh)
def cosh(x: Any) -> Any:
    rising = exp(abs(x))
    return F(0.5) * (rising + F(1) / rising)


@_in_float32(np.sinh)
def sinh(x: Any) -> Any:
    return tanh(x) * cosh(x)


@_in_float32(math.erf)
def erf(x: Any) -> Any:
    q = x * x
    series = F(1 / 10) + q * (F(-1 / 42) + q * (F(1 / 216) + q * F(-1 / 1320)))
    near_zero = F(2 / math.sqrt(math.pi)) * (x + x * q * (F(-1 / 3) + q * series))
    # Abramowitz and Stegun, 7.1.26.
    t = F(1) / (F(1) + F(0.3275911) * abs(x))
    tail = F(1.421413741) + t * (F(-1.453152027) + t * F(1.061405429))
    size = F(1) - t * (F(0.254829592) + t * (F(-0.284496736) + t * tail)) * exp(-q)
    return near_zero if q < F(0.25) else (-size if x < F(0) else size)


@_in_float32(np.arctan)
def atan(x: Any) -> Any:
    size = abs(x)
    is_large, is_small = size > F(math.tan(3 * math.pi / 8)), size < F(math.tan(math.pi / 8))
    above = F(-1) if is_large else (size if is_small else size - F(1))
    r = above / (size if is_large else (F(1) if is_small else size + F(1)))
    q = r * r
    series = F(1 / 9) + q * (F(-1 / 11) + q * (F(1 / 13) + q * F(-1 / 15)))
    value = r + r * q * (F(-1 / 3) + q * (F(1 / 5) + q * (F(-1 / 7) + q * series)))
    value += F(math.pi / 2) if is_large else (F(0) if is_small else F(math.pi / 4))
    return -value if x < F(0) else value


@_in_float32(np.arcsin)
def asin(x: Any) -> Any:
    return atan(x / np.sqrt((F(1) - x) * (F(1) + x)))


@_in_float32(np.arccos)
def acos(x: Any) -> Any:
    return F(2) * atan(np.sqrt((F(1) - x) / (F(1) + x)))
