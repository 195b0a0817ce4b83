"""The parser of cuts and derived columns. Their text is never run."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from dcsr.tables.units import is_usual, parse_unit
from observables.expressions.columns import Column, item, selected
from observables.expressions.operations import (
    BINARY,
    COMPARISONS,
    FUNCTIONS,
    UNARY,
    Number,
    constant,
    number,
)

MAX_LENGTH = 10_000
MAX_DEPTH = 100
MAX_INDEX = 10**9

TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<name>[^\W\d][\w.]*|`[^`]+`)
      | (?P<text>'[^']*'|"[^"]*")
      | (?P<sign>\*\*|&&|\|\||[<>=!]=|\S)""",
    re.VERBOSE,
)
SPELLINGS = {
    **{"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "~": "not", "^": "**"},
    **{"−": "-", "×": "*", "≤": "<=", "≥": ">=", "≠": "!=", "and": "and", "or": "or", "not": "not"},
}
NEGATION, COMPARISON, SIGN = 3, 4, 7
BINDING = {
    **{"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6, "**": 8},
    **dict.fromkeys(COMPARISONS, COMPARISON),
}


class Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def parse(text: str, lookup: Callable[[str], Column]) -> Column:
    """The column that an expression describes. `lookup` gives the column of a name."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"an expression may have {MAX_LENGTH} characters; one has {len(text)}")
    parser = Parser(text, lookup)
    column = parser.expression()
    parser.expect("")
    return column


def tokenize(text: str) -> list[Token]:
    tokens = [
        Token("sign", SPELLINGS[match[0]], *match.span())
        if match[0] in SPELLINGS
        else Token(str(match.lastgroup), match[0], *match.span())
        for match in TOKEN.finditer(text)
    ]
    return [*tokens, Token("end", "", len(text), len(text))]


def with_numbers_meant(text: str) -> str:
    """Each number without a unit in brackets, so that none passes for a conversion by hand."""
    tokens = tokenize(text)
    for token, following in reversed(list(pairwise(tokens))):
        if token.kind == "number" and following.kind != "name":
            text = f"{text[: token.start]}({token.text}){text[token.end :]}"
    return text


class Parser:
    """Precedence climbing, with `&` and `|` binding as loosely as `and` and `or`."""

    def __init__(self, text: str, lookup: Callable[[str], Column]) -> None:
        self.text = text
        self.lookup = lookup
        self.tokens = tokenize(text)
        self.position = 0
        self.depth = 0

    @property
    def next(self) -> Token:
        return self.tokens[self.position]

    def take(self) -> Token:
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, text: str) -> bool:
        return self.next.text == text and bool(self.take())

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected()

    def unexpected(self) -> ValueError:
        token = self.next
        if token.kind == "end":
            return ValueError("it ends too early")
        hint = "; compare with ==" if token.text == "=" else ""
        return ValueError(f"unexpected {token.text!r} at character {token.start + 1}{hint}")

    def since(self, first: Token) -> str:
        return self.text[first.start : self.tokens[self.position - 1].end]

    def expression(self, above: int = 0) -> Column:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
        first = self.next
        left = self.operand()
        compared = None
        while (binding := BINDING.get(self.next.text, 0)) > above:
            sign = self.take().text
            right = self.expression(SIGN if sign == "**" else binding)
            name = self.since(first)
            if binding == COMPARISON and compared is not None:
                left = BINARY["and"](name, left, BINARY[sign](name, compared, right))
            else:
                left = BINARY[sign](name, left, right)
            compared = right if binding == COMPARISON else None
        self.depth -= 1
        return left

    def operand(self) -> Column:
        first = self.next
        if first.text in UNARY:
            self.take()
            inner = self.expression(NEGATION if first.text == "not" else SIGN)
            return UNARY[first.text](self.since(first), inner)
        column = self.atom()
        while self.accept("["):
            column = indexed(column, self.expression())
            self.expect("]")
        return column

    def atom(self) -> Column:
        if self.accept("("):
            start, column = self.position, self.expression()
            is_alone = self.position == start + 1
            self.expect(")")
            return number(column.value, True) if is_alone and isinstance(column, Number) else column
        if self.next.kind in ("sign", "end"):
            raise self.unexpected()
        token = self.take()
        if token.kind == "number":
            return self.quantity(token)
        if token.kind == "text":
            return constant(token.text, token.text[1:-1], None)
        if self.accept("("):
            return self.call(token)
        return number(math.pi) if token.text == "pi" else self.lookup(token.text.strip("`"))

    def quantity(self, first: Token) -> Column:
        """A number, and the unit after it. The power in `4 GeV^2` belongs to the unit alone."""
        if self.next.kind != "name":
            return number(float(first.text))
        unit = self.take().text
        # To pint, `2 pt` is two pints.
        if not is_usual(unit) and self.is_column(unit):
            raise ValueError(
                f"{unit!r} is a column, so write {first.text}*{unit}, or spell the unit out"
            )
        if self.accept("**"):
            exponent = self.expression(SIGN)
            unit = f"{unit}**{exponent.name}"
        return constant(self.since(first), float(first.text), parse_unit(unit))

    def is_column(self, name: str) -> bool:
        try:
            self.lookup(name)
        except ValueError:
            return False
        return True

    def call(self, function: Token) -> Column:
        arguments = [self.expression()]
        while self.accept(","):
            arguments.append(self.expression())
        self.expect(")")
        if (function.text, len(arguments)) in FUNCTIONS:
            return FUNCTIONS[function.text, len(arguments)](self.since(function), *arguments)
        if counts := [str(count) for name, count in sorted(FUNCTIONS) if name == function.text]:
            raise ValueError(f"{function.text} takes {' or '.join(counts)} arguments")
        choices = ", ".join(sorted({name for name, _ in FUNCTIONS}))
        raise ValueError(f"no function {function.text!r}; choose from {choices}")


def indexed(column: Column, index: Column) -> Column:
    """`Jet_pt[0]` or `Jet_pt[Jet_pt > 30 GeV]`."""
    if isinstance(index, Number) and index.value.is_integer() and abs(index.value) < MAX_INDEX:
        return item(column, int(index.value))
    return selected(column, index)
