"""The mean of a user's per-event loss, with the slopes and curvatures that fitting needs.

The kernels call `assess` by its address. It calls the user's function in the same way, so it is
compiled once for all losses, and serves one that runs in Python too. It lies outside `kernels` so
that only a search with a user's loss has to compile it.
"""

from typing import Any

import numba
import numpy as np

from dcsr.kernels.compiling import call_address, njit, pointer
from dcsr.kernels.layout import CURVATURE, EVENT_LOSS, MODES, PREDICTION, SLOPE
from dcsr.tables.arrays import Floats

SIGNATURE = "float64(int64, int64, int64, int64, int64)"
# The rows of the table of events. `LEAST` is the loss of a perfect prediction. The rows from
# `COLUMNS` on are the user's arguments: the target in its own unit, and the side columns.
TARGET, ORIGIN, WEIGHT, LEAST, COLUMNS = range(5)
# `pointer` takes its type from an array.
DOUBLES, _SINGLES = np.empty(0), np.empty(0, np.float32)
_CONTEXT = np.empty(
    0,
    [
        ("table", np.int64),
        ("stride", np.int64),
        ("factor", np.float64),
        ("compiled", np.int64),
        ("interpreted", np.int64),
        ("itemsize", np.int64),
        ("is_signed", np.bool_),
        ("is_from_least", np.bool_),
        ("for_classes", np.bool_),
        ("uses_curvature", np.bool_),
    ],
)
# A classifier's constants are fitted as though each event's best log-odds were this far away.
_LOG_ODDS_DISTANCE = 4.0

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_exact, _summing = njit(**_OPTIONS), njit(fastmath={"reassoc"}, **_OPTIONS)


def context(table: Floats, factor: float, **settings: int) -> Any:
    """What `assess` needs to know. `factor` takes predictions to the target's own unit."""
    result = np.zeros(1, _CONTEXT.dtype)
    fields = {"table": table.ctypes.data, "stride": table.shape[1], "factor": factor, **settings}
    for name, value in fields.items():
        result[name] = value
    return result


@_exact
def _evaluate(own: Any, start: int, prediction: Any, step: Any, sign: float, pair: Any) -> bool:
    """Fill `pair[1]` with the losses at `prediction + sign*step`. False if the function raised."""
    shifted, factor = pair[0], own.factor
    for j in range(len(shifted)):
        shifted[j] = (prediction[j] + sign * step[j]) * factor
    columns = own.table + COLUMNS * own.stride * 8
    arguments = (columns, own.stride, start, len(shifted), np.int64(pair.ctypes.data))
    if own.compiled and call_address(own.compiled, arguments) == 0:
        return True
    # Compiled code cannot pass an exception on, so Python repeats the call that raised one.
    return call_address(own.interpreted, arguments) == 0


@_exact
def _median(sizes: Any) -> float:
    """Of an even number of values that are not negative, whose bits are ordered as they are.

    Counting vectorises, so a bisection is several times as fast as the usual selection.
    """
    bits, half = sizes.view(np.int64), len(sizes) // 2
    low = high = bits[0]
    for j in range(len(bits)):
        low, high = min(low, bits[j]), max(high, bits[j])
    while low < high:
        middle, count = low + (high - low) // 2, 0
        for j in range(len(bits)):
            count += bits[j] <= middle
        if count == half:
            below, above = 0, np.iinfo(np.int64).max
            for j in range(len(bits)):
                below = max(below, bits[j] if bits[j] <= middle else 0)
                above = min(above, bits[j] if bits[j] > middle else np.iinfo(np.int64).max)
            return (np.int64(below).view(np.float64) + np.int64(above).view(np.float64)) / 2
        low, high = (middle + 1, high) if count < half else (low, middle)
    return np.int64(low).view(np.float64)


@_summing
def _weighted_sum(weight: Any, values: Any) -> float:
    total = 0.0
    for j in range(len(values)):
        total += weight[j] * values[j]
    return total


@_exact
def _assess(own: Any, start: int, work: Any, with_slopes: int) -> float:
    length = work.shape[1]
    table = numba.carray(pointer(own.table, DOUBLES), (COLUMNS, own.stride))
    end = start + length
    target, origin = table[TARGET, start:end], table[ORIGIN, start:end]
    weight, least = table[WEIGHT, start:end], table[LEAST, start:end]
    rows = np.empty((9, length))
    prediction, distance, step, each = rows[0], rows[1], rows[2], rows[4]
    values = work[PREDICTION]
    for j in range(length):
        prediction[j] = values[j] + origin[j]
    if not _evaluate(own, start, prediction, origin, 0.0, rows[3:5]):
        return np.inf
    total = _weighted_sum(weight, each)
    if with_slopes and np.isfinite(total):
        for_classes, uses_curvature = own.for_classes, own.uses_curvature
        for j in range(length):
            distance[j] = _LOG_ODDS_DISTANCE if for_classes else abs(prediction[j] - target[j])
            step[j] = 1e-3 * distance[j] + 1e-14 * abs(target[j]) + 1e-300
        if not (
            _evaluate(own, start, prediction, step, 1.0, rows[5:7])
            and _evaluate(own, start, prediction, step, -1.0, rows[7:9])
        ):
            return np.inf
        above, below, floor = rows[6], rows[8], 0.3 * _median(distance)
        slopes, curvatures = work[SLOPE], work[CURVATURE]
        for j in range(length):
            slope = (above[j] - below[j]) / (2 * step[j])
            slopes[j] = weight[j] * slope
            # As in reweighted least squares, this is the parabola about the target with this slope.
            curvatures[j] = weight[j] * abs(slope) / max(distance[j], floor)
        for j in range(length if uses_curvature else 0):
            # A loss that is least somewhere else needs its own curvature, where that is larger.
            bend = above[j] + below[j] - 2 * each[j]
            curvature = weight[j] * bend / (step[j] * step[j])
            is_larger = (bend > 1e-12 * abs(each[j])) & (abs(curvature) > abs(curvatures[j]))
            curvatures[j] = curvature if is_larger else curvatures[j]
    baseline = _weighted_sum(weight, least) if own.is_from_least else 0.0
    if not own.is_signed:
        return total - baseline
    # The kernel bounds and adds the part of the loss that a miss causes; see `kernels.signed`.
    excesses = work[EVENT_LOSS]
    for j in range(length):
        excess = np.maximum(each[j] - least[j], 0.0)
        excesses[j], each[j] = excess, each[j] - excess
    return _weighted_sum(weight, each) - baseline


@numba.cfunc(SIGNATURE, cache=True, error_model="numpy")
def assess(context: int, address: int, start: int, length: int, with_slopes: int) -> float:
    """Stands in for `kernels.losses.assess`, whose `work` array is at `address`."""
    own, shape = numba.carray(pointer(context, _CONTEXT), 1)[0], (MODES, length)
    if own.itemsize == 4:
        return _assess(own, start, numba.carray(pointer(address, _SINGLES), shape), with_slopes)
    return _assess(own, start, numba.carray(pointer(address, DOUBLES), shape), with_slopes)
