import hist
import numpy as np
import pandas as pd
import pytest
import uproot

import observables
import stats
from experiments.benchmarks.systematics import MASS_ERRORS, reference_errors
from observables.formats.histograms import read_histograms

EDGES = np.array([60.0, 100, 120, 140, 160, 220])


def process(rng, centres, weight, masses=None, **variations):
    size = len(centres)
    table = pd.DataFrame({"m": rng.normal(centres, 15), "y": rng.normal(centres, 30)})
    table["top"] = rng.uniform(size=size) < 0.3
    scaled = tuple({"m": table["m"] * it} for it in (1.03, 0.97))
    weights = weight * rng.choice([1, -1], size, p=[0.9, 0.1])
    return stats.Process.of(table, weights, masses, variations={"scale": scaled, **variations})


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    masses = rng.choice([120.0, 130, 140], 6000)
    background = process(rng, rng.uniform(60, 220, 4000), 0.2, rate=1.1, nothing=1.0)
    return stats.EventSamples.of(process(rng, masses, 0.02, masses), {"ww": background})


def histogram(values, weights):
    return np.histogram(np.clip(values, 61, 219), EDGES, weights=weights)[0]


def test_varied_events_fill_the_nominal_bins_of_each_region(samples):
    found = stats.channels_from_events(samples, "m", bins=EDGES, control_regions={"tt": "top"})
    search, control = found.regions[130]
    table, weights = samples.signal.table, samples.signal.weights * (samples.signal.masses == 130)
    down = search.signal.variations["scale"].members[1]
    assert down.yields == pytest.approx(histogram(0.97 * table["m"], weights * ~table["top"]))
    moved = np.digitize(table["m"], EDGES[1:-1]) != np.digitize(0.97 * table["m"], EDGES[1:-1])
    assert down.noise.diagonal().sum() == pytest.approx(2 * weights**2 @ (moved & ~table["top"]))
    ww = samples.backgrounds["ww"]
    assert (control.control, search.channel.name) == (True, "signal region")
    rate = control.backgrounds["ww"].variations["rate"].members[0].yields
    assert rate == pytest.approx([1.1 * ww.weights @ ww.table["top"]])
    with pytest.raises(ValueError, match="a and b share events"):
        stats.channels_from_events(samples, "m", control_regions={"a": "top", "b": "top"})
    with pytest.raises(ValueError, match="must be true or false"):
        stats.channels_from_events(samples, "m", control_regions={"a": "y"})


def test_a_variation_needs_the_nominal_rows_or_event_numbers():
    with pytest.raises(ValueError, match="'jes' has 1 rows, and the nominal sample 2"):
        stats.Process.of({"m": [1, 2]}, variations={"jes": {"m": [1]}})
    with pytest.raises(ValueError, match="unknown column 'mass'"):
        stats.Process.of({"m": [1, 2]}, variations={"jes": {"mass": [1, 2]}})


@pytest.mark.parametrize("combine", ["merged", "bdt", "window"])
def test_a_varied_event_is_combined_as_its_nominal_self(samples, combine):
    window = (110, 150) if combine == "window" else None
    found = stats.channels_from_events(samples, ["m", "y"], combine=combine, window=window, bins=4)
    template = found.regions[130][0].backgrounds["ww"]
    assert np.array_equal(template.variations["nothing"].members[0].yields, template.yields)
    assert not np.allclose(template.variations["scale"].members[0].yields, template.yields)


def test_variations_are_interpolated_with_the_signal(samples):
    found = stats.channels_from_events(samples, "m", bins=EDGES, test_masses=[125])
    signal = found.regions[125][0].signal
    ends = np.r_[-np.inf, EDGES[1:-1], np.inf]
    change = stats.peak_shares(ends / 1.03, 125, 15) - stats.peak_shares(ends, 125, 15)
    shift = (signal.variations["scale"].members[0].yields - signal.yields) / signal.yields.sum()
    assert shift == pytest.approx(change, abs=0.02) and abs(change).max() > 0.06


def test_a_scale_moves_the_fitted_mass_in_proportion():
    rng = np.random.default_rng(1)
    masses = rng.choice(np.arange(110.0, 151, 10), 30_000)
    signal = process(rng, masses, 1, masses, rate=1.2).scaled_to(2000)
    data = {"m": rng.normal(130, 15, 2000)}
    found = stats.compare_resolutions(
        stats.EventSamples.of(signal, data=data), "m", toys=50, at=[130]
    )
    study = found.studies["m"]
    errors = study.errors["shape"].by_mass[130]
    scale = errors.systematic["scale"]
    assert abs(scale.value - 0.03 * 130) < 3 * scale.error < 0.4
    assert errors.systematic["rate"].value == pytest.approx(0, abs=0.01)
    assert errors.total.value == pytest.approx(
        np.hypot(scale.value, errors.statistical.value), 1e-4
    )
    assert study.fits["shape"].total_error == pytest.approx(errors.total.value, rel=0.03)


def test_a_varied_background_moves_the_mass_as_a_refit_does():
    edges, masses = np.linspace(80, 180, 21), np.arange(110.0, 151, 10)
    tilt = 1 + 0.01 * np.linspace(-1, 1, 20)
    background = stats.Template.of(np.full(20, 500.0), variations={"slope": 500 * tilt})
    signals = {mass: 3000 * stats.peak_shares(edges, mass, 12) for mass in masses}
    regions = {mass: [stats.Region.of(it, {"ww": background})] for mass, it in signals.items()}
    found = stats.compare_resolutions({"m": stats.Channels.of(regions)}, toys=50, at=[130]).studies[
        "m"
    ]
    fits = [found.study.measure(signals[130] + 500 * it, use_rate=False).mass for it in (1, tilt)]
    error = found.errors["shape"].mean.systematic["slope"].value
    assert error == pytest.approx(fits[1] - fits[0], rel=0.05)


def test_mass_errors_follow_events_that_cross_a_cut():
    rng = np.random.default_rng(2)
    masses = rng.uniform(120, 200, 100_000)
    values = rng.normal(masses, 20)
    found = stats.mass_errors(
        values,
        masses,
        values > 140,
        expected_events=400,
        variations={"shift": (values + 1, values - 2)},
        varied_weights={"shift": (values + 1 > 140, values - 2 > 140), "rate": 2 * (values > 140)},
        hypotheses=[160],
    )
    assert abs(found.systematic["shift"].value - 2) < 3 * found.systematic["shift"].error < 0.6
    assert found.systematic["rate"].value == pytest.approx(0, abs=1e-12)


def test_the_errors_on_the_reference_sample(data):
    table = observables.read(data / "hww/hww_14tev.parquet").table()
    for name, errors in reference_errors(table).items():
        found = [errors.statistical, *errors.systematic.values(), errors.total]
        for ours, known in zip(found, MASS_ERRORS[name], strict=True):
            assert ours.value == pytest.approx(known, abs=0.005 + 3 * ours.error)


def test_histograms_keep_their_flows_errors_and_variations(tmp_path):
    def filled(*values, weight=1.0):
        made = hist.Hist.new.Reg(2, 0, 2).Reg(2, 0, 2).Weight()
        return made.fill(*np.array(values).T, weight=weight)

    points = [(-5, 0.5), (0.5, 0.5), (0.5, 9), (9, 9)]
    with uproot.recreate(tmp_path / "a.root") as file:
        file["tt"], file["tt_W"] = filled(*points, weight=2), filled(*points)
        file["tt_W_pileup_down"] = filled(*points, weight=0.75)
        file["tt_pileup"], file["h"] = filled(*points), filled((1.5, 0.5))
    found = stats.channels_from_histograms(
        read_histograms(tmp_path / "a.root"), "h", ["tt", "tt_W"]
    )
    (region,) = found.regions[None]
    tt, single = region.backgrounds.values()
    assert tt.yields.tolist() == [4, 2, 2] and not tt.variations
    assert tt.errors**2 == pytest.approx([8, 4, 4]) and region.signal.yields.sum() == 1
    up, down = single.variations["pileup"].members
    assert (up.yields.tolist(), down.yields.tolist()) == ([2.5, 1.25, 1.25], [1.5, 0.75, 0.75])
    assert (
        "overflow (6 events of tt, 3 events of tt_W); 4 bins were merged into 3" in found.notes[0]
    )
    assert found.notes[1] == "These histograms are not used: tt_pileup."


def test_the_shift_of_an_end_point_is_that_of_a_real_fit():
    edges, masses = np.linspace(0, 160, 33), np.arange(120.0, 141, 2.5)

    def triangle(end):
        values = end * np.linspace(0, 1, 500) ** 0.5
        return 1000 * np.mean([stats.peak_shares(edges, it, 2) for it in values], axis=0)

    signals = {
        it: stats.Template.of(triangle(it), variations={"a": triangle(1.03 * it)}) for it in masses
    }
    channels = stats.Channels.of({mass: [stats.Region.of(it, {})] for mass, it in signals.items()})
    found = stats.compare_resolutions({"m": channels}, toys=20, at=[127.5]).studies["m"]
    shift = found.study.measure(triangle(1.03 * 127.5), use_rate=False).mass - 127.5
    assert found.errors["shape"].mean.systematic["a"].value == pytest.approx(shift, rel=0.05)
    assert shift == pytest.approx(0.03 * 127.5, rel=0.03)
