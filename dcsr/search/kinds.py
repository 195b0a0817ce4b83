"""What a search asks of an island, and which kind each of its islands is."""

from collections.abc import Sequence
from random import Random
from typing import Protocol

from dcsr.formulas.trees import Nodes, Tree
from dcsr.search.encoding import Codec, State
from dcsr.search.island import Island
from dcsr.search.problem import Problem
from dcsr.search.sketching.sketcher import Sketcher
from dcsr.search.templates.island import TemplateIsland
from dcsr.search.templates.problem import TemplateProblem

# Raise it when a state's layout or meaning changes, as with the scales of the columns.
# A checkpoint of another revision carries on from its trees, on new islands.
STATE_REVISION = 3


class AnyIsland(Protocol):
    """What it does may depend only on the problem, on its state and on what it is handed.

    So it reads no clock, no `hash` or order of a set, and nothing that another island changes.
    """

    members: list[Tree]
    candidates: int

    def settle(self, trees: Sequence[Nodes]) -> None:
        """Take in starting trees. Only the first island is given any."""

    def step(self, migrants: Sequence[Tree]) -> None:
        """One generation, given the front of all islands, which it must not alter."""

    def state(self, codec: Codec) -> State:
        """A copy of all that changes, in what JSON keeps as it is: no tuple, set or array."""

    def restore(self, state: State, codec: Codec) -> None:
        """Make a new island go on exactly as the one that gave this state."""


def new_island(
    problem: Problem, index: int, islands: int, population_size: int, rng: Random
) -> AnyIsland:
    """Building one should cost little, as it may be built only to be restored."""
    size = max(population_size // islands, 4)
    if isinstance(problem, TemplateProblem):
        return TemplateIsland(problem, size, rng, refines=index % 4 == 0)
    if problem.sums:
        # Imported here, so that only searches over lists load their kernels.
        from dcsr.search.lists.island import ListIsland

        return ListIsland(problem, size, rng, refines=index % 4 == 0)
    # Of every four, one sketches and one may. The first refines the best trees of all.
    if index % 2 and problem.groups:
        return Sketcher(problem, problem.groups, size, rng, part_time=index % 4 == 3)
    return Island(problem, size, rng, refines=index % 4 == 0)
