"""Scoring a generation in one call, and fitting its constants by Levenberg–Marquardt."""

from typing import Any

import numpy as np

from dcsr.kernels import losses, machine
from dcsr.kernels.compiling import NO, YES, allocating, helper, kernel, pointer
from dcsr.kernels.layout import BLOCK, CURVATURE, FITTED, HOLE, MODES, PREDICTION, SLOPE, TIED
from dcsr.kernels.linear import add_products, cholesky, solve_lower, solve_upper

# A pole among the events will meet a new event sooner or later, so it has to earn its place.
POLE_PENALTY = 0.05
# Derivatives are gathered this many blocks at a time, which the second cache holds.
_CHUNK = 2


@allocating
def new_rows(rows: int, blocks: int, like: Any) -> Any:
    return machine.aligned(rows * blocks * BLOCK, like).reshape((rows, blocks * BLOCK))


@allocating
def new_work(goal: Any, blocks: int) -> Any:
    return new_rows(MODES + losses.mode_count(goal), blocks, goal.weight)


@allocating
def score(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, space: Any, work: Any, fit: bool
) -> float:
    """One tree's loss on the blocks from `first` on. With `fit`, `work` gets the slopes too."""
    plan, registers = space
    steps = machine.link(codes, values, inputs, plan, registers, fit)
    has_pole = False
    for block in range(work.shape[1] // BLOCK):
        destination = np.int64(work.ctypes.data) + block * BLOCK * work.itemsize
        machine.forward(plan, steps, values, inputs, first + block, destination)
        if fit and not has_pole:
            has_pole = machine.crosses_pole(plan, steps, first + block, registers)
    loss = losses.assess(goal, first * BLOCK, work, fit)
    return loss + POLE_PENALTY * abs(loss) if has_pole else loss


@helper
def _distance_by_blocks(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, blocks: int, space: Any, work: Any
) -> float:
    """As `score`, with `work` one block long, so that predictions never leave the first cache."""
    plan, registers = space
    steps = machine.link(codes, values, inputs, plan, registers, NO)
    loss = 0.0
    for block in range(first, first + blocks):
        machine.forward(plan, steps, values, inputs, block, np.int64(work.ctypes.data))
        loss += losses.distance(goal, block * BLOCK, work, NO)
    return loss if np.isfinite(loss) else np.inf


@allocating
def free_constants(codes: Any) -> Any:
    free = np.empty(len(codes), np.int64)
    count = 0
    for node in range(len(codes)):
        if codes[node] == FITTED or codes[node] == HOLE:
            free[count] = node
            count += 1
    return free[:count]


@allocating
def linearise(
    codes: Any, values: Any, inputs: Any, goal: Any, first: int, space: Any, work: Any, rows: Any
) -> Any:
    """After `score`: the Hessian's lower half, and for each constant its gradient, then modes.

    If `rows` is as long as `work`, it is left holding the slopes, the modes and the Jacobian.
    """
    plan, registers = space
    free = free_constants(codes)
    fixed_rows = 1 + losses.mode_count(goal)
    steps = machine.link(codes, values, inputs, plan, registers, YES)
    machine.link_adjoints(plan, steps, registers)
    output = plan[0, machine.ADDRESS]
    hessian, overlaps = np.zeros((len(free), len(free))), np.zeros((len(free), fixed_rows))
    jacobian, weighted = rows[fixed_rows:], rows[-1]
    for start in range(0, work.shape[1], rows.shape[1]):
        length = min(rows.shape[1], work.shape[1] - start)
        for offset in range(0, length, BLOCK):
            block = first + (start + offset) // BLOCK
            machine.forward(plan, steps, values, inputs, block, output)
            machine.backward(plan, steps, values, inputs, block)
            for row in range(fixed_rows + len(free)):
                if row < fixed_rows:
                    place = (
                        (SLOPE if row == 0 else MODES + row - 1) * work.shape[1] + start + offset
                    )
                    address = np.int64(work.ctypes.data) + place * work.itemsize
                else:
                    address = plan[free[row - fixed_rows], machine.ADJOINT]
                source, copy = pointer(address, rows), rows[row, offset:]
                for j in range(BLOCK):
                    copy[j] = source[j]
            # The derivative by a constant includes those by its copies.
            for node in range(len(codes)):
                if codes[node] == TIED:
                    row = 0
                    while free[row] != node - int(values[node]):
                        row += 1
                    source = pointer(plan[node, machine.ADJOINT], rows)
                    copy = jacobian[row, offset:]
                    for j in range(BLOCK):
                        copy[j] += source[j]
        curvature = work[CURVATURE, start:]
        for row in range(len(free)):
            derivative = jacobian[row]
            for j in range(length):
                weighted[j] = derivative[j] * curvature[j]
            add_products(weighted, jacobian, row + 1, length, hessian[row])
            add_products(derivative, rows, fixed_rows, length, overlaps[row])
    for a in range(len(free)):
        for b in range(a + 1):
            for mode in range(1, fixed_rows):
                sign = losses.mode_sign(goal, mode - 1)
                hessian[a, b] += sign * overlaps[a, mode] * overlaps[b, mode]
    return hessian, overlaps


@allocating
def _descend(
    codes: Any, best: Any, place: Any, iterations: int, tolerance: float, climbs: int
) -> float:
    """Levenberg–Marquardt from the constants `best`, which may take `climbs` steps uphill in a row.

    A step along a narrow, curved valley lands on its wall, and the next one far down its floor.
    Climbing suits a loss that is 1 for a prediction of 0, and never goes higher.
    """
    inputs, goal, first, space, work, rows = place
    loss = score(codes, best, inputs, goal, first, space, work, iterations > 0)
    free, values = free_constants(codes), best.copy()
    least_damping = 1e-6 if work.itemsize == 4 else 1e-13
    damping, has_moved, climbed = 1e-3 if climbs else least_damping, True, 0
    for _ in range(iterations if len(free) and loss < np.inf else 0):
        if has_moved:
            here = linearise(codes, values, inputs, goal, first, space, work, rows)
            if not climbed:
                at_best = here
        lower = cholesky(here[0], damping)
        step = here[1][:, 0].copy()
        solve_lower(lower, step)
        promised = 0.0
        for each in step:
            promised += 0.5 * each * each
        if not promised > tolerance * abs(loss):
            break
        solve_upper(lower, step)
        for index, node in enumerate(free):
            values[node] -= step[index]
        trial_loss = score(codes, values, inputs, goal, first, space, work, YES)
        if trial_loss < loss:
            for node in free:
                best[node] = values[node]
            loss, damping = trial_loss, max(damping / 10, least_damping)
            has_moved, climbed = True, 0
        elif climbed < climbs and trial_loss < 1:
            has_moved, climbed = True, climbed + 1
        else:
            for node in free:
                values[node] = best[node]
            here, damping = at_best, max(damping * 20, 1e-4 if climbs else 0.02)
            has_moved, climbed = False, 0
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
) -> Any:
    """Each tree's loss after fitting its constants, which are changed in place."""
    codes, all_values, starts = programs
    space = machine.workspace(starts, goal.weight)
    is_streamed = iterations == 0 and losses.is_distance(goal) and not goal.is_signed
    work = new_work(goal, 1 if is_streamed else blocks)
    rows = new_rows(len(space[0]) + losses.mode_count(goal) + 2, min(_CHUNK, blocks), goal.weight)
    result = np.empty(len(starts) - 1)
    for tree in range(len(result)):
        own, values = (
            codes[starts[tree] : starts[tree + 1]],
            all_values[starts[tree] : starts[tree + 1]],
        )
        if is_streamed:
            result[tree] = _distance_by_blocks(
                own, values, inputs, goal, first, blocks, space, work
            )
            continue
        place = (inputs, goal, first, space, work, rows)
        result[tree] = _descend(own, values, place, iterations, tolerance, climbs)
    return result


@kernel
def loss_of(prediction: Any, goal: Any) -> float:
    """The loss of predictions that were made elsewhere."""
    work = new_work(goal, len(prediction) // BLOCK)
    for j in range(len(prediction)):
        work[PREDICTION, j] = prediction[j]
    return losses.assess(goal, np.int64(0), work, NO)
