"""Text to tree. The text is never run."""

import math
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import NamedTuple, NoReturn

from dcsr.formulas.trees import PI, Constant, DimensionError, Leaf, Nodes, apply, evaluate, expanded
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS, UnitSystem
from dcsr.tables.units import ENERGY_UNIT, as_fraction

MAX_LENGTH = 100_000
MAX_NODES = 5_000
MAX_NESTING = 60

NAME = r"[^\W\d][\w.]*(?:\[\d+\][\w.]*)?"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_UNIT = r"[^\W\d]+(?:(?:\*\*|\^)(?:-?[0-9]+(?:\.[0-9]+)?|\(-?[0-9]+(?:/[0-9]+)?\)))?"
_TOKEN = re.compile(
    rf"(?P<number>{_NUMBER})(?:\s*\[(?P<compound>[^\]]*)\]"
    rf"|(?:\s+|(?={ENERGY_UNIT}\b))(?P<unit>{_UNIT})(?![\w(]))?"
    rf"|(?P<name>{NAME})|`(?P<quoted>(?:[^`]|``)*)`|(?P<sign>\*\*|[-+*/^(),−×÷·])|(?P<other>\S)"
)
_PLAIN_SIGNS = {"^": "**", "−": "-", "×": "*", "·": "*", "÷": "/"}


class Token(NamedTuple):
    kind: str
    text: str
    position: int
    unit: str | None = None
    is_unit_bare: bool = False


class Scope:
    """What names mean: columns with their units, definitions, and users' operators."""

    def __init__(
        self,
        units: Mapping[str, str | None] | None,
        definitions: Mapping[str, str] | None = None,
        operators: Iterable[ops.Operator] = (),
    ) -> None:
        self.system = UnitSystem()
        self.units = units
        self.definitions = dict(definitions or {})
        self.functions = ops.FUNCTIONS | {
            operator.name: operator for operator in operators if operator.definition is not None
        }
        self.nesting = 0
        self._leaves: dict[str, Leaf] = {}
        self._being_defined: list[str] = []

    def knows(self, name: str) -> bool:
        return name in self.definitions or name in (self.units or ())

    def leaf(self, name: str) -> Leaf:
        if name not in self._leaves:
            self._leaves[name] = (
                self._defined(name) if name in self.definitions else self._read(name)
            )
        return self._leaves[name]

    def parse(self, text: str) -> Nodes:
        if not isinstance(text, str):
            raise ValueError(f"a formula is text, not {type(text).__name__}")
        if len(text) > MAX_LENGTH:
            raise ValueError(f"the formula is longer than {MAX_LENGTH} characters")
        nodes = _Parser(text, self).whole()
        if _expanded_size(nodes, {}) > MAX_NODES:
            raise ValueError(f"the formula has more than {MAX_NODES} nodes when written out")
        return nodes

    def _read(self, name: str) -> Leaf:
        if self.units is not None and name not in self.units:
            for renamed in (f"m{name[1:]}", f"m{name[1:]}_") if name.startswith("et_") else ():
                if renamed in self.definitions:
                    raise ValueError(f"the invariant {name!r} is now called {renamed!r}")
            close = get_close_matches(name, [*self.units, *self.definitions], 1)
            advice = f"did you mean {close[0]!r}?" if close else "name it in units or the inputs"
            raise ValueError(f"column {name!r} has no unit or is no input; {advice}")
        unit = None if self.units is None else self.units[name]
        try:
            dimension, factor = self.system.resolve(unit)
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from None
        return Leaf(name, dimension, unit, factor)

    def _defined(self, name: str) -> Leaf:
        if name in self._being_defined:
            raise ValueError(f"{name!r} is defined in terms of itself")
        self._being_defined.append(name)
        nodes = self.parse(self.definitions[name])
        self._being_defined.pop()
        return Leaf(name, nodes[0].ret, definition=nodes)


def constant_text(name: str, quantity: str | float) -> str:
    """A quantity such as "80.4 GeV/c**2" as a formula, where a compound unit needs brackets."""
    match = re.fullmatch(rf"\s*([-+]?{_NUMBER})\s*([^\[\]]*)", str(quantity))
    if not match:
        raise ValueError(f"constant {name!r} must be a number and its unit, such as '80.4 GeV'")
    return f"{match[1]} [{match[2]}]"


def with_pi_in_digits(text: str) -> str:
    """A printed formula, for a scope in which `pi` is the name of a column."""
    return _TOKEN.sub(lambda match: repr(math.pi) if match["name"] == "pi" else match[0], text)


def _expanded_size(nodes: Nodes, known: dict[Leaf, int]) -> int:
    size = 0
    for node in nodes:
        if isinstance(node, Leaf) and node.definition:
            if node not in known:
                known[node] = _expanded_size(node.definition, known)
            size += known[node]
        else:
            size += 1
    return size


def _tokens(text: str) -> Iterable[Token]:
    for match in _TOKEN.finditer(text):
        if match["number"]:
            unit = match["compound"] or match["unit"]
            yield Token("number", match["number"], match.start(), unit, bool(match["unit"]))
        elif match["quoted"] is not None:
            yield Token("quoted", match["quoted"].replace("``", "`"), match.start())
        else:
            yield Token(match.lastgroup or "", _PLAIN_SIGNS.get(match[0], match[0]), match.start())
    yield Token("end", "", len(text))


class _Parser:
    """Recursive descent, with Python's precedence."""

    def __init__(self, text: str, scope: Scope) -> None:
        self.scope = scope
        self.tokens = list(_tokens(text))[::-1]
        if len(self.tokens) > 4 * MAX_NODES:
            raise ValueError(f"the formula has more than {MAX_NODES} nodes")

    def whole(self) -> Nodes:
        nodes = self.sum()
        if self.tokens[-1].kind != "end":
            self.fail("an operator")
        return nodes

    def fail(self, expected: str) -> NoReturn:
        token = self.tokens[-1]
        found = "its end" if token.kind == "end" else repr(token.text[:30])
        raise ValueError(
            f"expected {expected} at character {token.position + 1} of the formula, found {found}"
        )

    def take(self, *signs: str) -> Token | None:
        token = self.tokens[-1]
        return self.tokens.pop() if token.kind == "sign" and token.text in signs else None

    def close(self) -> None:
        if not self.take(")"):
            self.fail("')'")

    def build(self, token: Token, operator: ops.Operator, *branches: Nodes) -> Nodes:
        if operator.rule.takes == "same":
            # Zero is zero in every unit, which makes max(0, x) legal.
            dimension = next((b[0].ret for b in branches if b != [Constant(0.0)]), DIMENSIONLESS)
            zero: Nodes = [Constant(0.0, dimension)]
            branches = tuple(zero if b == [Constant(0.0)] else b for b in branches)
        try:
            return apply(operator, *branches)
        except DimensionError as error:
            raise DimensionError(
                f"{error} ({token.text!r} at character {token.position + 1} of the formula)"
            ) from None

    def sum(self) -> Nodes:
        nodes = self.product()
        while sign := self.take("+", "-"):
            nodes = self.build(sign, ops.built_in(sign.text), nodes, self.product())
        return nodes

    def product(self) -> Nodes:
        nodes = self.signed()
        while sign := self.take("*", "/"):
            nodes = self.build(sign, ops.built_in(sign.text), nodes, self.signed())
        return nodes

    def signed(self) -> Nodes:
        self.scope.nesting += 1
        if self.scope.nesting > MAX_NESTING:
            raise ValueError(f"the formula is nested more than {MAX_NESTING} deep")
        sign = self.take("-", "+")
        nodes = self.signed() if sign else self.raised()
        self.scope.nesting -= 1
        if sign is None or sign.text == "+":
            return nodes
        if isinstance(nodes[0], Constant):
            return [Constant(-nodes[0].value, nodes[0].ret)]
        return apply(ops.NEG, nodes)

    def raised(self) -> Nodes:
        base = self.atom()
        sign = self.take("**")
        if sign is None:
            return base
        exponent = self.signed()
        if exponent[0].ret is not DIMENSIONLESS:
            raise DimensionError(f"an exponent must be a pure number, not {exponent[0].ret}")
        if any(isinstance(node, Leaf) for node in exponent):
            if base[0].ret is not DIMENSIONLESS:
                raise DimensionError(f"a base in {base[0].ret} needs a fixed exponent")
            return apply(ops.EXP, apply(ops.MUL, exponent, apply(ops.LOG, base)))
        value = float(evaluate(expanded(exponent), {}, 1)[0])
        if not abs(value) <= 1000:
            raise ValueError(f"the exponent at character {sign.position + 1} is beyond ±1000")
        if base[0].ret is not DIMENSIONLESS and abs(as_fraction(value) - value) > 1e-12:
            raise DimensionError(f"a base in {base[0].ret} needs a simple fraction as its exponent")
        return apply(ops.power(value), base)

    def atom(self) -> Nodes:
        if self.take("("):
            nodes = self.sum()
            self.close()
            return nodes
        if self.tokens[-1].kind not in ("number", "name", "quoted"):
            self.fail("a number, a name or '('")
        token = self.tokens.pop()
        if token.kind == "number":
            return self.number(token)
        if token.kind == "name" and self.take("("):
            return self.function(token)
        if token.kind == "name" and token.text == "pi" and not self.scope.knows("pi"):
            return [PI]
        return [self.scope.leaf(token.text)]

    def number(self, token: Token) -> Nodes:
        digits = token.text[:30]
        if token.unit and token.is_unit_bare:
            # To pint, `2 pt` is two pints and `2 m` two metres.
            name = re.split(r"[*^]", token.unit)[0]
            may_be_column = self.scope.units is None or self.scope.knows(name)
            if may_be_column and not re.fullmatch(ENERGY_UNIT, name):
                raise ValueError(
                    f"write {digits}*{token.unit} for a product, or {digits} [{token.unit}] for a "
                    f"number with a unit (character {token.position + 1} of the formula)"
                )
        dimension, factor = self.scope.system.resolve(token.unit)
        if not math.isfinite(value := float(token.text) * factor):
            raise ValueError(f"the number {digits} is too large")
        return [Constant(value, dimension)]

    def function(self, token: Token) -> Nodes:
        functions = self.scope.functions
        operator = functions.get(token.text) or functions.get(token.text.lower())
        if operator is None:
            raise ValueError(f"unknown function {token.text!r}; choose from {', '.join(functions)}")
        arguments = [self.sum()]
        while self.take(","):
            arguments.append(self.sum())
        self.close()
        if len(arguments) != operator.arity:
            raise ValueError(
                f"{token.text} takes {operator.arity} argument(s), not {len(arguments)}"
            )
        return self.build(token, operator, *arguments)
