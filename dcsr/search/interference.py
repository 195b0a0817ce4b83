"""First guesses for a score: products of leaves that follow it although no factor does.

An interference term is typically odd in each of several variables, as Δy·sin Δφ is. No factor
alone says anything of the score, so no step-by-step search finds the product, and no tree does.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np

from dcsr.formulas.trees import Constant, Nodes, apply
from dcsr.search.vocabulary import Vocabulary
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices

EVENTS = 16_384
_MOST_FACTORS, _MOST_PAIRS = 256, 300
_ROUNDS, _OFFERED = 4, 3
# Among the hundred thousand products that are tried, noise alone seldom reaches this χ².
_LEAST_CHI2 = 25


def interference_terms(
    vocabulary: Vocabulary, events: Indices, score: Floats, weight: Floats
) -> Iterator[Nodes]:
    """The products of two and three factors that follow the score best, and sums of them.

    Each round seeks what the best products of the earlier rounds have left unexplained.
    """
    if not {ops.ADD, ops.MUL} <= set(vocabulary.operators):
        return
    factors = _factors(vocabulary, events)
    if not factors:
        return
    # Bounded copies keep each factor's sign, and let no tail decide the screening.
    bounded = np.array([_bounded(vocabulary.values(it, events)) for it in factors], np.float32)
    terms: list[Nodes] = []
    columns: list[Floats] = [np.ones(len(events))]
    rest = score - np.average(score, weights=abs(weight))
    for _ in range(_ROUNDS):
        found = _best_products(bounded, weight * rest)
        products = [reduce(_times, (factors[at] for at in places)) for places in found]
        yield from products
        if not products or not np.isfinite(values := vocabulary.values(products[0], events)).all():
            return
        terms.append(products[0])
        columns.append(values)
        sizes = abs(np.array(columns)).max(axis=1)
        design = np.array(columns) / sizes[:, None]
        fitted = np.linalg.lstsq(design * weight @ design.T, design * weight @ score)[0]
        rest = score - fitted @ design
        summands = [
            _times([Constant(float(coefficient), term[0].ret ** -1)], term)
            for coefficient, term in zip((fitted / sizes)[1:], terms, strict=True)
        ]
        yield reduce(lambda total, summand: apply(ops.ADD, total, summand), summands)


def _factors(vocabulary: Vocabulary, events: Indices) -> list[Nodes]:
    """The leaves, the signed ones first, and the first two harmonics of any that may be angles."""
    signed: list[Nodes] = []
    others: list[Nodes] = []
    harmonics: list[Nodes] = []
    for leaf in dict.fromkeys((*vocabulary.leaves, *vocabulary.rare)):
        values = vocabulary.values([leaf], events)
        if not (np.isfinite(values).all() and np.ptp(values) > 0):
            continue
        (signed if values.min() < 0 < values.max() else others).append([leaf])
        if not leaf.ret.powers and np.ptp(values) > 3 and abs(values).max() <= 2 * np.pi:
            waves = [it for it in (ops.SIN, ops.COS) if it in vocabulary.operators]
            angles: list[Nodes] = [[leaf], _times([Constant(2.0)], [leaf])]
            harmonics += [apply(wave, angle) for angle in angles for wave in waves]
    return [*signed, *harmonics, *others][:_MOST_FACTORS]


def _bounded(values: Floats) -> Floats:
    return values / (abs(values) + np.median(abs(values[values != 0])))


def _best_products(factors: Floats, pulls: Floats) -> list[tuple[int, ...]]:
    """The places of the factors of the most significant pairs and triples, the best first.

    Triples extend the best pairs, which are all pairs if there are up to 24 factors.
    """
    weighted = factors * (pulls / (abs(pulls).max() or 1)).astype(np.float32)
    squares = factors.T**2

    def chi2(rows: Floats) -> Floats:
        return (rows @ factors.T) ** 2 / np.maximum(rows**2 @ squares, 1e-30)

    first, second = np.triu_indices(len(factors))
    of_pairs = chi2(weighted)[first, second]
    best = np.argsort(-of_pairs, kind="stable")[:_MOST_PAIRS]
    first, second, of_pairs = first[best], second[best], of_pairs[best]
    of_triples = chi2(weighted[first] * factors[second])
    found: dict[tuple[int, ...], float] = {
        (first[at], second[at]): of_pairs[at] for at in range(min(_OFFERED, len(best)))
    }
    # Each triple may come up once for each of its pairs.
    for at in np.argsort(-of_triples.ravel(), kind="stable")[: 3 * _OFFERED]:
        pair, third = divmod(at, len(factors))
        found[tuple(sorted((first[pair], second[pair], third)))] = of_triples[pair, third]
    return sorted((it for it in found if found[it] > _LEAST_CHI2), key=lambda it: -found[it])


def _times(first: Nodes, second: Nodes) -> Nodes:
    return apply(ops.MUL, first, second)
