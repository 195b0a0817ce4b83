"""Scanning the cuts on one variable, and choosing one on some events to score it on others."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from stats.base.estimates import Flags, Floats, Indices
from stats.base.grouped import squares_between, squares_from

CutKind = Literal["one-sided", "above", "below", "window"]
Merit = Callable[[Floats, Floats], Floats]
# The event number of each signal row, and of each background row.
Groups = tuple[ArrayLike | None, ArrayLike | None]
UNGROUPED: Groups = None, None

# With 25 effective background events, SIC is known to 10%.
MIN_BACKGROUND = 25.0
FOLDS = 5
_LARGEST = np.finfo(float).max


@dataclass(frozen=True)
class Cut:
    """Keeps `low <= value < high`. A missing value fails every cut but `NO_CUT`."""

    low: float = -np.inf
    high: float = np.inf
    keeps_missing: bool = False

    def __call__(self, values: ArrayLike) -> Flags:
        finite = np.clip(np.asarray(values, float), -_LARGEST, _LARGEST)
        return (finite >= self.low) & (finite < self.high) | self.keeps_missing & np.isnan(finite)

    def describe(self, name: str) -> str:
        if self.low > -np.inf and self.high < np.inf:
            return f"{self.low:.5g} ≤ {name} < {self.high:.5g}"
        if self.low > -np.inf:
            return f"{name} ≥ {self.low:.5g}"
        if self.high < np.inf:
            return f"{name} < {self.high:.5g}"
        return "no cut" if self.keeps_missing else f"{name} is not missing"


NO_CUT = Cut(keeps_missing=True)


def checked_weights(weights: ArrayLike | None, events: int, sample: str) -> Floats:
    """One finite weight an event, with a positive sum."""
    if events == 0:
        raise ValueError(f"the {sample} has no events; both classes are needed, after any cuts")
    if weights is None:
        return np.ones(events)
    checked = np.asarray(weights, float)
    if checked.shape != (events,):
        raise ValueError(f"the {sample} has {events} events but weights of shape {checked.shape}")
    if not np.isfinite(checked).all():
        raise ValueError(f"the {sample} has missing or infinite weights")
    # Weights that cancel leave a rounding error, not an exact zero.
    if checked.sum() <= 1e-12 * np.abs(checked).sum():
        raise ValueError(f"the total weight of the {sample} is zero or negative")
    return checked


def checked_groups(groups: ArrayLike | None, rows: int, sample: str) -> Indices | None:
    """Each row's event, counted from 0, or None if no two rows are one event."""
    if groups is None:
        return None
    if (shape := np.shape(groups)) != (rows,):
        raise ValueError(f"the {sample} has {rows} rows but event numbers of shape {shape}")
    distinct, events = np.unique(np.asarray(groups), return_inverse=True)
    return events if len(distinct) < rows else None


@dataclass(frozen=True)
class SortedSample:
    """One class's rows by rising value, missing ones last, with weights in units of `scale`.

    Rows with one number in `events` share a fold and fluctuate together.
    """

    values: Floats
    weights: Floats
    folds: Indices
    scale: float
    events: Indices | None

    @classmethod
    def of(
        cls,
        values: ArrayLike,
        weights: ArrayLike | None,
        sample: str,
        seed: int = 0,
        folds: Indices | None = None,
        groups: ArrayLike | None = None,
    ) -> "SortedSample":
        column = np.asarray(values, float)
        if column.ndim != 1:
            raise ValueError(f"the {sample} needs one value an event, not shape {column.shape}")
        checked = checked_weights(weights, len(column), sample)
        scale = float(np.abs(checked).max())
        events = checked_groups(groups, len(column), sample)
        if folds is None and events is not None:
            folds = np.random.default_rng(seed).integers(FOLDS, size=events.max() + 1)[events]
        if folds is None and checked.min() == scale:
            column, checked = np.sort(column), checked / scale
        else:
            # NaN would send argsort down its slow path.
            counted, missing = checked != 0, np.isnan(column)
            present = np.flatnonzero(counted & ~missing)
            order = np.append(
                present[np.argsort(column[present])], np.flatnonzero(counted & missing)
            )
            column, checked = column[order], checked[order] / scale
            folds = None if folds is None else folds[order]
            events = None if events is None else events[order]
        if folds is None:
            # Dealt after sorting, so that the order of the rows does not matter.
            folds = np.random.default_rng(seed).integers(FOLDS, size=len(column))
        return cls(np.clip(column, -_LARGEST, _LARGEST, out=column), checked, folds, scale, events)

    @cached_property
    def present(self) -> Floats:
        """The values that are not missing."""
        return self.values[: np.searchsorted(self.values, np.nan)]

    def edges(self, cells: int) -> Floats:
        """Every distinct value if they are few; otherwise quantiles, denser in both tails."""
        values = self.present
        rises = np.ones(len(values), bool)
        rises[1:] = values[1:] > values[:-1]
        if rises.sum() <= cells:
            return values[rises]
        reach = np.log(len(values))
        even, tails = np.linspace(0, 1, cells // 2), expit(np.linspace(-reach, reach, cells // 2))
        return values[(np.concatenate([even, tails]) * (len(values) - 1)).astype(int)]

    def cell_sums(self, edges: Floats, folds: int) -> Floats:
        """Σw and ΣwW by [quantity, fold, cell], where W is the weight of a row's whole event."""
        cells = len(edges) + 1
        slot = np.repeat(np.arange(cells) * folds, self._counts(edges)) + self.folds
        whole: np.ndarray = self.weights
        if self.events is not None:
            whole = np.bincount(self.events, self.weights)[self.events]
        sums = [np.bincount(slot, w, cells * folds) for w in (self.weights, self.weights * whole)]
        return np.array(sums, float).reshape(2, cells, folds).transpose(0, 2, 1)

    def event_squares(
        self, edges: Floats, fold: int, start: Indices, stop: Indices, windows: bool
    ) -> Floats:
        """Σw² over one fold's events, for each range of cells."""
        cells, rows = len(edges) + 1, self.folds == fold
        events = np.flatnonzero(rows) if self.events is None else self.events[rows]
        cell, weights = np.repeat(np.arange(cells), self._counts(edges))[rows], self.weights[rows]
        if windows:
            return squares_between(events, cell, weights, cells)[start, stop]
        below = squares_from(events, cells - 1 - cell, weights, cells)[::-1]
        above = squares_from(events, cell, weights * (cell < cells - 1), cells)
        return np.where(start == 0, below[stop], above[start])

    def _counts(self, edges: Floats) -> Indices:
        """The rows in each cell; the last holds the missing values."""
        starts = np.searchsorted(self.present, edges)
        return np.diff([*starts, len(self.present), len(self.values)])


def sorted_classes(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None,
    background_weights: ArrayLike | None,
    groups: Groups,
    seed: int,
) -> tuple[SortedSample, SortedSample]:
    return (
        SortedSample.of(signal, signal_weights, "signal", seed, groups=groups[0]),
        SortedSample.of(background, background_weights, "background", seed, groups=groups[1]),
    )


@dataclass(frozen=True)
class Choice:
    """The best cut on all events, and what the cuts chosen without each fold keep of that fold.

    `kept` and `kept_held_out` hold the sums of `CutScan.kept`.
    """

    cut: Cut
    kept: Floats
    fold_cuts: tuple[Cut, ...]
    kept_held_out: Floats


class CutScan:
    """The cuts of one kind on a variable, each a range of cells from `start` up to `stop`."""

    def __init__(
        self,
        signal: SortedSample,
        background: SortedSample,
        kind: CutKind,
        resolution: int | None = None,
    ) -> None:
        """`resolution` is the most cut positions that each class gives. Windows cost its square."""
        resolution = resolution or (500 if kind == "window" else 5000)
        if kind not in get_args(CutKind):
            raise ValueError(f"no kind of cut {kind!r}; choose from {', '.join(get_args(CutKind))}")
        edges = np.union1d(signal.edges(resolution), background.edges(resolution))
        folds = max(signal.folds.max(), background.folds.max()) + 1
        self.cells = np.concatenate([part.cell_sums(edges, folds) for part in (signal, background)])
        self.bounds = np.concatenate([[-np.inf], edges[1:], [np.inf]])
        self.start, self.stop = _ranges(len(edges), kind)
        self.squares: Floats | None = None
        if signal.events is not None or background.events is not None:
            ranges = self.start, self.stop, kind == "window"
            self.squares = np.array(
                [
                    [part.event_squares(edges, fold, *ranges) for fold in range(folds)]
                    for part in (signal, background)
                ]
            )
        self.totals = self._kept_by_fold(0).sum(axis=1)

    def cut(self, index: int) -> Cut:
        if index == 0:
            return NO_CUT
        return Cut(float(self.bounds[self.start[index]]), float(self.bounds[self.stop[index]]))

    def kept(self) -> Floats:
        """What every cut keeps: Σw and Σw² over the events of signal, then of background.

        If a cut can keep part of an event, ΣwW of each class follows; otherwise it equals Σw².
        """
        sums = self._in_ranges(self.cells.sum(axis=1))
        return sums if self.squares is None else _with_squares(sums, self.squares.sum(axis=1))

    def _in_ranges(self, cells: Floats) -> Floats:
        beyond = np.zeros((len(cells), cells.shape[1] + 1))
        beyond[:, :-1] = np.cumsum(cells[:, ::-1], axis=1)[:, ::-1]
        return beyond.take(self.start, axis=1) - beyond.take(self.stop, axis=1)

    def best(self, merit: Merit, min_background: float, without_fold: int | None = None) -> int:
        """The cut of highest `merit(Σw signal, Σw background)` that keeps enough background."""
        used = np.arange(self.cells.shape[1]) != without_fold
        share = used.mean()
        signal, background, squares = self._in_ranges(self.cells[[0, 2, 3]][:, used].sum(axis=1))
        if self.squares is not None:
            squares = self.squares[1, used].sum(axis=0)
        allowed = enough_background(background, squares, min_background * share)
        allowed[0] = background[0] > 0
        allowed &= signal > 0
        merits = np.full(len(signal), -np.inf)
        merits[allowed] = merit(signal[allowed] / share, background[allowed] / share)
        return int(merits.argmax())

    def choose(self, merit: Merit, min_background: float) -> Choice:
        best = self.best(merit, min_background)
        chosen = [self.best(merit, min_background, fold) for fold in range(self.cells.shape[1])]
        held_out = [self._kept_by_fold(index)[:, fold] for fold, index in enumerate(chosen)]
        kept = self._kept_by_fold(best).sum(axis=1)
        kept_held_out = np.column_stack(held_out).sum(axis=1)
        return Choice(self.cut(best), kept, tuple(map(self.cut, chosen)), kept_held_out)

    def _kept_by_fold(self, index: int) -> Floats:
        sums = self.cells[:, :, self.start[index] : self.stop[index]].sum(axis=2)
        return sums if self.squares is None else _with_squares(sums, self.squares[:, :, index])


def _with_squares(sums: Floats, squares: Floats) -> Floats:
    return np.array([sums[0], squares[0], sums[2], squares[1], sums[1], sums[3]])


def choice_error(peak: float, held_out: float) -> float:
    """What choosing a cut adds to the error, from its figures in sample and held out.

    The true maximum lies between the two on average, so half their gap is the bias. The rest of
    the factor allows for the scatter of the choice; `dcsr bench selection` checks the coverage.
    """
    return 0.8 * abs(peak - held_out)


def enough_background(weight: Floats, squares: Floats, minimum: float) -> Flags:
    """Whether the effective number of events, (Σw)²/Σw², reaches the minimum."""
    return (weight > 0) & (squares > 0) & (weight**2 >= minimum * (1 - 1e-9) * squares)


def _ranges(cells: int, kind: CutKind) -> tuple[Indices, Indices]:
    """Cell ranges of the candidate cuts, after the one that keeps even the missing values."""
    steps = np.arange(cells)
    above, below = (steps, np.full(cells, cells)), (np.zeros_like(steps), cells - steps)
    if kind == "window":
        start, stop = np.triu_indices(cells + 1, 1)
    elif kind == "one-sided":
        start, stop = np.hstack([above, below])
    else:
        start, stop = above if kind == "above" else below
    return np.insert(start, 0, 0), np.insert(stop, 0, cells + 1)
