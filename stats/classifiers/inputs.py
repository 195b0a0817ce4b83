"""A classifier's inputs as one block of floats, and the columns that give the class away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from dcsr.tables.frames import units_of
from dcsr.tables.jagged import is_jagged
from stats.base.estimates import Flags

_LEAK_SAMPLE = 10_000


def numeric_columns(table: pd.DataFrame, names: Sequence[str], lists: bool = False) -> pd.DataFrame:
    """Those columns as one block of floats, with their units.

    `lists` admits list columns too, which suits a pipeline that starts by summing over them.
    """
    jagged = [it for it in names if it in table and table[it].dtype.kind == "O" and lists]
    if jagged := [name for name in jagged if is_jagged(table[name])]:
        flat = numeric_columns(table, [name for name in names if name not in jagged])
        columns = flat.assign(**{name: table[name].array for name in jagged})[list(names)]
        columns.attrs["units"] = {n: unit for n, unit in units_of(table).items() if n in columns}
        return columns
    for name in names:
        if name not in table:
            known = ", ".join(table.columns[:12]) + ", ..." * (table.shape[1] > 12)
            raise ValueError(f"no column {name!r} among {known}")
        if table[name].dtype.kind not in "biuf" and len(table):
            raise ValueError(f"column {name!r} does not hold one number an event")
    values = table[list(names)].to_numpy(float, na_value=np.nan)
    columns = pd.DataFrame(np.asfortranarray(values), columns=list(names), copy=False)
    columns.attrs["units"] = {n: unit for n, unit in units_of(table).items() if n in columns}
    return columns


def likely_leaks(table: pd.DataFrame, is_signal: Flags) -> list[str]:
    """The columns that separate the classes perfectly, or all but.

    Sorted by such a column, the events change class no more than a few times. That also
    finds a class with its own few weights, and a column that only one class fills.
    """
    rng = np.random.default_rng(0)
    each = min(_LEAK_SAMPLE, is_signal.sum(), (~is_signal).sum())
    if each < 10:
        return []
    rows = rng.permutation(
        np.concatenate(
            [rng.choice(np.flatnonzero(side), each, False) for side in (is_signal, ~is_signal)]
        )
    )
    label = is_signal[rows]

    def changes(name: str) -> int:
        return int(np.diff(label[np.argsort(table[name].to_numpy()[rows])]).sum())

    return [name for name in table if changes(name) <= np.clip(each / 20, 2, 20)]
