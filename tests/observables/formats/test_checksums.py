"""A flipped bit is an error wherever the format has a checksum over it."""

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import uproot

import observables

MUONS = "public/Run2012BC_DoubleMuParked_Muons_1000evts_rntuple_v1-0-0-0.root"


def flipped(path, position, copy):
    content = bytearray(path.read_bytes())
    content[position] ^= 1
    copy.write_bytes(content)
    return copy


def test_each_envelope_of_an_rntuple_and_its_anchor_are_tested(tmp_path):
    path = tmp_path / "sound.root"
    with uproot.recreate(path, compression=None) as file:
        file.mkrntuple("events", {"x": np.arange(50.0)})
    assert observables.read(path)["x"].tolist() == list(range(50))
    with uproot.open(path) as file:
        ntuple, key = file["events"], file.key("events")
        pages = ntuple.footer.cluster_group_records[0].page_list_link.locator
        ends = {
            "header": ntuple.member("fSeekHeader") + ntuple.member("fNBytesHeader"),
            "footer": ntuple.member("fSeekFooter") + ntuple.member("fNBytesFooter"),
            "list of pages": pages.offset + pages.num_bytes,
            "Anchor": key.fSeekKey + key.fNbytes,
        }
    for part, end in ends.items():
        with pytest.raises(ValueError, match=f"damaged: .*{part}"):
            observables.read(flipped(path, end - 10, tmp_path / "damaged.root")).table()


def test_a_page_that_root_wrote_is_tested_when_it_is_read(data, tmp_path):
    with uproot.open(data / MUONS) as file:
        ntuple = file["Events"]
        expected = ntuple["Muon_eta"].array().tolist()
        fields = [ntuple.field_records[it.field_id].field_name for it in ntuple.column_records]
        page = ntuple.page_link_list[0][fields.index("Muon_pt")].pages[0].locator
    damaged = flipped(data / MUONS, page.offset + page.num_bytes // 2, tmp_path / "a.root")
    events = observables.read(damaged)
    assert events["Muon_eta"].tolist() == expected
    with pytest.raises(ValueError, match="a page of 'Muon_pt' fails its checksum"):
        events["Muon_pt"]


def test_a_parquet_file_of_ours_has_checksums(tmp_path):
    path = tmp_path / "sound.parquet"
    observables.write(pd.DataFrame({"x": np.random.default_rng(0).random(1000)}), path)
    start = pq.read_metadata(path).row_group(0).column(0).data_page_offset
    damaged = flipped(path, start + 4000, tmp_path / "damaged.parquet")
    assert not pd.read_parquet(damaged).equals(pd.read_parquet(path))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        observables.read(damaged).table()
