"""The losses, each with the slope and curvature at every event that fitting needs.

The Gauss–Newton Hessian of a tree with Jacobian J is Jᵀ·diag(curvature)·J + sign·(MJ)ᵀ(MJ), where
the few rows of M, the modes, carry what a loss has that is not a sum over events.
"""

from typing import Any

import numpy as np

from dcsr.kernels import elementary, flatness
from dcsr.kernels.compiling import allocating, call_address, helper, inlined, pointer, summing
from dcsr.kernels.histograms import PROFILE_MODES, profile
from dcsr.kernels.layout import (
    ABSOLUTE,
    CALLBACK,
    CURVATURE,
    EVENT_LOSS,
    LOGISTIC,
    PREDICTION,
    PROFILE,
    SLOPE,
    SPARE,
    SQUARED,
    VARIED,
)
from dcsr.kernels.signed import bounded_mean

# The absolute loss is fitted as a Huber loss that is rounded within this share of the mean error.
_ROUNDED_SHARE = 0.3


@helper
def mode_count(goal: Any) -> int:
    return PROFILE_MODES * _is_histogram(goal) + goal.sources + flatness.mode_count(goal.basis)


@helper
def mode_sign(goal: Any, mode: int) -> float:
    return -1.0 if _is_histogram(goal) and mode < PROFILE_MODES else 1.0


@allocating
def assess(goal: Any, start: int, work: Any, with_slopes: bool) -> float:
    """The loss of `work[PREDICTION]` as predictions for the events from `start` on."""
    target, weight = _from(goal.target, start), _from(goal.weight, start)
    if is_distance(goal):
        loss = distance(goal, start, work, with_slopes)
        if goal.is_signed:
            _event_distances(goal.kind, target, work)
            loss = bounded_mean(weight, work, with_slopes)
    elif goal.kind == LOGISTIC:
        loss = _logistic(target, weight, work)
        if goal.is_signed:
            loss = bounded_mean(weight, work, with_slopes)
    elif goal.kind in (CALLBACK, VARIED):
        place = (np.int64(work.ctypes.data), np.int64(start), np.int64(work.shape[1]))
        loss = call_address(goal.callback, (goal.context, *place, np.int64(with_slopes)))
        if goal.is_signed and goal.kind == CALLBACK:
            loss += bounded_mean(weight, work, with_slopes)
    else:
        loss = profile(
            target, weight, goal.group[start:], goal.groups, goal.per_factor, work, with_slopes
        )
    if len(goal.basis) and np.isfinite(loss):
        ends = flatness.BOTH_TAILS if _is_histogram(goal) else flatness.UPPER_TAIL
        loss += flatness.penalty(goal.basis, start, ends, work, with_slopes)
    return loss if np.isfinite(loss) else np.inf


@inlined
def _from(values: Any, start: int) -> Any:
    return pointer(np.int64(values.ctypes.data) + start * values.itemsize, values)


@inlined
def _is_histogram(goal: Any) -> bool:
    return goal.kind in (PROFILE, VARIED)


@inlined
def is_distance(goal: Any) -> bool:
    return goal.kind in (SQUARED, ABSOLUTE)


@inlined
def distance(goal: Any, start: int, work: Any, with_slopes: bool) -> float:
    """`assess` for the losses that sum a distance to the target, cheap enough for each block."""
    target, weight = _from(goal.target, start), _from(goal.weight, start)
    if goal.kind == SQUARED:
        return _squared(target, weight, work, with_slopes)
    return _absolute(target, weight, work, with_slopes)


@summing
def _event_distances(kind: int, target: Any, work: Any) -> None:
    prediction, each = work[PREDICTION], work[EVENT_LOSS]
    for j in range(len(prediction)):
        size = abs(prediction[j] - target[j])
        each[j] = size * size if kind == SQUARED else size


@summing
def _squared(target: Any, weight: Any, work: Any, with_slopes: bool) -> float:
    prediction, slope, curvature = work[PREDICTION], work[SLOPE], work[CURVATURE]
    total = work.dtype.type(0)
    for j in range(len(prediction)):
        residual = prediction[j] - target[j]
        total += weight[j] * residual * residual
    if with_slopes:
        for j in range(len(prediction)):
            curvature[j] = weight[j] + weight[j]
            slope[j] = curvature[j] * (prediction[j] - target[j])
    return total


@summing
def _absolute(target: Any, weight: Any, work: Any, with_slopes: bool) -> float:
    prediction, slope, curvature = work[PREDICTION], work[SLOPE], work[CURVATURE]
    total = total_weight = work.dtype.type(0)
    for j in range(len(prediction)):
        total += weight[j] * abs(prediction[j] - target[j])
        total_weight += weight[j]
    if with_slopes:
        floor = work.dtype.type(_ROUNDED_SHARE * abs(total / total_weight))
        for j in range(len(prediction)):
            residual = prediction[j] - target[j]
            curvature[j] = weight[j] / (abs(residual) if abs(residual) > floor else floor)
            slope[j] = curvature[j] * residual
    return total


@summing
def _logistic(target: Any, weight: Any, work: Any) -> float:
    prediction, slope, curvature = work[PREDICTION], work[SLOPE], work[CURVATURE]
    probability, each = work[SPARE], work[EVENT_LOSS]
    one, total = work.dtype.type(1), work.dtype.type(0)
    for j in range(len(prediction)):
        logit = prediction[j]
        odds = elementary.exp(-abs(logit))
        likelier = one / (one + odds)
        probability[j] = likelier if logit > 0 else odds * likelier
        positive_part = logit if logit > 0 else np.float32(0)
        each[j] = positive_part - target[j] * logit - elementary.log(likelier)
        total += weight[j] * each[j]
    for j in range(len(prediction)):
        slope[j] = weight[j] * (probability[j] - target[j])
        # The floor keeps a step finite where the model is sure of itself and wrong.
        curvature[j] = weight[j] * (probability[j] * (one - probability[j]) + np.float32(1e-3))
    return total
