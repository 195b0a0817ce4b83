"""Tree to SymPy."""

import builtins
import keyword
import re
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.printing.str import StrPrinter

from dcsr.formulas.categories import Indicator
from dcsr.formulas.reductions import FIRST, PAIRS, Field, Reduction
from dcsr.formulas.trees import PI, Constant, Leaf, Nodes, fold, leaves_of, unrolled
from dcsr.tables.operators import Operator


class _Extremum(ExprWithLimits):
    """The least or greatest term over a range, or 0 if that is empty. SymPy has only sums."""

    choose: Any

    def __new__(cls, term: Any, limits: Any) -> Any:
        return sympy.Expr.__new__(cls, sympy.sympify(term, strict=True), sympy.Tuple(*limits))

    @property
    def is_commutative(self) -> bool:
        return True

    def doit(self, **hints: Any) -> Any:
        index, first, last = self.limits[0]
        if not (last - first).is_Integer:
            return self
        places = (first + step for step in range(last - first + 1))
        terms = [self.function.subs(index, place).doit(**hints) for place in places]
        return self.choose(*terms or [0], evaluate=all(it.is_number for it in terms))

    def _pythoncode(self, printer: Any) -> str:
        term, index, first, last = map(printer._print, (self.function, *self.limits[0]))
        terms = f"({term} for {index} in range({first}, {last} + 1))"
        return f"builtins.{self.choose.__name__.lower()}({terms}, default=0)"

    _numpycode = _mpmathcode = _lambdacode = _pythoncode

    def _latex(self, printer: Any) -> str:
        term, index, first, last = map(printer._print, (self.function, *self.limits[0]))
        name = self.choose.__name__.lower()
        return rf"\{name}_{{{first} \le {index} \le {last}}}\left({term}\right)"


class MinOver(_Extremum):
    """`MinOver(term, (i, first, last))` is the least term, as `Sum` is their sum."""

    choose = sympy.Min


class MaxOver(_Extremum):
    """`MaxOver(term, (i, first, last))` is the greatest term, as `Sum` is their sum."""

    choose = sympy.Max


# With these as its `locals`, `sympify` reads minima and maxima back in a form that it can evaluate.
SYMPY_NAMES = {"MinOver": MinOver, "MaxOver": MaxOver}


def to_sympy(nodes: Nodes, factor: float, expand: bool) -> sympy.Expr:
    """With `expand`, the definitions that could not be written out in the tree are so here."""
    leaves = set(leaves_of(nodes))
    columns = {leaf.name for leaf in leaves}

    def expression(
        branch: Nodes, bound: Mapping[str, Any], depth: int, is_axis: bool = False
    ) -> Any:
        """`bound` gives the object of each index, and `depth` counts the sums around the branch."""

        def terminal(node: Leaf | Constant) -> Any:
            if isinstance(node, Reduction):
                return reduced(node, bound, depth, is_axis)
            if isinstance(node, Field):
                objects = [0 if index == FIRST else bound[index] for index in node.indices]
                if node.is_derived:
                    own = dict(zip(PAIRS, objects, strict=False))
                    return expression(node.derivation(), own, depth)
                column = node.columns[node.quantity]
                return _number(column.factor) * sympy.IndexedBase(column.name)[objects[0]]
            if isinstance(node, Indicator):
                # SymPy has no text, so the condition is a symbol that stands for 1 or 0.
                return sympy.Symbol(node.text)
            if isinstance(node, Leaf) and node.definition and (expand or node not in leaves):
                # Only a field's derivation brings in a definition of its own, which is the axis.
                return expression(node.definition, {}, depth, node not in leaves)
            return _terminal(node)

        return fold(unrolled(branch), terminal, applied)

    def reduced(node: Reduction, bound: Mapping[str, Any], depth: int, is_axis: bool) -> Any:
        n = sympy.Symbol(_unused(f"n_{node.over}", columns))
        bound, ranges, period = dict(bound), [], sympy.Max(1, n)
        # SymPy works out an axis even for an empty list, and its 0/0 would spoil the empty sum.
        last = (period if is_axis else n) - 1
        for place, name in enumerate(node.indices, depth):
            index = sympy.Symbol(_unused("ijkl"[place] if place < 4 else f"k{place}", columns))
            # Counting on from i, and round the end of the list, reaches every other object once.
            is_other = name == "j"
            bound[name] = (
                sympy.Mod(bound["i"] + index, period, evaluate=False) if is_other else index
            )
            ranges.append((index, int(is_other), last))
        value = expression(node.body, bound, depth + len(ranges))
        for limits in reversed(ranges):
            value = {"min": MinOver, "max": MaxOver}.get(node.kind, sympy.Sum)(value, limits)
        if node.kind == "mean":
            value /= sympy.Max(1, sympy.prod(n - first for _, first, _ in ranges))
        return value

    return _number(factor) * expression(nodes, {}, 0)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def sympy_text(expression: sympy.Expr) -> str:
    """Text that SymPy reads back, even with a column called `E`, `lambda` or `p T`."""
    return str(_Printer({"full_prec": False}).doprint(expression))


class _Printer(StrPrinter):
    # Left to print itself, an `IndexedBase` would be read back as a symbol.
    printmethod = ""

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        name = str(symbol.name)
        is_taken = keyword.iskeyword(name) or hasattr(sympy, name) or hasattr(builtins, name)
        is_taken |= name in SYMPY_NAMES
        is_plain = re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)
        return name if is_plain and not is_taken else f"Symbol({name!r})"

    def _print_Indexed(self, field: sympy.Indexed) -> str:
        return f"IndexedBase({str(field.base.name)!r})[{self._print(field.indices[0])}]"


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
