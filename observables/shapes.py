"""How a jet's momentum is spread among its constituents. Each function gives one value per jet.

Distances are taken from the jet's four-momentum in the (y, φ) plane, with true rapidity.
"""

from functools import cached_property

import numpy as np

from dcsr.tables.operators import wrap
from observables.jets import Jets, subjets
from observables.physics.collection import Collection
from observables.physics.kinematics import (
    Floats,
    Momentum,
    bearing,
    cos_sin,
    direction,
    ratio,
)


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

    def subjets(self, algorithm: str, radius: float) -> Collection:
        """A list per jet, by falling p_T."""
        if (algorithm, radius) not in self._subjets:
            self._subjets[algorithm, radius] = subjets(self.jets, algorithm, radius)
        return self._subjets[algorithm, radius]

    def girth(self) -> Floats:
        """The p_T-weighted distance from the axis. Gallicchio et al., arXiv:1010.3698, eq. 5."""
        return self.parts.sum_or_missing(self.share * self.r)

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

    @cached_property
    def _logs_of_half_angle(self) -> Floats:
        """The logarithms of sin(θ/2) and cos(θ/2), so an angularity costs one exponential."""
        cos, sin = cos_sin(np.pi * self.r / (4 * self.jets.radius))
        with np.errstate(divide="ignore"):
            return np.log(np.abs([sin, cos]))

    def _if_composite(self, values: Floats) -> Floats:
        # A lone particle sits on the axis, where these shapes are rounding noise.
        return np.where(self.parts.counts > 1, values, np.nan)
