"""Crossover and mutation. Each swaps a branch for one of its dimension, so no child is ever wrong.

They return new trees, as a tuple, and so can be registered in a DEAP toolbox. A child that would
pass `max_size`, or that cannot be made, is a copy of its parent.
"""

from bisect import bisect
from random import Random

from dcsr.formulas.trees import (
    FITTED,
    Constant,
    Nodes,
    Tree,
    apply,
    branch_at,
    branch_end,
    grafted,
)
from dcsr.search.grammar import Grammar, random_operator
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

_SITE_TRIES = 8
# Cumulative. Shrinking makes room for growth, whereas a random branch seldom helps a good tree.
_MUTATION_SHARES = (0.27, 0.39, 0.64, 0.98)


class Variation:
    def __init__(self, grammar: Grammar, max_size: int, rng: Random) -> None:
        self.grammar, self.max_size, self.rng = grammar, max_size, rng

    def individual(self) -> Tree:
        """A random tree of the target's dimension."""
        size = self.rng.randint(1, min(self.max_size, 21))
        return Tree(self.grammar.random_tree(size, self.rng))

    def crossover(self, mother: Nodes, father: Nodes) -> tuple[Tree, Tree]:
        """Exchange two branches of equal dimension (Choi, arXiv:1006.4998)."""
        for _ in range(_SITE_TRIES):
            site = self.site(mother)
            dimension = mother[site].ret
            if matches := [index for index, node in enumerate(father) if node.ret is dimension]:
                other = self.rng.choice(matches)
                return (
                    self._child(mother, site, branch_at(father, other)),
                    self._child(father, other, branch_at(mother, site)),
                )
        return Tree(mother), Tree(father)

    def mutate(self, tree: Nodes) -> tuple[Tree]:
        """One of the mutations below."""
        mutations = (
            self.mutate_point,
            self.mutate_subtree,
            self.mutate_insert,
            self.mutate_shrink,
            self.mutate_constant,
        )
        return mutations[bisect(_MUTATION_SHARES, self.rng.random())](tree)

    def mutate_point(self, tree: Nodes) -> tuple[Tree]:
        """Change one leaf or operator for another that fits there."""
        child = list(tree)
        for _ in range(_SITE_TRIES):
            site = self.site(tree)
            if alternatives := self.grammar.alternatives(tree[site]):
                child[site] = self.rng.choice(alternatives)
                break
        return (Tree(child),)

    def mutate_subtree(self, tree: Nodes) -> tuple[Tree]:
        """Replace a branch by a new random one."""
        site = self.site(tree)
        room = self.max_size - len(tree) + branch_end(tree, site) - site
        size = min(self.rng.randint(1, 9), room)
        return (self._child(tree, site, self.grammar.grow(tree[site].ret, size, self.rng)),)

    def mutate_constant(self, tree: Nodes) -> tuple[Tree]:
        """Scale one constant by a random factor."""
        child = list(tree)
        if sites := [index for index, node in enumerate(tree) if node.token is FITTED]:
            site = self.rng.choice(sites)
            factor = self.grammar.random_constant(tree[site].ret, self.rng).value
            child[site] = Constant((tree[site].value or 1.0) * factor, tree[site].ret)
        return (Tree(child),)

    def mutate_shrink(self, tree: Nodes) -> tuple[Tree]:
        """Replace a branch by a part of itself or by a constant."""
        for _ in range(_SITE_TRIES):
            site = self.site(tree)
            dimension, end = tree[site].ret, branch_end(tree, site)
            parts = [index for index in range(site + 1, end) if tree[index].ret is dimension]
            if self.grammar.allows_constant(dimension) and self.rng.random() < 0.15:
                return (self._child(tree, site, [Constant(1.0, dimension)]),)
            if parts:
                if self.rng.random() < 0.7:
                    # The operator's own arguments keep the most of what was learned.
                    own = (site + 1, branch_end(tree, site + 1))
                    parts = [index for index in parts if index in own] or parts
                return (self._child(tree, site, branch_at(tree, self.rng.choice(parts))),)
        return (Tree(tree),)

    def mutate_insert(self, tree: Nodes) -> tuple[Tree]:
        """Put an operator above a branch."""
        for _ in range(_SITE_TRIES):
            site = self.site(tree)
            operator = random_operator(self.grammar.operators, self.rng)
            if self.grammar.has(ops.MUL) and self.rng.random() < 0.3:
                operator = ops.MUL
            if not isinstance(tree[site], Constant) and (
                branch := self._under(operator, branch_at(tree, site))
            ):
                return (self._child(tree, site, branch),)
        return (Tree(tree),)

    def site(self, tree: Nodes) -> int:
        return int(self.rng.random() * len(tree))

    def _under(self, operator: ops.Operator, branch: Nodes) -> Nodes | None:
        """The operator on a branch, with whatever factors bring it back to its dimension."""
        dimension, rule = branch[0].ret, operator.rule
        arguments = [branch]
        if rule.takes == "dimensionless" and dimension.powers:
            if not (unit := self._small(dimension)) or not self.grammar.has(ops.DIV):
                return None
            arguments = [apply(ops.DIV, branch, unit)]
        if operator.arity == 2:
            wanted = DIMENSIONLESS if rule.takes == "any" else arguments[0][0].ret
            if not (partner := self._small(wanted)):
                return None
            arguments.insert(self.rng.randint(0, 1), partner)
        result = apply(operator, *arguments)
        if result[0].ret is dimension:
            return result
        factor = self._small(dimension / result[0].ret)
        return apply(ops.MUL, factor, result) if factor and self.grammar.has(ops.MUL) else None

    def _small(self, dimension: Dimension) -> Nodes | None:
        if self.grammar.allows_constant(dimension) and self.rng.random() < 0.5:
            return [self.grammar.random_constant(dimension, self.rng)]
        return self.grammar.grow(dimension, self.rng.choice((1, 1, 3, 3, 5)), self.rng)

    def _child(self, parent: Nodes, site: int, branch: Nodes | None) -> Tree:
        child = grafted(parent, site, branch) if branch else parent
        return Tree(child if len(child) <= max(self.max_size, len(parent)) else parent)
