"""The identity of a file's rows, which goes with them through the cuts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcsr.tables.identity import (
    COMPARED_COLUMNS,
    Identity,
    compared_columns,
    event_numbers,
    row_hashes,
    same_events,
    usable_numbers,
)
from dcsr.tables.lists import totals
from dcsr.tables.roles import ENTRY, EVENT, NUMBER
from observables.expressions.columns import Column, item, schema_of
from observables.expressions.evaluation import Given, evaluate
from observables.expressions.refusals import context
from observables.reading.resolver import Resolver

# The hash of a row's run numbers, and the values by which copies of it are found.
_RUN, _COMPARED = "@run", "@compared"
IdentityValues = dict[str, np.ndarray]


@dataclass(frozen=True)
class RowIdentifier:
    """The columns that say which event each of a file's rows is."""

    entry: Column | None
    number: Column | None
    runs: Sequence[Column] = ()
    compared: Sequence[Column] | None = None

    @classmethod
    def of(
        cls, resolver: Resolver, finds_repeats: bool = False, group: str | None = None
    ) -> "RowIdentifier":
        """`finds_repeats` adds what it takes to tell which rows are one event.

        `group` is a column or expression that takes the place of the event number.
        """
        stored, schema = resolver.stored, resolver.schema
        # A table that was written after cuts states each row's entry in its input.
        entry = stored.get("entry")
        entry = entry if entry and entry.kind != "text" and not entry.jagged else None
        defined = schema_of(map(resolver.column, [*stored, *resolver.definitions]), {})
        number = None
        if name := group or defined.event_number:
            with context("the event number", name):
                number = resolver.expression(name)
            number = item(number, 0) if number.jagged else number
        if not finds_repeats:
            return cls(entry, number)
        runs = [] if group else [resolver.column(name) for name in defined.run_numbers]
        reals = (name for name, column in stored.items() if column.kind == "real")
        compared = [stored[it] for it in compared_columns(schema, reals)]
        return cls(entry, number, runs, [it for it in compared if it.kind != "text"])

    @property
    def columns(self) -> list[Column]:
        return [*filter(None, (self.entry, self.number)), *self.runs, *(self.compared or ())]

    def identities(self, chunk: Given, start: int, size: int) -> IdentityValues:
        """The identity of each row of a chunk that has `size` rows and begins at entry `start`."""
        found = dict(zip(self.columns, evaluate(self.columns, chunk, size), strict=True))
        values = {column: np.asarray(totals(it)) for column, it in found.items()}
        none = np.broadcast_to(np.uint64(0), size)
        identities: IdentityValues = {ENTRY: np.arange(start, start + size), NUMBER: none}
        if self.entry is not None and np.all(values[self.entry] % 1 == 0):
            identities[ENTRY] = values[self.entry].astype(np.int64)
        if self.number is not None:
            identities[NUMBER] = event_numbers(values[self.number])
        if self.compared is not None:
            runs = [event_numbers(values[column]) for column in self.runs]
            identities[_RUN] = row_hashes(runs) if runs else none
            with np.errstate(over="ignore"):
                compared = np.array([values[column] for column in self.compared], np.float32)
            identities[_COMPARED] = compared.reshape(len(self.compared), size).T
        return identities


def identity_columns(files: Sequence[Sequence[IdentityValues]], is_grouped: bool) -> IdentityValues:
    """The identity columns of a table, from the values of each chunk of each file.

    The chunks are emptied on the way, to save memory. `is_grouped` says that the user chose the
    event numbers, so they are kept even if many rows share one.
    """
    chunks = [identities for file in files for identities in file]
    sizes = [sum(len(identities[ENTRY]) for identities in file) for file in files]

    def joined(name: str) -> np.ndarray:
        parts = [identities.pop(name) for identities in chunks]
        # Zeros that are never written to take no memory.
        is_zero = not any(part.any() for part in parts)
        return np.zeros(sum(sizes), parts[0].dtype) if is_zero else np.concatenate(parts)

    number = joined(NUMBER)
    for own in np.split(number, np.cumsum(sizes)[:-1]) if number.any() and not is_grouped else ():
        own[:] = usable_numbers(own)
    source = np.repeat(np.arange(len(files), dtype=np.int32), sizes)
    identity, runs = Identity(source, joined(ENTRY), number), [joined(_RUN)]
    width = min(COMPARED_COLUMNS, *(it[_COMPARED].shape[1] for it in chunks))
    compared = np.concatenate(
        [identities.pop(_COMPARED)[:, :width].T for identities in chunks], axis=1
    )
    return identity.columns() | {EVENT: same_events(identity, runs, list(compared))}
