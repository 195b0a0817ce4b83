"""A problem's dimensional operators and compiled scorer, registered in a plain DEAP toolbox."""

from collections.abc import Callable, Sequence
from math import inf
from random import Random
from typing import Any

from deap import base, tools

from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import Call, Leaf, Tree, call
from dcsr.search.problem import Problem
from dcsr.search.variation import Variation


def make_toolbox(problem: Problem, name: str, unit: str | None, rng: Random) -> base.Toolbox:
    """Has `individual`, `population`, `mate`, `mutate`, `select`, `evaluate` and `formula`.

    All draw from `rng`. Trees read the scaled columns, which `formula` undoes.
    """
    variation = Variation(problem.grammar, problem.max_tree_size, rng)

    def evaluate(tree: Tree) -> tuple[float]:
        if not problem.vocabulary.is_allowed(tree):
            # DEAP's own operators know nothing of a declared symmetry or parity.
            return (inf,)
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

    leaves = {leaf.name: leaf for leaf in problem.vocabulary.all_leaves}
    custom = {it.name: it for it in problem.vocabulary.all_operators if not it.kernel}

    def own_node(node: Any) -> Any:
        if isinstance(node, Call) and node.name in custom:
            return call(custom[node.name], *node.args)
        return leaves.get(node.name, node) if isinstance(node, Leaf) else node

    def conforming(vary: Callable[..., Any]) -> Callable[..., Any]:
        """A child that cannot be given the declared symmetry and parity is a copy of its parent."""

        def wrapped(*parents: Tree) -> tuple[Tree, ...]:
            children = [problem.conformed(child, rng) for child in vary(*parents)]
            return tuple(
                Tree(
                    child
                    if child and len(child) <= max(variation.max_size, len(parent))
                    else parent
                )
                for child, parent in zip(children, parents, strict=True)
            )

        return on_own_nodes(wrapped)

    def individual() -> Tree:
        tree = variation.individual()
        return Tree(problem.conformed(tree, rng) or tree)

    def on_own_nodes(function: Callable[..., Any]) -> Callable[..., Any]:
        """A pickled population has copies of the leaves and of the user's operators."""

        def wrapped(*trees: Tree) -> Any:
            for tree in trees:
                list.__setitem__(tree, slice(None), [own_node(node) for node in tree])
            return function(*trees)

        return wrapped

    toolbox = base.Toolbox()
    toolbox.register("individual", individual)
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("mate", conforming(variation.crossover))
    for mutation in ("", "_point", "_subtree", "_constant", "_insert", "_shrink"):
        toolbox.register(f"mutate{mutation}", conforming(getattr(variation, f"mutate{mutation}")))
    toolbox.register("evaluate", on_own_nodes(evaluate))
    toolbox.register("formula", on_own_nodes(formula))
    toolbox.register("select", select)
    return toolbox
