"""A problem's dimensional operators and compiled scorer, registered in a plain DEAP toolbox."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from deap import base, tools

from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import Leaf, Tree
from dcsr.search.problem import Problem
from dcsr.search.variation import Variation


def make_toolbox(problem: Problem, name: str, unit: str | None, rng: Random) -> base.Toolbox:
    """Has `individual`, `population`, `mate`, `mutate`, `select`, `evaluate` and `formula`.

    All draw from `rng`. Trees read the scaled columns, which `formula` undoes.
    """
    variation = Variation(problem.grammar, problem.max_tree_size, rng)

    def evaluate(tree: Tree) -> tuple[float]:
        return (problem.figure(float(problem.scorer.losses([tree])[0])),)

    def select(trees: Sequence[Tree], k: int, tournsize: int = 3) -> list[Tree]:
        return [
            max(rng.choices(trees, k=tournsize), key=lambda tree: tree.fitness) for _ in range(k)
        ]

    def formula(tree: Tree) -> Formula:
        nodes = problem.in_working_units(tree)
        if nodes is None:
            raise ValueError(f"{tree} is not finite anywhere")
        return Formula.from_tree(problem.written_out(nodes), name, unit)

    leaves = {leaf.name: leaf for leaf in problem.vocabulary.leaves}

    def on_own_leaves(function: Callable[..., Any]) -> Callable[..., Any]:
        """DEAP's way to checkpoint is to pickle the population, which copies the leaves."""

        def wrapped(*trees: Tree) -> Any:
            for tree in trees:
                own = [leaves.get(n.name, n) if isinstance(n, Leaf) else n for n in tree]
                list.__setitem__(tree, slice(None), own)
            return function(*trees)

        return wrapped

    toolbox = base.Toolbox()
    toolbox.register("individual", variation.individual)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("mate", on_own_leaves(variation.crossover))
    for mutation in ("", "_point", "_subtree", "_constant", "_insert", "_shrink"):
        toolbox.register(
            f"mutate{mutation}", on_own_leaves(getattr(variation, f"mutate{mutation}"))
        )
    toolbox.register("evaluate", on_own_leaves(evaluate))
    toolbox.register("formula", on_own_leaves(formula))
    toolbox.register("select", select)
    return toolbox
