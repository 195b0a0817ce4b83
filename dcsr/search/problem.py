"""What a search is about: its leaves, its objective, and its events, split and scaled."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import log
from random import Random
from typing import Any

import numpy as np

from dcsr.formulas.algebra import simplified
from dcsr.formulas.numbers import spelled
from dcsr.formulas.rewriting import with_fixed_powers
from dcsr.formulas.trees import (
    PI,
    Constant,
    Leaf,
    Nodes,
    Tree,
    apply,
    on_leaves,
    substituted,
    unrolled,
)
from dcsr.kernels.layout import BLOCK
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.powers import with_guarded_powers
from dcsr.objectives.regression import Regression
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.objectives.sum_columns import sums_in
from dcsr.objectives.sum_inputs import SumInputs
from dcsr.search import offsets
from dcsr.search.exactness import LAW_PRECISION, evenly_heard, rank_of_law
from dcsr.search.grammar import Grammar
from dcsr.search.lists.probe import Probe
from dcsr.search.lists.sums import Sums
from dcsr.search.oscillations import oscillating_guesses
from dcsr.search.parity import MIXED, ODD
from dcsr.search.seeding import first_guesses
from dcsr.search.selection import pareto_front
from dcsr.search.signed import likely_products
from dcsr.search.sketching.groups import Groups
from dcsr.search.steps import sums_of_steps
from dcsr.search.subsampling import Subsample
from dcsr.search.tuning import Tuning
from dcsr.search.vocabulary import Vocabulary, is_constant
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension, exponent_matrix

# Trees are ranked on at most this many training events; the chosen one is fitted on more.
RANKING_EVENTS = 65_536
LEAST_EVENTS_TO_SPLIT = 30
_GUESSING_EVENTS = 4096
# So many events show whether a column has a large offset.
_OFFSET_EVENTS = 1024
# Misses of the target, as shares of it.
_NOISELESS, _NEARLY_EXACT, _FLOAT32_PRECISION = 1e-2, 1e-4, 6e-7
# An input varies widely if its standard deviation exceeds this share of its mean.
_WIDE = 0.1
_PROBES, _NUDGE, _LARGEST_MAGNIFICATION = 64, 1e-7, 1000


class Problem:
    """Events come shuffled. With `target` None any dimension will do, and scales may be fitted.

    With `scales` they may be fitted although there is a `target`.
    """

    # Whether the user has given the form of the formula, which must then not be rewritten.
    keeps_form = False

    def __init__(
        self,
        vocabulary: Vocabulary,
        objective: BoundObjective,
        target: Dimension | None,
        max_size: int,
        validation_fraction: float,
        tuning: Tuning,
        scales: bool = False,
    ) -> None:
        settings = max_size, validation_fraction, tuning, scales
        self._arguments: tuple[object, ...] = vocabulary, objective, target, *settings
        self.has_scales = scales or target is None
        self.vocabulary, self.objective = vocabulary, objective
        self.max_size, self.tuning = max_size, tuning
        self.values = vocabulary.values
        self.max_tree_size = max_size - objective.reserved_size
        # The nodes at the start of a tree that tidying leaves alone.
        self.frame_size, self.cost = objective.frame_size, vocabulary.form.cost
        if self.frame_size:
            frame = objective.framed([Constant(1.0)], True)[: self.frame_size]
            self.max_tree_size += self.cost(frame) - self.frame_size
        # What every formula starts with. The search looks for the rest.
        self.reference: Nodes | None = None
        self._fragile_tokens: set[object] = {
            each for each in ops.BUILT_IN.values() if each.has_bounded_domain
        }
        # Inputs that new trees take only through the leaf that is free of their offset.
        self._replaced_leaves: set[Leaf] = set()
        self._take_out_offsets(target)
        vocabulary, objective = self.vocabulary, self.objective
        self.sums = Sums(vocabulary) if vocabulary.lists else None
        if self.sums:
            self.values = self.sums.values
        # The leaves that the scorers hold throughout. Sums are computed when they are needed.
        self._fixed_leaves = [leaf for leaf in vocabulary.all_leaves if not leaf.over]
        has_units = any(leaf.ret.powers for leaf in vocabulary.leaves)
        if target is None and has_units and ops.MUL not in vocabulary.operators:
            raise ValueError("a discriminant needs * among its operators, to fit scales with units")
        root = objective.root_dimension(target)
        # Sketches and first guesses are made of these, since they need no exchange above them.
        self._plain_leaves = [it for it in vocabulary.leaves if it not in self._replaced_leaves]
        leaves = self._plain_leaves + [it for it in vocabulary.altered if it not in vocabulary.rare]
        self.grammar = Grammar(leaves, vocabulary.operators, root, self.has_scales, vocabulary.rare)
        if target is DIMENSIONLESS and not self.reference and not scales:
            self.grammar.require_pure_number()
        if root is not None and (least := self.grammar.least_size(root)) > self.max_tree_size:
            needed = least + objective.reserved_size
            raise ValueError(
                f"max_size is {max_size}, but a formula in {root} needs {needed} nodes"
            )
        for start in vocabulary.starts:
            if target is not None and start[0].ret is not target:
                raise ValueError(
                    f"a starting formula is in {start[0].ret}, but the target in {target}"
                )
            if not self.has_scales and any(
                isinstance(n, Constant) and n.value and n.ret.powers for n in start
            ):
                raise ValueError(
                    "a starting formula holds a number with a unit; declare it in constants"
                )
            if (size := vocabulary.size(start)) > max_size - objective.reserved_size:
                raise ValueError(f"a starting formula has {size} nodes; raise max_size")

        events: Indices = np.arange(len(objective.target))
        held_out = round(validation_fraction * len(events)) * (len(events) >= LEAST_EVENTS_TO_SPLIT)
        self.training = Subsample(objective, events[held_out:])
        self.validation = Subsample(objective, events[:held_out] if held_out else events)
        if not (objective.weight[held_out:] > 0).any():
            raise ValueError("no training event has a positive weight")
        self.ranking = self.training.at_most(self.affordable(RANKING_EVENTS))
        # The rows of the scorer. Short stretches of them screen the children.
        is_split = objective.splits_heavy_events() and len(self.ranking) > BLOCK
        self.scored = self.ranking.with_repeats() if is_split else self.ranking
        objective, events = self.scored.objective, self.scored.events

        self.scale, self._leaf_scales = self._scales(target)
        rows, data = objective.loss_data(events, self.scale)
        leaves = self._fixed_leaves
        columns = (self._scaled_column(leaf, rows) for leaf in leaves)
        self.scorer = self._scorer(leaves, columns, data, np.float32)
        self._add_sums(self.scorer, rows, is_exact=False, is_scaled=True)
        self.floor = objective.floor(events, _FLOAT32_PRECISION, self.scale)
        self._noiseless = objective.floor(events, _NOISELESS, self.scale)
        self._nearly_exact = objective.floor(events, _NEARLY_EXACT, self.scale)

        nudges = np.random.default_rng(0).normal(1, _NUDGE, (len(leaves), _PROBES))
        probes = np.resize(events, _PROBES)
        if self.sums:
            self.probe = Probe(self.sums, probes, self.scaled_columns(probes), self._unit_scale)
        self._plain_and_nudged = {
            leaf: (self._scaled_column(leaf, probes) * [np.ones(_PROBES), nudge]).ravel()
            for leaf, nudge in zip(leaves, nudges, strict=True)
        }

    @cached_property
    def figure(self) -> Callable[[float], float]:
        """From the loss of a tree of the search to that loss as users know it."""
        return self.ranking.objective.progress_figure(self.ranking.events, self.scale)

    @cached_property
    def groups(self) -> Groups | None:
        """The dimensionless groups, if the search can use them.

        If the positive inputs cannot form the target's unit, these are the groups of all sizes.
        """
        is_wanted = self.tuning.uses_sketches and self.tuning.fits_constants
        if not is_wanted or self.sums or not self.objective.allows_sketches():
            return None
        if not self.grammar.has(ops.ADD, ops.MUL, ops.DIV):
            return None
        # A leaf counts as positive only if it is so in every event that a sketch may be fitted on.
        for change in (np.asarray, np.abs)[: 1 + self.tuning.mirrors_signs]:
            events = self.ranking.events
            columns = ((it, change(self._scaled_column(it, events))) for it in self._plain_leaves)
            if (groups := Groups(columns, self.vocabulary.target, self.has_scales)).is_usable:
                return groups
        return None

    def scaled_columns(self, events: Indices) -> dict[Leaf, Floats]:
        return {leaf: self._scaled_column(leaf, events) for leaf in self.vocabulary.all_leaves}

    def affordable(self, events: int) -> int:
        """So many events, or fewer if their lists hold very many pairs of objects."""
        return (
            min(events, self.sums.most_events * events // RANKING_EVENTS) if self.sums else events
        )

    def choose_precision(self, front: Sequence[Tree]) -> None:
        """Sums are finished in float64 only where float32 would hide how exact a formula is."""
        if self.sums:
            self.sums.exact = bool(front) and front[-1].loss < self._nearly_exact

    def is_defined(self, nodes: Nodes) -> bool:
        """Whether a tree in working units is finite for an empty list and for a lone object."""
        if not self.sums:
            return True
        scaled = self.in_search_units(nodes)
        return scaled is not None and self.probe.is_defined(scaled)

    def front(self, trees: Sequence[Tree]) -> list[Tree]:
        """The best tree of each size, among those that can be written out within the limit."""
        size = self.vocabulary.size
        return pareto_front([tree for tree in trees if size(tree) <= self.max_tree_size], size)

    def is_noiseless(self, front: Sequence[Tree]) -> bool:
        """Whether the best tree is so close that a few events rank formulas as well as many."""
        return bool(front) and front[-1].loss < self._noiseless

    def checked_loss(self, nodes: Nodes, loss: float) -> float:
        """A tree's loss for ranking, which is `floor` if it misses by float32's rounding alone.

        Only that of a law, which is exact in float64 too, is lower.
        """
        if not loss < self._nearly_exact:
            return max(loss, self.floor)
        scorer, exact = self._double_scorer
        miss = scorer.fitted([nodes], 8)[0].loss
        if miss <= exact:
            return self.floor * rank_of_law(nodes, miss / (exact or 1))
        # A formula that fits only the largest targets must not end the search.
        excess = miss / (exact or 1) * (LAW_PRECISION / _FLOAT32_PRECISION) ** 2
        return max(loss, self.floor * (1 + log(min(max(excess, 1), 1e300))))

    def as_law(self, nodes: Nodes) -> Tree | None:
        """A tree with its constants fitted, if that makes it exact. float32 has no say in this."""
        scorer, exact = self._double_scorer
        (fitted,) = scorer.fitted([self.framed(nodes)], 12)
        if not fitted.loss <= exact or not (tidy := self.simplified(fitted)):
            return None
        working = self.in_working_units(tidy)
        if not working or not self.holds_on(working, self.ranking):
            return None
        law = Tree(tidy)
        law.loss = self.floor * rank_of_law(tidy, fitted.loss / (exact or 1))
        return law

    def holds_on(self, nodes: Nodes, sample: Subsample) -> bool:
        """Whether a tree in working units gives the target of these events, large and small."""
        objective, events = evenly_heard(sample).objective, sample.events
        loss = objective.score_on(events)(self.values(nodes, events))
        return loss <= objective.floor(events, _FLOAT32_PRECISION)

    def is_flawless(self, tree: Tree) -> bool:
        """Whether it is a law to the last digits, so that it can be no truncated series."""
        return tree.loss < self.floor and tree.loss <= self.floor * rank_of_law(tree, 0.0)

    @cached_property
    def _double_scorer(self) -> tuple[Scorer, float]:
        events = self.scored.events[:BLOCK]
        objective = evenly_heard(Subsample(self.scored.objective, events)).objective
        leaves = self._fixed_leaves
        rows, data = objective.loss_data(events, self.scale)
        columns = (self._scaled_column(leaf, rows) for leaf in leaves)
        scorer = self._scorer(leaves, columns, data, np.float64)
        self._add_sums(scorer, rows, is_exact=True, is_scaled=True)
        return scorer, objective.floor(events, LAW_PRECISION, self.scale)

    def is_fragile(self, nodes: Nodes) -> bool:
        """Whether a tree of the search rests on a nearly complete cancellation.

        E² − p² of a muon is a constant with a unit. Magnified a million times, it would let a
        mass formula memorise the range of the target, and fail on any measured momentum.
        asin and acos count too: a fit pushes their argument to 1, and a new event beyond it.
        So does a tree that is not finite for an empty list, or for a lone object.
        """
        if any(node.token in self._fragile_tokens for node in nodes):
            return True
        known = self._plain_and_nudged
        if self.sums:
            if not self.probe.is_defined(nodes):
                return True
            known = known | self.probe.plain_and_nudged(sums_in(nodes), _NUDGE)
        plain, nudged = on_leaves(nodes, known, 2 * _PROBES).reshape(2, -1)
        with np.errstate(invalid="ignore"):
            magnified = abs(nudged - plain) > _LARGEST_MAGNIFICATION * _NUDGE * abs(plain)
        return bool(magnified.sum() > _PROBES / 4)

    def exact_scorer(self, trees: Sequence[Nodes], sample: Subsample) -> Scorer:
        """A scorer in float64 and working units, for these trees' leaves alone."""
        leaves = list({it: None for tree in trees for it in unrolled(tree) if isinstance(it, Leaf)})
        leaves = [leaf for leaf in leaves if not leaf.over]
        rows, data = sample.objective.loss_data(sample.events)
        columns = (self.values([leaf], rows) for leaf in leaves)
        scorer = self._scorer(leaves, columns, data, np.float64)
        self._add_sums(scorer, rows, bool(self.sums and self.sums.exact), is_scaled=False)
        return scorer

    def simplified(self, nodes: Nodes) -> Nodes | None:
        """None if it is not finite, or lacks the declared symmetry or parity."""
        nodes = with_guarded_powers(nodes) if self.sums else nodes
        tidy = self.objective.simplified(nodes, self.vocabulary.non_negative)
        return tidy if tidy and self.vocabulary.is_allowed(self.objective.body(tidy)) else None

    def admits(self, nodes: Nodes) -> bool:
        """Whether a tree of the search keeps to the user's limits on form and values."""
        if not self.vocabulary.is_constrained:
            return True
        return bool(working := self.in_working_units(nodes)) and self.obeys(working or [])

    def obeys(self, nodes: Nodes) -> bool:
        """The same for a tree in working units."""
        if not self.vocabulary.is_constrained:
            return True
        shown = with_fixed_powers(self.written_out(self.objective.body(nodes)))
        return self.keeps_limits(shown, is_free=self.objective.frame == "free")

    def keeps_limits(self, shown: Nodes, is_free: bool = False) -> bool:
        """The same for a formula as it is printed, or before its sign and scale are set."""
        shape = self.vocabulary.shape
        return self.vocabulary.form.holds(shown) and (not shape or shape.holds(shown, is_free))

    def may_drop_guard(self, nodes: Nodes, bare: Nodes) -> bool:
        """Whether a tree may do without an `abs` that no event needs."""
        return self.obeys(bare)

    def hidden_constants(self, nodes: Nodes) -> int:
        """How many more constants a finished formula has fitted than its size shows."""
        return 0

    def conformed(self, child: Nodes, rng: Random) -> Nodes | None:
        """A child changed so that it has the declared symmetry and parity, if it can be."""
        symmetry, mirror = self.vocabulary.symmetry, self.vocabulary.mirror
        nodes = mirror.repaired(child, mirror.wanted, self.grammar, rng) if mirror else child
        if nodes and symmetry:
            return symmetry.closed(nodes, rng, lambda it: bool(mirror and mirror.parity(it) == ODD))
        return nodes

    def written_out(self, nodes: Nodes) -> Nodes:
        """A tree in working units as the user gets it: in named leaves, and with the reference."""
        if symmetry := self.vocabulary.symmetry:
            nodes = symmetry.shortened(nodes, self.vocabulary.non_negative)
        written = self.vocabulary.written_out(self.with_reference(nodes))
        if len(written) == len(nodes):
            return written
        # Terms may now merge, as the numbers do in (t - 1.7e9) - 20.
        merged = simplified(written, self.vocabulary.non_negative)
        return merged if merged and len(merged) < len(written) else written

    def with_reference(self, nodes: Nodes) -> Nodes:
        return apply(ops.ADD, self.reference, nodes) if self.reference else nodes

    def without_reference(self, nodes: Nodes) -> Nodes:
        return apply(ops.SUB, nodes, self.reference) if self.reference else nodes

    def spelled(self, nodes: Nodes) -> Nodes | None:
        """With fractions and π written out; None if limits or a column `pi` forbid it."""
        written = spelled(nodes)
        added = {node.token for node in written} - {node.token for node in nodes}
        is_allowed = self.grammar.has(*(op for op in (ops.MUL, ops.DIV, ops.SQRT) if op in added))
        hides_column = self.vocabulary.knows("pi") and any(node is PI for node in written)
        fits = self.cost(written) <= self.max_size and self.keeps_limits(written)
        return written if fits and is_allowed and not hides_column else None

    def framed(self, nodes: Nodes) -> Nodes:
        """With the overall scale and offset that the loss needs, as constants to fit."""
        return self.objective.framed(nodes, self.grammar.has(ops.MUL))

    def in_working_units(self, nodes: Nodes) -> Nodes | None:
        """A tree of the search, whose columns are scaled, as one of the columns themselves."""
        return self._rescaled(nodes, -1)

    def in_search_units(self, nodes: Nodes) -> Nodes | None:
        """Under a symmetry the tree must be symmetric, though its form need not show it."""
        symmetry, mirror = self.vocabulary.symmetry, self.vocabulary.mirror
        if symmetry and symmetry.altered(nodes):
            is_odd = mirror and mirror.wanted == ODD
            nodes = symmetry.averaged(nodes) if is_odd else symmetry.enclosed(nodes)
        return self._rescaled(self.framed(nodes), 1)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker builds its own, since a scorer holds addresses in this process."""
        return Problem, self._arguments

    def starting_trees(self, rng: Random) -> list[Nodes]:
        """The user's starting formulas, and first guesses."""
        trees = [self.in_search_units(self.without_reference(s)) for s in self.vocabulary.starts]
        objective, events = self.scored.objective, self.scored.events[:_GUESSING_EVENTS]
        products = self._signed_products(events)
        trees += products
        for rows, weight, residuals in (
            objective.guides(events) if self.tuning.fits_constants else ()
        ):
            signed = list({it: None for each in products for it in each if isinstance(it, Leaf)})
            leaves, columns = self._plain_leaves, self.scaled_columns(rows)
            target = objective.target[rows % len(objective.target)] / self.scale
            if not objective.guesses_with_constants():
                leaves = [leaf for leaf in leaves if leaf not in self.vocabulary.constants]
            for own in filter(None, (leaves, signed)):
                trees += first_guesses(self.grammar, own, columns, target, weight, rng, residuals)
            if isinstance(objective, Regression):
                trees += oscillating_guesses(self.grammar, leaves, columns, target, weight)
        trees += self._sums_of_steps()
        symmetry = self.vocabulary.symmetry
        return [symmetry.averaged(tree) if symmetry else tree for tree in trees if tree]

    def _sums_of_steps(self) -> list[Nodes]:
        objective = self.scored.objective
        guide = objective.guide_for_steps(self.scored.events)
        if not guide or not self.tuning.fits_constants:
            return []
        rows, weight, _ = guide

        def values(nodes: Nodes) -> Floats:
            leaves = (it for it in unrolled(nodes) if isinstance(it, Leaf))
            return on_leaves(nodes, {it: self._scaled_column(it, rows) for it in leaves}, len(rows))

        leaves = self._plain_leaves, list(self.vocabulary.constants)
        target = objective.target[rows] / self.scale
        return list(
            sums_of_steps(self.grammar, *leaves, values, target, weight, self.max_tree_size)
        )

    def _signed_products(self, events: Indices) -> list[Nodes]:
        mirror, signed = self.vocabulary.mirror, self.grammar.rare
        if mirror and mirror.wanted == ODD:
            signed = [leaf for leaf in self.grammar.leaves if mirror.parity([leaf]) == ODD]
        if not signed or not self.tuning.fits_constants:
            return []
        objective, leaves = self.scored.objective, [*self.grammar.leaves, *self.grammar.rare]
        columns = {leaf: self._scaled_column(leaf, events) for leaf in leaves}
        return likely_products(
            self.grammar, signed, columns, objective.target[events], objective.weight[events]
        )

    def _scorer(
        self, leaves: Sequence[Leaf], columns: Iterable[Floats], data: LossData, precision: type
    ) -> Scorer:
        kind = self.objective.scorer_class()
        scorer = kind(leaves, columns, data, self.vocabulary.operators, precision)
        scorer.fits_constants = self.tuning.fits_constants
        return scorer

    def _add_sums(self, scorer: Scorer, rows: Indices, is_exact: bool, is_scaled: bool) -> None:
        if self.sums:
            columns = self.sums.on(np.resize(rows, scorer.blocks * scorer.layers * BLOCK), is_exact)
            scale = self._unit_scale if is_scaled else None
            scorer.sums = SumInputs(columns, scale, fits_exponents=scorer.precision is np.float32)

    def _take_out_offsets(self, target: Dimension | None) -> None:
        """Offer differences of close inputs as leaves, and take a reference off the target."""
        objective, operators = self.objective, self.vocabulary.operators
        events = np.arange(min(len(objective.target), _OFFSET_EVENTS))
        leaves = (leaf for leaf in self.vocabulary.leaves if not leaf.over)
        values = {leaf: self.values([leaf], events) for leaf in leaves}
        values = {leaf: each for leaf, each in values.items() if np.isfinite(each).all()}
        if isinstance(objective, Regression) and target is not None:
            nodes = offsets.reference(values, objective.target[events], target, operators)
            nodes = nodes if nodes and self.vocabulary.is_allowed(nodes) else None
            if nodes and self.vocabulary.size(nodes) + 2 <= self.max_tree_size:
                origin = self.values(nodes, np.arange(len(objective.target)))
                self.objective = replace(objective, target=objective.target - origin, origin=origin)
                self.reference = nodes
                self.max_tree_size -= self.vocabulary.size(nodes) + 1

        branches = offsets.differences(values, self.has_scales)
        branches = [each for each in branches if each[0].token in operators]
        if mirror := self.vocabulary.mirror:
            branches = [each for each in branches if mirror.parity(each) != MIXED]
        if not branches:
            return
        self.vocabulary = self.vocabulary.with_branches(branches)
        self._replaced_leaves = {
            leaf
            for _, leaf, number, *_ in branches
            if isinstance(leaf, Leaf)
            and isinstance(number, Constant)
            and offsets.has_offset(values[leaf], offsets.BEYOND_FLOAT32)
        }
        for leaf in self.vocabulary.leaves[-len(branches) :] if not self.has_scales else ():
            terms = [node for node in leaf.definition or () if isinstance(node, Leaf)]
            # With a unit, either a term that barely varies or a tiny difference of terms that
            # vary widely, such as a muon's E - p, could serve as a scale that nobody declared.
            if leaf.ret.powers and np.std(values[terms[0]]) > _WIDE * abs(values[terms[0]].mean()):
                self._fragile_tokens.add(leaf)
            elif leaf.ret.powers:
                self._fragile_tokens.update(
                    term
                    for term in terms
                    if is_constant(values[term]) and term not in self.vocabulary.constants
                )

    def _rescaled(self, nodes: Nodes, direction: int) -> Nodes | None:
        scales = self._leaf_scales
        if self.sums:
            scales = scales | {leaf: self._unit_scale(leaf.ret) for leaf in sums_in(nodes)}
        factors = {
            leaf: apply(ops.MUL, [Constant(scale**direction)], [leaf])
            for leaf, scale in scales.items()
            if scale != 1 and leaf in nodes
        }
        return self.simplified(
            apply(ops.MUL, [Constant(self.scale**-direction)], substituted(nodes, factors))
        )

    def _scaled_column(self, leaf: Leaf, events: Indices) -> Floats:
        values = self.values([leaf], events) / self._leaf_scales[leaf]
        if not np.isfinite(values).all():
            raise ValueError(f"the input {leaf.name!r} is not finite for every event")
        return values

    def _unit_scale(self, dimension: Dimension) -> float:
        """The scale of a sum, which is only the change of base units and so costs no node."""
        return 2.0 ** sum(self._base_exponents.get(base, 0) * it for base, it in dimension.powers)

    def _scales(self, target: Dimension | None) -> tuple[float, dict[Leaf, float]]:
        """Powers of two that bring the target and each leaf near 1, where float32 has room.

        They are first sought as a change of base units, which alters no formula's constants.
        """
        leaves, events = self.vocabulary.all_leaves, self.scored.events[:1024]
        samples = [self.values([leaf], events) for leaf in leaves]
        samples.append(self.scored.objective.target[events])
        sizes = np.array([_typical_log_size(values) for values in samples])
        dimensions = [*(leaf.ret for leaf in leaves), target or DIMENSIONLESS]
        matrix = exponent_matrix(dimensions)
        of_bases = np.linalg.lstsq(matrix, sizes)[0].round()
        bases = sorted({base for each in dimensions for base, _ in each.powers})
        self._base_exponents = dict(zip(bases, of_bases.tolist(), strict=True))
        exponents = matrix @ of_bases
        # With fitted scales, nothing is gained by keeping columns comparable.
        is_far = abs(sizes - exponents) > (1 if target is None else 7)
        is_far[:-1] &= [not leaf.over for leaf in leaves]
        exponents = np.where(is_far & self.grammar.has(ops.MUL), sizes.round(), exponents)
        if type(self.objective) is Regression and not self.objective.is_relative:
            # float32 has to hold the square of the largest target too.
            largest = abs(self.objective.target).max()
            exponents[-1] = max(exponents[-1], np.frexp(largest)[1] - 55 if largest else -np.inf)
        *scales, target_scale = (2.0**exponents).tolist()
        of_leaves = dict(zip(leaves, scales, strict=True))
        if symmetry := self.vocabulary.symmetry:
            # Leaves that take each other's place need one scale.
            for leaf in self.vocabulary.altered:
                of_leaves |= dict.fromkeys(symmetry.orbit(leaf), of_leaves[leaf])
        return 1.0 if target is None else target_scale, of_leaves


def _typical_log_size(values: Floats) -> float:
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    return float(np.log2(np.median(sizes))) if len(sizes) else 0.0
