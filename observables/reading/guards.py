"""Refusing stored values that would be misread: placeholders, and values in another unit."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from dcsr.tables.lists import Values, flat
from dcsr.tables.placeholders import NINES, find_placeholders, spelled
from dcsr.tables.units import Unit
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import is_azimuth, is_momentum
from observables.base.placeholders import as_number, declaration
from observables.base.scales import (
    GEV_SCALE,
    MEV_SCALE,
    looks_like_degrees,
    looks_like_mev,
    mostly_above,
)
from observables.expressions.columns import Column, Observed, observed_steps, steps, stored_inputs
from observables.expressions.evaluation import Given
from observables.formats.layouts import Layout, find_layout
from observables.formats.source import Chunk
from observables.reading.resolver import Resolver

# Which stored columns are checked: "computed" exempts those that are merely copied.
Guard = Literal["all", "computed", "none"]


class Guards:
    """The checks for one pass over a file that computes `columns`."""

    def __init__(self, resolver: Resolver, columns: list[Column], guard: Guard) -> None:
        weight = [] if resolver.weight is None else [resolver.weight]
        used = {
            "all": [*columns, *resolver.cuts, *weight],
            "computed": [*(column for column in columns if column.inputs), *resolver.cuts],
            "none": [],
        }[guard]
        self.resolver = resolver
        self.layout = None if guard == "none" else find_layout(resolver.stored)
        self.placeholder_candidates = placeholder_candidates(used)
        self.angles = sorted(assumed_radians(resolver, used))
        self.momenta = sorted(momenta_without_unit([*columns, *resolver.cuts]))

    def check(self, read: Chunk, kept: Given) -> None:
        """Check a chunk as it was `read`, and as it is `kept` after the cuts.

        Placeholders matter only in the events that are kept. Units are checked before the cuts,
        because a cut in the wrong unit could remove the very values that show the mistake.
        """
        for name, only_compared in self.placeholder_candidates.items():
            refuse_placeholders(self.resolver, name, kept[name], only_compared)
        for name in self.angles:
            refuse_degrees(self.resolver, name, read[name])
        for name in self.momenta:
            refuse_mev(self.resolver, name, read[name])
        if self.layout is not None:
            refuse_rescaled(self.resolver, self.layout, read)


def placeholder_candidates(columns: list[Column]) -> dict[str, bool]:
    """The stored columns behind these, each with whether it only ever enters conditions."""
    measured = set(columns)
    for column in reversed(steps(columns)):
        if column in measured and column.kind != "condition":
            measured.update(column.inputs)
    return {column.name: column not in measured for column in stored_inputs(columns)}


def refuse_placeholders(resolver: Resolver, name: str, values: Values, only_compared: bool) -> None:
    for value in find_placeholders(flat(values), resolver.options.genuine, name):
        # A tagger's −1 for "not evaluated" is meant to fail its working point.
        if only_compared and value not in NINES:
            continue
        raise ParameterError(
            f"column {name!r} of {resolver.source.path} holds {spelled(value)}, which looks like a "
            "placeholder; pass ",
            declaration(name, value),
            " to treat it as missing, or ",
            Argument("genuine", [as_number(value)]),
            " if it is a measured value",
        )


def inputs_without_unit(columns: list[Column]) -> Iterator[tuple[Observed, Column, Unit]]:
    """Each observable's inputs of unknown unit, with the unit that it expects if it states one."""
    for column in observed_steps(columns):
        expected = getattr(column.observable, "units", {})
        for name, part in zip(column.names, column.inputs, strict=True):
            if part.unit is None:
                yield column, part, expected.get(name)


def momenta_without_unit(columns: list[Column]) -> set[str]:
    """Stored columns of unknown unit that an observable would take to be in GeV."""
    return {
        stored.name
        for column, part, expected in inputs_without_unit(columns)
        if column.catalogued or expected == "GeV"
        for stored in stored_inputs([part])
        if stored.unit is None
        and (is_momentum(stored.name) or (stored is part and not column.catalogued))
    }


def assumed_radians(resolver: Resolver, columns: list[Column]) -> set[str]:
    """Stored azimuths that are taken to be in radians, though nobody said so."""
    assumed = [it for it in stored_inputs(columns) if it.unit == "rad"]
    assumed += stored_inputs(it for _, it, unit in inputs_without_unit(columns) if unit == "rad")
    names = {column.name for column in assumed}
    return {name for name in names if is_azimuth(name) and not resolver.states_unit(name)}


def refuse_degrees(resolver: Resolver, name: str, values: Values) -> None:
    if looks_like_degrees(values):
        raise ParameterError(
            f"column {name!r} of {resolver.source.path} has no unit and its values look like "
            "degrees; give it one with ",
            Argument("units", {name: "deg"}),
        )


def refuse_mev(resolver: Resolver, name: str, values: Values) -> None:
    if looks_like_mev(values):
        raise ParameterError(
            f"column {name!r} of {resolver.source.path} has no unit and its values look like MeV; "
            "give the momenta their unit with ",
            Argument("units", {"PATTERN": "MeV"}),
        )


def refuse_rescaled(resolver: Resolver, layout: Layout, chunk: Chunk) -> None:
    """Refuse momenta that are not in their layout's unit.

    A skim often keeps a layout's branch names but divides their values by 1000.
    """
    for name in sorted(chunk.keys() & layout.checked_momenta):
        if resolver.states_unit(name) or not np.any(flat(chunk[name]) > 0):
            continue
        in_mev = mostly_above(chunk[name], GEV_SCALE if layout.unit == "MeV" else MEV_SCALE)
        if (seeming := "MeV" if in_mev else "GeV") != layout.unit:
            raise ParameterError(
                f"{resolver.source.path} has the branches of {layout.name}, which are in "
                f"{layout.unit}, but the values of {name!r} look like {seeming}; "
                "give the momenta their unit with ",
                Argument("units", {"PATTERN": seeming}),
            )
