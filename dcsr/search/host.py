"""The islands that one process holds."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any, NamedTuple

from dcsr.formulas.trees import Tree
from dcsr.search.encoding import Codec, State
from dcsr.search.kinds import AnyIsland, new_island
from dcsr.search.problem import Problem


class Layout(NamedTuple):
    islands: int
    population_size: int


class Report(NamedTuple):
    """What an island adds to the front, the candidates it has tried, and its step's CPU time."""

    front: list[Tree]
    candidates: int
    seconds: float


class Host:
    def __init__(self, problem: Problem, layout: Layout) -> None:
        self.problem, self.layout = problem, layout
        vocabulary = problem.vocabulary
        lists = vocabulary.lists.lists if vocabulary.lists else None
        self.codec = Codec(vocabulary.all_leaves, vocabulary.all_operators, lists)
        self.islands: dict[int, AnyIsland] = {}
        self._pool: ThreadPoolExecutor | None = None

    def add(self, index: int, seed: int) -> AnyIsland:
        self.islands[index] = new_island(self.problem, index, *self.layout, Random(seed))
        return self.islands[index]

    def restore(self, states: Mapping[int, State]) -> None:
        for index, state in states.items():
            self.add(index, 0).restore(state, self.codec)

    def hold(self, indices: Sequence[int], arrivals: Mapping[int, State], threads: int) -> None:
        """Keep only these islands, some of which may be new here."""
        self.restore(arrivals)
        self.islands = {index: self.islands[index] for index in indices}
        self.close()
        # An island keeps one thread busy; more threads than islands share each one's scoring.
        if threads > max(len(indices), 1):
            self.problem.scorer.pool = ThreadPoolExecutor(threads)
        if min(threads, len(indices)) > 1:
            self._pool = ThreadPoolExecutor(threads)

    def step(self, indices: Sequence[int], front: Sequence[Tree]) -> dict[int, Report]:
        known = set(map(id, front))

        def report(index: int) -> Report:
            island, start = self.islands[index], time.thread_time()
            island.step(front)
            best = [t for t in self.problem.front([*front, *island.members]) if id(t) not in known]
            return Report(best, island.candidates, time.thread_time() - start)

        each: Callable[..., Any] = self._pool.map if self._pool else map
        return dict(zip(indices, each(report, indices), strict=True))

    def states(self, indices: Sequence[int]) -> dict[int, State]:
        return {index: self.islands[index].state(self.codec) for index in indices}

    def close(self) -> None:
        for pool in (self._pool, self.problem.scorer.pool):
            if pool:
                pool.shutdown(cancel_futures=True)
        self._pool = self.problem.scorer.pool = None
