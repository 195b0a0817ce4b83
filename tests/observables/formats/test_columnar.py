import json
import os
import zipfile
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import observables
from observables.formats import json_records, source

RECORDS = [
    {"x": 1, "Muon": [{"pt": 30.0, "phi": 0.0}, {"pt": 50.0, "phi": 1.0}], "kind": "a"},
    {"x": 2, "Muon": [], "kind": "b"},
    {"x": 2.5, "Muon": [{"pt": 10.0, "phi": 2.0}], "kind": "a"},
]


def save(path, form):
    array = ak.Array(RECORDS)
    if form == "parquet":
        ak.to_parquet(array, path)
    elif form == "json":
        path.write_text(json.dumps(RECORDS, indent=1))
    elif form == "json lines":
        path.write_text("\n\n".join(map(json.dumps, RECORDS)))
    else:
        with uproot.recreate(path) as file:
            make = file.mktree if form == "ttree" else file.mkrntuple
            make("events", {name: array[name] for name in array.fields})


@pytest.mark.parametrize("form", ["parquet", "json", "json lines", "ttree", "rntuple"])
def test_lists_of_records_read_alike_in_every_format_and_chunk_size(tmp_path, monkeypatch, form):
    monkeypatch.setattr(source, "MAX_CHUNK_EVENTS", 2)
    monkeypatch.setattr(json_records, "BATCH_RECORDS", 2)
    save(tmp_path / "events.dat", form)
    events = observables.read(tmp_path / "events.dat")
    table = events.table(["x", "kind", "l1_pt", "l2_px", "lepton_pt"])
    assert len(events) == 3
    assert [list(chunk.index) for chunk in events.chunks(["x"])] == [[0, 1], [2]]
    assert table["kind"].tolist() == ["a", "b", "a"]
    assert table["lepton_pt"].tolist() == [[30, 50], [], [10]]
    expected = [[1, 50, 30], [2, np.nan, np.nan], [2.5, 10, np.nan]]
    np.testing.assert_array_equal(table[["x", "l1_pt", "l2_px"]], expected)


@pytest.mark.parametrize("form", ["parquet", "json", "json lines", "ttree", "rntuple"])
def test_a_truncated_file_is_named(tmp_path, form):
    path = tmp_path / "events.dat"
    save(path, form)
    path.write_bytes(path.read_bytes()[:-25])
    with pytest.raises(ValueError, match=r"events\.dat"):
        observables.read(path).table()


def test_trees_are_chosen_by_name_and_listed_otherwise(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("signal", {"x": np.arange(3.0)})
        file.mktree("folder/background", {"x": np.arange(2.0), "p4": np.ones((2, 4))})
    events = observables.read(tmp_path / "a.root", tree="folder/background")
    assert events["sum(p4)"].tolist() == [4, 4]
    with pytest.raises(ValueError, match="choose one with `tree`: signal, folder/background"):
        observables.read(tmp_path / "a.root")
    with pytest.raises(ValueError, match=r"no tree 'data' in .*; it has signal, folder/background"):
        observables.read(tmp_path / "a.root", tree="data")


def test_only_the_needed_branches_are_read(tmp_path, monkeypatch):
    save(tmp_path / "a.root", "ttree")
    events = observables.read(tmp_path / "a.root", cuts=["x > 1"])
    asked = []
    chunks = events.first.source.chunks
    monkeypatch.setattr(events.first.source, "chunks", lambda it: asked.extend(it) or chunks(it))
    events.table(["l1_pt"])
    assert sorted(asked) == ["Muon_pt", "x"]


@pytest.mark.parametrize("form", ["mktree", "mkrntuple"])
def test_a_large_basket_is_unpacked_once(tmp_path, monkeypatch, form):
    monkeypatch.setattr(source, "MAX_CHUNK_EVENTS", 10)
    with uproot.recreate(tmp_path / "a.root") as file:
        getattr(file, form)("events", {"x": np.arange(55.0)}).extend({"x": np.arange(55.0, 98)})
    events = observables.read(tmp_path / "a.root")
    kind, reads = type(events.first.source.leaves["x"].branch), []
    array = kind.array
    monkeypatch.setattr(kind, "array", lambda it, **how: reads.append(how) or array(it, **how))
    assert events["x"].tolist() == list(range(98))
    assert len(reads) == 2


def test_four_vectors_and_leaf_lists_that_root_wrote():
    path = Path(__file__).with_name("objects.root")
    events = observables.read(path, mapping={"l1": "mu1", "l2": "mu2", "jet": "jets"})
    names = ["l1_pt", "l2_pt", "top.e", "split.py", "j1_px", "photons.pz[1]", "info.x", "info.n"]
    expected = [[10 + n, 20 + n, 9 + n, 2, 5 + n, 7, n / 2, 3] for n in range(3)]
    np.testing.assert_array_equal(events.table(names), expected)
    assert events.first.source.unreadable == []


def test_half_precision_can_be_written_to_root(tmp_path):
    pd.DataFrame({"x": np.float16([1.5])}).to_parquet(tmp_path / "a.parquet")
    observables.write(observables.read(tmp_path / "a.parquet").chunks(), tmp_path / "a.root")
    assert observables.read(tmp_path / "a.root")["x"].tolist() == [1.5]


def test_a_json_key_may_first_appear_late(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "BATCH_RECORDS", 1)
    (tmp_path / "a.jsonl").write_text('{"x": 1}\n{"x": null, "pt [MeV]": 3}\n')
    table = observables.read(tmp_path / "a.jsonl").table()
    np.testing.assert_array_equal(table, [[1, np.nan], [np.nan, 3]])
    assert table.attrs["units"] == {"pt": "MeV"}


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "list"])
def test_a_json_table_in_one_object_is_not_taken_for_one_event(tmp_path, orient):
    table = pd.DataFrame({"x": [1, 2]})
    text = json.dumps(table.to_dict(orient)) if orient == "list" else table.to_json(orient=orient)
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=r'orient="records"|different types'):
        observables.read(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"x": 1, "y": 2, "x": 3}]', "two keys called 'x'"),
        ('{"x": ' + "[" * 60 + "]" * 60 + "}", "nested more than 50 deep"),
        ('{"x": ' + "[" * 100_000, "nested more than 50 deep"),
        ('[{"x": 1}' + " " * 200_000 + "]", "over 200,000 characters"),
    ],
    ids=["repeated key", "deep", "very deep", "long"],
)
def test_json_faults_and_limits_are_named(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(json_records, "MAX_LIST_CHARACTERS", 200_000)
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        observables.read(tmp_path / "a.json")


def test_parquet_may_be_named_after_its_own_compression(tmp_path):
    pd.DataFrame({"x": [1.5]}).to_parquet(tmp_path / "a.parquet.gz", compression="gzip")
    assert observables.read(tmp_path / "a.parquet.gz")["x"].tolist() == [1.5]


def zipped(path, table):
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("signal.csv", "background.csv"):
            archive.writestr(name, table.to_csv())


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", np.save, "NumPy array"),
        ("a.npz", np.savez, "ZIP archive"),
        ("a.zip", zipped, "ZIP archive"),
        ("a.pkl", lambda path, table: table.to_pickle(path), "pickle"),
        ("a.feather", lambda path, table: table.to_feather(path), "Feather"),
        ("a.h5", lambda path, table: path.write_bytes(b"\x89HDF\r\n\x1a\n\0"), "HDF5"),
        ("a.csv", lambda path, table: table.to_csv(path, compression="gzip"), "is compressed"),
        ("a.bin", lambda path, table: table.to_numpy().tofile(path), "unknown format"),
        ("a.pipe", lambda path, table: os.mkfifo(path), "is a pipe"),
    ],
)
def test_what_is_given_by_mistake_is_named(tmp_path, name, write, message):
    write(tmp_path / name, pd.DataFrame({"x": [1.0, 2.0]}))
    with pytest.raises(ValueError, match=message):
        observables.read(tmp_path / name)
