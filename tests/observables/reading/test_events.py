from xml.etree import ElementTree

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
import vector
from hypothesis import given
from hypothesis import strategies as st

import observables
from dcsr import Formula
from dcsr.tables.placeholders import find_placeholders, masked, spelled


def saved(path, units=None, **columns):
    table = pd.DataFrame(columns)
    table.attrs["units"] = units or {}
    table.to_parquet(path)
    return path


@given(st.integers(0, 10**6), st.sampled_from([np.float32, np.float64]))
def test_either_coordinates_give_the_other(tmp_path_factory, seed, dtype):
    random = np.random.default_rng(seed)
    polar = {"pt": random.uniform(1, 90, 4), "eta": random.normal(size=4)}
    polar |= {"phi": np.array([np.pi, -3, 0, 5]), "m": random.uniform(5, 20, 4)}
    expected = vector.array(polar)
    path = tmp_path_factory.getbasetemp() / "coordinates.parquet"
    for given_parts in (polar, ("px", "py", "pz", "e")):
        saved(path, **{f"{it}1": getattr(expected, it).astype(dtype) for it in given_parts})
        for part in ("px", "py", "pz", "e", "pt", "eta", "m"):
            found = observables.read(path)[f"l1_{part}"]
            np.testing.assert_allclose(found, getattr(expected, part), rtol=2e-3, atol=1e-4)


def test_find_vectors():
    names = ["l1_px", "l1_py", "l1_pz", "l1_e", "l2_px", "px3", "py3", "pz3", "E3", "Top_Px"]
    assert observables.find_vectors([*names, "Top_Py", "met_x", "met_y", "x", "j1_pt"]) == {
        "l1": ("l1_px", "l1_py", "l1_pz", "l1_e"),
        "l3": ("px3", "py3", "pz3", "E3"),
        "Top": ("Top_Px", "Top_Py"),
        "met": ("met_x", "met_y"),
    }


def test_mappings_choose_objects_and_rename_columns(tmp_path):
    path = saved(
        tmp_path / "a.parquet",
        Mu_pt=[[10.0, 40.0]],
        Mu_phi=[[0.0, 0.0]],
        El_pt=[[20.0]],
        El_phi=[[0.0]],
        l1_pt=[1.0],
        size=[7.0],
        turn=[90.0],
    )

    def first(name, **mapping):
        return observables.read(path, mapping=mapping, units={"turn": "deg"})[name][0]

    assert first("l1_pt") == 1
    assert first("l1_pt", l1="Mu[0]") == 10
    assert first("l1_pt", lepton="Mu + El") == 40
    assert first("l2_px", lepton="Mu+El") == 20
    assert first("b1_pt", bjet="Mu[Mu_pt < 30]") == 10
    assert first("met_y", met="size", met_phi="turn") == pytest.approx(7)
    with pytest.raises(ValueError, match="no object 'Muon'; the objects are Mu, El"):
        first("l1_pt", l1="Muon[0]")
    with pytest.raises(ValueError, match="write it like Muon"):
        first("l1_pt", l1="Mu" + " " * 10_000 + "[")
    with pytest.raises(ValueError, match="azimuth exceeds 2π"):
        observables.read(path, mapping={"met": "size", "met_phi": "turn"})["met_x"]


def test_atlas_open_data_is_in_mev(tmp_path):
    lists = {"pt": [45e3, 45e3], "eta": [0.0, 0.0], "phi": [0.0, np.pi], "E": [45e3, 45e3]}
    branches = {f"lep_{part}": ak.Array([values]) for part, values in lists.items()}
    flat = {"met_et": np.array([3e4]), "met_phi": np.zeros(1), "mcWeight": np.array([-2.0])}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("mini", branches | flat)
    events = observables.read(tmp_path / "a.root", cuts=["met > 25 GeV"])
    table = events.table(["l1_pt", "m_ll"], weighted=True)
    assert table.iloc[0].tolist() == pytest.approx([45e3, 90, -2])
    assert table.attrs["units"] == {"l1_pt": "MeV", "m_ll": "GeV", "weight": ""}
    assert events.table(["met_x"], gev=True)["met_x"].tolist() == [30]


@pytest.mark.parametrize(
    ("others", "pt", "unit"),
    [
        (("lep_E", "met_et", "mcWeight"), 45.0, "GeV"),
        (("lep_e", "met", "ScaleFactor_PILEUP"), 45e3, "MeV"),
    ],
)
def test_a_rescaled_atlas_skim_needs_its_unit(tmp_path, others, pt, unit):
    path = saved(tmp_path / "a.parquet", lep_pt=[[pt]], **{name: [1.0] for name in others})
    with pytest.raises(ValueError, match=f"'lep_pt' look like {unit}"):
        observables.read(path)["lep_pt[0]"]
    table = observables.read(path, units={"lep_*": unit}).table(["lep_pt[0]"], gev=True)
    assert table.iloc[0, 0] == 45


def test_a_mapped_object_does_not_come_up_again(tmp_path):
    muons = {"Muon_pt": [[20.0], [50.0, 5.0]], "Muon_phi": [[0.0], [0.0, 1.0]]}
    path = saved(
        tmp_path / "a.parquet", **muons, Electron_pt=[[30.0]] * 2, Electron_phi=[[2.0]] * 2
    )
    table = observables.read(path, mapping={"l1": "Muon[0]"}).table(["l1_pt", "l2_pt", "l3_pt"])
    np.testing.assert_array_equal(table, [[20, 30, np.nan], [50, 30, 5]])
    assert observables.read(path, mapping={"l2": "Muon[0]"})["l1_pt"].tolist() == [30, 30]


def test_corrections_are_no_event_weight(tmp_path):
    for names in (["scaleFactor_PILEUP"], ["L1PreFiringWeight_Nom", "L1PreFiringWeight_Up"]):
        path = saved(tmp_path / "a.parquet", **{name: [0.9] for name in names})
        assert observables.read(path).weights.tolist() == [1]


def test_counts_and_flags_take_no_unit_from_a_pattern(tmp_path):
    path = saved(tmp_path / "a.parquet", nMuon=[1], trigger=[True], ht=[7], nu_pt=[1.0])
    units = observables.read(path, units={"*": "MeV"}).units
    assert units == {"nMuon": "", "trigger": "", "ht": "MeV", "nu_pt": "MeV"}


def test_missing_text_decides_no_cut(tmp_path):
    events = observables.read(saved(tmp_path / "a.parquet", s=["a", "b", None]), cuts=["s != 'a'"])
    assert events["s"].tolist() == ["b"]
    assert events.tally.cut_flow[1].undefined == 1


@pytest.mark.parametrize(("value", "held"), [([1.0], "lists"), ("one", "text")])
def test_a_column_must_be_of_one_kind_in_all_files(tmp_path, value, held):
    paths = [saved(tmp_path / "a.parquet", x=[1.0]), saved(tmp_path / "b.parquet", x=[value])]
    with pytest.raises(ValueError, match=f"'x' holds {held} in only one of"):
        observables.read(paths).table()


def test_no_unit_is_guessed_and_mev_is_not_taken_for_gev(tmp_path):
    def leptons(scale):
        columns = {"pt1": [45 * scale], "pt2": [45 * scale], "phi1": [0.0], "phi2": [np.pi]}
        return saved(tmp_path / "a.parquet", **columns, eta1=[0.0], eta2=[0.0])

    assert observables.read(leptons(1.0)).table(["pt1", "m_ll"]).attrs["units"] == {}
    with pytest.raises(ValueError, match="look like MeV"):
        observables.read(leptons(1e3), cuts=["m_ll < 120"])["pt1"]
    assert observables.read(leptons(1e3), units={"pt?": "MeV/c"})["m_ll"][0] == pytest.approx(90)


def test_unit_patterns_spare_angles_and_never_contradict_the_file(tmp_path):
    columns = {name: [1.0] for name in ("l1_pt", "l1_eta", "l1_phi", "Event", "E", "x")}
    path = saved(tmp_path / "a.parquet", {"x": "MeV"}, **columns)
    events = observables.read(path, units={"l?_*": "GeV", "E*": "GeV/c^2"})
    assert events.units == {"l1_pt": "GeV", "l1_eta": "", "l1_phi": "rad", "E": "GeV", "x": "MeV"}
    assert events.has_declared_unit("l1_px")
    assert not events.has_declared_unit("x")
    for units, message in [
        ({"*": "GeV"}, "says that 'x' is in MeV"),
        ({"jet*": "GeV"}, "matches no column"),
        ({"E": "GeV**9**9**9"}, "unknown unit"),
    ]:
        with pytest.raises(ValueError, match=message):
            observables.read(path, units=units)


def test_files_join_in_the_first_ones_units(tmp_path):
    saved(tmp_path / "a1.parquet", {"pt": "GeV"}, pt=[1.0])
    saved(tmp_path / "a2.parquet", {"pt": "MeV"}, pt=[2000.0])
    assert observables.read(tmp_path / "a?.parquet")["pt"].tolist() == [1, 2]
    saved(tmp_path / "b.parquet", pt=[3000.0])
    with pytest.raises(ValueError, match="is in GeV in only one of"):
        observables.read(tmp_path / "*.parquet")["pt"]
    with pytest.raises(ValueError, match="count twice"):
        observables.read([tmp_path / "a*", tmp_path / "a1.parquet"])
    with pytest.raises(FileNotFoundError):
        observables.read(tmp_path / "c*")


def test_cut_flow_counts_weights_and_missing_values(tmp_path):
    path = saved(tmp_path / "a.parquet", x=[1, 2, np.nan, 4], genWeight=[1, -2, 4, 8.0])
    events = observables.read(path, definitions={"y": "2*x"}, cuts=["y > 2", "x < 3"])
    assert events["y"].tolist() == [4]
    flow = [(step.events, step.sum_of_weights, step.undefined) for step in events.tally.cut_flow]
    assert flow == [(4, 11, 0), (2, 6, 1), (1, -2, 0)]
    assert len(events) == 1


def test_a_definition_may_replace_a_column(tmp_path):
    path = saved(tmp_path / "a.parquet", x=[1.0], weight=[3.0])
    events = observables.read(path, definitions={"y": "x + 1", "x": "10*x"}, weight="weight*y")
    assert events.table(weighted=True).iloc[0].to_dict() == {"x": 10, "weight": 33, "y": 11}
    with pytest.raises(ValueError, match="no column 'a'"):
        observables.read(path, definitions={"a": "b", "b": "a"})


def test_an_unclear_weight_must_be_chosen(tmp_path):
    path = saved(tmp_path / "a.parquet", x=[1.0], lumi_weight=[2.0], totalWeight=[6.0])
    assert observables.read(path)["x"].tolist() == [1]
    with pytest.raises(ValueError, match="several possible event weights"):
        observables.read(path).table(weighted=True)
    assert observables.read(path, weight="totalWeight").weights.tolist() == [6]
    assert observables.read(path, weight="1").weights.tolist() == [1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"genWeight": [1.0], "eventWeight": [2.0]}, "several possible"),
        ({"mcWeight": [1.0], "totalWeight": [2.0]}, "several possible"),
        ({"x": [1.0], "xsec_weight": [2.0]}, r"a possible event weight \(xsec_weight\)"),
        ({"genWeight": [1.0], "xsec_weight": [2.0]}, "genWeight, xsec_weight"),
        ({"x": [1.0], "mcEventWeights": [[2.0, 3.0]]}, r"mcEventWeights\[0\]"),
        ({"x": [1.0], "Weight": ["50%"]}, "'Weight' of .* holds text"),
    ],
)
def test_no_weight_is_passed_over(tmp_path, columns, message):
    with pytest.raises(ValueError, match=message):
        observables.read(saved(tmp_path / "a.parquet", **columns)).table(weighted=True)


def test_a_weighted_quantity_is_no_weight(tmp_path):
    path = saved(tmp_path / "a.parquet", pt_weighted_eta=[0.3], mcWeight=[2.0])
    assert observables.read(path).weights.tolist() == [2]


def test_the_first_file_hides_no_column_of_another(tmp_path):
    paths = [
        saved(tmp_path / "a.parquet", x1=[1.0], y=[1.0]),
        saved(tmp_path / "b.parquet", x1=[2.0], Y=[2.0], x2=[3.0]),
    ]
    for columns in (None, ["x*"]):
        with pytest.raises(ValueError, match=r"a\.parquet lacks x2 of .*b\.parquet"):
            observables.read(paths).table(columns)
    assert observables.read(paths).table(["x1", "y*"]).to_numpy().tolist() == [[1, 1], [2, 2]]
    assert "lacks x2" in observables.inspect(observables.read(paths)).findings[-1]


def test_a_name_outranks_a_pattern_and_distances_take_no_energy_unit(tmp_path):
    names = ("met", "dphi_ll", "deltaR_jj", "sumPt_dr03")
    path = saved(tmp_path / "a.parquet", **{name: [1.0] for name in names})
    units = observables.read(path, units={"met": "GeV", "*": "MeV"}).units
    assert (units["met"], units["dphi_ll"], units["deltaR_jj"]) == ("GeV", "rad", "")
    assert units["sumPt_dr03"] == "MeV"


def test_degrees_are_not_taken_for_radians(tmp_path):
    path = saved(tmp_path / "a.parquet", l1_pt=[10.0, 10.0], l1_phi=[60.0, -180.0])
    formula = Formula.parse("cos(l1_phi)", units={"l1_phi": "rad"})
    for units, column in [({}, formula), ({"l1_*": "GeV"}, "l1_phi")]:
        with pytest.raises(ValueError, match="look like degrees"):
            observables.read(path, units=units).table([column])
    assert observables.read(path, cuts=["l1_phi > 30"])["l1_phi"].tolist() == [60]
    stated = observables.read(path, units={"l1_phi": "deg"}).table([formula])
    np.testing.assert_allclose(stated.iloc[:, 0], [0.5, -1])


@pytest.mark.parametrize(("pt", "phi", "unit"), [(45e3, 3.0, "MeV"), (45.0, 170.0, "degrees")])
def test_the_catalogue_refuses_a_table_in_other_units_than_it_assumes(pt, phi, unit):
    table = {"l1_pt": [pt], "l1_phi": [phi], "met": [pt], "met_phi": [0.0]}
    with pytest.raises(ValueError, match=f"look like {unit}"):
        observables.catalogue["mt_w"](table)


def test_deep_brackets_in_deep_definitions_are_read(tmp_path):
    definitions = {f"d{n}": "abs(" * 90 + f"d{n + 1}" + ")" * 90 for n in range(25)}
    events = observables.read(saved(tmp_path / "a.parquet", d25=[-2.0]), definitions=definitions)
    assert events.table(["d0"])["d0"].tolist() == [2]


def test_a_notebook_shows_tables_in_which_names_stay_text(tmp_path):
    path = saved(tmp_path / "a.parquet", {"<b>": "MeV"}, **{"<b>": [1.0, 2.0], "x": [0.0, 3.0]})
    events = observables.read(path, cuts=["x < 1"])

    def rows(shown):
        page = ElementTree.fromstring(shown._repr_html_())
        return [[cell.text for cell in row] for row in page.iter("tr")]

    assert rows(events)[1] == ["<b>", "real", "MeV"]
    assert rows(observables.inspect(events))[1][:4] == ["<b>", "float64", "MeV", "1"]
    for shown in (events, events.tally, events.tally.cut_flow):
        assert rows(shown)[-1][:4] == ["x < 1", "1", "50.0%", "1"]


def test_sentinels_are_refused_until_declared_or_cut(tmp_path):
    path = saved(tmp_path / "a.parquet", m=[90.0, -999.0, 125.0], n=[1, 2, 3])
    for options, column in [({}, "m"), ({}, "2*m"), ({"cuts": ["m < 100"]}, "n")]:
        with pytest.raises(ValueError, match=r"holds -999.*missing=\[-999]"):
            observables.read(path, **options)[column]
    assert observables.read(path)["n"].tolist() == [1, 2, 3]
    assert observables.read(path, cuts=["m > 0"])["m"].tolist() == [90, 125]
    assert observables.read(path, genuine=[-999])["m"][1] == -999
    np.testing.assert_array_equal(observables.read(path, missing=[-999])["m"], [90, np.nan, 125])


@pytest.mark.parametrize("digits", [0, 1, 3, 9])
def test_rounded_momenta_are_no_sentinels_but_a_spike_among_them_is(digits):
    random = np.random.default_rng(digits)
    for scale in (100, 1000, 40_000):
        values = random.normal(0, scale, 100_000).round(digits).astype(np.float32)
        assert find_placeholders(values) == {}
        values[:500] = -999
        assert list(find_placeholders(values)) == [-999]


def test_minus_one_is_a_sentinel_only_beside_a_positive_quantity():
    scores = np.r_[np.linspace(0.01, 0.99, 30), -1, -1, -1]
    assert find_placeholders(scores) == {-1: 3}
    assert find_placeholders(np.sign(scores)) == {}


@pytest.mark.parametrize("placeholder", [-10, 99, float(np.finfo(np.float32).max)])
def test_a_spike_far_from_a_continuous_quantity_is_a_sentinel(placeholder):
    eta = np.random.default_rng(0).uniform(-4.7, 4.7, 200).astype(np.float32)
    assert find_placeholders(np.clip(eta, -3, 3)) == {}
    eta[:5] = placeholder
    assert find_placeholders(eta) == {placeholder: 5}
    assert np.isnan(masked(eta, [float(spelled(placeholder))])).sum() == 5


def test_a_product_is_no_pattern(tmp_path):
    events = observables.read(saved(tmp_path / "a.parquet", pt=[3.0], pt2=[5.0], x0=[1.0]))
    assert events.table(["pt*2", "p*2"]).iloc[0].to_dict() == {"pt*2": 6, "pt2": 5}
    with pytest.raises(ValueError, match="no column 'x'"):
        events.table(["x[0]"])


def test_neither_harmonics_nor_placeholders_are_taken_for_degrees(tmp_path):
    phi = np.array([2.5, 3.0, 6.0])
    path = saved(tmp_path / "a.parquet", phi=phi, j2_phi=[-999.0, -999.0, 1.0])
    np.testing.assert_allclose(observables.read(path)["cos(6*phi)"], np.cos(6 * phi))
    cut = "j2_phi > -900 and cos(j2_phi - phi) > 0"
    assert observables.read(path, cuts=[cut])["phi"].tolist() == [6]


def test_a_repeated_mass_or_weight_is_no_placeholder(tmp_path):
    values = np.r_[np.linspace(0.01, 0.2, 20), [125] * 5]
    path = saved(tmp_path / "a.parquet", particle_m=values, weight=values, dr=values)
    assert observables.read(path).table(["particle_m"], weighted=True).max().tolist() == [125, 125]
    with pytest.raises(ValueError, match="holds 125, which looks like a placeholder"):
        observables.read(path).table(["dr"])


@pytest.mark.parametrize("name", ["puWgt", "sumWgt", "sum_of_weights"])
def test_a_correction_or_a_sum_is_not_the_weight(tmp_path, name):
    assert observables.read(saved(tmp_path / "a.parquet", **{name: [2.0]})).weight_name is None
