"""The objectives that the values of an estimator's `loss` stand for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dcsr.kernels import layout
from dcsr.objectives.base import BoundObjective, LossEvents
from dcsr.objectives.classification import Classification
from dcsr.objectives.custom import CustomLoss, EventLoss
from dcsr.objectives.decorrelation import Protected
from dcsr.objectives.objective import Objective, fingerprint
from dcsr.objectives.regression import Regression
from dcsr.objectives.resolution import Resolution
from dcsr.objectives.total_error import TotalError
from dcsr.tables.arrays import Floats

_MOST_SQUARED = 1e150
# Beside values that are so much larger, single precision loses the squares of the others.
_MOST_SPREAD = 1e20


@dataclass(frozen=True)
class _BuiltIn(Objective):
    name: str

    def _description(self, target: Floats, side: Sequence[Floats]) -> str:
        return self.name


@dataclass(frozen=True)
class Distance(_BuiltIn):
    """The mean of |prediction − target| or of its square, divided by the target's if relative."""

    kind: int
    is_relative: bool = False

    def _check_target(self, target: Floats, is_counted: Any, label: str) -> None:
        if self.is_relative and not target[is_counted].all():
            row = np.flatnonzero((target == 0) & is_counted)[0]
            raise ValueError(f"{label} is 0 in row {row}, where a relative loss is undefined")
        if self.name != "squared" or not len(sizes := abs(target[is_counted & (target != 0)])):
            return
        if not 1 / _MOST_SQUARED < (largest := sizes.max()) < _MOST_SQUARED:
            raise ValueError(
                f"{label} is of size {largest:.1g}, which cannot be squared; rescale it"
            )
        typical = np.median(sizes)
        if largest <= _MOST_SPREAD * typical:
            return
        # A law may span any number of decades, but then other values lie between.
        steps = np.diff(np.log(np.sort(np.append(sizes[sizes >= typical], typical))))
        if steps.max() > 0.8 * steps.sum():
            raise ValueError(
                f"{label} reaches {largest:.1g}, over {_MOST_SPREAD:g} times its median of "
                f"{typical:.1g}; remove the outliers, or learn its logarithm"
            )

    def _for_regression(self, events: LossEvents) -> BoundObjective:
        return Regression(
            events.target,
            events.weight,
            events.unit_factor,
            kind=self.kind,
            is_relative=self.is_relative,
        )


@dataclass(frozen=True)
class ResolutionLoss(_BuiltIn):
    """The resolution of a template fit. Its side column, if any, is the `given` variable."""

    hypothesis: float | None = None
    window: float | None = None
    expected_events: float | None = None

    def _for_regression(self, events: LossEvents) -> BoundObjective:
        factor = events.unit_factor
        kind: Callable[..., Resolution] = Resolution
        if events.variations:
            assert self.expected_events is not None
            kind = partial(
                TotalError, variations=events.variations, expected_events=self.expected_events
            )
        return kind(
            events.target,
            events.weight,
            factor,
            hypothesis=None if self.hypothesis is None else self.hypothesis * factor,
            window=None if self.window is None else self.window * factor,
            given=next(iter(events.side), None),
            offset=events.constant,
        )


@dataclass(frozen=True)
class LogLoss(_BuiltIn):
    """The log-loss. Its side column, if any, is the variable to decorrelate from."""

    def _for_classes(self, events: LossEvents, metric: str) -> Classification:
        if not events.side:
            return Classification(events.target, events.weight, metric=metric)
        protected = Protected(events.side[0], events.target, events.weight)
        return Classification(
            events.target, protected.equalised, protected=protected, metric=metric
        )


@dataclass(frozen=True)
class SignificanceLoss(_BuiltIn):
    """The expected significance of a binned fit. It needs yields, so the estimators bind it."""


@dataclass(frozen=True)
class FunctionLoss(Objective):
    """A plain function of the target and the prediction that gives each event's loss."""

    function: Callable[[Floats, Floats], Floats]

    def _description(self, target: Floats, side: Sequence[Floats]) -> str:
        # Stored checkpoints hold the fingerprint of exactly these events.
        truth = np.repeat([target.min(), np.median(target), target.max()], 6)
        guess = truth + np.resize([-2, -0.3, -0.01, 0.02, 0.5, 30], 18) * (np.ptp(target) or 1)
        with np.errstate(all="ignore"):
            return f"the function with the fingerprint {fingerprint(self.function(truth, guess))}"

    def _custom_loss(self, events: LossEvents, for_classes: bool) -> CustomLoss:
        return EventLoss(self.function, events, for_classes, is_plain=True)


REGRESSION_LOSSES = (
    Distance("squared", layout.SQUARED),
    Distance("absolute", layout.ABSOLUTE),
    Distance("relative", layout.ABSOLUTE, is_relative=True),
    Distance("relative_rms", layout.SQUARED, is_relative=True),
    ResolutionLoss("resolution"),
)
CLASSIFICATION_LOSSES = (LogLoss("log_loss"), SignificanceLoss("significance"))


def objective_of(loss: Any, built_in: Sequence[_BuiltIn]) -> Objective:
    """The objective for a name among `built_in`, a function or an `Objective`."""
    if isinstance(loss, Objective):
        return loss
    if isinstance(loss, type) and issubclass(loss, Objective):
        raise ValueError(f"loss must be an instance, such as {loss.__name__}(), and not the class")
    if callable(loss):
        return FunctionLoss(loss)
    named: Mapping[str, Objective] = {each.name: each for each in built_in}
    if not isinstance(loss, str) or loss not in named:
        raise ValueError(f"unknown loss {loss!r}; choose from {', '.join(named)}")
    return named[loss]
