import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from dcsr import SymbolicRegressor
from dcsr.objectives.resolution import Resolution

MASS = np.random.default_rng(9).uniform(120, 200, 30_000)
EVENTS = np.arange(len(MASS))


def resolution(values, target=MASS, weight=None):
    objective = Resolution(target, np.ones(len(target)) if weight is None else weight)
    return objective.figure(objective.loss_on(np.arange(len(target)))(values))


@pytest.mark.parametrize("width", [0.5, 2, 5, 15, 30])
def test_the_figure_is_a_gaussians_width_also_with_negative_weights(width):
    rng = np.random.default_rng(0)
    values, signs = rng.normal(MASS, width), rng.choice([1.0] * 7 + [-1.0], len(MASS))
    assert resolution(values) == pytest.approx(width, rel=0.08)
    assert resolution(values, weight=signs) == pytest.approx(width, rel=0.1)
    objective = Resolution(MASS, np.ones(len(MASS)))
    in_search = objective.score_on(EVENTS)(values)
    assert objective.progress_figure(EVENTS, 1.0)(in_search) == pytest.approx(width, rel=0.08)


def test_a_narrow_peak_on_a_background_has_its_fisher_information():
    rng, mass = np.random.default_rng(0), np.repeat(np.arange(120, 201.0), 500)
    values = np.r_[rng.normal(mass, 2), rng.uniform(100, 220, 30_000)]
    # There are 100 signal events at each mass, and 20 background events per GeV.
    weight = np.r_[np.full(len(mass), 0.2), np.full(30_000, 0.08)]
    x = np.linspace(-20, 20, 2001)
    peak = norm.pdf(x, 0, 2)
    exact = np.trapezoid((peak * x / 4) ** 2 / (peak + 0.2), x) ** -0.5
    found = resolution(values, np.r_[mass, np.full(30_000, np.nan)], weight)
    assert found == pytest.approx(exact, rel=0.1)


def test_masses_that_are_far_apart_are_named():
    mass = np.repeat(np.arange(120, 201, 10.0), 500)
    with pytest.warns(UserWarning, match="too far apart"):
        resolution(np.random.default_rng(0).normal(mass, 1), mass)


def test_a_bin_of_cancelling_weights_gives_no_information():
    rng = np.random.default_rng(0)
    weight = np.r_[np.ones(10_000), np.tile([1.0, -1.0], 10_000)]
    loss = Resolution(MASS, weight).score_on(EVENTS)
    # The variable knows nothing of the mass, but sets the events that cancel apart.
    gains = [-loss(rng.normal(10 * (EVENTS < 10_000))) for _ in range(20)]
    assert np.abs(gains).max() < 1 / 50**2


def fitted(table, mass, weight=None):
    settings = {"generations": 4, "population_size": 64, "islands": 1, "n_jobs": 1}
    model = SymbolicRegressor(loss="resolution", max_size=12, random_state=0, **settings)
    return model.fit(pd.DataFrame(table), mass, weight)


def test_the_search_combines_two_narrow_variables_and_reports_their_width():
    rng = np.random.default_rng(0)
    model = fitted({"a": rng.normal(MASS, 0.6), "b": rng.normal(MASS, 0.8)}, MASS)
    chosen = model.front_[model.front_["chosen"]].iloc[0]
    figures = [chosen["loss"], chosen["validation_loss"], model.history_["best_loss"].iloc[-1]]
    assert figures == pytest.approx([0.48] * 3, rel=0.1)


def test_the_search_learns_from_what_is_left_when_negative_weights_cancel():
    # In the sample, a measures the mass. In the events that cancel, b does so far better.
    rng, mass = np.random.default_rng(0), np.r_[MASS[:8000], MASS[8000:20_000], MASS[8000:20_000]]
    a = np.r_[rng.normal(mass[:8000], 10), np.tile(rng.normal(160, 25, 12_000), 2)]
    b = np.r_[rng.normal(160, 25, 8000), np.tile(rng.normal(MASS[8000:20_000], 2), 2)]
    model = fitted({"a": a, "b": b}, mass, np.r_[np.ones(20_000), -np.ones(12_000)])
    values = model.predict(pd.DataFrame({"a": a[:8000], "b": b[:8000]}))
    assert resolution(values, mass[:8000]) == pytest.approx(10, rel=0.1)


@pytest.mark.parametrize(("known", "added"), [(1, 1), (3, 1), (30, 2)])
def test_an_independent_narrow_variable_adds_its_own_information(known, added):
    rng = np.random.default_rng(0)
    objective = Resolution(MASS, np.ones(len(MASS)), given=rng.normal(MASS, known))
    loss = objective.loss_on(EVENTS)(rng.normal(MASS, added))
    assert objective.figure(loss) == pytest.approx(added, rel=0.1)
