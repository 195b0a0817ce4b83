"""Finding the term that a tree lacks.

A tree with a hole is linearised once. What each candidate term would gain in that place, with
all constants refitted, then costs a few dot products instead of a fit: it is Rao's score test.
"""

from typing import Any

import numpy as np

from dcsr.kernels import losses, machine
from dcsr.kernels.compiling import NO, YES, kernel
from dcsr.kernels.fitting import free_constants, linearise, new_rows, new_work, score
from dcsr.kernels.layout import BLOCK, CURVATURE, HOLE
from dcsr.kernels.linear import add_products, cholesky, solve_lower

# In float32, a term with less than this share that is new cannot be told from the present ones.
_LEAST_NOVELTY = 1e-4


@kernel
def best_terms(
    hosts: Any, terms: Any, offers: Any, inputs: Any, goal: Any, first: int, blocks: int
) -> Any:
    """For each host, the best of the terms `offers[host, 0]:offers[host, 1]`, or −1."""
    space = machine.workspace(hosts.starts, goal.weight)
    term_plan, term_registers = machine.workspace(terms.starts, goal.weight)
    work = new_work(goal, blocks)
    fixed_rows = 1 + losses.mode_count(goal)
    rows = new_rows(len(space[0]) + fixed_rows + 1, blocks, goal.weight)
    scratch = new_rows(np.int64(2), blocks, goal.weight)
    change, weighted, curvature = scratch[0], scratch[1], work[CURVATURE]
    events = blocks * BLOCK
    chosen = np.empty(len(offers), np.int64)
    for host in range(len(offers)):
        chosen[host] = -1
        codes = hosts.codes[hosts.starts[host] : hosts.starts[host + 1]]
        values = hosts.values[hosts.starts[host] : hosts.starts[host + 1]]
        if score(codes, values, inputs, goal, first, space, work, YES) == np.inf:
            continue
        hessian, overlaps = linearise(codes, values, inputs, goal, first, space, work, rows)
        free = free_constants(codes)
        hole = 0
        while codes[free[hole]] != HOLE:
            hole += 1
        carrier = rows[fixed_rows + hole]
        # The hole is no constant of the host, so a term need not be new with respect to it.
        hessian[hole, hole] = 0
        lower = cholesky(hessian, 1e-5)
        gradient = overlaps[:, 0].copy()
        solve_lower(lower, gradient)

        best = 0.0
        for term in range(offers[host, 0], offers[host, 1]):
            start, end = terms.starts[term], terms.starts[term + 1]
            constants = terms.values[start:end]
            steps = machine.link(
                terms.codes[start:end], constants, inputs, term_plan, term_registers, NO
            )
            for block in range(blocks):
                destination = np.int64(change.ctypes.data) + block * BLOCK * change.itemsize
                machine.forward(term_plan, steps, constants, inputs, first + block, destination)
            for j in range(events):
                change[j] *= carrier[j]
                weighted[j] = change[j] * curvature[j]
            sums = np.zeros(1 + fixed_rows + len(free))
            own, shared = sums[1 : 1 + fixed_rows], sums[1 + fixed_rows :]
            add_products(weighted, scratch, np.int64(1), events, sums)
            add_products(change, rows, fixed_rows, events, own)
            add_products(weighted, rows[fixed_rows:], len(free), events, shared)
            slope, novelty = own[0], sums[0]
            for mode in range(1, fixed_rows):
                signed = losses.mode_sign(goal, mode - 1) * own[mode]
                novelty += signed * own[mode]
                for index in range(len(free)):
                    shared[index] += signed * overlaps[index, mode]
            solve_lower(lower, shared)
            for index in range(len(free)):
                slope -= shared[index] * gradient[index]
                novelty -= shared[index] ** 2
            # A longer term has to gain more.
            gain = slope**2 / novelty / np.sqrt(end - start + 3)
            if novelty > _LEAST_NOVELTY * sums[0] and gain > best:
                best, chosen[host] = gain, term
    return chosen
