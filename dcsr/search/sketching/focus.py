"""The few hundred events that sketches are fitted on, and what they aim at there."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from random import Random
from typing import NamedTuple

import numpy as np

from dcsr.formulas.trees import Nodes, on_leaves
from dcsr.kernels.layout import BLOCK
from dcsr.search.problem import Problem
from dcsr.search.sketching.folding import MOST_SIGNED, mirrored
from dcsr.search.sketching.groups import MOST_GROUPS, Groups
from dcsr.tables.arrays import Floats

_SMOOTHING_EVENTS = 16_384
_NEIGHBOURED_EVENTS = 2048
# Below this correlation between the residuals of neighbouring events, they are mostly noise.
_LEAST_STRUCTURE = 0.3
_EVENTS_PER_FEATURE = 40
# Weights nearly cancel where their net share is below this fraction of the whole sample's.
_LEAST_NET_SHARE = 0.25
# How often each way of looking at events without noise is taken, where it is possible.
_MIRRORED_SHARE, _LOGARITHMIC_SHARE, _RELATIVE_SHARE = 0.7, 0.5, 0.75


class Focus(NamedTuple):
    """`rows` are the events' places among those that the problem scores.

    `target` is in multiples of `unit`, and sketches aim at its logarithm if it `is_logarithmic`.
    If it `is_mirrored`, the inputs stand for their sizes, and those numbered in `negative` are
    mostly negative.
    """

    rows: list[int]
    target: list[float]
    weight: list[float]
    unit: float = 1.0
    is_noisy: bool = False
    is_logarithmic: bool = False
    is_mirrored: bool = False
    negative: Sequence[int] = ()


def new_focus(
    problem: Problem, groups: Groups, best: Nodes | None, rng: Random, is_first: bool = False
) -> Focus:
    """`best` is the most accurate tree so far. The first focus is of the likeliest kind."""
    objective, events = problem.scored.objective, problem.scored.events[:_SMOOTHING_EVENTS]
    guide = next(objective.guides(events), None)
    assert guide is not None
    target, weight = objective.target[events] / problem.scale, guide[1]
    columns = problem.scaled_columns(events)
    inputs = np.array([columns[leaf] for leaf in groups.leaves])
    needs_mirror = any(columns[leaf].min() <= 0 for leaf in groups.positive)
    is_noisy = False
    if best is not None and problem.tuning.smooths_target and len(events) > BLOCK:
        coordinates: Floats = np.array(
            inputs
            if needs_mirror
            else groups.columns(columns)[1:] or [np.arange(len(events), dtype=float)],
            dtype=float,
        )
        coordinates /= np.maximum(coordinates.std(axis=1, keepdims=True), 1e-30)
        prediction = on_leaves(best, columns, len(events))
        # At the edge of its domain, a tree can be finite in float32 alone.
        if np.isfinite(prediction).all():
            is_noisy = _is_noise(target - prediction, coordinates)
        if is_noisy:
            # The signs of the weights have done their work once the target is smooth.
            target, weight = _smoothed(target, weight, prediction, coordinates), abs(weight)

    def is_drawn(share: float) -> bool:
        return not is_noisy and (is_first or rng.random() < share)

    focus = Focus([], [], [], is_noisy=is_noisy)
    rows = np.roll(np.arange(len(events)), -rng.randrange(len(events)))
    rows = rows[weight[rows] != 0]
    target = target[rows]
    if needs_mirror or (_can_mirror(problem, groups, inputs) and is_drawn(_MIRRORED_SHARE)):
        is_negative = np.mean(inputs < 0, axis=1) > 0.75
        inputs[is_negative] *= -1
        # An input that is always 0 stays out of the monomials.
        inputs = inputs[inputs.any(axis=1)]
        is_usable = inputs[:, rows].all(axis=0)
        rows, target = rows[is_usable], target[is_usable]
        if (inputs < 0).any(axis=1).sum() <= MOST_SIGNED:
            kept, target = mirrored(inputs[:, rows], target, rng)
            rows = rows[kept]
        focus = focus._replace(is_mirrored=True, negative=np.flatnonzero(is_negative).tolist())
    rows, target = rows[:BLOCK], target[:BLOCK]

    is_zero = target == 0
    has_one_sign = np.mean(is_zero) < 0.5 and not target.min() < 0 < target.max()
    if has_one_sign and problem.tuning.fits_logarithm and is_drawn(_LOGARITHMIC_SHARE):
        rows, target = rows[~is_zero], target[~is_zero]
        logs = np.log(abs(target))
        unit = float(np.copysign(np.exp(np.median(logs)), target[0]))
        weight = abs(_relative_weights(objective.weight[events[rows]], target / unit))
        weight /= weight.sum() * (1 + logs.var())
        focus = focus._replace(is_logarithmic=True)
    else:
        unit, weight = 1.0, weight[rows]
        if not is_zero.all() and is_drawn(_RELATIVE_SHARE):
            # Where the target spans decades, its small values show its form as well as its large.
            typical = _typical_sizes(inputs[:, rows], target, is_drawn(0.5))
            unit = float(np.median(typical))
            sizes = np.hypot(target, typical) / unit
            # float32 has no room for the rest.
            is_held = abs(np.log10(sizes)) < 15
            rows, target, sizes = rows[is_held], target[is_held], sizes[is_held]
            weight = _relative_weights(objective.weight[events[rows]], sizes) / sizes**2
        elif not is_zero.all():
            unit = float(np.sqrt(abs(weight) @ target**2 / abs(weight).sum()))
        # Losses are then shares of the target's mean square.
        weight = weight / (abs(weight) @ (target / unit) ** 2 or 1.0)
    target = target / unit
    return focus._replace(
        rows=rows.tolist(), target=target.tolist(), weight=weight.tolist(), unit=unit
    )


def _can_mirror(problem: Problem, groups: Groups, inputs: Floats) -> bool:
    """Whether some input is not always positive, and sketches could take all as groups."""
    count = len(groups.zero) + len(inputs) - len(groups.positive)
    has_room = count <= MOST_GROUPS and (inputs < 0).any(axis=1).sum() <= MOST_SIGNED
    has_events = inputs[inputs.any(axis=1)].all(axis=0).mean() > 0.3
    return problem.tuning.mirrors_signs and count > len(groups.zero) and has_room and has_events


def _relative_weights(weight: Floats, sizes: Floats) -> Floats:
    """The weights of relative misses. Uneven weights may be 1/σ², so poor events keep less."""
    if np.ptp(weight) == 0:
        return np.ones(len(weight))
    precision = weight * sizes.clip(-1e100, 1e100) ** 2
    return precision / (abs(precision) + np.median(abs(precision)))


def _typical_sizes(inputs: Floats, target: Floats, follows_inputs: bool) -> Floats:
    """The target's size about each event: its median, or a part of the monomial that fits it."""
    sizes = abs(target)
    if not follows_inputs or not sizes.all():
        return np.full(len(target), np.median(sizes[sizes > 0]))
    design = np.column_stack([np.ones(len(target)), *np.log(abs(inputs[inputs.all(axis=1)]))])
    return np.exp(design @ np.linalg.lstsq(design, np.log(sizes))[0]) / 2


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
