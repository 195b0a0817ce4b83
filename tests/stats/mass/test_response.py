import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import ndtr
from scipy.stats import binomtest, linregress

import stats
from stats.base.estimates import success_rate
from stats.mass.calibration import calibration
from stats.mass.response import is_multiple, root_mean_square

MASSES = np.repeat([120.0, 150, 200], [300, 500, 400])


def toy(seed):
    """A variable with the mean 0.8 M and a width of 10%, and one weight in ten negative."""
    rng = np.random.default_rng(seed)
    values = 0.8 * MASSES * rng.normal(1, 0.1, len(MASSES))
    return values, MASSES, rng.choice([-1, 1, 3], len(MASSES), p=[0.1, 0.7, 0.2]) / MASSES


def figures(values, masses, weights, groups=None):
    line = stats.linearity(values, masses, weights, groups=groups)
    return [
        stats.slope(values, masses, weights, groups=groups),
        stats.relative_error(values / 0.8, masses, weights, groups=groups),
        root_mean_square(values / masses - 0.8, weights, groups),
        line.slope,
        line.response,
        line.width,
        stats.Estimate(*line.by_mass.loc[1, ["mean", "mean_error"]]),
        stats.Estimate(*line.by_mass.loc[1, ["width", "width_error"]]),
    ]


def test_values_match_closed_forms_and_errors_match_the_scatter_of_toys():
    truth = [0.8, 0.1 * np.sqrt(2 / np.pi), 0.08, 0.8, 0.8, 0.1, 120, 0.1]
    found = np.array([[(it.value, it.error) for it in figures(*toy(seed))] for seed in range(300)])
    pulls = (found[..., 0] - truth) / found[..., 1]
    assert pulls.mean(axis=0) == pytest.approx(0, abs=0.3)
    assert pulls.std(axis=0) == pytest.approx(1, abs=0.15)


def test_the_slope_is_that_of_least_squares():
    values, masses, weights = toy(0)
    assert stats.slope(values, masses).value == pytest.approx(linregress(masses, values).slope)
    expected = np.polyfit(masses, values, 1, w=np.sqrt(abs(weights)))[0]
    assert stats.slope(values, masses, abs(weights)).value == pytest.approx(expected)


def test_copies_of_an_event_change_no_value_and_no_error():
    events = *toy(0), np.arange(len(MASSES))
    copies = figures(*(np.tile(part, 3) for part in events))
    for one, other in zip(figures(*events), copies, strict=True):
        assert (other.value, other.error) == pytest.approx((one.value, one.error))


def test_copies_of_an_event_do_not_shrink_the_error_of_the_information():
    wide = np.random.default_rng(0).normal(MASSES, 60)
    values, masses = np.tile(wide, 4), np.tile(MASSES, 4)
    apart = stats.mass_information(values, masses)
    joined = stats.mass_information(values, masses, groups=np.tile(np.arange(len(MASSES)), 4))
    assert (joined.value, joined.error) == pytest.approx((apart.value, 2 * apart.error))


def test_linearity_weights_every_mass_alike():
    line = stats.linearity([50, 50, 50, 200], [100, 100, 100, 200], [5, 5, 5, 1])
    assert (line.response.value, line.relative_error.value) == pytest.approx((0.75, 0.25))


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (stats.slope, ([1, 2], [3, 3]), "two different values"),
        (stats.slope, ([1, 2], [3]), "one number for each event"),
        (stats.slope, ([], []), "no events"),
        (stats.relative_error, ([1, 2], [0, 1]), "target is 0"),
        (stats.relative_error, ([1, 2], [np.nan, 1]), "NaN"),
        (stats.linearity, ([1, 2], [1, 2], [2, -1]), "at the mass 2"),
    ],
)
def test_bad_input_is_refused(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


@pytest.mark.parametrize("successes", [0, 3, 10])
def test_two_errors_of_a_success_rate_span_wilsons_interval(successes):
    ends = binomtest(successes, 10).proportion_ci(2 * ndtr(2) - 1, method="wilson")
    rate = success_rate(np.arange(10) < successes)
    assert 2 * rate.error == pytest.approx(abs(np.array(ends) - successes / 10).max())


def test_a_multiple_is_told_from_a_power():
    values = toy(0)[0]
    assert is_multiple(-3 * values, values) and not is_multiple(values**1.1, values)


@pytest.mark.parametrize(
    ("loss", "each"),
    [
        ("squared", lambda v, y: (v - y) ** 2),
        ("absolute", lambda v, y: abs(v - y)),
        ("relative", lambda v, y: abs(v / y - 1)),
        ("relative_rms", lambda v, y: (v / y - 1) ** 2),
    ],
)
def test_a_rivals_factor_minimises_the_loss_under_signed_weights(loss, each):
    rng = np.random.default_rng(0)
    target = rng.uniform(1, 10, 4000)
    values = target**1.3 * rng.lognormal(0, 0.2, 4000)
    weight = np.where((values > 1.5 * target) & (rng.random(4000) < 0.3), -1.0, 1.0)
    best = minimize_scalar(lambda k: weight @ each(k * values, target), bounds=(0.1, 2)).x
    assert calibration(loss, values, target, weight) == (pytest.approx(best, rel=0.01), 0)
