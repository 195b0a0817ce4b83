"""Refusing stored values that would be misread: placeholders, and values in another unit."""

from typing import Literal

import numpy as np

from dcsr.tables.lists import Values, flat
from dcsr.tables.placeholders import NINES, find_placeholders, spelled
from observables.base.names import is_azimuth, is_momentum
from observables.base.scales import (
    GEV_SCALE,
    MEV_SCALE,
    looks_like_degrees,
    looks_like_mev,
    mostly_above,
)
from observables.base.sentinels import declaration
from observables.expressions.columns import Column, observed_steps, steps, stored_inputs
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
        self.suspects = suspects(used)
        self.angles = sorted(assumed_radians(resolver, used))
        self.momenta = sorted(momenta_without_unit([*columns, *resolver.cuts]))

    def check(self, read: Chunk, kept: Given) -> None:
        """A cut may remove placeholders, but in the wrong unit it would remove the evidence."""
        for name, only_compared in self.suspects.items():
            refuse_placeholders(self.resolver, name, kept[name], only_compared)
        for name in self.angles:
            refuse_degrees(self.resolver, name, read[name])
        for name in self.momenta:
            refuse_mev(self.resolver, name, read[name])
        if self.layout is not None:
            refuse_rescaled(self.resolver, self.layout, read)


def suspects(columns: list[Column]) -> dict[str, bool]:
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
        raise ValueError(
            f"column {name!r} of {resolver.source.path} holds {spelled(value)}, which looks like a "
            f"placeholder; pass --missing {declaration(name, value)} to treat it as missing, "
            f"or --genuine {spelled(value)} if it is a measured value"
        )


def momenta_without_unit(columns: list[Column]) -> set[str]:
    """Stored columns of unknown unit that an observable would take to be in GeV."""
    names = set()
    for column in observed_steps(columns):
        expected = getattr(column.observable, "units", {})
        for name, part in zip(column.names, column.inputs, strict=True):
            if part.unit is None and (column.catalogued or expected.get(name) == "GeV"):
                names |= {
                    stored.name
                    for stored in stored_inputs([part])
                    if stored.unit is None
                    and (is_momentum(stored.name) or (stored is part and not column.catalogued))
                }
    return names


def assumed_radians(resolver: Resolver, columns: list[Column]) -> set[str]:
    """Stored azimuths that are taken to be in radians, though nobody said so."""
    assumed = [it for it in stored_inputs(columns) if it.unit == "rad"]
    for column in observed_steps(columns):
        expected = getattr(column.observable, "units", {})
        for name, part in zip(column.names, column.inputs, strict=True):
            if part.unit is None and expected.get(name) == "rad":
                assumed += stored_inputs([part])
    names = {column.name for column in assumed}
    return {name for name in names if is_azimuth(name) and not resolver.states_unit(name)}


def refuse_degrees(resolver: Resolver, name: str, values: Values) -> None:
    if looks_like_degrees(values):
        raise ValueError(
            f"column {name!r} of {resolver.source.path} has no unit and its values look like "
            f"degrees; give it one with --unit '{name}=deg'"
        )


def refuse_mev(resolver: Resolver, name: str, values: Values) -> None:
    if looks_like_mev(values):
        raise ValueError(
            f"column {name!r} of {resolver.source.path} has no unit and its values look like MeV; "
            "give the momenta their unit with --unit 'PATTERN=MeV'"
        )


def refuse_rescaled(resolver: Resolver, layout: Layout, chunk: Chunk) -> None:
    """A skim often keeps a layout's branch names but divides their values by 1000."""
    for name in sorted(chunk.keys() & layout.witnesses):
        if resolver.states_unit(name) or not np.any(flat(chunk[name]) > 0):
            continue
        in_mev = mostly_above(chunk[name], GEV_SCALE if layout.unit == "MeV" else MEV_SCALE)
        if (seeming := "MeV" if in_mev else "GeV") != layout.unit:
            raise ValueError(
                f"{resolver.source.path} has the branches of {layout.name}, which are in "
                f"{layout.unit}, but the values of {name!r} look like {seeming}; "
                f"give the momenta their unit with --unit 'PATTERN={seeming}'"
            )
