"""From the files and options of `dcsr resolution` and `dcsr limit` to their events."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dcsr.tables.frames import units_of
from dcsr.tables.roles import Role
from experiments.analyses.likelihood.options import Samples
from experiments.analyses.likelihood.samples import (
    EventSamples,
    Part,
    generated_masses,
    seen_data_notes,
    simulated_part,
    undefined_notes,
)
from experiments.samples.naming import SIGNAL, Normalising, Place, named_places, open_samples
from experiments.samples.reading import Reading
from experiments.samples.roles import choose_inputs, say_roles
from experiments.samples.rows import Rows, load
from experiments.samples.sample import FileSample, common_units
from experiments.store.learned import read_as_in_run, result_files
from experiments.store.runs import load_formula
from observables.reading.events import Events

USUAL_TARGET = "m_h"
# As its option is spelled, which no background is called.
DATA = "--data"


def load_samples(
    samples: Samples, reading: Reading, variables: Sequence[str], keys: Sequence[str] = ()
) -> EventSamples:
    """Read `variables` (runs among them) and the columns `keys`, which may hold text.

    Simulated events that a run learned from are left out, and the rest make up their yield.
    """
    signals, backgrounds, observed = _opened(samples, reading)
    learned, notes = samples.runs, _checked_runs(samples, [*signals, *backgrounds, *observed])
    target = samples.target
    # Only this very name is the generated mass; a reconstructed m_H is a variable like any other.
    is_usual = USUAL_TARGET in signals[0].outline.columns and USUAL_TARGET not in variables
    if target is None and not samples.signal_masses and is_usual:
        target = USUAL_TARGET
    uses = dict.fromkeys(keys, Role("label", "splits the events into channels"))
    uses |= {target: Role("target", "the generated mass")} if target else {}
    plain = [name for name in variables if name not in learned]
    every = [*signals, *backgrounds]
    roles = choose_inputs(every, plain, uses=uses, offered=plain, has_classes=True)
    roles |= dict.fromkeys(learned, Role("input", "a run's result"))
    say_roles(roles)

    rows = load(
        every,
        [*variables, *keys],
        learned,
        first_only=[target] if target else [],
        trusted=samples.trust,
    )
    _require_numbers(rows, variables)
    is_signal = rows.sample.codes < len(signals)
    own = rows[is_signal]
    masses = np.array(samples.signal_masses or [np.nan])[own.sample.codes]
    masses = generated_masses(own.table, target) if target else masses
    signal = simulated_part("signal", own, masses, notes)
    for mass, total in signal.totals[signal.totals <= 0].items():
        where = "" if pd.isna(mass) else f" at mass {mass:g}"
        raise ValueError(f"the signal weights{where} sum to {total:g}, not a positive yield")
    if samples.signal_events is not None:
        signal = signal.scaled_to(0 * signal.totals + samples.signal_events)
    background = data = None
    if backgrounds:
        others = rows[~is_signal]
        background = simulated_part("background", others, np.asarray(others.sample), notes)
        if samples.background_events is not None:
            factor = samples.background_events / background.weights.sum()
            background = replace(background, weights=abs(factor) * background.weights)
    number = None
    if observed:
        schema = observed[0].outline.schema
        number = schema.event_number and schema.first_entry(schema.event_number)
        measured = load(
            observed, [*variables, *keys, *filter(None, [number])], learned, trusted=samples.trust
        )
        _require_numbers(measured, variables)
        _require_same_units(rows, measured)
        data = Part(measured.table, np.ones(len(measured)), np.full(len(measured), np.nan))
        notes += seen_data_notes(measured.seen)
    notes += undefined_notes([signal, background, data], variables)
    units = units_of(rows.table)
    mass_unit = units.get(target or "", "")
    return EventSamples(signal, background, data, units, mass_unit, notes, number, roles)


def signal_events(samples: Samples, reading: Reading) -> Events:
    """The signal's files, to ask what columns they have."""
    return open_samples(named_places(samples.signal, []), reading)[0].outline


def expanded(samples: Samples, reading: Reading, names: Sequence[str]) -> list[str]:
    """Variable names with patterns and catalogue groups spelled out."""
    events, runs = signal_events(samples, reading), samples.runs
    return [each for name in names for each in ([name] if name in runs else events.expand([name]))]


def _opened(
    samples: Samples, reading: Reading
) -> tuple[list[FileSample], list[FileSample], list[FileSample]]:
    """The signal, or one sample for each of its masses; the backgrounds; and any data."""
    places = named_places(samples.signal, samples.background)
    own = places.pop(SIGNAL)
    by_mass = {f"--signal {it}": [it] for it in own} if samples.signal_masses else {SIGNAL: own}
    opened = open_samples(by_mass | places, reading)
    if samples.data:
        observed = {DATA: [Place.of(str(it)) for it in samples.data]}
        opened += open_samples(observed, replace(reading, weight="1"))
    for at, sample in enumerate(opened):
        parts = [
            replace(it, events=read_as_in_run(it.events, *samples.runs.values()))
            for it in sample.parts
        ]
        opened[at] = replace(sample, parts=parts)
    count, simulated = len(by_mass), len(by_mass) + len(places)
    if len({it.is_weighted for it in opened[:count]}) > 1 and not samples.signal_events:
        raise ValueError("only some --signal files have event weights; pass --signal-events")
    is_free = samples.signal_events or samples.background_events
    normalised = Normalising(samples.scale, samples.cross_section, samples.luminosity).applied(
        opened[:simulated],
        [*([] if samples.signal_events else [SIGNAL]), *places],
        [SIGNAL] * count + list(places),
        matched=list(places) if is_free else None,
    )
    # A sample that is scaled to a number of events needs no cross section.
    if samples.signal_events:
        normalised[:count] = [replace(it, luminosity=None) for it in normalised[:count]]
    if samples.background_events and len(places) == 1:
        normalised[count] = replace(normalised[count], luminosity=None)
    return normalised[:count], normalised[count:], opened[simulated:]


def _checked_runs(samples: Samples, opened: Sequence[FileSample]) -> list[str]:
    """A note for each run of --add that does not know its training events."""
    notes = []
    for name, run in samples.runs.items():
        if any(name in sample.outline.columns for sample in opened):
            raise ValueError(f"the run {name!r} has the name of a column; rename its folder")
        if result_files(run)[0].suffix != ".skops" and load_formula(run).training_events is None:
            notes.append(f"{name} has no record of its training events; these must be other ones.")
    return notes


def _require_numbers(rows: Rows, variables: Sequence[str]) -> None:
    for name in (name for name in variables if rows.table[name].dtype.kind not in "biuf"):
        raise ValueError(f"{name!r} does not hold one number an event")


def _require_same_units(simulated: Rows, observed: Rows) -> None:
    units = common_units([SIGNAL, DATA], [simulated.table, observed.table])
    for name, unit in units_of(observed.table).items():
        if units[name] != unit:
            raise ValueError(f"{name!r} is in {unit} in {DATA} but {units[name]} elsewhere")
