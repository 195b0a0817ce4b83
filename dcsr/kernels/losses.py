"""The losses, each with the slope and curvature at every event that fitting needs.

The Gauss–Newton Hessian of a tree with Jacobian J is Jᵀ·diag(curvature)·J + sign·(MJ)ᵀ(MJ), where
the few rows of M, the modes, carry what a loss has that is not a sum over events.
"""

from typing import Any

import numpy as np

from dcsr.kernels import elementary, flatness
from dcsr.kernels.compiling import call_address, helper, inlined, loss_part, pointer, summing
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
    Goal,
)
from dcsr.kernels.signed import bounded_mean

# The absolute loss is fitted as a Huber loss that is rounded within this share of the mean error.
_ROUNDED_SHARE = 0.3
# The places in `Goal.parts`.
_PROFILE, _BOUNDED_MEAN, _PENALTY = range(3)


@helper
def mode_count(goal: Any) -> int:
    return PROFILE_MODES * _is_histogram(goal) + goal.sources + flatness.mode_count(goal.basis)


@helper
def mode_sign(goal: Any, mode: int) -> float:
    return -1.0 if _is_histogram(goal) and mode < PROFILE_MODES else 1.0


@helper
def assess(goal: Any, start: int, work: Any, with_slopes: bool) -> float:
    """The loss of `work[PREDICTION]` as predictions for the events from `start` on."""
    arguments = (goal, np.int64(start), work, np.int64(with_slopes))
    if is_distance(goal):
        loss = distance(goal, start, work, with_slopes)
    elif goal.kind == LOGISTIC:
        loss = _logistic(_from(goal.target, start), _from(goal.weight, start), work)
    elif goal.kind == PROFILE:
        loss = call_address(goal.parts[_PROFILE], arguments)
    else:
        place = (np.int64(work.ctypes.data), np.int64(start), np.int64(work.shape[1]))
        loss = call_address(goal.callback, (goal.context, *place, np.int64(with_slopes)))
    if goal.is_signed and not _is_histogram(goal):
        bounded = call_address(goal.parts[_BOUNDED_MEAN], arguments)
        loss = loss + bounded if goal.kind == CALLBACK else bounded
    if len(goal.basis) and np.isfinite(loss):
        loss += call_address(goal.parts[_PENALTY], arguments)
    return loss if np.isfinite(loss) else np.inf


def with_parts(goal: Goal) -> Goal:
    """The goal with the addresses of the parts that `assess` calls for it, compiled if need be."""
    examples = goal, 0, goal.weight[None], 0
    needs = (
        (_profile, goal.kind == PROFILE),
        (_bounded_mean, goal.is_signed),
        (_penalty, len(goal.basis) > 0),
    )
    return goal._replace(parts=tuple(part(*examples) if is_used else 0 for part, is_used in needs))


@loss_part
def _profile(goal: Any, start: int, work: Any, with_slopes: int) -> float:
    target, weight, group = _from(goal.target, start), _from(goal.weight, start), goal.group[start:]
    return profile(target, weight, group, goal.groups, goal.per_factor, work, with_slopes != 0)


@loss_part
def _bounded_mean(goal: Any, start: int, work: Any, with_slopes: int) -> float:
    if is_distance(goal):
        _event_distances(goal.kind, _from(goal.target, start), work)
    return bounded_mean(_from(goal.weight, start), work, with_slopes != 0)


@loss_part
def _penalty(goal: Any, start: int, work: Any, with_slopes: int) -> float:
    ends = flatness.BOTH_TAILS if _is_histogram(goal) else flatness.UPPER_TAIL
    return flatness.penalty(goal.basis, start, ends, work, with_slopes != 0)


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
