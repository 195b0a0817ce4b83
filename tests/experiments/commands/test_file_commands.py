import json

import numpy as np
import pandas as pd
import pytest
import uproot
from sklearn.tree import DecisionTreeClassifier

from dcsr import Formula
from dcsr.tables.roles import with_role
from dcsr.tables.training_events import TrainingEvents
from experiments.benchmarks import reading as benchmark
from experiments.benchmarks.base.measurement import Setup
from experiments.samples.naming import named_places, open_samples
from experiments.samples.reading import Reading
from experiments.samples.roles import choose_inputs
from experiments.samples.rows import load
from experiments.store.learned import save_reading
from stats.classifiers.selection import Selection

CSV = """event,l1_pt [MeV],l1_phi,l2_pt [MeV],l2_phi,label,Weight,k
1,40000,0,10000,1,s,1.5,2
2,90000,0,,1,b,-0.5,2
3,20000,0,5000,1,b,2,2
"""


@pytest.fixture
def events(tmp_path):
    (tmp_path / "events.csv").write_text(CSV)
    return tmp_path / "events.csv"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "run").mkdir()
    formula = Formula.parse("sqrt(l1_px*l2_pt) + 1 GeV", units={"l1_px": "GeV", "l2_pt": "GeV"})
    formula.save(tmp_path / "run/formula.json")
    return tmp_path / "run"


def test_the_loader_gives_gev_weights_and_safe_inputs(events, capsys):
    places = named_places([events], [])
    samples = open_samples(places, Reading(weight="Weight*k", cut=["l1_pt > 30 GeV"]))
    inputs = with_role(choose_inputs(samples, exclude=["l2_phi"], has_classes=True), "input")
    assert inputs == ["l1_pt", "l1_phi", "l2_pt"]
    rows = load(samples, inputs)
    assert rows.table["l1_pt"].tolist() == [40, 90]
    assert rows.weights.tolist() == [3, -1]
    report = " ".join(capsys.readouterr().err.split())
    assert "l1_pt > 30 GeV 2 66.7% 2 missing in 1 events: l2_pt" in report
    with pytest.raises(ValueError, match=r"no event of .* passes the cuts"):
        load(open_samples(places, Reading(cut=["event > 5"])), inputs)


def test_inspect_shows_counts_units_ranges_and_findings(cli, events):
    outcome = cli("inspect", events)
    text = " ".join(outcome.out.split())
    assert "3 events, 8 columns Weight: Weight, sum 3, 1 negative" in text
    assert "l2_pt float64 MeV 5000 7500 10000 1" in text
    assert "- missing values in l2_pt - nothing but zeros in l1_phi" in text


def test_apply_converts_units_and_keeps_rows_and_columns(cli, run, events, tmp_path):
    out = tmp_path / "out.parquet"
    assert cli("apply", run, events, "--out", out, "--name", "v").status == 0
    table = pd.read_parquet(out)
    np.testing.assert_allclose(table["v"], [21, np.nan, 11])
    assert table["l1_pt"].tolist() == [40000, 90000, 20000]
    assert table["label"].tolist() == ["s", "b", "b"]
    assert (table.attrs["units"]["l1_pt"], table.attrs["units"]["v"]) == ("MeV", "GeV")
    assert "already in use" in cli("apply", run, events, "--out", out).err
    assert "--name" in cli("apply", run, out, "--out", tmp_path / "b.csv", "--name", "v").err
    assert "input files" in cli("apply", run, events, "--out", events, "--overwrite").err


def test_after_a_cut_rows_still_line_up(cli, run, events, tmp_path):
    for out in ("friend.root", "table.csv"):
        cli("apply", run, events, "--out", tmp_path / out, "--name", "v", "--cut", "event != 1")
    with uproot.open(tmp_path / "friend.root") as file:
        friend = file["dcsr"].arrays(library="np")
    assert list(friend) == ["v", "passed"]
    assert friend["passed"].tolist() == [False, True, True]
    np.testing.assert_allclose(friend["v"], [21, np.nan, 11])
    table = pd.read_csv(tmp_path / "table.csv")
    np.testing.assert_allclose(table[["entry [skimmed]", "v [GeV]"]], [[1, np.nan], [2, 11]])


def test_apply_gives_names_the_meaning_that_they_had_in_the_run(cli, run, events, tmp_path):
    save_reading(Reading(define=["l2_pt=4*l2_pt"], map=["j1=Jet[0]"]), run)
    outcome = cli("apply", run, events, "--out", tmp_path / "a.csv", "--name", "v")
    assert "As in the run: --define l2_pt=4*l2_pt" in outcome.err
    assert "do not allow it: --map j1=Jet[0]" in outcome.err
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["v [GeV]"], [41, np.nan, 21])


def test_compute_adds_a_run_as_apply_does_and_refuses_runs_that_differ(cli, run, events, tmp_path):
    save_reading(Reading(define=["l2_pt=4*l2_pt"]), run)
    cli("compute", events, "--add", run, "--out", tmp_path / "a.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["formula [GeV]"], [41, np.nan, 21])
    other = tmp_path / "other"
    save_reading(Reading(define=["l2_pt=9*l2_pt"]), other)
    Formula.parse("k", name="other").save(other / "formula.json")
    outcome = cli("compute", events, "--add", run, "--add", other, "--out", tmp_path / "b.csv")
    assert "the runs differ on --define l2_pt=9*l2_pt" in outcome.err


def test_apply_takes_over_placeholders_and_the_units_that_a_file_lacks(cli, run, events, tmp_path):
    save_reading(Reading(unit=["l1_phi=deg", "l2_pt=TeV"], missing=["l2_pt=0"]), run)
    events.write_text("l1_pt,l1_phi,l2_pt [GeV]\n80,60,10\n80,60,0\n")
    cli("apply", run, events, "--out", tmp_path / "a.csv")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["formula [GeV]"], [21, np.nan])


def test_apply_adds_a_formula_and_a_trusted_selection_of_one_run(cli, run, events, tmp_path):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"l1_pt": [40.0, 90.0]}), [0, 1])
    training = TrainingEvents.of(pd.DataFrame({"l1_pt": [1.0]}), {"l1_pt": "GeV"})
    selection = Selection("bdt", ("l1_pt",), {"l1_pt": "GeV"}, (model,), training, np.zeros(1, int))
    selection.save(run / "selection.skops")
    arguments = ("apply", run, events, "--out", tmp_path / "a.csv", "--name", "v")
    assert "--trust" in cli(*arguments).err
    assert cli(*arguments, "--trust", "sklearn.tree._tree.Tree").status == 0
    table = pd.read_csv(tmp_path / "a.csv")
    np.testing.assert_allclose(table[["v [GeV]", "bdt [-]"]], [[21, -1], [np.nan, 1], [11, -1]])
    assert "no run folder" in cli("apply", tmp_path, events, "--out", tmp_path / "b.csv").err


def test_a_defined_list_need_not_fit_a_text_table(cli, tmp_path):
    pd.DataFrame({"Mu_pt": [[1.0, 2.0]]}).to_parquet(tmp_path / "a.parquet")
    options = ("--define", "Mu_pt=2*Mu_pt", "--variable", "sum(Mu_pt)")
    cli("compute", tmp_path / "a.parquet", *options, "--out", tmp_path / "a.csv")
    assert pd.read_csv(tmp_path / "a.csv").to_dict("list") == {"sum(Mu_pt)": [6]}


def test_apply_refuses_sentinels_and_unlabelled_mev(cli, run, events, tmp_path):
    arguments = ("apply", run, events, "--out", tmp_path / "a.csv", "--name", "v")
    events.write_text(CSV.replace(" [MeV]", ""))
    assert "look like MeV" in cli(*arguments).err
    events.write_text(CSV.replace(",,", ",-999,"))
    assert "--missing -999" in cli(*arguments).err
    assert cli(*arguments, "--missing", "-999").status == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv")["v [GeV]"], [21, np.nan, 11])


def test_compute_writes_observables_definitions_and_weights(cli, events, tmp_path):
    out = tmp_path / "out.parquet"
    cli("compute", events, "--variable", "pt_l1", "--define", "r=l2_pt/l1_pt", "--out", out)
    table = pd.read_parquet(out)
    assert list(table) == ["event", "pt_l1", "r", "weight"]
    np.testing.assert_allclose(table.iloc[:2], [[1, 40, 0.25, 1.5], [2, 90, np.nan, -0.5]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--variable", "l1_ptt"), "no column 'l1_ptt'"),
        (("--variable", "jet*"), "matches no column"),
        (("--variable", "m_bb"), "--map"),
        (("--unit", "k=Gigs"), "unknown unit 'Gigs'"),
        (("--unit", "GeV"), "write it like --unit"),
        (("--map", "l1="), "write it like Muon[0]"),
        (("--missing", "none"), "cannot read --missing"),
        (("--cut", "l1_pt > 30"), "in the cut 'l1_pt > 30'"),
    ],
)
def test_bad_options_get_one_line_and_no_output(cli, events, tmp_path, options, message):
    outcome = cli("compute", events, *options, "--out", tmp_path / "out.csv")
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    assert list(tmp_path.iterdir()) == [events]


def test_apply_scores_a_selection_as_its_loader_does(cli, tmp_path):
    random = np.random.default_rng(0)
    for name, centre in (("s", 60e3), ("b", 40e3)):
        table = pd.DataFrame({"pt [MeV]": random.normal(centre, 9e3, 300), "x": random.random(300)})
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    samples = ("--signal", tmp_path / "s.csv", "--background", tmp_path / "b.csv")
    assert cli("bdt", *samples, "--out", tmp_path / "run").status == 0
    cli("apply", tmp_path / "run", tmp_path / "[sb].csv", "--out", tmp_path / "out.parquet")
    table = pd.read_parquet(tmp_path / "out.parquet")
    np.testing.assert_allclose(table["bdt"], Selection.load(tmp_path / "run")(table))
    assert table["bdt"][:300].mean() < 0 < table["bdt"][300:].mean()


def test_benchmark_runs():
    assert all(figure.value > 0 for figure in benchmark.measure(Setup(quick=True)))


def test_a_stored_run_that_divided_by_1000_still_applies(cli, tmp_path):
    run, events, out = tmp_path / "run", tmp_path / "e.csv", tmp_path / "out.csv"
    events.write_text("met [MeV],x\n30000,1\n50000,2\n")
    run.mkdir()
    Formula.parse("2*met", {"met": "MeV"}, name="learned").save(run / "formula.json")
    stored = {"format": "dcsr-reading", "version": 1, "mapping": {}}
    stored |= {"units": {}, "missing": [], "genuine": []}
    stored["definitions"] = {"met": "met/1000 + 5 MeV"}
    (run / "reading.json").write_text(json.dumps(stored))
    assert cli("apply", run, events, "--out", out).status == 0
    assert list(pd.read_csv(out)["learned [MeV]"]) == [70, 110]
    assert "brackets" in cli("inspect", events, "--define", "met=met/1000").err
