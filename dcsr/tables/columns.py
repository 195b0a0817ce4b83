"""One checked column of floats, from whatever holds it."""

import difflib
from collections.abc import Iterable
from typing import Any

import numpy as np

from dcsr.tables.arrays import Floats, Table, bare, stated_units
from dcsr.tables.units import conversion

_PLACEHOLDERS = (999.0, 9999.0, 99999.0, 999999.0)


def numbers(values: Any, name: str, length: int | None = None) -> Floats:
    """One float an event, or an error that names the culprit."""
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


def finite(values: Any, name: str, length: int | None = None) -> Floats:
    array = numbers(values, name, length)
    if len(bad := np.flatnonzero(~np.isfinite(array))):
        kind = "NaN" if np.isnan(array[bad[0]]) else "infinity"
        raise ValueError(
            f"{name} holds {kind} in row {bad[0]}, and {len(bad)} such value(s) in all; "
            "remove those events or leave the column out"
        )
    return array


def refuse_placeholder(values: Floats, name: str, genuine: Iterable[float]) -> None:
    """One such as −999 or 9999, far beyond all the other values."""
    for extreme in (np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)):
        if abs(extreme) in _PLACEHOLDERS and extreme not in genuine:
            others = values[values != extreme]
            # Alone, a positive one may as well be measured: a single event's pT in MeV.
            if (len(others) or extreme < 0) and not (others / extreme > 0.5).any():
                raise ValueError(
                    f"{name} holds {extreme:g}, which looks like a missing value; remove those "
                    f"events, leave the column out, or pass genuine=[{extreme:g}]"
                )


def column_of(table: Table, name: str, unit: str | None = None, what: str = "the table") -> Floats:
    """A column, converted to `unit` if the table states another."""
    try:
        column = table[name]
    except (LookupError, ValueError):
        known = [each for each in getattr(table, "keys", tuple)() if isinstance(each, str)]
        close = difflib.get_close_matches(name, known, 1)
        raise ValueError(
            f"{what} has no column {name!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        ) from None
    return _converted(numbers(column, f"column {name!r}"), table, name, unit)


def measured(
    table: Table, name: str, unit: str | None, genuine: Iterable[float], what: str = "the table"
) -> Floats:
    """As `column_of`, with neither gaps nor placeholders."""
    label = f"column {name!r}"
    values = finite(column_of(table, name, None, what), label)
    # Before the conversion, which would disguise −999 MeV as −0.999 GeV.
    refuse_placeholder(values, label, genuine)
    return _converted(values, table, name, unit)


def _converted(values: Floats, table: Table, name: str, unit: str | None) -> Floats:
    factor = conversion(name, stated_units(table).get(name), unit)
    return values if factor == 1 else values * factor
