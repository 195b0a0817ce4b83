"""The shape of a signal in one variable, interpolated by moving its quantiles with the mass."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline, CubicSpline, make_lsq_spline
from scipy.special import ndtr, ndtri

from stats.base.estimates import Floats


@dataclass(frozen=True)
class MovingShape:
    """Points of the cumulative distribution follow smooth curves in the mass.

    A peak or an end point therefore slides from one simulated mass to the next. Interpolated bin by
    bin, it would fade in one place and grow in another. See Read, NIM A 425 (1999) 357.
    """

    masses: Floats
    quantiles: Floats
    """For each mass, rising values of the variable, which divide it into cells."""
    shares: Floats
    """For each mass, the share of the signal in each cell."""
    edges: Floats
    """The inner edges of the bins to fill."""
    floor: float
    """A share spread over all bins, for tails that the simulation is too small to show."""
    degree: int | None = None
    """The degree of polynomials that smooth the points. Without one, splines pass through them."""

    def smoothed(self, events: Floats) -> "MovingShape":
        """With the lowest degree that the noise of so many `events` at each mass allows."""
        levels = self._levels
        variances = ndtr(levels) * ndtr(-levels) * 2 * np.pi * np.exp(levels**2) / events[:, None]
        widths = np.gradient(self.quantiles, axis=1) / np.gradient(levels, axis=1)
        for degree in range(1, min(len(self.masses) - 3, 6)):
            trial = replace(self, degree=degree)
            quantiles, fitted = trial.points(self.masses)
            pulls = (quantiles - self.quantiles) / widths - (fitted - levels)
            if (pulls**2 / variances).mean() < 1.5 * (1 - (degree + 1) / len(self.masses)):
                return trial
        return self

    def refit(self, shares: Floats) -> "MovingShape":
        return replace(self, shares=shares)

    @cached_property
    def _levels(self) -> Floats:
        shares = np.maximum(self.shares, self.floor / 10)
        return ndtri(shares.cumsum(axis=1)[:, :-1] / shares.sum(axis=1, keepdims=True))

    @cached_property
    def _curves(self) -> BSpline | CubicSpline:
        points = np.stack([self.quantiles, self._levels], axis=1)
        if self.degree is None:
            return CubicSpline(self.masses, points)
        degree = min(self.degree, len(self.masses) - 1)
        return make_lsq_spline(self.masses, points, self.masses[[0, -1]].repeat(degree + 1), degree)

    def points(self, masses: Floats) -> tuple[Floats, Floats]:
        """The quantiles at each mass, and their levels as standard deviations of a Gaussian."""
        both = np.sort(self._curves(masses), axis=-1)
        # Two points must never coincide, since the slope between them is needed.
        both += 1e-9 * np.ptp(both, axis=-1, keepdims=True) * np.arange(both.shape[-1])
        return both[:, 0], both[:, 1]

    def __call__(self, masses: Floats) -> Floats:
        """The logarithm of each bin's share."""
        below = ndtr(_monotone_cubics(*self.points(masses.ravel()), self.edges))
        shares = np.maximum(np.diff(below, prepend=0, append=1), 0)
        return np.log(shares + self.floor / shares.shape[1]).reshape(*masses.shape, -1)


def _monotone_cubics(x: Floats, y: Floats, at: Floats) -> Floats:
    """A rising curve through each row of points, which goes on straight beyond them.

    SciPy's `PchipInterpolator` would need a call for each row, and a fit has thousands.
    """
    widths = np.diff(x)
    chords = np.diff(y) / widths
    slopes = np.c_[chords[:, 0], 2 / (1 / chords[:, :-1] + 1 / chords[:, 1:]), chords[:, -1]]
    rows, piece = np.arange(len(x))[:, None], (x[:, 1:-1, None] <= at).sum(axis=1)
    width, chord = widths[rows, piece], chords[rows, piece]
    along = (at - x[rows, piece]) / width
    t = np.clip(along, 0, 1)
    bend = (1 - t) * (slopes[rows, piece] - chord) - t * (slopes[rows, piece + 1] - chord)
    return y[rows, piece] + width * (chord * along + t * (1 - t) * bend)
