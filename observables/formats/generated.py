"""What the text formats of event generators share: events arrive one at a time, as arrays."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from dcsr.tables.lists import Lists
from observables.expressions.columns import Column
from observables.formats.source import CHUNK_VALUES, Chunk, Source


class GeneratedSource(Source):
    """A format that can only be parsed from start to end."""

    @abstractmethod
    def events(self, names: list[str]) -> Iterator[tuple[Any, ...]]:
        """Each event as a tuple that starts with a table of its particles, one per row.

        It ends with the event's weights by their columns, if `names` has any of those.
        """

    @abstractmethod
    def assemble(self, rows: Lists, *others: tuple[Any, ...]) -> Chunk:
        """The columns of many events, from their particles and the rest of their tuples."""

    @cached_property
    def weight_ids(self) -> list[str]:
        first = next(self.events(["weight_variations"]), None)
        return [] if first is None else list(first[-1])

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        batch: list[tuple[Any, ...]] = []
        size = 0
        for event in self.events(names):
            batch.append(event)
            # Python objects take several times the room of the numbers in them.
            size += event[0].size + 100 + 10 * len(event[-1])
            if size > CHUNK_VALUES:
                yield self.gathered(batch, names)
                batch, size = [], 0
        if batch:
            yield self.gathered(batch, names)

    def gathered(self, batch: list[tuple[Any, ...]], names: list[str]) -> Chunk:
        tables, *others = zip(*batch, strict=True)
        chunk = self.assemble(from_arrays(tables), *others)
        for name in (name for name in names if name not in self.columns):
            chunk[name] = np.array([event[-1].get(name, np.nan) for event in batch])
        return {name: chunk[name] for name in names}


def by_column(ids: Iterable[str], weights: Iterable[float]) -> dict[str, float]:
    """An event's weights by the names of their columns, as `weight_1001` is for the id 1001."""
    return {f"weight_{' '.join(name.split())}": it for name, it in zip(ids, weights, strict=False)}


def from_arrays(arrays: Iterable[Any]) -> Lists:
    arrays = list(arrays)
    return Lists(np.array([len(array) for array in arrays]), np.concatenate(arrays))


def collection(name: str, rows: Lists, keep: np.ndarray, parts: Mapping[str, np.ndarray]) -> Chunk:
    """The list columns of the rows that a mask keeps."""
    counts = rows.counts_where(keep)
    return {f"{name}_{part}": Lists(counts, values[keep]) for part, values in parts.items()}


def list_columns(name: str, energies: Iterable[str], *whole: str) -> list[Column]:
    return [
        *(Column(f"{name}_{part}", "GeV", jagged=True) for part in energies),
        *(Column(f"{name}_{part}", "", "integer", True) for part in whole),
    ]
