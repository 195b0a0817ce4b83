"""What the sums of a search may be made of, and which of them are allowed."""

from collections.abc import Container, Sequence
from functools import lru_cache

import numpy as np

from dcsr.formulas.algebra import is_non_negative, simplified
from dcsr.formulas.reductions import KINDS, OBJECTS, PAIRS, Field, ObjectList, Reduction, within
from dcsr.formulas.safety import is_irc_safe
from dcsr.formulas.trees import (
    Call,
    Constant,
    Leaf,
    Node,
    Nodes,
    arguments_at,
    columns_of,
    evaluate,
    substituted,
)
from dcsr.objectives.powers import is_free_power, with_guarded_powers
from dcsr.tables import operators as ops
from dcsr.tables.arrays import Columns
from dcsr.tables.dimensions import DIMENSIONLESS
from dcsr.tables.lists import flat


class NonNegative(set[Leaf]):
    """The columns and named leaves that are never negative. Fields and sums follow from them."""

    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __contains__(self, leaf: object) -> bool:
        if isinstance(leaf, Reduction):
            return _has_non_negative_body(leaf, self)
        if isinstance(leaf, Field):
            if leaf.is_derived and leaf.quantity != "z":
                return leaf.quantity == "dr"
            (leaf,) = leaf.columns.values()
        return super().__contains__(leaf)


@lru_cache(maxsize=8192)
def _has_non_negative_body(reduction: Reduction, signs: NonNegative) -> bool:
    return is_non_negative(reduction.body, signs)


def _factors(nodes: Nodes) -> Nodes:
    """The first node of each factor of a product."""
    if nodes[0].token is not ops.MUL:
        return nodes[:1]
    return [node for part in arguments_at(nodes, 0) for node in _factors(part)]


class ListVocabulary:
    """`lists` have the fields that may be used. With `safe`, every sum must be IRC safe.

    `seeds` are the plainest sums, and `probe` has the `columns` of a few events to judge them on.
    """

    def __init__(
        self,
        lists: Sequence[ObjectList],
        probe: Columns,
        columns: Columns,
        operators: Sequence[ops.Operator],
        safe: bool,
    ) -> None:
        self.lists = {each.name: each for each in lists}
        self.operators, self.safe = operators, safe
        self.columns = [each.column(field) for each in lists for field in each.units]
        # A fitted exponent generalises a root, so a search with neither roots nor exp has none.
        self.has_powers = ops.SQRT in operators or ops.EXP in operators
        self.non_negative = NonNegative(
            each for each in self.columns if flat(columns[each.name]).min(initial=0) >= 0
        )
        self.seeds = self._seeds(probe)

    def fields(self, over: str, *indices: str) -> list[Field]:
        objects = self.lists[over]
        angles = (objects.column(each) for each in ("eta", "phi") if each in objects.units)
        has_angles = all(each.ret is DIMENSIONLESS for each in angles)
        return [
            objects.field(quantity, *indices)
            for quantity in objects.quantities(len(indices))
            if has_angles or quantity in (*objects.units, "z")
        ]

    def _seeds(self, probe: Columns) -> list[Reduction]:
        """Each list's length, and the reductions of one field, unless they never vary."""
        found = []
        for objects in self.lists.values():
            found.append(objects.reduction("sum", OBJECTS, [Constant(1.0)]))
            found += [
                objects.reduction(kind, OBJECTS, [field])
                for field in self.fields(objects.name, "i")
                for kind in KINDS
            ]
        if not (found := [each for each in found if self.allows(each)]):
            raise ValueError(
                "a safe sum weighs each object by its momentum, but no list has the field pt"
            )
        events = len(probe[self.columns[0].name])
        values = {each: evaluate([each], probe, events) for each in found}
        varying = [each for each in found if np.ptp(values[each]) > 1e-9 * abs(values[each]).max()]
        # A dimension needs a leaf, if only a constant one, for better sums to take its place.
        missing = {each.ret: each for each in reversed(found)}
        return varying + [
            it for it in missing.values() if all(it.ret is not v.ret for v in varying)
        ]

    def check(self, nodes: Nodes, what: str, forbidden: Container[str]) -> None:
        """Refuse a formula of the user's that reads a forbidden field, or is not safe enough."""
        for column in columns_of(nodes):
            if column.over and column.name in forbidden:
                raise ValueError(f"{what} reads {column.name!r}, which is forbidden")
        if self.safe and not is_irc_safe(nodes):
            raise ValueError(f"{what} has a sum that is not infrared and collinear safe")

    def simplified(self, reduction: Reduction) -> Reduction | None:
        """With a short body, in which every guard that the kernels assume is written."""
        nodes: Nodes = []
        for node in reduction.body:
            tidy: Node | None = self.simplified(node) if isinstance(node, Reduction) else node
            if tidy is None:
                return None
            nodes.append(tidy)
        if not (body := simplified(with_guarded_powers(nodes), self.non_negative)):
            return None
        inner = [it for it in body if isinstance(it, Reduction)]
        if (
            len(inner) == 1
            and reduction.kind == inner[0].kind == "sum"
            and inner[0] in _factors(body)
        ):
            # With the inner sum a plain factor, it is a sum over pairs, which is a node shorter.
            pairs = substituted(body, {inner[0]: inner[0].body})
            return self.simplified(self.lists[reduction.over].reduction("sum", PAIRS, pairs))
        return reduction.with_body(body)

    def allows(self, reduction: Reduction) -> bool:
        """Whether the search may make this sum."""
        calls = (node for node in within([reduction]) if isinstance(node, Call))
        return all(map(self.has, calls)) and (not self.safe or is_irc_safe([reduction]))

    def can_vary(self, leaf: Leaf, leaves: Container[Leaf]) -> bool:
        """Whether a leaf of the user's is a sum that the search can compute and change."""
        if not isinstance(leaf, Reduction) or leaf.over not in self.lists:
            return False
        operators = (node.token for node in within([leaf]) if isinstance(node, Call))
        has_kernels = all(each.kernel or each.definition is not None for each in operators)
        named = (it for it in within([leaf]) if isinstance(it, Leaf) and not it.over)
        return has_kernels and all(it in leaves for it in named)

    def has(self, node: Call) -> bool:
        """Whether an operator is among those of the search."""
        if is_free_power(node):
            return self.has_powers
        # The algebra writes these for what the search's own operators have made.
        is_written = node.name == "pow" or node.token in (ops.SQUARE, ops.ABS, ops.NEG)
        return is_written or node.token in self.operators
