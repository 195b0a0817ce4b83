"""A column as a lazy computation, so that only the stored columns that it needs are read."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from typing import Any, Literal

from dcsr.tables.lists import Lists, each_value
from dcsr.tables.roles import Schema
from dcsr.tables.units import Unit, factor

# A condition is 1 where it holds, 0 where it does not, and NaN where an input is missing.
Kind = Literal["real", "integer", "condition", "text"]


@dataclass(frozen=True, eq=False)
class Column:
    """A node in the graph of a computation.

    `compute` is called with the values of `inputs`, and a stored column has neither. A `jagged`
    column has a list per event.
    """

    name: str
    unit: Unit = None
    kind: Kind = "real"
    jagged: bool = False
    inputs: tuple["Column", ...] = ()
    compute: Callable[..., Any] | None = None


@dataclass(frozen=True, eq=False)
class Observed(Column):
    """A column that an observable computes from a table of `inputs`, which are called `names`.

    A `catalogued` one is an `Observable` of the library, and shares its work with others of that
    kind. `jets` says how the file's jets were clustered.
    """

    names: tuple[str, ...] = ()
    observable: Any = None
    catalogued: bool = False
    jets: str | None = None
    # The jet algorithms and radii that it clusters particles with.
    clusterings: frozenset[tuple[str, float]] = frozenset()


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
    """The column in another unit, or unchanged if either unit is unknown."""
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
    """The columns and all that they are made from, each after its inputs.

    The inputs of a column in `done` are left out, since its values are known already.
    """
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
    """The columns that must be read from the file to compute these."""
    return [
        column
        for column in steps(columns)
        if column.compute is None and not column.inputs and not isinstance(column, Observed)
    ]


# New columns in the place of others. A stored column is known by its name.
Replacements = dict[Column | str, Column]


def key_of_step(column: Column) -> Column | str:
    return column.name if column.compute is None and not column.inputs else column


def substituted(columns: Sequence[Column], new: Replacements) -> list[Column]:
    """The same computations on other inputs. A column that uses none of them stays the same."""
    if not new:
        return list(columns)
    done: dict[Column, Column] = {}
    for step in steps(columns):
        inputs = tuple(done[it] for it in step.inputs)
        same = step if inputs == step.inputs else replace(step, inputs=inputs)
        done[step] = new.get(key_of_step(step), same)
    return [done[column] for column in columns]


def renamed(column: Column, name: str) -> Column:
    if column.name == name:
        return column
    return Column(name, column.unit, column.kind, column.jagged, (column,), lambda values: values)


def value_sources(column: Column, ends: tuple[type[Column], ...] = ()) -> list[Column]:
    """The stored columns and constants that give a column its value.

    Those that only choose among values, as `Jet_pt` does in `Jet_mass[Jet_pt > 30 GeV]`, do not
    count. A column of one of the types `ends` counts itself, in place of its inputs.
    """
    found: dict[Column, bool] = {}
    pending = [column]
    while pending:
        step = pending.pop()
        if step.kind != "condition" and step not in found:
            found[step] = isinstance(step, ends) or not step.inputs
            pending += () if found[step] else step.inputs
    return [step for step, is_source in found.items() if is_source]


def schema_of(columns: Iterable[Column], stated: Mapping[str, str]) -> Schema:
    named = {column.name: column for column in columns}
    lists = {name for name, column in named.items() if column.jagged}
    texts = {name for name, column in named.items() if column.kind == "text"}
    units = {name: column.unit for name, column in named.items()}
    return Schema(list(named), lists, texts, stated, units)
