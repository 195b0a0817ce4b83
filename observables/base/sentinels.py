"""Placeholders in columns that may hold lists."""

from collections.abc import Collection

from dcsr.tables import placeholders
from observables.base.lists import Lists, Values


def declaration(name: str, value: float) -> str:
    """What to pass to `--missing`. Other columns, such as charges, hold −1 in earnest."""
    text = placeholders.spelled(value)
    return text if value in placeholders.NINES else f"{name}={text}"


def masked(column: Values, values: Collection[float]) -> Values:
    """The column with NaN for each of these placeholders."""
    if isinstance(column, Lists):
        return Lists(column.counts, placeholders.masked(column.values, values))
    return placeholders.masked(column, values)
