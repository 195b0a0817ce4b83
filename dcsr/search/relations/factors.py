"""The factors that a relation's terms are made of, and their values on some events."""

from collections.abc import Container, Iterator, Mapping
from copy import copy
from itertools import combinations
from typing import NamedTuple

import numpy as np

from dcsr.formulas.trees import Leaf
from dcsr.search.sketching.groups import Groups, SimpleMonomials, writing_cost
from dcsr.search.sketching.sketch import BRACKET, Factor, Sketch, Term, enclosed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import exponent_matrix

# The kinds of function that tend to appear in one law together.
ALGEBRAIC, CIRCULAR, EXPONENTIAL, LOGARITHMIC, SIGMOID, ROOT = FAMILIES = tuple(range(6))
_FUNCTIONS = {
    CIRCULAR: ("cos", "sin"),
    EXPONENTIAL: ("exp", "cosh", "sinh"),
    SIGMOID: ("tanh", "erf", "atan"),
}
# Below these ranges a function's argument leaves it a polynomial. Beyond them it is no angle, or
# it overflows.
_RANGES = {CIRCULAR: (0.02, 1e5), EXPONENTIAL: (0.02, 60.0), SIGMOID: (0.02, 1e3)}
# Half an angle is common, and so is the integral of a Gaussian.
_USUAL_FACTORS = {CIRCULAR: (0.5, ("cos", "sin")), SIGMOID: (0.5**0.5, ("erf",))}
_ARGUMENTS, _PAIRED_ARGUMENTS = 40, 14

# A pure number as a sketch, its cost, and its values.
Argument = tuple[Sketch, float, Floats]


class Function(NamedTuple):
    """A function or a bracket, with about the number of nodes that it takes to write."""

    factor: Factor
    family: int
    cost: float
    values: Floats


class Factors:
    """A product is a row of exponents: first of the `groups`, then of the `functions`.

    The groups are those of the leaves' sizes. Whole exponents carry the leaves' signs along.
    """

    def __init__(
        self, groups: Groups, columns: Mapping[Leaf, Floats], operators: Container[ops.Operator]
    ) -> None:
        self.groups, self._operators, self.count = groups, operators, len(groups.zero)
        leaves = np.array([columns[leaf] for leaf in groups.positive])
        self._logs, self._is_negative = np.log(abs(leaves)) - groups.centres[:, None], leaves < 0
        listed = SimpleMonomials(groups).listed
        of_leaves = listed @ groups.powers
        # Even where no units are given, the terms of a sum tend to be of one degree.
        costs = writing_cost(of_leaves).sum(axis=1) - 1.5 * (of_leaves.sum(axis=1) == 0)
        order = np.argsort(costs, kind="stable")
        self.monomials, self.costs = listed[order], costs[order]
        # Without any units, nothing tells an angle from a length.
        is_pure = np.array([not leaf.ret.powers for leaf in groups.positive])
        is_pure &= not is_pure.all()
        self.holds_pure_leaf = (self.monomials @ groups.powers)[:, is_pure].any(axis=1)
        with np.errstate(all="ignore"):
            self.functions = [
                each
                for each in self._functions()
                if np.isfinite(each.values).all() and each.values.all() and np.ptp(each.values)
            ]
        values = np.reshape([each.values for each in self.functions], (-1, leaves.shape[1]))
        self.logs = np.vstack([groups.powers @ self._logs, np.log(abs(values))])
        self._signs = np.vstack([self._is_negative, values < 0]).astype(float)
        assert groups.scale is not None
        self.scale = self._of_leaves(groups.scale)
        # Only these groups have a root.
        self.is_positive = ~(abs(groups.powers) @ self._is_negative).any(axis=1)

    def with_functions(self, indices: Indices) -> "Factors":
        other = copy(self)
        other.functions = [self.functions[index] for index in indices]
        other.logs, other._signs = (
            np.vstack([rows[:first], rows[first + indices]])
            for rows, first in ((self.logs, self.count), (self._signs, len(self._logs)))
        )
        return other

    def values(self, products: Floats) -> Floats:
        """Each is 1 at the centre of the events, apart from its functions."""
        own = np.hstack([products[:, : self.count] @ self.groups.powers, products[:, self.count :]])
        return np.exp(products @ self.logs) * _signs(own, self._signs)

    def term(self, coefficient: float, product: Floats) -> Term:
        """Any exponent of a function may be free, and then applies to its size."""
        term = Term(float(coefficient), tuple(product[: self.count].tolist()))
        for index in np.flatnonzero(product[self.count :]):
            factor, power = self.functions[index].factor, float(product[self.count + index])
            if 2 * power * factor.power % 1:
                base = (Term(1.0, self.groups.zero, (factor,)),)
                exponent = enclosed(base, ops.LOG.name)._replace(coefficient=power)
                term = term.times(enclosed((exponent,), ops.EXP.name))
            else:
                term = term.times(enclosed(factor.terms, str(factor.kind), power * factor.power))
        return term

    def _of_leaves(self, exponents: Floats) -> Floats:
        return np.exp(exponents @ self._logs) * _signs(exponents, self._is_negative)

    def _functions(self) -> Iterator[Function]:
        one, powers = Term(1.0, self.groups.zero), self.groups.powers
        arguments = list(self._arguments())
        terms: Sketch
        for (term,), cost, values in arguments:
            # A monomial and its inverse give the same bracket and logarithm, so one is enough.
            own = term.exponents @ powers
            is_first = term.coefficient < 1 if own.min() < 0 < own.max() else own.max() > 0
            if is_first:
                yield from self._of((term,), cost, values, LOGARITHMIC, "log")
            for sign in (1, -1):
                terms, sums = (one, _scaled(term, sign)), 1 + sign * values
                if is_first and _is_moderate(values):
                    yield Function(Factor(BRACKET, 1.0, terms), ALGEBRAIC, cost + 1, sums)
                if sums.min() > 0 and _is_moderate(values):
                    yield from self._of(terms, cost + 2, sums, LOGARITHMIC, "log")
                    if is_first:
                        yield Function(Factor(BRACKET, 0.5, terms), ROOT, cost, np.sqrt(sums))
        for terms, cost, values in [*arguments, *self._sums(arguments[:_PAIRED_ARGUMENTS])]:
            size, largest = np.median(abs(values)), abs(values).max()
            for family in (
                it for it, (low, high) in _RANGES.items() if low < size < largest < high
            ):
                price = cost + (family == SIGMOID)
                yield from self._of(terms, price, values, family, *_FUNCTIONS[family])
                if family in _USUAL_FACTORS and cost < 6:
                    factor, names = _USUAL_FACTORS[family]
                    scaled = tuple(_scaled(term, factor) for term in terms)
                    yield from self._of(scaled, price + 1, factor * values, family, *names)

    def _sums(self, arguments: list[Argument]) -> Iterator[Argument]:
        """Such as a − b and (a + b)/c: two monomials that differ by one of two like leaves."""
        for ((first,), cost, x), ((second,), _, y) in combinations(arguments, 2):
            own = np.array([first.exponents, second.exponents]) @ self.groups.powers
            is_exchange = sorted((own[0] - own[1])[own[0] != own[1]]) == [-1, 1]
            if is_exchange and own[:, own[0] != own[1]].min() == 0 and _is_moderate(x / y):
                yield (first, _scaled(second, -1)), cost + 0.7, x - y
                yield (first, second), cost + 3.5, x + y

    def _of(
        self, terms: Sketch, cost: float, values: Floats, family: int, *names: str
    ) -> Iterator[Function]:
        for operator in map(ops.built_in, names):
            if operator in self._operators:
                own = operator.function(abs(values) if operator is ops.LOG else values)
                yield Function(Factor(operator.name, 1.0, terms), family, cost + 1, own)

    def _arguments(self) -> Iterator[Argument]:
        """The simplest monomials that are pure numbers as they stand, with no fitted constant."""
        of_leaves = self.monomials @ self.groups.powers
        units = of_leaves @ exponent_matrix(leaf.ret for leaf in self.groups.positive)
        costs = np.where(self.holds_pure_leaf, writing_cost(of_leaves).sum(axis=1), self.costs)
        # Inverses are rare, and those of signed leaves, which pass through a pole, more so.
        has_pole = (of_leaves < 0) @ (
            self._is_negative.any(axis=1) & ~self._is_negative.all(axis=1)
        )
        costs += 1.0 * (of_leaves <= 0).all(axis=1) + 2.0 * has_pole
        usable = np.flatnonzero(~units.any(axis=1) & self.monomials.any(axis=1))
        for index in usable[np.argsort(costs[usable], kind="stable")][:_ARGUMENTS]:
            centre = float(np.exp(of_leaves[index] @ self.groups.centres))
            term = Term(centre, tuple(self.monomials[index].tolist()))
            yield (term,), costs[index], centre * self._of_leaves(of_leaves[index])


def _signs(exponents: Floats, is_negative: np.ndarray) -> Floats:
    is_odd = np.rint(12 * exponents).astype(int) % 24 == 12
    return 1.0 - 2.0 * ((is_odd.astype(float) @ is_negative).astype(int) & 1)


def _scaled(term: Term, factor: float) -> Term:
    return term._replace(coefficient=factor * term.coefficient)


def _is_moderate(values: Floats) -> bool:
    """Whether 1 + x differs both from 1 and from x."""
    return bool(abs(values).max() > 1e-2 and abs(values).min() < 1e2)
