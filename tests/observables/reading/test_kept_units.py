import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import observables

UNITS = {
    "pt": "GeV",
    "soft": "MeV",
    "phi": "rad",
    "tilt": "deg",
    "ratio": "",
    "d0": "mm",
    "t": "ns",
    "area": "GeV**2",
    "slope": "1/GeV",
    "root": "GeV**(1/3)",
    "m(W)": "GeV",
    "weight": "fb",
}


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "root"])
def test_every_format_gives_back_every_unit(tmp_path, suffix):
    table = pd.DataFrame(dict.fromkeys([*UNITS, "unknown"], (1.5, 2.5)))
    table.attrs["units"] = UNITS
    observables.write(table, path := tmp_path / f"table.{suffix}")
    events = observables.read(path)
    assert [events.units.get(name) for name in events.columns] == [*UNITS.values(), None]


def test_units_are_read_from_a_table_that_pyarrow_wrote(tmp_path):
    table = pd.DataFrame({"l1_pt": [2.5]})
    table.attrs["units"] = {"l1_pt": "TeV"}
    pq.write_table(pa.Table.from_pandas(table), path := tmp_path / "table.parquet")
    assert observables.read(path).table(gev=True)["l1_pt"].tolist() == [2500]


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
@pytest.mark.parametrize("unit", ["GeV", "", "1/fb"])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_single_column_keeps_its_unit(tmp_path, suffix, unit, rows):
    table = pd.DataFrame({"x": [1.5] * rows})
    table.attrs["units"] = {"x": unit}
    observables.write(table, path := tmp_path / f"table.{suffix}")
    events = observables.read(path)
    assert (events.units, len(events)) == ({"x": unit}, rows)
