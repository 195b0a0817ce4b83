"""An island that evolves sketches, and has the best of them, rounded, as its trees."""

import json
from collections.abc import Sequence
from random import Random

import numpy as np

from dcsr.formulas.trees import Leaf, Nodes, Tree
from dcsr.kernels.layout import BLOCK, SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.encoding import Codec, State
from dcsr.search.island import Island
from dcsr.search.problem import Problem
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


class Sketcher(Island):
    """It starts afresh now and then, on other events, and with simple sketches first.

    One that is `part_time` breeds trees like any island until the events prove to have no noise.
    """

    def __init__(
        self, problem: Problem, groups: Groups, size: int, rng: Random, part_time: bool
    ) -> None:
        super().__init__(problem, size, rng, refines=False)
        self.groups, self.part_time = groups, part_time
        self.editor = Editor(groups, problem.grammar, rng)
        self.writer = TreeWriter(groups, problem.grammar)
        self._archive = Archive(self.tuning.archive_capacity)
        self._focus: Focus | None = None
        self._age = self._lifetime = 0

    def state(self, codec: Codec) -> State:
        own = [self._archive.entries, self._focus, self._age, self._lifetime]
        return super().state(codec) | {"sketches": json.loads(json.dumps(own))}

    def restore(self, state: State, codec: Codec) -> None:
        super().restore(state, codec)
        archive, focus, self._age, self._lifetime = state["sketches"]
        self._archive = Archive(self.tuning.archive_capacity, archive)
        if focus:
            self._look_at(Focus(*focus))

    def step(self, migrants: Sequence[Tree]) -> None:
        if self.part_time and not self.problem.is_noiseless(migrants):
            super().step(migrants)
            return
        if self._age == self._lifetime:
            best = migrants[-1] if migrants and self._focus else None
            self._look_at(new_focus(self.problem, self.groups, best, self.rng))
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
            self.adopt(
                self._rounded(batch, notable), migrants, self._window(migrants), _ADOPTED_TREES
            )

    def _look_at(self, focus: Focus) -> None:
        events = self.problem.scored.events[focus.first : focus.first + BLOCK]
        columns = self.groups.columns(self.problem.scaled_columns(events))
        leaves = [Leaf(str(index), DIMENSIONLESS) for index in range(len(columns))]
        data = LossData(SQUARED, np.array(focus.target), np.array(focus.weight))
        self._focus, self._scorer = focus, Scorer(leaves, columns, data)

    def _sketches(self, migrants: Sequence[Tree], kind: int) -> list[Sketch]:
        rng, editor, most = self.rng, self.editor, min(3 + self._age // 2, MOST_COMPLEX)
        trees = rng.sample(migrants, min(len(migrants), _BORROWED_TREES))
        translated = (to_sketch(tree, self.groups) for tree in trees)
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
        batch = Batch.of(children, self.groups, self.tuning.uphill_steps)
        batch.fit(self._scorer, OUTER_COEFFICIENT, 1)
        if kind == OUTER_FITTED:
            return batch, batch.fit(self._scorer, OUTER_EXPONENT, 20)
        batch.fit(self._scorer, COEFFICIENT, 3)
        losses = batch.fit(self._scorer, EXPONENT, 14)
        promise = losses / [self._archive.middling_loss(child) for child in children]
        order = np.argsort(promise, kind="stable")
        batch = batch.part(order[: int(_PERSEVERING_SHARE * len(order)) + 4])
        return batch, batch.fit(self._scorer, EXPONENT, 50)

    def _rounded(self, batch: Batch, indices: list[int]) -> list[Nodes]:
        batch = batch.part(np.repeat(indices, 2))
        losses = batch.round(self._scorer, with_fractions=np.tile([False, True], len(indices)))
        trees = [
            self.writer.tree(batch.fitted(index), nearly_one)
            for index in self._archive.offer(batch, losses, ROUNDED)
            for nearly_one in _NEARLY_ONE
        ]
        simple = (self.problem.simplified(tree) for tree in trees if tree)
        fitting = (tree for tree in simple if tree and len(tree) <= self.variation.max_size)
        return list({tuple(tree): tree for tree in fitting}.values())
