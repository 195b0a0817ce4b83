"""Which columns and vectors a search learns from, and why others are left out."""

import warnings

import pandas as pd

from dcsr.estimators.tables import is_scale
from dcsr.search.vectors import MAX_VECTORS
from dcsr.tables.arrays import Floats
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.patterns import matches
from experiments.evolution.options import Ingredients, Task
from experiments.inputs import (
    Reading,
)
from experiments.inputs import bookkeeping as weight_parts
from observables.events import Events
from observables.names import (
    find_vectors,
    group_components,
    is_bookkeeping,
    split_component,
)
from stats.estimates import Flags


def offered_inputs(
    events: Events, task: Task, wanted: Ingredients, reading: Reading
) -> tuple[list[str], dict[str, str], bool]:
    """The inputs, why other columns are none, and whether the search has units."""
    offered = [name for name in events.expand(wanted.variable or None) if name != task.target]
    left_out = {}
    for name in offered:
        if name not in wanted.variable and (is_bookkeeping(name) or name in weight_parts(events)):
            left_out[name] = "a weight, label or event number"
        elif name not in wanted.variable and task.target in events.stored_behind(name):
            left_out[name] = "computed from the target"
    for pattern in wanted.exclude:
        if not (excluded := [name for name in offered if matches(name, pattern)]):
            raise ValueError(f"--exclude {pattern!r} matches no input")
        left_out |= dict.fromkeys(excluded, "excluded")
    candidates = [name for name in offered if name not in left_out]
    if not wanted.variable and group_components(offered).keys() <= {"met", "MET"}:
        # As in an LHE file, whose flat columns hold next to nothing.
        for name, (x, *_) in events.vectors.items():
            if name[-1] in "12" and not set(events.stored_behind(x)) <= set(offered):
                left_out[f"{name}_*"] = "picked from a list; name it in --variable to use it"

    named = [*candidates, *filter(None, [task.target])]
    units = {name: events.first.expression(name).unit for name in named}
    has_units = not wanted.no_units and (
        bool(reading.unit) or any(UnitSystem().resolve(unit)[0].powers for unit in units.values())
    )
    if has_units:
        required = named if wanted.variable else filter(None, [task.target])
        if bare := next((name for name in required if units[name] is None), None):
            raise ValueError(
                f"column {bare!r} has no unit; give one with --unit '{bare}=GeV' "
                f"(or '{bare}=' for a pure number), or pass --no-units"
            )
        covered = [name for name in candidates if events.has_declared_unit(name)]
        if covered and not wanted.variable:
            left_out |= {
                name: "not covered by --unit" for name in candidates if name not in covered
            }
        else:
            left_out |= {name: "no unit" for name in candidates if units[name] is None}
    return [name for name in candidates if name not in left_out], left_out, has_units


def recognised_vectors(events: Events, inputs: list[str]) -> dict[str, tuple[str, ...]]:
    """The objects whose columns are inputs, in Cartesian components whichever are stored."""
    vectors = find_vectors(inputs)
    taken = {column for components in vectors.values() for column in components}
    for name, components in events.vectors.items():
        for parts in (components, components[:2]):
            stored = {column for part in parts for column in events.stored_behind(part)}
            if name not in vectors and stored <= set(inputs) - taken:
                vectors[name] = parts
    strays = group_components(with_vectors(events, inputs, vectors)).values()
    taken = {column for components in vectors.values() for column in components}
    if any("phi" in group and taken.isdisjoint(group.values()) for group in strays):
        # An object that is no vector has an azimuth, which means something only beside the others'.
        return {}
    if len(vectors) > MAX_VECTORS:
        raise ValueError(
            f"the inputs hold {len(vectors)} objects, and the limit is {MAX_VECTORS}; "
            "choose some with --variable or --vector, or pass --raw"
        )
    return vectors


def with_vectors(
    events: Events, inputs: list[str], vectors: dict[str, tuple[str, ...]]
) -> list[str]:
    """With the vectors' components, and without their azimuths, which a rotation changes."""
    components = [column for parts in vectors.values() for column in parts]
    stored = [column for part in components for column in events.stored_behind(part)]
    azimuths = {(parts[0], "phi") for parts in map(split_component, stored) if parts}
    kept = [name for name in inputs if split_component(name) not in azimuths]
    return list(dict.fromkeys([*kept, *components]))


def constant_inputs(table: pd.DataFrame, names: list[str]) -> dict[str, str]:
    return {
        name: "a constant with a unit; name it in --variable to use it"
        for name in names
        if table[name].dtype.kind in "biuf"
        and is_scale(table[name].to_numpy(float), table.attrs["units"].get(name))
    }


def leaking_inputs(table: pd.DataFrame, is_background: Flags, weight: Floats) -> dict[str, str]:
    from stats.dataset import Dataset, LeakWarning

    if table.columns.empty:
        return {}
    with warnings.catch_warnings(action="ignore", category=LeakWarning):
        leaks = Dataset.of(table, ~is_background, weight).leaks
    return dict.fromkeys(leaks, "separates the classes perfectly, a likely leak")
