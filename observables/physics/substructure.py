"""Compiled loops for N-subjettiness, energy correlators and soft drop.

Each gives one value per jet, and NaN for a jet without particles. Distances are taken in (y, φ).
"""

import math
from contextlib import suppress

import numba
import numpy as np

from dcsr.tables.lists import Rows
from observables.physics.kinematics import Floats
from observables.physics.recombination import PHI, PX, PY, PZ, E, Y

# A smaller distance is rounding, as between a lone particle and the axis that it defines.
LEAST_DISTANCE = 1e-9
# The distances from so many particles to all others are held at once.
BAND = 64


@numba.njit(nogil=True, error_model="numpy")
def subjettiness(nodes: Floats, parents: Rows, offsets: Rows, prongs: int, beta: float) -> Floats:
    """Σ z_i min_k ΔR_ik^β, where the axes k are the last `prongs` subjets of a `merging_tree`."""
    values = np.full(len(offsets) - 1, np.nan)
    axes = np.empty(prongs, np.intp)
    for jet in range(len(values)):
        first, count = 2 * offsets[jet], offsets[jet + 1] - offsets[jet]
        if count <= prongs:
            values[jet] = 0.0 if count else np.nan
            continue
        root = axes[0] = first + 2 * count - 2
        for undone in range(prongs - 1):
            for axis in range(undone + 1):
                if axes[axis] == root - undone:
                    axes[axis] = parents[root - undone, 0]
            axes[undone + 1] = parents[root - undone, 1]
        total = sum_pt = 0.0
        for one in range(first, first + count):
            least = math.inf
            for axis in range(prongs):
                least = min(least, _squared_distance(nodes, one, axes[axis]))
            total += _pt(nodes, one) * _power(least, beta)
            sum_pt += _pt(nodes, one)
        values[jet] = total / sum_pt
    return values


@numba.njit(nogil=True, error_model="numpy")
def energy_correlators(z: Floats, y: Floats, phi: Floats, offsets: Rows, beta: float) -> Floats:
    """The rows e₂ and e₃, from each particle's momentum fraction `z` and its direction.

    A table of all distances would grow as the square of the particles. Only a band of it is held,
    in which the first particle of each triplet lies, and the second one's row is computed anew.
    """
    values = np.full((2, len(offsets) - 1), np.nan)
    longest = 0
    for jet in range(len(offsets) - 1):
        longest = max(longest, offsets[jet + 1] - offsets[jet])
    band, weighted = np.empty((BAND + 1, longest)), np.empty(longest)
    for jet in range(len(offsets) - 1):
        first, count = offsets[jet], offsets[jet + 1] - offsets[jet]
        two = three = 0.0
        for start in range(0, count, BAND):
            for j in range(start, count):
                # A row beyond the band goes into the spare one at its end.
                row, later = min(j - start, BAND), count - j - 1
                _fill_row(band[row, j + 1 :], y[first + j :], phi[first + j :], later, beta)
                for k in range(later):
                    weighted[k] = z[first + j + 1 + k] * band[row, j + 1 + k]
                for i in range(row):
                    pair = z[first + start + i] * z[first + j] * band[i, j]
                    two += pair
                    three += pair * _dot(band[i, j + 1 :], weighted, later)
        if count:
            values[0, jet], values[1, jet] = two, three
    return values


@numba.njit(nogil=True, error_model="numpy")
def soft_drop(
    nodes: Floats, parents: Rows, offsets: Rows, z_cut: float, beta: float, radius: float
) -> Floats:
    """The rows m, z_g and R_g, from a Cambridge/Aachen `merging_tree`.

    If no splitting passes, one particle is left. It gives its own mass, and z_g = R_g = 0.
    """
    values = np.full((3, len(offsets) - 1), np.nan)
    for jet in range(len(offsets) - 1):
        if offsets[jet] == offsets[jet + 1]:
            continue
        node = 2 * offsets[jet + 1] - 2
        values[1, jet] = values[2, jet] = 0.0
        while parents[node, 0] >= 0:
            a, b = parents[node, 0], parents[node, 1]
            pt_a, pt_b = _pt(nodes, a), _pt(nodes, b)
            z = min(pt_a, pt_b) / (pt_a + pt_b)
            distance = math.sqrt(_squared_distance(nodes, a, b))
            if z > z_cut * (distance / radius) ** beta:
                values[1, jet], values[2, jet] = z, distance
                break
            node = a if pt_a > pt_b else b
        square = nodes[node, E] ** 2 - nodes[node, PZ] ** 2 - _pt(nodes, node) ** 2
        values[0, jet] = math.sqrt(max(square, 0.0))
    return values


@numba.njit(error_model="numpy")
def _fill_row(row: Floats, y: Floats, phi: Floats, count: int, beta: float) -> None:
    """ΔR^β from the first particle to each of the `count` that follow it."""
    for k in range(count):
        row[k] = _power(_squared(y[k + 1] - y[0], phi[k + 1] - phi[0]), beta)


# Reordering the sum lets the processor add several terms at once.
@numba.njit(fastmath={"reassoc"})
def _dot(a: Floats, b: Floats, count: int) -> float:
    total = 0.0
    for k in range(count):
        total += a[k] * b[k]
    return total


@numba.njit(forceinline=True)
def _pt(nodes: Floats, one: int) -> float:
    return math.sqrt(nodes[one, PX] ** 2 + nodes[one, PY] ** 2)


@numba.njit(forceinline=True)
def _squared_distance(nodes: Floats, a: int, b: int) -> float:
    return _squared(nodes[a, Y] - nodes[b, Y], nodes[a, PHI] - nodes[b, PHI])


@numba.njit(forceinline=True)
def _squared(dy: float, dphi: float) -> float:
    square = dy**2 + min(abs(dphi), 2 * math.pi - abs(dphi)) ** 2
    return 0.0 if square < LEAST_DISTANCE**2 else square


@numba.njit(forceinline=True)
def _power(square: float, beta: float) -> float:
    """A distance to the power β, from its square. The usual powers avoid the slow general case."""
    return math.sqrt(square) if beta == 1 else square if beta == 2 else square ** (beta / 2)


# With `cache=True`, a read-only installation without a home folder could not be imported.
with suppress(RuntimeError):
    for _loop in (subjettiness, energy_correlators, soft_drop):
        _loop.enable_caching()
