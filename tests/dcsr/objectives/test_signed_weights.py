"""Training on negative weights, and on a few heavy events among many light ones."""

import numpy as np
import pytest
from scipy.special import expit

from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from dcsr.estimators.baseline import out_of_fold_logits
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import Constant
from dcsr.kernels import layout
from dcsr.objectives.base import LossEvents
from dcsr.objectives.custom import EventLoss
from dcsr.objectives.regression import Regression
from dcsr.objectives.scoring import LossData, LossEvaluator, Scorer
from dcsr.search import problem
from dcsr.search.subsampling import Subsample

QUICK = {"generations": 6, "population_size": 96, "random_state": 0, "n_jobs": 1}


def squared(target, prediction):
    return (target - prediction) ** 2


def poisson(target, prediction):
    return abs(prediction) - target * np.log(abs(prediction))


def subtracted(events=12_000):
    """y = a*b, with a background at a*b + 3*c that other events of weight −1 subtract."""
    rng = np.random.default_rng(0)
    a, b, c = rng.uniform(1, 3, (3, events))
    kind = np.repeat([0, 0, 0, 1, 2], events // 5)
    target = a * b + 3 * c * (kind > 0) + rng.normal(0, 0.1, events)
    return {"a": a, "b": b, "c": c}, target, np.where(kind == 2, -1.0, 1.0)


def loss_data(kind, target, weight):
    if kind != layout.CALLBACK:
        return LossData(kind, target, weight)
    callback = EventLoss(squared, LossEvents(target, weight), is_plain=True).callback
    return LossData(layout.SQUARED, target, weight, callback=callback)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [layout.SQUARED, layout.CALLBACK])
def test_constants_are_those_of_signed_least_squares(kind, precision):
    rng, scope = np.random.default_rng(1), Scope(None)
    x, residual = rng.uniform(1, 2, 3000), rng.uniform(-1, 1, 3000)
    weight = np.where(rng.random(3000) < 0.2 * x * (residual > 0), -1, 1) / 3000
    design, target = np.column_stack([x, np.ones(3000)]), 2 * x + residual
    expected = np.linalg.solve(design.T * weight @ design, design.T * weight @ target)
    data = loss_data(kind, target, weight)
    scorer = Scorer([scope.leaf("x")], [x], data, precision=precision)
    (tree,) = scorer.fitted([scope.parse("1.7*x + 0.4")], 40, tolerance=1e-9)
    found = [node.value for node in tree if isinstance(node, Constant)]
    assert found == pytest.approx(expected, abs=2e-3)
    assert tree.loss == pytest.approx(weight @ (design @ expected - target) ** 2, rel=1e-4)


@pytest.mark.parametrize(
    "kind", [layout.SQUARED, layout.ABSOLUTE, layout.LOGISTIC, layout.CALLBACK]
)
def test_a_wild_value_costs_as_much_at_a_negative_weight_as_at_a_positive_one(kind):
    rng = np.random.default_rng(2)
    target, prediction = np.zeros(1000), rng.uniform(-1, 1, 1000)
    weight = np.where(np.arange(1000) % 5, 1, -1) / 600
    loss = LossEvaluator(loss_data(kind, target, weight)).loss_of
    at_negative, at_positive = (prediction + 1e8 * (np.arange(1000) == row) for row in (0, 1))
    assert loss(at_negative) == pytest.approx(loss(at_positive), rel=1e-4)
    assert loss(at_negative) > 1e4 * loss(prediction) > 0


@pytest.mark.parametrize("loss", ["squared", "absolute", "relative", "relative_rms", poisson])
def test_a_subtracted_background_is_not_learned(loss):
    X, y, weight = subtracted()
    model = SymbolicRegressor(loss=loss, **QUICK).fit(X, y, weight)
    # Leaving the negative weights out gives an error of 0.46 under the squared loss.
    assert np.mean(abs(model.predict(X) / (X["a"] * X["b"]) - 1)) < 0.02
    if not callable(loss):
        assert str(model.formula_) == "a*b"


def test_a_small_sample_does_not_fit_its_negative_events():
    rng = np.random.default_rng(3)
    x, grid = rng.uniform(1, 3, 300), np.linspace(1, 3, 5000)
    y, weight = x**2 + rng.normal(0, 0.3, 300), rng.choice([1.0, -1.0], 300, p=[0.75, 0.25])
    model = SymbolicRegressor(**QUICK | {"generations": 30}).fit({"x": x}, y, weight)
    assert abs(model.predict({"x": grid}) - grid**2).max() < 0.3
    assert model.front_["loss"].min() > 0


def two_classes(events=24_000):
    """The true log-odds are 2*x. A part of the background at high z is subtracted again."""
    rng = np.random.default_rng(4)
    kind = np.arange(events) % 4
    x = rng.normal(np.where(kind == 1, 1, -1))
    z = rng.normal(np.where(kind > 1, 1.5, 0))
    return {"x": x, "z": z}, (kind == 1) * 1.0, np.where(kind == 3, -1.0, 1.0) / (1 + (kind > 1))


def test_a_classifier_and_its_probabilities_follow_the_signed_sample():
    X, y, weight = two_classes()
    model = SymbolicClassifier(**QUICK).fit(X, y, weight)
    assert np.mean(abs(model.predict_proba(X)[y == 1, 1] - expit(2 * X["x"][y == 1]))) < 0.015
    assert list(model.formula_.inputs) == ["x"]


def test_the_baseline_of_learned_features_follows_the_signed_sample():
    X, y, weight = two_classes()
    logits = out_of_fold_logits(list(X.values()), y, weight)
    is_contaminated = (X["z"] > 1) & (abs(X["x"]) < 1)
    # Without the subtraction, the log-odds there are too low by 1.7.
    assert abs(np.mean((logits - 2 * X["x"])[is_contaminated])) < 0.25


def test_learned_features_gain_nothing_from_what_is_subtracted():
    X, y, weight = two_classes()
    X["u"] = np.random.default_rng(5).normal(0.8 * y)
    model = SymbolicFeatures(n_formulas=1, baseline=["x"], **QUICK).fit(X, y, weight)
    values = model.formulas_[0](X)
    with_u, with_z = (abs(np.corrcoef(values.argsort().argsort(), X[n])[0, 1]) for n in "uz")
    assert with_u > 0.8 > 0.3 > with_z


def test_a_subsample_keeps_the_heavy_events_and_the_weighted_mean():
    rng = np.random.default_rng(6)
    weight = np.where(rng.random(200_000) < 1e-3, 1e3, 1.0) * rng.choice([1, 1, 1, -1], 200_000)
    target = (abs(weight) > 1) + rng.normal(0, 0.1, 200_000)
    sample = Subsample(Regression(target, weight), np.arange(200_000)).at_most(8000)
    assert len(set(sample.events)) == 8000
    assert np.count_nonzero(abs(weight[sample.events]) > 1) == np.count_nonzero(abs(weight) > 1)
    mean = sample.objective.shares(sample.events) @ target[sample.events]
    assert mean == pytest.approx(np.average(target, weights=weight), abs=0.015)

    split = sample.with_repeats()
    assert split.objective.shares(split.events) @ target[split.events] == pytest.approx(mean)
    stretches = abs(weight[split.events[: 512 * 15]]).reshape(15, 512)
    assert (stretches > 1).sum(axis=1).min() > 30


def test_a_few_heavy_events_decide_among_many_light_ones(monkeypatch):
    monkeypatch.setattr(problem, "RANKING_EVENTS", 4096)
    rng = np.random.default_rng(7)
    x = np.append(rng.uniform(0.5, 2, 200), rng.uniform(2, 10, 200_000))
    y = (x + 3 / x**2) * rng.normal(1, 0.05, len(x))
    model = SymbolicRegressor(**QUICK).fit({"x": x}, y, np.where(x < 2, 1e5, 1.0))
    grid = np.linspace(0.5, 2, 100)
    assert model.predict({"x": grid}) == pytest.approx(grid + 3 / grid**2, rel=0.03)
