"""The bridge from trees to the kernels."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np

from dcsr.formulas import trees
from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import Constant, Leaf, Nodes, Shorthand, Tree, unrolled
from dcsr.kernels import fitting, layout, probing
from dcsr.kernels.layout import BLOCK, BlockedInputs, Goal, Programs
from dcsr.kernels.losses import with_parts
from dcsr.objectives import powers
from dcsr.objectives.sum_columns import Slope
from dcsr.objectives.sum_inputs import SumInputs, SumPrograms
from dcsr.tables.arrays import Floats
from dcsr.tables.operators import Operator

_CACHED_BLOCKS = 16
# The token of a copy of a fitted constant, and the code of an operator that has to be unrolled.
_TIED, _SHORTHAND = "tied", -1


class Callback(NamedTuple):
    """A loss as a C function, with the `context` that the kernels pass to it."""

    address: int
    context: int
    # An exception cannot pass through a kernel, so it waits here.
    failures: list[BaseException]
    # The objects that the addresses point to, which must outlive every call.
    kept: object


@dataclass(frozen=True)
class LossData:
    """A loss on a set of events, in the form that the kernels take; see `layout.Goal`."""

    kind: int
    target: Floats
    weight: Floats
    group: Any = None
    per_factor: int = 0
    basis: Floats | None = None
    # Makes the user's loss that replaces the one of this `kind`. The fields below are for it.
    callback: Callable[["LossData", Goal], Callback] | None = None
    side: tuple[Floats, ...] = ()
    # The user's target is (target + origin)·factor, and likewise the prediction.
    origin: Floats | None = None
    factor: float = 1.0
    # Under VARIED, each block of events is followed by blocks of their varied rows. `layers` is
    # the number of blocks in such a set, and windows are counted in sets.
    layers: int = 1
    sources: int = 0


class LossEvaluator:
    """A loss on a set of events, with its arrays padded and aligned for the kernels."""

    def __init__(self, data: LossData, precision: type = np.float64) -> None:
        self.events = len(data.target)
        self.layers = data.layers
        self.blocks = -(-self.events // (BLOCK * self.layers))
        self.precision = precision
        weight = self.padded(data.weight)
        weight[self.events :] = 0
        group = np.zeros(1) if data.group is None else np.resize(data.group, len(weight))
        basis = [] if data.basis is None else [self.padded(row) for row in data.basis]
        # The first row of a basis holds weights too.
        for row in basis[:1]:
            row[self.events :] = 0
        goal = Goal(
            data.kind,
            self.padded(data.target),
            weight,
            group.astype(np.int32),
            int(group.max()) + 1,
            data.per_factor,
            np.array(basis, dtype=precision).reshape(-1, len(weight)),
            callback=0,
            context=0,
            is_signed=bool((weight < 0).any()),
            sources=data.sources,
        )
        self.goal = self.built_in_goal = with_parts(goal)
        self._callback = data.callback(data, self.goal) if data.callback else None
        if self._callback:
            address, context, *_ = self._callback
            kind = layout.VARIED if data.kind == layout.VARIED else layout.CALLBACK
            self.goal = self.goal._replace(kind=kind, callback=address, context=context)

    def padded(self, values: Floats) -> Floats:
        """Filled up with repeats, on which any tree is as finite as on the events themselves."""
        result = _aligned((self.blocks * self.layers * BLOCK,), self.precision)
        with np.errstate(over="ignore"):
            result[:] = np.resize(values, len(result))
        return result

    def loss_of(self, prediction: Floats) -> float:
        return float(self._checked(fitting.loss_of(self.padded(prediction), self.goal)))

    def _checked(self, result: Any) -> Any:
        if self._callback and self._callback.failures:
            raise self._callback.failures[0]
        return result


class Scorer(LossEvaluator):
    """Scores and fits trees on fixed events. `pool` shares the work, and changes no result."""

    # Whether `run` leaves constants so rough that `fitted` is worth calling after it.
    fits_roughly = False
    fits_constants = True
    # Where the leaves that are sums over lists come from, if there may be any.
    sums: SumInputs | None = None

    def __init__(
        self,
        leaves: Sequence[Leaf],
        columns: Iterable[Floats],
        data: LossData,
        custom: Iterable[Operator] = (),
        precision: type = np.float32,
        pool: Executor | None = None,
    ) -> None:
        super().__init__(data, precision)
        self.pool = pool
        blocked = _aligned((self.blocks * self.layers, len(leaves), BLOCK), precision)
        for index, column in enumerate(columns):
            blocked[:, index] = self.padded(column).reshape(-1, BLOCK)
        custom = [operator for operator in custom if operator.definition is not None]
        functions = [[each.arity, *(f.address for f in _compiled(each))] for each in custom]
        self.inputs = BlockedInputs(blocked, np.array(functions, dtype=np.int64).reshape(-1, 4))
        self._codes = _Codes(
            {
                token: getattr(layout, token.upper())
                for token in (trees.FITTED, trees.FIXED, trees.HOLE, _TIED)
            }
            | {each: code for code, each in layout.OPERATORS.items()}
            | {operator: layout.CUSTOM + index for index, operator in enumerate(custom)}
            | {leaf: layout.LEAF + index for index, leaf in enumerate(leaves)}
        )

    @property
    def fitting_goal(self) -> Goal:
        """The loss whose slopes fits and score tests follow."""
        return self.goal

    def encode(self, population: Sequence[Nodes]) -> Programs:
        if not self.sums:
            return self._encoded(population, self._codes)
        if self.sums.fits_exponents:
            population = [powers.opened(tree) for tree in population]
        nodes = dict.fromkeys(node.token for tree in population for node in tree)
        sums: list[Leaf] = [node for node in nodes if isinstance(node, Reduction | Slope)]
        first = layout.LEAF + self.inputs.columns.shape[1]
        table = _Codes(self._codes | {leaf: code for code, leaf in enumerate(sums, first)})
        programs = SumPrograms(*self._encoded(population, table))
        programs.sums, programs.is_opened = sums, self.sums.fits_exponents
        return programs

    def _with_inputs(self, window: range, *batches: Programs) -> tuple[Any, ...]:
        """The kernels' inputs for some programs on a window, followed by the programs."""
        if not self.sums:
            return self.inputs, *batches
        first, count = self._stretch(window)
        blocks = range(first, first + count)
        columns, recoded = self.sums.gathered(self.inputs.columns, blocks, batches, _aligned)
        return self.inputs._replace(columns=columns), *recoded

    def _encoded(self, population: Sequence[Nodes], table: "_Codes") -> Programs:
        nodes = list(chain.from_iterable(population))
        tokens = [node.token for node in nodes]
        codes = np.fromiter(map(table.__getitem__, tokens), np.int32, len(nodes))
        if codes.min(initial=0) == _SHORTHAND:
            return self._encoded([_unrolled_with_ties(tree) for tree in population], table)
        # Most nodes have no value, and reading one costs as much as scoring it on 1,000 events.
        is_power = (codes >= layout.UNARY) & (codes <= layout.POW)
        sites = np.flatnonzero((codes <= layout.HOLE) | is_power)
        values = np.zeros(len(nodes))
        values[sites] = [nodes[site].value for site in sites.tolist()]
        return Programs(codes, values, np.array([0, *accumulate(map(len, population))], np.int64))

    def run(
        self,
        programs: Programs,
        iterations: int = 0,
        window: range | None = None,
        tolerance: float = 1e-4,
        climbs: int = 0,
        bars: Floats | None = None,
    ) -> Floats:
        """The losses on a window of blocks, after fitting `programs.values` in place.

        A tree's fit is given up as soon as it shows that its loss will stay above its bar.
        """
        iterations *= self.fits_constants
        return self._run(self.goal, programs, iterations, window, tolerance, climbs, bars)

    def _run(
        self,
        goal: Goal,
        programs: Programs,
        iterations: int,
        window: range | None = None,
        tolerance: float = 1e-4,
        climbs: int = 0,
        bars: Floats | None = None,
    ) -> Floats:
        window = window or range(self.blocks)
        inputs, programs = self._with_inputs(window, programs)

        count = len(programs.starts) - 1
        settings = (*self._stretch(window), iterations, tolerance, climbs)
        limits = np.full(count, np.inf) if bars is None else bars

        def run_part(first: int) -> Floats:
            part = programs._replace(starts=programs.starts[first : first + size + 1])
            return fitting.fit_programs(part, inputs, goal, *settings, limits[first:])

        # A share of the work has to outweigh handing it to a thread.
        cost = len(programs.codes) * len(window) * self.layers * (1 + 4 * iterations)
        size = max(1, count * 25_000 // max(cost, 1)) if self.pool else count
        if self.pool is None or size >= count:
            return self._checked(run_part(0))
        return self._checked(np.concatenate(list(self.pool.map(run_part, range(0, count, size)))))

    def _stretch(self, window: range) -> tuple[int, int]:
        """A window's first block and its number of blocks, with those of the varied rows."""
        return window.start * self.layers, len(window) * self.layers

    def losses(self, population: Sequence[Nodes]) -> Floats:
        """Each tree's loss with its constants as they are."""
        programs = self.encode(population)
        is_histogram = self.goal.kind in (layout.PROFILE, layout.VARIED)
        if is_histogram or len(self.goal.basis) or self.goal.is_signed:
            return self.run(programs)
        # The other losses are sums over events, so all trees can use a part while it is in cache.
        blocks = range(self.blocks)
        parts = (blocks[first : first + _CACHED_BLOCKS] for first in blocks[::_CACHED_BLOCKS])
        return np.sum([self.run(programs, window=part) for part in parts], axis=0)

    def fitted(
        self,
        population: Sequence[Nodes],
        iterations: int,
        tolerance: float = 1e-4,
        bars: Floats | None = None,
    ) -> list[Tree]:
        """New trees with their constants fitted, and their losses."""
        programs = self.encode(population)
        scores = self.run(programs, iterations, tolerance=tolerance, bars=bars)
        return [decoded(population, programs, index, loss) for index, loss in enumerate(scores)]

    def best_terms(
        self,
        hosts: Sequence[Nodes],
        terms: Programs,
        offers: Sequence[tuple[int, int]],
        window: range,
    ) -> list[int]:
        """For each tree with a hole, which term of its span would gain most there, or −1."""
        # The kernel computes the terms once for all the neighbours with one span.
        order = sorted(range(len(hosts)), key=offers.__getitem__)
        spans = np.array([offers[index] for index in order], dtype=np.int64).reshape(-1, 2)
        inputs, *programs = self._with_inputs(window, self.encode([hosts[i] for i in order]), terms)
        place = (inputs, self.fitting_goal, *self._stretch(window))
        chosen = np.empty(len(hosts), np.int64)
        chosen[order] = self._checked(probing.best_terms(*programs, spans, *place))
        return chosen.tolist()


def decoded(population: Sequence[Nodes], programs: Programs, index: int, loss: float) -> Tree:
    """One tree of an encoded population, with the constants that it has there now."""
    if isinstance(programs, SumPrograms) and programs.is_opened:
        one = Programs(*programs[:2], programs.starts[index : index + 2])
        tree = Tree(powers.closed(decoded([powers.opened(population[index])], one, 0, loss)))
        tree.loss = float(loss)
        return tree
    own = slice(programs.starts[index], programs.starts[index + 1])
    values = iter(programs.values[own][programs.codes[own] == layout.FITTED].tolist())
    tree = Tree(
        Constant(next(values), node.ret) if node.token is trees.FITTED else node
        for node in population[index]
    )
    tree.loss = float(loss)
    return tree


def _unrolled_with_ties(nodes: Nodes) -> Nodes:
    """Unrolled, with each further copy of a fitted constant tied to the first.

    Only the first copy of a hole stays open, since the others would need the images of its term.
    """
    if not any(isinstance(node.token, Shorthand) for node in nodes):
        return nodes
    # A tree may hold one constant in two places, and those are fitted apart.
    nodes = unrolled(
        [Constant(it.value, it.ret, it.token) if isinstance(it, Constant) else it for it in nodes]
    )
    first: dict[int, int] = {}
    result = list(nodes)
    for site, node in enumerate(nodes):
        if node.token in (trees.FITTED, trees.HOLE) and (
            back := site - first.setdefault(id(node), site)
        ):
            is_hole = node.token is trees.HOLE
            result[site] = Constant(
                0 if is_hole else back, node.ret, trees.FIXED if is_hole else _TIED
            )
    return result


class _Codes(dict[Any, int]):
    def __missing__(self, token: Any) -> int:
        if isinstance(token, Operator) and token.name == "pow":
            return layout.POW
        if isinstance(token, Shorthand):
            return _SHORTHAND
        raise ValueError(f"{token.name!r} is not among this search's inputs and operators")


def _compiled(operator: Operator) -> list[Any]:
    from dcsr.formulas.custom_operators import c_function

    return [c_function(operator, by) for by in (None, 0, 1)]


def _aligned(shape: tuple[int, ...], precision: type) -> Floats:
    size = int(np.prod(shape)) * np.dtype(precision).itemsize
    raw = np.empty(size + 64, dtype=np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(precision).reshape(shape)
