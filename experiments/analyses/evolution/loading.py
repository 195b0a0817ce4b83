"""From the files and options of `dcsr evolve` to one table, its inputs and its test events."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from dcsr.search.subsampling import MOST_EVENTS, thinned
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.identity import Identity
from dcsr.tables.roles import NOT_CHOSEN, Role, Roles, left_out, with_role
from dcsr.tables.units import conversion
from experiments.analyses.evolution.ingredients import (
    constant_inputs,
    offered_inputs,
    recognised_vectors,
    with_vectors,
)
from experiments.analyses.evolution.options import Ingredients, Task
from experiments.samples import rows as loader
from experiments.samples.naming import SIGNAL, Normalising, named_places, open_samples
from experiments.samples.reading import Reading, options_of
from experiments.samples.roles import require_in_all
from experiments.store.migrations.split import LEAST_TEST_EVENTS, released_test_events
from experiments.store.runs import load_formula
from observables.base.names import listing
from stats.base.estimates import Flags
from stats.classifiers.dataset import LEAK
from stats.classifiers.inputs import likely_leaks, numeric_columns


@dataclass(frozen=True)
class Loaded:
    """Signal and background in one table, in the signal's units and with each row's identity."""

    table: pd.DataFrame
    weight: Floats
    is_background: Flags
    # Equal for the rows of one event, which count as one in statistical errors.
    event: Indices
    is_test: Flags
    inputs: list[str]
    vectors: dict[str, tuple[str, ...]]
    has_units: bool
    roles: Roles
    incomplete_events: int
    compared: list[str]


def load(
    files: list[str],
    task: Task,
    wanted: Ingredients,
    reading: Reading,
    seed: int,
    released: Mapping[str, Any] | None = None,
) -> Loaded:
    """`released` are the settings of a run that release 0.3.0 began, and that is resumed."""
    if bool(files) == bool(task.signal):
        raise ValueError("give the event files either as arguments or with --signal")
    places = named_places(files or task.signal, task.background)
    samples = open_samples(places, reading, [*wanted.variable, task.target])
    # A discriminant gives both classes one total weight, so only its backgrounds have to match.
    matched = [name for name in places if task.target is not None or name != SIGNAL]
    normalising = Normalising(task.scale, task.cross_section, task.luminosity)
    samples = normalising.applied(samples, matched if matched[1:] else [])
    events = samples[0].outline
    for option in ("target", "given", "decorrelate"):
        if (name := getattr(task, option)) and len(events.expand([name])) != 1:
            raise ValueError(f"--{option} {name!r} names several columns")
    roles, has_units = offered_inputs(samples, task, wanted, reading)
    if released:
        roles |= {it: Role("input", "as in the run") for it in released["inputs"] if it in roles}
    offered = with_role(roles, "input")
    vectors = wanted.vectors or (
        {} if wanted.raw or not has_units else recognised_vectors(events, offered)
    )
    inputs = with_vectors(events, offered, vectors)
    replaced = dict.fromkeys({*offered} - {*inputs}, "an azimuth, which the vectors replace")
    roles = left_out(roles, replaced)
    for name in (name for name in inputs if name not in offered):
        # A vector's component is wanted whatever its name says, unless an option has left it out.
        if roles.get(name, NOT_CHOSEN) == NOT_CHOSEN or roles[name].kind != "unused":
            roles[name] = Role("input", "a vector's component")
    inputs = [name for name in inputs if roles[name].kind == "input"]

    require_in_all(samples, inputs)
    compared = list(events.expand(task.compare))
    extras = [*filter(None, (task.given, task.decorrelate)), *compared]
    targets = [task.target] if task.target else []
    rows = loader.load(samples, [*inputs, *extras], first_only=targets, gev=False)
    if not has_units:
        rows.table.attrs["units"] = {}
    is_test = rows.test_events(task.test_fraction, seed)
    # So few events give no useful score, and the search needs them more.
    is_test &= len(pd.unique(rows.events[is_test][:10_000])) >= LEAST_TEST_EVENTS

    reasons = _unusable(rows, inputs, vectors, task, wanted, reading, has_units)
    inputs, roles = [name for name in inputs if name not in reasons], left_out(roles, reasons)
    unused = {name: role.reason for name, role in roles.items() if name not in inputs}
    for name, components in wanted.vectors.items():
        if lost := next((part for part in components if part in unused), None):
            raise ValueError(f"--vector {name} needs {lost!r}, which is left out: {unused[lost]}")
    vectors = {name: parts for name, parts in vectors.items() if set(parts) <= set(inputs)}
    needed = [*inputs, *filter(None, (task.target, task.given, task.decorrelate))]
    kept = _complete(rows.table, needed, task, wanted, rows.sample != SIGNAL)
    if not kept.all():
        rows, is_test = rows[kept], is_test[kept]
    if not inputs:
        raise ValueError(f"no input is left to learn from; left out: {listing(unused)}")
    # The estimator would thin the training events too, but only after the report's work on all.
    most = round(MOST_EVENTS / (1 - task.test_fraction))
    if len(rows) > most and not released:
        draws = Identity.of(rows.identity).place(seed + 1)
        drawn, weights = thinned(rows.weights, rows.sample != SIGNAL, draws, most)
        print(f"Drawn for the search and its test: {drawn.sum():,} events", file=sys.stderr)
        rows, is_test = replace(rows[drawn], weights=np.asarray(weights, float)), is_test[drawn]
    table = rows.identified.reset_index(drop=True)
    if released:
        is_test = released_test_events(rows, inputs, task.test_fraction, seed)
    for run in wanted.starting_runs:
        # A starting formula brings along what it learned from its own events.
        is_test &= ~load_formula(run).seen(table)
    if task.target is not None:
        units = table.attrs["units"]
        for name in compared:
            # Refused now rather than after the search.
            conversion(name, units.get(name), units.get(task.target) or None)
    events_and_split = rows.weights, rows.sample != SIGNAL, rows.events, is_test
    dropped = int(np.count_nonzero(~kept))
    return Loaded(table, *events_and_split, inputs, vectors, has_units, roles, dropped, compared)


def _unusable(
    rows: loader.Rows,
    inputs: list[str],
    vectors: dict[str, tuple[str, ...]],
    task: Task,
    wanted: Ingredients,
    reading: Reading,
    has_units: bool,
) -> dict[str, str]:
    """The inputs that their values rule out, each with the reason."""
    table = rows.table
    reasons: dict[str, str] = {}
    if wanted.drop_missing == "columns":
        reasons |= {name: "missing values" for name in inputs if table[name].isna().any()}
    if has_units:
        declared = [*wanted.variable, *options_of(reading).units, *chain(*vectors.values())]
        reasons |= constant_inputs(
            table,
            [name for name in inputs if name not in declared],
            [*inputs, *([task.target] if task.target else [])],
            wanted.parameters()["constants"],
        )
    if task.target is None:
        unnamed = numeric_columns(table, [name for name in inputs if name not in wanted.variable])
        reasons |= dict.fromkeys(likely_leaks(unnamed, rows.sample == SIGNAL), LEAK)
    return reasons


def _complete(
    table: pd.DataFrame, names: list[str], task: Task, wanted: Ingredients, is_background: Flags
) -> Flags:
    """The events to keep. Values that cannot be learned from are an error that names their row."""
    kept = np.ones(len(table), dtype=bool)
    for name in names:
        if table[name].dtype.kind not in "biuf":
            raise ValueError(f"column {name!r} does not hold one number an event")
        values = table[name].to_numpy(float)
        if name == task.target:
            values = np.where(is_background, 1, values)
        if wanted.drop_missing == "events":
            kept &= ~np.isnan(values)
        is_divisor = name == task.target and task.loss in ("relative", "relative_rms")
        faults = {
            "is missing (NaN)": (
                np.isnan(values) & kept,
                "pass --drop-missing events or columns, or a --cut",
            ),
            "is infinite": (np.isinf(values), "remove such events with --cut"),
            "is 0": ((values == 0) & is_divisor, "a relative loss is undefined there"),
        }
        for fault, (is_faulty, advice) in faults.items():
            if len(rows := np.flatnonzero(is_faulty)):
                first = rows[0] - np.count_nonzero(~is_background) * is_background[rows[0]]
                row = "background row" if is_background[rows[0]] else "row"
                raise ValueError(
                    f"column {name!r} {fault} in {len(rows)} event(s), first in {row} {first} "
                    f"(counting from 0, after any cuts); {advice}"
                )
    if not kept.any():
        raise ValueError("every event has a missing value; pass --drop-missing columns")
    return kept
