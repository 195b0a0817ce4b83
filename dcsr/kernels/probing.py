"""Finding the term that a tree lacks.

A tree with a hole is linearised once. What each candidate term would gain in that place, with
all constants refitted, then costs a few dot products instead of a fit: it is Rao's score test.
"""

from typing import Any

import numpy as np

from dcsr.kernels import losses, machine
from dcsr.kernels.compiling import NO, YES, kernel, summing
from dcsr.kernels.fitting import fixed_row, linearise, list_free, new_rows, new_space, score
from dcsr.kernels.layout import BLOCK, CURVATURE, HOLE
from dcsr.kernels.linear import add_products, factorise, solve_lower
from dcsr.kernels.machine import FREE, row_of

# In float32, a term with less than this share that is new cannot be told from the present ones.
_LEAST_NOVELTY = 1e-4


@kernel
def best_terms(
    hosts: Any, terms: Any, offers: Any, inputs: Any, goal: Any, first: int, blocks: int
) -> Any:
    """For each host, the best of the terms `offers[host, 0]:offers[host, 1]`, or −1.

    Hosts that follow each other with the same offer share the values of its terms.
    """
    space, fixed = new_space(hosts, goal, blocks, blocks), 1 + losses.mode_count(goal)
    plan, registers = machine.workspace(terms.starts, goal.weight)
    width, widest = len(space.rows) + fixed, 1
    for host in range(len(offers)):
        widest = max(widest, offers[host, 1] - offers[host, 0])
    offered, factors = new_rows(widest, blocks, goal.weight), new_rows(width, blocks, goal.weight)
    sums, lower, products = (
        np.empty((width, width)),
        np.empty((width, width)),
        np.empty((widest, width)),
    )
    chosen = np.empty(len(offers), np.int64)
    low = high = 0
    for host in range(len(offers)):
        if offers[host, 0] != low or offers[host, 1] != high:
            low, high = offers[host, 0], offers[host, 1]
            for term in range(low, high):
                start, end = terms.starts[term], terms.starts[term + 1]
                values = terms.values[start:end]
                steps = machine.link(terms.codes[start:end], values, inputs, plan, registers, NO)
                for block in range(blocks):
                    place = ((term - low) * blocks + block) * BLOCK * offered.itemsize
                    destination = np.int64(offered.ctypes.data) + place
                    machine.forward(plan, steps, values, inputs, first + block, destination)

        chosen[host] = -1
        start, end = hosts.starts[host], hosts.starts[host + 1]
        codes, values = hosts.codes[start:end], hosts.values[start:end]
        loss, steps = score(codes, values, inputs, goal, first, space, YES, YES)
        if loss == np.inf:
            continue
        linearise(codes, values, inputs, goal, first, space, steps, sums)
        free, hole = list_free(codes, space.plan), 0
        while codes[space.plan[hole, FREE]] != HOLE:
            hole += 1
        _products(offered, high - low, space, fixed, free, hole, factors, products)
        # The hole is no constant of the host, so a term need not be new with respect to it.
        sums[fixed + hole, hole] = 0
        factorise(sums[fixed:], free, 1e-5, lower)
        solve_lower(lower, sums[0][:free])

        best = 0.0
        for term in range(low, high):
            own = products[term - low]
            shared, size = own[fixed : fixed + free], own[fixed + free]
            slope, novelty = own[0], size
            for mode in range(1, fixed):
                signed = losses.mode_sign(goal, mode - 1) * own[mode]
                novelty += signed * own[mode]
                for index in range(free):
                    shared[index] += signed * sums[mode, index]
            solve_lower(lower, shared)
            for index in range(free):
                slope -= shared[index] * sums[0, index]
                novelty -= shared[index] * shared[index]
            # A longer term has to gain more.
            length = terms.starts[term + 1] - terms.starts[term]
            gain = slope * slope / novelty / np.sqrt(length + 3)
            if novelty > _LEAST_NOVELTY * size and gain > best:
                best, chosen[host] = gain, term
    return chosen


@summing
def _products(
    terms: Any, count: int, space: Any, fixed: int, free: int, hole: int, factors: Any, totals: Any
) -> None:
    """For the change that each term makes in the hole, a row of `totals`.

    It has the change's overlaps with the slopes, the modes and the host's constants, and its size.
    """
    events, width = terms.shape[1], fixed + free
    carrier, curvature = row_of(space.rows, hole, 0), row_of(space.work, CURVATURE, 0)
    for row in range(width):
        factor = row_of(factors, row, 0)
        source = (
            fixed_row(space.work, row, 0) if row < fixed else row_of(space.rows, row - fixed, 0)
        )
        for j in range(events):
            factor[j] = source[j] * carrier[j]
        for j in range(0 if row < fixed else events):
            factor[j] *= curvature[j]
    for term in range(count):
        for column in range(width + 1):
            totals[term, column] = 0
    # One block of the factors stays in the first cache while all the terms pass.
    for start in range(0, events, BLOCK):
        weight = row_of(factors, fixed + hole, start)
        for term in range(count):
            values, size = row_of(terms, term, start), terms.dtype.type(0)
            for j in range(BLOCK):
                size += values[j] * values[j] * weight[j]
            totals[term, width] += size
            add_products(values, factors, width, start, np.int64(BLOCK), row_of(totals, term, 0))
