"""Placeholders in columns that may hold lists."""

from collections.abc import Collection

from dcsr.tables import placeholders
from dcsr.tables.lists import Values, flat, shaped_like


def declaration(name: str, value: float) -> str:
    """The text that declares a placeholder as missing.

    An unusual one such as −1 is declared for its column alone, since it is a real value in others,
    such as charges.
    """
    text = placeholders.spelled(value)
    return text if value in placeholders.NINES else f"{name}={text}"


def masked(column: Values, values: Collection[float]) -> Values:
    """The column with NaN for each of these placeholders."""
    return shaped_like(column, placeholders.masked(flat(column), values))
