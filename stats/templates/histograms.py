"""Weighted templates in one or more variables, and their binning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import hist
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from dcsr.tables.information import population_edges
from stats.base.estimates import Floats, Indices
from stats.cuts.scanning import checked_weights

Yields = ArrayLike | hist.Hist
Bins = int | Sequence[float] | Sequence[Sequence[float]] | Floats
"""A number of bins, the edges for every variable, or the edges of each."""

MAX_CELLS = 10_000
MAX_YIELD = 1e15
DEFAULT_BINS = 25
MAX_DEFAULT_BINS = 500
# A Gaussian peak whose fullest bin holds this share has bins half as wide as its σ, and loses 2%
# of its information to them.
PEAK_SHARE = 0.2
# Fewer events than this in a bin cannot show that it hides a narrower peak.
_LEAST_EVENTS_TO_SPLIT = 10
_FEET = np.array([0.02, 0.98])


def splitting_rng(seed: int) -> np.random.Generator:
    """For splitting events. The plain `default_rng(seed)` may be the very stream that made them."""
    return np.random.default_rng([seed, 0x5917])


def finite_array(values: ArrayLike, what: str) -> Floats:
    array = np.asarray(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} hold NaN or infinite numbers")
    return array


def bin_contents(what: str, yields: Yields, labels: Sequence[str] = ()) -> Floats:
    """A histogram or array of any dimension as a flat array, refusing impossible contents."""
    contents = np.ravel(yields.values() if isinstance(yields, hist.Hist) else yields).astype(float)
    if contents.size == 0:
        raise ValueError(f"{what} has no bins")
    for position in np.flatnonzero(~np.isfinite(contents) | (contents < 0)):
        raise ValueError(
            f"{what} is {contents[position]:g} in {bin_name(position, labels)}; yields must be "
            "finite and not negative (merge the bin with a neighbour)"
        )
    for position in np.flatnonzero(contents > MAX_YIELD):
        raise ValueError(
            f"{what} is {contents[position]:g} in {bin_name(position, labels)}; the limit is "
            f"{MAX_YIELD:g} events"
        )
    return contents


def simulation_errors(yields: Yields) -> Floats:
    """√Σw² in each bin of a weighted histogram. Other yields are exact."""
    if isinstance(yields, hist.Hist) and yields.storage_type is hist.storage.Weight:
        return np.sqrt(np.asarray(yields.variances(), float)).ravel()
    return 0 * bin_contents("the yield", yields)


def bin_name(position: int | np.intp, labels: Sequence[str]) -> str:
    return f"bin {labels[int(position)] if position < len(labels) else position}"


def require_same_binning(templates: dict[str, Yields]) -> None:
    def shape(yields: Yields) -> tuple[int, ...]:
        return yields.shape if isinstance(yields, hist.Hist) else np.shape(yields) or (1,)

    (first, reference), *others = templates.items()
    for name, yields in others:
        if shape(yields) != shape(reference):
            sizes = ("×".join(map(str, shape(each))) for each in (reference, yields))
            raise ValueError(
                f"mismatched binning: {first} has {next(sizes)} bins and {name} has {next(sizes)}"
            )
    histograms = [(name, each) for name, each in templates.items() if isinstance(each, hist.Hist)]
    for name, histogram in histograms[1:]:
        for axis, expected in zip(histogram.axes, histograms[0][1].axes, strict=True):
            if not np.allclose(axis.edges, expected.edges, rtol=1e-9, atol=0):
                raise ValueError(
                    f"mismatched binning: {histograms[0][0]} and {name} have different bin edges"
                )


def require_background(signal: Floats, background: Floats, labels: Sequence[str] = ()) -> None:
    """Refuse signal where there is no background: one event there would be infinite evidence."""
    for position in np.flatnonzero((signal > 0) & (background <= 0)):
        raise ValueError(
            f"{bin_name(position, labels)} has signal but no background; merge it with a "
            "neighbour or simulate more background"
        )


@dataclass(frozen=True)
class Sample:
    """Weighted events as arrays, with one row per event and one column per variable."""

    values: Floats
    weights: Floats

    @classmethod
    def of(cls, what: str, values: ArrayLike, weights: ArrayLike | None = None) -> "Sample":
        table = np.asarray(values, dtype=float)
        if table.ndim not in (1, 2) or table.size == 0:
            raise ValueError(f"the {what} has no events; give one value or one row per event")
        return cls(table.reshape(len(table), -1), checked_weights(weights, len(table), what))

    def __getitem__(self, rows: NDArray) -> "Sample":
        return Sample(self.values[rows], self.weights[rows])


@dataclass(frozen=True)
class Binning:
    """A grid of cells, some of them merged into one bin.

    No event is lost: the outermost cells take the overflow, and NaN counts as the lowest value.
    """

    edges: tuple[Floats, ...]
    bin_of_cell: Indices

    @property
    def size(self) -> int:
        return int(self.bin_of_cell.max()) + 1

    @property
    def axis(self) -> hist.axis.Variable | hist.axis.Integer:
        """The variable's own axis, or bin numbers if there are several variables."""
        if len(self.edges) > 1:
            return hist.axis.Integer(0, self.size, flow=False, label="bin")
        kept = np.r_[True, np.diff(self.bin_of_cell) != 0, True]
        return hist.axis.Variable(self.edges[0][kept], flow=False)

    def index(self, values: ArrayLike) -> Indices:
        """The bin of each event."""
        table = np.asarray(values, dtype=float)
        table = table[:, None] if table.ndim == 1 else table
        if table.shape[1] != len(self.edges):
            raise ValueError(f"the bins are in {len(self.edges)} variables, not {table.shape[1]}")
        cells = tuple(
            np.where(np.isnan(column), 0, np.searchsorted(edges[1:-1], column, side="right"))
            for edges, column in zip(self.edges, table.T, strict=True)
        )
        return self.bin_of_cell[cells]

    def fill(self, values: ArrayLike, weights: ArrayLike | None = None) -> hist.Hist:
        """A template: the sum of weights in each bin, with its variance."""
        template = hist.Hist(self.axis, storage=hist.storage.Weight())
        index = self.index(values)
        places = index if len(self.edges) > 1 else self.axis.edges[index]
        return template.fill(places, weight=weights)


def choose_binning(
    signal: Sample,
    backgrounds: Sequence[Sample] = (),
    bins: Bins | None = None,
    min_events: float = 10,
    *,
    masses: ArrayLike | None = None,
) -> Binning:
    """Bins that follow the signal, and in which no background is empty, negative or sparse.

    `bins` is the number for each variable (by default 25 for one, 8 each for two, then 3), or
    edges. Cells are merged with their nearest neighbours until each sample in `backgrounds` has
    `min_events` effective events, (Σw)²/Σw², in every bin.

    `masses` is each signal event's generated mass. The default bins are then split further wherever
    one holds too much of a single mass's signal, so that narrow peaks keep their shape.
    """
    dimensions = signal.values.shape[1]
    if any(sample.values.shape[1] != dimensions for sample in backgrounds):
        raise ValueError("signal and background have different numbers of variables")
    if bins is None:
        edges = _automatic_edges(signal, backgrounds, {1: DEFAULT_BINS, 2: 8}.get(dimensions, 3))
        if masses is not None:
            mass = np.unique(masses, return_inverse=True)[1]
            if backgrounds and dimensions == 1:
                edges = (_enclose_peaks(edges[0], signal, mass),)
            edges = _split_peaks(edges, signal, mass)
    elif isinstance(bins, int | np.integer):
        if not 1 <= bins <= MAX_CELLS:
            raise ValueError(f"the number of bins must be from 1 to {MAX_CELLS:,}, not {bins}")
        edges = _automatic_edges(signal, backgrounds, bins)
    else:
        edges = _given_edges(bins, dimensions)
    shape = tuple(len(each) - 1 for each in edges)
    if math.prod(shape) > MAX_CELLS:
        raise ValueError(
            f"{'×'.join(map(str, shape))} cells are more than the limit of {MAX_CELLS:,}; use "
            "fewer bins, or combine the variables in a BDT"
        )
    grid = Binning(edges, np.arange(math.prod(shape)).reshape(shape))
    if not backgrounds:
        return grid
    templates = [grid.fill(sample.values, sample.weights) for sample in backgrounds]
    sums = np.array([(each.values(), each.variances()) for each in templates])
    return Binning(edges, _merge_sparse_cells(sums, shape, min_events))


def filled_binning(edges: tuple[Floats, ...], background: Floats) -> Binning:
    """The cells of a histogram, with those that have no positive background merged into others."""
    if not background.sum() > 0:
        raise ValueError("the backgrounds have no positive yield")
    sums = np.array([[background.ravel(), abs(background).ravel()]])
    return Binning(edges, _merge_sparse_cells(sums, background.shape, 0))


def _automatic_edges(
    signal: Sample, backgrounds: Sequence[Sample], bins: int
) -> tuple[Floats, ...]:
    # A fifth of the bins follow the background, so that the sidebands get some.
    shares = [(signal, 4.0), *((sample, 1 / len(backgrounds)) for sample in backgrounds)]
    values = np.concatenate([sample.values for sample, _ in shares])
    weights = np.concatenate([share * abs(s.weights) / abs(s.weights).sum() for s, share in shares])
    # The outer bins hold fewer events: end points and the purest signal lie there.
    even = np.arange(1, bins) / bins
    levels = 0.4 * even + 0.6 * even**2 * (3 - 2 * even)
    edges = []
    for column in values.T:
        finite = np.isfinite(column)
        if not finite.any():
            raise ValueError("a variable is undefined (NaN or infinite) in every event")
        inner = population_edges(column[finite], weights[finite], levels)
        # The outer edges only frame plots, so outliers need not stretch them.
        low, high = np.quantile(column[finite], [0.002, 0.998])
        span = np.ptp(np.r_[low, inner, high]) or max(abs(low), 1)
        outer = np.r_[low, high] if inner.size == 0 else inner[[0, -1]]
        low, high = min(low, outer[0] - span / 25), max(high, outer[1] + span / 25)
        edges.append(np.r_[low, inner, high])
    return tuple(edges)


def _enclose_peaks(edges: Floats, signal: Sample, mass: Indices) -> Floats:
    """Edges at the feet of narrow peaks, so that no flank shares a bin with far more background."""
    added, finite = [], signal.values[np.isfinite(signal.values)]
    # A peak is narrow if it covers under half the range that all the masses do.
    narrow = np.ptp(np.quantile(finite, _FEET)) / 2
    for rows in np.split(np.argsort(mass), np.cumsum(np.bincount(mass))[:-1]):
        values, sizes = signal.values[rows, 0], abs(signal.weights[rows])
        usable = np.isfinite(values) & (sizes > 0)
        if usable.sum() < _LEAST_EVENTS_TO_SPLIT:
            continue
        feet = population_edges(values[usable], sizes[usable], _FEET)
        if len(feet) == 2 and np.ptp(feet) < narrow:
            widths = np.diff(edges)[np.searchsorted(edges[1:-1], feet, side="right")]
            added += feet[widths > np.ptp(feet) / 2].tolist()
    return _with_edges(edges, added)


def _with_edges(edges: Floats, added: list[float]) -> Floats:
    if not added:
        return edges
    inner = np.union1d(edges[1:-1], added)
    # The outer edges only frame plots, but must stay beyond the inner ones.
    margin = np.ptp(edges) / 1000
    return np.r_[min(edges[0], inner[0] - margin), inner, max(edges[-1], inner[-1] + margin)]


def _split_peaks(edges: tuple[Floats, ...], signal: Sample, mass: Indices) -> tuple[Floats, ...]:
    """More edges, until no mass has too much of its signal in one bin of a variable."""
    sizes = abs(signal.weights)
    shares = sizes / np.maximum(np.bincount(mass, sizes), np.finfo(float).tiny)[mass]

    def split(allowed: float) -> tuple[Floats, ...]:
        return tuple(
            _split_full_bins(each, column, shares, mass, allowed)
            for each, column in zip(edges, signal.values.T, strict=True)
        )

    # A grid has few bins along each axis, so there even a broad variable fills one beyond that.
    if len(edges) > 1 and all(map(np.array_equal, edges, split(len(edges) * PEAK_SHARE))):
        return edges
    for allowed in np.geomspace(PEAK_SHARE, 0.9, 20):
        finer = split(allowed)
        if math.prod(len(each) - 1 for each in finer) <= MAX_DEFAULT_BINS:
            return finer
    return edges


def _split_full_bins(
    edges: Floats, values: Floats, shares: Floats, mass: Indices, allowed: float
) -> Floats:
    """`shares` are each event's share of the signal at its mass."""
    order = np.flatnonzero(np.isfinite(values) & (shares > 0))
    order = order[np.argsort(values[order], kind="stable")]
    values, shares, mass = values[order], shares[order], mass[order]
    bounds = np.r_[0, np.searchsorted(values, edges[1:-1]), len(values)]
    pending, added = list(pairwise(bounds)), []
    while pending:
        start, end = pending.pop()
        own = slice(start, end)
        held = np.bincount(mass[own], shares[own], 1)
        held[np.bincount(mass[own], minlength=1) < _LEAST_EVENTS_TO_SPLIT] = 0
        if held.max() <= allowed:
            continue
        # The bin is cut at the median of all the masses that are too concentrated in it.
        crowded = shares[own] * (held > allowed)[mass[own]]
        for edge in population_edges(values[own], crowded, np.array([0.5])):
            middle = start + np.searchsorted(values[own], edge)
            pending += [(start, middle), (middle, end)]
            added.append(edge)
    return _with_edges(edges, added)


def _given_edges(bins: Sequence | Floats, dimensions: int) -> tuple[Floats, ...]:
    each_variable = bins if len(bins) and np.ndim(bins[0]) else [bins] * dimensions
    edges = tuple(finite_array(each, "the bin edges") for each in each_variable)
    if len(edges) != dimensions:
        raise ValueError(f"{len(edges)} lists of bin edges for {dimensions} variables")
    if any(each.size < 2 or (np.diff(each) <= 0).any() for each in edges):
        raise ValueError("bin edges must be at least two rising numbers")
    return edges


def _merge_sparse_cells(sums: Floats, shape: tuple[int, ...], min_events: float) -> Indices:
    """`sums` is Σw and Σw² of each sample in each cell: (samples, 2, cells)."""

    def signed_events(sums: Floats) -> Floats:
        weight, variance = sums[:, 0], sums[:, 1]
        return (weight * abs(weight) / np.where(variance > 0, variance, 1)).min(axis=0)

    positions = np.indices(shape).reshape(len(shape), -1).T
    occupied = np.flatnonzero(sums[:, 1].any(axis=0))
    places, sums = positions[occupied], sums[:, :, occupied]
    group, events = np.arange(len(occupied)), signed_events(sums)
    for _ in range(len(occupied) - 1):
        worst = events.argmin()
        if events[worst] >= min_events and events[worst] > 0:
            break
        inside = group == worst
        distance = ((places - places[inside].mean(axis=0)) ** 2).sum(axis=1)
        neighbour = group[np.where(inside, np.inf, distance).argmin()]
        group[inside] = neighbour
        sums[:, :, neighbour] += sums[:, :, worst]
        events[worst], events[neighbour] = np.inf, signed_events(sums[:, :, neighbour])
    nearest_occupied = KDTree(places).query(positions)[1]
    return np.unique(group[nearest_occupied], return_inverse=True)[1].reshape(shape)
