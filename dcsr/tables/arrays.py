"""Array and table types, and the units that they state."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Columns = Mapping[str, Floats]
# A DataFrame, a mapping of arrays, or anything else that gives a column for its name.
Table = Any


def blocks(rows: int) -> Iterator[slice]:
    """Stretches of rows short enough for their intermediate arrays to stay in the cache."""
    return (slice(start, start + 32_768) for start in range(0, rows, 32_768))


def stated_units(table: Table) -> Mapping[str, str]:
    """A table's units: those in `attrs["units"]`, or those of a dictionary's pint quantities."""
    if isinstance(table, dict) and not hasattr(table, "attrs"):
        units = {name: unit_of(values) for name, values in table.items()}
        return {name: unit for name, unit in units.items() if unit is not None}
    return getattr(table, "attrs", {}).get("units", {})


def _is_quantity(values: Any) -> bool:
    # pint is slow to import, and whoever holds a quantity has imported it already.
    return "pint" in sys.modules and isinstance(values, sys.modules["pint"].Quantity)


def unit_of(values: Any) -> str | None:
    return f"{values.units:~C}" if _is_quantity(values) else None


def bare(values: Any) -> Any:
    """The values without a pint unit, and with NaN for masked ones, whose mask NumPy would drop."""
    values = values.magnitude if _is_quantity(values) else values
    is_masked = np.ma.isMaskedArray(values) and np.ma.is_masked(values)
    return values.astype(float).filled(np.nan) if is_masked else values
