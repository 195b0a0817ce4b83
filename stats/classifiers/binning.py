"""Bins of equal population for one input."""

import numpy as np

from stats.base.estimates import Floats, Indices


def quantile_edges(values: Floats, bins: int) -> Floats:
    """Inner edges of at most `bins` bins, midway between values so that rounding moves no event."""
    ordered = np.sort(np.clip(values[~np.isnan(values)], -1e300, 1e300))
    rises = np.flatnonzero(np.diff(ordered))
    if len(rises) >= bins:
        wanted = np.arange(1, bins) * (len(ordered) / bins) - 1
        rises = np.unique(rises.take(np.searchsorted(rises, wanted), mode="clip"))
    return (ordered[rises] + ordered[rises + 1]) / 2


def bin_numbers(values: Floats, edges: Floats) -> Indices:
    """From 0 to `len(edges)`, and one more for missing values."""
    return np.searchsorted(np.append(edges, np.inf), values)


def binned_inputs(events: Floats, edges: list[Floats]) -> Floats:
    """Bin numbers for a booster to train on. NaN stays NaN, unless a column has nothing else."""
    binned = np.zeros(events.shape, order="F")
    for numbers, column, column_edges in zip(binned.T, events.T, edges, strict=True):
        if not (missing := np.isnan(column)).all():
            numbers[:] = np.where(missing, np.nan, bin_numbers(column, column_edges))
    return binned
