"""A few events on which sums and trees are tried before they are scored.

They show a sum's typical size, and whether a tree is defined for an empty list and a lone object.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from dcsr.formulas.reductions import Reduction
from dcsr.formulas.trees import (
    Call,
    Constant,
    Leaf,
    Node,
    Nodes,
    Shorthand,
    apply,
    branch_at,
    grafted,
    on_leaves,
    unrolled,
)
from dcsr.objectives.sum_columns import sums_in
from dcsr.search.lists.sums import Sums
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.dimensions import Dimension

# The number that is added to what may vanish starts at this share of its typical size.
_GUARD_SHARE = 0.1
_MOST_GUARDS = 3
_REMEMBERED = 4096


class Probe:
    """`columns` are the other leaves on the `events`, in the search's units."""

    def __init__(
        self,
        sums: Sums,
        events: Indices,
        columns: Mapping[Leaf, Floats],
        scale: Callable[[Dimension], float],
    ) -> None:
        self._sums, self.scale, self._events = sums.with_short_lists(events), scale, len(events)
        self._length = len(self._sums.rows)
        self._scaled = lru_cache(_REMEMBERED)(lambda it: self._sums.get([it])[0] / scale(it.ret))
        places = np.arange(self._length) * (np.arange(self._length) < len(events))
        self._columns = {leaf: values[places] for leaf, values in columns.items()}

    def plain_and_nudged(self, sums: Sequence[Reduction], nudge: float) -> dict[Leaf, Floats]:
        """Each sum on the real events, and then again with random relative errors."""
        errors = np.random.default_rng(1).normal(1, nudge, (len(sums), self._events))
        found = zip(self._with_cuts(sums).items(), errors, strict=True)
        return {
            leaf: np.append(values[: self._events], values[: self._events] * error)
            for (leaf, values), error in found
        }

    def useful(self, sums: Sequence[Reduction]) -> list[Reduction]:
        """Those that are finite for any list, and are not the same in all events."""
        return [
            leaf
            for leaf, values in zip(sums, self._sums.get(sums), strict=True)
            if abs(values).max() < 1e30
            and np.ptp(real := values[: self._events]) > 1e-4 * abs(real).max()
        ]

    def typical(self, nodes: Nodes) -> float:
        """The median size of a tree of the search, where it is not 0."""
        return typical_size(on_leaves(nodes, self._leaves(nodes), self._length)[: self._events])

    def typical_sum(self, reduction: Reduction) -> float:
        """In working units, as the numbers within a body are."""
        return typical_size(self._sums.get([reduction])[0][: self._events])

    def is_defined(self, nodes: Nodes) -> bool:
        """Whether a tree is finite for an empty list and for a lone object."""
        return self._failure(unrolled(nodes)) is None

    def guarded(self, nodes: Nodes, allows_constant: Callable[[Dimension], bool]) -> Nodes | None:
        """With a small number added to each divisor, or other argument, that must not vanish."""
        if any(isinstance(node.token, Shorthand) for node in nodes):
            return nodes if self.is_defined(nodes) else None
        for _ in range(_MOST_GUARDS + 1):
            if (site := self._failure(nodes)) is None:
                return nodes
            if not isinstance(nodes[site], Call):
                return None
            site += 1 + (len(branch_at(nodes, site + 1)) if nodes[site].arity == 2 else 0)
            branch = branch_at(nodes, site)
            if not allows_constant(branch[0].ret):
                return None
            guard = Constant(_GUARD_SHARE * self.typical(branch), branch[0].ret)
            nodes = grafted(nodes, site, apply(ops.ADD, [guard], branch))
        return None

    def _failure(self, nodes: Nodes) -> int | None:
        """The place of the first node, in the order of computation, that a short list spoils."""
        if not any(map(_can_fail, nodes)):
            return None
        leaves, stack = self._leaves(nodes), []
        with np.errstate(all="ignore"):
            for site in reversed(range(len(nodes))):
                node = nodes[site]
                if not isinstance(node, Call):
                    stack.append(leaves[node] if isinstance(node, Leaf) else np.float64(node.value))
                    continue
                arguments = [stack.pop() for _ in range(node.arity)]
                has_guard = node.token is ops.LOG or node.value % 1
                stack.append(
                    node.token.function(*(map(abs, arguments) if has_guard else arguments))
                )
                if _can_fail(node) and not np.isfinite(stack[-1]).all():
                    return site
        return None if np.isfinite(stack[0]).all() else 0

    def _leaves(self, nodes: Nodes) -> dict[Leaf, Floats]:
        nodes = unrolled(nodes)
        own = {it: self._columns[it] for it in nodes if isinstance(it, Leaf) and not it.over}
        return own | self._with_cuts(sums_in(nodes))

    def _with_cuts(self, sums: Sequence[Reduction]) -> dict[Leaf, Floats]:
        return {leaf: self._scaled(leaf) for leaf in sums}


def _can_fail(node: Node) -> bool:
    """Whether an operator has a pole. Nothing is known of a user's."""
    if not isinstance(node, Call):
        return False
    return node.token in (ops.LOG, ops.DIV) or node.value < 0 or node.token.definition is not None


def typical_size(values: Floats) -> float:
    sizes = np.sort(abs(values[np.isfinite(values) & (values != 0)]))
    return float(sizes[len(sizes) // 2]) if len(sizes) else 1.0
