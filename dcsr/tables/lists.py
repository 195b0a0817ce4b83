"""Lists of objects, such as each event's jets or each jet's particles, without padding.

The objects of all lists lie end to end in flat arrays, and a position in those is called a row.
`ListLayout` says which rows belong to which list, and holds the index arithmetic. `Lists` adds one
array of values to it, and is the form of a jagged column. A compiled loop needs only the arrays
`values` and `offsets`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Mask = NDArray[np.bool_]


def offsets_from(counts: np.ndarray) -> Rows:
    """The row at which each list starts, followed by the total number of rows."""
    offsets = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=offsets[1:])
    return offsets


class ListLayout:
    """Lists of the lengths `counts`. List `i` has the rows `offsets[i]:offsets[i + 1]`."""

    def __init__(self, counts: np.ndarray) -> None:
        self.counts = counts

    @cached_property
    def offsets(self) -> Rows:
        return offsets_from(self.counts)

    @cached_property
    def owners(self) -> Rows:
        """The list that each row belongs to."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def nth_rows(self, index: int) -> Rows:
        """Each list's row at an index, counted from the end if negative, or −1 if it has none."""
        present = self.counts > (index if index >= 0 else -index - 1)
        origins = self.offsets[:-1] if index >= 0 else self.offsets[1:]
        return np.where(present, origins + index, -1)

    def counts_where(self, keep: Mask) -> Rows:
        """The length of each list, if only the rows in a mask are kept."""
        return np.bincount(self.owners[keep], minlength=len(self.counts))

    def rows_of(self, chosen: Rows) -> tuple[Rows, Rows]:
        """The rows of the chosen lists, and those lists' lengths. −1 chooses an empty list."""
        counts = np.append(self.counts, 0)[chosen]
        offsets = offsets_from(counts)
        shifts = np.repeat(self.offsets[chosen] - offsets[:-1], counts)
        return np.arange(offsets[-1]) + shifts, counts

    def pairs_with(self, other: "ListLayout") -> tuple[Rows, Rows]:
        """The row here and the row in `other`, for every pair of objects of the same event."""
        theirs, counts = other.rows_of(self.owners)
        return np.repeat(np.arange(len(counts)), counts), theirs

    def reduced(self, operation: np.ufunc, values: np.ndarray, empty: float) -> np.ndarray:
        """Combine the values of each list in float64. An empty list gives `empty`."""
        starts, filled = self.offsets[:-1], self.counts > 0
        if len(filled) and filled.all():
            return operation.reduceat(values, starts, dtype=np.float64)
        result = np.full(len(filled), empty, np.float64)
        result[filled] = operation.reduceat(values, starts[filled], dtype=np.float64)
        return result

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The sum of a value over each list, which is zero for an empty one."""
        return self.reduced(np.add, values, 0.0)

    def sum_or_missing(self, values: np.ndarray) -> np.ndarray:
        """The sum of a value over each list, which is NaN for an empty one."""
        return self.reduced(np.add, values, np.nan)


class Lists(ListLayout):
    """A jagged column: the `values` of all events end to end, and how many each event has."""

    def __init__(self, counts: np.ndarray, values: np.ndarray) -> None:
        super().__init__(counts)
        self.values = values

    @staticmethod
    def from_offsets(
        offsets: np.ndarray, values: np.ndarray, counts: np.ndarray | None = None
    ) -> "Lists":
        """The lists `values[offsets[i]:offsets[i + 1]]`, with no copy of the values."""
        rows = offsets.astype(np.intp, copy=False)
        lists = Lists(np.diff(rows) if counts is None else counts, values[rows[0] : rows[-1]])
        lists.offsets = rows - rows[0] if rows[0] else rows
        return lists

    @staticmethod
    def from_arrow(array: Any, decode: Callable[[Any], Any]) -> "Lists":
        """An Arrow list array, whose flattened values `decode` converts. A null list is empty."""
        import pyarrow.compute as pc

        counts = pc.list_value_length(array).fill_null(0).to_numpy().astype(np.intp)
        return Lists(counts, np.asarray(decode(pc.list_flatten(array))))

    def to_arrow(self) -> Any:
        import pyarrow as pa

        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes + self.values.nbytes

    def __getitem__(self, events: np.ndarray | slice) -> "Lists":
        """The lists of some events, chosen by a mask, a slice or their indices."""
        if isinstance(events, slice):
            start, stop, step = events.indices(len(self))
            if step == 1 and start <= stop:
                return Lists.from_offsets(
                    self.offsets[start : stop + 1], self.values, self.counts[events]
                )
            events = np.arange(start, stop, step)
        if events.dtype == bool:
            return Lists(self.counts[events], self.values[np.repeat(events, self.counts)])
        rows, counts = self.rows_of(events)
        return Lists(counts, self.values[rows])

    @property
    def real_type(self) -> type:
        """The type of a value taken from a list.

        A float32 stays one, because comparisons with typed numbers allow for its rounding.
        """
        return np.float32 if self.values.dtype == np.float32 else float

    def at(self, rows: np.ndarray) -> np.ndarray:
        """The value in one given row for each event, or NaN where that row is −1."""
        result: np.ndarray = np.full(len(self), np.nan, self.real_type)
        present = rows >= 0
        result[present] = self.values[rows[present]]
        return result

    def item(self, index: int) -> np.ndarray:
        """Each list's value at an index, counted from the end if negative, or NaN if absent."""
        return self.at(self.nth_rows(index))

    def where(self, condition: "Lists") -> "Lists":
        """The entries for which a condition is 1."""
        require_same_lengths(self, condition)
        keep = condition.values == 1
        return Lists(self.counts_where(keep), self.values[keep])

    def reduce(self, operation: np.ufunc, empty: float) -> np.ndarray:
        """Combine the values of each list. An empty list gives `empty`."""
        result = self.reduced(operation, np.asarray(self.values, float), empty)
        is_choice = operation in (np.minimum, np.maximum)
        return result.astype(self.real_type, copy=False) if is_choice else result

    def ranked(self, rank: int) -> Rows:
        """The row of each list's largest value (rank 0) or a later one, or −1 if it has too few."""
        rows = np.full(len(self), -1)
        # A few passes that each strike out the largest value cost less than a sort.
        left, owners = self.values.astype(float), self.owners
        for _ in range(rank + 1 if rank < self.counts.max(initial=0) else 0):
            largest = np.flatnonzero(left == self.reduced(np.fmax, left, np.nan)[owners])
            first = largest[np.diff(owners[largest], prepend=-1) > 0]
            rows[:] = -1
            rows[owners[first]] = first
            left[first] = np.nan
        return rows


# A column has either one value or one list per event.
Values = np.ndarray | Lists


def flat(column: Values) -> np.ndarray:
    """All of a column's values, whichever event they belong to."""
    return column.values if isinstance(column, Lists) else column


def shaped_like(column: Values, values: np.ndarray) -> Values:
    """Flat values divided among the events as those of `column` are. This undoes `flat`."""
    return Lists(column.counts, values) if isinstance(column, Lists) else values


def totals(column: Values) -> np.ndarray:
    """One number per event, which is the sum for a list. It moves when the values are shifted."""
    return column.sum(column.values) if isinstance(column, Lists) else column


def differences(first: Values, second: Values) -> Mask:
    """The events in which two columns differ. A missing value equals another."""
    ours, theirs = as_lists(first), as_lists(second)
    differ = ours.counts != theirs.counts
    ours, theirs = ours[~differ], theirs[~differ]
    is_missing = np.isnan(ours.values) & np.isnan(theirs.values)
    differ[~differ] = ours.counts_where((ours.values != theirs.values) & ~is_missing) > 0
    return differ


def mixed(keep: Mask, first: Values, second: Values) -> Values:
    """The events of `first` where `keep` holds, and those of `second` elsewhere."""
    return concatenated([first, second])[np.arange(len(keep)) + len(keep) * ~keep]


def as_lists(column: Values) -> Lists:
    """A column as lists, in which a single value becomes a list of one."""
    return column if isinstance(column, Lists) else Lists(np.ones(len(column), np.intp), column)


def concatenated(parts: list[Any]) -> Values:
    """The events of several chunks of a column, one chunk after another."""
    if isinstance(parts[0], Lists):
        counts, values = [it.counts for it in parts], [it.values for it in parts]
        return Lists(np.concatenate(counts), np.concatenate(values))
    return np.concatenate(parts)


def joining_order(*parts: ListLayout) -> Rows:
    """The order that sorts the concatenated rows of several layouts by event."""
    return np.argsort(np.concatenate([part.owners for part in parts]), kind="stable")


def joined(*parts: Lists) -> Lists:
    """One list per event, made of that event's list from each of the parts in turn."""
    counts = np.sum([part.counts for part in parts], axis=0)
    return Lists(counts, np.concatenate([part.values for part in parts])[joining_order(*parts)])


def require_same_lengths(first: ListLayout, second: ListLayout) -> None:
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
