"""Limits on how a formula is written: costs of operators, nesting, and the size of arguments."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from numbers import Integral
from typing import Any

from dcsr.formulas.reductions import Reduction, size_of, within
from dcsr.formulas.trees import Call, Constant, Node, Nodes
from dcsr.tables import operators as ops
from dcsr.tables.wording import Argument, ParameterError

_MOST = 200
# Whatever is printed with this sign goes by it, squares included.
_POWER = ops.POWER.name
_CONSTANT, _INPUT = "constant", "input"


class Form:
    """The estimators describe the parameters. `operators` are those of the search.

    The limits count the nodes that are printed. So they reach into a sum over a list, but not into
    the definition of a name.
    """

    def __init__(
        self,
        operators: Iterable[ops.Operator] = (),
        costs: Mapping[str, int] | None = None,
        nesting: Mapping[str, Mapping[str, int]] | None = None,
        argument_sizes: Mapping[str, int | Sequence[int | None]] | None = None,
        max_depth: int | None = None,
    ) -> None:
        self._known = ops.BUILT_IN | {each.name: each for each in operators}
        self.costs = {
            name: _whole(cost, 1, "costs", name)
            for name, cost in self._by_name(costs, "costs", (_CONSTANT, _INPUT)).items()
        }
        self._nesting = [
            (outer, inner, _whole(most, 0, "nesting", f"{inner} within {outer}"))
            for outer, limits in self._by_name(nesting, "nesting").items()
            for inner, most in self._by_name(limits, "nesting").items()
        ]
        self._argument_sizes = {
            name: self._sizes(name, given)
            for name, given in self._by_name(argument_sizes, "argument_sizes").items()
        }
        self._max_depth = max_depth is not None and _whole(max_depth, 1, "max_depth")

    @property
    def has_limits(self) -> bool:
        return bool(self._nesting or self._argument_sizes or self._max_depth)

    def with_dearer(self, names: Iterable[str]) -> "Form":
        """A copy in which each of these leaves costs one more than a constant."""
        other, cost = copy(self), self.costs.get(_CONSTANT, 1) + 1
        other.costs = self.costs | {f"${name}": cost for name in names}
        return other

    def cost(self, nodes: Nodes) -> int:
        """The size of a tree, with each node counted by its cost."""
        return sum(map(self.cost_of, within(nodes))) if self.costs else size_of(nodes)

    def cost_of(self, node: Node) -> int:
        return next((self.costs[name] for name in _names(node) if name in self.costs), 1)

    def holds(self, nodes: Nodes) -> bool:
        """Whether a tree keeps to the limits on nesting, arguments and depth."""
        # Each branch has its cost, its depth, and for each limit on nesting the most times that
        # the inner operator occurs on one path from its root to a leaf.
        branches: list[tuple[int, int, list[int]]] = []
        for node in reversed(list(within(nodes)) if self.has_limits else []):
            arity = 1 if isinstance(node, Reduction) else node.arity
            arguments, names = [branches.pop() for _ in range(arity)], _names(node)
            for name in names:
                limits = zip(arguments, self._argument_sizes.get(name, ()), strict=False)
                if any(most and cost > most for (cost, *_), most in limits):
                    return False
            counts = []
            for index, (outer, inner, most) in enumerate(self._nesting):
                below = max((each[2][index] for each in arguments), default=0)
                if outer in names and below > most:
                    return False
                counts.append(below + (inner in names))
            depth = 1 + max((each[1] for each in arguments), default=0)
            if self._max_depth and depth > self._max_depth:
                return False
            cost = self.cost_of(node) + sum(each[0] for each in arguments)
            branches.append((cost, depth, counts))
        return True

    def _by_name(self, given: Any, parameter: str, others: Sequence[str] = ()) -> dict[str, Any]:
        if not isinstance(given, Mapping | None):
            raise ParameterError(Argument(parameter), f" needs a mapping here, not {given!r}")
        found = {}
        for key, value in (given or {}).items():
            name = key.name if isinstance(key, ops.Operator) else ops.PLAIN_SIGNS.get(key, key)
            name = ops.INFIX[name].name if name in ops.INFIX else _POWER if name == "pow" else name
            if name not in self._known and name not in others:
                functions = (it for it, each in self._known.items() if not each.sign)
                choices = " ".join([*ops.INFIX, ops.NEG.name, *functions, *others])
                raise ParameterError(
                    Argument(parameter),
                    f" names the unknown operator {key!r}; choose from {choices}",
                )
            if name in found:
                raise ParameterError(Argument(parameter), f" names the operator {key!r} twice")
            found[str(name)] = value
        return found

    def _sizes(self, name: str, given: Any) -> list[int | None]:
        arity = self._known[name].arity
        sizes = list(given) if isinstance(given, list | tuple) else [given] * arity
        if len(sizes) != arity:
            raise ParameterError(
                Argument("argument_sizes"),
                f" gives {len(sizes)} sizes for {name}, which takes {arity} argument(s)",
            )
        return [None if it is None else _whole(it, 1, "argument_sizes", name) for it in sizes]


def _names(node: Node) -> tuple[str, ...]:
    """The names by which a limit may mean this node, from the most specific."""
    if not isinstance(node, Call):
        return (_CONSTANT,) if isinstance(node, Constant) else (f"${node.name}", _INPUT)
    if node.token.exponent is not None and node.token is not ops.SQRT:
        return node.name, _POWER
    return (node.name,)


def _whole(value: Any, least: int, parameter: str, subject: str = "") -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= _MOST
    ):
        raise ParameterError(
            Argument(parameter),
            f" needs a whole number from {least} to {_MOST}{f' for {subject}' * bool(subject)}, "
            f"not {value!r}",
        )
    return int(value)
