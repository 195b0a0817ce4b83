import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import uproot
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import observables
from dcsr import Formula, SymbolicRegressor
from dcsr.tables.identity import events_of
from experiments.samples.naming import Place
from experiments.samples.reading import Reading
from experiments.studies import run_study

FISHER = "--classifier", "fisher", "--jobs", 1


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def save(path, **columns):
    pd.DataFrame(columns).to_parquet(path)
    return path


def results(run):
    return json.loads(Path(run, "results.json").read_text())["results"]


def test_a_place_has_a_tree_and_a_condition_unless_the_colon_is_in_the_name():
    for name in ("a.root", "12:30.csv"):
        Path(name).touch()
    assert Place.of("12:30.csv") == ("12:30.csv", None, None)
    assert Place.of("*.root:dir/tree") == ("*.root", "dir/tree", None)
    assert Place.of("a.root:tree:kind == 'a:b'") == ("a.root", "tree", "kind == 'a:b'")
    assert Place.of("12:30.csv:y==1") == ("12:30.csv", None, "y==1")


def test_samples_come_from_the_trees_or_the_labelled_rows_of_one_file(cli, random):
    x, kind = np.r_[random.normal(1, 1, 1000), random.normal(0, 1, 1000)], np.repeat([7, 3], 1000)
    with uproot.recreate("a.root") as file:
        file.mktree("sig", {"x": x[:1000]}), file.mktree("bkg", {"x": x[1000:]})
    save("a.parquet", x=x, kind=kind)
    for run, signal, background in (
        ("trees", "a.root:sig", "a.root:bkg"),
        ("rows", "a.parquet:kind == 7", "other=a.parquet:kind != 7"),
    ):
        outcome = cli("bdt", "--signal", signal, "--background", background, *FISHER, "--out", run)
        assert outcome.status == 0, outcome.err
        assert results(run)["selection"]["variables"] == ["x"]
        assert results(run)["selection"]["auc"]["value"] == pytest.approx(
            norm.cdf(0.5**0.5), abs=0.03
        )
    assert results("rows")["roles"]["kind"]["role"] == "label"
    assert "kind" in Path("rows/report.html").read_text()
    for background, message in (
        ("a.parquet:kind > 0", "1,000 rows"),
        ("a.parquet:kind==7", "1,000"),
    ):
        samples = "--signal", "a.parquet:kind == 7", "--background", background
        assert message in cli("bdt", *samples, "--out", "refused").err
    twice = "--signal", "a.parquet", "--background", "a.parquet"
    assert "a.parquet:label == 1" in cli("bdt", *twice, "--out", "refused").err


def test_truth_counters_and_event_numbers_are_named_and_not_learned_from(cli, random):
    for name, shift in (("s", 1), ("b", 0)):
        columns = {it: random.normal(shift, 1, 300) for it in ("m_W", "truth_met", "GenMET_pt")}
        counts = random.integers(0, 3 + shift, 300)
        lists = {"nJet": counts, "Jet_pt": [[30.0] * count for count in counts]}
        save(f"{name}.parquet", **columns, **lists, __event__=np.arange(300) + 100 * shift)
    samples = "--signal", "s.parquet", "--background", "b.parquet"
    outcome = cli("bdt", *samples, "--rank-only", "--jobs", 1, "--out", "run")
    assert [it["variable"] for it in results("run")["ranking"]] == ["m_W"]
    for name in ("truth_met", "GenMET_pt", "nJet", "Jet_pt", "__event__"):
        assert name in outcome.err and results("run")["roles"][name]["role"] != "input"


def test_only_m_h_is_taken_for_the_generated_mass(random, template_events):
    signal = save("s.parquet", m_H=random.normal(125, 10, 500).round())
    background = save("b.parquet", m_H=random.uniform(50, 200, 500).round())
    events = template_events(["m_H"], signal=[signal], background=[background])
    assert np.isnan(events.signal.masses).all()


def test_files_that_each_count_from_zero_are_different_events(cli, random):
    for name in ("s", "b"):
        for job in range(10):
            save(f"{name}{job}.parquet", event=np.arange(100), x=random.poisson(3, 100))
    assert cli("compute", "s?.parquet", "--out", "joined.csv").status == 0
    samples = "--signal", "joined.csv", "--background", "b?.parquet"
    cli("bdt", *samples, "--rank-only", "--jobs", 1, "--out", "run")
    assert [it["effective_events"] for it in results("run")["samples"]] == [1000, 1000]


def test_whole_numbers_give_an_honest_test_score(cli, random):
    signal, background = (
        pd.DataFrame({"jets": random.poisson(mean, 5000), "tags": random.binomial(3, rate, 5000)})
        for mean, rate in ((4, 0.6), (2.5, 0.3))
    )
    signal.to_csv("s.csv", index=False), background.to_csv("b.csv", index=False)
    samples = "--signal", "s.csv", "--background", "b.csv"
    cli("evolve", *samples, "--generations", 2, "--jobs", 1, "--out", "run")
    formula, score = Formula.load("run/formula.json"), results("run")["test"]["learned"]["AUC"]
    labels = np.repeat([1, 0], 5000)
    on_all = roc_auc_score(labels, np.r_[formula(signal), formula(background)])
    assert abs(score["value"] - on_all) < 3 * score["error"] < 0.04
    assert on_all > roc_auc_score(labels, pd.concat([signal, background]) @ [1, 2.5]) - 0.02


def test_a_limit_leaves_out_a_python_formulas_events_and_no_others(random, template_events):
    def peak(rows):
        return {name: random.normal(60, 3, rows).round(1) for name in "ab"}

    table = pd.DataFrame(peak(4000))
    model = SymbolicRegressor(generations=1, n_jobs=1, random_state=0)
    model.fit(table[:3000], table[:3000].sum(axis=1)).formula_.save("sum.json")
    background = [save("b.parquet", **peak(4000))]
    for signal, kept in ((peak(4000), 4000), (table, 1000), (1.01 * table, 1000)):
        files = {"signal": [save("s.parquet", **signal)], "background": background}
        events = template_events([], **files, add=[Path("sum.json")])
        assert (len(events.signal.weights), len(events.background.weights)) == (kept, 4000)
        assert events.signal.weights.sum() == pytest.approx(4000)


def test_apply_scores_a_shifted_file_with_the_classifiers_that_never_saw_it(cli, random):
    for name, shift in (("s", 0.3), ("b", 0)):
        save(f"{name}.parquet", **{f"x{it}": random.normal(shift, 1, 500) for it in range(4)})
    samples = "--signal", "s.parquet", "--background", "b.parquet"
    cli("bdt", *samples, "--param", "trees=40", "--folds", 2, "--jobs", 1, "--out", "run")
    nominal = pd.read_parquet("b.parquet")
    (nominal * (1 + 1e-9)).to_csv("shifted.csv", index=False)
    cli("apply", "run", "b.parquet", "--out", "nominal.parquet")
    cli("apply", "run", "shifted.csv", "--cut", "x0 > 0", "--out", "varied.parquet")
    nominal, varied = pd.read_parquet("nominal.parquet"), pd.read_parquet("varied.parquet")
    assert np.mean(varied["bdt"].to_numpy() == nominal["bdt"][varied["entry"]].to_numpy()) > 0.9


def test_a_luminosity_needs_a_cross_section_and_counts_skimmed_events(random, template_events):
    with uproot.recreate("nano.root") as file:
        file.mktree("Events", {"x": random.random(50), "genWeight": np.full(50, 10.0)})
        file.mktree("Runs", {"genEventSumw": np.array([1200.0, 800.0])})
    labelled = save("rows.parquet", x=random.random(40), kind=np.arange(40) % 4)
    files = {"signal": ["nano.root"], "background": [f"top={labelled}:kind == 0"], "luminosity": 2}
    with pytest.raises(ValueError, match="--cross-section 'signal="):
        template_events(["x"], **files, cross_section=["top=30"])
    files["cross_section"] = ["signal=0.4 pb", "top=30"]
    events = template_events(["x"], Reading(cut=["x >= 0"]), **files)
    assert events.signal.weights.sum() == pytest.approx(2 * 400 * 500 / 2000)
    assert events.background.weights.sum() == pytest.approx(60)


@pytest.mark.parametrize("run", [{}, {"run": 1}])
def test_files_that_count_from_zero_stay_apart_however_often_they_are_joined(cli, random, run):
    for name in ("a0", "a1", "b0", "b1"):
        save(f"{name}.parquet", x=random.random(50), event=np.arange(50), **run)
    named = observables.read("a?.parquet").table(["x", "event"])
    assert len(set(events_of(named))) == 100
    for files, out in (("a?", "joined_a"), ("b?", "joined_b"), ("joined_?", "all")):
        assert cli("compute", f"{files}.parquet", "--out", f"{out}.parquet").status == 0
    assert len(set(events_of(pd.read_parquet("all.parquet")))) == 200


def test_a_table_of_yields_has_roles(cli):
    Path("y.csv").write_text("bin,Signal,background,remark\nlow,3,9,a\nhigh,4,2,b\n")
    assert "remark" in cli("limit", "--yields", "y.csv", "--toys", 100, "--out", "run").err
    roles = {name: it["role"] for name, it in results("run")["roles"].items()}
    assert roles == {"bin": "label", "Signal": "input", "background": "input", "remark": "unused"}


def test_a_stage_scores_a_few_test_events_and_refuses_to_have_none(random, monkeypatch):
    monkeypatch.setenv("DCSR_CACHE", str(Path("cache").absolute()))
    x = random.random(20)
    save("a.parquet", x=x, y=2 * x, remark="text")
    text = (
        'title = "t"\n[samples.s]\nfiles = "a.parquet"\n[stages.f]\nkind = "learn-formula"\n'
        'signal = "s"\ntarget = "y"\ninputs = "*"\nunits = false\ngenerations = 2\n'
    )
    Path("few.toml").write_text(text)
    assert run_study("few.toml", "few", jobs=1).numbers["f.slope"].value == pytest.approx(1)
    Path("none.toml").write_text(text + "test_fraction = 1e-9\n")
    with pytest.raises(ValueError, match="none of the 20 events is a test event"):
        run_study("none.toml", "none", jobs=1)
