"""How closely a variable follows a true value, such as a generated mass, with statistical errors.

Use `relative_error` and `slope` for any target, and `linearity` for events that were generated at
a few masses. A variable that is NaN in any event gives NaN.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Floats, Indices, Tally, weighted_mean
from stats.cuts.scanning import checked_groups
from stats.display import Row, Tabulated
from stats.templates.histograms import finite_array


def relative_error(
    values: ArrayLike,
    target: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
) -> Estimate:
    """The mean of |value / target − 1|, which is Choi's fitness of a mass variable.

    Parameters
    ----------
    values, target
        The variable and its true value in each event, in one unit.
    weights
        The event weights, which may be negative.
    groups
        Event numbers. Rows with the same number count as one event in the error.

    >>> print(relative_error([90, 130], [100, 100]))
    0.200 ± 0.071
    """
    values, target, weights, groups = checked_events(values, target, weights, groups)
    if not target.all():
        raise ValueError("the relative error is undefined where the target is 0")
    return weighted_mean(abs(values / target - 1), weights, groups)


def root_mean_square(values: Floats, weights: Floats, groups: Indices | None = None) -> Estimate:
    """The RMS about zero, such as that of residuals."""
    square = weighted_mean(values**2, weights, groups)
    value = float(np.sqrt(max(square.value, 0)))
    return Estimate(value, square.error / (2 * value) if value else 0.0)


def slope(
    values: ArrayLike,
    target: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
) -> Estimate:
    """The slope of the least-squares line of a variable against its true value.

    The error is White's, which holds even if the scatter grows with the target.

    Parameters
    ----------
    values, target
        The variable and its true value in each event.
    weights
        The event weights, which may be negative.
    groups
        Event numbers. Rows with the same number count as one event in the error.

    >>> slope([60, 80, 100], [120, 160, 200]).value
    0.5
    """
    values, target, weights, groups = checked_events(values, target, weights, groups)
    if not np.ptp(target):
        raise ValueError("a slope needs at least two different values of the target")
    lever = target - weighted_mean(target, weights).value
    centred = values - weighted_mean(values, weights).value
    variance = weighted_mean(lever**2, weights).value
    value = weighted_mean(lever * centred, weights).value / variance
    error = weighted_mean(lever * (centred - value * lever), weights, groups).error / variance
    return Estimate(value, error)


@dataclass(frozen=True)
class Linearity(Tabulated):
    """A mass variable's mean and width at each generated mass, and their summary.

    Attributes
    ----------
    slope, relative_error
        As the functions of these names give them, with every mass weighted alike.
    response
        The mean of value / mass.
    width
        The standard deviation over the mean, averaged over the masses.
    by_mass
        A table with the columns mass, mean, mean_error, width and width_error.
    """

    slope: Estimate
    response: Estimate
    width: Estimate
    relative_error: Estimate
    by_mass: pd.DataFrame

    def _rows(self) -> list[Row]:
        return [
            {
                "Mass": row.mass,
                "Mean": Estimate(row.mean, row.mean_error),
                "RMS ÷ mean": Estimate(row.width, row.width_error),
            }
            for row in self.by_mass.itertuples()
        ]

    def _caption(self) -> str:
        return f"Slope {self.slope}, relative error {self.relative_error}"


def linearity(
    values: ArrayLike,
    masses: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
) -> Linearity:
    """How the mean and the width of a variable follow the generated mass.

    Parameters
    ----------
    values, masses
        The variable and the generated mass in each event, in one unit.
    weights
        The event weights. They are scaled so that every mass counts alike, whatever its cross
        section.
    groups
        Event numbers. Rows with the same number count as one event in the errors.

    >>> linearity([90, 110, 180, 220], [100, 100, 200, 200]).by_mass["width"].round(3).tolist()
    [0.1, 0.1]
    """
    values, masses, weights, groups = checked_events(values, masses, weights, groups)
    weights = equal_mass_weights(masses, weights)
    line = slope(values, masses, weights, groups=groups)
    rows, width_influence = [], np.zeros(len(masses))
    for mass in np.unique(masses):
        here = masses == mass
        value, weight = values[here], weights[here]
        mean, square = (Tally.of(weight * value**power) / Tally.of(weight) for power in (1, 2))
        width = (square / mean / mean - Tally(1.0, 0 * weight)).sqrt()
        width_influence[here] = width.influence
        own_groups = None if groups is None else groups[here]
        estimates = mean.estimate(own_groups), width.estimate(own_groups)
        rows.append([mass, *(number for it in estimates for number in (it.value, it.error))])
    by_mass = pd.DataFrame(rows, columns=["mass", "mean", "mean_error", "width", "width_error"])
    mean_width = Tally(by_mass["width"].mean(skipna=False), width_influence / len(by_mass))
    return Linearity(
        slope=line,
        response=weighted_mean(values / masses, weights, groups),
        width=mean_width.estimate(groups),
        relative_error=relative_error(values, masses, weights, groups=groups),
        by_mass=by_mass,
    )


def equal_mass_weights(masses: Floats, weights: Floats) -> Floats:
    """The weights, scaled to a sum of 1 at each mass."""
    points, index = np.unique(masses, return_inverse=True)
    totals = np.bincount(index, weights)
    if (totals <= 0).any():
        raise ValueError(
            f"the weights at the mass {points[totals.argmin()]:g} have no positive sum"
        )
    return weights / totals[index]


def is_multiple(values: Floats, reference: Floats) -> bool:
    """Whether two variables have a constant ratio, to within 1% in 99% of the events."""
    with np.errstate(all="ignore"):
        ratio = np.nan_to_num(values / reference)
        return bool(np.mean(abs(ratio / np.median(ratio) - 1) < 0.01) >= 0.99)


def checked_events(
    values: ArrayLike, target: ArrayLike, weights: ArrayLike | None, groups: ArrayLike | None
) -> tuple[Floats, Floats, Floats, Indices | None]:
    """The arguments of this module's functions, as arrays of one length."""
    values, target = np.asarray(values, float), finite_array(target, "the true values")
    weights = np.ones_like(target) if weights is None else finite_array(weights, "the weights")
    if not (values.ndim == 1 and values.shape == target.shape == weights.shape):
        raise ValueError("the values, true values and weights must hold one number for each event")
    if not weights.sum() > 0:
        raise ValueError("there are no events, or their weights have no positive sum")
    return values, target, weights, checked_groups(groups, len(values), "variable")
