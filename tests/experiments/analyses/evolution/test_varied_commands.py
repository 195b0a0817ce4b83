"""`evolve` and `bdt --learn` with variations, as commands and as stages."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcsr import Formula
from experiments.cli import main

SEARCH = ["--generations", "2", "--population-size", "16", "--islands", "1", "--jobs", "1"]
SEARCH += ["--operators", "+ - *", "--max-size", "9", "--seed", "0"]
SCALE = "scale: replace a by a + 1; replace b by b + 3"


@pytest.fixture
def files(tmp_path, monkeypatch):
    """a and b measure m to 20 and 40. In the two classes, x and y differ by one unit."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    m = rng.choice(np.arange(90, 111.0, 2), 20_000)
    pd.DataFrame({"a": rng.normal(m, 20), "b": rng.normal(m, 40), "m": m}).to_parquet(
        "mass.parquet"
    )
    pd.DataFrame(rng.normal(100, 50, (3000, 2)), columns=["a", "b"]).to_parquet("flat.parquet")
    for name, mean, weight in (("sig", 6, 0.02), ("bkg", 5, 1.0), ("other", 5.1, 1.0)):
        table = pd.DataFrame(rng.normal(mean, 1, (4000, 2)), columns=["x", "y"])
        table.assign(weight=weight).to_parquet(f"{name}.parquet")
    return tmp_path


def run(*words):
    assert not main([*words, *SEARCH, "--out", "run"])
    return json.loads(Path("run/results.json").read_text())["results"]


MASS = ["evolve", "mass.parquet", "--target", "m", "--loss", "resolution", "--window", "10"]
CLASSES = ["--signal", "sig.parquet", "--background", "bkg.parquet"]


def test_evolve_breaks_the_error_of_each_formula_down_on_test_events(files):
    options = ["--expected-events", "10000", "--compare", "a", "--test-fraction", "0.4"]
    results = run(*MASS, "--vary", SCALE, "--vary", "zero: scale b by 0%", *options)
    rival = results["sources"]["rivals"]["a"]
    assert rival["error.zero"]["value"] == 0
    for name, truth in (("error.statistical", 0.2), ("error.scale", 1), ("total_error", 1.02)):
        assert rival[name]["value"] == pytest.approx(truth, abs=3 * rival[name]["error"])
        assert rival[name]["error"] < 0.1 * truth
    by_size = {row["size"]: row for row in results["sources"]["front"]}
    assert len(by_size) > 1
    assert by_size[Formula.load("run/formula.json").size]["total_error"]["value"] < 0.5
    assert "Sources of uncertainty" in (files / "run/report.html").read_text()


def test_evolve_varies_the_cuts_and_the_background(files):
    vary = ["--vary", SCALE, "--vary", "xs: normalise by 50% for flat", "--cut", "a > 70"]
    results = run(*MASS, "--background", "flat.parquet", *vary, "--expected-events", "1000")
    assert all(row["error.xs"]["value"] > 0 for row in results["sources"]["front"][:1])


def test_a_discriminant_with_variations_maximises_the_significance(files):
    vary = ["--vary", "scale: scale x by 2%", "--vary", "gen: use sample other.parquet for bkg"]
    results = run(
        "evolve",
        *CLASSES,
        *vary,
        "--cut",
        "x > 3.5",
        "--compare",
        "y",
        "--runs",
        "2",
        "--fit-bins",
        "6",
    )
    rival = results["sources"]["rivals"]["y"]
    assert rival["lost.scale"]["value"] < 0.1 < rival["lost.simulation"]["value"]
    assert 1 < results["sources"]["front"][-1]["significance"]["value"] < 3


def test_bdt_learns_for_the_significance(files):
    learn = ["--variable", "x", "--learn", "1", "--learn-from", "x", "y", "--folds", "2"]
    results = run("bdt", *CLASSES, *learn, "--vary", "scale: scale x by 2%", "--cut", "x > 3.5")
    gain = results["systematics"]["significances"]["gain"]
    assert gain["value"] > 2 * gain["error"] > 0


def test_a_study_learns_under_its_variations(files):
    (files / "study.toml").write_text(
        f'title = "Test"\nvary = ["{SCALE}"]\n[samples.signal]\nfiles = "mass.parquet"\n'
        '[stages.v]\nkind = "learn-formula"\nsignal = "signal"\ntarget = "m"\ninputs = ["a", "b"]\n'
        'loss = "resolution"\nexpected_events = 10000\nwindow = 10\ngenerations = 1\n'
        'population_size = 16\n[[claims]]\nclaim = "The shifts cancel."\n'
        'tests = [{ quantity = "Error", number = "v.total_error", at_most = 0.8 }]\n'
    )
    assert not main(["study", "study.toml", "--out", "out", "--jobs", "1"])
    assert "Sources of uncertainty" in (files / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*MASS, "--vary", SCALE], "--vary needs --expected-events"),
        ([*MASS[:4], "--vary", SCALE], "--vary is for --loss resolution or --loss significance"),
        ([*MASS[:4], "--loss", "significance"], "is for a discriminant"),
        (["evolve", *CLASSES, "--loss", "significance", "--metric", "sic"], "--metric is for"),
        (["bdt", *CLASSES, "--learn", "1", "--expected-events", "5"], "learning with --vary"),
    ],
)
def test_options_that_cannot_work_together_are_refused(files, capsys, words, message):
    assert main([*words, "--out", "run"])
    assert message in capsys.readouterr().err
