"""A register machine that runs one tree on a block of events, forwards and backwards."""

from typing import Any

import numpy as np

from dcsr.kernels import loops
from dcsr.kernels.compiling import allocating, call_address, helper, inlined, pointer, summing
from dcsr.kernels.layout import BLOCK, CUSTOM, DIV, FITTED, HOLE, LEAF, POW, TIED, UNARY

# A plan has a row for each node. Its values for block b lie at ADDRESS + b * STRIDE. ADJOINT is
# where the output's derivative by this node lies, or 0 if no fitted constant is below it.
# RELEASED is a stack of the places that are free again.
CODE, ADDRESS, STRIDE, RIGHT, END, ADJOINT, SIGNS, RELEASED = range(8)
# The rest of its first rows lists the operators in the order they run, with all that a step needs.
STEP, STEP_CODE, OUT, A, A_STRIDE, B, B_STRIDE = range(8, 15)
# The last column lists the nodes whose constants are fitted.
FREE, PLAN_WIDTH = 15, 16
_ALIGNMENT = 64


@allocating
def aligned(length: int, like: Any) -> Any:
    """An empty array whose vector loads never straddle cache lines."""
    raw = np.empty(length + _ALIGNMENT, like.dtype)
    start = (-np.int64(raw.ctypes.data) % _ALIGNMENT) // raw.itemsize
    return raw[start : start + length]


@allocating
def workspace(starts: Any, like: Any) -> Any:
    """A plan and registers that fit the longest of these programs."""
    longest = 1
    for index in range(len(starts) - 1):
        longest = max(longest, starts[index + 1] - starts[index])
    return np.empty((longest, PLAN_WIDTH), np.int64), aligned((2 * longest + 1) * BLOCK, like)


@inlined
def row_of(rows: Any, row: int, start: int) -> Any:
    """`rows[row, start:]` as a pointer, which costs less to make and to compile than a slice."""
    return pointer(np.int64(rows.ctypes.data) + (row * rows.shape[1] + start) * rows.itemsize, rows)


@inlined
def _fill(out: Any, value: Any) -> None:
    for j in range(BLOCK):
        out[j] = value


@helper
def link(codes: Any, values: Any, inputs: Any, plan: Any, registers: Any, keep: bool) -> int:
    """Give every node its place in memory; returns the number of steps.

    Unless it is to `keep` every node's values, places are used again, which spares the cache.
    """
    columns = inputs.columns
    row = BLOCK * columns.itemsize
    free = np.int64(registers.ctypes.data)
    steps = released = 0
    for node in range(len(codes) - 1, -1, -1):
        code = codes[node]
        plan[node, CODE], plan[node, END] = code, node + 1
        plan[node, ADJOINT] = code in (FITTED, TIED, HOLE)
        if code >= LEAF:
            plan[node, ADDRESS] = np.int64(columns.ctypes.data) + (code - LEAF) * row
            plan[node, STRIDE] = columns.shape[1] * row
            continue
        if code > HOLE and released:
            released -= 1
            plan[node, ADDRESS] = plan[released, RELEASED]
        else:
            plan[node, ADDRESS] = free
            free += row
        plan[node, STRIDE] = plan[node, SIGNS] = 0
        if code <= HOLE:
            original = node - int(values[node]) if code == TIED else node
            _fill(pointer(plan[node, ADDRESS], registers), values[original])
            continue
        is_binary = inputs.functions[code - CUSTOM, 0] == 2 if code >= CUSTOM else code < UNARY
        left = node + 1
        right = plan[left, END] if is_binary else left
        plan[node, RIGHT], plan[node, END] = right, plan[right, END]
        plan[node, ADJOINT] = plan[left, ADJOINT] | plan[right, ADJOINT]
        plan[steps, STEP], plan[steps, STEP_CODE] = node, code
        plan[steps, OUT] = plan[node, ADDRESS]
        plan[steps, A], plan[steps, A_STRIDE] = plan[left, ADDRESS], plan[left, STRIDE]
        plan[steps, B], plan[steps, B_STRIDE] = plan[right, ADDRESS], plan[right, STRIDE]
        steps += 1
        for side in range(0 if keep else 1 + is_binary):
            child = right if side else left
            if HOLE < codes[child] < LEAF:
                plan[released, RELEASED] = plan[child, ADDRESS]
                released += 1
    return steps


@inlined
def at(plan: Any, node: int, block: int, like: Any) -> Any:
    return pointer(plan[node, ADDRESS] + block * plan[node, STRIDE], like)


@helper
def forward(plan: Any, steps: int, values: Any, inputs: Any, block: int, destination: int) -> None:
    """Run a linked tree on one block, and leave its output at the address `destination`."""
    like = inputs.columns
    if steps == 0:
        out, only = pointer(destination, like), at(plan, 0, block, like)
        for j in range(BLOCK):
            out[j] = only[j]
        return
    plan[0, ADDRESS] = plan[steps - 1, OUT] = destination
    for step in range(steps):
        own = pointer(np.int64(plan.ctypes.data) + step * PLAN_WIDTH * plan.itemsize, plan)
        code, out = own[STEP_CODE], pointer(own[OUT], like)
        a = pointer(own[A] + block * own[A_STRIDE], like)
        b = pointer(own[B] + block * own[B_STRIDE], like)
        if code < UNARY:
            loops.binary(code, out, a, b, 0.0)
        elif code < CUSTOM:
            exponent = values[own[STEP]]
            if code == POW and exponent == int(exponent) and 0 <= exponent <= 16:
                # Repeated products vectorise, which the C library's power does not.
                _fill(out, 1)
                for _ in range(int(exponent)):
                    for j in range(BLOCK):
                        out[j] *= a[j]
            else:
                loops.unary(code, out, a, exponent)
        else:
            function = inputs.functions[code - CUSTOM, 1]
            for j in range(BLOCK):
                out[j] = call_address(function, (np.float64(a[j]), np.float64(b[j])))


@summing
def crosses_pole(plan: Any, steps: int, block: int, like: Any) -> bool:
    """Whether a denominator has had both signs, in this block and those since `link`."""
    crossed = False
    for step in range(steps):
        node = plan[step, STEP]
        if plan[node, CODE] == DIV:
            denominator = at(plan, plan[node, RIGHT], block, like)
            positive = np.int32(0)
            for j in range(BLOCK):
                positive = np.int32(positive + (denominator[j] > 0))
            plan[node, SIGNS] |= (positive > 0) + 2 * (positive < BLOCK)
            crossed |= plan[node, SIGNS] == 3
    return crossed


@helper
def link_adjoints(plan: Any, steps: int, registers: Any) -> None:
    """After `link`, give derivatives their places in the upper half of the registers."""
    row = BLOCK * registers.itemsize
    free = np.int64(registers.ctypes.data) + len(plan) * row
    plan[0, ADJOINT] = free
    _fill(pointer(free, registers), 1)
    for step in range(steps - 1, -1, -1):
        node = plan[step, STEP]
        for child in (node + 1, plan[node, RIGHT]):
            if plan[child, ADJOINT] != 1:
                continue
            if loops.is_passed_on(2 * plan[node, CODE] + (child != node + 1)):
                plan[child, ADJOINT] = plan[node, ADJOINT]
            else:
                free += row
                plan[child, ADJOINT] = free


@helper
def backward(plan: Any, steps: int, values: Any, inputs: Any, block: int) -> None:
    """After `forward` on this block, the output's derivative by every fitted constant."""
    like = inputs.columns
    for step in range(steps - 1, -1, -1):
        node = plan[step, STEP]
        code, left, right = plan[node, CODE], node + 1, plan[node, RIGHT]
        for side in range(1 if left == right else 2):
            child, sibling = (left, right) if side == 0 else (right, left)
            if plan[child, ADJOINT] == 0 or loops.is_passed_on(2 * code + side):
                continue
            down, up = pointer(plan[child, ADJOINT], like), pointer(plan[node, ADJOINT], like)
            out, own = at(plan, node, block, like), at(plan, child, block, like)
            other = at(plan, sibling, block, like)
            if code < CUSTOM:
                loops.gradient(
                    2 * code + side, down, up, out, own, other, like.dtype.type(values[node])
                )
            else:
                function = inputs.functions[code - CUSTOM, 2 + side]
                a, b = (own, other) if side == 0 else (other, own)
                for j in range(BLOCK):
                    down[j] = up[j] * call_address(function, (np.float64(a[j]), np.float64(b[j])))
