"""The manual's example of a kind of stage."""

import re
from pathlib import Path

import pandas as pd

from experiments.studies import kinds, run_study

MANUAL = Path(__file__).parents[3] / "docs" / "studies.md"
STUDY = """
title = "Counting"
[samples.events]
files = "a.parquet"
weight = "w"
[stages.all]
kind = "my-count"
sample = "events"
"""


def test_the_manuals_kind_runs(tmp_path, monkeypatch):
    section = MANUAL.read_text(encoding="utf-8").partition("## Adding a kind")[2]
    (tmp_path / "my_count.py").write_text(re.findall(r"```python\n(.*?)```", section, re.S)[0])
    monkeypatch.setattr(kinds, "__path__", [*kinds.__path__, str(tmp_path)])
    pd.DataFrame({"x": [1.0, 2.0], "w": [3.0, 4.0]}).to_parquet(tmp_path / "a.parquet")
    (tmp_path / "study.toml").write_text(STUDY)
    done = run_study(tmp_path / "study.toml", tmp_path / "out", jobs=1, cache=tmp_path / "cache")
    assert (done.numbers["all.events"].value, done.numbers["all.events"].error) == (7, 5)
