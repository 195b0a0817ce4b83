"""The generation loop: islands side by side, and the best tree of each size among them."""

from concurrent.futures import Executor
from math import inf
from random import Random

from dcsr.search.kinds import new_island
from dcsr.search.problem import Problem
from dcsr.search.selection import pareto_front
from dcsr.trees import Tree


class Evolution:
    """Islands share nothing within a generation, so the result does not depend on the threads."""

    def __init__(self, problem: Problem, population_size: int, islands: int, rng: Random) -> None:
        self.problem = problem
        self.islands = [
            new_island(problem, index, islands, population_size, Random(rng.getrandbits(64)))
            for index in range(islands)
        ]
        self.islands[0].settle(problem.starting_trees(rng))
        self.front: list[Tree] = pareto_front(self.islands[0].members)
        self.generation = 0
        self._unchanged_for = 0

    @property
    def best_loss(self) -> float:
        return self.front[-1].loss if self.front else inf

    @property
    def candidates(self) -> int:
        return sum(island.candidates for island in self.islands)

    @property
    def is_solved(self) -> bool:
        """An exact fit that has stood a while; longer if its size hints at an approximation."""
        if self.best_loss > self.problem.floor:
            return False
        return self._unchanged_for >= 4 + len(self.front[-1]) ** 2 / 10

    def step(self, pool: Executor | None) -> None:
        list((pool.map if pool else map)(lambda island: island.step(self.front), self.islands))
        members = [member for island in self.islands for member in pareto_front(island.members)]
        front = pareto_front([*self.front, *members])
        self._unchanged_for = self._unchanged_for + 1 if front[-1:] == self.front[-1:] else 0
        self.front, self.generation = front, self.generation + 1
