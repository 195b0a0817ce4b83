"""Tree to the source of a stand-alone NumPy or C++ function."""

import json
import keyword
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dcsr.formulas.categories import Indicator, TextColumn
from dcsr.formulas.list_code import (
    RESERVED,
    CppStatements,
    ListStatements,
    NumPyStatements,
    indented,
)
from dcsr.formulas.printing import Piece, infix, number_piece
from dcsr.formulas.trees import Constant, Leaf, Nodes, leaves_of, unrolled
from dcsr.tables.operators import Operator

_CPP_WORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
constinit continue decltype default delete do double dynamic_cast else enum explicit export extern
false float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr
operator or or_eq private protected public register reinterpret_cast requires return short signed
sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
std main lesser greater errno linux unix math_errhandling NAN INFINITY NULL EOF DOMAIN OVERFLOW
UNDERFLOW MAXFLOAT M_E M_PI M_PI_2 M_PI_4 M_1_PI M_2_PI M_LN2 M_LN10 M_LOG2E M_LOG10E M_SQRT2
M_SQRT1_2 M_2_SQRTPI HUGE_VAL
"""
_PYTHON_WORDS = (*keyword.kwlist, "np", "math", "functools", "float", "abs", "ValueError")
# Unlike std::min and std::fmin, these pass NaN on from either side, as NumPy does.
_CPP_HELPERS = {"lesser": "<", "greater": ">"}


@dataclass(frozen=True)
class Function:
    """A tree with what its code needs: `factor` takes its value to `unit`."""

    name: str
    nodes: Nodes
    inputs: Sequence[Leaf]
    unit: str
    factor: float


def to_python(function: Function) -> str:
    source = _Source(function, "python", _PYTHON_WORDS, NumPyStatements)
    arrays = [
        f"{it} = np.asarray({it}, dtype={'np.str_' if isinstance(leaf, TextColumn) else 'float'})"
        for leaf, it in source.arguments.items()
    ]
    for name, known, refusal in source.category_checks():
        arrays.append(f"if not np.isin({name}, [{', '.join(known)}]).all():")
        arrays.append(f"    raise ValueError({refusal})")
    body = source.enclosed([*arrays, *source.lines, f"return {source.result}"])
    code = " ".join(body)
    imports = [f"import {module}\n" for module in ("functools", "math") if f"{module}." in code]
    signature = f"def {source.name}({', '.join(source.arguments.values())}):"
    comments = [f"# {line}" for line in _legend(function, source.arguments)]
    lines = "\n".join(indented([*comments, *body]))
    return f"{''.join(imports)}import numpy as np\n\n\n{signature}\n{lines}\n"


def to_cpp(function: Function) -> str:
    source = _Source(function, "cpp", _CPP_WORDS.split(), CppStatements, ";")
    checks = []
    for name, known, refusal in source.category_checks():
        checks.append(f"if ({' && '.join(f'{name} != {each}' for each in known)})")
        checks.append(f"    throw std::invalid_argument({refusal});")
    body = source.enclosed([*checks, *source.lines, f"return {source.result};"])
    body[:0] = [
        f"const auto {helper} = [](double a, double b) "
        f"{{ return a {sign} b || std::isnan(a) ? a : b; }};"
        for helper, sign in _CPP_HELPERS.items()
        if any(f"{helper}(" in line for line in body)
    ]
    call = f"{source.name}({', '.join(leaf.name for leaf in function.inputs)})"
    usage = f"RDataFrame: Define({json.dumps(function.name)}, {json.dumps(call)})"
    comments = "".join(f"// {line}\n" for line in (*_legend(function, source.arguments), usage))
    # An RVec of floats or integers converts itself.
    arguments = ", ".join(f"{_cpp_type(leaf)} {name}" for leaf, name in source.arguments.items())
    headers = ["algorithm", "cmath", *["stdexcept"] * bool(source.has_lists or checks)]
    headers += ["string"] * any(isinstance(leaf, TextColumn) for leaf in function.inputs)
    headers += ["ROOT/RVec.hxx"] * source.has_lists
    includes = "".join(f"#include <{header}>\n" for header in headers)
    lines = "\n".join(indented(body))
    return f"{includes}\n{comments}inline double {source.name}({arguments}) {{\n{lines}\n}}\n"


def _cpp_type(column: Leaf) -> str:
    if isinstance(column, TextColumn):
        return "const std::string&"
    return "ROOT::RVec<double>" if column.over else "double"


class _Source:
    """A function in one language: the `lines` that convert units and work out parts, then `result`.

    The function and its leaves get distinct, legal names. A legal name stays as it is.
    """

    def __init__(
        self,
        function: Function,
        language: str,
        reserved: Sequence[str],
        statements: Callable[..., ListStatements],
        end: str = "",
    ) -> None:
        self.has_lists = any(leaf.over for leaf in function.inputs)
        self._language, self._taken = language, {*reserved, *(RESERVED if self.has_lists else ())}
        every = leaves_of([*function.inputs, *function.nodes])
        leaves = [leaf for leaf in every if leaf.definition or not leaf.sources]
        legal_first = sorted(leaves, key=lambda leaf: not leaf.name.isidentifier())
        names = {leaf: self._claim(leaf.name) for leaf in legal_first}
        self.name = self._claim(function.name)
        self.arguments = {leaf: names[leaf] for leaf in function.inputs}
        self.lines: list[str] = []
        self._statements = statements(names, self._claim, self._text, self.lines)
        for leaf in leaves_of(function.nodes):
            if isinstance(leaf, Indicator):
                value = f"1.0*({names[leaf.column]} == {self._literal(leaf.category)})"
                self.lines.append(self._statements.assignment(names[leaf], value))
            elif leaf.definition:
                value = self._text(leaf.definition)
                self.lines.append(self._statements.assignment(names[leaf], value))
            elif leaf.factor != 1:
                self.lines.append(f"{names[leaf]} = {names[leaf]}*{leaf.factor!r}{end}")
        result = self._text(function.nodes)
        self.result = result if function.factor == 1 else f"({result})*{function.factor!r}"

    def enclosed(self, body: list[str]) -> list[str]:
        return self._statements.enclosed(body, self.arguments) if self.has_lists else body

    def category_checks(self) -> Iterator[tuple[str, list[str], str]]:
        """Each text argument that must hold known categories, with those and the error message."""
        for leaf, name in self.arguments.items():
            if isinstance(leaf, TextColumn) and leaf.is_complete:
                refusal = f'"{name} holds an unknown category"'
                yield name, [*map(self._literal, leaf.categories)], refusal

    def _literal(self, text: str) -> str:
        if self._language == "python":
            return ascii(text)
        # Octal escapes end after three digits, and so cannot swallow the next character.
        plain = re.compile(r"[\w +*/=<>.,:;()-]", re.ASCII).fullmatch
        spelled = (chr(it) if plain(chr(it)) else f"\\{it:03o}" for it in text.encode())
        return f'"{"".join(spelled)}"'

    def _claim(self, name: str) -> str:
        legal = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        legal = legal if legal[:1].isalpha() else f"x{legal}"
        while legal in self._taken:
            legal += "_"
        self._taken.add(legal)
        return legal

    def _text(self, nodes: Nodes) -> str:
        nodes = unrolled(nodes)
        # In the order of reading, which is then the order of the statements.
        pieces = {node: self._statements.piece(node) for node in nodes if isinstance(node, Leaf)}

        def terminal(node: Leaf | Constant) -> Piece:
            return pieces[node] if isinstance(node, Leaf) else number_piece(repr(float(node.value)))

        def spelled(operator: Operator, *arguments: Piece) -> Piece:
            return Piece(getattr(operator, self._language).format(*(it.text for it in arguments)))

        return infix(nodes, terminal, spelled)


def _legend(function: Function, names: dict[Leaf, str]) -> list[str]:
    """Comments on the result and the inputs. JSON quoting keeps a user's text inside them."""

    def unit_phrase(unit: str | None) -> str:
        return f" in {json.dumps(unit)}" if unit else ""

    lines = [
        f"{names[leaf]}: column {json.dumps(leaf.name)}{unit_phrase(leaf.unit)}"
        + (", a list for each event" if leaf.over else "")
        + (", as text" if isinstance(leaf, TextColumn) else "")
        for leaf in function.inputs
    ]
    return [f"Returns {json.dumps(function.name)}{unit_phrase(function.unit)}.", *lines]
