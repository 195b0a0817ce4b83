"""Named inputs and vetoes for vector-boson fusion. The tagging jets are j1 and j2."""

from collections.abc import Callable, Iterator

import numpy as np

from dcsr.tables.lists import Mask
from observables.library.observable import Observable
from observables.library.radiation import SHAPES, profile
from observables.library.reconstruction import all_jets, momentum, other_jets, total, transverse
from observables.library.view import View
from observables.physics.kinematics import (
    Floats,
    Momentum,
    delta_phi,
    delta_r,
    ratio,
    transverse_cross,
)

SOURCE = "Chan et al., arXiv:1706.02864"
VETO_JET_PT = 20.0
TAGGING_JETS = ("j1", "j2")


def pt_sum(view: View) -> Floats:
    """length of the summed pT vectors of the leptons, met and all jets"""
    rest, jets = transverse(view, "ll") + transverse(view, "met"), all_jets(view, "j")
    return np.hypot(rest.px + jets.sum(jets.px), rest.py + jets.sum(jets.py))


def sum_m_lj(view: View) -> Floats:
    """sum of the four masses of a lepton with a tagging jet"""
    return np.sum(
        [total(view, (one, jet)).m for one in ("l1", "l2") for jet in TAGGING_JETS], axis=0
    )


def sum_c_l(view: View) -> Floats:
    """sum of the leptons' centralities, each 0 midway between the jets and 1 at a jet"""
    gap = abs(momentum(view, "j1").eta - momentum(view, "j2").eta)
    return ratio(_off_centre(view, "l1") + _off_centre(view, "l2"), gap / 2)


def ptt(view: View) -> Floats:
    """diphoton pT across the thrust axis"""
    a, b = transverse(view, "a1"), transverse(view, "a2")
    return ratio(abs(transverse_cross(a + b, a - b)), (a - b).pt)


def dr_aj_min(view: View) -> Floats:
    """least ΔR between a photon and a tagging jet"""
    photons, jets = ([momentum(view, name) for name in two] for two in (("a1", "a2"), TAGGING_JETS))
    return np.min([delta_r(photon, jet) for photon in photons for jet in jets], axis=0)


def eta_star(view: View) -> Floats:
    """|η(γγ) − (η(j1) + η(j2)) / 2|"""
    return _off_centre(view, "aa")


def phi_star(view: View) -> Floats:
    """azimuthal angle between the diphoton and the dijet"""
    return abs(delta_phi(transverse(view, "aa"), transverse(view, "jj")))


def sum_girth(view: View) -> Floats:
    """girth summed over the tagging jets"""
    return _summed_shape(view, "girth")


def psi_c(view: View) -> Floats:
    """share of pT at r < 0.1, averaged over the tagging jets"""
    return _summed_shape(view, "psi_c") / 2


def psi_s(view: View) -> Floats:
    """share of pT at 0.1 < r < 0.2, averaged over the tagging jets"""
    return _summed_shape(view, "psi_s") / 2


def olv(view: View) -> Floats:
    """outside-lepton veto: 1 if both leptons lie between the tagging jets in rapidity, else 0"""
    first, second = momentum(view, "l1"), momentum(view, "l2")
    passed = _in_gap(view, first.y) & _in_gap(view, second.y)
    return _veto_value(view, passed, first, second)


def cjv(view: View) -> Floats:
    """central-jet veto: 1 if no other jet above 20 GeV lies between the tagging jets, else 0"""
    others = other_jets(view, "j")
    central = _in_gap(view, others.y, others.owners) & (others.pt > VETO_JET_PT)
    return _veto_value(view, others.sum(central) == 0)


_UNITS_AND_LABELS: dict[Callable[[View], Floats], tuple[str, str]] = {
    pt_sum: ("GeV", r"p_T^\mathrm{sum}"),
    sum_m_lj: ("GeV", r"\Sigma m_{\ell j}"),
    sum_c_l: ("", r"\Sigma C_\ell"),
    ptt: ("GeV", "p_{Tt}"),
    dr_aj_min: ("", r"\Delta R_{\gamma j}^\mathrm{min}"),
    eta_star: ("", r"|\eta^*|"),
    phi_star: ("rad", r"\phi^*"),
    sum_girth: ("", r"\Sigma g_j"),
    psi_c: ("", r"\Psi_c"),
    psi_s: ("", r"\Psi_s"),
    olv: ("", r"\mathrm{OLV}"),
    cjv: ("", r"\mathrm{CJV}"),
}


def observables() -> Iterator[Observable]:
    """Each function above under its own name, with its docstring as the description."""
    for function, (unit, label) in _UNITS_AND_LABELS.items():
        yield Observable(function.__name__, unit, label, SOURCE, function.__doc__ or "", function)


def _off_centre(view: View, name: str) -> Floats:
    centre = (momentum(view, "j1").eta + momentum(view, "j2").eta) / 2
    return abs(momentum(view, name).eta - centre)


def _summed_shape(view: View, key: str) -> Floats:
    return np.add(*(SHAPES[key].function(profile(view, jet)) for jet in TAGGING_JETS))


def _in_gap(view: View, y: Floats, events: np.ndarray | slice = slice(None)) -> Mask:
    return (y - momentum(view, "j1").y[events]) * (y - momentum(view, "j2").y[events]) < 0


def _veto_value(view: View, passed: Mask, *needed: Momentum) -> Floats:
    """1 or 0, and NaN without the tagging jets or another needed object."""
    objects = [*needed, *(momentum(view, jet) for jet in TAGGING_JETS)]
    return np.where(np.isnan([one.y for one in objects]).any(axis=0), np.nan, passed)
