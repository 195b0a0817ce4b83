import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize
from scipy.stats import norm, poisson

import stats
from stats import Channel, Normalisation, TemplateModel, Toys
from stats.limits.confidence import Calculator
from stats.limits.toys import Ensemble

SIGNAL = 2 * np.exp(-((np.arange(20) - 12) ** 2) / 8)
BACKGROUND = 20 * np.exp(-np.arange(20) / 8)
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(120)


def averaged(probability):
    """Over a standard normal nuisance."""
    return probability(NODES) @ NODE_WEIGHTS / NODE_WEIGHTS.sum()


@given(st.floats(0.01, 40), st.floats(0.01, 60), st.integers(0, 60))
def test_one_bin_equals_poisson_sums(s, b, n):
    result = stats.cls([s], [b], [n])
    assert result.cl_sb == pytest.approx(poisson.cdf(n, s + b), rel=1e-9, abs=0)
    assert result.cls == pytest.approx(poisson.cdf(n, s + b) / poisson.cdf(n, b), rel=1e-9, abs=0)
    assert result.p_value == pytest.approx(poisson.sf(n - 1, b), rel=1e-9, abs=0)
    assert result.one_minus_cl_b == pytest.approx(poisson.sf(n, b), rel=1e-6, abs=0)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("observed", [(2, 1, 1), (0, 1, 0), (3, 3, 2)])
def test_several_bins_equal_an_enumeration_with_ties(observed, exact):
    background, ratios = np.array([1.5, 0.7, 0.2]), np.array([2, 4, 8])
    outcomes = np.array(list(itertools.product(range(30), repeat=3)))
    tail = outcomes[outcomes @ [1, 2, 3] <= np.dot(observed, [1, 2, 3])]
    cl_sb, cl_b = (poisson.pmf(tail, k * background).prod(axis=1).sum() for k in (ratios, 1))
    result = stats.cls(background * (ratios - 1), background, observed, exact=exact)
    assert result.test.exact == exact
    assert result.cl_b == pytest.approx(cl_b, abs=1e-12 if exact else 0.006)
    assert result.cls == pytest.approx(cl_sb / cl_b, abs=1e-12 + 4 * result.cls_error)


@pytest.mark.parametrize(
    ("signal", "background"), [([1], [0.1]), ([1], [80]), (SIGNAL, BACKGROUND)]
)
def test_no_events_limit_the_signal_to_2_996(signal, background):
    model = TemplateModel([Channel.of(signal, background, np.zeros(len(signal)))])
    limit = stats.strength_scan(model, Toys(10_000)).observed_limit
    assert limit.value * np.sum(signal) == pytest.approx(2.996, abs=1e-3)


def test_strength_limits_equal_the_roots_of_poisson_sums():
    def limit(n):
        return brentq(lambda s: poisson.cdf(n, s + 6) / poisson.cdf(n, 6) - 0.1, 0, 50)

    scan = stats.strength_scan(TemplateModel([Channel.of([1], [6], [9])]), confidence=0.9)
    assert scan.observed_limit.value == pytest.approx(limit(9), rel=2e-3)
    bands = [limit(n) for n in poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), 6)]
    assert [each.value for each in scan.expected_limits] == pytest.approx(bands, rel=2e-3)


def test_the_papers_figures():
    assert stats.exclusion_confidence(0.033, 1 - 0.874) == pytest.approx(0.738, abs=5e-4)
    assert stats.gaussian_significance(5.7e-7, two_sided=True) == pytest.approx(5, abs=0.01)
    assert stats.gaussian_significance(2.9e-7) == pytest.approx(5, abs=0.01)


def test_toys_have_the_moments_of_the_statistic_and_follow_the_seed():
    background = np.r_[BACKGROUND[:-2], 1e-4, 5e4]
    weights = np.log1p(SIGNAL / background)
    first, again, other = (stats.cls(SIGNAL, background, background, seed=k) for k in (0, 0, 1))
    toys = first.test.background_only.values
    sigma = 2 * np.sqrt(background @ weights**2)
    assert toys.mean() == pytest.approx(
        2 * (SIGNAL.sum() - background @ weights), abs=0.013 * sigma
    )
    assert toys.std() == pytest.approx(sigma, rel=0.01)
    assert first.cls == again.cls != other.cls


@pytest.mark.parametrize("observed", [25, 60, 110])
def test_uncertain_background_equals_an_integral_even_far_beyond_the_toys(observed):
    result = stats.cls([10], [20], [observed], background_uncertainty=0.2)
    expected = averaged(lambda z: poisson.sf(observed - 1, 20 * 1.2**z))
    assert result.p_value == pytest.approx(expected, abs=4 * result.p_value_error)
    assert result.p_value_error < 0.05 * expected
    assert result.bounds == ()


def test_signal_uncertainty_and_simulation_errors_are_folded_in():
    result = stats.cls([12], [3], [4], signal_uncertainty=0.5)
    expected = averaged(lambda z: poisson.cdf(4, 3 + 12 * 1.5**z)) / poisson.cdf(4, 3)
    assert result.cls == pytest.approx(expected, abs=4 * result.cls_error)
    noisy = TemplateModel([Channel.of([10], [20], [70], background_errors=[4])])
    levels, sigma = stats.hypothesis_test(noisy).observed, np.sqrt(np.log(1.04))
    expected = averaged(lambda z: poisson.sf(69, 20 * np.exp(sigma * z)))
    assert levels.p_value == pytest.approx(expected, abs=4 * levels.p_value_error)


@pytest.mark.parametrize("profile", [False, True])
def test_ties_count_with_uncertain_yields(profile):
    result = stats.cls([3], [2], [2], background_uncertainty=0.3, profile=profile)
    assert result.cl_b == pytest.approx(averaged(lambda z: poisson.cdf(2, 2 * 1.3**z)), abs=0.006)


def test_a_vanishing_signal_still_has_a_p_value():
    assert stats.cls([1e-12], [5], [20]).p_value == pytest.approx(poisson.sf(19, 5), rel=1e-6)
    assert stats.cls([0], [5], [20]).cls == 1


def test_profiled_tails_beyond_the_toys_equal_an_enumeration():
    signal, background, observed = np.array([0.5, 14]), np.array([20, 3]), [18, 19]
    channel = Channel.of(signal, background, observed)
    model = TemplateModel([channel], [Normalisation(0.3, "background")])
    outcomes = np.array(list(itertools.product(range(90), range(50))), float)
    values = Ensemble(model, profile=True).statistic(outcomes)

    def probability(tail, above):
        means = above + background * 1.3 ** NODES[:, None, None]
        return averaged(lambda _: poisson.pmf(outcomes[tail], means).prod(axis=2).sum(axis=1))

    test = stats.hypothesis_test(model, Toys(1000, profile=True))
    seen, median = test.observed, test.expected[2]
    p_value = probability(values <= seen.minus_2_ln_q + 1e-6, 0)
    assert p_value < 1e-6 and seen.p_value == pytest.approx(p_value, rel=0.2)
    cl_sb = probability(values >= median.minus_2_ln_q - 1e-6, signal)
    assert cl_sb < 1e-3 and median.cl_sb == pytest.approx(cl_sb, rel=0.2)


def test_no_events_limit_the_signal_with_a_profiled_background_too():
    model = TemplateModel([Channel.of([1, 2], [2, 1], [0, 0])], [Normalisation(0.1, "background")])
    limit = stats.strength_scan(model, Toys(1000, profile=True)).observed_limit
    assert limit.value == pytest.approx(2.996 / 3, abs=1e-3)


def test_a_p_value_out_of_reach_is_a_bound():
    extreme = stats.cls([5000], [1], [5000])
    assert extreme.p_value > 0 and "p_value" in extreme.bounds


def falling_signal(masses):
    return {m: TemplateModel([Channel.of([np.exp((120 - m) / 4)], [2], [0])]) for m in masses}


def test_mass_limit_is_where_the_signal_falls_to_2_996():
    models = falling_signal(range(110, 121))
    scan = stats.mass_scan(models, injected=models[112])
    assert scan.observed_limit.value == pytest.approx(120 - 4 * np.log(2.9957), abs=0.01)
    assert scan.tests[2].injected == scan.tests[2].expected_with_signal
    median = poisson.median(2 + np.exp(2))
    assert scan.tests[-1].injected.minus_2_ln_q == pytest.approx(2 - 2 * median * np.log(1.5))


@pytest.mark.parametrize(("masses", "flag"), [((108, 110), "above 110"), ((118, 120), "no mass")])
def test_a_limit_outside_the_scan_is_flagged(masses, flag):
    limit = stats.mass_scan(falling_signal(masses)).observed_limit
    assert limit.value is None and flag in limit.flag


@pytest.fixture
def two_experiments():
    channels = [
        Channel.of([1, 3], [8, 2], [7, 3], name="jets", experiment="A"),
        Channel.of([2, 1], [1, 9], [0, 13], name="jets", experiment="B"),
    ]
    uncertainties = [Normalisation(0.1), Normalisation(0.3, "background", ("B",))]
    return TemplateModel(channels, [*uncertainties, Normalisation(0.2, "signal")])


def test_channels_add_up_and_keep_their_own_uncertainties(two_experiments):
    whole, *parts = (
        stats.hypothesis_test(model, Toys(100, profile=False)).observed.minus_2_ln_q
        for model in (two_experiments, two_experiments.only("A"), two_experiments.only("B"))
    )
    assert whole == pytest.approx(sum(parts))
    assert [each.size for each in two_experiments.only("A").normalisations] == [0.1, 0.2]


def test_candidates_are_ranked_by_weight(two_experiments):
    table = stats.candidate_table(two_experiments)
    assert table["weight"].tolist() == pytest.approx(np.log([2.5, 9 / 8, 10 / 9]))
    assert table["count"].tolist() == [3, 7, 13]
    events = pd.DataFrame({"bin": [3, 1], "name": ["dull", "golden"]})
    table = stats.candidate_table(two_experiments, events)
    assert table["name"].tolist() == ["golden", "dull"]
    weights = stats.candidate_weights({1: two_experiments, 2: two_experiments.scaled(2)}, table)
    assert weights.loc[0].tolist() == pytest.approx(np.log([2.5, 4]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyhf_finds_the_same_likelihood_ratios(two_experiments):
    pyhf = pytest.importorskip("pyhf")
    workspace = pyhf.Workspace(stats.to_histfactory(two_experiments))
    peer = workspace.model()
    data, nominal = workspace.data(peer), np.array(peer.config.suggested_init())
    without = np.where(np.arange(len(nominal)) == peer.config.poi_index, 0, nominal)
    fixed = -2 * (peer.logpdf(nominal, data) - peer.logpdf(without, data))[0]
    costs = [
        pyhf.infer.mle.fixed_poi_fit(mu, data, peer, return_fitted_val=True)[1] for mu in (1, 0)
    ]
    for profile, expected in ((False, fixed), (True, costs[0] - costs[1])):
        test = stats.hypothesis_test(two_experiments, Toys(100, profile=profile))
        assert test.observed.minus_2_ln_q == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("s", "b", "n"), [(1e4, 100, 13_000), (50, 1e4, 12_000), (100, 10, 130)])
def test_a_limit_above_a_strong_signal_equals_the_root_of_poisson_sums(s, b, n):
    root = brentq(lambda mu: poisson.cdf(n, mu * s + b) / poisson.cdf(n, b) - 0.05, 0, 100)
    limit = stats.strength_scan(TemplateModel([Channel.of([s], [b], [n])])).observed_limit
    assert limit.value == pytest.approx(root, rel=1e-3)


def test_errors_of_expected_levels_match_the_scatter_between_seeds():
    model = TemplateModel([Channel.of(1.3 * SIGNAL, BACKGROUND)])
    tests = [stats.hypothesis_test(model, Toys(2000, seed)) for seed in range(60)]
    for band in (2, 3):
        values, errors = np.transpose(
            [(test.expected[band].cls, test.expected[band].cls_error) for test in tests]
        )
        assert errors.mean() == pytest.approx(values.std(), rel=0.3)


@pytest.mark.parametrize(("normalisation", "allowed"), [(0, 0.25), (0.2, 0.6)])
def test_noise_in_the_background_simulation_is_no_excess(normalisation, allowed):
    rng, pulls = np.random.default_rng(0), []
    for seed in range(150):
        simulated, observed = rng.poisson(20, (2, 60))
        channel = Channel.of(np.ones(60), simulated, observed, background_errors=simulated**0.5)
        model = TemplateModel([channel], [Normalisation(normalisation, "background")])
        calculator = Calculator(model, Toys(100, seed))
        toys = calculator.distributions[0].values
        pulls.append((toys.mean() - calculator.ensemble.statistic(observed)) / toys.std())
    # Toys that vary only the true background give over 1.
    assert abs(np.mean(pulls)) < allowed


def test_an_enormous_excess_is_not_bounded_by_the_number_of_toys():
    result = stats.cls([10, 20, 5, 4], [1000, 100, 300, 30], [5000, 500, 1000, 100], toys=2000)
    assert result.significance > 30 and "p_value" in result.bounds


def test_yields_beyond_the_limit_are_refused():
    with pytest.raises(ValueError, match="background is 1e\\+20 in bin 0; the limit is"):
        stats.cls([1], [1e20], [1])


def test_a_name_must_pick_one_kind_of_part():
    channels = [Channel.of([1], [2], name=c, experiment=e) for e, c in ("AB", "BC")]
    with pytest.raises(ValueError, match="both an experiment and a channel"):
        TemplateModel(channels).only("B")
    with pytest.raises(ValueError, match="no channel or experiment ''"):
        TemplateModel([Channel.of([1], [2])], [Normalisation(0.1, channels=("",))])


@pytest.mark.parametrize("observed", [4, 0])
def test_the_signals_simulation_error_equals_an_integral(observed):
    channel = Channel.of([25], [3], [observed], signal_errors=[5], background_errors=[0.01])
    levels, sigma = stats.hypothesis_test(TemplateModel([channel])).observed, np.log(1.04) ** 0.5
    expected = averaged(lambda z: poisson.cdf(observed, 3 + 25 * np.exp(sigma * (z - sigma / 2))))
    assert expected > 20 * poisson.cdf(observed, 28)
    assert levels.cl_sb == pytest.approx(expected, abs=4 * levels.cl_sb_error)


def test_noise_in_the_signal_simulation_earns_no_sensitivity():
    rng, claimed, true = np.random.default_rng(0), [], []
    for seed in range(40):
        simulated = rng.poisson(4, 60)
        channel = Channel.of(simulated / 4, np.full(60, 9), signal_errors=simulated**0.5 / 4)
        calculator = Calculator(TemplateModel([channel]), Toys(1000, seed))
        without, with_signal = (each.values.mean() for each in calculator.distributions)
        claimed.append(without - with_signal)
        true.append(2 * calculator.ensemble.weights.sum())
    # Without the correction the ratio is 1.23.
    assert np.mean(claimed) / np.mean(true) == pytest.approx(1, abs=0.06)
    model = TemplateModel([channel])
    test = stats.hypothesis_test(model, Toys(4000), injected=model)
    assert test.injected.significance == pytest.approx(
        test.expected_with_signal.significance, abs=0.12
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyhf_gets_each_samples_own_simulation_errors():
    pyhf = pytest.importorskip("pyhf")
    channel = Channel.of([4, 0], [10, 5], signal_errors=[1, 0], background_errors=[1, 2])
    config = pyhf.Workspace(stats.to_histfactory(TemplateModel([channel]))).model().config
    assert config.param_set("signal_simulation_channel").width()[0] == pytest.approx(0.25)
    assert config.param_set("simulation_channel").width() == pytest.approx([0.1, 0.4])


CLEAN = Channel.of([10], [25], [25], name="clean")
COUNTS = np.round(5 * BACKGROUND)
UNCERTAIN_MODELS = {
    "a noisy channel": TemplateModel(
        [CLEAN, Channel.of([100], [1000], [1000], background_errors=[200])]
    ),
    "a channel's normalisation": TemplateModel(
        [CLEAN, Channel.of([100], [1000], [1000])], [Normalisation(0.2, "background", ("channel",))]
    ),
    "many noisy bins": TemplateModel(
        [Channel.of(3 * SIGNAL[6:], COUNTS[6:], COUNTS[6:], background_errors=0.3 * COUNTS[6:])]
    ),
    "noisy bins and normalisations": TemplateModel(
        [Channel.of(3 * SIGNAL[6:], COUNTS[6:], COUNTS[6:], background_errors=COUNTS[6:] ** 0.5)],
        [Normalisation(0.2, "background"), Normalisation(0.1, "signal")],
    ),
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", UNCERTAIN_MODELS)
def test_limits_with_uncertain_yields_are_pyhfs_and_data_at_the_background_give_them(name):
    pyhf = pytest.importorskip("pyhf")
    scan = stats.strength_scan(UNCERTAIN_MODELS[name], Toys(50_000))
    expected = scan.expected_limits[2].value
    assert scan.observed_limit.value == pytest.approx(expected, rel=0.04)
    workspace = pyhf.Workspace(stats.to_histfactory(UNCERTAIN_MODELS[name]))
    peer = workspace.model()
    below, above = (
        pyhf.infer.hypotest(factor * expected, workspace.data(peer), peer)
        for factor in (0.95, 1.05)
    )
    assert below > 0.05 > above


@pytest.mark.parametrize(
    "added",
    [
        Channel.of([100], [1000], background_errors=[1000]),
        Channel.of([30, 30], [5, 500], background_errors=[40, 400]),
        Channel.of([10], [25], signal_errors=[10]),
        Channel.of(np.full(30, 3), np.full(30, 90), background_errors=np.full(30, 60)),
    ],
)
def test_an_uncertain_channel_does_not_worsen_a_limit(added):
    clean = Channel.of([10], [25], name="clean")
    alone, both = (
        stats.strength_scan(TemplateModel(channels), Toys(10_000)).expected_limits[2]
        for channels in ([clean], [clean, added])
    )
    assert both.value < alone.value + 2 * both.error


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("observed", [(0, 0, 0, 0), (9, 1, 30, 2), (3, 14, 55, 0)])
def test_pyhf_finds_the_same_likelihood_ratio_with_errors_in_each_bin(observed):
    pyhf = pytest.importorskip("pyhf")
    model = TemplateModel(
        [
            Channel.of([4, 6], [5, 2], observed[:2], background_errors=[2, 1.5], name="first"),
            Channel.of([0, 3], [40, 1], observed[2:], background_errors=[3, 0], name="second"),
        ],
        [Normalisation(0.05), Normalisation(0.1, "background", ("second",))],
    )
    workspace = pyhf.Workspace(stats.to_histfactory(model))
    peer = workspace.model(
        modifier_settings={"normsys": {"interpcode": "code1"}, "histosys": {"interpcode": "code0"}}
    )
    with_signal, without = (
        pyhf.infer.mle.fixed_poi_fit(mu, workspace.data(peer), peer, return_fitted_val=True)[1]
        for mu in (1, 0)
    )
    found = stats.hypothesis_test(model, Toys(100)).observed.minus_2_ln_q
    assert found == pytest.approx(with_signal - without, abs=1e-3)


@pytest.mark.parametrize("sizes", [(0.5,), (0.3, 0.4), (1.0, 0.1)])
def test_a_larger_excess_never_looks_less_like_a_signal(sizes):
    normalisations = [Normalisation(size, "background") for size in sizes]
    ensemble = Ensemble(TemplateModel([Channel.of([10], [20])], normalisations))
    assert (np.diff(ensemble.statistic(np.arange(500.0)[:, None])) < 0).all()


@pytest.mark.parametrize("background", [0.5, 40])
def test_no_events_limit_the_signal_to_2_996_whatever_the_backgrounds_error(background):
    errors = [0.3 * background, 0.1]
    channel = Channel.of([0.3, 0.7], [background, 1], [0, 0], background_errors=errors)
    limit = stats.strength_scan(TemplateModel([channel]), Toys(1000)).observed_limit
    assert limit.value == pytest.approx(2.996, abs=1e-3)


def test_far_tails_with_errors_in_each_bin_equal_plain_toys():
    errors = 0.3 * BACKGROUND
    channel = Channel.of(SIGNAL, BACKGROUND, background_errors=errors)
    ensemble = Ensemble(TemplateModel([channel], [Normalisation(0.1, "background")]))
    rng = np.random.default_rng(0)
    for signal, share in ((0 * SIGNAL, 0.002), (SIGNAL, 0.998)):
        value = float(ensemble.toys(signal, 200_000, rng).quantile(share))
        log, error = ensemble.far_tail(signal, value, share > 0.5, 4000, rng)
        assert np.exp(log) == pytest.approx(0.002, rel=0.2) and error < 0.05


@pytest.mark.parametrize("seed", range(6))
def test_the_fits_equal_a_general_minimiser_with_large_and_small_normalisations(seed):
    rng = np.random.default_rng(seed)
    signal, background = 10 ** rng.uniform(-1, 2, (2, 4))
    errors, counts = background * rng.uniform(0.05, 0.6, 4), rng.poisson(0.7 * background)
    channels = [
        Channel.of(signal[own], background[own], background_errors=errors[own], name=name)
        for name, own in (("first", slice(2)), ("second", slice(2, 4)))
    ]
    sizes = [Normalisation(0.4, "background"), Normalisation(0.03, channels=("first",))]
    simulated = (background / errors) ** 2

    def best(strength):
        def cost(x):
            yields = strength * signal + background * 1.4 ** x[0] * np.exp(x[2:])
            yields = yields * 1.03 ** (x[1] * np.array([1, 1, 0, 0]))
            constraints = x[:2] @ x[:2] / 2 + simulated @ (np.exp(x[2:]) - x[2:])
            return yields.sum() - counts @ np.log(yields) + constraints

        return minimize(cost, np.zeros(6), tol=1e-9).fun

    found = Ensemble(TemplateModel(channels, sizes)).statistic(counts)
    assert found == pytest.approx(2 * (best(1) - best(0)), abs=0.02)


def test_a_bound_on_cls_at_a_strong_signal_moves_no_band(monkeypatch):
    """Reweighting is made to fail in every tail beyond the toys, as it may with few of them."""
    model = TemplateModel([Channel.of(SIGNAL, BACKGROUND)])
    right = stats.strength_scan(model, Toys(20_000)).expected_limits
    monkeypatch.setattr(Ensemble, "far_tail", lambda *_: None)
    limits = stats.strength_scan(model, Toys(200)).expected_limits
    assert limits[0].value is None
    assert limits[-1].value is not None
    for limit, truth in zip(limits, right, strict=True):
        if limit.value is None:
            assert "more toys" in limit.flag
        else:
            assert limit.value == pytest.approx(truth.value, abs=3 * limit.error)


def test_reweighting_that_misses_a_way_into_the_tail_gives_way_to_the_count():
    # Most outcomes have no event under the signal, so no band can exclude far fewer than three.
    signal, background = np.array([0.001, 1]) / 1.001, np.array([7.129649, 0.10517035])
    channel = stats.Channel.of(
        signal, background, signal_errors=0.05 * signal, background_errors=background * [0.2, 1]
    )
    limits = stats.strength_scan(stats.TemplateModel([channel]), stats.Toys(20_000)).expected_limits
    assert limits[0].value == pytest.approx(3, abs=0.6)
