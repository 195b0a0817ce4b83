"""From the files and options of `dcsr bdt` to a checked data set."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dcsr import Formula
from dcsr.tables.patterns import matches
from experiments.evolution.ingredients import recognised_vectors, with_vectors
from experiments.inputs import (
    Reading,
    default_inputs,
    event_number,
    event_weights,
    load_table,
    open_events,
)
from experiments.learned import evaluated
from experiments.processes import (
    named_processes,
    positive,
    require_same_units,
    require_same_weighting,
    scale_factors,
)
from experiments.runs import load_formula
from experiments.selection.options import Choosing, Learning, Samples, Steps
from observables.events import Events
from observables.names import is_bookkeeping
from stats.curves import Efficiencies, score_cut
from stats.cuts import Cut
from stats.dataset import Dataset, LeakWarning
from stats.estimates import Flags
from stats.tables import likely_leaks, tells_events_apart
from stats.two_step import check_goal


@dataclass(frozen=True)
class Added:
    """A learned formula: its column in the data set, and the events that it was learned from."""

    column: str
    formula: Formula
    seen: Flags


@dataclass(frozen=True)
class Material:
    """The columns that --learn builds formulas from, and the vectors among them."""

    columns: list[str]
    vectors: dict[str, tuple[str, ...]]
    genuine: tuple[float, ...]
    """Values that look like placeholders, but that the user has declared measured."""


@dataclass(frozen=True)
class Loaded:
    """The data set, and what the options name in it."""

    data: Dataset
    always: list[str]
    look_alike: str | None
    second_variables: list[str] | None
    group: str | None
    added: list[Added]
    material: Material | None


def load(
    samples: Samples,
    choosing: Choosing,
    learning: Learning,
    steps: Steps,
    reading: Reading,
    counts_events: bool,
) -> Loaded:
    """With `counts_events`, some figure takes the weights as expected events."""
    files = named_processes(samples.signal, samples.background, steps.look_alike)
    events = {name: open_events(paths, reading) for name, paths in files.items()}
    formulas = [load_formula(run) for run in samples.add]
    always = list(events["signal"].expand(choosing.always))
    second = list(events["signal"].expand(steps.second_variable))
    group = samples.group or event_number(list(events.values()))
    extras = [name for name in (samples.mass, samples.reference, group) if name]
    offered = _offered(events, samples.variable, samples.exclude, group)
    material = _material(events["signal"], offered["signal"], learning, group)
    extras += [*always, *second, *(material.columns if material else ())]
    tables, inputs = _read(events, offered, samples.variable, extras)
    if group and not (samples.group or all(tells_events_apart(t[group]) for t in tables.values())):
        group = None
    with warnings.catch_warnings(action="ignore", category=LeakWarning):
        data = Dataset.from_samples(
            *tables.values(),
            names=list(tables),
            weights=_weights(tables, samples, counts_events),
            variables=inputs,
            group_by=group,
        )
    data = _without_leaks(data, named=samples.variable)
    if material:
        named = [*samples.variable, *learning.learn_from]
        material = _usable(material, data, tables["signal"], named)
    added = []
    for number, (run, formula) in enumerate(zip(samples.add, formulas, strict=True), 1):
        column = f"{formula.name}_{number}" if formula.name in data.table else formula.name
        values, seen = map(
            np.concatenate, zip(*evaluated(run, formula, events).values(), strict=True)
        )
        added.append(Added(column, formula, seen))
        data = data.with_column(column, values, formula.unit)
    if added:
        # Refuses now, before any training, formulas that have seen every event.
        data.not_judged_on(np.any([formula.seen for formula in added], axis=0))
    look_alike = None
    if steps.signal_yield is not None:
        look_alike = list(files)[-1]
        check_goal(data, look_alike, steps.signal_yield)
    return Loaded(data, always, look_alike, second or None, group, added, material)


def passing(data: Dataset, condition: str) -> Flags:
    """The events that meet a reference cut, which was read as a column."""
    values = data.inputs([condition])[condition].fillna(0)
    if not values.isin([0, 1]).all():
        raise ValueError(f"the reference {condition!r} is not a condition")
    return values.to_numpy(bool)


def kept_by(data: Dataset, passed: Flags) -> Efficiencies:
    return score_cut(Cut(low=1), *data.by_class(passed), groups=data.class_groups)


def _offered(
    events: dict[str, Events], variables: list[str], exclude: list[str], group: str | None
) -> dict[str, list[str]]:
    """Each sample's possible inputs. Bookkeeping is one only if named in full."""
    offered = {name: list(it.expand(variables or None)) for name, it in events.items()}
    every = {column for columns in offered.values() for column in columns}
    barred = {name for name in every - set(variables) if is_bookkeeping(name) or name == group}
    for pattern in exclude:
        if not (excluded := {name for name in every if matches(name, pattern)}):
            raise ValueError(f"--exclude {pattern!r} matches no input")
        barred |= excluded
    return {name: [c for c in columns if c not in barred] for name, columns in offered.items()}


def _read(
    events: dict[str, Events], offered: dict[str, list[str]], named: list[str], extras: list[str]
) -> tuple[dict[str, pd.DataFrame], list[str]]:
    """Each sample's table, and the inputs."""
    tables, inputs = {}, []
    for name, source in events.items():
        tables[name] = load_table(source, columns=[*offered[name], *extras])
        allowed = {*default_inputs(tables[name]), *named}
        inputs += [column for column in offered[name] if column in allowed]
    require_same_units(tables)
    return tables, inputs


def _material(
    signal: Events, inputs: list[str], learning: Learning, group: str | None
) -> Material | None:
    if learning.learn is None:
        return None
    if learning.learn_from:
        inputs = _offered({"signal": signal}, learning.learn_from, [], group)["signal"]
    vectors = learning.ingredients.vectors
    if not vectors and not learning.raw:
        vectors = recognised_vectors(signal, inputs)
    return Material(with_vectors(signal, inputs, vectors), vectors, tuple(signal.options.genuine))


def _usable(material: Material, data: Dataset, signal: pd.DataFrame, named: list[str]) -> Material:
    """Without what may be no input of the BDT either: parts of the weight, and likely leaks."""
    allowed = {*default_inputs(signal), *named}
    columns = [name for name in material.columns if name in allowed]
    leaks = likely_leaks(data.inputs(columns), data.is_signal)
    columns = [name for name in columns if name in named or name not in leaks]
    return replace(material, columns=columns)


def _weights(
    tables: dict[str, pd.DataFrame], samples: Samples, counts_events: bool
) -> list[np.ndarray]:
    scales = scale_factors(samples.scale, tables)
    require_same_weighting(tables, scales, with_signal=counts_events)
    luminosity = 1 if samples.luminosity is None else positive("--luminosity", samples.luminosity)
    return [event_weights(it) * (luminosity * scales.get(name, 1)) for name, it in tables.items()]


def _without_leaks(data: Dataset, named: list[str]) -> Dataset:
    kept = tuple(name for name in data.variables if name in named or name not in data.leaks)
    if not kept:
        raise ValueError(
            f"every input separates the classes perfectly, a likely leak: {', '.join(data.leaks)}; "
            "to use one anyway, name it with --variable"
        )
    return replace(data, variables=kept)
