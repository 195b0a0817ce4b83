"""Placeholders in columns that may hold lists."""

from collections.abc import Collection

from dcsr.tables import placeholders
from dcsr.tables.lists import Values, flat, shaped_like


def declaration(name: str, value: float) -> str:
    """What to pass to `--missing`. Other columns, such as charges, hold −1 in earnest."""
    text = placeholders.spelled(value)
    return text if value in placeholders.NINES else f"{name}={text}"


def masked(column: Values, values: Collection[float]) -> Values:
    """The column with NaN for each of these placeholders."""
    return shaped_like(column, placeholders.masked(flat(column), values))
