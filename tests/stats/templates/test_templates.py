import hist
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.stats import norm

import stats


@given(st.integers(0, 10_000), st.integers(1, 3), st.integers(100, 2000))
def test_automatic_bins_keep_every_event_and_enough_background(seed, dimensions, events):
    rng = np.random.default_rng(seed)
    signal = stats.Sample.of("signal", rng.normal(3, 1, (300, dimensions)))
    values = rng.exponential(1, (events, dimensions)).round(seed % 3)
    values[:3, 0] = np.nan, np.inf, -np.inf
    weights = 1e-8 * rng.choice([1, 1, 1, 1, 1, -1], events)
    binning = stats.choose_binning(signal, [stats.Sample.of("background", values, weights)])
    template = binning.fill(values, weights)
    assert (template.values() >= np.sqrt(10 * template.variances()) * (1 - 1e-9)).all()
    assert (template.values() > 0).all()
    assert template.values().sum() == pytest.approx(weights.sum(), rel=1e-9, abs=0)
    assert template.variances().sum() == pytest.approx((weights**2).sum(), rel=1e-9, abs=0)


def test_given_edges_fill_as_numpy_does_and_merge_where_background_is_absent():
    rng = np.random.default_rng(0)
    values, weights = rng.uniform(0, 3, 500), rng.uniform(0, 2, 500)
    sample = stats.Sample.of("events", values, weights)
    binning = stats.choose_binning(sample, [sample], [0, 1, 2, 3, 4])
    assert binning.axis.edges.tolist() == [0, 1, 2, 4]
    expected = np.histogram(values, [0, 1, 2, 4], weights=weights)[0]
    assert binning.fill(values, weights).values() == pytest.approx(expected)


def test_too_many_cells_are_refused():
    with pytest.raises(ValueError, match="more than the limit"):
        stats.choose_binning(stats.Sample.of("signal", np.arange(1200).reshape(100, 12)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [1, 0], [0, 0]), "bin 1 of channel has signal but no background"),
        (([1, 0], [1, 0], [0, 2]), "bin 1 of channel has data but no background"),
        (([1, 1], [1, -2], [0, 0]), "background is -2 in bin 1"),
        (([np.nan, 1], [1, 2], [0, 0]), "signal is nan in bin 0"),
        (([1, 1], [1, 1, 1], [0, 0]), "mismatched binning"),
        (([], [], []), "no bins"),
    ],
)
def test_impossible_yields_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        stats.cls(*arguments)


def test_histograms_must_share_edges():
    signal, background = (
        hist.Hist.new.Reg(2, 0, top).Double().fill([0.1, 0.9]) for top in (1, 1.1)
    )
    with pytest.raises(ValueError, match="different bin edges"):
        stats.cls(signal, background, [1, 1])


@pytest.mark.parametrize("width", [3, 20])
def test_exact_templates_interpolate_a_moving_peak(width):
    masses, edges = np.arange(100, 141, 5.0), np.arange(80, 161, 2.0)

    def yields(mass):
        return 1e4 / mass * np.diff(norm.cdf(edges, mass, width))

    morph = stats.morph_signal(masses, [yields(mass) for mass in masses])
    for mass in (100, 112.5, 126, 140):
        assert morph(mass) == pytest.approx(yields(mass), abs=0.01 * yields(mass).max())
    with pytest.raises(ValueError, match="outside the simulated range"):
        morph(141)


def test_noisy_templates_come_out_closer_to_the_truth():
    masses = np.linspace(120, 200, 33)
    truth = 1000 * np.diff(norm.cdf(np.linspace(80, 240, 21), masses[:, None], 25))
    noisy = np.random.default_rng(0).poisson(truth)
    smooth = stats.morph_signal(masses, noisy, noisy)(masses)
    assert ((smooth - truth) ** 2 / truth).mean() < 0.2


def test_information_and_its_errors_match_a_gaussian_and_repeated_samples():
    rng, rows = np.random.default_rng(0), []
    for _ in range(80):
        masses, weights = rng.uniform(120, 200, 15_000), 1e-8 * rng.normal(1, 0.6, 15_000)
        sharp = rng.normal(masses, 30)
        first, second, blind = (
            stats.mass_information(values, masses, weights)
            for values in (sharp, rng.normal(sharp, 20), rng.normal(size=15_000))
        )
        rows.append((first.value, first.error, *second.ratio(first), blind.value))
    value, error, ratio, ratio_error, blind = np.transpose(rows)
    assert value.mean() == pytest.approx(1 / 30**2, rel=0.07)
    assert ratio.mean() == pytest.approx(900 / 1300, rel=0.04)
    assert error.mean() == pytest.approx(value.std(), rel=0.25)
    # First-order errors count the noise term twice, so they err on the large side.
    assert 0.9 < ratio_error.mean() / ratio.std() < 2**0.5
    assert abs(blind.mean()) < 3 * blind.std() / 80**0.5


def test_a_faint_signal_is_also_drawn_enlarged():
    ax = stats.plot_templates(stats.Channel.of([1, 3], [900, 500]), Figure().subplots())
    drawn = {patch.get_label(): patch.get_data().values.tolist() for patch in ax.patches}
    assert drawn["Signal × 100"] == [100, 300]


def test_a_long_tail_does_not_squeeze_the_other_bins():
    channel = stats.Channel.of([1] * 4, [9] * 4, edges=[-500, -3, -2, -1, 0])
    ax = stats.plot_templates(channel, Figure().subplots())
    assert np.diff(ax.patches[0].get_data().edges).tolist() == [1] * 4
    assert ax.get_xticks().tolist() == [1, 2, 3]
    assert [it.get_text() for it in ax.get_xticklabels()] == ["−3", "−2", "−1"]


@pytest.mark.parametrize("width", [0.1, 0.5, 2, 10])
def test_default_bins_keep_the_significance_of_a_peak_at_every_mass(width):
    rng, points = np.random.default_rng(0), np.arange(120, 201, 10)
    masses = np.repeat(points, 2000)
    signal = stats.Sample.of("signal", rng.normal(masses, width))
    background = stats.Sample.of("background", np.linspace(60, 260, 200_000))
    edges = stats.choose_binning(signal, [background], masses=masses).axis.edges
    edges = np.r_[60, edges[1:-1], 260]
    shares = np.diff(norm.cdf(edges, points[:, None], width))
    # On a flat background, Σ s²/b is the integral of the squared density.
    kept = (shares**2 / np.diff(edges)).sum(axis=1) * 2 * np.sqrt(np.pi) * width
    assert np.sqrt(kept).min() > 0.97


def test_a_variable_with_few_values_gets_no_empty_bins():
    masses = np.repeat([1.0, 2, 3], 500)
    values = np.random.default_rng(0).poisson(masses / 4)
    sample = stats.Sample.of("signal", values)
    assert stats.choose_binning(sample, [sample], masses=masses).fill(values).values().min() > 0
