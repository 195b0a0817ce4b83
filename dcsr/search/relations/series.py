"""From a Taylor series back to its function.

Where a function's argument is small, a few powers fit almost as well as the function does, and are
far easier to find. The first two of them then fix the argument, whichever function it is.
"""

from collections.abc import Container, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from dcsr.search.relations.factors import Factors
from dcsr.search.sketching.sketch import BRACKET, Term, enclosed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats


class _Series(NamedTuple):
    """f(x + `shift`) + `offset` = `first`·x^`order`·(1 + `second`·x^`step` + …)."""

    name: str
    first: float
    order: int
    second: float
    step: int
    offset: float = 0.0
    shift: float = 0.0


_SERIES = (
    _Series("exp", 1, 0, 1, 1),
    _Series("exp", 1, 1, 1 / 2, 1, offset=-1),
    _Series("exp", 2, 0, 1 / 2, 1, offset=1),
    _Series("log", 1, 1, -1 / 2, 1, shift=1),
    _Series("cos", 1, 0, -1 / 2, 2),
    _Series("cosh", 1, 0, 1 / 2, 2),
    _Series("sin", 1, 1, -1 / 6, 2),
    _Series("sinh", 1, 1, 1 / 6, 2),
    _Series("tan", 1, 1, 1 / 3, 2),
    _Series("tanh", 1, 1, -1 / 3, 2),
    _Series("asin", 1, 1, 1 / 6, 2),
    _Series("atan", 1, 1, -1 / 3, 2),
    _Series("erf", 2 / np.sqrt(np.pi), 1, -1 / 3, 2),
)
_POWERS = (1, -1, 2, -2)


def resummed(
    factors: Factors,
    products: Floats,
    coefficients: Floats,
    operators: Container[ops.Operator],
) -> Iterator[tuple[Term, Floats]]:
    """Each function whose series begins with the two largest of these terms, and its values."""
    values = coefficients[:, None] * factors.values(products)
    first, second = np.argsort(-np.median(abs(values), axis=1))[:2]
    one = Term(1.0, factors.groups.zero)
    for series, power in product(_SERIES, _POWERS):
        operator, exponents = ops.built_in(series.name), products[second] - products[first]
        size = coefficients[second] / coefficients[first] / (power * series.second)
        if operator not in operators or (series.step == 2 and (size < 0 or (exponents % 2).any())):
            continue
        size, exponents = np.sqrt(size) if series.step == 2 else size, exponents / series.step
        x = size * factors.values(exponents[None])[0]
        shape = (operator.function(x + series.shift) + series.offset) / series.first
        argument = factors.term(size, exponents)
        function = enclosed((one,) * bool(series.shift) + (argument,), series.name)
        total = (function, *(one._replace(coefficient=series.offset),) * bool(series.offset))
        lead = factors.term(coefficients[first] / series.first**power, products[first])
        if series.order:
            lead = lead.times(argument.raised(-series.order * power))
        yield (
            lead.times(enclosed(total, BRACKET, power)),
            values[first] * (shape / x**series.order) ** power,
        )
