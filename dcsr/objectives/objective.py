"""`Objective`, the base class of every loss that an estimator takes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from dcsr.objectives.base import BoundObjective, LossEvents
from dcsr.objectives.classification import Classification, CustomClassification
from dcsr.objectives.custom import CustomLoss, EventLoss, TotalLoss
from dcsr.objectives.regression import CustomRegression
from dcsr.tables.arrays import Floats

_FINGERPRINT_EVENTS = 256


class Objective:
    """A loss of your own. Subclass it, and pass an instance as an estimator's `loss`.

    Define `event_loss` if the loss is a weighted mean over events, and otherwise `total_loss`.
    Neither may change the object or draw random numbers, since worker processes use copies of it.

    Attributes
    ----------
    columns : sequence of str, or mapping
        The side columns of the table that the loss reads. They are passed as further arguments,
        in this order, and no formula uses them. A mapping gives the unit to convert each to.

    Examples
    --------
    >>> class ChiSquare(Objective):
    ...     columns = ["sigma"]
    ...
    ...     def event_loss(self, target, prediction, sigma):
    ...         return ((prediction - target) / sigma) ** 2
    """

    columns: Sequence[str] | Mapping[str, str] = ()

    def event_loss(self, target: Any, prediction: Any, *columns: Any, **_: Any) -> Floats:
        """The loss of each event, of which the search minimises the weighted mean.

        It is compiled with numba if it can be.

        Parameters
        ----------
        target : array
            The target in its own unit. For a classifier, 1 for signal and 0 for background.
        prediction : array
            The formula's values in the same unit. For a classifier, the log-odds of signal.
        *columns : array
            The values of each side column.
        """
        raise NotImplementedError

    def total_loss(self, target: Any, prediction: Any, *arrays: Any, **_: Any) -> float:
        """One loss for many events together, which may be any random subset of the table.

        Parameters
        ----------
        target, prediction : array
            As for `event_loss`.
        *arrays : array
            The events' weights, which sum to 1, and then the values of each side column.
        """
        raise NotImplementedError

    # The estimators call the methods below, and the built-in losses override them.

    def _side_units(self) -> dict[str, str | None]:
        """The side columns, each with the unit that it is wanted in, if any."""
        if isinstance(self.columns, Mapping):
            return dict(self.columns)
        return dict.fromkeys([self.columns] if isinstance(self.columns, str) else self.columns)

    def _check_target(self, target: Floats, is_counted: Any, label: str) -> None:
        """Refuse a target on which the loss is undefined."""

    def _for_regression(self, events: LossEvents) -> BoundObjective:
        custom = self._custom_loss(events, for_classes=False)
        return CustomRegression(
            events.target, events.weight, events.unit_factor, custom=custom, side=events.side
        )

    def _for_classes(self, events: LossEvents, metric: str) -> Classification:
        custom = self._custom_loss(events, for_classes=True)
        return CustomClassification(
            events.target, events.weight, metric=metric, custom=custom, side=events.side
        )

    def _description(self, target: Floats, side: Sequence[Floats]) -> str:
        """What a checkpoint knows the loss by, whatever the order of the events.

        Its name and its code may stay the same when its meaning changes, so the description
        includes a fingerprint of what it computes on events made up from the columns' quantiles.
        """
        rng, count = np.random.RandomState(0), _FINGERPRINT_EVENTS
        truth, *columns = (
            np.quantile(each, rng.rand(count), method="nearest") for each in (target, *side)
        )
        guess = truth + (np.ptp(target) or 1) * rng.randn(count) * 10 ** rng.uniform(-3, 1, count)
        method, is_total = self._method()
        with np.errstate(all="ignore"):
            weights = [np.full(count, 1 / count)] * is_total
            mark = fingerprint(method(truth, guess, *weights, *columns))
        settings = ", ".join(
            f"{name}={value!r}"
            for name, value in sorted(vars(self).items())
            if isinstance(value, int | float | str)
        )
        return f"{type(self).__name__}({settings}) with the fingerprint {mark}"

    def _custom_loss(self, events: LossEvents, for_classes: bool) -> CustomLoss:
        method, is_total = self._method()
        return (TotalLoss if is_total else EventLoss)(method, events, for_classes)

    def _method(self) -> tuple[Callable[..., Any], bool]:
        """The method that the subclass defines, and whether that is `total_loss`."""
        kind = type(self)
        is_total = kind.total_loss is not Objective.total_loss
        if is_total == (kind.event_loss is not Objective.event_loss):
            raise ValueError(f"{kind.__name__} must define one of event_loss and total_loss")
        method: Callable[..., Any] = self.total_loss if is_total else self.event_loss
        names = ["target", "prediction", *["weight"] * is_total, *self._side_units()]
        try:
            inspect.signature(method).bind(*names)
        except TypeError:
            raise ValueError(
                f"{kind.__name__}.{method.__name__} must take the arguments (self, "
                f"{', '.join(names)}), since its columns are {list(self._side_units())}"
            ) from None
        return method, is_total


def fingerprint(losses: Any) -> str:
    """Single precision keeps the last digits, which differ between machines, out of it."""
    return f"{crc32(np.asarray(losses, dtype=np.float32).tobytes()):08x}"
