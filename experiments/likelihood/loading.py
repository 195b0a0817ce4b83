"""From the files and options of `dcsr resolution` and `dcsr limit` to their events."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcsr import Formula
from dcsr.tables.units import conversion, in_gev
from experiments.inputs import Reading, event_number, event_weights, load_table, open_events
from experiments.learned import evaluated, folder_of, load_learned, read_as_in_run
from experiments.likelihood.options import Samples
from experiments.likelihood.samples import (
    EventSamples,
    Part,
    generated_masses,
    seen_data_notes,
    undefined_notes,
    without_seen,
)
from experiments.processes import (
    SIGNAL,
    named_processes,
    require_same_units,
    require_same_weighting,
    scale_factors,
)
from experiments.runs import SEEN_FILE
from observables.events import Events
from stats.estimates import Flags
from stats.tables import tells_events_apart

USUAL_TARGET = "m_h"
# As its option is spelled, which no background is called.
DATA = "--data"


def load_samples(
    samples: Samples, reading: Reading, variables: Sequence[str], keys: Sequence[str] = ()
) -> EventSamples:
    """Read `variables` (runs among them) and the columns `keys`, which may hold text.

    Simulated events that a run learned from are left out, and the rest make up their yield.
    """
    processes = named_processes(samples.signal, samples.background)
    scales, backgrounds = scale_factors(samples.scale, processes), list(processes)[1:]
    signals = {SIGNAL: samples.signal}
    if samples.signal_masses:
        signals = {f"--signal {file}": [file] for file in samples.signal}
    files = signals | {name: processes[name] for name in backgrounds}
    sources = {name: open_events(paths, reading) for name, paths in files.items()}
    if samples.data:
        sources[DATA] = open_events(samples.data, replace(reading, weight="1"))
    sources = {name: read_as_in_run(it, *samples.runs.values()) for name, it in sources.items()}
    first, target = next(iter(signals)), samples.target
    if target is None and not samples.signal_masses and USUAL_TARGET in sources[first]:
        target = USUAL_TARGET

    plain = [name for name in variables if name not in samples.runs]
    numbers = {name: event_number([events]) for name, events in sources.items()}
    tables = {}
    for name, events in sources.items():
        extra = filter(None, [numbers[name], target if name in signals else None])
        tables[name] = load_table(events, columns=dict.fromkeys([*plain, *keys, *extra]))
    units = _common_units(tables, plain)
    if len({"weight" in tables[name] for name in signals}) > 1 and not samples.signal_events:
        raise ValueError("only some --signal files have event weights; pass --signal-events")
    require_same_weighting(
        {SIGNAL: tables[first]} | {name: tables[name] for name in backgrounds},
        scales,
        with_signal=not (samples.signal_events or samples.background_events),
    )
    notes: list[str] = []
    seen = {name: np.zeros(len(table), bool) for name, table in tables.items()}
    for name, run in samples.runs.items():
        learned = load_learned(run, samples.trust)
        if isinstance(learned, Formula) and not (folder_of(run) / SEEN_FILE).exists():
            notes.append(f"{name} has no record of its training events; these must be other ones.")
        units[name] = _add_run(name, run, learned, sources, tables, seen)

    def simulated(what: str, origins: dict[str, Any]) -> Part:
        parts, flags = [], []
        for name, origin in origins.items():
            table, scale = tables[name], scales.get(SIGNAL if name in signals else name, 1)
            weights = samples.luminosity * scale * event_weights(table)
            part = Part(table, weights, np.full(len(table), origin))
            part, rows = _without_copies(part, numbers[name], [*variables, *keys])
            if copies := len(table) - len(part.table):
                notes.append(f"{copies:,} rows of {name} repeat an event, and add to its weight.")
            parts.append(part)
            flags.append(seen[name][rows])
        return without_seen(what, Part.joined(parts), np.concatenate(flags), notes)

    masses: Any = samples.signal_masses or [np.nan]
    masses = [generated_masses(tables[SIGNAL], target)] if target else masses
    signal = simulated("signal", dict(zip(signals, masses, strict=True)))
    for mass, total in signal.totals[signal.totals <= 0].items():
        where = "" if pd.isna(mass) else f" at mass {mass:g}"
        raise ValueError(f"the signal weights{where} sum to {total:g}, not a positive yield")
    if samples.signal_events is not None:
        signal = signal.scaled_to(0 * signal.totals + samples.signal_events)
    background = data = None
    if backgrounds:
        # As an object, a name is held once, and not spelled out for every event.
        origins = {name: np.array(name, object) for name in backgrounds}
        background = simulated("background", origins)
        if samples.background_events is not None:
            factor = samples.background_events / background.weights.sum()
            background = replace(background, weights=abs(factor) * background.weights)
    if samples.data:
        data = Part(tables[DATA], np.ones(len(tables[DATA])), np.full(len(tables[DATA]), np.nan))
        notes += seen_data_notes(seen[DATA])
    notes += undefined_notes([signal, background, data], variables)
    mass_unit = tables[first].attrs["units"].get(target, "")
    return EventSamples(signal, background, data, units, mass_unit, notes, numbers.get(DATA))


def expanded(samples: Samples, reading: Reading, names: Sequence[str]) -> list[str]:
    """Variable names with patterns and catalogue groups spelled out."""
    events, runs = open_events(samples.signal, reading), samples.runs
    return [each for name in names for each in ([name] if name in runs else events.expand([name]))]


def _common_units(tables: dict[str, pd.DataFrame], variables: Sequence[str]) -> dict[str, str]:
    require_same_units(tables)
    units: dict[str, str] = {}
    for sample, table in tables.items():
        for name in variables:
            if table[name].dtype.kind not in "biuf":
                raise ValueError(f"{name!r} does not hold one number an event")
            unit = table.attrs["units"].get(name)
            if unit is not None and units.setdefault(name, unit) != unit:
                raise ValueError(f"{name!r} is in {unit} in {sample} but {units[name]} elsewhere")
    return units


def _add_run(
    name: str,
    run: Path,
    learned: Any,
    sources: dict[str, Events],
    tables: dict[str, pd.DataFrame],
    seen: dict[str, Flags],
) -> str:
    """Add its column to `tables`, in GeV like the others, and its events to `seen`. The unit."""
    if any(name in events.columns for events in sources.values()):
        raise ValueError(f"the run {name!r} has the name of a column; rename its folder")
    unit = in_gev(learned.unit) or ""
    for sample, (values, flags) in evaluated(run, learned, sources).items():
        tables[sample][name] = values * conversion(name, learned.unit or "", unit)
        seen[sample] |= flags
    return unit


def _without_copies(part: Part, number: str | None, columns: Sequence[str]) -> tuple[Part, Flags]:
    """Rows with one event number and the same values as one, and which rows are kept.

    Copies would shrink the errors, and pass noise off as information in a split of the events.
    """
    if number is None or part.table[number].is_unique:
        return part, np.ones(len(part.table), bool)
    values = pd.util.hash_pandas_object(part.table[list(columns)], index=False)
    # Files may each count from 1, and then only values that vary widely show a true copy.
    if not (tells_events_apart(part.table[number]) and tells_events_apart(values)):
        return part, np.ones(len(part.table), bool)
    keys = [values, part.table[number], part.origin]
    event = values.groupby(keys, sort=False, dropna=False).ngroup()
    rows = ~event.duplicated().to_numpy()
    return replace(part[rows], weights=np.bincount(event, part.weights)), rows
