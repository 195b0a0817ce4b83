"""A diverse archive: the best few outlines of each complexity, each with its best numbers."""

from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from dcsr.search.sketching.batch import Batch
from dcsr.search.sketching.sketch import Sketch, complexity, from_plain_data, outline
from dcsr.tables.arrays import Floats

# How far a sketch's exponents were fitted. Flexible ones fit better, so each kind is ranked apart.
ALL_FITTED, OUTER_FITTED, ROUNDED = KINDS = range(3)
MOST_COMPLEX = 8
_NOTABLE_RANKS = 4
_EXACT_LOSS = 1e-12


class Entry(NamedTuple):
    loss: float
    outline: str
    sketch: Sketch


class Archive:
    def __init__(self, capacity: int, stored: Any = None) -> None:
        """Each cell holds `capacity` entries. `stored` is `entries` as JSON gives them back."""
        self._capacity = capacity
        self.entries: list[list[list[Entry]]] = [
            [[Entry(loss, text, from_plain_data(data)) for loss, text, data in s] for s in level]
            for level in stored or [[[] for _ in KINDS] for _ in range(MOST_COMPLEX)]
        ]

    def filled(self, kinds: Iterable[int]) -> list[list[Entry]]:
        """From the simplest up."""
        return [level[kind] for level in self.entries for kind in kinds if level[kind]]

    def middling_loss(self, sketch: Sketch) -> float:
        """At the sketch's complexity, or at the nearest lower one that has been tried."""
        for level in self.entries[complexity(sketch) - 1 :: -1]:
            if cell := level[ALL_FITTED]:
                return cell[len(cell) // 2].loss or _EXACT_LOSS
        return 1.0

    def offer(self, batch: Batch, losses: Floats, kind: int) -> list[int]:
        """Returns those that have come near the top of a cell, the most remarkable first."""
        notable = []
        for index in np.argsort(losses, kind="stable").tolist():
            loss, sketch = float(losses[index]), batch.sketches[index]
            level = complexity(sketch)
            cell = self.entries[level - 1][kind]
            if loss == inf or (len(cell) == self._capacity and loss >= cell[-1].loss):
                continue
            text = outline(sketch)
            # An equal loss under another outline is the same function with an idle part.
            if any(
                0.99 * other.loss < loss and (other.outline == text or loss < 1.001 * other.loss)
                for other in cell
            ):
                continue
            rank = sum(other.loss <= loss for other in cell)
            cell[:] = [other for other in cell if other.outline != text]
            cell.insert(rank, Entry(loss, text, batch.fitted(index)))
            del cell[self._capacity :]
            if rank < _NOTABLE_RANKS or loss < _EXACT_LOSS:
                notable.append((rank, level, index))
        return [index for *_, index in sorted(notable)]
