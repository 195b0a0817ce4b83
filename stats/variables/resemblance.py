"""Which known variables a new one resembles, by weighted rank correlation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Flags, Floats, Indices, Tally
from stats.classifiers.binning import bin_numbers, quantile_edges
from stats.cuts.scanning import checked_groups, checked_weights
from stats.display import Row, Tabulated

_SLICES = 40
# Ranks among fewer events than this say little.
_EVENTS_PER_SLICE = 25


@dataclass(frozen=True)
class Likeness:
    """The rank correlation with one known variable: over all events, and at equal true values."""

    name: str
    correlation: Estimate
    within: Estimate | None = None


@dataclass(frozen=True)
class Resemblance(Tabulated):
    """The `closest` known variables, the closest first, out of so many that were `compared`."""

    closest: list[Likeness]
    compared: int

    def _rows(self) -> list[Row]:
        return [
            {"Variable": it.name, "Rank correlation": it.correlation, "At equal truth": it.within}
            for it in self.closest
        ]


def resemblance(
    values: ArrayLike,
    known: Mapping[str, ArrayLike] | pd.DataFrame,
    weights: ArrayLike | None = None,
    *,
    within: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    most: int = 5,
) -> Resemblance:
    """The known variables that order the events most nearly as `values` does, or in reverse.

    The measure is Spearman's correlation of weighted ranks, in which ties share their mean rank.
    It is 1 for any rising function of a variable, and no tail can dominate it.

    Parameters
    ----------
    values
        The variable, such as a learned formula or a classifier's score.
    known
        The variables to compare it with. Each counts where both have a value. One is passed over
        if that is under half of the events, if it is constant, or if it repeats an earlier one.
    weights
        The event weights, which may be negative.
    within
        A true value such as the generated mass. All variables that grow with it correlate, so
        the events are ranked again among those of one true value, and that figure decides the
        order. Over 40 different values are taken in up to 40 slices of equal population.
    groups
        Event numbers. Rows with the same number count as one event in the errors.
    most
        How many variables to give.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000))
    >>> best = resemblance(np.exp(-x), {"y": y, "x": x}).closest[0]
    >>> best.name, round(best.correlation.value, 6)
    ('x', -1.0)
    """
    own = np.asarray(values, float)
    columns = {str(name): np.asarray(known[name], float) for name in known}
    truth = None if within is None else np.asarray(within, float)
    shapes = {it.shape for it in (own, truth, *columns.values()) if it is not None}
    if own.ndim != 1 or len(shapes) > 1:
        raise ValueError("values, known and within must hold one number for each event")
    weight = checked_weights(weights, len(own), "variable")
    events = checked_groups(groups, len(own), "variable")
    whole, defined = np.zeros(len(own), np.intp), np.isfinite(own)
    slices = whole if truth is None else _slices(truth)
    overall = _Ranks(own, whole)
    deciding = overall if truth is None else _Ranks(own, slices)

    def correlation(ranks: _Ranks, name: str) -> Tally:
        shared: Flags = defined & np.isfinite(columns[name])
        return _correlation(ranks, _Ranks(columns[name], ranks.slices), weight * shared)

    sizes: dict[float, str] = {}
    compared = 0
    for name, column in columns.items():
        is_common = 2 * np.isfinite(column[defined]).sum() >= defined.sum() > 0
        if is_common and np.isfinite(size := abs(correlation(deciding, name).value)):
            sizes.setdefault(round(size, 7), name)
            compared += 1
    closest = [
        Likeness(
            name,
            correlation(overall, name).estimate(events),
            None if truth is None else correlation(deciding, name).estimate(events),
        )
        for _, name in sorted(sizes.items(), reverse=True)[:most]
    ]
    return Resemblance(closest, compared)


def _slices(truth: Floats) -> Indices:
    distinct, places = np.unique(truth, return_inverse=True)
    if len(distinct) <= min(_SLICES, len(truth) / 2):
        return places
    count = int(np.clip(len(truth) // _EVENTS_PER_SLICE, 1, _SLICES))
    return bin_numbers(truth, quantile_edges(truth, count))


class _Ranks:
    """The order of a variable's values within each slice of the events."""

    def __init__(self, values: Floats, slices: Indices) -> None:
        self.slices = slices
        self._levels = np.unique(values, return_inverse=True)[1]
        if slices.any():
            self._levels = np.unique(slices * len(values) + self._levels, return_inverse=True)[1]

    def below(self, amounts: Floats) -> Floats:
        """Each event's sum of the amounts at lower values in its slice, with half of the ties'."""
        at_level, in_slice = np.bincount(self._levels, amounts), np.bincount(self.slices, amounts)
        earlier = (np.cumsum(in_slice) - in_slice)[self.slices]
        return (np.cumsum(at_level) - at_level / 2)[self._levels] - earlier


def _correlation(first: _Ranks, second: _Ranks, weights: Floats) -> Tally:
    slices = first.slices
    totals = np.bincount(slices, weights)[slices]
    weights = np.where(totals > 0, weights, 0)
    shares = weights / np.where(totals > 0, totals, 1)
    ranks = {it: it.below(shares) - 0.5 for it in (first, second)}

    def product(one: _Ranks, other: _Ranks) -> Tally:
        # An event enters through its own ranks, and by moving the ranks of all the others.
        moved = -one.below(shares * ranks[other]) - other.below(shares * ranks[one])
        moved -= np.bincount(slices, shares * moved)[slices]
        own = ranks[one] * ranks[other]
        return Tally(float(weights @ own), weights * (own + moved))

    spreads = product(first, first), product(second, second)
    if not min(it.value for it in spreads) > 1e-12 * abs(weights).sum():
        return Tally(np.nan, weights)
    result = product(first, second) / spreads[0].sqrt() / spreads[1].sqrt()
    # Negative weights can take it just beyond its range.
    return Tally(float(np.clip(result.value, -1, 1)), result.influence)
