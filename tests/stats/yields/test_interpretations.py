from dataclasses import astuple

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import stats
from experiments.benchmarks.likelihood import interpreted_events
from stats.yields.fit import binned_significances, fit_channel


def test_significances_match_their_definitions_in_two_dimensions():
    signal, background = np.array([[1.0, 4], [2, 9]]), np.array([[50.0, 20], [10, 5]])
    expected = np.sqrt((signal**2 / background).sum())
    assert stats.cross_section_significance(signal, background) == pytest.approx(expected)
    doubled = stats.cross_section_significance(signal, background, background + 2 * signal)
    assert doubled == pytest.approx(2 * expected)
    error = stats.fit_yields(signal, background, background).signal_error
    assert stats.fit_significance(signal, background) == pytest.approx(signal.sum() / error)


def test_yield_fit_equals_a_general_minimiser():
    shapes, data = np.array([[0.1, 0.2, 0.7], [0.6, 0.3, 0.1]]), np.array([66, 31, 40])
    best = minimize(lambda n: n.sum() - data @ np.log(n @ shapes), [50, 50], tol=1e-9).x
    fit = stats.fit_yields(*shapes, data)
    assert [fit.signal, fit.background] == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([1], [5], [7]), "one bin cannot fix two yields"),
        (([1, 2], [5, 10], [7, 9]), "same shape"),
        (([1, 2], [5, 1], [0, 0]), "no event"),
        (([1, 2], [5, 1], [4, 0]), "same s/b"),
    ],
)
def test_singular_fits_name_their_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        stats.fit_yields(*arguments)


def test_a_fit_that_empties_a_bin_is_flagged():
    assert "bin 2" in stats.fit_yields([0, 1, 9], [5, 4, 1], [5, 4, 0]).flags[0]


def test_merged_errors_match_toys_and_naive_ones_do_not():
    rng = np.random.default_rng(0)
    samples = interpreted_events(rng, 100_000, 0), interpreted_events(rng, 0, 100_000)
    edges = np.linspace(60, 200, 15)
    templates = [
        np.bincount(np.digitize(sample.ravel(), edges), minlength=16) for sample in samples
    ]
    toys = (interpreted_events(rng, rng.poisson(100), rng.poisson(500)) for _ in range(2500))
    fits = [stats.fit_merged(*templates, np.digitize(toy, edges)) for toy in toys]
    pulls = np.array([(fit.signal - 100) / fit.signal_error for fit in fits])
    assert abs(pulls.mean()) < 0.1
    assert pulls.std() == pytest.approx(1, abs=0.05)
    assert np.std([(fit.signal - 100) / fit.naive_signal_error for fit in fits]) > 1.7


def test_repeating_an_interpretation_changes_nothing():
    rng = np.random.default_rng(1)
    samples = [interpreted_events(rng, *sizes) for sizes in ((900, 0), (0, 900), (50, 300))]
    results = []
    for copies in (1, 5):
        signal, background, data = (sample[:, [0] * copies] for sample in samples)
        search = stats.Search.of(signal, background, merged=True)
        fit, expected = search.fit(data), search.significances()
        results.append(
            [fit.signal, fit.signal_error, expected.cross_section.value, expected.fit.value]
        )
    assert results[1] == pytest.approx(results[0], rel=1e-9)


def shifted_search(rng, shift, events, dimensions=2):
    signal, background = rng.normal(size=(2, events, dimensions))
    weights = np.full(events, 1 / events)
    return stats.Search.of(signal + shift, background, 30 * weights, 900 * weights)


def test_held_out_significances_match_the_closed_form_with_true_errors():
    rng = np.random.default_rng(2)
    results = [shifted_search(rng, 0.7, 6000, 1).significances() for _ in range(50)]
    for name, square in (("cross_section", np.exp(0.49)), ("fit", np.expm1(0.49))):
        values, errors = np.transpose(
            [list(vars(getattr(each, name)).values()) for each in results]
        )
        assert values.mean() == pytest.approx(square**0.5, rel=0.05)
        assert errors.mean() == pytest.approx(values.std(), rel=0.4)


def test_noise_in_many_cells_is_not_significance():
    result = shifted_search(np.random.default_rng(3), 0, 3000, 5).significances()
    assert abs(result.fit.value) < 3 * result.fit.error < 0.1


def test_bdt_scores_recover_what_the_variables_hold():
    rng = np.random.default_rng(4)
    search = shifted_search(rng, 0.5, 2500, 3)
    data = np.r_[rng.normal(0.5, 1, (600, 3)), rng.normal(size=(900, 3))]
    signal, background, observed = search.bdt_scores(data)
    scored = stats.Search.of(signal, background, search.signal.weights, search.background.weights)
    assert scored.significances().cross_section.value == pytest.approx(np.exp(0.375), rel=0.15)
    fit = scored.fit(observed)
    assert fit.signal == pytest.approx(600, abs=3 * fit.signal_error)


def test_fraction_in_window_is_binomial():
    values = np.random.default_rng(5).normal(size=(20_000, 4))
    inside = norm.cdf(1) - norm.cdf(-1)
    fraction = stats.fraction_in_window(values, -1, 1)
    assert (fraction == 1).mean() == pytest.approx(inside**4, abs=0.01)
    assert stats.fraction_in_window([[0, np.nan]], -1, 1) == 0.5


@pytest.mark.parametrize("merged", [False, True])
def test_yield_pulls_are_standard_with_a_simulation_no_larger_than_the_data(merged):
    rng, pulls = np.random.default_rng(6), []
    for _ in range(300):
        sizes = (1000, 0), (0, 1500), (rng.poisson(100), rng.poisson(1500))
        signal, background, data = (interpreted_events(rng, *each)[:, :2] for each in sizes)
        fit = stats.Search.of(signal, background, merged=merged).fit(data)
        pulls.append((fit.signal - 100) / np.hypot(fit.signal_error, fit.signal_template_error))
    assert abs(np.mean(pulls)) < 0.2
    assert np.std(pulls) == pytest.approx(1, abs=0.13)


def test_binned_errors_match_the_scatter_of_noisy_templates():
    rng, signal, background = np.random.default_rng(7), np.array([5, 20, 60]), [900, 400, 100]
    fits, results = [], []
    for _ in range(400):
        noisy = rng.normal(signal, 2), rng.normal(background, 5)
        channel = stats.Channel.of(
            *noisy, signal + background, signal_errors=[2] * 3, background_errors=[5] * 3
        )
        fits.append(fit_channel(channel))
        results.append(binned_significances(channel))
    for figures in (
        [(fit.signal, fit.signal_template_error) for fit in fits],
        [(fit.background, fit.background_template_error) for fit in fits],
        [astuple(each.cross_section) for each in results],
        [astuple(each.fit) for each in results],
    ):
        values, errors = np.transpose(figures)
        assert errors.mean() == pytest.approx(values.std(), rel=0.12)


def test_relative_significances_have_paired_errors_that_cover_the_truth():
    # An independent variable, split at the background's median, multiplies Σs²/b by Σp²/½.
    exact, ratios, halves = np.sqrt(2 * (norm.cdf([-0.5, 0.5]) ** 2).sum()), [], [-9, 0, 9]
    for seed in range(20):
        rng = np.random.default_rng(seed)
        signal, background = rng.normal([0.7, 0.5], 1, (4000, 2)), rng.normal(0, 1, (4000, 2))
        one = stats.Search.of(signal[:, 0], background[:, 0], bins=halves)
        both = stats.Search.of(signal, background, bins=halves)
        ratios.append(both.relative_to(one).cross_section)
    values, errors = np.array([astuple(ratio) for ratio in ratios]).T
    assert values.mean() == pytest.approx(exact, abs=0.01)
    assert 0.4 < values.std() / errors.mean() < 1.1
    assert astuple(one.relative_to(one).fit) == pytest.approx((1, 0))
    with pytest.raises(ValueError, match="same events"):
        one.relative_to(stats.Search.of(signal[1:, 0], background[:, 0]))
