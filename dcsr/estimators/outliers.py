"""Gross outliers of a target, such as a slipped decimal point or a failed reading.

A few of them decide a squared loss. They must not be confused with the large values of a falling
spectrum, a pole or a narrow peak, which are the physics. A smoother follows a spectrum, its misses
near a pole continue the smaller ones as a power law, and the events of a peak lie together. So an
outlier is a miss beyond any such law, and the outliers as a whole must be scattered.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from dcsr.tables.arrays import Floats

_LEAST_EVENTS, _LEAST_VALUES = 20, 10
# The tail is measured between these shares of the events, so outliers must be fewer than the first.
_TAIL = 0.06, 0.2
# Distances grow at least as this power of their rarity, which is faster than a Gaussian's do.
_LEAST_INDEX = 0.2
# An event is suspect if a tail with this power could not account for it.
_SUSPECT_INDEX = 0.4
# An outlier is at least so many times as far from the median as where the target's own tail ends.
_FAR = 2.5
# The share of those set aside that a tail may account for.
_FALSE_SHARE = 0.05
# Suspects lie together if their neighbours are far out this much more often than other events' are.
_TOGETHER = 0.12
_FOREST_EVENTS, _FOREST_SUSPECTS, _FOREST_INPUTS = 1500, 100, 50
# However exact a formula is elsewhere, a relative miss below this is not gross.
_DESCRIBED = 1.0


@dataclass(frozen=True)
class _Tail:
    """A power law for the share of events beyond a distance, which is `_TAIL[0]` at the `edge`."""

    edge: float
    index: float

    @classmethod
    def of(cls, distances: Floats) -> "_Tail":
        ordered = np.sort(distances)[::-1]
        first, last = (max(round(share * len(ordered)), 2) for share in _TAIL)
        if not ordered[last] > 0:
            # Most targets are equal, so the others are what there is to learn.
            return cls(np.inf, 1.0)
        index = np.log(ordered[first] / ordered[last]) / np.log((last + 1) / (first + 1))
        return cls(ordered[first], max(index, _LEAST_INDEX))

    def limit(self, distances: Floats, events: int) -> float:
        """The least of the distances that the law cannot account for among so many events.

        This is the rule of Benjamini and Hochberg.
        """
        far = np.sort(distances[distances > self.edge])[::-1]
        expected = events * _TAIL[0] * (far / self.edge) ** (-1 / self.index)
        return float(far[expected < _FALSE_SHARE * np.arange(1, len(far) + 1)].min(initial=np.inf))


def gross_outliers(
    columns: Sequence[Floats],
    target: Floats,
    weight: Floats,
    rough_fit: Callable[[Floats, Floats], Callable[[Floats], Floats]],
) -> NDArray[np.bool_]:
    """Flags for the outliers among shuffled events.

    A forest names the suspects. `rough_fit` finds a formula for the other events, which is the
    better judge if it comes closer to them.
    """
    flags, known = np.zeros(len(target), bool), min(len(target), _FOREST_EVENTS)
    if known < _LEAST_EVENTS or len(np.unique(target[:known])) < _LEAST_VALUES:
        return flags
    # A light event may be far out by right, as under weights of 1/σ² or in an enriched tail.
    lightness = np.sqrt(np.minimum(abs(weight) / np.median(abs(weight[:known])), 1))
    median = np.median(target[:known])
    distances = abs(target - median) * lightness
    if not (is_far := distances > _FAR * _Tail.of(distances[:known]).edge).any():
        return flags
    rows = np.union1d(np.arange(known), np.flatnonzero(is_far))
    inputs = np.array([it[rows] for it in columns]).T
    events, target, is_far = len(target), target[rows], is_far[rows]

    def misses_of(expected: Floats) -> Floats:
        """Relative to the prediction, since noise and a smoother's errors both grow with it."""
        size = np.median(abs(target[:known] - median)) + abs(expected - median)
        with np.errstate(all="ignore"):
            return np.nan_to_num(abs(target - expected) * lightness[rows] / size, nan=np.inf)

    def beyond(tail: _Tail, misses: Floats) -> NDArray[np.bool_]:
        return is_far & (misses >= tail.limit(misses[is_far], events))

    # Outliers do not sway a smoother of ranks.
    places = rankdata(inputs, axis=0)
    ranks = _smoothed(places, rankdata(target[:known]) / (known + 1))
    misses = misses_of(np.quantile(target[:known], ranks.clip(_TAIL[0] / 2, 1 - _TAIL[0] / 2)))
    tail = _Tail.of(misses[:known])
    suspects = beyond(replace(tail, index=min(tail.index, _SUSPECT_INDEX)), misses)
    if not suspects.any() or not _are_scattered(places, known, is_far, suspects):
        return flags

    others = np.flatnonzero(~suspects[:known])
    closer = misses_of(rough_fit(inputs[others], target[others])(inputs))
    if _Tail.of(closer[:known]).edge < tail.edge:
        misses, tail = closer, _Tail.of(closer[:known])
    flags[rows] = beyond(tail, misses) & (closer > _DESCRIBED)
    return flags & (abs(weight[flags]).sum() < _TAIL[0] * abs(weight).sum())


def _are_scattered(
    inputs: Floats, known: int, is_far: NDArray[np.bool_], suspects: NDArray[np.bool_]
) -> bool:
    tested = np.union1d(np.arange(known), np.flatnonzero(suspects)[:_FOREST_SUSPECTS])
    chance = _smoothed(inputs[tested], 1.0 * is_far[tested])
    return bool(chance[suspects[tested]].mean() < chance[:known].mean() + _TOGETHER)


def _smoothed(inputs: Floats, values: Floats) -> Floats:
    """What a forest predicts for each row without having seen it. The first rows have `values`."""
    # Imported here, since few tables need it.
    from sklearn.ensemble import ExtraTreesRegressor

    tried = min(inputs.shape[1], _FOREST_INPUTS)
    forest = ExtraTreesRegressor(
        32, max_features=tried, bootstrap=True, oob_score=True, random_state=0
    ).fit(inputs[: len(values)], values)
    others = inputs[len(values) :]
    return np.append(forest.oob_prediction_, forest.predict(others) if len(others) else [])
