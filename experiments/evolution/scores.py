"""How a variable does on test events, with statistical errors."""

import numpy as np
from scipy.stats import rankdata

import stats
from dcsr.tables.arrays import Floats, Indices
from stats.estimates import Estimate

Scores = dict[str, Estimate]


def weighted_mean(values: Floats, weight: Floats, event: Indices | None = None) -> Estimate:
    """Rows with the same `event` fluctuate together."""
    mean = weight @ values / weight.sum()
    pulls = weight * (values - mean) / weight.sum()
    return Estimate(
        float(mean), float(np.linalg.norm(pulls if event is None else np.bincount(event, pulls)))
    )


def root(square: Estimate) -> Estimate:
    value = float(np.sqrt(max(square.value, 0)))
    return Estimate(value, square.error / (2 * value) if value else 0.0)


def relative_error(
    values: Floats, target: Floats, weight: Floats, event: Indices | None = None
) -> Estimate:
    """Choi's fitness, the mean of |v/M − 1|."""
    return weighted_mean(abs(values / target - 1), weight, event)


def slope(values: Floats, target: Floats, weight: Floats, event: Indices | None = None) -> Estimate:
    """Of the straight-line fit of the variable against the target."""
    lever = target - weighted_mean(target, weight).value
    centred = values - weighted_mean(values, weight).value
    spread = weighted_mean(lever**2, weight).value
    value = weighted_mean(lever * centred, weight).value / spread
    return Estimate(
        value, weighted_mean(lever * (centred - value * lever), weight, event).error / spread
    )


def rank_correlation(first: Floats, second: Floats, weight: Floats) -> Estimate:
    """Spearman's, with its error for variables that are nearly uncorrelated."""
    product = np.ones(len(weight))
    for values in (first, second):
        ranks = rankdata(values)
        ranks -= weighted_mean(ranks, weight).value
        product *= ranks / (root(weighted_mean(ranks**2, weight)).value or np.inf)
    return weighted_mean(product, weight)


def best_factor(values: Floats, target: Floats, weight: Floats) -> float:
    """The factor on a variable that minimises its relative error: a weighted median."""
    usable = np.isfinite(values) & (values != 0) & (weight > 0)
    ratios = target[usable] / values[usable]
    return float(
        np.quantile(ratios, 0.5, weights=weight[usable] / abs(ratios), method="inverted_cdf")
    )


def regression_scores(
    loss: str, values: Floats, target: Floats, weight: Floats, event: Indices
) -> Scores:
    scores = {}
    if loss == "squared":
        scores["RMS error"] = root(weighted_mean((values - target) ** 2, weight, event))
    elif loss == "absolute":
        scores["absolute error"] = weighted_mean(abs(values - target), weight, event)
    elif loss == "relative_rms":
        scores["relative RMS"] = root(weighted_mean((values / target - 1) ** 2, weight, event))
    elif target.all():
        scores["relative error"] = relative_error(values, target, weight, event)
    if np.ptp(target):
        scores["slope"] = slope(values, target, weight, event)
    return scores


def resolution_per_event(information: "stats.Information") -> Estimate:
    """1/√I: a fit of the shape to N signal events resolves this, divided by √N."""
    if not information.value > 2 * information.error:
        return Estimate(np.inf, 0.0)
    value = information.value**-0.5
    return Estimate(value, value * information.error / (2 * information.value))
