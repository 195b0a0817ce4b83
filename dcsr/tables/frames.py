"""Tables as DataFrames that state their units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Table, bare, stated_units, unit_of
from dcsr.tables.units import conversion


def as_frame(table: Table) -> pd.DataFrame:
    """A DataFrame from one, from a mapping of arrays, or from an array, as x0, x1, ..."""
    if isinstance(table, pd.DataFrame):
        frame = table.rename(columns=str)
    elif isinstance(table, Mapping):
        frame = pd.DataFrame({str(name): bare(it) for name, it in table.items()}, copy=False)
        frame.attrs["units"] = dict(stated_units(table))
    else:
        frame = pd.DataFrame(np.asarray(bare(table), float)).add_prefix("x")
        frame.attrs["units"] = (
            {} if unit_of(table) is None else dict.fromkeys(frame, unit_of(table))
        )
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def units_of(table: pd.DataFrame) -> dict[str, str]:
    return {name: unit for name, unit in stated_units(table).items() if name in table}


def in_units(table: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    """The table with its columns converted. One that states no unit is taken to be right."""
    own = units_of(table)
    converted = table.copy(deep=False)
    for name, unit in own.items():
        if (factor := conversion(name, unit, units.get(name))) != 1:
            converted[name] = table[name].astype(float) * factor
    converted.attrs["units"] = own | {name: unit for name, unit in units.items() if name in table}
    return converted
