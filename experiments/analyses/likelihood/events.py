"""A stage's samples as the events, histograms or yields that `stats` makes templates of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dcsr.tables.frames import units_of
from dcsr.tables.identity import first_rows, row_hashes
from dcsr.tables.roles import NOT_A_NUMBER, Role, Roles
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.settings import HistogramNames, TemplateSettings
from experiments.analyses.likelihood.smooth import FORMULA, SmoothBackground
from experiments.samples.naming import Place
from experiments.samples.rows import Rows, load
from experiments.samples.sample import common_units
from experiments.samples.varied import VariedRows, load_varied
from experiments.settings import unknown
from observables.base.variation import as_variations
from observables.formats.histograms import read_histograms
from observables.reading.events import Events
from stats.analyses.channels import Channels
from stats.analyses.from_histograms import channels_from_histograms
from stats.analyses.from_yields import EDGES, KEYS, channels_from_yields, yield_columns
from stats.base.estimates import Floats
from stats.templates.processes import EventSamples, Process, column_values
from stats.templates.regions import SIGNAL
from stats.templates.variations import Varied

MAX_YIELD_ROWS = 1_000_000


@dataclass(frozen=True)
class LoadedEvents:
    samples: EventSamples
    mass_unit: str
    notes: list[str]
    """What was left out or merged on the way, for the user to know."""


def load_events(
    settings: TemplateSettings,
    inputs: StageInputs,
    variables: Sequence[str],
    target: str | None,
    keys: Sequence[str] = (),
) -> LoadedEvents:
    """Read `variables`, the signal's generated mass `target`, and `keys`, which may hold text.

    Simulated events that a variable was learned from are left out, and the rest make up the yield.
    """
    notes: list[str] = []
    varied = load_varied(
        [inputs.samples[name] for name in (*settings.signal, *settings.background)],
        [*variables, *keys],
        inputs.learned,
        vary=settings.vary,
        known=inputs.samples,
        first_only=[target] if target else [],
        first=len(settings.signal),
        trusted=inputs.trusted,
    )
    rows = _numeric(varied.nominal, variables)
    signal, backgrounds = _simulated(settings, inputs, varied, target, keys, notes)
    mass_unit = units_of(rows.table).get(target, "") if target else ""
    data = number = None
    if settings.data:
        number = _event_number(inputs, settings.data)
        own, names = [inputs.samples[it] for it in settings.data], [*keys, *filter(None, [number])]
        observed = load(own, [*variables, *names], inputs.learned, trusted=inputs.trusted)
        observed = _numeric(observed, variables)
        common_units([settings.signal[0], settings.data[0]], [rows.table, observed.table])
        if observed.seen.any():
            notes.append(f"{observed.seen.sum():,} observed events were used to learn a variable.")
        data = observed.table
    samples = EventSamples.of(signal, backgrounds, data, event_number=number)
    missing = [np.isnan(column_values(it, variables)).sum(axis=0) for it in samples.tables.values()]
    notes += [
        f"{name} is undefined in {count:,} events; they count as lowest."
        for name, count in zip(variables, np.sum(missing, axis=0), strict=True)
        if count
    ]
    return LoadedEvents(samples, mass_unit, notes)


def load_yields(events: Events, test_masses: Sequence[float] = ()) -> Channels:
    """The channels in a file that holds a table of binned yields."""
    try:
        names = yield_columns(events.columns, events.flat_columns)
        if len(events) > MAX_YIELD_ROWS:
            raise ValueError(f"a table of yields may have at most {MAX_YIELD_ROWS:,} rows")
        return channels_from_yields(events.table(list(names)), test_masses=test_masses)
    except ValueError as error:
        raise ValueError(f"{events.paths[0]}: {error}") from None


def load_histograms(
    names: HistogramNames,
    masses: Sequence[float],
    test_masses: Sequence[float] = (),
    formula: SmoothBackground | None = None,
) -> Channels:
    """The channels in a ROOT file of histograms. `masses` are those of the signals, if any."""
    place = Place.of(names.file)
    directory = names.file.removeprefix(place.path).removeprefix(":")
    histograms = read_histograms(Path(place.path), directory)
    signal = dict(zip(masses, names.signal, strict=True)) if masses else names.signal[0]
    try:
        backgrounds, notes = names.background, list[str]()
        if formula:
            histograms, notes = formula.among(histograms, names)
            backgrounds = [*backgrounds, FORMULA]
        channels = channels_from_histograms(
            histograms, signal, backgrounds, names.data, test_masses=test_masses
        )
        return replace(channels, notes=[*notes, *channels.notes])
    except ValueError as error:
        raise ValueError(f"{place.path}: {error}") from None


def with_normalisations(
    channels: Channels, vary: Sequence[str], signals: Sequence[str] = ()
) -> Channels:
    """Ready-made templates with some variations, which without events can only normalise them.

    `signals` are further names for the signal.
    """
    for variation in as_variations(vary):
        if not variation.is_normalisation:
            raise ParameterError(
                Argument("vary"),
                f": {variation.name} needs events; ready-made templates can only be normalised",
            )
        regions = channels.regions_at(next(iter(channels.by_mass)))
        processes = dict.fromkeys(name for region in regions for name in region.processes)
        for name in (it for it in variation.samples if it not in (*processes, *signals)):
            raise ParameterError(Argument("vary"), f": {unknown('process', name, processes)}")
        names = {name: name for name in processes} | dict.fromkeys(signals, SIGNAL)
        factors = {
            it: variation.factors(name) for name, it in names.items() if variation.applies_to(name)
        }
        channels = channels.with_rates(variation.name, factors)
    return channels


def yield_roles(events: Events) -> Roles:
    """What each column of a table of yields is taken for."""
    key, number = Role("label", "says which bin a row is"), Role("input", "a column of yields")
    return dict.fromkeys(events.columns, NOT_A_NUMBER) | {
        name: key if known in (*KEYS, *EDGES, "mass") else number
        for name, known in yield_columns(events.columns, events.flat_columns).items()
    }


def _numeric(rows: Rows, variables: Sequence[str]) -> Rows:
    for name in (name for name in variables if rows.table[name].dtype.kind not in "biuf"):
        raise ValueError(f"{name!r} does not hold one number an event")
    return rows


def _simulated(
    settings: TemplateSettings,
    inputs: StageInputs,
    varied: VariedRows,
    target: str | None,
    keys: Sequence[str],
    notes: list[str],
) -> tuple[Process, dict[str, Process]]:
    """The signal and each background, with their variations."""
    # The samples that make up the signal, and then each background.
    groups = [settings.signal, *([name] for name in settings.background)]

    def processes(rows: Rows, notes: list[str]) -> list[Process]:
        is_signal = rows.sample.codes < len(settings.signal)
        own = rows[is_signal]
        masses = np.array(settings.signal_masses or [np.nan] * len(settings.signal))
        masses = _generated_masses(own.table, target) if target else masses[own.sample.codes]
        if not settings.signal_events:
            _require_own_rates(inputs, own, masses)
        return [
            _signal(own, masses, keys, notes),
            *_backgrounds(rows[~is_signal], settings.background, keys, notes),
        ]

    every = processes(varied.nominal, notes)
    rows_of = [np.asarray(varied.nominal.sample.isin(names)) for names in groups]
    has_every_row = sum(len(it.weights) for it in every) == len(varied.nominal)

    def members_of(name: str) -> list[list[Process]] | list[list[Floats]]:
        """For each member, every process's events, or their weights if only those differ."""
        if (weights := varied.reweightings(name)) is None:
            return [processes(rows, []) for rows in varied.members(name)]
        if has_every_row:
            return [[it[rows] for rows in rows_of] for it in weights]
        # Training events are left out and copies are merged, which changes the weights.
        reweighted = (processes(replace(varied.nominal, weights=it), []) for it in weights)
        return [[it.weights for it in each] for each in reweighted]

    for variation in varied.variations:
        members = members_of(variation.name)
        for place, names in enumerate(groups):
            if any(applies := [inputs.samples[it].is_varied_by(variation) for it in names]):
                sides = Varied(
                    [member[place] for member in members],
                    variation.combination,
                    all(applies) and not variation.same_events,
                    variation.deviations,
                )
                every[place] = every[place].with_variation(variation.name, sides)
    signal, *backgrounds = every
    # The nominal events set these factors, so that a variation can still change the yields.
    if settings.signal_events:
        signal = signal.scaled_to(settings.signal_events)
    if settings.background_events:
        factor = abs(
            settings.background_events / np.concatenate([it.weights for it in backgrounds]).sum()
        )
        backgrounds = [
            process.mapped(lambda it: replace(it, weights=factor * it.weights))
            for process in backgrounds
        ]
    return signal, dict(zip(settings.background, backgrounds, strict=True))


def _event_number(inputs: StageInputs, samples: Sequence[str]) -> str | None:
    """The column of event numbers, if all the samples have the same one."""
    schemas = [inputs.samples[name].outline.schema for name in samples]
    columns = {it.event_number and it.first_entry(it.event_number) for it in schemas}
    return columns.pop() if len(columns) == 1 else None


def _generated_masses(table: pd.DataFrame, target: str) -> Floats:
    if table[target].dtype.kind not in "iuf" or not np.isfinite(table[target]).all():
        raise ValueError(f"the generated mass {target!r} must be a number in every signal event")
    # Single precision, or a change of unit, must not turn 125.1 into another mass.
    distinct, index = np.unique(table[target].to_numpy(float), return_inverse=True)
    return np.array([float(f"{mass:.6g}") for mass in distinct])[index]


def _require_own_rates(inputs: StageInputs, rows: Rows, masses: Floats) -> None:
    for name in rows.sample.unique():
        if inputs.samples[name].has_own_rate and len(np.unique(masses[rows.sample == name])) > 1:
            raise ValueError(
                f"the masses of the sample {name!r} would share one cross_section or "
                "expected_events; give each mass its own sample, or weights in fb"
            )


def _signal(rows: Rows, masses: Floats, keys: Sequence[str], notes: list[str]) -> Process:
    rows, masses = _independent("signal", rows, masses, keys, notes)
    signal = _process(rows, masses)
    for mass, total in signal.totals[signal.totals <= 0].items():
        where = "" if pd.isna(mass) else f" at mass {mass:g}"
        raise ValueError(f"the signal weights{where} sum to {total:g}, not a positive yield")
    return signal


def _backgrounds(
    rows: Rows, names: Sequence[str], keys: Sequence[str], notes: list[str]
) -> list[Process]:
    if len(rows):
        rows, _ = _independent("background", rows, rows.sample.codes, keys, notes)
    every = _process(rows, np.full(len(rows), np.nan))
    return [every[rows.sample == name] for name in names]


def _process(rows: Rows, masses: Floats) -> Process:
    # A row has the same index nominally and under each variation.
    return Process(rows.table, rows.weights, masses, rows.table.index.to_numpy(np.uint64))


def _independent(
    what: str, rows: Rows, origin: np.ndarray, keys: Sequence[str], notes: list[str]
) -> tuple[Rows, np.ndarray]:
    """The rows that may judge a variable, with the `origin` of each: its mass or its process.

    Those that a variable was learned from are left out, and the rest make up each origin's yield.
    The columns `keys` divide them into regions and channels, and any that loses no row keeps its
    weights.
    Rows of one event that have the same values become one, since copies would shrink the errors.
    """
    if rows.seen.any():
        notes.append(
            f"{rows.seen.sum():,} of {len(rows):,} {what} events were used to learn a variable, or "
            "would have been but for a cut. They are left out for every variable, and the rest "
            "are scaled to the same yields."
        )
        parts = row_hashes([rows.sample.codes, *(pd.factorize(rows.table[it])[0] for it in keys)])
        is_spared = ~np.isin(parts, parts[rows.seen])
        groups = [np.where(is_spared, 0, np.nan), *[origin] * (what == "signal")]
        rows, origin = rows.unseen(*groups), origin[~rows.seen]
    events = rows.events
    if np.array_equal(events, np.arange(len(events))):
        return rows, origin
    columns = (column.to_numpy() for _, column in rows.table.items())
    first = first_rows(row_hashes([events, origin, *columns]))
    is_first = first == np.arange(len(first))
    if copies := np.count_nonzero(~is_first):
        notes.append(f"{copies:,} rows of the {what} repeat an event, and add to its weight.")
    summed = replace(rows, weights=np.bincount(first, rows.weights, len(first)).astype(float))
    return summed[is_first], origin[is_first]
