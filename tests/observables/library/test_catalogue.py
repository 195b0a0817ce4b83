import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose, assert_array_equal

from observables.library import observable
from observables.library.catalogue import Catalogue, catalogue, compute
from observables.library.observable import columns_read


@dataclass
class Learned:
    name: str = "learned"
    unit: str = "GeV"
    inputs: tuple = ("m_ll", "met_x")

    def __call__(self, table):
        assert table.attrs["units"]["m_ll"] == "GeV"
        return table["m_ll"] + table["met_x"]


@pytest.fixture
def own():
    return Catalogue()


def test_every_entry_is_complete():
    for name, entry in catalogue.items():
        assert entry.name == name
        assert entry.unit in ("GeV", "rad", "")
        assert all((entry.label, entry.source, entry.description))


def test_labels_can_be_typeset(own):
    own.register(lambda met: met, name="$\\bad{_ name^%", unit="GeV")
    names = list(own)
    for name in {*names[:30], *names[::12], *own.expand(["vbf_ww_all", "vbf_aa"]), names[-1]}:
        assert MathTextParser("path").parse(f"${own[name].label}$").width > 0


def test_groups_have_the_sizes_of_the_papers():
    sizes = {"zh_cdf": 7, "zh_d0": 9, "wh_cdf": 8, "wh_d0": 13, "zh_twelve": 12, "m_bb_radii": 12}
    sizes |= {"vbf_ww": 8, "vbf_ww_all": 11, "vbf_ww_step2": 7}
    sizes |= {"vbf_aa": 6, "vbf_aa_all": 9, "vbf_aa_step2": 5}
    sizes |= {name: 10 for name in catalogue.groups if "best" in name}
    assert {name: len(catalogue.expand([name])) for name in sizes} == sizes
    assert not set(catalogue.groups) & set(catalogue)


def test_a_group_takes_a_jet_suffix():
    assert catalogue.expand(["vbf_vetoes_kt06", "x"]) == ["olv_kt06", "cjv_kt06", "x"]


@pytest.mark.parametrize(
    "name", ["m_bb_ak4", "m_bb_ak00", "m_bb_mild", "angularity_p20_b1", "m_bb_ak04_ak05", 3]
)
def test_doubtful_names_are_not_found(name):
    assert name not in catalogue


def test_an_unknown_name_gets_a_suggestion(table):
    with pytest.raises(ValueError, match="did you mean s_mass"):
        compute(table, "S_Mass")


def test_compute_keeps_the_order_index_and_stored_columns(table):
    table = table.assign(m_bb=1.0).iloc[[5, 3, 3]]
    result = compute(table, ["dphi_ll", "l1_e", "m_bb", "m_ll", "dphi_ll"])
    assert list(result) == ["dphi_ll", "l1_e", "m_bb", "m_ll"]
    assert list(result.index) == [5, 3, 3]
    assert result.attrs["units"] == {"dphi_ll": "rad", "l1_e": "GeV", "m_ll": "GeV"}
    assert_array_equal(result[["l1_e", "m_bb"]], table[["l1_e", "m_bb"]])
    assert_array_equal(result.m_ll, catalogue["m_ll"](table))


def test_blocks_and_empty_tables(table, monkeypatch):
    whole = compute(table, ["zh_d0", "cjv"])
    monkeypatch.setattr(observable, "BLOCK_ROWS", 7)
    assert_allclose(compute(table, whole.columns), whole)
    assert compute(table[:0], whole.columns).shape == (0, 10)


def test_nullable_and_masked_values_are_missing():
    for pt in (pd.array([3, None], "Int64"), np.ma.array([3.0, 0.0], mask=[False, True])):
        assert_allclose(catalogue["pt_l1"]({"l1_pt": pt, "l1_phi": [0, 0]}), [3, np.nan])


def test_required_columns_follow_the_table():
    stored = ["l1_pt", "l1_phi", "l2_px", "l2_py", "l2_pz", "met", "met_phi", "other"]
    assert set(columns_read([catalogue["s_mass"]], stored)) == set(stored) - {"other"}
    with pytest.raises(ValueError, match="mt_true: needs the columns l1_px"):
        columns_read([catalogue["mt_true"]], stored)


def test_inputs_are_enough(table):
    for name in catalogue.expand(["hww_masses", "wh_cdf", "vbf_vetoes"]):
        entry = catalogue[name]
        assert_array_equal(entry(table[list(entry.inputs)]), entry(table))


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"l1_px": "m"}, "column 'l1_px': cannot convert m to GeV"),
        ({"l1_px": "MeV"}, "column 'l1_py' has no unit"),
        ({"l1_px": "furlongs_of_tea"}, "unknown unit"),
    ],
)
def test_doubtful_units_are_refused(table, units, message):
    table.attrs["units"] = units
    with pytest.raises(ValueError, match=message):
        catalogue["pt_l1"](table)


@pytest.mark.parametrize(
    ("column", "message"),
    [(["a", "b"], "must hold numbers"), ([[1], [2]], "must hold numbers"), ([1], "has 1 rows")],
)
def test_unusable_columns_are_named(column, message):
    with pytest.raises(ValueError, match=f"'l1_py' {message}"):
        catalogue["pt_l1"]({"l1_px": [1, 2], "l1_py": column})


def test_a_function_joins_in_one_line_and_sees_gev(own, table):
    own.register(lambda pt_ll, met_x, scale=2: scale * pt_ll + met_x, name="mine", unit="GeV")
    own.register(lambda mine: mine**2, name="squared", unit="GeV**2")
    expected = 2 * catalogue["pt_ll"](table) + table.met_x
    table["met_x"] *= 1000
    table.attrs["units"]["met_x"] = "MeV"
    assert_allclose(own.compute(table, ["mine", "squared"]), np.transpose([expected, expected**2]))
    assert own["mine"].inputs == ("pt_ll", "met_x")
    assert "l2_px" in columns_read([own["squared"]], table)
    assert "mine" in list(own)
    assert "mine" not in catalogue


def test_anything_like_an_observable_joins(own, table):
    expected = catalogue["m_ll"](table) + table.met_x
    assert_allclose(own.compute(table, [Learned()]).learned, expected)
    assert_allclose(own.register(Learned(), name="in_mev", unit="MeV")(table), 1000 * expected)
    assert_array_equal(own.register(own["m_ll"], name="alias")(table), own["m_ll"](table))


def test_a_formula_joins_with_its_own_units(own, table):
    from dcsr import Formula

    own.register(Formula.parse("m_ll + l1_e", units={"m_ll": "MeV", "l1_e": "MeV"}), name="f")
    assert own["f"].unit == "MeV"
    assert_allclose(own["f"](table), 1000 * (catalogue["m_ll"](table) + table.l1_e))


def test_nothing_is_replaced_unasked(own, table):
    own.register(Learned())
    with pytest.raises(ValueError, match="overwrite=True"):
        own.register(Learned())
    assert own.register(Learned(unit="TeV"), overwrite=True) is own["learned"]
    for name in ("s_mass", "dr_j1_l2", "zh_menu"):
        with pytest.raises(ValueError, match="built-in"):
            own.register(Learned(name), overwrite=True)
    with pytest.raises(ValueError, match="both called 'm_bb'"):
        own.compute(table, ["m_bb", Learned("m_bb")])


def test_faulty_functions_are_explained(own, table):
    with pytest.raises(ValueError, match="name="):
        own.register(lambda met: met, unit="GeV")
    with pytest.raises(ValueError, match="unit="):
        own.register(lambda met: met, name="bare")
    with pytest.raises(ValueError, match="one value an event"):
        own.register(lambda m_ll: m_ll.sum(), name="total", unit="GeV")(table)
    with pytest.raises(ValueError, match="itself"):
        own.register(lambda loop: loop, name="loop", unit="")(table)
    with pytest.raises(ValueError, match="typo: no column or observable 'm_lll'"):
        own.register(lambda m_lll: m_lll, name="typo", unit="")(table)


def test_the_command_gives_an_overview(cli):
    outcome = cli("catalogue")
    assert outcome.status == 0
    for text in ("s_mass", r"$S_\mathrm{mass}$", "arXiv:1006.4998", "girth_b2", "zh_menu", "twist"):
        assert text in outcome.out


def test_the_command_takes_names_groups_and_patterns(cli):
    lines = cli("catalogue", "dr_j1_l2_kt06", "vbf_vetoes", "pull_alpha?").out.splitlines()
    names = [line.split()[0] for line in lines if line.startswith("  ")]
    assert names == ["dr_j1_l2_kt06", "olv", "cjv", "pull_alpha1", "pull_alpha2"]
    assert "did you mean s_mass" in cli("catalogue", "smass").err


def test_the_command_writes_json(cli, tmp_path):
    out = tmp_path / "catalogue.json"
    assert cli("catalogue", "--out", out).status == 0
    rows = json.loads(out.read_bytes())["observables"]
    assert [row["name"] for row in rows] == list(catalogue)
    assert "already in use" in cli("catalogue", "--out", out).err
