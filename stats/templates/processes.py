"""The simulated and observed events from which templates are filled."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, sparray

from dcsr.tables.arrays import Table
from dcsr.tables.frames import as_frame, in_units, units_of
from stats.base.estimates import Flags, Floats, Indices
from stats.cuts.scanning import checked_weights
from stats.templates.histograms import Binning, finite_array
from stats.templates.variations import Side, Template, Varied

VARIED_WEIGHT = "@weight"


def column_values(table: pd.DataFrame, variables: Sequence[str]) -> Floats:
    """A matrix with a column for each variable, in which a missing value is NaN."""
    return table[list(variables)].to_numpy(float, na_value=np.nan)


@dataclass(frozen=True)
class Process:
    """The simulated events of one signal or background. Build it with `Process.of`."""

    table: pd.DataFrame
    weights: Floats
    masses: Floats
    """Each event's generated mass, or NaN if the process has none."""
    events: np.ndarray | None = field(default=None, repr=False)
    variations: Mapping[str, Varied["Process"]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        table: Table,
        weights: ArrayLike | None = None,
        masses: ArrayLike | None = None,
        *,
        events: ArrayLike | None = None,
        variations: Mapping[str, Any] | None = None,
    ) -> "Process":
        """
        Parameters
        ----------
        table
            The events, as a DataFrame or a mapping of arrays.
        weights
            The expected number of events that each row stands for; by default one.
        masses
            For a signal that is simulated at several masses, the generated mass of each row. The
            weights at each mass then sum to the yield at that mass.
        events
            A whole number for each row, by which its varied copies are known; by default its
            position.
        variations
            For each source, the side one standard deviation up, a tuple (up, down), or a `Varied`.
            A side is a table of the columns that change, an array of weights, a factor on the
            weights, or a `Process`. That may have other rows, if it has `events` or is independent.
        """
        frame = as_frame(table)
        checked = checked_weights(weights, len(frame), "process")
        generated = np.full(len(frame), np.nan)
        if masses is not None:
            generated = finite_array(masses, "the masses")
        numbers = None if events is None else np.asarray(events).astype(np.uint64)
        for what, each in (("masses", generated), ("event numbers", numbers)):
            if each is not None and each.shape != checked.shape:
                raise ValueError(f"the process has {len(frame)} events but {each.size} {what}")
        process = cls(frame, checked, generated, numbers)
        for name, given in (variations or {}).items():
            process = process.with_variation(name, given)
        return process

    def with_variation(self, name: str, given: Any) -> "Process":
        """With one more variation, `given` in any form that `Process.of` takes."""
        nominal, varied = replace(self, variations={}), Varied.of(given)
        members = varied.mapped(partial(nominal._side, name, varied.independent))
        return replace(self, variations={**self.variations, name: members})

    def _side(self, name: str, independent: bool, given: Any) -> "Process":
        if isinstance(given, Process):
            side = given
            if np.isnan(side.masses).all() and len(np.unique(self.masses)) == 1:
                side = replace(side, masses=np.full(len(side.weights), self.masses[0]))
            masses = np.unique(side.masses), np.unique(self.masses)
            if len(side.weights) and not np.array_equal(*masses, equal_nan=True):
                raise ValueError(f"the variation {name!r} has other masses than the nominal signal")
            if independent or not (side.events is None or self.events is None):
                return side
            rows = len(side.weights)
        elif isinstance(given, pd.DataFrame | Mapping):
            changed = in_units(as_frame(given), units_of(self.table))
            for column in (it for it in changed if it not in self.table and it != VARIED_WEIGHT):
                raise ValueError(f"the variation {name!r} has the unknown column {column!r}")
            if (rows := len(changed)) == len(self.weights):
                columns = {column: changed[column].to_numpy() for column in changed}
                weights = checked_weights(columns.pop(VARIED_WEIGHT, self.weights), rows, name)
                side = replace(self, table=self.table.assign(**columns), weights=weights)
        else:
            weights = finite_array(given, f"the weights of the variation {name!r}")
            side = replace(self, weights=weights if weights.ndim else weights * self.weights)
            rows = side.weights.size
        if rows != len(self.weights):
            raise ValueError(
                f"the variation {name!r} has {rows:,} rows, and the nominal sample "
                f"{len(self.weights):,}; give it as a `Process`, with `events` in both or "
                "as `Varied([...], independent=True)`"
            )
        return replace(side, events=self.events)

    @classmethod
    def joined(cls, processes: Iterable["Process"]) -> "Process":
        """The events of several processes, one after the other."""
        tables, weights, masses = zip(
            *((it.table, it.weights, it.masses) for it in processes), strict=True
        )
        return cls(pd.concat(tables), np.concatenate(weights), np.concatenate(masses))

    def __getitem__(self, rows: Flags) -> "Process":
        """Some of the nominal events, without their variations."""
        return Process(self.table[rows], self.weights[rows], self.masses[rows], self.numbers[rows])

    @property
    def numbers(self) -> np.ndarray:
        return np.arange(len(self.weights), dtype=np.uint64) if self.events is None else self.events

    def mapped(self, function: Callable[["Process"], "Process"]) -> "Process":
        """With a function applied to the nominal events and to each member of each variation."""
        variations = {name: it.mapped(function) for name, it in self.variations.items()}
        return replace(function(self), variations=variations)

    def shares_rows(self, member: "Process") -> bool:
        """Whether a member has only other weights. A PDF set then needs no hundred tables."""
        names = ("table", "masses", "events")
        return all(getattr(member, name) is getattr(self, name) for name in names)

    def where(self, chosen: Callable[[pd.DataFrame], Flags]) -> "Process":
        """The events that a function of their table picks, nominally and under each variation."""
        kept = self[rows := chosen(self.table)]
        return self.mapped(
            lambda it: (
                replace(kept, weights=it.weights[rows])
                if self.shares_rows(it)
                else it[chosen(it.table)]
            )
        )

    def rows_of(self, member: "Process", independent: bool) -> Indices:
        """The nominal row of each of a member's events, or −1 if it has none."""
        if independent or not len(self.weights):
            return np.full(len(member.weights), -1)
        numbers, first = np.unique(self.numbers, return_index=True)
        found = pd.Index(numbers).get_indexer(member.numbers)
        return np.where(found < 0, -1, first[found])

    def templates(
        self, binning: Binning, variables: Sequence[str], masses: Floats | None = None
    ) -> list[Template]:
        """The template at each of some rising `masses`, or one of all the events."""
        count, size = 1 if masses is None else len(masses), binning.size

        def cells(process: Process) -> Indices:
            row = 0 if count == 1 else np.searchsorted(np.asarray(masses), process.masses)
            return row * size + binning.index(process.values(variables))

        def summed(index: Indices, weights: Floats) -> Floats:
            return np.bincount(index, weights, count * size).reshape(count, size).astype(float)

        nominal = cells(self)

        def sides(varied: Varied[Process], member: Process) -> list[Side]:
            is_reweighted = self.shares_rows(member) and not varied.independent
            index, noise = nominal if is_reweighted else cells(member), None
            # New weights for the same events are taken as they are.
            if not (varied.is_density_set or is_reweighted):
                noise = self._noise(member, varied.independent, np.r_[nominal, index], count * size)
            blocks = (slice(row * size, (row + 1) * size) for row in range(count))
            return [
                Side(yields, None if noise is None else noise[block, block])
                for yields, block in zip(summed(index, member.weights), blocks, strict=True)
            ]

        filled = {name: it.mapped(partial(sides, it)) for name, it in self.variations.items()}
        yields, errors = summed(nominal, self.weights), np.sqrt(summed(nominal, self.weights**2))
        edges = binning.axis.edges if len(variables) == 1 else None
        return [
            Template(
                yields[row],
                errors[row],
                {name: it.mapped(itemgetter(row)) for name, it in filled.items()},
                edges,
            )
            for row in range(count)
        ]

    def _noise(self, member: "Process", independent: bool, cells: Indices, size: int) -> sparray:
        """The covariance of a member's yields less the nominal ones, whose rows fill `cells`.

        An event that stays in its bin with its weight cancels in the difference.
        """
        events = np.arange(len(cells))
        if not independent:
            events = pd.factorize(np.r_[self.numbers, member.numbers])[0]
        entries = np.r_[-self.weights, member.weights], (events, cells)
        changes = csr_array(entries, shape=(len(cells), size))
        return csr_array(changes.T @ changes)

    def values(self, variables: Sequence[str]) -> Floats:
        """A matrix with a column for each variable."""
        return column_values(self.table, variables)

    @property
    def totals(self) -> pd.Series:
        """The yield at each generated mass."""
        return pd.Series(self.weights).groupby(self.masses, dropna=False).sum()

    def scaled_to(self, events: float) -> "Process":
        """The same process with a yield of `events` at every generated mass."""
        factors = events / self.totals
        return self.mapped(
            lambda it: replace(it, weights=it.weights * factors.reindex(it.masses).to_numpy())
        )


@dataclass(frozen=True)
class EventSamples:
    """A signal, its backgrounds and any observed events. Build it with `EventSamples.of`."""

    signal: Process
    backgrounds: Mapping[str, Process]
    data: pd.DataFrame | None
    event_number: str | None = None

    @classmethod
    def of(
        cls,
        signal: Process,
        backgrounds: Mapping[str, Process] | None = None,
        data: Table | None = None,
        *,
        event_number: str | None = None,
    ) -> "EventSamples":
        """All columns are converted to the units that the signal's table states.

        Parameters
        ----------
        signal
            The simulated signal, at one mass or at several.
        backgrounds
            Each simulated background, by its name.
        data
            The observed events, each of which counts once.
        event_number
            The column of `data` that numbers its events, to list with the candidates.
        """
        units = units_of(signal.table)

        def converted(process: Process) -> Process:
            table = in_units(process.table, units)
            return process.mapped(
                lambda it: replace(
                    it, table=table if process.shares_rows(it) else in_units(it.table, units)
                )
            )

        others = {name: converted(it) for name, it in (backgrounds or {}).items()}
        observed = None if data is None else in_units(as_frame(data), units).reset_index(drop=True)
        return cls(converted(signal), others, observed, event_number)

    def where(self, chosen: Callable[[pd.DataFrame], Flags]) -> "EventSamples":
        """The events that a function of their table picks, nominally and under each variation."""
        return replace(
            self,
            signal=self.signal.where(chosen),
            backgrounds={name: it.where(chosen) for name, it in self.backgrounds.items()},
            data=None if self.data is None else self.data[chosen(self.data)],
        )

    @property
    def processes(self) -> list[Process]:
        """The signal, and then each background."""
        return [self.signal, *self.backgrounds.values()]

    @property
    def background(self) -> Process:
        """All backgrounds together."""
        return Process.joined(self.backgrounds.values())

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every sample's table, by the words with which a message refers to the sample."""
        backgrounds = {f"background {name!r}": it.table for name, it in self.backgrounds.items()}
        data = {} if self.data is None else {"data": self.data}
        return {"signal": self.signal.table, **backgrounds, **data}

    def require_columns(self, names: Sequence[str]) -> None:
        for sample, table in self.tables.items():
            for name in (name for name in names if name not in table):
                raise ValueError(f"the {sample} has no column {name!r}")
        for source, varied in (pair for it in self.processes for pair in it.variations.items()):
            for name in (name for it in varied.members for name in names if name not in it.table):
                raise ValueError(f"the variation {source!r} has no column {name!r}")

    def label(self, variables: Sequence[str]) -> str:
        """The title of a template's axis."""
        unit = units_of(self.signal.table).get(variables[0]) if len(variables) == 1 else None
        return ", ".join(variables) + (f" [{unit}]" if unit and unit != "dimensionless" else "")

    def background_yields(self, binning: Binning, variables: Sequence[str]) -> dict[str, Floats]:
        """The yield in each bin, for each background that has events."""
        return {
            name: binning.fill(process.values(variables), process.weights).values()
            for name, process in self.backgrounds.items()
            if len(process.weights)
        }
