"""Cutting dead branches and rounding constants, as far as the loss allows."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np

from dcsr import operators as ops
from dcsr.search.algebra import FRAME_SIZE
from dcsr.search.numbers import roundings
from dcsr.search.problem import Problem
from dcsr.search.subsampling import Subsample
from dcsr.trees import FITTED, FIXED, Constant, Node, Nodes, Tree, arguments_at, branch_at, grafted

# However many events there are, this share of the loss is not worth a longer formula.
_NEGLIGIBLE = 1e-4
_CHI2_OF_A_CUT = 4
_EXACT_PRECISION = 5e-8
_EDGE_EVENTS = 20
_GLIMPSED_BLOCKS = 16


class Tidier:
    """Works in float64 and working units, on the events of `sample`.

    `trees` are those to be tidied, of which the last fits best.
    """

    def __init__(self, problem: Problem, trees: Sequence[Nodes], sample: Subsample) -> None:
        objective, events = sample.objective, sample.events
        self.problem, self.events = problem, events
        self.scorer = problem.exact_scorer(trees, sample)
        self._floor = max(objective.floor(events, _EXACT_PRECISION), 0)
        self.effective_events = objective.effective_events(events, trees[-1], problem.values)
        self.noise = objective.noise_on(events, self.effective_events)
        # The slope and offset of a discriminant are not part of it.
        self._first = FRAME_SIZE if problem.objective.frame == "fitted" else 0
        self._aims_at_zero = (
            problem.objective.frame == "fixed" and not problem.objective.target.any()
        )

    def tidied(self, nodes: Nodes, iterations: int) -> Nodes | None:
        """With `iterations`, the other constants are refitted as each is rounded."""
        (fitted,) = self.scorer.fitted([nodes], 4 + 4 * iterations, tolerance=1e-6)
        if fitted.loss == np.inf:
            return None
        if self._aims_at_zero:
            # A fit only approaches it, and no rounding of 1e-165 is 0.
            zero: Nodes = [Constant(0.0, nodes[0].ret)]
            if self.scorer.losses([zero])[0] <= fitted.loss:
                return zero
        # What counts as a χ² of 1.
        worth = max(_NEGLIGIBLE * abs(fitted.loss), self.noise(fitted.loss)) + self._floor or 1e-300
        budget = fitted.loss + _CHI2_OF_A_CUT * worth
        tidy = self.problem.simplified(fitted)
        # Rounding can make terms alike or drop them, which rescales the constants beside them.
        for _ in range(3):
            if tidy is None:
                return None
            rounded = self._rounded(self._pruned(tidy, budget), worth, iterations)
            tidy = self.problem.simplified(rounded)
            if tidy is None or len(tidy) >= len(rounded):
                return (
                    tidy
                    if tidy is not None and _constants(tidy) == _constants(rounded)
                    else rounded
                )
        return tidy

    def unguarded(self, nodes: Nodes) -> Nodes:
        """Without each `abs` whose argument ends sharply, well above zero.

        An exact formula is the law behind the events, and needs no margin.
        """
        is_exact = self.scorer.losses([nodes])[0] <= self._floor > 0
        for site in reversed(range(len(nodes) if len(self.events) >= 2 * _EDGE_EVENTS else 0)):
            if nodes[site].token is ops.ABS:
                values = self.problem.values(branch_at(nodes, site + 1), self.events)
                lowest, edge = np.partition(values, [0, _EDGE_EVENTS])[[0, _EDGE_EVENTS]]
                if lowest > 3 * (edge - lowest) or (is_exact and lowest >= 0):
                    nodes = nodes[:site] + nodes[site + 1 :]
        return nodes

    def _pruned(self, nodes: Nodes, budget: float) -> Nodes:
        cuts = sorted(self._cuts(nodes), key=len)
        # Most cuts are ruinous, which the first events show.
        glimpse = range(min(_GLIMPSED_BLOCKS, self.scorer.blocks))
        whole, *parts = self.scorer.run(self.scorer.encode([nodes, *cuts]), window=glimpse)
        limit = whole + abs(whole) / 2 + self._floor
        cuts = [cut for cut, loss in zip(cuts, parts, strict=True) if loss <= limit]
        for cut, loss in zip(cuts, self.scorer.losses(cuts), strict=True):
            if loss <= budget and (tidy := self.problem.simplified(cut)) and len(tidy) < len(nodes):
                return self._pruned(tidy, budget)
        return nodes

    def _cuts(self, nodes: Nodes) -> Iterator[Nodes]:
        for site in range(self._first, len(nodes)):
            parts = list(arguments_at(nodes, site))
            if len(parts) == 1:
                parts += arguments_at(parts[0], 0)
            for part in parts:
                if part[0].ret is nodes[site].ret:
                    yield grafted(nodes, site, part)

    def _rounded(self, nodes: Nodes, worth: float, iterations: int) -> Nodes:
        """The constants that minimise their cost plus the loss, in units of `worth`."""
        sites = [i for i in range(self._first, len(nodes)) if nodes[i].token is FITTED]
        options = [self._rounded_in_turn(nodes, sites, worth, iterations)] if sites else []
        # Constants of terms that nearly cancel can only be rounded together.
        for digits in (1, 2, 3) if len(sites) > 1 else ():
            values = {site: float(f"{nodes[site].value:.{digits}g}") for site in sites}
            (trial,) = self.scorer.fitted([_fixed(nodes, values)], iterations)
            cost = sum(_cost(trial[site]) for site in sites)
            options.append((trial.loss / worth + cost, list(trial)))
        _, nodes = min(options, key=itemgetter(0), default=(0, nodes))
        return [Constant(n.value, n.ret) if i in sites else n for i, n in enumerate(nodes)]

    def _rounded_in_turn(
        self, nodes: Nodes, sites: list[int], worth: float, iterations: int
    ) -> tuple[float, Nodes]:
        (loss,), costs = self.scorer.losses([nodes]), 0.0
        for site in sorted(sites, key=lambda site: abs(abs(nodes[site].value) - 1)):
            best = np.inf, 0.0, Tree(nodes)
            for cost, number in roundings(nodes[site].value, not nodes[site].ret.powers):
                if loss / worth + cost >= best[0]:
                    break
                rounded = _fixed(nodes, {site: number})
                if not self._can_spell(rounded, site):
                    continue
                (trial,) = self.scorer.fitted([rounded], iterations)
                best = min(best, (trial.loss / worth + cost, cost, trial), key=itemgetter(0))
            nodes, loss, costs = list(best[2]), best[2].loss, costs + best[1]
        return loss / worth + costs, nodes

    def _can_spell(self, nodes: Nodes, site: int) -> bool:
        """2/3 takes more nodes than 0.67, and without room it would show as 0.6666666666666666."""
        if float(f"{nodes[site].value:.12g}") == nodes[site].value:
            return True
        fixed = [Constant(1.0, node.ret) if node.token is FITTED else node for node in nodes]
        return self.problem.spelled(fixed, self.problem.max_tree_size) is not None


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
