"""Cutting dead branches and rounding constants, as far as the loss allows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np
from scipy.special import chdtri

from dcsr.formulas.numbers import is_decimal, is_simple, roundings
from dcsr.formulas.trees import (
    FITTED,
    FIXED,
    Constant,
    Node,
    Nodes,
    Tree,
    apply,
    arguments_at,
    branch_at,
    grafted,
)
from dcsr.search.parity import EVEN
from dcsr.search.problem import Problem
from dcsr.search.subsampling import Subsample
from dcsr.tables import operators as ops

# However many events there are, this share of the loss is not worth a longer formula.
_NEGLIGIBLE = 1e-4
_CHI2_OF_A_CUT = 4
# Dropping the digits of decimals is a mere convenience, so all of it may cost only this χ².
_CHI2_OF_DIGITS = 1
_BEYOND_TWO_SIGMA = 0.0455
# A fit ends when a step promises less than this share of the loss.
_TOLERANCE = 1e-6
_EXACT_PRECISION, _LAW_PRECISION = 5e-8, 1e-14
_EDGE_EVENTS = 20
_SCREENING_BLOCKS = 16


@dataclass(frozen=True)
class _Budget:
    """`least` is the loss before any rounding, and `worth` the loss that counts as a χ² of 1."""

    least: float
    worth: float

    def limit(self, loss: float, simple: int, share: float) -> float:
        """How far rounding a `share` of the constants may raise a loss.

        A simple number may be the truth, which the fit missed by chance. So a step that leaves
        `simple` of them is allowed unless the data reject them at two standard deviations.
        """
        digits = loss + self.worth * _CHI2_OF_DIGITS * share
        if not simple:
            return digits
        return max(digits, self.least + self.worth * chdtri(simple, _BEYOND_TWO_SIGMA))


class Tidier:
    """Works in float64 and working units, on the events of `sample`.

    `trees` are those to be tidied, of which the last fits best.
    """

    def __init__(self, problem: Problem, trees: Sequence[Nodes], sample: Subsample) -> None:
        objective, events = sample.objective, sample.events
        self.problem, self.events = problem, events
        self.scorer = problem.exact_scorer(trees, sample)
        self._floor = max(objective.floor(events, _EXACT_PRECISION), 0)
        self._allowance = self._floor
        self.effective_events = objective.effective_events(events, trees[-1], problem.values)
        self.noise = objective.noise_on(events, self.effective_events)
        # The slope and offset of a discriminant are not part of it.
        self._first = problem.frame_size
        self._aims_at_zero = objective.aims_at_zero()

    def keep_exact(self, law: Nodes) -> None:
        """From now on, cut and round only as far as leaves this law as exact as it is.

        A term that is a billionth of the others then stays, with its own digits.
        """
        (fitted,) = self.scorer.fitted([law], 20, _TOLERANCE)
        finest = self._floor * (_LAW_PRECISION / _EXACT_PRECISION) ** 2
        self._allowance = min(self._floor, max(finest, 16 * fitted.loss))

    def tidied(self, nodes: Nodes, iterations: int, fractions: bool) -> Nodes | None:
        """With `iterations`, the other constants are refitted as each is rounded.

        Without `fractions`, every constant becomes a decimal, and none a number such as 2/3 or π.
        """
        tidy = self._tidied(nodes, iterations, fractions)
        if not tidy or self.problem.obeys(tidy):
            return tidy
        # The fit or a simple number has crossed a limit, so the constants only lose digits.
        most = self.limit_of_a_cut(self.scorer.losses([nodes])[0])
        sites = [i for i in range(self._first, len(nodes)) if nodes[i].token is FITTED]
        for digits in range(1, 17):
            short = _fixed(nodes, {i: float(f"{nodes[i].value:.{digits}g}") for i in sites})
            if self.scorer.losses([short])[0] <= most and self.problem.obeys(short):
                return short
        return nodes

    def _tidied(self, nodes: Nodes, iterations: int, fractions: bool) -> Nodes | None:
        (fitted,) = self.scorer.fitted([nodes], 4 + 4 * iterations, _TOLERANCE)
        if fitted.loss == np.inf:
            return None
        if nodes[0].token is FIXED:
            return nodes
        if self._aims_at_zero:
            # A fit only approaches it, and no rounding of 1e-165 is 0.
            zero: Nodes = [Constant(0.0, nodes[0].ret)]
            if self.scorer.losses([zero])[0] <= fitted.loss:
                return zero
        cut_limit, budget = self.limit_of_a_cut(fitted.loss), self._budget(fitted.loss)
        tidy = self.problem.simplified(fitted)
        # Rounding can make terms alike or drop them, which rescales the constants beside them.
        for _ in range(3):
            if tidy is None:
                return None
            rounded = self._rounded(self._pruned(tidy, cut_limit), budget, iterations, fractions)
            tidy = self.problem.simplified(rounded)
            if tidy is None or len(tidy) >= len(rounded):
                return (
                    tidy
                    if tidy is not None and _constants(tidy) == _constants(rounded)
                    else rounded
                )
        return tidy

    def limit_of_a_cut(self, loss: float) -> float:
        """How far a simpler formula may raise a loss."""
        return loss + _CHI2_OF_A_CUT * max(_NEGLIGIBLE * abs(loss), self._budget(loss).worth)

    def _budget(self, loss: float) -> _Budget:
        return _Budget(loss, self.noise(loss) + self._allowance or 1e-300)

    def rounded_at(self, fitted: Tree, sites: list[int], fractions: bool) -> Nodes:
        """With only some constants rounded, and the others refitted."""
        return self._rounded_in_turn(fitted, sites, self._budget(fitted.loss), 3, fractions)[1]

    def unguarded(self, nodes: Nodes) -> Nodes:
        """Without each `abs` whose argument ends sharply, well above zero.

        An exact formula is the law behind the events, and needs no margin.
        """
        is_exact = self.scorer.losses([nodes])[0] <= self._floor > 0
        if self.problem.sums and not is_exact:
            # A shorter list than any in training may reach beyond the edge.
            return nodes
        for site in reversed(range(len(nodes) if len(self.events) >= 2 * _EDGE_EVENTS else 0)):
            if nodes[site].token is ops.ABS:
                inside, vocabulary = branch_at(nodes, site + 1), self.problem.vocabulary
                if vocabulary.mirror and vocabulary.mirror.parity(inside) != EVEN:
                    continue
                if vocabulary.symmetry:
                    # Below an exchange, the guard serves every image.
                    inside = vocabulary.symmetry.enclosed(inside, "min")
                values = self.problem.values(inside, self.events)
                lowest, edge = np.partition(values, [0, _EDGE_EVENTS])[[0, _EDGE_EVENTS]]
                if lowest > 3 * (edge - lowest) or (is_exact and lowest >= 0):
                    bare = nodes[:site] + nodes[site + 1 :]
                elif is_exact and values.max() <= 0 and inside[0].token is ops.SUB:
                    bare = grafted(nodes, site, apply(ops.SUB, *[*arguments_at(inside, 0)][::-1]))
                else:
                    continue
                nodes = bare if self.problem.may_drop_guard(nodes, bare) else nodes
        return nodes

    def _pruned(self, nodes: Nodes, most: float) -> Nodes:
        cuts = sorted(self._cuts(nodes), key=len)
        # Most cuts are ruinous, which the first events show.
        window = range(min(_SCREENING_BLOCKS, self.scorer.blocks))
        whole, *parts = self.scorer.run(self.scorer.encode([nodes, *cuts]), window=window)
        limit = whole + abs(whole) / 2 + self._floor
        cuts = [cut for cut, loss in zip(cuts, parts, strict=True) if loss <= limit]
        for cut, loss in zip(cuts, self.scorer.losses(cuts), strict=True):
            if loss <= most and (tidy := self.problem.simplified(cut)) and len(tidy) < len(nodes):
                is_defined = self.problem.is_defined
                if not self.problem.obeys(tidy):
                    continue
                if loss <= self._floor or is_defined(tidy) or not is_defined(nodes):
                    return self._pruned(tidy, most)
        return nodes

    def _cuts(self, nodes: Nodes) -> Iterator[Nodes]:
        for site in range(self._first, len(nodes)):
            parts = list(arguments_at(nodes, site))
            if len(parts) == 1:
                parts += arguments_at(parts[0], 0)
            for part in parts:
                if part[0].ret is nodes[site].ret:
                    yield grafted(nodes, site, part)

    def _rounded(self, nodes: Nodes, budget: _Budget, iterations: int, fractions: bool) -> Nodes:
        """The constants that minimise their cost plus the χ², among those within the budget."""
        sites = [i for i in range(self._first, len(nodes)) if nodes[i].token is FITTED]
        if not sites:
            return nodes
        (start,) = self.scorer.fitted([nodes], iterations, _TOLERANCE)
        options = [self._rounded_in_turn(start, sites, budget, iterations, fractions)]
        # Constants of terms that nearly cancel can only be rounded together.
        for digits in (1, 2, 3) if len(sites) > 1 else ():
            values = {site: float(f"{start[site].value:.{digits}g}") for site in sites}
            (trial,) = self.scorer.fitted([_fixed(start, values)], iterations, _TOLERANCE)
            simple = len(sites) * all(map(is_simple, values.values()))
            if trial.loss <= budget.limit(start.loss, simple, share=1):
                cost = sum(_cost(trial[site]) for site in sites)
                options.append((trial.loss / budget.worth + cost, list(trial)))
        _, nodes = min(options, key=itemgetter(0))
        # A law fixes its constants to more digits than anyone wants to read.
        values = {site: nodes[site].value for site in sites if self._allowance < self._floor}
        long = {i: v for i, v in values.items() if float(f"{v:.10g}") != v}
        long = {i: v for i, v in long.items() if is_decimal(v) or not fractions}
        for digits in (8, 10, 12) if long else ():
            short = _fixed(nodes, {i: float(f"{v:.{digits}g}") for i, v in long.items()})
            if self.scorer.losses([short])[0] <= self._floor:
                nodes = short
                break
        return [Constant(n.value, n.ret) if i in sites else n for i, n in enumerate(nodes)]

    def _rounded_in_turn(
        self, tree: Tree, sites: list[int], budget: _Budget, iterations: int, fractions: bool
    ) -> tuple[float, Nodes]:
        costs, simple = 0.0, 0
        for site in sorted(sites, key=lambda site: abs(abs(tree[site].value) - 1)):
            unrounded = Tree(_fixed(tree, {site: tree[site].value}))
            unrounded.loss = tree.loss
            best = np.inf, _cost(tree[site]), unrounded
            for cost, number in roundings(tree[site].value, not tree[site].ret.powers):
                if tree.loss / budget.worth + cost >= best[0]:
                    break
                if not (fractions or is_decimal(number)):
                    continue
                rounded = _fixed(tree, {site: number})
                (trial,) = self.scorer.fitted([rounded], iterations, _TOLERANCE)
                limit = budget.limit(tree.loss, (simple + 1) * is_simple(number), 1 / len(sites))
                if trial.loss <= limit:
                    option = trial.loss / budget.worth + cost, cost, trial
                    best = min(best, option, key=itemgetter(0))
            _, cost, tree = best
            costs, simple = costs + cost, simple + is_simple(tree[site].value)
        return tree.loss / budget.worth + costs, list(tree)


def _fixed(nodes: Nodes, values: dict[int, float]) -> Nodes:
    return [
        Constant(values[index], node.ret, FIXED) if index in values else node
        for index, node in enumerate(nodes)
    ]


def _cost(constant: Node) -> float:
    options = roundings(constant.value, not constant.ret.powers)
    return next(cost for cost, number in options if number == constant.value)


def _constants(nodes: Nodes) -> list[float]:
    return sorted(abs(node.value) for node in nodes if isinstance(node, Constant))
