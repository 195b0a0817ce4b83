"""Searches with several interpretations of each event: Chien et al., arXiv:1407.2892.

Samples have a row for each event and a column for each interpretation or variable. `merged`
pools the columns in one histogram; otherwise they span a grid.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, sparray

from stats.base.estimates import Estimate, Floats, Indices, Tally
from stats.templates.histograms import Binning, Bins, Sample, choose_binning, splitting_rng
from stats.yields.fit import Significances, YieldFit, fit_merged

FOLDS = 5
MIN_EVENTS = 10

VariedEvents = Sequence[tuple[Floats, Indices]]
"""Tables of varied values, each with its events' rows among the signal and then the background.

An event that is in neither has the row −1.
"""


def fraction_in_window(values: ArrayLike, low: float, high: float) -> Floats:
    """z, the share of an event's interpretations with low < value < high. NaN is outside.

    >>> fraction_in_window([[115, 125, 150, float("nan")]], 110, 140)
    array([0.5])
    """
    if not low < high:
        raise ValueError(f"the window from {low:g} to {high:g} is empty")
    table = _rows(values)
    return ((table > low) & (table < high)).mean(axis=1)


@dataclass(frozen=True)
class Search:
    """Simulated signal and background, with weights that sum to the expected yields."""

    signal: Sample
    background: Sample
    merged: bool = False
    bins: Bins | None = None

    @classmethod
    def of(
        cls,
        signal: ArrayLike,
        background: ArrayLike,
        signal_weights: ArrayLike | None = None,
        background_weights: ArrayLike | None = None,
        *,
        merged: bool = False,
        bins: Bins | None = None,
    ) -> "Search":
        signals = Sample.of("signal", signal, signal_weights)
        backgrounds = Sample.of("background", background, background_weights)
        if signals.values.shape[1] != backgrounds.values.shape[1]:
            raise ValueError("signal and background have different numbers of interpretations")
        return cls(signals, backgrounds, merged, bins)

    def fit(self, observed: ArrayLike) -> YieldFit:
        """Fit both yields to observed events. Merged fits get the errors of eqs. 20–22."""
        binning, signal, background = self._templates(self.signal, self.background)
        noise = [self._covariance(binning, sample) for sample in (self.signal, self.background)]
        return fit_merged(signal, background, self._index(binning, self._checked(observed)), noise)

    def significances(self, seed: int = 0) -> Significances:
        """Each event is weighted by s/b from templates that it had no part in.

        Both of the paper's significances are a sum of such weights over its fluctuation. The
        fit's weight is s/b less its mean in background, which no change of that yield can move.
        """
        known, fitted = self._tallies(seed)
        return Significances(known.estimate(), fitted.estimate() if fitted else None)

    def relative_to(self, baseline: "Search", seed: int = 0) -> Significances:
        """The significances over those of another search on the same events, as in table 1.

        Errors are paired event by event, and widened by √2 because each event also shapes the
        other folds' templates.
        """
        pairs = (self.signal, baseline.signal), (self.background, baseline.background)
        if not all(np.array_equal(ours.weights, theirs.weights) for ours, theirs in pairs):
            raise ValueError("a paired comparison needs the same events and weights")

        def ratio(ours: Tally, theirs: Tally) -> Estimate:
            paired = (ours / theirs).estimate()
            return Estimate(paired.value, float(np.sqrt(2) * paired.error))

        known, fitted = self._tallies(seed)
        base_known, base_fitted = baseline._tallies(seed)
        return Significances(
            ratio(known, base_known), ratio(fitted, base_fitted) if fitted and base_fitted else None
        )

    def mean_ratios(
        self, observed: ArrayLike | None = None, seed: int = 0, *, varied: VariedEvents = ()
    ) -> list[Floats]:
        """The mean s/b of each event, for the signal, the background, any data and any `varied`."""
        others = [] if observed is None else [self._checked(observed)]
        return self._held_out_ratios(others, seed, varied)[0]

    def bdt_scores(
        self,
        observed: ArrayLike | None = None,
        seed: int = 0,
        jobs: int = 1,
        *,
        varied: VariedEvents = (),
    ) -> list[Floats]:
        """Out-of-fold BDT scores for the signal, the background, any data and any `varied`."""
        # scikit-learn is slow to load, and only this needs it.
        from stats.classifiers.dataset import Dataset
        from stats.classifiers.training import score
        from stats.classifiers.validation import cross_validate

        names = [f"x{column}" for column in range(self.signal.values.shape[1])]
        samples = self.signal, self.background
        data = Dataset.from_samples(
            *(pd.DataFrame(sample.values, columns=names) for sample in samples),
            weights=[sample.weights for sample in samples],
            variables=names,
        )
        trained = cross_validate(data, seed=seed, jobs=jobs)
        scores = [trained.scores[data.is_signal], trained.scores[~data.is_signal]]
        if observed is not None:
            table = pd.DataFrame(self._checked(observed), columns=names)
            scores.append(np.asarray(trained.selection()(table)))
        for values, rows in varied:
            folds, own = _folds_like(trained.folds, rows), np.empty(len(rows))
            for fold in np.unique(folds):
                table = pd.DataFrame(values[folds == fold], columns=names)
                own[folds == fold] = score(trained.models[fold], table)
            scores.append(own)
        return scores

    def _checked(self, observed: ArrayLike) -> Floats:
        table, columns = _rows(observed), self.signal.values.shape[1]
        if table.shape[1] != columns:
            raise ValueError(f"the simulation has {columns} columns and the data {table.shape[1]}")
        return table

    def _entries(self, sample: Sample) -> Sample:
        if not self.merged:
            return sample
        count = sample.values.shape[1]
        return Sample(sample.values.reshape(-1, 1), np.repeat(sample.weights, count) / count)

    def _index(self, binning: Binning, values: Floats) -> Indices:
        if self.merged:
            return binning.index(values.ravel()).reshape(values.shape)
        return binning.index(values)[:, None]

    def _covariance(self, binning: Binning, sample: Sample) -> sparray:
        """The covariance of a template's bins, which an event's several entries correlate."""
        index = self._index(binning, sample.values)
        events = np.repeat(np.arange(len(index)), index.shape[1])
        entries = csr_array(
            (sample.weights[events] / index.shape[1], (events, index.ravel())),
            shape=(len(index), binning.size),
        )
        return entries.T @ entries

    def _templates(self, signal: Sample, background: Sample) -> tuple[Binning, Floats, Floats]:
        # An event's entries may all fall in one bin, and then they are not independent.
        needed = MIN_EVENTS * (signal.values.shape[1] if self.merged else 1) * (1 - 1e-9)
        signal, background = self._entries(signal), self._entries(background)
        binning = choose_binning(signal, [background], self.bins, needed)
        above, below = (binning.fill(s.values, s.weights).values() for s in (signal, background))
        if below.min() <= 0:
            raise ValueError("the background has too few events for templates; simulate more")
        return binning, np.maximum(above, 0), below

    def _held_out_ratios(
        self, others: Sequence[Floats], seed: int, varied: VariedEvents = ()
    ) -> tuple[list[Floats], int]:
        tables = [self.signal.values, self.background.values, *others]
        if min(map(len, tables[:2])) < 2 * FOLDS:
            raise ValueError(f"signal and background need at least {2 * FOLDS} events each")
        rng = splitting_rng(seed)
        folds = [rng.permutation(len(table)) % FOLDS for table in tables]
        tables += [values for values, _ in varied]
        folds += [_folds_like(np.concatenate(folds[:2]), rows) for _, rows in varied]
        ratios, bins = [np.empty(len(table)) for table in tables], 0
        for fold in range(FOLDS):
            binning, signal, background = self._templates(
                self.signal[folds[0] != fold], self.background[folds[1] != fold]
            )
            # Unit-area shapes give every fold's weights the same scale.
            ratio = signal / background * (background.sum() / signal.sum())
            for table, of_event, out in zip(tables, folds, ratios, strict=True):
                rows = of_event == fold
                out[rows] = ratio[self._index(binning, table[rows])].mean(axis=1)
            bins = max(bins, binning.size)
        return ratios, bins

    def _tallies(self, seed: int) -> tuple[Tally, Tally | None]:
        (signal, background), bins = self._held_out_ratios([], seed)
        weights = self.background.weights
        mean = weights @ background / weights.sum()
        known = self._significance(signal, background, centred=False)
        if bins < 2 or np.ptp(background) <= 1e-9 * mean:
            return known, None
        return known, self._significance(signal - mean, background - mean, centred=True)

    def _significance(self, signal: Floats, background: Floats, centred: bool) -> Tally:
        signal_weights, background_weights = self.signal.weights, self.background.weights
        excess, variance = signal_weights @ signal, background_weights @ background**2
        if variance <= 0:
            raise ValueError("negative weights outweigh the background near the signal")
        shift = centred * background * signal_weights.sum() / background_weights.sum()
        from_background = background_weights * (excess * background**2 / (2 * variance) + shift)
        influence = np.concatenate([signal_weights * signal, -from_background])
        return Tally(float(excess / np.sqrt(variance)), influence / np.sqrt(variance))


def _folds_like(folds: Indices, rows: Indices) -> Indices:
    """A varied event stays in its fold, and events without a nominal row are dealt out in turn."""
    return np.where(rows < 0, np.arange(len(rows)) % (folds.max() + 1), folds[rows])


def _rows(values: ArrayLike) -> Floats:
    table = np.asarray(values, dtype=float)
    if table.ndim not in (1, 2):
        raise ValueError("give a row for each event and a column for each interpretation")
    return table[:, None] if table.ndim == 1 else table
