"""The kernels' inputs for trees whose leaves include sums, which come and go during a search."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dcsr.formulas.trees import Leaf
from dcsr.kernels.layout import BLOCK, LEAF, Programs
from dcsr.objectives.sum_columns import SumColumns
from dcsr.tables.dimensions import Dimension


class SumPrograms(Programs):
    """Programs in which the codes after those of the scorer's own leaves stand for `sums`."""

    sums: list[Leaf]
    # Whether the powers have been opened, so that their exponents are fitted.
    is_opened: bool

    def _replace(self, **fields: Any) -> "SumPrograms":
        replaced = super()._replace(**fields)
        vars(replaced).update(vars(self))
        return replaced


class SumInputs:
    """A sum of some dimension is divided by its `scale`, if the other leaves are scaled."""

    def __init__(
        self, columns: SumColumns, scale: Callable[[Dimension], float] | None, fits_exponents: bool
    ) -> None:
        self.columns, self.scale, self.fits_exponents = columns, scale, fits_exponents

    def gathered(
        self, own: Any, blocks: range, batches: Sequence[Any], empty: Callable[..., Any]
    ) -> tuple[Any, list[Programs]]:
        """Columns for just the leaves that some programs use, and the programs in their codes.

        `own` are the scorer's columns. The result is the caller's alone, so no other thread can
        change it, and only its `blocks` are filled.
        """
        count = own.shape[1]
        places: dict[Any, int] = {}
        recoded = []
        for programs in batches:
            codes, is_leaf = programs.codes.copy(), programs.codes >= LEAF
            used, which = np.unique(codes[is_leaf] - LEAF, return_inverse=True)
            keys = [it if it < count else programs.sums[it - count] for it in used.tolist()]
            numbers = np.array([places.setdefault(key, len(places)) for key in keys], np.int32)
            codes[is_leaf] = LEAF + numbers[which]
            recoded.append(Programs(codes, programs.values, programs.starts))
        columns = empty((len(own), len(places), BLOCK), own.dtype)
        window = columns[blocks.start : blocks.stop]
        sums = [key for key in places if isinstance(key, Leaf)]
        with np.errstate(over="ignore"):
            for leaf, values in zip(sums, self.columns.get(sums, blocks), strict=True):
                factor = 1 / self.scale(leaf.ret) if self.scale else 1.0
                np.multiply(values.reshape(-1, BLOCK), factor, out=window[:, places[leaf]])
        for key, place in places.items():
            if not isinstance(key, Leaf):
                window[:, place] = own[blocks.start : blocks.stop, key]
        return columns, recoded
