"""Subsamples that stand for all events, however uneven the weights are.

The search looks at a limited number of events at a time. If those were drawn evenly, they could
miss the few that hold most of the weight. So heavy events are drawn more often, and their weights
are lowered to match. Light events keep their chance, since under weights of 1/σ² they matter as
much as the heavy ones.
"""

from copy import copy
from dataclasses import dataclass

import numpy as np

from dcsr.objectives.base import BoundObjective
from dcsr.tables.arrays import Floats, Indices

# The search trains on at most 262,144 events, so holding more than this would only cost time.
MOST_EVENTS = 1_000_000
# An event is heavy beyond this many times the mean weight. At most a fifth of the draws then go
# to such events on account of their weight.
_HEAVY = 4


@dataclass(frozen=True)
class Subsample:
    """Some events, and the objective under whose weights they stand for the whole sample."""

    objective: BoundObjective
    events: Indices

    def __len__(self) -> int:
        return len(self.events)

    def at_most(self, count: int) -> "Subsample":
        """So many events, each once. Unless some are heavy, they are the first."""
        if len(self) <= count:
            return self
        if np.ptp(self.objective.weight) == 0:
            return Subsample(self.objective, self.events[:count])
        places, chance = drawn(self._importance(), count)
        return self._reweighted(places, 1 / chance)

    def with_repeats(self) -> "Subsample":
        """The same loss, with each heavy event split into copies that are spread evenly.

        Any stretch of a few hundred rows is then a fair sample of the weight.
        """
        copies = self._importance().astype(np.intp)
        places = np.repeat(np.arange(len(self)), copies)
        number = np.arange(len(places)) - (np.cumsum(copies) - copies)[places]
        order = np.argsort((number + (places + 0.5) / len(self)) / copies[places], kind="stable")
        return self._reweighted(places[order], 1 / copies[places[order]])

    def _importance(self) -> Floats:
        weight = self.objective.weight[self.events]
        # The background of the resolution loss has no target, and weights of another size.
        is_background = np.isnan(self.objective.target[self.events])
        return importance(weight, is_background.astype(np.intp) if is_background.any() else None)

    def _reweighted(self, places: Indices, factors: Floats) -> "Subsample":
        events, objective = self.events[places], self.objective
        if (factors != 1).any():
            objective = copy(objective)
            objective.weight = np.zeros(len(objective.weight))
            objective.weight[events] = self.objective.weight[events] * factors
        return Subsample(objective, events)


def thinned(
    weight: Floats, is_other: np.ndarray, draws: Floats, most: int
) -> tuple[np.ndarray, Floats]:
    """Flags for about `most` events of each of two classes, and weights that keep the yields.

    Heavy events are always drawn. `draws` are uniform from 0 to 1, and `is_other` is one class.
    """
    chance = np.zeros(len(weight), np.float32)
    for side in (~is_other, is_other):
        if count := np.count_nonzero(own := side & (weight != 0)):
            chance[own] = importance(weight[own]) * (most / count)
    is_drawn = draws < chance
    return is_drawn, weight[is_drawn] / np.minimum(chance[is_drawn], 1)


def importance(weight: Floats, group: Indices | None = None) -> Floats:
    """How many times likelier than a light one each event should be drawn, within its `group`."""
    size = abs(weight)
    if group is None:
        size /= _HEAVY * size.mean()
    else:
        size /= _HEAVY * (np.bincount(group, size)[group] / np.bincount(group)[group])
    return np.fmax(size, 1, out=size)


def drawn(importance: Floats, count: int) -> tuple[Indices, Floats]:
    """The places of `count` shuffled events, and each one's chance relative to a light event's.

    This is Ohlsson's sequential Poisson sampling. The events are in random order, so their places
    serve as its random numbers. The result is in random order too.
    """
    if len(importance) <= count or importance.max() == 1:
        places = np.arange(min(count, len(importance)))
        return places, np.ones(len(places))
    priority = np.arange(0.5, len(importance)) / importance
    threshold = np.partition(priority, count)[count]
    places = np.flatnonzero(priority < threshold)
    chance = np.minimum(importance[places], len(importance) / threshold)
    order = np.argsort((places + 0.5) / chance, kind="stable")
    return places[order], chance[order]
