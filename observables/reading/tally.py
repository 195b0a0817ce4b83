"""What happened to the events on their way into a table: the cut flow and missing values."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from dcsr.tables.display import TextTable, as_html, as_text
from observables.base.names import listing
from observables.formats.generation import Generation

SHOWN_COUNTS = 10


@dataclass
class CutStep:
    """The events left after a cut. `undefined` failed it because a value is missing."""

    cut: str
    events: int = 0
    sum_of_weights: float = 0.0
    undefined: int = 0


@dataclass(frozen=True)
class FileTotals:
    """A file's events before any cut, and what it states about their generation."""

    events: int
    sum_of_weights: float
    generation: Generation


class CutFlow(list[CutStep]):
    """The events left after each cut, starting with all of them."""

    def listing(self) -> TextTable:
        rows = [
            [
                step.cut,
                f"{step.events:,}",
                f"{step.events / before.events:.1%}" if before.events else "",
                f"{step.sum_of_weights:.6g}",
                f"({step.undefined:,} failed for a missing value)" if step.undefined else "",
            ]
            for before, step in zip([*self[:1], *self], self, strict=False)
        ]
        return TextTable(["cut", "events", "kept", "sum of weights", ""], rows, right=range(1, 4))

    def _repr_html_(self) -> str:
        return as_html([self.listing()])


@dataclass
class Tally:
    """`missing` counts, by column, the NaNs among the events that passed the cuts."""

    cut_flow: CutFlow = field(default_factory=CutFlow)
    missing: Counter[str] = field(default_factory=Counter)
    # The files that were read to their end.
    files: dict[Path, FileTotals] = field(default_factory=dict)

    def before_cuts(self) -> tuple[int, float]:
        """The number of events read so far, and the sum of their weights."""
        first = self.cut_flow[0] if self.cut_flow else CutStep("")
        return first.events, first.sum_of_weights

    def record(
        self, position: int, cut: str, events: int, weights: np.ndarray | None, undefined: int = 0
    ) -> None:
        if position == len(self.cut_flow):
            self.cut_flow.append(CutStep(cut))
        step = self.cut_flow[position]
        step.events += events
        step.sum_of_weights += events if weights is None else float(np.nansum(weights, dtype=float))
        step.undefined += undefined

    def parts(self) -> list[str | TextTable]:
        """The cut flow if there were cuts, and the columns that are missing most often."""
        by_count: dict[int, list[str]] = {}
        for name, count in self.missing.most_common():
            by_count.setdefault(count, []).append(name)
        lines = [f"missing in {it:,} events: {listing(names, 8)}" for it, names in by_count.items()]
        if len(lines) > SHOWN_COUNTS:
            lines[SHOWN_COUNTS:] = ["and further columns are missing in fewer events"]
        return [*([self.cut_flow.listing()] if len(self.cut_flow) > 1 else []), *lines]

    def __str__(self) -> str:
        return as_text(self.parts())

    def _repr_html_(self) -> str:
        return as_html(self.parts() or [self.cut_flow.listing()])
