"""Ranking trees by loss and size together."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from math import inf
from operator import itemgetter
from random import Random

import numpy as np

from dcsr.formulas.trees import Nodes, Tree
from dcsr.tables.arrays import Floats

# Losses this close belong to one function written in two ways.
_SAME_LOSS = 3e-6

Size = Callable[[Nodes], int]


def pareto_order(sizes: Sequence[int], losses: Sequence[float]) -> list[tuple[int, int]]:
    """(front, index) pairs from best to worst, without repeats and failures.

    Front 0 holds the trees that nothing as small beats; front 1 the same for the rest.
    """
    distinct: list[int] = []
    last = -inf
    for index in sorted(range(len(losses)), key=losses.__getitem__):
        if (loss := losses[index]) == inf:
            break
        if not distinct or loss - last > _SAME_LOSS * abs(loss):
            distinct.append(index)
            last = loss
        elif (sizes[index], index) < (sizes[distinct[-1]], distinct[-1]):
            distinct[-1], last = index, loss
    # The size of each front's latest tree, which never falls from one front to the next.
    smallest: list[float] = []
    ranked = []
    for index in distinct:
        front = bisect_right(smallest, sizes[index])
        smallest[front : front + 1] = [sizes[index]]
        ranked.append((front, index))
    return sorted(ranked, key=itemgetter(0))


def least_losses(sizes: Sequence[int], losses: Sequence[float], wanted: Sequence[int]) -> Floats:
    """For each `wanted` size, the least loss of the trees that are at most as large."""
    least = np.full(max([0, *sizes]) + 1, inf)
    np.minimum.at(least, np.array(sizes, np.intp), losses)
    return np.minimum.accumulate(least)[np.array(wanted, np.intp).clip(0, len(least) - 1)]


def elite(trees: Sequence[Tree], count: int, size: Size = len) -> list[Tree]:
    order = pareto_order([*map(size, trees)], [tree.loss for tree in trees])
    return [trees[index] for _, index in order[:count]]


def pareto_front(trees: Iterable[Tree], size: Size = len) -> list[Tree]:
    """From the smallest tree to the most accurate."""
    trees = list(trees)
    order = pareto_order([*map(size, trees)], [tree.loss for tree in trees])
    return [trees[index] for front, index in reversed(order) if front == 0]


def tournament(ranked: Sequence[Tree], rng: Random) -> Tree:
    """The better of two from `elite`'s list: by their place in it or, as often, by loss alone."""
    first, second = int(rng.random() * len(ranked)), int(rng.random() * len(ranked))
    if rng.random() < 0.5:
        return ranked[min(first, second)]
    return ranked[first if ranked[first].loss <= ranked[second].loss else second]
