import numpy as np
import pytest
from scipy.stats import norm

import stats

MASSES, SIMULATED, EXPECTED = np.arange(110.0, 151, 10), 20_000, 1000
TRUE_MASSES = np.repeat(MASSES, SIMULATED)
WEIGHTS = np.full(len(TRUE_MASSES), EXPECTED / SIMULATED)


def study_of(values, weights=WEIGHTS, backgrounds=None):
    scaled = {"scale": {"x": 1.01 * values}}
    signal = stats.Process.of({"x": values}, weights, TRUE_MASSES, variations=scaled)
    samples = stats.EventSamples.of(signal, backgrounds or {})
    return stats.compare_resolutions(samples, "x", toys=100, at=[120, 130], jobs=1).studies["x"]


def shifts(found):
    return [it.systematic["scale"].value for it in found.errors["shape"].by_mass.values()]


def inner_edges(found):
    return np.r_[-np.inf, found.edges[1:-1], np.inf]


@pytest.mark.parametrize("width", [0.3, 3])
def test_a_narrow_peak_slides_between_distant_masses(width):
    found = study_of(np.random.default_rng(0).normal(TRUE_MASSES, width))
    error = width / EXPECTED**0.5
    assert shifts(found) == pytest.approx([1.2, 1.3], rel=0.03)
    assert found.study.shape.resolution == pytest.approx([error, error], rel=0.07)
    for mass in (122, 125, 128):
        fit = found.study.measure(EXPECTED * np.diff(norm.cdf(inner_edges(found), mass, width)))
        assert fit.mass == pytest.approx(mass, abs=error / 2)
        assert fit.error == pytest.approx(error, rel=0.07) and not fit.flags


def test_a_sharp_end_point_slides_between_distant_masses():
    found = study_of(TRUE_MASSES * np.random.default_rng(0).uniform(size=len(WEIGHTS)) ** 0.5)

    def triangle(end):
        return EXPECTED * np.diff(np.clip(inner_edges(found) / end, 0, 1) ** 2)

    for mass, errors in found.errors["shape"].by_mass.items():
        shift = errors.systematic["scale"]
        assert abs(shift.value - 0.01 * mass) < 3 * shift.error < 0.25
    for mass in (122, 125, 128):
        fit = found.study.measure(triangle(mass), use_rate=False)
        slope, filled = (triangle(mass + 1e-4) - triangle(mass)) / 1e-4, triangle(mass) > 0
        information = (slope[filled] ** 2 / triangle(mass)[filled]).sum()
        assert fit.mass == pytest.approx(mass, abs=0.2)
        assert fit.error == pytest.approx(information**-0.5, rel=0.15)


def test_a_sliding_peak_with_negative_weights_on_a_background_has_its_fisher_information():
    rng = np.random.default_rng(1)
    flat = stats.Process.of({"x": rng.uniform(100, 160, 60_000)}, np.full(60_000, 0.1))
    weights = WEIGHTS * rng.choice([1, -1], len(WEIGHTS), p=[0.9, 0.1]) / 0.8
    found = study_of(rng.normal(TRUE_MASSES, 1), weights, {"flat": flat})
    x = np.linspace(-8, 8, 801)
    peak = EXPECTED * norm.pdf(x)
    error = np.trapezoid((peak * x) ** 2 / (peak + 100), x) ** -0.5
    assert found.study.shape.resolution == pytest.approx([error, error], rel=0.07)
    assert shifts(found) == pytest.approx([1.2, 1.3], rel=0.03)


def peaks(masses):
    shares = np.diff(norm.cdf(np.arange(100.0, 161), masses[:, None], 2))
    return stats.Channels.of(
        {
            mass: [
                stats.Region.of(
                    stats.Template.of(EXPECTED * it, variations={"rate": 1.1}),
                    {"flat": stats.Template.of(np.ones(60))},
                )
            ]
            for mass, it in zip(masses, shares, strict=True)
        }
    )


def test_histograms_that_cannot_be_interpolated_give_no_figure():
    found = stats.compare_resolutions({"x": peaks(MASSES)}, toys=20, at=[130]).studies["x"]
    assert np.isinf(found.study.shape.resolution).all() and found.errors["shape"].mean is None
    assert "simulate closer" in found.study.shape.flags[0][-1]
    assert np.isinf(found.fits["shape"].total_error)


def test_a_limit_refuses_only_test_masses_that_cannot_be_interpolated():
    with pytest.raises(ValueError, match="near 125, the simulated masses are too far apart"):
        peaks(MASSES).interpolated([120, 125])
    assert list(peaks(MASSES).interpolated([120]).by_mass) == [120]
    (channel,) = peaks(np.arange(110, 151, 2.5)).interpolated([126]).by_mass[126]
    truth = EXPECTED * np.diff(norm.cdf(np.arange(100.0, 161), 126, 2))
    assert channel.signal == pytest.approx(truth, abs=1)
