"""Shapes of whole events, after Gallicchio et al., arXiv:1010.3698, section 3.9.

Each function gives one value for each list of momenta, and NaN for an empty list.
"""

from math import comb

import numpy as np
from numpy.polynomial import legendre

from observables.physics.collection import Collection
from observables.physics.kinematics import Floats, ratio


def tensor_eigenvalues(momenta: Collection, *, linear: bool) -> Floats:
    """λ₁ ≥ λ₂ ≥ λ₃ of the sphericity tensor, or if `linear` of the spherocity tensor (eq. 9)."""
    axes = momenta.components[:3]
    weight = _inverse_length(momenta) if linear else 1.0
    tensor = np.zeros((len(momenta.counts), 3, 3))
    for row, column in zip(*np.tril_indices(3), strict=True):
        tensor[:, row, column] = momenta.sum(weight * axes[row] * axes[column])
    trace = np.trace(tensor, axis1=1, axis2=2)
    known = np.isfinite(trace) & (trace > 0)
    values = np.full((len(trace), 3), np.nan)
    values[known] = np.linalg.eigvalsh(tensor[known])[:, ::-1] / trace[known, None]
    return np.maximum(values.T, 0.0)


def fox_wolfram(momenta: Collection, order: int) -> Floats:
    """H_l = Σ_ij |p_i| |p_j| P_l(cos θ_ij) / E_vis² (eq. 10).

    A power of cos θ_ij expands into products of direction cosines, which turns the sum over pairs
    into squares of sums over single momenta.
    """
    cosines = np.array(momenta.components[:3]) * _inverse_length(momenta)
    powers = [np.ones_like(cosines)]
    for _ in range(order):
        powers.append(powers[-1] * cosines)
    coefficients = legendre.leg2poly([0] * order + [1])
    total = np.zeros(len(momenta.counts))
    for power in range(order % 2, order + 1, 2):
        for x in range(power + 1):
            weight = momenta.p * powers[x][0]
            for y in range(power - x + 1):
                moment = momenta.sum(weight * powers[y][1] * powers[power - x - y][2])
                total += coefficients[power] * comb(power, x) * comb(power - x, y) * moment**2
    return ratio(total, momenta.total.e**2)


def _inverse_length(momenta: Collection) -> Floats:
    """1/|p|, and zero for a momentum at rest, which has no direction and adds nothing."""
    return 1 / np.where(momenta.p == 0, np.inf, momenta.p)
