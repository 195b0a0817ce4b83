"""What an experiment has stored outlasts a slip of the hand."""

from pathlib import Path

import pandas as pd
import pytest

from dcsr.estimators import repetition

EVOLVE = ("evolve", "e.csv", "--target", "y", "--population-size", 8, "--jobs", 1, "--out", "run")


def stored():
    return {path: path.read_bytes() for path in Path("run").rglob("[!.]*") if path.is_file()}


@pytest.fixture
def experiment(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": range(20), "y": [n * n % 7 for n in range(20)]}).to_csv("e.csv", index=False)
    assert cli(*EVOLVE, "--runs", 2, "--grid", "generations=1").status == 0
    return stored()


def test_fewer_runs_or_a_mistyped_option_change_nothing(cli, experiment):
    assert "run 2 of setting 1" in cli(*EVOLVE, "--grid", "generations=1", "--resume").err
    assert "unknown operator" in cli(*EVOLVE, "--operators", "+ sine", "--overwrite").err
    assert "did you mean 'x'" in cli(*EVOLVE, "--start", "2*xx", "--overwrite").err
    assert "constant 'c'" in cli(*EVOLVE, "--constant", "c=fast", "--overwrite").err
    assert stored() == experiment


def test_ctrl_c_after_resuming_keeps_the_fuller_results(cli, experiment, monkeypatch):
    fit = repetition._fit

    def interrupted(run, *data):
        if run.model.repetition == 2:
            raise KeyboardInterrupt
        return fit(run, *data)

    monkeypatch.setattr(repetition, "_fit", interrupted)
    outcome = cli(*EVOLVE, "--runs", 2, "--grid", "generations=2", "--resume")
    assert outcome.status == 130 and "keeps its earlier results" in outcome.err
    now = stored()
    assert [path.name for path in experiment if now.get(path) != experiment[path]] == [
        "setting-1-run-1.json.gz"
    ]
