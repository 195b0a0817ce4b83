"""Tree to SymPy."""

import builtins
import keyword
import re

import sympy
from sympy.printing.str import StrPrinter

from dcsr.formulas.trees import PI, Constant, Leaf, Nodes, fold
from dcsr.tables.operators import Operator


def to_sympy(nodes: Nodes, factor: float) -> sympy.Expr:
    return _number(factor) * fold(nodes, _terminal, applied)


def sympy_text(expression: sympy.Expr) -> str:
    """Text that SymPy reads back, even with a column called `E`, `lambda` or `p T`."""
    return str(_Printer({"full_prec": False}).doprint(expression))


class _Printer(StrPrinter):
    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        name = str(symbol.name)
        is_taken = keyword.iskeyword(name) or hasattr(sympy, name) or hasattr(builtins, name)
        is_plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
        return name if is_plain and not is_taken else f"Symbol({name!r})"


def _number(value: float) -> sympy.Expr:
    is_whole = float(value).is_integer() and abs(value) < 1e6
    return sympy.Integer(int(value)) if is_whole else sympy.Float(value)


def _terminal(node: Leaf | Constant) -> sympy.Expr:
    if isinstance(node, Constant):
        return sympy.pi if node is PI else _number(node.value)
    return _number(node.factor) * sympy.Symbol(node.name)


def applied(operator: Operator, *arguments: sympy.Expr) -> sympy.Expr:
    if operator.sympy is None:
        return getattr(sympy, operator.name)(*arguments)
    return operator.sympy(sympy, *arguments)
