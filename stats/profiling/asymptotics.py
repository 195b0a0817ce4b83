"""CLs from the asymptotic formulae of Cowan, Cranmer, Gross and Vitells, arXiv:1007.1727."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import log_ndtr, ndtr

from stats.base.estimates import Floats
from stats.limits.confidence import SIGMAS, Levels
from stats.limits.toys import SMALLEST
from stats.profiling.minimising import Data, Likelihood, Minimum

_ERRORS = ("cls", "cl_sb", "cl_b", "one_minus_cl_b", "p_value")


class Profile:
    """−ln L of one data set against the signal strength, at the best nuisance parameters."""

    def __init__(self, likelihood: Likelihood, data: Data, start: Floats | None = None) -> None:
        self.likelihood, self.data = likelihood, data
        self.fits = {0.0: likelihood.minimum(data, {likelihood.strength: 0}, start)}
        # The test statistics take a deficit as a strength of zero.
        self.best = 0.0
        if self.fits[0].gradient[likelihood.strength] < 0:
            self._free_fit(self.fits[0].values)

    def _free_fit(self, start: Floats) -> None:
        found = self.likelihood.minimum(self.data, start=start)
        strength = float(found.values[self.likelihood.strength])
        if strength > 0 and found.cost < self.fits[self.best].cost - 1e-9:
            self.best, self.fits[strength] = strength, found

    def fit(self, strength: float) -> Minimum:
        if strength not in self.fits:
            start = self.fits[min(self.fits, key=lambda it: abs(it - strength))].values
            held = {self.likelihood.strength: strength}
            found = self.fits[strength] = self.likelihood.minimum(self.data, held, start)
            # The free fit had stopped in a local minimum.
            if found.cost < self.fits[self.best].cost - 1e-3:
                self._free_fit(found.values)
        return self.fits[strength]

    def statistic(self, strengths: Floats) -> Floats:
        """q̃ of eq. 16, interpolated between the strengths that have been fitted."""
        points = sorted(self.fits)
        costs = [self.fits[it].cost - self.fits[self.best].cost for it in points]
        # At a minimum in the other parameters, the partial derivative is the profile's slope.
        slopes = [self.fits[it].gradient[self.likelihood.strength] for it in points]
        rises = CubicHermiteSpline(points, costs, slopes)(strengths)
        return np.where(strengths > self.best, 2 * np.maximum(rises, 0), 0)

    @property
    def significance(self) -> float:
        """√q₀ of eq. 52."""
        return float(np.sqrt(2 * max(self.fits[0].cost - self.fits[self.best].cost, 0)))


def deficit(statistic: Floats, separation: Floats) -> Floats:
    """By how many standard deviations q̃ says that the data lie below the background (eq. 65).

    `separation` is √q̃ of the background's Asimov data.
    """
    beyond = (statistic - separation**2) / (2 * np.maximum(separation, 1e-8))
    return np.where(statistic <= separation**2, np.sqrt(statistic) - separation, beyond)


def log_cls(deficits: Floats | float, separation: Floats | float) -> Floats:
    return np.minimum(log_ndtr(-deficits - separation) - log_ndtr(-deficits), 0)


def asymptotic_levels(
    below: float, separation: float, minus_2_ln_q: float, significance: float
) -> Levels:
    """The levels of an outcome that lies `below` standard deviations under the background."""
    tails = {
        "cls": np.exp(log_cls(below, separation)),
        "cl_sb": ndtr(-below - separation),
        "cl_b": ndtr(-below),
        # For an excess this is the p-value of q₀, since q̃ cannot tell how large the excess is.
        "one_minus_cl_b": ndtr(-significance if significance > 0 else below),
        "p_value": ndtr(-significance),
    }
    return Levels(
        minus_2_ln_q=float(minus_2_ln_q),
        **{name: max(float(value), SMALLEST) for name, value in tails.items()},
        **{f"{name}_error": 0.0 for name in _ERRORS},
        bounds=tuple(name for name, value in tails.items() if value <= SMALLEST),
    )


def expected_levels(separation: float) -> tuple[Levels, ...]:
    """The bands expected of the background, in order of rising CLs."""
    return tuple(
        asymptotic_levels(-it, separation, separation * (separation - 2 * it), max(it, 0))
        for it in SIGMAS
    )
