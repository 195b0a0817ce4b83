"""From a search's events to relations, and from those to trees of the search."""

from collections.abc import Iterator
from random import Random

import numpy as np

from dcsr.formulas.rewriting import complexity, neatest, with_powers
from dcsr.formulas.trees import Call, Constant, Nodes
from dcsr.search.problem import LEAST_EVENTS_TO_SPLIT, Problem
from dcsr.search.relations.finder import EVENTS, Finder, Relation
from dcsr.search.sketching.groups import Groups
from dcsr.search.sketching.translation import TreeWriter
from dcsr.tables import operators as ops


class Relations:
    def __init__(self, problem: Problem, plain: Groups) -> None:
        """`plain` are the problem's groups, which say what leaves there are."""
        self.problem, self._finder = problem, None
        self._operators = {*ops.for_laws(problem.grammar.operators), ops.NEG, ops.ABS, ops.SQUARE}
        objective, events = problem.ranking.objective, problem.ranking.events[: 16 * EVENTS]
        columns = {leaf: problem.values([leaf], events) for leaf in plain.leaves}
        columns = {leaf: values for leaf, values in columns.items() if values.any()}
        target = objective.target[events]
        # Near the end of float64's range, a number has few digits left.
        is_usable = np.all([objective.weight[events], abs(target) > 1e-290, *columns.values()], 0)
        rows = np.flatnonzero(is_usable)[:EVENTS]
        if len(rows) < LEAST_EVENTS_TO_SPLIT or not columns:
            return
        columns = {leaf: values[rows] for leaf, values in columns.items()}
        sizes = ((leaf, abs(values)) for leaf, values in columns.items())
        groups = Groups(sizes, problem.vocabulary.target, problem.has_scales)
        if groups.is_usable:
            self._finder = Finder(groups, columns, target[rows], self._operators)
            signed = [leaf for leaf, values in columns.items() if values.min() < 0]
            self._writer = TreeWriter(groups, problem.grammar, signed)

    def trees(self, attempt: int, rng: Random) -> Iterator[Nodes]:
        """Trees of the search that fit a few events almost exactly."""
        for relation in self._finder.relations(attempt, rng) if self._finder else ():
            if (nodes := self._written(relation)) and (tree := self.problem.in_search_units(nodes)):
                yield tree

    def _written(self, relation: Relation) -> Nodes | None:
        problem = self.problem
        nodes = self._writer.tree(relation.sketch, 1e-9)
        # Terms can be collected only once their coefficients are equal to the last digit.
        rounded = [
            Constant(float(f"{it.value:.9g}"), it.ret) if isinstance(it, Constant) else it
            for it in nodes or ()
        ]
        if not (nodes := rounded and problem.simplified(with_powers(rounded, self._operators))):
            return None
        nodes = neatest(nodes, self._operators, complexity, problem.vocabulary.non_negative)
        used = (node.token for node in nodes if isinstance(node, Call))
        return nodes if all(it in self._operators or it.name == "pow" for it in used) else None
