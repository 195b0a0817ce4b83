"""The readers and the estimators give a column the same unit from the same patterns."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import observables
from dcsr.estimators.tables import input_units

MOMENTA = "l1_pt l1_e E1 met met_x m_phi pt_eta m_K_phi sumPt_dr03 Electron_dr03TkSumPt q_T ht"
ANGLES = (
    "l1_phi e_phi m1_phi phiMET METPhi dphi_e_mu deltaPhi Δφ_ll et_miss_phi MissingET.Phi theta"
)
PURE = "l1_eta eta2 dR_bb Jet_deltaEta delta_r Q1 Muon_pdgId Jet.BTag Jet_btagDeepB lep_type"
WHOLE = {"nMuon": "", "n_jets": "", "jet_n": "", "njets": "", "nu_pt": "GeV"}


def both(tmp_path, table, units):
    table.to_parquet(path := tmp_path / "table.parquet")
    read = observables.read(path, units=units).units
    assert input_units(table, list(read), units) == read
    return read


def test_an_energy_pattern_covers_only_momenta(tmp_path):
    kinds = {MOMENTA: "GeV", ANGLES: "rad", PURE: ""}
    real = {name: unit for names, unit in kinds.items() for name in names.split()}
    values = dict.fromkeys([*real, "genWeight"], 1.5) | dict.fromkeys([*WHOLE, "event"], 2)
    table = pd.DataFrame([values | {"trigger": True}])
    assert both(tmp_path, table, {"*": "GeV"}) == real | WHOLE | {"trigger": ""}
    with pytest.raises(ValueError, match="'genWeight' has no unit"):
        input_units(table, ["genWeight"], {"*": "GeV"})


@pytest.mark.parametrize("order", [1, -1])
def test_the_order_of_the_patterns_does_not_matter(tmp_path, order):
    units = {"*": "MeV", "Muon_*": "GeV", "*_phi": "deg", "*_dxy": "cm", "Muon_m": "keV"}
    expected = {
        "met": "MeV",
        "Muon_pt": "GeV",
        "Muon_phi": "deg",
        "Muon_dxy": "cm",
        "Muon_m": "keV",
    }
    table = pd.DataFrame([dict.fromkeys(expected, 1.5)])
    assert both(tmp_path, table, dict([*units.items()][::order])) == expected
    with pytest.raises(ValueError, match="give 'Muon_pt' different units"):
        both(tmp_path, table, {"Muon_*": "GeV", "*_pt": "MeV"})


def test_a_stated_pure_number_is_no_momentum(tmp_path):
    table = pd.DataFrame({"x": [1.5], "score": [0.5]})
    table.attrs["units"] = {"score": ""}
    assert both(tmp_path, table, {"*": "GeV"}) == {"x": "GeV", "score": ""}


def test_the_counters_of_lists_are_no_angles_or_momenta(tmp_path):
    numbers = dict.fromkeys(["run", "luminosityBlock", "event"], np.array([1]))
    with uproot.recreate(path := tmp_path / "nano.root") as file:
        lists = {"Jet_pt": ak.Array([[40.0] * 8]), "Jet_phi": ak.Array([[0.1] * 8])}
        file.mktree("Events", numbers | lists)
    events = observables.read(path)
    assert events.units == {"Jet_pt": "GeV", "Jet_phi": "rad"}
    assert not any("nJet" in it and "deg" in it for it in observables.inspect(events).findings)
    counters = ["nJet_pt", "nJet_phi"]
    read = observables.read(path, units={"*": "GeV", "*phi": "deg"}).units
    assert [read[name] for name in counters] == ["", ""]
    assert input_units(events.table(counters), counters, {"*": "GeV"}) == dict.fromkeys(
        counters, ""
    )
