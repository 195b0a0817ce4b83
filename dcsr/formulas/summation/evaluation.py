"""Running batches of reductions on a table's lists."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numba import typeof
from numpy.typing import ArrayLike

from dcsr.formulas.reductions import Field, ListColumn, Reduction
from dcsr.formulas.summation.graph import MUL, Graph, Value
from dcsr.formulas.summation.translation import Translator, parameters_of, to_axis
from dcsr.formulas.trees import Leaf
from dcsr.kernels.first_use import announced
from dcsr.kernels.lists import machine
from dcsr.kernels.lists.instructions import EVENT, LOAD, MAX_PAIRED_OBJECTS, OBJECT, STORE
from dcsr.tables.arrays import Floats
from dcsr.tables.lists import Lists, Rows, flat

Parameters = Sequence[Sequence[float]] | None

# Each output over pairs holds a few registers throughout the loop. This many fit the second cache.
_OUTPUTS_PER_PROGRAM = 96
# The precisions in which this process has the kernel.
_loaded: set[np.dtype[Any]] = set()


class Summation:
    """Evaluates reductions on `columns`, which are in their leaves' units and must not change.

    If it is `exact`, it computes what is printed, in float64. Otherwise it computes as the search
    does: in float32, and with the size of the argument of a root, logarithm or fractional power.

    A value depends only on its reduction and its event, to the last bit. Reductions share their
    common parts, so a batch costs much less than its members would alone. Threads may share one
    `Summation`, and run without the interpreter's lock.
    """

    def __init__(self, columns: Mapping[str, Any], exact: bool = False) -> None:
        self._columns, self._exact = columns, exact
        self._precision = np.float64 if exact else np.float32
        # The arrays whose addresses the programs hold.
        self._arrays: dict[Any, Floats] = {}
        self._checked: set[tuple[str, str]] = set()
        self._events = len(next(iter(columns.values()), ()))

    def values(
        self,
        reductions: Sequence[Reduction],
        events: ArrayLike | None = None,
        parameters: Parameters = None,
    ) -> Floats:
        """An array `[reduction, event]`, for the `events` at these indices or for all.

        `parameters` has, for each reduction, numbers to use instead of its `parameters_of`.
        """
        return self._outputs(reductions, events, parameters, [1] * len(reductions), False)

    def slopes(
        self,
        reductions: Sequence[Reduction],
        events: ArrayLike | None = None,
        parameters: Parameters = None,
    ) -> tuple[Floats, list[Floats]]:
        """The `values`, and for each reduction its derivatives as `[parameter, event]`."""
        widths = [1 + len(parameters_of(each)) for each in reductions]
        output = self._outputs(reductions, events, parameters, widths, True)
        starts = [0, *accumulate(widths)]
        return output[starts[:-1]], [output[start + 1 : end] for start, end in pairwise(starts)]

    def _outputs(
        self,
        reductions: Sequence[Reduction],
        events: ArrayLike | None,
        parameters: Parameters,
        widths: list[int],
        with_slopes: bool,
    ) -> Floats:
        chosen = _checked_indices(events, self._events)
        output = np.zeros((sum(widths), len(chosen)), self._precision)
        starts = [0, *accumulate(widths)]
        for batch in _batches(reductions, widths):
            first = reductions[batch[0]]
            lists = self._lists(first.counted)
            longest = int(lists.counts[slice(None) if events is None else chosen].max(initial=0))
            if first.is_over_pairs and longest > MAX_PAIRED_OBJECTS:
                raise ValueError(
                    f"an event has {longest:,} objects in the list {first.over!r}, and a formula "
                    f"over pairs takes at most {MAX_PAIRED_OBJECTS:,}; cut on the objects first"
                )
            graph = Graph(self._exact)
            translator = Translator(graph, partial(self._load, graph, first.counted), with_slopes)
            for index in batch:
                numbers = None if parameters is None else parameters[index]
                for row, value in enumerate(translator.translate(reductions[index], numbers)):
                    graph.add(STORE, EVENT, value, number=starts[index] + row)
            _run(graph, lists, chosen, longest, output)
        return output

    def _lists(self, column: Leaf) -> Lists:
        lists = self._columns[column.name]
        if not isinstance(lists, Lists) or len(lists) != self._events:
            raise ValueError(f"column {column.name!r} must hold a list for each event")
        return lists

    def _load(self, graph: Graph, counted: Leaf, leaf: Leaf) -> Value:
        """A column in working units, or a field of the object i that is derived from columns."""
        if isinstance(leaf, Field):
            if self._exact:
                return to_axis(graph, leaf, partial(self._load, graph, counted))
            key: tuple[Any, ...] = (leaf.quantity, *leaf.columns.values())
            return self._kept(graph, OBJECT, key, lambda: self._derived(leaf, counted))
        if (leaf.name, counted.name) not in self._checked:
            self._check_shape(leaf, counted)
            self._checked.add((leaf.name, counted.name))
        scope, key = OBJECT if isinstance(leaf, ListColumn) else EVENT, (leaf.name, leaf.factor)
        column = flat(self._columns[leaf.name])
        if not self._exact:
            return self._kept(graph, scope, key, lambda: np.multiply(column, leaf.factor))
        # The factor is applied on the way, so that the column need not be copied.
        stored = self._kept(graph, scope, key, lambda: column)
        return graph.apply(MUL, stored, graph.constant(leaf.factor))

    def _kept(self, graph: Graph, scope: int, key: Any, make: Callable[[], Floats]) -> Value:
        if (array := self._arrays.get(key)) is None:
            with np.errstate(over="ignore"):
                array = self._arrays.setdefault(key, np.ascontiguousarray(make(), self._precision))
        return graph.add(LOAD, scope, number=graph.address_index(array.ctypes.data))

    def _check_shape(self, leaf: Leaf, counted: Leaf) -> None:
        """The kernels read by address, so a column of another shape must never reach them."""
        if not isinstance(leaf, ListColumn):
            column = self._columns[leaf.name]
            if isinstance(column, Lists) or np.shape(column) != (self._events,):
                raise ValueError(f"column {leaf.name!r} must hold one number for each event")
            return
        column, lists = self._lists(leaf), self._lists(counted)
        if column.counts is not lists.counts and not np.array_equal(column.counts, lists.counts):
            raise ValueError(
                f"columns {leaf.name!r} and {counted.name!r} describe the same objects, "
                "but their lists differ in length"
            )
        if np.shape(column.values) != (lists.offsets[-1],):
            raise ValueError(f"column {leaf.name!r} must hold one number for each object")

    def _derived(self, field: Field, counted: Leaf) -> Floats:
        """A field of every object, from float64: float32 loses small angles to the axis."""
        exact, graph, lists = Summation(self._columns, True), Graph(True), self._lists(counted)
        graph.add(STORE, OBJECT, exact._load(graph, counted, field))
        output = np.empty((1, lists.offsets[-1]))
        _run(graph, lists, np.arange(len(lists)), int(lists.counts.max(initial=0)), output)
        return output[0]


def _checked_indices(events: ArrayLike | None, total: int) -> Rows:
    if events is None:
        return np.arange(total)
    chosen = np.asarray(events)
    if chosen.size and (chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= total):
        raise IndexError(f"events must be indices from 0 to {total - 1}")
    return np.array(chosen, np.intp).reshape(-1)


def _batches(reductions: Sequence[Reduction], widths: list[int]) -> Iterator[list[int]]:
    """The positions of the reductions that run together, over one list's objects or its pairs."""
    groups = defaultdict(list)
    for index, reduction in enumerate(reductions):
        groups[reduction.over, reduction.is_over_pairs].append(index)
    for (_, is_over_pairs), group in groups.items():
        parts = -(-sum(widths[index] for index in group) // _OUTPUTS_PER_PROGRAM)
        size = -(-len(group) // parts) if is_over_pairs else len(group)
        yield from (group[start : start + size] for start in range(0, len(group), size))


def _run(graph: Graph, lists: Lists, events: Rows, longest: int, output: Floats) -> None:
    instructions = np.fromiter(chain.from_iterable(graph.instructions), np.float64).reshape(-1, 5)
    addresses = np.array(graph.addresses, np.int64)
    # numba would compile the kernel again for an array that is read-only, as Arrow's are.
    offsets = np.require(lists.offsets, np.int64, ["C", "W"])
    arguments = instructions, addresses, offsets, events, longest, output
    if output.dtype not in _loaded:
        with announced("the sums over lists"):
            machine.run.compile(tuple(map(typeof, arguments)))
        _loaded.add(output.dtype)
    machine.run(*arguments)
