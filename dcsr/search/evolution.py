"""The generation loop: islands side by side, and the best tree of each size among them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from math import inf
from random import Random
from typing import Any

from dcsr.formulas.trees import DimensionError, Nodes, Tree
from dcsr.search.encoding import State
from dcsr.search.island_model import IslandModel
from dcsr.search.kinds import STATE_REVISION


class Evolution:
    """Islands share nothing within a generation, so the result does not depend on their places."""

    def __init__(self, islands: IslandModel) -> None:
        self.islands, self.problem, self._codec = islands, islands.here.problem, islands.here.codec
        self.front: list[Tree] = []
        self.generation = self.candidates = 0
        self._unchanged_for = 0
        # Those that were tried by islands which a later release could not restore.
        self._earlier_candidates = 0
        self._engine = [version("dcsr"), STATE_REVISION, *islands.here.layout]

    @property
    def best_loss(self) -> float:
        return self.front[-1].loss if self.front else inf

    @property
    def is_solved(self) -> bool:
        """An exact fit that has stood a while; longer if its size hints at an approximation."""
        if self.best_loss > self.problem.floor:
            return False
        if self.best_loss < self.problem.floor:
            # Exact in float64 too, so it can only get shorter, or gain its last digits.
            # Exchanges and a user's operators may give it a short form that only trees can find.
            has_own = any(it.definition is not None for it in self.problem.grammar.operators)
            has_forms = has_own or self.problem.vocabulary.altered
            longer = min(3 * len(self.front[-1]), 30) if has_forms else 0
            is_flawless = self.problem.is_flawless(self.front[-1])
            wait = min(len(self.front[-1]) // 8, 3) if is_flawless else 6
            return self._unchanged_for >= max(wait, longer)
        return self._unchanged_for >= 4 + len(self.front[-1]) ** 2 / 3

    def begin(self, rng: Random, inherited: Sequence[Nodes] = ()) -> None:
        here = self.islands.here
        first, *_ = [here.add(index, rng.getrandbits(64)) for index in range(here.layout.islands)]
        self.islands.begin()
        first.settle([*inherited, *self.problem.starting_trees(rng)])
        self.front = self.problem.front(first.members)

    def step(self) -> None:
        reports = self.islands.step(self.front)
        front = self.problem.front(
            [*self.front, *(tree for each in reports for tree in each.front)]
        )
        self._unchanged_for = self._unchanged_for + 1 if front[-1:] == self.front[-1:] else 0
        self.candidates = self._earlier_candidates + sum(each.candidates for each in reports)
        self.front, self.generation = front, self.generation + 1

    def state(self) -> State:
        """Only this release need understand `exact`. The rest keeps its meaning in later ones."""
        return {
            "generation": self.generation,
            "candidates": self.candidates,
            "trees": self._portable(self.front),
            "engine": self._engine,
            "exact": {
                "front": self._codec.encode_scored(self.front),
                "unchanged_for": self._unchanged_for,
                "earlier_candidates": self._earlier_candidates,
                "islands": self.islands.states(),
            },
        }

    def resume(self, state: State, rng: Random) -> bool:
        """Whether it goes on exactly. If not, new islands start from the stored trees."""
        self.generation, self.candidates = state["generation"], state["candidates"]
        if state["engine"] == self._engine:
            with suppress(LookupError, DimensionError):
                exact = state["exact"]
                self.front = self._codec.decode_scored(exact["front"])
                # Trees that now mean something else show that the columns are scaled otherwise.
                if self._portable(self.front) == state["trees"]:
                    self.islands.here.restore(dict(enumerate(exact["islands"])))
                    self.islands.begin()
                    self._unchanged_for = exact["unchanged_for"]
                    self._earlier_candidates = exact["earlier_candidates"]
                    return True
        self._earlier_candidates = self.candidates
        self.begin(rng, list(self._inherited(state["trees"])))
        return False

    def _portable(self, trees: Sequence[Tree]) -> list[Any]:
        """In working units, both with the search's own leaves and with those written out."""
        problem, encode = self.problem, self._codec.encode
        return [
            [encode(problem.with_reference(nodes)), encode(problem.written_out(nodes))]
            for tree in trees
            if (nodes := problem.in_working_units(tree))
        ]

    def _inherited(self, portable: Sequence[Any]) -> Iterator[Nodes]:
        for spellings in portable:
            for words in spellings:
                with suppress(LookupError, DimensionError):
                    rest = self.problem.without_reference(self._codec.decode(words))
                    if nodes := self.problem.in_search_units(rest):
                        yield nodes
                    break
