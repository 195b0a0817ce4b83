"""Tree to SymPy."""

import builtins
import keyword
import re
from collections.abc import Callable
from functools import partial
from operator import add, mul, neg, sub, truediv

import sympy
from sympy.printing.str import StrPrinter

from dcsr.formulas.custom_operators import ARGUMENTS
from dcsr.formulas.trees import PI, Constant, Leaf, Nodes, fold
from dcsr.tables.operators import Operator

_SPELLINGS: dict[str, Callable[..., sympy.Expr]] = {
    "add": add,
    "sub": sub,
    "mul": mul,
    "div": truediv,
    "neg": neg,
    # Left to itself, SymPy spends seconds on these, and splits the symbols into re and im.
    "abs": partial(sympy.Abs, evaluate=False),
    "min": partial(sympy.Min, evaluate=False),
    "max": partial(sympy.Max, evaluate=False),
}


def to_sympy(nodes: Nodes, factor: float) -> sympy.Expr:
    return _number(factor) * fold(nodes, _terminal, _combine)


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


def _combine(operator: Operator, *arguments: sympy.Expr) -> sympy.Expr:
    if operator.definition is not None:
        return operator.definition.xreplace(dict(zip(ARGUMENTS, arguments, strict=False)))
    if (exponent := operator.exponent) is not None:
        is_simple = exponent.denominator <= 1000
        return arguments[0] ** (sympy.Rational(exponent) if is_simple else float(exponent))
    return (_SPELLINGS.get(operator.name) or getattr(sympy, operator.name))(*arguments)
