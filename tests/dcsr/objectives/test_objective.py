"""Losses of the user's own: `Objective` subclasses and plain functions."""

import re
import time
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import erf

from dcsr import Objective, SymbolicClassifier, SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.kernels import layout
from dcsr.objectives import elementary, event_loss
from dcsr.objectives.base import LossEvents
from dcsr.objectives.custom import EventLoss
from dcsr.objectives.scoring import LossData, LossEvaluator, Scorer
from dcsr.parallel import processes
from dcsr.search import problem

QUICK = {"generations": 2, "population_size": 32, "islands": 1, "n_jobs": 1, "random_state": 0}


class Shifted(Objective):
    columns = ("shift", "p T")

    def __init__(self, power=2):
        self._power = power

    def event_loss(self, target, prediction, shift, sigma):
        return size_of((prediction - target - shift) / sigma) ** self._power


def size_of(values):
    return np.abs(values)


@pytest.fixture
def events():
    """The target is 3x less a shift, and a fit that paired the rows wrongly would miss that."""
    rng = np.random.default_rng(0)
    x, sigma = rng.uniform(1, 2, 3000), rng.choice([0.01, 5], 3000)
    table = pd.DataFrame({"x": x, "shift": x**2 + rng.normal(size=3000), "p T": sigma})
    return table, rng.normal(3 * x - table["shift"], sigma)


def test_the_manuals_examples():
    page = (Path(__file__).parents[3] / "docs/losses.md").read_text("utf-8")
    section = page[page.index("## Your own loss") : page.index("## Resolution")]
    blocks, found = re.findall(r"^```python\n(.*?)^```", section, re.S | re.M), {"__name__": "m"}
    for block in blocks:
        exec(block, found)
    assert len(blocks[0].splitlines()) < 30
    assert str(found["model"].formula_) == "sqrt(4*p*q)"
    table, mass = found["table"], found["mass"]
    assert np.mean(found["upper"].predict(table) > mass) == pytest.approx(0.9, abs=0.03)
    exact = np.quantile(abs(2 * np.sqrt(table.p * table.q) - mass), 0.68)
    assert np.quantile(abs(found["core"].predict(table) - mass), 0.68) < 1.1 * exact


@pytest.mark.filterwarnings("error")
def test_side_columns_follow_their_rows_and_are_no_inputs(events, monkeypatch):
    table, target = events
    monkeypatch.setattr(problem, "RANKING_EVENTS", 1500)
    weight = np.where(np.arange(3000) % 100, 1, 50) * np.where(np.arange(3000) % 7 == 3, -1, 1)
    model = SymbolicRegressor(loss=Shifted(), **QUICK).fit(table, target, weight)
    assert str(model.formula_) == "3*x"
    assert model.front_.query("chosen")["loss"].item() == pytest.approx(1, abs=0.3)
    assert list(model.roles_["role"]) == ["input", "side column", "side column"]
    assert model.predict(table[["x"]]) == pytest.approx(3 * table["x"])


def test_rows_that_differ_only_in_a_side_column_are_not_merged():
    class Aim(Objective):
        columns = {"aim": "GeV"}  # noqa: RUF012

        def total_loss(self, target, prediction, weight, aim):
            return weight @ (prediction - aim) ** 2

    x = np.tile(np.random.default_rng(0).uniform(1, 2, 400), 2)
    table = pd.DataFrame({"x": x, "aim": 1000 * x * np.repeat([2, 4], 400)})
    table.attrs["units"] = {"x": "GeV", "aim": "MeV"}
    model = SymbolicRegressor(loss=Aim(), target_unit="GeV", max_size=3, **QUICK).fit(table, 2 * x)
    assert str(model.formula_) == "3*x"


def test_a_total_loss_fits_its_own_minimum():
    def width(target, prediction):
        return np.quantile(abs(prediction - target), 0.5)

    class Median(Objective):
        def total_loss(self, target, prediction, weight):
            assert weight.sum() == pytest.approx(1) and len(target) <= 700
            return width(target, prediction)

    rng = np.random.default_rng(0)
    x = rng.uniform(1, 2, 700)
    target = x * np.where(rng.random(700) < 0.7, rng.normal(1.7, 0.02, 700), 5)
    model = SymbolicRegressor(loss=Median(), max_size=3, **QUICK).fit({"x": x}, target)
    best = minimize_scalar(lambda slope: width(target, slope * x), bounds=(1, 2.5))
    assert model.predict({"x": np.ones(1)})[0] == pytest.approx(best.x, abs=0.01)


@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_compiled_and_interpreted_losses_fit_alike(precision):
    def pinball(target, prediction):
        return np.maximum(0.8 * (target - prediction), 0.2 * (prediction - target))

    rng, scope = np.random.default_rng(0), Scope(None)
    x = rng.uniform(1, 2, 2000)
    events = LossEvents(x * rng.uniform(1, 2, 2000), np.ones(2000))
    loss, found = EventLoss(pinball, events, is_plain=True), []
    assert loss.compiled
    for compiled in [loss.compiled, None]:
        loss.compiled = compiled
        data = LossData(0, events.target, events.weight, callback=loss.callback)
        scorer = Scorer([scope.leaf("x")], [x], data, precision=precision)
        found += scorer.fitted([scope.parse("1.2*x")], 50, 1e-9)
    assert found[0][1].value == found[1][1].value == pytest.approx(1.8, abs=0.02)
    assert found[0].loss == pytest.approx(pinball(events.target, found[0][1].value * x).sum(), 1e-5)


def huber(target, prediction):
    miss = np.clip(abs(prediction - target), 0, 3)
    return np.where(miss < 1, miss**2, 2 * miss - 1)


def overwriting(target, prediction):
    prediction -= target
    target /= np.max(target)
    return abs(prediction) * target


@pytest.mark.parametrize("function", [huber, overwriting])
def test_compiled_losses_have_the_values_and_slopes_of_numpy(function):
    rng = np.random.default_rng(0)
    target, weight = rng.uniform(1, 2, (2, 1024))
    prediction = rng.normal(target, 2)
    loss = EventLoss(function, LossEvents(target, weight), is_plain=True)
    evaluator = LossEvaluator(LossData(0, target, weight, callback=loss.callback))
    work = np.tile(prediction, (layout.MODES, 1))
    total = event_loss.assess.ctypes(evaluator.goal.context, work.ctypes.data, 0, 1024, 1)
    assert loss.compiled
    assert total == pytest.approx(weight @ function(target.copy(), prediction.copy()))
    above, below = (function(target.copy(), prediction + step) for step in (1e-6, -1e-6))
    assert np.mean(np.isclose(work[layout.SLOPE], weight * (above - below) / 2e-6)) > 0.99
    distance = abs(prediction - target)
    parabola = abs(work[layout.SLOPE]) / np.maximum(distance, 0.3 * np.median(distance))
    assert work[layout.CURVATURE] == pytest.approx(parabola, rel=1e-12)


def test_a_loss_that_numba_cannot_compile_runs_in_python(events):
    class Saturating(Objective):
        def event_loss(self, target, prediction):
            return erf(abs(prediction - target))

    calls = []

    def counting(target, prediction):
        calls.append(len(target))
        return abs(prediction - target)

    table = events[0][["x"]][:200]
    with pytest.warns(UserWarning, match="Saturating.event_loss runs in Python"):
        model = SymbolicRegressor(loss=Saturating(), **QUICK).fit(table, 2 * table["x"].to_numpy())
    assert str(model.formula_) == "2*x"
    model.set_params(loss=counting).fit(table, 2 * table["x"].to_numpy())
    assert str(model.formula_) == "2*x" and len(calls) > 100


def test_an_exception_in_compiled_code_reaches_the_user(events):
    def picky(target, prediction):
        if len(target) == 512:
            raise KeyError("not these")
        return np.abs(prediction - target)

    table, target = events[0][["x"]][:200], events[1][:200]
    assert EventLoss(picky, LossEvents(target, np.ones(200))).compiled
    with pytest.raises(KeyError, match="not these"):
        SymbolicRegressor(loss=picky, **QUICK).fit(table, target)


def test_a_classifier_learns_from_the_events_that_its_loss_trusts():
    class Trusting(Objective):
        columns = ("trust",)

        def event_loss(self, target, prediction, trust):
            return trust * np.exp((0.5 - target) * prediction)

    rng = np.random.default_rng(0)
    is_signal, trust = rng.random(10_000) < 0.5, rng.random(10_000) < 0.3
    table = {"a": rng.normal(2.0 * is_signal * trust), "b": rng.normal(2.0 * is_signal * ~trust)}
    model = SymbolicClassifier(max_size=1, **QUICK)
    assert str(model.fit(table, is_signal).formula_) == "b"
    model.set_params(loss=Trusting()).fit(table | {"trust": 1.0 * trust}, is_signal)
    assert str(model.formula_) == "a"
    # The least exponential loss is the Bhattacharyya coefficient, exp(−2²/8) for these classes.
    assert model.front_["loss"].item() == pytest.approx(0.3 * np.exp(-0.5), rel=0.1)


def test_a_checkpoint_notices_another_loss(events, tmp_path):
    class Shifted(Objective):
        columns, power = ("shift",), 2

        def total_loss(self, target, prediction, weight, shift):
            return weight @ abs(prediction - target - shift) ** self.power

    table, target = events[0][:100], events[1][:100]
    options = QUICK | {"checkpoint": tmp_path / "c.json.gz", "warm_start": True, "max_size": 3}
    SymbolicRegressor(loss=Shifted(), **options).fit(table, target)
    options["generations"] = 3
    SymbolicRegressor(loss=Shifted(), **options).fit(table[::-1], target[::-1])
    with pytest.raises(ValueError, match="values differ in the variable 'shift'"):
        SymbolicRegressor(loss=Shifted(), **options).fit(table.assign(shift=0.5), target)
    Shifted.power = 3
    for loss in (Shifted(), "squared"):
        with pytest.raises(ValueError, match=r"loss is .*, but was 'Shifted\(\) with"):
            SymbolicRegressor(loss=loss, **options).fit(table, target)


def test_a_local_loss_gives_the_same_result_in_a_worker_process(events, monkeypatch):
    class Local(Objective):
        columns = ("p T",)

        def event_loss(self, target, prediction, sigma):
            return ((prediction - target) / sigma) ** 2

    monkeypatch.setattr(processes, "LEAST_SECONDS_LEFT", 0)
    monkeypatch.setattr(processes, "LEAST_SECONDS_SPENT", 0)
    shared = []

    def watch(progress):
        shared.extend([progress.generation] * progress.workers)
        time.sleep(0 if shared else 1)
        return len(shared) > 3

    table, target = events[0][["x", "p T"]][:300], events[1][:300]
    model = SymbolicRegressor(loss=Local(), **QUICK)
    spread = model.set_params(islands=2, generations=90, n_jobs=2, callback=watch).fit(
        table, target
    )
    front = spread.front_
    model.set_params(generations=spread.generations_, n_jobs=1, callback=None).fit(table, target)
    assert shared and model.front_.equals(front)


class Unfinished(Objective):
    pass


class Miscounted(Shifted):
    columns = ("shift",)


class Misspelled(Shifted):
    columns = ("shift", "pT")


class Summed(Objective):
    def event_loss(self, target, prediction):
        return np.sum((prediction - target) ** 2)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (Shifted, r"an instance, such as Shifted\(\)"),
        (Unfinished(), "one of event_loss and total_loss"),
        (Miscounted(), r"\(self, target, prediction, shift\)"),
        (Misspelled(), "pT"),
        (Summed(), "one value for each event"),
    ],
)
def test_mistakes_are_named(loss, message, events):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(loss=loss, **QUICK).fit(*events)


class Poisson(Objective):
    columns = ("exposure",)

    def __init__(self, constant=0.0):
        self.constant = constant

    def event_loss(self, target, prediction, exposure):
        mean = np.maximum(prediction * exposure, 1e-6)
        return mean - target * exposure * np.log(mean) + self.constant


class TotalPoisson(Objective):
    columns = ("exposure",)

    def total_loss(self, target, prediction, weight, exposure):
        return weight @ Poisson().event_loss(target, prediction, exposure)


@pytest.mark.parametrize(
    ("loss", "lightest"),
    [(Poisson(), 0.5), (Poisson(1e4), 0.5), (Poisson(), -0.2), (TotalPoisson(), 0.5)],
)
def test_the_constant_in_a_likelihood_does_not_coarsen_the_formula(loss, lightest):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"x": rng.uniform(1, 9, 2000), "exposure": rng.choice([0.1, 20], 2000)})
    rate = rng.poisson(3.1 * table["x"] * table["exposure"]) / table["exposure"]
    weight = rng.uniform(lightest, 2, 2000)
    model = SymbolicRegressor(loss=loss, **QUICK).fit(table, rate, sample_weight=weight)
    # There are 300,000 counts, so the factor is known to 0.2%, and 3 is far off.
    assert model.predict(table) == pytest.approx(3.1 * table["x"], rel=0.007)
    each = Poisson(getattr(loss, "constant", 0)).event_loss(rate, 3.1 * table.x, table.exposure)
    (row,) = model.front_[model.front_["chosen"]].itertuples()
    shown = [row.loss, row.validation_loss, model.history_["best_loss"].iloc[-1]]
    assert shown == pytest.approx([np.average(each, weights=weight)] * 3, abs=100)


def test_a_loss_that_is_least_elsewhere_has_no_baseline():
    target = np.random.default_rng(0).uniform(1, 2, 100)
    events = LossEvents(target, np.ones(100))
    assert not EventLoss(lambda y, v: (v - 1.01 * y) ** 2, events).has_baseline
    assert EventLoss(lambda y, v: (v - y) ** 2 - y, events).has_baseline


@pytest.mark.parametrize("name", elementary.REPLACEMENTS)
def test_the_vectorising_functions_agree_with_numpy(name):
    rng = np.random.default_rng(0)
    edges = [0, 1, 5e-324, 1e-310, 1.7e308, 709.7, 709.9, 740, 746, np.inf, np.nan]
    sizes = [*edges, *10 ** rng.uniform(-307, 308, 500), *rng.exponential(30, 2000)]
    sizes += [*1 + rng.normal(size=500) * 10 ** rng.uniform(-16, -1, 500)]
    values = np.concatenate([sizes, np.negative(sizes)])
    theirs = getattr(np, name)
    columns = [values, np.where(rng.random(len(values)) < 0.5, values, 2.0)][: theirs.nin]
    own = numba.vectorize(_calling(elementary.REPLACEMENTS[name], theirs.nin))
    with np.errstate(all="ignore"):
        # The sum of two exponentials can be near 1, where its logarithm has no relative precision.
        least = 2e-16 if name == "logaddexp" else 1e-323
        np.testing.assert_allclose(own(*columns), theirs(*columns), rtol=1e-15, atol=least)


def _calling(function, arity):
    return (lambda x: function(x)) if arity == 1 else (lambda x, y: function(x, y))
