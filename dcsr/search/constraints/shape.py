"""Limits on a formula's values: monotonic in some inputs, positive, or within bounds.

They are proved for a whole box of inputs by interval arithmetic, and the box is halved where the
bounds are too loose to tell. A formula that cannot be proved is refused, so a limit is never
broken between the events. Compare Kronberger et al., "Shape-constrained symbolic regression".
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from dcsr.formulas.categories import Levels
from dcsr.formulas.trees import Leaf, Nodes, evaluate, substituted, unrolled
from dcsr.search.constraints.intervals import Enclosure, Interval, enclosure
from dcsr.search.forbidding import matching
from dcsr.tables.arrays import Columns, Floats
from dcsr.tables.wording import Argument, ParameterError

_DIRECTIONS = {"increasing": 1, "decreasing": -1, 1: 1, -1: -1}
# A proof gives up after so many rounds, or if so many boxes are still undecided.
_ROUNDS, _MOST_BOXES = 6, 1024
# In each round the undecided boxes are halved until there are this many, which costs little more.
_LEAST_BOXES = 32
# A formula that fails at one of so many points needs no further round.
_POINTS = 48
# An infinite range is halved as if it ended at this many times the variable's usual size.
_FAR = 1e6

Ends = Sequence[float | None]


@dataclass(frozen=True)
class ShapeOptions:
    """What the user declares; the estimators describe each field."""

    monotonic: Mapping[str, str | int] = field(default_factory=dict)
    ranges: Mapping[str, Ends] = field(default_factory=dict)
    positive: bool = False
    bounds: Ends | None = None

    def __bool__(self) -> bool:
        return bool(self.monotonic or self.positive or self.bounds is not None)

    def __post_init__(self) -> None:
        if self.ranges and not self:
            limits = Argument("monotonic"), ", ", Argument("positive"), " or ", Argument("bounds")
            raise ParameterError(
                Argument("ranges"), " says where limits hold, so it needs ", *limits
            )


class Shape:
    """`variables` are the inputs and invariants by name, and `columns` hold the events.

    `factor` takes the target's unit to working units, in which trees are given.
    """

    def __init__(
        self,
        options: ShapeOptions,
        variables: Mapping[str, Leaf],
        columns: Columns,
        factor: float,
    ) -> None:
        self._directions: dict[Leaf, int] = {}
        for leaf, way in _for_leaves(options.monotonic, variables, "monotonic").items():
            if not isinstance(way, str | Real) or way not in _DIRECTIONS:
                raise ParameterError(
                    Argument("monotonic"), f" takes 'increasing' or 'decreasing', not {way!r}"
                )
            self._directions[leaf] = _DIRECTIONS[way]
        low, high = _ends((None, None) if options.bounds is None else options.bounds, "bounds")
        if options.positive and high <= 0:
            raise ParameterError(Argument("bounds"), " leave no room for a positive result")
        self._least = max(low * factor, np.nextafter(0, 1) if options.positive else -inf)
        self._most = high * factor
        self._variables, self._columns = variables, columns
        self._given = {
            leaf: np.multiply(_ends(ends, "ranges"), leaf.factor)
            for leaf, ends in _for_leaves(options.ranges, variables, "ranges").items()
        }
        self._extents: dict[Leaf, tuple[float, float, float]] = {}

    def ranges(self, names: Collection[str]) -> dict[str, tuple[float, float]]:
        """Where the limits hold: the range of each of these variables, in its own unit."""
        leaves = (leaf for name, leaf in self._variables.items() if name in names)
        return {
            it.name: (self._extent(it)[0] / it.factor, self._extent(it)[1] / it.factor)
            for it in leaves
        }

    def holds(self, nodes: Nodes, is_free: bool = False) -> bool:
        """Whether the limits are proved. A tree that `is_free` has no sign, scale or offset yet."""
        nodes = self._in_variables(nodes)
        if not is_free:
            return self._is_proved(nodes, 1, self._least, self._most)
        return any(self._is_proved(nodes, sign, -inf, inf) for sign in (1, -1))

    def _in_variables(self, nodes: Nodes) -> Nodes:
        nodes = unrolled(nodes)
        named = (it for it in nodes if isinstance(it, Leaf) and not self._is_variable(it))
        return substituted(nodes, {it: self._in_variables(it.definition or []) for it in named})

    def _is_variable(self, leaf: Leaf) -> bool:
        is_discrete = leaf.is_inline or isinstance(leaf, Levels)
        return is_discrete or not leaf.definition or self._variables.get(leaf.name) is leaf

    def _extent(self, leaf: Leaf) -> tuple[float, float, float]:
        """The ends of a variable's range, and a size below which it is halved evenly."""
        if isinstance(leaf, Levels):
            return min(leaf.levels), max(leaf.levels), max(map(abs, leaf.levels)) or 1.0
        if leaf not in self._extents:
            values = evaluate([leaf], self._columns, len(next(iter(self._columns.values()))))
            low, high = self._given.get(leaf, (values.min(), values.max()))
            size = np.quantile(abs(values), 0.1) or abs(values).max() or 1.0
            # The range always takes in the events.
            ends = min(low, values.min()), max(high, values.max())
            self._extents[leaf] = float(ends[0]), float(ends[1]), float(size)
        return self._extents[leaf]

    def _is_proved(self, nodes: Nodes, sign: int, least: float, most: float) -> bool:
        leaves = list({it: None for it in nodes if isinstance(it, Leaf)})
        followed = [leaf for leaf in leaves if leaf in self._directions]
        seeds = np.eye(len(followed))[..., None]
        slopes = {
            leaf: Interval(*[sign * self._directions[leaf] * seed] * 2)
            for leaf, seed in zip(followed, seeds, strict=True)
        }
        low, high, size = np.reshape([self._extent(it) for it in leaves], (-1, 3)).T[..., None]
        is_finite = bool(np.isfinite(high - low).all())

        def between(low: Floats, high: Floats, share: Any) -> Floats:
            """A point that is evenly spaced near 0, and logarithmically far from it."""
            first, last = (np.arcsinh((it / size).clip(-_FAR, _FAR)) for it in (low, high))
            return (size * np.sinh(first + share * (last - first))).clip(low, high)

        def passes(low: Floats, high: Floats) -> Any:
            known = {
                leaf: Enclosure(Interval(low[row], high[row]), slopes.get(leaf))
                for row, leaf in enumerate(leaves)
            }
            value, slope = enclosure(nodes, known, is_finite)
            result = (value.low >= least) & (value.high <= most)
            if slope:
                result = result & (np.atleast_2d(slope.low) >= 0).all(axis=0)
            return np.broadcast_to(result, low.shape[1])

        # Half of the coordinates lie at an end of their range, where limits are broken most often.
        shares = np.random.default_rng(0).uniform(-0.5, 1.5, (len(leaves), _POINTS)).clip(0, 1)
        points, halvings = between(low, high, shares), 0
        for _ in range(_ROUNDS):
            count = low.shape[1]
            passed = passes(np.hstack([low, points]), np.hstack([high, points]))
            if passed.all() or not passed[count:].all():
                return bool(passed.all())
            low, high = low[:, ~passed[:count]], high[:, ~passed[:count]]
            if low.shape[1] > _MOST_BOXES // 2:
                return False
            wanted = min(max(4 * low.shape[1], _LEAST_BOXES), _MOST_BOXES // 2 + 1)
            while low.shape[1] < wanted:
                is_cut = (np.arange(len(leaves)) == halvings % len(leaves))[:, None]
                middle, halvings = between(low, high, 0.5), halvings + 1
                low = np.hstack([low, np.where(is_cut, middle, low)])
                high = np.hstack([np.where(is_cut, middle, high), high])
            points = between(low, high, 0.5)[:, :: 1 + low.shape[1] // _POINTS]
        return False


def _for_leaves(given: Any, variables: Mapping[str, Leaf], parameter: str) -> dict[Leaf, Any]:
    """A parameter's value for each variable that its names or patterns select."""
    if not isinstance(given, Mapping):
        raise ParameterError(Argument(parameter), f" needs a mapping from inputs, not {given!r}")
    return {
        variables[name]: value
        for pattern, value in given.items()
        for name in matching([pattern], list(variables), f"use {Argument(parameter)} for")
    }


def _ends(given: Any, parameter: str) -> tuple[float, float]:
    is_pair = isinstance(given, list | tuple | np.ndarray) and len(given) == 2
    if is_pair and all(isinstance(end, Real | None) for end in given):
        low, high = -inf if given[0] is None else given[0], inf if given[1] is None else given[1]
        if low < high:
            return float(low), float(high)
    raise ParameterError(Argument(parameter), f" needs a lower end and a higher one, not {given!r}")
