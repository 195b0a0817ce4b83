"""What matters in Pythia's event records: the stable particles, their origin, and B hadrons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcsr.tables.lists import Mask, Rows, offsets_from
from observables.physics.collection import Collection
from observables.physics.kinematics import Floats
from observables.physics.particles import ELECTRON, MUON, PHOTON

B_QUARK, TAU = 5, 15


@dataclass(frozen=True)
class Record:
    """A batch of events. `pdgid`, `visible` and `prompt` have an entry per stable particle.

    A prompt particle is an electron, muon or photon of the hard process, or an electron or muon
    from the decay of one of its taus. Without hadronisation, b quarks stand for B hadrons.
    """

    particles: Collection
    pdgid: Rows
    visible: Mask
    prompt: Mask
    b_hadrons: Collection
    weights: Floats

    @staticmethod
    def from_batch(batch: Any, is_visible: Callable[[int], bool]) -> "Record":
        import awkward as ak

        def flat(field: Any) -> Any:
            return ak.to_numpy(ak.flatten(field))

        entries = batch["prt"]
        px, py, pz, e = (flat(entries["p"][name]) for name in ("px", "py", "pz", "e"))
        history = Collection(px, py, pz, e, offsets_from(ak.to_numpy(ak.num(entries))))
        pdgid, status = flat(entries["id"]), flat(entries["status"])
        mother = flat(entries["mother1"]) + history.offsets[history.owners]
        stable = status > 0
        species, of_species = np.unique(pdgid[stable], return_inverse=True)
        return Record(
            particles=history.select(stable),
            pdgid=pdgid[stable],
            visible=np.array([is_visible(int(one)) for one in species])[of_species],
            prompt=prompt(pdgid, status, mother)[stable],
            b_hadrons=history.select(last_with_bottom(pdgid, status, mother)),
            weights=ak.to_numpy(batch["info"]["weights"][:, 0]),
        )


def prompt(pdgid: Rows, status: Rows, mother: Rows) -> Mask:
    """Which entries are stable leptons or photons whose line goes back to the hard process."""
    found = np.zeros(len(pdgid), dtype=bool)
    origin = rows = np.flatnonzero((status > 0) & np.isin(abs(pdgid), (ELECTRON, MUON, PHOTON)))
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
