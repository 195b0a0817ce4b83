"""How a jet's momentum is spread among its constituents. Each function gives one value per jet.

Distances are taken from the jet's four-momentum in the (y, φ) plane, with true rapidity. The
compiled loops are imported where they are used, so that the catalogue loads without numba.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dcsr.tables.lists import Rows
from dcsr.tables.operators import wrap
from observables.jets import POWERS, Jets, subjets
from observables.physics.collection import Collection
from observables.physics.kinematics import (
    Floats,
    Momentum,
    bearing,
    cos_sin,
    direction,
    ratio,
)


class UnknownRadiusError(ValueError):
    """A shape depends on the radius of jets that do not state one."""


class Correlators(NamedTuple):
    """The normalised energy correlators e₂ and e₃, with C₂ = e₃/e₂² and D₂ = e₃/e₂³."""

    ecf2: Floats
    ecf3: Floats
    c2: Floats
    d2: Floats


class Groomed(NamedTuple):
    """The mass after soft drop, and the momentum fraction and ΔR of the splitting that passed."""

    msd: Floats
    zg: Floats
    rg: Floats


class Profile:
    """The constituents of some jets, placed around their jet's axis once for all shapes."""

    def __init__(self, jets: Jets) -> None:
        self.jets = jets
        self.parts = parts = jets.constituents
        self.dy = parts.y - jets.y[parts.owners]
        self.dphi = wrap(parts.phi - jets.phi[parts.owners])
        self.r = np.sqrt(self.dy**2 + self.dphi**2)
        self.share = ratio(parts.pt, jets.pt[parts.owners])
        self._subjets: dict[tuple[str, float], Collection] = {}
        self._trees: dict[str, tuple[Floats, Rows]] = {}
        self._moments: dict[tuple[int, float], Floats] = {}
        self._correlators: dict[float, Correlators] = {}

    @property
    def radius(self) -> float:
        """The radius that the jets were clustered with, for the shapes that depend on it."""
        if np.isnan(self.jets.radius):
            raise UnknownRadiusError(
                "needs the jet's radius, which the table does not state; "
                "end the name with the jet definition, such as _ak08 for anti-kT with R = 0.8"
            )
        return self.jets.radius

    def subjets(self, algorithm: str, radius: float) -> Collection:
        """A list per jet, by falling p_T."""
        if (algorithm, radius) not in self._subjets:
            self._subjets[algorithm, radius] = subjets(self.jets, algorithm, radius)
        return self._subjets[algorithm, radius]

    def girth(self) -> Floats:
        """The p_T-weighted distance from the axis. Gallicchio et al., arXiv:1010.3698, eq. 5."""
        return self.parts.sum_or_missing(self.share * self.r)

    def pt_dispersion(self) -> Floats:
        """p_T^D = √(Σ p_T²) / Σ p_T, which is 1 for one particle and less for more."""
        return ratio(np.sqrt(self.parts.sum(self.parts.pt**2)), self.parts.sum(self.parts.pt))

    def fraction_between(self, inner: float, outer: float) -> Floats:
        """The share of the jet's p_T in a ring around its axis."""
        return self.parts.sum_or_missing(self.share * ((inner <= self.r) & (self.r < outer)))

    def angularity(self, a: float) -> Floats:
        """Gallicchio et al., eqs. 6 and 7, for a < 2. NaN for a jet of one particle."""
        # Equal to sin^a θ (1 − cos θ)^(1 − a), without its 0 × ∞ on the axis.
        log_sin, log_cos = self._logs_of_half_angle
        kernel = 2 * np.exp((2 - a) * log_sin + a * log_cos)
        return self._if_composite(ratio(self.parts.sum(self.parts.e * kernel), self.jets.m))

    def planar_flow(self) -> Floats:
        """0 for particles on a line, 1 for a round jet. Gallicchio et al., section 3.5."""
        parts, jets = self.parts, self.jets
        cos, sin = cos_sin(self.dphi)
        # The two components across the jet's axis: around the beam, and in the plane with it.
        around = parts.pt * sin
        polar = (
            parts.pt * cos * jets.cos_theta[parts.owners]
            - parts.pz * ratio(jets.pt, jets.p)[parts.owners]
        )
        xx, xy, yy = (
            parts.sum(ratio(product, parts.e)) for product in (around**2, around * polar, polar**2)
        )
        return self._if_composite(np.clip(ratio(4 * (xx * yy - xy**2), (xx + yy) ** 2), 0, 1))

    @cached_property
    def pull(self) -> tuple[Floats, Floats]:
        """The y and φ components of the pull vector. Gallicchio et al., eq. 8."""
        weight = self.share * self.r
        total = self.parts.sum_or_missing
        return total(weight * self.dy), total(weight * self.dphi)

    def pull_direction(self) -> Floats:
        """From −π to π, with 0 towards rising rapidity. NaN for a jet of one particle."""
        along, around = self.pull
        return self._if_composite(direction(around, along))

    def pull_angle_to(self, partner: Momentum) -> Floats:
        """α: between the pull and the way to another jet, from 0 to π."""
        return abs(wrap(self.pull_direction() - bearing(self.jets, partner)))

    def pull_angle_to_beam(self) -> Floats:
        """β: between the pull and the way to the nearer beam, from 0 to π."""
        angle = abs(self.pull_direction())
        return np.where(self.jets.y < 0, np.pi - angle, angle)

    def tau(self, prongs: int, beta: float = 1.0) -> Floats:
        """N-subjettiness about the exclusive k_T axes. Thaler and Van Tilburg, arXiv:1011.2268."""
        return self._moment(prongs, beta) / self.radius**beta

    def tau_ratio(self, upper: int, lower: int, beta: float = 1.0) -> Floats:
        """τ_upper / τ_lower, which needs no radius. It is 0 for at most `upper` particles."""
        return _ratio_or_zero(self._moment(upper, beta), self._moment(lower, beta))

    def correlators(self, beta: float = 1.0) -> Correlators:
        """After arXiv:1305.0007 and 1409.6298. Each is 0 if there is no pair or triplet to sum."""
        if beta not in self._correlators:
            parts = self.parts
            two = three = np.full(len(self.jets), np.nan)
            if len(parts):
                from observables.physics.substructure import energy_correlators

                z = parts.pt / parts.sum(parts.pt)[parts.owners]
                two, three = energy_correlators(z, parts.y, parts.phi, parts.offsets, float(beta))
            ratios = _ratio_or_zero(three, two**2), _ratio_or_zero(three, two**3)
            self._correlators[beta] = Correlators(two, three, *ratios)
        return self._correlators[beta]

    def soft_drop(self, z_cut: float = 0.1, beta: float = 0.0) -> Groomed:
        """Drop soft branches until one has z > z_cut (ΔR/R)^β. Larkoski et al., arXiv:1402.2657."""
        radius = float(self.radius) if beta else 1.0
        if not len(self.parts):
            return Groomed(*np.full((3, len(self.jets)), np.nan))
        from observables.physics.substructure import soft_drop

        settings = float(z_cut), float(beta), radius
        return Groomed(*soft_drop(*self._tree("ca"), self.parts.offsets, *settings))

    def _moment(self, prongs: int, beta: float) -> Floats:
        """N-subjettiness before it is divided by R^β."""
        if prongs < 1:
            raise ValueError(f"N-subjettiness needs at least one axis, not {prongs}")
        if not len(self.parts):
            return np.full(len(self.jets), np.nan)
        if (prongs, beta) not in self._moments:
            from observables.physics.substructure import subjettiness

            tree, offsets = self._tree("kt"), self.parts.offsets
            self._moments[prongs, beta] = subjettiness(*tree, offsets, prongs, float(beta))
        return self._moments[prongs, beta]

    def _tree(self, algorithm: str) -> tuple[Floats, Rows]:
        if algorithm not in self._trees:
            from observables.physics.recombination import merging_tree

            rows = np.array([*self.parts.components, self.parts.y, self.parts.phi])
            self._trees[algorithm] = merging_tree(rows, self.parts.offsets, POWERS[algorithm])
        return self._trees[algorithm]

    @cached_property
    def _logs_of_half_angle(self) -> Floats:
        """The logarithms of sin(θ/2) and cos(θ/2), so an angularity costs one exponential."""
        cos, sin = cos_sin(np.pi * self.r / (4 * self.radius))
        with np.errstate(divide="ignore"):
            return np.log(np.abs([sin, cos]))

    def _if_composite(self, values: Floats) -> Floats:
        # A lone particle sits on the axis, where these shapes are rounding noise.
        return np.where(self.parts.counts > 1, values, np.nan)


def _ratio_or_zero(numerator: Floats, denominator: Floats) -> Floats:
    """A jet with too few particles gives 0/0, and counts as having no further prong."""
    return np.where(denominator == 0, 0.0, ratio(numerator, denominator))
