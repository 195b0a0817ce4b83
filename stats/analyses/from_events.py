"""From simulated and observed events to the channels of a search."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
import pandas as pd

from dcsr.tables.frames import units_of
from dcsr.tables.wording import Argument, ParameterError
from stats.analyses.channels import ChannelEvents, Channels, interpolated_errors
from stats.base.estimates import Floats
from stats.templates.histograms import Binning, Bins, Sample, choose_binning
from stats.templates.model import Channel
from stats.templates.morphing import MAX_MASSES, morph_signal
from stats.templates.processes import EventSamples, Process, column_values
from stats.yields.interpretations import fraction_in_window

Combination = Literal["grid", "merged", "window", "bdt"]
MAX_CHANNELS = 100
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
    test_masses
        Masses to interpolate the signal to; by default the simulated ones, as they are.
    seed
        Fixes the folds from which `"merged"` and `"bdt"` get their values.
    jobs
        The number of cores that train the BDT.
    """
    variables = [variables] if isinstance(variables, str) else list(variables)
    samples.require_columns([*variables, *filter(None, [experiment, channel])])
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
    result = Channels({mass: [] for mass in masses}, label)
    candidates, first_bin = [], 0
    for (experiment_name, name), own in _split(samples, experiment, channel).items():
        full_name = f"{experiment_name} {name}".strip()
        events, columns = ChannelEvents(own, variables, combine == "merged", bins), variables
        try:
            if combine != "grid":
                events, columns = _combined(events, combine, window, seed, jobs)
            own, total = events.samples, events.samples.background
            binning = _binning(own.signal, total, columns, None if events.merged else bins)
            signals, errors, raised = _signals(own.signal, binning, columns, simulated, test_masses)
            background = binning.fill(total.values(columns), total.weights)
        except ValueError as error:
            if experiment or channel:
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
            listed = _candidates(own.data, variables, samples.event_number)
            candidates.append(listed.assign(bin=first_bin + index))
        first_bin += binning.size
        edges = binning.axis.edges if len(columns) == 1 else None
        for mass, signal, signal_errors in zip(masses, signals, errors, strict=True):
            made = Channel.of(signal, background, observed, name=name, experiment=experiment_name)
            result.by_mass[mass].append(replace(made, edges=edges, signal_errors=signal_errors))
        result.backgrounds[full_name] = own.background_yields(binning, columns)
        result.events[full_name] = events
    return replace(result, candidates=pd.concat(candidates) if candidates else None)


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
    samples: EventSamples, experiment: str | None, channel: str | None
) -> dict[tuple[str, str], EventSamples]:
    """The events of each pair of an experiment and a channel that occurs in any sample."""
    names = [
        (_part_names(table, experiment, ""), _part_names(table, channel, "channel"))
        for table in samples.tables.values()
    ]
    split = {}
    for key in sorted({key for pair in names for key in set(zip(*pair, strict=True))}):
        # The tables come in the order of signal, backgrounds and data.
        rows = ((experiments == key[0]) & (channels == key[1]) for experiments, channels in names)
        split[key] = replace(
            samples,
            signal=samples.signal[next(rows)],
            backgrounds={name: it[next(rows)] for name, it in samples.backgrounds.items()},
            data=None if samples.data is None else samples.data[next(rows)],
        )
    return split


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
    if window is not None:
        tables = samples.signal.table, samples.background.table, samples.data
        matrices = (column_values(table, variables) for table in tables if table is not None)
        values = [fraction_in_window(matrix, *window) for matrix in matrices]
    elif combine == "bdt":
        values = events.search(None).bdt_scores(events.observed, seed, jobs)
    else:
        # A merged histogram's entries are not independent, so CLs takes one number per event.
        values = events.search(None).mean_ratios(events.observed, seed)
    name = f"{combine}({', '.join(variables)})"

    def extended(process: Process, column: Floats) -> Process:
        return replace(process, table=process.table.assign(**{name: column}))

    ends = np.cumsum([len(it.weights) for it in samples.backgrounds.values()])
    pieces = zip(samples.backgrounds.items(), np.split(values[1], ends[:-1]), strict=True)
    samples = replace(
        samples,
        signal=extended(samples.signal, values[0]),
        backgrounds={key: extended(process, column) for (key, process), column in pieces},
        data=None if samples.data is None else samples.data.assign(**{name: values[2]}),
    )
    return replace(events, samples=samples, columns=variables if events.merged else [name]), [name]


def _binning(
    signal: Process, background: Process, columns: Sequence[str], bins: Bins | None
) -> Binning:
    # Every mass counts equally in the choice of edges, whatever its cross section.
    weights = np.nan_to_num(replace(signal, weights=abs(signal.weights)).scaled_to(1).weights)
    return choose_binning(
        Sample.of("signal", signal.values(columns), weights),
        [Sample.of("background", background.values(columns), background.weights)],
        bins,
        masses=signal.masses,
    )


def _signals(
    signal: Process,
    binning: Binning,
    columns: Sequence[str],
    simulated: Floats,
    test_masses: Sequence[float],
) -> tuple[Floats, Floats, list[int]]:
    """A row of yields and of errors for each test mass, and the bins that were raised to zero."""
    parts = [signal[np.isnan(signal.masses) | (signal.masses == mass)] for mass in simulated]
    templates = [binning.fill(part.values(columns), part.weights) for part in parts]
    yields = np.array([template.values() for template in templates])
    variances = np.array([template.variances() for template in templates])
    if test_masses:
        morphed = morph_signal(simulated, yields, variances)(test_masses)
        errors = [
            interpolated_errors(row, mass, simulated, yields, variances)
            for row, mass in zip(morphed, test_masses, strict=True)
        ]
        return morphed, np.array(errors), []
    totals = yields.sum(axis=1, keepdims=True)
    if (totals < 0).any():
        raise ValueError("the signal weights sum to a negative yield")
    for _, position in np.argwhere(yields < -4 * np.sqrt(variances)):
        raise ValueError(f"the signal is negative in bin {position}, beyond its simulation error")
    positive = np.maximum(yields, 0)
    positive *= totals / np.maximum(positive.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    return positive, np.sqrt(variances), np.flatnonzero((yields < 0).any(axis=0)).tolist()
