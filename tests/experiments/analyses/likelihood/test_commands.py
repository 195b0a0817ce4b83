import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson

import observables
import stats
from dcsr import Formula
from experiments.benchmarks.likelihood import interpreted_events
from experiments.samples.reading import Reading
from experiments.store.runs import record_seen


def results(folder):
    return json.loads((folder / "results.json").read_text())["results"]


def numbers_after(text, start):
    line = next(line for line in text.splitlines() if line.strip().startswith(start))
    return [float(word) for word in line.strip().removeprefix(start).split() if word != "±"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """`x` measures the mass to 20, `noise` not at all. The run learned from half of the signal."""
    folder, rng = tmp_path_factory.mktemp("events"), np.random.default_rng(0)

    def events(centres, **columns):
        size = len(centres)
        table = {"x": rng.normal(centres, 20), "noise": rng.normal(size=size)}
        return pd.DataFrame(table | {"flavour": rng.choice([11, 13], size)} | columns)

    masses = rng.choice([140.0, 150, 160, 170, 180], 10_000)
    signal = events(masses, m_h=masses, weight=np.exp((140 - masses) / 20) / 100)
    signal.to_parquet(folder / "signal.parquet")
    events(rng.uniform(80, 240, 4000), weight=0.005).to_parquet(folder / "$ww<b>.parquet")
    events(np.r_[rng.uniform(80, 240, 200), [160] * 74]).to_csv(folder / "data.csv", index=False)
    formula = Formula.parse("2*x + noise/1000", units={"x": "", "noise": ""})
    for name, seen in (("run", signal[:5000]), ("greedy", signal)):
        (folder / name).mkdir()
        formula.save(folder / name / "formula.json")
        record_seen(folder / name, [formula], seen)
    return folder


@pytest.fixture
def samples(files):
    return [
        *("--signal", files / "signal.parquet", "--background", files / "$ww<b>.parquet"),
        *("--data", files / "data.csv", "--luminosity", 10, "--jobs", 1),
    ]


def test_resolution_compares_a_learned_variable_and_measures_the_mass(
    cli, files, samples, tmp_path
):
    options = ["--variable", "x", "noise", "--add", files / "run", "--toys", 200, "--out", tmp_path]
    outcome = cli("resolution", *samples, *options)
    assert outcome.status == 0, outcome.err
    assert "5,000 of 10,000 signal events were used to learn" in outcome.out
    found = results(tmp_path)
    assert found["ratios"]["shape"]["run"]["mean"] == pytest.approx(1, abs=0.02)
    assert found["variables"]["noise"]["shape"]["resolution"] == [None] * 5
    fit = found["variables"]["x"]["observed"]["shape"]
    assert fit["mass"] == pytest.approx(160, abs=3 * fit["error"])
    assert len(list(tmp_path.glob("workspaces/*.json"))) == 15
    assert "already in use" in cli("resolution", *samples, *options).err


def test_seen_events_are_left_out_and_the_yields_kept(files, template_events):
    signal = pd.read_parquet(files / "signal.parquet")
    loaded = template_events(["x"], signal=[files / "signal.parquet"], add=[files / "run"]).signal
    assert loaded.table["x"].tolist() == signal["x"][5000:].tolist()
    assert loaded.totals.tolist() == pytest.approx(signal.groupby("m_h")["weight"].sum().tolist())


def test_a_run_that_saw_everything_is_refused(cli, files, samples):
    assert "give independent events" in cli("resolution", *samples, "--add", files / "greedy").err


def test_limit_scans_masses_over_channels(cli, samples, tmp_path):
    options = ["--variable", "x", "--channel", "flavour", "--bins", 5, "--toys", 1000]
    options += ["--test-masses", 145, 160, 175, "--inject", 160, "--mass", 160, "--out", tmp_path]
    outcome = cli("limit", *samples, *options, "--channel-uncertainty", "flavour=11=0.1")
    assert outcome.status == 0, outcome.err
    found = results(tmp_path)
    assert list(found["levels"]) == ["Combined", "flavour=11", "flavour=13"]
    assert sum(sum(each["signal"]) for each in found["channels"]) == pytest.approx(73.6, rel=0.05)
    assert sum(sum(each["observed"]) for each in found["channels"]) == 274
    assert found["levels"]["Combined"]["observed"]["significance"] > 3
    assert found["candidates"]["value of x"] == pytest.approx([160] * 20, abs=30)
    assert "<b>" not in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "spaghetti.pdf").exists()


@pytest.mark.parametrize(
    "combine", [["grid"], ["merged"], ["window", "--window", 110, 140], ["bdt"]]
)
def test_limit_fits_multiple_interpretations(cli, tmp_path, combine):
    rng, options = np.random.default_rng(0), []
    for name, sizes in (("signal", (1500, 0)), ("background", (0, 2500)), ("data", (200, 800))):
        path = tmp_path / f"{name}.parquet"
        pd.DataFrame(interpreted_events(rng, *sizes)[:, :2], columns=["r4", "r8"]).to_parquet(path)
        options += [f"--{name}", path]
    options += ["--signal-events", 50, "--background-events", 800, "--toys", 500, "--jobs", 1]
    outcome = cli("limit", *options, "--variable", "r?", "--combine", *combine)
    assert outcome.status == 0, outcome.err
    signal, background, *_, fitted, error, _, _ = numbers_after(outcome.out, "channel")
    assert (signal, background) == (50, 800)
    assert fitted == pytest.approx(200, abs=3 * error)


@pytest.mark.parametrize(
    "text",
    ["signal,background,observed\n4,2.5,3\n", "Signal;Background;Data;Remark\r\n4;2.5;3;ok\r\n"],
)
def test_limit_on_a_counting_experiment(cli, tmp_path, text):
    (tmp_path / "yields.csv").write_text(text)
    outcome = cli("limit", "--yields", tmp_path / "yields.csv")
    expected = poisson.cdf(3, 6.5) / poisson.cdf(3, 2.5)
    assert numbers_after(outcome.out, "Observed")[3] == pytest.approx(expected, rel=1e-3)
    assert "one bin cannot fix two yields" in outcome.out


def test_binned_yields_in_any_row_order_give_the_librarys_resolution(cli, tmp_path):
    masses, edges = np.linspace(140, 180, 5), np.linspace(80, 240, 9)
    signal = 300 * np.diff(norm.cdf(edges, masses[:, None], 20))
    rows = [
        {"mass": mass, "low": low, "high": low + 20, "signal": value, "background": 30}
        for mass, yields in zip(masses, signal, strict=True)
        for low, value in zip(edges[:-1], yields, strict=True)
    ]
    pd.DataFrame(rows).sample(frac=1, random_state=0).to_csv(tmp_path / "y.csv", index=False)
    outcome = cli("resolution", "--yields", tmp_path / "y.csv", "--toys", 200, "--at", 160)
    study = stats.binned_mass_resolution(signal, masses, [30] * 8, toys=200, at=[160])
    assert numbers_after(outcome.out, "160")[0] == pytest.approx(
        study.shape.resolution[0], abs=1e-3
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bin,signal,background\nlow,1,2\nhigh,1,0\n", "bin high of channel has signal but no"),
        ("signal,background\n1,2\n1,-3\n", "background is -3 in bin 1"),
        ("bin,signal,background\na,1,2\nb,1,3\nTotal,2,5\n", "a row of totals"),
        ("channel,signal,background\nee,1,2\nmm,1,3\nCombined,2,5\n", "totals, 'Combined'"),
        ("low,high,signal,background\n1,3,1,2\n2,4,1,3\n", "bins 1 to 3 and 2 to 4 overlap"),
        ("low,high,signal,background\n3,1,1,2\n", "bin 3 to 1 does not end above its start"),
        ("channel,signal,background\njets,1,2\nJets,1,3\n", "only in letter case"),
        ("bin,signal,background\n\xe9,1,2\ne\u0301,1,3\n", "appears twice"),
        ("mass,signal,background\n1,1,2\n2,1,2\n2,1,2\n", "mismatched binning"),
        ("signal,background,obsreved\n1,2,3\n", "unknown or repeated column 'obsreved'"),
        ("signal,background,observed\n1,2,3\n1,2,\n", "observed is not a number in row 2"),
    ],
)
def test_bad_yields_name_their_cause(cli, tmp_path, text, message):
    (tmp_path / "yields.csv").write_text(text, encoding="utf-8")
    outcome = cli("limit", "--yields", tmp_path / "yields.csv")
    assert outcome.status == 2 and message in outcome.err


def test_yields_may_have_an_overflow_bin_and_numbered_parts(cli, tmp_path):
    rows = ["experiment,channel,low,high,signal,background,observed"]
    rows += ["1,1,0,5,1,4,3", "1,1,5,inf,2,1,0", "1,2,0,5,1,2,2", "2,1,0,5,3,2,1"]
    (tmp_path / "yields.csv").write_text("\n".join(rows))
    outcome = cli("limit", "--yields", tmp_path / "yields.csv", "--toys", 500)
    cls = numbers_after(outcome.out, "experiment=2, observed")[3]
    assert cls == pytest.approx(poisson.cdf(1, 5) / poisson.cdf(1, 2), rel=1e-3)


def test_yields_are_fitted_at_an_interpolated_mass(cli, samples):
    outcome = cli("limit", *samples, "--variable", "x", "--test-masses", 159, "--toys", 200)
    *_, fitted, error, _, _ = numbers_after(outcome.out, "channel")
    assert fitted == pytest.approx(74, abs=3 * error)


def test_candidates_keep_their_event_numbers_and_only_narrow_peaks_get_more_bins(
    tmp_path, template_events
):
    rng, masses = np.random.default_rng(0), np.repeat(np.arange(100.0, 200, 2.5), 100)
    flat = rng.uniform(50, 250, 5000)
    tables = {
        "signal": {"broad": rng.normal(masses, 30), "narrow": rng.normal(masses), "m_h": masses},
        "background": {"broad": flat, "narrow": flat},
        "data": {"broad": [60, 150], "narrow": [60, 150], "event": [7001, 7002]},
    }
    for name, table in tables.items():
        pd.DataFrame(table).to_parquet(tmp_path / f"{name}.parquet")
    files = {name: [tmp_path / f"{name}.parquet"] for name in tables}
    events = template_events(["broad", "narrow"], Reading(cut=["narrow > 70"]), **files)
    broad, narrow = (stats.channels_from_events(events, n) for n in ("broad", "narrow"))
    assert len(broad.by_mass[150][0].signal) <= 25
    assert len(narrow.by_mass[150][0].signal) > 60
    assert broad.candidates["event"].tolist() == [7002]


def test_scaling_does_not_hide_a_negative_signal(cli, files):
    options = ["--weight", "0 - weight", "--signal-events", 100, "--variable", "x"]
    outcome = cli("resolution", "--signal", files / "signal.parquet", *options)
    assert "signal weights at mass 140 sum to -" in outcome.err


def test_information_of_the_reference_variables(data):
    names = ["s_mass", "mt_true", "mt_approx", "m_h"]
    table = observables.read(data / "hww/hww_14tev.parquet").table(names)
    s_mass, *rivals = (stats.mass_information(table[name], table["m_h"]) for name in names[:3])
    assert [each.ratio(s_mass)[0] for each in rivals] == pytest.approx([1.94, 1.36], abs=0.01)


def test_the_benchmark_runs(cli, tmp_path):
    pytest.importorskip("pyhf")
    outcome = cli("bench", "likelihood", "--quick", "--out", tmp_path / "figures.json")
    assert "DELPHI" in (tmp_path / "figures.json").read_text("utf-8")
    assert "limit with no events: 2.996 events" in outcome.out
