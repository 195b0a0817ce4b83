"""The mathematical operators of formulas, cuts and definitions, with one record for each.

The parser, the algebra, the search, the kernels and the exporters all read these records. To add
a function, write its record. To let the search use it, give that a `kernel` and its `gradients`.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cache
from typing import Any, Literal

import numpy as np

from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.units import as_fraction


@dataclass(frozen=True)
class UnitRule:
    """Which dimensions an operator takes; it gives the product of their `powers`."""

    takes: Literal["any", "same", "dimensionless"]
    powers: tuple[float, ...]

    def result(self, arguments: Sequence[Dimension]) -> Dimension | None:
        """The dimension of the result, or None if the operator cannot take these arguments."""
        if self.takes != "any":
            required = arguments[0] if self.takes == "same" else DIMENSIONLESS
            if any(argument is not required for argument in arguments):
                return None
        dimension = DIMENSIONLESS
        for argument, exponent in zip(arguments, self.powers, strict=True):
            dimension *= argument**exponent
        return dimension


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """All that is known of one operator. `function` gives its values on float64 arrays."""

    name: str
    rule: UnitRule
    function: Callable[..., Any]
    _: KW_ONLY

    # An operator with a `sign` is written between its arguments, or before its only one.
    sign: str = ""
    # These format strings spell it where the sign does not. `sympy` is called with that module
    # and the arguments, and is needed only where SymPy has no function of the operator's name.
    python: str = ""
    cpp: str = ""
    latex: str = ""
    sympy: Callable[..., Any] | None = None

    # The search computes the expression `kernel` of the arguments `a` and `b`. There is one of the
    # `gradients` for each argument: the derivative by it, times the chain rule's factor `up`. It
    # may use the value `out`. `dcsr.kernels.loops` says which functions both may call.
    kernel: str = ""
    gradients: tuple[str, ...] = ()
    # A user's operator has this SymPy expression instead, from which both are derived.
    definition: Any = None

    # Columns in degrees are converted for an operator that takes angles, and angles are in radians.
    takes_angles: bool = False
    gives_angle: bool = False

    # The algebra relies on these facts. Their defaults claim nothing, and so are always safe.
    exponent: Fraction | None = None
    # f(−x) = parity·f(x).
    parity: Literal[-1, 1] | None = None
    # Its value is non-negative always, or if any of its arguments is, or if all of them are.
    non_negative_if: Literal["always", "any", "all"] | None = None
    # Its value lies between −1 and 1.
    is_bounded: bool = False
    # It only rises or only falls with one argument, while any other is constant.
    is_monotone: bool = False
    # It is undefined beyond a finite range of arguments.
    has_bounded_domain: bool = False
    # The name of the operator g for which f(g(x)) = x, wherever g(x) is defined.
    inverse: str | None = None

    # Unless a user names it, it stays out of random trees; see `for_laws`.
    is_special: bool = False
    # Its relative frequency in new trees. `rarity` is a factor on that, and on mutations too.
    frequency: float = 0.5
    rarity: float = 1.0
    # How many nodes it counts as when the simplest of equally good formulas is chosen. Under noise,
    # cos(v/c) passes for sqrt(1 − v²/c²), and the algebraic form is the likelier law.
    complexity: int = 1
    # Its relative frequency among the functions of sketches; at 0 they leave it out. They estimate
    # the size of a function that `grows_exponentially` with its namesake in `math`.
    sketch_weight: float = 0.0
    grows_exponentially: bool = False

    def __post_init__(self) -> None:
        if self.kernel and len(self.gradients) != self.arity:
            raise ValueError(f"operator {self.name!r} needs a derivative by each of its arguments")
        if not self.sign and not (self.python and self.cpp and self.latex):
            raise ValueError(f"operator {self.name!r} needs its spelling in NumPy, C++ and LaTeX")

    @property
    def arity(self) -> int:
        return len(self.rule.powers)

    def __repr__(self) -> str:
        return f"Operator({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return (power, (self.exponent,)) if self.name == "pow" else (built_in, (self.name,))


BUILT_IN: dict[str, Operator] = {}


def _operator(name: str, rule: UnitRule, function: Callable[..., Any], **facts: Any) -> Operator:
    """Register a record. By default, a function has its NumPy name in Python and its own in C++."""
    if "sign" not in facts:
        arguments = ", ".join(f"{{{index}}}" for index in range(len(rule.powers)))
        facts.setdefault("python", f"np.{function.__name__}({arguments})")
        facts.setdefault("cpp", f"std::{name}({arguments})")
        command = facts.pop("command", f"\\{name}")
        facts.setdefault("latex", rf"{command}\left({arguments}\right)")
    BUILT_IN[name] = Operator(name, rule, function, **facts)
    return BUILT_IN[name]


def wrap(angle: Any) -> Any:
    """The same angle between −π and π."""
    return angle - 2 * np.pi * np.rint(angle / (2 * np.pi))


def erf(values: Any) -> Any:
    # Imported here, since reading a table should not wait for SciPy.
    from scipy import special

    return special.erf(values)


_ALIKE = UnitRule("same", (1, 0))
_PURE = UnitRule("dimensionless", (0,))
# d|a|ᵖ/da = p·|a|ᵖ/a serves every power, and the kernels then need only one loop for them all.
_POWER_GRADIENTS = ("up * exponent * out / a if a != 0 else zero",)
_LINEAR_GRADIENTS = ("up * out / a if a != 0 else zero",)
_EXTREMUM_GRADIENTS = ("up if out == a else zero", "up if out == b else zero")

# The order of the records is that of the default operators, on which a seeded search depends.
# fmt: off
ADD = _operator(
    "add", _ALIKE, np.add, sign=" + ", sympy=lambda _, a, b: a + b,
    kernel="a + b", gradients=("up", "up"),
    is_monotone=True, frequency=3.0,
)
SUB = _operator(
    "sub", _ALIKE, np.subtract, sign=" - ", sympy=lambda _, a, b: a - b,
    kernel="a - b", gradients=("up", "-up"),
    is_monotone=True, frequency=2.0,
)
MUL = _operator(
    "mul", UnitRule("any", (1, 1)), np.multiply, sign="*", sympy=lambda _, a, b: a * b,
    kernel="a * b", gradients=("up * b", "up * a"),
    is_monotone=True, frequency=5.0,
)
DIV = _operator(
    "div", UnitRule("any", (1, -1)), np.divide, sign="/", sympy=lambda _, a, b: a / b,
    kernel="a / b", gradients=("up / b", "-up * out / b"),
    is_monotone=True, frequency=2.5,
)
NEG = _operator(
    "neg", UnitRule("any", (1,)), np.negative, sign="-", sympy=lambda _, a: -a,
    kernel="-a", gradients=_LINEAR_GRADIENTS,
    is_monotone=True,
)
# The kernels take the size of the argument of a root or a logarithm. `dcsr.formulas.algebra` writes
# that guard into every formula that leaves the search, so what is printed is what was scored.
SQRT = _operator(
    "sqrt", UnitRule("any", (0.5,)), np.sqrt, latex=r"\sqrt{{{0}}}",
    kernel="np.sqrt(abs(a))", gradients=_POWER_GRADIENTS,
    exponent=Fraction(1, 2), frequency=1.5,
)
SQUARE = _operator(
    "square", UnitRule("any", (2,)), np.square, cpp="std::pow({0}, 2)", latex="{0}^{{2}}",
    sympy=lambda _, a: a**2,
    kernel="a * a", gradients=_POWER_GRADIENTS,
    exponent=Fraction(2), inverse="sqrt", frequency=1.0,
)
# Left to evaluate these three, SymPy spends seconds on them, and splits the symbols into re and im.
ABS = _operator(
    "abs", UnitRule("any", (1,)), np.abs, python="np.abs({0})", latex=r"\left|{0}\right|",
    sympy=lambda sympy, a: sympy.Abs(a, evaluate=False),
    kernel="abs(a)", gradients=_LINEAR_GRADIENTS,
    parity=1, non_negative_if="always",
)
MIN = _operator(
    "min", _ALIKE, np.minimum, cpp="lesser({0}, {1})",
    sympy=lambda sympy, a, b: sympy.Min(a, b, evaluate=False),
    kernel="a if a < b else b", gradients=_EXTREMUM_GRADIENTS,
    non_negative_if="all",
)
MAX = _operator(
    "max", _ALIKE, np.maximum, cpp="greater({0}, {1})",
    sympy=lambda sympy, a, b: sympy.Max(a, b, evaluate=False),
    kernel="a if a > b else b", gradients=_EXTREMUM_GRADIENTS,
    non_negative_if="any",
)
SIN = _operator(
    "sin", _PURE, np.sin, takes_angles=True,
    kernel="sin(a)", gradients=("up * cos(a)",),
    parity=-1, is_bounded=True, inverse="asin", complexity=4, sketch_weight=4.0,
)
COS = _operator(
    "cos", _PURE, np.cos, takes_angles=True,
    kernel="cos(a)", gradients=("-up * sin(a)",),
    parity=1, is_bounded=True, inverse="acos", complexity=4, sketch_weight=5.0,
)
EXP = _operator(
    "exp", _PURE, np.exp,
    kernel="exp(a)", gradients=("up * out",),
    non_negative_if="always", is_monotone=True, inverse="log",
    complexity=4, sketch_weight=4.0, grows_exponentially=True,
)
LOG = _operator(
    "log", _PURE, np.log,
    kernel="log(abs(a))", gradients=("up / a",),
    is_monotone=True, inverse="exp", complexity=4, sketch_weight=1.0,
)
_operator(
    "cosh", _PURE, np.cosh,
    kernel="cosh(a)", gradients=("up * sinh(a)",),
    parity=1, non_negative_if="always", complexity=5, sketch_weight=0.5, grows_exponentially=True,
)
_operator(
    "tanh", _PURE, np.tanh,
    kernel="tanh(a)", gradients=("up * (one - out * out)",),
    parity=-1, non_negative_if="all", is_bounded=True, is_monotone=True,
    complexity=5, sketch_weight=0.5,
)
# The inverse circular functions seldom help, and two of them are undefined for most arguments.
_operator(
    "asin", _PURE, np.arcsin, python="np.asin({0})", command=r"\arcsin", gives_angle=True,
    kernel="asin(a)", gradients=("up / np.sqrt(one - a * a)",),
    parity=-1, non_negative_if="all", has_bounded_domain=True,
    rarity=0.1, complexity=5, sketch_weight=0.5,
)
_operator(
    "acos", _PURE, np.arccos, python="np.acos({0})", command=r"\arccos", gives_angle=True,
    kernel="acos(a)", gradients=("-up / np.sqrt(one - a * a)",),
    non_negative_if="always", has_bounded_domain=True,
    rarity=0.1, complexity=5, sketch_weight=0.5,
)
_operator(
    "atan", _PURE, np.arctan, python="np.atan({0})", command=r"\arctan", gives_angle=True,
    kernel="atan(a)", gradients=("up / (one + a * a)",),
    parity=-1, non_negative_if="all", rarity=0.1, complexity=5, sketch_weight=0.5,
)

# The exponent is a branch of the tree here, and so can be fitted. `power` gives the fixed ones.
POWER = _operator(
    "**", UnitRule("dimensionless", (0, 0)), np.power, sign="**", sympy=lambda _, a, b: a**b,
    python="np.power({0}, {1})", cpp="std::pow({0}, {1})", latex="{0}^{{{1}}}",
    kernel="exp(b * log(abs(a)))",
    gradients=(
        "up * b * out / a if a != 0 else zero", "up * out * log(abs(a)) if a != 0 else zero"
    ),
    non_negative_if="all", is_special=True, frequency=1.0, complexity=4,
)
TAN = _operator(
    "tan", _PURE, np.tan, takes_angles=True,
    kernel="sin(a) / cos(a)", gradients=("up * (one + out * out)",),
    parity=-1, inverse="atan", is_special=True, complexity=5, sketch_weight=0.6,
)
SINH = _operator(
    "sinh", _PURE, np.sinh,
    kernel="sinh(a)", gradients=("up * cosh(a)",),
    parity=-1, non_negative_if="all", is_monotone=True,
    is_special=True, complexity=5, sketch_weight=0.6, grows_exponentially=True,
)
_operator(
    "erf", _PURE, erf, python="np.vectorize(math.erf, otypes=[float])({0})",
    command=r"\mathrm{{erf}}",
    kernel="erf(a)", gradients=("up * type(a)(1.1283791670955126) * exp(-a * a)",),
    parity=-1, non_negative_if="all", is_bounded=True, is_monotone=True,
    is_special=True, complexity=6, sketch_weight=0.6,
)
# These two are flat wherever they have a derivative, so no fit could move their edge. Their
# `gradients` are those of a ramp in its place, and a fit keeps a move only if the loss falls.
SIGN = _operator(
    "sign", UnitRule("any", (0,)), np.sign, command=r"\mathrm{{sign}}",
    cpp="[](double a) {{ return a > 0 ? 1.0 : a < 0 ? -1.0 : a; }}({0})",
    sympy=lambda sympy, a: sympy.sign(a, evaluate=False),
    kernel="one if a > zero else (-one if a < zero else a)",
    gradients=("up * type(a)(4) if abs(a) < 0.25 else zero",),
    parity=-1, non_negative_if="all", is_bounded=True, is_special=True, complexity=4,
)
STEP = _operator(
    "step", UnitRule("any", (0,)), lambda a: np.heaviside(a, 0.0), command=r"\Theta",
    python="np.heaviside({0}, 0.0)",
    cpp="[](double a) {{ return a > 0 ? 1.0 : a <= 0 ? 0.0 : a; }}({0})",
    sympy=lambda sympy, a: sympy.Heaviside(a, 0, evaluate=False),
    kernel="one if a > zero else (zero if a <= zero else a)",
    gradients=("up * type(a)(2) if abs(a) < 0.25 else zero",),
    non_negative_if="always", is_bounded=True, is_special=True, complexity=4, sketch_weight=0.4,
)

# The rest have no kernel, so they serve only in the formulas and cuts that people write.
_operator(
    "log10", _PURE, np.log10, command=r"\log_{{10}}", sympy=lambda sympy, a: sympy.log(a, 10),
    is_monotone=True,
)
_operator(
    "hypot", _ALIKE, np.hypot, command=r"\mathrm{{hypot}}",
    sympy=lambda sympy, a, b: sympy.sqrt(a**2 + b**2), non_negative_if="always",
)
_operator(
    "atan2", UnitRule("same", (0, 0)), np.arctan2, command=r"\mathrm{{atan2}}", gives_angle=True,
    sympy=lambda sympy, a, b: sympy.atan2(a, b, evaluate=False),
)
_operator(
    "deltaphi", UnitRule("dimensionless", (0, 0)), lambda a, b: wrap(a - b),
    python="(lambda a: a - 2*np.pi*np.rint(a/(2*np.pi)))({0} - ({1}))",
    cpp="std::remainder({0} - ({1}), 6.283185307179586)", command=r"\Delta\phi",
    # `lambdify` loses the brackets around a `Mod` that has a negative factor.
    sympy=lambda sympy, a, b: a - b - 2 * sympy.pi * sympy.floor(
        (a - b) / (2 * sympy.pi) + sympy.S.Half, evaluate=False
    ),
    takes_angles=True, gives_angle=True,
)
# As in Python, and unlike in C++, the remainder has the sign of the divisor.
MOD = _operator(
    "%", _ALIKE, np.mod, sign=" % ", latex=r"\mathrm{{mod}}\left({0}, {1}\right)",
    python="np.mod({0}, {1})",
    cpp="[](double a, double b) {{ a = std::fmod(a, b); return a*b < 0 ? a + b : a; }}({0}, {1})",
    sympy=lambda sympy, a, b: sympy.Mod(a, b, evaluate=False),
)
# fmt: on


def is_decimal(exponent: Fraction) -> bool:
    """Whether an exponent reads better in digits, as 1.3 does and 3/2 does not."""
    return exponent.denominator not in (1, 2, 4, 8, 16) and 10**4 % exponent.denominator == 0


@cache
def power(exponent: float | Fraction) -> Operator:
    """Raising to a fixed power."""
    if exponent in (2, 0.5):
        return SQUARE if exponent == 2 else SQRT
    if not isinstance(exponent, Fraction):
        simple = as_fraction(exponent)
        return power(simple if float(simple) == exponent else Fraction(exponent))
    value = float(exponent)
    shown = exponent if exponent.denominator <= 12 and not is_decimal(exponent) else repr(value)
    exact = exponent if exponent.denominator <= 1000 else value
    return Operator(
        "pow",
        UnitRule("any", (value,)),
        lambda base: np.power(base, value),
        python=f"np.power({{0}}, {value!r})",
        cpp=f"std::pow({{0}}, {value!r})",
        latex="{0}^{{" + str(shown) + "}}",
        sympy=lambda sympy, base: base ** sympy.S(exact),
        kernel="a**exponent",
        gradients=_POWER_GRADIENTS,
        exponent=exponent,
    )


FUNCTIONS = {name: each for name, each in BUILT_IN.items() if not each.sign}
INFIX = {each.sign.strip(): each for each in BUILT_IN.values() if each.sign and each.arity == 2}
_SEARCHABLE = {name: each for name, each in (INFIX | FUNCTIONS).items() if each.kernel}
DEFAULT_OPERATORS = tuple(name for name, each in _SEARCHABLE.items() if not each.is_special)
# Signs as word processors and other programs write them.
PLAIN_SIGNS = {"−": "-", "×": "*", "·": "*", "÷": "/", "^": "**"}


def built_in(name: str) -> Operator:
    """The operator with this name or sign."""
    return INFIX.get(PLAIN_SIGNS.get(name, name)) or BUILT_IN[name]


def operator_set(chosen: str | Iterable[str | Operator] | None) -> tuple[Operator, ...]:
    """A search's operators from their names or signs, as a list or as text like "+ - * sqrt"."""
    if chosen is None:
        chosen = DEFAULT_OPERATORS
    if isinstance(chosen, str):
        chosen = chosen.replace(",", " ").split()
    operators = [each if isinstance(each, Operator) else _searchable(each) for each in chosen]
    if not operators:
        raise ValueError("the operator set is empty")
    # A user's operator takes the place of the built-in one of its name.
    replaced = [BUILT_IN.get(each.name) for each in operators if each.definition is not None]
    return tuple(each for each in dict.fromkeys(operators) if each not in replaced)


def for_laws(operators: Sequence[Operator]) -> tuple[Operator, ...]:
    """The operators that a law may hold. The default ones bring the special ones with them.

    In random trees those would only thin out the useful children, and a step would invite a
    formula to memorise events. So they are kept for events without noise.
    """
    if not set(operator_set(None)) <= set(operators):
        return tuple(operators)
    taken = {each.name for each in operators}
    special = (each for each in BUILT_IN.values() if each.is_special and each.name not in taken)
    return (*operators, *special)


def _searchable(name: str) -> Operator:
    if (PLAIN_SIGNS.get(name, name) in INFIX or name in BUILT_IN) and built_in(name).kernel:
        return built_in(name)
    raise ValueError(f"unknown operator {name!r} for a search; choose from {' '.join(_SEARCHABLE)}")
