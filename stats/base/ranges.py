"""Ranges and bins for figures, which far tails cannot stretch."""

import math
from collections.abc import Iterable

import numpy as np

from stats.base.estimates import Floats


def visible_range(samples: Iterable[Floats], others: Iterable[Floats] = ()) -> tuple[float, float]:
    """The range in which the bulk of each of `samples` can be seen.

    It leaves out 0.5% at each end, or more of a tail that reaches far beyond the central 80%.
    `others`, such as rival variables, widen it by at most its own width on each side.
    """
    bulks = np.array([*filter(None, map(_bulk, samples))] or [(0.0, 1.0)])
    low, high = bulks[:, 0].min(), bulks[:, 1].max()
    ends = np.ravel([(low, high), *filter(None, map(_bulk, others))])
    ends = ends.clip(2 * low - high, 2 * high - low)
    return float(ends.min()), float(ends.max())


def _bulk(values: Floats) -> tuple[float, float] | None:
    if not (finite := values[np.isfinite(values)]).size:
        return None
    low, inner_low, inner_high, high = np.quantile(finite, [0.005, 0.1, 0.9, 0.995])
    reach = 2 * (inner_high - inner_low) or np.inf
    return max(low, inner_low - reach), min(high, inner_high + reach)


def even_edges(values: Floats, span: Iterable[float], bins: int) -> Floats:
    """Even bins over a span. If the values are whole numbers, each bin gets as many of those."""
    values, (low, high) = values[np.isfinite(values)], span
    if values.size and (values == values.round()).all():
        step = math.ceil((high - low + 1) / bins)
        return np.arange(math.floor(low) - 0.5, high + step, step)
    # An exact formula differs from its target only by rounding, which leaves no room for bins.
    margin = max(1e-9 * max(abs(low), abs(high)) - (high - low), 0) * (high > low)
    return np.histogram_bin_edges([], bins, (low - margin, high + margin))
