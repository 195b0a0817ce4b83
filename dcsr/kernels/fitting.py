"""Scoring a generation in one call, and fitting its constants by Levenberg–Marquardt."""

from typing import Any, NamedTuple

import numpy as np

from dcsr.kernels import losses, machine
from dcsr.kernels.compiling import NO, allocating, helper, inlined, kernel, pointer
from dcsr.kernels.layout import BLOCK, CURVATURE, FITTED, HOLE, MODES, PREDICTION, SLOPE, TIED
from dcsr.kernels.linear import add_products, factorise, solve_lower, solve_upper
from dcsr.kernels.machine import ADJOINT, FREE, row_of

# A pole among the events will meet a new event sooner or later, so it has to earn its place.
POLE_PENALTY = 0.05
# Derivatives are gathered this many blocks at a time, which the second cache holds.
_CHUNK = 2
# A fit may gain a little more than its linearisation promises.
_OPTIMISM = 1.05


class Space(NamedTuple):
    """The memory that the trees of one call use in turn. `work` is that of the loss.

    `rows` has the output's derivative by each constant, and one spare row.
    """

    plan: Any
    registers: Any
    work: Any
    rows: Any


@allocating
def new_rows(rows: int, blocks: int, like: Any) -> Any:
    return machine.aligned(rows * blocks * BLOCK, like).reshape((rows, blocks * BLOCK))


@allocating
def new_space(programs: Any, goal: Any, blocks: int, chunk: int) -> Space:
    """For a loss on so many `blocks`, and derivatives on a `chunk` of them."""
    most = 1
    for tree in range(len(programs.starts) - 1):
        count = 0
        for node in range(programs.starts[tree], programs.starts[tree + 1]):
            count += _is_free(programs.codes[node])
        most = max(most, count)
    plan, registers = machine.workspace(programs.starts, goal.weight)
    work = new_rows(MODES + losses.mode_count(goal), blocks, goal.weight)
    return Space(plan, registers, work, new_rows(most + 1, chunk, goal.weight))


@inlined
def _is_free(code: int) -> bool:
    return (code == FITTED) | (code == HOLE)


@helper
def list_free(codes: Any, plan: Any) -> int:
    """Note in the plan which nodes are fitted, and return their number."""
    count = 0
    for node in range(len(codes)):
        if _is_free(codes[node]):
            plan[count, FREE] = node
            count += 1
    return count


@helper
def score(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, space: Any, fit: bool, slopes: bool
) -> tuple[float, int]:
    """One tree's loss on the blocks from `first` on, and its number of steps.

    In a `fit` a pole is charged for, and `linearise` may follow if there are `slopes`.
    """
    plan, registers, work, _ = space
    steps = machine.link(codes, values, inputs, plan, registers, fit)
    has_pole = False
    for block in range(work.shape[1] // BLOCK):
        destination = np.int64(work.ctypes.data) + block * BLOCK * work.itemsize
        machine.forward(plan, steps, values, inputs, first + block, destination)
        if fit and not has_pole:
            has_pole = machine.crosses_pole(plan, steps, first + block, registers)
    loss = losses.assess(goal, first * BLOCK, work, slopes)
    return loss + POLE_PENALTY * abs(loss) if has_pole else loss, steps


@inlined
def fixed_row(work: Any, row: int, start: int) -> Any:
    """The slopes for row 0, and after them the modes."""
    return row_of(work, SLOPE if row == 0 else MODES + row - 1, start)


@helper
def linearise(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, space: Any, steps: int, sums: Any
) -> None:
    """Right after `score`, fill `sums`, which has a column for each constant.

    Its rows are the gradient, the overlap with each mode, and then the Hessian's lower half.
    If `space.rows` is as long as the window, it is left holding the Jacobian.
    """
    plan, registers, work, rows = space
    free, fixed, events = list_free(codes, plan), 1 + losses.mode_count(goal), work.shape[1]
    machine.link_adjoints(plan, steps, registers)
    for row in range(fixed + free):
        for column in range(free):
            sums[row, column] = 0
    # The registers still hold the last block, so it goes first.
    for start in range((events - 1) // rows.shape[1] * rows.shape[1], -1, -rows.shape[1]):
        length = min(rows.shape[1], events - start)
        for offset in range(length - BLOCK, -1, -BLOCK):
            block = first + (start + offset) // BLOCK
            if start + offset + BLOCK < events:
                output = np.int64(work.ctypes.data) + (start + offset) * work.itemsize
                machine.forward(plan, steps, values, inputs, block, output)
            machine.backward(plan, steps, values, inputs, block)
            for row in range(free):
                source = pointer(plan[plan[row, FREE], ADJOINT], rows)
                copy = row_of(rows, row, offset)
                for j in range(BLOCK):
                    copy[j] = source[j]
            # The derivative by a constant includes those by its copies.
            for node in range(len(codes)):
                if codes[node] == TIED:
                    row = 0
                    while plan[row, FREE] != node - int(values[node]):
                        row += 1
                    source, copy = pointer(plan[node, ADJOINT], rows), row_of(rows, row, offset)
                    for j in range(BLOCK):
                        copy[j] += source[j]
        curvature, weighted = row_of(work, CURVATURE, start), row_of(rows, free, 0)
        for row in range(fixed + free):
            vector, count = fixed_row(work, row, start), free
            if row >= fixed:
                vector, count = weighted, row - fixed + 1
                derivative = row_of(rows, row - fixed, 0)
                for j in range(length):
                    weighted[j] = derivative[j] * curvature[j]
            add_products(vector, rows, count, np.int64(0), length, row_of(sums, row, 0))
    for mode in range(1, fixed):
        sign = losses.mode_sign(goal, mode - 1)
        for a in range(free):
            for b in range(a + 1):
                sums[fixed + a, b] += sign * sums[mode, a] * sums[mode, b]


@helper
def _distance_by_blocks(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, blocks: int, space: Any
) -> float:
    """As `score`, with `work` one block long, so that predictions never leave the first cache."""
    plan, registers, work, _ = space
    steps = machine.link(codes, values, inputs, plan, registers, NO)
    loss = 0.0
    for block in range(first, first + blocks):
        machine.forward(plan, steps, values, inputs, block, np.int64(work.ctypes.data))
        loss += losses.distance(goal, block * BLOCK, work, NO)
    return loss if np.isfinite(loss) else np.inf


@helper
def _descend(
    codes: Any, values: Any, place: Any, iterations: int, tolerance: float, climbs: int, bar: float
) -> float:
    """Levenberg–Marquardt on the constants `values`, which may take `climbs` steps uphill in a row.

    A step along a narrow, curved valley lands on its wall, and the next one far down its floor.
    Climbing suits a loss that is 1 for a prediction of 0, and never goes higher.
    The fit is given up once even the linearised tree cannot bring the loss below the `bar`.
    """
    inputs, goal, first, space, matrices = place
    plan, fixed = space.plan, 1 + losses.mode_count(goal)
    free = list_free(codes, plan)
    # Two linearisations are kept: that at the best constants, and that of a climb from there.
    lower, best, step = matrices[2], matrices[3][0], matrices[3][1][:free]
    least_damping = 1e-6 if space.work.itemsize == 4 else 1e-13
    damping, loss, climbed = 1e-2 if climbs else least_damping, np.inf, 0
    left = iterations if free else 0
    while True:
        trial, steps = score(codes, values, inputs, goal, first, space, iterations > 0, left > 0)
        has_moved = True
        if trial < loss:
            for index in range(free):
                best[index] = values[plan[index, FREE]]
            loss, damping, climbed = trial, max(damping / 10, least_damping), 0
        elif loss == np.inf:
            return loss
        elif climbed < climbs and trial < 1:
            climbed += 1
        else:
            for index in range(free):
                values[plan[index, FREE]] = best[index]
            damping, has_moved, climbed = max(damping * 20, 1e-4 if climbs else 0.02), False, 0
        if not left:
            break
        left -= 1
        here = matrices[1 if climbed else 0]
        if has_moved:
            linearise(codes, values, inputs, goal, first, space, steps, here)
        factorise(here[fixed:], free, damping, lower)
        for index in range(free):
            step[index] = here[0, index]
        solve_lower(lower, step)
        promised = 0.0
        for index in range(free):
            promised += 0.5 * step[index] * step[index]
        if not promised > tolerance * abs(loss) or loss - _OPTIMISM * promised > bar:
            break
        solve_upper(lower, step)
        for index in range(free):
            values[plan[index, FREE]] -= step[index]
    for index in range(free):
        values[plan[index, FREE]] = best[index]
    return loss


@kernel
def fit_programs(
    programs: Any,
    inputs: Any,
    goal: Any,
    first: int,
    blocks: int,
    iterations: int,
    tolerance: float,
    climbs: int,
    bars: Any,
) -> Any:
    """Each tree's loss after fitting its constants, which are changed in place."""
    codes, all_values, starts = programs
    is_streamed = iterations == 0 and losses.is_distance(goal) and not goal.is_signed
    space = new_space(programs, goal, 1 if is_streamed else blocks, min(_CHUNK, blocks))
    width = len(space.rows)
    place = (inputs, goal, first, space, np.empty((4, width + losses.mode_count(goal), width)))
    result = np.empty(len(starts) - 1)
    for tree in range(len(result)):
        start, end = starts[tree], starts[tree + 1]
        own, values = codes[start:end], all_values[start:end]
        if is_streamed:
            result[tree] = _distance_by_blocks(own, values, inputs, goal, first, blocks, space)
        else:
            result[tree] = _descend(own, values, place, iterations, tolerance, climbs, bars[tree])
    return result


@kernel
def loss_of(prediction: Any, goal: Any) -> float:
    """The loss of predictions that were made elsewhere."""
    work = new_rows(MODES + losses.mode_count(goal), len(prediction) // BLOCK, prediction)
    for j in range(len(prediction)):
        work[PREDICTION, j] = prediction[j]
    return losses.assess(goal, np.int64(0), work, NO)
