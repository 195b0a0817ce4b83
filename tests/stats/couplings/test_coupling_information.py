import numpy as np
import pytest
from scipy.optimize import brentq

import stats


def is_near(figure, truth, slack=0.0):
    return abs(figure.value - truth) < 3.5 * figure.error + slack * truth


def test_a_gaussian_has_its_closed_forms():
    x, noise = np.random.default_rng(0).normal(size=(2, 200_000))
    exact, blurred, cubed, sign = (
        stats.coupling_information(it, x + 0.5) for it in (x, x + noise, x**3, np.sign(x))
    )
    assert is_near(exact.shape, 1) and is_near(exact.bound, 1) and is_near(exact.rate, 0.25)
    assert exact.share_of_bound.value > 0.998
    assert is_near(blurred.shape, 0.5) and is_near(blurred.ratio(exact), 0.5)
    assert cubed.shape.value == pytest.approx(exact.shape.value) and is_near(cubed.mean, 0.6)
    assert is_near(sign.shape, 2 / np.pi)
    assert exact.expected_error(400).value == pytest.approx(0.05, rel=0.01)
    assert exact.expected_error(400, rate=True).value == pytest.approx(500**-0.5, rel=0.01)


def test_a_heavy_tail_keeps_its_information():
    score = np.random.default_rng(0).lognormal(0, 0.7, 100_000)
    assert stats.coupling_information(score, score).share_of_bound.value > 0.97
    score[0] = 1e3
    assert "extreme score" in stats.coupling_information(score, score).flags[-1]


def test_a_background_dilutes_the_bins_that_it_falls_in():
    signal = stats.reweighting({"up": [2.0, 0.0] * 500}, {"1": 0, "up": 1})
    sample = signal.with_background(np.full(500, 3.0))
    found = stats.coupling_information(np.r_[[0, 1] * 500, np.zeros(500)], sample)
    # The bins hold 2000 and 500 events, and each changes by 500.
    assert found.shape.value == pytest.approx((500**2 / 2000 + 500) / 2500, rel=1e-3)
    assert found.rate.value == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize("kind", ["plain", "signed", "copies", "no information"])
def test_the_estimate_is_unbiased_and_its_error_is_its_scatter(kind):
    rng, found, size = np.random.default_rng(1), [], 0.0 if kind == "no information" else 0.4
    for _ in range(200):
        x, noise = rng.normal(size=(2, 3000))
        weights = rng.choice([-1, 1, 2], 3000, p=[0.15, 0.6, 0.25]) if kind == "signed" else None
        rows = np.repeat(np.arange(3000), 3 if kind == "copies" else 1)
        score = size * x + noise
        found.append(stats.coupling_information(x[rows], score[rows], weights, groups=rows).shape)
    values, errors = np.array([(it.value, it.error) for it in found]).T
    assert abs(values.mean() - size**2) < 3 * values.std() / np.sqrt(200) + 0.01 * size**2
    # With no information, the first-order error is too large by √2.
    assert errors.mean() / values.std() == pytest.approx(1.05 if size else 1.41, rel=0.15)


def test_missing_values_and_a_spike_fill_bins_of_their_own():
    x = np.random.default_rng(0).normal(size=30_000)
    is_special = np.arange(30_000) % 2 == 0
    for special in (np.nan, 0.0):
        found = stats.coupling_information(np.where(is_special, special, x), 1.0 * is_special)
        assert found.share_of_bound.value > 0.95


def test_the_interval_counts_the_quadratic_terms():
    side = np.resize([1.0, -1.0], 1000)
    table = {name: 1 + 0.2 * side * at + at**2 for name, at in (("up", 1), ("down", -1))}
    found = stats.coupling_information(
        side, stats.reweighting(table, {"1": 0, "up": 1, "down": -1})
    )

    def excess(coupling):
        expected = 50 * (1 + 0.2 * np.array([1, -1]) * coupling + coupling**2)
        return 2 * np.sum(expected - 50 + 50 * np.log(50 / expected)) - 1

    end = brentq(excess, 0, 1)
    assert found.interval(100, rate=True) == pytest.approx((-end, end))
    assert end < 0.7 * found.expected_error(100, rate=True).value
    assert found.interval(1e8) == pytest.approx((-5e-4, 5e-4), rel=1e-2)
    assert found.interval(1) == (-np.inf, np.inf)


def test_the_trees_reach_what_the_inputs_know_and_not_the_bound():
    x, y, latent = np.random.default_rng(0).uniform(-1, 1, (3, 12_000))
    found = stats.coupling_ceiling({"x": x, "y": y}, 3 * x * y + latent, np.arange(12_000) < 4000)
    assert is_near(found.shape, 1, slack=0.03) and is_near(found.bound, 4 / 3)
