"""The course of a search, in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

MOST_ROWS = 10_000


class Row(NamedTuple):
    generation: int
    seconds: float
    candidates: int
    best_loss: float


class History:
    """Every generation at first, then every second, fourth, …; always the first and the last."""

    def __init__(self, rows: Iterable[Sequence[float]] = ()) -> None:
        self.rows = [Row._make(row) for row in rows]

    def add(self, row: Row) -> None:
        stride = _stride(row.generation)
        # Only the last row can be off the stride, unless that has just doubled.
        first = max(len(self.rows) - 1, 1) if stride == _stride(row.generation - 1) else 1
        self.rows[first:] = [each for each in self.rows[first:] if each.generation % stride == 0]
        self.rows.append(row)


def _stride(generation: int) -> int:
    return 1 << (max(generation - 1, 0) // MOST_ROWS).bit_length()
