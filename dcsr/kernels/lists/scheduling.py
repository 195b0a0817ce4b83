"""From a graph of instructions to the order in which they run, and the register of each."""

from typing import Any

import numpy as np

from dcsr.kernels.compiling import allocating
from dcsr.kernels.lists.instructions import (
    BACKWARD,
    CODE,
    FORWARD,
    NONE,
    PAIR,
    SCOPE,
    STORE,
    A,
    B,
)

# A step has the CODE, SCOPE, A and B of its instruction, with registers in the place of rows. It
# also has its own register, its row, and the end of the loop over pairs that it stands in, or 0.
OUT, ROW, LOOP_END, WIDTH = range(4, 8)


@allocating
def _ordered(graph: Any) -> Any:
    """The steps that the STOREs need, still with rows for operands.

    A row's stage is the number of loops over pairs that must end before it is known. A value for
    each pair is never kept, so it is computed again in each loop that needs it.
    """
    rows = len(graph)
    stages, needs = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    last_stage = 0
    for row in range(rows):
        for side in (A, B):
            if graph[row, side] != NONE:
                stages[row] = max(stages[row], stages[int(graph[row, side])])
        stages[row] += graph[row, CODE] in (FORWARD, BACKWARD)
        last_stage = max(last_stage, stages[row])
    # Each stage has two phases: its own rows, and then a loop. `needs` has a bit for each phase.
    for row in range(rows - 1, -1, -1):
        if needs[row] or graph[row, CODE] == STORE:
            if graph[row, SCOPE] != PAIR:
                needs[row] = 1 << (2 * stages[row] - (graph[row, CODE] in (FORWARD, BACKWARD)))
            for side in (A, B):
                if graph[row, side] != NONE:
                    needs[int(graph[row, side])] |= needs[row]
    steps, count = np.zeros((rows * max(last_stage, 1), WIDTH), np.int64), 0
    for phase in range(2 * last_stage + 1):
        start = count
        for row in range(rows):
            if needs[row] >> phase & 1:
                for column in (CODE, SCOPE, A, B):
                    steps[count, column] = int(graph[row, column])
                steps[count, ROW] = row
                count += 1
        for step in range(start, count):
            steps[step, LOOP_END] = count * (phase & 1)
    return steps[:count]


@allocating
def schedule(graph: Any) -> Any:
    """The steps, and the number of registers. These are used again, which spares the cache."""
    steps = _ordered(graph)
    count = len(steps)
    # First the operands become the steps that make them, each of which learns its last reader.
    makers, last_readers = np.zeros(len(graph), np.int64), np.zeros(count, np.int64)
    for step in range(count):
        for side in (A, B):
            if steps[step, side] != NONE:
                maker = steps[step, side] = makers[steps[step, side]]
                # What a loop reads from outside must last through all its rounds.
                is_outside = steps[step, LOOP_END] and steps[maker, SCOPE] != PAIR
                last_readers[maker] = steps[step, LOOP_END] - 1 if is_outside else step
        makers[steps[step, ROW]] = last_readers[step] = step
    # The steps that are last read by the same one form a chain.
    heads, links = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for step in range(count):
        links[step], heads[last_readers[step]] = heads[last_readers[step]], step + 1
    free = np.zeros(count, np.int64)
    registers = unused = 0
    for step in range(count):
        for side in (A, B):
            steps[step, side] = steps[step if steps[step, side] == NONE else steps[step, side], OUT]
        # A running total cannot lie where its loop keeps something else in the next round.
        if unused and steps[step, CODE] not in (FORWARD, BACKWARD):
            unused -= 1
            steps[step, OUT] = free[unused]
        else:
            steps[step, OUT] = registers
            registers += 1
        ended = heads[step]
        while ended:
            free[unused] = steps[ended - 1, OUT]
            unused += 1
            ended = links[ended - 1]
    return steps, registers
