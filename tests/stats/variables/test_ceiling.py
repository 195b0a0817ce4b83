"""The ceiling of boosted trees, against the best that can be done in closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import stats
from stats.variables.ceiling import training_draw


def test_the_auc_nears_that_of_the_likelihood_ratio_despite_negative_weights():
    rng = np.random.default_rng(0)
    is_signal, is_test = rng.random((2, 12_000)) < 0.5
    x = rng.normal(size=(12_000, 2)) + is_signal[:, None]
    weights = rng.choice([-1, 1], 12_000, p=[0.1, 0.9])
    values, own = stats.tree_ceiling(x, is_signal, is_test, weights), is_signal[is_test]
    area = stats.auc(values[own], values[~own], weights[is_test][own], weights[is_test][~own])
    assert area.value == pytest.approx(norm.cdf(1), abs=3 * area.error)


def test_trees_with_units_cannot_learn_the_range_of_the_target():
    rng = np.random.default_rng(0)
    mass, is_test = rng.uniform(120, 200, 6000), np.arange(6000) < 2000
    table = pd.DataFrame(
        {"a": 1000 * mass * rng.lognormal(0, 0.4, 6000), "n": rng.poisson(3, 6000)}
    )
    table.attrs["units"] = {"a": "MeV", "n": ""}

    def values(table, unit):
        return stats.tree_ceiling(table, mass, is_test, loss="relative", target_unit=unit)

    # The best multiple of a lognormal variable has this mean relative error.
    best = 2 * norm.cdf(0.4) - 1
    error = stats.relative_error(values(table, "GeV"), mass[is_test])
    assert error.value == pytest.approx(best, abs=3 * error.error)
    assert stats.relative_error(values(table, None), mass[is_test]).value < best / 2
    doubled = table.assign(a=table["a"] * (1 + is_test))
    np.testing.assert_allclose(values(doubled, "GeV"), 2 * values(table, "GeV"))


def test_the_information_nears_that_of_two_gaussian_measurements():
    rng = np.random.default_rng(0)
    mass = rng.choice(np.linspace(120, 200, 17), 40_000)
    x = rng.normal(mass, 30, (2, 40_000)).T
    found = stats.information_ceiling(x, mass, np.arange(40_000) < 20_000, hypotheses=[140, 180])
    # The sum of the two is a sufficient statistic, and either alone has half the information.
    best = stats.mass_information(x[:20_000].sum(axis=1), mass[:20_000], hypotheses=[140, 180])
    assert 0.9 < found.ratio(best)[0] < 1.05


def test_networks_find_a_sufficient_statistic_that_trees_miss():
    rng = np.random.default_rng(0)
    mass, is_test = rng.choice(np.linspace(-1, 1, 9), 12_000), np.arange(12_000) < 6000
    # A large common noise cancels only in the difference of two sums.
    signs = np.repeat([1, -1], 4)
    x = rng.normal(np.outer(mass, signs), 6) + rng.normal(0, 30, (12_000, 1))
    options = {"hypotheses": [0], "window": 1}
    best = stats.mass_information((x @ signs)[is_test], mass[is_test], **options)
    x[::100, 0] = np.nan
    trees, both = (
        stats.information_ceiling(x, mass, is_test, networks=n, **options) for n in (0, 2)
    )
    assert trees.ratio(best)[0] < 0.6
    assert 0.8 < both.ratio(best)[0] < 1.1


def test_a_huge_sample_is_thinned_but_keeps_its_yields_and_its_rare_class():
    weights = np.random.default_rng(0).lognormal(0, 2, 1_000_000)
    is_signal = np.arange(1_000_000) < 500
    rows, drawn = training_draw(weights, is_signal, 10, seed=0)
    assert len(rows) <= 61_000
    np.testing.assert_array_equal(drawn[:500], weights[:500])
    assert drawn.sum() == pytest.approx(weights.sum(), rel=0.02)
