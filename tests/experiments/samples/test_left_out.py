"""Leaving out a formula's training events must not distort a fit that has other cuts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcsr import Formula
from experiments.store.runs import record_seen

SIZE, EDGES = 8000, [-9, -0.5, 0.5, 9]


@pytest.fixture
def tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, tables = np.random.default_rng(0), {}
    for name, centre in {"h": 1, "top": 0}.items():
        columns = {"x": rng.normal(centre, 1, SIZE), "n_b": rng.integers(2, size=SIZE)}
        tables[name] = pd.DataFrame(columns).assign(weight=0.1)
        tables[name].to_parquet(f"{name}.parquet")
    return tables


SAMPLES = "--signal", "h.parquet", "--background", "top.parquet", "--jobs", 1
REGION = "--control-region", "tagged=n_b == 1"


def backgrounds(cli, *options):
    """The background's yields in the signal region's bins, and in the control region."""
    outcome = cli("limit", *SAMPLES, *REGION, "--add", "run", *options, "--out", "limit")
    assert "were used to learn" in outcome.out, outcome.err
    regions = json.loads(Path("limit/workspaces/model.json").read_bytes())["channels"]
    return [next(it["data"] for it in one["samples"] if it["name"] == "top") for one in regions]


def test_a_fit_with_looser_cuts_than_the_search_has_the_samples_shape(cli, tables):
    search = "--variable", "x", "--generations", 1, "--max-size", 1, "--test-fraction", 0.5
    assert cli("evolve", *SAMPLES, *REGION, "--cut", "x > 0", *search, "--out", "run").status == 0
    values = Formula.load("run/formula.json")(pd.DataFrame({"x": EDGES}))
    signal_region, control_region = backgrounds(cli, "--edges", *values)
    top = tables["top"]
    expected = 0.1 * np.histogram(top.x[top.n_b == 0], EDGES)[0]
    # Choosing half of the 1,200 events in a bin moves it by 3%.
    assert signal_region == pytest.approx(expected, rel=0.1)
    assert control_region == pytest.approx([0.1 * top.n_b.sum()], rel=0.05)


def test_a_region_without_training_events_keeps_its_weights(cli, tables, tmp_path):
    top, formula = tables["top"], Formula.parse("x", {"x": None})
    (tmp_path / "run").mkdir()
    formula.save("run/formula.json")
    record_seen(tmp_path / "run", [formula], top[top.n_b == 0][::2])
    found = list(map(sum, backgrounds(cli)))
    assert found == pytest.approx(0.1 * np.bincount(top.n_b))
