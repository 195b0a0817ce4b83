"""Sorting an event's final particles into leptons, photons and the input to jets."""

from dataclasses import dataclass

import numpy as np

from dcsr.tables.lists import Mask, Rows
from observables.physics.collection import Collection
from observables.physics.kinematics import Floats

ELECTRON, MUON, PHOTON = 11, 13, 22
# Neutrinos, the codes for dark matter, gravitons, sneutrinos, the lightest neutralino, gravitinos.
INVISIBLE = (
    *(12, 14, 16, 18, 51, 52, 53, 39, 5_000_039),
    *(1_000_012, 1_000_014, 1_000_016, 1_000_022, 1_000_039),
)
MAX_ETA = 5.0
MIN_LEPTON_PT = 5.0
MIN_PHOTON_PT = 10.0
DRESSING_RADIUS = 0.1
ISOLATION_RADIUS = 0.3
MAX_ISOLATION = 0.15
SAME_OBJECT_DISTANCE = 0.1


@dataclass(frozen=True)
class SortedParticles:
    """The visible particles, the isolated leptons and photons among them, and what goes to jets."""

    visible: Collection
    leptons: Collection
    photons: Collection
    jet_input: Collection
    # Which of all the particles those are.
    is_jet_input: Mask


def is_weak_b_hadron(codes: np.ndarray) -> np.ndarray:
    """Which PDG codes are B hadrons that decay weakly, and so end a b quark's cascade."""
    return np.isin(abs(codes), (511, 521, 531, 541, 5122, 5132, 5232, 5332))


def is_visible(particles: Collection, pdgid: Floats) -> Mask:
    """Which particles a detector could see."""
    return can_be_seen(particles.eta, pdgid)


def can_be_seen(eta: Floats, pdgid: Floats) -> Mask:
    return ~np.isin(abs(pdgid), INVISIBLE) & (abs(eta) < MAX_ETA)


def sort_particles(
    particles: Collection, pdgid: Floats, identified: Collection | None
) -> SortedParticles:
    """Find the isolated electrons and muons, dressed with nearby photons, and isolated photons.

    These stay out of the jets, unless the `identified` leptons and photons are known already.
    """
    seen = is_visible(particles, pdgid)
    visible, kind = particles.select(seen), abs(pdgid[seen])

    is_lepton = np.isin(kind, (ELECTRON, MUON)) & (visible.pt > MIN_LEPTON_PT)
    leptons, part_of = dress(visible, is_lepton, kind == PHOTON, DRESSING_RADIUS)
    others = visible.select(part_of < 0)
    lepton_alone = pt_around(leptons, others, ISOLATION_RADIUS) < MAX_ISOLATION * leptons.pt

    is_photon = (kind == PHOTON) & (part_of < 0) & (visible.pt > MIN_PHOTON_PT)
    photons = visible.select(is_photon)
    # The cone around a photon holds the photon itself.
    photon_alone = pt_around(photons, others, ISOLATION_RADIUS) < (1 + MAX_ISOLATION) * photons.pt

    lepton_taken, photon_taken = lepton_alone, photon_alone
    if identified is not None:
        lepton_taken = leptons.nearest_to(identified, SAME_OBJECT_DISTANCE)
        photon_taken = photons.nearest_to(identified, SAME_OBJECT_DISTANCE)
    taken = np.append(lepton_taken, False)[part_of]
    taken[is_photon] = photon_taken
    in_jets = seen.copy()
    in_jets[seen] = ~taken
    isolated = leptons.select(lepton_alone), photons.select(photon_alone)
    return SortedParticles(visible, *isolated, visible.select(~taken), in_jets)


def dress(
    particles: Collection, is_lepton: Mask, is_radiation: Mask, radius: float
) -> tuple[Collection, Rows]:
    """The leptons, each with the radiation that is nearest to it within the radius.

    Also, for each particle, the row of the dressed lepton that it is a part of, or −1.
    """
    bare = particles.select(is_lepton)
    part_of = np.full(len(particles), -1)
    if radius:
        part_of[is_radiation] = particles.select(is_radiation).nearest_rows(bare, radius)
    rows = np.flatnonzero(part_of >= 0)
    px, py, pz, e = (
        own + np.bincount(part_of[rows], extra[rows], len(bare))
        for own, extra in zip(bare.components, particles.components, strict=True)
    )
    part_of[is_lepton] = np.arange(len(bare))
    return Collection(px, py, pz, e, bare.offsets), part_of


def pt_around(centres: Collection, particles: Collection, radius: float) -> Floats:
    """The p_T of the particles within this ΔR of each centre."""
    centre, near, _ = centres.pairs_within(particles, radius)
    return np.bincount(centre, particles.pt[near], len(centres)).astype(float)
