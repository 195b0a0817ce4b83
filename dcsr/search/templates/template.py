"""A template as one operator, so that a formula's parts make one tree of the search.

That tree is the operator on the product of the parts, which only strings them together: first each
value of each parameter, and then the body of each function. The kernels get it unrolled, with the
copies of a constant tied, so a function or parameter may stand in several places.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

from dcsr.formulas.categories import by_category
from dcsr.formulas.trees import (
    FITTED,
    FIXED,
    Call,
    Constant,
    Leaf,
    Nodes,
    Shorthand,
    apply,
    arguments_at,
    branch_at,
    call,
    substituted,
)
from dcsr.search.templates.reading import GivesOne, Parameter, Unknown
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

_ADD, _MUL = (call(each, DIMENSIONLESS, DIMENSIONLESS) for each in (ops.ADD, ops.MUL))


class Parts(NamedTuple):
    """The values of each parameter, and the body of each function."""

    values: list[list[Constant]]
    bodies: list[Nodes]

    def with_body(self, index: int, body: Nodes) -> "Parts":
        return Parts(self.values, [*self.bodies[:index], body, *self.bodies[index + 1 :]])

    def with_values(self, index: int, values: Sequence[float]) -> "Parts":
        own = [Constant(each) for each in values]
        return Parts([*self.values[:index], own, *self.values[index + 1 :]], self.bodies)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Template(Shorthand):
    """`arguments` has the leaves that stand for each function's arguments in its body."""

    skeleton: Nodes
    parameters: Sequence[Parameter]
    arguments: Mapping[Unknown, Sequence[Leaf]]

    @classmethod
    def of(cls, skeleton: Nodes, **fields: Any) -> "Template":
        rule = GivesOne("any", (0,), skeleton[0].ret)
        return cls("template", rule, float, sign="template", skeleton=skeleton, **fields)

    @property
    def first_body(self) -> int:
        """Where the bodies begin in a tree."""
        return 2 * sum(each.count for each in self.parameters) + len(self.arguments)

    @cached_property
    def non_linear(self) -> set[Any]:
        """The parameters that stand anywhere but in the template's outer sums and products."""
        found: set[Any] = set()
        for site, node in enumerate(self.skeleton):
            if node.token not in (ops.ADD, ops.SUB, ops.MUL, ops.NEG):
                for argument in list(arguments_at(self.skeleton, site))[node.token is ops.DIV :]:
                    found.update(argument)
        return found.intersection(self.parameters)

    def joined(self, parts: Parts, held: Collection[Parameter] = ()) -> Nodes:
        """The tree of these parts. A parameter that is `held`, or has no effect, is not fitted."""
        used = set(self.parameters).difference(held)
        if self.non_linear:
            used.intersection_update(self.filled(parts.bodies, lambda parameter: [parameter]))
        numbers: list[Nodes] = [
            [Constant(each.value, parameter.ret, FITTED if parameter in used else FIXED)]
            for parameter, values in zip(self.parameters, parts.values, strict=True)
            for each in values
        ]
        return apply(self, reduce(partial(apply, ops.MUL), [*numbers, *parts.bodies]))

    def parts(self, nodes: Nodes) -> Parts:
        site = self.first_body - sum(each.count for each in self.parameters)
        parts = Parts([], [])
        for parameter in self.parameters:
            parts.values.append(nodes[site : site + parameter.count])
            site += parameter.count
        for _ in self.arguments:
            parts.bodies.append(branch_at(nodes, site))
            site += len(parts.bodies[-1])
        return parts

    def filled(
        self,
        bodies: Sequence[Nodes],
        parameter: Callable[[Parameter], Nodes],
        guarded: Callable[[Call, Nodes], Nodes] | None = None,
    ) -> Nodes:
        """The whole formula. `guarded` may change the first argument of its own operators."""
        body_of, stack = dict(zip(self.arguments, bodies, strict=True)), list[Nodes]()
        for node in reversed(self.skeleton):
            given = [stack.pop() for _ in range(node.arity)]
            if isinstance(node.token, Unknown):
                arguments = dict(zip(self.arguments[node.token], given, strict=True))
                stack.append(substituted(body_of[node.token], arguments))
            elif isinstance(node, Parameter):
                stack.append(parameter(node))
            else:
                if guarded and given:
                    given[0] = guarded(node, given[0])
                stack.append([node, *(each for branch in given for each in branch)])
        return stack[0]

    def unrolled(self, body: Nodes) -> Nodes:
        values, bodies = self.parts([body[0], *body])
        of = dict(zip(self.parameters, values, strict=True))
        nodes = self.filled(bodies, lambda it: by_category(of[it], it.indicators))
        # Fitted values are read back in the order in which they first occur. Any that would be out
        # of order, or absent, are therefore put first, in a sum that is multiplied by 0.
        wanted = [node for node in body if node.token is FITTED]
        found = list({id(node): node for node in nodes if node.token is FITTED}.values())
        in_order = {id(node): place for place, node in enumerate(found)}
        count, limit = len(wanted), len(found)
        while count and in_order.get(id(wanted[count - 1]), limit) < limit:
            count, limit = count - 1, in_order[id(wanted[count - 1])]
        if not count:
            return nodes
        return [
            _ADD,
            _MUL,
            Constant(0.0, token=FIXED),
            *[_ADD] * (count - 1),
            *wanted[:count],
            *nodes,
        ]

    def text(self, body: str) -> str:
        return f"template({body})"
