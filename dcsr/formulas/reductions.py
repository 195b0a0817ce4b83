"""Sums, means, minima and maxima over a list of objects, as the leaves of a tree.

To the tree around it, a `Reduction` is one column. Its own `body` is a tree too, whose leaves are
`Field`s of the objects, columns of the event, and inner reductions. These nodes never change, and
equal ones are one object, so they are made by `ObjectList` and not by their constructors.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from dcsr.formulas.printing import to_text
from dcsr.formulas.trees import PI, Constant, DimensionError, Leaf, Node, Nodes, apply, leaves_of
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension, UnitSystem
from dcsr.tables.syntax import quoted

KINDS = ("sum", "mean", "min", "max")
# The indices of a reduction over objects, over ordered pairs, and over the objects other than i.
OBJECTS, PAIRS, OTHERS = ("i",), ("i", "j"), ("j",)
# The index of a list's first object, which only the derivation of a field uses.
FIRST = "0"
# The stored fields that each derived one is computed from, by its name and number of indices.
DERIVED = {
    ("z", 1): ("pt",),
    ("deta", 1): ("pt", "eta"),
    ("dphi", 1): ("pt", "phi"),
    ("dr", 1): ("pt", "eta", "phi"),
    ("deta", 2): ("eta",),
    ("dphi", 2): ("phi",),
    ("dr", 2): ("eta", "phi"),
}
_DELTA_PHI = ops.BUILT_IN["deltaphi"]

Indices = tuple[str, ...]
Interned = TypeVar("Interned", bound=Leaf)

_nodes: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_nodes_lock = Lock()


def _interned(kind: type[Interned], *parts: Any) -> Interned:
    key = (kind, *(tuple(map(_identity, it)) if isinstance(it, list) else it for it in parts))
    if (known := _nodes.get(key)) is None:
        new = kind(*parts)
        new.__dict__["_parts"] = parts
        with _nodes_lock:
            known = _nodes.setdefault(key, new)
    return known


def _identity(node: Node) -> Any:
    return (node.value, node.ret, node.token, node is PI) if isinstance(node, Constant) else node


class _ByValue(Leaf):
    over: str
    _parts: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return _interned, (type(self), *self._parts)


class ListColumn(_ByValue):
    """The jagged column that stores one `quantity` of each object in the list `over`."""

    def __init__(
        self, over: str, quantity: str, dimension: Dimension, unit: str | None, factor: float
    ) -> None:
        super().__init__(f"{over}_{quantity}", dimension, unit, factor)
        self.over, self.quantity = over, quantity


class Field(_ByValue):
    """A `quantity` of one object or of two. `columns` has the stored ones that it needs."""

    def __init__(self, quantity: str, indices: Indices, columns: list[ListColumn]) -> None:
        self.quantity, self.indices, self.over = quantity, indices, columns[0].over
        self.columns = {column.quantity: column for column in columns}
        self.is_derived = quantity not in self.columns
        dimension = DIMENSIONLESS if self.is_derived else columns[0].ret
        super().__init__(f"{quoted(quantity)}[{','.join(indices)}]", dimension)

    @property
    def text(self) -> str:
        return str(self.name)

    @property
    def sources(self) -> Nodes:
        return list(self.columns.values())

    def derivation(self) -> Nodes:
        """A derived field of the object i, or of the pair i, j, as a body of simpler fields.

        The axis lies at the p_T-weighted mean η, and along the summed transverse momentum. Angles
        are first taken from one of the objects, so that a lone object lies exactly on the axis.
        """
        is_pair = len(self.indices) == 2

        def field(quantity: str, *indices: str) -> Nodes:
            needed = DERIVED.get((quantity, len(indices)), (quantity,))
            return [_interned(Field, quantity, indices, [self.columns[it] for it in needed])]

        def total(body: Nodes) -> Nodes:
            return [_interned(Reduction, "sum", self.columns["pt"], OBJECTS, body)]

        def named(name: str, definition: Nodes) -> Nodes:
            return [Leaf(f"{self.over}_{name}", definition[0].ret, definition=definition)]

        if self.quantity == "z":
            return apply(ops.DIV, field("pt", "i"), total(field("pt", "i")))
        if self.quantity == "dr":
            parts = (field(it, *(PAIRS if is_pair else OBJECTS)) for it in ("deta", "dphi"))
            return apply(ops.SQRT, apply(ops.ADD, *(apply(ops.SQUARE, it) for it in parts)))
        angle, minus = ("eta", ops.SUB) if self.quantity == "deta" else ("phi", _DELTA_PHI)
        if is_pair:
            return apply(minus, field(angle, "i"), field(angle, "j"))
        offset = apply(ops.SUB, field(angle, "i"), field(angle, FIRST))
        if angle == "eta":
            axis = total(apply(ops.MUL, field("z", "i"), offset))
        else:
            parts = (apply(ops.MUL, field("pt", "i"), apply(f, offset)) for f in (ops.SIN, ops.COS))
            axis = apply(ops.BUILT_IN["atan2"], *map(total, parts))
        return apply(minus, offset, named(f"axis_{angle}", axis))


class Reduction(_ByValue):
    """The sum, mean, min or max (its `kind`) of `body`, as `indices` run over the list `over`.

    `counted` is a column of that list which the reduction reads, and so gives the lists' lengths.
    """

    unit, factor, definition, value, conv_fct = None, 1.0, None, 0.0, str

    def __init__(self, kind: str, counted: ListColumn, indices: Indices, body: Nodes) -> None:
        self.kind, self.over, self.indices, self.body = kind, counted.over, indices, body
        self.ret, self.token = body[0].ret, self
        self.size = 1 + size_of(body)
        self._any_column = counted

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        clause = f"for {', '.join(self.indices)} in {quoted(self.over)}"
        return f"{self.kind}({to_text(self.body)} {clause})"

    @property
    def text(self) -> str:
        return self.name

    @cached_property
    def counted(self) -> ListColumn:
        fields = (node for node in within(self.body) if isinstance(node, Field))
        return next((it for field in fields for it in field.columns.values()), self._any_column)

    @property
    def sources(self) -> Nodes:
        return [*self.body, self.counted]

    @cached_property
    def is_over_pairs(self) -> bool:
        """Whether its cost grows with the square of a list's length."""
        return self.indices != OBJECTS or any(isinstance(node, Reduction) for node in self.body)

    def with_body(self, body: Nodes, kind: str | None = None) -> "Reduction":
        """The same reduction of another body. That is not checked, as `ObjectList.reduction` is."""
        return _interned(Reduction, kind or self.kind, self._any_column, self.indices, list(body))

    def rewritten(self, change: Callable[[Nodes], Nodes]) -> "Reduction":
        return self.with_body(change(self.body))


class ObjectList:
    """A list of objects, such as a jet's particles, which makes the nodes that refer to it.

    `units` has the unit of each stored field, such as `{"pt": "GeV", "eta": ""}`.
    """

    def __init__(self, name: str, units: Mapping[str, str | None], system: UnitSystem) -> None:
        self.name, self.units, self._system = name, dict(units), system

    def column(self, quantity: str) -> ListColumn:
        unit = self.units[quantity]
        try:
            dimension, factor = self._system.resolve(unit)
        except ValueError as error:
            raise ValueError(f"column '{self.name}_{quantity}': {error}") from None
        return _interned(ListColumn, self.name, quantity, dimension, unit, factor)

    def quantities(self, n_indices: int = 1) -> list[str]:
        """The stored and derived fields of one object, or of a pair."""
        derived = [
            quantity
            for (quantity, count), needed in DERIVED.items()
            if count == n_indices and all(each in self.units for each in needed)
        ]
        return list(dict.fromkeys([*self.units, *derived])) if n_indices == 1 else derived

    def field(self, quantity: str, *indices: str) -> Field:
        """A stored field if there is one of that name, and otherwise a derived one."""
        if len(indices) == 1 and quantity in self.units:
            return _interned(Field, quantity, indices, [self.column(quantity)])
        if (needed := DERIVED.get((quantity, len(indices)))) is None:
            known = self.quantities(len(indices))
            close = get_close_matches(quantity, known, 1)
            advice = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(known)}"
            owner = "an object" if len(indices) == 1 else "a pair"
            raise ValueError(
                f"{owner} of the list {self.name!r} has no field {quantity!r}"
                + (f"; {advice}" if known else "")
            )
        if missing := [f"{self.name}_{each}" for each in needed if each not in self.units]:
            raise ValueError(
                f"{quantity}[{','.join(indices)}] needs the column {missing[0]!r}, "
                "which has no unit or is no input"
            )
        columns = [self.column(each) for each in needed]
        for column in columns:
            if column.quantity != "pt" and column.ret is not DIMENSIONLESS:
                raise DimensionError(f"{quantity} needs {column.name!r} as an angle or a number")
        return _interned(Field, quantity, indices, columns)

    def reduction(self, kind: str, indices: Indices, body: Nodes) -> Reduction:
        """A reduction over `OBJECTS`, over `PAIRS` or, within one over objects, over `OTHERS`."""
        if kind not in KINDS or indices not in (OBJECTS, PAIRS, OTHERS):
            raise ValueError(f"there is no {kind!r} over the indices {indices}")
        for node in body:
            if isinstance(node, Reduction) and (indices, node.indices) != (OBJECTS, OTHERS):
                raise ValueError(f"{node.name} cannot stand in a {kind} over {', '.join(indices)}")
            if isinstance(node, Field) and indices == OBJECTS and node.indices != OBJECTS:
                raise ValueError(f"{node.name} cannot stand in a {kind} over i alone")
            if isinstance(node, Field | Reduction) and node.over != self.name:
                raise ValueError(f"{node.name} does not belong to the list {self.name!r}")
        counted = self.column("pt" if "pt" in self.units else min(self.units))
        return _interned(Reduction, kind, counted, indices, list(body))


def size_of(nodes: Iterable[Node]) -> int:
    """The number of nodes, in which a reduction counts as one more than its body."""
    return sum(node.size if isinstance(node, Reduction) else 1 for node in nodes)


def within(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes in prefix order, with each reduction followed by those of its body."""
    for node in nodes:
        yield node
        if isinstance(node, Reduction):
            yield from within(node.body)


def reductions_of(nodes: Iterable[Node]) -> list[Reduction]:
    """The outer reductions that the nodes depend on, each after any that its body names."""
    found = leaves_of(nodes)
    return [leaf for leaf in found if isinstance(leaf, Reduction) and leaf.indices != OTHERS]
