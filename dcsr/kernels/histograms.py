"""The PROFILE loss: minus Σ (Σwz)²/Σw over the bins of a histogram of the prediction.

With z a likelihood's score, that is the Fisher information in the histogram. The bins hold equal
numbers of events, so no monotonic function of the prediction changes it. Each event is shared
between two neighbouring bins, which makes it smooth, and what noise alone gives is subtracted.
Sorting would be slow, so events first fall into narrow cells, and the cells are then ranked.

Weights keep their sign. A bin in which they nearly cancel would give a gain without bound, so no
bin counts as emptier than the noise of that cancellation.
"""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import add_lanes, allocating, helper, summing
from dcsr.kernels.layout import CURVATURE, MODES, PREDICTION, SLOPE, SPARE

PROFILE_MODES = 2
_MOST_BINS = 36
_CELLS_PER_BIN = 16
_CANCELLATION_SIGMAS = 3
_COUNT, _WEIGHT, _PULL, _NOISE, _NEGATIVE = range(5)


@allocating
def profile(
    target: Any, weight: Any, group: Any, groups: int, per_factor: int, work: Any, with_slopes: bool
) -> float:
    """Each group of events has a histogram of its own."""
    place, slope, curvature = work[SPARE], work[SLOPE], work[CURVATURE]
    events = len(place)
    bins = min(max(int(1.5 * (events / groups) ** (1 / 3)), 4), _MOST_BINS)
    cells = bins * _CELLS_PER_BIN
    if not spread_over_cells(work[PREDICTION], cells, place, curvature):
        return np.inf
    cell_of = np.empty(events, np.uint32)
    for j in range(events):
        cell_of[j] = np.int32(group[j] * cells) + np.int32(place[j])
    sums = np.zeros((groups * cells, 4), work.dtype)
    origin, stride = np.int64(sums.ctypes.data), 4 * sums.itemsize
    for j in range(events):
        pull = weight[j] * target[j]
        add_lanes(origin + cell_of[j] * stride, (work.dtype.type(1), weight[j], pull, pull * pull))
    # The sum of w² over the events of negative weight in each cell, if there are any.
    negative = np.zeros(groups * cells * _has_negative(weight, events), work.dtype)
    if len(negative):
        for j in range(events):
            negative[cell_of[j]] += weight[j] * min(weight[j], np.float32(0))

    level, rise = np.empty(len(sums), work.dtype), np.zeros(len(sums), work.dtype)
    binned = np.empty((bins, 5))
    gains, slopes = np.empty(groups), np.empty(groups, work.dtype)
    gain = 0.0
    for index in range(groups):
        own = slice(index * cells, (index + 1) * cells)
        gains[index] = _rebin(sums[own], negative[own], binned, level[own])
        if with_slopes:
            _interpolate(binned, level[own], rise[own])
        gain += gains[index]
    if per_factor:
        gain = _geometric_mean(gains, sums, per_factor, slopes)
    if with_slopes:
        # Looking up is kept apart from the arithmetic, which can then vectorise.
        steepness = work[MODES]
        for j in range(events):
            slope[j], steepness[j] = level[cell_of[j]], rise[cell_of[j]]
        for j in range(events):
            change, doubled = steepness[j] * curvature[j], weight[j] + weight[j]
            slope[j] = doubled * change * (slope[j] - target[j])
            curvature[j] = abs(doubled) * change * change
        for j in range(events if per_factor else 0):
            slope[j] *= slopes[np.uint32(group[j])]
            curvature[j] *= slopes[np.uint32(group[j])]
        affine_modes(work)
    return -gain


@summing
def _has_negative(weight: Any, events: int) -> bool:
    found = False
    for j in range(events):
        found |= weight[j] < 0
    return found


@helper
def _geometric_mean(gains: Any, sums: Any, per_factor: int, slopes: Any) -> float:
    """Of the gains summed `per_factor` at a time, times their number. It fills in `slopes`."""
    cells, factors = len(sums) // len(gains), -(-len(gains) // per_factor)
    logarithm = 0.0
    for first in range(0, len(gains), per_factor):
        last = min(first + per_factor, len(gains))
        gain = noise = total = 0.0
        for index in range(first, last):
            gain += gains[index]
        for cell in range(first * cells, last * cells):
            noise += sums[cell, _NOISE]
            total += abs(sums[cell, _WEIGHT])
        # No window counts as knowing less than its noise, or one empty one would hide the rest.
        gain = max(gain, 0.0) + (noise / total if noise > 0 else 1.0)
        logarithm += np.log(gain) / factors
        for index in range(first, last):
            slopes[index] = 1 / gain
    for index in range(len(gains)):
        slopes[index] *= np.exp(logarithm)
    return factors * np.exp(logarithm)


@summing
def _rebin(sums: Any, negative: Any, binned: Any, level: Any) -> float:
    """One histogram's gain. Each bin gets its mean of z, and each cell its `level` among them."""
    count = total = 0.0
    for cell in range(len(sums)):
        count += sums[cell, _COUNT]
        total += abs(sums[cell, _WEIGHT])
    for index in range(len(binned)):
        binned[index, _WEIGHT] = binned[index, _PULL] = binned[index, _NOISE] = 0
        binned[index, _NEGATIVE] = 0
    passed, per_event = 0.0, 0.9999 * (len(binned) - 1) / max(count, 1.0)
    for cell in range(len(sums)):
        level[cell] = (passed + 0.5 * sums[cell, _COUNT]) * per_event
        passed += sums[cell, _COUNT]
    if total == 0:
        return 0.0
    cell, one = 0, sums.dtype.type(1)
    for below in range(len(binned) - 1):
        # The cells between two bins are added up in registers, where no sum waits for memory.
        floor, first = sums.dtype.type(below), cell
        weight = pull = noise = upper_weight = upper_pull = upper_noise = sums.dtype.type(0)
        while cell < len(sums) and level[cell] < floor + one:
            upper = level[cell] - floor
            lower = one - upper
            weight += lower * sums[cell, _WEIGHT]
            pull += lower * sums[cell, _PULL]
            noise += lower * lower * sums[cell, _NOISE]
            upper_weight += upper * sums[cell, _WEIGHT]
            upper_pull += upper * sums[cell, _PULL]
            upper_noise += upper * upper * sums[cell, _NOISE]
            cell += 1
        binned[below, _WEIGHT] += weight
        binned[below, _PULL] += pull
        binned[below, _NOISE] += noise
        binned[below + 1, _WEIGHT], binned[below + 1, _PULL] = upper_weight, upper_pull
        binned[below + 1, _NOISE] = upper_noise
        for each in range(first, cell if len(negative) else first):
            upper = level[each] - floor
            binned[below, _NEGATIVE] += (one - upper) * (one - upper) * negative[each]
            binned[below + 1, _NEGATIVE] += upper * upper * negative[each]

    gain = 0.0
    for index in range(len(binned)):
        # As many positive events as negative ones take part in the cancellation.
        least = _CANCELLATION_SIGMAS * np.sqrt(2 * binned[index, _NEGATIVE])
        content = max(binned[index, _WEIGHT], least)
        # Two events' worth of prior keeps a nearly empty bin from counting.
        content = content + 2 * total / count if content > 0 else np.inf
        gain += (binned[index, _PULL] ** 2 - binned[index, _NOISE]) / content
        binned[index, _PULL] /= content
    return gain


@helper
def _interpolate(binned: Any, level: Any, rise: Any) -> None:
    """After `_rebin`, turn each cell's `level` into the mean of z there, and find its `rise`."""
    for cell in range(len(level)):
        below = int(level[cell])
        upper = level[cell] - below
        level[cell] = (1 - upper) * binned[below, _PULL] + upper * binned[below + 1, _PULL]
    for cell in range(2, len(level) - 2):
        rise[cell] = 0.25 * (level[cell + 2] - level[cell - 2])


@summing
def spread_over_cells(prediction: Any, cells: int, place: Any, stretch: Any) -> bool:
    """Map predictions smoothly onto 0…cells, whatever their offset and scale."""
    number = prediction.dtype.type
    events = len(prediction)
    # Rounds of clipping give a centre and a width that outliers cannot move.
    centre, width = number(0), number(np.inf)
    for _ in range(3):
        low, high = centre - number(4) * width, centre + number(4) * width
        total = number(0)
        for j in range(events):
            value = prediction[j]
            place[j] = low if value < low else (high if value > high else value)
            total += place[j]
        centre, total = number(total / events), number(0)
        for j in range(events):
            total += abs(place[j] - centre)
        width = number(total / events)
    # Below this, what varies is the rounding error.
    if not 1e-4 * abs(centre) < width < np.inf:
        return False
    inverse, half = number(0.5 / width), number(0.4999 * cells)
    for j in range(events):
        x = (prediction[j] - centre) * inverse
        x = number(-1e3) if x < number(-1e3) else (x if x < number(1e3) else number(1e3))
        shrink = number(1) / np.sqrt(number(1) + x * x)
        place[j] = half * (number(1.0001) + x * shrink)
        stretch[j] = half * inverse * shrink * shrink * shrink
    return True


@summing
def affine_modes(work: Any) -> None:
    """Shifting or scaling the prediction changes nothing, so those directions have no curvature."""
    prediction, curvature, shift, scale = (
        work[PREDICTION],
        work[CURVATURE],
        work[MODES],
        work[MODES + 1],
    )
    number = work.dtype.type
    total = mean = spread = number(0)
    for j in range(len(prediction)):
        total += curvature[j]
        mean += curvature[j] * prediction[j]
    mean /= total
    for j in range(len(prediction)):
        spread += curvature[j] * (prediction[j] - mean) * (prediction[j] - mean)
    # A little curvature is left, which keeps the equations regular.
    shift_size, scale_size = number(0.999 / np.sqrt(total)), number(0.999 / np.sqrt(spread))
    for j in range(len(prediction)):
        shift[j] = curvature[j] * shift_size
        scale[j] = curvature[j] * (prediction[j] - mean) * scale_size
