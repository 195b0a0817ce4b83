"""A resonance that decays to two leptons, whose mass is all that sets it apart, but for `tag`."""

import json

import numpy as np
import pandas as pd
import pytest

from experiments.store.learned import load_learned
from experiments.studies import run_study

EVENTS = 4000
LEARN = (
    *("--variable", "tag", "l1_e", "--learn-from", "l?_p[xyz]", "l?_e", "--mass", "mll"),
    *("--learn", 1, "--generations", 2, "--folds", 2, "--param", "trees=30", "--jobs", 1),
    *("--param", "learning_rate=0.3"),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("resonance"), np.random.default_rng(0)
    for name, mass in (("s", rng.normal(125, 5, EVENTS)), ("b", rng.uniform(60, 260, EVENTS))):
        direction = rng.normal(size=(3, EVENTS))
        x, y, z = direction / np.linalg.norm(direction, axis=0) * mass / 2
        rapidity = rng.normal(0, 1, EVENTS)
        table = pd.DataFrame({"mll": mass, "tag": rng.normal(name == "s", 1, EVENTS)})
        for lepton, sign in (("l1", 1), ("l2", -1)):
            table[f"{lepton}_px"], table[f"{lepton}_py"] = sign * x, sign * y
            table[f"{lepton}_pz"] = sign * z * np.cosh(rapidity) + mass / 2 * np.sinh(rapidity)
            table[f"{lepton}_e"] = mass / 2 * np.cosh(rapidity) + sign * z * np.sinh(rapidity)
        table.attrs["units"] = dict.fromkeys(table, "GeV") | {"tag": ""}
        table.to_parquet(folder / f"{name}.parquet")
    return folder


@pytest.fixture
def run(cli, folder, tmp_path):
    def run(command, *options):
        files = "--signal", folder / "s.parquet", "--background", folder / "b.parquet"
        outcome = cli(command, *files, *options, "--out", tmp_path / "run", "--overwrite")
        assert outcome.status == 0, outcome.err
        return outcome, json.loads((tmp_path / "run/results.json").read_text())["results"]

    return run


def test_rebuilding_the_mass_is_no_gain_unless_it_is_allowed(run, folder, tmp_path):
    _, results = run("bdt", *LEARN, "--allow-sculpting")
    assert results["gains"]["1 learned variable"]["auc"]["value"] > 0.05
    assert results["flatness"]["scores"]["With learned variables"]["is_flat"] is False

    outcome, results = run("bdt", *LEARN)
    gain = results["gains"]["1 learned variable"]["auc"]
    assert abs(gain["value"]) < 3 * gain["error"] < 0.04
    assert "one spectrum of mll" in outcome.out
    for flatness in results["flatness"]["scores"].values():
        assert flatness["cuts"][0]["in_window"]["value"] == pytest.approx(1, abs=0.25)
    assert np.isfinite(load_learned(tmp_path / "run")(pd.read_parquet(folder / "b.parquet"))).all()


def test_evolve_reports_flatness_and_what_is_forbidden(run):
    options = "--generations", 2, "--jobs", 1, "--test-fraction", 0.5
    outcome, results = run("evolve", "--decorrelate", "mll", "--forbid", "m_l1l2", *options)
    assert "dot_l1_l2 (nearly the same as m_l1l2)" in outcome.err
    assert "mll (nearly the same as m_l1l2)" in outcome.err
    assert "efficiency is flat in mll" in outcome.out
    cuts = results["flatness"]["scores"]["learned"]["cuts"]
    assert [cut["efficiency"] for cut in cuts] == pytest.approx([0.5, 0.2, 0.1, 0.05, 0.01])


def test_the_stages_of_a_study_take_the_same_keys(folder, tmp_path):
    common = 'signal = "s"\nbackground = "b"\n'
    (path := folder / "study.toml").write_text(f"""
title = "Resonance"
[samples.s]
files = "s.parquet"
[samples.b]
files = "b.parquet"
[stages.trees]
kind = "bdt"
{common}inputs = ["tag"]
mass = "mll"
folds = 2
checks = false
classifier = {{ preset = "search", trees = 20 }}
learn = {{ inputs = ["l?_p[xyz]", "l?_e", "tag"], generations = 2, forbid = "pt_l?" }}
[stages.formula]
kind = "learn-discriminant"
{common}inputs = ["tag", "mll"]
decorrelate = "mll"
generations = 2
""")
    for _ in ("computed", "from the cache"):
        done = run_study(path, tmp_path / _, jobs=1, cache=folder / "cache")
        gain = done.numbers["trees.learned.auc_gain"]
        # Trees that never use the learned variable gain exactly nothing, and that has no error.
        assert gain.value == 0 or abs(gain.value) < 3 * gain.error
        for name in ("trees.sculpting", "trees.learned.sculpting", "formula.sculpting"):
            assert abs(done.numbers[name].value - 1) < 4 * done.numbers[name].error
