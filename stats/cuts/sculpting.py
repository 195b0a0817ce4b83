"""How far cuts on a score change the background's spectrum of a mass."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import chi2

from stats.base.estimates import Estimate, Flags, Floats, Indices
from stats.cuts.scanning import checked_groups, checked_weights
from stats.display import Row, Tabulated

EFFICIENCIES = (0.5, 0.2, 0.1, 0.05, 0.01)
# A cut sculpts if it changes some efficiency by more than this share, and chance is this unlikely.
TOLERANCE, _LEAST_P_VALUE = 0.2, 5e-4
# A bin is to expect this many effective events after the cut, so that the χ² holds.
_LEAST_PASSING = 10
_SPECTRUM_BINS = 24


@dataclass(frozen=True)
class CutFlatness:
    """The background's efficiency across the mass, for the cut `score >= threshold`.

    `relative` is the efficiency in each bin of `edges` divided by the overall `efficiency`, so it
    is 1 where the cut is flat. `largest` is the entry furthest from 1, and `in_window` the same
    ratio in the signal window. `p_value` is that of the χ² for a constant efficiency. `spectrum`
    holds the shares of the passing background in the bins of `Flatness.edges`.
    """

    threshold: float
    efficiency: float
    edges: Floats
    relative: Floats
    errors: Floats
    largest: Estimate
    in_window: Estimate | None
    chi2: float
    p_value: float
    is_flat: bool
    spectrum: Floats
    spectrum_errors: Floats


@dataclass(frozen=True)
class Flatness(Tabulated):
    """The cuts from the loosest to the tightest, and the `spectrum` before any of them.

    A cut that leaves too few events to fill two bins is not among `cuts`.
    """

    cuts: tuple[CutFlatness, ...]
    edges: Floats
    spectrum: Floats
    window: tuple[float, float] | None

    @property
    def is_flat(self) -> bool | None:
        """Whether every cut is flat within 20% or within its errors; None if none was tested."""
        return all(cut.is_flat for cut in self.cuts) if self.cuts else None

    @property
    def largest(self) -> Estimate:
        """Of the relative efficiencies at all cuts, the one that is most surely not 1."""
        found = [it for cut in self.cuts for it in (cut.largest, cut.in_window) if it is not None]
        untested = Estimate(np.nan, np.nan)
        return max(found, key=lambda it: abs(it.value - 1) - 2 * it.error, default=untested)

    def _rows(self) -> list[Row]:
        return [
            {
                "Background kept": f"{100 * cut.efficiency:.3g}%",
                "Furthest bin": cut.largest,
                "Signal window": cut.in_window,
                "χ² / dof": f"{cut.chi2:.1f} / {len(cut.relative) - 1}",
                "Flat": "yes" if cut.is_flat else "no",
            }
            for cut in self.cuts
        ]

    def _caption(self) -> str:
        return "The background's efficiency, relative to its mean over all masses."


def flatness(
    scores: ArrayLike,
    masses: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    efficiencies: Sequence[float] = EFFICIENCIES,
    bins: int = 10,
    window: tuple[float, float] | None = None,
    groups: ArrayLike | None = None,
) -> Flatness:
    """Whether cuts that keep high scores have the same background efficiency at every mass.

    Parameters
    ----------
    scores, masses, weights
        Of background events that the score was not trained on. Weights count with their sign.
        An event without a mass is left out, and one without a score fails every cut.
    efficiencies
        The shares of the background that the cuts keep. Equal scores pass or fail together, so
        a score of whole numbers gets the nearest cuts that exist.
    bins
        The most bins, each with an equal share of the background. A tight cut gets fewer, so that
        each expects ten effective events.
    window
        The lowest and highest mass of the signal region. It is tested by itself, since a narrow
        bump can hide in a wide bin.
    groups
        Each row's event number. Rows of one event fluctuate together.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> mass, tag = 50 + rng.exponential(60, 20_000), rng.normal(size=20_000)
    >>> flatness(tag, mass).is_flat, flatness(tag - abs(mass - 125) / 50, mass).is_flat
    (True, False)
    """
    score, mass = np.asarray(scores, float), np.asarray(masses, float)
    if score.ndim != 1 or score.shape != mass.shape:
        raise ValueError(f"scores have the shape {score.shape}, but masses {mass.shape}")
    if not all(0 < each < 1 for each in efficiencies):
        raise ValueError(f"efficiencies must lie between 0 and 1, not {list(efficiencies)}")
    if bins < 2:
        raise ValueError(f"bins must be at least 2, not {bins}")
    if window is not None and not window[0] <= window[1]:
        raise ValueError(f"window must be the lowest mass and then the highest, not {window}")
    has_mass = np.isfinite(mass)
    weight = checked_weights(weights, len(mass), "background")[has_mass]
    weight = checked_weights(weight, len(weight), "background with a mass")
    event = checked_groups(groups, len(mass), "background")
    rows = np.flatnonzero(has_mass)
    _, event = np.unique(rows if event is None else event[rows], return_inverse=True)
    score, mass = np.where(np.isnan(score), -np.inf, score)[has_mass], mass[has_mass]

    sample = _Background(mass, weight, event)
    cuts = (
        sample.after_cut(threshold, score >= threshold, bins, window)
        for threshold in _thresholds(score, weight, efficiencies)
    )
    spectrum, _ = sample.spectrum(np.ones(len(mass), bool))
    return Flatness(tuple(filter(None, cuts)), sample.spectrum_edges, spectrum, window)


def central_window(masses: ArrayLike, weights: ArrayLike | None = None) -> tuple[float, float]:
    """The range that holds the central 68% of a signal."""
    mass = np.asarray(masses, float)
    weight = checked_weights(weights, len(mass), "signal")[np.isfinite(mass)]
    levels, shares = _shares_up_to(
        mass[np.isfinite(mass)], checked_weights(weight, len(weight), "signal with a mass")
    )
    low, high = levels[np.searchsorted(shares, [0.16, 0.84])]
    return float(low), float(high)


def _shares_up_to(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and the share of the weight up to each, which is kept from falling."""
    levels, level = np.unique(values, return_inverse=True)
    return levels, np.maximum.accumulate(np.cumsum(np.bincount(level, weight))) / weight.sum()


def _thresholds(score: Floats, weight: Floats, efficiencies: Sequence[float]) -> list[float]:
    negated, shares = _shares_up_to(-score, weight)
    logarithms = np.log(np.maximum(shares[:-1], 1e-300))
    if not len(logarithms):
        return []
    nearest = {np.argmin(abs(logarithms - np.log(each))) for each in efficiencies}
    return sorted(float(-negated[index]) for index in nearest)


class _Background:
    def __init__(self, mass: Floats, weight: Floats, event: Indices) -> None:
        self.mass, self.weight, self.event = mass, weight, event
        self.levels, self.shares = _shares_up_to(mass, weight)
        low, high = self.levels[np.searchsorted(self.shares, [0.002, 0.99])]
        if len(self.levels) <= _SPECTRUM_BINS:
            half = np.diff(self.levels) / 2 if len(self.levels) > 1 else np.array([0.5])
            steps = np.append(half, half[-1])[: len(self.levels)]
            self.spectrum_edges = np.append(self.levels[0] - half[0], self.levels + steps)
        else:
            self.spectrum_edges = np.histogram_bin_edges([], _SPECTRUM_BINS, (low, high))

    def spectrum(self, passed: Flags) -> tuple[Floats, Floats]:
        place = np.searchsorted(self.spectrum_edges, self.mass, "right")
        shares, count = self.weight * passed / (self.weight @ passed), len(self.spectrum_edges) + 1
        errors = np.sqrt(self._squares(shares, place, count))
        return np.bincount(place, shares, count).astype(float)[1:-1], errors[1:-1]

    def after_cut(
        self, threshold: float, passed: Flags, most_bins: int, window: tuple[float, float] | None
    ) -> CutFlatness | None:
        kept = self.weight * passed
        efficiency = kept.sum() / self.weight.sum()
        if not 0 < efficiency < 1:
            return None
        effective = kept.sum() ** 2 / np.sum(np.bincount(self.event, kept) ** 2)
        inner = self._inner_edges(min(int(effective / _LEAST_PASSING), most_bins))
        if not len(inner):
            return None
        relative, errors, statistic = self._ratios(passed, np.searchsorted(inner, self.mass))
        furthest = np.argmax(abs(relative - 1))
        p_value = float(chi2.sf(statistic, len(inner)))
        is_flat = abs(relative[furthest] - 1) <= TOLERANCE or p_value >= _LEAST_P_VALUE

        in_window = None
        inside = window is not None and (self.mass >= window[0]) & (self.mass <= window[1])
        if min(np.sum(self.weight * inside), np.sum(self.weight * ~np.asarray(inside))) > 0:
            (_, ratio), (_, error), _ = self._ratios(passed, np.asarray(inside, np.intp))
            in_window = Estimate(float(ratio), float(error))
            is_chance = chi2.sf(((ratio - 1) / error) ** 2, 1) >= _LEAST_P_VALUE
            is_flat &= abs(ratio - 1) <= TOLERANCE or is_chance
        return CutFlatness(
            threshold,
            float(efficiency),
            np.concatenate([self.levels[:1], inner, self.levels[-1:]]),
            relative,
            errors,
            Estimate(float(relative[furthest]), float(errors[furthest])),
            in_window,
            statistic,
            p_value,
            bool(is_flat),
            *self.spectrum(passed),
        )

    def _inner_edges(self, bins: int) -> Floats:
        """Midway between distinct masses, with a positive weight in every bin."""
        wanted = np.arange(1, max(bins, 1)) / max(bins, 1)
        below = self.shares[:-1]
        if not len(below):
            return below
        last = np.unique(np.searchsorted(below, wanted).clip(max=len(below) - 1))
        last = last[(below[last] > 0) & (below[last] < 1)]
        return (self.levels[last] + self.levels[last + 1]) / 2

    def _ratios(self, passed: Flags, place: Indices) -> tuple[Floats, Floats, float]:
        """Each bin's relative efficiency with its error, and the χ² of their being 1."""
        weight, totals = self.weight, np.bincount(place, self.weight)
        efficiency = weight @ passed / weight.sum()
        own = np.bincount(place, weight * passed) / totals
        observed = self._squares(weight * (passed - own[place]), place, len(totals))
        # The scatter that a flat cut would give. Unlike the observed one, it is not 0 in a bin
        # where nothing passes.
        expected = np.bincount(place, weight**2)
        pooled = self._squares(weight * (passed - efficiency), place, len(totals)).sum()
        expected *= pooled / expected.sum()
        precision = totals**2 / expected
        statistic = precision @ (own - np.average(own, weights=precision)) ** 2

        variance, relative = np.maximum(observed, expected), own / efficiency
        # A bin's events are part of the overall efficiency too.
        through_mean = relative / weight.sum()
        squares = variance * (1 / totals - through_mean) ** 2
        squares += (variance.sum() - variance) * np.maximum(through_mean, 1 / weight.sum()) ** 2
        return relative, np.sqrt(squares) / efficiency, float(statistic)

    def _squares(self, pulls: Floats, place: Indices, bins: int) -> Floats:
        """The sum of squares in each bin, after adding up the rows of each event there."""
        if self.event.max() + 1 == len(pulls):
            return np.bincount(place, pulls**2, bins).astype(float)
        cells, cell = np.unique(self.event * bins + place, return_inverse=True)
        return np.bincount(cells % bins, np.bincount(cell, pulls) ** 2, bins).astype(float)
