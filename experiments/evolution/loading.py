"""From the files and options of `dcsr evolve` to one table, its inputs and its test events."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.columns import column_of
from dcsr.tables.units import conversion
from experiments.evolution.ingredients import (
    constant_inputs,
    leaking_inputs,
    offered_inputs,
    recognised_vectors,
    with_vectors,
)
from experiments.evolution.options import Ingredients, Task
from experiments.inputs import (
    Reading,
    event_number,
    event_weights,
    load_table,
    open_events,
    options_of,
)
from experiments.processes import (
    SIGNAL,
    named_processes,
    require_same_units,
    require_same_weighting,
    scale_factors,
)
from experiments.runs import seen_rows
from observables.names import (
    listing,
)
from stats.estimates import Flags
from stats.tables import tells_events_apart

LEAST_TEST_EVENTS = 10


@dataclass(frozen=True)
class Loaded:
    """Signal and background in one table, in the signal's units. `left_out` gives the reasons."""

    table: pd.DataFrame
    weight: Floats
    is_background: Flags
    # Equal for the rows of one event, which count as one in statistical errors.
    event: Indices
    is_test: Flags
    inputs: list[str]
    vectors: dict[str, tuple[str, ...]]
    has_units: bool
    left_out: dict[str, str]
    compared: list[str]


def load(files: list[str], task: Task, wanted: Ingredients, reading: Reading, seed: int) -> Loaded:
    if bool(files) == bool(task.signal):
        raise ValueError("give the event files either as arguments or with --signal")
    processes = named_processes(files or task.signal, task.background)
    scales = scale_factors(task.scale, processes)
    sources = [open_events(paths, reading) for paths in processes.values()]
    events = sources[0]
    for option in ("target", "given", "decorrelate"):
        if (name := getattr(task, option)) and len(events.expand([name])) != 1:
            raise ValueError(f"--{option} {name!r} names several columns")
    inputs, left_out, has_units = offered_inputs(events, task, wanted, reading)
    vectors = wanted.vectors or (
        {} if wanted.raw or not has_units else recognised_vectors(events, inputs)
    )
    inputs = with_vectors(events, inputs, vectors)

    group = event_number(sources)
    extras = [name for name in (task.given, task.decorrelate, group, *task.compare) if name]
    own = {SIGNAL: [task.target] if task.target else []}
    samples = {
        name: load_table(source, columns=[*inputs, *extras, *own.get(name, ())], gev=False)
        for name, source in zip(processes, sources, strict=True)
    }
    # A discriminant gives both classes one total weight, so only its backgrounds have to match.
    require_same_weighting(samples, scales, with_signal=task.target is not None)
    require_same_units(samples)
    tables = list(samples.values())
    weight = np.concatenate(
        [event_weights(it) * scales.get(name, 1) for name, it in samples.items()]
    )
    is_background = np.arange(len(weight)) >= len(tables[0])
    is_grouped = group and all(tells_events_apart(table[group]) for table in tables)
    table = _joined(tables)
    if not has_units:
        table.attrs["units"] = {}

    if wanted.drop_missing == "columns":
        left_out |= {name: "missing values" for name in inputs if table[name].isna().any()}
    if has_units:
        declared = [*wanted.variable, *options_of(reading).units, *chain(*vectors.values())]
        left_out |= constant_inputs(table, [name for name in inputs if name not in declared])
    if task.target is None:
        left_out |= leaking_inputs(
            table[[name for name in inputs if name not in wanted.variable]], is_background, weight
        )
    inputs = [name for name in inputs if name not in left_out]
    for name, parts in wanted.vectors.items():
        if lost := next((part for part in parts if part in left_out), None):
            raise ValueError(f"--vector {name} needs {lost!r}, which is left out: {left_out[lost]}")
    vectors = {name: parts for name, parts in vectors.items() if set(parts) <= set(inputs)}
    needed = [*inputs, *filter(None, (task.target, task.given, task.decorrelate))]
    kept = _complete(table, needed, task, wanted, is_background)
    if not kept.all():
        left_out[f"{np.count_nonzero(~kept)} events"] = "missing values"
        table, weight, is_background = (
            table[kept].reset_index(drop=True),
            weight[kept],
            is_background[kept],
        )
    if not inputs:
        raise ValueError(f"no input is left to learn from; left out: {listing(left_out)}")
    identity = pd.util.hash_pandas_object(table[[group] if is_grouped else inputs], index=False)
    event = pd.factorize(identity, sort=True)[0]
    is_test = _test_events(event, task.test_fraction, seed)
    # Equal values keep rows on one side of the split, but do not make them one measurement.
    event = event if is_grouped else np.arange(len(event))
    for run in wanted.starting_runs:
        # A starting formula brings along what it learned from its own events.
        is_test &= ~seen_rows(run, table)
    compared = list(events.expand(task.compare))
    if task.target is not None:
        units = table.attrs["units"]
        for name in compared:
            # Refused now rather than after the search.
            conversion(name, units.get(name), units.get(task.target) or None)
    return Loaded(
        table, weight, is_background, event, is_test, inputs, vectors, has_units, left_out, compared
    )


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    signal, *others = tables
    units = signal.attrs["units"]
    for index, other in enumerate(others):
        names = [name for name in other if name != "weight"]
        others[index] = pd.DataFrame(
            {name: other[name] for name in names}
            | {name: column_of(other, name, units[name]) for name in names if units.get(name)}
        )
    table = pd.concat([signal, *others], ignore_index=True) if others else signal
    table.attrs = {"units": units}
    return table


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


def _test_events(event: Indices, fraction: float, seed: int) -> Flags:
    """Rows that are one event, by their number or by their values, fall on one side."""
    places = np.random.default_rng(seed).permutation(event.max() + 1)
    count = round(fraction * len(places))
    return places[event] < (count if count >= LEAST_TEST_EVENTS else 0)
