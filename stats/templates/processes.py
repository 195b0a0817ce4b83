"""The simulated and observed events from which templates are filled."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from dcsr.tables.arrays import Table
from dcsr.tables.frames import as_frame, in_units, units_of
from stats.base.estimates import Flags, Floats
from stats.cuts.scanning import checked_weights
from stats.templates.histograms import Binning, finite_array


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

    @classmethod
    def of(
        cls, table: Table, weights: ArrayLike | None = None, masses: ArrayLike | None = None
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
        """
        frame = as_frame(table)
        checked = checked_weights(weights, len(frame), "process")
        if masses is None:
            return cls(frame, checked, np.full(len(frame), np.nan))
        generated = finite_array(masses, "the masses")
        if generated.shape != checked.shape:
            raise ValueError(f"the process has {len(frame)} events but {generated.size} masses")
        return cls(frame, checked, generated)

    @classmethod
    def joined(cls, processes: Iterable["Process"]) -> "Process":
        """The events of several processes, one after the other."""
        tables, weights, masses = zip(
            *((it.table, it.weights, it.masses) for it in processes), strict=True
        )
        return cls(pd.concat(tables), np.concatenate(weights), np.concatenate(masses))

    def __getitem__(self, rows: Flags) -> "Process":
        return Process(self.table[rows], self.weights[rows], self.masses[rows])

    def values(self, variables: Sequence[str]) -> Floats:
        """A matrix with a column for each variable."""
        return column_values(self.table, variables)

    @property
    def totals(self) -> pd.Series:
        """The yield at each generated mass."""
        return pd.Series(self.weights).groupby(self.masses, dropna=False).sum()

    def scaled_to(self, events: float) -> "Process":
        """The same process with a yield of `events` at every generated mass."""
        factors = (events / self.totals).reindex(self.masses).to_numpy()
        return replace(self, weights=self.weights * factors)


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
        converted = {
            name: replace(process, table=in_units(process.table, units))
            for name, process in (backgrounds or {}).items()
        }
        observed = None if data is None else in_units(as_frame(data), units).reset_index(drop=True)
        return cls(signal, converted, observed, event_number)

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

    def label(self, variables: Sequence[str]) -> str:
        """The title of a template's axis."""
        unit = units_of(self.signal.table).get(variables[0]) if len(variables) == 1 else None
        return ", ".join(variables) + (f" [{unit}]" if unit else "")

    def background_yields(self, binning: Binning, variables: Sequence[str]) -> dict[str, Floats]:
        """The yield in each bin, for each background that has events."""
        return {
            name: binning.fill(process.values(variables), process.weights).values()
            for name, process in self.backgrounds.items()
            if len(process.weights)
        }
