"""`dcsr evolve --reweighted` and `--score`, and the stage `learn-observable`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from experiments.store.runs import load_formula
from experiments.studies import run_study

SEARCH = "--generations 3 --population-size 32 --islands 2 --max-size 7 --seed 4 --jobs 1"
WEIGHTS = "--reweighted weight=0 up=1 down=-1"


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    """The mean score is x·z, with the variance 1/9, and the joint score has twice that."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    rng = np.random.default_rng(0)
    for name in ("background", "signal"):
        table = pd.DataFrame(rng.uniform(-1, 1, (8000, 2)), columns=["x", "z"])
        table["weight"] = rng.choice([-1.0, 1, 2], 8000, p=[0.05, 0.75, 0.2])
        if name == "signal":
            score = table["x"] * table["z"] + rng.normal(0, 1 / 3, 8000)
            table["up"], table["down"] = (
                table["weight"] * (1 + it * score / 2) ** 2 for it in (1, -1)
            )
        table.to_parquet(f"{name}.parquet")


def evolve(cli, flags):
    outcome = cli("evolve", "signal.parquet", *f"{flags} {SEARCH} --out run".split())
    assert outcome.status == 0, outcome.err
    return json.loads(Path("run/results.json").read_bytes())["results"]


def is_near(figure, truth):
    return abs(figure["value"] - truth) < 3 * figure["error"] < 0.5 * truth


def test_the_command_and_the_stage_agree_with_the_closed_form(cli):
    results = evolve(cli, f"{WEIGHTS} --compare x --expected-events 900")
    own = results["test"]["learned"]
    assert str(load_formula("run")) == "x*z"
    assert is_near(own["shape information"], 1 / 9) and is_near(own["shape ÷ bound"], 0.5)
    assert is_near(own["expected error"], 0.1)
    assert is_near(results["ceiling"]["shape information"], 1 / 9)
    assert abs(results["test"]["x"]["shape ÷ the formula's"]["value"]) < 0.1
    roles = {name: it["role"] for name, it in results["roles"].items()}
    assert (roles["weight"], roles["up"], roles["down"]) == ("weight", *["side column"] * 2)

    Path("study.toml").write_text("""
        title = "One stage"
        seed = 4
        samples.signal.files = "signal.parquet"
        [stages.learned]
        kind = "learn-observable"
        signal = "signal"
        reweighted = { weight = 0, up = 1, down = -1 }
        generations = 3
        population_size = 32
        islands = 2
        max_size = 7
    """)
    for _ in ("computed", "cached"):
        numbers = run_study("study.toml", "study", jobs=1, overwrite=True).numbers
        assert numbers["learned.information"].value == own["shape information"]["value"]


def test_a_background_dilutes_a_score_whose_own_columns_are_no_inputs(cli):
    score = "--score (up-down)/2/weight"
    results = evolve(cli, f"{score} --background background.parquet --expected-events 900 --runs 2")
    assert {name for name, it in results["roles"].items() if it["role"] == "input"} == {"x", "z"}
    # Half of the events are signal, so the mean score is halved, and the events are doubled.
    assert is_near(results["test"]["learned"]["shape information"], 1 / 36)
    assert is_near(results["test"]["learned"]["expected error"], 50**-0.5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--reweighted up=1 down=-1", "--reweighted weight=0"),
        (f"{WEIGHTS} --target x", "give only one"),
        (f"{WEIGHTS} --variable x up", "cannot be in --variable"),
        (f"{WEIGHTS} --metric sic", "--metric is for a discriminant"),
        (f"{WEIGHTS} --nominal 1", "those of 'weight'"),
        ("--score up --hypothesis 1", "--hypothesis is for"),
        ("--reweighted weight=0 upp=1", "upp"),
    ],
)
def test_unclear_options_are_refused(cli, flags, message):
    outcome = cli("evolve", "signal.parquet", *f"{flags} {SEARCH} --out run".split())
    assert outcome.status != 0 and message in outcome.err, outcome.err
