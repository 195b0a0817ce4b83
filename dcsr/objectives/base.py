"""An objective on the events of one fit: what the search minimises, and what it chooses by.

The search knows a loss only through the methods of `BoundObjective`.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from dcsr.formulas.algebra import FRAME_SIZE, Frame, simplified
from dcsr.formulas.trees import Constant, Leaf, Nodes, apply
from dcsr.objectives.scoring import LossData, LossEvaluator, Scorer
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

if TYPE_CHECKING:
    from dcsr.objectives.variations import Variations

Evaluate = Callable[[Nodes, Indices], Floats]


class Guide(NamedTuple):
    """Rows and weights on which fitting the target gives useful first guesses.

    `residuals` may turn the terms' values on those rows into other values to fit, with weights.
    """

    rows: Indices
    weight: Floats
    residuals: Callable[[Floats], tuple[Floats, Floats]] | None = None


@dataclass(frozen=True)
class LossEvents:
    """What an estimator hands to an `Objective`. `side` has the values of its side columns."""

    target: Floats
    weight: Floats
    side: tuple[Floats, ...] = ()
    # From the target's own unit to working units, as from degrees to radians.
    unit_factor: float = 1.0
    # A declared constant in the target's unit, if there is one.
    constant: Leaf | None = None
    variations: "Variations | None" = None

    def first(self, count: int) -> "LossEvents":
        side = tuple(each[:count] for each in self.side)
        return LossEvents(self.target[:count], self.weight[:count], side, self.unit_factor)


@dataclass
class BoundObjective:
    """A loss on numbered events. `scale` is the number that the search divides the target by."""

    target: Floats
    weight: Floats
    unit_factor: float = 1.0

    # Whether the loss sees a formula's scale and offset, which decides how trees are simplified.
    frame: ClassVar[Frame] = "fixed"
    # The nodes at the start of a tree that only the loss needs, and that the user never sees.
    frame_size = 0
    # The nodes that `calibrated` may add.
    reserved_size = 0
    # How many events it takes to tell a promising child from a hopeless one.
    screening_events = 2048
    # On so many, a step that promises less than this share of the loss would only fit noise.
    screening_tolerance = 3e-4
    # A formula this close to the best on validation events is as good.
    tolerance = 0.003
    # So is one within this many standard errors of it.
    standard_errors = 0.7
    # In units of χ², what each further node of the best formula gains there by chance.
    luck_per_node = 0.3
    # How much the training loss, less its optimism, counts in the choice beside validation.
    training_weight = 0.0

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        """The kernels' form of the loss, and the event behind each of its rows."""
        raise NotImplementedError

    def rows_of(self, events: Indices) -> Indices:
        """The rows of the vocabulary's columns on which the loss needs a formula's values."""
        return events

    def breakdown_on(self, events: Indices) -> Callable[[Floats], dict[str, float]] | None:
        """Further figures of a formula for the front, such as its error from each source."""
        return None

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
        return lambda loss: abs(loss) / effective_events

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        """How many events of equal weight would fix the constants of this good fit as well.

        It is Σwℓ/Σw²ℓ for weights w that sum to 1 and losses ℓ. For Monte Carlo weights that is
        the usual (Σw)²/Σw², and for weights of 1/σ² it is the number of rows.
        """
        shares = self.shares(events)
        if np.ptp(shares) == 0:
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

    def exact_loss(self, events: Indices, precision: float) -> float:
        """The loss below which the choice counts formulas as exact, and so as equally good."""
        return 0.0

    def optimism(self, chi2: float, nodes: Nodes, events: int) -> float:
        """The χ² that a formula gains by chance on so many events, given that on very many."""
        return chi2

    def guides(self, events: Indices) -> Iterator[Guide]:
        """The fits that give first guesses."""
        return iter(())

    def guide_for_steps(self, events: Indices) -> Guide | None:
        """A fit whose best function of any shape is also the best formula, if there is one."""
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
        return nodes[self.frame_size :]

    def framed(self, nodes: Nodes, can_multiply: bool) -> Nodes:
        """A tree with the overall scale and offset that the loss needs, as constants to fit."""
        return nodes

    def simplified(self, nodes: Nodes, non_negative: Container[Leaf]) -> Nodes | None:
        return simplified(nodes, non_negative, self.frame)

    def root_dimension(self, target: Dimension | None) -> Dimension | None:
        """The dimension of the trees that the loss takes, given that of the formula."""
        return target

    def seen_by_loss(self, fitted: Nodes, calibrated: Nodes) -> Nodes:
        """Which of a finished formula's two trees the validation loss is that of."""
        return calibrated

    def scorer_class(self) -> type[Scorer]:
        return Scorer

    def allows_sketches(self) -> bool:
        """Whether a least-squares fit to the target is a good start for this loss."""
        return False

    def screens_in_stages(self) -> bool:
        """Whether one block of events shows up a bad child, and a few blocks fix its constants."""
        return False

    def splits_heavy_events(self) -> bool:
        """Whether the loss stays the same when an event is split into lighter copies."""
        return True

    def guesses_with_constants(self) -> bool:
        """Whether first guesses may use the declared constants."""
        return True

    def polishes_on_all_events(self) -> bool:
        """Whether the chosen formula's constants are fitted on the validation events too."""
        return False

    def aims_at_zero(self) -> bool:
        """Whether the best formula is the number 0."""
        return False

    def is_portable(self) -> bool:
        """Whether a copy in another process gives the same losses."""
        return True

    def shares(self, events: Indices) -> Floats:
        weight = self.weight[events]
        return weight / (weight.sum() if weight.sum() > 0 else abs(weight).sum())


class FittedLine(BoundObjective):
    """A loss of a straight line in the formula, whose slope and offset the user never sees."""

    frame = "fitted"
    frame_size = FRAME_SIZE
    reserved_size = -FRAME_SIZE

    def framed(self, nodes: Nodes, can_multiply: bool) -> Nodes:
        if nodes[0].token is ops.ADD and isinstance(nodes[1], Constant) and has_factor(nodes[2:4]):
            return nodes
        scaled = apply(ops.MUL, [Constant(1.0, nodes[0].ret ** -1)], nodes)
        return apply(ops.ADD, [Constant(0.0)], scaled)

    def root_dimension(self, target: Dimension | None) -> Dimension:
        return DIMENSIONLESS

    def seen_by_loss(self, fitted: Nodes, calibrated: Nodes) -> Nodes:
        return fitted


class HistogramObjective(BoundObjective):
    """A loss on a histogram of the formula, which no change of its scale or offset affects."""

    frame = "free"

    def noise_on(self, events: Indices, effective_events: float) -> Callable[[float], float]:
        _, data = self.loss_data(events)
        gain = np.sum((data.weight * data.target) ** 2) / (abs(data.weight.sum()) or 1)
        return lambda loss: float(gain)

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        return len(events)

    def splits_heavy_events(self) -> bool:
        # The loss subtracts each event's own noise, which copies would hide.
        return False

    def guesses_with_constants(self) -> bool:
        # Given a scale, a fit guesses the middle of the range, which measures nothing.
        return False


def has_factor(nodes: Nodes) -> bool:
    """Whether a tree is a constant times something."""
    return nodes[0].token is ops.MUL and isinstance(nodes[1], Constant)


def centred(values: Floats, weight: Floats, group: Indices) -> Floats:
    totals = np.bincount(group, weight)
    means = np.bincount(group, weight * values) / np.where(totals > 0, totals, np.inf)
    return values - means[group]
