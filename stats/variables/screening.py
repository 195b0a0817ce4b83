"""Guessing, without training, which variables would add most to a classifier.

A booster's next tree gains Σ G²/H over its leaves, where G and H sum the gradients and curvatures
of the log-loss. The same sum over a fixed grid of cells costs one pass over the events. A
candidate is crossed with the score and with each variable in use, so that one that is worthless
alone is still found.
"""

import numpy as np
from numpy.typing import NDArray

from stats.base.compiling import compiled
from stats.base.estimates import Flags, Floats
from stats.classifiers.binning import bin_numbers, quantile_edges

Codes = NDArray[np.uint8]

# Fifteen bins and one for missing values.
_CELLS = 16


def coarse_codes(values: Floats) -> Codes:
    return bin_numbers(values, quantile_edges(values, _CELLS - 1)).astype(np.uint8)


def expected_gains(
    candidates: Codes, in_use: Codes, scores: Floats, is_signal: Flags, weights: Floats
) -> Floats:
    """The log-loss that each row of `candidates` promises to remove, beyond chance."""
    probability = np.clip((scores + 1) / 2, 1e-3, 1 - 1e-3)
    gradient = weights * (is_signal - probability)
    curvature = np.abs(weights) * probability * (1 - probability)
    # In these units a cell of pure noise gains 1, however the events are weighted.
    noise = gradient @ gradient / curvature.sum()
    derivatives = np.column_stack([gradient, curvature]) / noise
    contexts = np.vstack([in_use, coarse_codes(scores)])
    contexts[contexts.max(axis=1) >= _CELLS // 2] //= 2
    return _best_grid_gains(np.array(candidates, order="C"), contexts, derivatives)


@compiled()
def _best_grid_gains(candidates: Codes, contexts: Codes, derivatives: Floats) -> Floats:
    gains = np.empty(len(candidates))
    for candidate, codes in enumerate(candidates):
        best = -np.inf
        for context in contexts:
            grid = np.zeros((_CELLS // 2, _CELLS, 2))
            for event in range(len(codes)):
                grid[context[event], codes[event], 0] += derivatives[event, 0]
                grid[context[event], codes[event], 1] += derivatives[event, 1]
            # The candidate alone, and then within each cell of the context.
            best = max(best, _split_gain(grid.sum(axis=0)))
            crossed = 0.0
            for row in grid:
                crossed += _split_gain(row)
            best = max(best, crossed)
        gains[candidate] = best
    return gains


@compiled()
def _split_gain(cells: Floats) -> float:
    """The gain from splitting one leaf into these cells, less what noise would give."""
    gain = gradient = curvature = 0.0
    for cell in cells:
        gain += (cell[0] ** 2 - cell[1]) / (cell[1] + 1)
        gradient += cell[0]
        curvature += cell[1]
    return gain - (gradient**2 - curvature) / (curvature + 1)
