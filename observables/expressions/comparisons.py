"""Comparing a stored number with a typed one.

A float32 column cannot hold 125.1, only its nearest neighbour 125.09999847. That neighbour is what
the file means by 125.1, so it counts as equal to it, and as neither smaller nor larger.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from dcsr.tables.lists import each_value, flat
from dcsr.tables.units import Unit, factor, in_gev
from observables.expressions.columns import Column, Observed, derived, value_sources

# A conversion of units rounds a few times in double precision.
CONVERSION_ERROR = 1e-15


def compared(
    function: Callable[..., Any], name: str, left: Column, right: Column, is_converted: bool
) -> Column:
    """The condition between two sides in one unit. `is_converted` says if either had another."""
    on_left, on_right = _sources(left), _sources(right)
    one_is_typed = bool(on_left) != bool(on_right)
    stored = [it for it in on_left + on_right if one_is_typed and not isinstance(it, Observed)]
    scales = [_scales(it.unit, (left if on_left else right).unit) for it in stored]
    is_converted = is_converted or any(each != {1.0} for each in scales)
    error = CONVERSION_ERROR if is_converted and one_is_typed else 0.0

    def compute(a: Any, b: Any, *values: Any) -> Any:
        # The type is looked up in each chunk, since the files of a sample may differ in it.
        singles = (it for it, held in zip(scales, values, strict=True) if flat(held).dtype == "f4")
        single_scales = set().union(*singles)

        def holds(a: np.ndarray, b: np.ndarray) -> np.ndarray:
            measured, typed = (a, b) if on_left else (b, a)
            rounded = [(typed / it).astype(np.float32).astype(float) * it for it in single_scales]
            result = function(a, b)
            for meant in [*rounded, typed] if error else rounded:
                is_tie = np.isfinite(meant) & (np.abs(measured - meant) <= error * np.abs(meant))
                result = np.where(is_tie, function(0, 0), result)
            return np.where(np.isnan(a) | np.isnan(b), np.nan, result)

        return each_value(holds, [a, b])

    plain = derived(name, "", function, left, right, kind="condition")
    return replace(plain, inputs=(left, right, *stored), compute=compute)


def _sources(column: Column) -> list[Column]:
    """The stored columns and observables that give a side its value. A typed number has none."""
    sources = value_sources(column, ends=(Observed,))
    return [it for it in sources if isinstance(it, Observed) or it.compute is None]


def _scales(stored: Unit, shown: Unit) -> set[float]:
    """The factors by which a stored value may have been converted on its way to a comparison."""
    scales = {1.0}
    for unit in (shown, in_gev(stored)):
        if stored and unit and unit != stored:
            with suppress(ValueError):
                scales.add(factor(stored, unit))
    return scales
