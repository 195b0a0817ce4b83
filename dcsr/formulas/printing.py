"""Tree to infix text, with just the brackets that keep the order of operations."""

import re
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from dcsr.formulas.trees import PI, Constant, Leaf, Nodes, Shorthand, branch_end, fold
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import exponent_text
from dcsr.tables.units import ENERGY_UNIT


class Binding(IntEnum):
    SUM = 0
    QUANTITY = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


class Piece(NamedTuple):
    text: str
    binding: Binding = Binding.ATOM

    def within(self, binding: Binding, brackets: str = "({})") -> str:
        return self.text if self.binding >= binding else brackets.format(self.text)


def number_piece(text: str) -> Piece:
    return Piece(text, Binding.PRODUCT if text.startswith("-") else Binding.ATOM)


def number_text(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def infix(
    nodes: Nodes,
    terminal: Callable[[Leaf | Constant], Piece],
    function: Callable[..., Piece],
) -> str:
    """Arithmetic as Python and C++ write it; the callables spell everything else."""

    def combine(operator: ops.Operator, *arguments: Piece) -> Piece:
        if operator is ops.NEG:
            return Piece("-" + arguments[0].within(Binding.POWER), Binding.PRODUCT)
        if operator in (ops.ADD, ops.SUB):
            left, right = arguments[0].text, arguments[1].within(Binding.QUANTITY)
            return Piece(left + operator.sign + right, Binding.SUM)
        if operator in (ops.MUL, ops.DIV):
            left, right = arguments[0].within(Binding.PRODUCT), arguments[1].within(Binding.POWER)
            return Piece(left + operator.sign + right, Binding.PRODUCT)
        return function(operator, *arguments)

    return fold(nodes, terminal, combine).text


def to_text(nodes: Nodes) -> str:
    """Text that parses back to the same tree."""
    return infix(with_plain_zeros(nodes), _terminal, _function)


def with_plain_zeros(nodes: Nodes) -> Nodes:
    """For printing: max(0, x), not max(0 GeV, x). The parser takes that zero's unit from x."""
    plain = list(nodes)
    for site, node in enumerate(nodes):
        if node.token in (ops.MIN, ops.MAX):
            places = (site + 1, branch_end(nodes, site + 1))
            zeros = [place for place in places if nodes[place] == Constant(0.0, node.ret)]
            if len(zeros) == 1:
                plain[zeros[0]] = Constant(0.0)
    return plain


def _terminal(node: Leaf | Constant) -> Piece:
    if isinstance(node, Leaf):
        return Piece(node.text)
    if node is PI:
        return Piece("pi")
    number = number_text(node.value)
    if not node.ret.powers:
        return number_piece(number)
    is_simple = len(node.ret.powers) == 1 and re.fullmatch(ENERGY_UNIT, node.ret.powers[0][0])
    return Piece(
        f"{number} {node.ret}" if is_simple else f"{number} [{node.ret}]", Binding.QUANTITY
    )


def _function(operator: ops.Operator, *arguments: Piece) -> Piece:
    if isinstance(operator, Shorthand):
        return Piece(operator.text(arguments[0].text))
    if operator is ops.POWER:
        return Piece("**".join(it.within(Binding.ATOM) for it in arguments), Binding.POWER)
    if operator.sign:
        left, right = arguments[0].within(Binding.PRODUCT), arguments[1].within(Binding.POWER)
        return Piece(left + operator.sign + right, Binding.PRODUCT)
    if operator.exponent is None or operator is ops.SQRT:
        return Piece(f"{operator.name}({', '.join(argument.text for argument in arguments)})")
    exponent = operator.exponent
    is_fraction = exponent != 1 and exponent.denominator <= 1000 and not ops.is_decimal(exponent)
    suffix = exponent_text(exponent) if is_fraction else f"**{number_text(float(exponent))}"
    return Piece(arguments[0].within(Binding.ATOM) + suffix, Binding.POWER)
