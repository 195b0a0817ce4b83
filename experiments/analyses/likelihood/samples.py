"""The simulated and observed events behind `dcsr resolution` and `dcsr limit`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.identity import first_rows, row_hashes
from dcsr.tables.roles import Roles
from experiments.samples.rows import Rows
from stats.templates.histograms import Binning


@dataclass(frozen=True)
class Part:
    """Events with their variables, and weights in expected events."""

    table: pd.DataFrame
    weights: np.ndarray
    origin: np.ndarray
    """The generated mass of a signal event (NaN if unknown), or a background's process."""

    def values(self, variables: Sequence[str]) -> np.ndarray:
        return self.table[list(variables)].to_numpy(float, na_value=np.nan)

    def __getitem__(self, rows: Any) -> "Part":
        return Part(self.table[rows], self.weights[rows], self.origin[rows])

    def templates(self, binning: Binning, variables: Sequence[str]) -> dict[str, np.ndarray]:
        """The yields of each origin."""
        parts = {str(name): self[self.origin == name] for name in pd.unique(self.origin)}
        return {n: binning.fill(p.values(variables), p.weights).values() for n, p in parts.items()}

    def scaled_to(self, totals: pd.Series) -> "Part":
        """With the weights of each origin summing to its entry in `totals`."""
        factors = (totals / self.totals).reindex(self.origin).to_numpy()
        return replace(self, weights=self.weights * factors)

    @property
    def totals(self) -> pd.Series:
        return pd.Series(self.weights).groupby(self.origin, dropna=False).sum()


@dataclass(frozen=True)
class EventSamples:
    signal: Part
    background: Part | None
    data: Part | None
    units: dict[str, str]
    mass_unit: str
    notes: list[str]
    data_number: str | None
    """The data's column of event numbers."""
    roles: Roles = field(default_factory=dict)

    def data_labels(self, data: Part) -> dict[str, Any]:
        """What lets a user find these observed events again."""
        if self.data_number is not None:
            return {"event": data.table[self.data_number]}
        return {"row after cuts": data.table.index + 1}

    def label(self, variables: Sequence[str]) -> str:
        unit = self.units.get(variables[0]) if len(variables) == 1 else None
        return ", ".join(variables) + (f" [{unit}]" if unit else "")


def generated_masses(table: pd.DataFrame, target: str) -> np.ndarray:
    if table[target].dtype.kind not in "iuf" or not np.isfinite(table[target]).all():
        raise ValueError(f"the generated mass {target!r} must be a number in every signal event")
    # Single precision, or a change of unit, must not turn 125.1 into another mass.
    distinct, index = np.unique(table[target].to_numpy(float), return_inverse=True)
    return np.array([float(f"{mass:.6g}") for mass in distinct])[index]


def simulated_part(what: str, rows: Rows, origin: np.ndarray, notes: list[str]) -> Part:
    """Less the events that a variable was learned from. The rest make up each origin's yield.

    Rows of one event that have the same values become one, since copies would shrink the errors.
    """
    if rows.seen.any():
        notes.append(
            f"{rows.seen.sum():,} of {len(rows):,} {what} events were used to learn a variable. "
            "They are left out for every variable, and the rest are scaled to the same yields."
        )
        masses = [origin] if origin.dtype.kind == "f" else []
        rows, origin = rows.unseen(*masses), origin[~rows.seen]
    part, events = Part(rows.table, rows.weights, origin), rows.events
    if np.array_equal(events, np.arange(len(events))):
        return part
    first = first_rows(
        row_hashes([events, origin, *(it.to_numpy() for _, it in rows.table.items())])
    )
    is_first = first == np.arange(len(first))
    if copies := np.count_nonzero(~is_first):
        notes.append(f"{copies:,} rows of the {what} repeat an event, and add to its weight.")
    return replace(part[is_first], weights=np.bincount(first, part.weights, len(first))[is_first])


def seen_data_notes(seen: np.ndarray) -> list[str]:
    return [f"{seen.sum():,} observed events were used to learn a variable."] * bool(seen.any())


def undefined_notes(parts: Iterable[Part | None], names: Sequence[str]) -> list[str]:
    counts = sum(np.isnan(part.values(names)).sum(axis=0) for part in parts if part is not None)
    return [
        f"{name} is undefined in {count:,} events; they count as lowest."
        for name, count in zip(names, np.atleast_1d(counts), strict=True)
        if count
    ]
