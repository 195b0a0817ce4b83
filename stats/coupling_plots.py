"""How the score of a coupling depends on a variable."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from dcsr.tables.columns import finite, numbers
from stats.base.estimates import Floats
from stats.couplings.information import bin_means, bin_places
from stats.cuts.scanning import checked_weights
from stats.style import axes_or_new, hep_style, plain

_POINTS = 20


def score_profile(values: ArrayLike, scores: ArrayLike, weights: ArrayLike | None = None) -> Floats:
    """The rows of the mean value, the mean score and its error, in bins of the finite values."""
    score = finite(scores, "the score")
    value = numbers(values, "the variable", len(score))
    known = np.isfinite(value)
    weight = checked_weights(weights, len(score), "sample")[known]
    place = bin_places(value[known], weight, _POINTS)
    _, means, variances = bin_means(place, score[known], weight)
    return np.array([bin_means(place, value[known], abs(weight))[1], means, np.sqrt(variances)])


@hep_style()
def plot_score_profile(profile: Floats, label: str, ax: Axes | None = None) -> Axes:
    """The result of `score_profile`. For an optimal observable, it is a straight line."""
    ax = axes_or_new(ax)
    values, means, errors = profile
    ax.errorbar(values, means, errors, fmt="o")
    ax.set(xlabel=plain(label), ylabel="Mean score")
    ax.margins(x=0.05)
    return ax
