"""Scaling a known variable as a search scales its formulas, so that the two compare fairly."""

import numpy as np

from stats.base.estimates import Floats


def best_factor(values: Floats, target: Floats, weights: Floats) -> float:
    """The factor on a variable that minimises its relative error. It is a weighted median."""
    usable = np.isfinite(values) & (values != 0) & (target != 0)
    ratios = target[usable] / values[usable]
    if not len(ratios):
        return 1.0
    order = np.argsort(ratios)
    below = np.cumsum((weights[usable] / abs(ratios))[order])
    return float(ratios[order][np.argmax(below >= below[-1] / 2)])


def calibration(
    loss: str, values: Floats, target: Floats, weights: Floats, *, shifts: bool = False
) -> tuple[float, float]:
    """The factor and the shift, to three digits, that a search would give a variable.

    The resolution loss matches the target's mean, and its slope too if the search `shifts` its
    formulas by a constant. Any other loss takes the factor that minimises it. A variable that no
    factor suits stays as it is.
    """
    usable = np.isfinite(values)
    values, target, weights = values[usable], target[usable], weights[usable]
    if not (weights.sum() > 0 and values[weights > 0].any()):
        return 1.0, 0.0
    shift = 0.0
    with np.errstate(all="ignore"):
        if loss == "resolution":
            factor, shift = _matching_mean(values, target, weights, shifts)
        elif loss == "relative":
            factor = best_factor(values, target, weights)
        elif loss == "absolute":
            factor = best_factor(values, target, weights * abs(target))
        else:
            weights = weights / target**2 if loss == "relative_rms" else weights
            factor = float((weights * values) @ target / ((weights * values) @ values))
    if not (np.isfinite([factor, shift]).all() and factor):
        return 1.0, 0.0
    return _three_digits(factor), _three_digits(shift)


def _matching_mean(
    values: Floats, target: Floats, weights: Floats, shifts: bool
) -> tuple[float, float]:
    # As in the search, rare values far out do not count.
    values = np.clip(values, *np.quantile(values, [0.001, 0.999]))
    mean, mean_target = (np.average(each, weights=weights) for each in (values, target))
    if not shifts:
        return float(mean_target / mean), 0.0
    lever = weights * (target - mean_target)
    factor = _three_digits(float(lever @ target / (lever @ values)))
    return factor, float(mean_target - factor * mean)


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")
