"""From a template's text to its tree, with the units of its functions and parameters inferred."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fractions import Fraction

from dcsr.formulas.parsing import Scope, constant_text
from dcsr.formulas.trees import Constant, DimensionError, Leaf, Nodes, apply
from dcsr.tables import operators as ops
from dcsr.tables import syntax
from dcsr.tables.dimensions import DIMENSIONLESS, Dimension
from dcsr.tables.syntax import Step
from dcsr.tables.wording import Argument, ParameterError

MOST_FUNCTIONS, MOST_PARAMETERS = 12, 20
# While units are inferred, an unknown one is a base unit whose name begins with this.
_UNKNOWN = "?"


@dataclass(frozen=True)
class TemplateOptions:
    """What the user declares; the estimators describe each field.

    With `per` and no `text`, the template is one function of all inputs and parameters.
    """

    text: str | None = None
    parameters: Mapping[str, str | float | None] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    per: str | None = None

    def __post_init__(self) -> None:
        template, per = Argument("template"), Argument("per")
        for name, value in ((template, self.text), (per, self.per)):
            if not isinstance(value, str | None):
                raise ParameterError(name, f" must be text, not {value!r}")
        if self.text is not None and self.per is not None:
            raise ParameterError(
                per, " is for a search without ", template, f"; write a[{self.per}] there"
            )
        if not isinstance(self.units, Mapping):
            raise ParameterError(Argument("template_units"), " must map names to units")
        for key, given in (("free_parameters", self.parameters), ("template_units", self.units)):
            if given and not self:
                raise ParameterError(Argument(key), " needs ", template, " or ", per)

    def __bool__(self) -> bool:
        return self.text is not None or self.per is not None

    @property
    def category_columns(self) -> list[str]:
        """The columns by whose values some parameter differs."""
        indices = re.findall(r"(\w+)\s*\[\s*(?:`((?:[^`]|``)+)`|(\w+))\s*\]", self.text or "")
        named = (
            plain or quoted.replace("``", "`")
            for name, quoted, plain in indices
            if name in self.parameters
        )
        return [*dict.fromkeys([*filter(None, [self.per]), *named])]


@dataclass(frozen=True)
class GivesOne(ops.UnitRule):
    """The rule of an operator whose dimension does not depend on its arguments."""

    dimension: Dimension = DIMENSIONLESS

    def result(self, arguments: Sequence[Dimension]) -> Dimension:
        return self.dimension


class Unknown(ops.Operator):
    """A function of the template, which the search is to find."""


class Parameter(Leaf):
    """A named number to fit. With `indicators`, it has a value for each of those categories."""

    def __init__(
        self, name: str, dimension: Dimension, start: float | None, indicators: Sequence[Leaf]
    ) -> None:
        super().__init__(name, dimension)
        self.start, self.indicators = start, list(indicators)
        self.count = len(indicators) or 1


@dataclass(frozen=True)
class Reading:
    """`undecided` are the functions whose unit the template leaves open, so that it was chosen."""

    nodes: Nodes
    undecided: list[str]


class _Learned(Exception):
    """A unit has been inferred, so the text has to be read again."""


class _Reader(Scope):
    """Reads the text again and again, and solves for one unknown unit each time."""

    def __init__(self, scope: Scope, options: TemplateOptions) -> None:
        # It shares the search's leaves and working units.
        vars(self).update(vars(scope))
        self._options, self._starts = options, dict[str, float]()
        self._dimensions = {name: self.system.resolve(it)[0] for name, it in options.units.items()}
        if len(options.parameters) > MOST_PARAMETERS:
            raise ParameterError(
                Argument("free_parameters"), f" takes up to {MOST_PARAMETERS} names"
            )
        for name, start in options.parameters.items():
            if not isinstance(name, str) or syntax.quoted(name) != name:
                raise ValueError(f"a parameter needs a plain name such as tau, not {name!r}")
            if self.knows(name):
                raise ValueError(f"the parameter {name!r} has the name of an input or a definition")
            if start is not None:
                self._read_start(name, start)
        self._parameters: dict[str, Parameter] = {}
        self._calls: dict[str, tuple[Unknown, list[Dimension]]] = {}

    def read(self, text: str, target: Dimension) -> Reading:
        undecided: list[str] = []
        while True:
            self._parameters, self._calls = {}, {}
            try:
                nodes = self.parse(text)
                if not self._equate(nodes[0].ret, target):
                    raise DimensionError(f"it has the unit {nodes[0].ret}, and not {target}")
                self._choose_open_units(undecided)
            except _Learned:
                continue
            named = [*self._options.parameters, *self._options.units]
            for name in (it for it in named if it not in {*self._parameters, *self._calls}):
                raise ValueError(f"it has no parameter or function {name!r}")
            return Reading(nodes, undecided)

    def _read_start(self, name: str, start: str | float) -> None:
        (number,) = self.parse(constant_text(name, start))
        self._starts[name] = number.value
        if not number.ret.powers and name in self._options.units:
            self._starts[name] *= self.system.resolve(self._options.units[name])[1]
        elif number.ret.powers and self._dimensions.setdefault(name, number.ret) is not number.ret:
            raise ValueError(f"the parameter {name!r} starts at {start}, which is not in its unit")

    def _choose_open_units(self, undecided: list[str]) -> None:
        """What the template leaves open is a pure number, beginning with the surest cases."""
        calls = {name: arguments for name, (_, arguments) in reversed(self._calls.items())}
        passed = [each for arguments in calls.values() for each in arguments]
        for name in (it for it in self._parameters if self._dimensions[it] in passed):
            self._equate(self._dimensions[name], DIMENSIONLESS)
        for name in sorted(calls, key=lambda it: any(each.powers for each in calls[it])):
            if _unknowns(self._dimensions[name]):
                undecided += [name] * any(each.powers for each in calls[name])
                self._equate(self._dimensions[name], DIMENSIONLESS)
        for name in reversed(self._parameters):
            self._equate(self._dimensions[name], DIMENSIONLESS)

    def _equate(self, first: Dimension, second: Dimension) -> bool:
        """Whether two dimensions are equal. If an unknown unit can make them so, it is learned."""
        ratio = first / second
        for base in _unknowns(ratio)[:1]:
            factor = ratio ** (-1 / Fraction(dict(ratio.powers)[base]))
            for name, dimension in self._dimensions.items():
                self._dimensions[name] = dimension * factor ** dict(dimension.powers).get(base, 0)
            raise _Learned
        return first is second

    def _dimension(self, name: str) -> Dimension:
        return self._dimensions.setdefault(name, Dimension([(_UNKNOWN + name, 1)]))

    def _build(self, step: Step, *branches: Nodes) -> Nodes:
        name = step.text
        if step.kind in ("name", "quoted", "field") and name in self._options.parameters:
            return [self._parameter(step)]
        if step.kind == "field" or (step.kind in ("name", "quoted") and not self.knows(name)):
            close = get_close_matches(name, [*(self.units or ()), *self.definitions], 1)
            raise ParameterError(
                f"{step.place} is no input{f' (did you mean {close[0]!r}?)' if close else ''}; ",
                "if it is a number to fit, name it in ",
                Argument("free_parameters"),
            )
        if step.kind in ("for", "reduce"):
            raise ValueError("it cannot run over lists or exchanges")
        functions = {known: each for (known, _), each in self._functions.items()}
        operator = ops.INFIX.get(name) if step.kind == "sign" else None
        if step.kind == "call" and not (
            operator := functions.get(name) or functions.get(name.lower())
        ):
            return self._call(step, *branches)
        if operator is ops.POWER and not any(isinstance(it, Leaf) for it in branches[1]):
            operator = None
        if operator and operator.rule.takes != "any":
            # Zero is zero in every unit.
            given = [each[0].ret for each in branches if each != [Constant(0.0)]]
            for dimension in given:
                self._equate(
                    dimension, given[0] if operator.rule.takes == "same" else DIMENSIONLESS
                )
        return super()._build(step, *branches)

    def _parameter(self, step: Step) -> Parameter:
        name, indicators = step.text, []
        if len(step.names) > 1:
            raise ValueError(f"{step.place} can differ by the categories of one column only")
        for column in step.names:
            if column not in self.texts:
                raise ValueError(f"{step.place} needs the column {column!r} among the inputs")
            indicators = [*map(self.texts[column].indicator, self.texts[column].categories)]
        new = Parameter(name, self._dimension(name), self._starts.get(name), indicators)
        if self._parameters.setdefault(name, new).indicators != indicators:
            raise ValueError(f"{step.place} needs the same index wherever it stands")
        return self._parameters[name]

    def _call(self, step: Step, *branches: Nodes) -> Nodes:
        name, given = step.text, [each[0].ret for each in branches]
        if self.knows(name) or name in self._options.parameters or not branches:
            raise ValueError(f"the function {step.place} needs arguments, and a name of its own")
        if name not in self._calls:
            if len(self._calls) == MOST_FUNCTIONS:
                raise ValueError(f"it has more than {MOST_FUNCTIONS} functions")
            rule = GivesOne("any", (0,) * len(given), self._dimension(name))
            self._calls[name] = Unknown(name, rule, _never, sign=name), given
        function, first = self._calls[name]
        if len(first) != len(given) or not all(map(self._equate, first, given)):
            raise DimensionError(
                f"{step.place} needs as many arguments, and in the same units, wherever it stands"
            )
        return apply(function, *branches)


def read_template(text: str, scope: Scope, options: TemplateOptions, target: Dimension) -> Reading:
    """The tree has `Unknown` operators and `Parameter` leaves, and is in working units."""
    reader = _Reader(scope, options)
    try:
        return reader.read(text, target)
    except ValueError as error:
        raise ParameterError(Argument("template"), ": ", *error.args) from None


def _unknowns(dimension: Dimension) -> list[str]:
    return [base for base, _ in dimension.powers if base.startswith(_UNKNOWN)]


def _never(*_: object) -> None:
    raise ValueError("an exponent that holds a function needs an input or a parameter too")
