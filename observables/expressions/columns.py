"""A column as a recipe, so that only the stored columns it needs are ever read."""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any, Literal

import numpy as np
import pandas as pd

from dcsr.tables.roles import ENTRY, NUMBER
from dcsr.tables.units import Unit, factor
from observables.base.lists import Lists, Values, each_value
from observables.base.names import is_momentum

# A condition is 1 where it holds, 0 where it does not, and NaN where an input is missing.
Kind = Literal["real", "integer", "condition", "text"]


@dataclass(frozen=True, eq=False)
class Column:
    """`compute` is called with the values of `inputs`; a stored column has neither."""

    name: str
    unit: Unit = None
    kind: Kind = "real"
    jagged: bool = False
    inputs: tuple["Column", ...] = ()
    compute: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False)
class Observed(Column):
    """An observable, which knows `inputs` by `names`. `jets` says how the file's were clustered."""

    names: tuple[str, ...] = ()
    observable: Any = None
    catalogued: bool = False
    jets: str | None = None
    # The jet algorithms and radii that it clusters particles with.
    clusterings: frozenset[tuple[str, float]] = frozenset()


# The values of a chunk: stored columns by name, and any that are computed already by recipe.
Given = Mapping[Any, Values]


def derived(
    name: str, unit: Unit, function: Callable[..., Any], *inputs: Column, kind: Kind = "real"
) -> Column:
    """A column made value by value from others, which may be single values or lists."""
    for column in inputs:
        if column.kind == "text":
            raise ValueError(f"{column.name!r} holds text, where a number is needed")
    jagged = any(column.jagged for column in inputs)
    return Column(name, unit, kind, jagged, inputs, lambda *values: each_value(function, values))


def converted(column: Column, unit: Unit) -> Column:
    """The column in another unit; as it is if either unit is unknown."""
    if column.unit is None or unit is None or column.unit == unit:
        return column
    try:
        scale = factor(column.unit, unit)
    except ValueError as error:
        raise ValueError(f"{column.name!r}: {error}") from None
    return derived(column.name, unit, lambda values: values * scale, column)


def item(column: Column, index: int) -> Column:
    """One position of a jagged column."""
    if not column.jagged:
        raise ValueError(f"{column.name!r} has one value an event, so it takes no index")
    return replace(
        column,
        name=f"{column.name}[{index}]",
        jagged=False,
        inputs=(column,),
        compute=lambda lists: lists.item(index),
    )


def selected(column: Column, condition: Column) -> Column:
    """The entries of a jagged column for which a condition holds."""
    if not (column.jagged and condition.jagged and condition.kind in ("condition", "integer")):
        raise ValueError(
            f"cannot take {column.name}[{condition.name}]; "
            "write Jet_pt[0] for one entry or Jet_pt[Jet_pt > 30 GeV] for several"
        )
    if condition.kind == "integer":
        raise ValueError(f"{condition.name!r} is a number; compare it, as in {condition.name} > 0")
    return replace(column, inputs=(column, condition), compute=Lists.where)


def steps(columns: Iterable[Column], done: Container[Any] = ()) -> list[Column]:
    """The columns and all that they are made from, each after its inputs, back to those `done`."""
    graph: dict[Column, tuple[Column, ...]] = {}
    pending = list(columns)[::-1]
    while pending:
        column = pending.pop()
        if column not in graph:
            graph[column] = () if column in done else column.inputs
            pending.extend(graph[column])
    return list(TopologicalSorter(graph).static_order())


def observed_steps(columns: Iterable[Column]) -> list[Observed]:
    return [column for column in steps(columns) if isinstance(column, Observed)]


def stored_inputs(columns: Iterable[Column]) -> list[Column]:
    return [
        column
        for column in steps(columns)
        if column.compute is None and not column.inputs and not isinstance(column, Observed)
    ]


def evaluate(columns: list[Column], given: Given, size: int) -> list[Values]:
    """The values of columns on a chunk of `size` events, with shared steps computed once."""
    known: dict[Any, Any] = dict(given)

    def filled(column: Column) -> Values:
        values = known[column]
        return values if isinstance(values, Lists) or np.ndim(values) else np.full(size, values)

    for batch, others in rounds([it for it in steps(columns, given) if it not in given]):
        if batch:
            require_units(batch)
            inputs = {
                name: part for it in batch for name, part in zip(it.names, it.inputs, strict=True)
            }
            # A trained selection knows its own events by their identity.
            identity = {name: given[name] for name in (ENTRY, NUMBER) if name in given}
            table = as_table(
                {name: filled(part) for name, part in inputs.items()} | identity,
                {name: part.unit for name, part in inputs.items()},
            )
            known.update(zip(batch, observed(table, batch), strict=True))
        for column in others:
            known[column] = run(column, given, [known[part] for part in column.inputs])
    return [filled(column) for column in columns]


def require_units(batch: list[Observed]) -> None:
    """The catalogue would refuse too, but cannot tell which stored column lacks its unit."""
    from observables.expressions.refusals import unit_mismatch

    momenta = (
        part
        for column in batch
        for name, part in zip(column.names, column.inputs, strict=True)
        if part.unit is not None or (column.catalogued and is_momentum(name))
    )
    if mismatch := unit_mismatch(momenta):
        raise ValueError(mismatch)


def run(column: Column, given: Given, arguments: list[Any]) -> Any:
    if column.compute is None:
        return given[column.name]
    try:
        with np.errstate(all="ignore"):
            return column.compute(*arguments)
    except ValueError as error:
        raise ValueError(f"cannot compute {column.name!r}: {error}") from error


def rounds(ordered: list[Column]) -> list[tuple[list[Observed], list[Column]]]:
    """Gather observables into few batches, within which they share boosts and clusterings."""
    level: dict[Column, int] = {}
    result: dict[int, tuple[list[Observed], list[Column]]] = {}
    for column in ordered:
        below = max((level.get(part, 0) for part in column.inputs), default=0)
        level[column] = below + isinstance(column, Observed)
        batch, others = result.setdefault(level[column], ([], []))
        if isinstance(column, Observed):
            batch.append(column)
        else:
            others.append(column)
    return [result[number] for number in sorted(result)]


def observed(table: pd.DataFrame, batch: list[Observed]) -> list[np.ndarray]:
    if listed := {column.name: column for column in batch if column.catalogued}:
        from observables.library.catalogue import compute

        table.attrs["jets"] = next(iter(listed.values())).jets
        results = without_attributes(compute(table, [it.observable for it in listed.values()]))
    return [
        np.asarray(results[it.name] if it.catalogued else it.observable(table), float)
        for it in batch
    ]


def without_attributes(table: pd.DataFrame) -> pd.DataFrame:
    """For taking many columns: pandas copies the units of all into each one that is taken."""
    return pd.DataFrame(table, copy=False)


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
