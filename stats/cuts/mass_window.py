"""The best window in a mass, and the SIC of every other (arXiv:1010.3698, figure 25)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Estimate, Estimates, Floats
from stats.base.grouped import squares_between
from stats.cuts.curves import SicCurve, curve_of
from stats.cuts.scanning import (
    MIN_BACKGROUND,
    UNGROUPED,
    Groups,
    SortedSample,
    enough_background,
    sorted_classes,
)
from stats.display import Row, Tabulated


@dataclass(frozen=True)
class MassWindow(Tabulated):
    """`curve.best_cut` is the window, and `curve.max_sic` its held-out SIC.

    `sic[i, j]` belongs to the window from `edges[i]` to `edges[j]`, and is NaN where too little
    background is left. `signal` and `background` are each bin's share of its class, and
    `share_errors` has the errors of both.
    """

    curve: SicCurve
    edges: Floats
    sic: Floats
    signal: Floats
    background: Floats
    share_errors: tuple[Floats, Floats]

    def ends(self) -> Estimates:
        """The `low` and `high` end of the best window, with the jackknife's errors.

        The windows that are chosen without each fold often have the very same end, so an error is
        at least one step of the map.
        """
        least = self.edges[1] - self.edges[0]
        ends = Estimates()
        for side in ("low", "high"):
            chosen = np.array([getattr(cut, side) for cut in self.curve.fold_cuts])
            error = chosen.std() * np.sqrt(len(chosen) - 1) if np.isfinite(chosen).all() else np.nan
            value = getattr(self.curve.best_cut, side)
            ends[side] = Estimate(value, float(np.maximum(error, least)))
        return ends

    def _rows(self) -> list[Row]:
        return self.curve._rows()


def best_window(
    signal: ArrayLike,
    background: ArrayLike,
    signal_weights: ArrayLike | None = None,
    background_weights: ArrayLike | None = None,
    *,
    groups: Groups = UNGROUPED,
    bins: int = 60,
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
) -> MassWindow:
    """Find the window of highest SIC. `bins` sets the grid of the map, not of the search."""
    peak, continuum = sorted_classes(
        signal, background, signal_weights, background_weights, groups, seed
    )
    if not len(peak.present) or not len(continuum.present):
        raise ValueError("the mass is missing in every signal or every background event")
    curve = curve_of(peak, continuum, "window", min_background)
    edges = _map_edges(peak, continuum, curve, bins)

    def shares(sample: SortedSample, power: int) -> Floats:
        weights = (sample.weights[: len(sample.present)] / sample.weights.sum()) ** power
        return np.histogram(sample.present, edges, weights=weights)[0]

    def in_windows(contents: Floats) -> Floats:
        below = np.concatenate([[0], np.cumsum(contents)])
        return np.triu(below - below[:, None])

    histograms = shares(peak, 1), shares(continuum, 1), shares(continuum, 2)
    kept_signal, kept_background, squares = map(in_windows, histograms)
    if continuum.events is not None:
        rows = np.flatnonzero((continuum.values >= edges[0]) & (continuum.values <= edges[-1]))
        cell = np.digitize(continuum.values[rows], edges[1:-1])
        weights = continuum.weights[rows] / continuum.weights.sum()
        squares = squares_between(continuum.events[rows], cell, weights, bins)
    reliable = enough_background(kept_background, squares, min_background)
    sic = kept_signal / np.sqrt(np.where(reliable, kept_background, np.nan))
    errors = np.sqrt(abs(shares(peak, 2))), np.sqrt(abs(histograms[2]))
    return MassWindow(curve, edges, sic, *histograms[:2], errors)


def _map_edges(peak: SortedSample, continuum: SortedSample, curve: SicCurve, bins: int) -> Floats:
    """The signal's bulk and the best window, with sidebands as far as there are events."""
    bulk = np.quantile(peak.present, [0.02, 0.98], method="nearest")
    shown = [x for x in (*bulk, curve.best_cut.low, curve.best_cut.high) if np.isfinite(x)]
    margin = np.ptp(shown) / 2
    low = max(min(shown) - margin, min(peak.present[0], continuum.present[0]))
    high = min(max(shown) + margin, max(peak.present[-1], continuum.present[-1]))
    return np.histogram_bin_edges([low, high], bins)
