"""DEAP trees whose every node knows its dimension. Nodes never change, so trees share them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from math import inf, isnan, pi
from threading import Lock
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from deap import base, gp

from dcsr.tables.arrays import Columns, Floats
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.operators import Operator
from dcsr.tables.syntax import quoted

Result = TypeVar("Result")

# A node's `token` is what it is, whatever its value: an operator, a leaf, or one of these.
FITTED, FIXED, HOLE = "fitted", "fixed", "hole"


class DimensionError(ValueError):
    """An operator was given dimensions that its unit rule forbids."""


class Shorthand(Operator):
    """An operator that stands for a larger tree; see `dcsr.formulas.exchanges`."""

    def unrolled(self, body: "Nodes") -> "Nodes":
        """That tree, given an argument that holds no shorthand. The argument itself comes first."""
        raise NotImplementedError

    def text(self, body: str) -> str:
        raise NotImplementedError


class _ByIdentity:
    __slots__ = ()
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class Call(_ByIdentity, gp.Primitive):
    """An operator, typed as in DEAP: it takes the dimensions `args` and gives `ret`."""

    __slots__ = ("__weakref__", "token", "value")

    def __init__(self, operator: Operator, arguments: tuple[Dimension, ...]) -> None:
        dimension = operator.rule.result(arguments)
        if dimension is None:
            need = "pure numbers" if operator.rule.takes == "dimensionless" else "one dimension"
            given = " and ".join(map(str, arguments))
            raise DimensionError(f"{operator.name} needs {need}, not {given}")
        gp.Primitive.__init__(self, operator.name, arguments, dimension)
        self.token = operator
        self.value = float(operator.exponent or 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return call, (self.token, *self.args)


class Leaf(_ByIdentity, gp.Terminal):
    """A column, in `unit` and taken to working units by `factor`, or a named `definition`."""

    arity = 0
    # The list of objects that it belongs to or runs over; see `dcsr.formulas.reductions`.
    over: str | None = None
    # Whether its `text` says all, so that its definition is never shown or written out.
    is_inline = False

    def __init__(
        self,
        name: str,
        dimension: Dimension,
        unit: str | None = None,
        factor: float = 1.0,
        definition: "Nodes | None" = None,
    ) -> None:
        gp.Terminal.__init__(self, 0.0, True, dimension)
        self.name, self.unit, self.factor, self.definition = name, unit, factor, definition
        self.token = self

    def format(self) -> str:
        return str(self.name)

    @property
    def text(self) -> str:
        """How it is written in a formula."""
        return quoted(self.name)

    @property
    def sources(self) -> "Nodes":
        """The nodes that it is computed from. A column has none."""
        return self.definition or []

    def rewritten(self, change: Callable[["Nodes"], "Nodes"]) -> "Leaf":
        """The leaf after a change to the tree that is written inside it, if there is one."""
        return self


class Constant(gp.Terminal):
    """A number in working units. The scorer adjusts it if its token is `FITTED`."""

    arity = 0
    name = "constant"
    conv_fct = repr

    def __init__(self, value: float, dimension: Dimension = DIMENSIONLESS, token: str = FITTED):
        self.value, self.ret, self.token = value, dimension, token

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Constant) and (self.value, self.ret) == (other.value, other.ret)

    def __hash__(self) -> int:
        return hash(self.value)

    def __reduce__(self) -> tuple[Any, ...]:
        return restored_constant, (self.value, self.ret, self.token)


def restored_constant(value: float, dimension: Dimension, token: str) -> Constant:
    """A stored constant, with the one copy of its token, since tokens are compared by identity."""
    return Constant(value, dimension, {each: each for each in (FITTED, FIXED, HOLE)}[token])


# The printers know this node by its identity, and write it as π and not in digits.
PI = Constant(pi)

Node = Call | Leaf | Constant
Nodes = list[Node]


class Loss(base.Fitness):
    """A fitness to minimise, in which NaN is the worst value; DEAP would rank it best."""

    weights = (-1.0,)

    def _store(self, values: Sequence[float]) -> None:
        self.setValues(tuple(inf if isnan(value) else value for value in values))

    values = property(base.Fitness.getValues, _store, base.Fitness.delValues)


class Tree(gp.PrimitiveTree):
    """An individual: nodes in prefix order, with the loss that the scorer last gave it."""

    loss = inf
    # DEAP's own only calls this, and a search makes thousands of trees a second.
    __init__ = list.__init__

    @cached_property
    def fitness(self) -> Loss:
        return Loss()


_calls: WeakValueDictionary[tuple[Any, ...], Call] = WeakValueDictionary()
_calls_lock = Lock()


@lru_cache(maxsize=1 << 14)
def call(operator: Operator, *arguments: Dimension) -> Call:
    """Equal calls are one object, whatever the cache has dropped and whichever thread asks."""
    with _calls_lock:
        return _calls.setdefault((operator, *arguments), Call(operator, arguments))


def apply(operator: Operator, *branches: Nodes) -> Nodes:
    """The operator on whole branches; raises `DimensionError` if its rule forbids them."""
    nodes: Nodes = [call(operator, *(branch[0].ret for branch in branches))]
    for branch in branches:
        nodes += branch
    return nodes


def branch_end(nodes: Nodes, start: int) -> int:
    open_slots = 1
    while open_slots:
        open_slots += nodes[start].arity - 1
        start += 1
    return start


def branch_at(nodes: Nodes, start: int) -> Nodes:
    return nodes[start : branch_end(nodes, start)]


def arguments_at(nodes: Nodes, start: int) -> Iterator[Nodes]:
    position = start + 1
    for _ in range(nodes[start].arity):
        branch = branch_at(nodes, position)
        position += len(branch)
        yield branch


def grafted(nodes: Nodes, start: int, branch: Nodes) -> Nodes:
    return nodes[:start] + branch + nodes[branch_end(nodes, start) :]


def fold(
    nodes: Nodes,
    terminal: Callable[[Leaf | Constant], Result],
    combine: Callable[..., Result],
) -> Result:
    """Work up from the leaves, without recursion; `combine` takes an operator and its arguments."""
    stack: list[Result] = []
    for node in reversed(nodes):
        if isinstance(node, Call):
            stack.append(combine(node.token, *[stack.pop() for _ in range(node.arity)]))
        else:
            stack.append(terminal(node))
    return stack[0]


def substituted(nodes: Nodes, replacements: dict[Leaf, Nodes]) -> Nodes:
    result: Nodes = []
    for node in nodes:
        result += replacements.get(node, [node]) if isinstance(node, Leaf) else [node]
    return result


def unrolled(nodes: Nodes) -> Nodes:
    """The same tree with each `Shorthand` replaced by what it stands for."""
    found = [(site, it.token) for site, it in enumerate(nodes) if isinstance(it.token, Shorthand)]
    for site, shorthand in reversed(found):
        nodes = grafted(nodes, site, shorthand.unrolled(branch_at(nodes, site + 1)))
    return nodes


def expanded(nodes: Nodes, is_body: bool = False) -> Nodes:
    """The same formula with every definition written out.

    Within a sum, the name of another sum stays: written there, it would leave out the object i.
    """

    def written_out(leaf: Leaf) -> Nodes:
        if leaf.is_inline:
            return [leaf]
        if leaf.definition and not (is_body and any(it.over for it in leaves_of([leaf]))):
            return expanded(leaf.definition)
        return [leaf.rewritten(lambda inner: expanded(inner, is_body or bool(leaf.over)))]

    nodes = unrolled(nodes)
    named = {node for node in nodes if isinstance(node, Leaf)}
    return substituted(nodes, {leaf: written_out(leaf) for leaf in named})


def leaves_of(nodes: Iterable[Node]) -> list[Leaf]:
    """Every leaf that the nodes depend on, each after the ones that define it."""
    found: dict[Leaf, None] = {}

    def visit(branch: Iterable[Node]) -> None:
        for node in unrolled(list(branch)):
            if isinstance(node, Leaf) and node not in found:
                visit(node.sources)
                found[node] = None

    visit(nodes)
    return list(found)


def columns_of(nodes: Iterable[Node]) -> list[Leaf]:
    """The columns that the nodes read, lists among them."""
    return [leaf for leaf in leaves_of(nodes) if not leaf.sources]


def on_leaves(nodes: Nodes, known: Mapping[Leaf, Floats], length: int) -> Floats:
    """A tree's values in float64, from those of its leaves."""
    with np.errstate(all="ignore"):
        values = fold(
            unrolled(nodes),
            lambda node: known[node] if isinstance(node, Leaf) else node.value,
            lambda operator, *arguments: operator.function(*arguments),
        )
    return np.full(length, values, dtype=np.float64)


def evaluate(nodes: Nodes, columns: Columns, length: int) -> Floats:
    """Values in working units, from columns in their leaves' units."""
    known: dict[Leaf, Floats] = {}

    def value(branch: Nodes) -> Floats:
        branch = unrolled(branch)
        if sums := [it for it in branch if isinstance(it, Leaf) and it.over and it not in known]:
            # Imported here, so that only formulas over lists wait for numba.
            from dcsr.formulas.summation import Summation

            named = {leaf.name: values for leaf, values in known.items() if leaf.definition}
            summation = Summation({**columns, **named}, exact=True)
            known.update(zip(sums, summation.values(sums), strict=True))
        return on_leaves(branch, known, length)

    for leaf in leaves_of(nodes):
        if leaf.definition:
            known[leaf] = value(leaf.definition)
        elif not leaf.over:
            column = columns[leaf.name]
            known[leaf] = column if leaf.factor == 1 else column * leaf.factor
    return value(nodes)
