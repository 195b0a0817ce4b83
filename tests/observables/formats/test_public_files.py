import numpy as np
import pytest
import uproot
import vector

import observables
from experiments.benchmarks.reading import PUBLIC_FILES


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_events_and_negative_weights(data, name):
    events = observables.read(data / "public" / name)
    assert (len(events), np.count_nonzero(events.weights < 0)) == PUBLIC_FILES[name]


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("train_sml_sig.csv", 12.84),
        ("train_sml_bg.csv", 3831.1),
        ("nanoAOD_2015_CMS_Open_Data_ttbar.root", 225892.45 * (200 - 2 * 26)),
    ],
)
def test_sum_of_weights(data, name, total):
    assert observables.read(data / "public" / name).weights.sum() == pytest.approx(total, rel=5e-4)


@pytest.mark.parametrize("name", [it for it in PUBLIC_FILES if it.endswith(".lhe")])
def test_lhe_agrees_with_pylhe(data, name):
    pylhe = pytest.importorskip("pylhe")
    expected = list(pylhe.LHEFile.fromfile(data / "public" / name).events)
    parts = {"px": "px", "py": "py", "pz": "pz", "e": "e", "m": "m", "pdgid": "id"}
    table = observables.read(data / "public" / name).table(["weight*", "scale", "particle_*"])
    assert table["weight"].tolist() == [it.eventinfo.weight for it in expected]
    assert table["scale"].tolist() == [it.eventinfo.scale for it in expected]
    assert table["weight_variations"].tolist() == [list(it.weights.values()) for it in expected]
    for ours, theirs in parts.items():
        final = [[getattr(p, theirs) for p in it.particles if p.status == 1] for it in expected]
        assert table[f"particle_{ours}"].tolist() == final


def test_the_nominal_weight_is_not_the_first_in_a_sherpa_file(data):
    assert observables.read(data / "public/inputConvert1.hepmc").weights[0] == 254.6123155162


def test_extended_lhco_is_refused_on_opening(data):
    with pytest.raises(ValueError, match="line 8, is not standard LHCO"):
        observables.read(data / "public/TTBar-HT1600.lhco")


def test_numbered_columns_give_the_stored_pair_mass(data):
    events = observables.read(data / "public/Zmumu_Run2011A_masses.csv", units={"l?_*": "GeV"})
    table = events.table(["m_ll", "M"])
    assert abs(table["m_ll"] - table["M"]).max() < 0.01
    assert table.attrs["units"] == {"m_ll": "GeV"}


def test_mapped_muons_agree_with_vector(data):
    path = data / "public/uproot-HZZ.root"
    events = observables.read(path, mapping={"l1": "Muon[0]", "l2": "Muon[1]"})
    masses = events["m_ll"]
    with uproot.open(path) as file:
        parts = {it: file["events"][f"Muon_{it.title()}"].array() for it in ("px", "py", "pz", "e")}
        pairs = file["events"]["NMuon"].array(library="np") > 1
    muons = vector.zip({name: values[pairs] * np.float64(1) for name, values in parts.items()})
    np.testing.assert_allclose(masses[pairs], (muons[:, 0] + muons[:, 1]).mass, rtol=1e-6)
    assert masses[~pairs].isna().all()
    assert events["l1_px"].isna().sum() == events.tally.missing["l1_px"] == 59


def test_hepmc_and_delphes_give_their_final_particles(data):
    counts = observables.read(data / "public/eposlhc_large.dat")["count(particle_e)"]
    assert counts.tolist() == [1319]
    delphes = observables.read(data / "public/uproot-issue513.root")
    table = delphes.table(
        ["count(particle_e)", "count(Particle.Status == 1)", "Jet.PT[0]", "j1_pt"]
    )
    np.testing.assert_array_equal(table.iloc[:, 0::2], table.iloc[:, 1::2])
    assert table.attrs["units"]["j1_pt"] == "GeV"


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("train_sml_sig.csv", "-999 looks like a placeholder in DER_mass_MMC"),
        ("uproot-Zmumu.root", "only 500 distinct (Run, Event)"),
        ("Zmumu_Run2011A_masses.csv", "pt1 differs from the length of (px1, py1)"),
        ("uproot-HZZ.root", "the weight is zero in 10 events"),
        ("Run2012BC_DoubleMuParked_Muons_1000evts_rntuple_v1-0-0-0.root", "reaches 4139"),
    ],
)
def test_inspection_finds_what_is_odd(data, name, finding):
    found = observables.inspect(observables.read(data / "public" / name))
    assert any(finding in text for text in found.findings)
