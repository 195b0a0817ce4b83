"""The mean loss of events with signed weights, in a form that is bounded below.

The plain mean Σwℓ falls without limit if a formula goes wild at one event of negative weight. That
mean is also ∫S(t)dt, where S(t) is the total weight of the events whose loss exceeds t. Negative
events only ever cancel positive ones, so S cannot be negative except by chance. We therefore split
the integral into bins of t, and add up the absolute values of the parts.

The result is the plain mean whenever no part is negative. A loss that no positive event matches
costs as much as if its weight were positive, and the result is continuous in every prediction.
"""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating, reinterpret, summing
from dcsr.kernels.layout import CURVATURE, EVENT_LOSS, SLOPE

# Each bin ends at four times its start, and the middle one starts near the mean loss.
_BINS = 32
# A float32's exponent lies above this many bits, and counts from this bias.
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


@allocating
def bounded_mean(weight: Any, work: Any, with_slopes: bool) -> float:
    """The bounded sum of `work[EVENT_LOSS]`, which must not be negative.

    With `with_slopes`, the plain mean's slopes and curvatures in `work` become those of this one.
    """
    each = work[EVENT_LOSS]
    unsigned = _unsigned_sum(weight, each)
    if not 0 < unsigned < np.inf:
        return unsigned
    # Bin k starts at 4**k times this, except that bin 0 starts at 0.
    unit = 4.0 ** (np.floor(np.log2(unsigned) / 2) - _BINS // 2)
    bin_of = np.empty(len(each), np.uint32)
    _find_bins(each, 1 / unit, bin_of)
    weights, parts = np.zeros(_BINS), np.zeros(_BINS)
    for j in range(len(each)):
        weights[bin_of[j]] += weight[j]
        parts[bin_of[j]] += np.float64(weight[j]) * each[j]

    total = weight_above = 0.0
    end = unit * 4.0**_BINS
    for index in range(_BINS - 1, -1, -1):
        start = end / 4 if index else 0.0
        parts[index] += weight_above * (end - start) - weights[index] * start
        total += abs(parts[index])
        weight_above, end = weight_above + weights[index], start
    if with_slopes:
        slope, curvature = work[SLOPE], work[CURVATURE]
        for j in range(len(each)):
            if parts[bin_of[j]] < 0:
                slope[j], curvature[j] = -slope[j], -curvature[j]
    return total


@summing
def _unsigned_sum(weight: Any, each: Any) -> float:
    total = 0.0
    for j in range(len(each)):
        total += abs(weight[j]) * each[j]
    return total


@summing
def _find_bins(each: Any, per_unit: float, bin_of: Any) -> None:
    """Logarithms would be slow, so the bins are read from the numbers' binary exponents."""
    for j in range(len(each)):
        exponent = (reinterpret(np.float32(each[j] * per_unit)) >> _MANTISSA_BITS) - _EXPONENT_BIAS
        bin_of[j] = min(max(exponent >> 1, 0), _BINS - 1)
