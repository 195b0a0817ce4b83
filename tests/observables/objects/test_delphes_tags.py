"""Delphes' `Jet.BTag` is a mask of bits, of which only the lowest is known to be a b tag."""

import awkward as ak
import numpy as np
import pytest
import uproot

import observables

PT = [[90.0, 70.0, 50.0, 30.0], [80.0, 40.0]]
TAGS = [[2, 3, 0, 1], [16, 2]]


@pytest.fixture
def jets(tmp_path):
    def write(prefix, names):
        pt, tags = ak.Array(PT), ak.values_astype(ak.Array(TAGS), np.uint32)
        columns = dict(zip(names, (pt, 0 * pt, 0 * pt, tags), strict=True))
        with uproot.recreate(tmp_path / "jets.root") as file:
            branches = {prefix + name: values for name, values in columns.items()}
            file.mktree("events", {name: it.type.content for name, it in branches.items()})
            file["events"].extend(branches)
        return tmp_path / "jets.root"

    return write


def rows(path, names, **options):
    return observables.read(path, **options).table(names).fillna(-1).to_numpy().tolist()


def test_a_charm_tag_is_no_b_tag(jets):
    path = jets("Jet.", ["PT", "Eta", "Phi", "BTag"])
    names = ["b1_pt", "b2_pt", "j1_btag", "j2_btag", "Jet.BTag[0]"]
    assert rows(path, names) == [[70, 30, 0, 1, 2], [-1, -1, 0, 0, 16]]


def test_a_mapping_chooses_another_bit(jets):
    path = jets("Jet.", ["PT", "Eta", "Phi", "BTag"])
    mapping = {"bjet": "Jet[Jet.BTag % 4 >= 2]"}
    assert rows(path, ["b1_pt", "b2_pt"], mapping=mapping) == [[90, 70], [40, -1]]


def test_a_whole_number_tag_of_another_program_counts_above_zero(jets):
    path = jets("jet_", ["pt", "eta", "phi", "btag"])
    assert rows(path, ["b1_pt", "b2_pt"]) == [[90, 70], [80, 40]]
