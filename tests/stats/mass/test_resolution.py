import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import stats
from stats.mass.split_templates import GROUPS, OMISSIONS, jackknife_error

MASSES, EDGES = np.linspace(120, 200, 9), np.linspace(60, 260, 21)
SIGNAL = 600 * (MASSES[:, None] / 160) ** 3 * np.diff(norm.cdf(EDGES, MASSES[:, None], 22))
BACKGROUND = 80 * np.exp(-np.arange(20) / 9)


@pytest.fixture(scope="module")
def model():
    return stats.MassModel(stats.morph_signal(MASSES, SIGNAL), BACKGROUND)


@pytest.mark.parametrize("use_rate", [False, True])
def test_scan_equals_a_general_minimiser(model, use_rate):
    data = np.random.default_rng(0).poisson(1.1 * SIGNAL[4] + BACKGROUND)

    def profiled(mass):
        def cost(x):
            expected = 1.1 ** x[0] * ((1 if use_rate else x[1]) * model.signal(mass) + BACKGROUND)
            return expected.sum() - data @ np.log(expected) + x[0] ** 2 / 2

        return minimize(cost, [0, 1], bounds=[(-20, 20), (0, 9)], tol=1e-13).fun

    fit = model.fit(data, use_rate=use_rate)
    lowest = profiled(fit.mass)
    expected = [profiled(mass) - lowest for mass in fit.hypotheses[::256]]
    assert fit.delta_nll[::256] == pytest.approx(expected, abs=3e-3)
    rises = [profiled(fit.mass + side * fit.error) - lowest for side in (-1, 1)]
    assert rises == pytest.approx([0.5, 0.5], abs=0.02)
    assert fit.flags == ()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pyhf_reproduces_the_mass_scan(model):
    pyhf = pytest.importorskip("pyhf")
    data = np.random.default_rng(1).poisson(SIGNAL[4] + BACKGROUND)
    fit, costs = model.fit(data), []
    for mass in fit.hypotheses[[900, 1024]]:
        workspace = pyhf.Workspace(stats.to_histfactory(model.at(mass, data)))
        peer = workspace.model()
        costs += [
            pyhf.infer.mle.fixed_poi_fit(1, workspace.data(peer), peer, return_fitted_val=True)[1]
        ]
    assert fit.delta_nll[900] - fit.delta_nll[1024] == pytest.approx(
        (costs[0] - costs[1]) / 2, abs=1e-3
    )


def test_pulls_are_standard_and_the_estimates_agree():
    study = stats.binned_mass_resolution(SIGNAL, MASSES, BACKGROUND, at=[140, 170], toys=6000)
    for curve in (study.shape, study.shape_and_rate):
        assert curve.pull_mean == pytest.approx([0, 0], abs=0.05)
        assert curve.pull_width == pytest.approx([1, 1], abs=0.05)
        assert curve.coverage == pytest.approx([0.683, 0.683], abs=0.025)
        for estimate in (curve.asimov, curve.fisher, curve.spread):
            assert estimate == pytest.approx(curve.resolution, rel=0.05)
        assert curve.flags == ((), ())
    assert (study.shape_and_rate.resolution < study.shape.resolution).all()


def simulate(seed, events=1500):
    rng = np.random.default_rng(seed)
    masses = np.repeat(MASSES, events)
    return rng, masses, np.full(len(masses), 100 / events)


def test_a_gaussian_resolves_its_width_over_root_n_and_ratios_are_paired():
    rng, masses, weights = simulate(0, 4000)
    sharp = rng.normal(masses, 20)
    first, second, nearly_first = (
        stats.mass_resolution(
            values, masses, signal_weights=weights, toys=1000, at=[150, 160, 170]
        ).shape
        for values in (sharp, rng.normal(sharp, 15), 2 * sharp)
    )
    assert first.resolution == pytest.approx([2, 2, 2], rel=0.06)
    ratio = second.ratio(first)
    assert ratio.mean == pytest.approx(1.25, abs=3 * ratio.mean_error)
    assert nearly_first.ratio(first).errors.max() < first.error.min() / 2 / 2


@pytest.mark.parametrize("seed", range(3))
def test_template_noise_is_not_resolution(seed):
    rng, masses, weights = simulate(seed)
    study = stats.mass_resolution(
        rng.normal(150, 20, len(masses)),
        masses,
        rng.gamma(6, 20, 3000),
        signal_weights=1000 * weights * (masses / 160) ** 6,
        background_weights=np.full(3000, 30.0),
        toys=100,
    )
    # The parabolas alone would claim one.
    assert np.median(study.shape.parabola) < 10
    assert np.isinf([study.shape.resolution, study.shape.asimov, study.shape.fisher]).all()
    assert all("no resolution" in flags[0] for flags in study.shape.flags)
    assert np.isfinite(study.shape_and_rate.resolution[2:-2]).all()
    fit = study.measure(study.model.signal(160) + study.model.background, use_rate=False)
    assert fit.error == np.inf


@pytest.mark.parametrize("noisy", [False, True])
def test_binned_yields_with_one_shape_give_no_resolution(noisy):
    signal = np.tile(50 * SIGNAL[4], (9, 1))
    errors = noisy * 5 * np.sqrt(signal)
    signal = 25.0 * np.random.default_rng(0).poisson(signal / 25) if noisy else signal
    study = stats.binned_mass_resolution(signal, MASSES, signal_errors=errors, toys=20)
    assert np.isinf(study.shape.resolution).all()


def test_two_variables_add_their_information():
    rng, masses, weights = simulate(3, 5000)
    values = rng.normal(masses[:, None], 30, (len(masses), 2))
    study = stats.mass_resolution(values, masses, signal_weights=weights, toys=200, at=[160])
    assert study.shape.resolution[0] == pytest.approx(3 / 2**0.5, rel=0.1)


def test_negative_weights_drawn_with_the_same_seed_are_split_evenly():
    rng, masses, weights = simulate(0, 4000)
    weights = 2 * weights * rng.choice([1, 1, 1, -1], len(masses))
    values = rng.normal(masses, 20)
    curve = stats.mass_resolution(values, masses, signal_weights=weights, toys=200, at=[160]).shape
    assert curve.resolution[0] == pytest.approx(2, abs=3 * curve.error[0])


@pytest.mark.parametrize("width", [10, 3])
def test_three_masses_with_empty_bins_suffice(width):
    masses = np.repeat([100.0, 110, 120], 1000)
    values, weights = np.random.default_rng(0).normal(masses, width), np.full(3000, 0.1)
    curve = stats.mass_resolution(values, masses, signal_weights=weights, toys=200, at=[110]).shape
    assert curve.resolution[0] == pytest.approx(width / 10, rel=0.15)


def test_results_do_not_depend_on_threads():
    first, second = (
        stats.binned_mass_resolution(SIGNAL, MASSES, toys=50, jobs=jobs).shape.table()
        for jobs in (1, 2)
    )
    assert first.equals(second)


def test_edges_and_empty_data_are_flagged(model):
    beyond = 600 * np.diff(norm.cdf(EDGES, 105, 22)) + BACKGROUND
    assert "edge" in model.fit(beyond, use_rate=False).flags[0]
    empty = model.fit(np.zeros(20), use_rate=False)
    assert empty.flags and np.isfinite(empty.delta_nll).all()
    curve = stats.binned_mass_resolution(SIGNAL, MASSES, BACKGROUND, at=[120], toys=400).shape
    assert curve.failed[0] == pytest.approx(0.5, abs=0.1) and "edge" in curve.flags[0][0]


def test_a_handful_of_events_never_gives_a_silent_nan():
    for background in (None, BACKGROUND / 300):
        study = stats.binned_mass_resolution(SIGNAL / 300, MASSES, background, toys=200)
        for curve in (study.shape, study.shape_and_rate):
            table = curve.table()
            finite = np.isfinite(table.drop(columns="flags")).all(axis=1)
            assert (finite | (table["flags"] != "")).all()
            assert not table["resolution"].isna().any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"background": np.r_[BACKGROUND[:-1], 0]}, "bin 19 has signal but no background"),
        ({"background": BACKGROUND[:-1]}, "mismatched binning"),
        ({"signal": -SIGNAL}, "mass 120 is -.* in bin 0"),
        ({"signal": SIGNAL[:2], "masses": MASSES[:2]}, "3 to 200 distinct masses"),
        ({"at": [125]}, "no signal is simulated at mass 125"),
        ({"normalisation": 10}, "0.1 is 10%"),
    ],
)
def test_bad_input_names_its_cause(changes, message):
    with pytest.raises(ValueError, match=message):
        stats.binned_mass_resolution(**{"signal": SIGNAL, "masses": MASSES} | changes)


def test_a_measured_mass_does_not_depend_on_the_masses_studied():
    rng, masses, weights = simulate(0, 300)
    values, data = rng.normal(masses, 20), rng.normal(140, 20, 100)
    near, far = (
        study.measure(study.binning.fill(data))
        for at in ([140], [190])
        for study in [stats.mass_resolution(values, masses, signal_weights=weights, toys=20, at=at)]
    )
    assert (near.error, near.template_error) == (far.error, far.template_error)
    assert near.error == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize("use_rate", [False, True])
def test_data_that_no_mass_describes_are_flagged(model, use_rate):
    data = np.random.default_rng(0).poisson(SIGNAL[1] / 2 + SIGNAL[7] / 2 + BACKGROUND)
    assert "no mass describes the data" in model.fit(data, use_rate=use_rate).flags[-1]


@pytest.mark.parametrize(("mean", "variance"), [(0, 1), (3, 19)])
def test_the_jackknife_counts_a_product_of_noises_once(mean, variance):
    groups = np.random.default_rng(0).normal(mean, GROUPS**0.5, (GROUPS, 2, 4000))
    replicas = [np.delete(groups, out, axis=0).mean(axis=0).prod(axis=0) for out in OMISSIONS]
    # For a product of nothing but noise the plain jackknife gives 2, and the floor leaves some.
    assert np.mean(jackknife_error(np.array(replicas)) ** 2) == pytest.approx(variance, abs=0.45)


def test_a_small_simulation_is_flagged_and_its_noise_is_an_error_not_a_loss_of_coverage():
    rng, masses, weights = simulate(1, 2000)
    values = rng.normal(masses, 20)
    study = stats.mass_resolution(values, masses, signal_weights=100 * weights, toys=1000, at=[160])
    assert study.shape.coverage[0] == pytest.approx(0.68, abs=0.1)
    assert "simulation is small" in study.shape.flags[0][0]
    fit = study.measure(study.model.signal(160), use_rate=False)
    assert fit.total_error > 1.3 * fit.error


@pytest.mark.parametrize("width", [0.5, 2, 5])
def test_the_default_bins_resolve_a_narrow_peak(width):
    masses = np.repeat(160 + width * np.arange(-12, 13), 2000)
    values, weights = np.random.default_rng(0).normal(masses, width), np.full(len(masses), 0.05)
    curve = stats.mass_resolution(values, masses, signal_weights=weights, toys=200, at=[160]).shape
    assert curve.resolution[0] == pytest.approx(width / 10, rel=0.07)
    assert curve.flags == ((),)


def test_a_narrow_peak_on_a_background_has_its_fisher_information():
    rng, masses = np.random.default_rng(1), np.repeat(np.arange(140, 181, 2.0), 3000)
    study = stats.mass_resolution(
        rng.normal(masses, 2),
        masses,
        rng.uniform(120, 200, 40_000),
        signal_weights=rng.choice([1, 1, 1, 1, -1], len(masses)) * 200 / 0.6 / 3000,
        background_weights=np.full(40_000, 800 / 40_000),
        toys=200,
        at=[160],
    )
    x = np.linspace(-20, 20, 2001)
    peak = 200 * norm.pdf(x, 0, 2)
    information = np.trapezoid((peak * x / 4) ** 2 / (peak + 10), x)
    assert study.shape.resolution[0] == pytest.approx(information**-0.5, rel=0.1)


def test_bins_that_hide_a_peak_are_flagged():
    masses = np.repeat(np.arange(150, 171.0), 300)
    values = np.random.default_rng(0).normal(masses, 1)
    curve = stats.mass_resolution(values, masses, bins=6, toys=20, at=[160]).shape
    assert any("bins are too wide" in flag for flag in curve.flags[0])
