"""One checked column of floats, from whatever holds it."""

import difflib
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dcsr.tables.arrays import Floats, Table, bare, stated_units
from dcsr.tables.jagged import flattened, is_jagged, to_lists
from dcsr.tables.lists import Lists, Values
from dcsr.tables.placeholders import refuse_placeholders
from dcsr.tables.units import conversion


def numbers(values: Any, name: str, length: int | None = None) -> NDArray[np.float64]:
    """The values as one float per event, or an error that calls them `name`."""
    try:
        values = bare(values)
        # NumPy would turn dates and complex numbers into floats too.
        if np.asarray(values).dtype.kind in "cmM":
            raise TypeError
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} does not hold one number an event") from None
    if array.ndim != 1 or length not in (None, len(array)):
        events = "an event" if length is None else f"for each of {length} events"
        raise ValueError(f"{name} has the shape {array.shape}, not one number {events}")
    return array


def finite(values: Any, name: str, length: int | None = None) -> NDArray[np.float64]:
    array = numbers(values, name, length)
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        kind = "NaN" if np.isnan(array[bad[0]]) else "infinity"
        raise ValueError(
            f"{name} holds {kind} in row {bad[0]}, and {len(bad)} such value(s) in all; "
            "remove those events or leave the column out"
        )
    return array


def column_of(table: Table, name: str, unit: str | None = None, what: str = "the table") -> Floats:
    """A column, converted to `unit` if the table states another."""
    return _converted(
        numbers(stored_column(table, name, what), f"column {name!r}"), table, name, unit
    )


def lists_of(table: Table, name: str, unit: str | None = None, what: str = "the table") -> Lists:
    """As `column_of`, for a column that holds a list for each event."""
    lists = to_lists(bare(stored_column(flattened(table), name, what)), f"column {name!r}")
    values = _converted(lists.values.astype(float, copy=False), table, name, unit)
    return lists if values is lists.values else Lists(lists.counts, values)


def values_of(table: Table, name: str, unit: str | None = None, what: str = "the table") -> Values:
    """A column of numbers or of lists, whichever the table holds."""
    table = flattened(table)
    read = lists_of if is_jagged(stored_column(table, name, what)) else column_of
    return read(table, name, unit, what)


def stored_column(table: Table, name: str, what: str) -> Any:
    try:
        return table[name]
    except (LookupError, ValueError):
        known = [each for each in getattr(table, "keys", tuple)() if isinstance(each, str)]
        close = difflib.get_close_matches(name, known, 1)
        raise ValueError(
            f"{what} has no column {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        ) from None


def measured(
    table: Table,
    name: str,
    unit: str | None,
    genuine: Collection[float],
    what: str = "the table",
    only_nines: bool = False,
) -> Floats:
    """As `column_of`, with neither gaps nor placeholders."""
    label = f"column {name!r}"
    values = finite(column_of(table, name, None, what), label)
    # Before the conversion, which would disguise −999 MeV as −0.999 GeV.
    refuse_placeholders(values, label, genuine, name, only_nines)
    return _converted(values, table, name, unit)


def measured_lists(
    table: Table,
    name: str,
    unit: str | None,
    genuine: Collection[float],
    what: str = "the table",
    only_nines: bool = False,
) -> Lists:
    """As `lists_of`, with neither gaps nor placeholders."""
    lists, label = lists_of(table, name, None, what), f"column {name!r}"
    if len(bad := np.flatnonzero(~np.isfinite(lists.values))):
        kind = "NaN" if np.isnan(lists.values[bad[0]]) else "infinity"
        raise ValueError(
            f"{label} holds {kind} in the list of row {lists.owners[bad[0]]}, and {len(bad)} such "
            "value(s) in all; remove those objects or leave the column out"
        )
    refuse_placeholders(lists.values, label, genuine, name, only_nines, "objects")
    return Lists(lists.counts, _converted(lists.values, table, name, unit))


def _converted(values: Floats, table: Table, name: str, unit: str | None) -> Floats:
    factor = conversion(name, stated_units(table).get(name), unit)
    return values if factor == 1 else values * factor
