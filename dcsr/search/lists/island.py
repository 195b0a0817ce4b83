"""An island that evolves what is summed, as well as what is done with the sums.

A new sum over pairs costs as much as a hundred trees of known sums. So new sums are tried on a
window of events, each in several places of a good tree. Those that do well there join a pool, from
which the ordinary breeding draws its leaves. The work is rationed by a count of operations, since
a clock or the state of a cache would make the result depend on the machine.
"""

from collections.abc import Sequence
from functools import partial
from math import inf
from random import Random

from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import Call, Constant, Leaf, Nodes, Tree, apply, branch_at, grafted
from dcsr.kernels.layout import BLOCK
from dcsr.objectives.powers import is_free_power, opened, power_of_number
from dcsr.objectives.regression import Regression
from dcsr.objectives.scoring import decoded
from dcsr.objectives.sum_columns import sums_in
from dcsr.search.encoding import Codec, State, shape_of
from dcsr.search.island import Island
from dcsr.search.lists.bodies import Bodies
from dcsr.search.lists.linearising import (
    delinearised,
    free_numbers,
    linearised,
    overreach,
    with_inner_numbers,
)
from dcsr.search.problem import Problem
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension

_POOL_SIZE = 40
# The operations that a generation may spend for each member, on new sums and on fitting old ones.
_EXPLORING_WORK, _FITTING_WORK = 4e7, 4e7
# Making a sum and placing it in trees takes as long as this many operations.
_WORK_OF_A_SUM = 1.5e7
# One in so many members may be replaced by a tree with a new sum, which needs about this room.
_MEMBERS_PER_ADOPTION, _ROOM = 8, 7
_MUTANT_SHARE = 0.6
# The share of the bred children that get a sum of the pool or one more exponent.
_PLACED_SHARE = 0.3
_FITTING_BLOCKS = 32
_REMEMBERED_FITS = 2000
# The steps to which exponents are rounded, from the coarsest, with the digits of constants.
_GRIDS = ((1 / 4, 1), (1 / 20, 2), (1 / 100, 3))
_EXACT_GRIDS = ((1, 1), (1 / 2, 1), *_GRIDS, (1 / 300, 3), (1 / 1000, 4), (1e-6, 7))
# Rounder numbers are worth this share of what a fit has gained.
_GAIN_FOR_ROUNDING = 0.05


class ListIsland(Island):
    def __init__(self, problem: Problem, size: int, rng: Random, refines: bool) -> None:
        super().__init__(problem, size, rng, refines)
        assert problem.sums is not None
        self.sums, self.lists, self.probe = problem.sums, problem.sums.lists, problem.probe
        self.bodies = Bodies(problem.sums, problem.probe, problem.grammar.scales, rng)
        self._pool: list[Reduction] = []
        self._credit = [0.0, 0.0]
        self._fitted_shapes: list[int] = []
        leaves = problem.grammar.leaves
        # The grammar needs a leaf of each of its dimensions, whatever the pool holds.
        needed = {leaf.ret: leaf for leaf in reversed(leaves)}.values()
        self._lasting = [leaf for leaf in leaves if not leaf.over or leaf in needed]
        self._offer(sums_in(leaves))

    def state(self, codec: Codec) -> State:
        own = [codec.encode([it]) for it in self._pool], self._credit, self._fitted_shapes
        return super().state(codec) | {"sums": [list(each) for each in own]}

    def restore(self, state: State, codec: Codec) -> None:
        super().restore(state, codec)
        pool, self._credit, self._fitted_shapes = map(list, state["sums"])
        self._pool = []
        self._offer(sums_in(codec.decode(words)[0] for words in pool))

    def step(self, migrants: Sequence[Tree]) -> None:
        super().step(migrants)
        self._credit[0] += _EXPLORING_WORK * self.size
        self._credit[1] = min(self._credit[1], 0) + _FITTING_WORK * self.size
        if self.members and self._credit[0] > 0:
            self._explore(migrants)
        blocks = 1 if self.problem.is_noiseless(migrants) else _FITTING_BLOCKS
        window = range(min(blocks, self.problem.scorer.blocks))
        for _ in range(self.size // 8 if self.members and self.tuning.fits_constants else 0):
            if self._credit[1] > 0:
                self._fit_sums(self._good_member(), migrants, window)

    def _offer(self, sums: Sequence[Reduction]) -> None:
        """Put sums into the pool, in the place of those that were offered longest ago."""
        self._pool = [*(it for it in self._pool if it not in sums), *sums][-_POOL_SIZE:]
        grammar = self.problem.grammar.with_leaves([*dict.fromkeys([*self._lasting, *self._pool])])
        self.variation.grammar = self.growth.grammar = grammar

    def _good_member(self) -> Tree:
        """New sums are too dear to spend evenly on all sizes, so the best trees get most."""
        count = self.rng.choice((1, 4, 4, 16))
        return min(self.rng.choices(self.members, k=count), key=lambda tree: tree.loss)

    def _explore(self, front: Sequence[Tree]) -> None:
        """Try new sums in the place of old ones, and as further terms and factors."""
        window, rng = self._window(front), self.rng
        trials = self._new_sums(len(window) * BLOCK * self.problem.scorer.layers)
        new = sums_in(each for *_, each in trials)
        children = [
            self._placed(parent, each) if site is None else self._in_place_of(parent, site, each)
            for parent, site, each in trials
        ]
        terms = [self._transformed(each) for each in 2 * new]
        hosts = [self._with_room(self._good_member(), _ROOM) for _ in range(self.size // 2)]
        children += self.growth.children_with(hosts, terms, window)
        children += map(self._alone, rng.sample(new, len(new) // 8))
        sound = self._conformed([child for child in children if child])
        self.candidates += len(sound)
        known = set(sums_in(node for member in self.members for node in member))
        promising = self._screened(sound, window, max(self.size // _MEMBERS_PER_ADOPTION, 1))
        self._keep(self._refitted(promising, front))
        added = [it for tree in promising for it in sums_in(tree) if it not in known]
        self._offer(sums_in([*sums_in(self._good_member()), *added]))
        if self.problem.objective.screens_in_stages() and self.tuning.fits_constants:
            self._fit_alone(new, front)

    def _new_sums(self, events: int) -> list[tuple[Tree, int | None, Reduction]]:
        """Each with a tree to try it in, and with its parent's place there if it is a mutant."""
        rng, trials = self.rng, []
        while self._credit[0] > 0:
            parent, site = self._good_member(), None
            sites = [place for place, node in enumerate(parent) if isinstance(node, Reduction)]
            if sites and rng.random() < _MUTANT_SHARE:
                site = rng.choice(sites)
                new = self.bodies.mutant(parent[site], rng.choice(sums_in([*parent, *self._pool])))
            else:
                new = self.bodies.new()
            self._credit[0] -= _WORK_OF_A_SUM + (events * self.sums.cost(new) if new else 0)
            trials += [(parent, site, new)] if new else []
        useful = set(self.probe.useful(sums_in(new for *_, new in trials)))
        return [trial for trial in trials if trial[-1] in useful]

    def _fit_alone(self, sums: list[Reduction], front: Sequence[Tree]) -> None:
        """The target may be one sum, whose form shows only once its own numbers are fitted."""
        trees = [self.problem.framed(nodes) for each in sums if (nodes := self._alone(each))]
        starts = self._on_window(trees, range(1), 2)
        fitted = self._on_window([linearised(it, self.lists, sums) for it in starts], range(1), 4)
        for index in sorted(range(len(fitted)), key=lambda index: fitted[index].loss)[:2]:
            self._fit_sums(starts[index], front, range(1))

    def _alone(self, new: Reduction) -> Nodes | None:
        target = self.problem.grammar.target
        if target is None or self.problem.grammar.scales or new.ret is target:
            return [new]
        return apply(ops.SQRT, [new]) if new.ret is target**2 else self._like([new], target, 1)

    def _placed(self, parent: Nodes, new: Reduction) -> Nodes | None:
        """With a sum in the place of another, or as one more term or factor."""
        rng = self.rng
        sites = [site for site, node in enumerate(parent) if isinstance(node, Reduction)]
        if sites and rng.random() < 0.25:
            return self._in_place_of(parent, rng.choice(sites), new)
        parent = self._with_room(parent, new.size)
        first = self.problem.objective.frame_size
        site = min(first, len(parent) - 1) if rng.random() < 0.3 else rng.randrange(len(parent))
        branch, choice = branch_at(parent, site), rng.random()
        dimension, size = branch[0].ret, self.probe.typical(branch)
        if choice < 0.35 and self.lists.has_powers:
            # A small power changes the tree little, and the fit takes it from there.
            base = self._like([new], DIMENSIONLESS, None)
            factor = base and power_of_number(rng.choice((0.1, 0.2))) + base
            grown = factor and apply(rng.choice((ops.MUL, ops.MUL, ops.DIV)), branch, factor)
        elif choice < 0.45:
            term = self._like([new], DIMENSIONLESS, 0.3)
            factor = term and apply(ops.ADD, [Constant(1.0)], term)
            grown = factor and apply(rng.choice((ops.MUL, ops.DIV)), branch, factor)
        elif choice < 0.55:
            term = self._like([new], dimension, size)
            grown = term and apply(rng.choice((ops.MIN, ops.MAX)), branch, term)
        else:
            term = self._like(self._transformed(new), dimension, size / 20)
            grown = term and apply(ops.ADD, branch, term)
        added = (node for node in grown or () if isinstance(node, Call) and node not in branch)
        return grafted(parent, site, grown) if grown and all(map(self.lists.has, added)) else None

    def _transformed(self, new: Reduction) -> Nodes:
        choice = self.rng.random()
        if choice < 0.4 or new.ret.powers or not self.lists.has_powers:
            return [new]
        if choice < 0.8:
            return [*power_of_number(self.rng.choice((0.3, 0.6, 1.6))), new]
        centre = self.probe.typical([new]) * self.rng.lognormvariate(0, 0.4)
        return apply(ops.ABS, apply(ops.SUB, [new], [Constant(centre)]))

    def _with_room(self, parent: Nodes, room: int) -> Nodes:
        """Without one of its sums, if that is needed to make room for so many nodes."""
        if self._size_of(parent) + room <= self.problem.max_tree_size:
            return parent
        sites = [site for site, node in enumerate(parent) if isinstance(node, Reduction)]
        if len(sites) < 2:
            return parent
        old = parent[site := self.rng.choice(sites)]
        if not self.problem.grammar.allows_constant(old.ret):
            return parent
        constant: Nodes = [Constant(self.probe.typical([old]), old.ret)]
        return self.problem.simplified(grafted(parent, site, constant)) or parent

    def _in_place_of(self, parent: Nodes, site: int, new: Reduction) -> Nodes | None:
        old = parent[site]
        size = self.probe.typical([old])
        if new.ret is old.ret and 2 / 3 < self.probe.typical([new]) / size < 3 / 2:
            return grafted(parent, site, [new])
        branch = self._like([new], old.ret, size)
        return branch and self.problem.simplified(grafted(parent, site, branch))

    def _like(self, term: Nodes, dimension: Dimension, size: float | None) -> Nodes | None:
        """A term with the factors that bring it to a dimension, and to a typical size."""
        grammar, missing = self.variation.grammar, dimension / term[0].ret
        if not grammar.has(ops.MUL):
            return None if missing.powers else term
        if not grammar.allows_constant(missing):
            if not (factor := grammar.grow(missing, 1, self.rng, monomial=True)):
                return None
            term, missing = apply(ops.MUL, factor, term), DIMENSIONLESS
        if size is None and not missing.powers:
            return term
        return apply(ops.MUL, [Constant((size or 1) / self.probe.typical(term), missing)], term)

    def _bred(self, migrants: Sequence[Tree], count: int) -> list[Nodes]:
        rng, own = self.rng, []
        for _ in range(int(count * _PLACED_SHARE) if self.members else 0):
            parent = self._good_member()
            if self._pool and rng.random() < 0.7:
                own.append(self._placed(parent, rng.choice(self._pool)))
            elif self.lists.has_powers:
                own.append(self._with_power(parent))
        children = self._conformed([child for child in own if child])
        return children + super()._bred(migrants, count - len(own))

    def _with_power(self, parent: Nodes) -> Nodes | None:
        """With one more exponent to fit."""
        site = self.rng.randrange(len(parent))
        node = parent[site]
        if node.ret.powers or isinstance(node, Constant) or is_free_power(node):
            return None
        exponent = node.value if node.arity == 1 and node.value else 1
        return parent[:site] + power_of_number(0.95 * exponent) + parent[site + (exponent != 1) :]

    def _screened(self, children: list[Nodes], window: range, wanted: int) -> list[Tree]:
        """Trees are made finite for short lists before a fit, and again if it turned a power."""
        children = [
            each
            for child in children
            if (each := self._guarded(child)) and not self._is_overgrown(each)
        ]
        promising = super()._screened(children, window, wanted)
        for index, tree in enumerate(promising):
            if (nodes := self._guarded(tree)) and len(nodes) > len(tree):
                programs = self.problem.scorer.encode([nodes])
                (loss,) = self.problem.scorer.run(programs, self.tuning.full_iterations, window)
                promising[index] = decoded([nodes], programs, 0, loss)
        return promising

    def _guarded(self, nodes: Nodes) -> Nodes | None:
        grammar = self.problem.grammar
        # A law such as a ratio of sums is undefined for an empty list, and may still be right.
        is_spared = isinstance(self.problem.objective, Regression) and self.rng.random() < 0.25
        if is_spared or not grammar.has(ops.ADD):
            return nodes
        return self.probe.guarded(nodes, grammar.allows_constant)

    def _shape_of(self, nodes: Nodes) -> int:
        return shape_of(opened(nodes))

    def _fit_sums(self, tree: Tree, front: Sequence[Tree], window: range) -> None:
        """Fit the numbers within a tree's sums, in as many steps as gain much."""
        events = len(window) * BLOCK * self.problem.scorer.layers
        free = [it for it in sums_in(tree) if any(free_numbers(it, self.lists))]
        shape = self._shape_of(tree)
        if not free or shape in self._fitted_shapes:
            return
        self._fitted_shapes = [*self._fitted_shapes[-_REMEMBERED_FITS:], shape]
        nodes: Nodes = tree
        for _ in range(6):
            self._credit[1] -= sum(3 * events * self.sums.cost(it) + _WORK_OF_A_SUM for it in free)
            (start,) = self._on_window([self.problem.framed(nodes)], window, 0)
            stepped = self._stepped(start, free, window)
            if not stepped or stepped.loss >= start.loss + self._noise(start.loss, window):
                break
            nodes = stepped
            free = [it for it in sums_in(nodes) if any(free_numbers(it, self.lists))]
            if start.loss - stepped.loss < 0.2 * abs(start.loss):
                break
        if nodes is not tree:
            self.candidates += 1
            self._keep(self._refitted([Tree(nodes)], front))
            self._offer([it for it in sums_in(nodes) if it not in tree])

    def _stepped(self, tree: Tree, free: list[Reduction], window: range) -> Tree | None:
        """After one step of a fit, with the numbers within sums as round as the events allow."""
        (fitted,) = self._on_window([linearised(tree, self.lists, free)], window, 8)
        if fitted.loss == inf:
            return None
        share, is_noiseless = 1 / max(overreach(fitted), 1), self.problem.is_noiseless([fitted])
        grids = _EXACT_GRIDS if is_noiseless else _GRIDS
        options = [with_inner_numbers(fitted, partial(_rounded, share, *grid)) for grid in grids]
        trees = self._on_window(options, window, 3)
        least = min(each.loss for each in trees)
        margin = max(self._noise(least, window), _GAIN_FOR_ROUNDING * (tree.loss - least))
        if is_noiseless:
            margin = max(least, self.problem.floor)
        best = next(each for each in trees if each.loss <= least + margin)
        nodes = delinearised(best, self.lists)
        if not nodes or sums_in(nodes) == sums_in(tree):
            return None
        new = [it for it in sums_in(nodes) if it not in tree]
        if len(self.probe.useful(new)) < len(new) or not (nodes := self._guarded(nodes)):
            return None
        return self._on_window([nodes], window, 4)[0]

    def _noise(self, loss: float, window: range) -> float:
        return abs(loss) / (len(window) * BLOCK)

    def _on_window(self, trees: list[Nodes], window: range, iterations: int) -> list[Tree]:
        programs = self.problem.scorer.encode(trees)
        losses = self.problem.scorer.run(programs, iterations, window, 1e-5)
        return [decoded(trees, programs, index, loss) for index, loss in enumerate(losses)]

    def _probed(self, nodes: Nodes) -> dict[Leaf, Floats]:
        rows, sums = self.problem.vocabulary.probe_rows, sums_in(nodes)
        found = zip(sums, self.sums.on(rows, exact=False).get(sums), strict=True)
        return self._probe | {leaf: values / self.probe.scale(leaf.ret) for leaf, values in found}


def _rounded(
    share: float, step: float, digits: int, value: float, origin: float, is_exponent: bool
) -> float:
    value = origin + share * (value - origin)
    return round(value / step) / round(1 / step) if is_exponent else float(f"{value:.{digits}g}")
