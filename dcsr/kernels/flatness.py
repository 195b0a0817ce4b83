"""A penalty on predictions whose distribution in the background depends on a protected variable.

Each of three ramps rises from 0 to 1 between two quantiles of the background's predictions, so it
is a smooth stand-in for the cuts in that range. The χ² adds up the squared covariances of the ramps
with orthonormal functions of the protected variable, each divided by its variance. Quantiles move
with the prediction, so shrinking or squashing a formula does not hide its dependence.

The first row of `goal.basis` holds the background's weights, and the others hold those functions.
"""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, helper, summing
from dcsr.kernels.histograms import spread_over_cells
from dcsr.kernels.layout import PREDICTION, SLOPE

RAMPS = 3
# The shares of the background that lie above the ends of the ramps. A discriminant is cut from
# below, whereas trees may cut a variable on either side.
UPPER_TAIL, BOTH_TAILS = (0.75, 0.25, 0.05, 0.004), (0.99, 0.8, 0.2, 0.01)
_CELLS = 1024
# The loss that each unit of χ² costs, once the χ² is too large to be chance.
_COST = 2e-3
# Chance explains a χ² up to this many standard deviations above its mean. Charging for less would
# reward terms that fit the noise of the χ².
_CHANCE = 1.0
# Below that, this share of the cost still draws constants to the flattest values.
_CENTRING = 0.01
# Steps are kept short even where the penalty has no slope, since it starts nearby.
_LEAST_CURVATURE = 0.1
# A steady drift is by far the commonest dependence, and a plain χ² would dilute it among the
# others. So the first function counts this many times.
_EMPHASIS = 5.0
# More events than this would only resolve a dependence that is too small to matter.
_MOST_EVENTS = 50_000


@helper
def mode_count(basis: Any) -> int:
    return RAMPS * max(len(basis) - 1, 0)


@allocating
def penalty(basis: Any, start: int, ends: Any, work: Any, with_slopes: bool) -> float:
    """Adds the penalty's slopes to those in `work`, and fills the last rows with its modes."""
    events, functions = work.shape[1], len(basis) - 1
    weight = basis[0, start : start + events]
    scratch = np.empty((4, events), work.dtype)
    place, stretch, pull, lever = scratch[0], scratch[1], scratch[2], scratch[3]
    if not spread_over_cells(work[PREDICTION], np.int64(_CELLS), place, stretch):
        return np.inf
    knots = _quantiles(place, weight, ends)
    first_mode = len(work) - mode_count(basis)
    residuals = np.zeros(mode_count(basis))
    chi2 = 0.0
    for ramp in range(RAMPS):
        low, high = knots[ramp], max(knots[ramp + 1], knots[ramp] + 1e-2)
        inverse_error = _centred_ramp(place, weight, low, high, pull)
        for function in range(functions):
            mode, shape = ramp * functions + function, basis[1 + function, start:]
            residuals[mode] = _dot(pull, shape) * inverse_error
            chi2 += _emphasis(function) * residuals[mode] ** 2
        if with_slopes:
            _ramp_slopes(place, stretch, weight, low, high, inverse_error, lever)
            for function in range(functions):
                row = work[first_mode + ramp * functions + function]
                _mode(lever, place, low, basis[1 + function, start:], row)

    # The ramps are correlated, which widens the distribution of the χ² by a fifth.
    spread = 1.2 * np.sqrt(2 * RAMPS * (functions - 1 + _EMPHASIS**2))
    excess = max(chi2 - RAMPS * (functions - 1 + _EMPHASIS) - _CHANCE * spread, 0.0)
    onset = min(excess / spread, 1.0)
    if with_slopes:
        for mode in range(len(residuals)):
            stiffness = 2 * _COST * _emphasis(mode % functions)
            factor = stiffness * (onset + _CENTRING) * residuals[mode]
            size = np.sqrt(stiffness * max(onset, _LEAST_CURVATURE))
            _add_and_scale(work[first_mode + mode], factor, size, work[SLOPE])
    return _COST * (onset * (excess - onset * spread / 2) + _CENTRING * chi2)


@helper
def _emphasis(function: int) -> float:
    return _EMPHASIS if function == 0 else 1.0


@allocating
def _quantiles(place: Any, weight: Any, ends: Any) -> Any:
    """The places above which the falling shares `ends` of the weight lie."""
    sums = np.zeros(_CELLS)
    total = 0.0
    for j in range(len(place)):
        sums[np.uint32(place[j])] += weight[j]
    for cell in range(_CELLS):
        total += sums[cell]
    knots = np.zeros(len(ends))
    cell, above = _CELLS - 1, 0.0
    for index in range(len(ends) - 1, -1, -1):
        wanted = ends[index] * total
        while cell > 0 and above + sums[cell] < wanted:
            above += sums[cell]
            cell -= 1
        knots[index] = cell + 1 - ((wanted - above) / sums[cell] if sums[cell] > 0 else 0.0)
    return knots


@summing
def _centred_ramp(place: Any, weight: Any, low: float, high: float, pull: Any) -> float:
    """Fills `pull` with weight × (ramp − its mean). Returns 1/error of a covariance, or 0."""
    number = pull.dtype.type
    origin, steepness = number(low), number(1 / (high - low))
    total = squares = mean = variance = number(0)
    for j in range(len(pull)):
        height = (place[j] - origin) * steepness
        pull[j] = number(0) if height < 0 else (number(1) if height > 1 else height)
        total += weight[j]
        squares += weight[j] * weight[j]
        mean += weight[j] * pull[j]
    if not total > 0:
        for j in range(len(pull)):
            pull[j] = 0
        return 0.0
    mean /= total
    for j in range(len(pull)):
        pull[j] = weight[j] * (pull[j] - mean)
        variance += pull[j] * pull[j]
    if not variance > 1e-8 * squares:
        return 0.0
    return 1 / np.sqrt(variance * (1 + total * total / squares / _MOST_EVENTS))


@summing
def _ramp_slopes(
    place: Any, stretch: Any, weight: Any, low: float, high: float, scale: float, lever: Any
) -> None:
    number = lever.dtype.type
    bottom, top, steepness = number(low), number(high), number(scale / (high - low))
    for j in range(len(lever)):
        is_on_ramp = (place[j] > bottom) & (place[j] < top)
        lever[j] = weight[j] * stretch[j] * steepness if is_on_ramp else number(0)


@summing
def _mode(lever: Any, place: Any, low: float, shape: Any, row: Any) -> None:
    """A covariance's derivative by each prediction.

    The ramp's ends follow a shift or a stretch of all predictions, so the part of the function
    that is a straight line along the ramp is taken out.
    """
    number = row.dtype.type
    origin = number(low)
    total = first = second = mean = moment = number(0)
    for j in range(len(row)):
        along = place[j] - origin
        total += lever[j]
        first += lever[j] * along
        second += lever[j] * along * along
        mean += lever[j] * shape[j]
        moment += lever[j] * shape[j] * along
    spread = total * second - first * first
    tilt = (total * moment - first * mean) / spread if spread > 1e-4 * total * second else number(0)
    level = (mean - tilt * first) / total if total != 0 else number(0)
    for j in range(len(row)):
        row[j] = lever[j] * (shape[j] - level - tilt * (place[j] - origin))


@summing
def _dot(first: Any, second: Any) -> float:
    total = first.dtype.type(0)
    for j in range(len(first)):
        total += first[j] * second[j]
    return total


@summing
def _add_and_scale(mode: Any, factor: float, size: float, slope: Any) -> None:
    number = mode.dtype.type
    for j in range(len(mode)):
        slope[j] += number(factor) * mode[j]
        mode[j] *= number(size)
