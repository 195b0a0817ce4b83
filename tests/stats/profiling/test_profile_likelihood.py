from dataclasses import replace

import numpy as np
import pyhf
import pytest
from scipy.optimize import brentq
from scipy.stats import chi2, norm, poisson

import stats
from experiments.benchmarks import systematics as reference
from stats.profiling import minimising
from stats.templates.nuisances import nuisances_of

# pyhf 0.7.6 uses parts of jsonschema and NumPy that are deprecated.
uses_pyhf = pytest.mark.filterwarnings("ignore::DeprecationWarning")
TOYS = stats.Toys(20_000)


def likelihood_of(signal, background, observed=None, method="auto", **options):
    region = stats.Region.of(signal, {"ww": background}, observed)
    return stats.ProfileLikelihood(stats.ProfileModel([region], **options), method, TOYS)


def effects_of(template, **options):
    model = stats.ProfileModel(
        [stats.Region.of(0 * template.yields + 1, {"ww": template})], **options
    )
    return nuisances_of(model).effects["channel", "ww"]


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    reference.write_histograms(path := tmp_path_factory.mktemp("shapes") / "shapes.root", seed=4)
    return reference.read_channels(path)


@pytest.fixture(scope="module")
def analysis(channels):
    return stats.analyse_limits(channels, free=["top"])


@uses_pyhf
def test_limits_agree_with_a_workspace_written_by_hand(analysis):
    workspace, limits = reference.handwritten_workspace(4), list(analysis.strength.limits.values())
    assert analysis.method == "asymptotic" and analysis.fit.strength.value > 0
    for band in (0, 1, 5):
        # A limit that is 1% off would move CLs by about 4%.
        cls = reference.pyhf_cls(workspace, limits[band].value)[band]
        assert cls == pytest.approx(0.05, rel=0.005)
    model = workspace.model()
    p_value = pyhf.infer.hypotest(0, workspace.data(model), model, test_stat="q0")
    assert analysis.tests["Combined"].observed.p_value == pytest.approx(p_value, rel=0.005)


@uses_pyhf
def test_the_exported_workspace_is_the_one_that_is_fitted(channels, analysis):
    workspace = pyhf.Workspace(stats.to_histfactory(channels.profile_models(free=["top"])[None]))
    model = workspace.model()
    found = dict(
        zip(model.config.par_names, pyhf.infer.mle.fit(workspace.data(model), model), strict=True)
    )
    fit = analysis.fit
    for name, ours in {"mu": fit.strength, **fit.pulls, **fit.normalisations}.items():
        assert ours.value == pytest.approx(found[name], abs=0.02 * ours.error)


def test_one_bin_has_the_closed_forms_of_cowan_et_al():
    likelihood = likelihood_of([10.0], [100.0], [130], "asymptotic")

    def q(count, mean):
        return 2 * (mean - count + count * np.log(count / mean))

    test = likelihood.test()
    assert test.observed.significance == pytest.approx(q(130, 100) ** 0.5, rel=1e-4)
    assert test.expected_with_signal.significance == pytest.approx(q(110, 100) ** 0.5, rel=1e-4)

    def cls(strength):
        seen, asimov = (q(count, 100 + 10 * strength) ** 0.5 for count in (130, 100))
        return norm.sf(seen) / norm.cdf(asimov - seen)

    expected = brentq(lambda it: q(100, 100 + 10 * it) - norm.isf(0.025) ** 2, 0.1, 10)
    limits = likelihood.strength_scan().limits
    assert limits["Observed"].value == pytest.approx(
        brentq(lambda it: cls(it) - 0.05, 3, 9), rel=1e-3
    )
    assert limits["Expected"].value == pytest.approx(expected, rel=1e-3)


def test_a_control_region_gives_the_significance_of_li_and_ma():
    regions = [
        stats.Region.of([5.0], {"ww": [40.0]}, [90], name="on"),
        stats.Region.of(None, {"ww": [120.0]}, [150], name="off", control=True),
    ]
    found = stats.analyse_limits(stats.Channels.of(regions), free=["ww"])
    expected = np.sqrt(2 * (90 * np.log(4 * 90 / 240) + 150 * np.log(4 / 3 * 150 / 240)))
    assert list(found.tests) == ["Combined"]
    assert found.tests["Combined"].observed.significance == pytest.approx(expected, rel=1e-4)
    assert found.fit.normalisations["mu_ww"].value == pytest.approx(1.25, rel=1e-3)
    assert found.fit.strength.error == pytest.approx(np.sqrt(90 + 150 / 9) / 5, rel=0.01)
    with pytest.raises(ValueError, match="cannot tell the signal and ww apart"):
        stats.analyse_limits(stats.Channels.of(regions[:1]), free=["ww"])
    toys = stats.analyse_limits(stats.Channels.of(regions), toys=TOYS, free=["ww"], method="toys")
    assert toys.tests["Combined"].observed.significance == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("background", "count"), [(1, 0), (1, 1), (3, 9), (15, 0), (30, 30)])
def test_a_tiny_variation_leaves_the_exact_poisson_limit(background, count):
    def limit(count):
        def cls(signal):
            return poisson.cdf(count, background + signal) / poisson.cdf(count, background)

        return brentq(lambda it: cls(it) - 0.05, 1, 50)

    likelihood = likelihood_of(
        [1], stats.Template.of([background], variations={"a": 1.001}), [count]
    )
    counts = [count, *poisson.ppf(norm.cdf([-2, -1, 0, 1, 2]), background)]
    found = [it.value for it in likelihood.strength_scan().limits.values()]
    assert found == pytest.approx(list(map(limit, counts)), rel=0.02)
    p_value = poisson.sf(count - 1, background)
    assert likelihood.test().observed.p_value == pytest.approx(p_value, rel=0.05)


def test_no_band_excludes_fewer_than_three_signal_events():
    signal = stats.Template.of([0.001, 0.999], [0, 0.05])
    background = stats.Template.of([7, 0.1], [1.4, 0.1], variations={"a": 1.3})
    limits = likelihood_of(signal, background).strength_scan().limits
    assert min(it.value for it in limits.values()) == pytest.approx(-np.log(0.05), rel=0.002)


@pytest.mark.parametrize("counts", [(40, 5, 1), (30, 2, 0), (45, 8, 3)])
def test_few_events_have_the_limit_of_toys_that_are_each_fitted(counts):
    signal, background = np.array([0.1, 0.3, 0.6]), np.array([40, 4, 0.8])
    up = background * [1.1, 1.3, 1.5]
    template = stats.Template.of(background, variations={"a": up})
    likelihood = likelihood_of(signal, template, counts)
    limit = likelihood.strength_scan().observed_limit.value
    # Each toy is fitted with the signal and without, on a grid of the nuisance parameter.
    pulls, rate = np.linspace(-4, 4, 41), up.sum() / background.sum()
    shapes = background + np.outer(pulls, up / rate - background)
    means = (
        np.array([0, limit])[:, None, None] * signal + shapes.clip(1e-6) * rate ** pulls[:, None]
    )

    def costs(counts, auxiliary):
        constraint = (auxiliary[:, None, None] - pulls) ** 2 / 2
        return means.sum(axis=2) - np.tensordot(counts, np.log(means), (1, 2)) + constraint

    def statistic(costs):
        return costs[:, -1].min(axis=1) - costs[:, 0].min(axis=1)

    rng, seen, tails = np.random.default_rng(0), costs(np.array([counts]), np.zeros(1)), []
    for row in (-1, 0):
        best = seen[0, row].argmin()
        toys = rng.poisson(means[row, best], (30_000, 3)), rng.normal(pulls[best], 1, 30_000)
        tails.append(np.mean(statistic(costs(*toys)) >= statistic(seen)))
    # A limit that is 4% off would move CLs by about 15%.
    assert likelihood.method == "toys" and tails[0] / tails[1] == pytest.approx(0.05, rel=0.15)


def test_errors_and_impacts_in_the_gaussian_limit():
    background = stats.Template.of([1e6], [500], variations={"a": 1.002, "b": 1.001})
    fit = likelihood_of([1000.0], background).fit()
    parts = fit.statistical_error, fit.simulation_error, fit.systematic_error
    assert parts == pytest.approx([1, 0.5, 5**0.5], rel=0.01)
    assert list(fit.impacts) == ["a", "b"]
    assert list(vars(fit.impacts["a"]).values()) == pytest.approx([-2, 2, -2, 2], rel=0.01)
    assert fit.prefit["channel"].errors == pytest.approx(np.sqrt(500**2 + 5e6), rel=0.01)
    assert fit.postfit["channel"].errors == pytest.approx(1000, rel=0.01)


def test_the_goodness_of_fit_is_the_deviance_of_the_saturated_model():
    counts, background = np.array([30, 14, 0, 25]), np.array([20.0, 20, 6, 20])
    fit = likelihood_of([4.0, 0, 0, 0], background, counts).fit()
    deviance = 2 * (6 + 14 * np.log(0.7) + 6 - 5 + 25 * np.log(1.25))
    assert (fit.goodness.statistic, fit.goodness.degrees_of_freedom) == (pytest.approx(deviance), 3)
    assert fit.goodness.p_value == pytest.approx(chi2.sf(deviance, 3), rel=1e-4)
    assert fit.background_goodness.degrees_of_freedom == 4
    far = likelihood_of([4.0, 0, 0, 0], background, 2 * counts).fit()
    assert [any("does not describe" in flag for flag in it.flags) for it in (fit, far)] == [
        False,
        True,
    ]


def test_injected_shifts_have_pulls_of_mean_0_and_width_1():
    pulls = reference.pull_trials(100)
    assert abs(pulls.mean(skipna=False)).max() < 3 / 100**0.5
    assert abs(pulls.std() - 1).max() < 3 / 200**0.5


def test_a_variation_of_size_zero_changes_no_yield_and_no_limit():
    assert [it.value for it in reference.zero_variation()] == [0, 0, 0]


def test_one_side_is_mirrored_and_an_envelope_is_taken_bin_by_bin():
    nominal = np.array([10.0, 10, 1])
    variations = {
        "up": [7, 31, 4],
        "scales": stats.Varied([[11, 9, 1], [12, 11, 1]], "envelope"),
    }
    effects = effects_of(stats.Template.of(nominal, variations=variations))
    assert effects["up"].rates == pytest.approx((2, 0.5))
    # The last bin's mirror image is 0, and no bin goes below that.
    assert effects["up"].shapes[1] == pytest.approx([16.5, 4.5, 0])
    envelope = np.array(effects["scales"].shapes) * np.array(effects["scales"].rates)[:, None]
    assert envelope == pytest.approx(np.array([[12, 11, 1], [10, 9, 1]]))


def test_replicas_keep_the_covariance_of_the_bins():
    rng, nominal = np.random.default_rng(0), np.full(6, 1e4)
    replicas = nominal + rng.normal(size=(100, 2)) @ [np.full(6, 100), np.linspace(-80, 80, 6)]
    template = stats.Template.of(nominal, variations={"pdf": stats.Varied(replicas, "replicas")})
    effects = effects_of(template)
    shifts = np.array([it.shapes[0] * it.rates[0] - nominal for it in effects.values()])
    assert list(effects) == ["pdf_1", "pdf_2"]
    assert shifts.T @ shifts == pytest.approx(np.cov(replicas.T))


def test_the_noise_of_another_sample_does_not_constrain_its_parameter():
    rng, edges = np.random.default_rng(0), np.linspace(0, 1, 41)
    nominal, other = (
        stats.Process.of({"x": rng.uniform(size=20_000) ** power}) for power in (1, 1.01)
    )
    shower = stats.Varied([replace(other, weights=1.02 * other.weights)], independent=True)
    samples = stats.EventSamples.of(
        stats.Process.of({"x": rng.normal(0.5, 0.05, 1000)}, np.full(1000, 0.1)),
        {"ww": stats.Process.of(nominal.table, variations={"shower": shower})},
    )
    channels = stats.channels_from_events(samples, "x", bins=edges)
    raw, smooth = (stats.analyse_limits(channels, smooth=it) for it in (False, True))
    assert raw.fit.pulls["shower"].error < smooth.fit.pulls["shower"].error / 1.5
    assert raw.strength.expected_limits[2].value < smooth.strength.expected_limits[2].value
    assert "smoothed" in smooth.notes[0]


@pytest.mark.parametrize(("size", "place"), [(0.3, 9), (0.07, 3), (0.03, 9)])
def test_smoothing_spares_a_significant_feature_and_one_beneath_the_signal(size, place):
    nominal, bins = np.full(20, 1e4), np.arange(20)
    bump = nominal * (1 + size * (bins == place))
    varied = stats.Varied([bump], independent=True)
    template = stats.Template.of(nominal, np.full(20, 100), variations={"model": varied})
    model = stats.ProfileModel([stats.Region.of(100.0 * (bins == 9), {"ww": template})])
    effect = nuisances_of(model).effects["channel", "ww"]["model"]
    assert effect.shapes[0] * effect.rates[0] == pytest.approx(bump)


def test_new_weights_are_never_smoothed():
    rng = np.random.default_rng(0)
    values, factors = rng.uniform(size=2000), rng.normal(1.1, 0.5, 2000)
    samples = stats.EventSamples.of(
        stats.Process.of({"x": rng.normal(0.5, 0.05, 1000)}),
        {"ww": stats.Process.of({"x": values}, np.full(2000, 50), variations={"w": 50 * factors})},
    )
    channels = stats.channels_from_events(samples, "x", bins=(edges := np.linspace(0, 1, 21)))
    effect = nuisances_of(channels.profile_models()[None]).effects["channel", "ww"]["w"]
    raw = np.histogram(values, edges, weights=50 * factors)[0]
    assert effect.shapes[0] * effect.rates[0] == pytest.approx(raw)


def test_empty_and_negative_bins_and_few_events():
    backgrounds = {
        "ww": stats.Template.of([3, 0, 0.5, 0], [1, 0, 0.3, 0], variations={"a": [1, 0, 2, 0]}),
        "top": stats.Template.of([-0.5, 1, 0, 0], [0.4, 0.5, 0, 0], variations={"a": [0, 2, 0, 0]}),
    }
    region = stats.Region.of([1, 1, 2, 0], backgrounds, [0, 0, 0, 0])
    found = stats.analyse_limits(stats.Channels.of([region]))
    # With no events the exact limit is 3 of the 4 signal events.
    assert found.strength.observed_limit.value == pytest.approx(0.75, rel=0.03)
    assert found.fit.strength.value == 0 and "held at zero" in found.fit.flags[-1]
    for count in (5, 50):
        flags = likelihood_of([5], [count], [count], "asymptotic").fit().flags
        assert any("background events" in flag for flag in flags) == (count == 5)
    with pytest.raises(ValueError, match="bin 3 of channel has data but no background"):
        stats.ProfileModel([stats.Region.of([1, 1, 2, 0], backgrounds, [0, 0, 0, 1])])


def test_a_negative_fitted_signal_is_not_magnified():
    yields = likelihood_of([5, 5], [50, 50], [40, 40]).fit().postfit["channel"]
    # Interpolating a shape can leave a bin just beyond zero.
    axes = stats.plot_fitted_yields(replace(yields, signal=np.array([-10, 1e-9])))
    assert 50 < axes.child_axes[0].get_ylim()[1] < 100


def test_a_free_normalisation_stops_at_zero():
    backgrounds = {"ww": [50.0, 50, 50], "top": [0, 0, 20.0]}
    model = stats.ProfileModel(
        [stats.Region.of([5, 0, 0], backgrounds, [55, 50, 30])], free=["top"]
    )
    fit = stats.ProfileLikelihood(model).fit()
    assert fit.normalisations["mu_top"].value == 0 and "stopped at zero" in fit.flags[0]
    assert fit.strength.value == pytest.approx(1, abs=0.01)


def test_a_mass_whose_fit_fails_is_left_out_and_named(monkeypatch):
    background = stats.Template.of([50.0, 50], variations={"a": [55, 48]})
    regions = {it: [stats.Region.of([it, 5], {"ww": background}, [50, 52])] for it in (1, 2, 3)}
    attempt = minimising.Likelihood._attempt

    def failing(self, data, start, free, careful):
        values, is_valid = attempt(self, data, start, free, careful)
        return values, is_valid and self.expected(self.start)[0] != 52

    monkeypatch.setattr(minimising.Likelihood, "_attempt", failing)
    found = stats.analyse_limits(stats.Channels.of(regions), mass=1)
    assert list(found.strengths) == found.mass_scan.points.tolist() == [1, 3]
    assert "Mass 2 has no limit, because the fit with mu = 0 did not converge." in found.notes
    with pytest.raises(ValueError, match="did not converge"):
        stats.analyse_limits(stats.Channels.of(regions), mass=2)


def test_the_parts_of_a_search_keep_its_control_regions(channels):
    control, search = sorted(channels.regions[None], key=lambda it: not it.control)
    twin = replace(search, channel=replace(search.channel, name="twin"))
    both = stats.analyse_limits(stats.Channels.of([search, twin, control]), free=["top"])
    alone = stats.ProfileLikelihood(stats.ProfileModel([search, control], free=["top"])).test()
    assert list(both.tests) == ["Combined", "search", "twin"]
    assert both.tests["twin"].observed.cls == pytest.approx(alone.observed.cls, rel=1e-3)


def test_a_signal_that_the_fit_can_remove_keeps_the_limits_that_exist():
    # Taking all of this signal away costs q = 9, which the band at +2σ never exceeds.
    likelihood = likelihood_of(stats.Template.of([3.0], [1.0]), [1e4])
    limits = likelihood.strength_scan().expected_limits
    median = 1.96 * 100 / np.sqrt(9 - 1.96**2)
    assert limits[2].value == pytest.approx(median, rel=0.02)
    assert limits[4].value is None and "above the scanned" in limits[4].flag
    assert "simulate more signal" in likelihood.fit().flags[0]
