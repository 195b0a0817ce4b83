"""The sum, minimum or maximum of a branch over all exchanges of some objects, as one operator.

`min(max(m_l1b1, m_l2b2) for b1 <-> b2)` is the lesser of the branch as it stands and of the branch
with the columns of `b1` and `b2` exchanged. Whatever computes values first unrolls the operator
into those terms, so only the parser and the printers need to know it.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from math import factorial, prod
from operator import mul
from typing import Any

from dcsr.formulas.categories import TextColumn
from dcsr.formulas.latex import upright
from dcsr.formulas.trees import (
    FIXED,
    Constant,
    Leaf,
    Nodes,
    Shorthand,
    apply,
    columns_of,
    fold,
    unrolled,
)
from dcsr.tables import operators as ops
from dcsr.tables.syntax import quoted

KINDS = {"sum": ops.ADD, "max": ops.MAX, "min": ops.MIN}
# Five objects have this many orders, and each costs one evaluation of the branch.
MAX_ORDERS = 120
MAX_UNROLLED_NODES = 500_000
# An object's name as a whole part of a column's name.
_PART = r"(?<![^_.])({})(?![^_.])"

Pair = tuple[str, str]
Groups = tuple[tuple[str, ...], ...]


class Image(Leaf):
    """A definition with the columns of two objects exchanged. No text refers to it."""


class Objects:
    """What each leaf becomes when two objects trade places.

    The columns of an object `b1` are its `components`, and those that have `b1` as a part of their
    name, such as `b1_pt`, `b1.PT` and `dr_l1_b1`. `columns` is None if any name may be a column.
    """

    def __init__(
        self,
        leaf: Callable[[str], Leaf],
        columns: Container[str] | None,
        definitions: Container[str],
        components: Mapping[str, Sequence[str]],
    ) -> None:
        for name, parts in components.items():
            if isinstance(parts, str) or not all(isinstance(each, str) for each in parts):
                raise ValueError(f"vector {name!r} needs the columns (x, y) or (px, py, pz, E)")
        self._leaf, self._columns, self._definitions = leaf, columns, definitions
        self.components = components
        self.images: dict[tuple[Leaf, Pair], Nodes] = {}
        self._defined: dict[tuple[Any, ...], Leaf] = {}
        self._names: set[str] = set()
        self._exchanges: dict[tuple[str, Groups], Exchange] = {}

    def exchange(self, kind: str, groups: Groups) -> "Exchange":
        """The operator that takes the sum, min or max over every order of each group."""
        if (kind, groups) not in self._exchanges:
            check_groups(groups)
            self._exchanges[kind, groups] = _exchange(kind, groups, self)
        return self._exchanges[kind, groups]

    def partner(self, column: str, pair: Pair) -> str:
        """The column that takes the place of this one, which may be itself."""
        own, other = (self.components.get(name, ()) for name in pair)
        if column in (*own, *other):
            if len(own) != len(other):
                raise ValueError(f"the vectors {' and '.join(pair)} need alike components to swap")
            return dict(zip((*own, *other), (*other, *own), strict=True))[column]
        partner = _renamed(column, pair, _PART)
        is_own = any(re.match(rf"{re.escape(name)}(?![^_.])", column) for name in pair)
        has_both = {*pair} <= {*re.split(r"[_.]", column)}
        if self._columns is None:
            return column if has_both else partner
        # `dr_l1_l2` has no partner `dr_l2_l1`, and stays. An object's own column must have one.
        return partner if is_own or partner in self._columns else column

    def swapped(self, nodes: Nodes, pair: Pair) -> Nodes:
        """A tree that holds no exchange, with the two objects in each other's place."""
        result: Nodes = []
        for node in nodes:
            result += self.image(node, pair) if isinstance(node, Leaf) else [node]
        return result

    def image(self, leaf: Leaf, pair: Pair) -> Nodes:
        if leaf.over:
            self.refuse_own_list(leaf.over, pair)
            return [leaf.rewritten(partial(self.swapped, pair=pair))]
        if (known := self.images.get((leaf, pair))) is None:
            known = self.images[leaf, pair] = [self._image(leaf, pair)]
        return known

    def _image(self, leaf: Leaf, pair: Pair) -> Leaf:
        if leaf.definition:
            own = unrolled(leaf.definition)
            if (nodes := self.swapped(own, pair)) == own:
                return leaf
            if tuple(nodes) not in self._defined:
                name = self._free_name(_renamed(leaf.name, pair, "({})"))
                self._defined[tuple(nodes)] = Image(name, leaf.ret, definition=nodes)
            return self._defined[tuple(nodes)]
        if (partner := self.partner(leaf.name, pair)) == leaf.name:
            return leaf
        if isinstance(leaf, TextColumn):
            raise ValueError(f"{leaf.name!r} holds text, and only columns of numbers can swap")
        is_known = self._columns is None or partner in self._columns
        if not is_known or self._leaf(partner).ret is not leaf.ret:
            raise ValueError(f"{leaf.name!r} has no partner {partner!r} in its unit to swap with")
        return self._leaf(partner)

    def note_definition(self, leaf: Leaf) -> None:
        """An image with this definition is then this leaf, and is not computed a second time."""
        self._defined.setdefault(tuple(leaf.sources), leaf)

    def refuse_own_list(self, name: str, pair: Pair) -> None:
        if _renamed(name, pair, _PART) != name:
            raise ValueError(f"the list {name!r} cannot swap; only columns can")

    def _free_name(self, name: str) -> str:
        while name in self._names or name in self._definitions or name in (self._columns or ()):
            name += "_"
        self._names.add(name)
        return name

    def require_used(self, body: Nodes, groups: Groups) -> None:
        """Refuse an exchange that would do nothing, since an object is then probably misspelt."""
        columns = [leaf for leaf in columns_of(body) if not leaf.over]
        for group in groups:
            if all(self.image(it, pair) == [it] for it in columns for pair in pairwise(group)):
                raise ValueError(
                    f"no column of the branch has a partner under {clause_of((group,))}; "
                    f"columns such as '{group[0]}_pt' and '{group[1]}_pt' swap, as do the "
                    "components of vectors"
                )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Exchange(Shorthand):
    """Its `kind` is taken over all `orders` of the objects, each of the `groups` on its own."""

    kind: str
    groups: Groups
    orders: int
    objects: Objects

    def terms(self, body: Nodes) -> Counter[tuple[Any, ...]]:
        """The different forms that the orders give a branch, each with the number that give it."""
        terms = Counter([tuple(body)])
        for group in self.groups:
            # Each further object is moved, by swaps of neighbours, to every place before it.
            for end in range(2, len(group) + 1):
                for term, count in list(terms.items()):
                    for pair in reversed(list(pairwise(group[:end]))):
                        term = tuple(self.objects.swapped(list(term), pair))
                        terms[term] += count
        return terms

    def unrolled(self, body: Nodes) -> Nodes:
        terms = [
            apply(ops.MUL, [Constant(float(count), token=FIXED)], list(term))
            if self.kind == "sum" and count > 1
            else list(term)
            for term, count in self.terms(body).items()
        ]
        return reduce(partial(apply, KINDS[self.kind]), terms)

    def text(self, body: str) -> str:
        return f"{self.kind}({body} for {clause_of(self.groups)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _exchange, (self.kind, self.groups, self.objects)


def _exchange(kind: str, groups: Groups, objects: Objects) -> Exchange:
    orders = prod(factorial(len(group)) for group in groups)
    below = r",\,".join(r" \leftrightarrow ".join(map(upright, group)) for group in groups)
    head = f"\\{kind}_{{{below}}}".replace("{", "{{").replace("}", "}}")
    return Exchange(
        f"{kind} for {clause_of(groups)}",
        ops.UnitRule("any", (1,)),
        # This is its value on a constant, which is all that the algebra asks for.
        partial(mul, orders if kind == "sum" else 1),
        python="{0}",
        cpp="{0}",
        latex=head + r"\left({0}\right)",
        non_negative_if="all",
        kind=kind,
        groups=groups,
        orders=orders,
        objects=objects,
    )


def clause_of(groups: Groups) -> str:
    return ", ".join(" <-> ".join(map(quoted, group)) for group in groups)


def check_groups(groups: Groups) -> None:
    names = Counter(name for group in groups for name in group)
    if twice := [name for name, count in names.items() if count > 1]:
        raise ValueError(
            f"the object {twice[0]!r} is exchanged twice; put all that may take its place in one "
            "group, such as j1, j2 and j3"
        )
    if len(names) > MAX_ORDERS or prod(factorial(len(group)) for group in groups) > MAX_ORDERS:
        raise ValueError(
            f"the objects {', '.join(list(names)[:12])} have more than {MAX_ORDERS} orders, which "
            "is the limit; for more objects, use a sum over a list"
        )


def check_size(nodes: Nodes) -> None:
    if unrolled_size(nodes, {}) > MAX_UNROLLED_NODES:
        raise ValueError(
            f"the formula has more than {MAX_UNROLLED_NODES:,} nodes with its exchanges written out"
        )


def unrolled_size(nodes: Nodes, known: dict[Leaf, int] | None = None) -> int:
    """At most how many nodes a tree has when unrolled; with `known`, its definitions count too."""

    def terminal(node: Leaf | Constant) -> int:
        if known is None or not isinstance(node, Leaf) or not node.definition:
            return 1
        if node not in known:
            known[node] = unrolled_size(node.definition, known)
        return known[node]

    def combine(operator: ops.Operator, *sizes: int) -> int:
        return (1 + sum(sizes)) * (operator.orders if isinstance(operator, Exchange) else 1)

    return fold(nodes, terminal, combine)


def _renamed(name: str, pair: Pair, pattern: str) -> str:
    """The name with the two objects' names exchanged, wherever the pattern finds one."""
    either = "|".join(map(re.escape, sorted(pair, key=len, reverse=True)))
    return re.sub(pattern.format(either), lambda match: pair[match[1] == pair[0]], name)
