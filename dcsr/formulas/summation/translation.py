"""From a reduction's tree to values in a `Graph`, with their derivatives if they are wanted."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from dcsr.formulas.reductions import Field, Reduction, within
from dcsr.formulas.summation.graph import DIV, MUL, NEG, SUB, Graph, Value
from dcsr.formulas.trees import FITTED, Call, Constant, Leaf, Node
from dcsr.kernels.lists import instructions as op
from dcsr.kernels.lists.instructions import CODES, NONE, OBJECT, PAIR
from dcsr.tables.dimensions import DIMENSIONLESS
from dcsr.tables.operators import Operator

# A value, and its derivative by each parameter that it depends on.
Dual = tuple[Value, dict[int, Value]]

_PRODUCT_OR_ZERO, _EQUAL = CODES["product_or_zero"], CODES["equal"]


def is_parameter(node: Node) -> bool:
    """Whether a fit may change this node's number: a fitted constant, or a pure number's power."""
    if isinstance(node, Call):
        return node.token.exponent is not None and node.args[0] is DIMENSIONLESS
    return node.token is FITTED


def parameters_of(reduction: Reduction) -> list[float]:
    """The numbers that a fit may change, in prefix order with inner bodies in place."""
    return [node.value for node in within(reduction.body) if is_parameter(node)]


def to_axis(graph: Graph, field: Field, load: Callable[[Leaf], Value]) -> Value:
    """An object's `z`, or its `deta`, `dphi` or `dr` to the axis of its list.

    Angles are first taken from the first object, so that a lone one lies exactly on the axis.
    """

    def total(term: Value) -> Value:
        return graph.reduced("sum", ("i",), term)

    def from_first(quantity: str) -> Value:
        angle = load(field.columns[quantity])
        return graph.apply(SUB, angle, graph.add(op.REPEATED, OBJECT, angle))

    pt = load(field.columns["pt"])
    z = graph.apply(DIV, pt, total(pt))
    parts = {"z": z}
    if "eta" in field.columns:
        eta = from_first("eta")
        parts["deta"] = graph.apply(SUB, eta, total(graph.apply(MUL, z, eta)))
    if "phi" in field.columns:
        phi = from_first("phi")
        y, x = (
            total(graph.apply(MUL, pt, graph.apply(CODES[f], phi)))
            for f in ("axis_sin", "axis_cos")
        )
        parts["dphi"] = graph.apply(CODES["deltaphi"], phi, graph.apply(CODES["axis_atan2"], y, x))
    if field.quantity != "dr":
        return parts[field.quantity]
    return graph.root(graph.apply(CODES["sum_of_squares"], parts["deta"], parts["dphi"]))


class Translator:
    """Puts reductions over one list into a `graph`.

    `load` gives the value of a column, or of a derived field of the object i.
    """

    def __init__(self, graph: Graph, load: Callable[[Leaf], Value], with_slopes: bool) -> None:
        self.graph, self._load, self._with_slopes = graph, load, with_slopes
        self._leaves: dict[Leaf, Value] = {}

    def translate(self, reduction: Reduction, parameters: Sequence[float] | None) -> list[Value]:
        """The reduction's value, followed by its derivative by each parameter if slopes are on."""
        if parameters is not None and len(parameters) != len(own := parameters_of(reduction)):
            raise ValueError(f"{reduction.name} has {len(own)} parameters, not {len(parameters)}")
        value, slopes = self._reduction(reduction, count(), parameters)
        return [value, *(slopes[index] for index in sorted(slopes, reverse=True))]

    def _reduction(
        self, reduction: Reduction, counter: Iterator[int], parameters: Sequence[float] | None
    ) -> Dual:
        """Nodes are met in reverse, so the `counter` numbers the parameters from the last."""
        graph = self.graph
        stack: list[Dual] = []
        for node in reversed(reduction.body):
            if isinstance(node, Reduction) and "i" not in node.indices:
                stack.append(self._reduction(node, counter, parameters))
                continue
            if isinstance(node, Leaf):
                stack.append((self._leaf(node), {}))
                continue
            number, index = node.value, None
            if (self._with_slopes or parameters is not None) and is_parameter(node):
                position = next(counter)
                number = number if parameters is None else float(parameters[-1 - position])
                index = position if self._with_slopes else None
            if isinstance(node, Constant):
                stack.append((graph.constant(number), {} if index is None else {index: graph.one}))
            elif node.token.exponent is not None:
                stack.append(self._power(stack.pop(), number, index))
            else:
                stack.append(self._call(node.token, [stack.pop() for _ in range(node.arity)]))
        term, slopes = stack[0]
        kind, indices = reduction.kind, reduction.indices
        value = graph.reduced(kind, indices, term)
        if kind in ("sum", "mean") or not slopes:
            return value, {key: graph.reduced(kind, indices, it) for key, it in slopes.items()}
        # An extremum changes as the terms that reach it do, on average.
        reached = graph.apply(_EQUAL, term, value)
        ties = graph.reduced("sum", indices, reached)
        for key, slope in slopes.items():
            total = graph.reduced("sum", indices, graph.apply(_PRODUCT_OR_ZERO, reached, slope))
            slopes[key] = graph.apply(CODES["ratio_or_zero"], total, ties)
        return value, slopes

    def _leaf(self, leaf: Leaf) -> Value:
        if (value := self._leaves.get(leaf)) is None:
            value = self._field(leaf) if isinstance(leaf, Field) else self._load(leaf)
            self._leaves[leaf] = value
        return value

    def _field(self, field: Field) -> Value:
        graph = self.graph
        if len(field.indices) == 1:
            value = self._load(field if field.is_derived else field.columns[field.quantity])
            return value if field.indices == ("i",) else graph.of_other(value)
        angles = [self._load(column) for column in field.columns.values()]
        if field.quantity == "dr":
            return graph.root(graph.add(op.SEPARATION, PAIR, *map(graph.twice, angles)))
        ends = {"i": angles[0], "j": graph.of_other(angles[0])}
        code = SUB if field.quantity == "deta" else CODES["deltaphi"]
        return graph.apply(code, *(ends[index] for index in field.indices))

    def _power(self, argument: Dual, exponent: float, index: int | None) -> Dual:
        graph, (base, slopes) = self.graph, argument
        value = graph.power(base, exponent)
        if slopes and exponent != 1:
            ratio = graph.apply(CODES["ratio_or_zero"], value, base)
            slopes = self._chained(slopes, graph.apply(MUL, graph.constant(exponent), ratio))
        if index is not None:
            slopes[index] = graph.apply(_PRODUCT_OR_ZERO, value, graph.log_of_size(base))
        return value, slopes

    def _call(self, operator: Operator, arguments: list[Dual]) -> Dual:
        graph = self.graph
        a, b = arguments[0][0], arguments[1][0] if len(arguments) > 1 else NONE
        if operator.definition is not None:
            value = self._users(operator, None, a, b)
        else:
            is_plain = graph.exact and operator.name == "log"
            value = graph.apply(CODES["plain_log" if is_plain else operator.name], a, b)
        slopes: dict[int, Value] = {}
        # A parameter stands once in a tree, so at most one argument depends on it.
        for side, (_, inner) in enumerate(arguments):
            if inner:
                slopes |= self._chained(inner, self._slope(operator, side, value, a, b))
        return value, slopes

    def _users(self, operator: Operator, by: int | None, a: Value, b: Value) -> Value:
        # Imported here because it needs SymPy, which a user's operator has already loaded.
        from dcsr.formulas.custom_operators import c_function

        index = self.graph.address_index(c_function(operator, by).address)
        return self.graph.apply(op.CALL, a, b, index)

    def _slope(self, operator: Operator, side: int, value: Value, a: Value, b: Value) -> Value:
        """The derivative of an operator's `value` by its argument on one side."""
        graph, name = self.graph, operator.name
        if operator.definition is not None:
            return self._users(operator, side, a, b)
        if name in ("add", "sub", "neg", "deltaphi"):
            return graph.constant(-1) if name == "neg" or (side and name != "add") else graph.one
        if name == "mul":
            return a if side else b
        if name == "div":
            return graph.apply(DIV, graph.apply(NEG, value) if side else graph.one, b)
        if name in ("min", "max"):
            return graph.apply(_EQUAL, value, b if side else a)
        if name == "**" and side:
            return graph.apply(CODES["product_or_zero"], value, graph.apply(CODES["log"], a))
        if name == "**":
            return graph.apply(CODES["ratio_or_zero"], graph.apply(MUL, b, value), a)
        if not operator.kernel:
            raise ValueError(
                f"no number can be fitted inside {name!r}, which has no derivative here"
            )
        return graph.apply(CODES[f"slope_of_{name}"], a, value)

    def _chained(self, slopes: dict[int, Value], factor: Value) -> dict[int, Value]:
        return {key: self.graph.apply(MUL, slope, factor) for key, slope in slopes.items()}
