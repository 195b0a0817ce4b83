from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import pytest
import sympy
from scipy.optimize import least_squares, linprog
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from dcsr import define_operator
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import HOLE, Constant, apply, evaluate
from dcsr.kernels import layout
from dcsr.objectives.base import LossEvents
from dcsr.objectives.builtin import REGRESSION_LOSSES, objective_of
from dcsr.objectives.resolution import Resolution
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

EVENTS = 700
HYPOT = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
SCOPE = Scope(None, operators=[HYPOT])
LEAVES = [SCOPE.leaf(name) for name in "xyz"]
RNG = np.random.default_rng(0)
COLUMNS = {
    "x": RNG.uniform(0.5, 2, EVENTS),
    "y": RNG.uniform(-2, 2, EVENTS),
    "z": RNG.uniform(1, 3, EVENTS),
}
X, Y, Z = COLUMNS.values()
WEIGHT = RNG.uniform(0.1, 2, EVENTS)


def scorer_for(data, precision=np.float64, **options):
    return Scorer(LEAVES, COLUMNS.values(), data, [HYPOT], precision, **options)


def constants(tree):
    return [node.value for node in tree if isinstance(node, Constant)]


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("exp", -80, 80),
        ("log", 1e-30, 1e30),
        ("sin", -300, 300),
        ("cos", -300, 300),
        ("cosh", -80, 80),
        ("tanh", -3, 3),
        ("asin", -1, 1),
        ("acos", -1, 1),
        ("atan", -30, 30),
    ],
)
def test_float32_functions_are_accurate(name, low, high):
    spread = np.geomspace if name == "log" else np.linspace
    values = spread(low, high, 5000).astype(np.float32)
    exact = getattr(np, name)(values.astype(float))
    size = abs(exact) if name in ("exp", "cosh") else np.maximum(abs(exact), 1)
    scorer = Scorer(LEAVES[:1], [values], LossData(layout.ABSOLUTE, exact, 1 / size / len(values)))
    assert scorer.losses([SCOPE.parse(f"{name}(x)")])[0] < 2e-7


@pytest.mark.parametrize(
    "text", ["x/(y - y)", "exp(100*z)", "log(x - x)", "sin(x/(y - y))", "tanh((y - y)/(x - x))"]
)
def test_a_tree_that_is_not_finite_scores_worst(text):
    scorer = scorer_for(LossData(layout.SQUARED, Z, WEIGHT), np.float32)
    assert scorer.losses([SCOPE.parse(text)])[0] == np.inf


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        ("squared", np.average((X - Z) ** 2, weights=WEIGHT)),
        ("absolute", np.average(abs(X - Z), weights=WEIGHT)),
        ("relative", np.average(abs(X / Z - 1), weights=WEIGHT)),
        ("relative_rms", np.average((X / Z - 1) ** 2, weights=WEIGHT) ** 0.5),
        (lambda y, p: np.log(np.cosh(p - y)), np.average(np.log(np.cosh(X - Z)), weights=WEIGHT)),
    ],
)
def test_losses_are_weighted_means(loss, expected):
    objective = objective_of(loss, REGRESSION_LOSSES)._for_regression(LossEvents(Z, 1e-8 * WEIGHT))
    _, data = objective.loss_data(np.arange(EVENTS), 4.0)
    raw = scorer_for(data).losses([SCOPE.parse("x/4")])[0]
    assert objective.figure(raw, 4.0) == pytest.approx(expected)


@pytest.mark.parametrize(
    "template",
    [
        "{}*sin({}*x) - cos(y*{})",
        "exp({}*y)/({} + z) + log(x + {})",
        "sqrt({}*x + z)*tanh(y - {}) + cosh({}*x)",
        "asin({}*sin(x)*cos(x)) + acos(sin(y)*cos(y)/{}) + atan({}*z)",
        "max({}*x, y) + min(z, {} + x) - abs(y - {})",
        "hypot({}*x, y + {}) - (z - {})**2",
        "-({}*x + y)**3 + (z + {})**(1/3) + (x + {})**-2",
    ],
)
def test_fitted_constants_match_scipy(template):
    def predict(values):
        return evaluate(SCOPE.parse(template.format(*(f"({v})" for v in values))), COLUMNS, EVENTS)

    target = predict([0.9, 1.2, 0.6]) + np.random.default_rng(1).normal(0, 0.02, EVENTS)
    best = least_squares(lambda c: np.sqrt(WEIGHT) * (predict(c) - target), [1.0, 1.0, 0.7])
    scorer = scorer_for(LossData(layout.SQUARED, target, WEIGHT))
    (tree,) = scorer.fitted([SCOPE.parse(template.format(1.0, 1.0, 0.7))], 8, 1e-10)
    assert constants(tree) == pytest.approx(best.x, rel=1e-4)


def test_absolute_loss_reaches_the_linear_programmes_optimum():
    target = 2 * X - Y + np.random.default_rng(2).exponential(1, EVENTS)
    # The dual of least absolute deviations.
    optimum = -linprog(-target, A_eq=[X, Y], b_eq=[0, 0], bounds=np.c_[-WEIGHT, WEIGHT]).fun
    (tree,) = scorer_for(LossData(layout.ABSOLUTE, target, WEIGHT)).fitted(
        [SCOPE.parse("1*x + 1*y")], 20, 1e-7
    )
    assert optimum <= tree.loss < 1.002 * optimum


def test_logistic_fit_matches_scikit_learn():
    label = (np.random.default_rng(3).logistic(size=EVENTS) < X + 2 * Y - 1).astype(float)
    peer = LogisticRegression(tol=1e-10).fit(np.c_[X, Y], label, 1e9 * WEIGHT)
    scorer = scorer_for(LossData(layout.LOGISTIC, label, WEIGHT / WEIGHT.sum()))
    (tree,) = scorer.fitted([SCOPE.parse("0*x + 0*y + 0")], 30, 1e-12)
    assert constants(tree) == pytest.approx([*peer.coef_[0], *peer.intercept_], rel=1e-3)
    assert tree.loss == pytest.approx(
        log_loss(label, peer.predict_proba(np.c_[X, Y]), sample_weight=WEIGHT)
    )


def test_resolution_is_a_gaussians_width_and_noise_gives_none():
    rng, events = np.random.default_rng(4), np.arange(200_000)
    mass = rng.choice(np.arange(100, 141.0), len(events))
    objective = Resolution(mass, np.ones(len(events)), window=3)
    loss = objective.loss_on(events)
    measured = mass + rng.normal(0, 12, len(events))
    assert objective.figure(loss(measured)) == pytest.approx(12, rel=0.04)
    assert loss(-7 * measured + 1000) == pytest.approx(loss(measured), rel=1e-4)
    assert abs(loss(rng.normal(size=len(events)))) < 0.01 * abs(loss(measured))


def test_background_dilutes_the_information():
    rng, half = np.random.default_rng(5), 100_000
    mass = rng.choice([99.0, 101.0], half)
    values = np.append(mass, np.full(half, 100)) + rng.normal(0, 8, 2 * half)
    # Each mass expects half / 2 events, and the background three times that in the same shape.
    weight = np.append(np.ones(half), np.full(half, 1.5))
    objective = Resolution(np.append(mass, np.full(half, np.nan)), weight)
    assert objective.figure(objective.loss_on(np.arange(2 * half))(values)) == pytest.approx(
        16, rel=0.07
    )


def test_with_a_background_every_mass_has_the_same_say():
    rng, count = np.random.default_rng(6), 100_000
    mass = rng.choice([99.0, 101.0, 199.0, 201.0], count)
    values = np.append(rng.normal(mass, np.where(mass < 150, 3, 12)), np.full(100, 400.0))
    target = np.append(mass, np.full(100, np.nan))
    objective = Resolution(target, np.ones(count + 100), window=34)
    loss = objective.loss_on(np.arange(count + 100))
    assert objective.figure(loss(values)) == pytest.approx((3 * 12) ** 0.5, rel=0.08)


def test_the_probe_picks_the_term_that_a_full_fit_would():
    terms = [SCOPE.parse(text) for text in ("x*x", "x*y", "y*y", "x*z", "y*z", "z*z", "x/z", "y/x")]
    host = SCOPE.parse("2*x + 3*z")
    for seed in range(5):
        mixture = np.random.default_rng(seed).normal(size=len(terms))
        target = mixture @ [evaluate(term, COLUMNS, EVENTS) for term in terms]
        scorer = scorer_for(LossData(layout.SQUARED, target, WEIGHT), np.float32)
        grown = [apply(ops.ADD, host, apply(ops.MUL, [Constant(0.0)], term)) for term in terms]
        best = np.argmin([tree.loss for tree in scorer.fitted(grown, 5)])
        holed = apply(ops.ADD, host, [Constant(0.0, token=HOLE)])
        assert scorer.best_terms([holed], scorer.encode(terms), [(0, 8)], range(scorer.blocks)) == [
            best
        ]


def test_threads_change_no_bit():
    grammar, rng = Grammar(LEAVES, ops.operator_set(None), DIMENSIONLESS), Random(1)
    trees = [grammar.random_tree(20, rng) for _ in range(600)]
    data = LossData(layout.SQUARED, Z, WEIGHT)
    with ThreadPoolExecutor(3) as pool:
        shared = scorer_for(data, np.float32, pool=pool).fitted(trees, 4)
    alone = scorer_for(data, np.float32).fitted(trees, 4)
    assert [(tree, tree.loss) for tree in shared] == [(tree, tree.loss) for tree in alone]
