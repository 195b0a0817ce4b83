"""Tables as DataFrames that state their units."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Table, bare, stated_units, unit_of
from dcsr.tables.columns import lists_of
from dcsr.tables.jagged import flattened, for_frame, is_jagged
from dcsr.tables.lists import totals
from dcsr.tables.units import conversion


def as_frame(table: Table) -> pd.DataFrame:
    """A DataFrame from one, from a mapping of arrays, or from an array, as x0, x1, ..."""
    if isinstance(table, pd.DataFrame):
        frame = table.rename(columns=str)
    elif isinstance(table := flattened(table), Mapping):
        frame = frame_of(table).rename(columns=str)
    else:
        frame = pd.DataFrame(np.asarray(bare(table), float)).add_prefix("x")
        frame.attrs["units"] = (
            {} if unit_of(table) is None else dict.fromkeys(frame, unit_of(table))
        )
    if frame.columns.has_duplicates:
        raise ValueError(f"two columns are named {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def frame_of(table: Mapping[str, Any]) -> pd.DataFrame:
    """A mapping's columns, of numbers or of lists, with their units."""
    columns = {name: for_frame(it, f"column {name!r}") for name, it in table.items()}
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs["units"] = dict(stated_units(table))
    return frame


def with_totals(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Some columns, with each list replaced by its sum, which is missing if any value is."""
    part = table[list(names)]
    others = (name for name, dtype in part.dtypes.items() if dtype.kind not in "biuf")
    lists = [name for name in others if is_jagged(part[name])]
    return part.assign(**{name: totals(lists_of(part, name)) for name in lists})


def units_of(table: pd.DataFrame) -> dict[str, str]:
    return {name: unit for name, unit in stated_units(table).items() if name in table}


def in_units(table: pd.DataFrame, units: Mapping[str, str]) -> pd.DataFrame:
    """The table with its columns converted. One that states no unit is taken to be right."""
    own = units_of(table)
    converted = table.copy(deep=False)
    for name, unit in own.items():
        if (factor := conversion(name, unit, units.get(name))) != 1:
            converted[name] = (
                for_frame(lists_of(table, name, units[name]), name)
                if is_jagged(table[name])
                else table[name].astype(float) * factor
            )
    converted.attrs["units"] = own | {name: unit for name, unit in units.items() if name in table}
    return converted
