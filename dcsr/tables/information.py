"""The Fisher information on a mass in a variable that is narrow beside the range of the masses.

A straight-line fit of each bin's share against the mass finds at most 1/Var M, however sharp the
variable is. Its result, times Var M, is the share of the mass's variance that the bins explain.
Where that share is large, the window of masses is cut into ever narrower tiles, in which the
straight line holds. Tiles cannot be narrower than the simulated masses are apart, nor hold only a
few events, so the share that remains is converted: the information is that of the Gaussian
variable that would explain as much.

The engine and the statistics both report this figure, which is why it lies in their shared layer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr

from dcsr.tables.arrays import Floats, Indices

TOO_FAR_APART = (
    "the simulated masses are too far apart for so narrow a variable, "
    "so its resolution is only that of a Gaussian that overlaps as much"
)
TOO_FEW_EVENTS = "the events are too few to show how narrow the variable is"

# Up to the first explained share, the straight line overstates a Gaussian's width by 5% at most.
# From there to the second, the tiles take over.
_LINEAR_SHARE, _NARROW_SHARE = 0.1, 0.2
_MOST_BINS, _EVENTS_PER_BIN, _LEAST_TILE_EVENTS, _MOST_TILES = 25, 12, 48, 256
# Narrower tiles assume less about the shape, so they are preferred while they are this precise.
_GOOD_PRECISION = 0.06
# A gap between masses of over this many widths hides the shape, and one of the second the width.
_WIDE_GAP, _WIDEST_GAP = 1.5, 5
# The widths of the tabulated Gaussians, in units of the masses' standard deviation.
_WIDTHS = np.geomspace(0.02, 30, 48)


@dataclass(frozen=True)
class Measured:
    """An information or a shift. `influence` is each event's first-order effect on it."""

    value: float
    influence: Floats
    flag: str = ""

    @property
    def error(self) -> float:
        return float(np.linalg.norm(self.influence))


@dataclass(frozen=True)
class Background:
    """The background's values in rising order, and the sum of the weights below each."""

    values: Floats
    weight_below: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Background":
        order = np.argsort(values)
        return cls(values[order], np.r_[0, np.cumsum(weights[order])])

    def over(self, signal_yield: float) -> "Background":
        return Background(self.values, self.weight_below / signal_yield)

    def between(self, edges: Floats) -> Floats:
        return np.diff(self.weight_below[np.searchsorted(self.values, edges)])


def population_edges(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Inner edges with these shares of the weight below them; equal values share a bin."""
    distinct, index = np.unique(values, return_inverse=True)
    # Negative weights make the running sum dip; its running maximum stays sorted.
    running = np.maximum.accumulate(np.cumsum(np.bincount(index, weights)))
    # The margin keeps rounding, and so the scale of the weights, from moving an edge.
    last_below = np.searchsorted(running, weights.sum() * (shares - 1e-10))
    first_above = np.unique(np.minimum(last_below + 1, len(distinct) - 1))
    return distinct[first_above[first_above > 0]]


def mass_variance(masses: Floats, weights: Floats) -> float:
    offsets = masses - np.average(masses, weights=weights)
    return float(np.average(offsets**2, weights=weights))


def with_nominal_rates(masses: Floats, weights: Floats, varied: Floats) -> Floats:
    """The `varied` weights, with the sum and the mean mass of the nominal `weights`.

    A measurement sees one mass, and fits its shape. A variation that changes the rate more at one
    mass than at another would otherwise seem to move the mass, by tilting the window's mixture.
    """
    offsets = masses - np.average(masses, weights=weights)
    mean, variance = np.average(offsets, weights=varied), mass_variance(offsets, varied)
    tilt = mean / variance if variance > 0 else 0.0
    return varied * (1 - tilt * (offsets - mean)) * (weights.sum() / varied.sum())


def narrowness(explained_share: float) -> float:
    """How far to replace the straight-line fit, from 0 where it holds to 1 where it fails."""
    return float(np.interp(explained_share, [_LINEAR_SHARE, _NARROW_SHARE], [0, 1]))


def linear_information(
    values: Floats, masses: Floats, weights: Floats, bins: int | None = None
) -> Measured:
    """Σ (∂p/∂M)²/p over bins of equal population, less the noise. NaN has a bin of its own."""
    fit = _Lines(values, masses, weights, bins or _affordable_bins(weights))
    score, raw = fit.scores[fit.index], fit.shares @ fit.scores**2
    leverage = fit.weights * fit.offsets / fit.variance
    noise = leverage**2 @ (1 / fit.shares[fit.index] - 1)
    influence = 2 * leverage * (score - raw * fit.offsets) - fit.weights * (score**2 - raw)
    return Measured(float(raw - noise), influence)


def mass_shifts(
    values: Floats,
    masses: Floats,
    weights: Floats,
    varied: Sequence[tuple[Floats, Floats]],
    bins: int | None = None,
) -> list[Measured]:
    """How far each pair of varied values and weights, of the same rows, moves a fitted mass.

    The shift is Σ (∂p/∂M)·Δp/p ÷ I, where Δp is the change in the shares of the nominal bins. A
    row may have weight on one side only, as when a variation moves it across a cut.
    """
    own = weights != 0
    nominal = values[own], masses[own], weights[own], bins or _affordable_bins(weights)
    fit, information = _Lines(*nominal), linear_information(*nominal)
    if not information.value > 0:
        return [Measured(np.nan, 0 * weights) for _ in varied]
    score, shifts = fit.scores[fit.index], []
    for new_values, new_weights in varied:
        index = fit.bins_of(new_values)
        new_shares = with_nominal_rates(masses, weights, new_weights) / weights.sum()
        change = np.bincount(index, new_shares, len(fit.shares)) - fit.shares
        moved = fit.scores @ change
        shift = moved / information.value
        # An event moves the varied shares, the nominal ones, the scores and the information.
        influence = new_shares * (fit.scores[index] - moved)
        on_scores = (fit.offsets / fit.variance - score) * (change * fit.inverse_shares)[fit.index]
        on_scores -= moved * (fit.offsets**2 / fit.variance - 1)
        influence[own] += fit.weights * (on_scores - score) - shift * information.influence
        shifts.append(Measured(float(shift), influence / information.value))
    return shifts


def narrow_information(
    values: Floats,
    masses: Floats,
    weights: Floats,
    bins: int | None = None,
    background: Background | None = None,
) -> Measured:
    """The information from the narrowest tiles that the events can afford.

    The `background`'s weights are relative to the signal's yield at one mass.
    """
    order = np.argsort(masses, kind="stable")
    distinct, starts = np.unique(masses[order], return_index=True)
    starts = np.append(starts, len(order))
    most = min(len(distinct) - 1, _MOST_TILES, _effective(weights) / _LEAST_TILE_EVENTS)
    chosen = None
    for count in np.unique(np.minimum(2 ** np.arange(9), max(int(most), 1))):
        # Neighbouring tiles share the mass at their border, so that no gap is left out.
        borders = np.linspace(0, len(distinct) - 1, count + 1).round().astype(int)
        parts = [order[starts[low] : starts[high + 1]] for low, high in pairwise(borders)]
        parts = [
            rows
            for rows in parts
            if weights[rows].sum() > 0 and mass_variance(masses[rows], weights[rows]) > 0
        ]
        if not parts:
            break
        own_bins = bins or int(np.median([_affordable_bins(weights[rows]) for rows in parts]))
        tiles = [
            _Tile(rows, values[rows], masses[rows], weights[rows], own_bins, background)
            for rows in parts
        ]
        found, explained = _pooled(tiles, len(values))
        if (
            chosen is None
            or found.error < _GOOD_PRECISION * found.value
            or found.value - chosen.value > 2.5 * found.error
            or (chosen.flag == TOO_FEW_EVENTS and found.value > 0)
        ):
            chosen = found
        if explained < _LINEAR_SHARE:
            break
    return chosen or Measured(0.0, 0 * weights)


def _effective(weights: Floats) -> float:
    """The number of unweighted events that would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _affordable_bins(weights: Floats) -> int:
    return int(np.clip(_effective(weights) / _EVENTS_PER_BIN, 2, _MOST_BINS))


class _Lines:
    """Each bin's share of the events, and the slope of its logarithm against the mass."""

    def __init__(self, values: Floats, masses: Floats, weights: Floats, bins: int) -> None:
        known = ~np.isnan(values)
        self.edges = population_edges(values[known], weights[known], np.arange(1, bins) / bins)
        size = len(self.edges) + 2
        self.joined = np.arange(size)
        index = self.bins_of(values)
        contents = np.bincount(index, weights, size)
        # A bin that negative weights have emptied joins the fullest.
        self.joined[contents <= 0] = contents.argmax()
        self.index = self.joined[index]
        self.weights = weights / weights.sum()
        self.offsets = masses - self.weights @ masses
        self.variance = float(self.weights @ self.offsets**2)
        self.shares = np.bincount(self.index, self.weights, size)
        self.inverse_shares = 1 / np.where(self.shares > 0, self.shares, np.inf)
        pulls = np.bincount(self.index, self.weights * self.offsets, size)
        self.scores = pulls * self.inverse_shares / self.variance

    def bins_of(self, values: Floats) -> Indices:
        return self.joined[
            np.where(np.isnan(values), -1, np.searchsorted(self.edges, values, side="right"))
        ]


class _Tile:
    """A stretch of masses, and the share of their variance that its bins leave unexplained."""

    def __init__(
        self,
        rows: Indices,
        values: Floats,
        masses: Floats,
        weights: Floats,
        bins: int,
        background: Background | None,
    ) -> None:
        fit = _Lines(values, masses, weights, bins)
        self.rows, self.spread = rows, fit.variance**0.5
        self.weight = weights.sum() * fit.variance
        squares = (fit.offsets - fit.variance * fit.scores[fit.index]) ** 2 / fit.variance
        # A bin's mean is fitted to its own events, which leaves too little variance in it.
        fitted = np.bincount(fit.index, fit.weights**2, len(fit.shares)) * fit.inverse_shares**2
        squares *= (1 - fit.weights @ fit.weights) / (1 - np.minimum(fitted, 0.5))[fit.index]
        self.unexplained = float(fit.weights @ squares)
        self.influence = fit.weights * (squares - self.unexplained * fit.offsets**2 / fit.variance)
        self.log_odds = _gaussian_log_odds(_layout(masses, fit.weights), bins)
        self.gap, self.bin_width = np.diff(masses).max(), np.ptp(masses) / bins
        self.diluted, self.undiluted = _dilution(fit, values, background)

    def gaussian_unexplained(self, log_width: float) -> float:
        relative, widths = log_width - np.log(self.spread), np.log(_WIDTHS)
        # Beyond the table, the odds grow as the square of the width.
        beyond = 2 * max(relative - widths[-1], 0)
        return float(expit(np.interp(relative, widths, self.log_odds) + beyond))


def _pooled(tiles: list[_Tile], events: int) -> tuple[Measured, float]:
    """The information of the Gaussian that explains as much of the tiles, and that share."""
    tile_weights = np.array([tile.weight for tile in tiles])
    tile_weights /= tile_weights.sum()
    unexplained, spread, gap, bin_width, diluted, undiluted = tile_weights @ [
        (it.unexplained, it.spread, it.gap, it.bin_width, it.diluted, it.undiluted) for it in tiles
    ]
    dilution = np.clip(diluted / undiluted, 0, 1) if undiluted > 0 else 0.0

    def excess(log_width: float) -> float:
        return tile_weights @ [tile.gaussian_unexplained(log_width) for tile in tiles] - unexplained

    low, high = np.log([max(gap / _WIDEST_GAP, bin_width / 8), 1000 * spread])
    influence = np.zeros(events)
    if not excess(high) > 0:
        return Measured(0.0, influence), 0.0
    log_width = brentq(excess, low, high, xtol=1e-6) if excess(low) < 0 else low
    width = float(np.exp(log_width))
    value, slope = dilution / width**2, (excess(log_width + 0.1) - excess(log_width - 0.1)) / 0.2
    for share, tile in zip(tile_weights, tiles, strict=True):
        influence[tile.rows] -= 2 * value * share * tile.influence / max(slope, 1e-9)
    flag = TOO_FEW_EVENTS if bin_width > 3 * width else ""
    flag = TOO_FAR_APART if gap > _WIDE_GAP * width else flag
    return Measured(float(value), influence, flag), 1 - unexplained


def _layout(masses: Floats, weights: Floats) -> tuple[tuple[float, float], ...]:
    """The masses scaled to lie between 0 and 1, each with its share of the events.

    Both are rounded, so that similar tiles can share one cached table of Gaussians.
    """
    places = (masses - masses.min()) / np.ptp(masses)
    node = np.rint(32 * places).astype(int)
    counts = np.bincount(node)
    # Many places, or few events at each, are a continuum.
    if np.count_nonzero(counts) > min(20, len(masses) / 3):
        return tuple((place, 1.0) for place in np.linspace(0, 1, 96).tolist())
    means = np.bincount(node, places)[counts > 0] / counts[counts > 0]
    shares = np.bincount(node, weights)[counts > 0] * len(means)
    return tuple(
        zip(means.round(2).tolist(), np.maximum(shares.round(1), 0.05).tolist(), strict=True)
    )


@lru_cache(maxsize=1024)
def _gaussian_log_odds(layout: tuple[tuple[float, float], ...], bins: int) -> Floats:
    """ln(unexplained/explained) for Gaussians of the tabulated widths about these masses."""
    places, shares = np.array(layout).T
    shares = shares / shares.sum()
    places = places - shares @ places
    places /= np.sqrt(shares @ places**2)
    explained = np.empty(len(_WIDTHS))
    for position, width in enumerate(_WIDTHS):
        grid = np.linspace(places[0] - 4 * width, places[-1] + 4 * width, 200)
        below = ndtr((grid[:, None] - places) / width) @ shares
        edges = np.r_[-np.inf, np.interp(np.arange(1, bins) / bins, below, grid), np.inf]
        joint = np.diff(ndtr((edges[:, None] - places) / width), axis=0) * shares
        explained[position] = ((joint @ places) ** 2 / (joint.sum(axis=1) + 1e-300)).sum()
    return np.maximum.accumulate(-logit(np.minimum(explained, 1 - 1e-9)))


def _dilution(fit: _Lines, values: Floats, background: Background | None) -> tuple[float, float]:
    """The explained share of the variance with the background in the bins, and without it."""
    if background is None:
        return 1.0, 1.0
    # The outer bins end with the signal, since the background beyond it does no harm.
    low, high = np.nanquantile(values, [0.001, 0.999])
    edges = np.r_[min(low, *fit.edges, high), fit.edges, max(low, *fit.edges, high)]
    below = np.append(np.maximum(background.between(edges), 0), 0)
    # Noise is the same in every bin, and would give the pure ones in the middle too much weight.
    pulls = fit.weights * (fit.offsets / fit.variance - fit.scores[fit.index])
    noise = np.bincount(fit.index, pulls**2, len(fit.shares)) * fit.inverse_shares
    each = (fit.shares * fit.scores**2 - noise) * fit.variance
    return float(each @ (1 / (1 + below * fit.inverse_shares))), float(each.sum())
