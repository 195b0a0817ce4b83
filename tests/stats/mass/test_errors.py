"""The quick errors on a mass, for peaks that are narrower than the simulated masses are apart."""

import numpy as np
import pytest

import stats


@pytest.mark.parametrize("width", [0.2, 1.5, 10])
def test_a_peak_moves_with_its_scale_and_not_with_its_rate(width):
    rng = np.random.default_rng(0)
    masses = rng.choice(np.arange(110, 141.0, 5), 100_000)
    values = rng.normal(masses, width)
    found = stats.mass_errors(
        values,
        masses,
        expected_events=100,
        variations={"scale": values + width / 10},
        varied_weights={"rate": 1 + (masses - 125) / 100},
    )
    assert found.systematic["scale"].value == pytest.approx(width / 10, rel=0.05)
    assert found.systematic["rate"].value < width / 500
