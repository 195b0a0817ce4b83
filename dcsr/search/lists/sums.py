"""The values of a search's sums, on whichever of its events they are needed."""

from collections.abc import Mapping
from threading import Lock
from typing import Any, cast

import numpy as np
from boltons.cacheutils import LRU

from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import Leaf, Nodes, on_leaves, unrolled
from dcsr.kernels.layout import BLOCK
from dcsr.objectives.sum_columns import SumColumns, sums_in
from dcsr.search.vocabulary import Vocabulary
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.lists import Lists

_MOST_ROW_SETS = 6
# Trees are ranked on events that hold about this many pairs of objects, or on the fewest events.
_RANKING_PAIRS, _FEWEST_RANKING_EVENTS = 100_000_000, 4096


class Sums:
    """Sums are computed in float32, which is many times as fast, unless they are to be `exact`."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        assert vocabulary.lists is not None
        self.vocabulary, self.lists = vocabulary, vocabulary.lists
        self.exact = False
        rows = np.arange(len(vocabulary.columns[self.lists.columns[0].name]))
        # The leaves with one value for each event that may stand in a body.
        self.outer_leaves = [
            leaf
            for leaf in vocabulary.leaves
            if not leaf.over and vocabulary.written_out([leaf]) == [leaf]
        ]
        self._columns = _WithDefinitions(vocabulary, rows)
        self._summations = {each: _summation(self._columns, each) for each in (False, True)}
        self._row_sets: dict[tuple[bytes, bool], SumColumns] = LRU(_MOST_ROW_SETS)
        self._lock = Lock()

        lengths = {it.over: self._lists_of(it).counts for it in self.lists.columns}
        self._terms = {
            over: (1 + float(np.mean(counts)), 1 + float(np.mean(np.square(counts, dtype=float))))
            for over, counts in lengths.items()
        }
        pairs = max(pairs for _, pairs in self._terms.values())
        self.most_events = max(int(_RANKING_PAIRS / pairs), _FEWEST_RANKING_EVENTS)

    def _lists_of(self, column: Leaf) -> Lists:
        return cast(Lists, self.vocabulary.columns[column.name])

    def on(self, rows: Indices, exact: bool) -> SumColumns:
        """All who ask for the same rows share what has been computed on them."""
        if len(rows) > BLOCK:
            rows = np.resize(rows, -(-len(rows) // BLOCK) * BLOCK)
        key = rows.tobytes(), exact
        with self._lock:
            if (columns := self._row_sets.get(key)) is None:
                precision = np.float64 if exact else np.float32
                columns = self._row_sets[key] = SumColumns(self._summations[exact], rows, precision)
        return columns

    def values(self, nodes: Nodes, events: Indices) -> Floats:
        """As `Vocabulary.values`."""
        nodes = unrolled(nodes)
        rows, sums = events.ravel(), sums_in(nodes)
        known: dict[Leaf, Floats] = {
            leaf: self.vocabulary.values([leaf], rows)
            for leaf in dict.fromkeys(nodes)
            if isinstance(leaf, Leaf) and leaf not in sums
        }
        for leaf, values in zip(sums, self.on(rows, self.exact).get(sums), strict=True):
            known[leaf] = values[: len(rows)].astype(np.float64)
        return on_leaves(nodes, known, len(rows)).reshape(events.shape)

    def cost(self, reduction: Reduction) -> float:
        """The number of operations that a sum takes for one event."""
        objects, pairs = self._terms[reduction.over]
        return (pairs if reduction.is_over_pairs else objects) * reduction.size

    def with_short_lists(self, events: Indices) -> SumColumns:
        """Sums on some events, and then on the first with no object and with one in its lists.

        Each list is cut by itself, and then all of them together.
        """
        names = list(self.lists.lists)
        cuts = [(cut, n) for cut in dict.fromkeys([*zip(names), tuple(names)]) for n in (0, 1)]
        rows = np.append(events, [events[0]] * len(cuts))
        columns = _WithDefinitions(self.vocabulary, rows)
        for column in self.lists.columns:
            lists = self._lists_of(column)
            longest = np.argmax(lists.counts[events])
            lists = lists[np.append(events, [events[longest]] * len(cuts))]
            kept = lists.counts.copy()
            kept[len(events) :] = [n if column.over in cut else kept[-1] for cut, n in cuts]
            place = np.arange(len(lists.values)) - lists.offsets[lists.owners]
            is_kept = place < kept[lists.owners]
            columns[column.name] = Lists(lists.counts_where(is_kept), lists.values[is_kept])
        return SumColumns(_summation(columns, False), np.arange(len(rows)), np.float64)


def _summation(columns: Mapping[str, Any], exact: bool) -> Any:
    # Imported here, so that only searches over lists load their kernels.
    from dcsr.formulas.summation import Summation

    return Summation(columns, exact)


class _WithDefinitions(dict[str, Any]):
    """Some rows of the vocabulary's columns, and of any named leaf that a body turns out to use."""

    def __init__(self, vocabulary: Vocabulary, rows: Indices) -> None:
        self._vocabulary, self._rows = vocabulary, rows
        is_whole = np.array_equal(rows, np.arange(len(next(iter(vocabulary.columns.values())))))
        columns: Mapping[str, Any] = vocabulary.columns
        super().__init__(columns if is_whole else {k: v[rows] for k, v in columns.items()})

    def __missing__(self, name: str) -> Floats:
        self[name] = self._vocabulary.values([self._vocabulary.leaf(name)], self._rows)
        return self[name]
