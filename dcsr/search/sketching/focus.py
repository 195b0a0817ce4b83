"""The few hundred events that sketches are fitted on, and what they aim at there."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from random import Random
from typing import NamedTuple

import numpy as np

from dcsr.formulas.trees import Nodes, on_leaves
from dcsr.kernels.layout import BLOCK
from dcsr.search.problem import Problem
from dcsr.search.sketching.groups import Groups
from dcsr.tables.arrays import Floats

_SMOOTHING_EVENTS = 16_384
_NEIGHBOURED_EVENTS = 2048
# Below this correlation between the residuals of neighbouring events, they are mostly noise.
_LEAST_STRUCTURE = 0.3
_EVENTS_PER_FEATURE = 40
# Weights nearly cancel where their net share is below this fraction of the whole sample's.
_LEAST_NET_SHARE = 0.25


class Focus(NamedTuple):
    """`first` is where the events begin among the rows that the problem scores."""

    first: int
    target: list[float]
    weight: list[float]


def new_focus(problem: Problem, groups: Groups, best: Nodes | None, rng: Random) -> Focus:
    """`best` is the most accurate tree so far."""
    objective, events = problem.scored.objective, problem.scored.events[:_SMOOTHING_EVENTS]
    guide = next(objective.guides(events), None)
    assert guide is not None
    target, weight = objective.target[events] / problem.scale, guide[1]
    is_noisy = False
    if best is not None and problem.tuning.smooths_target and len(events) > BLOCK:
        columns = problem.scaled_columns(events)
        coordinates: Floats = np.array(
            groups.columns(columns)[1:] or [np.arange(len(events), dtype=float)]
        )
        coordinates /= np.maximum(coordinates.std(axis=1, keepdims=True), 1e-30)
        prediction = on_leaves(best, columns, len(events))
        # At the edge of its domain, a tree can be finite in float32 alone.
        if np.isfinite(prediction).all():
            is_noisy = _is_noise(target - prediction, coordinates)
        if is_noisy:
            # The signs of the weights have done their work once the target is smooth.
            target, weight = _smoothed(target, weight, prediction, coordinates), abs(weight)
    if not is_noisy and rng.random() < 0.7:
        # Where the target spans decades, its small values show its form as well as its large.
        sizes = target**2 * abs(weight) / abs(weight).mean()
        weight = weight / (sizes + (np.median(sizes) or 1.0))
    first = rng.randint(0, max(len(events) - BLOCK, 0))
    target, weight = target[first : first + BLOCK], weight[first : first + BLOCK]
    # Losses are then shares of the target's mean square.
    return Focus(first, target.tolist(), (weight / (abs(weight) @ target**2 or 1.0)).tolist())


def _is_noise(residuals: Floats, coordinates: Floats) -> bool:
    # Importing it takes a tenth of a worker's start.
    from scipy.spatial import KDTree

    points, signs = coordinates.T[:_NEIGHBOURED_EVENTS], np.sign(residuals[:_NEIGHBOURED_EVENTS])
    pairs = KDTree(points).query(points, 2, eps=0.5)[1]
    return bool(np.mean(signs[pairs].prod(axis=1)) < _LEAST_STRUCTURE)


def _smoothed(target: Floats, weight: Floats, prediction: Floats, coordinates: Floats) -> Floats:
    """The prediction, corrected by a polynomial: a few events then carry what many have shown."""
    rows: Sequence[Floats] = [np.ones(len(target)), *coordinates]
    features = [*rows, *(prediction * a * b for a, b in combinations_with_replacement(rows, 2))]
    design = np.array(features[: len(target) // _EVENTS_PER_FEATURE]).T
    return prediction + design @ _least_squares(design, target - prediction, weight)


def _least_squares(design: Floats, target: Floats, weight: Floats) -> Floats:
    """The coefficients under signed weights, and 0 in directions where those nearly cancel."""
    root, sign = np.sqrt(abs(weight)), np.sign(weight)
    design, target = design * root[:, None], target * root
    if (sign < 0).any():
        basis = np.linalg.qr(design)[0]
        net, directions = np.linalg.eigh(basis.T * sign @ basis)
        is_kept = net > _LEAST_NET_SHARE * abs(weight.sum()) / abs(weight).sum()
        basis = basis @ directions[:, is_kept]
        target = basis @ (basis.T @ (sign * target) / net[is_kept])
    return np.linalg.lstsq(design, target)[0]
