"""Units as text: checking, converting and combining them, with one pint registry.

`None` is an unknown unit, and `""` is a pure number. With c = 1, GeV/c and GeV/c² are GeV.
"""

import math
import re
from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

Unit = str | None

ENERGY_UNIT = r"[kMGT]?eV"
ENERGY = re.compile(rf"\b{ENERGY_UNIT}\b")
ANGLES = ("rad", "radian", "radians", "deg", "degree", "degrees", "°", "mrad")

_MAX_LENGTH = 100
_MAX_POWER = 100
_PER_LIGHT_SPEED = re.compile(r"(?<=eV)\s*/\s*[cC](?:\s*(?:\^|\*\*)?\s*[2²])?(?![\w^])")
_EXPONENT = re.compile(
    r"(\*\*|\^)\s*([-+]?(\d{1,6}(\.\d*)?|\.\d+)(e-\d+)?(?![\w.])"
    r"|\(\s*-?\d{1,6}(\.\d+|\s*/\s*\d{1,3})?\s*\))"
)
_QUANTITY = re.compile(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*([^\d\s.,].*)?")


@cache
def registry() -> Any:
    """pint's shared registry. It is loaded on first use, which takes a good part of a second."""
    import pint

    return pint.get_application_registry()


def is_usual(unit: str) -> bool:
    """Whether a unit is a plain energy or angle."""
    return ENERGY.fullmatch(unit) is not None or unit in ANGLES


@cache
def parse_unit(text: str) -> str:
    """Check a unit as a user wrote it, and return its spelling as a pint string."""
    if not isinstance(text, str):
        raise ValueError(f"a unit is text such as 'GeV', not {text!r}")
    unit = _PER_LIGHT_SPEED.sub("", text.strip())
    if unit in ("", "1", "dimensionless"):
        return ""
    # The usual units are accepted without loading the registry.
    if is_usual(unit) or unit == "fb":
        return unit
    refusal = ValueError(
        f"unknown unit {text[:_MAX_LENGTH]!r}; write it like GeV, MeV**2, rad or m/s"
    )
    # pint would work out a tower of powers such as 9**9**9, however long that takes. So the only
    # numbers allowed are single, plain exponents and the 1 in 1/fb.
    marked = _EXPONENT.sub("@", unit)
    if len(unit) > _MAX_LENGTH or re.search(r"\*\*|[\^\[\]]|@[\s)]*@|\b(?!1\b)\d", marked):
        raise refusal
    try:
        registry().parse_units(unit)
    except Exception:  # pint passes on whatever its tokenizer or its arithmetic raises.
        raise refusal from None
    return unit


@cache
def named_powers(unit: str) -> tuple[tuple[str, Fraction], ...]:
    """The named units in a unit's text, with their exponents."""
    if not (text := parse_unit(unit)):
        return ()
    parsed = registry().parse_units_as_container(text)
    powers = {name: as_fraction(float(power)) for name, power in parsed.items()}
    if any(name.endswith("electron_volt") for name in powers):
        powers.pop("speed_of_light", None)
    for name in powers:
        if not _is_proportional(name):
            raise ValueError(f"unit {unit!r} is not proportional to its quantity; convert it first")
    return tuple(powers.items())


def _is_proportional(name: str) -> bool:
    """Whether a factor converts the unit, which is not so for degrees Celsius or decibels."""
    # pint invents names that it does not define for powers of decibels.
    if name not in registry():
        return False
    with np.errstate(all="ignore"):
        return bool(registry().Quantity(0.0, name).to_root_units().magnitude == 0)


@cache
def factor(source: str, target: str) -> float:
    """The factor that turns a value in `source` into one in `target`."""
    if source == target or {source, target} <= {"", "rad", "dimensionless"}:
        return 1.0
    if parse_unit(source) == parse_unit(target):
        return 1.0
    ratio = dict(named_powers(source))
    for name, power in named_powers(target):
        ratio[name] = ratio.get(name, Fraction(0)) - power
    units = registry().UnitsContainer({name: float(it) for name, it in ratio.items() if it})
    # Thirds do not cancel exactly as floats.
    if all(abs(power) < 1e-9 for power in registry().get_dimensionality(units).values()):
        try:
            scale = math.prod(
                float(registry().get_root_units(name)[0]) ** power for name, power in units.items()
            )
        except OverflowError:
            scale = math.inf
        if 0 < abs(scale) < math.inf:
            return without_round_off(float(scale))
    raise ValueError(
        f"cannot convert {source or 'a pure number'} to {target or 'a pure number'} by a factor"
    )


def is_convertible(source: str, target: str) -> bool:
    try:
        factor(source, target)
    except ValueError:
        return False
    return True


def is_same(first: str, second: str) -> bool:
    """Whether two texts name one unit, as `GeV/c` and `GeV` do."""
    return is_convertible(first, second) and factor(first, second) == 1


def conversion(column: str, given: Unit, wanted: Unit) -> float:
    """The factor from a column's unit to the wanted one; 1 if either is not stated."""
    if given is None or wanted is None or given == wanted:
        return 1.0
    if not is_convertible(parse_unit(given), parse_unit(wanted)):
        raise ValueError(
            f"column {column!r} is in {given!r}, which is not convertible to {wanted!r}"
        )
    return factor(given, wanted)


def quantity_in(given: Any, unit: str) -> Any:
    """The number in `unit` that a text stands for. A bare number is in `unit` already.

    >>> quantity_in("13.6 TeV", "GeV"), quantity_in("500/pb", "1/fb")
    (13600.0, 0.5)
    """
    if not isinstance(given, str):
        return given
    if (found := _QUANTITY.fullmatch(given.rstrip()[:_MAX_LENGTH])) is None:
        raise ValueError(f'cannot read {given[:60]!r}; write it like 2.5 or "2.5 {unit}"')
    # Luminosities are written 10/fb and 10 fb-1.
    written = re.sub(r"^/(\w+)$|^(\w+)-1$", r"1/\1\2", found[2] or unit)
    return float(found[1]) * factor(parse_unit(written), unit)


def combined(operation: Callable[..., Any], *units: Unit) -> Unit:
    """The unit of a product, ratio or power; unknown if any of its parts is."""
    if None in units:
        return None
    if not any(units):
        return ""
    result = operation(*(registry().parse_units(unit) for unit in units))
    if any(abs(power) > _MAX_POWER for _, power in registry().Quantity(1, result).unit_items()):
        raise ValueError(f"a unit may be raised to the power {_MAX_POWER} at most")
    return f"{result:~C}"


def in_gev(unit: Unit) -> Unit:
    """The same dimension with energies in GeV and angles in radians."""
    if unit is None:
        return None
    return "rad" if unit in ANGLES else ENERGY.sub("GeV", _spelled_short(unit))


def _spelled_short(unit: str) -> str:
    return f"{registry().parse_units(unit):~C}" if "electron" in unit else unit


def as_fraction(exponent: float | Fraction) -> Fraction:
    return Fraction(exponent).limit_denominator(1000)


def without_round_off(value: float) -> float:
    """A factor without its rounding error, such as 0.001 for 0.0010000000000000002."""
    tidy = float(f"{value:.12g}")
    return tidy if abs(tidy - value) <= 2e-15 * abs(value) else value
