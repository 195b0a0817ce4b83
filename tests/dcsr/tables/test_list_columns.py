"""List columns in each form that users hold them in, and the roles of their fields."""

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcsr.tables.columns import lists_of, measured_lists
from dcsr.tables.fields import field_roles
from dcsr.tables.frames import as_frame, in_units
from dcsr.tables.identity import events_of, signature
from dcsr.tables.jagged import to_lists
from dcsr.tables.lists import differences, mixed
from dcsr.tables.roles import Schema, with_role

ROWS = [[], [1.5, 2.0], [], [4.0], [5.0, 6.0, 7.0]]
NESTED = st.lists(st.lists(st.sampled_from([0.5, 1.0, 2.0]), max_size=3), min_size=1, max_size=8)
FORMS = {
    "lists": lambda rows: {"Jet_pt": rows},
    "arrays": lambda rows: pd.DataFrame({"Jet_pt": [np.float32(it) for it in rows]}),
    "absent for empty": lambda rows: pd.DataFrame({"Jet_pt": [it or None for it in rows]}),
    "arrow": lambda rows: pa.table({"Jet_pt": rows}).to_pandas(types_mapper=pd.ArrowDtype),
    "sliced chunks": lambda rows: {"Jet_pt": pa.chunked_array([[[9.0], *rows[:2]], rows[2:]])[1:]},
    "awkward": lambda rows: {"Jet_pt": ak.Array([[9.0], *rows])[1:]},
    "record": lambda rows: ak.Array({"Jet_pt": rows}),
    "nested record": lambda rows: ak.Array({"Jet": ak.zip({"pt": rows})}),
    "mapping of records": lambda rows: {"Jet": ak.zip({"pt": rows})},
}


def nested(lists):
    return [it.tolist() for it in np.split(lists.values, lists.offsets[1:-1])][: len(lists)]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_lists(form):
    table = FORMS[form](ROWS)
    assert nested(lists_of(table, "Jet_pt")) == ROWS
    assert nested(lists_of(as_frame(table), "Jet_pt")) == ROWS
    assert Schema.of(as_frame(table)).lists == {"Jet_pt"}


@given(NESTED, st.data())
def test_events_are_chosen_and_compared_as_python_lists_are(rows, data):
    order = data.draw(st.permutations(range(len(rows))))
    lists, other_rows = to_lists(rows, "x"), [rows[it] for it in order]
    other, keep = lists[np.array(order)], np.array(order) % 2 == 0
    assert nested(other) == other_rows
    assert nested(lists[1::2]) == rows[1::2]
    pairs = list(zip(rows, other_rows, strict=True))
    assert differences(lists, other).tolist() == [a != b for a, b in pairs]
    assert (signature(lists) == signature(other)).tolist() == [
        sorted(a) == sorted(b) for a, b in pairs
    ]
    assert nested(mixed(keep, lists, other)) == [
        a if own else b for own, (a, b) in zip(keep, pairs, strict=True)
    ]


def test_lists_are_converted_to_the_wanted_unit():
    table = as_frame({"Jet_pt": ROWS})
    table.attrs["units"] = {"Jet_pt": "TeV"}
    assert nested(lists_of(table, "Jet_pt", "GeV"))[1] == [1500, 2000]
    assert nested(lists_of(in_units(table, {"Jet_pt": "GeV"}), "Jet_pt"))[3] == [4000]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1.0], [], [2.0, None]], "NaN in the list of row 2"),
        ([[1.0, -999.0], [2.0]], "holds -999, which looks like a missing value"),
        ([["a"], ["b"]], "one list of numbers"),
        ([[[1.0]], [[2.0], [3.0]]], "one list of numbers"),
        ([[1.0], 2.0], "one list of numbers"),
        ([1.0, 2.0], "one list of numbers"),
    ],
)
def test_unusable_lists_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        measured_lists({"Jet_pt": rows}, "Jet_pt", None, ())


def test_truth_indices_and_codes_are_inputs_only_by_name():
    kept = "pt eta phi mass charge btagDeepFlavB nConstituents d0 jetId"
    others = "genJetIdx muonIdx1 hadronFlavour FlavorAlgo pdgId status fUniqueID M1 truth_pt gen_pt"
    others += " label weight index ID mcMatchId"
    columns = [f"Jet_{it}" for it in f"{kept} {others}".split()]
    schema = Schema(columns, columns)
    assert with_role(field_roles(schema, "Jet"), "input") == [f"Jet_{it}" for it in kept.split()]
    for roles in (
        field_roles(schema, {"Jet": ["pdgId", "pt"]}),
        field_roles(schema, "Jet", named=["Jet_pt", "Jet_pdgId"]),
    ):
        assert set(with_role(roles, "input")) == {"Jet_pt", "Jet_pdgId"}


def test_a_list_with_a_longer_name_keeps_its_own_fields():
    columns = ["jet_pt", "jet_track_pt"]
    roles = field_roles(Schema(columns, columns), {"jet": None, "jet_track": "pt"})
    assert roles["jet_track_pt"].reason == "named" != roles["jet_pt"].reason


@pytest.mark.parametrize(
    ("over", "message"),
    [("jet", "its lists are Jet"), ({"Jet": ["p_t"]}, "may choose from pt"), (3, "must be the")],
)
def test_a_wrong_name_is_told_the_right_ones(over, message):
    with pytest.raises(ValueError, match=message):
        field_roles(Schema(["Jet_pt"], ["Jet_pt"]), over)


def test_copies_are_found_in_a_table_of_nothing_but_lists():
    rng = np.random.default_rng(0)
    table = as_frame(
        {f"Jet_{it}": [rng.random(3) for _ in range(200)] for it in ("pt", "eta", "phi")}
    )
    doubled = pd.concat([table, table[:50]], ignore_index=True)
    assert events_of(doubled).tolist() == [*range(200), *range(50)]
