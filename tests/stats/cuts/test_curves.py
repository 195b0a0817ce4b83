from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import stats
from stats.cuts.scanning import NO_CUT

# Few distinct values make ties; whole weights make sums exact.
events = st.lists(
    st.tuples(st.sampled_from([*range(8), np.nan]), st.sampled_from([1, 2, 4, -1, 0])),
    min_size=1,
    max_size=25,
).filter(lambda rows: sum(weight for _, weight in rows) > 0)


def brute_force(signal, background, kind):
    """(ε_S, ε_B, effective background events) of every cut, by counting."""
    edges = [-np.inf, *np.arange(0.5, 7), np.inf]
    ranges = {
        "above": [(low, np.inf) for low in edges[:-1]],
        "below": [(-np.inf, high) for high in edges[1:]],
        "window": list(combinations(edges, 2)),
    }
    ranges["one-sided"] = ranges["above"] + ranges["below"]
    points = [(1, 1, np.inf)]
    for low, high in ranges[kind]:
        s, b = ([w for x, w in rows if low < x < high] for rows in (signal, background))
        totals = [sum(w for _, w in rows) for rows in (signal, background)]
        effective = sum(b) ** 2 / max(1, sum(w * w for w in b))
        points.append((sum(s) / totals[0], sum(b) / totals[1], effective))
    return points


def curve_from(signal, background, **options):
    (s, s_weights), (b, b_weights) = np.array(signal, float).T, np.array(background, float).T
    return stats.sic_curve(s, b, s_weights, b_weights, **options)


def points_of(curve):
    return set(zip(curve.signal_efficiency, curve.background_efficiency, strict=True))


@given(events, events, st.sampled_from(["above", "below"]))
def test_one_sided_curves_equal_brute_force(signal, background, kind):
    expected = {point[:2] for point in brute_force(signal, background, kind)}
    assert points_of(curve_from(signal, background, kind=kind)) - {(0, 0)} == expected - {(0, 0)}


@given(events, events)
def test_windows_are_those_that_no_other_beats(signal, background):
    points = {point[:2] for point in brute_force(signal, background, "window") if point[0] > 0}
    unbeaten = {
        p for p in points if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in points)
    }
    assert points_of(curve_from(signal, background, kind="window")) == unbeaten | {(1, 1)}


@given(events, events, st.sampled_from(["one-sided", "window"]), st.sampled_from([0, 3]))
def test_the_peak_is_the_best_cut_with_enough_background(signal, background, kind, minimum):
    points = brute_force(signal, background, kind)
    best = max(s / np.sqrt(b) for s, b, effective in points if b > 0 and effective >= minimum)
    curve = curve_from(signal, background, kind=kind, min_background=minimum)
    assert curve.peak_sic == pytest.approx(best)
    (s, s_weights), (b, b_weights) = np.array(signal, float).T, np.array(background, float).T
    assert stats.score_cut(curve.best_cut, s, b, s_weights, b_weights).sic == pytest.approx(best)


@pytest.mark.parametrize("side", [1, -1])
def test_gaussians_give_the_analytic_curve(side):
    rng = np.random.default_rng(0)
    signal, background = side * rng.normal(1, 1, 200_000), rng.normal(0, 1, 200_000)
    curve = stats.sic_curve(signal, background, None, rng.exponential(size=200_000))
    cuts = curve.low if side == 1 else -curve.high
    exact = norm.sf(cuts - 1) / np.sqrt(norm.sf(cuts))
    inner = curve.reliable & (cuts > -2)
    assert np.all(np.abs(curve.sic - exact)[inner] < 4 * curve.sic_error[inner])
    assert curve.max_sic == pytest.approx(exact.max(), abs=3 * curve.max_sic_error)
    area = stats.auc(side * signal, side * background)
    assert area.value == pytest.approx(norm.cdf(1 / np.sqrt(2)), abs=3 * area.error)


def test_the_best_window_on_a_flat_background_is_1_4_sigma_wide_each_way():
    rng = np.random.default_rng(0)
    signal, background = rng.normal(120, 10, 100_000), rng.uniform(20, 220, 100_000)
    window = stats.best_window(signal, background)
    cut = window.curve.best_cut
    assert (cut.low, cut.high) == pytest.approx((106, 134), abs=1.5)
    exact = (2 * norm.cdf(1.4) - 1) / np.sqrt(28 / 200)
    assert window.curve.max_sic == pytest.approx(exact, abs=3 * window.curve.max_sic_error)
    cell = stats.score_cut(stats.Cut(*window.edges[[20, 35]]), signal, background)
    assert window.sic[20, 35] == pytest.approx(cell.sic)
    assert np.isnan(window.sic[35, 20])


def test_errors_equal_the_spread_over_samples():
    rng, figures = np.random.default_rng(0), []
    for _ in range(400):
        sample = rng.normal(1, 1, 400), rng.normal(0, 1, 400), *rng.uniform(-0.2, 2, (2, 400))
        cut, area = stats.score_cut(stats.Cut(0.5), *sample), stats.auc(*sample)
        figures.append(
            [(cut.sic, cut.sic_error), (cut.s_over_b, cut.s_over_b_error), (area.value, area.error)]
        )
    values, errors = np.transpose(figures, (2, 1, 0))
    assert errors.mean(axis=1) == pytest.approx(values.std(axis=1), rel=0.12)


def test_identical_classes_give_one_within_errors_though_the_peak_runs_high():
    rng = np.random.default_rng(0)
    curves = [stats.sic_curve(*rng.normal(size=(2, 150)), kind="window") for _ in range(100)]
    pulls = np.array([(c.max_sic - 1) / (c.max_sic_error + 1e-12) for c in curves])
    assert np.mean(np.abs(pulls) <= 1) >= 0.6
    assert np.mean(np.abs(pulls) <= 2) >= 0.92
    assert np.mean([c.max_sic for c in curves]) <= 1 < np.mean([c.peak_sic for c in curves]) - 0.01


@pytest.mark.parametrize("events", [600, 3000])
def test_the_error_of_a_real_maximum_covers(events):
    # ε_S = (1 + c)·exp(−c) and ε_B = exp(−c), so SIC is highest at c = 1.
    truth, pulls = 2 * np.exp(-0.5), []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        curve = stats.sic_curve(rng.gamma(2, size=events), rng.exponential(size=events))
        pulls.append(abs(curve.max_sic - truth) / curve.max_sic_error)
    assert 0.63 < np.mean(np.less(pulls, 1)) < 0.8
    assert np.mean(np.less(pulls, 2)) > 0.93


def test_order_scale_and_monotone_maps_change_nothing():
    rng = np.random.default_rng(0)
    s, b, u, v = rng.normal(1, 1, 900), rng.normal(0, 1, 900), *rng.uniform(-0.1, 1, (2, 900))
    changed = stats.sic_curve(np.exp(s[::-1]), np.exp(b), 1e-8 * u[::-1], 1e5 * v)
    assert changed.max_sic == pytest.approx(stats.sic_curve(s, b, u, v).max_sic, rel=1e-12)


def test_a_constant_or_missing_variable_gives_exactly_one():
    for value in (3.0, np.nan, np.inf):
        curve = stats.sic_curve(np.full(99, value), np.full(80, value), np.linspace(0.1, 1, 99))
        assert (curve.max_sic, curve.max_sic_error, curve.best_cut) == (1, 0, NO_CUT)


def test_auc_equals_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    values, weights = rng.integers(6, size=(2, 50)), rng.uniform(size=(2, 50))
    expected = roc_auc_score(np.repeat([1, 0], 50), values.ravel(), sample_weight=weights.ravel())
    assert stats.auc(*values, *weights).value == pytest.approx(expected)


def test_a_curve_relative_to_one_of_its_own_cuts_passes_through_one():
    rng = np.random.default_rng(0)
    sample = rng.normal(1, 1, 500), rng.normal(0, 1, 500)
    curve = stats.sic_curve(*sample)
    reference = stats.score_cut(stats.Cut(curve.low[600]), *sample)
    relative = curve.relative_to(reference)
    assert (relative.signal_efficiency[600], relative.sic[600]) == pytest.approx((1, 1))
    assert relative.max_sic == pytest.approx(curve.max_sic / reference.sic)


def test_significance_equals_a_numerically_profiled_likelihood():
    s, b, control = 12, 20, 1 / 0.15**2

    def deviance(rate):
        pairs = (s + b, rate), (control, rate * control / b)
        return sum(2 * (mean - n + n * np.log(n / mean)) for n, mean in pairs)

    profiled = minimize_scalar(deviance, bounds=(1, 100)).fun
    assert stats.expected_significance(s, b, 0.15) == pytest.approx(np.sqrt(profiled))
    assert stats.expected_significance(s, b) == pytest.approx(np.sqrt(deviance_without(s, b)))


def deviance_without(s, b):
    return 2 * ((s + b) * np.log(1 + s / b) - s)


def test_an_uncertain_background_calls_for_a_tighter_cut():
    rng = np.random.default_rng(0)
    sample = (
        rng.normal(1, 1, 50_000),
        rng.normal(0, 1, 50_000),
        *np.full((50_000, 2), [1e-3, 0.01]).T,
    )
    exact, uncertain = (
        stats.best_significance(*sample, background_uncertainty=u) for u in (0, 0.3)
    )
    assert uncertain.cut.low > exact.cut.low
    cuts = np.linspace(0, 3.2, 100)
    best = stats.expected_significance(50 * norm.sf(cuts - 1), 500 * norm.sf(cuts), 0.3).max()
    assert uncertain.significance.value == pytest.approx(best, abs=3 * uncertain.significance.error)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], [1]), "signal has no events"),
        (([1], [1, 2], None, [1, -1]), "total weight of the background is zero"),
        (([1, 2], [1], [1]), "2 events but weights"),
        (([1], [1], [np.nan]), "missing or infinite weights"),
        (([[1, 2]], [1]), "one value an event"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        stats.sic_curve(*arguments)


def test_a_cut_that_keeps_nothing_is_refused():
    with pytest.raises(ValueError, match="no events pass the cut value ≥ 5"):
        stats.score_cut(stats.Cut(5), [1, 2], [1, 2])
