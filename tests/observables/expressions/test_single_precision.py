"""A typed number is compared with a float32 column as the file would have stored it."""

import numpy as np
import pandas as pd
import pytest

import observables
from observables.expressions.operations import COMPARISONS


def neighbours(value, dtype=np.float32):
    """The stored value, between the next smaller and the next larger one."""
    middle = dtype(value)
    return np.array([np.nextafter(middle, -np.inf), middle, np.nextafter(middle, np.inf)])


def kept(tmp_path, values, cut, unit="GeV", **options):
    lists = [np.array([it], values.dtype) for it in values]
    table = pd.DataFrame({"row": range(3), "m": values, "ms": lists, "other": np.float32(1)})
    table.attrs["units"] = {"m": unit, "ms": unit}
    observables.write(table, tmp_path / "a.parquet", overwrite=True)
    return observables.read(tmp_path / "a.parquet", cuts=[cut], **options)["row"].tolist()


# In float32 the first rounds down, the second rounds up, and the third is exact.
@pytest.mark.parametrize("value", [125.1, 0.1, 25.0])
@pytest.mark.parametrize("sign", COMPARISONS)
def test_each_comparison_agrees_with_numpy_in_single_precision(tmp_path, value, sign):
    values, function = neighbours(value), COMPARISONS[sign]
    expected = np.flatnonzero(function(values, np.float32(value))).tolist()
    assert kept(tmp_path, values, f"m {sign} {value}") == expected
    assert kept(tmp_path, values, f"-{value} {sign} -m") == expected


@pytest.mark.parametrize(
    "cut",
    [
        "copy == mass",
        "abs(ms[0]) == 125.1 GeV",
        "any(ms == 0.1251 TeV)",
        "125100 MeV <= max(ms) <= 125.1 GeV",
        "m/(1 GeV) == 125.1",
    ],
)
@pytest.mark.parametrize(("unit", "value"), [("GeV", 125.1), ("MeV", 125100), ("TeV", 0.1251)])
def test_units_definitions_and_lists_keep_the_match(tmp_path, cut, unit, value):
    define = {"copy": "m", "mass": "125.1 GeV"}
    assert kept(tmp_path, neighbours(value), cut, unit, definitions=define) == [1]


def test_a_later_chunk_of_doubles_is_not_rounded(tmp_path):
    chunks = [pd.DataFrame({"m": np.array([125.1], dtype)}) for dtype in ("f4", "f8")]
    observables.write(chunks, tmp_path / "a.parquet")
    assert pd.read_parquet(tmp_path / "a.parquet")["m"].tolist()[1] == 125.1


def test_a_double_keeps_its_precision(tmp_path):
    values = np.array([float(np.float32(125.1)), *neighbours(125.1, np.float64)[1:]])
    assert kept(tmp_path, values, "m == 125.1") == [1]
    assert kept(tmp_path, values, "ms[ms*other > 0][0] == 125.1") == [1]
    assert kept(tmp_path, np.array([1000, 1001, 1002.0]), "m == 1.001 GeV", "MeV") == [1]


def test_a_number_beyond_single_precision_is_not_infinity(tmp_path):
    assert kept(tmp_path, np.float32([0, 1, np.inf]), "m > 1e39") == [2]


@pytest.mark.parametrize("value", [-999.9, np.float64(-999.9)])
def test_a_placeholder_is_found(tmp_path, value):
    assert kept(tmp_path, neighbours(-999.9), "missing(m)", missing=[value]) == [1]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "root"])
def test_a_value_taken_from_a_list_still_matches_in_an_output(tmp_path, cli, suffix):
    lists = [np.float32([25.1, 3.3]), np.float32([]), np.float32([30.7])]
    pd.DataFrame({"x": lists}).to_parquet(tmp_path / "a.parquet")
    options = "--define", "lead=x[0]", "--define", "top=max(x)", "--variable", "lead", "top"
    out = tmp_path / f"b.{suffix}"
    assert cli("compute", tmp_path / "a.parquet", *options, "--out", out).status == 0
    assert len(observables.read(out, cuts=["lead == 25.1", "top == 25.1"])) == 1
