"""The statements of NumPy and C++ that compute a formula's sums for one event."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping

from dcsr.formulas.printing import Piece
from dcsr.formulas.reductions import FIRST, OBJECTS, OTHERS, PAIRS, Field, Reduction
from dcsr.formulas.trees import Leaf, Nodes

# What these statements use besides the names that they claim.
RESERVED = (
    *("i", "j", "over", "of_event", "events", "rows"),
    *("len", "zip", "map", "range", "hasattr", "ValueError", "ROOT"),
)


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


class ListStatements(ABC):
    """Adds to `lines` whatever a leaf needs, when it is first spelled.

    `names` has the variable of each column, `claim` gives an unused name, and `text` spells a
    tree, for which it calls `piece` in turn.
    """

    # The index of a list's first object.
    first = "0"

    def __init__(
        self,
        names: dict[Leaf, str],
        claim: Callable[[str], str],
        text: Callable[[Nodes], str],
        lines: list[str],
    ) -> None:
        self.names, self.claim, self.text, self.lines = names, claim, text, lines
        self.lists: dict[str, list[str]] = {}
        for column, name in names.items():
            if column.over:
                self.lists.setdefault(column.over, []).append(name)
        self.lengths = {over: claim(f"n_{over}") for over in self.lists}
        self._functions: dict[tuple[str, str, int], str] = {}
        self._numbers = itertools.count(1)
        # The statements and the inner reductions of the body that is being spelled.
        self._bodies: list[tuple[list[str], dict[Leaf, str]]] = []

    def piece(self, leaf: Leaf) -> Piece:
        if isinstance(leaf, Field):
            return Piece(self._field(leaf))
        is_inner = isinstance(leaf, Reduction) and leaf.indices == OTHERS
        lines, names = self._bodies[-1] if is_inner else (self.lines, self.names)
        if leaf not in names:
            if isinstance(leaf, Reduction):
                self._bodies.append(([], {}))
                term = self.text(leaf.body)
                names[leaf] = self.claim(f"{leaf.kind}_{next(self._numbers)}")
                lines += self.reduction(names[leaf], leaf, self._bodies.pop()[0], term)
            else:
                value = self.text(leaf.sources)
                names[leaf] = self.claim(leaf.name)
                lines.append(self.assignment(names[leaf], value))
        return Piece(names[leaf])

    def _field(self, field: Field) -> str:
        if not field.is_derived:
            index = self.first if field.indices == (FIRST,) else field.indices[0]
            return f"{self.names[field.columns[field.quantity]]}[{index}]"
        key = field.over, field.quantity, len(field.indices)
        if key not in self._functions:
            value, indices = self.text(field.derivation()), PAIRS[: len(field.indices)]
            name = self.claim(f"{field.over}_{field.quantity}_{''.join(indices)}")
            self.lines.append(self.function(name, indices, value))
            self._functions[key] = name
        return f"{self._functions[key]}({', '.join(field.indices)})"

    @abstractmethod
    def assignment(self, name: str, value: str) -> str: ...

    @abstractmethod
    def function(self, name: str, indices: tuple[str, ...], value: str) -> str: ...

    @abstractmethod
    def reduction(self, name: str, node: Reduction, inner: list[str], term: str) -> list[str]:
        """Statements that give `name` the reduction of a `term`, which needs the `inner` ones."""

    @abstractmethod
    def enclosed(self, body: list[str], arguments: Mapping[Leaf, str]) -> list[str]:
        """The body of the exported function, given the statements for one event."""


_UNEQUAL = "the fields of a list differ in length"
_HELPERS = """\
def events(column):
    # An awkward array is far faster to convert in blocks than event by event.
    for start in range(0, len(column), 1000):
        block = column[start : start + 1000]
        yield from block.tolist() if hasattr(block, "tolist") else block

def over(index, reduce, terms, axis=None):
    # Without any terms, every reduction is 0.
    terms = np.broadcast_to(terms, index.shape)
    return reduce(terms, axis, keepdims=axis == 1) if terms.size else np.float64(0)
"""


class NumPyStatements(ListStatements):
    """The index i is a column of the objects' places, and j has all the others in each row."""

    # Unlike an index, a slice serves an empty list too.
    first = ":1, None"

    def assignment(self, name: str, value: str) -> str:
        return f"{name} = {value}"

    def function(self, name: str, indices: tuple[str, ...], value: str) -> str:
        return f"{name} = lambda {', '.join(indices)}: {value}"

    def reduction(self, name: str, node: Reduction, inner: list[str], term: str) -> list[str]:
        index, n = node.indices[-1], self.lengths[node.over]
        if node.indices == OTHERS:
            return [f"{name} = over(j, np.{node.kind}, {term}, axis=1)"]
        indices = [f"i = np.arange({n})[:, None]", f"j = (i + np.arange(1, {n})) % {n}"]
        value = f"{name} = over({index}, np.{node.kind}, {term})"
        return [*indices[: 1 + node.is_over_pairs], *inner, value]

    def enclosed(self, body: list[str], arguments: Mapping[Leaf, str]) -> list[str]:
        checks = []
        for over, (first, *others) in self.lists.items():
            checks.append(f"{self.lengths[over]} = len({first})")
            if others:
                differ = " or ".join(f"len({it}) != {self.lengths[over]}" for it in others)
                checks += [f"if {differ}:", f'    raise ValueError("{_UNEQUAL}")']
        listed, start = ", ".join(arguments.values()), len(arguments)
        return [
            *_HELPERS.split("\n"),
            f"def of_event({listed}):",
            *indented([*body[:start], *checks, *body[start:]]),
            "",
            f"rows = zip(*map(events, [{listed}]), strict=True)",
            "return np.array([of_event(*row) for row in rows], dtype=float)",
        ]


class CppStatements(ListStatements):
    def assignment(self, name: str, value: str) -> str:
        return f"const double {name} = {value};"

    def function(self, name: str, indices: tuple[str, ...], value: str) -> str:
        arguments = ", ".join(f"std::size_t {index}" for index in indices)
        return f"const auto {name} = [&]({arguments}) {{ return {value}; }};"

    def reduction(self, name: str, node: Reduction, inner: list[str], term: str) -> list[str]:
        n = self.lengths[node.over]
        count = {OBJECTS: n, PAIRS: f"({n}*({n} - 1))", OTHERS: f"({n} - 1)"}[node.indices]
        start, step = {
            "sum": ("0.0", f"+= {term}"),
            "mean": ("0.0", f"+= ({term})/{count}"),
            "min": (f"{count} > 0 ? HUGE_VAL : 0.0", f"= lesser({name}, {term})"),
            "max": (f"{count} > 0 ? -HUGE_VAL : 0.0", f"= greater({name}, {term})"),
        }[node.kind]
        lines = [*inner, f"{'if (j != i) ' if 'j' in node.indices else ''}{name} {step};"]
        for it in reversed(node.indices):
            lines = [f"for (std::size_t {it} = 0; {it} < {n}; ++{it}) {{", *indented(lines), "}"]
        return [f"double {name} = {start};", *lines]

    def enclosed(self, body: list[str], arguments: Mapping[Leaf, str]) -> list[str]:
        return [*self._checks(), *body]

    def _checks(self) -> Iterator[str]:
        for over, (first, *others) in self.lists.items():
            yield f"const std::size_t {self.lengths[over]} = {first}.size();"
            if others:
                differ = " || ".join(f"{it}.size() != {self.lengths[over]}" for it in others)
                yield f"if ({differ})"
                yield f'    throw std::invalid_argument("{_UNEQUAL}");'
