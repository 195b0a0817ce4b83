"""From predictions to sums in narrow cells, and from a loss on those sums back to each row's slope.

Each block of events is followed by blocks of varied rows. A variation has two sides, numbered
2·source for up and 2·source + 1 for down. What a side changes in a histogram is split into moves,
which carry an event's varied weight from its nominal cell to its varied one, and reweights, which
stay in the nominal cell. So only events that move need a varied row, and their noise is small.

The bins overlap. Their knots lie at quantiles of the signal, and a cell is shared between the two
knots beside it. A loss is then smooth, and no monotonic function of the prediction changes it much.
"""

from typing import Any, NamedTuple

import numba
import numpy as np

from dcsr.kernels.compiling import allocating, helper, njit, pointer
from dcsr.kernels.histograms import PROFILE_MODES, affine_modes, spread_over_cells
from dcsr.kernels.layout import BLOCK, CURVATURE, EVENT_LOSS, MODES, PREDICTION, SLOPE, SPARE
from dcsr.kernels.varied.lanes import add_eight, dot_three

# The numbers that each event adds to its cell. The first is its weight if it is signal, and only
# the first three have slopes.
FEATURES, SIGNAL, _WITH_SLOPES = 8, 0, 3
_ADDRESSES = ("features", "group", "origin", "moved", "moving", "reweights", "reweighted", "paired")
_COUNTS = ("layers", "movers", "reweighters", "sources", "groups", "per_window")
_SETTINGS = ("least_knots", "most_knots", "cells_per_knot", "is_count", "itemsize")
# What the kernels' `context` points to. `edge` is the share of the signal beyond each outer knot,
# `widest_ramp` the largest share that two bins overlap in, and `numbers` are the loss's own.
CONTEXT = np.empty(
    0,
    [
        *((name, np.int64) for name in (*_ADDRESSES, *_COUNTS, *_SETTINGS)),
        ("edge", np.float64),
        ("widest_ramp", np.float64),
        ("numbers", np.float64, 4),
    ],
)
# `numba.carray` cannot be compiled for a helper, which does without reference counts.
_viewing = njit(
    forceinline=True, _nrt=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy"
)
_SINGLES, _DOUBLES = np.empty(0, np.float32), np.empty(0)
_SHORTS, _LONGS = np.empty(0, np.uint32), np.empty(0, np.int64)


class Histograms(NamedTuple):
    """Each group of events has `cells` cells, which lie end to end in these arrays.

    `changes[side]` is what a side adds to each cell. A cell lies a share `upper` of the way from
    the knot `lower` of its group to the next.
    """

    sums: Any
    changes: Any
    lower: Any
    upper: Any
    knots: int
    cells: int


class Derivatives(NamedTuple):
    """What a loss fills in, so that its slopes can be carried back to the rows.

    `by_sums[0, feature, cell]` is the loss's derivative by that sum, and `by_sums[1 + source]` is
    the same for the source's mode. The derivative by `changes[side, cell]` is `level[cell]` times
    `by_side[0, side, group]` for the loss, and times `by_side[1, side, group]` for the mode. A
    row's curvature is |features·stiffness[group]| times the square of the level's slope.
    """

    level: Any
    by_sums: Any
    by_side: Any
    stiffness: Any


@_viewing
def _array(address: int, like: Any, shape: Any) -> Any:
    return numba.carray(pointer(address, like), shape)


@_viewing
def is_paired(own: Any, source: int) -> bool:
    return pointer(own.paired, _LONGS)[source] != 0


@_viewing
def _features(own: Any, block: int, row: int) -> int:
    """The address of one event's features."""
    return own.features + (block * BLOCK + row) * FEATURES * 4


@_viewing
def stretch(index: int, length: int) -> Any:
    """The places in one of several stretches. Being unsigned, they make faster loops."""
    return range(np.uint64(index * length), np.uint64((index + 1) * length))


@_viewing
def _moves(own: Any, block: int, mover: int) -> Any:
    """One side's number, its first varied row in the set, and each move's event and weight."""
    spare = (own.layers - 1) * BLOCK
    quota = spare // own.movers
    offset = 4 * (block * spare + mover * quota)
    origin = _array(own.origin + offset, _SHORTS, quota)
    weight = _array(own.moved + offset, _SINGLES, quota)
    return pointer(own.moving, _LONGS)[mover], BLOCK + mover * quota, origin, weight


@_viewing
def _reweights(own: Any, block: int, index: int) -> Any:
    offset = 4 * (block * own.reweighters + index) * BLOCK
    return pointer(own.reweighted, _LONGS)[index], _array(own.reweights + offset, _SINGLES, BLOCK)


@allocating
def _histograms(own: Any, first: int, cell_of: Any, knots: int) -> Histograms:
    cells, edge = knots * own.cells_per_knot, own.edge
    sums = np.zeros((own.groups * cells, FEATURES), np.float32)
    changes = np.zeros((2 * own.sources, len(sums)))
    for block in range(len(cell_of)):
        cell, address = cell_of[block], np.int64(sums.ctypes.data)
        for j in range(BLOCK):
            add_eight(address + np.int64(cell[j]) * FEATURES * 4, _features(own, first + block, j))
        for mover in range(own.movers):
            side, start, origin, weight = _moves(own, first + block, mover)
            change = changes[side]
            for j in range(len(origin)):
                change[cell[np.uint32(start + j)]] += weight[j]
                change[cell[origin[j]]] -= weight[j]
        for index in range(own.reweighters):
            side, weight = _reweights(own, first + block, index)
            for j in range(BLOCK):
                changes[side, cell[j]] += weight[j]
    lower, upper = np.empty(len(sums), np.uint32), np.empty(len(sums))
    # A ramp leads from each knot to the next. These are the shares of the signal below its ends.
    shares, ends = np.empty((2, 2 * knots - 2))
    step = (1 - 2 * edge) / (knots - 1)
    for end in range(len(shares)):
        shares[end] = edge + step * (end // 2 + 0.5) + min(step, own.widest_ramp) * (end % 2 - 0.5)
    for start in range(0, len(sums), cells):
        _quantiles(sums[start : start + cells], shares, ends)
        knot = 0
        for centre in range(cells):
            while knot < knots - 2 and ends[2 * knot + 1] < centre + 0.5:
                knot += 1
            low, high = ends[2 * knot], ends[2 * knot + 1]
            share = (centre + 0.5 - low) / max(high - low, 1e-9)
            lower[start + centre], upper[start + centre] = knot, min(max(share, 0.0), 1.0)
    return Histograms(sums, changes, lower, upper, knots, cells)


@helper
def _quantiles(sums: Any, shares: Any, places: Any) -> None:
    """The places below which these rising shares of the signal lie."""
    total = 0.0
    for cell in range(len(sums)):
        total += sums[cell, SIGNAL]
    cell, below = 0, 0.0
    for knot in range(len(places)):
        wanted = total * shares[knot]
        while cell < len(sums) - 1 and below + sums[cell, SIGNAL] < wanted:
            below += sums[cell, SIGNAL]
            cell += 1
        places[knot] = cell + (
            (wanted - below) / sums[cell, SIGNAL] if sums[cell, SIGNAL] > 0 else 0.0
        )


@helper
def gather(histograms: Histograms, group: int, by_cell: Any, by_knot: Any) -> None:
    """Add the contents of one group's cells to its knots."""
    for cell in stretch(group, histograms.cells):
        knot, upper = histograms.lower[cell], histograms.upper[cell]
        by_knot[knot] += (1 - upper) * by_cell[cell]
        by_knot[knot + 1] += upper * by_cell[cell]


@helper
def interpolate(histograms: Histograms, group: int, by_knot: Any, by_cell: Any) -> None:
    for cell in stretch(group, histograms.cells):
        knot, upper = histograms.lower[cell], histograms.upper[cell]
        by_cell[cell] = (1 - upper) * by_knot[knot] + upper * by_knot[knot + 1]


@allocating
def change_variances(own: Any, first: int, cell_of: Any, level: Any) -> Any:
    """The simulation's variance of `changes[side, cell]·level[cell]`, by side and by cell."""
    variances = np.zeros((2 * own.sources, len(level)))
    for block in range(len(cell_of)):
        cell = cell_of[block]
        for mover in range(own.movers):
            side, start, origin, weight = _moves(own, first + block, mover)
            for j in range(len(origin)):
                old = cell[origin[j]]
                step = weight[j] * (level[cell[np.uint32(start + j)]] - level[old])
                variances[side, old] += step * step
        for index in range(own.reweighters):
            side, weight = _reweights(own, first + block, index)
            for j in range(BLOCK):
                variances[side, cell[j]] += (weight[j] * level[cell[j]]) ** 2
    return variances


@allocating
def _cell_slopes(own: Any, histograms: Histograms, derivatives: Derivatives) -> Any:
    """The slopes from cell to cell of the derivatives by the sums, and of those by the changes.

    The first table ends with the curvature for each unit of the features.
    """
    sums, changes, lower, upper, knots, cells = histograms
    level, targets = derivatives.level, 1 + own.sources
    by_sums = np.zeros((targets + 1, len(sums), _WITH_SLOPES + 1), np.float32)
    by_changes = np.zeros((2, len(changes), len(sums)), np.float32)
    rise, drift, signal = np.zeros(cells), np.empty(knots), np.empty(knots)
    for group in range(own.groups):
        start = group * cells
        own_level, own_sums, knot_of = level[start:], sums[start:], lower[start:]
        share, curvature = upper[start:], by_sums[targets, start:]
        signal[:] = 1e-300
        for cell in range(1, cells - 1):
            rise[cell] = 0.5 * (own_level[cell + 1] - own_level[cell - 1])
            signal[knot_of[cell]] += abs(own_sums[cell, SIGNAL]) * (0 < share[cell] < 1)
            for feature in range(_WITH_SLOPES):
                curvature[cell, feature] = derivatives.stiffness[group, feature] * rise[cell] ** 2
        for target in range(targets):
            values, slopes = derivatives.by_sums[target, :, start:], by_sums[target, start:]
            kind, drift[:] = min(target, 1), 0
            for cell in range(1, cells - 1):
                total = 0.0
                for feature in range(_WITH_SLOPES):
                    slope = 0.5 * (values[feature, cell + 1] - values[feature, cell - 1])
                    slopes[cell, feature] = slope
                    total += own_sums[cell, feature] * slope
                drift[knot_of[cell]] += total
            for side in range(2 * target - 2, 2 * target) if target else range(len(changes)):
                factor = derivatives.by_side[kind, side, group]
                change, by_change = changes[side, start:], by_changes[kind, side, start:]
                for cell in range(cells if factor else 0):
                    by_change[cell] = factor * rise[cell]
                    drift[knot_of[cell]] += factor * rise[cell] * change[cell]
            # The knots follow the signal, so moving its events moves everything near them back.
            for knot in range(knots):
                drift[knot] = drift[knot] / signal[knot] if signal[knot] > 1e-300 else 0.0
            for cell in range(cells):
                slopes[cell, SIGNAL] -= drift[knot_of[cell]] * (0 < share[cell] < 1)
    return by_sums, by_changes


@allocating
def _row_slopes(
    own: Any, first: int, cell_of: Any, histograms: Histograms, derivatives: Derivatives
) -> Any:
    """For each set of blocks: the slope, each source's mode and the curvature, by cell number."""
    by_sums, by_changes = _cell_slopes(own, histograms, derivatives)
    rows = np.zeros((len(cell_of), own.sources + 2, cell_of.shape[1]), np.float32)
    for block in range(len(cell_of)):
        cell, out = cell_of[block], rows[block]
        for target in range(len(by_sums)):
            table, row = np.int64(by_sums[target].ctypes.data), out[target]
            for j in range(BLOCK):
                row[j] = dot_three(table + 16 * np.int64(cell[j]), _features(own, first + block, j))
        for kind in range(2):
            for mover in range(own.movers):
                side, start, origin, weight = _moves(own, first + block, mover)
                row, slope = out[kind * (1 + side // 2)], by_changes[kind, side]
                for j in range(len(origin)):
                    varied = np.uint32(start + j)
                    row[varied] = weight[j] * slope[cell[varied]]
                    row[origin[j]] -= weight[j] * slope[cell[origin[j]]]
            for index in range(own.reweighters):
                side, weight = _reweights(own, first + block, index)
                row, slope = out[kind * (1 + side // 2)], by_changes[kind, side]
                for j in range(BLOCK):
                    row[j] += weight[j] * slope[cell[j]]
    return rows


@helper
def _find_cells(own: Any, start: int, work: Any, cells: int, cell_of: Any) -> bool:
    """It leaves the derivative of each row's place by its prediction in `work[EVENT_LOSS]`."""
    place, group = work[SPARE], pointer(own.group + 4 * start, _SHORTS)
    if not spread_over_cells(work[PREDICTION], np.int64(cells), place, work[EVENT_LOSS]):
        return False
    for j in range(len(place)):
        cell_of[j] = np.int32(np.int32(group[j]) * np.int32(cells)) + np.int32(place[j])
    return True


@helper
def _write(rows: Any, figures: Any, work: Any) -> None:
    factors, width = work[EVENT_LOSS], rows.shape[2]
    for index in range(rows.shape[1]):
        target = CURVATURE if index == rows.shape[1] - 1 else MODES + PROFILE_MODES + index - 1
        for block in range(len(rows)):
            out = work[target if index else SLOPE, block * width :]
            factor, row = factors[block * width :], rows[block, index]
            for j in range(width):
                out[j] = row[j] * factor[j]
            for j in range(width if target == CURVATURE else 0):
                out[j] = abs(out[j]) * factor[j]
    if len(rows):
        affine_modes(work)
    for index in range(len(figures)):
        work[SPARE, index] = figures[index]


def assessor(loss_of_histograms: Any) -> Any:
    """The body of a loss's callback, which stands in for `losses.assess`.

    `loss_of_histograms` returns the loss, fills in its `Derivatives` if slopes are wanted, and
    writes the figures that are left at the start of `work[SPARE]`.
    """

    @allocating
    def assess(context: int, address: int, start: int, length: int, with_slopes: int) -> float:
        own = _array(context, CONTEXT, 1)[0]
        shape, width = (MODES + PROFILE_MODES + own.sources, length), own.layers * BLOCK
        singles, doubles = _array(address, _SINGLES, shape), _array(address, _DOUBLES, shape)
        knots = int(0.62 * (length / own.layers / own.groups) ** (1 / 3))
        knots = min(max(knots, own.least_knots), own.most_knots)
        cells, flat = knots * own.cells_per_knot, np.empty(length, np.uint32)
        if not (
            _find_cells(own, start, singles, cells, flat)
            if own.itemsize == 4
            else _find_cells(own, start, doubles, cells, flat)
        ):
            return np.inf
        first, cell_of = start // width, flat.reshape((length // width, width))
        histograms = _histograms(own, first, cell_of, knots)
        size = own.groups * cells
        derivatives = Derivatives(
            np.zeros(size),
            np.zeros(((1 + own.sources) * with_slopes, _WITH_SLOPES, size)),
            np.zeros((2, 2 * own.sources, own.groups)),
            np.zeros((own.groups, _WITH_SLOPES)),
        )
        figures = np.zeros(own.sources + 3)
        loss = loss_of_histograms(own, first, cell_of, histograms, derivatives, figures)
        rows = np.empty((0, 0, 0), np.float32)
        if with_slopes:
            rows = _row_slopes(own, first, cell_of, histograms, derivatives)
        if own.itemsize == 4:
            _write(rows, figures, singles)
        else:
            _write(rows, figures, doubles)
        return loss

    return assess
