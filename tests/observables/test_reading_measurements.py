import hist
import numpy as np
import pytest
import uproot

from observables import read_measurements

TABLE = """
independent_variables:
- header: {name: PT, units: GEV}
  values: [{low: 0, high: 10}, {value: 10 - 30}, {low: 30, high: 60}, {low: 60, high: .inf}]
dependent_variables:
- header: {name: DSIG, units: PB/GEV}
  values:
  - {value: 20, errors: [{symerror: 3, label: stat}, {symerror: 20%, label: lumi}]}
  - {value: 1e1, errors: [{asymerror: {plus: 2, minus: -1}, label: stat}, {symerror: 20%, label: lumi}]}
  - {value: 5, errors: [{symerror: 1, label: stat}, {symerror: 20%, label: lumi}]}
  - {value: '-'}
"""  # noqa: E501
DOWNLOAD = """#: name: Table 1
PT [GEV],PT [GEV] LOW,PT [GEV] HIGH,N [Events],stat +,stat -
5,0,10,7,2,-1
20,10,30,4,2,-1

#: RE,,,P P
PT [GEV],PT [GEV] LOW,PT [GEV] HIGH,R [$\\mathrm{GeV}^{-1}$],"sys,a +","sys,a -"
5,0,10,0.5,10%,-20%
20,10,30,0.2,-0.1,0.3
"""


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_hepdata_errors_add_in_quadrature_with_their_correlations(tmp_path):
    with pytest.warns(UserWarning, match="1 rows are left out"):
        data = read_measurements(written(tmp_path, "t.yaml", TABLE), correlated="lumi")
    assert (data.contents, data.units, data.unit) == ("averages", {"PT": "GeV"}, "pb/GeV")
    assert data.bins["PT"].tolist() == [[0, 10], [10, 30], [30, 60]]
    assert data.errors**2 == pytest.approx(np.array([[25, 5, 2], [25, 8, 2]]))
    assert data.correlation[0, 2] == pytest.approx(4 * 1 / (5 * 2**0.5))


def test_a_download_with_two_blocks(tmp_path):
    path = written(tmp_path, "t.csv", DOWNLOAD)
    with pytest.raises(ValueError, match=r"1 \(N\), 2 \(R\)"):
        read_measurements(path)
    with pytest.raises(ValueError, match="what the bins hold"):
        read_measurements(path, target="N")
    assert read_measurements(path, target="N", contents="counts").formula_unit == "1/GeV"
    data = read_measurements(path, target="2", variables="pt")
    assert (data.units, data.formula_unit) == ({"pt": "GeV"}, "1/GeV")
    assert data.errors == pytest.approx(np.array([[0.1, 0.1], [0.05, 0.3]]))


def test_a_hepdata_matrix_may_list_only_one_triangle(tmp_path):
    matrix = "#: name: c\nA,B,COV\n5,5,4\n5,20,-3\n20,20,9\n"
    path, matrix = written(tmp_path, "t.csv", DOWNLOAD), written(tmp_path, "c.csv", matrix)
    data = read_measurements(path, target="R", covariance=matrix)
    assert data.correlation * np.outer(*data.errors) == pytest.approx(np.array([[4, -3], [-3, 9]]))


def test_a_total_is_not_added_to_its_parts_unasked(tmp_path):
    path = written(tmp_path, "t.yaml", TABLE.replace("lumi", "total").replace(".inf", "99"))
    with pytest.warns(UserWarning, match="left out"), pytest.raises(ValueError, match="the total"):
        read_measurements(path)


@pytest.mark.parametrize("text", ["", "a: [", "[1]", TABLE.replace("value: 5", "value: five")])
def test_damaged_tables_are_refused(tmp_path, text):
    with pytest.raises(ValueError, match="cannot be read as one HEPData table"):
        read_measurements(written(tmp_path, "t.yaml", text))


def test_spaces_in_a_download_change_nothing_but_a_lone_error_column_is_refused(tmp_path):
    spaced = written(tmp_path, "t.csv", DOWNLOAD.replace(",stat", " , stat").replace(",N", ", N"))
    assert read_measurements(spaced, target="N", contents="totals").errors[1].tolist() == [2, 2]
    with pytest.raises(ValueError, match="two columns"):
        read_measurements(written(tmp_path, "t.csv", DOWNLOAD.replace("stat -", "sys -")))


def test_root_histograms_are_counts_unless_they_are_weighted(tmp_path):
    axis = hist.axis.Variable([0, 1, 3], label="m [MeV]")
    with uproot.recreate(tmp_path / "h.root") as file:
        for name, weight in {"a/counted": 1, "a/weighted": [2, -1, 3, 1]}.items():
            file[name] = hist.Hist(axis, storage="weight").fill([0.5, 0.5, 2, 9], weight=weight)
    counted, weighted = (
        read_measurements(f"{tmp_path}/h.root:a/{it}") for it in ("counted", "weighted")
    )
    assert (counted.values.tolist(), counted.errors, counted.units) == ([2, 1], None, {"m": "MeV"})
    assert (weighted.values.tolist(), weighted.contents) == ([1, 3], "totals")
    assert weighted.errors[0] ** 2 == pytest.approx([5, 9])
    with pytest.raises(ValueError, match="a/counted"):
        read_measurements(tmp_path / "h.root")


def test_a_plain_table_converts_its_errors_and_edges(tmp_path):
    path = written(
        tmp_path,
        "t.csv",
        "a [GeV],b [TeV],y [pb],lo [fb],hi [pb]\n0,1,2,100,0.3\n1000,3,1,200,0.4\n",
    )
    data = read_measurements(
        path, target="y", variables="m=a,b", errors=["lo", "hi"], contents="totals"
    )
    assert data.bins["m"].tolist() == [[0, 1000], [1000, 3000]]
    assert data.errors == pytest.approx(np.array([[0.1, 0.2], [0.3, 0.4]]))
    assert data.formula_unit == "pb/GeV"
