"""What an objective needs to keep a formula independent of a protected variable, such as a mass.

Three things work together. The classes are reweighted to one spectrum, so that knowing the mass
earns nothing. The kernels' flatness penalty charges for any dependence of the background's
efficiency on it. And the final choice tests real cuts, on all the events of the fit.
"""

from dataclasses import dataclass, field

import numpy as np

from dcsr.formulas.trees import Constant, Nodes
from dcsr.kernels import layout
from dcsr.objectives.base import BoundObjective, Evaluate
from dcsr.objectives.scoring import LossData, LossEvaluator
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.spectra import (
    effective_events,
    equal_spectrum_weights,
    quantile_bins,
    signal_shares,
)

# The background efficiencies at which the choice tests cuts.
_EFFICIENCIES = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_TESTED_BINS, _LEAST_PASSING = 10, 10
# A bin counts against a formula if its efficiency is off by this share and so many errors more.
_TOLERATED_SHARE, _TOLERATED_ERRORS = 0.12, 3.0
# What one further error squared costs, on the scale of a log-loss or an AUC.
_COST = 0.01
# min(x, c) passes the tests of tight cuts only because it allows none.
_COST_OF_A_CEILING = 0.005
# The factor on a formula's χ², and what each of its nodes adds to it.
_LEAST_FACTOR, _MOST_FACTOR = 0.45, 2.0
_PER_CONSTANT, _PER_NODE = 0.3, 0.05
# A plain formula is also excused this cost for each unit that its factor is below 1.
_EXCUSED = 0.03
# A formula whose sculpting costs more than this is clearly not flat.
CLEAR_SCULPTING = 0.1
# A search spends whatever χ² it is allowed on separation, so a discriminant's is raised by this
# factor. With a larger one, a weak but flat input would lose to one whose χ² is merely lucky.
_STRICTNESS = 1.3
_DEGREE = 8
_EVENTS_PER_RANGE = 500
_MOST_TESTED_EVENTS = 262_144


@dataclass
class Protected:
    """The variable that the background's efficiency must be flat in, on numbered events.

    `weight` is that of the events as they were given. With `both_tails`, cuts that keep low
    values must be flat too.
    """

    values: Floats
    is_signal: Floats
    weight: Floats
    both_tails: bool = False
    # The weights that give both classes one spectrum, and those that flatness is tested with.
    equalised: Floats = field(init=False)
    background: Floats = field(init=False)

    def __post_init__(self) -> None:
        is_background = self.is_signal == 0
        if not np.ptp(self.values[is_background]) > 0:
            raise ValueError("the variable to decorrelate from has one value in all the background")
        self.background = np.zeros(len(self.values))
        self.background[is_background] = _by_precision(
            self.values[is_background], self.weight[is_background]
        )
        self._signal_share = signal_shares(self.values, self.is_signal, self.weight)
        self.equalised = equal_spectrum_weights(self.values, self.is_signal, self.weight)

    def basis(self, events: Indices, factors: Floats | float = 1.0) -> Floats:
        """The rows that the flatness penalty takes: weights, then functions of the variable.

        The first is a straight line. Polynomials in the variable's rank cover other smooth shapes,
        and the signal's share finds a bump under a peak that is too narrow for them.
        `factors` are those by which a subsample has changed the events' weights.
        """
        # The copies of an event fluctuate together, so the first stands for them all.
        _, first, copy_of = np.unique(events, return_index=True, return_inverse=True)
        values, weight = self.values[events], np.zeros(len(events))
        weight[first] = np.bincount(copy_of, self.background[events] * factors)
        sizes = weight**2 / (weight @ weight or 1)
        _, level = np.unique(values, return_inverse=True)
        at_level = np.bincount(level, sizes)
        rank = (2 * np.cumsum(at_level) - at_level - 1)[level]
        bulk = np.clip(values, *np.quantile(values, [0.01, 0.99]))
        functions = [bulk - bulk.mean(), *(rank**power for power in range(1, _DEGREE + 1))]
        functions.append(self._signal_share[events])
        rows = [np.ones(len(events))]
        for function in functions:
            row = function - sum(each * (sizes @ (function * each)) for each in rows)
            if sizes @ row**2 > 1e-6 * (sizes @ function**2):
                rows.append(row / np.sqrt(sizes @ row**2))
        return np.array([weight, *rows[1:]])

    @property
    def tested_events(self) -> Indices:
        return np.flatnonzero(self.background)[:_MOST_TESTED_EVENTS]

    def sculpting(self, scores: Floats, nodes: Nodes) -> float:
        """What the choice charges a formula with these values on `tested_events`; 0 if flat.

        A long formula may have been fitted to the noise of the χ², so its χ² is raised. That of a
        plain one is lowered, or a flat input would lose to such a fit whenever it was unlucky.
        """
        events = self.tested_events
        basis, nothing = self.basis(events), np.zeros(len(events))
        freedom = sum(_PER_CONSTANT if isinstance(node, Constant) else _PER_NODE for node in nodes)
        factor = min(_LEAST_FACTOR + freedom, _MOST_FACTOR)
        basis[1:] *= np.sqrt(factor)
        kind = layout.PROFILE if self.both_tails else layout.LOGISTIC
        # A loss whose events have no weight is the penalty alone.
        cost = LossEvaluator(LossData(kind, nothing, nothing, nothing, basis=basis)).loss_of(scores)
        signs = (1, -1) if self.both_tails else (1,)
        cost += _COST * max(self._worst_excess(sign * scores) for sign in signs) ** 2
        has_ceiling = np.mean(scores == scores.max()) > min(_EFFICIENCIES) and not self.both_tails
        return max(cost - _EXCUSED * max(1 - factor, 0), 0) + _COST_OF_A_CEILING * has_ceiling

    def _worst_excess(self, scores: Floats) -> float:
        """By how many errors the worst bin of the worst cut lies beyond what is tolerated."""
        events = self.tested_events
        values, weight = self.values[events], self.background[events]
        order = np.argsort(-scores)
        kept_shares = np.maximum.accumulate(np.cumsum(weight[order])) / weight.sum()
        under_signal = (self._signal_share[events] > 0.5).astype(int)
        worst = 0.0
        for wanted in _EFFICIENCIES:
            passed = scores >= scores[order[np.searchsorted(kept_shares, wanted)]]
            efficiency = weight @ passed / weight.sum()
            bins = min(int(wanted * effective_events(weight) / _LEAST_PASSING), _TESTED_BINS)
            if bins < 2 or not 0 < efficiency < 1:
                continue
            for place in (quantile_bins(values, weight, bins), under_signal):
                expected = efficiency * np.bincount(place, weight)
                variance = efficiency * (1 - efficiency) * np.bincount(place, weight**2)
                gap = abs(np.bincount(place, weight * passed) - expected)
                # The 1 keeps a few events in a nearly empty bin from counting as Gaussian.
                errors = (gap - _TOLERATED_SHARE * abs(expected)) / np.sqrt(variance + 1)
                worst = max(worst, errors.max() - _TOLERATED_ERRORS)
        return worst


@dataclass
class TwoClasses(BoundObjective):
    """An objective whose `target` is 1 for signal and 0 for background.

    With `protected`, `weight` is its `equalised` weights, or those of a subsample of them.
    """

    protected: Protected | None = None

    def flatness_basis(self, events: Indices) -> Floats | None:
        if self.protected is None:
            return None
        basis = self.protected.basis(events, self.weight[events] / self.protected.equalised[events])
        basis[1:] *= 1 if self.protected.both_tails else np.sqrt(_STRICTNESS)
        return basis

    def sculpting(self, nodes: Nodes, evaluate: Evaluate) -> float:
        if self.protected is None:
            return 0.0
        return self.protected.sculpting(evaluate(nodes, self.protected.tested_events), nodes)


def _by_precision(values: Floats, weight: Floats) -> Floats:
    """Weights scaled so that each range of `values` counts as its effective number of events.

    A factor that depends on the variable alone changes no efficiency at a given value of it. It
    lets a well simulated tail of little weight be tested as sharply as its events allow.
    """
    bins = int(np.clip(len(values) // _EVENTS_PER_RANGE, 1, 20))
    place = quantile_bins(values, np.ones(len(values)), bins)
    squares = np.maximum(np.bincount(place, weight**2), 1e-300)
    return weight * (np.bincount(place, weight).clip(0) / squares)[place]
