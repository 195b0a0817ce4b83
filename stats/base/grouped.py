"""Σw² where several rows are one event: the weights that a cut keeps are added, then squared.

Each function takes, for every row, the number of its event, its cell and its weight.
"""

import numpy as np

from stats.base.estimates import Floats, Indices


def squares_from(events: Indices, cell: Indices, weights: Floats, cells: int) -> Floats:
    """Entry `i` is for the cut that keeps cell `i` and all later ones."""
    order = np.lexsort((-cell, events))
    events, cell, weights = events[order], cell[order], weights[order]
    before = np.cumsum(weights) - weights
    before -= before[np.searchsorted(events, events)]
    growth = np.bincount(cell, weights * (weights + 2 * before), cells + 1)
    return np.cumsum(growth[::-1], dtype=float)[::-1]


def squares_between(events: Indices, cell: Indices, weights: Floats, cells: int) -> Floats:
    """Entry `i, j` is for the cut that keeps the cells from `i` up to `j`."""
    from scipy.sparse import csr_array

    by_event = csr_array((weights, (events, cell)), shape=(events.max(initial=0) + 1, cells))
    below = np.zeros((cells + 1, cells + 1))
    below[1:, 1:] = (by_event.T @ by_event).toarray().cumsum(axis=0).cumsum(axis=1)
    return np.maximum(np.add.outer(below.diagonal(), below.diagonal()) - 2 * below, 0)
