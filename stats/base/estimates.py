"""Figures with errors, and the bookkeeping that pairs two figures taken on the same events."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stats.display import Row, Tabulated, with_error

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Estimate:
    """A value and its statistical error, one standard deviation."""

    value: float
    error: float

    def __str__(self) -> str:
        return with_error(self.value, self.error)

    def _repr_html_(self) -> str:
        return str(self)


class Estimates(Tabulated, dict[str, Estimate]):
    """A dict of estimates by name."""

    def _rows(self) -> list[Row]:
        return [{"Name": name, "Value": estimate} for name, estimate in self.items()]


@dataclass(frozen=True)
class Tally:
    """A function of weighted event counts, with each event's first-order influence on it.

    Arithmetic carries the influences along, so shared events cancel in differences and ratios.

    >>> passed, total = Tally.of(np.array([1.0, 0, 0, 0])), Tally.of(np.ones(4))
    >>> round((passed / total).estimate().error ** 2, 6) == 0.25 * 0.75 / 4
    True
    """

    value: float
    influence: Floats

    @classmethod
    def of(cls, weights: Floats) -> "Tally":
        return cls(weights.sum(), weights)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.value + other.value, self.influence + other.influence)

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(self.value - other.value, self.influence - other.influence)

    def __truediv__(self, other: "Tally") -> "Tally":
        divisor = other.value or np.nan
        ratio = self.value / divisor
        return Tally(ratio, (self.influence - ratio * other.influence) / divisor)

    def sqrt(self) -> "Tally":
        root = np.sqrt(self.value) if self.value > 0 else np.nan
        return Tally(root, self.influence / (2 * root))

    def estimate(self, groups: Indices | None = None) -> Estimate:
        """Rows with the same group number are one event, and fluctuate together."""
        influence = self.influence if groups is None else np.bincount(groups, self.influence)
        return Estimate(float(self.value), float(np.linalg.norm(influence)))


def weighted_mean(values: Floats, weights: Floats, groups: Indices | None = None) -> Estimate:
    """The mean and its error. Rows with the same group number count as one event."""
    mean = weights @ values / weights.sum()
    return Tally(mean, weights * (values - mean) / weights.sum()).estimate(groups)


def mean_of_trials(values: Floats) -> Estimate:
    """The mean of a few independent trials, with the error from their sample variance."""
    return Estimate(float(values.mean()), float(values.std(ddof=1) / np.sqrt(len(values))))


def success_rate(successes: Flags) -> Estimate:
    """The share of trials that succeed.

    Two errors span Wilson's interval, which unlike the binomial error does not vanish at 0 and 1.
    """
    trials, rate, z = len(successes), float(np.mean(successes)), 2
    centre = (trials * rate + z**2 / 2) / (trials + z**2)
    half_width = z * np.sqrt(trials * rate * (1 - rate) + z**2 / 4) / (trials + z**2)
    return Estimate(rate, float(abs(centre - rate) + half_width) / z)
