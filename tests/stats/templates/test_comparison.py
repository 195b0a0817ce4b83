"""Data against simulation: the goodness of fit on pseudo-experiments, the band and the figure."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy.stats import chisquare, kstest, norm

import stats
from stats.base.ranges import visible_range


def test_with_ample_simulation_it_is_pearsons_test_on_whole_numbers():
    rng = np.random.default_rng(0)
    data, simulated = rng.integers(0, 5, 300), np.arange(1_000_000) % 5
    found = stats.compare_with_data(data, {"flat": (simulated, None)}, scale_to_data=True)
    np.testing.assert_array_equal(found.edges, np.arange(-0.5, 5))
    assert found.goodness.p_value == pytest.approx(chisquare(np.bincount(data)).pvalue, rel=1e-3)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_p_values_are_uniform_with_negative_weights_and_a_variation(is_scaled):
    rng, with_it, without = np.random.default_rng(0), [], []
    for _ in range(300):
        data = rng.normal(rng.normal(0, 0.1), 1, rng.poisson(1000))
        values = rng.normal(size=rng.poisson(4000))
        weights = rng.choice([-1, 1], len(values), p=[0.1, 0.9]) / 3.2
        plain = stats.compare_with_data(data, {"b": (values, weights)}, scale_to_data=is_scaled)
        sides = [
            1000 * np.diff(np.r_[0, norm.cdf(plain.edges[1:-1] - it), 1]) for it in (0.1, -0.1, 0)
        ]
        varied = [plain.simulated["b"] + it - sides[2] for it in sides[:2]]
        with_it.append(plain.with_variations({"shift": varied}).goodness.p_value)
        without.append(plain.goodness.p_value)
    assert kstest(with_it, "uniform").pvalue > 0.01
    assert np.mean(np.less(without, 0.05)) > 0.2


def test_a_rate_variation_widens_the_band_unless_the_simulation_is_scaled():
    values = np.arange(4000) % 4

    def compared(is_scaled):
        events = {"b": (values, np.full(4000, 0.1)), "absent": ([], [])}
        found = stats.compare_with_data([*values[:439], np.nan], events, scale_to_data=is_scaled)
        return found.with_variations({"rate": (1.1 * found.simulated["b"], None)})

    np.testing.assert_allclose(compared(False).errors, np.sqrt(10 + 10**2))
    np.testing.assert_allclose(compared(True).errors, 1.1 * np.sqrt(10))
    ratio = compared(False).ratio
    expected = 1.1, 1.1 * np.sqrt(1 / 440 + 1 / 4000 + 0.1**2)
    assert (ratio.value, ratio.error) == pytest.approx(expected)
    _, lower = stats.plot_data_comparison(compared(False), Figure().subplots()).child_axes
    np.testing.assert_allclose(
        lower.containers[0][0].get_ydata().astype(float), [1.11, 1.1, 1.1, 1.09]
    )


def test_a_handful_of_events_gives_no_shape_test():
    found = stats.compare_with_data([1.5], {"b": ([1.1, 2.2, 3.3], None)}, scale_to_data=True)
    assert str(found.goodness) == "too few events for a test"


def test_no_tail_and_no_rival_can_stretch_a_range():
    rng = np.random.default_rng(0)
    own = rng.normal(1, 0.1, 10_000)
    low, high = visible_range([own], [rng.lognormal(0, 5, 10_000), np.full(3, np.nan)])
    assert low < 0.75
    assert 1.25 < high < 1.9
    assert visible_range([rng.standard_cauchy(10_000)])[1] < 17
