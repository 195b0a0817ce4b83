"""Which signed invariants a search gets, and first guesses that use them.

Most targets need none of them, so new trees seldom draw them (see `Grammar`). A product such as
Δy·Δφ could then be missed, since neither factor alone tells anything about it. So every product
with a signed leaf is tried once, at the start.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dcsr.formulas.trees import Leaf, Nodes, apply
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, blocks
from dcsr.tables.dimensions import DIMENSIONLESS

_GUESSES = 8
# A product whose correlation with the target is less than this many errors is no guess.
_LEAST_SIGNIFICANCE = 3
# A product of momenta below this share of its natural size is the rounding error of 0.
_ROUNDING = 1e-4

# How a signed leaf is combined with another leaf, if it is.
_Factor = tuple[ops.Operator | None, Leaf]


def is_rounding_error(values: Floats, momenta: Sequence[Floats]) -> bool:
    """Whether a product of these momenta is 0, as the cross product of a balanced pair is."""
    size = np.prod(momenta, axis=0)
    return bool(np.mean(abs(values) <= _ROUNDING * size) > 0.9)


def is_finite(nodes: Nodes, values: Callable[..., Floats], length: int) -> bool:
    """On every event. A rapidity is not, for an absent object that is stored as zeros."""
    rows = np.arange(length)
    return all(np.isfinite(values(nodes, rows[part])).all() for part in blocks(length))


def likely_products(
    grammar: Grammar,
    signed: Sequence[Leaf],
    columns: Mapping[Leaf, Floats],
    target: Floats,
    weight: Floats,
) -> list[Nodes]:
    """The signed leaves, alone or times or over another leaf, that correlate best with a target."""
    factors: list[_Factor] = [(None, signed[0])]
    factors += [(ops.MUL, leaf) for leaf in columns]
    factors += [(ops.DIV, leaf) for leaf, values in columns.items() if values.min() > 0]
    factors = [each for each in factors if each[0] is None or grammar.has(each[0])]
    first = np.array([columns[leaf] for leaf in signed])
    second = np.array(
        [op.function(1, columns[leaf]) if op else np.ones(len(target)) for op, leaf in factors]
    )
    weight = abs(weight) * np.isfinite(target)
    with np.errstate(all="ignore"):
        target = np.nan_to_num(target)
        target = target - weight @ target / weight.sum()
        overlap = abs((first * weight * target) @ second.T)
        sizes = np.sqrt((first**2 * weight) @ second.T**2)
        errors = np.sqrt((first * weight * target) ** 2 @ second.T**2)
        error_if_unrelated = sizes * np.sqrt((weight * target) @ (weight * target) / weight.sum())
        is_clear = overlap > _LEAST_SIGNIFICANCE * np.minimum(errors, error_if_unrelated)
        is_clear &= _fitting(grammar, signed, factors)
        likeness = np.where(is_clear, overlap / sizes, 0)
    products: dict[frozenset[object], Nodes] = {}
    for place in np.argsort(-likeness, axis=None, kind="stable")[: np.count_nonzero(is_clear)]:
        leaf, (operator, other) = signed[place // len(factors)], factors[place % len(factors)]
        nodes = apply(operator, [leaf], [other]) if operator else [leaf]
        products.setdefault(frozenset(nodes), list(nodes))
        if len(products) == _GUESSES:
            break
    return list(products.values())


def _fitting(grammar: Grammar, signed: Sequence[Leaf], factors: Sequence[_Factor]) -> Any:
    """Which products can be brought to the target's dimension."""
    if grammar.scales or (target := grammar.target) is None:
        return True
    units = [leaf.ret ** op.rule.powers[1] if op else DIMENSIONLESS for op, leaf in factors]
    return np.array([[it is lack for it in units] for lack in (target / it.ret for it in signed)])
