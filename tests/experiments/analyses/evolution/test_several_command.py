import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SMALL = "--generations", 1, "--population-size", 32, "--islands", 2, "--jobs", 1, "--out", "run"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.uniform(1, 2, 45), "b": rng.uniform(1, 2, 45)})
    table = table.assign(product=table["a"] * table["b"], double=2 * table["a"] * table["b"])
    table.to_csv("t.csv", index=False)
    return table


def test_two_targets_are_learned_apart_and_applied_together(cli, table):
    command = "evolve", "--target", "product", "--target", "double", "t.csv", *SMALL
    outcome = cli(*command)
    assert outcome.status == 0, outcome.err
    assert cli("export", "run/double", "--to", "text").out.strip() == "2*a*b"
    assert "name one, as in run/product/formula.json" in cli("export", "run").err
    assert "already in use" in cli(*command).err
    assert cli("apply", "run", "t.csv", "--out", "o.parquet").status == 0
    applied = pd.read_parquet("o.parquet")[["learned_product", "learned_double"]]
    np.testing.assert_allclose(applied, table[["product", "double"]])


def test_the_classes_of_a_label_get_probabilities_and_a_confusion_matrix(cli, table):
    rng = np.random.default_rng(0)
    kind = rng.integers(0, 3, 450)
    events = pd.DataFrame(rng.normal(3 * np.eye(3)[kind]), columns=["x", "y", "z"])
    events.assign(kind=np.array(["signal", "t t", "w"])[kind]).to_csv("k.csv", index=False)
    outcome = cli("evolve", "k.csv", "--label", "kind", *SMALL)
    assert outcome.status == 0, outcome.err
    assert cli("apply", "run", "k.csv", "--out", "o.parquet").status == 0
    chances = pd.read_parquet("o.parquet")[["learned_p_signal", "learned_p_t_t", "learned_p_w"]]
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(chances.to_numpy().argmax(axis=1) == kind) > 0.9
    confusion = json.loads(Path("run/results.json").read_text())["results"]["confusion"]
    assert all(confusion[name][name]["value"] > 0.8 for name in ("signal", "t t", "w"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.csv", "--target", "a", "--target", "a"], "given twice"),
        (["t.csv", "--label", "a"], "text or whole numbers"),
        (["t.csv", "--label", "a", "--target", "b"], "takes the place of"),
        (["--classes", "t.csv"], "from 2 to 50"),
        (["--classes", "a=t.csv", "b=t.csv"], "named twice"),
    ],
)
def test_bad_options_are_refused(cli, table, arguments, message):
    outcome = cli("evolve", *arguments, *SMALL)
    assert outcome.status and message in outcome.err
    assert not Path("run").exists()
