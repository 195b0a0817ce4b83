"""Four-momenta as arrays, and the angles between them.

Angles are in radians. What is undefined, such as the azimuth of a momentum along the beam, is NaN.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dcsr.tables.operators import wrap

Floats = NDArray[np.float64]


def root(square: Floats) -> Floats:
    """Square root of a quantity that only rounding can make negative. NaN stays NaN."""
    return np.sqrt(np.maximum(square, 0.0))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """A quotient that is NaN where the denominator is zero."""
    return numerator / np.where(denominator == 0, np.nan, denominator)


def direction(y: Floats, x: Floats) -> Floats:
    """The angle of the vector (x, y), which is NaN for the null vector."""
    return np.where((x == 0) & (y == 0), np.nan, np.arctan2(y, x))


def cos_sin(angle: Floats) -> tuple[Floats, Floats]:
    """The cosine and sine, both from one tangent. That is faster than computing either directly."""
    tangent = np.tan(0.5 * angle)
    scale = 2 / (1 + tangent * tangent)
    return scale - 1, scale * tangent


class Momentum:
    """Four-momenta, one per row. Each derived quantity is computed once, on first use."""

    def __init__(self, px: Floats, py: Floats, pz: Floats, e: Floats) -> None:
        self.px, self.py, self.pz, self.e = px, py, pz, e

    @staticmethod
    def massless(px: Floats, py: Floats, pz: Floats) -> "Momentum":
        return Momentum(px, py, pz, np.sqrt(px * px + py * py + pz * pz))

    @staticmethod
    def in_plane(px: Floats, py: Floats) -> "Momentum":
        """A transverse momentum alone, such as the missing one."""
        return Momentum.massless(px, py, np.zeros_like(px))

    @property
    def components(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.px, self.py, self.pz, self.e

    def __len__(self) -> int:
        return len(self.px)

    def __add__(self, other: "Momentum") -> "Momentum":
        return Momentum(
            self.px + other.px, self.py + other.py, self.pz + other.pz, self.e + other.e
        )

    def __sub__(self, other: "Momentum") -> "Momentum":
        return Momentum(
            self.px - other.px, self.py - other.py, self.pz - other.pz, self.e - other.e
        )

    def take(self, rows: NDArray[np.intp]) -> "Momentum":
        """The given rows, with NaN where a row is −1."""
        if not len(self):
            return Momentum(*np.full((4, len(rows)), np.nan))
        return Momentum(*(np.where(rows < 0, np.nan, part[rows]) for part in self.components))

    @cached_property
    def pt(self) -> Floats:
        return np.sqrt(self.px * self.px + self.py * self.py)

    @cached_property
    def p(self) -> Floats:
        return np.sqrt(self.px * self.px + self.py * self.py + self.pz * self.pz)

    @cached_property
    def m(self) -> Floats:
        return root(self.e * self.e - self.pz * self.pz - self.px * self.px - self.py * self.py)

    @cached_property
    def mt(self) -> Floats:
        """√(m² + p_T²)."""
        return np.sqrt(self.m * self.m + self.pt * self.pt)

    @cached_property
    def et(self) -> Floats:
        """E sin θ, and zero at rest."""
        return self.e * self.pt / np.where(self.p == 0, 1.0, self.p)

    @cached_property
    def phi(self) -> Floats:
        return direction(self.py, self.px)

    @cached_property
    def theta(self) -> Floats:
        return direction(self.pt, self.pz)

    @cached_property
    def cos_theta(self) -> Floats:
        return ratio(self.pz, self.p)

    @cached_property
    def eta(self) -> Floats:
        return np.arcsinh(ratio(self.pz, self.pt))

    @cached_property
    def y(self) -> Floats:
        """Rapidity, in a form that stays finite when rounding leaves E below |p_z|."""
        return np.arcsinh(ratio(self.pz, self.mt))

    def in_rest_frame_of(self, frame: "Momentum") -> "Momentum":
        """These momenta after the pure boost that brings `frame` to rest."""
        along = self.px * frame.px + self.py * frame.py + self.pz * frame.pz
        e = ratio(self.e * frame.e - along, frame.m)
        shift = ratio(self.e + e, frame.e + frame.m)
        return Momentum(
            self.px - shift * frame.px, self.py - shift * frame.py, self.pz - shift * frame.pz, e
        )

    def aligned_with(self, axis: "Momentum") -> "Momentum":
        """These momenta, rotated so that `axis` is the pole and the old +z lies at φ = 0."""
        cos_phi, sin_phi = cos_sin(np.arctan2(axis.py, axis.px))
        cos_theta, sin_theta = cos_sin(axis.theta)
        outward = self.px * cos_phi + self.py * sin_phi
        return Momentum(
            self.pz * sin_theta - outward * cos_theta,
            self.px * sin_phi - self.py * cos_phi,
            self.pz * cos_theta + outward * sin_theta,
            self.e,
        )


def transverse_dot(a: Momentum, b: Momentum) -> Floats:
    return a.px * b.px + a.py * b.py


def transverse_cross(a: Momentum, b: Momentum) -> Floats:
    return a.px * b.py - a.py * b.px


def minkowski_dot(a: Momentum, b: Momentum) -> Floats:
    return a.e * b.e - a.pz * b.pz - transverse_dot(a, b)


def triple_product(a: Momentum, b: Momentum, c: Momentum) -> Floats:
    """a · (b × c) of the three-momenta."""
    return (
        a.pz * transverse_cross(b, c)
        + b.pz * transverse_cross(c, a)
        + c.pz * transverse_cross(a, b)
    )


def epsilon(a: Momentum, b: Momentum, c: Momentum, d: Momentum) -> Floats:
    """The determinant with the rows (E, px, py, pz), which is ε_μνρσ contracted for ε_0123 = +1."""
    return (
        a.e * triple_product(b, c, d)
        - b.e * triple_product(a, c, d)
        + c.e * triple_product(a, b, d)
        - d.e * triple_product(a, b, c)
    )


def collins_soper(a: Momentum, b: Momentum) -> Floats:
    """cos θ of `a` in the pair's rest frame, about the bisector of the beams that points to +z."""
    pair = a + b
    return ratio(a.pz * b.e - b.pz * a.e, pair.mt * a.in_rest_frame_of(pair).p)


def delta_phi(a: Momentum, b: Momentum) -> Floats:
    """φ_a − φ_b, from −π to π."""
    return wrap(a.phi - b.phi)


def delta_r(a: Momentum, b: Momentum) -> Floats:
    """Distance in the (η, φ) plane."""
    return np.sqrt((a.eta - b.eta) ** 2 + delta_phi(a, b) ** 2)


def opening_angle(a: Momentum, b: Momentum) -> Floats:
    """The angle between two three-momenta, accurate also when they are nearly parallel."""
    cross = np.sqrt(
        (a.py * b.pz - a.pz * b.py) ** 2
        + (a.pz * b.px - a.px * b.pz) ** 2
        + transverse_cross(a, b) ** 2
    )
    return direction(cross, transverse_dot(a, b) + a.pz * b.pz)


def twist(a: Momentum, b: Momentum) -> Floats:
    """Direction of a pair's separation in the (η, φ) plane, from 0 (along the beam) to π/2.

    Gallicchio et al., arXiv:1010.3698, eq. 4. For massless objects, a boost along the beam leaves
    it unchanged.
    """
    return direction(abs(delta_phi(a, b)), abs(a.eta - b.eta))


def bearing(a: Momentum, b: Momentum) -> Floats:
    """Direction of `b` seen from `a` in the (y, φ) plane: the twist that runs from 0 to 2π."""
    return direction(delta_phi(b, a), b.y - a.y) % (2 * np.pi)


def acoplanarity(a: Momentum, b: Momentum) -> Floats:
    """|π − |Δφ|| + |π − Σθ|, which is zero back to back. Gallicchio et al., section 3.1."""
    return np.pi - abs(delta_phi(a, b)) + abs(np.pi - a.theta - b.theta)


def decay_angles(daughter: Momentum, parent: Momentum, recoil: Momentum) -> tuple[Floats, Floats]:
    """Helicity angle (0 to π) and azilicity angle (0 to π/2) in the parent's rest frame.

    Gallicchio et al., arXiv:1010.3698, section 3.3. The recoil marks the south pole, and the
    beam that travels along +z marks φ = 0.
    """
    zero = np.zeros(len(parent))
    south = recoil.in_rest_frame_of(parent)
    beam = Momentum.massless(zero, zero, zero + 1).in_rest_frame_of(parent).aligned_with(south)
    seen = daughter.in_rest_frame_of(parent).aligned_with(south)
    azimuth = abs(delta_phi(seen, beam))
    return np.pi - seen.theta, np.minimum(azimuth, np.pi - azimuth)
