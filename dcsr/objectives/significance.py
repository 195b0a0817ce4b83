"""The objective of a discriminant that is to give a binned fit the greatest significance."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dcsr.formulas.trees import Nodes
from dcsr.kernels.varied.profiling import CHANGE, LOSS_SCALE, VARIANCE, asimov_significance
from dcsr.objectives.base import Evaluate
from dcsr.objectives.classification import figure_of_merit
from dcsr.objectives.decorrelation import TwoClasses
from dcsr.objectives.variations import VariedObjective, VariedRows
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.information import population_edges
from dcsr.tables.spectra import effective_events

SIMULATION = "simulation"
FIT_BINS, _LEAST_BINS, _EVENTS_PER_BIN = 10, 3, 100
# Bins that overlap in more of the signal than this would no longer stand for sharp ones.
_WIDEST_RAMP = 0.15
# With a baseline classifier, each of its bins is divided into the second number of bins.
_BASELINE_BINS, _BINS_BESIDE_BASELINE = 8, 3
# A bin's Gaussian constraint holds only with about this many effective background events.
_LEAST_BACKGROUND = 10
_GROUPS, _CELLS = 40, 512


class BinnedFit:
    """The expected significance of a fit to a discriminant, in bins with sharp edges.

    The `bins` hold equal shares of the signal, and any with too little background joins its
    neighbour. A single bin is the count above the cut that keeps half of the signal.
    `weight` are expected yields, and `varied` has the values and weights of the same
    rows for each source: up, and then down if there is such a side. The variance of a bin is
    `variance_factor` times its sum of squared weights. A missing value counts as the lowest.
    """

    def __init__(
        self,
        values: Floats,
        is_signal: Floats,
        weight: Floats,
        varied: Mapping[str, Sequence[tuple[Floats, Floats]]],
        variance_factor: float = 1.0,
        bins: int = FIT_BINS,
    ) -> None:
        signal, background = weight * is_signal, weight * (1 - is_signal)
        self.names, values = list(varied), np.where(np.isnan(values), -np.inf, values)
        edges = population_edges(values, signal, np.arange(1, max(bins, 2)) / max(bins, 2))
        self.edges = _merged(edges, values, background)
        self._first_bin = len(self.edges) if bins == 1 else 0
        nominal = self._bins_of(values)
        self._terms = [
            (nominal, it) for it in (signal, background, variance_factor * background**2)
        ]
        self._is_paired = [len(sides) == 2 for sides in varied.values()]
        self._terms += [
            (self._bins_of(moved), weights * (1 - is_signal))
            for sides in varied.values()
            for moved, weights in (sides[0], sides[-1])
        ]

    def _bins_of(self, values: Floats) -> Indices:
        return np.searchsorted(self.edges, np.where(np.isnan(values), -np.inf, values), "right")

    def contents(self) -> Floats:
        """The rows that `asimov_significance` takes."""
        return self._as_changes(self._sums(np.zeros(1, np.intp), 1)[:, 0])

    def figures(self) -> dict[str, float]:
        """The significance, and what leaving out each source alone would add to it."""
        return self._figures(self.contents())

    def jackknife(self, event: Indices) -> dict[str, Floats]:
        """The figures without each of some groups of events, in the same bins.

        `event` is equal for the rows of one event. Fits to the same rows share their groups.
        """
        sums = self._sums(np.unique(event, return_inverse=True)[1] % _GROUPS, _GROUPS)
        rest = (sums.sum(axis=1, keepdims=True) - sums) * _GROUPS / (_GROUPS - 1)
        found = [self._figures(self._as_changes(rest[:, group].copy())) for group in range(_GROUPS)]
        return {key: np.array([each[key] for each in found]) for key in found[0]}

    def _sums(self, group: Indices, groups: int) -> Floats:
        size = len(self.edges) + 1
        sums = [np.bincount(group * size + place, it, groups * size) for place, it in self._terms]
        return np.array(sums, float).reshape(len(sums), groups, size)[..., self._first_bin :].copy()

    def _as_changes(self, bins: Floats) -> Floats:
        bins[0] = np.maximum(bins[0], 0)
        bins[CHANGE:] -= bins[1]
        for source in np.flatnonzero(np.logical_not(self._is_paired)):
            bins[CHANGE + 2 * source + 1] *= -1
        return bins

    def _figures(self, bins: Floats) -> dict[str, float]:
        if not (bins[1] > 0).all():
            bins[:2] = [[0], [1]]
        rows = {SIMULATION: [VARIANCE]}
        rows |= {name: [CHANGE + 2 * i, CHANGE + 2 * i + 1] for i, name in enumerate(self.names)}
        found = {"significance": (whole := asimov_significance(bins))}
        for name, dropped in rows.items():
            without = bins.copy()
            without[dropped] = 0
            found[f"lost_{name}"] = asimov_significance(without) - whole
        return found


def jackknife_error(replicas: Floats) -> float:
    return float(np.std(replicas) * np.sqrt(len(replicas) - 1))


def _merged(edges: Floats, values: Floats, background: Floats) -> Floats:
    """The edges that leave enough background in every bin, chosen from the top."""
    place = np.searchsorted(edges, values, "right")
    sums = np.array([np.bincount(place, it, len(edges) + 1) for it in (background, background**2)])

    def is_enough(low: int, high: int) -> bool:
        content, squares = sums[:, low:high].sum(axis=1)
        return bool(content > 0 and content**2 >= _LEAST_BACKGROUND * squares)

    kept: list[int] = []
    top = len(edges) + 1
    for low in range(len(edges), 0, -1):
        if is_enough(low, top) and is_enough(0, low):
            kept, top = [low - 1, *kept], low
    return edges[kept]


@dataclass
class Significance(VariedObjective, TwoClasses):
    """The Asimov significance of a binned fit, profiled over the variations and simulation errors.

    `yields` are those of the background and the signal, and `Variations.own_weight` sums to them.
    Any subsample is scaled to them, and takes the simulation errors of the whole sample.
    `baseline` is a classifier's score in each layer. With it, the fit is to both variables.
    """

    yields: Sequence[float] = (1.0, 1.0)
    bins: int = FIT_BINS
    baseline: Floats | None = None

    kernel = "significance"
    screening_events = 8192
    tolerance = 0.002

    def __post_init__(self) -> None:
        weight = self.weight * self.variations.passes
        signal, background = weight * self.target, weight * (1 - self.target)
        variance = abs(background) @ abs(self.variations.own_weight) / background.sum()
        self._reference = self.yields[1] ** 2 / (self.yields[0] * (1 + variance) + self.yields[1])
        self._signal_share = effective_events(signal) / len(signal)
        affordable = min(effective_events(signal), effective_events(background)) / _EVENTS_PER_BIN
        self._bins = min(int(max(affordable, _LEAST_BINS)), max(self.bins, 2))
        self._edges: Floats = np.zeros(0)
        if self.baseline is not None:
            count = int(np.clip(affordable / _BINS_BESIDE_BASELINE, 1, _BASELINE_BINS))
            shares = np.arange(1, count) / count
            self._edges = population_edges(self.baseline[: len(signal)], signal, shares)
            self._bins = _BINS_BESIDE_BASELINE if len(self._edges) else self._bins

    def varied_rows(self, events: Indices, scale: float) -> VariedRows:
        variations, is_signal, size = self.variations, self.target[events], self.weight[events]
        weight, rows = size * variations.passes[events], self.rows_of(events)
        background = weight * (1 - is_signal)
        variance = abs(background * variations.own_weight[events])
        # A baseline of no columns is the same in every layer, and has only the first.
        scores = 0 * rows if self.baseline is None else self.baseline.take(rows, mode="wrap")
        typical = abs(background).sum() / max(np.count_nonzero(background), 1)
        settings = {
            "groups": len(self._edges) + 1,
            "least_knots": self._bins,
            "most_knots": self._bins,
            "cells_per_knot": max(_CELLS // (len(self._edges) + 1) // self._bins, 32),
            "is_count": self.bins == 1,
            "edge": 0.5 / self._bins,
            "widest_ramp": _WIDEST_RAMP,
            "numbers": [self.yields[1], self.yields[0], self._reference, typical],
        }
        features = [weight * is_signal, background, variance, background**2]
        # The fit has no signal, so only the background's variations matter to it.
        varied = [size * side.ratio[events] * (1 - is_signal) for side in variations.sides]
        group = np.searchsorted(self._edges, scores, "right")
        return VariedRows(events, group, features, background, varied, settings)

    def _basis(self, events: Indices, is_nominal: Floats) -> Floats | None:
        if self.protected is None:
            return None
        given = self.protected.weight[events]
        factors = np.divide(self.weight[events], given, out=0 * given, where=given != 0)
        return self.protected.basis(events, factors * is_nominal)

    def significance(self, loss: float) -> float:
        return float(np.sqrt(self._reference * np.expm1(max(-loss, 0) / LOSS_SCALE)))

    def figure(self, loss: float, scale: float = 1.0) -> float:
        """1/Z, which is the relative error on the signal's strength."""
        return 1 / self.significance(loss) if loss < 0 else np.inf

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        return self.score_on(events)

    def idle_loss(self, events: Indices) -> float:
        """The loss of a formula that is mere noise."""
        noise = np.random.default_rng(0).standard_normal(len(events))
        return self.score_on(events)(np.repeat(noise[:, None], self.variations.layers, axis=1))

    def noise_on(self, events: Indices, effective_events: float) -> Callable[[float], float]:
        share = 1 / effective_events + 1 / (self._signal_share * len(events))
        return lambda loss: LOSS_SCALE * share * max(-np.expm1(loss / LOSS_SCALE), 1e-3)

    def breakdown_on(self, events: Indices) -> Callable[[Floats], dict[str, float]]:
        variations, is_signal = self.variations, self.target[events]
        weight = self.weight[events] * variations.passes[events]
        totals = np.bincount(is_signal.astype(int), weight, 2)
        factors = np.divide(self.yields, totals, out=np.zeros(2), where=totals > 0)
        size = self.weight[events] * factors[is_signal.astype(int)]
        weight = size * variations.passes[events]
        background = weight * (1 - is_signal)
        whole = abs(background) @ abs(variations.own_weight[events])
        factor = whole / (background @ background or 1)

        def breakdown(values: Floats) -> dict[str, float]:
            varied: dict[str, list[tuple[Floats, Floats]]] = {it: [] for it in variations.names}
            for side in variations.sides:
                own = varied[variations.names[side.number // 2]]
                own.append((values[:, side.layer], size * side.ratio[events]))
            found = BinnedFit(values[:, 0], is_signal, weight, varied, factor, self.bins).figures()
            return {"validation_significance": found.pop("significance")} | found

        return breakdown

    def is_upside_down(self, nodes: Nodes, events: Indices, evaluate: Evaluate) -> bool:
        weight, is_signal = abs(self.weight[events]), self.target[events]
        classes = weight * is_signal, weight * (1 - is_signal)
        values = evaluate(nodes, events)
        if self.bins == 1:
            is_high = values >= population_edges(values, classes[0], np.array([0.5])).min(
                initial=np.inf
            )
            return bool(classes[1] @ is_high > classes[1] @ ~is_high)
        return figure_of_merit("auc", values, *classes) < 0.5
