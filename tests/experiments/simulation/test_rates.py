"""Rates that Pythia's own cross section gets wrong: forced decays, merging and enhancement."""

import math
import re
from functools import cache

import numpy as np
import pytest

from experiments.simulation import Simulation, generate, summary
from experiments.simulation.pythia import started

pythia8mc = pytest.importorskip("pythia8mc")

# Branching ratios of the Particle Data Group, which Pythia's tables match to 2%.
TAU_TO_E, TAU_TO_MU, TAU_TO_PI, W_TO_E_OR_MU, JPSI_TO_MU = 0.1782, 0.1739, 0.1082, 0.2172, 0.0596
LEPTONIC_TAUS = "15:onMode = off", "15:onIfAny = 11 13"
LEPTONIC_W = "24:onMode = off", "24:onIfAny = 11 13"
HIGGS_TO_TAUS = "HiggsSM:gg2H = on", "25:onMode = off", "25:onIfAny = 15"
UNDECAYED = "ProcessLevel:resonanceDecays = off"
NO_SHOWER = "PartonLevel:ISR = off", "PartonLevel:FSR = off", "PartonLevel:MPI = off"


@cache
def hard_events(commands, count):
    """Pythia's events before the shower as LHE text, with a gap for the weight, and σ in pb."""
    pythia = pythia8mc.Pythia("", False)
    for command in ("Print:quiet = on", "PartonLevel:all = off", "Beams:eCM = 8000", *commands):
        assert pythia.readString(command)
    assert pythia.init()
    events = []
    for _ in range(count):
        assert pythia.next()
        particles = pythia.process.particles()[3:]
        lines = [f"{len(particles)} 1 {{}} {pythia.infoPython().QFac()} 0.0078 0.13"]
        for it in particles:
            # Pythia's record starts with the system and the beams, which an LHE event lacks.
            first, last = (max(row - 2, 0) for row in (it.mother1(), it.mother2()))
            status = -1 if not first else 1 if it.isFinal() else 2
            cells = it.id(), status, first, last or first, it.col(), it.acol()
            momentum = it.px(), it.py(), it.pz(), it.e(), it.m()
            lines.append(" ".join(map(str, (*cells, *momentum, 0, 9))))
        events.append("\n".join(["<event>", *lines, "</event>\n"]))
    return events, 1e9 * pythia.infoPython().sigmaGen()


@pytest.fixture
def lhe(tmp_path):
    """Writes an LHE file of some `hard_events`, and returns it with their cross sections in fb."""

    def write(*parts, header=""):
        total = sum(len(events) for events, _ in parts)
        body = "".join(it.format(pb * total / len(events)) for events, pb in parts for it in events)
        (path := tmp_path / "events.lhe").write_text(
            f'<LesHouchesEvents version="1.0">\n<header>\n{header}\n</header>\n<init>\n'
            f"2212 2212 4000 4000 0 0 0 0 -4 1\n1 0 1 1\n</init>\n{body}</LesHouchesEvents>\n"
        )
        return path, *(1000 * pb for _, pb in parts)

    return write


def shower(path, *commands, **settings):
    return generate(Simulation("lhe", lhe=path, jets=False, pythia=commands, **settings), jobs=1)


@pytest.mark.parametrize("hadronise", [True, False])
@pytest.mark.parametrize(
    ("commands", "leptons", "share"),
    [
        (LEPTONIC_TAUS, 2, (TAU_TO_E + TAU_TO_MU) ** 2),
        (("15:onMode = 3", "15:onIfAny = 13"), None, TAU_TO_MU),
        (("15:onMode = off", "15:onPosIfAny = 11", "15:onNegIfAny = 13"), 2, TAU_TO_E * TAU_TO_MU),
        ((f"15:oneChannel = 1 {TAU_TO_PI} 1521 16 -211",), 0, TAU_TO_PI**2),
        (("15:mayDecay = off", *LEPTONIC_TAUS), 0, 1),
    ],
)
def test_forced_taus_have_their_branching_ratios(lhe, commands, leptons, share, hadronise):
    path, total = lhe(hard_events(HIGGS_TO_TAUS, 40))
    table = shower(path, *NO_SHOWER, *commands, hadronise=hadronise)
    assert table["weight"].sum() == pytest.approx(share * total, rel=0.02)
    assert summary(table).cross_sections[0].total == pytest.approx(table["weight"].sum())
    assert leptons is None or (table["n_leptons"] == leptons).all()


@pytest.mark.parametrize("switch", [{"hadronise": False}, {"pythia": "HadronLevel:all = off"}])
def test_taus_decay_without_hadronisation(tmp_path, switch):
    (card := tmp_path / "taus.cmnd").write_text("\n".join([*HIGGS_TO_TAUS, *NO_SHOWER]))
    table = generate(Simulation("card", 500, card=card, particles=True, **switch), jobs=1)
    assert table["n_leptons"].mean() == pytest.approx(2 * (TAU_TO_E + TAU_TO_MU), abs=0.1)
    codes = set(np.abs(np.concatenate(table["particle_pdgid"].tolist())))
    assert 15 not in codes
    assert codes & {1, 2, 21}


def one_by_one(commands, count):
    """Each event's weight, with Pythia's record of it."""
    with started((*NO_SHOWER, *commands), (), seed=1) as generator:
        for _ in range(count):
            [record] = generator.records(1)
            yield record.weights[0], generator.pythia.event


def particles_of(event, code):
    return [event[row] for row in range(event.size()) if event[row].idAbs() == code]


def products(event, particle):
    return {event[row].idAbs() for row in particle.daughterList()}


def test_taus_in_b_jets_keep_their_natural_decays_and_cost_no_rate():
    """Nearly every charged B meson is made to give a tau here, with no channel closed."""
    commands = (
        "HiggsSM:ffbar2HZ = on",
        *("25:onMode = off", "25:onIfAny = 5", "23:onMode = off", "23:onIfAny = 15"),
        *("521:addChannel = 1 100 0 -15 16", *LEPTONIC_TAUS),
    )
    leptonic = {23: [], 521: []}
    for weight, event in one_by_one(commands, 300):
        assert weight == pytest.approx((TAU_TO_E + TAU_TO_MU) ** 2, rel=0.02)
        for tau in particles_of(event, 15):
            mother = event[event[tau.iTopCopyId()].mother1()].idAbs()
            if 16 in products(event, tau) and mother in leptonic:
                leptonic[mother].append(bool(products(event, tau) & {11, 13}))
    assert leptonic[23] == [True] * 600
    assert np.mean(leptonic[521]) == pytest.approx(TAU_TO_E + TAU_TO_MU, abs=0.1)


def test_each_forced_decay_of_a_chain_counts_once_with_the_sign_that_it_decayed_with():
    """Only a B0 is forced, and not its antiparticle, into which it may turn before it decays."""
    commands = (
        *("HiggsSM:gg2H = on", "25:onMode = off", "25:onIfAny = 5", *LEPTONIC_TAUS),
        *("511:oneChannel = 1 0.25 0 -15 16 -211", "511:addChannel = 3 0.75 0 211 -211"),
    )
    weights = set()
    for weight, event in one_by_one(commands, 150):
        mesons = particles_of(event, 511)
        taus = [event[row].id() for it in mesons for row in it.daughterList()]
        expected = 0.25 ** taus.count(-15) * (TAU_TO_E + TAU_TO_MU) ** sum(abs(np.r_[taus]) == 15)
        assert weight == pytest.approx(expected, rel=0.03)
        weights.add(round(weight, 6))
    assert len(weights) >= 3


def test_a_b_meson_with_its_own_decay_table_is_not_forced():
    """That table has closed channels from the start."""
    commands = "HardQCD:hardbbbar = on", "511:tau0 = 0.4", "521:tau0 = 0.5"
    assert {weight for weight, _ in one_by_one(commands, 20)} == {1}


def test_a_forced_quarkonium_has_its_branching_ratio():
    commands = "Charmonium:gg2ccbar(3S1)[3S1(1)]g = on,off", "443:onMode = off", "443:onIfAny = 13"
    weights = [weight for weight, _ in one_by_one((*commands, "PhaseSpace:pTHatMin = 20"), 10)]
    assert weights == pytest.approx([JPSI_TO_MU] * 10, rel=0.02)


@pytest.mark.parametrize(("more", "share"), [((UNDECAYED,), W_TO_E_OR_MU**2), ((), 1)])
def test_a_forced_resonance_counts_only_if_the_lhe_file_leaves_it_undecayed(lhe, more, share):
    path, total = lhe(hard_events(("Top:gg2ttbar = on", *more), 20))
    assert shower(path, *NO_SHOWER)["weight"].sum() == pytest.approx(total)
    forced = shower(path, *NO_SHOWER, *LEPTONIC_W)["weight"].sum()
    assert forced == pytest.approx(share * total, rel=0.02)


@pytest.mark.parametrize(("mass", "share"), [(125, 0.215), (200, 0.741)])
def test_a_higgs_boson_of_an_lhe_file_has_the_branching_ratio_of_its_mass(lhe, mass, share):
    path, total = lhe(hard_events(("HiggsSM:gg2H = on", f"25:m0 = {mass}", UNDECAYED), 20))
    table = shower(path, *NO_SHOWER, "25:onMode = off", "25:onIfMatch = 24 -24")
    assert table["weight"].sum() == pytest.approx(share * total, rel=0.03)


W_TO_E = "24:onMode = off", "24:onPosIfAny = 11", "PhaseSpace:mHatMin = 60"
W_AND_JET = "WeakBosonAndParton:qqbar2Wg = on", "WeakBosonAndParton:qg2Wq = on"


def test_a_ckkwl_file_is_refused_until_it_is_merged_and_then_has_the_inclusive_rate(lhe):
    path, inclusive, with_jet = lhe(
        hard_events(("WeakSingleBoson:ffbar2W = on", *W_TO_E), 600),
        hard_events((*W_AND_JET, "PhaseSpace:pTHatMin = 20", *W_TO_E), 200),
        header=" 0 = ickkw\n 2d1\t=  ktdurham ! the scale\n 0.5 = dparameter\n -1.0 = ptlund",
    )
    with pytest.raises(ValueError, match="CKKW-L") as refusal:
        shower(path)
    advised = re.findall(r"Merging:\w+ = (?:on|[\d.]+)", str(refusal.value))
    assert advised == ["Merging:doKTMerging = on", "Merging:TMS = 20", "Merging:Dparameter = 0.5"]
    merged = shower(path, *advised, "Merging:Process = pp>e+ve", "Merging:nJetMax = 1")
    assert merged["weight"].sum() == pytest.approx(inclusive, abs=0.4 * with_jet)
    unmerged = shower(path, "Merging:doKTMerging = off", *NO_SHOWER)
    assert unmerged["weight"].sum() == pytest.approx(inclusive + with_jet)


MERGED = "Merging:doPTLundMerging = on", "Merging:Process = pp>h", "Merging:nJetMax = 1"


@pytest.mark.parametrize(
    ("header", "commands", "message"),
    [
        ("15 = ptlund", (), "doPTLundMerging = on, Merging:TMS = 15,"),
        (" HERWIG6 = parton_shower", (), "matched to the shower of HERWIG6"),
        ("2 = ickkw", (), "made for jet matching"),
        ("", MERGED[:1], "needs Merging:Process"),
        ("", (*MERGED, "Merging:Process = guess"), "needs Merging:Process"),
        ("", MERGED[:2], "needs Merging:nJetMax"),
        ("", MERGED, "needs Merging:TMS"),
        ("", (*MERGED, "Merging:applyVeto = off"), "nothing is merged"),
        ("", ("Merging:doMGMerging = on",), "use Merging:doKTMerging"),
        ("", ("Merging:doUserMerging = on",), "not available"),
        ("", ("94:offIfAny = 15",), "weak shower"),
    ],
)
def test_what_would_give_a_wrong_rate_is_refused(lhe, header, commands, message):
    path, _ = lhe(hard_events(HIGGS_TO_TAUS, 40), header=header)
    with pytest.raises(ValueError, match=message):
        shower(path, *commands)


@pytest.mark.parametrize(
    ("header", "commands", "limited"),
    [
        ("", (), False),
        ("file generated with POWHEG-BOX-V2", (), True),
        ("# HERWIG6 = parton_shower\n PYTHIA8 = parton_shower", (), True),
        ("PYTHIA8 = parton_shower", ("SpaceShower:pTmaxMatch = 2",), False),
    ],
)
def test_the_shower_of_an_nlo_file_stays_below_the_events_scale(lhe, header, commands, limited):
    events, picobarns = hard_events(("WeakSingleBoson:ffbar2W = on", *W_TO_E), 600)
    at_5_gev = [re.sub(r"\{\} \S+", "{} 5", event) for event in events[:200]]
    table = shower(lhe((at_5_gev, picobarns), header=header)[0], *commands)
    w_pt = np.hypot(table["l1_px"] + table["met_x"], table["l1_py"] + table["met_y"])
    assert ((w_pt > 25).mean() < 0.03) == limited


def test_the_error_of_an_enhanced_sample_includes_the_spread_of_its_weights():
    hard = ["PhaseSpace:pTHatMin = 200", "PartonLevel:ISR = off"]
    table = generate(Simulation("wbb", 500, jets=False, pythia=hard), jobs=1)
    [section] = summary(table).cross_sections
    # The weights alone give this error, and the count of the events can add at most 1/√N.
    least = table["weight"].std(ddof=0) * math.sqrt(len(table))
    assert least < section.error < math.hypot(least, 1.05 * section.total / math.sqrt(len(table)))
