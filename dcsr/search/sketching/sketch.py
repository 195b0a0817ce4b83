"""A sketch: a formula of dimensionless groups in which every monomial has free exponents.

m·(1 + m)^p is one sketch, whichever monomials the two m are. So there are few to try, and
Levenberg–Marquardt finds exponents that a search among trees would have to guess.
"""

import math
from collections.abc import Iterable
from operator import add
from typing import Any, NamedTuple

from dcsr.search.sketching.groups import Exponents
from dcsr.tables import operators as ops

BRACKET = "bracket"
LARGEST_POWER = 6
_EXPONENTIALS = {name for name, each in ops.BUILT_IN.items() if each.grows_exponentially}


class Factor(NamedTuple):
    """`kind` is `BRACKET` or a function's name, around `terms`; or a signed group's number."""

    kind: str | int
    power: float
    terms: "Sketch" = ()


class Term(NamedTuple):
    """`coefficient` is the monomial's value at the centre of the events."""

    coefficient: float
    exponents: Exponents
    factors: tuple[Factor, ...] = ()

    def times(self, other: "Term") -> "Term":
        return Term(
            self.coefficient * other.coefficient,
            tuple(map(add, self.exponents, other.exponents)),
            self.factors + other.factors,
        )

    def raised(self, power: float) -> "Term":
        """Under a root or an even power the coefficient loses its sign."""
        sign = -1 if self.coefficient < 0 and power % 2 == 1 else 1
        return Term(
            sign * abs(self.coefficient) ** power,
            tuple([power * each for each in self.exponents]),
            tuple([Factor(kind, own * power, terms) for kind, own, terms in self.factors]),
        )


Sketch = tuple[Term, ...]


def enclosed(terms: Sketch, kind: str = BRACKET, power: float = 1.0) -> Term:
    return Term(1.0, (0.0,) * len(terms[0].exponents), (Factor(kind, power, terms),))


def normalised(terms: Iterable[Term]) -> Sketch:
    """The same function, in which each bracket has several terms and begins with ±1.

    That leaves no parameter redundant. Raises `ArithmeticError` if one overflows on the way.
    """
    result: list[Term] = []
    for term in terms:
        if term.factors:
            term = _normalised_product(term)
        if len(term.factors) == 1 and term.factors[0][:2] == (BRACKET, 1):
            monomial = Term(term.coefficient, term.exponents)
            result += [monomial.times(each) for each in term.factors[0].terms]
        else:
            result.append(term)
    return tuple(result)


def _normalised_product(term: Term) -> Term:
    product = Term(term.coefficient, term.exponents)
    for kind, power, terms in term.factors:
        terms = normalised(terms)
        if kind == BRACKET and len(terms) == 1:
            product = product.times(terms[0].raised(power))
            continue
        if kind == BRACKET and (abs(terms[0].coefficient) != 1 or any(terms[0].exponents)):
            lead = Term(abs(terms[0].coefficient), terms[0].exponents)
            divisor = lead.raised(-1)
            product, terms = product.times(lead.raised(power)), tuple(map(divisor.times, terms))
        product = Term(product[0], product[1], (*product.factors, Factor(kind, power, terms)))
    if any(abs(power) > LARGEST_POWER or 2 * power % 1 for _, power, _ in product.factors):
        raise OverflowError
    return product


def outline(terms: Sketch) -> str:
    """What is left of a sketch without its numbers."""
    products = (
        "*".join(sorted([f"{kind}{power:+g}{outline(inner)}" for kind, power, inner in t.factors]))
        for t in terms
    )
    return f"({','.join(sorted(products))})"


def complexity(terms: Sketch) -> int:
    """The number of monomials to fit, and half that of the signed groups."""
    return _halves(terms) // 2


def _halves(terms: Sketch) -> int:
    return 2 * len(terms) + sum(
        _halves(inner) - 2 * (kind == BRACKET) if inner else 1
        for term in terms
        for kind, _, inner in term.factors
    )


def typical_size(term: Term) -> float:
    """The size of a term's factors at the centre of the events, kept near 1."""
    size = 1.0
    for kind, power, terms in term.factors:
        value = sum(each.coefficient * typical_size(each) for each in terms) if terms else 1.0
        if kind in _EXPONENTIALS:
            value = getattr(math, str(kind))(max(-10, min(value, 10)))
        elif kind != BRACKET:
            value = 0.7
        size *= max(abs(value), 0.3) ** power
    return size


def from_plain_data(terms: Any) -> Sketch:
    """A sketch that has been through JSON."""
    return tuple(
        Term(
            coefficient,
            tuple(exponents),
            tuple(Factor(kind, power, from_plain_data(inner)) for kind, power, inner in factors),
        )
        for coefficient, exponents, factors in terms
    )
