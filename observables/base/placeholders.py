"""Placeholders in columns that may hold lists."""

from collections.abc import Collection

from dcsr.tables import placeholders
from dcsr.tables.lists import Values, flat, shaped_like
from dcsr.tables.wording import Argument


def declaration(name: str, value: float) -> Argument:
    """How to declare a placeholder as missing.

    An unusual one such as −1 is declared for its column alone, since it is a real value in others,
    such as charges.
    """
    number = as_number(value)
    return Argument("missing", [number if value in placeholders.NINES else (name, number)])


def as_number(value: float) -> float:
    """A placeholder for a message, where a whole number needs no decimal point."""
    return int(value) if placeholders.spelled(value).lstrip("-").isdigit() else float(value)


def masked(column: Values, values: Collection[float]) -> Values:
    """The column with NaN for each of these placeholders."""
    return shaped_like(column, placeholders.masked(flat(column), values))
