import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.stats import chi2_contingency, norm

import stats


def background(seed, events=20_000):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=events), 50 + rng.exponential(60, events)


def test_the_chi2_is_that_of_the_contingency_table():
    _, tag, mass = background(0)
    score = tag + mass / 600
    for cut in stats.flatness(score, mass).cuts:
        passed = score >= cut.threshold
        table = [np.histogram(mass[rows], cut.edges)[0] for rows in (passed, ~passed)]
        peer = chi2_contingency(table, correction=False)
        assert (cut.chi2, cut.p_value) == pytest.approx((peer.statistic, peer.pvalue))
        assert cut.relative == pytest.approx(table[0] / np.sum(table, axis=0) / passed.mean())


def test_a_shift_in_a_narrow_window_has_its_closed_form_and_is_not_flat():
    _, tag, mass = background(1, 100_000)
    score = tag + 0.4 * (abs(mass - 125) < 1.5)
    result = stats.flatness(score, mass, window=(123.5, 126.5))
    assert [cut.efficiency for cut in result.cuts] == pytest.approx([0.5, 0.2, 0.1, 0.05, 0.01])
    for cut in result.cuts:
        right = norm.sf(cut.threshold - 0.4) / cut.efficiency
        assert abs(cut.in_window.value - right) < 3 * cut.in_window.error
    assert result.is_flat is False
    assert stats.flatness(score, mass).is_flat


@pytest.mark.parametrize("kind", ["plain", "signed", "by score", "copies"])
def test_errors_match_the_scatter_of_flat_samples(kind):
    pulls, chi2, verdicts = [], [], []
    for seed in range(60):
        rng, tag, mass = background(seed, 4000)
        weight = {
            "signed": rng.choice([1, -1], 4000, p=[0.8, 0.2]) * (mass / 100),
            "by score": np.exp(-tag / 2),
        }.get(kind, np.ones(4000))
        rows = np.repeat(np.arange(4000), 3 if kind == "copies" else 1)
        result = stats.flatness(
            tag[rows], mass[rows], weight[rows], efficiencies=[0.2], groups=rows
        )
        (cut,) = result.cuts
        pulls += list((cut.relative - 1) / cut.errors)
        chi2.append(cut.chi2 / (len(cut.relative) - 1))
        verdicts.append(result.is_flat)
    assert np.std(pulls) == pytest.approx(1, abs=0.12)
    assert np.mean(chi2) == pytest.approx(1, abs=0.17)
    assert sum(verdicts) >= 59


def test_whole_numbers_get_the_cuts_and_bins_that_exist():
    rng = np.random.default_rng(0)
    count, jets = rng.poisson(1, 20_000), rng.integers(2, 5, 20_000)
    result = stats.flatness(count, jets)
    assert [cut.threshold for cut in result.cuts] == [1, 2, 3, 4]
    for cut in result.cuts:
        assert cut.efficiency == np.mean(count >= cut.threshold)
        assert list(cut.edges) == [2, 2.5, 3.5, 4]
    assert result.spectrum == pytest.approx(np.bincount(jets)[2:] / 20_000)


def test_what_cannot_be_tested_is_not_called_flat():
    _, tag, mass = background(0, 1000)
    assert stats.flatness(tag[:20], mass[:20]).is_flat is None
    assert stats.flatness(0 * tag, mass).is_flat is None
    assert stats.flatness(tag, 0 * mass).is_flat is None
    with pytest.raises(ValueError, match="between 0 and 1"):
        stats.flatness(tag, mass, efficiencies=[50])
    with pytest.raises(ValueError, match="shape"):
        stats.flatness(tag, mass[1:])


def test_the_plots_show_each_cut():
    _, tag, mass = background(0)
    result = stats.flatness(tag, mass, window=(110, 140))
    for plot in (stats.plot_flatness, stats.plot_spectra):
        labels = plot(result, "m [GeV]").get_legend_handles_labels()[1]
        assert {"Best 50%", "Best 1%", "Signal window"} <= set(labels)
    plt.close("all")
