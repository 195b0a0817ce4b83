"""Sums over lists as columns that are computed on demand, and kept while they recur.

A value depends only on its sum and its event, so what is kept affects nothing but the speed.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from boltons.cacheutils import LRU

from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import Leaf
from dcsr.kernels.layout import BLOCK
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import DIMENSIONLESS

if TYPE_CHECKING:
    from dcsr.formulas.summation import Summation

# What one set of rows may keep, in bytes and in columns.
MOST_BYTES, _MOST_COLUMNS = 256_000_000, 4096


class Slope(Leaf):
    """The derivative of a sum, or of its logarithm, by one of the numbers in its body."""

    def __init__(self, reduction: Reduction, index: int, is_relative: bool) -> None:
        super().__init__("slope", DIMENSIONLESS if is_relative else reduction.ret)
        self.reduction, self.index, self.is_relative = reduction, index, is_relative

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Slope) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[Reduction, int, bool]:
        return self.reduction, self.index, self.is_relative


def sums_in(nodes: Iterable[Any]) -> list[Reduction]:
    """The distinct sums that are leaves of a tree."""
    return list(dict.fromkeys(node for node in nodes if isinstance(node, Reduction)))


class SumColumns:
    """The values of sums and of their `Slope`s on fixed `rows`, a block of events at a time."""

    def __init__(self, summation: "Summation", rows: Indices, precision: type) -> None:
        self._summation, self.rows, self._precision = summation, rows, precision
        self._blocks = -(-len(rows) // BLOCK)
        most = MOST_BYTES // (len(rows) * np.dtype(precision).itemsize)
        # Each column has its values, and a flag for each block that has been computed.
        self._kept: dict[Leaf, tuple[Floats, Any]] = LRU(min(max(most, 1), _MOST_COLUMNS))
        self._lock = Lock()

    def get(self, leaves: Sequence[Leaf], blocks: range | None = None) -> list[Floats]:
        """Each one's values on a stretch of blocks, which the caller must not alter."""
        blocks = blocks or range(self._blocks)
        with self._lock:
            columns = {leaf: self._column(leaf) for leaf in leaves}
        # Sums that lack the same blocks are computed together, and so share their common parts.
        batches: dict[tuple[bool, int, int], list[Leaf]] = defaultdict(list)
        for leaf, (_, is_known) in columns.items():
            if not (own := is_known[blocks.start : blocks.stop]).all():
                edges = blocks.start + np.flatnonzero(np.diff(own, prepend=True, append=True))
                for first, end in edges.reshape(-1, 2).tolist():
                    batches[isinstance(leaf, Slope), first, end].append(leaf)
        for (is_slope, first, end), batch in batches.items():
            part = slice(first * BLOCK, end * BLOCK)
            compute: Any = self._slopes if is_slope else self._summation.values
            for leaf, values in zip(batch, compute(batch, self.rows[part]), strict=True):
                columns[leaf][0][part] = values
                columns[leaf][1][first:end] = True
        return [columns[leaf][0][blocks.start * BLOCK : blocks.stop * BLOCK] for leaf in leaves]

    def _column(self, leaf: Leaf) -> tuple[Floats, Any]:
        if (column := self._kept.get(leaf)) is None:
            column = np.empty(len(self.rows), self._precision), np.zeros(self._blocks, bool)
            self._kept[leaf] = column
        return column

    def _slopes(self, slopes: Sequence[Slope], rows: Indices) -> Iterable[Floats]:
        sums = sums_in(each.reduction for each in slopes)
        values, derivatives = self._summation.slopes(sums, rows)
        for each in slopes:
            place = sums.index(each.reduction)
            with np.errstate(all="ignore"):
                slope = derivatives[place][each.index] / (values[place] if each.is_relative else 1)
            # An empty list has no slope, and must not spoil the fit to the other events.
            yield np.where(np.isfinite(slope), slope, 0)
