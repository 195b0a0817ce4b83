"""Which event each row of a table is: its source and entry, or its event number."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcsr.tables.arrays import Floats, Indices, blocks
from dcsr.tables.jagged import to_lists
from dcsr.tables.lists import Lists, Values, totals
from dcsr.tables.roles import ENTRY, EVENT, NUMBER, SOURCE, Schema

Hashes = NDArray[np.uint64]

# Copies of a row are looked for in this many columns, whichever of them are the inputs.
COMPARED_COLUMNS = 6
# Any run of this many entries that starts at a multiple of it is split in exact proportion.
_BLOCK = 20
# Rows may be copies if fewer than one in this many would have an equal by chance.
_RARITY = 100
# An index that falls more often than once in this many rows does not join whole tables.
_LEAST_SOURCE_ROWS = 20


@dataclass(frozen=True)
class Identity:
    """Each row's source (a file or a table), its entry there, and its event number.

    `number` is the event number plus one, and zero where there is none.
    """

    source: Indices
    entry: Indices
    number: Hashes

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Identity":
        """The identity that a loaded sample states, or else that of the event numbers and index."""
        schema = Schema.of(table)
        source: Indices
        if ENTRY in table:
            entry, source = table[ENTRY].to_numpy(), np.zeros(len(table), np.int32)
        else:
            entry, source = _entries(table, schema)
        if SOURCE in table:
            source = table[SOURCE].to_numpy()
        if NUMBER in table:
            number = table[NUMBER].to_numpy()
        elif schema.event_number is None or schema.event_number in schema.lists:
            number = np.zeros(len(table), np.uint64)
        else:
            number = event_numbers(table[schema.event_number].to_numpy())
        # A loaded sample has checked the numbers of each of its files.
        return cls(source, entry, number if EVENT in table else usable_numbers(number))

    @classmethod
    def joined(cls, parts: Sequence["Identity"]) -> "Identity":
        """The rows of several tables in turn, none of which shares a source with another."""
        starts = np.cumsum(
            [0, *(it.source.max(initial=0) + 1 for it in parts[:-1])], dtype=np.int32
        )
        return cls(
            np.concatenate([it.source + start for it, start in zip(parts, starts, strict=True)]),
            np.concatenate([it.entry for it in parts]),
            np.concatenate([it.number for it in parts]),
        )

    def __getitem__(self, rows: Any) -> "Identity":
        return Identity(self.source[rows], self.entry[rows], self.number[rows])

    def columns(self) -> dict[str, np.ndarray]:
        return {SOURCE: self.source, ENTRY: self.entry, NUMBER: self.number}

    def place(self, seed: int) -> Floats:
        """A number from 0 to 1 for each row, which depends on nothing but the seed and its event.

        Events of different files that share a number or an entry share their place. That does no
        harm, and keeps a varied copy of a file on the same side of a split as the original.
        """
        places = np.empty(len(self.entry))
        for part in blocks(len(places)):
            places[part] = self[part]._place(seed)
        return places

    def _place(self, seed: int) -> Floats:
        key = np.where(self.number > 0, self.number - np.uint64(1), self.entry.astype(np.uint64))
        salt = _mixed(np.array([seed + 1], np.uint64))
        block, position = np.divmod(key, np.uint64(_BLOCK))
        # The stride, which is prime to the block's size, sends neighbours far apart.
        slot = (position * np.uint64(7) + _mixed(block ^ salt) % _BLOCK) % _BLOCK
        return (slot + (_mixed(~key ^ salt) >> np.uint64(11)) / 2**53) / _BLOCK


def _entries(table: pd.DataFrame, schema: Schema) -> tuple[Indices, Indices]:
    """The entries and sources of a plain table. An index that starts again marks a new source."""
    # Awkward Array gives a row for each object, and indexes it by `entry` and `subentry`.
    is_named = "entry" in table.index.names
    stated = table.get("entry", table.index.get_level_values("entry") if is_named else table.index)
    entry, source = np.arange(len(table)), np.zeros(len(table), np.int32)
    if stated.dtype.kind not in "iu" or stated.hasnans:
        return entry, source
    values = np.asarray(stated, np.int64)
    if stated.is_unique:
        return values, source
    falls = np.diff(values, prepend=values[0]) < 0
    if falls.any() and falls.sum() * _LEAST_SOURCE_ROWS <= len(table):
        return values, np.cumsum(falls, dtype=np.int32)
    if not _tells_apart(values):
        return entry, source
    if falls.any() and not (schema.event_number or stated.name) and (compared := _compared(table)):
        # Tables were joined and then shuffled, or rows were drawn with replacement. Only in the
        # second case do the rows with one index have the same values.
        first = first_rows(row_hashes([values, *compared]))
        earlier = pd.Series(first == entry).groupby(values).cumsum().to_numpy(np.int32) - 1
        source = earlier[first]
    return values, source


def event_numbers(values: np.ndarray) -> Hashes:
    """A column of event numbers as `Identity.number` holds them, whichever type it has."""
    absent = pd.isna(values)
    if values.dtype.kind == "f" and np.all(absent | (abs(values) < 2**63) & (values % 1 == 0)):
        values = np.where(absent, 0, values).astype(np.int64)
    whole = values.astype(np.uint64) if values.dtype.kind in "biu" else pd.util.hash_array(values)
    return np.where(absent, np.uint64(0), whole + np.uint64(1))


def usable_numbers(number: Hashes) -> Hashes:
    """The event numbers, or zeros if they hardly vary, as when a writer filled in a constant."""
    is_usable = len(number) < 2 or not number.any() or _tells_apart(number)
    return number if is_usable else np.zeros_like(number)


def _tells_apart(keys: np.ndarray) -> bool:
    """Whether there are more different values than a flag or a category has."""
    return len(pd.unique(keys)) >= max(2, min(10, len(keys) / 10), len(keys) / 100)


def compared_columns(schema: Schema, reals: Iterable[str]) -> list[str]:
    """The columns in which to look for copies. `reals` come first, as they are rarely equal.

    A table with nothing else is compared in the sums of its lists.
    """
    flat = (it for it in schema.names if it not in schema.lists and it not in schema.texts)
    ordinary, is_real = [name for name in flat if schema.role(name) is None], set(reals)
    ordinary = ordinary or [it for it in schema.names if it in schema.lists and not schema.role(it)]
    return sorted(ordinary, key=lambda name: name not in is_real)[:COMPARED_COLUMNS]


def events_of(table: pd.DataFrame, identity: Identity | None = None) -> Indices:
    """For each row of a table, the first row that is the same event."""
    if EVENT in table:
        return first_rows(table[EVENT].to_numpy())
    runs = [table[name].to_numpy() for name in Schema.of(table).run_numbers]
    return same_events(identity or Identity.of(table), runs, _compared(table))


def _compared(table: pd.DataFrame) -> list[Floats]:
    reals = (name for name, dtype in table.dtypes.items() if dtype.kind == "f")
    schema, columns = Schema.of(table), []
    for name in compared_columns(schema, reals):
        if name not in schema.lists:
            columns.append(table[name].to_numpy(float, na_value=np.nan))
            continue
        # Lists of text, or of further lists, have no sum.
        with suppress(ValueError):
            columns.append(totals(to_lists(table[name], name)))
    return columns


def same_events(
    identity: Identity, runs: Sequence[np.ndarray], compared: Sequence[np.ndarray]
) -> Indices:
    """For each row, the first row that is the same event.

    Rows are one event if they have one source, run and event number, or else one source and
    entry. Files may each count from 0, so other rows are one event only if they are copies.
    """
    numbered, event = identity.number > 0, _numbered_alike(identity, runs)
    if not numbered.any():
        return event[original_rows(compared)] if compared else event
    same_number = first_rows(identity.number)
    if not compared or np.array_equal(same_number, event):
        return event
    original = original_rows([*compared, same_number])
    # Coarse values show no single copy, but they do show a table that repeats as a whole.
    is_repeat = same_number != event
    prints = row_hashes(compared)
    if np.mean(prints[is_repeat] == prints[same_number[is_repeat]]) > 0.99 and np.ptp(prints):
        original = np.where(prints == prints[same_number], same_number, np.arange(len(event)))
    return event[original]


def _numbered_alike(identity: Identity, runs: Sequence[np.ndarray]) -> Indices:
    """For each row, the first row with its source and its numbers or entry."""
    numbered, source = identity.number > 0, identity.source
    if not numbered.any():
        key, runs = identity.entry, ()
    else:
        key = np.where(numbered, identity.number, ~identity.entry.astype(np.uint64))
    # Files mostly count upwards, which shows without any hashing that no row is repeated.
    if np.all((source[1:] > source[:-1]) | ((source[1:] == source[:-1]) & (key[1:] > key[:-1]))):
        return np.arange(len(key))
    return first_rows(row_hashes([key, source, *map(event_numbers, runs)]))


def row_hashes(columns: Sequence[np.ndarray]) -> Hashes:
    """A hash of each row, in the full precision of its values."""
    prints = np.zeros(len(columns[0]), np.uint64)
    for part in blocks(len(prints)):
        for values in columns:
            own = values[part]
            is_plain = own.dtype.kind in "biuf" and own.itemsize <= 8
            bits = own.view(f"u{own.itemsize}") if is_plain else pd.util.hash_array(own)
            prints[part] = _mixed(prints[part] + bits + np.uint64(1))
    return prints


def signature(column: Values) -> np.ndarray:
    """A number for each event, which is equal where the events' values or lists are.

    The order within a list does not count, as it changes no formula.
    """
    if not isinstance(column, Lists):
        return column
    running = np.append(np.uint64(0), np.cumsum(row_hashes([column.values])))
    return (np.diff(running[column.offsets]) >> np.uint64(11)).astype(float)


def original_rows(columns: Sequence[np.ndarray]) -> Indices:
    """For each row, the first of its copies, as after oversampling; for most rows, itself.

    Rounded or whole numbers make different events equal by chance, and those are no copies.
    """
    ordered = row_hashes(columns)
    ordered.sort()
    has_equals = (ordered[1:] == ordered[:-1]).any()
    del ordered
    rows = np.arange(len(columns[0]))
    if not has_equals:
        return rows
    first = first_rows(row_hashes(columns))
    # The chance of an equal row follows from how common the row's rarest values are.
    rarest = np.ones((COMPARED_COLUMNS, len(rows)), np.float32)
    for values in columns:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        share = (np.bincount(codes) / len(rows)).astype(np.float32)[codes]
        for held in rarest:
            held[:], share = np.minimum(held, share), np.maximum(held, share)
    chance = len(rows) * rarest.prod(axis=0, dtype=float)
    is_rare = chance < 1 / _RARITY
    is_copy = is_rare & (first != rows)
    if is_copy.sum() <= 10 * chance[is_rare].sum():
        return rows
    # That chance holds for independent columns, and correlated ones make equal rows more common.
    # Chance then also makes rows that differ by a step or two of rounding, and copying does not.
    equal = _equal_pairs(first[is_rare])
    near = _equal_pairs(row_hashes([_coarsened(it) for it in columns])[is_rare]) - equal
    return np.where(is_copy, first, rows) if equal > 2 * near else rows


def _equal_pairs(keys: np.ndarray) -> int:
    counts = np.unique_counts(keys).counts
    return int(counts @ (counts - 1)) // 2


def _coarsened(values: np.ndarray) -> np.ndarray:
    """The values on a grid whose step is three times the least gap between two of them."""
    distinct = np.unique(values[np.isfinite(values)]).astype(float)
    gaps = np.diff(distinct)
    if not (len(gaps) and gaps.min() > 1e-15 * np.ptp(distinct)):
        return values
    with np.errstate(invalid="ignore"):
        return np.rint((values - distinct[0]) / gaps.min()) // 3


def first_rows(keys: np.ndarray) -> Indices:
    """For each row, the first row with the same key."""
    if np.all(keys[1:] > keys[:-1]):
        return np.arange(len(keys))
    codes = pd.factorize(keys, use_na_sentinel=False)[0]
    # Codes are given out in the order of first appearance.
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]


def _mixed(bits: Hashes) -> Hashes:
    """The bits scrambled by the last step of the SplitMix64 generator."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
