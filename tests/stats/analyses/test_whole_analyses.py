"""From tables of events or yields to limits and resolutions, against counts and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq
from scipy.stats import norm, poisson

import stats

EDGES = [60, 100, 120, 130, 150, 200]


def events(rng, values, unit="GeV"):
    table = pd.DataFrame({"m": values, "jets": rng.integers(2, size=len(values))})
    table.attrs["units"] = {"m": unit}
    return table


@pytest.fixture(scope="module")
def samples():
    """One background is in MeV, and the other has negative weights."""
    rng, masses = np.random.default_rng(0), np.repeat([115.0, 120, 125, 130, 135], 2000)
    signal = stats.Process.of(events(rng, rng.normal(masses, 8)), 0 * masses + 0.05, masses)
    backgrounds = {
        "flat": stats.Process.of(events(rng, rng.uniform(6e4, 2e5, 4000), "MeV"), [0.01] * 4000),
        "peak": stats.Process.of(
            events(rng, rng.normal(91, 10, 2000)), rng.choice([-0.01, 0.01], 2000, p=[0.1, 0.9])
        ),
    }
    return stats.EventSamples.of(signal, backgrounds, events(rng, rng.uniform(60, 200, 50)))


def histogram(process, jets):
    own = process[(process.table["jets"] == jets).to_numpy()]
    values = own.table["m"].clip(61, 199)
    return [np.histogram(values, EDGES, weights=own.weights**power)[0] for power in (1, 2)]


def test_channels_hold_the_histograms_of_their_events(samples):
    channels = stats.channels_from_events(samples, "m", bins=EDGES, channel="jets")
    assert channels.label == "m [GeV]"
    assert samples.backgrounds["flat"].table["m"].mean() == pytest.approx(130, abs=3)
    for jets, channel in enumerate(channels.by_mass[125]):
        signal, variance = histogram(samples.signal[samples.signal.masses == 125], jets)
        assert channel.signal == pytest.approx(signal)
        assert channel.signal_errors**2 == pytest.approx(variance)
        each = {name: histogram(it, jets) for name, it in samples.backgrounds.items()}
        for name, (yields, _) in each.items():
            assert channels.backgrounds[f"jets={jets}"][name] == pytest.approx(yields)
        totals = np.sum(list(each.values()), axis=0)
        assert [channel.background, channel.background_errors**2] == pytest.approx(totals)
        data = samples.data.query(f"jets == {jets}")["m"]
        assert channel.observed.tolist() == np.histogram(data, EDGES)[0].tolist()
    rows = channels.candidates["row after cuts"] - 1
    assert channels.candidates["value of m"].tolist() == samples.data["m"][rows].tolist()


def test_each_background_keeps_its_own_combined_values(samples):
    options = {"combine": "window", "window": (110, 140), "bins": [0, 0.5, 1]}
    channels = stats.channels_from_events(samples, "m", **options)
    for name, process in samples.backgrounds.items():
        inside = process.weights[process.table["m"].between(110, 140)].sum()
        assert channels.backgrounds["channel"][name][1] == pytest.approx(inside)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variables": "pt"}, "the signal has no column 'pt'"),
        ({"variables": "m", "combine": "window"}, "combine='window' and `window` go together"),
        ({"variables": "m", "combine": "sum"}, "`combine` is grid"),
    ],
)
def test_errors_name_the_parameter(samples, options, message):
    with pytest.raises(ValueError, match=message):
        stats.channels_from_events(samples, **options)


def test_a_table_of_one_bin_per_channel_gives_poisson_limits():
    table = {"Channel": ["ee", "mm"], "signal": [2, 4], "background": [1, 2], "Data": [1, 3]}
    channels = stats.channels_from_yields(table | {"remark": ["a", "b"]})
    analysis = stats.analyse_limits(channels, groups={"only ee": ["ee"]})

    def cls(signal, background, count):
        return poisson.cdf(count, signal + background) / poisson.cdf(count, background)

    # The two channels have the same s/b, so together they are one counting experiment.
    levels = {name: test.observed.cls for name, test in analysis.tests.items()}
    ee, mm = cls(2, 1, 1), cls(4, 2, 3)
    assert levels == pytest.approx({"Combined": cls(6, 3, 4), "ee": ee, "mm": mm, "only ee": ee})
    limit = brentq(lambda strength: cls(6 * strength, 3, 4) - 0.05, 0, 10)
    assert analysis.strength.observed_limit.value == pytest.approx(limit, rel=2e-3)
    assert "upper limits" in analysis._repr_html_()
    with pytest.raises(ValueError, match=r"`mass`: 125 is not among the test masses \(none\)"):
        stats.analyse_limits(channels, mass=125)


def test_the_mass_reach_of_a_counting_experiment():
    masses, background = np.arange(100.0, 111), 400
    signals = 100 * np.exp((100 - masses) / 10)
    table = {"mass": masses, "signal": signals, "background": [background] * len(masses)}
    scan = stats.mass_scan(stats.channels_from_yields(table).models())
    medians = poisson.median(signals + background)
    sigmas = norm.isf(poisson.sf(medians - 1, background))
    assert stats.mass_reach(scan, 3).value == pytest.approx(np.interp(-3, -sigmas, masses))
    assert np.isnan([stats.mass_reach(scan, level).value for level in (1, 6)]).all()


def test_an_exponential_signal_is_interpolated_exactly():
    table = {"mass": [100, 110, 120], "signal": [16, 4, 1], "background": [5, 5, 5]}
    channels = stats.channels_from_yields(table, test_masses=[105, 115])
    assert [it.signal[0] for it in channels.models().values()] == pytest.approx([8, 2])


def test_resolutions_of_gaussian_peaks_are_in_the_ratio_of_their_widths():
    rng, masses = np.random.default_rng(1), np.repeat(np.arange(110.0, 141, 5), 3000)
    table = {"narrow": rng.normal(masses, 10), "wide": rng.normal(masses, 20)}
    signal = stats.Process.of(table, masses=masses).scaled_to(100)
    found = stats.compare_resolutions(
        stats.EventSamples.of(signal), list(table), at=[125], toys=200
    )
    assert found.curves()["narrow"].resolution[0] == pytest.approx(10 / 100**0.5, rel=0.1)
    ratio = found.ratios()["wide"]
    assert abs(ratio.mean - 2) < 3 * ratio.mean_error < 0.5
    assert "narrow" in found._repr_html_()


def test_a_peak_with_a_tail_is_the_convolution():
    def below(edge):
        return quad(lambda loss: np.exp(-loss / 4) / 4 * norm.cdf(edge, 125 - loss, 3), 0, 200)[0]

    expected = np.diff([below(edge) for edge in EDGES])
    assert stats.peak_shares(EDGES, 125, 3, tail=4) == pytest.approx(expected, abs=1e-7)


def test_error_rates_of_a_counting_experiment():
    signal, background = 8, 5
    rates = stats.error_rates(stats.TemplateModel([stats.Channel.of([signal], [background])]))
    counts, even = np.arange(60), signal / np.log1p(signal / background)
    cl_sb, chances = (it(counts, signal + background) for it in (poisson.cdf, poisson.pmf))
    expected = {
        "background_like_signal": poisson.sf(even, background),
        "signal_like_background": poisson.cdf(even, signal + background),
        "false_exclusion": chances[cl_sb < 0.05 * poisson.cdf(counts, background)].sum(),
        "false_exclusion_cl_sb": chances[cl_sb < 0.05].sum(),
    }
    for name, rate in vars(rates).items():
        assert abs(rate.value - expected[name]) < 4 * rate.error < 0.01, name


def test_the_least_median_lies_at_the_injected_mass():
    edges = np.linspace(80, 160, 41)
    models = {
        mass: stats.TemplateModel(
            [stats.Channel.of(60 * stats.peak_shares(edges, mass, 5), np.full(40, 10))]
        )
        for mass in (112, 115, 118, 121, 124)
    }
    assert stats.injected_minimum(models, models[118], 2000).value == pytest.approx(118, abs=0.2)
