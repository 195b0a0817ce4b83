"""Units, resolved by pint once, and the cached algebra that the search uses in their place."""

import re
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from itertools import count
from math import log10
from threading import Lock
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np
import pint

MAX_UNIT_LENGTH = 100
_MOST_DECADES = 250
# A search meets new dimensions for as long as it runs, so old results have to be forgotten.
_REMEMBERED_RESULTS = 100_000
_EXPONENT = re.compile(r"(\*\*|\^)\s*(-?\d{1,6}(\.\d+)?|\(-?\d{1,6}(\.\d+|/\d{1,3})?\))")

# Whole exponents are kept as int, with which the algebra is several times as fast.
Exponent = int | Fraction
Powers = tuple[tuple[str, Exponent], ...]


def as_fraction(exponent: float | Fraction) -> Fraction:
    return Fraction(exponent).limit_denominator(1000)


class Dimension:
    """A product of powers of a `UnitSystem`'s base units. Equal dimensions are one object."""

    __slots__ = ("__weakref__", "_products", "_raised", "powers")
    _known: ClassVar[WeakValueDictionary[Powers, "Dimension"]] = WeakValueDictionary()
    _lock, _results = Lock(), count(1)
    powers: Powers
    _products: dict["Dimension", "Dimension"]
    _raised: dict[float | Fraction, "Dimension"]

    def __new__(cls, powers: Iterable[tuple[str, Exponent]] = ()) -> "Dimension":
        totals: dict[str, Exponent] = {}
        for base, power in powers:
            total = totals.get(base, 0) + power
            totals[base] = total.numerator if total.denominator == 1 else total
        new = super().__new__(cls)
        new.powers = tuple(sorted(item for item in totals.items() if item[1]))
        new._products, new._raised = {}, {}
        with cls._lock:
            if next(cls._results) % _REMEMBERED_RESULTS == 0:
                for known in list(cls._known.values()):
                    known._products, known._raised = {}, {}
            return cls._known.setdefault(new.powers, new)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dimension, (self.powers,)

    def __mul__(self, other: "Dimension") -> "Dimension":
        if (product := self._products.get(other)) is None:
            product = self._products[other] = Dimension(self.powers + other.powers)
        return product

    def __pow__(self, exponent: float | Fraction) -> "Dimension":
        if (raised := self._raised.get(exponent)) is None:
            exact = int(exponent) if exponent % 1 == 0 else as_fraction(exponent)
            raised = Dimension((base, own * exact) for base, own in self.powers)
            self._raised[exponent] = raised
        return raised

    def __truediv__(self, other: "Dimension") -> "Dimension":
        return self * other**-1

    def __repr__(self) -> str:
        factors = (base + exponent_text(power) for base, power in self.powers)
        return "*".join(factors) or "dimensionless"


DIMENSIONLESS = Dimension()


def exponent_text(power: Exponent) -> str:
    if power == 1:
        return ""
    return f"**{power}" if power.denominator == 1 else f"**({power})"


@cache
def registry() -> pint.UnitRegistry:
    return pint.UnitRegistry()


@cache
def _atoms(unit: str) -> Powers:
    """The named units in a unit's text, with their exponents."""
    if not isinstance(unit, str):
        raise ValueError(f"a unit is text such as 'GeV', not {unit!r}")
    # pint would work out a tower of powers such as 9**9**9, however long that takes.
    marked = _EXPONENT.sub("@", unit)
    if len(unit) > MAX_UNIT_LENGTH or re.search(r"\*\*|\^|@[\s)]*@|\b(?!1\b)\d", marked):
        raise ValueError(f"unknown unit {unit[:MAX_UNIT_LENGTH]!r}")
    try:
        parsed: Any = registry().parse_units_as_container(unit)
    except Exception as error:  # pint passes on whatever its tokenizer or its arithmetic raises
        raise ValueError(f"unknown unit {unit!r}; use a name such as GeV, rad or m/s") from error
    powers = {name: as_fraction(float(power)) for name, power in parsed.items()}
    if any(name.endswith("electron_volt") for name in powers):
        powers.pop("speed_of_light", None)
    for name in powers:
        if registry().Quantity(0.0, name).to_root_units().magnitude != 0:
            raise ValueError(f"unit {unit!r} is not proportional to its quantity; convert it first")
    return tuple(powers.items())


class UnitSystem:
    """Coherent working units: each unit met is a new base unless earlier ones can express it."""

    def __init__(self) -> None:
        self._bases: list[str] = []

    def resolve(self, unit: str | None) -> tuple[Dimension, float]:
        """A unit's dimension, and the factor that takes values in it to working units."""
        dimension, factor = DIMENSIONLESS, 1.0
        for name, power in _atoms("" if unit is None else unit):
            expressed = _in_terms_of(name, tuple(self._bases))
            if expressed is None:
                self._bases.append(name)
                expressed = Dimension([(registry().get_symbol(name), Fraction(1))]), 1.0
            dimension *= expressed[0] ** power
            if abs(log10(abs(factor)) + power * log10(abs(expressed[1]))) > _MOST_DECADES:
                raise ValueError(f"the unit {unit!r} is too far from the others to convert")
            factor *= expressed[1] ** float(power)
        return dimension, without_round_off(factor)


@cache
def _in_terms_of(name: str, bases: tuple[str, ...]) -> tuple[Dimension, float] | None:
    units: Any = registry()
    wanted, *available = (dict(units.get_dimensionality(each)) for each in (name, *bases))
    axes = sorted({axis for each in (wanted, *available) for axis in each})
    matrix = np.array([[each.get(axis, 0) for each in available] for axis in axes], dtype=float)
    matrix = matrix.reshape(len(axes), len(bases))
    goal = np.array([wanted.get(axis, 0) for axis in axes], dtype=float)
    powers = np.linalg.lstsq(matrix, goal)[0]
    if not np.allclose(matrix @ powers, goal, atol=1e-9):
        return None
    exact = [(base, as_fraction(power)) for base, power in zip(bases, powers, strict=True)]
    factor = float(units.get_root_units(name)[0])
    for base, power in exact:
        factor /= float(units.get_root_units(base)[0]) ** float(power)
    return Dimension((units.get_symbol(base), power) for base, power in exact), factor


def without_round_off(value: float) -> float:
    """0.001 for 0.0010000000000000002."""
    tidy = float(f"{value:.12g}")
    return tidy if abs(tidy - value) <= 2e-15 * abs(value) else value


def conversion(column: str, given: str | None, wanted: str | None) -> float:
    """The factor from a column's unit to the wanted one; 1 if either is not stated."""
    if given is None or wanted is None or given == wanted:
        return 1.0
    system = UnitSystem()
    wanted_dimension, wanted_factor = system.resolve(wanted)
    given_dimension, given_factor = system.resolve(given)
    if given_dimension is not wanted_dimension:
        raise ValueError(
            f"column {column!r} is in {given!r}, which is not convertible to {wanted!r}"
        )
    return given_factor / wanted_factor
