"""Training and judging one set of variables at a time, for the variable search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd

from dcsr.tables.frames import units_of
from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.boosting import training_weights
from stats.classifiers.dataset import Dataset
from stats.classifiers.training import score, train
from stats.cuts.curves import SicCurve, sic_curve
from stats.cuts.scanning import UNGROUPED
from stats.variables.screening import Codes, coarse_codes, expected_gains


@dataclass(frozen=True)
class Trials:
    """Events in plain arrays, which joblib shares with its workers instead of copying them.

    `values` has a row for each variable. Its first `split` events train, and the others choose.
    """

    names: tuple[str, ...]
    units: dict[str, str]
    values: Floats
    codes: Codes
    is_signal: Flags
    weights: Floats
    positive_weights: Floats
    events: Indices | None
    split: int
    classifier: Any
    min_background: float
    seed: int

    @classmethod
    def of(
        cls,
        data: Dataset,
        names: Sequence[str],
        trains: Flags,
        chooses: Flags,
        classifier: Any,
        min_background: float,
        seed: int,
    ) -> "Trials":
        inputs = data.inputs(names)
        rows = np.concatenate([np.flatnonzero(trains), np.flatnonzero(chooses)])
        values = inputs.to_numpy().T.take(rows, axis=1)
        is_signal, weights, split = data.is_signal[rows], data.weights[rows], int(trains.sum())
        return cls(
            tuple(names),
            units_of(inputs),
            values,
            np.array([coarse_codes(column) for column in values]),
            is_signal,
            weights / np.where(is_signal, weights[is_signal].sum(), weights[~is_signal].sum()),
            training_weights(values.T[:split], is_signal[:split], weights[:split]),
            None if data.events is None else data.events[rows],
            split,
            classifier,
            min_background,
            seed,
        )

    def key(self) -> str:
        """Identifies the events and settings, in terms that do not depend on the code's layout."""
        model = self.classifier
        settings = {
            name: type(value).__name__ if hasattr(value, "get_params") else value
            for name, value in model.get_params().items()
        }
        return str(joblib.hash(vars(self) | {"classifier": (type(model).__name__, settings)}))

    def merit(self, variables: Sequence[str]) -> float:
        """Maximum SIC on the events that choose, less its error so that no lucky tail wins."""
        choosing = slice(self.split, None)
        scores = score(self.fit(variables), self._table(variables, choosing))
        curve = self._curve(scores, choosing)
        assured = np.max((curve.sic - curve.sic_error)[curve.reliable], initial=1)
        # Among sets that no cut helps yet, the better separated one has more prospect.
        return float(assured + 1e-3 * curve.separation)

    def fit(self, variables: Sequence[str]) -> Any:
        training = slice(self.split)
        inputs = self._table(variables, training)
        return train(
            self.classifier, inputs, self.is_signal[training], self.positive_weights, self.seed
        )

    def screen(self, variables: Sequence[str], model: Any) -> list[list[str]]:
        """Candidates by promise: among signal-like events, where SIC is won, and among all."""
        everything = slice(None)
        scores = score(model, self._table(variables, everything))
        curve = self._curve(scores, everything)
        at_best = curve.signal_efficiency[curve.low >= curve.best_cut.low].max()
        threshold = curve.low[curve.signal_efficiency >= min(2 * at_best, 0.6)].max()
        orders = []
        for rows in (np.flatnonzero(scores >= threshold), np.arange(len(scores))):
            codes = self.codes.take(rows, axis=1)
            events = scores[rows], self.is_signal[rows], self.weights[rows]
            gains = expected_gains(codes, codes[self._positions(variables)], *events)
            orders.append([self.names[index] for index in np.argsort(-gains, kind="stable")])
        return orders

    def ordered(self, variables: Sequence[str]) -> list[str]:
        """The order of a set's columns, which does not depend on how the set was reached."""
        return sorted(variables, key=self.names.index)

    def _positions(self, variables: Sequence[str]) -> list[int]:
        return sorted(map(self.names.index, variables))

    def _table(self, variables: Sequence[str], rows: slice) -> pd.DataFrame:
        values = np.asarray(self.values[self._positions(variables), rows])
        table = pd.DataFrame(values.T, columns=self.ordered(variables), copy=False)
        table.attrs["units"] = {name: self.units[name] for name in variables if name in self.units}
        return table

    def _curve(self, scores: Floats, rows: slice) -> SicCurve:
        signal, weights = self.is_signal[rows], self.weights[rows]
        classes = scores[signal], scores[~signal], weights[signal], weights[~signal]
        groups = UNGROUPED
        if self.events is not None:
            groups = self.events[rows][signal], self.events[rows][~signal]
        return sic_curve(*classes, groups=groups, kind="above", min_background=self.min_background)
