"""Columns of text whose values name a few categories, such as "barrel" and "endcap"."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcsr.tables.arrays import Floats, Table
from dcsr.tables.columns import stored_column
from dcsr.tables.jagged import is_awkward, is_jagged

MOST_CATEGORIES = 50
# This allows for a decimal comma, which leaves a column of numbers as text when it is read.
_NUMBER = re.compile(r"\s*[-+−]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?\s*")


def holds_text(values: Any) -> bool:
    """Whether a column holds text that cannot be read as numbers."""
    if getattr(getattr(values, "dtype", None), "kind", "O") not in "OUST" or is_jagged(values):
        return False
    distinct = _factorised(values)[1]
    if not len(distinct) or not all(isinstance(each, str | bytes) for each in distinct):
        return False
    try:
        np.asarray(distinct, float)
    except ValueError:
        return True
    return False


def categories_of(values: Any, name: str) -> tuple[str, ...]:
    """The sorted categories of a column of text, or an error that says why it holds none."""
    found = sorted(set(map(_text, _factorised(values)[1])))
    others = [each for each in found if not _NUMBER.fullmatch(each)]
    is_declared = str(getattr(values, "dtype", "")) == "category"
    if 2 * len(others) <= len(found) and not is_declared:
        example = next(iter(others), found[0])[:30]
        raise ValueError(
            f"column {name!r} does not hold one number an event, since it has text such as "
            f"{example!r} where its other values look like numbers"
        )
    if len(found) > min(MOST_CATEGORIES, len(values) / 2):
        raise ValueError(
            f"column {name!r} does not hold one number an event, and its {len(found)} different "
            f"texts are too many for categories; the limit is {MOST_CATEGORIES}, and half of "
            "the number of events"
        )
    return tuple(found)


def codes_of(
    table: Table, name: str, categories: Sequence[str], is_complete: bool, what: str = "the table"
) -> Floats:
    """Each event's place among the categories, which is NaN if its text is missing.

    Any other text is an error if the categories are complete, and otherwise has the place −1.
    """
    if is_jagged(values := stored_column(table, name, what)):
        raise ValueError(f"column {name!r} holds lists, where one text per event is needed")
    rows, distinct = _factorised(values)
    texts, places = [*map(_text, distinct)], {it: at for at, it in enumerate(categories)}
    if is_complete and (unknown := [each for each in texts if each not in places]):
        known = ", ".join(repr(each[:30]) for each in categories[:10])
        raise ValueError(
            f"column {name!r} holds {unknown[0][:30]!r}, which is none of the categories that the "
            f"formula knows: {known}{', …' * (len(categories) > 10)}"
        )
    return np.array([*(places.get(each, -1) for each in texts), np.nan])[rows]


def text_marks(values: Any) -> Floats:
    """A whole number for each text, which is the same in every table and exact in float32."""
    from zlib import crc32

    rows, distinct = _factorised(values)
    marks = (crc32(_text(each).encode(errors="replace")) >> 8 for each in distinct)
    return np.array([*marks, np.nan])[rows]


def _factorised(values: Any) -> tuple[Any, Any]:
    """Each row's place among the distinct values, or −1 if it is missing, and those values."""
    import pandas as pd

    values = values.to_list() if is_awkward(values) else values
    rows, distinct = pd.factorize(pd.Series(values, copy=False))
    return rows, np.asarray(distinct, object)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    # A file in which only the categories "1" and "2" occur is read as numbers.
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
