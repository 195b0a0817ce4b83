"""First guesses that are sums of smooth steps in single leaves.

The best variable near one mass is the likelihood's score, which changes quickly across an edge or
a peak of a distribution and is flat elsewhere. Mutation rarely finds such a step, because it gains
nothing until both its place and its width are about right. Here they are taken from the quantiles
of each leaf, and the steps are chosen one at a time by least squares.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply
from dcsr.search.grammar import Grammar
from dcsr.search.seeding import summed
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import DIMENSIONLESS

_TANH = ops.BUILT_IN["tanh"]
_BINS = 64
# The steps lie at these quantiles, with these widths in units of the interquartile range.
_PLACES, _WIDTHS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95), (0.2, 0.6)
# The best of some thousand useless terms gains about this χ².
_LEAST_CHI2 = 14


class _Candidates:
    """A pure number and its steps. They are compared in bins of it, which needs little memory."""

    def __init__(self, nodes: Nodes, values: Floats, weight: Floats) -> None:
        self.nodes = nodes
        quantiles = np.quantile(values, np.linspace(0, 1, 2 * _BINS + 1))
        self.bins = np.searchsorted(quantiles[2:-1:2], values, "right").astype(np.uint8)
        spread = quantiles[3 * _BINS // 2] - quantiles[_BINS // 2] or values.std() or 1.0
        self.steps = [
            (float(1 / (width * spread)), float(-place / (width * spread)))
            for place in np.quantile(values, _PLACES)
            for width in _WIDTHS
        ]
        content = np.bincount(self.bins, weight, _BINS)
        means = np.bincount(self.bins, weight * values, _BINS) / np.where(content > 0, content, 1)
        self.shapes = np.array([means / spread, *(np.tanh(a * means + b) for a, b in self.steps)])
        self.norms = self.shapes**2 @ content
        # The part of each norm that the terms chosen so far cannot account for.
        self.novelty = self.norms.copy()

    def overlaps(self, weighted: Floats) -> Floats:
        return self.shapes @ np.bincount(self.bins, weighted, _BINS)

    def gains(self, weighted_residual: Floats) -> Floats:
        # The bins blur a term, so one that is almost in the fit already would seem new.
        is_new = self.novelty > 0.02 * self.norms
        return self.overlaps(weighted_residual) ** 2 / np.where(is_new, self.novelty, np.inf)

    def term(self, index: int) -> Nodes:
        if not index:
            return self.nodes
        slope, offset = self.steps[index - 1]
        scaled = apply(ops.MUL, [Constant(slope)], self.nodes)
        return apply(_TANH, apply(ops.ADD, [Constant(offset)], scaled))


def sums_of_steps(
    grammar: Grammar,
    leaves: Sequence[Leaf],
    constants: Sequence[Leaf],
    values: Callable[[Nodes], Floats],
    target: Floats,
    weight: Floats,
    most_nodes: int,
) -> Iterator[Nodes]:
    """Ever longer sums. A step in a leaf with a unit needs one of the declared `constants`."""
    unit = next(([leaf] for leaf in constants if leaf.ret is grammar.target), None)
    has_unit = unit is not None or grammar.target is DIMENSIONLESS
    if not has_unit or not grammar.has(ops.ADD, ops.MUL, ops.DIV, _TANH):
        return
    # A guess need not be exact, and norms must be positive.
    weight = abs(weight) / abs(weight).sum()
    pure = _pure_numbers(grammar, leaves, constants)
    library = [_Candidates(nodes, values(nodes), weight) for nodes in pure]
    terms: list[Nodes] = []
    columns: list[Floats] = [np.ones(len(target))]
    basis, residual = np.empty((0, len(target))), target
    while library:
        new = columns[-1] - (basis @ (weight * columns[-1])) @ basis
        new /= np.sqrt(weight @ new**2)
        basis, residual = np.vstack([basis, new]), residual - (weight * new) @ residual * new
        on_new, on_residual = weight * new, weight * residual
        for each in library:
            each.novelty -= each.overlaps(on_new) ** 2
        gains = np.array([each.gains(on_residual) for each in library])
        if not gains.max() > _LEAST_CHI2 * (weight @ weight) * (weight @ residual**2):
            return
        leaf, index = np.unravel_index(gains.argmax(), gains.shape)
        terms.append(library[leaf].term(int(index)))
        columns.append(values(terms[-1]))
        design = np.transpose(columns) * np.sqrt(weight)[:, None]
        factors = np.linalg.lstsq(design, target * np.sqrt(weight))[0][1:].tolist()
        summands = [apply(ops.MUL, [Constant(c)], it) for c, it in zip(factors, terms, strict=True)]
        nodes = summed(summands)
        if len(nodes := apply(ops.MUL, unit, nodes) if unit else nodes) > most_nodes:
            return
        yield nodes


def _pure_numbers(
    grammar: Grammar, leaves: Sequence[Leaf], constants: Sequence[Leaf]
) -> Iterator[Nodes]:
    """Each leaf that is a pure number, or that a constant or its square makes one."""
    scales: list[Nodes] = [[leaf] for leaf in constants]
    scales += [apply(ops.SQUARE, [leaf]) for leaf in constants if grammar.has(ops.SQUARE)]
    for leaf in (leaf for leaf in leaves if leaf not in constants):
        if leaf.ret is DIMENSIONLESS:
            yield [leaf]
        elif scale := next((it for it in scales if it[0].ret is leaf.ret), None):
            yield apply(ops.DIV, [leaf], scale)
