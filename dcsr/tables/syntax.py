"""The one grammar of formulas, cuts and definitions. Their text is parsed, and never run.

`read` turns text into steps, each after the steps that give its arguments, and its caller says
what they mean: a formula makes a tree of them, and a cut a recipe for a column.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple, NoReturn, TypeVar

from dcsr.tables.operators import PLAIN_SIGNS
from dcsr.tables.units import is_usual

Result = TypeVar("Result")

MAX_LENGTH = 100_000
MAX_NODES = 10_000
MAX_NESTING = 100

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# These act on conditions or lists, which cuts and definitions have and formulas do not.
BEST_PAIR = "best_pair"
CUT_FUNCTIONS = ("where", "missing", "count", "sum", "any", "all", BEST_PAIR)

NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_WORD = r"[^\W\d][\w.]*"
_NAME = rf"{_WORD}(?:\[\d+\][\w.]*)?"
_KEYWORDS = ("and", "or", "not")
# The power in `4 GeV^2` belongs to the unit alone.
_EXPONENT = rf"[-+−]?{NUMBER}|\(\s*[-+−]?{NUMBER}(?:\s*/\s*{NUMBER})?\s*\)"
_UNIT = rf"(?!(?:and|or|not|for)\b)(?>{_WORD})(?!\()(?:\s*(?:\*\*|\^)\s*(?:{_EXPONENT}))?"
_TIGHT = re.compile(rf"{_WORD}(?:(?:\*\*|\^)(?:[-−]?\d+(?:\.\d+)?|\([-−]?\d+(?:/\d+)?\)))?")
_TOKEN = re.compile(
    rf"(?P<number>{NUMBER})(?:\s*+(?:\[(?P<bracketed>[^\[\]]*)\]|(?P<unit>{_UNIT})))?"
    rf"|(?P<name>{_NAME})|`(?P<quoted>(?:[^`]|``)*)`"
    r"""|(?P<text>'(?:[^']|'')*'|"[^"]*")|(?P<sign><->|\*\*|&&|\|\||[<>=!]=|\S)"""
)
_SPELLINGS = PLAIN_SIGNS | {
    **{"&&": "and", "&": "and", "||": "or", "|": "or", "!": "not", "~": "not"},
    **{"≤": "<=", "≥": ">=", "≠": "!=", "↔": "<->"},
}
# Precedence is Python's, except that `&` and `|` bind as loosely as `and` and `or`.
_NEGATION, _COMPARISON = 3, 4
_BINDING = {"or": 1, "and": 2, "+": 5, "-": 5, "*": 6, "/": 6, "%": 6}
_BINDING |= dict.fromkeys(COMPARISONS, _COMPARISON)

Kind = Literal[
    "number", "name", "quoted", "text", "sign", "call", "index", "chained", "end",
    "field", "for", "reduce",
]  # fmt: skip


class Step(NamedTuple):
    """A token, which the parser gives its `arity` and the `span` of text that it is the value of.

    A "chained" step is the second comparison in `a < b < c`. Its arguments are `a < b` and `c`.

    `sum(dr[i,j] for i, j in Jet)` has three steps. The "for" step comes first, so that its reader
    knows the indices before the body uses them. `dr[i,j]` is a "field" step. The "reduce" step is
    the call, and its arguments are the clause and the body.
    """

    kind: Kind
    text: str
    position: int
    span: slice
    arity: int = 0
    unit: str | None = None
    # Whether a number's unit is written without square brackets.
    is_unit_bare: bool = False
    # Whether such a unit has a power that is spaced, or spelled otherwise than in printed formulas.
    is_power_loose: bool = False
    # Whether it stands alone in round brackets.
    is_enclosed: bool = False
    # What is taken from the result of a call, as `pt` is in `best_pair(...).pt`.
    field: str = ""
    # The indices of a "field" or "for" step, or else the objects in `for l1 <-> l2, b1 <-> b2`.
    names: tuple[str, ...] = ()
    groups: tuple[tuple[str, ...], ...] = ()

    @property
    def place(self) -> str:
        return f"{self.text[:30]!r} at character {self.position + 1}"


def read(
    text: str,
    build: Callable[..., Result],
    may_be_column: Callable[[str], bool],
    is_column: Callable[[str], bool] = lambda _: False,
) -> Result:
    """What `build` makes of the text. It is called with each step and that step's arguments.

    A name that `may_be_column` is refused as a unit without square brackets, and `pi` or `not` is
    an ordinary name if it `is_column`.
    """
    if len(text) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
    stack: list[Result] = []
    for step in _Parser(text, is_column).whole():
        if step.is_unit_bare:
            _refuse_column_as_unit(step, may_be_column)
        first = len(stack) - step.arity
        stack[first:] = [build(step, *stack[first:])]
    return stack[0]


def number_of(step: Step) -> float:
    return math.pi if step.text == "pi" else float(step.text)


def function_of(step: Step, functions: Mapping[tuple[str, int], Result]) -> Result:
    """What a call means, among functions that are keyed by name and number of arguments."""
    for name in (step.text, step.text.lower()):
        if (name, step.arity) in functions:
            return functions[name, step.arity]
        if counts := sorted(str(count) for each, count in functions if each == name):
            raise ValueError(
                f"{step.text} takes {' or '.join(counts)} argument(s), not {step.arity}"
            )
    choices = ", ".join(sorted({name for name, _ in functions}))
    raise ValueError(f"unknown function {step.text!r}; choose from {choices}")


def quoted(name: str) -> str:
    """A column's name as it has to be written in an expression."""
    is_plain = re.fullmatch(_NAME, name) and name not in ("pi", *_KEYWORDS)
    return name if is_plain else f"`{name.replace('`', '``')}`"


def names_in(text: str) -> set[str]:
    """Every name that the text may refer to, within backticks and before an index too."""
    found = set()
    for token in _tokens(text):
        if token.kind in ("name", "quoted"):
            found |= {token.text, token.text.partition("[")[0]}
        if token.kind == "quoted":
            found |= names_in(token.text)
    return found


def with_pi_in_digits(text: str) -> str:
    """The same text for a table in which `pi` is the name of a column."""
    return _TOKEN.sub(lambda match: repr(math.pi) if match["name"] == "pi" else match[0], text)


def with_numbers_enclosed(text: str) -> str:
    """The same text with each number that has no unit in round brackets."""
    return _TOKEN.sub(lambda it: f"({it[0]})" if it[0] == it["number"] else it[0], text)


def _refuse_column_as_unit(number: Step, may_be_column: Callable[[str], bool]) -> None:
    """To pint, `2 pt` is two pints and `2 m` is two metres."""
    digits, unit = number.text[:30], str(number.unit)
    name = unit.partition("*")[0]
    if not is_usual(name) and may_be_column(name):
        raise ValueError(
            f"write {digits}*{unit} for a product, or {digits} [{unit}] for a number with a unit "
            f"(at character {number.position + 1})"
        )


def _tokens(text: str) -> Iterator[Step]:
    for match in _TOKEN.finditer(text):
        where = match.start(), slice(*match.span())
        if match["number"]:
            bare = match["unit"] and "".join(
                PLAIN_SIGNS.get(it, it.strip()) for it in match["unit"]
            )
            unit, is_loose = (
                bare or match["bracketed"],
                bare and not _TIGHT.fullmatch(match["unit"]),
            )
            yield Step("number", match["number"], *where, 0, unit, bool(bare), bool(is_loose))
        elif match["quoted"] is not None:
            yield Step("quoted", match["quoted"].replace("``", "`"), *where)
        elif match["text"]:
            yield Step("text", match[0][1:-1].replace(2 * match[0][0], match[0][0]), *where)
        else:
            yield Step(
                "name" if match["name"] else "sign", _SPELLINGS.get(match[0], match[0]), *where
            )
    yield Step("end", "", len(text), slice(len(text), len(text)))


class _Parser:
    """Precedence climbing, so that a long sum needs no recursion."""

    def __init__(self, text: str, is_column: Callable[[str], bool]) -> None:
        self.tokens = list(_tokens(text))[::-1]
        self.is_column = is_column
        self.steps: list[Step] = []
        self.end = self.nesting = 0

    @property
    def next(self) -> Step:
        return self.tokens[-1]

    @property
    def next_sign(self) -> str:
        """The next token's text, if it could be an operator."""
        return self.next.text if self.next.kind in ("sign", "name") else ""

    def take(self) -> Step:
        self.end = self.next.span.stop
        return self.tokens.pop()

    def accept(self, *signs: str) -> Step | None:
        return self.take() if self.next_sign in signs else None

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            self.fail(repr(sign))

    def fail(self, expected: str) -> NoReturn:
        token = self.next
        found = "its end" if token.kind == "end" else repr(token.text[:30])
        hint = "; compare with ==" if self.next_sign == "=" else ""
        raise ValueError(
            f"expected {expected} at character {token.position + 1} of the expression, "
            f"found {found}{hint}"
        )

    def add(self, token: Step, kind: Kind, first: Step, arity: int = 0) -> None:
        """Record a step that is the value of the text from the token `first` up to here."""
        if len(self.steps) == MAX_NODES:
            raise ValueError(f"the expression has more than {MAX_NODES} nodes")
        span = slice(first.position, self.end)
        self.steps.append(token._replace(kind=kind, span=span, arity=arity))

    def whole(self) -> list[Step]:
        self.expression()
        if self.next.kind != "end":
            self.fail("an operator")
        return self.steps

    def expression(self, above: int = 0) -> None:
        first, previous = self.next, 0
        self.operand()
        while (binding := _BINDING.get(self.next_sign, 0)) > above:
            sign = self.take()
            self.expression(binding)
            self.add(sign, "chained" if binding == previous == _COMPARISON else "sign", first, 2)
            previous = binding

    def operand(self) -> None:
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise ValueError(f"the expression is nested more than {MAX_NESTING} deep")
        first = self.next
        if self.accept("+"):
            self.operand()
        elif self.accept("-"):
            self.operand()
            self.add(first, "sign", first, 1)
        elif self.next_sign == "not" and not (first.kind == "name" and self.is_column("not")):
            self.take()
            self.expression(_NEGATION)
            self.add(first, "sign", first, 1)
        else:
            self.atom()
            while bracket := self.accept("["):
                self.expression()
                self.expect("]")
                self.add(bracket, "index", first, 2)
            if first.is_unit_bare and self.next_sign == "**":
                raise ValueError(f"put the quantity {first.place} in brackets to raise it")
            if sign := self.accept("**"):
                self.operand()
                self.add(sign, "sign", first, 2)
        self.nesting -= 1

    def atom(self) -> None:
        if self.accept("("):
            before = len(self.tokens)
            self.expression()
            if len(self.tokens) == before - 1:
                self.steps[-1] = self.steps[-1]._replace(is_enclosed=True)
            self.expect(")")
            return
        if self.next.kind in ("sign", "end"):
            self.fail("a number, a name or '('")
        token = self.take()
        if token.kind == "name" and self.accept("("):
            arity, start = 1, len(self.steps)
            self.expression()
            if self.next_sign == "for":
                self.clause(start)
                self.expect(")")
                self.add(token, "reduce", token, 2)
                return
            while self.accept(","):
                self.expression()
                arity += 1
            self.expect(")")
            if token.text.lower() == BEST_PAIR and self.accept("."):
                if self.next.kind != "name":
                    self.fail("a quantity of the pair, such as pt")
                token = token._replace(field=self.take().text)
            self.add(token, "call", token, arity)
        elif token.kind in ("name", "quoted") and self.has_indices_next():
            self.take()
            token = token._replace(names=self.names())
            self.expect("]")
            self.add(token, "field", token)
        elif token.kind == "name" and token.text == "pi" and not self.is_column("pi"):
            self.add(token, "number", token)
        else:
            self.add(token, token.kind, token)

    def has_indices_next(self) -> bool:
        """Whether `[i]` or `[i,` follows, and not a position or a condition."""
        if self.next_sign != "[" or len(self.tokens) < 4:
            return False
        after, index = self.tokens[-3:-1]
        return index.kind == "name" and after.kind == "sign" and after.text in ("]", ",")

    def name(self) -> Step:
        if self.next.kind not in ("name", "quoted"):
            self.fail("a name")
        return self.take()

    def names(self) -> tuple[str, ...]:
        names = [self.name().text]
        while self.accept(","):
            names.append(self.name().text)
        return tuple(names)

    def group(self, first: str) -> tuple[str, ...]:
        self.expect("<->")
        names = [first, self.name().text]
        while self.accept("<->"):
            names.append(self.name().text)
        return tuple(names)

    def clause(self, start: int) -> None:
        """Read a `for` clause, and put its step before the body's, which begin at `start`."""
        first = self.take()
        names = self.names()
        if len(names) == 1 and self.next_sign == "<->":
            groups = [self.group(names[0])]
            while self.accept(","):
                groups.append(self.group(self.name().text))
            source = first._replace(groups=tuple(groups))
        else:
            self.expect("in")
            source = self.name()._replace(names=names)
        if self.next_sign in ("for", "if"):
            raise ValueError(
                f"{self.next.place} cannot follow a for clause; pairs are written "
                "'for i, j in LIST', and every object of the list counts"
            )
        self.add(source, "for", first)
        self.steps.insert(start, self.steps.pop())
