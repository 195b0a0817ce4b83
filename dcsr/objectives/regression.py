"""The objectives of a formula that is to equal the target."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import expm1

import numpy as np

from dcsr.formulas.trees import Constant, Nodes, apply
from dcsr.kernels import layout
from dcsr.objectives.base import BoundObjective, Evaluate, Guide, has_factor
from dcsr.objectives.custom import CustomObjective
from dcsr.objectives.scoring import LossData, LossEvaluator
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices

# On so few events, the chosen formula's constants are fitted on the validation events too.
_FEWEST_EVENTS = 1000
# Fewer events cannot show how their noise depends on the formula, and one event may be all of it.
_EVENTS_FOR_NOISE, _MOST_EXCESS_NOISE = 200, 50


@dataclass
class Regression(BoundObjective):
    """The weighted mean of a squared or absolute distance, which may be relative to the target.

    With an `origin`, `target` and the predictions are only what the user's target adds to that.
    """

    kind: int = layout.SQUARED
    is_relative: bool = False
    origin: Floats | None = None

    # A few hundred validation events alone would leave the choice to chance.
    training_weight = 0.7
    standard_errors = 0.2

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        divisor = abs(self._whole(events) / scale) ** (self._power * self.is_relative)
        return events, LossData(
            self.kind, self.target[events] / scale, self.shares(events) / divisor
        )

    def figure(self, loss: float, scale: float = 1.0) -> float:
        if self.is_relative:
            return float(np.sqrt(max(loss, 0))) if self._power == 2 else loss
        return loss * (scale / self.unit_factor) ** self._power

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        _, data = self.loss_data(events, scale)
        evaluator = LossEvaluator(replace(data, weight=abs(data.weight)))
        return evaluator.loss_of(data.target * (1 + precision))

    def exact_loss(self, events: Indices, precision: float) -> float:
        return self.floor(events, precision)

    def guides(self, events: Indices) -> Iterator[Guide]:
        divisor = self._whole(events) ** 2 if self.is_relative else 1
        yield Guide(events, self.shares(events) / divisor)

    def framed(self, nodes: Nodes, can_multiply: bool) -> Nodes:
        if has_factor(nodes) or not can_multiply:
            return nodes
        return apply(ops.MUL, [Constant(1.0)], nodes)

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        """Fewer, if the noise is greatest where the formula is, as that of a 10% resolution is.

        Those events fix the constants, so it is their noise that a needless term would fit.
        """
        usual = super().effective_events(events, nodes, evaluate)
        if self.kind != layout.SQUARED:
            return usual
        weight, values = self.loss_data(events)[1].weight, evaluate(nodes, events)
        with np.errstate(all="ignore"):
            excess = _excess_noise(
                abs(weight) * values**2, abs(weight) * (values - self.target[events]) ** 2
            )
        return min(usual, max(len(events) / excess, 1)) if excess > 1.5 else usual

    def optimism(self, chi2: float, nodes: Nodes, events: int) -> float:
        """On few events, each node shrinks the loss by a factor, and enough constants fit any."""
        freedom = max(events - 2 * sum(isinstance(node, Constant) for node in nodes), 0.5)
        return events * expm1(min(chi2 / freedom, 200))

    def allows_sketches(self) -> bool:
        return True

    def screens_in_stages(self) -> bool:
        return True

    def polishes_on_all_events(self) -> bool:
        # In a small table, one validation row may be all that pins down an end of the range.
        return len(self.target) <= _FEWEST_EVENTS

    def aims_at_zero(self) -> bool:
        return not self.target.any()

    @property
    def _power(self) -> int:
        return 2 if self.kind == layout.SQUARED else 1

    def _whole(self, events: Indices) -> Floats:
        return self.target[events] + (0 if self.origin is None else self.origin[events])


@dataclass
class CustomRegression(CustomObjective, Regression):
    """A user's loss of the target and the prediction, both in the target's own unit."""

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        origin = None if self.origin is None else self.origin[events] / scale
        _, data = super().loss_data(events, scale)
        return events, replace(data, origin=origin, factor=scale / self.unit_factor)

    # The search and the choice go by what a miss adds to the baseline. Users see the whole loss.

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        return super().loss_on(events)

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        excess, baseline = self.score_on(events), self._baseline(events)
        return lambda values: excess(values) + baseline

    def progress_figure(self, events: Indices, scale: float) -> Callable[[float], float]:
        baseline = self._baseline(events)
        return lambda loss: loss + baseline

    def final_losses(
        self, trees: list[Nodes], losses: list[float], events: Indices, evaluate: Evaluate
    ) -> list[float]:
        baseline = self._baseline(events)
        return [loss + baseline for loss in losses]

    def _baseline(self, events: Indices) -> float:
        if not self.custom.has_baseline:
            return 0.0
        target, side = self._whole(events) / self.unit_factor, [it[events] for it in self.side]
        return self.custom.baseline(target, self.shares(events), side)


def _excess_noise(leverage: Floats, losses: Floats) -> float:
    """The expected loss at the events of high leverage, over that at all events.

    It comes from a straight line in the leverage, since the few largest events measure their own
    noise poorly, and a search has fitted it. The slope counts only beyond three of its errors.
    """
    leverage, losses = leverage / leverage.mean(), losses / losses.mean()
    if len(losses) < _EVENTS_FOR_NOISE or not np.isfinite([leverage, losses]).all():
        return 1.0
    design = np.array([np.ones(len(losses)), leverage]) / (1 + leverage)
    solver, scaled = np.linalg.pinv(design.T), losses / (1 + leverage)
    line = solver @ scaled
    slope = line[1] - 3 * np.linalg.norm(solver[1] * (scaled - line @ design))
    # A slope of 1 is noise in proportion to the formula.
    return float(min(1 + np.clip(slope, 0, 1) * leverage.var(), _MOST_EXCESS_NOISE))
