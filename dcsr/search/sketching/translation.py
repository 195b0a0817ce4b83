"""From a tree to a sketch, and from a sketch with rounded exponents to a short tree."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from fractions import Fraction
from functools import reduce

import numpy as np

from dcsr.formulas.trees import Constant, DimensionError, Leaf, Nodes, apply, fold
from dcsr.search.grammar import Grammar
from dcsr.search.sketching.groups import Groups, writing_cost
from dcsr.search.sketching.sketch import BRACKET, Factor, Sketch, Term, enclosed, normalised
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

_LARGEST_EXPONENT = 12


class Untranslatable(ValueError):
    pass


def to_sketch(nodes: Nodes, groups: Groups) -> Sketch | None:
    """A tree keeps its form when every leaf is measured in the units of `groups`."""
    own = {groups.positive[index]: j for j, index in enumerate(groups.own_leaves)}
    centres = dict(zip(groups.positive, np.exp(groups.centres).tolist(), strict=True))
    signed = {leaf: index for index, (leaf, _) in enumerate(groups.signed)}

    def terminal(node: Leaf | Constant) -> Sketch:
        if isinstance(node, Constant):
            return (Term(node.value, groups.zero),)
        if node in signed:
            return (Term(1.0, groups.zero, (Factor(signed[node], 1.0),)),)
        if node not in centres:
            raise Untranslatable
        exponents = tuple(float(own.get(node) == j) for j in range(len(groups.zero)))
        return (Term(centres[node], exponents),)

    def combine(operator: ops.Operator, *arguments: Sketch) -> Sketch:
        first, last = arguments[0], arguments[-1]
        if operator is ops.ADD:
            return first + last
        if operator in (ops.SUB, ops.NEG):
            negated = tuple(map(Term(-1.0, groups.zero).times, last))
            return first + negated if operator is ops.SUB else negated
        if operator in (ops.MUL, ops.DIV):
            return (enclosed(first).times(enclosed(last, BRACKET, operator.rule.powers[1])),)
        if operator.exponent is not None or operator is ops.ABS:
            return (enclosed(first, BRACKET, operator.rule.powers[0]),)
        if operator is ops.POWER:
            exponent = enclosed(last).times(enclosed(first, ops.LOG.name))
            return (enclosed((exponent,), ops.EXP.name),)
        if not operator.sketch_weight:
            raise Untranslatable
        return (enclosed(first, operator.name),)

    try:
        return normalised(fold(nodes, terminal, combine))
    except (Untranslatable, ArithmeticError):
        return None


@dataclass
class _Product:
    """A term in the leaves themselves. A factor is a function, a power, and a sum or a leaf."""

    coefficient: float
    exponents: Floats
    factors: list[tuple[str | int, float, "list[_Product]"]]
    # Pure numbers, as their exponents of the leaves, each to a power that is no simple fraction.
    free_powers: list[tuple[Floats, float]] = field(default_factory=list)


class TreeWriter:
    def __init__(self, groups: Groups, grammar: Grammar, signed: Container[Leaf] = ()) -> None:
        """The `signed` leaves stand in the groups for their sizes, but have both signs."""
        self.groups, self.grammar = groups, grammar
        self._is_signed = np.array([leaf in signed for leaf in groups.positive], dtype=bool)

    def tree(self, sketch: Sketch, nearly_one: float) -> Nodes | None:
        """Coefficients within `nearly_one` of ±1 are left out."""
        try:
            terms = [self._product(term, self.groups.scale) for term in sketch]
            whole = _Product(1.0, np.zeros(len(self.groups.positive)), [(BRACKET, 1.0, terms)])
            self._share_leaves(whole, 1.0, terms)
            return self._in(self.grammar.target, self._written(whole, nearly_one))
        except (Untranslatable, DimensionError, ArithmeticError):
            return None

    def _in(self, dimension: Dimension | None, nodes: Nodes) -> Nodes:
        """Where scales are allowed, the tree times the unit that brings it to this dimension."""
        if not self.grammar.scales or dimension is None or nodes[0].ret is dimension:
            return nodes
        return apply(ops.MUL, [Constant(1.0, dimension / nodes[0].ret)], nodes)

    def _product(self, term: Term, scale: Floats | float | None = 0.0) -> _Product:
        groups = self.groups
        exponents = np.array(term.exponents) @ groups.powers + scale
        for kind, power, _ in term.factors:
            if isinstance(kind, int):
                exponents = exponents + power * groups.signed[kind][1]
        product = _Product(term.coefficient / math.exp(exponents @ groups.centres), exponents, [])
        simple, product.free_powers = self._free_powers(np.array(term.exponents))
        product.exponents = exponents + (simple - term.exponents) @ groups.powers
        for kind, power, terms in term.factors:
            if kind != BRACKET and len(terms) > 1:
                terms = (enclosed(terms),)
            inside = [self._product(each) for each in terms]
            product.factors.append((kind, power, inside))
            if kind == BRACKET:
                self._share_leaves(product, power, inside)
        self._explain_coefficient(product)
        return product

    def _free_powers(self, exponents: Floats) -> tuple[Floats, list[tuple[Floats, float]]]:
        """The simple part of a monomial's exponents, and the free powers that make up the rest.

        Groups whose exponents differ by a whole number share a base, as in (a/b)**2.7.
        """
        found = []
        while (is_free := abs(12 * exponents - np.round(12 * exponents)) > 1e-6).any():
            power = exponents[np.where(is_free, abs(exponents), np.inf).argmin()]
            shares = np.zeros(len(exponents))
            for sign in (-1, 1):
                rest = exponents - sign * power
                shares[is_free & (abs(rest - rest.round()) < 2e-3)] = sign
            exponents = np.where(shares, np.round(exponents - shares * power), exponents)
            found.append((shares @ self.groups.powers, float(power)))
        return exponents, found

    def _share_leaves(self, product: _Product, power: float, inside: list[_Product]) -> None:
        """Move each leaf into or out of a bracket, to where it takes the fewest nodes."""
        inner = np.array([each.exponents for each in inside])
        shifts = np.vstack([-inner, product.exponents / power, 0 * product.exponents])
        costs = writing_cost(product.exponents - power * shifts)
        costs += writing_cost(inner[:, None] + shifts).sum(axis=0)
        # Of two equal costs, a − b reads better than a·(1 − b/a).
        costs += 0.01 * (inner[:, None] + shifts < 0).sum(axis=0)
        # Under a root, a leaf would lose its sign.
        costs[self._is_signed & (power % 1 != 0) & (power * shifts % 2 != 0)] = np.inf
        shift = np.take_along_axis(shifts, costs.argmin(axis=0)[None], axis=0)[0]
        product.exponents = product.exponents - power * shift
        for each in inside:
            each.exponents = each.exponents + shift

    def _explain_coefficient(self, product: _Product) -> None:
        """No fit can tell the power of a group of constants, but 1e-9 hints at one."""
        for group in self.groups.constant_powers if product.coefficient else ():
            size, tried = group @ self.groups.centres, np.arange(-8, 9) / 2
            costs = writing_cost(product.exponents + tried[:, None] * group).sum(axis=1)
            power = tried[
                (costs + 2 * abs(np.log(abs(product.coefficient)) - tried * size)).argmin()
            ]
            product.exponents = product.exponents + power * group
            product.coefficient /= math.exp(power * size)

    def _written(self, product: _Product, nearly_one: float) -> Nodes:
        coefficient = product.coefficient
        if abs(abs(coefficient) - 1) < nearly_one:
            coefficient = math.copysign(1, coefficient)
        parts = self._parts(product.exponents)
        for exponents, power in product.free_powers:
            base = self._in(DIMENSIONLESS, self._multiplied(1.0, self._parts(exponents)))
            parts.append((apply(ops.POWER, base, [Constant(power)]), 1.0))
        for kind, power, inside in product.factors:
            if isinstance(kind, int):
                parts.append(([self.groups.signed[kind][0]], power))
                continue
            summands = [self._written(each, nearly_one) for each in inside]
            shared = summands[0][0].ret if kind == BRACKET else DIMENSIONLESS
            summands = [self._in(shared, each) for each in summands]
            total = reduce(lambda nodes, summand: apply(ops.ADD, nodes, summand), summands)
            parts.append((total if kind == BRACKET else apply(ops.built_in(kind), total), power))
        thirds = [(base, 3 * power) for base, power in parts if round(3 * power, 6) % 3 in (1, 2)]
        if len(thirds) > 1:
            parts = [part for part in parts if round(3 * part[1], 6) % 3 not in (1, 2)]
            parts.append((self._multiplied(1.0, thirds), 1 / 3))
        return self._multiplied(float(coefficient), parts)

    def _parts(self, exponents: Floats) -> list[tuple[Nodes, float]]:
        pairs = zip(self.groups.positive, exponents.tolist(), strict=True)
        return [([leaf], power) for leaf, power in pairs if abs(power) > 1e-6]

    def _multiplied(self, coefficient: float, parts: list[tuple[Nodes, float]]) -> Nodes:
        nodes: Nodes = [Constant(coefficient)]
        for base, power in parts:
            nodes = apply(ops.MUL if power > 0 else ops.DIV, nodes, self._raised(base, abs(power)))
        return nodes

    def _raised(self, base: Nodes, power: float) -> Nodes:
        exponent = Fraction(power).limit_denominator(4)
        if abs(exponent - power) > 1e-6 or power > _LARGEST_EXPONENT:
            raise Untranslatable
        while exponent.denominator % 2 == 0 and self.grammar.has(ops.SQRT):
            base, exponent = apply(ops.SQRT, base), 2 * exponent
        if exponent.denominator > 1 and not self.grammar.has(ops.EXP, ops.LOG):
            raise Untranslatable
        return base if exponent == 1 else apply(ops.power(exponent), base)
