"""One population. Python breeds a generation, and the kernels score it in a few calls."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import inf
from random import Random

from dcsr.formulas.trees import FIXED, Leaf, Nodes, Tree
from dcsr.kernels.layout import BLOCK
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.scoring import decoded
from dcsr.search.encoding import Codec, State, encode_rng, restore_rng, shape_of
from dcsr.search.growth import Growth
from dcsr.search.problem import Problem
from dcsr.search.selection import elite, least_losses, pareto_order, tournament
from dcsr.search.variation import Variation
from dcsr.tables.arrays import Floats

_FITTING_BLOCKS = 16
# A fit on all events may gain this many screening tolerances over one on those blocks.
_GAIN_OF_A_FULL_FIT = 2
_REMEMBERED_SHAPES = 20_000
# Room for the constants that simplification is likely to merge.
_SLACK = 4
# A formula that is right, such as a light particle's mass from E and p, overcomes this.
_FRAGILITY_HANDICAP = 4
# Under a symmetry, this share of the children come from a change to one of a parent's exchanges.
_EXCHANGE_SHARE = 0.12


class Island:
    """One that `refines` takes in the best trees of all. Others start afresh when they stall."""

    def __init__(self, problem: Problem, size: int, rng: Random, refines: bool) -> None:
        self.problem, self.size, self.rng, self.refines = problem, size, rng, refines
        self.variation = Variation(problem.grammar, problem.max_tree_size + _SLACK, rng)
        self.growth = Growth(problem.grammar, problem.scorer, problem.max_tree_size + _SLACK, rng)
        self.tuning, self._size_of = problem.tuning, problem.vocabulary.size
        self.members: list[Tree] = []
        self.candidates = 0
        self.stalled_for = 0
        self._best_loss = inf
        self._promoted_shapes: set[int] = set()

    def state(self, codec: Codec) -> State:
        return {
            "rng": encode_rng(self.rng),
            "members": codec.encode_scored(self.members),
            "candidates": self.candidates,
            "stalled_for": self.stalled_for,
            "best_loss": self._best_loss,
            "promoted_shapes": sorted(self._promoted_shapes),
            "libraries": self.growth.state(codec),
        }

    def restore(self, state: State, codec: Codec) -> None:
        restore_rng(self.rng, state["rng"])
        self.members = codec.decode_scored(state["members"])
        self.candidates, self.stalled_for = state["candidates"], state["stalled_for"]
        self._best_loss = state["best_loss"]
        self._promoted_shapes = set(state["promoted_shapes"])
        self.growth.restore(state["libraries"], codec)

    def clear(self) -> None:
        self.members, self.stalled_for, self._best_loss = [], 0, inf
        self._promoted_shapes.clear()

    def admit(self, trees: Sequence[Tree]) -> None:
        self.members = elite([*self.members, *trees], self.size, self._size_of)

    def settle(self, trees: Sequence[Nodes]) -> None:
        """Fit trees, score them on all the ranking events, and keep the best."""
        framed = [self.problem.framed(tree) for tree in trees]
        self._keep(self._refitted(framed, self.members, 2 * self.tuning.full_iterations))

    def step(self, migrants: Sequence[Tree]) -> None:
        """One generation. `migrants`, the best of all islands, lend branches."""
        if self.refines:
            self.admit(migrants)
        elif self.stalled_for >= self.tuning.patience:
            self.clear()
        window, breeders = self._window(migrants), migrants or self.members
        count = self.tuning.children_per_member * self.size
        children = self._grown(breeders, window, round(self.tuning.grown_share * count))
        self.candidates += len(children)
        # Most children are ruined, which one block shows for a loss that is a sum over events.
        prescreens = (
            bool(self.members) and len(window) > 1 and self.problem.objective.screens_in_stages()
        )
        bred = self._bred(
            breeders,
            self.tuning.prescreened_per_member * self.size if prescreens else count - len(children),
        )
        self.candidates += len(bred)
        if prescreens:
            passed = self._best_on_window(
                bred,
                window[: max(1, len(window) // 4)],
                self.tuning.prescreening_iterations,
                2 * self.size,
            )
            bred = [child for child, _ in passed]
        self.adopt(
            children + bred, migrants, window, max(1, round(self.tuning.promoted_share * count))
        )

        best = min((member.loss for member in self.members), default=inf)
        if best + 1e-3 * abs(best) < self._best_loss:
            self._best_loss, self.stalled_for = best, 0
        else:
            self.stalled_for += 1

    def adopt(self, children: list[Nodes], front: Sequence[Tree], window: range, most: int) -> None:
        """Fit children on a window, and at `most` so many on all events; keep the best."""
        promising = self._screened(children, window, most if self.members else self.size)
        if len(window) < self.problem.scorer.blocks or self.problem.scorer.fits_roughly:
            promising = self._refitted(promising, front)
        self._keep(promising)

    def _refitted(
        self, trees: Sequence[Nodes], front: Sequence[Tree], iterations: int = 0
    ) -> list[Tree]:
        """Scored on all events. Of many, only trees near the front are also fitted on all."""
        scorer, objective = self.problem.scorer, self.problem.objective
        iterations = iterations or self.tuning.full_iterations
        blocks = max(_FITTING_BLOCKS, 2 * objective.screening_events // BLOCK)

        def fitted(trees: Sequence[Nodes], rivals: Sequence[Tree]) -> list[Tree]:
            limits = self._bars(rivals, [each.loss for each in rivals], trees)
            return scorer.fitted(trees, iterations, bars=limits)

        if scorer.blocks < 2 * blocks:
            return fitted(trees, self.members)
        if front and not objective.screens_in_stages():
            return fitted(trees, front)
        programs = scorer.encode(trees)
        scorer.run(programs, iterations, range(blocks), objective.screening_tolerance)
        scored = [decoded(trees, programs, i, loss) for i, loss in enumerate(scorer.run(programs))]
        front = self.problem.front([*front, *scored])
        limits = self._bars(front, [each.loss for each in front], scored)
        limits += _GAIN_OF_A_FULL_FIT * objective.screening_tolerance * abs(limits)
        near = [tree for tree, limit in zip(scored, limits, strict=True) if tree.loss < limit]
        far = [tree for tree, limit in zip(scored, limits, strict=True) if tree.loss >= limit]
        return far + fitted(near, front)

    def _bars(
        self, rivals: Sequence[Tree], losses: Sequence[float], trees: Sequence[Nodes]
    ) -> Floats:
        """The loss that would take each tree, if simplified a little, to the rivals' front."""
        sizes = [self._size_of(tree) - _SLACK // 2 for tree in trees]
        return least_losses([*map(self._size_of, rivals)], losses, sizes)

    def _window(self, front: Sequence[Tree]) -> range:
        """A fresh stretch of events, so that no child is favoured by the same luck twice."""
        blocks = self.problem.scorer.blocks
        length = (
            min(self.problem.objective.screening_events, max(2048, blocks * BLOCK // 4)) // BLOCK
        )
        if self.problem.is_noiseless(front):
            length = 1
        if blocks < 2 * length:
            return range(blocks)
        first = self.rng.randint(0, blocks - length)
        return range(first, first + length)

    def _grown(self, migrants: Sequence[Tree], window: range, count: int) -> list[Nodes]:
        parents = [tournament(self.members, self.rng) for _ in range(count if self.members else 0)]
        children = self.growth.children(parents, [*self.members, *migrants], window)
        return [child for child in self._conformed(children) if not self._is_overgrown(child)]

    def _bred(self, migrants: Sequence[Tree], count: int) -> list[Nodes]:
        rng, members, symmetry = self.rng, self.members, self.problem.vocabulary.symmetry
        children: list[Nodes] = []
        while len(children) < count:
            if not members:
                children.append(self.variation.individual())
            elif symmetry and rng.random() < _EXCHANGE_SHARE:
                parent = tournament(members, rng)
                children.append(symmetry.mutated(parent, self.problem.grammar.operators, rng))
            elif rng.random() < self.tuning.crossover_share / 2:
                is_migrant = rng.random() < self.tuning.migrant_mate_share
                father = rng.choice(migrants) if is_migrant else tournament(members, rng)
                children += self.variation.crossover(tournament(members, rng), father)
            else:
                children += self.variation.mutate(tournament(members, rng))
        known, children = {tuple(member) for member in members}, self._conformed(children)
        return [c for c in children if tuple(c) not in known and not self._is_overgrown(c)]

    def _conformed(self, children: list[Nodes]) -> list[Nodes]:
        if not self.problem.vocabulary.symmetry and not self.problem.vocabulary.mirror:
            return children
        return [new for child in children if (new := self.problem.conformed(child, self.rng))]

    def _is_overgrown(self, child: Nodes) -> bool:
        """Variation counts a leaf as one node, though it may be written out as several."""
        return self._size_of(child) > max(len(child), self.variation.max_size + _SLACK)

    def _may_stay(self, nodes: Nodes) -> bool:
        """One that is written out a little too long stays off the front, but is a useful parent."""
        most = self.problem.max_tree_size
        fits = len(nodes) <= most and self._size_of(nodes) <= most + _SLACK
        return fits and self.problem.admits(nodes)

    def _best_on_window(
        self, children: list[Nodes], window: range, iterations: int, places: int
    ) -> list[tuple[Nodes, Callable[[], Tree]]]:
        """The children in the first `places`, when they and the members are fitted on the window.

        Each comes with a function that gives it with its fitted constants. A child's fit ends
        early once it shows that the child will not reach the members' front.
        """
        problem, scorer, members = self.problem, self.problem.scorer, self.members
        rivals, tolerance = [member.loss for member in members], BoundObjective.screening_tolerance
        if len(window) < scorer.blocks:
            tolerance = problem.objective.screening_tolerance
            own = scorer.encode([problem.framed(member) for member in members])
            rivals = scorer.run(own, iterations, window, tolerance).clip(problem.floor).tolist()
        trees, limits = (
            [problem.framed(child) for child in children],
            self._bars(members, rivals, children),
        )
        programs = scorer.encode(trees)
        losses = scorer.run(programs, iterations, window, tolerance, bars=limits)
        losses = losses.clip(problem.floor).tolist()
        sizes = [*map(self._size_of, members), *map(self._size_of, children)]
        order = pareto_order(sizes, rivals + losses)
        best = [i - len(members) for _, i in order[:places] if i >= len(members)]
        return [(children[i], partial(decoded, trees, programs, i, losses[i])) for i in best]

    def _screened(self, children: list[Nodes], window: range, wanted: int) -> list[Tree]:
        if len(self._promoted_shapes) > _REMEMBERED_SHAPES:
            self._promoted_shapes.clear()
        promoted: list[Tree] = []
        for child, fitted in self._best_on_window(
            children, window, self.tuning.screening_iterations, 2 * self.size
        ):
            shape = self._shape_of(child)
            # A shape that has had its chance gets another only now and then, with new constants.
            if shape not in self._promoted_shapes or self.rng.random() < 0.05:
                self._promoted_shapes.add(shape)
                promoted.append(fitted())
                # The best children may all break a limit, and must leave room for the others.
                if self.problem.vocabulary.is_constrained and not self.problem.admits(promoted[-1]):
                    promoted.pop()
            if len(promoted) == wanted:
                break
        return promoted

    def _shape_of(self, nodes: Nodes) -> int:
        return shape_of(nodes)

    def _keep(self, trees: Sequence[Tree]) -> None:
        tidy = []
        for tree in trees:
            nodes = self.problem.simplified(tree) if tree.loss < inf else None
            if nodes and self._may_stay(nodes) and nodes[0].token is not FIXED:
                if self._is_forbidden(nodes):
                    continue
                tidy.append(Tree(nodes))
                tidy[-1].loss = self._ranking_loss(nodes, tree.loss)
        self.admit(tidy)

    def _is_forbidden(self, nodes: Nodes) -> bool:
        forbidden = self.problem.vocabulary.forbidden
        return bool(forbidden.names and forbidden.found_in(nodes, self._probed(nodes)))

    def _probed(self, nodes: Nodes) -> dict[Leaf, Floats]:
        return self._probe

    @cached_property
    def _probe(self) -> dict[Leaf, Floats]:
        """The leaves, as the search scales them, on the events that define what is forbidden."""
        return self.problem.scaled_columns(self.problem.vocabulary.probe_rows)

    def _ranking_loss(self, nodes: Nodes, loss: float) -> float:
        problem = self.problem
        if (checked := problem.checked_loss(nodes, loss)) < problem.floor:
            return checked
        handicap = _FRAGILITY_HANDICAP * abs(loss) * problem.is_fragile(nodes)
        return max(loss + handicap, checked)
