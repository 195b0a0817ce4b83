"""Fitting the exponents of powers, which the kernels take as fixed.

For a fit, a**p is opened into exp(p*log(tiny + a)), in which p is an ordinary constant. The tiny
number keeps the slope finite where a is 0, as a sum over an empty list is.
"""

from dcsr.formulas.trees import FIXED, Constant, Node, Nodes, call
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

_TINY = Constant(1e-30, token=FIXED)
_EXP, _LOG, _ABS = (call(each, DIMENSIONLESS) for each in (ops.EXP, ops.LOG, ops.ABS))
_MUL, _ADD = (call(each, DIMENSIONLESS, DIMENSIONLESS) for each in (ops.MUL, ops.ADD))
LARGEST_EXPONENT = 12


def is_free_power(node: Node) -> bool:
    """Whether a node raises a pure number to a power that is no whole number, nor a root."""
    return node.arity == 1 and node.value % 1 != 0 and node.name == "pow" and not node.ret.powers


def power_of_number(exponent: float) -> Nodes:
    """What stands before a pure number to raise it. That is nothing for the exponent 1."""
    exponent = min(max(exponent, -LARGEST_EXPONENT), LARGEST_EXPONENT)
    return [call(ops.power(exponent), DIMENSIONLESS)] * (exponent != 1)


def opened(nodes: Nodes) -> Nodes:
    result: Nodes = []
    for node in nodes:
        if is_free_power(node):
            result += _EXP, _MUL, Constant(node.value), _LOG, _ADD, _TINY
        else:
            result.append(node)
    return result


def exponent_sites(nodes: Nodes) -> list[int]:
    """Where the exponents stand in an opened tree."""
    return [site - 3 for site, node in enumerate(nodes) if node is _TINY]


def closed(nodes: Nodes, digits: int = 3) -> Nodes:
    """This undoes `opened`. Few `digits` bound the number of operators that a search makes."""
    result: Nodes = []
    for node in nodes:
        if node is _TINY:
            exponent = round(result[-3].value, digits)
            # The kernels took the size of the base, which a whole power would not.
            result[-5:] = [*power_of_number(exponent), *[_ABS] * (exponent % 2 == 1)]
        else:
            result.append(node)
    return result


def with_guarded_powers(nodes: Nodes) -> Nodes:
    """With `abs` under each fractional power, as the kernels compute it."""
    return [each for node in nodes for each in ((node, _ABS) if is_free_power(node) else (node,))]
