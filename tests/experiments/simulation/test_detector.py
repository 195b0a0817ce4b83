"""The detector, on hand-made events whose right answer is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.simulation import DETECTORS, Detector
from experiments.simulation.reconstruction import reconstruct
from experiments.simulation.record import Record, last_with_bottom, prompt
from observables.library.jet_choice import JetChoice
from observables.physics.collection import Collection
from observables.physics.coordinates import four_momentum

LHC, VH = DETECTORS["lhc"], DETECTORS["vh"]
COPIES = 10_000


def repeated(rows, copies):
    pt, eta, phi = np.tile(np.reshape(rows, (-1, 3)).astype(float), (copies, 1)).T
    momenta = four_momentum({"pt": pt, "eta": eta, "phi": phi})
    return Collection(*momenta.components, np.arange(copies + 1) * len(rows))


def observe(detector, hard=(), soft=(), b_hadrons=(), copies=1, jets=False):
    """Copies of one event, whose particles are (pdgid, pt, eta, phi)."""
    if jets:
        pytest.importorskip("fastjet")
    particles = [*hard, *soft]
    pdgid = np.tile([one[0] for one in particles], copies)
    record = Record(
        particles=repeated([one[1:] for one in particles], copies),
        pdgid=pdgid,
        visible=abs(pdgid) != 12,
        prompt=np.tile(np.arange(len(particles)) < len(hard), copies),
        b_hadrons=repeated(b_hadrons, copies),
        weights=np.ones(copies),
        charge=np.zeros_like(pdgid),
        hard=None,
        taus=None,
    )
    return reconstruct(record, detector, jets, np.random.default_rng(0))


@pytest.mark.parametrize(
    ("pdgid", "efficiency", "resolution"),
    [
        (11, 0.90, np.hypot(0.10 / np.sqrt(100 * np.cosh(1)), 0.007)),
        (-13, 0.95, np.hypot(0.01, 0.015)),
        (22, 0.90, np.hypot(0.10 / np.sqrt(100 * np.cosh(1)), 0.007)),
    ],
)
def test_efficiency_and_resolution(pdgid, efficiency, resolution):
    found = observe(LHC, [(pdgid, 100, 1, 0)], copies=COPIES).prompt
    assert len(found) / COPIES == pytest.approx(efficiency, abs=0.01)
    assert found.pt.mean() == pytest.approx(100, rel=1e-3)
    assert found.pt.std() / 100 == pytest.approx(resolution, rel=0.03)


def test_acceptance_differs_for_electrons_and_muons():
    found = observe(VH, [(11, 15, 0, 0), (13, 15, 0, 1), (-11, 25, 0, 2), (-13, 50, 2.6, 3)])
    assert list(found.pdgid) == [13, -11]


def test_a_lepton_is_dressed_and_must_be_isolated():
    detector = replace(VH, isolation_radius=0.3)
    hard = [(11, 40, 0, 0), (13, 40, 0, 2)]
    found = observe(detector, hard, [(22, 10, 0, 0.05), (211, 10, 0.2, 2)])
    assert list(found.pdgid) == [11]
    assert found.prompt.e == pytest.approx([50])


def test_missing_momentum_is_what_escapes():
    soft = [(12, 30, 0, 0), (211, 7, 5.5, 0), (211, 100, 0, 0)]
    found = observe(VH, [(13, 11, 3, np.pi / 2), (11, 13, 3, np.pi / 2)], soft)
    assert (found.met_x[0], found.met_y[0]) == pytest.approx((37, 11))


def test_mismeasured_jets_and_noise_make_missing_momentum():
    found = observe(LHC, soft=[(211, 100, 0, 0)], copies=COPIES, jets=True)
    assert found.jets.pt.std() == pytest.approx(np.hypot(8, 5), rel=0.03)
    assert (found.met_x + found.jets.px).mean() == pytest.approx(100, abs=0.2)
    assert (found.met_x + found.jets.px).std() == pytest.approx(5, rel=0.03)
    assert found.met_y.std() == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize(("pt", "efficiency"), [(30, 0.602), (100, 0.728), (500, 0.494)])
def test_b_tags_follow_the_curve(pt, efficiency):
    detector = replace(LHC, jet_stochastic=0, jet_constant=0, mistag_efficiency=0.05)
    soft = [(211, pt, 0, 0), (211, 29, 0, 2), (211, 28, 3, 0)]
    found = observe(detector, [], soft, [(20, 0.1, 0), (20, 3, 0)], COPIES, jets=True)
    rates = found.tagged.reshape(COPIES, 3).mean(axis=0)
    assert rates == pytest.approx([efficiency, 0.05, 0], abs=0.015)


particle = st.tuples(st.floats(1, 200), st.floats(-2, 2), st.floats(-3, 3))


@given(particle, st.lists(particle, min_size=1, max_size=8))
def test_a_perfect_detector_counts_each_particle_once(lepton, photons):
    detector = replace(VH, jet_pt=0, electron_pt=0)
    found = observe(detector, [(11, *lepton)], [(22, *one) for one in photons], jets=True)
    energy = sum(pt * np.cosh(eta) for pt, eta, _ in [lepton, *photons])
    assert found.prompt.e.sum() + found.jets.e.sum() == pytest.approx(energy)


def test_prompt_particles_lead_back_to_the_hard_process():
    pdgid, status, mother, expected = np.array(
        [
            (24, -22, 0, False),
            (-11, -23, 0, False),
            (-11, 51, 1, True),
            (22, 51, 1, False),
            (15, -23, 0, False),
            (13, 91, 4, True),
            (22, 91, 4, False),
            (511, -83, 0, False),
            (13, 91, 7, False),
            (22, 23, 0, True),
        ]
    ).T
    assert list(prompt(pdgid, status, mother)) == list(expected)


def test_only_the_last_hadron_of_a_decay_chain_holds_the_b():
    pdgid = np.array([5, 513, 511, 421, 553, 5101, 5222, 5122, -5])
    status = np.array([-71, -83, -91, 91, -83, -71, -83, -91, 62])
    mother = np.array([0, 0, 1, 2, 0, 0, 0, 6, 0])
    assert list(pdgid[last_with_bottom(pdgid, status, mother)]) == [511, 5122, -5]


@pytest.mark.parametrize("radius", [0.4, 0.45, 1, 1.2])
def test_the_catalogue_reads_the_jet_definition(radius):
    definition = Detector(jet_algorithm="ca", jet_radius=radius).jet_definition
    assert JetChoice.parse(definition) == JetChoice("ca", radius)


def test_a_photon_from_an_undressed_lepton_is_no_jet():
    radiated = [(22, 30, 0, 0.01), (22, 25, 0, 2)]
    found = observe(DETECTORS["none"], [(11, 40, 0, 0)], radiated, jets=True)
    assert found.prompt.e == pytest.approx([40])
    assert found.jets.e == pytest.approx([25])
    assert (found.met_x, found.met_y) == (0, 0)
