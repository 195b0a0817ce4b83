"""An island that evolves sketches, and has the best of them, rounded, as its trees."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from random import Random

import numpy as np

from dcsr.formulas.rewriting import with_powers
from dcsr.formulas.trees import Constant, Leaf, Node, Nodes, Tree, apply, on_leaves, substituted
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.encoding import Codec, State
from dcsr.search.island import Island
from dcsr.search.problem import Problem
from dcsr.search.relations.laws import Relations
from dcsr.search.sketching.archive import (
    ALL_FITTED,
    KINDS,
    MOST_COMPLEX,
    OUTER_FITTED,
    ROUNDED,
    Archive,
)
from dcsr.search.sketching.batch import (
    COEFFICIENT,
    EXPONENT,
    OUTER_COEFFICIENT,
    OUTER_EXPONENT,
    Batch,
)
from dcsr.search.sketching.edits import Editor
from dcsr.search.sketching.focus import Focus, new_focus
from dcsr.search.sketching.groups import Groups
from dcsr.search.sketching.sketch import Sketch, complexity
from dcsr.search.sketching.translation import TreeWriter, to_sketch
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import DIMENSIONLESS

# Breeding a child is one effort, and so is fitting one with this many numbers. A generation then
# takes about as long as that of an island of trees, whatever the number of groups.
_EFFORT_PER_MEMBER, _NUMBERS_PER_EFFORT = 9, {ALL_FITTED: 13, OUTER_FITTED: 26}
_NOISELESS_BOOST = 2.5
_BORROWED_SHARE, _BORROWED_TREES = 0.1, 4
# Generations take turns: an inner monomial that is guessed right is best left alone.
_TURNS = (ALL_FITTED, OUTER_FITTED)
_LIFETIMES = (16, 24, 48)
_PERSEVERING_SHARE = 0.4
_ROUNDED_SKETCHES, _ADOPTED_TREES = 10, 12
# Each rounded sketch is offered with the coefficients this near to ±1 left out.
_NEARLY_ONE = (1e-3, 0.15)
# Below this loss in float32, a sketch is tried in float64.
_EXACT_LOSS = 1e-9
# Attempts at a relation: in the first generation, in later ones, and in all while fits are poor.
_FIRST_ATTEMPTS, _ATTEMPTS, _HOPEFUL_ATTEMPTS = 7, 4, 40
# A longer law may be a series, or have a shorter form that another attempt finds.
_SHORT_LAW = 14
# After so many generations without a tree for the front, sketches of measurements get one in four.
_PATIENCE, _RESTING_CYCLE = 4, 4
# A target counts as measured if it has fewer different values than this share of its first events.
_COARSE_SHARE, _COUNTED_EVENTS = 0.25, 4096


class Sketcher(Island):
    """It starts afresh now and then, on other events, and with simple sketches first.

    One that is `part_time` breeds trees like any island until the events prove to have no noise.
    The other refines trees in most generations if the target is measured and sketches fail it.
    """

    def __init__(
        self, problem: Problem, groups: Groups, size: int, rng: Random, part_time: bool
    ) -> None:
        super().__init__(problem, size, rng, refines=not part_time)
        self._plain_groups, self.part_time = groups, part_time
        self._operators = ops.for_laws(problem.grammar.operators)
        self._archive = Archive(self.tuning.archive_capacity)
        self._focus: Focus | None = None
        self._age = self._lifetime = self._attempts = self._idle = 0

    def state(self, codec: Codec) -> State:
        own = [self._archive.entries, self._focus, self._age, self._lifetime, self._attempts]
        own.append(self._idle)
        return super().state(codec) | {"sketches": json.loads(json.dumps(own))}

    def restore(self, state: State, codec: Codec) -> None:
        super().restore(state, codec)
        archive, focus, self._age, self._lifetime, self._attempts, self._idle = state["sketches"]
        self._archive = Archive(self.tuning.archive_capacity, archive)
        if focus:
            self._look_at(Focus(*focus))

    def step(self, migrants: Sequence[Tree]) -> None:
        self._idle += 1
        if not self.problem.is_noiseless(migrants) and (self.part_time or self._rests()):
            super().step(migrants)
            return
        self._sketch(migrants)
        known = set(map(id, migrants))
        if any(id(tree) not in known for tree in self.problem.front([*migrants, *self.members])):
            self._idle = 0

    def _rests(self) -> bool:
        """An exact law may come after any number of failures, so only measurements give a rest."""
        is_measured = self._is_coarse or bool(self._focus and self._focus.is_noisy)
        return is_measured and self._idle > _PATIENCE and self._idle % _RESTING_CYCLE > 0

    @cached_property
    def _is_coarse(self) -> bool:
        ranking = self.problem.ranking
        target = ranking.objective.target[ranking.events[:_COUNTED_EVENTS]]
        return len(np.unique(target)) < _COARSE_SHARE * len(target)

    def _sketch(self, migrants: Sequence[Tree]) -> None:
        if self._relate(migrants):
            return
        if self._age == self._lifetime:
            best = migrants[-1] if migrants and self._focus else None
            is_first = not self._focus and not self.part_time
            self._look_at(new_focus(self.problem, self._plain_groups, best, self.rng, is_first))
            self._archive, self._age, self._lifetime = (
                Archive(self.tuning.archive_capacity),
                0,
                self.rng.choice(_LIFETIMES),
            )
        kind = _TURNS[self._age % len(_TURNS)] if self.tuning.alternates_exponents else ALL_FITTED
        self._age += 1
        if not (children := self._sketches(migrants, kind)):
            return
        self.candidates += len(children)
        batch, losses = self._fitted(children, kind)
        if notable := self._archive.offer(batch, losses, kind)[:_ROUNDED_SKETCHES]:
            trees = self._rounded(batch, notable, migrants)
            self.adopt(trees, migrants, self._window(migrants), _ADOPTED_TREES)

    def _relate(self, front: Sequence[Tree]) -> bool:
        """Look for an exact relation, and return whether that gave a short law."""
        problem, count = self.problem, _ATTEMPTS if self._attempts else _FIRST_ATTEMPTS
        if self.part_time or not self.tuning.seeks_relations:
            return False
        # A poor fit seldom hides a law for long, and under noise every attempt is wasted.
        if self._attempts >= _HOPEFUL_ATTEMPTS and not problem.is_noiseless(front):
            count = int(not (self._focus and self._focus.is_noisy))
        for _ in range(count):
            self._attempts += 1
            trees = list(self._relations.trees(self._attempts - 1, self.rng))
            laws = [law for tree in trees if (law := self._law(tree, front))]
            self.admit(laws)
            if any(problem.is_flawless(law) and len(law) < _SHORT_LAW for law in laws):
                return True
            if trees and not laws:
                self.settle(trees)
        return False

    @cached_property
    def _relations(self) -> Relations:
        return Relations(self.problem, self._plain_groups)

    def _look_at(self, focus: Focus) -> None:
        problem, leaves = self.problem, self._plain_groups.leaves
        self._focus, self.groups = focus, self._plain_groups
        self._inputs = problem.scaled_columns(problem.scored.events[focus.rows])
        self._negated = {leaves[i]: apply(ops.NEG, [leaves[i]]) for i in focus.negative}
        if focus.is_mirrored:
            self._inputs = {leaf: abs(self._inputs[leaf]) for leaf in leaves}
            self.groups = Groups(
                self._inputs.items(), problem.vocabulary.target, problem.has_scales
            )
        self.editor = Editor(self.groups, problem.grammar, self.rng, not focus.is_noisy)
        self.writer = TreeWriter(self.groups, problem.grammar)
        columns, target = self.groups.columns(self._inputs), np.array(focus.target)
        if focus.is_logarithmic:
            target = np.log(target / columns[0])
        names = [Leaf(str(index), DIMENSIONLESS) for index in range(len(columns))]
        self._scorer = Scorer(names, columns, LossData(SQUARED, target, np.array(focus.weight)))

    def _as_sketch(self, tree: Nodes) -> Sketch | None:
        assert self._focus
        nodes = apply(ops.MUL, [Constant(1 / self._focus.unit)], substituted(tree, self._negated))
        return to_sketch(nodes, self.groups)

    def _as_tree(self, sketch: Sketch, nearly_one: float) -> Nodes | None:
        assert self._focus
        sketch = tuple(it._replace(coefficient=it.coefficient * self._focus.unit) for it in sketch)
        if not (nodes := self.writer.tree(sketch, nearly_one)):
            return None
        if self._focus.is_logarithmic:
            # The logarithm was that of the sketch's size, whatever its sign.
            signs = np.sign(on_leaves(nodes, self._inputs, len(self._focus.rows)))
            if signs.min() < 0 < signs.max() and self.problem.grammar.has(ops.ABS):
                nodes, signs = apply(ops.ABS, nodes), abs(signs)
            nodes = apply(ops.NEG, nodes) if np.nansum(signs) * self._focus.unit < 0 else nodes
        tidy = self.problem.simplified(substituted(nodes, self._negated))
        return tidy and self.problem.simplified(with_powers(tidy, self._operators))

    def _sketches(self, migrants: Sequence[Tree], kind: int) -> list[Sketch]:
        rng, editor, most = self.rng, self.editor, min(3 + self._age // 2, MOST_COMPLEX)
        trees = rng.sample(migrants, min(len(migrants), _BORROWED_TREES))
        translated = map(self._as_sketch, trees)
        borrowed = [each for each in translated if each and complexity(each) <= most]
        if not (cells := self._archive.filled(KINDS[kind:])):
            return [(editor.one,), *borrowed]
        children = list(borrowed)
        effort: float = (
            _EFFORT_PER_MEMBER * self.size * bool(self.groups.zero or self.groups.signed)
        )
        effort *= _NOISELESS_BOOST if self.problem.is_noiseless(migrants) else 1
        while effort > 0:
            if borrowed and rng.random() < _BORROWED_SHARE:
                child = editor.edited(rng.choice(borrowed))
            else:
                cell = rng.choice(cells)
                child = editor.edited(cell[int(len(cell) * rng.random() ** 2)].sketch)
            effort -= 1
            if child and (monomials := complexity(child)) <= most:
                children.append(child)
                numbers = monomials * (1 + len(self.groups.zero))
                effort -= (numbers / _NUMBERS_PER_EFFORT[kind]) ** 2
        return children

    def _fitted(self, children: list[Sketch], kind: int) -> tuple[Batch, Floats]:
        """Numbers are freed by stages, since a wild first step would undo a good guess."""
        assert self._focus
        batch = Batch.of(
            children, self.groups, self.tuning.uphill_steps, self._focus.is_logarithmic
        )
        batch.fit(self._scorer, OUTER_COEFFICIENT, 1)
        if kind == OUTER_FITTED:
            return batch, batch.fit(self._scorer, OUTER_EXPONENT, 20)
        batch.fit(self._scorer, COEFFICIENT, 3)
        losses = batch.fit(self._scorer, EXPONENT, 14)
        promise = losses / [self._archive.middling_loss(child) for child in children]
        order = np.argsort(promise, kind="stable")
        batch = batch.part(order[: int(_PERSEVERING_SHARE * len(order)) + 4])
        return batch, batch.fit(self._scorer, EXPONENT, 50)

    def _rounded(self, batch: Batch, indices: list[int], front: Sequence[Tree]) -> list[Nodes]:
        """The trees of some sketches. Any that proves to be the law joins the members at once."""
        free, batch = batch.part(np.array(indices)), batch.part(np.repeat(indices, 2))
        losses = batch.round(self._scorer, with_fractions=np.tile([False, True], len(indices)))
        sketches = [
            (losses[i], batch.fitted(i)) for i in self._archive.offer(batch, losses, ROUNDED)
        ]
        if ops.POWER in self._operators:
            # Free exponents help any sketch a little, so they have to be the law or most of it.
            rounded = losses.reshape(-1, 2).min(axis=1)
            for index, loss in enumerate(free.round_clear(self._scorer)):
                is_plain = complexity(free.sketches[index]) == 1
                if 2 * loss < rounded[index] > _EXACT_LOSS and (is_plain or loss < _EXACT_LOSS):
                    sketches.append((loss, free.fitted(index)))
        trees: dict[tuple[Node, ...], Nodes] = {}
        for (loss, sketch), nearly_one in product(sketches, _NEARLY_ONE):
            if not (tree := self._as_tree(sketch, nearly_one)) or tuple(tree) in trees:
                continue
            if loss < _EXACT_LOSS and (law := self._law(tree, front)):
                self.admit([law])
            if len(tree) <= self.variation.max_size:
                trees[tuple(tree)] = tree
        return list(trees.values())

    def _law(self, tree: Nodes, front: Sequence[Tree]) -> Tree | None:
        laws = [it for it in (*front, *self.members) if it.loss < self.problem.floor]
        is_rough = not any(map(self.problem.is_flawless, laws))
        if len(tree) > min(map(len, laws), default=2 * self.variation.max_size) + 2 + 8 * is_rough:
            return None
        law = self.problem.as_law(tree)
        return law if law and self._may_stay(law) and not self._is_forbidden(law) else None
