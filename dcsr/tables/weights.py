"""Event weights: those that the user gives or the table holds, and rescaling them."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dcsr.tables.arrays import bare
from dcsr.tables.columns import finite
from dcsr.tables.roles import Role, Roles, Schema, UnclearWeightError, Weighting

Weights = NDArray[np.float64]


def weighting_of(given: Any) -> Weighting:
    """What an argument such as `sample_weight` says. A single number means no weights."""
    return "default" if given is None else "none" if np.isscalar(given) else "given"


def weight_column(table: pd.DataFrame, taken: Collection[str], parameter: str) -> str | None:
    """The table's own column of weights. `parameter` is the one that an error should name."""
    try:
        return Schema.of(table).weight(taken)
    except UnclearWeightError as error:
        raise UnclearWeightError(error.candidates, f"{parameter}=") from None


def table_weights(
    table: pd.DataFrame, given: Any, taken: Collection[str], parameter: str
) -> tuple[Weights, Roles]:
    """Each row's signed weight, and the roles of the columns that hold it.

    `given` is an array, one number for all rows, or None for the table's own weights.
    """
    if given is None:
        if (name := weight_column(table, taken, parameter)) is None:
            return np.ones(len(table)), {}
        weights = finite(table[name], f"the weight {name!r}")
        return weights, {name: Role("weight", "by its name")}
    if np.isscalar(given):
        return finite(np.full(len(table), given), parameter), {}
    weights = finite(given, parameter, len(table))
    # Constant weights would match any constant column, which may well be data.
    holders = _multiples_of(weights, table) if len(weights) and np.ptp(weights) else []
    holders = [name for name in holders if name not in taken]
    return weights, dict.fromkeys(holders, Role("weight", f"passed as {parameter}"))


def _multiples_of(weights: Weights, table: pd.DataFrame) -> list[str]:
    """The columns that are proportional to the weights, as `w` is to `w / w.sum()`."""

    def is_multiple(name: str, rows: slice) -> bool:
        values = table[name].iloc[rows].to_numpy(float, na_value=np.nan)
        with np.errstate(all="ignore"):
            scaled = values * (weights[largest] / float(table[name].iloc[[largest]].sum()))
            return np.allclose(scaled, weights[rows], rtol=1e-6, atol=0)

    largest = int(np.argmax(abs(weights)))
    names = [name for name in Schema.of(table).names if table[name].dtype.kind in "biuf"]
    # Nearly all columns differ at once, which spares a pass over each.
    return [it for it in names if is_multiple(it, slice(100)) and is_multiple(it, slice(None))]


def columns_holding(values: Any, table: pd.DataFrame) -> list[str]:
    """The columns that hold these very values, as after `y = table["m"].to_numpy()`."""
    flat = np.asarray(bare(values)).ravel()
    if len(flat) != len(table):
        return []
    # Nearly all columns differ at once, which spares a pass over each.
    start = table.iloc[:100]
    schema = Schema.of(table)
    flat_columns = (name for name in schema.names if name not in schema.lists)
    names = [name for name in flat_columns if _equal(start[name], flat[:100])]
    return [name for name in names if _equal(table[name], flat)]


def _equal(column: pd.Series, values: np.ndarray) -> bool:
    return not column.hasnans and np.array_equal(column.to_numpy(), values)


def without_events(
    weights: Weights, dropped: np.ndarray, names: Any, *groups: np.ndarray
) -> Weights:
    """The weights with zero for the dropped rows, and the others scaled to keep each yield.

    `names` gives each row's sample, and `groups` divide the samples further, as masses do.
    """
    left = np.where(dropped, 0, weights)
    keys = [pd.factorize(np.asarray(it), use_na_sentinel=False)[0] for it in (names, *groups)]
    cell = np.ravel_multi_index(keys, [it.max() + 1 for it in keys])
    whole, kept, lost = (np.bincount(cell, it)[cell] for it in (weights, left, dropped))
    if (emptied := (lost > 0) & (kept * whole <= 0)).any():
        row = int(np.argmax(emptied))
        where = "".join(f" at {it[row]:g}" for it in groups if not pd.isna(it[row]))
        raise ValueError(
            f"all the events of {str(names[row])!r}{where} were used to learn or choose a "
            "variable, which leaves none to judge it on; give independent events"
        )
    return left * np.divide(whole, kept, out=np.ones(len(kept)), where=lost > 0)
