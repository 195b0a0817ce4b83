"""A user's loss as a C function that the kernels can call."""

import ctypes
import pickle
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cloudpickle
import numpy as np

from dcsr.kernels import layout
from dcsr.objectives.base import BoundObjective, Evaluate, LossEvents
from dcsr.objectives.direct_search import DirectSearchScorer
from dcsr.objectives.scoring import Callback, LossData, Scorer
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.spectra import effective_events

_C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_int64] * 5)
_CHECKED_EVENTS = 2048
# A classifier's loss is taken at these log-odds where that of a perfect prediction is needed.
_CERTAIN = 30.0
_NOT_ONE_NUMBER = "total_loss must return one number, and not an array"


class CustomLoss:
    """A user's function, which is rebuilt from `arguments` in a worker process.

    The search judges every difference as a share of the loss, and a likelihood has an arbitrary
    constant that would distort those shares. So if a regression's loss is least for a perfect
    prediction but not zero there, it `has_baseline`, and the kernels get only what a miss adds.
    """

    is_per_event = True
    has_baseline = False

    def __init__(self, function: Callable[..., Any], for_classes: bool, *arguments: Any) -> None:
        self.function, self.for_classes, self._arguments = function, for_classes, arguments

    def callback(self, data: LossData, goal: layout.Goal) -> Callback:
        """The loss on these events. `goal` has them as the kernels do, padded and rounded."""
        raise NotImplementedError

    def baseline(self, target: Floats, weight: Floats, side: Sequence[Floats]) -> float:
        """The loss of a perfect prediction, for a target in its own unit."""
        raise NotImplementedError

    def is_portable(self) -> bool:
        try:
            pickle.dumps(self)
        except Exception:
            return False
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        # Unlike pickle, cloudpickle can send what is defined in a script or a notebook.
        return _rebuilt, (type(self), cloudpickle.dumps(self._arguments))


def _rebuilt(kind: Callable[..., CustomLoss], arguments: bytes) -> CustomLoss:
    with warnings.catch_warnings(action="ignore"):
        return kind(*pickle.loads(arguments))


class EventLoss(CustomLoss):
    """A loss for each event, compiled if possible. `is_plain` means that it is no `Objective`'s."""

    def __init__(
        self,
        function: Callable[..., Any],
        events: LossEvents,
        for_classes: bool = False,
        is_plain: bool = False,
    ) -> None:
        # Importing it loads machine code, which a search with a built-in loss can do without.
        from dcsr.objectives.compilation import NotCompiled, compiled

        events = events.first(_CHECKED_EVENTS)
        super().__init__(function, for_classes, function, events, for_classes, is_plain)
        self._is_plain, self.compiled = is_plain, None
        target = events.target / events.unit_factor
        guess = target + (np.std(target) or 1) * np.resize([-1.1, 0.3, 0.02], len(target))
        arguments = np.array([target, guess, *events.side])
        with np.errstate(all="ignore"):
            expected = function(*arguments.copy())
        if np.shape(expected) != target.shape:
            raise ValueError("a loss function must return one value for each event")
        if not for_classes:
            least = self._perfect(target, events.side)
            self.has_baseline = _is_baseline(
                least, target, lambda it: _called(function, target, it, *events.side)
            )
        try:
            self.compiled = compiled(function, arguments, expected)
        except NotCompiled as reason:
            if not is_plain:
                warnings.warn(
                    f"{function.__qualname__} runs in Python, which is slower, because numba "
                    f"cannot compile it: {reason}",
                    stacklevel=2,
                )

    def baseline(self, target: Floats, weight: Floats, side: Sequence[Floats]) -> float:
        return float(weight @ self._perfect(target, side))

    def _perfect(self, target: Floats, side: Sequence[Floats]) -> Floats:
        """Each event's loss for a perfect prediction, or 0 where that is undefined, as 0·log 0."""
        hit = _CERTAIN * (2 * target - 1) if self.for_classes else target
        return np.nan_to_num(_called(self.function, target, hit, *side), posinf=0, neginf=0)

    def is_portable(self) -> bool:
        """A plain function that was not compiled may keep state, so it stays in this process."""
        return (self.compiled is not None or not self._is_plain) and super().is_portable()

    def callback(self, data: LossData, goal: layout.Goal) -> Callback:
        from dcsr.objectives import event_loss

        length = len(goal.weight)
        origin = np.resize(np.zeros(1) if data.origin is None else data.origin, length)
        target = goal.target + origin
        side = [np.resize(each, length) for each in data.side]
        table = np.array([target, origin, goal.weight, origin, target * data.factor, *side])
        columns = table[event_loss.COLUMNS :]
        if goal.is_signed or self.has_baseline:
            table[event_loss.LEAST] = self._perfect(columns[0], list(columns[1:]))
        failures: list[BaseException] = []

        def interpreted(_: int, __: int, start: int, count: int, address: int) -> float:
            prediction, losses = _array_at(address, (2, count), np.float64)
            target, *side = columns[:, start : start + count].copy()
            try:
                with np.errstate(all="ignore"):
                    losses[:] = self.function(target, prediction.copy(), *side)
            except BaseException as error:
                failures.append(error)
                return 1.0
            return 0.0

        in_python = _C_FUNCTION(interpreted)
        context = event_loss.context(
            table,
            data.factor,
            compiled=self.compiled.address if self.compiled else 0,
            interpreted=_address(in_python),
            itemsize=goal.weight.itemsize,
            is_signed=goal.is_signed,
            is_from_least=self.has_baseline,
            for_classes=self.for_classes,
            uses_curvature=self.for_classes or not self._is_plain,
        )
        kept = table, context, in_python, self
        return Callback(_address(event_loss.assess.ctypes), context.ctypes.data, failures, kept)


class TotalLoss(CustomLoss):
    """One loss for all events together. It runs in Python, and has no slopes."""

    is_per_event = False

    def __init__(self, function: Callable[..., Any], events: LossEvents, for_classes: bool) -> None:
        events = events.first(_CHECKED_EVENTS)
        super().__init__(function, for_classes, function, events, for_classes)
        if not for_classes:
            target, rest = (
                events.target / events.unit_factor,
                (_shares(events.weight), *events.side),
            )
            least = self.baseline(target, events.weight, events.side)
            self.has_baseline = _is_baseline(
                least, target, lambda it: _called(function, target, it, *rest)
            )

    def baseline(self, target: Floats, weight: Floats, side: Sequence[Floats]) -> float:
        least = _called(self.function, target, target, _shares(weight), *side)
        if np.ndim(least):
            raise ValueError(_NOT_ONE_NUMBER)
        return float(least) if np.isfinite(least) else 0.0

    def callback(self, data: LossData, goal: layout.Goal) -> Callback:
        origin = np.zeros(len(data.target)) if data.origin is None else data.origin
        columns = np.array([(data.target + origin) * data.factor, data.weight, *data.side])
        failures: list[BaseException] = []

        @cache
        def baseline(start: int, count: int) -> float:
            target, weight, *side = columns[:, start : start + count]
            return self.baseline(target, weight, side) if self.has_baseline else 0.0

        def assess(_: int, address: int, start: int, count: int, with_slopes: int) -> float:
            work = _array_at(address, (layout.MODES, count), goal.weight.dtype)
            # The kernels then add nothing for signed weights, and take no step of their own.
            work[layout.SLOPE :] = 0
            # The slices leave out the padding that follows the last event.
            target, weight, *side = columns[:, start : start + count].copy()
            prediction = work[layout.PREDICTION, : len(target)] + origin[start : start + count]
            if not np.isfinite(prediction).all():
                return np.inf
            try:
                with np.errstate(all="ignore"):
                    loss = self.function(target, prediction * data.factor, _shares(weight), *side)
                if np.ndim(loss):
                    raise ValueError(_NOT_ONE_NUMBER)
                return float(loss) - baseline(start, count)
            except BaseException as error:
                failures.append(error)
                return np.inf

        function = _C_FUNCTION(assess)
        return Callback(_address(function), 0, failures, function)


@dataclass(kw_only=True)
class CustomObjective(BoundObjective):
    """What changes in a regression or a classification when its loss is the user's."""

    custom: CustomLoss
    side: tuple[Floats, ...] = ()

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        _, data = super().loss_data(events, scale)
        side = tuple(each[events] for each in self.side)
        return events, replace(data, callback=self.custom.callback, side=side)

    def figure(self, loss: float, scale: float = 1.0) -> float:
        return loss

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        return -np.inf

    def effective_events(self, events: Indices, nodes: Any, evaluate: Evaluate) -> float:
        if self.custom.is_per_event:
            return super().effective_events(events, nodes, evaluate)
        return max(effective_events(self.weight[events]), 1)

    def scorer_class(self) -> type[Scorer]:
        return Scorer if self.custom.is_per_event else DirectSearchScorer

    def screens_in_stages(self) -> bool:
        return self.custom.is_per_event and super().screens_in_stages()

    def splits_heavy_events(self) -> bool:
        return self.custom.is_per_event

    def is_portable(self) -> bool:
        return self.custom.is_portable()


def _is_baseline(least: Any, target: Floats, loss_at: Callable[[Floats], Any]) -> bool:
    """Whether `least` is not zero, and no prediction near the target or far from it does better."""
    if not np.any(least):
        return False
    shifts = (np.std(target) or 1) * np.array([-1, -1e-2, -1e-4, 1e-4, 1e-2, 1])
    lowest = np.fmin.reduce([loss_at(target + shift) for shift in shifts])
    is_lower = lowest < least - 1e-9 * (abs(least) + np.mean(np.abs(least)))
    # A likelihood of no counts falls further for a negative prediction, unless it is cut off.
    return not np.any(is_lower & ((target != 0) if np.ndim(least) else True))


def _called(function: Callable[..., Any], *arrays: Floats) -> Any:
    """A user's function gets copies, which it may overwrite."""
    with np.errstate(all="ignore"):
        return function(*(np.array(each) for each in arrays))


def _shares(weight: Floats) -> Floats:
    return weight / (weight.sum() if weight.sum() > 0 else abs(weight).sum() or 1)


def _array_at(address: int, shape: tuple[int, int], precision: Any) -> Floats:
    size = shape[0] * shape[1] * np.dtype(precision).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), precision).reshape(shape)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
