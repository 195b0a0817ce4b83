"""A definition reaches its whole object. The expected values come from the vector package."""

import numpy as np
import pandas as pd
import pytest
import vector

import observables
from dcsr import Formula

PARTS = ("px", "py", "pz", "e", "pt", "eta", "phi", "m")
FORMS = {
    "cartesian": ("px", "py", "pz", "e"),
    "cartesian with a mass": ("px", "py", "pz", "m"),
    "cylindrical": ("pt", "eta", "phi", "m"),
    "cylindrical with an energy": ("pt", "eta", "phi", "e"),
    "both": PARTS,
}


def momenta(seed, size=6, pt=(20, 90)):
    random = np.random.default_rng(seed)
    return vector.array(
        {
            "pt": random.uniform(*pt, size),
            "eta": random.normal(size=size),
            "phi": random.uniform(-2.5, 2.5, size),
            "m": random.uniform(2, 9, size),
        }
    )


FIRST, SECOND = momenta(1, pt=(60, 90)), momenta(2, pt=(20, 40))


def polar(old, **new):
    return vector.array({it: getattr(old, it) for it in FORMS["cylindrical"]} | new)


def cartesian(old, **new):
    mass = {} if "e" in new else {"m": old.m}
    return vector.array({it: getattr(old, it) for it in ("px", "py", "pz")} | mass | new)


def scaled(old, factor):
    return cartesian(old, **{it: factor * getattr(old, it) for it in FORMS["cartesian"]})


def flat(pattern, vectors, form=PARTS):
    return {pattern.format(part): getattr(vectors, part) for part in form}


def lists(pattern, *vectors, form=PARTS):
    return {
        pattern.format(part): np.transpose([getattr(it, part) for it in vectors]).tolist()
        for part in form
    }


@pytest.fixture
def read(tmp_path):
    def events(columns, definitions=None, units=None, **options):
        pd.DataFrame(columns).to_parquet(tmp_path / "a.parquet")
        units = {"*": "GeV"} if units is None else units
        return observables.read(
            tmp_path / "a.parquet", units=units, definitions=definitions, **options
        )

    return events


def assert_is(events, pattern, expected, form=PARTS):
    table = events.table([pattern.format(part) for part in form], gev=True)
    for part, name in zip(form, table, strict=True):
        np.testing.assert_allclose(table[name], getattr(expected, part), rtol=1e-7, err_msg=name)


COS, SIN = np.cos(0.3), np.sin(0.3)
CHANGES = {
    "pt": ({"{pt}": "1.1*{pt}"}, polar(FIRST, pt=1.1 * FIRST.pt)),
    "eta": ({"{eta}": "{eta} + 0.2"}, polar(FIRST, eta=FIRST.eta + 0.2)),
    "phi": ({"{phi}": "{phi} + 0.3"}, FIRST.rotateZ(0.3)),
    "px": ({"{px}": "{px} + 5 GeV"}, cartesian(FIRST, px=FIRST.px + 5)),
    "pz": ({"{pz}": "-{pz}"}, cartesian(FIRST, pz=-FIRST.pz)),
    "m": ({"{m}": "400 MeV"}, polar(FIRST, m=np.full(6, 0.4))),
    "e": ({"{e}": "1.1*{e}"}, cartesian(FIRST, e=1.1 * FIRST.e)),
    "e and m": ({"{e}": "0.9*{e}", "{m}": "0.9*{m}"}, scaled(FIRST, 0.9)),
    "pt and m": ({"{pt}": "0.9*{pt}", "{m}": "0.9*{m}"}, scaled(FIRST, 0.9)),
    "all": ({f"{{{it}}}": f"0.9*{{{it}}}" for it in (*PARTS[:5], "m")}, scaled(FIRST, 0.9)),
    "rotation": (
        {"{px}": f"{COS}*{{px}} - {SIN}*{{py}}", "{py}": f"{SIN}*{{px}} + {COS}*{{py}}"},
        FIRST.rotateZ(0.3),
    ),
    "energy of the new momentum": (
        {"{e}": "sqrt({px}^2 + {py}^2 + {pz}^2 + 9 GeV^2)", "{pt}": "0.9*{pt}"},
        polar(FIRST, pt=0.9 * FIRST.pt, m=np.full(6, 3.0)),
    ),
    "through a factor": (
        {"k": "1 + {pt}/(1000 GeV) + {eta}/50", "{pt}": "k*{pt}"},
        polar(FIRST, pt=FIRST.pt * (1 + FIRST.pt / 1000 + FIRST.eta / 50)),
    ),
}


def spelled(definitions, pattern):
    names = {part: pattern.format(part) for part in PARTS}
    return {name.format(**names): text.format(**names) for name, text in definitions.items()}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_change_reaches_every_name_of_its_object(read, form, change):
    definitions, expected = CHANGES[change]
    layouts = [
        (flat("{}1", FIRST, form) | flat("{}2", SECOND, form), {}, "{}1", ["l1_{}"]),
        (
            flat("h1_{}", FIRST, form) | flat("h2_{}", SECOND, form),
            {"l1": "h1", "l2": "h2"},
            "h1_{}",
            ["h1_{}", "l1_{}"],
        ),
        (lists("Muon_{}", SECOND, FIRST, form=form), {}, "Muon_{}[1]", ["l1_{}"]),
    ]
    for columns, mapping, stored, patterns in layouts:
        for pattern in patterns:
            events = read(columns, spelled(definitions, pattern), mapping=mapping)
            assert_is(events, "l1_{}", expected)
            assert_is(events, stored, expected, form)
            assert_is(events, "l2_{}", SECOND)
            np.testing.assert_allclose(events["m_ll"], (expected + SECOND).m, rtol=1e-7)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_changed_list_is_ranked_and_selected_anew(read, form):
    columns = lists("jet_{}", FIRST, SECOND, form=form)
    events = read(columns, {"jet_pt": "where(jet_pt < 50 GeV, 5, 1)*jet_pt"})
    assert_is(events, "j1_{}", polar(SECOND, pt=5 * SECOND.pt))
    events = read(columns, {"jet_m": "0.5 GeV"})
    assert_is(events, "j2_{}", polar(SECOND, m=np.full(6, 0.5)))
    if "pt" in form:
        events = read(columns, {"jet_pt": "3*jet_pt"}, mapping={"jet": "jet[jet_pt > 50 GeV]"})
        assert_is(events, "j2_{}", polar(SECOND, pt=3 * SECOND.pt))
        assert_is(events, "jet_{}[1]", polar(SECOND, pt=3 * SECOND.pt))


def test_changes_to_a_list_and_to_an_object_from_it_follow_each_other(read):
    columns = lists("Muon_{}", FIRST, form=FORMS["cylindrical"]) | lists("Electron_{}", SECOND)
    definitions = {"l2_pt": "l2_pt + 1 GeV", "lepton_pt": "2*lepton_pt", "Muon_pt": "3*Muon_pt"}
    events = read(columns, definitions)
    assert_is(events, "Muon_{}[0]", polar(FIRST, pt=6 * FIRST.pt))
    for name in ("l2_{}", "Electron_{}[0]"):
        assert_is(events, name, polar(SECOND, pt=2 * SECOND.pt + 1))


def test_a_mapped_object_that_is_changed_does_not_come_up_again(read):
    events = read(lists("Muon_{}", FIRST, SECOND), {"l1_pt": "2*l1_pt"}, mapping={"l1": "Muon[0]"})
    assert_is(events, "l2_{}", SECOND)


def test_objects_are_exchanged_by_mapping(read):
    columns, mapping = flat("l1_{}", FIRST) | flat("l2_{}", SECOND), {"l1": "l2", "l2": "l1"}
    assert_is(read(columns, mapping=mapping), "l1_{}", SECOND)
    events = read(columns, {"l1_pt": "2*l1_pt"}, mapping=mapping)
    assert_is(events, "l1_{}", polar(SECOND, pt=2 * SECOND.pt))
    assert_is(events, "l2_{}", FIRST)


def test_copies_of_a_jet_in_other_columns_follow(read):
    columns = lists("jet_{}", FIRST, SECOND, form=FORMS["cartesian"])
    columns |= flat("j1_{}", FIRST) | flat("j2_{}", SECOND) | flat("b1_{}", SECOND)
    harder = polar(SECOND, pt=1.1 * SECOND.pt)
    for names in (["jet"], ["b1"], ["j2", "b1"], ["jet", "j1", "j2"]):
        events = read(columns, {f"{name}_pt": f"1.1*{name}_pt" for name in names})
        for name in ("j2_{}", "b1_{}", "jet_{}[1]"):
            assert_is(events, name, harder)
    assert_is(read(columns, {"b1_pt": "1.1*b1_pt"}), "j1_{}", FIRST)
    with pytest.raises(ValueError, match="b1 and j2 are the same object in some events"):
        read(columns, {"j2_pt": "1.1*j2_pt", "b1_pt": "1.2*b1_pt"})["b1_px"]


@pytest.mark.parametrize(
    "columns",
    [
        {"met": [50.0], "met_x": [-30.0], "met_y": [40.0]},
        {"MET_px": [-30.0], "MET_py": [40.0]},
        {"MET_pt": [50.0], "MET_phi": [np.arctan2(4, -3)], "met_x": [-30.0]},
        {"met": [50.0], "met_phi": [np.arctan2(4, -3)], "met_mpx": [-30.0]},
        {"MissingET.MET": [[50.0]], "MissingET.Phi": [[np.arctan2(4, -3)]]},
    ],
    ids=lambda columns: " ".join(columns),
)
@pytest.mark.parametrize(
    "definitions",
    [
        {"met": "1.1*met"},
        {"met": "1.1*met", "met_x": "1.1*met_x", "met_y": "1.1*met_y"},
        {"met": "hypot(met_x, met_y)", "met_x": "1.1*met_x", "met_y": "1.1*met_y"},
        {"met": "1.1*met", "met_x": "met*cos(met_phi)", "met_y": "met*sin(met_phi)"},
    ],
)
def test_missing_momentum_gets_its_factor_once(read, columns, definitions):
    formula = Formula.parse("sqrt(met_x**2 + met_y**2)", {"met_x": "GeV", "met_y": "GeV"})
    events = read(columns, definitions, cuts=["met_y > 43 GeV"])
    assert events.table([formula, "met", "pt_met", "met_x"]).iloc[0].tolist() == pytest.approx(
        [55, 55, 55, -33]
    )
    for name, values in columns.items():
        factor = 1 if "phi" in name.lower() else 1.1
        assert np.ravel(events[name][0]) == pytest.approx(factor * np.ravel(values))


def test_one_object_sees_the_change_to_another(read):
    columns = flat("l1_{}", FIRST) | {"met_x": np.zeros(6), "met_y": np.ones(6)}
    events = read(columns, {"met_x": "met_x - l1_px*(1 - 1/1.1)", "l1_pt": "1.1*l1_pt"})
    np.testing.assert_allclose(events["met"], np.hypot(0.1 * FIRST.px, 1))


def test_a_definition_may_use_an_observable_of_its_own_object(read):
    events = read(flat("{}1", FIRST) | flat("{}2", SECOND), {"pt1": "pt1*(90 GeV)/m_ll"})
    expected = polar(FIRST, pt=FIRST.pt * 90 / (FIRST + SECOND).m)
    np.testing.assert_allclose(events["m_ll"], (expected + SECOND).m)


def test_a_defined_tag_sees_the_new_momentum(read):
    columns = lists("Jet_{}", SECOND, form=FORMS["cylindrical"])
    events = read(columns, {"Jet_btag": "Jet_pt > 50 GeV", "Jet_pt": "3*Jet_pt"})
    np.testing.assert_allclose(events["b1_px"], 3 * SECOND.px)


def test_a_factor_of_one_changes_nothing_where_the_stored_components_disagree(read):
    columns = flat("{}1", FIRST) | {"pt1": 1.03 * FIRST.pt, "eta1": FIRST.eta + 0.01}
    for names in (["pt1"], ["px1"], ["phi1", "eta1"], ["pt1", "px1", "py1", "pz1", "e1", "m1"]):
        table = read(columns, {name: f"1*{name}" for name in names}).table(list(columns))
        np.testing.assert_allclose(table, pd.DataFrame(columns), rtol=1e-9)


@pytest.mark.parametrize(
    ("definitions", "message"),
    [
        (
            {"pt1": "1.1*pt1", "px1": "1.2*px1", "py1": "1.2*py1"},
            "pt1 contradicts that of px1, py1",
        ),
        ({"pt1": "1.1*pt1", "px1": "px1"}, "px1 contradicts that of pt1"),
        ({"pz1": "2*pz1", "eta1": "eta1"}, "eta1 contradicts that of pz1"),
        ({"pt1": "2*pt1", "e1": "3*e1", "m1": "m1"}, "e1 contradicts"),
        ({"pt1": "1.1*pt1", "l1_pt": "1.2*l1_pt"}, "pt1 and l1_pt are one component"),
        ({"e1": "0.9*e1"}, "less energy than momentum"),
        ({"pt1": "pt1 - 80 GeV"}, "negative pT"),
        ({"pt1": "pt1/(1 GeV)"}, "the definition of pt1 does not fit l1"),
        ({"pt1": "pt2", "pt2": "pt1"}, "use each other's objects"),
    ],
)
def test_contradictions_are_refused(read, definitions, message):
    with pytest.raises(ValueError, match=message):
        read(flat("{}1", FIRST) | flat("{}2", SECOND), definitions)["m_ll"]


def test_a_new_column_that_only_resembles_a_component_changes_nothing(read):
    columns = lists("Jet_{}", FIRST, SECOND) | lists("Muon_{}", FIRST, SECOND)
    events = read(columns, {"jet_pt": "Jet_pt[1]", "pt1": "Jet_pt[1]", "m_jet": "sum(Jet_m)"})
    for name in ("j1_{}", "l1_{}"):
        assert_is(events, name, FIRST)
    np.testing.assert_allclose(events["jet_pt"], SECOND.pt)
    assert_is(read(flat("{}", FIRST, PARTS[:4]), {"M": "2*e"}), "l1_{}", FIRST)
    events = read(columns, {f"l1_{part}": f"Jet_{part}[1]" for part in FORMS["cylindrical"]})
    assert_is(events, "l1_{}", SECOND)
    assert_is(events, "Muon_{}[0]", FIRST)


def test_lists_may_be_filtered_together(read):
    columns = lists("Jet_{}", FIRST, SECOND, form=FORMS["cylindrical"])
    definitions = {"soft": "Jet_pt < 50 GeV"} | {name: f"{name}[soft]" for name in columns}
    assert_is(read(columns, definitions), "j1_{}", SECOND)


def test_a_renamed_component_is_part_of_the_object_that_changes(read):
    columns = flat("l1_{}", FIRST, ("pt", "eta", "e")) | {"turn": FIRST.phi}
    units = {"l1_*": "GeV", "turn": "rad"}
    events = read(columns, {"l1_pt": "2*l1_pt"}, units, mapping={"l1_phi": "turn"})
    assert_is(events, "l1_{}", polar(FIRST, pt=2 * FIRST.pt))


def test_a_column_may_be_both_mapped_and_shifted(read):
    form = FORMS["cylindrical with an energy"]
    columns = flat("my{}", FIRST, form) | lists("Muon_{}", SECOND)
    mapping = {f"l1_{part}": f"my{part}" for part in form}
    units = {"mypt": "GeV", "mye": "GeV", "Muon_*": "GeV"}
    events = read(columns, {"l1_pt": "2*l1_pt"}, units, mapping=mapping)
    assert_is(events, "l1_{}", polar(FIRST, pt=2 * FIRST.pt))
    assert_is(events, "Muon_{}[0]", SECOND)
    columns = {"MET_pt": [1.0], "MET_phi": [0.0], "size": [5.0]}
    events = read(columns, {"met": "2*met"}, mapping={"met": "size"})
    assert events.table(["met", "met_x"]).iloc[0].tolist() == [10, 10]


def test_the_length_of_the_momentum_follows_and_leads(read):
    columns = flat("K_{}", FIRST, ("px", "py", "pz", "m")) | {"K_P": FIRST.p, "K_PE": FIRST.e}
    expected = polar(FIRST, pt=1.1 * FIRST.pt)
    for name in ("K_P", "K_pt"):
        events = read(columns, {name: f"1.1*{name}"})
        assert_is(events, "K_{}", expected)
        np.testing.assert_allclose(events.table(["K_P", "K_PE"]).T, [expected.p, expected.e])
        events = read(columns, {name: f"1.1*{name}"}, {"l1_*": "MeV"}, mapping={"l1": "K"})
        np.testing.assert_allclose(events.table(["K_P", "l1_e"]).T, [expected.p, expected.e])


def test_objects_built_from_particles_change(read):
    photon = polar(FIRST, eta=np.full(6, 4.0), m=np.zeros(6))
    columns = lists("particle_{}", FIRST, SECOND, photon, form=FORMS["cartesian"])
    columns["particle_pdgid"] = [[13, -13, 22]] * 6
    events = read(columns, {"l1_pt": "0.1*l1_pt", "met": "2*met"})
    softer = polar(FIRST, pt=0.1 * FIRST.pt)
    assert_is(events, "l1_{}", softer)
    assert_is(events, "l2_{}", SECOND)
    np.testing.assert_allclose(events["m_ll"], (softer + SECOND).m)
    np.testing.assert_allclose(events["px_met"], -2 * (FIRST + SECOND + photon).px)
    pytest.importorskip("fastjet")
    np.testing.assert_allclose(events["sumpt_objects"], softer.pt + SECOND.pt + photon.pt)


@pytest.mark.parametrize("name", ["PE", "E", "energy", "En", "fE", "M", "MM", "mass", "Mass", "fM"])
@pytest.mark.parametrize("form", [("px", "py", "pz"), ("pt", "eta", "phi")])
def test_no_energy_or_mass_is_passed_over(read, form, name):
    columns = flat("l1_{}", FIRST, form)
    columns[f"l1_{name}"] = FIRST.m if "m" in name.lower() else FIRST.e
    assert_is(read(columns), "l1_{}", FIRST)
    np.testing.assert_allclose(observables.catalogue["m_l1"](columns), FIRST.m)


@pytest.mark.parametrize("name", ["l1_rawMass", "l1_E_calib", "l1E", "l1_m2", "l1_ene", "lep1_E"])
def test_what_may_be_an_energy_must_be_settled(read, name):
    columns = flat("l1_{}", FIRST, PARTS[:3]) | {name: FIRST.e}
    assert_is(read(columns), "l1_{}", FIRST, ("pt", "eta"))
    with pytest.raises(ValueError, match=f"{name} may be the energy or mass of l1"):
        read(columns)["l1_e"]
    with pytest.raises(ValueError, match=f"{name} may be the energy or mass of l1"):
        observables.catalogue["m_l1"](columns)
    assert_is(read(columns, mapping={"l1_e": name}), "l1_{}", FIRST)
    np.testing.assert_allclose(read(columns, {"l1_m": "0"})["l1_e"], FIRST.p)


def test_two_energies_must_agree(read):
    columns, mapping = flat("K_{}", FIRST, PARTS[:4]), {"l1": "K"}
    events = read(columns | {"K_energy": FIRST.e.astype(np.float32)}, mapping=mapping)
    assert_is(events, "l1_{}", FIRST)
    columns = columns | {"K_e": 2 * FIRST.e, "K_PE": FIRST.e}
    with pytest.raises(ValueError, match=r"K_e, K_PE differ.*mapping=\{'K_e': 'K_PE'}"):
        read(columns, mapping=mapping)["m_l1"]
    assert_is(read(columns, mapping=mapping | {"K_e": "K_PE"}), "l1_{}", FIRST)


def test_the_measured_mass_yields_to_the_fitted_one(read):
    columns = flat("B_{}", FIRST, PARTS[:3]) | {"B_MM": 2 * FIRST.m, "B_M": FIRST.m}
    assert_is(read(columns), "B_{}", FIRST)


def test_a_vector_keeps_an_energy_of_any_spelling():
    names = ("K_PX", "K_PY", "K_PZ", "K_PE")
    assert observables.find_vectors(names) == {"K": names}


def test_other_quantities_do_not_pass_for_an_energy(read):
    others = ("l1_energyErr", "l1_mT", "l1_EnergyLoss", "l1_l2_mass", "l1_miniIso")
    columns = flat("l1_{}", FIRST, PARTS[:3]) | dict.fromkeys(others, FIRST.e)
    np.testing.assert_allclose(read(columns)["l1_e"], FIRST.p)


def test_the_kaon_pion_mass_of_lhcb(data):
    events = observables.read(
        data / "public/lhcb_sample.root",
        tree="TupleB0/DecayTree",
        units={"l?_*": "MeV"},
        mapping={"l1": "Kplus", "l2": "piminus0"},
    )
    assert events.stored_behind("l1_e") == ["Kplus_PE"]
    assert events["m_ll"].median() == pytest.approx(1.8644, abs=1e-4)


@pytest.mark.parametrize(
    ("units", "wanted", "blamed"),
    [
        ({"Jet_pt": "MeV", "Muon_*": "MeV"}, "m_jj", "'Jet_m' has no unit"),
        ({"Jet_pt": "MeV"}, "j1_e", "'Jet_m' has no unit"),
        ({"Jet_m": "MeV"}, "j1_e", "'Jet_pt' has no unit"),
        ({"Jet_pt": "GeV"}, "j1_e > 5 GeV", "'Jet_m' has no unit"),
        ({"Jet_*": "MeV"}, "dphi_j1_l1", "'Muon_pt', 'Electron_pt'|'Electron_pt', 'Muon_pt'"),
        ({"Jet_*": "MeV"}, ["m_jj", "px_l1"], "'Muon_pt'"),
        ({"Muon_*": "MeV"}, "l1_pt", "'Electron_pt' has no unit"),
    ],
)
def test_the_column_without_a_unit_is_named(read, units, wanted, blamed):
    form = FORMS["cylindrical"]
    jets = scaled(FIRST, 1000 if units.get("Jet_pt") == "MeV" else 1)
    columns = lists("Jet_{}", jets, jets, form=form)
    columns |= lists("Muon_{}", FIRST, form=form) | lists("Electron_{}", SECOND, form=form)
    with pytest.raises(ValueError, match=blamed):
        read(columns, units=units).table(wanted)


@pytest.mark.parametrize(
    ("definitions", "expected"),
    [
        ({"l1_pt": "hypot(l1_px, l1_py)", "l1_phi": "atan2(l1_py, l1_px)"}, FIRST),
        ({"l1_px": "l1_pt*cos(l1_phi)", "l1_py": "l1_pt*sin(l1_phi)"}, SECOND),
    ],
)
def test_a_definition_that_repairs_a_disagreement_leaves_the_other_form(
    read, definitions, expected
):
    columns = flat("l1_{}", FIRST) | flat("l1_{}", SECOND, ("pt", "phi"))
    events = read(columns, definitions)
    assert_is(events, "l1_{}", expected, ("px", "py", "pt", "phi"))
    assert_is(events, "l1_{}", FIRST, ("pz",))
