"""Named mass variables for H → WW → ℓνℓν and W → ℓν."""

from collections.abc import Iterator

from observables.library.observable import Observable
from observables.library.reconstruction import momentum, transverse
from observables.library.view import View
from observables.physics import masses
from observables.physics.kinematics import Floats, Momentum

SOURCE = "Choi, arXiv:1006.4998"


def observables() -> Iterator[Observable]:
    yield Observable(
        "s_mass",
        "GeV",
        r"S_\mathrm{mass}",
        SOURCE,
        "Higgs mass variable found by symbolic regression",
        lambda view: masses.s_mass(*_in_plane(view, "l1", "l2", "met")),
    )
    yield Observable(
        "s_mass_2p1p2",
        "GeV",
        r"S_\mathrm{mass}^{(2)}",
        SOURCE,
        "S_mass with 2 pT1 pT2 for pT1 pT2: nearer the Higgs mass, but wider",
        lambda view: masses.s_mass(*_in_plane(view, "l1", "l2", "met"), pt_product=2.0),
    )
    yield Observable(
        "mt_true",
        "GeV",
        r"m_T^\mathrm{true}",
        "Barr, Gripaios and Lester, arXiv:0902.4864",
        "transverse mass with a massless neutrino pair, as ATLAS uses",
        lambda view: _dilepton_transverse_mass(view, neutrino_share=0.0),
    )
    yield Observable(
        "mt_approx",
        "GeV",
        r"m_T^\mathrm{approx}",
        "Barr, Gripaios and Lester, arXiv:0902.4864",
        "transverse mass with a neutrino pair as heavy as the lepton pair",
        lambda view: _dilepton_transverse_mass(view, neutrino_share=1.0),
    )
    yield Observable(
        "mt_cms",
        "GeV",
        r"m_T^\mathrm{CMS}",
        "the H → WW searches of CMS",
        "√(2 pT(ll) met (1 − cos Δφ))",
        lambda view: _massless_transverse_mass(view, "ll"),
    )
    yield Observable(
        "mt2",
        "GeV",
        "M_{T2}",
        "Lester and Summers, arXiv:hep-ph/9906349",
        "M_T2 of the two leptons, with massless neutrinos",
        lambda view: masses.mt2(*_leptons_and_met(view)),
    )
    yield Observable(
        "maos",
        "GeV",
        r"m_H^\mathrm{MAOS}",
        "Choi, Choi, Lee and Park, arXiv:0908.0079",
        "invariant mass with the neutrinos from the M_T2 minimum",
        lambda view: masses.maos(*_leptons_and_met(view)),
    )
    yield Observable(
        "mt_w",
        "GeV",
        "m_T^W",
        SOURCE,
        "√(2 pT(l1) met (1 − cos Δφ)), the transverse mass of W → ℓν",
        lambda view: _massless_transverse_mass(view, "l1"),
    )


def _in_plane(view: View, a: str, b: str, c: str) -> tuple[Momentum, Momentum, Momentum]:
    return transverse(view, a), transverse(view, b), transverse(view, c)


def _leptons_and_met(view: View) -> tuple[Momentum, Momentum, Momentum]:
    return momentum(view, "l1"), momentum(view, "l2"), transverse(view, "met")


def _dilepton_transverse_mass(view: View, neutrino_share: float) -> Floats:
    pair = momentum(view, "ll")
    return masses.transverse_mass(pair, transverse(view, "met"), pair.m, neutrino_share * pair.m)


def _massless_transverse_mass(view: View, name: str) -> Floats:
    return masses.transverse_mass(transverse(view, name), transverse(view, "met"), 0.0, 0.0)
