"""When a regression takes scales, which are fitted constants with a unit.

A scale lets a formula lean towards the middle of the target's range, which lowers the loss of a
mass variable and measures nothing. If the target has the variance V and a scale-free formula the
squared error E, leaning gives 1/(1/V + 1/E), which is at least half of the smaller one. So scales
are taken only if they beat both the scale-free formula and a mere number by far more than that.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy.spatial.distance import cdist

from dcsr.estimators.tables import FitData
from dcsr.formulas.parsing import Scope, constant_text
from dcsr.formulas.trees import Nodes, evaluate
from dcsr.kernels.layout import ABSOLUTE
from dcsr.objectives.regression import Regression
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import Dimension, exponent_matrix

# Scales must divide the typical miss by this.
_GAIN = 2.0
# A scale-free formula comes near if it misses by less than this share of the target's spread.
_NEAR = 1e-3
# The smoothers that look for a scale need to gain less, since they only ask for a second search.
_HINT = 1.6
_SMOOTHED_EVENTS, _LEAST_EVENTS, _COMPARED_EVENTS = 160, 6, 20_000
# A target lies in separate peaks if one gap between its quantiles is so many times the median gap.
_GAP = 20


def hints_at_scales(
    sample: FitData,
    units: Mapping[str, str | None],
    target_unit: str | None,
    constants: Mapping[str, str | float],
) -> bool:
    """Whether the events seem to break the symmetry of scale-free laws. They come shuffled.

    Under such a law, the target in an event's own units depends only on the inputs in those units.
    So a smoother gains nothing from being told how large the units are.
    """
    has_lists = not all(isinstance(each, np.ndarray) for each in sample.columns.values())
    if has_lists or not any(units.values()):
        return False
    scope, target = Scope(units), sample.target[:_SMOOTHED_EVENTS]
    trees: list[Nodes] = [[scope.leaf(name)] for name in sample.columns]
    for name, quantity in constants.items():
        # A faulty constant is reported when the search reads it.
        with suppress(ValueError):
            trees.append(scope.parse(constant_text(name, quantity)))
    dimension, dimensions = scope.system.resolve(target_unit)[0], [it[0].ret for it in trees]
    if dimension.powers and dimension in dimensions and _has_peaks(sample.target):
        return False
    few = {name: values[: len(target)] for name, values in sample.columns.items()}
    inputs = np.array([evaluate(nodes, few, len(target)) for nodes in trees])
    with np.errstate(all="ignore"):
        sizes, own_units = _own_units(inputs, [*dimensions, dimension])
        ratios = np.vstack([inputs, target]) / own_units
    usable = np.isfinite(ratios).all(axis=0) & np.isfinite(sizes).all(axis=0)
    if usable.sum() < _LEAST_EVENTS or not len(sizes):
        return False
    *groups, aim = map(_compressed, ratios[:, usable])
    told = _smoothing_error(np.array([*groups, *sizes[:, usable]]), aim)
    if (target > 0).all() and _HINT * told > _spread(np.log(target)):
        return False
    return _HINT * told + 1e-6 < _smoothing_error(np.array(groups), aim)


def comes_near(problem: Problem, outcome: Outcome) -> bool:
    """Whether a scale-free search has left too little for scales to explain."""
    return _miss(problem, outcome) <= _NEAR * _miss(problem, None)


def need_scales(problem: Problem, scale_free: Outcome, scaled: Outcome) -> bool:
    """Whether the formula with scales is so much the better that it must be a law."""
    return _GAIN * _miss(problem, scaled) < min(_miss(problem, scale_free), _miss(problem, None))


def _miss(problem: Problem, outcome: Outcome | None) -> float:
    """The validation loss of the chosen formula, or of the best number, as a typical distance."""
    sample = problem.validation.at_most(_COMPARED_EVENTS)
    objective, events = sample.objective, sample.events
    assert isinstance(objective, Regression)
    origin = 0 if objective.origin is None else objective.origin[events]
    if outcome:
        guesses = [problem.values(outcome.chosen.shown, events)]
    else:
        levels = np.quantile(objective.target[events] + origin, np.linspace(0, 1, 21))
        guesses = [np.full(len(events), level) for level in levels]
    score = objective.score_on(events)
    loss = min(score(values - origin) for values in guesses)
    return float(max(loss, 0) ** (1 if objective.kind == ABSOLUTE else 0.5))


def _has_peaks(target: Floats) -> bool:
    """Masses that were simulated at a few values can be told apart, and recited, with scales."""
    target = target[:_COMPARED_EVENTS]
    gaps = np.diff(np.quantile(_compressed(target), np.linspace(0.05, 0.95, 37)))
    return len(np.unique(target)) <= len(target) / 10 or gaps[2:-2].max() > _GAP * np.median(gaps)


def _own_units(inputs: Floats, dimensions: list[Dimension]) -> tuple[Floats, Floats]:
    """In each event, the logarithms of base units that suit it, and each dimension in those."""
    powers = exponent_matrix(dimensions)
    relative = inputs**2 / np.maximum(np.mean(inputs**2, axis=1, keepdims=True), 1e-300)
    alike = np.array([[a is b for a in dimensions[:-1]] for b in dimensions[:-1]], float)
    has_unit = powers[:-1].any(axis=1)
    sizes = np.linalg.pinv(powers[:-1][has_unit]) @ np.log(alike[has_unit] @ relative) / 2
    return sizes, np.exp(powers @ sizes)


def _compressed(values: Floats) -> Floats:
    """The logarithm, or its like for values of both signs."""
    if (values > 0).all() or (values < 0).all():
        return np.log(abs(values))
    return np.arcsinh(values / (np.median(abs(values)) or 1))


def _spread(values: Floats) -> float:
    return float(np.mean(abs(values - np.median(values))))


def _smoothing_error(features: Floats, aim: Floats) -> float:
    """The mean leave-one-out miss of the best of some kernel ridge regressions."""
    features = features[features.std(axis=1) > 1e-9]
    points = (features.T - features.mean(axis=1)) / features.std(axis=1)
    distances, aim = cdist(points, points, "sqeuclidean") / max(len(features), 1), aim - aim.mean()
    errors = []
    for reach in (0.3, 5.0):
        sizes, modes = np.linalg.eigh(np.exp(-distances / reach) + 10 * (1 + points @ points.T))
        inverses = 1 / (sizes[:, None] + np.logspace(-7, 2, 10))
        misses = modes @ (inverses * (aim @ modes)[:, None]) / (modes**2 @ inverses)
        errors.append(abs(misses).mean(axis=0).min())
    return float(min(errors))
