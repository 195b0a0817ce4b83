"""Random trees of a given dimension. Only branches that can be completed are ever begun."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import accumulate, product
from random import Random
from typing import NamedTuple

import numpy as np
from boltons.iterutils import bucketize

from dcsr.formulas.algebra import simplified
from dcsr.formulas.trees import Call, Constant, Leaf, Node, Nodes, apply, branch_at, call
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension, exponent_matrix
from dcsr.tables.operators import Operator

_CATALOGUED_DIMENSIONS = 400
_COMMON_DIMENSIONS = 40
# Room for every catalogued dimension's two kinds of tree, and for the latest of the others.
_REMEMBERED = 1024
# How often a new tree takes a rare leaf where it needs a short branch of that leaf's dimension.
_RARE_SHARE = 0.06
_MULTIPLICATIVE = (ops.MUL, ops.DIV, ops.SQRT, ops.SQUARE)


class ScaleNeededError(ValueError):
    """Without a constant that has a unit, no formula of the inputs can have the target's unit."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or "no formula of these inputs has the target's unit without one"


class Production(NamedTuple):
    """One way to begin a tree. `constant` is the argument that is a constant, if one is."""

    size: int
    node: Call
    constant: int | None
    frequency: float


class Grammar:
    """The trees that some leaves and operators can form.

    With `target` None, a tree may have any dimension. With `scales`, so may a constant.
    The `rare` leaves are seldom drawn, so that they cost little where they are of no use.
    """

    def __init__(
        self,
        leaves: Sequence[Leaf],
        operators: Sequence[Operator],
        target: Dimension | None,
        scales: bool = False,
        rare: Sequence[Leaf] = (),
    ) -> None:
        self.leaves, self.operators = list(leaves), tuple(operators)
        self.target, self.scales = target, scales and ops.MUL in operators
        self.leaves_by_dimension: dict[Dimension, list[Leaf]] = {}
        for leaf in leaves:
            self.leaves_by_dimension.setdefault(leaf.ret, []).append(leaf)
        self.rare = list(rare)
        self._rare_by_dimension = bucketize(self.rare, "ret")
        self._catalogue = self._short_trees()
        self._common = list(self._catalogue)[:_COMMON_DIMENSIONS]
        if target is not None and not self.scales:
            path = self._catalogue.get(target) or self._solve(target)
            for start in reversed(range(len(path))):
                self._catalogue.setdefault(path[start].ret, branch_at(path, start))
                self._common += [path[start].ret] * (path[start].ret not in self._common)
        self._composed = lru_cache(_REMEMBERED)(self._compose)
        self._ways = lru_cache(_REMEMBERED)(self._find_ways)
        self._other_calls = lru_cache(_REMEMBERED)(self._find_other_calls)
        if target is not None and self.shortest(target) is None:
            raise self._unreachable(target)

    def with_leaves(self, leaves: Sequence[Leaf]) -> "Grammar":
        """A copy with other leaves, among which must be one of each dimension that these have."""
        other = copy(self)
        other.leaves, other.leaves_by_dimension = list(leaves), {}
        for leaf in leaves:
            other.leaves_by_dimension.setdefault(leaf.ret, []).append(leaf)
        return other

    def has(self, *operators: Operator) -> bool:
        return all(operator in self.operators for operator in operators)

    def allows_constant(self, dimension: Dimension) -> bool:
        return self.scales or dimension is DIMENSIONLESS

    def require_pure_number(self) -> None:
        """Refuse leaves whose units cancel only as in m/m, so that every formula is a constant."""
        exponents = exponent_matrix(leaf.ret for leaf in self.leaves)
        if exponents.size and np.linalg.matrix_rank(exponents) == len(exponents):
            raise ScaleNeededError(
                "the target is a pure number, but the units of the inputs "
                f"({', '.join(map(str, self.leaves_by_dimension))}) cancel in no product, so every "
                "formula would be a constant; declare a constant with an input's unit as its "
                "scale, or search without units"
            )

    def random_constant(self, dimension: Dimension, rng: Random) -> Constant:
        return Constant(rng.lognormvariate(0, 0.7) * rng.choice((1, 1, 1, -1)), dimension)

    def shortest(self, dimension: Dimension) -> Nodes | None:
        """A short tree of this dimension that depends on the inputs, if one is known."""
        return self._catalogue.get(dimension) or self._composed(dimension)

    def least_size(self, dimension: Dimension) -> int:
        """The size of that tree once it is simplified, when m*m*m is the two nodes of m**3."""
        nodes = self.shortest(dimension) or []
        return min(len(nodes), len(nodes and (simplified(nodes, self.leaves) or nodes)))

    def _compose(self, dimension: Dimension) -> Nodes | None:
        known = self._catalogue
        options = [
            apply(node.token, *(known[argument] for argument in node.args))
            for node in self._calls(dimension)
            if all(argument in known for argument in node.args)
        ]
        if self.scales:
            leaf = self.leaves[0]
            options.append(apply(ops.MUL, [Constant(1.0, dimension / leaf.ret)], [leaf]))
        return min(options, key=len, default=None)

    def random_tree(self, size: int, rng: Random) -> Nodes:
        """A whole individual of at most about this size."""
        tree = self.grow(self.target or rng.choice(self.leaves).ret, size, rng)
        assert tree is not None
        return tree

    def grow(
        self, dimension: Dimension, size: int, rng: Random, monomial: bool = False
    ) -> Nodes | None:
        """A random tree of at most `size` nodes, or as few as the dimension needs."""
        rare = self._rare_by_dimension.get(dimension)
        if rare and size <= len(self.shortest(dimension) or ()) + 2 and rng.random() < _RARE_SHARE:
            return [rng.choice(rare)]
        productions, sizes, frequencies = self._ways(dimension, monomial)
        affordable = bisect_right(sizes, size)
        if not affordable:
            shortest = self.shortest(dimension)
            return shortest and [self._like(node, rng) for node in shortest]
        production = productions[
            bisect_right(frequencies, rng.random() * frequencies[affordable - 1])
        ]
        nodes: Nodes = [production.node]
        spare = size - production.size
        arguments = production.node.args
        for index, argument in enumerate(arguments):
            if index == production.constant:
                nodes.append(self.random_constant(argument, rng))
                continue
            is_last = index == len(arguments) - 1 or production.constant is not None
            least = len(self.shortest(argument) or ())
            branch = self.grow(
                argument, least + (spare if is_last else rng.randint(0, spare)), rng, monomial
            )
            assert branch is not None
            spare -= len(branch) - least
            nodes += branch
        return nodes

    def function_term(self, dimension: Dimension, rng: Random) -> Nodes | None:
        """A function of a plain argument, such as cos(a − b) or exp(−c·a/b), times a monomial."""
        functions = [
            each
            for each in self.operators
            if each.arity == 1 and each.rule.takes == "dimensionless"
        ]
        if not functions:
            return None
        pure = self.leaves_by_dimension.get(DIMENSIONLESS, [])
        argument = self.grow(DIMENSIONLESS, rng.choice((1, 3, 3, 5, 7)), rng, monomial=True)
        if len(pure) > 1 and self.has(ops.SUB) and rng.random() < 0.4:
            argument = apply(ops.SUB, *([leaf] for leaf in rng.sample(pure, 2)))
        if not argument:
            return None
        if rng.random() < 0.5:
            argument = apply(
                ops.MUL, [Constant(rng.choice((-1, -1, -0.5, 0.25, 0.5, 2)))], argument
            )
        term = apply(random_operator(functions, rng), argument)
        if dimension is DIMENSIONLESS and rng.random() < 0.8:
            return term
        factor = self.grow(dimension, 1, rng, monomial=True)
        return factor and apply(ops.MUL, factor, term)

    def alternatives(self, node: Node) -> Sequence[Node]:
        """The other nodes that fit exactly where this one stands."""
        if isinstance(node, Call):
            return self._other_calls(node)
        leaves, rare = (
            self.leaves_by_dimension.get(node.ret, []),
            self._rare_by_dimension.get(node.ret, []),
        )
        return [leaf for leaf in (leaves + rare if node in rare else leaves) if leaf is not node]

    def _find_other_calls(self, node: Call) -> list[Call]:
        return [
            call(operator, *node.args)
            for operator in self.operators
            if operator is not node.token
            and operator.arity == node.arity
            and operator.rule.result(node.args) is node.ret
        ]

    def _like(self, node: Node, rng: Random) -> Node:
        return rng.choice(self.leaves_by_dimension[node.ret]) if isinstance(node, Leaf) else node

    def _calls(self, dimension: Dimension) -> Iterator[Call]:
        """The operators that give a dimension, with their unit rules solved for the arguments."""
        for operator in self.operators:
            takes, powers = operator.rule.takes, operator.rule.powers
            if takes == "dimensionless":
                choices = [(DIMENSIONLESS,) * operator.arity]
            elif takes == "same" or operator.arity == 1:
                alike = [dimension ** (1 / sum(powers))] if sum(powers) else self._common
                choices = [(each,) * operator.arity for each in alike]
            else:
                choices = []
                for free, common in product((0, 1), (*self._common, DIMENSIONLESS, dimension)):
                    if powers[1 - free]:
                        solved = (dimension / common ** powers[free]) ** (1 / powers[1 - free])
                        choices.append((solved, common) if free else (common, solved))
            for arguments in dict.fromkeys(choices):
                if operator.rule.result(arguments) is dimension:
                    yield call(operator, *arguments)

    def _find_ways(
        self, dimension: Dimension, monomial: bool
    ) -> tuple[list[Production], list[int], list[float]]:
        """Productions from the smallest up, with their sizes and cumulative frequencies."""
        by_operator: dict[Operator, list[Production]] = {}
        for node in self._calls(dimension):
            if not monomial or node.token in _MULTIPLICATIVE:
                by_operator.setdefault(node.token, []).extend(self._variants(node, monomial))
        productions = []
        for operator, variants in by_operator.items():
            share = operator.frequency * operator.rarity
            total = sum(variant.frequency for variant in variants)
            productions += [v._replace(frequency=v.frequency * share / total) for v in variants]
        productions.sort(key=lambda production: production.size)
        return (
            productions,
            [production.size for production in productions],
            list(accumulate(production.frequency for production in productions)),
        )

    def _variants(self, node: Call, monomial: bool) -> Iterator[Production]:
        for constant in (None, 0, 1) if node.arity == 2 and not monomial else (None,):
            if constant is not None and not self.allows_constant(node.args[constant]):
                continue
            varying = [each for index, each in enumerate(node.args) if index != constant]
            # Anything but the dimension itself has to be catalogued, or the dimensions run away.
            if all(each is node.ret or each in self._catalogue for each in varying):
                sizes = [len(self.shortest(each) or ()) for each in varying]
                if all(sizes):
                    size = 1 + sum(sizes) + (constant is not None)
                    yield Production(
                        size, node, constant, size**-3 * (1 if constant is None else 0.3)
                    )

    def _short_trees(self) -> dict[Dimension, Nodes]:
        """A shortest tree for each of the simplest dimensions, found in order of size."""
        found: dict[Dimension, Nodes] = {
            dimension: [leaves[0]] for dimension, leaves in self.leaves_by_dimension.items()
        }
        for size in range(2, 8):
            trees = list(found.values())
            pairs = [
                (a, b) for a in trees[:_COMMON_DIMENSIONS] for b in trees if len(a + b) == size - 1
            ]
            choices: list[tuple[Nodes, ...]] = [(tree,) for tree in trees if len(tree) == size - 1]
            for branches in (*choices, *pairs, *(pair[::-1] for pair in pairs)):
                for operator in self.operators:
                    if operator.arity != len(branches) or len(found) >= _CATALOGUED_DIMENSIONS:
                        continue
                    dimension = operator.rule.result([branch[0].ret for branch in branches])
                    if dimension is not None and dimension not in found and _is_natural(dimension):
                        found[dimension] = apply(operator, *branches)
        return found

    def _solve(self, target: Dimension) -> Nodes:
        """The shortest product of leaves with this dimension, under the fewest roots."""
        roots = [each for each in self.operators if each.arity == 1 and 0 < each.rule.powers[0] < 1]
        # A radius from a volume needs a cube root, which exp and log would give for pure numbers.
        roots += [ops.power(Fraction(1, 3))] * self.has(ops.EXP, ops.LOG)
        for depth in range(4):
            for chain in product(roots, repeat=depth):
                inner = reduce(lambda d, root: d ** (1 / root.rule.powers[0]), chain, target)
                if nodes := self._catalogue.get(inner) or self._monomial(inner):
                    return reduce(lambda tree, root: apply(root, tree), reversed(chain), nodes)
        raise self._unreachable(target)

    def _monomial(self, dimension: Dimension) -> Nodes | None:
        from scipy.optimize import LinearConstraint, milp

        leaves = [group[0] for group in self.leaves_by_dimension.values()]
        exponents = exponent_matrix([dimension, *(leaf.ret for leaf in leaves)]).T
        if not exponents.size or not self.has(ops.MUL):
            return None
        goal, matrix = exponents[:, 0], exponents[:, 1:]
        if self.has(ops.DIV):
            matrix = np.hstack([matrix, -matrix])
        ones = np.ones(matrix.shape[1])
        limits = LinearConstraint(matrix, goal, goal)
        counts = milp(ones, constraints=limits, integrality=ones, bounds=(0, 30)).x
        if counts is None or not counts.round().any():
            return None
        steps = [(ops.MUL, leaf) for leaf in leaves] + [(ops.DIV, leaf) for leaf in leaves]
        nodes: Nodes = []
        for (operator, leaf), count in zip(steps, counts.round().astype(int), strict=False):
            for _ in range(count):
                is_first = not nodes and operator is ops.MUL
                nodes = [leaf] if is_first else apply(operator, nodes or [Constant(1.0)], [leaf])
        return nodes

    def _unreachable(self, target: Dimension) -> ValueError:
        return ScaleNeededError(
            f"the target's unit, {target}, cannot be formed from inputs in "
            f"{', '.join(map(str, self.leaves_by_dimension))} with the operators "
            f"{' '.join(operator.name for operator in self.operators)}; "
            "add an input, a constant or an operator"
        )


def random_operator(operators: Sequence[Operator], rng: Random) -> Operator:
    return rng.choices(operators, [each.rarity for each in operators])[0]


def _is_natural(dimension: Dimension) -> bool:
    """Roots of roots and very high powers would crowd out the dimensions that formulas use."""
    return all(power.denominator <= 3 and -8 <= power <= 8 for _, power in dimension.powers)
