"""Logarithms and the exponential of one number, written so that a loop over events vectorises.

numba would call the C library once for each event, which also keeps the rest of a user's loss from
vectorising. These agree with NumPy to a few units in the last place, which the finite differences
of `event_loss` need, so the kernels' single-precision versions would not do.
"""

from math import factorial

import numpy as np

from dcsr.kernels.compiling import njit

_inlined = njit(
    forceinline=True,
    fastmath={"contract"},
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

# ln 2 in two parts, of which the first is so short that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_LOG2_E = 1 / float(np.log(2))
_SMALLEST_NORMAL = float(np.finfo(float).tiny)
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))
# A small whole number that is added to this one appears in its last bits. AVX2 has no other
# conversion between doubles and 64-bit integers.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
# The Taylor coefficients of (atanh(s)/s − 1)/s² in s², and of exp, from the highest power down.
_ATANH_SERIES = tuple(1 / power for power in range(19, 1, -2))
_EXP_SERIES = tuple(1 / factorial(power) for power in range(13, -1, -1))


@_inlined
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * x + coefficients[index]
    return total


@_inlined
def log(value: float) -> float:
    """With x = 2ⁿ·m and m near 1, log x = n·ln 2 + 2·atanh((m − 1)/(m + 1))."""
    x = np.float64(value)
    is_subnormal = x < _SMALLEST_NORMAL
    bits = np.float64(x * (2.0**54 if is_subnormal else 1.0)).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    n = np.int64(exponent + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    n -= 54.0 if is_subnormal else 0.0
    s = (mantissa - 1) / (mantissa + 1)
    rest = 2 * s * s * s * _polynomial(_ATANH_SERIES, s * s) + n * _LN2_LOW
    result = n * _LN2_HIGH + (2 * s + rest)
    exceptional = -np.inf if x == 0 else (np.nan if x < 0 else x)
    return result if (x > 0) & (x < np.inf) else exceptional


@_inlined
def log1p(value: float) -> float:
    x = np.float64(value)
    rounded = 1 + x
    # This restores, to first order, the part of x that the sum rounded away.
    lost = (x - (rounded - 1)) / rounded
    return log(rounded) + (lost if (rounded > 0) & (rounded < np.inf) else 0.0)


@_inlined
def exp(value: float) -> float:
    """With x = n·ln 2 + r and r near 0, exp x = 2ⁿ·exp r."""
    # Beyond these bounds the result is 0 or infinite anyway. NaN passes both comparisons.
    x = -750.0 if value < -750 else (710.0 if value > 710 else float(value))
    shifted = x * _LOG2_E + _ROUNDER
    n, exponent = shifted - _ROUNDER, np.float64(shifted).view(np.int64) - _ROUNDER_BITS
    result = _polynomial(_EXP_SERIES, x - n * _LN2_HIGH - n * _LN2_LOW)
    # 2ⁿ itself may be out of range when the result is not, so it is applied in two halves.
    half = exponent >> 1
    return result * _power_of_two(half) * _power_of_two(exponent - half)


@_inlined
def _power_of_two(exponent: int) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@_inlined
def logaddexp(first: float, second: float) -> float:
    # Equal infinities have no difference.
    gap = 0.0 if first == second else abs(first - second)
    return (first if first > second else second) + log1p(exp(-gap))


REPLACEMENTS = {"log": log, "log1p": log1p, "exp": exp, "logaddexp": logaddexp}
