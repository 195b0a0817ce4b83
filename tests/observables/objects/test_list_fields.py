"""A list's fields have one name, however the list is stored or selected."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import observables

JETS = {
    "PT": [[50.0, 20.0], [10.0], [40.0, 35.0]],
    "Eta": [[0.1, 0.2], [0.3], [0.4, 6.0]],
    "Phi": [[1.0, 2.0], [3.0], [-1.0, -2.0]],
    "N_tracks": [[7, 3], [2], [9, 5]],
}


@pytest.fixture
def file(tmp_path):
    columns = {f"{owner}.{name}": it for owner in ("Jet", "Tau") for name, it in JETS.items()}
    columns |= {f"particle_{name.lower()}": it for name, it in JETS.items()}
    columns["particle_pdgid"] = [[211, 14], [-12], [22, 22]]
    pq.write_table(pa.table(columns), tmp_path / "events.parquet")
    return tmp_path / "events.parquet"


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("Jet_N_tracks", {}, JETS["N_tracks"]),
        ("good_N_tracks", {"mapping": {"good": "Jet[Jet.PT > 30]"}}, [[7], [], [9, 5]]),
        ("Jet_N_tracks", {"mapping": {"Jet": "Jet[Jet.PT > 36]"}}, [[7], [], [9]]),
        ("all_N_tracks", {"mapping": {"all": "Jet[Jet.PT > 45]+Tau"}}, [[7, 7, 3], [2], [9, 5]]),
        (
            "good_N_tracks",
            {"mapping": {"good": "Jet[Jet.PT > 30]"}, "definitions": {"Jet.PT": "2*Jet.PT"}},
            [[7, 3], [], [9, 5]],
        ),
        ("visible_pt", {}, [[50], [], [40]]),
        ("visible_n_tracks", {}, [[7], [], [9]]),
    ],
)
def test_a_field_follows_its_objects(file, name, options, expected):
    assert observables.read(file, **options)[name].tolist() == expected
