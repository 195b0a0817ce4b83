"""The events of a search under its systematic variations."""

import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from dcsr.estimators.variations import WEIGHT
from dcsr.objectives.significance import FIT_BINS, BinnedFit
from experiments.samples.varied import VariedRows
from stats.base.estimates import Flags, Floats


@dataclass(frozen=True)
class Sides:
    """For each source, a table for each of its sides: the changed columns, and the weights."""

    tables: Mapping[str, list[pd.DataFrame]]

    @classmethod
    def of(cls, varied: VariedRows) -> "Sides":
        """The rows are those of `varied.aligned`."""
        nominal = varied.aligned.weights

        def table(side: Any) -> pd.DataFrame:
            if not isinstance(side, pd.DataFrame):
                return pd.DataFrame({WEIGHT: side})
            # The values are in the nominal table's units, which a search may have set aside.
            return pd.DataFrame({WEIGHT: nominal} | {it: side[it].array for it in side})

        given = varied.for_fit()
        # A variation that changes nothing still has its place in the report, where it costs 0.
        for name in (it.name for it in varied.variations if it.combination == "pair"):
            given.setdefault(name, nominal)
        pairs = given.items()
        return cls({k: [*map(table, it if isinstance(it, tuple) else [it])] for k, it in pairs})

    def __getitem__(self, rows: Any) -> "Sides":
        return self._changed(lambda side: side[rows].reset_index(drop=True))

    def __bool__(self) -> bool:
        return bool(self.tables)

    @property
    def every(self) -> list[pd.DataFrame]:
        return [side for sides in self.tables.values() for side in sides]

    def sizes(self, weights: Floats) -> Floats:
        """The nominal `weights`, or a varied one where an event fails the nominal cuts."""
        for side in self.every:
            weights = np.where(weights != 0, weights, side[WEIGHT])
        return weights

    def times(self, factors: Floats) -> "Sides":
        return self._changed(lambda side: side.assign(**{WEIGHT: side[WEIGHT] * factors}))

    def acting_on(self, columns: Collection[str], weights: Floats) -> "Sides":
        """Only these columns, and only the sources that change them or the nominal `weights`."""
        tables = dict(
            self._changed(
                lambda it: it[[WEIGHT, *filter(it.__contains__, dict.fromkeys(columns))]]
            ).tables
        )
        for name, sides in list(tables.items()):
            if all(it.shape[1] == 1 and np.array_equal(it[WEIGHT], weights) for it in sides):
                print(f"Note: {name} changes no input, so the search ignores it.", file=sys.stderr)
                del tables[name]
        return Sides(tables)

    def for_fit(self) -> dict[str, Any]:
        return {name: tuple(sides) for name, sides in self.tables.items()}

    def _changed(self, change: Any) -> "Sides":
        return replace(self, tables={k: [*map(change, it)] for k, it in self.tables.items()})


@dataclass(frozen=True)
class VariedEvents:
    """Like `SearchEvents`, but also with the rows that pass the cuts only when they are varied."""

    table: pd.DataFrame
    weight: Floats
    is_background: Flags
    event: Any
    is_test: Flags
    sides: Sides

    @classmethod
    def of(cls, varied: VariedRows, signal: str) -> "VariedEvents":
        """With no test events."""
        rows, is_background = varied.aligned, np.asarray(varied.sample != signal)
        parts = rows.weights, is_background, rows.events, np.zeros(len(rows), bool)
        return cls(rows.identified.reset_index(drop=True), *parts, Sides.of(varied))

    def factor_for(self, expected_events: float | None) -> float:
        """The factor on all weights that gives the signal so many events, if a number is given."""
        return expected_events / self.weight[~self.is_background].sum() if expected_events else 1.0

    def __getitem__(self, rows: Flags) -> "VariedEvents":
        return VariedEvents(*(getattr(self, each.name)[rows] for each in fields(self)))

    @property
    def sizes(self) -> Floats:
        return self.sides.sizes(self.weight)

    def times(self, factors: Floats) -> "VariedEvents":
        return replace(self, weight=self.weight * factors, sides=self.sides.times(factors))

    def values(self, variable: Callable[[pd.DataFrame], Any]) -> Floats:
        """A variable in each row: nominally, and then in a column for each side."""
        changes = ({k: it[k].array for k in it if k != WEIGHT} for it in self.sides.every)
        nominal = np.asarray(variable(self.table), float)
        others = [variable(self.table.assign(**it)) if it else nominal for it in changes]
        return np.column_stack([nominal, *others])

    def binned_fit(
        self,
        variable: Callable[[pd.DataFrame], Any],
        variance_factor: float = 1.0,
        bins: int | None = None,
    ) -> BinnedFit:
        columns = iter(self.values(variable).T)
        nominal = next(columns)
        varied = {
            name: [(next(columns), side[WEIGHT].to_numpy()) for side in sides]
            for name, sides in self.sides.tables.items()
        }
        return BinnedFit(
            nominal,
            1.0 * ~self.is_background,
            self.weight,
            varied,
            variance_factor,
            bins or FIT_BINS,
        )
