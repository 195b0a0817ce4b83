"""Taking large offsets out of the inputs and the target, which float32 could not hold.

Times near 1.7e9 s are 128 s apart in float32, so the search would never see `t1 - t0`. Such
differences are therefore computed beforehand, in float64, and offered as further leaves. Likewise
the search fits only what a target adds to its offset. The result is written in the user's columns.
"""

from collections.abc import Container, Iterator, Mapping
from itertools import combinations, pairwise
from math import ceil, floor, log10

import numpy as np

from dcsr.formulas.trees import Constant, Leaf, Nodes, apply
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import Dimension

# A difference below this share of its terms keeps only four of float32's seven digits.
_CLOSE = 3e-3
# Only below this share is a target's offset split off, or an input replaced. A law such as
# m/sqrt(1 - v²/c²) is easier to find whole, as long as float32 can hold it.
BEYOND_FLOAT32 = 1e-4
# Among more close inputs than this, only neighbours are paired.
_MOST_PAIRED = 8


def differences(values: Mapping[Leaf, Floats], has_scales: bool) -> list[Nodes]:
    """The differences of close inputs, and each input that has an offset less a round number.

    That number has the input's unit, so only a pure number gets one unless the search `has_scales`.
    """
    found: list[tuple[Nodes, Floats]] = []
    for first, second in _neighbours(values):
        if are_close(values[first], values[second]):
            if np.median(values[first] - values[second]) < 0:
                first, second = second, first
            found.append((apply(ops.SUB, [first], [second]), values[first] - values[second]))
        elif has_offset(values[first]) and are_close(values[first], -values[second]):
            # Offsets of opposite sign cancel in the sum.
            found.append((apply(ops.ADD, [first], [second]), values[first] + values[second]))
    centred = [
        _less(nodes, _round_origin(each))
        for nodes, each in [*(([leaf], each) for leaf, each in values.items()), *found]
        if has_offset(each) and (has_scales or not nodes[0].ret.powers)
    ]
    return [*(nodes for nodes, _ in found), *centred]


def reference(
    values: Mapping[Leaf, Floats],
    target: Floats,
    dimension: Dimension,
    operators: Container[ops.Operator],
) -> Nodes | None:
    """A number, or a multiple of an input, that accounts for all but a tiny part of the target."""
    options: list[tuple[Nodes, Floats]] = []
    is_offset = has_offset(target)
    if is_offset and not dimension.powers:
        origin = _round_origin(target)
        options.append(([Constant(origin)], target - origin))
    for leaf, each in values.items():
        if leaf.ret is not dimension:
            continue
        # float32 finds a copy of an ordinary input by itself.
        if is_offset or (target != each).any():
            options.append(([leaf], target - each))
        if is_offset and ops.MUL in operators and _is_small(_spread(each), each, _CLOSE):
            factor = _round_factor(each, target)
            options.append((apply(ops.MUL, [Constant(factor)], [leaf]), target - factor * each))
    options = [each for each in options if _is_small(each[1], target, BEYOND_FLOAT32)]
    if not options or ops.ADD not in operators:
        return None
    # Of those that leave about the least variation, the first and shortest is taken.
    least = min(np.std(rest) for _, rest in options)
    return min((nodes for nodes, rest in options if np.std(rest) <= 1.1 * least), key=len)


def are_close(first: Floats, second: Floats) -> bool:
    """Whether two columns differ by a tiny share of their size, and not just by a constant."""
    gap = first - second
    return _is_small(gap, first, _CLOSE) and bool(np.ptp(gap) > 1e-15 * abs(first).max())


def has_offset(values: Floats, share: float = _CLOSE) -> bool:
    return bool(np.ptp(values) > 0) and _is_small(_spread(values), values, share)


def _spread(values: Floats) -> Floats:
    return values - np.median(values)


def _is_small(part: Floats, whole: Floats, share: float) -> bool:
    """In nearly all events, so that a few outliers decide nothing."""
    return bool(np.mean(abs(part) < share * abs(whole)) > 0.95)


def _neighbours(values: Mapping[Leaf, Floats]) -> Iterator[tuple[Leaf, Leaf]]:
    """The pairs of one dimension whose typical sizes agree. Testing all would take too long."""
    size = {leaf: float(np.median(abs(each))) for leaf, each in values.items()}
    runs: dict[Dimension, list[list[Leaf]]] = {}
    for leaf in sorted(size, key=size.__getitem__):
        own = runs.setdefault(leaf.ret, [])
        if not own or size[leaf] > (1 + _CLOSE) * size[own[-1][-1]]:
            own.append([])
        own[-1].append(leaf)
    for own in runs.values():
        for run in own:
            yield from combinations(run, 2) if len(run) <= _MOST_PAIRED else pairwise(run)


def _round_origin(values: Floats) -> float:
    """A number of few digits just below the values, so that they stay positive without it."""
    is_usual = abs(_spread(values)) < _CLOSE * abs(values)
    low, width = values[is_usual].min(), np.ptp(values[is_usual]) or np.ptp(values)
    digits = -ceil(log10(width))
    return round(floor(low * 10.0**digits) / 10.0**digits, digits)


def _round_factor(values: Floats, target: Floats) -> float:
    """The ratio to the target, with just enough digits that what is left has no offset itself."""
    ratio = np.median(target) / np.median(values)
    factors = [float(f"{ratio:.{digits}g}") for digits in range(1, 16)]
    for factor in factors:
        rest = target - factor * values
        if _is_small(rest, target, BEYOND_FLOAT32) and not has_offset(rest):
            return factor
    return factors[-1]


def _less(nodes: Nodes, number: float) -> Nodes:
    return apply(ops.SUB if number > 0 else ops.ADD, nodes, [Constant(abs(number), nodes[0].ret)])
