"""What the objectives that know systematic variations share.

The vocabulary's columns hold the nominal events, and then all events again for each side of a
variation that changes a column. Each such copy is a layer, so row `event + layer·events` is that
event under that side, and every leaf is computed on it as on any other row.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from dcsr.formulas.trees import Nodes
from dcsr.kernels import layout
from dcsr.kernels.layout import BLOCK
from dcsr.kernels.varied.cells import CONTEXT, FEATURES
from dcsr.objectives.base import Evaluate, HistogramObjective
from dcsr.objectives.scoring import Callback, LossData, LossEvaluator, Scorer
from dcsr.tables.arrays import Floats, Indices

# The search varies at least this share of the events for each side. A shift compares each event
# with itself, so it needs fewer events than the histogram does.
_VARIED_SHARE = 0.25
# Fitting a constant to the noise of n rows gains about this number ÷ n, as a share of the loss.
_NOISE_ROWS, _MOST_TOLERANCE = 40, 5e-3


@dataclass(frozen=True)
class Side:
    """One side of a variation. `number` is 2·source for up, and one more for down.

    `ratio` is each event's varied weight over the objective's. `layer` is 0 if no column changes,
    and `moves` flags the events in which one does.
    """

    number: int
    ratio: Floats
    layer: int
    moves: Any


@dataclass(frozen=True)
class Variations:
    """The sources of systematic error on numbered events.

    An event that passes the cuts only when it is varied has to be drawn like any other, so the
    objective weighs it with a varied weight. `passes` is 0 for such an event, and otherwise 1.
    `own_weight` is the weight that each event was given, which no subsample changes.
    """

    names: tuple[str, ...]
    sides: tuple[Side, ...]
    passes: Floats
    own_weight: Floats

    @property
    def layers(self) -> int:
        return 1 + sum(side.layer > 0 for side in self.sides)


@dataclass(frozen=True)
class VariedRows:
    """A loss's rows before they are laid out in blocks.

    `group[row, layer]` is the histogram that a row falls in, and `features` are what it adds to its
    cell. `weight` is its nominal weight, and `varied[side, row]` its weight under each side.
    `settings` go into the kernel's context.
    """

    events: Indices
    group: Indices
    features: Sequence[Floats]
    weight: Floats
    varied: Sequence[Floats]
    settings: dict[str, Any]


class _VariedScorer(Scorer):
    """It ends a fit once a step promises no more than the noise of the events in the window."""

    def run(
        self,
        programs: layout.Programs,
        iterations: int = 0,
        window: range | None = None,
        tolerance: float = 1e-4,
        climbs: int = 0,
        bars: Floats | None = None,
    ) -> Floats:
        rows = BLOCK * (len(window) if window else self.blocks)
        noise = min(_NOISE_ROWS / rows, _MOST_TOLERANCE)
        return super().run(programs, iterations, window, max(tolerance, noise), climbs, bars)


@dataclass
class VariedObjective(HistogramObjective):
    """A histogram loss that takes a formula's values as `values[event, layer]`."""

    variations: Variations = None  # type: ignore[assignment]

    # The module of `dcsr.kernels.varied` that computes the loss.
    kernel: ClassVar[str]

    # Validation alone measures these losses so roughly that it would give real gains away.
    standard_errors = 0.0
    luck_per_node = 0.0
    training_weight = 0.6

    def varied_rows(self, events: Indices, scale: float) -> VariedRows:
        raise NotImplementedError

    def scorer_class(self) -> type[Scorer]:
        return _VariedScorer

    def rows_of(self, events: Indices) -> Indices:
        return events[:, None] + len(self.target) * np.arange(self.variations.layers)

    def loss_data(self, events: Indices, scale: float = 1.0) -> tuple[Indices, LossData]:
        return self._laid_out(self.varied_rows(events, scale), _VARIED_SHARE)

    def score_on(self, events: Indices) -> Callable[[Floats], float]:
        evaluator, order = self._evaluator(events, _VARIED_SHARE)
        return lambda values: evaluator.loss_of(values[order])

    def figures_on(self, events: Indices) -> Callable[[Floats], Floats]:
        """The figures that the kernel leaves, with every event varied for every side."""
        evaluator, order = self._evaluator(events, 1.0)
        count, context = len(self.variations.names) + 3, evaluator.goal.context

        def figures(values: Floats) -> Floats:
            work = np.zeros((layout.MODES, evaluator.events))
            work[layout.PREDICTION] = values[order]
            loss = _kernel(self.kernel).ctypes(context, work.ctypes.data, 0, evaluator.events, 0)
            return work[layout.SPARE, :count] if np.isfinite(loss) else np.zeros(count)

        # The evaluator owns the arrays that the context points to.
        return partial(lambda kept, values: figures(values), evaluator)

    def effective_events(self, events: Indices, nodes: Nodes, evaluate: Evaluate) -> float:
        """The χ² with which these events show a good formula's histogram."""
        return max(self.figures_on(events)(evaluate(nodes, self.rows_of(events)))[1], 1.0)

    def _evaluator(self, events: Indices, share: float) -> tuple[LossEvaluator, Any]:
        """With the place in `values[event, layer]` of each of its rows."""
        rows, data = self._laid_out(self.varied_rows(events, 1.0), share)
        place = np.empty(len(self.target), dtype=np.intp)
        place[events] = np.arange(len(events))
        layer, event = np.divmod(rows, len(self.target))
        return LossEvaluator(data), (place[event], layer)

    def _laid_out(self, rows: VariedRows, share: float) -> tuple[Indices, LossData]:
        """The rows in blocks, each followed by the varied rows of its events; see `cells.py`."""
        count, sides = len(rows.events), self.variations.sides
        blocks = -(-count // BLOCK)

        def blocked(values: Floats) -> Floats:
            return np.pad(values, (0, blocks * BLOCK - count)).reshape(blocks, BLOCK)

        movers = [(side, w) for side, w in zip(sides, rows.varied, strict=True) if side.layer]
        moves = [blocked(weight * side.moves[rows.events]) for side, weight in movers]
        wanted = share * max((np.count_nonzero(it, axis=1).max() for it in moves), default=0)
        spare = BLOCK * int(np.ceil(np.ceil(wanted) * len(movers) / BLOCK))
        origin, moved = np.zeros((blocks, spare), np.uint32), np.zeros((blocks, spare), np.float32)
        layer = np.zeros(BLOCK + spare, np.intp)
        for index, (places, weights) in enumerate(_drawn(moves, spare)):
            start = index * (spare // len(movers))
            own = slice(start, start + places.shape[1])
            origin[:, own], moved[:, own] = places, weights
            layer[BLOCK:][own] = movers[index][0].layer
        # The padding repeats real rows, on which any tree is as finite as on the events.
        place = np.hstack([np.broadcast_to(np.arange(BLOCK), (blocks, BLOCK)), origin])
        place = (place + BLOCK * np.arange(blocks)[:, None]) % count

        changes = {
            side.number: blocked(weight - rows.weight)
            for side, weight in zip(sides, rows.varied, strict=True)
            if (weight != rows.weight).any()
        }
        features = np.zeros((blocks * BLOCK, FEATURES), np.float32)
        features[:count, : len(rows.features)] = np.transpose(rows.features)
        numbers = {side.number for side in sides}
        paired = [2 * source + 1 in numbers for source in range(len(self.variations.names))]
        arrays = {
            "features": features,
            "group": rows.group[place, layer].astype(np.uint32),
            "origin": origin,
            "moved": moved,
            "moving": np.array([side.number for side, _ in movers], np.int64),
            "reweights": np.array([*zip(*changes.values(), strict=True)], np.float32),
            "reweighted": np.array(list(changes), np.int64),
            "paired": np.array(paired, np.int64),
        }
        settings = rows.settings | {
            "layers": 1 + spare // BLOCK,
            "movers": len(movers),
            "reweighters": len(changes),
            "sources": len(paired),
        }
        events = rows.events[place].ravel()
        is_nominal = blocked(np.ones(count)) > 0
        data = LossData(
            layout.VARIED,
            np.zeros(len(events)),
            np.zeros(len(events)),
            basis=self._basis(events, np.pad(is_nominal, ((0, 0), (0, spare))).ravel()),
            callback=partial(_callback, self.kernel, arrays, settings),
            layers=settings["layers"],
            sources=len(paired),
        )
        return (rows.events[place] + len(self.target) * layer).ravel(), data

    def _basis(self, events: Indices, is_nominal: Any) -> Floats | None:
        """The rows of the flatness penalty, if there is one."""
        return None


def _drawn(moves: list[Floats], spare: int) -> Iterator[tuple[Indices, Floats]]:
    """For each side, the moves that fit into its part of a block's varied rows, and their weights.

    This is Duffield's priority sampling, which prefers heavy events and keeps every sum unbiased.
    The events are in random order, so their places serve as its random numbers.
    """
    for weights in moves:
        quota = min(spare // len(moves), BLOCK)
        priority = np.pad(abs(weights) / (np.arange(1, BLOCK + 1) / (BLOCK + 1)), ((0, 0), (0, 1)))
        order = np.argsort(-priority, axis=1, kind="stable")
        threshold = np.take_along_axis(priority, order[:, quota, None], axis=1)
        chosen = np.take_along_axis(weights, order[:, :quota], axis=1)
        yield order[:, :quota], np.sign(chosen) * np.maximum(abs(chosen), threshold)


def _kernel(name: str) -> Any:
    """Importing it compiles it, or loads it from the cache."""
    return import_module(f"dcsr.kernels.varied.{name}").assess


def _callback(
    kernel: str, arrays: dict[str, Any], settings: dict[str, Any], _: LossData, goal: layout.Goal
) -> Callback:
    context = np.zeros(1, CONTEXT.dtype)
    addresses = {name: array.ctypes.data for name, array in arrays.items()}
    for name, value in (addresses | settings | {"itemsize": goal.weight.itemsize}).items():
        context[name] = value
    return Callback(_kernel(kernel).address, context.ctypes.data, [], (context, arrays))
