"""How a variable does on test events, with statistical errors."""

import numpy as np

import stats
from dcsr.tables.arrays import Floats, Indices
from stats.base.estimates import Estimate, weighted_mean
from stats.mass.response import root_mean_square

Scores = dict[str, Estimate]


def regression_scores(
    loss: str, values: Floats, target: Floats, weight: Floats, event: Indices
) -> Scores:
    scores = {}
    if loss == "squared":
        scores["RMS error"] = root_mean_square(values - target, weight, event)
    elif loss == "absolute":
        scores["absolute error"] = weighted_mean(abs(values - target), weight, event)
    elif loss == "relative_rms":
        scores["relative RMS"] = root_mean_square(values / target - 1, weight, event)
    elif target.all():
        scores["relative error"] = stats.relative_error(values, target, weight, groups=event)
    if np.ptp(target):
        scores["slope"] = stats.slope(values, target, weight, groups=event)
    return scores
