"""Hadronic taus and boosted jets, against plain loops over Pythia's events."""

from dataclasses import replace

import numpy as np
import pytest

import observables
from dcsr.tables.identity import Identity
from experiments.simulation import DETECTORS, Simulation, generate, plan

pythia8mc = pytest.importorskip("pythia8mc")
pytest.importorskip("fastjet")

BARE = {"hadronise": False, "pythia": ["PartonLevel:ISR = off"]}


def pythia_events(settings, scratch):
    chunk = plan.plan(settings.with_defaults(), scratch)[0].chunks[0]
    pythia = pythia8mc.Pythia("", False)
    seeding = ("Print:quiet = on", "Random:setSeed = on", f"Random:seed = {chunk.seed}")
    for command in (*chunk.commands, *seeding):
        pythia.readString(command)
    pythia.init()
    for _ in range(settings.events):
        assert pythia.next()
        yield pythia.event


@pytest.mark.parametrize("hadronise", [False, True])
def test_a_tau_is_its_momentum_less_its_neutrino(tmp_path, hadronise):
    settings = Simulation("ztautau", 60, hadronise=hadronise)
    table = generate(settings, jobs=1)
    for row, event in zip(table.itertuples(), pythia_events(settings, tmp_path), strict=True):
        expected = []
        for tau in (event[it.iBotCopyId()] for it in event if it.statusAbs() == 23):
            products = [event[it] for it in tau.daughterList()]
            if tau.idAbs() == 15 and not any(it.idAbs() in (11, 13) for it in products):
                seen = tau.p() - next(it for it in products if it.idAbs() == 16).p()
                expected.append([seen.pT(), seen.e(), tau.charge()])
        found = [
            [row.tau1_pt, row.tau1_e, row.tau1_charge],
            [row.tau2_pt, row.tau2_e, row.tau2_charge],
        ]
        assert (row.n_taus, row.n_leptons) == (len(expected), 2 - len(expected))
        np.testing.assert_allclose(found[: row.n_taus], sorted(expected, reverse=True), rtol=1e-4)


def test_taus_have_the_known_branching_ratios_and_leave_no_jets():
    table = generate(Simulation("htautau", 1500, **BARE), jobs=1)
    prongs = table[["tau1_prongs", "tau2_prongs"]].stack().dropna()
    # The Review of Particle Physics has 49.5% with one prong and 14.6% with three, less K_S tracks.
    assert (prongs == 1).sum() / 3000 == pytest.approx(0.50, abs=0.03)
    assert (prongs == 3).sum() / 3000 == pytest.approx(0.146, abs=0.02)
    assert prongs.isin([1, 3, 5]).all()
    assert table["n_jets"].mean() < 0.1
    as_jets = generate(Simulation("htautau", 200, taus=False, **BARE), jobs=1)
    assert "tau1_pt" not in as_jets
    assert as_jets["n_jets"].mean() > 0.7


def test_the_detector_finds_and_smears_taus_and_the_missing_momentum_follows():
    settings = Simulation("htautau", 1500, **BARE)
    blurred = replace(DETECTORS["none"], tau_constant=0.1)
    true, seen = (generate(replace(settings, detector=it), jobs=1) for it in ("none", blurred))
    one = true["n_taus"] == 1
    assert (seen["tau1_pt"] / true["tau1_pt"])[one].std() == pytest.approx(0.1, rel=0.1)
    balance = [(it["tau1_px"] + it["met_x"])[one] for it in (seen, true)]
    np.testing.assert_allclose(*balance, atol=1e-3)

    lossy = replace(DETECTORS["none"], tau_efficiency=0.5, tau_three_prong_efficiency=0)
    found = generate(replace(settings, detector=lossy), jobs=1)
    assert set(found["tau1_prongs"].dropna()) == {1}
    assert found["n_taus"][one & (true["tau1_prongs"] == 1)].mean() == pytest.approx(0.5, abs=0.07)
    np.testing.assert_allclose(found["met_x"], true["met_x"], atol=1e-3)
    assert found["n_jets"].mean() > 0.5


def test_the_collinear_mass_of_boosted_taus_is_the_higgs_mass():
    cuts = ["n_taus == 2", "pt_tautau > 60 GeV"]
    table = generate(Simulation("vbf", 200, [140], "tautau", hadronise=False, cuts=cuts), jobs=1)
    masses = observables.compute(table, ["mcol_tautau", "m_tau1_tau2"]).median()
    assert masses["mcol_tautau"] == pytest.approx(140, rel=0.02)
    assert masses["m_tau1_tau2"] < 110


def test_boosted_jets_are_those_of_pythias_own_jet_finder(tmp_path):
    settings = Simulation("jet-top", 40, pt_range=(400, 600), radius=1.0)
    table, expected = generate(settings, jobs=1), []
    finder = pythia8mc.SlowJet(-1, 1.0, 400.0, 25.0, 2, 2)
    for number, event in enumerate(pythia_events(settings, tmp_path)):
        finder.analyze(event)
        for jet in range(finder.sizeJet()):
            axis = finder.p(jet)
            is_top = any(pythia8mc.REtaPhi(axis, event[it].p()) < 1 for it in (5, 6))
            if is_top and axis.pT() < 600 and abs(axis.eta()) < 2:
                parts = [(event[it].pT(), event[it].charge()) for it in finder.constituents(jet)]
                expected.append((number, sorted((it for it in parts if it[0] > 0.5), reverse=True)))
    assert list(table["event"]) == [number for number, _ in expected]
    for row, (_, parts) in zip(table.itertuples(), expected, strict=True):
        np.testing.assert_allclose(np.c_[row.particle_pt, row.particle_charge], parts, rtol=1e-6)
    assert table.attrs["jets"] == "ak10"
    assert table["weight"].to_numpy() == pytest.approx(
        table.attrs["simulation"]["cross_sections"][0]["pythia_fb"] / 40
    )


def test_the_jets_of_a_collision_share_its_number_and_its_side_of_a_split(monkeypatch):
    monkeypatch.setattr(plan, "EVENTS_A_CHUNK", 50)
    settings = Simulation("jet-w", 100, observables="tau21_particles")
    table = generate(settings, jobs=1)
    pairs = table[table.duplicated("event", keep=False)]
    assert set(pairs.groupby("event")["gen_pdgid"].agg(frozenset)) == {frozenset({24, -24})}
    assert len(set(Identity.of(table).place(0))) == table["event"].nunique() < len(table)
    assert table["j1_m"].median() == pytest.approx(81, abs=4)
    cut = generate(replace(settings, cuts="tau21_particles < 0.3"), jobs=1)
    assert list(cut["event"]) == list(table["event"][table["tau21_particles"] < 0.3])


@pytest.mark.parametrize(
    ("process", "codes"), [("jet-quark", {1, 2, 3, 4, 5}), ("jet-gluon", {21})]
)
def test_quark_and_gluon_jets_come_from_those_partons(process, codes):
    table = generate(Simulation(process, 30, hadronise=False), jobs=1)
    assert len(table)
    assert set(abs(table["gen_pdgid"])) <= codes


@pytest.mark.parametrize(
    ("process", "settings", "message"),
    [
        ("jet-w", {"detector": "lhc"}, "takes no detector"),
        ("jet-w", {"pt_range": (600, 500)}, "least and the greatest"),
        ("ttbar", {"radius": 0.8}, "belong to boosted jets"),
    ],
)
def test_settings_without_an_effect_are_refused(process, settings, message):
    with pytest.raises(ValueError, match=message):
        Simulation(process, **settings)
