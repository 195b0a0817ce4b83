import numpy as np
import pandas as pd
import pytest

import observables


def sample():
    table = pd.DataFrame({"pt": [0.1 + 0.2, np.nan], "event": [2**60 + 1, 2], "tag": ["a,b", "c"]})
    table.attrs["units"] = {"pt": "MeV"}
    return table


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".tsv", ".root"])
def test_chunks_read_back_exactly_with_their_units(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    observables.write([sample()[:0], sample(), sample()], path)
    found = observables.read(path).table(["pt", "event", "tag"])
    pd.testing.assert_frame_equal(found, pd.concat([sample()] * 2, ignore_index=True))
    assert found.attrs["units"] == {"pt": "MeV"}


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".root"])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    def chunks():
        yield sample()
        raise ValueError("broken input")

    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(FileExistsError):
        observables.write(sample(), path)
    with pytest.raises(ValueError, match="broken input"):
        observables.write(chunks(), path, overwrite=True)
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [(path.name, "old")]


@pytest.mark.parametrize("suffix", [".parquet", ".root"])
def test_the_jet_choice_survives_a_copy(tmp_path, suffix):
    table = sample()
    table.attrs["jets"] = "ak05"
    observables.write(table, tmp_path / f"a{suffix}")
    observables.write(observables.read(tmp_path / f"a{suffix}").chunks(), tmp_path / f"b{suffix}")
    assert observables.read(tmp_path / f"b{suffix}").table().attrs["jets"] == "ak05"


def test_csv_keeps_rows_of_missing_values_and_runs_no_formula(tmp_path):
    observables.write(pd.DataFrame({"x": [np.nan, 1, np.nan]}), tmp_path / "a.csv")
    np.testing.assert_array_equal(observables.read(tmp_path / "a.csv")["x"], [np.nan, 1, np.nan])
    observables.write(pd.DataFrame({"=A1": ["=1+1"], "x": [-1.5]}), tmp_path / "b.csv")
    assert pd.read_csv(tmp_path / "b.csv").to_dict("list") == {"'=A1": ["'=1+1"], "x": [-1.5]}


def test_a_later_chunk_widens_a_column_unless_the_chunks_run_only_once(tmp_path):
    chunks = [pd.DataFrame({"x": [1]}), pd.DataFrame({"x": [2.5]})]
    observables.write(chunks, tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["x"].tolist() == [1, 2.5]
    with pytest.raises(ValueError, match="pass a function"):
        observables.write(iter(chunks), tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="changes its type"):
        observables.write([*chunks, pd.DataFrame({"x": ["a"]})], tmp_path / "b.parquet")
    with pytest.raises(ValueError, match="no table to write"):
        observables.write([], tmp_path / "b.parquet")
    assert [it.name for it in tmp_path.iterdir()] == ["a.parquet"]
