"""The objective of an optimal observable: the information on a coupling in a formula's mean."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from dcsr.formulas.trees import Nodes
from dcsr.kernels import layout
from dcsr.objectives.base import Evaluate, FittedLine, Guide
from dcsr.objectives.scoring import LossData
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.couplings import score_line


@dataclass
class ScoreRegression(FittedLine):
    """The squared distance from a straight line in the formula to each event's score.

    The variance of the score that the line explains is the Fisher information in the formula's
    mean. It is largest for the mean score at given inputs, which is the optimal observable, however
    noisy each event's score is. A robust loss would tame heavy tails, but has another minimum.

    `target` is the score in units of its `spread`. `weight` is the event weight times `emphasis`,
    so that subsamples prefer the rare events of a large score, which hold much of the information.
    """

    spread: float = 1.0
    emphasis: Floats = field(default_factory=lambda: np.ones(0))

    screening_events = 8192
    training_weight = 0.5

    @classmethod
    def of(cls, scores: Floats, weight: Floats) -> "ScoreRegression":
        sizes = abs(weight) / abs(weight).sum()
        centred = scores - weight @ scores / weight.sum()
        spread = float(np.sqrt(sizes @ centred**2))
        target = centred / spread
        emphasis = np.sqrt(1 + target**2)
        return cls(target, weight * emphasis, spread=spread, emphasis=emphasis)

    def shares(self, events: Indices) -> Floats:
        weight = self.weight[events] / self.emphasis[events]
        return weight / (weight.sum() if weight.sum() > 0 else abs(weight).sum())

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        return events, LossData(layout.SQUARED, self.target[events], self.shares(events))

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        return precision**2

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        """Fewer than the weights suggest, if the noise is largest where the formula is extreme.

        It is the loss divided by what refitting the formula's slope gains by chance.
        """
        shares, values = self.shares(events), evaluate(nodes, events)
        levers, misses = (values - shares @ values) ** 2, (values - self.target[events]) ** 2
        if not 0 < (noise := shares**2 @ (levers * misses)) < np.inf:
            return len(events)
        return float(np.clip((shares @ levers) * (shares @ misses) / noise, 1, len(events)))

    def guides(self, events: Indices) -> Iterator[Guide]:
        yield Guide(events, self.shares(events))

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        """The kernels' loss of the best line, since a formula is shown without its own."""
        loss, target, shares = super().loss_on(events), self.target[events], self.shares(events)

        def score(values: Floats) -> float:
            with np.errstate(all="ignore"):
                slope, offset = score_line(values, target, shares)
                return loss(slope * values + offset)

        return score

    def sensitivity_on(self, events: Indices) -> Callable[[float], float]:
        """Most of the loss may be noise. The choice weighs a change against the information."""
        variance = self._variance(events)
        return lambda loss: max(loss, 1e-300) / max(variance - loss, 1 / len(events))

    # The search goes by the variance that is left. Users see what is explained, as 1/√I.

    def loss_on(self, events: Indices) -> Callable[[Floats], float]:
        score, variance = self.score_on(events), self._variance(events)
        return lambda values: score(values) - variance

    def final_losses(
        self, trees: list[Nodes], losses: list[float], events: Indices, evaluate: Evaluate
    ) -> list[float]:
        loss = self.loss_on(events)
        return [loss(evaluate(nodes, events)) for nodes in trees]

    def figure(self, loss: float, scale: float = 1.0) -> float:
        return 1 / self.spread / float(np.sqrt(-loss)) if loss < 0 else np.inf

    def progress_figure(self, events: Indices, scale: float) -> Callable[[float], float]:
        variance = self._variance(events)
        return lambda loss: self.figure(loss - variance)

    def _variance(self, events: Indices) -> float:
        return self.score_on(events)(np.zeros(len(events)))
