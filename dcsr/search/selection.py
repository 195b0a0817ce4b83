"""Ranking trees by loss and size together."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from random import Random

from dcsr.formulas.trees import Nodes, Tree

# Losses this close belong to one function written in two ways.
_SAME_LOSS = 3e-6

Size = Callable[[Nodes], int]


def pareto_order(sizes: Sequence[int], losses: Sequence[float]) -> list[tuple[int, int]]:
    """(front, index) pairs from best to worst, without repeats and failures.

    Front 0 holds the trees that nothing as small beats; front 1 the same for the rest.
    """
    distinct: list[int] = []
    for index in sorted(range(len(losses)), key=losses.__getitem__):
        if losses[index] == inf:
            break
        if not distinct or losses[index] - losses[distinct[-1]] > _SAME_LOSS * abs(losses[index]):
            distinct.append(index)
        elif (sizes[index], index) < (sizes[distinct[-1]], distinct[-1]):
            distinct[-1] = index
    smallest: list[float] = []
    ranked = []
    for index in distinct:
        front = next((f for f, size in enumerate(smallest) if sizes[index] < size), len(smallest))
        smallest[front : front + 1] = [sizes[index]]
        ranked.append((front, index))
    return sorted(ranked, key=lambda pair: pair[0])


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
    first, second = (int(rng.random() * len(ranked)) for _ in range(2))
    if rng.random() < 0.5:
        return ranked[min(first, second)]
    return ranked[first if ranked[first].loss <= ranked[second].loss else second]
