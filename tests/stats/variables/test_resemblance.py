"""Weighted rank correlations, against SciPy and against repeated samples."""

import numpy as np
import pytest
from scipy.stats import rankdata, spearmanr

import stats


def best(*arguments, **options):
    return stats.resemblance(*arguments, **options).closest[0]


def test_whole_weights_are_repeated_rows_and_negative_ones_cancel():
    rng = np.random.default_rng(0)
    x = rng.poisson(3, 400).astype(float)
    y, counts = np.round(x + rng.normal(0, 2, 400)), rng.integers(1, 4, 400)
    expected = spearmanr(x.repeat(counts), y.repeat(counts)).statistic
    assert best(x, {"y": y}, counts).correlation.value == pytest.approx(expected)
    noise = rng.normal(3, 2, (2, 100))
    x, y = np.r_[x, noise[0], noise[0]], np.r_[y, noise[1], noise[1]]
    signed = np.r_[counts, np.repeat([1, -1], 100)]
    assert best(x, {"y": y}, signed).correlation.value == pytest.approx(expected)


def test_a_shared_mass_does_not_count_within_one_mass():
    rng = np.random.default_rng(0)
    mass, own = np.repeat([100.0, 200, 300], 1000), rng.normal(0, 10, 3000)
    known = {"sharp": mass + rng.normal(0, 10, 3000), "alike": own + rng.normal(0, 5, 3000)}
    assert best(mass + own, known).name == "sharp"
    alike, sharp = stats.resemblance(mass + own, known, within=mass).closest
    ranks = [rankdata(it.reshape(3, -1), axis=1).ravel() for it in (own, known["alike"])]
    assert (alike.name, alike.within.value) == ("alike", pytest.approx(np.corrcoef(ranks)[0, 1]))
    assert abs(sharp.within.value) < 3 * sharp.within.error


def test_errors_match_the_scatter_of_independent_samples():
    rng, figures = np.random.default_rng(0), []
    for _ in range(300):
        mass, x, noise = rng.integers(0, 4, 500), *rng.normal(size=(2, 500))
        weights = rng.choice([-1, 1, 3], 500, p=[0.1, 0.7, 0.2])
        found = best(mass + x, {"y": np.round(2 * (mass + x) + noise)}, weights, within=mass)
        figures.append([[it.value, it.error] for it in (found.correlation, found.within)])
    values, errors = np.transpose(figures)
    np.testing.assert_allclose(errors.mean(axis=1), values.std(axis=1), rtol=0.12)


def test_constant_repeated_and_mostly_missing_variables_are_passed_over():
    x = np.arange(100.0)
    known = {"one": 0 * x, "rare": np.where(x < 30, x, np.nan), "x": -x, "square": x**2}
    found = stats.resemblance(x, known | {"gappy": np.where(x < 70, x % 35, np.nan)})
    assert [it.name for it in found.closest] == ["x", "gappy"]
    expected = spearmanr(x[:70], x[:70] % 35).statistic
    assert [it.correlation.value for it in found.closest] == pytest.approx([-1, expected])
    with pytest.raises(ValueError, match="one number for each event"):
        stats.resemblance(x, {"short": x[:5]})
