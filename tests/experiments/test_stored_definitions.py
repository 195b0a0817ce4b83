"""A run's definitions give the values that it learned from, or it is refused."""

import json

import pandas as pd
import pytest

import observables
from dcsr import Formula
from experiments.analyses.evolution.vectors import recognised_vectors
from experiments.samples.reading import Reading
from experiments.store.learned import READING_FILE, read_as_in_run, save_reading

SHIFT = ["met=1.1*met"]


@pytest.fixture
def applied(tmp_path):
    columns = {"met": [50.0], "met_x": [-30.0], "met_y": [40.0]}
    table = pd.DataFrame(columns | {"Muon_pt": [[10.0]], "Muon_phi": [[0.0]]})
    table.to_parquet(tmp_path / "a.parquet")

    def value(text, stored, version, **options):
        formula = Formula.parse(text)
        formula.save(tmp_path / "formula.json")
        save_reading(Reading(define=stored), tmp_path)
        saved = json.loads((tmp_path / READING_FILE).read_text())
        (tmp_path / READING_FILE).write_text(json.dumps(saved | {"version": version}))
        events = read_as_in_run(observables.read(tmp_path / "a.parquet", **options), tmp_path)
        return events.table([formula]).iloc[0, 0]

    return value


@pytest.mark.parametrize(
    ("text", "definitions", "version", "expected"),
    [
        ("met_y", SHIFT, 2, 44),
        ("met", SHIFT, 1, 55),
        ("met + met_y", [*SHIFT, "met_x=1.1*met_x", "met_y=1.1*met_y"], 1, 99),
        ("l1_px", ["Muon_pt=1.02*Muon_pt"], 1, 10.2),
    ],
)
def test_a_run_applies_with_its_own_values(applied, text, definitions, version, expected):
    assert applied(text, definitions, version) == pytest.approx(expected)


def test_an_older_run_is_refused_where_its_inputs_would_change(applied):
    with pytest.raises(ValueError, match=r"from dcsr 0\.3\.0.*now also changes met_y"):
        applied("met + met_y", SHIFT, 1)


def test_an_older_runs_definition_may_be_repeated(applied):
    assert applied("met_y", SHIFT, 1, definitions={"met": "1.1*met"}) == pytest.approx(44)


def test_a_new_shift_reaches_an_older_run(applied):
    value = applied("met_y + l1_px", ["Muon_pt=2*Muon_pt"], 1, definitions={"met": "1.1*met"})
    assert value == pytest.approx(64)


@pytest.mark.parametrize("version", [1, 2])
def test_a_new_shift_builds_on_the_runs_mapping(tmp_path, version):
    pd.DataFrame({"met": [1.0], "size": [5.0], "met_phi": [0.0]}).to_parquet(tmp_path / "a.parquet")
    Formula.parse("met").save(tmp_path / "formula.json")
    save_reading(Reading(map=["met=size"]), tmp_path)
    saved = json.loads((tmp_path / READING_FILE).read_text())
    (tmp_path / READING_FILE).write_text(json.dumps(saved | {"version": version}))
    events = observables.read(tmp_path / "a.parquet", definitions={"met": "2*met"})
    assert read_as_in_run(events, tmp_path)["met"].tolist() == [10]


def test_a_searchs_vectors_have_the_names_that_cuts_use(tmp_path):
    names = ["px1", "py1", "px2", "py2"]
    pd.DataFrame({name: [1.0] for name in names}).to_parquet(tmp_path / "a.parquet")
    events = observables.read(tmp_path / "a.parquet", mapping={"l1": "2", "l2": "1"})
    assert recognised_vectors(events, names) == {"l1": ("px2", "py2"), "l2": ("px1", "py1")}
