"""The rows of some samples as one table: who they are, and which may be used to judge a result."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Indices
from dcsr.tables.identity import Identity, events_of
from dcsr.tables.roles import ENTRY, IDENTITY_COLUMNS
from dcsr.tables.units import conversion, in_gev
from dcsr.tables.weights import without_events
from experiments.samples.sample import EventSample, joined
from experiments.store.learned import load_learned, seen_by
from stats.base.estimates import Flags, Floats

if TYPE_CHECKING:
    from stats.classifiers.dataset import Dataset


@dataclass(frozen=True)
class Rows:
    """Events of one or more samples, with weights in expected events."""

    table: pd.DataFrame
    weights: Floats
    sample: pd.Categorical
    seen: Flags
    """Whether the event shaped a formula, or chose a BDT's inputs, in or behind the columns."""
    identity: pd.DataFrame

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, rows: Any) -> "Rows":
        parts = self.table, self.weights, self.sample, self.seen, self.identity
        return Rows(*(part[rows] for part in parts))

    @property
    def identified(self) -> pd.DataFrame:
        """The table with each row's identity, for whatever has to know these events again."""
        return self.table.assign(**self.identity)

    def values(self, names: str | Sequence[str]) -> Floats:
        """One column, or a matrix with a column for each name."""
        columns = names if isinstance(names, str) else list(names)
        return self.table[columns].to_numpy(float, na_value=np.nan)

    def unit(self, name: str) -> str:
        return self.table.attrs["units"].get(name) or ""

    @property
    def events(self) -> Indices:
        """Equal for the rows of one event, which count as one in statistical errors."""
        return events_of(self.identity)

    def test_events(self, fraction: float, seed: int) -> Flags:
        """The rows to hold out. An event that an input was learned from is no test."""
        return held_out(self.identity, fraction, seed) & ~self.seen

    def unseen(self, *groups: np.ndarray) -> "Rows":
        """Without the seen events. The rest make up each sample's yield, in each of `groups`."""
        if not self.seen.any():
            return self
        weights = without_events(self.weights, self.seen, self.sample, *groups)
        return replace(self, weights=weights)[~self.seen]

    def dataset(self, signal: str, variables: Sequence[str]) -> "Dataset":
        """For the methods of `stats`. The caller decides what to do about its likely leaks."""
        from stats.classifiers.dataset import Dataset, LeakWarning

        with warnings.catch_warnings(action="ignore", category=LeakWarning):
            labels = self.sample == signal
            return Dataset.of(
                self.identified, labels, self.weights, variables=variables, process=self.sample
            )


def held_out(table: pd.DataFrame, fraction: float, seed: int) -> Flags:
    """The test events, which only the seed and each row's identity decide."""
    return Identity.of(table).place(seed)[events_of(table)] < fraction


def load(
    samples: Sequence[EventSample],
    names: Sequence[str],
    learned: Mapping[str, Path] | None = None,
    *,
    first_only: Sequence[str] = (),
    first: int = 1,
    gev: bool = True,
    trusted: Sequence[str] = (),
    only_seen: bool = False,
) -> Rows:
    """The named columns of the samples in turn, after their cuts.

    Parameters
    ----------
    samples
        They must have no row in common.
    names
        Columns, expressions and catalogue names, and any keys of `learned`.
    learned
        The runs of formulas and selections, by column name. Their events are flagged as `seen`.
    first_only, first
        Columns that only the `first` few samples have, such as a target. They are NaN in the rest.
    gev
        Give energies in GeV and angles in radians, instead of the first sample's units.
    trusted
        Classes in the selections' files that skops does not know to be safe.
    only_seen
        Do not flag the events that only a search's cuts kept it from seeing. The rest are then a
        fair sample only within those cuts, or beyond them, and not across them.
    """
    learned = learned or {}
    plain = [name for name in dict.fromkeys(names) if name not in learned]
    tables, weights = zip(
        *(
            it.read([*plain, *first_only] if at < first else plain, gev)
            for at, it in enumerate(samples)
        ),
        strict=True,
    )
    labels, sources = [it.name for it in samples], [it.sources for it in samples]
    table = joined(labels, tables, sources, [source for own in sources for source in own])
    codes = np.repeat(np.arange(len(samples), dtype=np.int16), [len(it) for it in weights])
    identity, seen = table[list(IDENTITY_COLUMNS)], np.zeros(len(table), bool)
    table = table.drop(columns=list(IDENTITY_COLUMNS))
    for name in (name for name in dict.fromkeys(names) if name in learned):
        values, unit, flags = _evaluated(
            samples, name, learned, identity[ENTRY].to_numpy(), trusted, only_seen
        )
        wanted = in_gev(unit) if gev else unit
        table[name], seen = values * conversion(name, unit, wanted), seen | flags
        table.attrs["units"] |= {} if wanted is None else {name: wanted}
    if seen.any():
        # One row of an event tells of its others.
        events = events_of(identity)
        seen = np.bincount(events, seen)[events] > 0
    weight = np.concatenate(weights) if weights[1:] else weights[0]
    return Rows(table, weight, pd.Categorical.from_codes(codes, labels), seen, identity)


def require_same_rows(as_in_run: Any, entries: Any, run: Path) -> None:
    if not np.array_equal(as_in_run, entries):
        raise ValueError(
            f"the options of the run {run} change which events pass the cuts; "
            "give its --define, --map and --missing on the command line too"
        )


def _evaluated(
    samples: Sequence[EventSample],
    name: str,
    learned: Mapping[str, Path],
    entries: Indices,
    trusted: Sequence[str],
    only_seen: bool,
) -> tuple[Floats, str | None, Flags]:
    """A learned column's values and unit, and the events that it or its inputs have seen."""
    run, observable = learned[name], load_learned(learned[name], trusted)
    others = {key: path for key, path in learned.items() if key != name}
    # A formula learned without units expects the signal's own, as the run read them, and not GeV.
    own = [it.as_in_run(run) for it in samples]
    rows = load(own, observable.inputs, others, gev=False, only_seen=only_seen)
    require_same_rows(rows.identity[ENTRY], entries, run)
    for sample in samples:
        sample.check_units(name, observable)
    table = rows.identified
    values = np.asarray(observable(table), float)
    return values, observable.unit, rows.seen | seen_by(run, observable, table, only_seen)
