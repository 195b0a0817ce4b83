"""The rows of some samples under their systematic variations."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.identity import events_of
from dcsr.tables.roles import ENTRY, IDENTITY_COLUMNS
from dcsr.tables.units import Unit, conversion, in_gev
from dcsr.tables.variations import Sides
from dcsr.tables.weights import without_events
from experiments.samples.rows import Rows, load, require_same_rows
from experiments.samples.sample import EventSample, joined, with_weights_times
from experiments.store.learned import load_learned, seen_by
from observables.base.names import choices
from observables.base.variation import Declared, Variation, as_variations
from observables.base.varied_table import (
    PASSED,
    WEIGHT,
    VariedTable,
    as_member,
    assigned,
    key_of,
    picked,
    with_same_members,
)
from observables.reading.variations.reading import Effects
from stats.base.estimates import Flags, Floats


@dataclass(frozen=True)
class VariedRows:
    """The events that pass the cuts nominally or under any variation, in expected events.

    Every `Rows` that it gives keeps the index of `aligned`, by which their rows can be paired.
    """

    table: VariedTable
    sample: pd.Categorical
    seen: Flags

    @classmethod
    def unvaried(cls, rows: Rows) -> "VariedRows":
        whole = assigned(rows.table, {**rows.identity, WEIGHT: rows.weights, PASSED: True})
        return cls(VariedTable(whole, []), rows.sample, rows.seen)

    def __len__(self) -> int:
        return len(self.seen)

    def __getitem__(self, rows: Any) -> "VariedRows":
        return VariedRows(self.table[rows], self.sample[rows], self.seen[rows])

    @property
    def variations(self) -> Sequence[Variation]:
        return self.table.variations

    @cached_property
    def aligned(self) -> Rows:
        """All the rows, with a weight of 0 where an event fails the nominal cuts."""
        return self._rows(None)

    @cached_property
    def nominal(self) -> Rows:
        """The events that pass the nominal cuts."""
        passed = self.table.passed()
        return self.aligned if passed.all() else self.aligned[passed]

    def members(self, name: str) -> list[Rows]:
        """For each member of a variation, the events that pass its cuts."""
        return [self._rows(it)[self.table.passed(it)] for it in self.table.variation(name).members]

    def reweightings(self, name: str) -> list[Floats] | None:
        """Each member's weights for the rows of `nominal`, if nothing else changes."""
        table, members = self.table, self.table.variation(name).members
        passed = table.passed()
        if table.changed(name) or any((table.passed(it) != passed).any() for it in members):
            return None
        return [table.weights_of(it)[passed] for it in members]

    def changed(self, name: str) -> list[str]:
        """The columns that a variation changes."""
        return self.table.changed(name)

    def for_fit(self, columns: Iterable[str] | None = None) -> dict[str, Any]:
        """The `variations` of an estimator that is fitted to the rows of `aligned`."""
        return self.table.for_fit(columns)

    def of(self, function: Callable[[Rows], Any]) -> tuple[Any, dict[str, Sides]]:
        """A quantity nominally, and up and down for each independent source of uncertainty."""
        nominal = function(self.nominal)
        sources: dict[str, Sides] = {}
        for it in self.variations:
            sources |= it.sources(nominal, list(map(function, self.members(it.name))))
        return nominal, sources

    def with_column(
        self, name: str, function: Callable[[pd.DataFrame], Any], unit: Unit = None
    ) -> "VariedRows":
        """With one more column, which a function computes from a table with identities."""
        return replace(self, table=_with_column(self.table, name, function, self.table, unit))

    def unseen(self, *groups: str) -> "VariedRows":
        """Without the seen events. Under each member, the rest make up each sample's yield.

        `groups` are columns that divide the samples further, as generated masses do.
        """
        if not self.seen.any():
            return self
        table, cells = self.table, [self.aligned.values(name) for name in groups]
        members = [None, *(member for it in self.variations for member in it.members)]
        weights = {
            key_of(it, WEIGHT): without_events(
                table.weights_of(it), self.seen & table.passed(it), self.sample, *cells
            )
            for it in members
        }
        whole = assigned(table.whole, weights)
        return replace(self, table=VariedTable(whole, self.variations))[~self.seen]

    def _rows(self, member: str | None) -> Rows:
        table, identity = self.table.table_of(member), list(IDENTITY_COLUMNS)
        weights = self.table.weights_of(member)
        return Rows(table.drop(columns=identity), weights, self.sample, self.seen, table[identity])


@dataclass(frozen=True)
class _Part:
    """A sample to read. If it has a `member`, it stands for the one at `position` under that."""

    sample: EventSample
    position: int
    member: str | None = None
    keeps_yield: bool = False


def load_varied(
    samples: Sequence[EventSample],
    names: Sequence[str],
    learned: Mapping[str, Path] | None = None,
    *,
    vary: Declared = (),
    known: Mapping[str, EventSample] | None = None,
    first_only: Sequence[str] = (),
    first: int = 1,
    gev: bool = True,
    trusted: Sequence[str] = (),
    only_seen: bool = False,
) -> VariedRows:
    """As `load`, but with the variations in `vary`. Observed data are never varied.

    `known` are all the samples that a variation may name, if there are more than those to read.
    """
    if not (variations := as_variations(vary)):
        rows = load(
            samples,
            names,
            learned,
            first_only=first_only,
            first=first,
            gev=gev,
            trusted=trusted,
            only_seen=only_seen,
        )
        order = {name: name for name in (*names, *rows.table)}
        return VariedRows.unvaried(replace(rows, table=picked(rows.table, order)))
    known = known or {sample.name: sample for sample in samples}
    require_known_samples(variations, known)
    parts = [_Part(sample, position) for position, sample in enumerate(samples)]
    parts += [other for part in parts for other in _alternatives(part, variations, known)]
    reader = _Reader(parts, variations, trusted, only_seen)
    varied = reader.read(names, learned or {}, gev, first_only, first)
    applied = [it for it in variations if any(sample.is_varied_by(it) for sample in samples)]
    effects = Effects(applied).add(varied.table)
    if set(names).isdisjoint(learned or {}):
        effects.require_changes()
    # A variable may have been learned so as not to depend on a variation.
    for message in effects.idle():
        print(f"Note: {message}.", file=sys.stderr)
    return varied


def require_known_samples(vary: Declared, known: Mapping[str, EventSample]) -> None:
    """Refuse a variation for a sample that does not exist, or that is observed."""
    processes = {sample.process: sample for sample in known.values()}
    for variation in as_variations(vary):
        for name in variation.samples:
            if name not in processes:
                raise ValueError(
                    f"the variation {variation.name!r} is for {name!r}, but the samples are "
                    f"{choices(name, processes)}"
                )
            if processes[name].observed:
                raise ValueError(
                    f"the variation {variation.name!r} is for {name!r}, but observed data are "
                    "never varied"
                )
        for position, sample in enumerate(known.values()):
            _alternatives(_Part(sample, position), [variation], known)


def _alternatives(
    part: _Part, variations: Sequence[Variation], known: Mapping[str, EventSample]
) -> list[_Part]:
    """The samples that take the place of one."""
    sample, parts = part.sample, []
    for variation in filter(sample.is_varied_by, variations):
        change = variation.changes_for(sample.process)[0]
        for member, name in zip(variation.members, change.values, strict=True):
            if change.verb == "use sample":
                other = sample.alternative(str(name), known, change.keeps_yield)
                parts.append(_Part(other, part.position, member, change.keeps_yield))
    return parts


@dataclass(frozen=True)
class _Reader:
    parts: Sequence[_Part]
    variations: Sequence[Variation]
    trusted: Sequence[str]
    only_seen: bool

    def read(
        self,
        names: Sequence[str],
        learned: Mapping[str, Path],
        gev: bool,
        first_only: Sequence[str] = (),
        first: int = 0,
    ) -> VariedRows:
        plain = [name for name in dict.fromkeys(names) if name not in learned]
        tables = [
            it.sample.read_varied(
                [*plain, *first_only] if it.position < first else plain,
                [] if it.member else list(filter(it.sample.is_varied_by, self.variations)),
                gev,
            )
            for it in self.parts
        ]
        for at, part in enumerate(self.parts):
            if part.member:
                nominal = tables[part.position]
                tables[part.position] = assigned(nominal, {key_of(part.member, PASSED): False})
                tables[at] = _at_yield_of(nominal, tables[at]) if part.keeps_yield else tables[at]
        keys = list(dict.fromkeys(key for table in tables for key in table))
        tables = [
            as_member(table, [part.member], keys) if part.member else table
            for part, table in zip(self.parts, tables, strict=True)
        ]
        labels, sources = zip(
            *((it.sample.name, it.sample.sources) for it in self.parts), strict=True
        )
        whole = joined(
            labels, with_same_members(tables), sources, [it for own in sources for it in own]
        )
        codes = np.repeat([it.position for it in self.parts], [len(it) for it in tables])
        own = [it.sample.name for it in self.parts if not it.member]
        varied, seen = VariedTable(whole, self.variations).filled(), np.zeros(len(whole), bool)
        for name in (name for name in dict.fromkeys(names) if name in learned):
            varied, flags = self.with_learned(varied, name, learned, gev)
            seen = seen | flags
        if seen.any():
            # One row of an event tells of its others.
            events = events_of(whole)
            seen = np.bincount(events, seen)[events] > 0
        # The columns come in the order in which they were asked for, as those of `read` do.
        order = dict.fromkeys([*names, *varied.whole])
        varied = VariedTable(picked(varied.whole, {it: it for it in order}), self.variations)
        return VariedRows(varied, pd.Categorical.from_codes(codes, pd.Index(own)), seen)

    def with_learned(
        self, varied: VariedTable, name: str, learned: Mapping[str, Path], gev: bool
    ) -> tuple[VariedTable, Flags]:
        """The table with a learned column, and the events that it or its inputs have seen."""
        run, observable = learned[name], load_learned(learned[name], self.trusted)
        others = {key: path for key, path in learned.items() if key != name}
        parts = [replace(it, sample=it.sample.as_in_run(run)) for it in self.parts]
        inputs = replace(self, parts=parts).read(observable.inputs, others, gev=False)
        require_same_rows(inputs.table.whole[ENTRY], varied.whole[ENTRY], run)
        for part in self.parts:
            part.sample.check_units(name, observable)
        unit = in_gev(observable.unit) if gev else observable.unit
        factor = conversion(name, observable.unit, unit)
        varied = _with_column(varied, name, lambda it: factor * observable(it), inputs.table, unit)
        return varied, inputs.seen | seen_by(run, observable, inputs.table.table, self.only_seen)


def _at_yield_of(nominal: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    if not (total := other[WEIGHT].sum()) > 0:
        raise ValueError("the weights of a variation's other sample do not have a positive sum")
    return with_weights_times(other, nominal[WEIGHT][nominal[PASSED]].sum() / total)


def _with_column(
    varied: VariedTable,
    name: str,
    function: Callable[[pd.DataFrame], Any],
    inputs: VariedTable,
    unit: Unit,
) -> VariedTable:
    """The table with a function of the `inputs`, under each member that changes any of those."""
    members = [it for variation in varied.variations for it in variation.members]
    members = [it for it in members if inputs.varied_names(it)]
    values = {
        key_of(it, name): np.asarray(function(inputs.table_of(it)), float)
        for it in (None, *members)
    }
    whole = assigned(varied.whole, values)
    whole.attrs["units"] = whole.attrs["units"] | dict.fromkeys(
        values if unit is not None else (), unit
    )
    return VariedTable(whole, varied.variations)
