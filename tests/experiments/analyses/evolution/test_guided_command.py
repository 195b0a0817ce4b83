import json

import numpy as np
import pandas as pd
import pytest

from experiments.studies.kinds.learn_formula import LearnFormula


def test_a_template_with_limits_is_learned_reported_and_applied(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"e": rng.uniform(1, 9, 200), "run": rng.choice([3, 5], 200)})
    table["y"] = table["e"] * np.where(table["run"] == 3, 1.25, 0.8) + 0.5
    table.to_csv("t.csv", index=False)
    outcome = cli(
        *("evolve", "t.csv", "--target", "y", "--unit", "e=GeV", "--unit", "y=GeV", "--out", "run"),
        *("--template", "gain[run]*f(e) + c", "--parameter", "gain", "c=300 MeV"),
        *("--template-unit", "f=GeV", "--monotonic", "e=increasing", "--range", "e=0,inf"),
        *("--bounds", "0,inf", "--cost", "sin=4", "--nesting", "exp=exp:0,log:0"),
        *("--argument-size", "/=any,3", "--generations", 2, "--population-size", 32, "--jobs", 1),
    )
    assert outcome.status == 0, outcome.err
    assert "is increasing in e and lies from 0 to ∞ for e from 0 to ∞" in outcome.out
    results = json.loads((tmp_path / "run/results.json").read_text())["results"]
    found = {(it["parameter"], it["category"]): it["value"] for it in results["parameters"]}
    assert found == pytest.approx({("gain", "3"): 1.25, ("gain", "5"): 0.8, ("c", None): 0.5})
    assert results["ranges"]["e"] == [0, None]
    assert cli("apply", "run", "t.csv", "--out", "o.parquet").status == 0
    np.testing.assert_allclose(pd.read_parquet("o.parquet")["learned"], table["y"])


def test_a_study_gives_the_same_settings_as_keys():
    keys = {"bounds": [0, float("inf")], "ranges": {"e": [1, 2]}, "per": "run"}
    keys |= {"free_parameters": ["a", "b=2"], "argument_sizes": {"/": ["any", 3]}}
    stage = LearnFormula(signal="s", **keys)
    assert stage.argument_sizes == {"/": [None, 3]}
    assert stage.guides() == {
        "bounds": (0, None),
        "ranges": {"e": (1, 2)},
        "free_parameters": {"a": None, "b": "2"},
        "per": "run",
    }
