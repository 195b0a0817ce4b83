"""Computing the values of columns on one chunk of events."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.lists import Lists, Values
from dcsr.tables.roles import ENTRY, NUMBER
from observables.base.frames import as_table
from observables.base.names import is_momentum
from observables.expressions.columns import Column, Observed, steps
from observables.expressions.refusals import unit_mismatch

# The values of a chunk: stored columns by name, and any that are computed already by recipe.
Given = Mapping[Any, Values]


def evaluate(columns: list[Column], given: Given, size: int) -> list[Values]:
    """The values of columns on a chunk of `size` events, with shared steps computed once."""
    known: dict[Any, Any] = dict(given)

    def filled(column: Column) -> Values:
        values = known[column]
        return values if isinstance(values, Lists) or np.ndim(values) else np.full(size, values)

    for together, others in rounds([it for it in steps(columns, given) if it not in given]):
        for batch, inputs in sharing_inputs(together):
            require_units(batch)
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


def sharing_inputs(columns: list[Observed]) -> list[tuple[list[Observed], dict[str, Column]]]:
    """Batches of observables, each with the inputs of its one table.

    Under a variation, one name can stand for both a nominal and a varied column.
    """
    batches: list[tuple[list[Observed], dict[str, Column]]] = []
    for column in columns:
        own = dict(zip(column.names, column.inputs, strict=True))
        fitting = (it for it in batches if all(it[1].get(k, v) is v for k, v in own.items()))
        if (batch := next(fitting, None)) is None:
            batches.append(batch := ([], {}))
        batch[0].append(column)
        batch[1].update(own)
    return batches


def require_units(batch: list[Observed]) -> None:
    """Refuse momenta of which only some have a unit.

    The catalogue would refuse them too, but could not say which stored column lacks its unit.
    """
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
    """Sort the steps into rounds, each a batch of observables and the columns that follow it.

    The rounds are as few as possible, because observables in one batch share boosts and
    clusterings.
    """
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
    """The values of observables. The catalogue's are computed in one call, to share their work."""
    results = {}
    if listed := {column.name: column for column in batch if column.catalogued}:
        # Reading only stored columns should not wait for the library to load.
        from observables.library import observable

        table.attrs["jets"] = next(iter(listed.values())).jets
        rows = observable.evaluate([it.observable for it in listed.values()], table)
        results = dict(zip(listed, rows, strict=True))
    return [
        results[it.name] if it.catalogued else np.asarray(it.observable(table), float)
        for it in batch
    ]
