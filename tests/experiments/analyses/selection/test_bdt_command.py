import json
import warnings

import numpy as np
import pandas as pd
import pytest

import stats
from dcsr import Formula
from dcsr.search.evolution import Evolution
from experiments.cli import main
from experiments.store import layouts
from experiments.store.output import write_json
from experiments.store.run_folder import run_folder
from experiments.store.runs import load_formula, record_seen

QUICK = "--param", "trees=15", "--param", "learning_rate=0.3", "--folds", 3, "--jobs", 1
ODD_NAME = r"<script>$\bad$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Three samples in which x − y says much more than x or y, and an unweighted one."""
    folder, rng = tmp_path_factory.mktemp("samples"), np.random.default_rng(0)
    for name, shift, jets, weight in (
        ("vbf", 1, 1, 0.01),
        ("ggf", 1, 0, 0.02),
        ("top", -1, 1, 0.1),
    ):
        common = rng.normal(100, 30, 1500)
        table = pd.DataFrame(
            {
                "x": common + rng.normal(shift, 1, 1500),
                "y": common,
                ODD_NAME: rng.normal(jets, 1, 1500),
                "mass": rng.normal(125, 8 if shift == 1 else 40, 1500),
                "sample_code": weight,
                "weight": weight * rng.choice([1, -1], 1500, p=[0.97, 0.03]),
                "event": np.arange(1500),
            }
        )
        table.attrs["units"] = dict.fromkeys(["x", "y", "mass"], "GeV")
        table.to_parquet(folder / f"{name}.parquet")
    table.drop(columns=["weight", "mass"]).to_parquet(folder / "bare.parquet")
    return folder


def samples(folder, *backgrounds):
    files = [folder / f"{name}.parquet" for name in backgrounds or ["top"]]
    return "bdt", "--signal", folder / "vbf.parquet", "--background", *files


def results(run):
    return json.loads((run / "results.json").read_bytes())["results"]


@pytest.fixture(scope="module")
def run(folder):
    """One run with every section."""
    formula = Formula.parse("x - y", units={"x": "GeV", "y": "GeV"})
    (folder / "learned").mkdir()
    formula.save(folder / "learned" / "formula.json")
    record_seen(folder / "learned", [formula], pd.read_parquet(folder / "top.parquet")[:600])
    arguments = (
        *samples(folder),
        *("--look-alike", f"{ODD_NAME}={folder / 'ggf.parquet'}", "--signal-yield", 50),
        *("--mass", "mass", "--reference", "110 GeV < mass < 140 GeV", "--scale", "top=2"),
        *("--luminosity", 10, "--background-uncertainty", 0.1, "--pairs", 2),
        *("--add", folder / "learned", "--out", folder / "run", *QUICK),
    )
    assert main(list(map(str, arguments))) == 0
    return folder / "run"


def test_the_report_holds_every_result_and_keeps_names_as_text(run, folder):
    found, top = results(run), pd.read_parquet(folder / "top.parquet")
    assert found["samples"][1]["sum_of_weights"] == pytest.approx(20 * top.weight.sum())
    assert found["leaks"] == ["sample_code"]
    assert set(found["selection"]["variables"]) == {"x", "y", ODD_NAME, "mass"}
    assert 100 < found["mass_window"]["best_cut"]["low"] < 120
    assert found["reference"]["relative_sic"]["value"] > 1
    assert found["significance"]["significance"]["value"] > 0
    assert found["two_step"]["two_step"]["yields"]["signal"]["value"] == pytest.approx(50, rel=0.03)
    assert any("negative weights" in warning for warning in found["warnings"])
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert page.count("<figure") == len(list((run / "figures").glob("*.pdf"))) > 20


def test_a_formula_is_judged_only_on_events_it_was_not_learned_from(run):
    (gain,) = results(run)["gains"].values()
    assert gain["judged_events"] == 4500 - 600
    assert gain["auc"]["value"] > 3 * gain["auc"]["error"]
    assert any("left out of the comparison" in warning for warning in results(run)["warnings"])


def test_apply_reproduces_the_out_of_fold_auc(run, folder, cli, tmp_path):
    scored = []
    for name in ("vbf", "top", "ggf"):
        out = tmp_path / f"{name}.parquet"
        assert cli("apply", run, folder / f"{name}.parquet", "--out", out).status == 0
        scored.append(pd.read_parquet(out))
    signal, background = scored[0], pd.concat([scored[1].eval("weight = 2 * weight"), scored[2]])
    area = stats.auc(signal.bdt, background.bdt, signal.weight, background.weight)
    assert area.value == pytest.approx(results(run)["selection"]["auc"]["value"])


def test_a_real_run_is_added_as_it_read_its_files(folder, cli, tmp_path):
    """Its formula has no units, expects MeV and uses a --define; most events trained it."""
    for name in ("vbf", "top"):
        table = pd.read_parquet(folder / f"{name}.parquet")[["x", "y", "event"]]
        table[["x", "y"]] = (1000 * table[["x", "y"]]).astype("float32")
        table.attrs["units"] = {"x": "MeV", "y": "MeV"}
        table.to_parquet(tmp_path / f"{name}.parquet")
    files, run = samples(tmp_path)[1:], tmp_path / "evolved"
    search = "--generations", 2, "--population-size", 32, "--islands", 1, "--jobs", 1
    inputs = "--define", "gap=x - y", "--variable", "gap", "--no-units"
    assert cli("evolve", *files, *inputs, *search, "--out", run).status == 0
    Formula.parse("max(gap, -500)").save(run / "formula.json", overwrite=True)
    command = "bdt", *files, "--variable", "y", "--add", run, *QUICK, "--overwrite", "--out"
    assert "lies in --out" in cli(*command, run).err
    assert cli(*command, tmp_path / "run").status == 0
    (gain,) = results(tmp_path / "run")["gains"].values()
    assert 500 < gain["judged_events"] <= 600
    assert gain["with"]["auc"]["value"] > 0.88


@pytest.fixture(scope="module")
def learning_run(folder):
    """On a classifier that takes no missing values, in a folder with an earlier run's files."""
    run = folder / "learning"
    with run_folder(run, layouts.BDT, overwrite=False):
        for stale in ("formula.json", "formulas/fold-7/learned_1.json"):
            write_json(run / stale, {})
    (run / "formulas/notes.txt").touch()
    options = "--learn", 1, "--generations", 3, "--variable", "y", "mass", "--learn-from", "x", "y"
    training = "--classifier", "LogisticRegression", "--folds", 2, "--jobs", 1
    arguments = *samples(folder), *options, *training, "--out", run, "--overwrite"
    assert main(list(map(str, arguments))) == 0
    return run


def test_learning_gains_and_replaces_only_earlier_results(learning_run):
    found = results(learning_run)
    gain = found["gains"]["1 learned variable"]
    assert gain["auc"]["value"] > 10 * gain["auc"]["error"]
    assert set(found["selection"]["importances"]) == {"y", "mass", "learned_1"}
    assert not (learning_run / "formula.json").exists()
    assert not (learning_run / "formulas/fold-7/learned_1.json").exists()
    assert (learning_run / "formulas/notes.txt").exists()


def test_the_saved_selection_uses_each_folds_formulas(learning_run, folder):
    selection = stats.Selection.load(learning_run)
    signal, top = (pd.read_parquet(folder / f"{name}.parquet") for name in ("vbf", "top"))
    area = stats.auc(selection(signal), selection(top), signal.weight, top.weight)
    assert area.value == pytest.approx(results(learning_run)["selection"]["auc"]["value"])
    files = [learning_run / f"formulas/fold-{fold}/learned_1.json" for fold in (1, 2)]
    assert [model[0].formulas_[0] for model in selection.models] == list(map(Formula.load, files))
    first, second = (load_formula(file).seen(signal) for file in files)
    assert (first != second).all()


def test_a_learned_formula_is_exported_applied_and_not_judged_on_its_own_events(
    learning_run, folder, cli, tmp_path
):
    file = learning_run / "formulas" / "learned_1.json"
    assert "double learned_1(" in cli("export", file, "--to", "cpp").out
    assert cli("apply", file, folder / "vbf.parquet", "--out", tmp_path / "a.parquet").status == 0
    table = pd.read_parquet(tmp_path / "a.parquet")
    assert table.learned_1.to_numpy() == pytest.approx(Formula.load(file)(table))
    outcome = cli(*samples(folder), "--add", file, "--out", tmp_path / "run", *QUICK)
    assert "give independent events" in outcome.err


def test_an_interrupted_search_ends_the_run(folder, cli, tmp_path, monkeypatch):
    step, steps = Evolution.step, []

    def interrupted(evolution):
        steps.append(step(evolution))
        raise KeyboardInterrupt

    monkeypatch.setattr(Evolution, "step", interrupted)
    with warnings.catch_warnings(action="ignore"):
        outcome = cli(*samples(folder), "--learn", 2, "--out", tmp_path / "run", *QUICK)
    assert (outcome.status, len(steps)) == (130, 1)
    assert not (tmp_path / "run").exists()


def test_a_search_shows_progress_and_resumes(folder, cli, tmp_path):
    command = (
        *samples(folder),
        "--search",
        2,
        "--pairs",
        0,
        "--rank-only",
        "--out",
        tmp_path,
        *QUICK,
    )
    assert "Stage 2 of 2" in cli(*command, "--resume").err
    first = results(tmp_path)
    too_many = [99 if word == 2 else word for word in command]
    assert "cannot choose 99" in cli(*too_many, "--overwrite").err
    assert "already in use" in cli(*command, "--resume").err
    (tmp_path / "results.json").unlink()
    assert "Stage" not in cli(*command, "--resume").err
    assert results(tmp_path) == first


@pytest.mark.parametrize(
    ("backgrounds", "options", "message"),
    [
        ([], ["--cut", "x > 9999 GeV"], "passes the cuts"),
        ([], ["--weight", "0 * x / y"], "total weight of the sample 'signal' is zero"),
        (["bare"], [], "'bare' lacks mass"),
        (["top", "bare"], ["--variable", "x"], "'bare' has no event weights"),
        (["bare"], ["--variable", "x", "--luminosity", "1"], "'bare' has no event weights"),
        (["top", "vbf"], [], "vbf.parquet is named twice"),
        ([], ["--variable", "sample_*"], "likely leak: sample_code"),
        ([], ["--scale", "tt=2"], "no sample 'tt'"),
        ([], ["--luminosity", "0"], "greater than 0"),
        ([], ["--exclude", "z"], "matches no input"),
        ([], ["--classifier", "RandomForest"], "choose from RandomForestClassifier"),
        ([], ["--param", "ntrees=3"], "ntrees"),
        ([], ["--preset", "tmva"], "choose from default"),
        ([], ["--signal-yield", "3"], "needs both"),
        ([], ["--reference", "x"], "not a condition"),
        ([], ["--generations", "5"], "--generations needs --learn"),
        ([], ["--beam", "5"], "--beam needs --search"),
        ([], ["--shortlist", "5"], "--shortlist needs --search"),
        ([], ["--learn", "0"], "--learn: it should be greater than or equal to 1"),
        ([], ["--learn", "1", "--time", "0"], "--time: it should be greater than 0"),
        ([], ["--learn", "1", "--vector", "a=x"], "needs the columns (x, y)"),
    ],
)
def test_bad_input_gets_one_clear_line(folder, cli, tmp_path, backgrounds, options, message):
    outcome = cli(*samples(folder, *backgrounds), *options, "--out", tmp_path / "run")
    assert outcome.status == 2
    assert message in outcome.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_an_unreachable_yield_is_refused(folder, cli, tmp_path):
    steps = "--look-alike", folder / "ggf.parquet", "--signal-yield", 99
    assert "cannot be reached" in cli(*samples(folder), *steps, "--out", tmp_path).err


def test_the_benchmarks_run(cli, data):
    outcome = cli("bench", "selection", "--quick", "--data", data)
    assert outcome.status == 0
    assert "HiggsML held-out AUC" in outcome.out
    assert "Speed-up" in cli("bench", "variable-search", "--quick").out


@pytest.mark.filterwarnings("ignore:only . of . formulas were learned")
def test_the_benchmark_of_learned_variables_runs(cli, tmp_path, monkeypatch):
    pytest.importorskip("pythia8mc")
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path))
    assert "on top of the paper's ten" in cli("bench", "learned-variables", "--quick").out
