"""Mass variables for decays with neutrinos. `met` is the missing transverse momentum."""

import numpy as np

from dcsr.tables.operators import wrap
from observables.physics.kinematics import (
    Floats,
    Momentum,
    direction,
    ratio,
    root,
    transverse_cross,
    transverse_dot,
)

W_MASS = 80.4
ELECTRON_MASS = 0.511e-3


def s_mass(l1: Momentum, l2: Momentum, met: Momentum, pt_product: float = 1.0) -> Floats:
    """The Higgs mass variable of Choi, arXiv:1006.4998. Its variant has `pt_product` = 2."""
    bracket = (
        pt_product * l1.pt * l2.pt
        + met.pt * (l1.pt + l2.pt)
        - transverse_dot(met, l1 + l2)
        - 2 * transverse_dot(l1, l2)
    )
    return root(2 * l1.pt**2 + 2 * l2.pt**2 + 3 * bracket)


def transverse_mass(
    visible: Momentum, met: Momentum, m_visible: Floats | float, m_invisible: Floats | float
) -> Floats:
    """√((E_T + E_T^miss)² − |p_T + p_T^miss|²), with the masses that each E_T is to include."""
    energies = np.sqrt((visible.pt**2 + m_visible**2) * (met.pt**2 + m_invisible**2))
    return root(m_visible**2 + m_invisible**2 + 2 * (energies - transverse_dot(visible, met)))


def mt2(a: Momentum, b: Momentum, met: Momentum, m_invisible: float = 0.0) -> Floats:
    """M_T2 of two decays, each into a visible system and an invisible particle of this mass."""
    from mt2 import mt2 as solve

    # The solver returns nonsense for parallel massless particles, and no lepton is that light.
    m_a, m_b = np.maximum(a.m, ELECTRON_MASS), np.maximum(b.m, ELECTRON_MASS)
    inputs = np.array([m_a, a.px, a.py, m_b, b.px, b.py, met.px, met.py])
    known = np.isfinite(inputs).all(axis=0)
    values = np.full(len(a), np.nan)
    values[known] = solve(*inputs[:, known], m_invisible, m_invisible)
    # The solver marks a failure with a negative value.
    return np.where(values < 0, np.nan, values)


def contransverse_mass(a: Momentum, b: Momentum) -> Floats:
    """M_CT = √((E_T,a + E_T,b)² − |p_T,a − p_T,b|²), after Tovey, arXiv:0802.2879."""
    return root(a.m**2 + b.m**2 + 2 * (a.mt * b.mt + transverse_dot(a, b)))


def total_transverse_mass(a: Momentum, b: Momentum, met: Momentum) -> Floats:
    """The three massless transverse masses among two objects and `met`, added in quadrature."""
    pairs = ((a, b), (a, met), (b, met))
    return root(2 * np.sum([x.pt * y.pt - transverse_dot(x, y) for x, y in pairs], axis=0))


def collinear_fraction(a: Momentum, b: Momentum, met: Momentum) -> Floats:
    """The share of its parent's momentum that `a` has, if the neutrinos follow `a` and `b`.

    It is NaN if the two are parallel or opposite in the transverse plane, since `met` cannot then
    be divided between them.
    """
    cross = transverse_cross(a, b)
    cross = np.where(abs(cross) > 1e-12 * a.pt * b.pt, cross, np.nan)
    return ratio(cross, cross + transverse_cross(met, b))


def collinear_mass(a: Momentum, b: Momentum, met: Momentum) -> Floats:
    """m_ab / √(x_a x_b), which is NaN unless both `collinear_fraction`s are positive."""
    x_a, x_b = collinear_fraction(a, b, met), collinear_fraction(b, a, met)
    return (a + b).m / np.sqrt(np.where((x_a > 0) & (x_b > 0), x_a * x_b, np.nan))


def maos_neutrinos(l1: Momentum, l2: Momentum, met: Momentum) -> tuple[Momentum, Momentum]:
    """The neutrinos at the M_T2 minimum, each with the rapidity of its massless lepton.

    These are the modified MAOS momenta of arXiv:0908.0079: each lepton and neutrino have the mass
    M_T2, which suits a virtual W too and leaves one solution instead of four.
    """
    # Momenta k of one transverse mass with a lepton p lie on a parabola. Where its outward normal
    # is n, k points along p mirrored in the tangent and has a length ∝ 1 / (|p| (p̂·n)²). At the
    # minimum both neutrinos share that mass and that normal, so one angle is left to find: the
    # one at which their sum points along `met`. Angles count from opposite the leptons' bisector.
    half = wrap(l1.phi - l2.phi) / 2
    origin = l2.phi + half + np.pi
    target = wrap(np.arctan2(met.py, met.px) - origin)

    def neutrinos(normal: Floats) -> list[tuple[Floats, Floats]]:
        return [
            (1 / (lepton.pt * np.cos(normal - side) ** 2), 2 * normal - side)
            for lepton, side in ((l1, half), (l2, -half))
        ]

    def total(normal: Floats) -> tuple[Floats, Floats]:
        (k1, phi1), (k2, phi2) = neutrinos(normal)
        return k1 * np.sin(phi1) + k2 * np.sin(phi2), k1 * np.cos(phi1) + k2 * np.cos(phi2)

    normal, step = np.zeros(len(met)), np.pi / 2 - abs(half)
    for _ in range(45):
        step = step / 2
        normal = normal + np.where(direction(*total(normal)) < target, step, -step)
    length, phi = neutrinos(normal)[0]
    length = length * ratio(met.pt, np.hypot(*total(normal)))

    # If `met` lies between the leptons, M_T2 is zero and each neutrino follows its lepton.
    between = abs(target) > np.pi - abs(half)
    share = ratio(transverse_cross(met, l2), transverse_cross(l1, l2))
    kx = np.where(between, share * l1.px, length * np.cos(phi + origin))
    ky = np.where(between, share * l1.py, length * np.sin(phi + origin))
    # Exactly opposite leptons approach the minimum only as their neutrinos grow without bound.
    unbounded = np.cos(half) < 1e-12
    kx, ky = (np.where(met.pt == 0, 0.0, np.where(unbounded, np.nan, k)) for k in (kx, ky))
    return _beside(l1, kx, ky), _beside(l2, met.px - kx, met.py - ky)


def maos(l1: Momentum, l2: Momentum, met: Momentum) -> Floats:
    """Invariant mass of two leptons and their MAOS neutrinos."""
    first, second = maos_neutrinos(l1, l2, met)
    return (l1 + l2 + first + second).m


def w_neutrino(lepton: Momentum, met: Momentum, *, larger: bool = False) -> Momentum:
    """The neutrino that makes a W with the lepton: of two solutions, that of smaller |p_z|.

    Where the transverse mass exceeds M_W, p_z is the real part of the complex solutions.
    """
    excess = (W_MASS**2 - lepton.m**2) / 2 + transverse_dot(lepton, met)
    spread = lepton.e * root(excess**2 - (lepton.mt * met.pt) ** 2)
    outward = np.copysign(spread, lepton.pz)
    pz = ratio(excess * lepton.pz + (outward if larger else -outward), lepton.mt**2)
    return Momentum.massless(met.px + 0 * pz, met.py + 0 * pz, pz)


def _beside(lepton: Momentum, px: Floats, py: Floats) -> Momentum:
    return Momentum.massless(px, py, np.hypot(px, py) * ratio(lepton.pz, lepton.pt))
