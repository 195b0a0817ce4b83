"""Generated particles through the detector: leptons, photons, taus, jets and missing momentum."""

from dataclasses import dataclass

import numpy as np

from dcsr.tables.lists import Mask, Rows, offsets_from
from experiments.simulation.detector import Detector
from experiments.simulation.record import Record
from observables.jets import Jets, b_tagged, cluster
from observables.physics.collection import Collection
from observables.physics.kinematics import Floats, Momentum
from observables.physics.particles import DRESSING_RADIUS, ELECTRON, MUON, PHOTON, dress, pt_around

# A softer B hadron does not fly far enough to tag a jet.
B_HADRON_PT = 5.0
# Jets are found down to this fraction of the threshold, since smearing can lift them over it.
JET_MARGIN = 0.5


@dataclass(frozen=True)
class Taus:
    """The identified hadronic taus. `is_used` flags their products among the stable particles."""

    true: Collection
    measured: Collection
    charge: Rows
    prongs: Rows
    is_used: Mask


@dataclass(frozen=True)
class Objects:
    """What the detector reports for a batch. `pdgid` goes with `prompt`, `tagged` with `jets`."""

    prompt: Collection
    pdgid: Rows
    jets: Collection
    tagged: Mask
    met_x: Floats
    met_y: Floats
    taus: Taus | None


def reconstruct(
    record: Record,
    detector: Detector,
    with_jets: bool,
    rng: np.random.Generator,
    with_taus: bool = False,
) -> Objects:
    particles, species = record.particles, abs(record.pdgid)
    seen = record.visible & ~(abs(particles.eta) > detector.calorimeter_eta)
    candidates, part_of = _dressed(record, detector.dressing_radius)
    kind = species[record.prompt]

    others = particles.select(seen & (part_of < 0))
    resolution = np.where(
        kind == MUON, detector.muon_resolution(candidates.pt), detector.em_resolution(candidates.e)
    )
    measured = _smeared(candidates, resolution, rng)
    identified = _identified(measured, kind, detector, rng) & _isolated(
        candidates, others, detector
    )

    # An unidentified electron or photon still deposits its energy; a muon escapes.
    used = np.append(identified, False)[part_of]
    taus = _taus(record, seen & (part_of < 0), detector, rng) if with_taus else None
    if taus:
        used |= taus.is_used
    escaped = ~used & (~seen | (record.prompt & (species == MUON)))
    deposits = particles.select(~used & ~escaped)

    clustered = ~used & ~escaped & with_jets
    if with_jets and detector.dressing_radius < DRESSING_RADIUS:
        # A hard photon from an undressed lepton would otherwise pass for a jet.
        clustered &= ~np.append(identified, False)[_dressed(record, DRESSING_RADIUS)[1]]
    true_jets = cluster(
        particles.select(clustered),
        detector.jet_algorithm,
        detector.jet_radius,
        JET_MARGIN * detector.jet_pt,
    )
    jets = _smeared(true_jets, detector.jet_resolution(true_jets.pt), rng)
    tagged = _tags(true_jets, jets, record.b_hadrons, detector, rng)
    accepted = (jets.pt > detector.jet_pt) & (abs(jets.eta) < detector.jet_eta)

    missing = (
        _transverse_sum(particles, escaped)
        + _transverse_sum(candidates, identified)
        - _transverse_sum(measured, identified)
        + _transverse_sum(true_jets)
        - _transverse_sum(jets)
    )
    if taus:
        missing += _transverse_sum(taus.true) - _transverse_sum(taus.measured)
    soft_pt = np.maximum(deposits.sum(deposits.pt) - true_jets.sum(true_jets.pt), 0)
    met_x, met_y = rng.normal(missing, detector.met_resolution(soft_pt))
    return Objects(
        measured.select(identified),
        record.pdgid[record.prompt][identified],
        jets.select(accepted),
        tagged[accepted],
        met_x,
        met_y,
        taus,
    )


def _taus(record: Record, seen: Mask, detector: Detector, rng: np.random.Generator) -> Taus:
    """The sum of each hadronic tau's `seen` products, if the detector identifies it."""
    particles, decays = record.particles, record.taus
    is_product = seen & (decays.of_particle >= 0)
    # A tau with no product in sight has no momentum to measure.
    rows, owner = np.unique(decays.of_particle[is_product], return_inverse=True)
    px, py, pz, e = (
        np.bincount(owner, it[is_product]).astype(float) for it in particles.components
    )
    counts = np.bincount(decays.event[rows], minlength=len(particles.counts))
    true = Collection(px, py, pz, e, offsets_from(counts))
    measured = _smeared(true, detector.tau_resolution(true.pt), rng)
    efficiency = np.where(
        decays.prongs[rows] == 1, detector.tau_efficiency, detector.tau_three_prong_efficiency
    )
    found = (rng.random(len(rows)) < efficiency) & (measured.pt > detector.tau_pt)
    found &= abs(measured.eta) < detector.tau_eta
    found &= _isolated(true, particles.select(seen & ~is_product), detector)
    is_used = np.isin(decays.of_particle, rows[found]) & is_product
    charge, prongs = decays.charge[rows[found]], decays.prongs[rows[found]]
    return Taus(true.select(found), measured.select(found), charge, prongs, is_used)


def _dressed(record: Record, radius: float) -> tuple[Collection, Rows]:
    """The prompt particles with nearby photons added to the leptons.

    Also, for each particle, the row of the prompt one that it is a part of, or −1.
    """
    is_photon = record.pdgid == PHOTON
    leptons, of_lepton = dress(
        record.particles, record.prompt & ~is_photon, is_photon & ~record.prompt, radius
    )
    candidates = record.particles.select(record.prompt)
    lepton_rows = np.flatnonzero(~is_photon[record.prompt])
    for part, dressed in zip(candidates.components, leptons.components, strict=True):
        part[lepton_rows] = dressed
    part_of = np.append(lepton_rows, -1)[of_lepton]
    part_of[record.prompt] = np.arange(len(candidates))
    return candidates, part_of


def _identified(
    measured: Momentum, kind: Rows, detector: Detector, rng: np.random.Generator
) -> Mask:
    def by_kind(electron: float, muon: float, photon: float) -> Floats:
        return np.select([kind == ELECTRON, kind == MUON], [electron, muon], photon)

    least_pt = by_kind(detector.electron_pt, detector.muon_pt, detector.photon_pt)
    most_eta = by_kind(detector.lepton_eta, detector.lepton_eta, detector.photon_eta)
    efficiency = by_kind(
        detector.electron_efficiency, detector.muon_efficiency, detector.photon_efficiency
    )
    found = rng.random(len(kind)) < efficiency
    return found & (measured.pt > least_pt) & (abs(measured.eta) < most_eta)


def _isolated(candidates: Collection, others: Collection, detector: Detector) -> Mask:
    if not detector.isolation_radius:
        return np.ones(len(candidates), dtype=bool)
    around = pt_around(candidates, others, detector.isolation_radius)
    return around <= detector.isolation_fraction * candidates.pt


def _tags(
    true_jets: Jets,
    measured: Momentum,
    b_hadrons: Collection,
    detector: Detector,
    rng: np.random.Generator,
) -> Mask:
    has_b = b_tagged(true_jets, b_hadrons.select(b_hadrons.pt > B_HADRON_PT))
    chance = np.where(has_b, detector.b_tag_efficiency(measured.pt), detector.mistag_efficiency)
    return (rng.random(len(chance)) < chance) & (abs(measured.eta) < detector.b_eta)


def _smeared(objects: Collection, resolution: Floats, rng: np.random.Generator) -> Collection:
    """The momenta times a log-normal factor of mean 1, since a normal one could be negative."""
    width = np.sqrt(np.log1p(resolution**2))
    scale = rng.lognormal(-(width**2) / 2, width)
    px, py, pz, e = (scale * part for part in objects.components)
    return Collection(px, py, pz, e, objects.offsets)


def _transverse_sum(objects: Collection, among: Mask | bool = True) -> Floats:
    return np.array([objects.sum(objects.px * among), objects.sum(objects.py * among)])
