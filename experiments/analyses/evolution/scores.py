"""How a variable does on test events, with statistical errors."""

from dataclasses import replace
from typing import Any

import numpy as np

import stats
from dcsr.tables.arrays import Floats, Indices
from stats.base.estimates import Estimate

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


def best_factor(values: Floats, target: Floats, weight: Floats) -> float:
    """The factor on a variable that minimises its relative error: a weighted median."""
    usable = np.isfinite(values) & (values != 0) & (target != 0)
    ratios = target[usable] / values[usable]
    if not len(ratios):
        return 1.0
    order = np.argsort(ratios)
    below = np.cumsum((weight[usable] / abs(ratios))[order])
    return float(ratios[order][np.argmax(below >= below[-1] / 2)])


def calibration(
    loss: str, values: Floats, target: Floats, weight: Floats, *, shifts: bool = False
) -> tuple[float, float]:
    """The factor and the shift that a search under this loss would give a variable.

    The resolution loss matches the target's mean, and its slope too if the search `shifts`. Any
    other loss takes its best factor. A variable that no factor suits stays as it is.
    """
    usable = np.isfinite(values)
    values, target, weight = values[usable], target[usable], weight[usable]
    if not (weight.sum() > 0 and values[weight > 0].any()):
        return 1.0, 0.0
    factor: Any
    shift: Any = 0.0
    with np.errstate(all="ignore"):
        if loss == "resolution":
            # As in the search, rare values far out do not count.
            values = np.clip(values, *np.quantile(values, [0.001, 0.999]))
            mean, mean_target = (np.average(each, weights=weight) for each in (values, target))
            factor = mean_target / mean
            if shifts:
                lever = weight * (target - mean_target)
                factor = _three_digits(float(lever @ target / (lever @ values)))
                shift = mean_target - factor * mean
        elif loss in ("relative", "absolute"):
            factor = best_factor(
                values, target, weight if loss == "relative" else weight * abs(target)
            )
        else:
            weight = weight / target**2 if loss == "relative_rms" else weight
            factor = (weight * values) @ target / ((weight * values) @ values)
    if not (np.isfinite([factor, shift]).all() and factor):
        return 1.0, 0.0
    return _three_digits(factor), _three_digits(shift)


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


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


def by_event(information: "stats.Information", event: Indices) -> "stats.Information":
    """With the errors of rows that fluctuate together if they have the same `event`."""
    influence = np.bincount(np.unique(event, return_inverse=True)[1], information.influence)
    return replace(
        information, influence=influence.astype(float), error=float(np.linalg.norm(influence))
    )


def resolution_per_event(information: "stats.Information") -> Estimate:
    """1/√I: a fit of the shape to N signal events resolves this, divided by √N.

    The error is half the range that I ± its error spans. If that range has no end, because I is
    within its error of zero, the resolution is infinite.
    """
    value, error = information.value, information.error
    if not value > error:
        return Estimate(np.inf, 0.0)
    return Estimate(value**-0.5, ((value - error) ** -0.5 - (value + error) ** -0.5) / 2)
