"""Sequential recombination of short lists, such as the constituents of jets.

FastJet takes longer to set up a list of twenty particles than this takes to cluster it.
"""

import math
from contextlib import suppress

import numba
import numpy as np

from dcsr.tables.lists import Rows
from observables.physics.kinematics import Floats

# A protojet is a row of numbers. SCALE is p_T to twice the algorithm's power, and GAP is the
# squared distance to its NEAREST neighbour, or R² if none is closer, which NEAREST marks as BEAM.
# If that neighbour has been merged, NEAREST is LOST until the next search.
PX, PY, PZ, E, Y, PHI, SCALE, GAP, NEAREST = range(9)
WIDTH = NEAREST + 1
BEAM, LOST = -1, -2
# No two particles are this far apart, so none is left to the beam.
UNLIMITED_RADIUS = 1000.0

# Counting references to arrays would cost more than the arithmetic.
_helper = numba.njit(error_model="numpy", forceinline=True, _nrt=False)  # type: ignore[call-overload]


@numba.njit(nogil=True, error_model="numpy")
def recombine(particles: Floats, offsets: Rows, power: int, radius: float) -> tuple[Floats, Rows]:
    """The inclusive jets of each list by falling p_T, and the offsets of their lists.

    `particles` has the rows p_x, p_y, p_z, E, y and φ, and the result the first four. `power` is
    1 for k_T, 0 for Cambridge/Aachen and −1 for anti-k_T (arXiv:1010.3698, eqs. 2 and 3).
    """
    jets = np.empty((4, particles.shape[1]))
    ends = np.zeros(len(offsets), np.intp)
    work = np.empty((particles.shape[1], WIDTH))
    found = 0
    for number in range(len(offsets) - 1):
        left = offsets[number + 1] - offsets[number]
        for one in range(left):
            for part in range(SCALE):
                work[one, part] = particles[part, offsets[number] + one]
            _introduce(work, one, one, power, radius)
        while left:
            first = _next_step(work, left)
            second = int(work[first, NEAREST])
            if second == BEAM:
                _insert_by_pt(jets, ends[number], found, work, first)
                found += 1
                left -= 1
                _move(work, left, first, first)
                continue
            kept, gone = min(first, second), max(first, second)
            _merge(work, kept, gone)
            left -= 1
            _move(work, left, gone, kept)
            _introduce(work, kept, left, power, radius)
        ends[number + 1] = found
    return jets[:, :found], ends


@numba.njit(nogil=True, error_model="numpy")
def merging_tree(particles: Floats, offsets: Rows, power: int) -> tuple[Floats, Rows]:
    """Merge each list into one jet, and give the nodes of that history and each node's two parents.

    The arguments are those of `recombine`. A node is a row of p_x, p_y, p_z, E, y and φ. The nodes
    of a list start at twice its offset, with its n particles, whose parents are −1. The n − 1
    mergers follow in their order, and the last row is unused.
    """
    nodes = np.zeros((2 * particles.shape[1], SCALE))
    parents = np.full((len(nodes), 2), -1, np.intp)
    work = np.empty((particles.shape[1], WIDTH))
    node_of = np.empty(len(work), np.intp)
    for number in range(len(offsets) - 1):
        start, count = 2 * offsets[number], offsets[number + 1] - offsets[number]
        for one in range(count):
            for part in range(SCALE):
                work[one, part] = nodes[start + one, part] = particles[part, offsets[number] + one]
            node_of[one] = start + one
            _introduce(work, one, one, power, UNLIMITED_RADIUS)
        for left in range(count, 1, -1):
            first = _next_step(work, left)
            second = int(work[first, NEAREST])
            # A protojet whose p_T has cancelled has no direction, and so no neighbour.
            second = (first + 1) % left if second < 0 else second
            kept, gone, new = min(first, second), max(first, second), start + 2 * count - left
            _merge(work, kept, gone)
            for part in range(SCALE):
                nodes[new, part] = work[kept, part]
            parents[new, 0], parents[new, 1] = node_of[kept], node_of[gone]
            node_of[kept], node_of[gone] = new, node_of[left - 1]
            _move(work, left - 1, gone, kept)
            _introduce(work, kept, left - 1, power, UNLIMITED_RADIUS)
    return nodes, parents


@_helper
def _next_step(work: Floats, left: int) -> int:
    """The protojet with the least distance, to a neighbour or to the beam."""
    first, least = 0, math.inf
    for one in range(left):
        distance = work[one, SCALE] * work[one, GAP]
        first = one if distance < least else first
        least = min(distance, least)
    return first


@_helper
def _merge(work: Floats, kept: int, gone: int) -> None:
    for part in range(4):
        work[kept, part] += work[gone, part]
    px, py, pz, e = work[kept, PX], work[kept, PY], work[kept, PZ], work[kept, E]
    # Rounding may leave E below |p_z|, but the transverse mass is at least p_T.
    mt2 = max(e * e - pz * pz, px * px + py * py)
    work[kept, Y] = math.copysign(math.log((e + abs(pz)) ** 2 / mt2) / 2, pz)
    work[kept, PHI] = math.atan2(py, px)


@_helper
def _move(work: Floats, last: int, gone: int, changed: int) -> None:
    """Put the last protojet in the place of one that is gone, and correct the references."""
    for part in range(WIDTH):
        work[gone, part] = work[last, part]
    for one in range(last):
        nearest = work[one, NEAREST]
        moved = gone if nearest == last else nearest
        work[one, NEAREST] = LOST if (nearest == gone) | (nearest == changed) else moved


@_helper
def _introduce(work: Floats, new: int, left: int, power: int, radius: float) -> None:
    """Find a new protojet's nearest neighbour, and correct those of the others."""
    pt2 = work[new, PX] ** 2 + work[new, PY] ** 2
    work[new, SCALE] = pt2 if power > 0 else 1 / pt2 if power < 0 else 1.0
    least, nearest = radius * radius, BEAM
    for one in range(left):
        gap = _gap(work, new, one)
        nearest = one if gap < least else nearest
        least = min(gap, least)
        # No other protojet is nearer than the old neighbour was, even if that is lost.
        work[one, NEAREST] = new if gap < work[one, GAP] else work[one, NEAREST]
        work[one, GAP] = min(gap, work[one, GAP])
        if work[one, NEAREST] == LOST and one != new:
            _search(work, one, left, radius)
    work[new, GAP], work[new, NEAREST] = least, nearest


@_helper
def _search(work: Floats, one: int, left: int, radius: float) -> None:
    least, nearest = radius * radius, BEAM
    for other in range(left):
        gap = _gap(work, one, other)
        nearest = other if gap < least else nearest
        least = min(gap, least)
    work[one, GAP], work[one, NEAREST] = least, nearest


@_helper
def _gap(work: Floats, a: int, b: int) -> float:
    around = abs(work[a, PHI] - work[b, PHI])
    gap = (work[a, Y] - work[b, Y]) ** 2 + min(around, 2 * math.pi - around) ** 2
    return math.inf if a == b else gap


@_helper
def _insert_by_pt(jets: Floats, start: int, place: int, work: Floats, one: int) -> None:
    pt2 = work[one, PX] ** 2 + work[one, PY] ** 2
    while place > start and jets[PX, place - 1] ** 2 + jets[PY, place - 1] ** 2 < pt2:
        for part in range(4):
            jets[part, place] = jets[part, place - 1]
        place -= 1
    for part in range(4):
        jets[part, place] = work[one, part]


# With `cache=True`, a read-only installation without a home folder could not be imported.
with suppress(RuntimeError):
    recombine.enable_caching()
    merging_tree.enable_caching()
