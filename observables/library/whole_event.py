"""Named energy sums and event shapes: Gallicchio et al., sections 3.8 and 3.9.

A name is VARIABLE_SET[_cm], such as `centrality_llbb` or `aplanarity_objects_cm`.
"""

from collections.abc import Iterator

import numpy as np

from observables.library.menu import SOURCE, Property
from observables.library.observable import Observable
from observables.library.reconstruction import SYSTEMS, momentum, particles, reconstructed
from observables.library.view import View, shared
from observables.physics.collection import Collection
from observables.physics.event_shapes import fox_wolfram, tensor_eigenvalues
from observables.physics.kinematics import Floats, ratio

# The tag of each set in a label, and what it holds.
SETS = {
    "llbb": ("prim", "the two leptons and two b jets"),
    "lnubb": ("prim", "the lepton, neutrino and two b jets"),
    "objects": ("obj", "all jets, leptons and photons"),
    "particles": ("part", "all visible particles"),
}
SUMS = {
    "shat": Property("GeV", r"\sqrt{\hat{s}}^{\,#}", "invariant mass", lambda c: c.total.m),
    "hz": Property(
        "", "H_z^{#}", "velocity along the beam", lambda c: ratio(c.total.pz, c.total.e)
    ),
    "evis": Property("GeV", r"E_\mathrm{vis}^{#}", "total energy", lambda c: c.total.e),
    "ht": Property("GeV", "H_T^{#}", "scalar sum of E_T", lambda c: c.sum_or_missing(c.et)),
    "sumpt": Property(
        "GeV", r"\Sigma p_T^{#}", "scalar sum of pT", lambda c: c.sum_or_missing(c.pt)
    ),
    "centrality": Property("", "C^{#}", "ΣpT / E_vis", lambda c: ratio(c.sum(c.pt), c.total.e)),
    **{
        f"fw{order}": Property(
            "",
            f"H_{order}^{{#}}",
            f"Fox–Wolfram moment {order}",
            lambda c, order=order: fox_wolfram(c, order),
        )
        for order in range(5)
    },
}
OF_SPHERICITY = {
    "sphericity": Property("", "S^{#}", "sphericity", lambda v: 1.5 * (v[1] + v[2])),
    "aplanarity": Property("", "A^{#}", "aplanarity", lambda v: 1.5 * v[2]),
    "yshape": Property("", "Y^{#}", "Y shape", lambda v: np.sqrt(3) / 2 * (v[1] - v[2])),
}
OF_SPHEROCITY = {
    "spherocity": Property("", "S_o^{#}", "spherocity", OF_SPHERICITY["sphericity"].function),
    "aplanority": Property("", "A_o^{#}", "aplanority", OF_SPHERICITY["aplanarity"].function),
    "dshape": Property("", "D^{#}", "D shape", lambda v: 27 * v.prod(axis=0)),
}
# In the set's own rest frame these are zero, or repeat its mass.
_LAB_ONLY = {"shat", "hz", "evis", "fw1"}


def observables(members: str) -> Iterator[Observable]:
    """Every variable of one set, in the laboratory and in the set's rest frame."""
    for at_rest in (False, True):
        for key in SUMS | OF_SPHERICITY | OF_SPHEROCITY:
            if not (at_rest and key in _LAB_ONLY):
                yield _observable(key, members, at_rest)


def _observable(key: str, members: str, at_rest: bool) -> Observable:
    chosen = (SUMS | OF_SPHERICITY | OF_SPHEROCITY)[key]

    def function(view: View) -> Floats:
        if key in SUMS:
            return chosen.function(_momenta(view, members, at_rest))
        return chosen.function(_eigenvalues(view, members, at_rest, key in OF_SPHEROCITY))

    tag, holds = SETS[members]
    return Observable(
        f"{key}_{members}{'_cm' if at_rest else ''}",
        chosen.unit,
        chosen.label.replace("#", rf"\mathrm{{{tag}{',CM' if at_rest else ''}}}"),
        f"{SOURCE}, §3.8–3.9",
        f"{chosen.description} of {holds}{' in their rest frame' if at_rest else ''}",
        function,
    )


@shared
def _momenta(view: View, members: str, at_rest: bool) -> Collection:
    if at_rest:
        lab = _momenta(view, members, False)
        return Collection(*lab.in_rest_frame_of(lab.total.take(lab.owners)).components, lab.offsets)
    if members == "particles":
        return particles(view).visible
    if members == "objects":
        return reconstructed(view)
    primary = (name for system in SYSTEMS[members] for name in SYSTEMS[system])
    return Collection.of(*(momentum(view, name) for name in primary))


@shared
def _eigenvalues(view: View, members: str, at_rest: bool, linear: bool) -> Floats:
    return tensor_eigenvalues(_momenta(view, members, at_rest), linear=linear)
