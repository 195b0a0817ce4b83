"""The operators of `dcsr.tables.operators` on columns, and those of conditions and lists."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables import operators as ops
from dcsr.tables.lists import Values
from dcsr.tables.units import Unit, combined, in_gev, is_convertible, is_same
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import is_azimuth
from observables.base.scales import looks_like_degrees
from observables.expressions.columns import Column, Kind, converted, derived, stored_inputs
from observables.expressions.comparisons import compared
from observables.expressions.refusals import lacking_unit

# What people multiply by out of habit, and the unit that they expect from it.
HAND_CONVERSIONS = {"MeV": ([1e-3], "GeV"), "deg": ([1 / 180, np.pi / 180], "rad")}


@dataclass(frozen=True, eq=False)
class Number(Column):
    """A number typed without a unit, which may borrow the unit of what it stands beside."""

    value: float = 0.0
    # Brackets of its own say that it is no attempt to convert a unit.
    is_meant: bool = False


def number(value: float, is_meant: bool = False) -> Number:
    return Number(f"{value:g}", "", compute=lambda: value, value=value, is_meant=is_meant)


def constant(name: str, value: float | str, unit: Unit) -> Column:
    return Column(name, unit, "text" if isinstance(value, str) else "real", compute=lambda: value)


def usual_unit(unit: str) -> Unit:
    """The unit that a bare number may well be meant in, if it stands beside a column in `unit`.

    Beside a ratio such as m/mm or deg**2, that is a pure number, as it is in a formula.
    """
    if ("*" in unit or "/" in unit) and is_convertible(unit, ""):
        return unit if is_same(unit, "") else ""
    return in_gev(unit)


def quantity(value: Column, unit: Unit) -> str:
    """A number with a unit, as it has to be typed."""
    return f"{value.name} {unit}" if unit and unit.isalpha() else f"{value.name} [{unit or 1}]"


def in_common_unit(*columns: Column) -> tuple[Unit, list[Column]]:
    """Convert columns that are added or compared to one unit."""
    measured = [column for column in columns if not isinstance(column, Number)]
    if not measured:
        return "", list(columns)
    known = [column for column in measured if column.unit is not None]
    unknown = [column for column in measured if column.unit is None]
    for column in known:
        if unknown and in_gev(column.unit) not in ("", "rad"):
            bare = lacking_unit(unknown[0])[0]
            owner = "it" if bare == unknown[0].name else repr(unknown[0].name)
            raise ParameterError(
                f"{bare!r} has no unit, so {owner} cannot stand beside {column.name!r}; "
                "give it one with ",
                Argument("units", {bare: "UNIT"}),
            )
    unit = known[0].unit if known else None
    if unknown and known:
        unit = in_gev(unit)
    for column in columns:
        if isinstance(column, Number) and column.value != 0 and unit and unit != usual_unit(unit):
            raise ValueError(
                f"{known[0].name!r} is in {unit}, so say which unit {column.name} has: "
                f"{quantity(column, usual_unit(unit))} or {quantity(column, unit)}"
            )
    return None if unknown else unit, [
        column if isinstance(column, Number) else converted(column, unit) for column in columns
    ]


def in_radians(column: Column) -> Column:
    """An angle without a unit is in radians, unless it is an azimuth and plainly is not."""
    azimuths = [it for it in stored_inputs([column]) if it.kind != "text" and is_azimuth(it.name)]
    if column.unit is not None or not azimuths:
        return converted(column, "rad")

    def checked(values: Values, *stored: Values) -> Values:
        # `6*phi` is large in radians too, and `phi*pi/180` is converted already.
        if any(map(looks_like_degrees, stored)) and looks_like_degrees(values):
            raise ParameterError(
                "it has no unit and looks like degrees; give one with ",
                Argument("units", {"NAME": "deg"}),
            )
        return values

    return Column(column.name, None, column.kind, column.jagged, (column, *azimuths), checked)


def applied(function: ops.Operator, name: str, *columns: Column) -> Column:
    """An operator's column, with its arguments converted as its unit rule demands."""
    if function.exponent is not None:
        return power(name, columns[0], number(float(function.exponent)))
    unit: Unit
    if function.takes_angles:
        unit, parts = "", [in_radians(column) for column in columns]
    elif function.rule.takes == "dimensionless":
        unit, parts = "", [converted(column, "") for column in columns]
    else:
        unit, parts = in_common_unit(*columns)
    if not any(function.rule.powers):
        unit = "rad" if function.gives_angle else ""
    return derived(name, unit, function.function, *parts)


def refuse_hand_conversion(name: str, column: Column, factor: float) -> None:
    """`met/1000` would keep the unit MeV, and so be converted a second time."""
    factors, meant = HAND_CONVERSIONS.get(column.unit or "", ([], ""))
    if any(math.isclose(factor, usual, rel_tol=1e-3) for usual in factors):
        raise ValueError(
            f"{name} would still be in {column.unit}; {column.name!r} becomes {meant} "
            f"where that is needed, so leave out the factor, divide by (1 {meant}), or "
            "put the number in brackets if it is meant"
        )


def product(function: Callable[..., Any], name: str, left: Column, right: Column) -> Column:
    if isinstance(left, Number) and isinstance(right, Number):
        with np.errstate(all="ignore"):
            value = float(function(np.float64(left.value), right.value))
        return number(value, left.is_meant or right.is_meant)
    if isinstance(right, Number) and right.value and not right.is_meant:
        refuse_hand_conversion(name, left, function(1.0, right.value))
    elif isinstance(left, Number) and function is operator.mul and not left.is_meant:
        refuse_hand_conversion(name, right, left.value)
    if left.unit and right.unit and in_gev(left.unit) == in_gev(right.unit):
        right = converted(right, left.unit)
    unit = left.unit if right.unit == "" else combined(function, left.unit, right.unit)
    return derived(name, unit, function, left, right)


def power(name: str, base: Column, exponent: Column) -> Column:
    if isinstance(exponent, Number) and np.isfinite(exponent.value):
        # pint writes GeV**0 in a way that it cannot read back.
        unit = combined(lambda unit: unit**exponent.value, base.unit) if exponent.value else ""
        return derived(name, unit, np.power, base, exponent)
    base = converted(base, "")
    return derived(name, base.unit, np.power, base, converted(exponent, ""))


def compare(function: Callable[..., Any], name: str, left: Column, right: Column) -> Column:
    if left.kind == right.kind == "text" and function in (operator.eq, operator.ne):

        def matches(a: Any, b: Any) -> np.ndarray:
            return np.where(pd.isna(a) | pd.isna(b), np.nan, function(a, b))

        return Column(name, "", "condition", False, (left, right), matches)

    sides = in_common_unit(left, right)[1]
    return compared(function, name, sides[0], sides[1], is_converted=sides != [left, right])


def as_condition(column: Column) -> Column:
    """Flags are often stored as whole numbers; any other number is more likely a slip."""
    if column.kind == "condition":
        return column
    if column.kind != "integer":
        raise ValueError(f"{column.name!r} is no condition; compare it, as in {column.name} > 0")
    return compare(operator.ne, column.name, column, number(0))


def logic(function: Callable[..., Any], name: str, *columns: Column) -> Column:
    return derived(name, "", function, *map(as_condition, columns), kind="condition")


def both(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def either(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 1 - both(1 - a, 1 - b)


def over_list(
    operation: np.ufunc, empty: float, name: str, column: Column, kind: Kind = "real"
) -> Column:
    if not column.jagged:
        raise ValueError(f"{name} needs a list, but {column.name!r} has one value an event")
    return Column(
        name, column.unit, kind, False, (column,), lambda lists: lists.reduce(operation, empty)
    )


def count(name: str, column: Column) -> Column:
    """How many entries a list has, or for how many a condition holds."""
    counted = (lambda x: x == 1) if column.kind == "condition" else np.ones_like
    return over_list(np.add, 0.0, name, derived(name, "", counted, column), "integer")


def choose(name: str, condition: Column, chosen: Column, otherwise: Column) -> Column:
    unit, parts = in_common_unit(chosen, otherwise)

    def pick(holds: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(holds), np.nan, np.where(holds == 1, a, b))

    return derived(name, unit, pick, as_condition(condition), *parts)


def negate(name: str, column: Column) -> Column:
    if isinstance(column, Number):
        return number(-column.value)
    return applied(ops.NEG, name, column)


COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}

BINARY: dict[str, Callable[..., Column]] = {
    "or": partial(logic, either),
    "and": partial(logic, both),
    **{sign: partial(compare, function) for sign, function in COMPARISONS.items()},
    **{sign: partial(applied, ops.INFIX[sign]) for sign in "+-%"},
    "*": partial(product, operator.mul),
    "/": partial(product, operator.truediv),
    "**": power,
}

UNARY: dict[str, Callable[..., Column]] = {
    "not": partial(logic, lambda holds: 1 - holds),
    "-": negate,
}

# Keyed by name and number of arguments.
FUNCTIONS: dict[tuple[str, int], Callable[..., Column]] = {
    **{(name, each.arity): partial(applied, each) for name, each in ops.FUNCTIONS.items()},
    ("where", 3): choose,
    ("missing", 1): lambda name, column: derived(name, "", np.isnan, column, kind="condition"),
    ("min", 1): partial(over_list, np.minimum, np.nan),
    ("max", 1): partial(over_list, np.maximum, np.nan),
    ("sum", 1): partial(over_list, np.add, 0.0),
    ("count", 1): count,
    ("any", 1): lambda name, x: over_list(np.fmax, 0.0, name, as_condition(x), "condition"),
    ("all", 1): lambda name, x: over_list(np.minimum, 1.0, name, as_condition(x), "condition"),
}
