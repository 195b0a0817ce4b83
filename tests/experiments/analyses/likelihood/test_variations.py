import json

import hist
import numpy as np
import pandas as pd
import pytest
import uproot

import stats
from experiments.benchmarks import systematics as reference
from experiments.studies.running import run_study

EDGES = [60, 100, 115, 130, 145, 220]


def results(folder):
    return json.loads((folder / "results.json").read_text())["results"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("varied"), np.random.default_rng(0)

    def write(name, values, tagged, **columns):
        table = {"x": values, "n_b": 1 * (rng.uniform(size=len(values)) < tagged), **columns}
        varied = {"x_up": 1.03 * values, "x_down": 0.97 * values} if columns else {}
        pd.DataFrame(table | varied).to_parquet(folder / f"{name}.parquet")

    masses = rng.choice([115.0, 125, 135], 9000)
    write("h", rng.normal(masses, 10), 0, m_h=masses, weight=0.02)
    write("ww", 50 + rng.exponential(50, 8000), 0.02, weight=0.1)
    write("top", rng.normal(150, 40, 8000), 0.7, weight=0.1)
    write("data", np.r_[50 + rng.exponential(50, 800), rng.normal(150, 40, 1000)], 0.4)
    reference.write_histograms(folder / "shapes.root")
    return folder


def test_few_events_with_a_variation_get_toys_and_a_report(cli, files, tmp_path):
    options = ["--signal", f"{files}/h.parquet:m_h == 125", "--background", files / "ww.parquet"]
    options += ["--variable", "x", "--signal-events", 3, "--background-events", 2, "--jobs", 1]
    outcome = cli("limit", *options, "--vary", "a: scale x by 1%", "--out", tmp_path)
    assert "come from toys" in outcome.out and results(tmp_path)["method"] == "toys"


def test_the_members_of_a_reweighting_share_their_events(cli, files, tmp_path, monkeypatch):
    members, templates = [], stats.Process.templates

    def recorded(self, *arguments):
        members.extend(map(self.shares_rows, self.variations["w"].members))
        return templates(self, *arguments)

    monkeypatch.setattr(stats.Process, "templates", recorded)
    options = ["--signal", f"{files}/h.parquet:m_h == 125", "--background", files / "top.parquet"]
    options += ["--variable", "x", "--cut", "x > 70", "--control-region", "tagged=n_b >= 1"]
    cli("limit", *options, "--vary", "w: multiply weight by x/100", "--jobs", 1, "--out", tmp_path)
    workspace = json.loads((tmp_path / "workspaces/mass-125.json").read_text())
    rate = workspace["channels"][1]["samples"][1]["modifiers"][0]["data"]["hi"]
    tagged = pd.read_parquet(files / "top.parquet").query("x > 70 and n_b == 1")
    assert members == [True] * 4 and rate == pytest.approx(tagged["x"].mean() / 100)


def test_a_limit_has_the_yields_that_varied_cuts_and_regions_give(cli, files, tmp_path):
    outcome = cli(
        *("limit", "--signal", files / "h.parquet", "--data", files / "data.parquet"),
        *("--background", files / "ww.parquet", files / "top.parquet", "--variable", "x"),
        *("--cut", "x > 70", "--edges", *EDGES, "--signal-events", 50, "--free", "top"),
        *("--vary", "jes: replace x by x_up, x_down", "--control-region", "tagged=n_b >= 1"),
        *("--no-smooth", "--mass", 125, "--jobs", 1, "--out", tmp_path),
    )
    assert "asymptotic formulae" in outcome.out and "mu_top (free)" in outcome.out
    workspace = json.loads((tmp_path / "workspaces/mass-125.json").read_text())
    for region, tags in zip(workspace["channels"], (0, 1), strict=True):
        sample = next(it for it in region["samples"] if it["name"] == "ww")
        table = pd.read_parquet(files / "ww.parquet").query(f"n_b == {tags} and x_down > 70")
        modifiers = {it["type"]: it["data"] for it in sample["modifiers"]}
        shape = modifiers["histosys"]["lo_data"] if tags == 0 else sample["data"]
        edges = EDGES if tags == 0 else [60, 220]
        expected = 0.1 * np.histogram(table["x_down"].clip(upper=219), edges)[0]
        assert modifiers["normsys"]["lo"] * np.array(shape) == pytest.approx(expected)
    found = results(tmp_path)
    assert found["method"] == "asymptotic" and [it["mass"] for it in found["fits"]] == [
        115,
        125,
        135,
    ]
    assert set(found["fits"][1]["impacts"]) == {"jes", "mu_top"}
    figures = {it.stem for it in (tmp_path / "figures").iterdir()}
    assert {"pulls", "impacts", "fit-tagged", "fit-signal-region", "strength-limits"} <= figures


def test_a_variation_of_size_zero_leaves_the_printed_limits_as_they_are(cli, files):
    command = ["limit", "--signal", f"{files}/h.parquet:m_h == 125", "--variable", "x", "--bins", 4]
    command += ["--background", files / "ww.parquet", "--toys", 300, "--jobs", 1]
    assert cli(*command).out == cli(*command, "--vary", "xs: normalise by 0%").out


def test_histograms_give_one_limit_in_a_study_and_in_python(files, tmp_path):
    (files / "study.toml").write_text(
        'title = "Shapes"\n[stages.limit]\nkind = "limit"\nfree = "top"\n'
        'vary = "xs: normalise by 12% for ww"\nhistograms = { file = "shapes.root", '
        'signal = "signal", background = ["ww", "top"], data = "data_obs" }\n'
    )
    done = run_study(files / "study.toml", tmp_path / "out", jobs=1, cache=tmp_path / "cache")
    with uproot.open(files / "shapes.root") as file:
        stored = {
            name: it.to_hist() for name, it in file.items(cycle=False, filter_classname="TH1*")
        }
    channels = stats.channels_from_histograms(stored, "signal", ["ww", "top"], "data_obs")
    expected = reference.limits(channels.with_rates("xs", {"ww": [1.12, 0.88]}), free=["top"])
    assert done.numbers["limit.observed_strength"].value == pytest.approx(expected[0])


def test_resolution_breaks_down_the_error_of_events_and_of_histograms(cli, files, tmp_path):
    table = pd.read_parquet(files / "h.parquet")
    with uproot.recreate(tmp_path / "masses.root") as file:
        for mass, own in table.groupby("m_h"):
            for ending, column in (("", "x"), ("_jesUp", "x_up"), ("_jesDown", "x_down")):
                empty = hist.Hist.new.Reg(14, 90, 160).Weight()
                file[f"h{mass:g}{ending}"] = empty.fill(own[column], weight=0.02)
    sources = [
        ["--signal", files / "h.parquet", "--variable", "x", "--vary", "jes: replace x by x_up"],
        ["--histograms", tmp_path / "masses.root", "--signal", "h115", "h125", "h135"],
    ]
    sources[1] += ["--signal-masses", 115, 125, 135]
    for source in sources:
        printed = cli("resolution", *source, "--at", 125, "--toys", 40, "--jobs", 1).out
        row = printed.partition("Shape only: errors on the mass")[2].splitlines()[2].split()
        statistical, scale, _, total = (float(it) for it in row[1::3])
        assert [statistical, scale] == pytest.approx([10 / 60**0.5, 0.03 * 125], rel=0.1)
        assert total == pytest.approx(np.hypot(statistical, scale), rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--background", "wz"], "there is no histogram 'wz' among"),
        (["--background", "ww", "--free", "top"], "--free: there is no background 'top'"),
        (["--background", "ww", "--no-profile"], "--no-profile cannot go with variations"),
        (["--background", "ww", "--vary", "a: scale jet by 1%"], "--vary: a needs events"),
        (["--background", "ww", "--vary", "a: normalise by 1% for w"], "there is no process 'w'"),
        (["--background", "ww", "--bins", "4"], "--bins is for samples of events"),
        (["--background", "ww", "--luminosity", "4"], "--luminosity is for event files"),
    ],
)
def test_what_histograms_cannot_take_is_refused(cli, files, options, message):
    outcome = cli("limit", "--histograms", files / "shapes.root", "--signal", "signal", *options)
    assert message in outcome.err
