"""`dcsr bdt` and a study of its stages give the same numbers for the same events and seed."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from experiments.studies import run_study

STUDY = """
title = "The same"
seed = 3
[samples.signal]
files = "signal.parquet"
[samples.flat]
files = "flat.parquet"
[samples.alike]
files = "alike.parquet"
"""
CLASSES = 'signal = "signal"\nbackground = "flat"\n'
TREES = 'folds = 2\nclassifier = { preset = "search", trees = 10 }\n'


@pytest.fixture
def both(cli, tmp_path, monkeypatch):
    """Runs the command with some flags and a study with some stages, and gives their results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    rng = np.random.default_rng(0)
    for name, x, y, width in (("signal", 1, 1, 10), ("flat", 0, 0, 40), ("alike", 1, 0, 10)):
        columns = rng.normal([x, y, 0, 125], [1, 1, 1, width], (800, 4))
        table = pd.DataFrame(columns, columns=["x", "y", "z", "m"])
        table["weight"] = rng.choice([-0.1, 0.1, 0.2], len(table), p=[0.03, 0.77, 0.2])
        table.attrs["units"] = {"x": "", "y": "", "z": "", "m": "GeV"}
        table.to_parquet(f"{name}.parquet")

    def run(flags, stages):
        common = "--signal signal.parquet --background flat.parquet --seed 3 --jobs 1 --out run"
        trees = "--folds 2 --preset search --param trees=10"
        outcome = cli("bdt", *shlex.split(f"{common} {trees} {flags}"))
        assert outcome.status == 0, outcome.err
        (tmp_path / "study.toml").write_text(STUDY + stages)
        done = run_study("study.toml", "study", jobs=1, cache=tmp_path / "cache")
        numbers = {name: vars(number) for name, number in done.numbers.items()}
        return json.loads((tmp_path / "run/results.json").read_bytes())["results"], numbers, done

    return run


def test_window_ranking_and_selection(both):
    command, study, done = both(
        "--variable x y z m --mass m --reference 'x > 1' --pairs 2 --confirm --rival 'two=x y' "
        "--background-uncertainty 0.1 --learn 1 --learn-from x y --generations 2",
        f"""
[stages.window]
kind = "mass-window"
{CLASSES}masses = "m"
checks = false
[stages.single]
kind = "ranking"
{CLASSES}inputs = ["x", "y", "z", "m"]
pairs = 2
checks = false
[stages.trees]
kind = "bdt"
{CLASSES}{TREES}inputs = ["x", "y", "z", "m"]
mass = "m"
reference = "x > 1"
rivals.two = ["x", "y"]
methods = true
checks = false
background_uncertainty = 0.1
learn = {{ inputs = ["x", "y"], generations = 2 }}
""",
    )
    pairs = {
        "window.m.max_sic": command["mass_window"]["max_sic"],
        "single.best": command["best"]["max_sic"],
        **{f"single.max_sic.{it['variable']}": it["max_sic"] for it in command["ranking"]},
        **{f"trees.methods.{name}.auc": it["auc"] for name, it in command["methods"].items()},
        "trees.auc": command["gains"]["1 learned variable"]["without"]["auc"],
        "trees.learned.gain": command["gains"]["1 learned variable"]["max_sic_ratio"],
        "trees.learned.max_sic": command["selection"]["max_sic"],
        "trees.learned.relative_sic": command["reference"]["relative_sic"],
        "trees.rivals.two.auc_gain": command["rivals"]["two"]["auc_gain"],
        "trees.significance": command["significance"]["significance"],
    }
    assert {name: study[name] for name in pairs} == pairs
    assert done.results["single"].pairs.max_sic.tolist() == command["pairs"]["max_sic"]
    assert str(done.formulas["trees"][0]) == command["learned"]["formulas"][0]["text"]


def test_search_and_the_selection_on_its_choice(both):
    command, study, done = both(
        "--variable x y z --always m --search 2 --beam 1 --pairs 2 --confirm",
        f"""
[stages.search]
kind = "variable-search"
{CLASSES}inputs = ["x", "y", "z"]
always = "m"
size = 2
beam = 1
pairs = 2
[stages.trees]
kind = "bdt"
{CLASSES}{TREES}search = "search"
checks = false
""",
    )
    found = done.results["search"]
    assert list(found.sets.variables) == command["search"]["variables"]
    assert found.ranked.pairs.max_sic.tolist() == command["pairs"]["max_sic"]
    assert study["search.1.share"] == command["search"]["growth"][0]["share"]
    assert study["trees.auc"] == command["selection"]["auc"]


def test_two_steps(both):
    command, study, _ = both(
        "--variable x m --look-alike alike.parquet --second-variable y --signal-yield 20 "
        "--first-cut 0",
        f"""
[stages.steps]
kind = "two-step"
{CLASSES}{TREES}look_alike = "alike"
signal_yield = 20
first = ["x", "m"]
second = "y"
first_cuts = 0.0
checks = false
""",
    )
    for name, number in command["two_step"]["two_step"]["yields"].items():
        assert study[f"steps.two_step.yield.{name}"]["value"] == pytest.approx(number["value"])
    ratio = command["two_step"]["contamination_ratios"]["all variables"]
    assert study["steps.all.ratio"] == pytest.approx(ratio)


def test_an_added_variable_gains_what_a_larger_set_does(both):
    _, study, _ = both(
        "--rank-only",
        f"""
[stages.trees]
kind = "bdt"
{CLASSES}{TREES}inputs = "x"
add = "y"
rivals.larger = ["x", "y"]
checks = false
""",
    )
    gain = study["trees.added.y.auc_gain"]["value"]
    assert gain == pytest.approx(-study["trees.rivals.larger.auc_gain"]["value"])
    assert gain > 0.03
