"""Sums of many terms, which linear algebra finds at once and a search among trees does not.

They are the rivals of the chosen formula under a squared loss: ridge regression on the inputs, for
noisy tables in which every input matters a little, and a stepwise sum of simple functions.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

import numpy as np
from scipy.linalg import solve_triangular

from dcsr.formulas.trees import Constant, Nodes, apply, on_leaves
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.regression import Regression
from dcsr.search.finishing import Finalist
from dcsr.search.problem import LEAST_EVENTS_TO_SPLIT, Problem
from dcsr.search.running import Outcome
from dcsr.search.seeding import summed
from dcsr.search.subsampling import Subsample
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices

_MOST_TERMS, _MOST_VALUES, _MOST_EVENTS = 1200, 1_000_000, 8192
_FUNCTIONS = ops.SQRT, ops.ABS, ops.LOG, ops.EXP, ops.SIN, ops.COS
_PENALTIES = np.logspace(-9, 1, 41)
# A term that is this nearly a combination of the others adds only rounding errors.
_DEPENDENT = 1e-10
# A sum must raise R² by this, or else be exact.
_LEAST_GAIN = 0.005
# A stepwise sum must also leave at most this share of the loss, within the trees' size and beyond.
_LOSS_OF_A_SHORT_SUM, _LOSS_OF_A_LONG_SUM = 0.85, 0.6
# In units of χ², what each node of the chosen formula has gained by chance in training.
_OPTIMISM_PER_NODE = 3.0


def with_any_long_sum(problem: Problem, outcome: Outcome, most_size: int) -> Outcome:
    """The outcome with a sum as its choice, if one should do clearly better on new events."""
    chosen, objective = outcome.chosen, problem.objective
    if not _allows_sums(problem):
        return outcome
    if chosen.loss <= objective.exact_loss(problem.ranking.events, _DEPENDENT**0.5):
        return outcome
    sums = LongSums(problem, most_size - (problem.max_size - problem.max_tree_size))
    events, size = sums.events, problem.cost(chosen.shown)
    misses = problem.values(chosen.fitted, events) - objective.target[events]
    fitted = float(sums.shares @ misses**2)
    loss = fitted * np.exp(_OPTIMISM_PER_NODE * size / len(objective.target))
    rivals = []
    for rival, is_stepwise in ((sums.ridge(), False), (sums.stepwise(), True)):
        if rival is None or not (finalist := _finalist(problem, sums, rival)):
            continue
        # Where the sum was fitted to a part of the events, the others must bear its lead out.
        if len(events) < len(problem.ranking) and finalist.loss >= chosen.loss:
            continue
        own, own_size = float(sums.shares @ rival.losses), problem.cost(finalist.shown)
        is_ahead = own < loss - _LEAST_GAIN * sums.variance or own < _DEPENDENT * fitted
        # The chosen formula's optimism must not let a sum displace its own like.
        is_other = own_size > size + 4 or own < 0.9 * fitted
        share = _LOSS_OF_A_LONG_SUM if own_size > problem.max_size else _LOSS_OF_A_SHORT_SUM
        is_worth_reading = not is_stepwise or own < share * loss
        if is_ahead and is_other and is_worth_reading and own_size <= most_size:
            rivals.append((own * (1 + own_size / 1000), own_size, finalist))
    if not rivals:
        return outcome
    _, size, best = min(rivals, key=lambda it: it[0])
    smaller = [it for it in outcome.front if problem.cost(it.shown) < size and it.loss > best.loss]
    larger = [it for it in outcome.front if problem.cost(it.shown) > size and it.loss < best.loss]
    return replace(outcome, front=[*smaller, best, *larger], chosen=best)


def _allows_sums(problem: Problem) -> bool:
    """Whether the loss is plain least squares, and any sum of the leaves is a legal formula."""
    objective, vocabulary = problem.objective, problem.vocabulary
    if type(problem) is not Problem or type(objective) is not Regression:
        return False
    is_restricted = vocabulary.is_constrained or vocabulary.form.costs or vocabulary.forbidden.names
    return (
        (objective.kind, objective.is_relative) == (SQUARED, False)
        and not (is_restricted or problem.sums or vocabulary.symmetry or vocabulary.mirror)
        and problem.grammar.has(ops.ADD, ops.MUL)
        and problem.tuning.fits_constants
        and len(objective.target) >= LEAST_EVENTS_TO_SPLIT
    )


def _finalist(problem: Problem, sums: "LongSums", rival: "LongSum") -> Finalist | None:
    """None unless the sum is finite on all the events that formulas are compared on."""
    if not (nodes := problem.simplified(rival.nodes)):
        return None
    losses = []
    for sample in (problem.ranking, problem.validation.at_most(len(problem.ranking))):
        losses.append(sample.objective.loss_on(sample.events)(problem.values(nodes, sample.events)))
    # The sum was fitted to validation events too, so it is judged by what leaving them out gives.
    held_out = sums.events < len(problem.validation)
    if (total := sums.shares[held_out].sum()) > 0 and held_out.sum() == len(problem.validation):
        losses[1] = float(sums.shares[held_out] @ rival.losses[held_out] / total)
    shown = problem.written_out(nodes)
    finalist = Finalist(nodes, shown, shown, losses[0], losses[1], np.array(losses[1:]), 0.0)
    return finalist if np.isfinite(losses).all() else None


@dataclass(frozen=True)
class LongSum:
    """A tree in working units, and the loss to expect of it on each event if that were new."""

    nodes: Nodes
    losses: Floats


class LongSums:
    """Fits sums of at most `most_size` nodes to `events` that stand for all the problem's."""

    def __init__(self, problem: Problem, most_size: int) -> None:
        self.problem, self.most_size = problem, most_size
        grammar, objective = problem.grammar, problem.objective
        self._dimension = problem.vocabulary.target
        self._has_offset = grammar.allows_constant(self._dimension)
        terms = (
            it for it in self._library() if grammar.allows_constant(self._dimension / it[0].ret)
        )
        self._terms = list(islice(terms, _MOST_TERMS))
        sample = Subsample(objective, np.arange(len(objective.target)))
        sample = sample.at_most(min(_MOST_EVENTS, _MOST_VALUES // (len(self._terms) or 1)))
        self.events, count = sample.events, len(sample)
        self.shares = sample.objective.shares(self.events)
        # Least squares cannot take a negative weight. The comparison of the results has its sign.
        self._root = np.sqrt(abs(self.shares) / abs(self.shares).sum())
        columns = {leaf: problem.values([leaf], self.events) for leaf in problem.vocabulary.leaves}
        values = [on_leaves(it, columns, count) for it in self._terms]
        table = np.array([*values, objective.target[self.events]])
        with np.errstate(all="ignore"):
            self._means = table @ self._root**2 * self._has_offset
            table = (table - self._means[:, None]) * self._root
            self._spreads = np.linalg.norm(table, axis=1)
            self._table = table / self._spreads[:, None]
            self._is_usable = np.isfinite(self._table).all(axis=1)
            self._is_usable &= self._spreads > _DEPENDENT * abs(self._means)
        self._table[~self._is_usable] = 0
        # The inputs themselves come first, then functions of one input, and then products.
        kinds = [(len(it) > 1, len({*it} & columns.keys()) > 1) for it in self._terms]
        self._tiers = np.array([*map(sum, kinds)], int)
        self._sizes = np.array([problem.vocabulary.size(it) + 3 for it in self._terms])

    @property
    def variance(self) -> float:
        """The loss of a sum with no terms."""
        return float(self._spreads[-1] ** 2)

    def ridge(self) -> LongSum | None:
        """Ridge regression on the inputs, with the penalty that leave-one-out errors choose.

        The terms that matter least are left out, as long as the predictions barely change.
        """
        members = np.flatnonzero((self._tiers == 0) & self._is_usable[:-1])
        if not len(members) or not self._is_usable[-1]:
            return None
        factors, losses, penalty = self._shrunk(members)
        design = self._table[members]
        whole, gram = factors @ design, design @ design.T + penalty * np.eye(len(members))
        allowed = min(_LEAST_GAIN, 0.01 * losses @ self._root**2 / self.variance) / 2
        inverse, change = np.linalg.inv(gram), 0.0
        while len(members) > 1:
            term = int(np.argmin(factors**2 / inverse.diagonal()))
            column, others = inverse[term] / inverse[term, term], np.arange(len(members)) != term
            refitted = (factors - factors[term] * column)[others]
            apart = float(np.sum((refitted @ self._table[members[others]] - whole) ** 2))
            if apart > allowed and self._sizes[members].sum() < self.most_size:
                break
            inverse = (inverse - np.outer(column, inverse[term]))[others][:, others]
            members, factors, change = members[others], refitted, apart
        # Errors from after the choice of terms would look better than they are.
        return LongSum(self._tree(members, factors), losses + change * self.variance)

    def stepwise(self) -> LongSum | None:
        """Its terms each gain more than the best of so many useless ones would.

        Simple terms are tried first, or else x/y would pass for x − y and take two more to mend.
        """
        count, chance = len(self.events), 2 * np.log(len(self._table)) + 2
        members = self._grown(chance / 2)
        while members:
            factors, losses, worth = self._plain(np.array(members))
            chi2 = worth * count / max(losses @ self._root**2 / self.variance, _DEPENDENT**2)
            if chi2.min() > chance and self._sizes[members].sum() < self.most_size:
                # A term that only just passed may owe all of its gain to the choice.
                luck = np.exp(np.sum(2 * chance * np.sqrt(chance / chi2)) / count)
                return LongSum(self._tree(np.array(members), factors), losses * luck)
            del members[int(chi2.argmin())]
        return None

    def _grown(self, least_chi2: float) -> list[int]:
        """Forward selection, from one more tier of terms at a time."""
        table, count = self._table, len(self.events)
        most = min(self.most_size // 2, count // 4)
        basis, rest = np.zeros((0, count)), table[-1].copy()
        norms = np.where(self._is_usable[:-1], 1.0, 0.0)
        members: list[int] = []
        overlaps = table[:-1] @ rest
        for tier in np.unique(self._tiers):
            while len(members) < most and (loss := rest @ rest) > _DEPENDENT**2:
                is_open = (norms > _DEPENDENT) & (self._tiers <= tier)
                gains = overlaps**2 / np.where(is_open, norms, np.inf)
                term = int(np.argmax(gains / (1 + 0.03 * self._sizes)))
                if gains[term] * (count - len(members)) <= least_chi2 * loss:
                    break
                direction = table[term]
                # The second pass removes the rounding errors of the first.
                for _ in range(2):
                    direction = direction - (basis @ direction) @ basis
                direction /= np.linalg.norm(direction)
                along, share = table[:-1] @ direction, rest @ direction
                basis, members = np.vstack([basis, direction]), [*members, term]
                rest -= share * direction
                overlaps, norms = overlaps - share * along, norms - along**2
        return members

    def _library(self) -> Iterator[Nodes]:
        grammar, non_negative = self.problem.grammar, self.problem.vocabulary.non_negative
        leaves: list[Nodes] = [[leaf] for leaf in self.problem.vocabulary.leaves]
        yield from leaves
        yield from (apply(ops.MUL, leaf, leaf) for leaf in leaves)
        for function in filter(grammar.has, _FUNCTIONS):
            for leaf in leaves:
                is_defined = function not in (ops.SQRT, ops.LOG) or leaf[0] in non_negative
                if is_defined and function.rule.result([leaf[0].ret]) is not None:
                    yield apply(function, leaf)
        yield from (apply(ops.MUL, leaf, apply(ops.MUL, leaf, leaf)) for leaf in leaves)
        yield from (apply(ops.MUL, *pair) for pair in combinations(leaves, 2))
        if grammar.has(ops.DIV):
            divisors = [leaf for leaf in leaves if leaf[0] in non_negative]
            for above, below in product([[Constant(1.0)], *leaves], divisors):
                yield apply(ops.DIV, above, below)

    def _shrunk(self, members: Indices) -> tuple[Floats, Floats, float]:
        """The best ridge fit's factors, its leave-one-out losses, and its penalty."""
        left, singular, right = np.linalg.svd(self._table[members].T, full_matrices=False)
        inverses = 1 / (singular[:, None] ** 2 + _PENALTIES)
        along = left.T @ self._table[-1]
        kept = singular[:, None] ** 2 * inverses
        losses = self._left_out(
            self._table[-1][:, None] - left @ (kept * along[:, None]), left**2 @ kept
        )
        best = int(np.argmin(self._root**2 @ losses))
        factors = right.T @ (singular * inverses[:, best] * along)
        return factors, losses[:, best], _PENALTIES[best]

    def _plain(self, members: Indices) -> tuple[Floats, Floats, Floats]:
        """The least-squares factors, the leave-one-out losses, and what each term gains."""
        basis, triangle = np.linalg.qr(self._table[members].T)
        inverse, along = solve_triangular(triangle, np.eye(len(members))), basis.T @ self._table[-1]
        misses, leverage = self._table[-1] - basis @ along, (basis**2).sum(axis=1)
        factors = inverse @ along
        losses = self._left_out(misses[:, None], leverage[:, None])[:, 0]
        return factors, losses, factors**2 / (inverse**2).sum(axis=1)

    def _left_out(self, misses: Floats, leverage: Floats) -> Floats:
        root = self._root[:, None]
        freedom = np.maximum(1 - leverage - root**2 * self._has_offset, 1e-6)
        return (misses / root / freedom) ** 2 * self.variance

    def _tree(self, members: Indices, factors: Floats) -> Nodes:
        """With as few digits as raise the loss by under a thousandth."""
        design, units = self._table[members], self._spreads[-1] / self._spreads[members]
        allowed = 1e-3 * np.sum((factors @ design - self._table[-1]) ** 2) + _DEPENDENT**2
        for digits in range(1, 17):
            rounded = np.array([float(f"{it:.{digits}g}") for it in factors * units])
            if np.sum(((rounded / units - factors) @ design) ** 2) <= allowed:
                break
        factors, order = rounded, np.argsort(members)
        terms = [
            apply(ops.MUL, [Constant(float(factor), self._dimension / it[0].ret)], it)
            for factor, it in zip(
                factors[order], (self._terms[i] for i in members[order]), strict=True
            )
        ]
        offset = float(self._means[-1] - factors @ self._means[members])
        offset = round(offset, -int(np.floor(np.log10(allowed * self.variance) / 2)))
        return summed([*terms, *[[Constant(offset, self._dimension)]] * self._has_offset])
