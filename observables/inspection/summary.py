"""Running statistics of a column, in constant memory."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dcsr.tables.lists import Lists, Values, flat
from dcsr.tables.placeholders import find_placeholders
from dcsr.tables.units import Unit
from observables.base.display import unit_text

MAX_CATEGORIES = 6
HEADER = ("column", "type", "unit", "min", "mean", "max", "missing", "")


@dataclass
class ColumnSummary:
    """The range and mean leave out missing, infinite and placeholder values."""

    name: str
    unit: Unit
    type: str = ""
    values: int = 0
    missing: int = 0
    infinite: int = 0
    low: float = np.inf
    high: float = -np.inf
    total: float = 0.0
    longest_list: int | None = None
    sentinels: Counter[float] = field(default_factory=Counter)
    categories: list[str] = field(default_factory=list)

    @property
    def mean(self) -> float:
        return self.total / self.values if self.values else np.nan

    def add(self, column: Values, genuine: Collection[float]) -> None:
        if isinstance(column, Lists):
            self.longest_list = max(self.longest_list or 0, int(column.counts.max(initial=0)))
        values = flat(column)
        absent = pd.isna(values)
        self.missing += int(absent.sum())
        if values.dtype == object:
            self.type = "text"
            seen = dict.fromkeys([*self.categories, *pd.unique(values[~absent])])
            self.categories = list(seen)[: MAX_CATEGORIES + 1]
            return
        self.type = str(values.dtype)
        self.infinite += int(np.isinf(values).sum())
        values = values[np.isfinite(values)]
        found = find_placeholders(values, genuine, self.name)
        for sentinel in {*found, *self.sentinels}:
            self.sentinels[sentinel] += int(np.count_nonzero(values == sentinel))
            values = values[values != sentinel]
        if len(values):
            self.values += len(values)
            self.total += float(values.sum(dtype=float))
            self.low = min(self.low, values.min().item())
            self.high = max(self.high, values.max().item())

    def cells(self) -> list[str]:
        """A row under `HEADER`."""
        kind = self.type if self.longest_list is None else f"{self.type}[≤{self.longest_list}]"
        figures = [figure(it) if self.values else "" for it in (self.low, self.mean, self.high)]
        texts = [text[:20] for text in self.categories[:MAX_CATEGORIES]]
        texts += ["..."] * (len(self.categories) > MAX_CATEGORIES)
        missing = f"{self.missing:,}" if self.missing else ""
        return [self.name, kind, unit_text(self.unit), *figures, missing, ", ".join(texts)]


def figure(value: float) -> str:
    return str(int(value)) if isinstance(value, int) else f"{value:.5g}"


@dataclass
class WeightSummary:
    name: str
    total: float = 0.0
    total_of_squares: float = 0.0
    negative: int = 0
    zero: int = 0

    @property
    def effective_events(self) -> float:
        """How many unweighted events would be as precise."""
        return self.total**2 / self.total_of_squares if self.total_of_squares else 0.0

    def add(self, weights: np.ndarray) -> None:
        weights = weights[np.isfinite(weights)]
        self.total += float(weights.sum())
        self.total_of_squares += float(weights @ weights)
        self.negative += int(np.count_nonzero(weights < 0))
        self.zero += int(np.count_nonzero(weights == 0))
