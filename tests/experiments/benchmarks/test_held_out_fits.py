import json

import numpy as np
import pandas as pd
import pytest


def test_tables_are_scored_on_their_test_rows_against_the_best_median(cli, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    x = np.linspace(1, 2, 50)
    for part, shift in (("train", 0), ("test", 0.1)):
        table = pd.DataFrame({"x": x, "target": 2 * x + shift})
        table.to_csv(folder / f"nikuradse_2_{part}.csv", index=False)
    runs = {"dataset": "niku 2", "algorithm": [*"aaabbb"], "r2_test": [0, 0.1, 1, 0.4, 0.5, 0.6]}
    pd.DataFrame(runs).to_csv(folder / "r2_perf.csv")
    outcome = cli("bench", "tables", "--quick", "--data", tmp_path, "--out", tmp_path / "o.json")
    assert outcome.status == 0, outcome.err
    figure = json.loads((tmp_path / "o.json").read_text())["figures"][0]
    assert figure["value"] == pytest.approx(1 - 0.01 / np.var(2 * x))
    assert figure["note"].startswith("b has 0.5000")


def test_the_awkward_cases_run(cli):
    outcome = cli("bench", "awkward", "--quick")
    assert outcome.status == 0, outcome.err
    assert float(outcome.out.partition("law: ")[2].split()[0]) > 0.5 and "iris" in outcome.out
