"""What a search minimises, and what it chooses by."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dcsr.formulas.algebra import FRAME_SIZE, Frame
from dcsr.formulas.trees import Nodes
from dcsr.kernels import layout
from dcsr.objectives.scoring import EventLoss, LossData, LossEvaluator
from dcsr.tables.arrays import Floats, Indices

Evaluate = Callable[[Nodes, Indices], Floats]


@dataclass
class Objective:
    """A loss on numbered events. `scale` is the number that the search divides the target by."""

    target: Floats
    weight: Floats

    # From the target's own unit to working units, as from degrees to radians.
    unit_factor: float = 1.0
    frame: Frame = "fixed"
    # Nodes that `calibrated` may add.
    reserved_size: int = 0
    # How many events it takes to tell a promising child from a hopeless one.
    screening_events: int = 2048
    # A formula this close to the best on validation events is as good.
    tolerance: float = 0.003
    # So is one within this many standard errors of it.
    standard_errors: float = 0.7
    # How much the training loss, less its optimism, counts in the choice beside validation.
    training_weight: float = 0.0

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        """The kernels' form of the loss, and the event behind each of its rows."""
        raise NotImplementedError

    def figure(self, loss: float, scale: float = 1.0) -> float:
        """A kernel's loss as users know it."""
        return loss

    def progress_figure(self, events: Indices, scale: float) -> Callable[[float], float]:
        """`figure` for the losses that the kernels give on these events during the search."""
        return lambda loss: self.figure(loss, scale)

    def final_losses(
        self, trees: list[Nodes], losses: list[float], events: Indices, evaluate: Evaluate
    ) -> list[float]:
        """The training losses to report for finished formulas, given those of the kernels."""
        return losses

    def sensitivity_on(self, events: Indices) -> Callable[[float], float]:
        """At a given loss, how many times its relative changes count in what is reported."""
        return lambda loss: 1.0

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        """The kernels' loss as a function of a value for each of these events."""
        rows, data = self.loss_data(events)
        place = np.empty(len(self.target), dtype=np.intp)
        place[events] = np.arange(len(events))
        evaluator, order = LossEvaluator(data), place[rows]
        return lambda values: evaluator.loss_of(values[order])

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        """What the final formula is chosen by; lower is better."""
        return self.loss_on(events)

    def noise_on(self, events: Indices, effective_events: float) -> Callable[[float], float]:
        """What fitting one needless constant on these events takes off a given loss."""
        if self.frame != "free":
            return lambda loss: abs(loss) / effective_events
        _, data = self.loss_data(events)
        gain = np.sum((data.weight * data.target) ** 2) / (abs(data.weight.sum()) or 1)
        return lambda loss: float(gain)

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        """How many events of equal weight would fix the constants of this good fit as well.

        It is Σwℓ/Σw²ℓ for weights w that sum to 1 and losses ℓ. For Monte Carlo weights that is
        the usual (Σw)²/Σw², and for weights of 1/σ² it is the number of rows.
        """
        shares = self.shares(events)
        if self.frame == "free" or np.ptp(shares) == 0:
            return len(events)
        _, data = self.loss_data(events)
        data, values = replace(data, basis=None), evaluate(nodes, events)
        loss = LossEvaluator(data).loss_of(values)
        noise = LossEvaluator(replace(data, weight=data.weight * shares)).loss_of(values)
        if not 0 < abs(noise) < np.inf:
            return len(events)
        # A few heavy rows measure the noise poorly, so it counts only beyond three of its errors.
        margin = 1 + 3 * np.sqrt(2 * shares @ shares)
        return float(np.clip(margin * abs(loss / noise), 1, len(events)))

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        """The loss of a fit that is exact up to this relative precision."""
        return -np.inf

    def guide(self, events: Indices) -> tuple[Indices, Floats] | None:
        """Events and weights on which fitting the target gives useful first guesses."""
        return None

    def sculpting(self, nodes: Nodes, evaluate: Evaluate) -> float:
        """What the choice adds to a formula's score for depending on a protected variable."""
        return 0.0

    def is_upside_down(self, nodes: Nodes, events: Indices, evaluate: Evaluate) -> bool:
        """Whether a tree, whose sign the loss cannot see, should be negated."""
        return False

    def calibrated(self, nodes: Nodes, events: Indices, evaluate: Evaluate) -> Nodes | None:
        """The formula to show for a tree, or None if it cannot serve."""
        return self.body(nodes)

    def body(self, nodes: Nodes) -> Nodes:
        """A simplified tree without the slope and offset that only the loss needs."""
        return nodes[FRAME_SIZE:] if self.frame == "fitted" else nodes

    def shares(self, events: Indices) -> Floats:
        weight = self.weight[events]
        return weight / (weight.sum() if weight.sum() > 0 else abs(weight).sum())


REGRESSION_LOSSES = {
    "squared": (layout.SQUARED, 0),
    "absolute": (layout.ABSOLUTE, 0),
    "relative": (layout.ABSOLUTE, 1),
    "relative_rms": (layout.SQUARED, 2),
}


@dataclass
class Regression(Objective):
    """A weighted mean of one of `REGRESSION_LOSSES`, or of a function of target and value.

    With an `origin`, `target` and the predictions are only what the user's target adds to that.
    """

    loss: str | EventLoss = "squared"
    # A few hundred validation events alone would leave the choice to chance.
    training_weight: float = 0.7
    standard_errors: float = 0.2
    origin: Floats | None = None

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        target, weight = self.target[events] / scale, self.shares(events)
        origin = None if self.origin is None else self.origin[events] / scale
        if callable(function := self.loss):
            back = scale / self.unit_factor

            def unscaled(target: Floats, prediction: Floats) -> Floats:
                return function(target * back, prediction * back)

            return events, LossData(
                layout.CALLBACK, target, weight, function=unscaled, origin=origin
            )
        kind, relative_power = REGRESSION_LOSSES[function]
        return events, LossData(
            kind, target, weight / abs(self._whole(events) / scale) ** relative_power
        )

    def figure(self, loss: float, scale: float = 1.0) -> float:
        if self.loss == "relative_rms":
            return float(np.sqrt(max(loss, 0)))
        power = 2 if self.loss == "squared" else 1 if self.loss == "absolute" else 0
        return loss * (scale / self.unit_factor) ** power

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        if callable(self.loss):
            return -np.inf
        _, data = self.loss_data(events, scale)
        return LossEvaluator(replace(data, weight=abs(data.weight))).loss_of(
            data.target * (1 + precision)
        )

    def guide(self, events: Indices) -> tuple[Indices, Floats]:
        is_relative = self.loss in ("relative", "relative_rms")
        return events, self.shares(events) / (self._whole(events) ** 2 if is_relative else 1)

    def _whole(self, events: Indices) -> Floats:
        return self.target[events] + (0 if self.origin is None else self.origin[events])


def quantile_bins(values: Floats, weight: Floats, bins: int) -> Indices:
    order = np.argsort(values, kind="stable")
    shares = np.cumsum(abs(weight[order])) / abs(weight).sum()
    edges = values[order][np.searchsorted(shares, np.arange(1, bins) / bins)]
    return np.searchsorted(edges, values)


def centred(values: Floats, weight: Floats, group: Indices) -> Floats:
    totals = np.bincount(group, weight)
    means = np.bincount(group, weight * values) / np.where(totals > 0, totals, np.inf)
    return values - means[group]
