"""What matters in Pythia's event records: the stable particles, their origin, and B hadrons."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dcsr.tables.lists import Mask, Rows, offsets_from
from observables.physics.collection import Collection
from observables.physics.kinematics import Floats
from observables.physics.particles import ELECTRON, MUON, PHOTON

B_QUARK, TAU, K_SHORT = 5, 15, 310
# Pythia's status codes for the products of a tau's or a hadron's decay.
DECAY_PRODUCTS = range(91, 98)
# Pythia lists the whole event, the two beams and the two incoming partons before the outgoing ones.
OUTGOING_ROWS = (5, 6)


class Outgoing(NamedTuple):
    """The two particles that leave a 2 → 2 hard process, before any radiation."""

    momenta: Collection
    pdgid: Rows


class TauDecays(NamedTuple):
    """The taus of the hard process that decay to hadrons.

    `of_particle` has, for each stable particle, the row of the tau that it comes from, or −1.
    """

    event: Rows
    charge: Rows
    prongs: Rows
    of_particle: Rows


@dataclass(frozen=True)
class Record:
    """A batch of events. `pdgid`, `charge`, `visible` and `prompt` describe the stable particles.

    A prompt particle is an electron, muon or photon of the hard process, or an electron or muon
    from the decay of one of its taus. Without hadronisation, b quarks stand for B hadrons.
    """

    particles: Collection
    pdgid: Rows
    visible: Mask
    prompt: Mask
    b_hadrons: Collection
    weights: Floats
    charge: Rows
    hard: Outgoing
    taus: TauDecays

    @staticmethod
    def from_batch(batch: Any, particle_data: Any) -> "Record":
        import awkward as ak

        def flat(field: Any) -> Any:
            return ak.to_numpy(ak.flatten(field))

        entries = batch["prt"]
        px, py, pz, e = (flat(entries["p"][name]) for name in ("px", "py", "pz", "e"))
        history = Collection(px, py, pz, e, offsets_from(ak.to_numpy(ak.num(entries))))
        pdgid, status = flat(entries["id"]), flat(entries["status"])
        first_row = history.offsets[history.owners]
        mother = flat(entries["mother1"]) + first_row
        stable = status > 0
        species, of_species = np.unique(pdgid[stable], return_inverse=True)
        visible = np.array([particle_data.isVisible(int(one)) for one in species])
        charge = np.array([round(particle_data.charge(int(one))) for one in species])[of_species]
        is_outgoing = np.isin(np.arange(len(pdgid)) - first_row, OUTGOING_ROWS)
        return Record(
            particles=history.select(stable),
            pdgid=pdgid[stable],
            visible=visible[of_species],
            prompt=prompt(pdgid, status, mother)[stable],
            b_hadrons=history.select(last_with_bottom(pdgid, status, mother)),
            weights=ak.to_numpy(batch["info"]["weights"][:, 0]),
            charge=charge,
            hard=Outgoing(history.select(is_outgoing), pdgid[is_outgoing]),
            taus=hadronic_taus(pdgid, status, mother, history.owners, charge),
        )


def prompt(pdgid: Rows, status: Rows, mother: Rows) -> Mask:
    """Which entries are stable leptons or photons whose line goes back to the hard process."""
    is_candidate = (status > 0) & np.isin(abs(pdgid), (ELECTRON, MUON, PHOTON))
    return _from_hard_process(is_candidate, pdgid, status, mother)


def hadronic_taus(pdgid: Rows, status: Rows, mother: Rows, event: Rows, charge: Rows) -> TauDecays:
    """Find the hadronic decays of the hard process's taus. `charge` is that of the stable entries.

    As in the Review of Particle Physics, the tracks of a K_S or a Dalitz pair are not prongs.
    """
    code, is_product = abs(pdgid), np.isin(abs(status), DECAY_PRODUCTS)
    is_hadronic = np.zeros(len(pdgid), dtype=bool)
    is_hadronic[mother[is_product & (code[mother] == TAU)]] = True
    is_hadronic[mother[is_product & np.isin(code, (ELECTRON, MUON))]] = False
    taus = np.flatnonzero(_from_hard_process(is_hadronic, pdgid, status, mother))
    number = np.full(len(pdgid), -1)
    number[taus] = np.arange(len(taus))

    origin = np.flatnonzero(status > 0)
    of_particle, is_prong = np.full(len(origin), -1), (charge != 0) & (code[origin] != ELECTRON)
    rows = np.arange(len(origin))
    while len(taus) and len(rows):
        onward = is_product[origin] & (of_particle[rows] < 0)
        rows, origin = rows[onward], mother[origin[onward]]
        of_particle[rows] = number[origin]
        is_prong[rows] &= code[origin] != K_SHORT
    prongs = np.bincount(of_particle[is_prong & (of_particle >= 0)], minlength=len(taus))
    return TauDecays(event[taus], -np.sign(pdgid[taus]), prongs, of_particle)


def _from_hard_process(among: Mask, pdgid: Rows, status: Rows, mother: Rows) -> Mask:
    """Which of some entries go back to the hard process through copies of themselves, or a tau."""
    found = np.zeros(len(pdgid), dtype=bool)
    origin = rows = np.flatnonzero(among)
    while len(rows):
        hard = abs(status[origin]) // 10 == 2
        found[rows[hard]] = True
        parent = pdgid[mother[origin]]
        from_tau = (abs(parent) == TAU) & (pdgid[origin] != PHOTON)
        onward = ~hard & ((parent == pdgid[origin]) | from_tau)
        rows, origin = rows[onward], mother[origin[onward]]
    return found


def last_with_bottom(pdgid: Rows, status: Rows, mother: Rows) -> Mask:
    """Which entries are weakly decaying B hadrons, or b quarks left unhadronised."""
    code = abs(pdgid)
    baryon, meson, partner = code // 1000 % 10, code // 100 % 10, code // 10 % 10
    # A zero in the tens marks a diquark, and bottomonium has no open bottom.
    hadron = (partner > 0) & (partner != B_QUARK) & (np.where(baryon, baryon, meson) == B_QUARK)
    last = hadron.copy()
    last[mother[hadron]] = False
    return last | ((code == B_QUARK) & (status > 0))
