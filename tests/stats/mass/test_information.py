import numpy as np
import pytest

import stats

GRID = np.repeat(np.arange(120, 200.1, 2.5), 1000)
CONTINUUM = np.random.default_rng(9).uniform(120, 200, 40_000)


def resolution(*arguments, **options):
    information = stats.mass_information(*arguments, **options)
    assert information.flags == ()
    return information.value**-0.5


@pytest.mark.parametrize("width", [0.5, 1, 2, 5, 10, 15, 20, 30])
def test_a_gaussians_information_is_one_over_its_variance(width):
    rng = np.random.default_rng(0)
    signs = rng.choice([1, 1, 1, 1, 1, 1, 1, -1], len(CONTINUUM))
    values = rng.normal(CONTINUUM, width)
    assert resolution(np.exp(values / 50), CONTINUUM) == pytest.approx(width, rel=0.08)
    assert resolution(values, CONTINUUM, signs) == pytest.approx(width, rel=0.1)
    if width >= 2:
        assert resolution(rng.normal(GRID, width), GRID) == pytest.approx(width, rel=0.08)


def test_a_narrow_core_counts_although_the_tails_are_wide():
    rng, x = np.random.default_rng(0), np.linspace(-80, 80, 16_001)
    values = rng.normal(CONTINUUM, rng.choice([1, 1, 1, 12], len(CONTINUUM)))
    density = (0.75 * np.exp(-(x**2) / 2) + 0.25 / 12 * np.exp(-(x**2) / 288)) / np.sqrt(2 * np.pi)
    exact = np.trapezoid(np.gradient(density, x) ** 2 / density, x) ** -0.5
    assert resolution(values, CONTINUUM) == pytest.approx(exact, rel=0.1)


@pytest.mark.parametrize("masses", [GRID, np.repeat([120.0, 122.5], 5000)])
def test_masses_that_are_far_apart_are_flagged(masses):
    with pytest.warns(UserWarning, match="too far apart"):
        information = stats.mass_information(np.random.default_rng(0).normal(masses, 1), masses)
    assert "too far apart" in information.flags[0]
    assert information.value == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("width", [2, 10])
def test_a_few_hundred_events_give_a_figure_with_an_honest_error(width):
    rng, found = np.random.default_rng(0), []
    for _ in range(60):
        masses = rng.uniform(120, 200, 400)
        information = stats.mass_information(rng.normal(masses, width), masses)
        found.append((information.value, information.error))
    values, errors = np.transpose(found)
    assert values.mean() ** -0.5 == pytest.approx(width, rel=0.07)
    # First-order errors count the noise term twice, so they err on the large side.
    assert 0.85 < errors.mean() / values.std() < 2**0.5


def test_one_straight_line_finds_the_width_and_the_windows_spread_in_quadrature():
    values = np.random.default_rng(0).normal(CONTINUUM, 8)
    assert resolution(values, CONTINUUM, narrow=False) == pytest.approx(
        np.hypot(8, 20 / 12**0.5), rel=0.03
    )
