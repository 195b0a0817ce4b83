"""More inputs than a search takes are refused before any event is read."""

import numpy as np
import pandas as pd
import pytest

from dcsr.search.vocabulary import MAX_LEAVES
from observables.formats.parquet import ParquetSource


@pytest.mark.parametrize(
    "command",
    ["evolve s.parquet --target c0", "bdt --signal s.parquet --background b.parquet --learn 1"],
)
def test_too_many_inputs(cli, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(np.random.default_rng(0).random((2, MAX_LEAVES + 2))).add_prefix("c")
    table[:1].to_parquet("s.parquet")
    table[1:].to_parquet("b.parquet")
    monkeypatch.setattr(ParquetSource, "chunks", lambda *arguments: pytest.fail("it read events"))
    assert "at most 2,000 inputs" in cli(*command.split(), "--out", "run").err
