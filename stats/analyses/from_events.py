"""From simulated and observed events to the channels of a search."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, get_args

import numpy as np
import pandas as pd
from scipy.interpolate import make_interp_spline

from dcsr.tables.frames import units_of
from dcsr.tables.wording import Argument, ParameterError
from stats.analyses.channels import ChannelEvents, Channels, Mass, interpolated_errors
from stats.base.estimates import Flags, Floats
from stats.mass.interpolation import require_close_masses
from stats.templates.histograms import Binning, Bins, Sample, choose_binning
from stats.templates.model import Channel, Plane
from stats.templates.morphing import MAX_MASSES, morph_signal
from stats.templates.processes import EventSamples, Process, column_values
from stats.templates.regions import Region
from stats.templates.variations import Template, interpolated_variations, without_negative_bins
from stats.yields.interpretations import fraction_in_window

Combination = Literal["grid", "merged", "window", "bdt"]
MAX_CHANNELS = 100
SIGNAL_REGION = "signal region"
_LABELS = {"window": "Fraction in window", "bdt": "BDT score", "merged": "Mean s/b"}


def channels_from_events(
    samples: EventSamples,
    variables: str | Sequence[str],
    *,
    combine: Combination = "grid",
    window: tuple[float, float] | None = None,
    bins: Bins | None = None,
    experiment: str | None = None,
    channel: str | None = None,
    control_regions: Mapping[str, str] | None = None,
    control_bins: int = 1,
    test_masses: Sequence[float] = (),
    seed: int = 0,
    jobs: int = 1,
) -> Channels:
    """Choose each channel's bins, and fill its templates at each test mass.

    Parameters
    ----------
    samples
        The signal, at least one background, and any observed events.
    variables
        The columns to make the templates of.
    combine
        How several variables make one template: a `"grid"` of bins, one `"merged"` histogram,
        the fraction of them in a `"window"`, or a `"bdt"` score.
    window
        The low and high ends of that window.
    bins
        The number of bins for each variable, or their edges; by default `choose_binning` decides.
    experiment, channel
        Columns whose values split the events into experiments and into channels.
    control_regions
        For each control region's name, a column that is true in its events. The other events make
        the signal region, which alone is split into experiments and channels.
    control_bins
        The number of bins for each variable in a control region.
    test_masses
        Masses to interpolate the signal to; by default the simulated ones, as they are.
    seed
        Fixes the folds from which `"merged"` and `"bdt"` get their values.
    jobs
        The number of cores that train the BDT.
    """
    variables = [variables] if isinstance(variables, str) else list(variables)
    control_regions = control_regions or {}
    keys = [*filter(None, [experiment, channel]), *control_regions.values()]
    samples.require_columns([*variables, *keys])
    _require_combinable(samples, variables, combine, window)
    simulated, test_masses = np.unique(samples.signal.masses), sorted(set(test_masses))
    if len(simulated) > MAX_MASSES:
        raise ValueError(f"the signal has {len(simulated):,} masses; the limit is {MAX_MASSES}")
    if test_masses and len(simulated) < 2:
        raise ParameterError(
            Argument("test_masses"), " needs signal simulated at two masses or more"
        )
    masses = [None if np.isnan(mass) else float(mass) for mass in test_masses or simulated]
    label = _LABELS.get(combine) or samples.label(variables)
    regions: dict[Mass, list[Region]] = {mass: [] for mass in masses}
    result = Channels({mass: [] for mass in masses}, label, regions=regions)
    searched, controls = split_regions(samples, control_regions)
    parts = _split(searched, experiment, channel, SIGNAL_REGION if controls else "channel")
    for name in (name for name in controls if any(name in key for key in parts)):
        raise ParameterError(Argument("control_regions"), f": a channel is called {name!r} too")
    candidates, first_bin = [], 0
    for (experiment_name, name), own in (
        parts | {("", k): it for k, it in controls.items()}
    ).items():
        full_name, is_control = f"{experiment_name} {name}".strip(), name in controls
        events, columns = ChannelEvents(own, variables, combine == "merged", bins), variables
        try:
            if combine != "grid" and not is_control:
                events, columns = _combined(events, combine, window, seed, jobs)
            own, total = events.samples, events.samples.background
            if is_control:
                binning = _control_binning(total, columns, control_bins)
            else:
                binning = _binning(own.signal, total, columns, None if events.merged else bins)
            signals, raised = _signals(
                own.signal, binning, columns, simulated, test_masses, is_control
            )
            background = binning.fill(total.values(columns), total.weights)
        except ValueError as error:
            if experiment or channel or controls:
                raise ValueError(f"{full_name}: {error}") from None
            raise
        if raised:
            result.notes.append(
                f"Negative weights took the signal below zero in bin {', '.join(map(str, raised))} "
                f"of {full_name}; it was set to zero there, and the total kept."
            )
        observed = None
        if own.data is not None:
            index = binning.index(column_values(own.data, columns))
            observed = np.bincount(index, minlength=binning.size)
            if not is_control:
                listed = _candidates(own.data, variables, samples.event_number)
                candidates.append(listed.assign(bin=first_bin + index))
        first_bin += binning.size
        # A control region shows its variable itself, which a combined one's label does not name.
        has_axis = len(columns) == 1 and not (is_control and combine != "grid")
        edges = binning.axis.edges if has_axis and (binning.size > 1 or not is_control) else None
        plane = Plane.of(binning, [own.label([it]) for it in columns])
        processes = {key: it.templates(binning, columns)[0] for key, it in own.backgrounds.items()}
        for mass, signal in zip(masses, signals, strict=True):
            made = Channel.of(
                signal.yields, background, observed, name=name, experiment=experiment_name
            )
            made = replace(made, edges=edges, plane=plane, signal_errors=signal.errors)
            result.by_mass[mass].append(made)
            regions[mass].append(Region(made, signal, processes, is_control))
        result.backgrounds[full_name] = {
            key: it.yields for key, it in processes.items() if len(own.backgrounds[key].weights)
        }
        result.events[full_name] = events
    return replace(result, candidates=pd.concat(candidates) if candidates else None)


def split_regions(
    samples: EventSamples, columns: Mapping[str, str]
) -> tuple[EventSamples, dict[str, EventSamples]]:
    """The events that lie in no control region, and those of each control region."""
    if not columns:
        return samples, {}
    names, blame = np.array(list(columns)), Argument("control_regions")

    def inside(table: pd.DataFrame) -> Flags:
        # An event for which a cut is undefined does not pass it.
        flags = np.nan_to_num(column_values(table, list(columns.values())))
        for name in names[~np.isin(flags, (0, 1)).all(axis=0)]:
            raise ParameterError(blame, f": {columns[name]!r} must be true or false in each event")
        for row in flags[flags.sum(axis=1) > 1]:
            raise ParameterError(
                blame, f": {' and '.join(names[row > 0])} share events, which would count twice"
            )
        return flags > 0

    def region(place: int) -> EventSamples:
        return samples.where(lambda table: inside(table)[:, place])

    controls = {name: region(place) for place, name in enumerate(columns)}
    for name in (name for name, it in controls.items() if not len(it.background.weights)):
        raise ParameterError(blame, f": no simulated background lies in {name}")
    return samples.where(lambda table: inside(table).sum(axis=1) == 0), controls


def require_window(combine: str, window: tuple[float, float] | None) -> None:
    if (combine == "window") != (window is not None):
        raise ParameterError(
            Argument("combine", "window"), " and ", Argument("window"), " go together"
        )


def _require_combinable(
    samples: EventSamples,
    variables: Sequence[str],
    combine: Combination,
    window: tuple[float, float] | None,
) -> None:
    if not (samples.backgrounds and variables):
        raise ValueError("the channels of a search need a background and at least one variable")
    if combine not in get_args(Combination):
        raise ParameterError(
            Argument("combine"), f" is grid, merged, window or bdt, not {combine!r}"
        )
    require_window(combine, window)
    units = {units_of(samples.signal.table).get(name) for name in variables} - {None}
    if combine in ("merged", "window") and len(units) > 1:
        raise ParameterError(
            Argument("combine", combine),
            " pools values of one quantity, but the variables' units differ; use grid or bdt",
        )


def _candidates(data: pd.DataFrame, variables: Sequence[str], number: str | None) -> pd.DataFrame:
    """The observed events' values, with what lets a user find each event again."""
    place = ({} if number is None else {"event": data[number]}) | {"row after cuts": data.index + 1}
    return data[list(variables)].add_prefix("value of ").assign(**place)


def _split(
    samples: EventSamples, experiment: str | None, channel: str | None, default: str
) -> dict[tuple[str, str], EventSamples]:
    """The events of each pair of an experiment and a channel that occurs in any sample."""
    if experiment is None and channel is None:
        return {("", default): samples}

    def names(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return _part_names(table, experiment, ""), _part_names(table, channel, default)

    def in_part(key: tuple[str, str], table: pd.DataFrame) -> Flags:
        experiments, channels = names(table)
        return (experiments == key[0]) & (channels == key[1])

    keys = {key for it in samples.tables.values() for key in set(zip(*names(it), strict=True))}
    return {key: samples.where(partial(in_part, key)) for key in sorted(keys)}


def _part_names(table: pd.DataFrame, column: str | None, default: str) -> np.ndarray:
    """The name of the channel or experiment that a column assigns to each row."""
    if column is None:
        return np.full(len(table), np.array(default, object))
    if table[column].isna().any():
        raise ValueError(f"{column!r} is missing in some events, which then have no channel")
    codes, distinct = pd.factorize(table[column])
    if len(distinct) > MAX_CHANNELS:
        raise ValueError(f"{column!r} has more than {MAX_CHANNELS} different values")
    texts = [str(it) if isinstance(it, str) else f"{column}={it:.10g}" for it in distinct]
    return np.array(texts, object)[codes]


def _combined(
    events: ChannelEvents, combine: str, window: tuple[float, float] | None, seed: int, jobs: int
) -> tuple[ChannelEvents, list[str]]:
    """The events with the combined variable as a new column, and a list of that column's name."""
    samples, variables = events.samples, events.columns
    starts = np.cumsum([0, *(len(it.weights) for it in samples.processes)])
    varied = [
        (member.values(variables), np.where(rows < 0, -1, start + rows))
        for process, start in zip(samples.processes, starts, strict=False)
        for variation in process.variations.values()
        for member in variation.members
        for rows in [process.rows_of(member, variation.independent)]
    ]
    if window is not None:
        tables = samples.signal.table, samples.background.table, samples.data
        matrices = [column_values(table, variables) for table in tables if table is not None]
        values = [fraction_in_window(it, *window) for it in matrices + [it for it, _ in varied]]
    elif combine == "bdt":
        values = events.search(None).bdt_scores(events.observed, seed, jobs, varied=varied)
    else:
        # A merged histogram's entries are not independent, so CLs takes one number per event.
        values = events.search(None).mean_ratios(events.observed, seed, varied=varied)
    name = f"{combine}({', '.join(variables)})"
    nominal, others = np.split(np.concatenate(values[:2]), starts[1:-1]), iter(values[2:])

    def with_column(process: Process, column: Floats) -> Process:
        return replace(process, table=process.table.assign(**{name: column}))

    def extended(process: Process, column: Floats) -> Process:
        variations = {
            source: variation.mapped(lambda member: with_column(member, next(others)))
            for source, variation in process.variations.items()
        }
        return replace(with_column(process, column), variations=variations)

    # The other values are those of the data, and then those of the members in the order above.
    data = None if samples.data is None else samples.data.assign(**{name: next(others)})
    signal, *backgrounds = map(extended, samples.processes, nominal)
    processes = dict(zip(samples.backgrounds, backgrounds, strict=True))
    samples = replace(samples, signal=signal, backgrounds=processes, data=data)
    return replace(events, samples=samples, columns=variables if events.merged else [name]), [name]


def _binning(
    signal: Process, background: Process, columns: Sequence[str], bins: Bins | None
) -> Binning:
    # Every mass counts equally in the choice of edges, whatever its cross section.
    weights = np.nan_to_num(
        Process(signal.table, abs(signal.weights), signal.masses).scaled_to(1).weights
    )
    return choose_binning(
        Sample.of("signal", signal.values(columns), weights),
        [Sample.of("background", background.values(columns), background.weights)],
        bins,
        masses=signal.masses,
    )


def _control_binning(background: Process, columns: Sequence[str], bins: int) -> Binning:
    """Bins that follow the background, since a control region may have no signal."""
    sample = Sample.of("background", background.values(columns), background.weights)
    if bins == 1:
        whole = (np.array([0.0, 1.0]),) * len(columns)
        return Binning(whole, np.zeros((1,) * len(columns), int))
    return choose_binning(sample, [sample], bins)


def _signals(
    signal: Process,
    binning: Binning,
    columns: Sequence[str],
    simulated: Floats,
    test_masses: Sequence[float],
    is_control: bool,
) -> tuple[list[Template], list[int]]:
    """The template at each test mass, and the bins that were raised to zero."""
    templates = signal.templates(binning, columns, simulated)
    yields, errors = (
        np.array([getattr(it, key) for it in templates]) for key in ("yields", "errors")
    )
    if test_masses:
        if is_control and yields.sum(axis=1).min() <= 0:
            # Too little signal leaks into this region for a smooth curve.
            morphed = make_interp_spline(simulated, np.maximum(yields, 0), k=1)(test_masses)
        else:
            morphed = morph_signal(simulated, yields, errors**2)(test_masses)
            require_close_masses(simulated, yields, errors**2, test_masses)
        nominal = {
            mass: Template(row, interpolated_errors(row, mass, simulated, yields, errors**2))
            for row, mass in zip(morphed, test_masses, strict=True)
        }
        varied = interpolated_variations(dict(zip(simulated, templates, strict=True)), nominal)
        return list(varied.values()), []
    if (yields.sum(axis=1) < 0).any() and not is_control:
        raise ValueError("the signal weights sum to a negative yield")
    for _, position in np.argwhere(yields < -4 * errors):
        raise ValueError(f"the signal is negative in bin {position}, beyond its simulation error")
    raised = np.flatnonzero((yields < 0).any(axis=0)).tolist()
    return [it.mapped(without_negative_bins) for it in templates], raised
