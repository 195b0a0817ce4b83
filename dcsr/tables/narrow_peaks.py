"""Widening a narrow peak, so that a measure which is linear in the mass holds for it.

A peak that is narrower than a window of masses moves across the window as a whole. If each event's
distance from the peak is multiplied by a factor, the fitted mass has the same factor on its
statistical error and on every shift. So the errors can be measured on a wide copy, and divided.
"""

from dataclasses import dataclass

import numpy as np

from dcsr.tables.arrays import Floats
from dcsr.tables.information import mass_variance

# The copy is this many times as wide as the masses of the window spread.
_WIDTH = 3.0
# A variable of that width has a squared correlation of 0.1 with the mass.
_LEAST_SQUARED_CORRELATION, _SCREENED_EVENTS = 0.05, 1000
_ITERATIONS, _LARGEST_FACTOR = 12, 1000.0
# The standard deviation of a Gaussian over its median absolute deviation.
_SIGMAS_PER_MEDIAN = 1.4826


@dataclass(frozen=True)
class Peak:
    """A variable's peak in one window, whose masses have the mean `centre` and the width `spread`.

    `path` is its place as a polynomial in (mass − centre)/spread, and `growth` is the slope of the
    logarithm of its width in that. The copy is wider by `factor`.
    """

    centre: float
    spread: float
    path: Floats
    growth: float
    factor: float

    @classmethod
    def of(cls, values: Floats, masses: Floats, weights: Floats) -> "Peak | None":
        """From a window's signal. It is None if the variable is wide enough as it is."""
        usable = (weights != 0) & np.isfinite(values)
        values, masses, weights = values[usable], masses[usable], weights[usable]
        if not (weights.sum() > 0 and mass_variance(masses, weights) > 0):
            return None
        if not _follows(values, masses):
            return None
        centre, spread = np.average(masses, weights=weights), mass_variance(masses, weights) ** 0.5
        offsets = (masses - centre) / spread
        design = np.vander(offsets, min(len(np.unique(masses)), 3), increasing=True)
        # The factor magnifies any error in the path, so tails must not pull on it.
        fitted, trust = np.clip(values, *np.quantile(values, [0.02, 0.98])), 1.0
        for _ in range(_ITERATIONS):
            weighted = design.T * (weights * trust)
            path = np.linalg.lstsq(weighted @ design, weighted @ fitted)[0]
            distances = abs(values - design @ path)
            if not (width := _SIGMAS_PER_MEDIAN * np.median(distances)) > 0:
                return None
            fitted, trust = values, (1 + np.minimum(distances / (2 * width), 1e6) ** 2) ** -2
        logarithms = np.log(np.clip(distances / width, 0.3, 3))
        # Clipping keeps about three quarters of the logarithm's slope.
        growth = 1.3 * np.average(logarithms * offsets, weights=weights)
        factor = min(_WIDTH * abs(path[1]) / width, _LARGEST_FACTOR)
        return cls(centre, spread, path, growth, factor) if factor > 1 else None

    def widened(self, values: Floats, masses: Floats) -> Floats:
        """The copy of `values[event, layer]`. The background, whose mass is NaN, is at the centre.

        The copy has one width at all masses, since a change of width would tell as much about the
        mass in the copy as in the original, and so would count for too much.
        """
        offsets = np.nan_to_num((masses[:, None] - self.centre) / self.spread)
        distances = values - np.polynomial.polynomial.polyval(offsets, self.path)
        return self.path[1] * offsets + self.factor * distances * np.exp(-self.growth * offsets)


def _follows(values: Floats, masses: Floats) -> bool:
    """A quick test that spares wide variables the fit."""
    step = len(values) // _SCREENED_EVENTS + 1
    values, masses = values[::step], masses[::step]
    if not (np.ptp(values) and np.ptp(masses)):
        return False
    ranks = np.searchsorted(np.sort(values), values)
    return bool(np.corrcoef(ranks, masses)[0, 1] ** 2 > _LEAST_SQUARED_CORRELATION)
