"""From event samples to the channels of a search at each test mass."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from experiments.analyses.likelihood.binned_yields import BinnedYields, signal_series
from experiments.analyses.likelihood.samples import EventSamples, Part
from stats.templates.histograms import Binning, Bins, Sample, choose_binning
from stats.templates.model import Channel
from stats.templates.morphing import MAX_MASSES, morph_signal
from stats.yields.interpretations import Search, fraction_in_window

Combination = Literal["grid", "merged", "window", "bdt"]
Mass = float | None
MAX_CHANNELS = 100


@dataclass(frozen=True)
class Discriminant:
    """The variables, and how several of them become one template."""

    variables: Sequence[str]
    combine: Combination = "grid"
    window: tuple[float, float] | None = None
    bins: Bins | None = None

    def __post_init__(self) -> None:
        if (self.combine == "window") != (self.window is not None):
            raise ValueError("--combine window and --window LOW HIGH go together")


@dataclass(frozen=True)
class ChannelEvents:
    """One channel's events, and the columns that its yield fit takes."""

    signal: Part
    background: Part
    data: Part | None
    columns: Sequence[str]
    discriminant: Discriminant

    def search(self, mass: Mass) -> Search:
        """With the signal simulated at `mass`, or all of it if that is None."""
        signal = self.signal if mass is None else self.signal[self.signal.origin == mass]
        return Search.of(
            signal.values(self.columns),
            self.background.values(self.columns),
            signal.weights,
            self.background.weights,
            merged=self.discriminant.combine == "merged",
            bins=self.discriminant.bins,
        )

    @property
    def observed(self) -> np.ndarray | None:
        return None if self.data is None else self.data.values(self.columns)


@dataclass(frozen=True)
class Channels:
    """The channels at each test mass; the rest is known only from event files."""

    by_mass: dict[Mass, list[Channel]]
    label: str = ""
    mass_unit: str = ""
    notes: list[str] = field(default_factory=list)
    backgrounds: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    events: dict[str, ChannelEvents] = field(default_factory=dict)
    candidates: pd.DataFrame | None = None


def channels_from_yields(yields: BinnedYields, test_masses: Sequence[float]) -> Channels:
    if not test_masses:
        return Channels(yields)
    models = signal_series(yields, "--test-masses")
    first = models[min(models)]
    signals = np.array([model.signal for model in models.values()])
    variances = np.array([model.signal_errors**2 for model in models.values()])
    morph = morph_signal(list(models), signals, variances)
    starts = np.cumsum([len(channel.signal) for channel in first.channels])[:-1]
    by_mass: dict[Mass, list[Channel]] = {}
    for mass in sorted(test_masses):
        by_mass[mass] = []
        parts = morph(mass) * signals.any(axis=0), signals, variances
        split = (np.split(each, starts, axis=-1) for each in parts)
        for channel, signal, *simulated in zip(first.channels, *split, strict=True):
            errors = _interpolated_errors(signal, mass, list(models), *simulated)
            by_mass[mass].append(replace(channel, signal=signal, signal_errors=errors))
    return Channels(by_mass)


def _interpolated_errors(
    signal: np.ndarray, mass: float, masses: Any, yields: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """Those of a sample like its neighbours in mass. Smoothing makes the true ones smaller."""
    event_weight = variances.sum(axis=1) / np.maximum(yields.sum(axis=1), np.finfo(float).tiny)
    return np.sqrt(signal * np.interp(mass, masses, event_weight))


def channels_from_events(
    events: EventSamples,
    discriminant: Discriminant,
    *,
    experiment: str | None = None,
    channel: str | None = None,
    test_masses: Sequence[float] = (),
    seed: int = 0,
    jobs: int = 1,
) -> Channels:
    """`experiment` and `channel` name columns whose values split the events."""
    if events.background is None:
        raise ValueError("a limit needs --background")
    units = {events.units.get(name) for name in discriminant.variables} - {None}
    if discriminant.combine in ("merged", "window") and len(units) > 1:
        raise ValueError(
            f"--combine {discriminant.combine} pools values of one quantity, but the variables' "
            "units differ; use grid or bdt"
        )
    simulated = np.unique(events.signal.origin)
    if len(simulated) > MAX_MASSES:
        raise ValueError(f"the signal has {len(simulated):,} masses; the limit is {MAX_MASSES}")
    if test_masses and len(simulated) < 2:
        raise ValueError("--test-masses needs signal simulated at two masses or more")
    masses = [None if np.isnan(m) else float(m) for m in sorted(test_masses) or simulated]
    names = {"window": "Fraction in window", "bdt": "BDT score", "merged": "Mean s/b"}
    label = names.get(discriminant.combine) or events.label(discriminant.variables)
    result = Channels({mass: [] for mass in masses}, label, events.mass_unit, list(events.notes))
    candidates, first_bin = [], 0
    for (experiment_name, name), parts in _split(events, experiment, channel).items():
        full_name = f"{experiment_name} {name}".strip()
        try:
            own, columns = _combined(*parts, discriminant, seed, jobs)
            binning = _binning(own, columns)
            signals, errors, raised = _signals(own.signal, binning, columns, simulated, test_masses)
            background = binning.fill(own.background.values(columns), own.background.weights)
        except ValueError as error:
            raise ValueError(f"{full_name}: {error}" if experiment or channel else error) from None
        if raised:
            result.notes.append(
                f"Negative weights took the signal below zero in bin {', '.join(map(str, raised))} "
                f"of {full_name}; it was set to zero there, and the total kept."
            )
        observed = None
        if own.data is not None:
            index = binning.index(own.data.values(columns))
            observed = np.bincount(index, minlength=binning.size)
            shown = own.data.table[list(discriminant.variables)].add_prefix("value of ")
            candidates.append(shown.assign(**events.data_labels(own.data), bin=first_bin + index))
        first_bin += binning.size
        edges = binning.axis.edges if len(columns) == 1 else None
        for mass, signal, signal_errors in zip(masses, signals, errors, strict=True):
            made = Channel.of(signal, background, observed, name=name, experiment=experiment_name)
            result.by_mass[mass].append(replace(made, edges=edges, signal_errors=signal_errors))
        result.backgrounds[full_name] = own.background.templates(binning, columns)
        result.events[full_name] = own
    return replace(result, candidates=pd.concat(candidates) if candidates else None)


def _split(
    events: EventSamples, experiment: str | None, channel: str | None
) -> dict[tuple[str, str], tuple[Part, Part, Part | None]]:
    def names(part: Part, column: str | None, default: str) -> np.ndarray:
        if column is None:
            return np.full(len(part.table), np.array(default, object))
        values = part.table[column]
        if values.isna().any():
            raise ValueError(f"{column!r} is missing in some events, which then have no channel")
        codes, distinct = pd.factorize(values)
        if len(distinct) > MAX_CHANNELS:
            raise ValueError(f"{column!r} has more than {MAX_CHANNELS} different values")
        texts = [each if isinstance(each, str) else f"{column}={each:.10g}" for each in distinct]
        return np.array(texts, object)[codes]

    parts = [part for part in (events.signal, events.background, events.data) if part is not None]
    keys = [(names(part, experiment, ""), names(part, channel, "channel")) for part in parts]
    split = {}
    for key in sorted({(str(a), str(b)) for pair in keys for a, b in set(zip(*pair, strict=True))}):
        own = [
            part[(a == key[0]) & (b == key[1])] for part, (a, b) in zip(parts, keys, strict=True)
        ]
        split[key] = (own[0], own[1], own[2] if events.data is not None else None)
    return split


def _combined(
    signal: Part,
    background: Part,
    data: Part | None,
    discriminant: Discriminant,
    seed: int,
    jobs: int,
) -> tuple[ChannelEvents, Sequence[str]]:
    """The channel with any combined variable added, and the columns of its CLs template."""
    variables = discriminant.variables
    raw = ChannelEvents(signal, background, data, variables, discriminant)
    if discriminant.combine == "grid":
        return raw, variables
    parts = [part for part in (signal, background, data) if part is not None]
    if discriminant.window is not None:
        values = [
            fraction_in_window(part.values(variables), *discriminant.window) for part in parts
        ]
    elif discriminant.combine == "bdt":
        values = raw.search(None).bdt_scores(raw.observed, seed, jobs)
    else:
        # A merged histogram's entries are not independent, so CLs takes one number an event.
        values = raw.search(None).mean_ratios(raw.observed, seed)
    name = f"{discriminant.combine}({', '.join(variables)})"
    parts = [
        replace(part, table=part.table.assign(**{name: column}))
        for part, column in zip(parts, values, strict=True)
    ]
    columns = variables if discriminant.combine == "merged" else [name]
    data = None if data is None else parts[2]
    return ChannelEvents(parts[0], parts[1], data, columns, discriminant), [name]


def _binning(own: ChannelEvents, columns: Sequence[str]) -> Binning:
    bins = None if own.discriminant.combine == "merged" else own.discriminant.bins
    levelled = replace(own.signal, weights=abs(own.signal.weights))
    levelled = levelled.scaled_to(0 * levelled.totals + 1)
    signal = Sample.of("signal", levelled.values(columns), np.nan_to_num(levelled.weights))
    background = Sample.of("background", own.background.values(columns), own.background.weights)
    return choose_binning(signal, [background], bins, masses=own.signal.origin)


def _signals(
    signal: Part,
    binning: Binning,
    columns: Sequence[str],
    simulated: np.ndarray,
    test_masses: Sequence[float],
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """A row of yields and of errors for each test mass, and the bins that were raised to zero."""
    parts = [signal[np.isnan(signal.origin) | (signal.origin == mass)] for mass in simulated]
    templates = [binning.fill(part.values(columns), part.weights) for part in parts]
    yields = np.array([template.values() for template in templates])
    variances = np.array([template.variances() for template in templates])
    if test_masses:
        morphed = morph_signal(simulated, yields, variances)(sorted(test_masses))
        errors = [
            _interpolated_errors(row, mass, simulated, yields, variances)
            for row, mass in zip(morphed, sorted(test_masses), strict=True)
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
