"""The objective of a variable that a template fit is to measure the target with."""

from dataclasses import dataclass

import numpy as np

from dcsr import operators as ops
from dcsr.kernels import layout
from dcsr.search.algebra import Frame
from dcsr.search.objectives import Evaluate, Objective, centred, quantile_bins
from dcsr.search.scoring import Lesson
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.units import without_round_off
from dcsr.trees import Constant, Leaf, Nodes, apply, arguments_at

# A target with more values than this is a continuum, not a list of simulated mass points.
MOST_MASS_POINTS = 200
_GIVEN_BINS = 8
_LEAST_WINDOW_EVENTS = 8


@dataclass
class Resolution(Objective):
    """The Fisher information on the target in the shape of the formula's distribution.

    Within a window of the target, an event's score is taken as linear in it, (M − M̄)/Var M.
    Background events, whose target is NaN, enter every window with the score 0. With `given`,
    only what a two-dimensional histogram adds to that variable's own counts.
    """

    frame: Frame = "free"
    reserved_size: int = 2
    screening_events: int = 8192
    tolerance: float = 0.005
    # Validation alone measures information so roughly that it would give real gains away.
    standard_errors: float = 0.0
    training_say: float = 0.6
    hypothesis: float | None = None
    window: float | None = None
    given: Floats | None = None
    # A declared constant in the target's unit, which lets the calibration shift as well as scale.
    offset: Leaf | None = None

    def __post_init__(self) -> None:
        masses = np.unique(self.target[~np.isnan(self.target)])
        if len(masses) < 2:
            raise ValueError(
                "the resolution loss needs events at several values of the target, "
                f"but it is {masses[0]:g} throughout"
            )
        self._is_continuous = len(masses) > MOST_MASS_POINTS
        low, high = masses[0], masses[-1]
        if self._is_continuous:
            low, high = np.nanquantile(self.target, [0.005, 0.995])
        widest_gap = 0 if self._is_continuous else np.diff(masses).max()
        half = min(max((high - low) / 8, widest_gap), (high - low) / 2)
        self._half_width = half if self.window is None else self.window
        count = max(round((high - low) / self._half_width) - 1, 1)
        self._centres = np.linspace(low, high, count + 2)[1:-1]
        if self.hypothesis is not None:
            self._centres = np.array([self.hypothesis])
        if not self._windows(np.arange(len(self.target))):
            raise ValueError(
                f"no window of ±{self._half_width:g} around {self._centres.round(6).tolist()} "
                f"holds {_LEAST_WINDOW_EVENTS} events at two values of the target, "
                f"which runs from {masses[0]:g} to {masses[-1]:g}"
            )
        self.reserved_size += 4 * (self.offset is not None)
        self._last_signal: tuple[Indices, Indices, Floats] | None = None

    def _windows(self, events: Indices) -> list[Indices]:
        """Places among `events` of the signal in each window that can measure anything."""
        target = self.target[events]
        reach = self._half_width * (1 + 1e-9)
        windows = [np.flatnonzero(abs(target - centre) <= reach) for centre in self._centres]
        return [w for w in windows if len(w) >= _LEAST_WINDOW_EVENTS and np.ptp(target[w]) > 0]

    def _yields(self, signal: Indices, all_signal: float) -> Floats:
        """Weights that sum to the signal expected at one mass, and give each mass an equal say."""
        weight = self.weight[signal]
        if self._is_continuous:
            return weight * all_signal / abs(weight).sum()
        _, point = np.unique(self.target[signal], return_inverse=True)
        totals = np.bincount(point, weight)
        totals = np.where(totals > 0, totals, np.inf)
        return weight / totals[point] * weight.sum() / len(totals) ** 2

    def lesson(self, events: Indices, scale: float = 1.0) -> tuple[Indices, Lesson]:
        is_background = np.isnan(self.target[events])
        background = np.flatnonzero(is_background)
        all_signal = self.weight[events[~is_background]].sum()
        parts = []
        for index, window in enumerate(self._windows(events)):
            mass, yields = (
                self.target[events[window]] / scale,
                self._yields(events[window], all_signal),
            )
            offsets = mass - np.average(mass, weights=abs(yields))
            score = offsets / np.average(offsets**2, weights=abs(yields))
            places = np.concatenate([window, background])
            weight = np.concatenate([yields, self.weight[events[background]]])
            weight /= abs(yields).sum()
            group = np.full(len(places), index)
            if self.given is not None:
                group = group * _GIVEN_BINS + quantile_bins(
                    self.given[events[places]], weight, _GIVEN_BINS
                )
            parts.append((places, np.pad(score, (0, len(background))), weight, group))
        if not parts:
            parts = [(np.zeros(1, dtype=int), np.zeros(1), np.zeros(1), np.zeros(1, dtype=int))]
        places, score, weight, group = map(np.concatenate, zip(*parts, strict=True))
        # Back in the events' shuffled order, so that any stretch of rows is a fair sample.
        order = np.argsort(places, kind="stable")
        score, weight = centred(score, weight, group), weight / len(parts)
        # A background makes the information differ tenfold between masses, and in a plain mean
        # the best measured would leave the others no say.
        per_window = 1 if self.given is None else _GIVEN_BINS
        per_factor = per_window if len(background) else 0
        return events[places[order]], Lesson(
            layout.PROFILE, score[order], weight[order], group[order], per_factor
        )

    def figure(self, loss: float, scale: float = 1.0) -> float:
        """1/√I: the resolution that one event gives."""
        return scale / self.unit_factor / float(np.sqrt(-loss)) if loss < 0 else np.inf

    def guide(self, events: Indices) -> tuple[Indices, Floats]:
        signal = events[~np.isnan(self.target[events])]
        return signal, self.shares(signal)

    def _signal_in_windows(self, events: Indices) -> tuple[Indices, Floats]:
        """With its weights. It is kept, since every finalist is calibrated on the same events."""
        known = self._last_signal
        if known is None or known[0] is not events:
            signal = events[np.unique(np.concatenate(self._windows(events) or [np.arange(1)]))]
            weight = self.weight[signal] if self._is_continuous else self._yields(signal, 1.0)
            known = self._last_signal = events, signal, weight
        return known[1:]

    def _response(
        self, nodes: Nodes, events: Indices, evaluate: Evaluate
    ) -> tuple[float, float, float]:
        """The means of a tree and of the target in the windows, and the slope between them."""
        signal, weight = self._signal_in_windows(events)
        values, mass = evaluate(nodes, signal), self.target[signal]
        with np.errstate(all="ignore"):
            # The loss ignores how far out a rare value lies, so the calibration has to as well.
            values = np.clip(values, *np.quantile(values, [0.001, 0.999]))
            mean, mean_mass = (np.average(each, weights=weight) for each in (values, mass))
            lever = weight * (mass - mean_mass)
            slope = lever @ (values - mean) / (lever @ (mass - mean_mass))
        return float(mean), float(mean_mass), float(slope)

    def is_upside_down(self, nodes: Nodes, events: Indices, evaluate: Evaluate) -> bool:
        mean, mean_mass, slope = self._response(nodes, events, evaluate)
        return (slope if self.given is None else mean * mean_mass) < 0

    def calibrated(self, nodes: Nodes, events: Indices, evaluate: Evaluate) -> Nodes | None:
        """Scaled to the target's mean, and shifted to its slope if a constant allows that."""
        mean, mean_mass, slope = self._response(nodes, events, evaluate)
        if not np.isfinite(slope):
            return None
        shift: Nodes | None = (
            [Constant(1.0)] if not nodes[0].ret.powers else self.offset and [self.offset]
        )
        if shift and slope and self.given is None:
            factor = _three_digits(1 / slope)
            amount = _three_digits((mean_mass - factor * mean) / evaluate(shift, events[:1])[0])
            summand: Nodes = [Constant(abs(amount))]
            summand = summand if isinstance(shift[0], Constant) else apply(ops.MUL, summand, shift)
            return apply(ops.ADD if amount > 0 else ops.SUB, _times(factor, nodes), summand)
        if not mean or (mean_mass / mean * slope <= 0 and self.given is None):
            return None
        return _times(_three_digits(mean_mass / mean), nodes)


def _three_digits(value: float) -> float:
    return float(f"{value:.3g}")


def _times(factor: float, nodes: Nodes) -> Nodes:
    if nodes[0].token in (ops.MUL, ops.DIV):
        first, second = arguments_at(nodes, 0)
        return apply(nodes[0].token, _times(factor, first), second)
    if isinstance(nodes[0], Constant):
        return [Constant(without_round_off(factor * nodes[0].value), nodes[0].ret)]
    if nodes[0].token is ops.NEG:
        return _times(-factor, nodes[1:])
    return nodes if factor == 1 else apply(ops.MUL, [Constant(factor)], nodes)
