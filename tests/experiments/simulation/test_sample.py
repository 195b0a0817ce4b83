import re
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

from experiments.simulation import DETECTORS, PROCESSES, Simulation, generate, plan
from experiments.simulation.chunks import Chunk
from experiments.simulation.cross_sections import tabulated_hww
from observables.library.catalogue import compute

pythia8mc = pytest.importorskip("pythia8mc")

SCAN = Simulation("hww", events=100, masses=(130, 170))


def run(*arguments, **settings):
    return generate(Simulation(*arguments, **settings), jobs=1)


def test_leptons_and_neutrinos_are_those_of_a_plain_pythia_loop(tmp_path):
    settings = Simulation("hww", events=100)
    chunk = plan.plan(settings.with_defaults(), tmp_path)[0].chunks[0]
    pythia = pythia8mc.Pythia("", False)
    seeding = ("Print:quiet = on", "Random:setSeed = on", f"Random:seed = {chunk.seed}")
    for command in (*chunk.commands, *seeding):
        pythia.readString(command)
    pythia.init()
    expected = []
    for _ in range(100):
        assert pythia.next()
        event = pythia.event
        hard = [event[one.iBotCopyId()] for one in event if one.statusAbs() == 23]
        leptons = sorted((one for one in hard if one.isCharged()), key=lambda one: -one.pT())
        met_x = sum(one.px() for one in hard if not one.isCharged())
        expected.append([leptons[0].pz(), leptons[1].e(), leptons[0].charge(), met_x])
    table = generate(settings, jobs=1)
    np.testing.assert_allclose(table[["l1_pz", "l2_e", "l1_charge", "met_x"]], expected, rtol=1e-6)


def test_one_seed_gives_one_sample_on_any_number_of_workers(tmp_path):
    one = generate(SCAN, jobs=1)
    pd.testing.assert_frame_equal(one, generate(SCAN, jobs=2, cache=tmp_path))
    other = generate(replace(SCAN, seed=1), jobs=1)
    assert not set(one["l1_px"]) & set(other["l1_px"])


def test_a_stopped_job_continues_and_a_finished_one_is_not_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "EVENTS_A_CHUNK", 20)
    settings = Simulation("wlv", events=50)
    simulate, started = Chunk.simulate, []

    def interrupted_once(chunk, folder):
        started.append(chunk.events)
        if len(started) == 3:
            raise KeyboardInterrupt
        simulate(chunk, folder)

    whole = generate(settings, jobs=1)
    monkeypatch.setattr(Chunk, "simulate", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        generate(settings, jobs=1, cache=tmp_path)
    pd.testing.assert_frame_equal(generate(settings, jobs=1, cache=tmp_path), whole)
    generate(replace(settings, k_factor=2, cuts=["met > 30"]), jobs=1, cache=tmp_path)
    assert started == [20, 20, 10, 10]
    assert whole["l1_px"].is_unique


def test_weights_sum_to_the_tabulated_cross_section():
    sums = generate(SCAN, jobs=1).groupby("m_h")["weight"].sum()
    leptonic = 1000 * 0.2172**2
    assert list(sums) == pytest.approx([46.55 * 0.303 * leptonic, 27.93 * 0.964 * leptonic])


@pytest.mark.parametrize(("inside", "outside"), [(120, 119.99), (200, 200.01)])
def test_the_cross_section_has_no_step_where_the_table_ends(inside, outside):
    table = run("hww", 2500, [outside], pythia=["PartonLevel:ISR = off", "PartonLevel:FSR = off"])
    assert table["weight"].sum() == pytest.approx(tabulated_hww(inside), rel=0.05)


def test_cuts_select_rows_and_keep_their_weights():
    whole = generate(SCAN, jobs=1).sort_values("event", ignore_index=True)
    cut = generate(replace(SCAN, cuts=["met > 40 GeV", "m_ll < 50"]), jobs=1)
    expected = whole[(whole["met"] > 40) & (compute(whole, "m_ll")["m_ll"] < 50)]
    np.testing.assert_array_equal(cut.sort_values("event"), expected)
    last = cut.attrs["simulation"]["cut_flow"][-1]
    assert (last["events"], last["fb"]) == pytest.approx((len(cut), cut["weight"].sum()))


def test_a_k_factor_multiplies_pythia():
    table = generate(replace(SCAN, k_factor=3), jobs=1)
    leading = sum(part["pythia_fb"] for part in table.attrs["simulation"]["cross_sections"])
    assert table["weight"].sum() == pytest.approx(3 * leading)


def test_the_transverse_mass_ends_at_each_w_mass():
    table = run("wlv", 300, [60, 100], beams="ppbar", energy=1960)
    product = table.eval("l1_pt * met - l1_px * met_x - l1_py * met_y")
    edges = np.sqrt(2 * product).groupby(table["m_w"]).quantile(0.85)
    assert list(edges) == pytest.approx([60, 100], rel=0.06)


def test_only_antiprotons_make_as_many_negative_leptons_as_positive():
    quick = {"events": 1000, "energy": 1960, "pythia": ["PartonLevel:ISR = off"]}
    assert abs(run("wlv", beams="ppbar", **quick)["l1_charge"].mean()) < 0.1
    assert run("wlv", beams="pp", **quick)["l1_charge"].mean() > 0.2


@pytest.mark.parametrize("process", [it for it in PROCESSES if not re.search("tau|jet-", it)])
def test_every_process_has_its_objects(process):
    table = run(process, 40)
    assert len(table) == 40
    assert set(table.attrs["units"]) == set(table)
    one_lepton = process in ("wlv", "wh", "wbb", "wbb-heavy")
    objects = "a2" if process == "aa-jets" else "l1" if one_lepton else "l2"
    assert table[f"{objects}_pt"].notna().all()
    if process in ("zh", "wh", "ttbar"):
        assert table["n_b"].mean() > 1.2
    if process in ("vbf", "ggf-jets", "aa-jets"):
        assert table["n_jets"].mean() > 0.7


@pytest.mark.parametrize(("decay", "name", "within"), [("aa", "m_aa", 0.001), ("bb", "m_bb", 0.2)])
def test_the_decay_products_give_the_higgs_mass(decay, name, within):
    table = run("vbf", 100, [140], decay)
    assert compute(table, name)[name].median() == pytest.approx(140, rel=within)


def test_zh_has_the_cross_section_of_a_matrix_element_generator():
    """Gallicchio et al., arXiv:1010.3698, table 2."""
    table = run("zh", 500, [120], jets=False)
    assert table["weight"].sum() == pytest.approx(33.4, rel=0.1)


def test_enhanced_splittings_leave_the_cross_section_unchanged():
    hard = ["PhaseSpace:pTHatMin = 200", "PartonLevel:ISR = off"]
    enhanced = run("wbb", 1000, jets=False, pythia=hard)["weight"]
    plain = run("wbb", 150, jets=False, pythia=[*hard, "Enhancements:doEnhance = off"])["weight"]
    assert (plain.nunique(), enhanced.nunique() > 100) == (1, True)
    assert enhanced.sum() == pytest.approx(plain.sum(), rel=0.3)


def test_the_early_veto_keeps_the_cross_section_of_heavy_pairs():
    def heavy(process, events):
        hard = ["PhaseSpace:pTHatMin = 200", "PartonLevel:ISR = off"]
        cuts = ["n_b >= 2", "m_bb > 60"]
        return run(process, events, hadronise=False, pythia=hard, cuts=cuts)["weight"]

    plain, vetoed = heavy("wbb", 1200), heavy("wbb-heavy", 200)
    assert len(vetoed) / 200 > 2 * len(plain) / 1200
    assert abs(vetoed.sum() - plain.sum()) < 3 * np.linalg.norm([*plain, *vetoed])


def test_particles_conserve_momentum_and_give_the_stored_jets_and_shapes():
    settings = Simulation("zh", 60, detector=DETECTORS["vh"], cuts=["n_b >= 2", "n_leptons == 2"])
    table = generate(replace(settings, particles=True), jobs=1)
    assert [sum(energies) for energies in table["particle_e"]] == pytest.approx(
        [14000] * len(table)
    )
    again = compute(table, ["m_bb", "m_bb_ak05", "girth_b1"])
    assert np.isclose(again["m_bb"], again["m_bb_ak05"], rtol=0.01).mean() > 0.8
    shapes = generate(replace(settings, observables=["girth_b1"]), jobs=1)
    assert "particle_e" not in shapes
    np.testing.assert_allclose(shapes["girth_b1"], again["girth_b1"], rtol=1e-5)


@pytest.mark.parametrize(("name", "mass", "most_bytes"), [("hww", "m_h", 4e6), ("wlv", "m_w", 5e5)])
def test_a_bundled_sample_is_what_its_recorded_settings_make(name, mass, most_bytes):
    path = files("experiments") / "data" / f"{name}.parquet"
    bundled = pd.read_parquet(path)
    assert path.stat().st_size < most_bytes
    assert bundled[mass].value_counts().nunique() == 1
    record = bundled.attrs["simulation"]
    fresh = run(name, 20, record["settings"]["masses"][:1], seed=record["settings"]["seed"])
    if fresh.attrs["simulation"]["versions"]["pythia8mc"] != record["versions"]["pythia8mc"]:
        pytest.skip("another Pythia makes other events")
    assert fresh["l1_px"].isin(bundled["l1_px"]).all()


def test_every_lepton_of_the_hard_process_is_kept():
    table = generate(Simulation("zh", 30, decay="ww", jets=False), jobs=1)
    assert (sum(table[f"l{rank}_charge"] for rank in range(1, 5)) == 0).all()


def test_settings_take_a_single_mass_and_a_detector_by_name():
    spelled_out = Simulation("hww", 1000, [125], detector=DETECTORS["lhc"])
    assert repr(Simulation("hww", 1e3, 125, detector="lhc")) == repr(spelled_out)
    with pytest.raises(ValueError, match="whole number"):
        Simulation("hww", 2.5)


def test_particles_give_back_the_samples_own_jets():
    settings = Simulation("zh", 200, detector=DETECTORS["vh"], particles=True)
    table = generate(replace(settings, cuts=["n_leptons == 2", "n_b >= 2"]), jobs=1)
    masses = compute(table, ["m_bb", "m_bb_ak05"])
    np.testing.assert_allclose(masses["m_bb_ak05"], masses["m_bb"], rtol=1e-3)
