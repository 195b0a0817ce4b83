"""Jagged columns: a list of values for each event."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Lists:
    """Every event's values end to end, with the number that each event has."""

    counts: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, events: np.ndarray) -> "Lists":
        """The events that a mask keeps."""
        return Lists(self.counts[events], self.values[np.repeat(events, self.counts)])

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.counts) - self.counts

    @property
    def owners(self) -> np.ndarray:
        """The event that each value belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def real_type(self) -> type:
        """The type of a value that is taken out, so that a typed number still equals a float32."""
        return np.float32 if self.values.dtype == np.float32 else float

    def item(self, index: int) -> np.ndarray:
        """One position of every list, counted from the end if negative; NaN where it is absent."""
        present = self.counts > (index if index >= 0 else -index - 1)
        origins = self.starts if index >= 0 else self.starts + self.counts
        return self.at(np.where(present, origins + index, -1))

    def where(self, condition: "Lists") -> "Lists":
        require_same_lengths(self, condition)
        keep = condition.values == 1
        return Lists(np.bincount(self.owners[keep], minlength=len(self)), self.values[keep])

    def reduce(self, operation: np.ufunc, empty: float) -> np.ndarray:
        is_choice = operation in (np.minimum, np.maximum)
        result: np.ndarray = np.full(len(self), empty, self.real_type if is_choice else float)
        present = self.counts > 0
        result[present] = operation.reduceat(np.asarray(self.values, float), self.starts[present])
        return result

    def ranked(self, rank: int) -> np.ndarray:
        """Where in `values` each event's largest lies, or its next largest; -1 if it has none."""
        rows = np.full(len(self), -1)
        # A few passes that each strike out the largest cost less than a sort.
        left = Lists(self.counts, self.values.astype(float))
        owners = self.owners
        for _ in range(rank + 1 if rank < self.counts.max(initial=0) else 0):
            largest = np.flatnonzero(left.values == left.reduce(np.fmax, np.nan)[owners])
            first = largest[np.diff(owners[largest], prepend=-1) > 0]
            rows[:] = -1
            rows[owners[first]] = first
            left.values[first] = np.nan
        return rows

    def at(self, rows: np.ndarray) -> np.ndarray:
        """One of `values` for each event; NaN where its row is -1."""
        result: np.ndarray = np.full(len(self), np.nan, self.real_type)
        present = rows >= 0
        result[present] = self.values[rows[present]]
        return result

    def to_arrow(self) -> pa.LargeListArray:
        offsets = np.concatenate([[0], np.cumsum(self.counts, dtype=np.int64)])
        return pa.LargeListArray.from_arrays(offsets, self.values)


Values = np.ndarray | Lists


def flat(column: Values) -> np.ndarray:
    """All of a column's values, whichever event they belong to."""
    return column.values if isinstance(column, Lists) else column


def concatenated(parts: list[Any]) -> Values:
    """The events of several chunks of a column, one chunk after another."""
    if isinstance(parts[0], Lists):
        counts, values = [it.counts for it in parts], [it.values for it in parts]
        return Lists(np.concatenate(counts), np.concatenate(values))
    return np.concatenate(parts)


def joined(*parts: Lists) -> Lists:
    """Each event's lists, one after another."""
    order = np.argsort(np.concatenate([part.owners for part in parts]), kind="stable")
    counts = np.sum([part.counts for part in parts], axis=0)
    return Lists(counts, np.concatenate([part.values for part in parts])[order])


def require_same_lengths(first: Lists, second: Lists) -> None:
    if first.counts is not second.counts and not np.array_equal(first.counts, second.counts):
        raise ValueError("it combines lists of different lengths")


def each_value(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Apply an array function in float64, repeating an event's single values along its lists."""
    lists = [argument for argument in arguments if isinstance(argument, Lists)]
    if not lists:
        return function(*(np.asarray(argument, float) for argument in arguments))
    for other in lists[1:]:
        require_same_lengths(lists[0], other)
    counts = lists[0].counts

    def spread(argument: Any) -> Any:
        if isinstance(argument, Lists):
            return argument.values
        return np.repeat(argument, counts) if np.ndim(argument) else argument

    return Lists(counts, each_value(function, [spread(argument) for argument in arguments]))
