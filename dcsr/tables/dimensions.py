"""Dimensions: the cached algebra that the search uses in the place of pint's units."""

from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from itertools import count
from math import log10
from threading import Lock
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import numpy as np

from dcsr.tables.arrays import Floats
from dcsr.tables.units import as_fraction, named_powers, registry, without_round_off

_MOST_DECADES = 250
# A search meets new dimensions for as long as it runs, so old results have to be forgotten.
_REMEMBERED_RESULTS = 100_000

# Whole exponents are kept as int, with which the algebra is several times as fast.
Exponent = int | Fraction
Powers = tuple[tuple[str, Exponent], ...]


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


def exponent_matrix(dimensions: Iterable[Dimension]) -> Floats:
    """A row for each dimension, and a column for each base unit that any of them has."""
    powers = [dict(each.powers) for each in dimensions]
    bases = sorted({base for each in powers for base in each})
    return np.array([[each.get(base, 0) for base in bases] for each in powers], float)


def exponent_text(power: Exponent) -> str:
    if power == 1:
        return ""
    return f"**{power}" if power.denominator == 1 else f"**({power})"


class UnitSystem:
    """Coherent working units: each unit met is a new base unless earlier ones can express it."""

    def __init__(self) -> None:
        self._bases: list[str] = []

    def resolve(self, unit: str | None) -> tuple[Dimension, float]:
        """A unit's dimension, and the factor that takes values in it to working units."""
        dimension, factor = DIMENSIONLESS, 1.0
        for name, power in named_powers("" if unit is None else unit):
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
    units = registry()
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
