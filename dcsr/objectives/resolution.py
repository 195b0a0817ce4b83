"""The objective of a variable that a template fit is to measure the target with."""

import warnings
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import logit

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply, arguments_at
from dcsr.kernels import layout
from dcsr.objectives.base import Evaluate, Guide, HistogramObjective, centred
from dcsr.objectives.scoring import LossData
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.information import Background, mass_variance, narrow_information, narrowness
from dcsr.tables.spectra import quantile_bins
from dcsr.tables.units import without_round_off

# A target with more values than this is a continuum, not a list of simulated mass points.
MOST_MASS_POINTS = 200
GIVEN_BINS = 8
_LEAST_WINDOW_EVENTS = 8
# The bins' own width leaves about this share of a window's variance, even to an exact variable.
_LEAST_UNEXPLAINED = 0.01


@dataclass
class Resolution(HistogramObjective):
    """The Fisher information on the target in the shape of the formula's distribution.

    Within a window of the target, an event's score is taken as linear in it, (M − M̄)/Var M.
    Background events, whose target is NaN, enter every window with the score 0. With `given`,
    only what a two-dimensional histogram adds to that variable's own counts.

    That measure cannot exceed 1/Var M. It still ranks narrow variables, so the search keeps it,
    but the figures that users see are measured again in narrower windows.
    """

    reserved_size = 2
    screening_events = 8192
    screening_tolerance = 2e-3
    tolerance = 0.005
    # Validation alone measures information so roughly that it would give real gains away.
    standard_errors = 0.0
    training_weight = 0.6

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
        return [
            rows
            for rows in windows
            if len(rows) >= _LEAST_WINDOW_EVENTS and self._has_spread(events[rows])
        ]

    def _has_spread(self, signal: Indices) -> bool:
        """Whether the events lie at several masses, once negative weights have cancelled."""
        if not (np.ptp(self.target[signal]) > 0 and self.weight[signal].sum() > 0):
            return False
        yields = self._yields(signal, 1.0)
        variance = mass_variance(self.target[signal], yields)
        return bool(variance > 1e-9 * np.ptp(self.target[signal]) ** 2)

    def _yields(self, signal: Indices, all_signal: float) -> Floats:
        """Weights that sum to the signal expected at one mass, and are equal for each mass."""
        weight = self.weight[signal]
        if self._is_continuous:
            return weight * all_signal / weight.sum()
        _, point = np.unique(self.target[signal], return_inverse=True)
        totals = np.bincount(point, weight)
        totals = np.where(totals > 0, totals, np.inf)
        return weight / totals[point] * weight.sum() / len(totals) ** 2

    def _weighted_windows(self, events: Indices) -> Iterator[tuple[Indices, Floats]]:
        """The places of each window's signal, and its yields."""
        all_signal = abs(self.weight[events[~np.isnan(self.target[events])]].sum()) or 1.0
        for window in self._windows(events):
            yield window, self._yields(events[window], all_signal)

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        background = np.flatnonzero(np.isnan(self.target[events]))
        parts = []
        for index, (window, yields) in enumerate(self._weighted_windows(events)):
            mass = self.target[events[window]] / scale
            score = (mass - np.average(mass, weights=yields)) / mass_variance(mass, yields)
            places = np.concatenate([window, background])
            weight = np.concatenate([yields, self.weight[events[background]]]) / yields.sum()
            group = np.full(len(places), index)
            if self.given is not None:
                group = group * GIVEN_BINS + quantile_bins(
                    self.given[events[places]], weight, GIVEN_BINS
                )
            parts.append((places, np.pad(score, (0, len(background))), weight, group))
        if not parts:
            parts = [(np.zeros(1, dtype=int), np.zeros(1), np.zeros(1), np.zeros(1, dtype=int))]
        places, score, weight, group = map(np.concatenate, zip(*parts, strict=True))
        # Back in the events' shuffled order, so that any stretch of rows is a fair sample.
        order = np.argsort(places, kind="stable")
        score, weight = centred(score, weight, group), weight / len(parts)
        # A background makes the information differ tenfold between masses, and in a plain mean
        # the best measured would leave the others no influence.
        per_window = 1 if self.given is None else GIVEN_BINS
        per_factor = per_window if len(background) else 0
        return events[places[order]], LossData(
            layout.PROFILE, score[order], weight[order], group[order], per_factor
        )

    def figure(self, loss: float, scale: float = 1.0) -> float:
        """1/√I: the resolution that one event gives."""
        return scale / self.unit_factor / float(np.sqrt(-loss)) if loss < 0 else np.inf

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        """−I, which for a narrow variable is measured in narrower windows than the search's."""
        is_signal = ~np.isnan(self.target[events])
        search_loss, ceiling, alone = self.score_on(events), self._ceiling(events), copy(self)
        alone.given = None
        signal_loss = search_loss if self._is_plain(events) else alone.score_on(events[is_signal])

        @cache
        def given_information() -> float:
            return 0.0 if self.given is None else -alone.loss_on(events)(self.given[events])

        def loss(values: Floats) -> float:
            wide = search_loss(values)
            if self.given is not None and np.isfinite(wide):
                values = self._combined(events, values, self.given[events])
            if not (mix := narrowness(-signal_loss(values[is_signal]) / ceiling)):
                return wide
            narrow = self._narrow_information(events, values) - given_information()
            # One combination may miss some of what a histogram in both variables shows.
            return (1 - mix) * wide - mix * (narrow if self.given is None else max(narrow, -wide))

        return loss

    def _combined(self, events: Indices, *variables: Floats) -> Floats:
        """The sum of the variables and their squares that follows the target best."""
        is_signal = ~np.isnan(self.target[events])
        columns = [np.ones(len(events))]
        for values in variables:
            values = np.clip(values, *np.quantile(values[is_signal], [0.001, 0.999]))
            values = (values - values[is_signal].mean()) / (values[is_signal].std() or 1)
            columns += [values, values**2]
        design = np.transpose(columns)
        weighted = design[is_signal].T * self.weight[events[is_signal]]
        moments = weighted @ design[is_signal], weighted @ self.target[events[is_signal]]
        return design @ np.linalg.lstsq(*moments)[0]

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        """The search's own loss, whose noise is smaller than that of narrow windows."""
        return super().loss_on(events)

    def _is_plain(self, events: Indices) -> bool:
        """Whether the search's loss measures the formula by itself, on signal alone."""
        return self.given is None and not np.isnan(self.target[events]).any()

    def _ceiling(self, events: Indices) -> float:
        """The mean of 1/Var M over the windows: what the search would find in the target itself."""
        inverses = [
            1 / mass_variance(self.target[events[window]], yields)
            for window, yields in self._weighted_windows(events)
        ]
        return float(np.mean(inverses)) if inverses else np.inf

    def _narrow_information(self, events: Indices, values: Floats) -> float:
        is_background = np.isnan(self.target[events])
        background = Background.of(values[is_background], self.weight[events[is_background]])
        found = [
            narrow_information(
                values[window],
                self.target[events[window]],
                yields,
                background=background.over(yields.sum()) if is_background.any() else None,
            )
            for window, yields in self._weighted_windows(events)
        ]
        for flag in sorted({each.flag for each in found} - {""}):
            warnings.warn(flag, stacklevel=1)
        each = np.array([each.value for each in found])
        return float(np.prod(each ** (1 / len(each))) if is_background.any() else each.mean())

    def final_losses(
        self, trees: list[Nodes], losses: list[float], events: Indices, evaluate: Evaluate
    ) -> list[float]:
        if self._is_plain(events) and not narrowness(-min(losses) / self._ceiling(events)):
            return losses
        loss = self.loss_on(events)
        return [loss(evaluate(nodes, events)) for nodes in trees]

    def progress_figure(self, events: Indices, scale: float) -> Callable[[float], float]:
        """For a narrow variable, the width of the Gaussian to which the search gives that loss."""
        if not self._is_plain(events):
            return super().progress_figure(events, scale)
        ceiling = self._ceiling(events)

        @cache
        def gaussians() -> tuple[Floats, Floats]:
            loss, mass = self.score_on(events), self.target[events]
            noise = np.random.default_rng([0, 0x6A55]).standard_normal(len(events))
            # Below a fifth of the gap between masses, all widths look alike.
            least = max(np.median(np.diff(np.unique(mass))) / 5, 0.03 / ceiling**0.5)
            widths = np.geomspace(4 / ceiling**0.5, least, 24)
            shares = np.array([-loss(mass + width * noise) / ceiling for width in widths])
            return np.maximum.accumulate(logit(shares.clip(1e-6, 1 - 1e-6))), np.log(widths)

        def figure(loss: float) -> float:
            wide = -loss / scale**2
            if not (mix := narrowness(wide / ceiling)):
                return self.figure(loss, scale)
            width = np.exp(np.interp(logit(min(wide / ceiling, 1 - 1e-6)), *gaussians()))
            return self.figure(-(1 - mix) * wide - mix / width**2)

        return figure

    def sensitivity_on(self, events: Indices) -> Callable[[float], float]:
        """Near its ceiling, a small change of the loss is a large one of the resolution."""
        ceiling = self._ceiling(events)

        def factor(loss: float) -> float:
            share = min(abs(loss) / ceiling, 1)
            return 1 / max(1 - narrowness(share) * share, _LEAST_UNEXPLAINED)

        return factor

    def noise_on(self, events: Indices, effective_events: float) -> Callable[[float], float]:
        """Only the variance of the target that a formula leaves unexplained is noise to it."""
        noise, sensitivity = super().noise_on(events, effective_events), self.sensitivity_on(events)
        return lambda loss: noise(loss) / sensitivity(loss)

    def guides(self, events: Indices) -> Iterator[Guide]:
        signal = events[~np.isnan(self.target[events])]
        if len(signal):
            yield Guide(signal, self.shares(signal))

    def guide_for_steps(self, events: Indices) -> Guide | None:
        """In a single window, the mean target at given inputs holds all the information."""
        windows = list(self._weighted_windows(events))
        if len(windows) != 1 or not self._is_plain(events):
            return None
        return Guide(events[windows[0][0]], windows[0][1])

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
