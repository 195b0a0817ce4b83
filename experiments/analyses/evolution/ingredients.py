"""Which columns and vectors a search learns from, and why others are left out."""

from collections.abc import Sequence

import pandas as pd

from dcsr.estimators.tables import scales_among
from dcsr.search.vectors import MAX_VECTORS
from dcsr.search.vocabulary import MAX_LEAVES
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.roles import Roles, left_out, with_role
from experiments.analyses.evolution.options import Ingredients, Task
from experiments.samples.reading import (
    Reading,
)
from experiments.samples.roles import TARGET, choose_inputs
from experiments.samples.sample import Sample
from observables.base.names import find_vectors, group_components, split_component
from observables.expressions.refusals import lacking_unit
from observables.reading.events import Events


def offered_inputs(
    samples: Sequence[Sample], task: Task, wanted: Ingredients, reading: Reading
) -> tuple[Roles, bool]:
    """The role of each column, and whether the search has units."""
    events, uses = samples[0].outline, {task.target: TARGET} if task.target else {}
    roles = choose_inputs(samples, wanted.variable, wanted.exclude, uses=uses, has_classes=not uses)
    reasons = {
        name: "computed from the target"
        for name in with_role(roles, "input")
        if name not in wanted.variable and task.target in events.stored_behind(name)
    }
    candidates, offered = (
        [it for it in with_role(roles, "input") if it not in reasons],
        events.flat_columns,
    )
    if not wanted.variable and group_components(offered).keys() <= {"met", "MET"}:
        # As in an LHE file, whose flat columns hold next to nothing.
        for name, (x, *_) in events.vectors.items():
            if name[-1] in "12" and not set(events.stored_behind(x)) <= set(offered):
                reasons[f"{name}_*"] = "picked from a list; name it in --variable to use it"

    named = [*candidates, *filter(None, [task.target])]
    units = {name: events.first.expression(name).unit for name in named}
    has_units = not wanted.no_units and (
        bool(reading.unit) or any(UnitSystem().resolve(unit)[0].powers for unit in units.values())
    )
    if has_units:
        required = named if wanted.variable else filter(None, [task.target])
        if bare := next((name for name in required if units[name] is None), None):
            bare = lacking_unit(events.first.expression(bare))[0]
            raise ValueError(
                f"column {bare!r} has no unit; give one with --unit '{bare}=GeV' "
                f"(or '{bare}=' for a pure number), or pass --no-units"
            )
        covered = [name for name in candidates if events.has_declared_unit(name)]
        if covered and not wanted.variable:
            reasons |= {name: "not covered by --unit" for name in candidates if name not in covered}
        else:
            reasons |= {name: "no unit" for name in candidates if units[name] is None}
    return left_out(roles, reasons), has_units


def recognised_vectors(events: Events, inputs: list[str]) -> dict[str, tuple[str, ...]]:
    """The objects whose columns are inputs, in Cartesian components whichever are stored."""
    vectors = named_as_in_cuts(events, find_vectors(inputs))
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


def named_as_in_cuts(
    events: Events, vectors: dict[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """After `--map l1=2`, the invariant `pt_l1` must not be made of `px1` and `py1`."""
    if not events.options.mapping:
        return vectors
    standard = {name: set(events.stored_behind(x)) for name, (x, *_) in events.vectors.items()}
    named = {}
    for name, parts in vectors.items():
        stored = set(events.stored_behind(parts[0]))
        if standard.get(name, stored) != stored:
            owner, _ = split_component(parts[0]) or ("", "")
            name = next((it for it in standard if standard[it] == stored), owner or parts[0])
        named[name] = parts
    return named


def with_vectors(
    events: Events, inputs: list[str], vectors: dict[str, tuple[str, ...]]
) -> list[str]:
    """With the vectors' components, and without their azimuths, which a rotation changes."""
    components = [column for parts in vectors.values() for column in parts]
    stored = [column for part in components for column in events.stored_behind(part)]
    azimuths = {(parts[0], "phi") for parts in map(split_component, stored) if parts}
    kept = [name for name in inputs if split_component(name) not in azimuths]
    # Every search's inputs pass through here before any event is read.
    if len(kept) > MAX_LEAVES:
        raise ValueError(
            f"a formula search takes at most {MAX_LEAVES:,} inputs, and there are {len(kept):,}; "
            "choose some with --variable or --exclude, or in a study with `inputs`"
        )
    return list(dict.fromkeys([*kept, *components]))


def constant_inputs(
    table: pd.DataFrame, names: list[str], partners: list[str], constants: dict[str, str]
) -> dict[str, str]:
    """`partners` are the inputs and the target, with which a time stamp may form a difference."""
    columns = {
        name: table[name].to_numpy(float) for name in partners if table[name].dtype.kind in "biuf"
    }
    numeric = [name for name in names if name in columns]
    found = scales_among(numeric, columns, table.attrs["units"], constants)
    return dict.fromkeys(found, "a constant with a unit; name it in --variable to use it")
