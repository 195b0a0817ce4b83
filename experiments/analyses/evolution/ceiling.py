"""Boosted trees on the leaves of a search, trained on its events and scored on its test events."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr.tables.identity import Identity
from dcsr.tables.spectra import equal_spectrum_weights
from experiments.analyses.checks.list_variables import VARIABLES_PER_LIST, beside, list_variables
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.settings import EvolveSettings
from stats.base.estimates import Flags, Floats
from stats.variables.ceiling import training_draw

TREES, NETWORKS = CEILINGS = "Boosted trees", "Networks and trees"
# So many fix the paired gap to the formula to a few parts in a thousand.
_MOST_TEST_EVENTS, _MOST_TEST_VALUES = 50_000, 10_000_000
# The variables of a list take far longer to compute than a leaf does.
_MOST_TEST_LISTS = 40_000


@dataclass(frozen=True)
class Ceiling:
    """The events of the trees, in their order in the search's table. `rows` flags the test ones."""

    settings: EvolveSettings
    rows: Flags
    leaves: pd.DataFrame
    target: Floats
    is_test: Flags
    weight: Floats
    event: Any
    seed: int

    @classmethod
    def of(
        cls, settings: EvolveSettings, events: SearchEvents, model: Any, rows: Flags
    ) -> "Ceiling":
        """`rows` are the events to score. Of very many, a share is taken."""
        seed, is_regression = model.seed_, settings.target is not None
        width = len(events.inputs) + VARIABLES_PER_LIST * len(events.lists)
        most = np.clip(_MOST_TEST_VALUES // width, 10_000, _MOST_TEST_EVENTS)
        most = min(most, _MOST_TEST_LISTS) if events.lists else most
        if (count := rows.sum()) > most:
            places = Identity.of(events.table).place(seed + 3)
            # A rare class stays whole. Every figure is the same for any total weight of a class.
            sizes = np.bincount(events.is_background[rows], minlength=2)[1 * events.is_background]
            rows = rows & (places * sizes < most / (1 + (sizes < count)))
        weight = events.weight * (~events.is_test & ~(events.is_background & is_regression))
        if settings.decorrelate:
            masses, training = events.values(settings.decorrelate), weight != 0
            is_signal = 1.0 * ~events.is_background[training]
            weight[training] = equal_spectrum_weights(masses[training], is_signal, weight[training])
        training, drawn = training_draw(weight, events.is_background, width, seed)
        weight = events.weight * rows
        weight[training] = drawn
        used = rows | (weight != 0)
        target = events.values(settings.target) if settings.target else 1.0 * ~events.is_background
        parts = target[used], rows[used], weight[used], events.event[used]
        table = events.table[used]
        leaves = beside(model.leaves(table), list_variables(table, events.lists, settings.irc_safe))
        if settings.networks:
            leaves = beside(leaves, table[events.rivals])
        return cls(settings, rows, leaves, *parts, seed)

    def values(self, model: Any) -> Floats:
        """The trees' prediction for `rows`, under the loss and the units of the search."""
        options: dict[str, Any] = {"seed": self.seed}
        if self.settings.target is not None:
            options |= {"loss": model.loss, "target_unit": model.formula_.unit}
        return stats.tree_ceiling(self.leaves, self.target, self.is_test, self.weight, **options)

    def information(self) -> stats.Information:
        hypothesis = self.settings.hypothesis
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return stats.information_ceiling(
                self.leaves,
                self.target,
                self.is_test,
                self.weight,
                hypotheses=None if hypothesis is None else [hypothesis],
                window=self.settings.window,
                groups=self.event,
                networks=self.settings.networks,
                seed=self.seed,
            )
