"""Text to tree: what the steps of `dcsr.tables.syntax` mean in a formula."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from dcsr.formulas import exchanges
from dcsr.formulas.categories import TextColumn
from dcsr.formulas.reductions import (
    DERIVED,
    KINDS,
    OBJECTS,
    OTHERS,
    PAIRS,
    Indices,
    ObjectList,
    Reduction,
)
from dcsr.formulas.trees import PI, Constant, DimensionError, Leaf, Nodes, apply, evaluate, expanded
from dcsr.tables import operators as ops
from dcsr.tables import syntax
from dcsr.tables.dimensions import DIMENSIONLESS, UnitSystem
from dcsr.tables.syntax import MAX_NODES, NUMBER, Step
from dcsr.tables.units import as_fraction

MAX_NESTED_DEFINITIONS = 60


class _Loop(NamedTuple):
    """An open `for` clause. `bound` has every index as it is typed, with its name in the tree."""

    objects: ObjectList
    indices: Indices
    bound: dict[str, str]


class _Text(Leaf):
    """Quoted text, until the comparison that it belongs to is read."""


class Scope:
    """What names mean: columns with their units or categories, definitions, and operators."""

    def __init__(
        self,
        units: Mapping[str, str | None] | None,
        definitions: Mapping[str, str] | None = None,
        operators: Iterable[ops.Operator] = (),
        vectors: Mapping[str, Sequence[str]] | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        self.system = UnitSystem()
        self.units = units
        self.definitions = dict(definitions or {})
        own = {each.name: each for each in operators if each.definition is not None}
        self._functions = {(name, each.arity): each for name, each in (ops.FUNCTIONS | own).items()}
        self.texts = {
            name: TextColumn(name, (units or {}).get(name), own)
            for name, own in (categories or {}).items()
        }
        self._leaves: dict[str, Leaf] = dict(self.texts)
        self._being_defined: list[str] = []
        # A caller may put a list here, to choose its fields.
        self.lists: dict[str, ObjectList] = {}
        self._loops: list[_Loop] = []
        self.exchanged = exchanges.Objects(self.leaf, units, self.definitions, vectors or {})
        self._groups: list[exchanges.Groups] = []

    def knows(self, name: str) -> bool:
        return name in self.definitions or name in (self.units or ())

    def leaf(self, name: str) -> Leaf:
        if name not in self._leaves:
            self._leaves[name] = (
                self._defined(name) if name in self.definitions else self._read(name)
            )
        return self._leaves[name]

    def objects(self, name: str) -> ObjectList:
        """The list whose fields are the columns `name_pt`, `name_eta` and so on."""
        if name not in self.lists:
            prefix = f"{name}_"
            units = self.units
            if units is None:
                units = dict.fromkeys(prefix + each for each in DERIVED["dr", 1])
            fields = {k.removeprefix(prefix): v for k, v in units.items() if k.startswith(prefix)}
            if not fields:
                close = get_close_matches(name, {each.rpartition("_")[0] for each in units}, 1)
                raise ValueError(
                    f"there is no list {name!r}, since no column such as '{prefix}pt' has a unit "
                    "or is an input" + (f"; did you mean {close[0]!r}?" if close else "")
                )
            self.lists[name] = ObjectList(name, fields, self.system)
        return self.lists[name]

    def parse(self, text: str) -> Nodes:
        if not isinstance(text, str):
            raise ValueError(f"a formula is text, not {type(text).__name__}")
        # A definition does not see the indices of the body that uses it.
        outer, self._loops = self._loops, []
        try:
            nodes = syntax.read(text, self._build, self._may_be_column, self.knows)
        finally:
            self._loops = outer
        _refuse_bare_text(nodes)
        if _expanded_size(nodes, {}) > MAX_NODES:
            raise ValueError(f"the formula has more than {MAX_NODES} nodes when written out")
        if self.exchanged.images:
            exchanges.check_size(nodes)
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
        if len(self._being_defined) == MAX_NESTED_DEFINITIONS:
            raise ValueError(f"definitions are nested more than {MAX_NESTED_DEFINITIONS} deep")
        self._being_defined.append(name)
        nodes = self.parse(self.definitions[name])
        self._being_defined.pop()
        leaf = Leaf(name, nodes[0].ret, definition=nodes)
        self.exchanged.note_definition(leaf)
        return leaf

    def _may_be_column(self, name: str) -> bool:
        return self.units is None or self.knows(name)

    def _build(self, step: Step, *branches: Nodes) -> Nodes:
        match step.kind, step.text, step.arity:
            case "number", "pi", _:
                return [PI]
            case "number", _, _:
                _refuse_ambiguous_power(step)
                dimension, factor = self.system.resolve(step.unit)
                if not math.isfinite(value := float(step.text) * factor):
                    raise ValueError(f"the number {step.place} is too large")
                return [Constant(value, dimension)]
            case "name" | "quoted", name, _:
                self._refuse_missing_index(step)
                return [self.leaf(name)]
            case "text", text, _:
                return [_Text(text, DIMENSIONLESS)]
            case "sign", "==" | "!=", _ if any(isinstance(it[0], _Text) for it in branches):
                return self._compared(step, *branches)
            case "field", _, _:
                return [self._field(step)]
            case "for", _, _ if step.groups:
                if self._loops:
                    raise ValueError(
                        f"the exchange {step.place} stands within a sum over a list; put it "
                        "around that sum, or name it in definitions"
                    )
                self._groups.append(step.groups)
                return []
            case "reduce", _, _ if not self._loops:
                return self._exchange(step, self._groups.pop(), branches[1])
            case "for", _, _:
                self._loops.append(self._loop(step))
                return []
            case "reduce", kind, _:
                if kind.lower() not in KINDS:
                    raise ValueError(
                        f"{step.place} cannot run over a list; choose from {', '.join(KINDS)}"
                    )
                objects, indices, _ = self._loops.pop()
                return [objects.reduction(kind.lower(), indices, branches[1])]
            case "call", "sum" | "mean" | "min" | "max", 1 if (step.text, 1) not in self._functions:
                need = "takes 2 arguments or" if step.text in ops.FUNCTIONS else "needs"
                raise ValueError(
                    f"{step.place} {need} a for clause, as in {step.text}(pt[i] for i in Jet)"
                )
            case "call", name, arity if (name, arity) in self._functions or (
                name not in syntax.CUT_FUNCTIONS
            ):
                return _applied(step, syntax.function_of(step, self._functions), *branches)
            case "sign", "-", 1:
                return _negated(*branches)
            case "sign", "**", _:
                return _raised(step, bool(self._loops), *branches)
            case "sign", sign, _ if sign in ops.INFIX:
                return _applied(step, ops.INFIX[sign], *branches)
        raise ValueError(
            f"a formula cannot use {step.place}, since it has no indexing, and no conditions but "
            "those on text; "
            "write step(a - b) for a > b, or define that part as a column when the events are read"
        )

    def _compared(self, step: Step, *sides: Nodes) -> Nodes:
        (column, *_), (text, *_) = sorted(sides, key=lambda side: isinstance(side[0], _Text))
        is_column = type(column) in (Leaf, TextColumn) and not column.sources
        if not is_column or column.ret.powers:
            raise ValueError(f"{step.place} needs a column of text on its other side")
        if column.name not in self.texts:
            self.texts[column.name] = TextColumn(column.name, column.unit, None)
        nodes: Nodes = [self.texts[column.name].indicator(text.name)]
        return nodes if step.text == "==" else apply(ops.SUB, [Constant(1.0)], nodes)

    def _exchange(self, step: Step, groups: exchanges.Groups, body: Nodes) -> Nodes:
        if (kind := step.text.lower()) not in exchanges.KINDS:
            kinds = ", ".join(exchanges.KINDS)
            raise ValueError(f"{step.place} cannot run over exchanges; choose from {kinds}")
        nodes = apply(self.exchanged.exchange(kind, groups), body)
        exchanges.check_size(nodes)
        self.exchanged.require_used(body, groups)
        return nodes

    def _loop(self, clause: Step) -> _Loop:
        names, where = clause.names, f"at character {clause.span.start + 1}"
        if len(names) > 2:
            raise ValueError(f"a for clause has one index or two, not {len(names)} ({where})")
        bound = self._loops[-1].bound if self._loops else {}
        if len(bound) + len(names) > 2:
            raise ValueError(
                f"the for clause {where} is nested too deep, since two indices may be in use at "
                "once; a part that uses none of the outer ones can be named in definitions"
            )
        if len({*bound, *names}) < len(bound) + len(names):
            raise ValueError(
                f"the index {names[0]!r} {where} is in use already; another one runs over the "
                "other objects, and a total over all of them can be named in definitions"
            )
        objects = self.objects(clause.text)
        if self._loops and objects is not self._loops[-1].objects:
            raise ValueError(
                f"the inner for clause {where} must run over {self._loops[-1].objects.name!r} "
                f"too; a total over {clause.text!r} can be named in definitions"
            )
        indices = OTHERS if bound else PAIRS if len(names) == 2 else OBJECTS
        return _Loop(objects, indices, bound | dict(zip(names, indices, strict=True)))

    def _field(self, step: Step) -> Leaf:
        bound = self._loops[-1].bound if self._loops else {}
        if unknown := [name for name in step.names if name not in bound]:
            raise ValueError(
                f"no for clause gives the index {unknown[0]!r} of {step.place}; "
                "write a sum over a list like sum(pt[i] for i in Jet)"
            )
        if len(set(step.names)) < len(step.names):
            raise ValueError(f"{step.place} has the same index twice, and needs two objects")
        objects = self._loops[-1].objects
        if self.units is None and (step.text, len(step.names)) not in DERIVED:
            objects.units.setdefault(step.text, None)
        return objects.field(step.text, *(bound[name] for name in step.names))

    def _refuse_missing_index(self, name: Step) -> None:
        if not self._loops or self.knows(name.text):
            return
        objects, _, bound = self._loops[-1]
        index = next(iter(bound))
        if name.text in bound:
            raise ValueError(f"{name.place} is an object; use a field, as in pt[{name.text}]")
        if self.units is not None and name.text in objects.quantities():
            raise ValueError(f"{name.place} needs an index, as in {name.text}[{index}]")


def _refuse_bare_text(nodes: Nodes) -> None:
    for node in nodes:
        if isinstance(node, Reduction):
            _refuse_bare_text(node.body[:1])
        elif isinstance(node, _Text | TextColumn):
            raise ValueError(
                f"a formula cannot use {node.name[:30]!r} as a number, since it is text; compare "
                "a column with one of its categories, as in (region == 'barrel')"
            )


def _refuse_ambiguous_power(number: Step) -> None:
    """`2 GeV ** 2` reads as the square of 2 GeV just as well as it reads as 2 GeV²."""
    if number.is_power_loose and float(number.text) != 1:
        digits, (unit, _, power) = number.text[:30], str(number.unit).partition("**")
        raise ValueError(
            f"write ({digits} {unit})**{power} to raise the quantity, or {digits} [{number.unit}] "
            f"to raise only its unit (at character {number.position + 1})"
        )


def constant_text(name: str, quantity: str | float) -> str:
    """A quantity such as "80.4 GeV/c**2" as a formula, where a compound unit needs brackets."""
    match = re.fullmatch(rf"\s*([-+]?{NUMBER})\s*([^\[\]]*)", str(quantity))
    if not match:
        raise ValueError(f"constant {name!r} must be a number and its unit, such as '80.4 GeV'")
    return f"{match[1]} [{match[2]}]"


def _expanded_size(nodes: Nodes, known: dict[Leaf, int]) -> int:
    size = 0
    for node in nodes:
        if isinstance(node, Leaf) and node.definition and not node.is_inline:
            if node not in known:
                known[node] = _expanded_size(node.definition, known)
            size += known[node]
        elif isinstance(node, Reduction):
            size += 1 + _expanded_size(node.body, known)
        else:
            size += 1
    return size


def _applied(step: Step, operator: ops.Operator, *branches: Nodes) -> Nodes:
    _refuse_bare_text([branch[0] for branch in branches])
    if operator.rule.takes == "same":
        # Zero is zero in every unit, which makes max(0, x) legal.
        dimension = next((b[0].ret for b in branches if b != [Constant(0.0)]), DIMENSIONLESS)
        zero: Nodes = [Constant(0.0, dimension)]
        branches = tuple(zero if b == [Constant(0.0)] else b for b in branches)
    try:
        return apply(operator, *branches)
    except DimensionError as error:
        raise DimensionError(f"{error} ({step.place} of the formula)") from None


def _negated(nodes: Nodes) -> Nodes:
    if isinstance(nodes[0], Constant):
        return [Constant(-nodes[0].value, nodes[0].ret)]
    return apply(ops.NEG, nodes)


def _raised(step: Step, is_in_sum: bool, base: Nodes, exponent: Nodes) -> Nodes:
    if exponent[0].ret is not DIMENSIONLESS:
        raise DimensionError(f"an exponent must be a pure number, not {exponent[0].ret}")
    if any(isinstance(node, Leaf) for node in exponent):
        if base[0].ret is not DIMENSIONLESS:
            raise DimensionError(f"a base in {base[0].ret} needs a fixed exponent")
        if is_in_sum:
            # The evaluator of sums has an unguarded logarithm, but no such power.
            return apply(ops.EXP, apply(ops.MUL, exponent, apply(ops.LOG, base)))
        return apply(ops.POWER, base, exponent)
    value = float(evaluate(expanded(exponent), {}, 1)[0])
    if not abs(value) <= 1000:
        raise ValueError(f"the exponent at character {step.position + 1} is beyond ±1000")
    if base[0].ret is not DIMENSIONLESS and abs(as_fraction(value) - value) > 1e-12:
        raise DimensionError(f"a base in {base[0].ret} needs a simple fraction as its exponent")
    return apply(ops.power(value), base)
