"""From what users pass to `fit` to checked columns in a canonical order."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from dcsr.search.vocabulary import is_constant
from dcsr.tables.arrays import Floats, Indices, bare, stated_units
from dcsr.tables.columns import finite
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.patterns import Described, declared_unit
from dcsr.tables.roles import Schema
from dcsr.tables.units import conversion

Units = Mapping[str, str] | Sequence[str] | Literal[False] | None

_WEIGHT = re.compile(r"(gen|mc|event|evt|sample|kaggle)?[_.]?weights?", re.IGNORECASE)
_BOOKKEEPING = re.compile(
    rf"{_WEIGHT.pattern}|label|target|entry|run(_?number)?"
    r"|(event|evt)_?(id|number|num|no)?|lumi(nosity)?_?block",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Sample:
    """`extra` holds further values an event that an objective needs."""

    columns: dict[str, Floats]
    target: Floats
    weight: Floats
    extra: dict[str, Floats] = field(default_factory=dict)

    def take(self, events: Indices) -> "Sample":
        columns, extra = (
            {k: v[events] for k, v in each.items()} for each in (self.columns, self.extra)
        )
        return Sample(columns, self.target[events], self.weight[events], extra)

    def joined(self, other: "Sample") -> "Sample":
        def join(ours: dict[str, Floats], theirs: dict[str, Floats]) -> dict[str, Floats]:
            return {name: np.append(values, theirs[name]) for name, values in ours.items()}

        return Sample(
            join(self.columns, other.columns),
            np.append(self.target, other.target),
            np.append(self.weight, other.weight),
            join(self.extra, other.extra),
        )

    def shuffled(self, seed: int) -> "Sample":
        """In an order that only the seed and the events' values decide, with copies merged.

        So the order of the rows changes no result, and no event is both trained and validated on.
        """
        prints = np.zeros(len(self.target), dtype=np.uint64)
        for values in (*self.columns.values(), self.target):
            prints = prints * np.uint64(1_000_003) + pd.util.hash_array(values)
        _, first, copy_of = np.unique(prints, return_index=True, return_inverse=True)
        weight = np.bincount(copy_of, self.weight)
        order = np.random.default_rng(seed).permutation(np.flatnonzero(weight))
        return replace(self.take(first[order]), weight=weight[order])


def event_weights(weight: Any, length: int, name: str = "sample_weight") -> Floats:
    if weight is None or np.isscalar(weight):
        weight = np.full(length, 1.0 if weight is None else weight)
    weight = finite(weight, name, length)
    if not weight.sum() > 0:
        raise ValueError(f"{name} must have a positive sum, not zero or less")
    return weight


def weight_column(table: pd.DataFrame, taken: Iterable[Any], option: str) -> str | None:
    """`weight`, or else the only column named like an event weight, unless it has another use."""
    names = [name for name in table.columns.difference(list(taken)) if _WEIGHT.fullmatch(name)]
    names = [name for name in names if name.lower() == "weight"] or names
    if len(names) > 1:
        raise ValueError(
            f"{' and '.join(map(repr, names))} could each be the event weight; pass the right "
            f"one as {option}, or {option}=1 for none"
        )
    return names[0] if names else None


def is_scale(values: Floats, unit: str | None) -> bool:
    """A constant with a unit, such as a beam energy, lets a formula memorise the target's range."""
    has_unit = bool(UnitSystem().resolve(unit)[0].powers)
    return has_unit and bool(np.isfinite(values).all()) and is_constant(values)


def own_name(values: Any) -> Any:
    """The name of a Series, or of a table's only column."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.columns[0]
    return values.name if isinstance(values, pd.Series) else None


def copies_of(values: Any, table: pd.DataFrame) -> list[Any]:
    """The columns that hold these very values, as after `y = table["m"].to_numpy()`."""
    flat = np.asarray(bare(values)).ravel()
    return [
        name
        for name, column in table.items()
        if column.dtype.kind in "biuf" and np.array_equal(column, flat)
    ]


def input_names(
    table: pd.DataFrame, wanted: Sequence[str] | None, units: Units, barred: Iterable[Any]
) -> list[str]:
    """Weights, labels and event numbers are inputs only if asked for, or given a unit, by name."""
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise ValueError(f"the table has several columns called {repeated[0]!r}")
    if wanted is not None:
        names = list(dict.fromkeys([wanted] if isinstance(wanted, str) else wanted))
    else:
        named = units if isinstance(units, Mapping) else ()
        names = [
            name
            for name in table.columns
            if name not in barred and (name in named or not _BOOKKEEPING.fullmatch(name))
        ]
    if not names:
        raise ValueError("no column is left to learn from; name the inputs with inputs=[...]")
    return names


def input_units(table: pd.DataFrame, names: Sequence[str], units: Units) -> dict[str, str] | None:
    """The unit of every input, from `units` and then from the table; None if there are none."""
    stated = stated_units(table)
    if units is False or (units is None and not any(name in stated for name in names)):
        return None
    if units is not None and not isinstance(units, Mapping):
        if isinstance(units, str) or len(units) != table.shape[1]:
            raise ValueError("units must map column names to units, or list one for each column")
        units = dict(zip(table.columns, units, strict=True))
    given, schema = units or {}, Schema.of(table)
    kinds = {name: dtype.kind for name, dtype in table.dtypes.items()}
    found = {}
    for name in names:
        column = Described(name, stated.get(name), kinds[name], schema.is_counter(name))
        declared = declared_unit(column, given)
        unit = column.stated if declared is None else declared.unit
        if unit is None:
            raise ValueError(
                f"column {name!r} has no unit; give one in units ('' for a pure number), "
                "or leave it out with inputs=[...]"
            )
        if conversion(name, stated.get(name), unit) != 1:
            raise ValueError(
                f"column {name!r} is in {stated[name]} by the table, but in {unit} by units"
            )
        found[name] = unit
    return found
