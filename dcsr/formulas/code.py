"""Tree to the source of a stand-alone NumPy or C++ function."""

import json
import keyword
import re
from collections.abc import Sequence
from dataclasses import dataclass

from dcsr.formulas.printing import Piece, infix, number_piece
from dcsr.formulas.trees import Constant, Leaf, Nodes, leaves_of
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
_PYTHON_WORDS = (*keyword.kwlist, "np", "math", "functools", "float", "abs")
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
    name, names = _identifiers(function, _PYTHON_WORDS)
    steps, result = _statements(function, names, "python")
    steps[:0] = [
        (names[leaf], f"np.asarray({names[leaf]}, dtype=float)") for leaf in function.inputs
    ]
    body = [f"# {line}" for line in _legend(function, names)]
    body += [f"{variable} = {value}" for variable, value in steps] + [f"return {result}"]
    code = " ".join([result, *(value for _, value in steps)])
    imports = [f"import {module}\n" for module in ("functools", "math") if f"{module}." in code]
    arguments = ", ".join(names[leaf] for leaf in function.inputs)
    header = f"{''.join(imports)}import numpy as np\n\n\ndef {name}({arguments}):\n"
    return header + "".join(f"    {line}\n" for line in body)


def to_cpp(function: Function) -> str:
    name, names = _identifiers(function, _CPP_WORDS.split())
    steps, result = _statements(function, names, "cpp")
    arguments = [names[leaf] for leaf in function.inputs]
    body = [
        f"{'' if variable in arguments else 'const double '}{variable} = {value};"
        for variable, value in steps
    ] + [f"return {result};"]
    body[:0] = [
        f"const auto {helper} = [](double a, double b) "
        f"{{ return a {sign} b || std::isnan(a) ? a : b; }};"
        for helper, sign in _CPP_HELPERS.items()
        if any(f"{helper}(" in line for line in body)
    ]
    columns = ", ".join(leaf.name for leaf in function.inputs)
    usage = f"RDataFrame: Define({json.dumps(function.name)}, {json.dumps(f'{name}({columns})')})"
    comments = "".join(f"// {line}\n" for line in (*_legend(function, names), usage))
    signature = f"inline double {name}({', '.join(f'double {each}' for each in arguments)})"
    lines = "".join(f"    {line}\n" for line in body)
    return f"#include <algorithm>\n#include <cmath>\n\n{comments}{signature} {{\n{lines}}}\n"


def _identifiers(function: Function, reserved: Sequence[str]) -> tuple[str, dict[Leaf, str]]:
    """Distinct, legal names for the function and its leaves. A legal name stays as it is."""
    taken = set(reserved)

    def claim(name: str) -> str:
        legal = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        legal = legal if legal[:1].isalpha() else f"x{legal}"
        while legal in taken:
            legal += "_"
        taken.add(legal)
        return legal

    leaves = leaves_of([*function.inputs, *function.nodes])
    legal_first = sorted(leaves, key=lambda leaf: not leaf.name.isidentifier())
    names = {leaf: claim(leaf.name) for leaf in legal_first}
    return claim(function.name), names


def _statements(
    function: Function, names: dict[Leaf, str], language: str
) -> tuple[list[tuple[str, str]], str]:
    """Assignments that convert units and work out definitions, then the result."""

    def terminal(node: Leaf | Constant) -> Piece:
        return (
            Piece(names[node]) if isinstance(node, Leaf) else number_piece(repr(float(node.value)))
        )

    def spelled(operator: Operator, *arguments: Piece) -> Piece:
        return Piece(getattr(operator, language).format(*(each.text for each in arguments)))

    steps = []
    for leaf in leaves_of(function.nodes):
        if leaf.definition:
            steps.append((names[leaf], infix(leaf.definition, terminal, spelled)))
        elif leaf.factor != 1:
            steps.append((names[leaf], f"{names[leaf]}*{leaf.factor!r}"))
    result = infix(function.nodes, terminal, spelled)
    return steps, result if function.factor == 1 else f"({result})*{function.factor!r}"


def _legend(function: Function, names: dict[Leaf, str]) -> list[str]:
    """Comments on the result and the inputs. JSON quoting keeps a user's text inside them."""

    def unit_phrase(unit: str | None) -> str:
        return f" in {json.dumps(unit)}" if unit else ""

    lines = [
        f"{names[leaf]}: column {json.dumps(leaf.name)}{unit_phrase(leaf.unit)}"
        for leaf in function.inputs
    ]
    return [f"Returns {json.dumps(function.name)}{unit_phrase(function.unit)}.", *lines]
