"""The objective of a variable that is to measure the target with the least total error."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np

from dcsr.formulas.trees import Nodes
from dcsr.objectives.base import Evaluate, Guide
from dcsr.objectives.resolution import GIVEN_BINS, Resolution
from dcsr.objectives.variations import VariedObjective, VariedRows
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.information import mass_variance, population_edges, with_nominal_rates
from dcsr.tables.narrow_peaks import Peak

STATISTICAL = "statistical"
# With a smaller χ² of its information, a formula is not known to measure anything.
_LEAST_CHI2 = 10


@dataclass
class TotalError(VariedObjective, Resolution):
    """The statistical error of `expected_events` and each source's shift, in quadrature.

    The fit is to the signal's shape, over a background whose yield is as simulated. So a variation
    counts by what it does to the signal's shares of the bins, and to the background's contents.
    `given` has a value for each event in each layer, and the error is that of both variables.
    """

    expected_events: float = 1.0

    kernel = "total_error"

    def varied_rows(self, events: Indices, scale: float) -> VariedRows:
        variations, background = self.variations, events[np.isnan(self.target[events])]
        per_window = 1 if self.given is None else GIVEN_BINS
        parts: list[tuple[Indices, ...]] = []
        for window, yields in self._weighted_windows(events):
            rows = np.concatenate([events[window], background])
            is_signal = np.arange(len(rows)) < len(window)
            size = np.concatenate([yields, self.weight[background]]) / yields.sum()
            weight, mass = size * variations.passes[rows], self.target[events[window]] / scale
            signal, varied = weight[is_signal], [size * it.ratio[rows] for it in variations.sides]
            totals = [each[is_signal].sum() for each in (weight, *varied)]
            if min(totals) <= 0 or not mass_variance(mass, signal) > 0:
                continue
            for each in varied:
                if (each[is_signal] != signal).any():
                    each[is_signal] = with_nominal_rates(mass, signal, each[is_signal])
            score = (mass - np.average(mass, weights=signal)) / mass_variance(mass, signal)
            group = np.full((len(rows), variations.layers), len(parts) * per_window)
            if self.given is not None:
                given, shares = (
                    self.given[self.rows_of(rows)],
                    np.arange(1, per_window) / per_window,
                )
                edges = population_edges(given[is_signal, 0], signal, shares)
                group += np.searchsorted(edges, given, side="right")
            score = np.pad(score, (0, len(background)))
            parts.append((rows, group, weight * is_signal, weight, score, *varied))
        windows = max(len(parts), 1)
        if not parts:
            nothing = [np.zeros(1)] * (3 + len(variations.sides))
            parts = [(events[:1], np.zeros((1, variations.layers), int), *nothing)]
        columns = [np.concatenate(each) for each in zip(*parts, strict=True)]
        # Back in the events' shuffled order, so that any stretch of rows is a fair sample.
        place = np.empty(len(self.target), dtype=np.intp)
        place[events] = np.arange(len(events))
        order = np.argsort(place[columns[0]], kind="stable")
        rows, group, signal, weight, score, *varied = (each[order] for each in columns)
        pull = weight * score
        features = [signal, weight, pull, pull**2, pull * score, np.minimum(weight, 0) ** 2]
        settings = {
            "groups": windows * per_window,
            "per_window": per_window,
            "least_knots": 4,
            "most_knots": 16,
            "cells_per_knot": 16,
            # The outer knots lie in the middles of the outer bins of a fit with 25.
            "edge": 0.02,
            "widest_ramp": 1,
            "numbers": [self.expected_events, 0, 0, 0],
        }
        return VariedRows(rows, group, features, weight, varied, settings)

    def figure(self, loss: float, scale: float = 1.0) -> float:
        """The total error."""
        return super().figure(loss * self.expected_events, scale)

    def progress_figure(self, events: Indices, scale: float) -> Callable[[float], float]:
        return lambda loss: self.figure(loss, scale)

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        errors = self.errors_on(events)
        return lambda values: -1 / (self.expected_events * errors(values)[0] ** 2)

    def breakdown_on(self, events: Indices) -> Callable[[Floats], dict[str, float]]:
        errors, names = self.errors_on(events), (STATISTICAL, *self.variations.names)
        return lambda values: {
            f"error_{name}": error / self.unit_factor
            for name, error in zip(names, errors(values)[1:], strict=True)
        }

    def errors_on(self, events: Indices) -> Callable[[Floats], list[float]]:
        """The total error, the statistical one, and that from each source.

        Unlike the search's loss, they hold for a peak that is narrower than the windows.
        """
        whole, masses = self.figures_on(events), self.target[events]
        weight = self.weight[events] * self.variations.passes[events]
        alone = [copy(self) for _ in self._centres]
        for each, centre in zip(alone, self._centres, strict=True):
            each._centres = np.array([centre])
        windows = [(each, rows) for each in alone for rows in each._windows(events)]
        in_window = cache(lambda place: windows[place][0].figures_on(events))

        def figures(values: Floats) -> Floats:
            peaks = [Peak.of(values[it, 0], masses[it], weight[it]) for _, it in windows]
            # A wider copy would change how much the formula counts beside the given variable.
            if self.given is not None or not any(peaks):
                return whole(values)
            found = []
            for place, peak in enumerate(peaks):
                factor, copied = (
                    (peak.factor, peak.widened(values, masses)) if peak else (1, values)
                )
                total, chi2, *parts = in_window(place)(copied)
                if total:
                    found.append([total / factor, chi2 * len(peaks), *np.divide(parts, factor)])
            return np.mean(found, axis=0) if found else whole(values)

        def errors(values: Floats) -> list[float]:
            total, chi2, *parts = figures(values).tolist()
            return [each if chi2 > _LEAST_CHI2 else np.inf for each in (total, *parts)]

        return errors

    def final_losses(
        self, trees: list[Nodes], losses: list[float], events: Indices, evaluate: Evaluate
    ) -> list[float]:
        loss, rows = self.loss_on(events), self.rows_of(events)
        return [loss(evaluate(nodes, rows)) for nodes in trees]

    def sensitivity_on(self, events: Indices) -> Callable[[float], float]:
        return lambda loss: 1.0

    def noise_on(self, events: Indices, effective_events: float) -> Callable[[float], float]:
        return lambda loss: abs(loss) / effective_events

    def guide_for_steps(self, events: Indices) -> None:
        """The mean target at given inputs takes no account of the variations."""

    def guides(self, events: Indices) -> Iterator[Guide]:
        """Also the sums whose shifts cancel, which no search finds one term at a time.

        For a sum of terms, the least total error is a least-squares fit of the centred terms to the
        target, in which each source's mean shift of the sum counts as much as N events.
        """
        yield from super().guides(events)
        signal = events[~np.isnan(self.target[events])]
        variations, size = self.variations, self.weight[signal]
        weight = size * variations.passes[signal]
        varied = [size * side.ratio[signal] for side in variations.sides]
        if min(each.sum() for each in (weight, *varied)) <= 0:
            return
        sources = [side.number // 2 for side in variations.sides]
        counts = [self.expected_events / sources.count(source) for source in sources]

        def residuals(terms: Floats) -> tuple[Floats, Floats]:
            terms = terms.reshape(len(terms), len(signal), -1)
            mean = np.average(terms[..., 0], axis=1, weights=weight)
            means = [
                np.average(terms[..., side.layer], axis=1, weights=each)
                for side, each in zip(variations.sides, varied, strict=True)
            ]
            centred = np.column_stack([terms[..., 0], *means]) - mean[:, None]
            return centred, np.append(weight / weight.sum(), counts)

        rows = self.rows_of(signal).ravel()
        yield Guide(rows, np.ones(len(rows)), residuals)
