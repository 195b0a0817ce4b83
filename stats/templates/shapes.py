"""Analytic shapes, for templates that are made from parameters instead of events."""

import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Floats


def peak_shares(edges: ArrayLike, mass: float, width: float, tail: float = 0.0) -> Floats:
    """The share of a mass peak that falls in each bin. What lies outside the edges is lost.

    Parameters
    ----------
    edges
        The rising edges of the bins.
    mass, width
        The mean and the standard deviation of a Gaussian.
    tail
        The mean of an exponential that is subtracted from it, as energy that goes unseen is.

    >>> peak_shares([115, 125, 135], 125, 10).round(4)
    array([0.3413, 0.3413])
    """
    from scipy.stats import exponnorm, norm  # It is slow to import.

    ends = np.asarray(edges, float)
    if not (width > 0 and tail >= 0 and (np.diff(ends) > 0).all()):
        raise ValueError("a peak needs a positive `width`, no negative `tail`, and rising `edges`")
    if not tail:
        return np.diff(norm.cdf(ends, mass, width))
    return np.diff(exponnorm.sf(mass - ends, tail / width, scale=width)).clip(0)
