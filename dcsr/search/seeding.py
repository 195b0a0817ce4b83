"""First guesses: sparse sums of products that fit a power of the target.

Terms that nearly cancel, as E₁E₂ and p_z1·p_z2 do, are useless one at a time, so no step-by-step
search finds them. Starting from all terms and dropping the least useful one does.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import combinations_with_replacement, islice
from random import Random

import numpy as np

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply, on_leaves
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import Dimension

_MOST_TERMS = 120
_MOST_KEPT = 10
_LINKS = {1: (), 2: (ops.SQRT,), -1: (ops.DIV,), -2: (ops.SQRT, ops.DIV)}


def first_guesses(
    grammar: Grammar,
    leaves: list[Leaf],
    columns: dict[Leaf, Floats],
    target: Floats,
    weight: Floats,
    rng: Random,
    residuals: Callable[[Floats], tuple[Floats, Floats]] | None = None,
) -> Iterator[Nodes]:
    """`residuals` is that of a `Guide`."""
    if grammar.target is None or not grammar.has(ops.ADD, ops.MUL):
        return
    keeps_sign = (target > 0).all() or (target < 0).all()
    for power, needs in _LINKS.items():
        if not grammar.has(*needs) or (power != 1 and not keeps_sign):
            continue
        dimension = grammar.target**power
        terms = _products(grammar, leaves, dimension, min(_MOST_TERMS, len(target) // 3), rng)
        with np.errstate(all="ignore"):
            values = [on_leaves(term, columns, len(target)) for term in terms]
            design, shares = np.array([*values, target**power]), weight
            if residuals:
                design, shares = residuals(design)
            design = design * np.sqrt(abs(shares))
            # Weighted so that a residual of the power stands for one of the target itself.
            design *= 1 if residuals else target ** (1 - power)
            sizes = np.linalg.norm(design, axis=1)
        usable = np.flatnonzero(np.isfinite(sizes) & (sizes > 0))
        if len(usable) < 2 or usable[-1] != len(terms):
            continue
        design = design[usable] / sizes[usable, None]
        negative = design[:, shares < 0]
        for members, coefficients in _subsets(design @ design.T - 2 * negative @ negative.T):
            scaled = coefficients * sizes[-1] / sizes[usable[members]]
            summands = [
                apply(ops.MUL, [Constant(float(factor), dimension / terms[i][0].ret)], terms[i])
                for factor, i in zip(scaled, usable[members], strict=True)
            ]
            nodes = summed(summands)
            nodes = apply(ops.SQRT, nodes) if abs(power) == 2 else nodes
            yield apply(ops.DIV, [Constant(1.0)], nodes) if power < 0 else nodes


def summed(terms: Iterable[Nodes]) -> Nodes:
    return reduce(lambda total, term: apply(ops.ADD, total, term), terms)


def _products(
    grammar: Grammar, leaves: list[Leaf], dimension: Dimension, most: int, rng: Random
) -> list[Nodes]:
    """Products of leaves, a whole degree at a time while they fit, and else random monomials."""
    terms: list[Nodes] = [[Constant(1.0)]] if grammar.allows_constant(dimension) else []
    for degree in (1, 2, 3):
        choices = islice(combinations_with_replacement(leaves, degree), 5000)
        level = [
            reduce(lambda nodes, leaf: apply(ops.MUL, nodes, [leaf]), factors[1:], [factors[0]])
            for factors in choices
            if grammar.scales
            or reduce(Dimension.__mul__, (leaf.ret for leaf in factors)) is dimension
        ]
        if len(terms) + len(level) > most:
            return terms + rng.sample(level, max(most - len(terms), 0))
        terms += level
    if len(terms) > 1:
        return terms
    least = len(grammar.shortest(dimension) or ())
    drawn = (
        grammar.grow(dimension, least + rng.randint(0, 4), rng, monomial=True) for _ in range(most)
    )
    return list({tuple(term): term for term in (*terms, *drawn) if term}.values())


def _subsets(gram: Floats) -> Iterator[tuple[Indices, Floats]]:
    """Terms and their coefficients, by forward selection and then by backward elimination.

    The last row of the Gram matrix is the target's. Sweeping a term takes it in or out.
    """
    swept = gram + 1e-11 * np.eye(len(gram))
    inside = np.zeros(len(gram) - 1, dtype=bool)
    for is_adding in (True, False):
        for _ in range(len(inside) - (not is_adding)):
            change = swept[:-1, -1] ** 2 / np.maximum(abs(swept.diagonal()[:-1]), 1e-300)
            # Where two terms would serve alike, the earlier and simpler one is kept.
            change *= 1 - 1e-9 * np.arange(len(change))
            term = np.where(inside == is_adding, np.inf, -change if is_adding else change).argmin()
            pivot, column = swept[term, term], swept[:, term].copy()
            swept -= np.outer(column, column) / pivot
            swept[:, term] = swept[term] = column / (pivot if is_adding else -pivot)
            swept[term, term] = -1 / pivot
            inside[term] = is_adding
            if inside.sum() <= _MOST_KEPT:
                yield np.flatnonzero(inside), swept[:-1, -1][inside]
