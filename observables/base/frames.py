"""Columns of values as a DataFrame with units."""

from collections.abc import Mapping

import pandas as pd

from dcsr.tables.lists import Lists, Values
from dcsr.tables.units import Unit


def as_table(
    values: Mapping[str, Values],
    units: Mapping[str, Unit],
    index: pd.Index | None = None,
    jets: str | None = None,
) -> pd.DataFrame:
    """A table with jagged columns as Arrow lists, and the known units in `attrs["units"]`."""
    table = pd.DataFrame(
        {
            name: pd.arrays.ArrowExtensionArray(column.to_arrow())
            if isinstance(column, Lists)
            else column
            for name, column in values.items()
        },
        index=index,
        copy=False,
    )
    table.attrs["units"] = {name: unit for name, unit in units.items() if unit is not None}
    if jets:
        table.attrs["jets"] = jets
    return table
