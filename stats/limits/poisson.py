"""Poisson probabilities, and a quick way to draw many counts of one mean."""

import numpy as np
from scipy.special import gammaln, xlogy

from stats.base.estimates import Floats

BATCH_CELLS = 2**17
RARE_MEAN, MANY_BINS = 0.5, 32


def count_range(mean: float) -> tuple[int, int]:
    """Counts outside this range have a probability far below 1e-19."""
    return int(max(mean - 10 * mean**0.5, 0)), int(mean + 10 * mean**0.5 + 15)


def poisson_probabilities(counts: np.ndarray, mean: float) -> Floats:
    return np.exp(xlogy(counts, mean) - mean - gammaln(counts + 1))


def add_poisson_terms(sums: Floats, mean: float, weight: float, rng: np.random.Generator) -> None:
    """Add `weight` times an independent Poisson count to each of `sums`.

    A random integer looks the count up in a table of the inverse distribution function,
    several times as fast as `rng.poisson`. Where a step falls inside a table cell, a second
    number decides, so nothing is rounded.
    """
    cells = 2 ** min(len(sums).bit_length() - 1, 16)
    low, high = count_range(mean)
    if high - low > cells // 8:
        sums += weight * rng.poisson(mean, len(sums))
        return
    steps = cells * np.cumsum(poisson_probabilities(np.arange(low, high), mean))[:-1]
    step_cells = np.minimum(steps.astype(int), cells - 1)
    table = np.repeat(weight * np.arange(low, high), np.diff(np.r_[0, step_cells, cells]))
    table[step_cells] = np.nan
    for start in range(0, len(sums), BATCH_CELLS):
        part = sums[start : start + BATCH_CELLS]
        cell = rng.integers(cells, size=len(part), dtype=np.uint16)
        terms = table.take(cell)
        split = np.flatnonzero(np.isnan(terms))
        terms[split] = weight * (low + np.searchsorted(steps, cell[split] + rng.random(len(split))))
        part += terms


def add_poisson_sums(
    sums: Floats, means: Floats, weights: Floats, rng: np.random.Generator
) -> None:
    """Add Σ weight · count over independent Poisson counts to each of `sums`.

    For many rare bins it is quicker to draw all the sums' events at once, and deal them out.
    """
    rare = means < RARE_MEAN
    rare &= np.count_nonzero(rare) >= MANY_BINS
    for mean, weight in zip(means[~rare], weights[~rare], strict=True):
        add_poisson_terms(sums, mean, weight, rng)
    if rare.any():
        rows = max(int(BATCH_CELLS / max(means[rare].sum(), 1)), 1)
        for start in range(0, len(sums), rows):
            part = sums[start : start + rows]
            terms = np.repeat(weights[rare], rng.poisson(means[rare] * len(part)))
            part += np.bincount(rng.integers(len(part), size=len(terms)), terms, len(part))
