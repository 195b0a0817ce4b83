"""From the search's best trees to a front of tidy formulas, and the choice among them."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from dcsr.formulas.reductions import size_of
from dcsr.formulas.rewriting import complexity, neatest, with_fixed_powers, with_powers
from dcsr.formulas.trees import FIXED, Constant, Nodes, Tree, apply
from dcsr.objectives.regression import Regression
from dcsr.search.exactness import evenly_heard
from dcsr.search.few_events import description_length
from dcsr.search.problem import LEAST_EVENTS_TO_SPLIT, Problem
from dcsr.search.selection import pareto_order
from dcsr.search.subsampling import Subsample
from dcsr.search.tidying import Tidier
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats

_FOLDS = 8
# In units of χ², what each further node of a search's best formula gains by chance in training.
_OPTIMISM_PER_NODE = 3.0
_EXACT_PRECISION = 3e-7
# Candidates are compared on at most this many events, which settles any difference that matters.
_VALIDATION_EVENTS = 131_072
# These fix the constants far more finely than they are then rounded.
_POLISHING_EVENTS = 262_144
# On so few, every formula's constants can be refitted as each is rounded.
_FEW_EVENTS = 8192
# Without noise, more events would tell nothing further about the constants.
_EVENTS_OF_A_LAW = 512
# A formula of at most so many nodes may be a law under noise, and is worth rewriting.
_SHORT = 20


@dataclass(frozen=True)
class Finalist:
    """`fitted` is the tree that the loss sees, and `shown` the formula that the user gets.

    `spelled` has its fractions and π written out. It takes the place of `shown` only after the
    choice, in which 1/(4*pi) is one number.
    `scores` are what the choice goes by: on all validation events, then on each fold of them.
    `sculpting` is added to the first, for a dependence on a protected variable.
    `breakdown` has the objective's further figures on the validation events.
    """

    fitted: Nodes
    shown: Nodes
    spelled: Nodes
    loss: float
    validation_loss: float
    scores: Floats
    sculpting: float
    breakdown: dict[str, float] = field(default_factory=dict)


class ModelSelection:
    def __init__(self, problem: Problem, pool: Executor | None) -> None:
        self.problem, self.pool = problem, pool
        self._cost = problem.cost
        self._operators = ops.for_laws(problem.grammar.operators)
        validation = problem.validation.at_most(problem.affordable(_VALIDATION_EVENTS))
        objective, self._events = validation.objective, validation.events
        self._rows, self._breakdown = objective.rows_of(self._events), objective.breakdown_on
        self._exact = objective.exact_loss(self._events, _EXACT_PRECISION)
        folds = np.array_split(np.arange(len(self._events)), min(_FOLDS, len(self._events)))
        self._parts = [np.arange(len(self._events)), *folds]
        self._scores = [objective.score_on(self._events[part]) for part in self._parts]
        self._validation_loss = objective.loss_on(self._events)

    def select(self, front: Sequence[Tree]) -> tuple[list[Finalist], Finalist]:
        """The front of finished formulas from the smallest up, and the chosen one."""
        problem = self.problem
        problem.choose_precision(front)
        trees = [nodes for tree in front if (nodes := problem.in_working_units(tree))]
        if problem.reference:
            # The reference alone may be the answer, and the search keeps no tree that is 0.
            trees.insert(0, [Constant(0.0, problem.reference[0].ret, FIXED)])
        law = self._law(front[-1]) if front and front[-1].loss < problem.floor else None
        iterations = 2 if len(problem.ranking) <= _FEW_EVENTS and not law else 0
        tidier = Tidier(problem, trees, problem.ranking) if trees else None
        finalists = self._front(self._finalists(tidier, trees, iterations)) if tidier else []
        if not tidier or not (finalists or law):
            limits = " and the other limits" * problem.vocabulary.is_constrained
            raise ValueError(
                "the search found no formula that is finite on every event and within max_size"
                f"{limits}; give it more generations or time, or a larger max_size"
            )
        chosen = law or self._choice(finalists, tidier)
        others = [replace(each, shown=each.spelled) for each in finalists if each is not chosen]
        if law:
            # Whatever seems to fit better than the law does so by rounding.
            chosen = replace(law, loss=float(tidier.scorer.losses([law.fitted])[0]))
            others = [each for each in others if each.loss > max(chosen.loss, self._exact)]
        else:
            chosen = self._polished(chosen)
        chosen = replace(chosen, shown=chosen.spelled)
        size = self._cost(chosen.shown)
        kept = [
            each
            for each in self._front(others)
            if self._cost(each.shown) != size
            and (self._cost(each.shown) < size) == (each.loss > chosen.loss)
        ]
        *kept, chosen = self._reported([*kept, chosen])
        return sorted([*kept, chosen], key=lambda each: self._cost(each.shown)), chosen

    def _law(self, tree: Tree) -> Finalist | None:
        """An exact tree in its neatest form, if it holds on the validation events too."""
        problem = self.problem
        # A few events are fitted exactly by any formula with enough constants.
        if len(problem.objective.target) < LEAST_EVENTS_TO_SPLIT or problem.sums:
            return None
        if not problem.tuning.prefers_simple or not (nodes := problem.in_working_units(tree)):
            return None
        tidier = Tidier(problem, [nodes], evenly_heard(problem.ranking.at_most(_EVENTS_OF_A_LAW)))
        tidier.keep_exact(nodes)
        if not (tidy := tidier.tidied(nodes, 4, problem.tuning.uses_fractions)):
            return None
        signs = problem.vocabulary.non_negative
        neat = [] if problem.keeps_form else neatest(tidy, self._operators, self._complexity, signs)
        for each in filter(None, (neat, tidy)):
            law = self._finalist(tidier, 4, each)
            samples = (
                it.at_most(_VALIDATION_EVENTS) for it in (problem.validation, problem.ranking)
            )
            if law and all(problem.holds_on(law.fitted, sample) for sample in samples):
                return law
        return None

    def _reported(self, finalists: list[Finalist]) -> list[Finalist]:
        ranking = self.problem.ranking
        trees, losses = [each.shown for each in finalists], [each.loss for each in finalists]
        losses = ranking.objective.final_losses(trees, losses, ranking.events, self.problem.values)
        if breakdown := self._breakdown(self._events):
            finalists = [
                replace(each, breakdown=breakdown(self.problem.values(each.shown, self._rows)))
                for each in finalists
            ]
        return [replace(each, loss=loss) for each, loss in zip(finalists, losses, strict=True)]

    def _polished(self, chosen: Finalist) -> Finalist:
        """The chosen formula with its constants fitted on more events, unless that lengthens it."""
        problem, events = self.problem, len(self.problem.objective.target)
        uses_all = problem.objective.polishes_on_all_events()
        sample = Subsample(problem.objective, np.arange(events)) if uses_all else problem.training
        nodes, sample = chosen.fitted, sample.at_most(problem.affordable(_POLISHING_EVENTS))
        is_plain = not (problem.keeps_form or problem.sums or problem.vocabulary.symmetry)
        if is_plain and isinstance(problem.objective, Regression) and len(nodes) <= _SHORT:
            signs = problem.vocabulary.non_negative
            neat = neatest(nodes, self._operators, self._complexity, signs, is_exact=False)
            nodes = neat if len(neat) < len(nodes) else nodes
        tidier = Tidier(problem, [nodes], sample)
        if problem.sums and problem.tuning.fits_constants:
            from dcsr.search.lists.rounding import with_round_exponents

            nodes = with_round_exponents(tidier, nodes)
        polished = self._finalist(tidier, 8 if uses_all else 2, nodes)
        if not polished or self._cost(polished.shown) > self._cost(chosen.shown):
            return chosen
        if polished.sculpting > chosen.sculpting + problem.objective.tolerance:
            return chosen
        if len(sample) > len(problem.ranking) and not uses_all:
            # The front compares losses on the same events, since noise differs between them.
            (loss,) = problem.exact_scorer([polished.fitted], problem.ranking).losses(
                [polished.fitted]
            )
            return replace(polished, loss=float(loss))
        if not uses_all:
            return polished
        # The validation figures stay those of constants that never saw the validation events.
        return replace(
            chosen, fitted=polished.fitted, shown=polished.shown, spelled=polished.spelled
        )

    def _finalists(self, tidier: Tidier, trees: Sequence[Nodes], iterations: int) -> list[Finalist]:
        finish = partial(self._finalist, tidier, iterations)
        return [each for each in (self.pool.map if self.pool else map)(finish, trees) if each]

    def _finalist(
        self, tidier: Tidier, iterations: int, tree: Nodes, fractions: bool = True
    ) -> Finalist | None:
        problem = self.problem
        objective, ranking = problem.ranking.objective, problem.ranking.events
        fractions &= problem.tuning.uses_fractions
        powered = with_powers(tree, self._operators)
        is_dearer = problem.vocabulary.form.costs and self._cost(powered) > self._cost(tree)
        is_barred = powered != tree and (is_dearer or not problem.obeys(powered))
        fitted = tidier.tidied(tree if is_barred else powered, iterations, fractions)
        if fitted and objective.is_upside_down(fitted, ranking, problem.values):
            fitted = problem.simplified(apply(ops.NEG, fitted))
        if not fitted:
            return None
        calibrated = objective.calibrated(tidier.unguarded(fitted), ranking, problem.values)
        if calibrated and not problem.vocabulary.is_allowed(calibrated):
            # An odd formula can take no offset.
            calibrated = objective.body(fitted)
        if not calibrated:
            return None
        shown = with_fixed_powers(problem.written_out(calibrated))
        if self._cost(shown) > problem.max_size or problem.vocabulary.forbidden_in(shown):
            return None
        if not problem.keeps_limits(shown):
            return None
        spelled = problem.spelled(shown)
        if not spelled and fractions:
            # 2/3 takes more nodes than 0.67, and without room it would show as 0.6666666666666666.
            return self._finalist(tidier, iterations, tree, fractions=False)
        values = problem.values(calibrated, self._rows)
        if not np.isfinite(values).all():
            return None
        scores = [
            score(values[part]) for score, part in zip(self._scores, self._parts, strict=True)
        ]
        seen = objective.seen_by_loss(fitted, calibrated)
        seen_by_loss = values if seen is calibrated else problem.values(seen, self._rows)
        (loss,) = tidier.scorer.losses([fitted])
        validation_loss = self._validation_loss(seen_by_loss)
        figures = float(loss), validation_loss, np.array(scores)
        sculpting = objective.sculpting(shown, problem.values)
        return Finalist(fitted, shown, spelled or shown, *figures, sculpting)

    def _choice(self, finalists: Sequence[Finalist], tidier: Tidier) -> Finalist:
        """The simplest that is as good as the best, within the tolerance or by chance."""
        if not self.problem.tuning.prefers_simple:
            return min(finalists, key=lambda each: each.scores[0])
        if len(self.problem.objective.target) < LEAST_EVENTS_TO_SPLIT and (
            cost := description_length(self.problem, self._complexity)
        ):
            return min(finalists, key=lambda each: cost(each.shown, max(each.loss, self._exact)))
        objective, share = self.problem.objective, self.problem.objective.training_weight
        exact = self._exact
        effective_events = len(self._events) * tidier.effective_events / len(tidier.events)

        def score(finalist: Finalist) -> float:
            chi2 = _OPTIMISM_PER_NODE * size_of(finalist.shown)
            # A fitted constant lowers the training χ² by 1, and raises that of new events by 1.
            chi2 += 2 * self.problem.hidden_constants(finalist.shown)
            chi2 = objective.optimism(chi2, finalist.shown, len(self.problem.ranking))
            optimism = chi2 * tidier.noise(max(abs(finalist.loss), exact))
            mixed = (1 - share) * finalist.scores[0] + share * (finalist.loss + optimism)
            return float(mixed + finalist.sculpting)

        best = min(finalists, key=score)
        size = abs(score(best))
        size /= objective.sensitivity_on(self.problem.ranking.events)(size)
        allowance = objective.tolerance * size + max(exact, 0)
        for finalist in sorted(finalists, key=lambda each: self._complexity(each.shown)):
            with np.errstate(invalid="ignore", over="ignore"):
                fold_gaps = finalist.scores[1:] - best.scores[1:]
                error = np.std(fold_gaps) / np.sqrt(max(len(fold_gaps) - 1, 1))
            luck = (
                objective.luck_per_node
                * (size_of(best.shown) - size_of(finalist.shown))
                * size
                / effective_events
            )
            # One wild event gives a gap as large as its own error, which excuses nothing.
            chance = min(objective.standard_errors * error + luck, size / 2)
            if score(finalist) - score(best) <= max(allowance, chance):
                return finalist
        return best

    def _complexity(self, nodes: Nodes) -> int:
        """A user's costs take the place of the operators' own."""
        return self._cost(nodes) if self.problem.vocabulary.form.costs else complexity(nodes)

    def _front(self, finalists: Sequence[Finalist]) -> list[Finalist]:
        order = pareto_order(
            [self._cost(each.shown) for each in finalists], [each.loss for each in finalists]
        )
        return [finalists[index] for front, index in reversed(order) if front == 0]
