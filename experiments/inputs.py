"""How every command reads event files."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from cyclopts import Parameter

from dcsr.tables.roles import is_identifier
from dcsr.tables.units import parse_unit
from observables.events import Events, find_files
from observables.names import is_bookkeeping, listing
from observables.options import Options

Files = Sequence[str | Path]
# A value or an expression may start with a minus sign.
Signed = Parameter(allow_leading_hyphen=True)
# Files, names and numbers may follow their option in a row. NAME=VALUE and conditions repeat it.
Several = Parameter(consume_multiple=True)
Flag = Parameter(negative=())


@Parameter(name="*", group="Reading files")
@dataclass
class Reading:
    """The options of every command that reads event files.

    Parameters
    ----------
    tree
        The TTree or RNTuple, where a ROOT file has several.
    unit
        A unit for the columns that match a name or pattern: 'l?_*=GeV'.
    map
        A standard name for an object or column: l1=Muon[0], lepton=Electron+Muon.
    missing
        A value that stands for a missing one: -999, or PATTERN=-1 for some columns.
    genuine
        A value that looks like such a placeholder but is measured.
    define
        A derived column: 'ht=sum(Jet_pt)'.
    cut
        A condition that events must meet: 'l1_pt > 25 GeV'.
    weight
        The event weight, a column or expression; 1 for none. By default the file's own.
    """

    tree: str | None = None
    unit: list[str] = field(default_factory=list)
    map: list[str] = field(default_factory=list)
    missing: Annotated[list[str], Signed] = field(default_factory=list)
    genuine: Annotated[list[float], Signed] = field(default_factory=list)
    define: list[str] = field(default_factory=list)
    cut: Annotated[list[str], Signed] = field(default_factory=list)
    weight: str | None = None


def assignments(option: str, entries: list[str], example: str) -> dict[str, str]:
    result: dict[str, str] = {}
    for entry in entries:
        name, equals, value = (part.strip() for part in entry.partition("="))
        if not (name and equals):
            raise ValueError(f"cannot read {option} {entry!r}; write it like {option} '{example}'")
        if result.setdefault(name, value) != value:
            raise ValueError(f"{option} gives {name!r} twice")
    return result


def sentinel(entry: str) -> tuple[str, float]:
    pattern, _, value = entry.rpartition("=")
    try:
        return pattern.strip() or "*", float(value.replace("−", "-"))
    except ValueError:
        raise ValueError(
            f"cannot read --missing {entry!r}; write it like -999 or 'Jet_btag*=-1'"
        ) from None


def options_of(reading: Reading | None) -> Options:
    reading = reading or Reading()
    units = assignments("--unit", reading.unit, "l?_*=GeV")
    return Options(
        tree=reading.tree,
        units={pattern: parse_unit(unit) for pattern, unit in units.items()},
        mapping=assignments("--map", reading.map, "l1=Muon[0]"),
        missing=[sentinel(entry) for entry in reading.missing],
        genuine=reading.genuine,
        definitions=assignments("--define", reading.define, "ht=sum(Jet_pt)"),
        cuts=reading.cut,
        weight=reading.weight,
    )


def open_events(files: Files, reading: Reading | None = None) -> Events:
    """The events of files and globs, to ask what columns they have or to read them in chunks."""
    return Events(find_files(files), options_of(reading))


def load_table(
    files: Files | Events,
    reading: Reading | None = None,
    columns: Iterable[Any] | None = None,
    *,
    gev: bool = True,
) -> pd.DataFrame:
    """Read columns after the cuts, and report the cut flow and missing values.

    `columns` are names, patterns, expressions, catalogue names or observables; None means every
    column with one number an event. The event weight, if any, is added as `weight`. With `gev`,
    energies come in GeV and angles in radians, so that tables from different files agree.
    """
    events = files if isinstance(files, Events) else open_events(files, reading)
    requests = events.expand(columns)
    table = events.table(requests.values(), weighted=True, gev=gev)
    report_reading(events)
    if len(table) == 0:
        raise ValueError(f"no event of {listing(map(str, events.paths), 3)} passes the cuts")
    table.attrs["declared_units"] = [
        name for name, request in requests.items() if events.has_declared_unit(request)
    ]
    table.attrs["bookkeeping"] = bookkeeping(events)
    return table


def bookkeeping(events: Events) -> list[str]:
    """The columns that the weight is made of, or that were renamed to a label or event number."""
    names = [name for name in events.first.definitions if is_bookkeeping(name)]
    renamed = [events.options.mapping[name] for name in names if name in events.options.mapping]
    weight = events.options.weight
    return renamed + ([] if weight is None else [weight, *events.stored_behind(weight)])


def event_number(sources: list[Events]) -> str | None:
    """The event-number column, if every sample has it."""
    for name in sources[0].flat_columns:
        numbers_events = is_identifier(name) and name.lower().startswith("ev")
        if numbers_events and all(name in source.flat_columns for source in sources):
            return name
    return None


def event_weights(table: pd.DataFrame) -> np.ndarray:
    """The signed weights of a loaded table; ones if its files have none."""
    if "weight" not in table:
        return np.ones(len(table))
    weights = table["weight"].to_numpy(float)
    if bad := np.count_nonzero(~np.isfinite(weights)):
        raise ValueError(
            f"the event weight is missing or infinite in {bad} events; "
            "remove them with --cut 'not missing(weight)'"
        )
    return weights


def default_inputs(table: pd.DataFrame, exclude: Iterable[str] = ()) -> list[str]:
    """A table's numeric columns, less weights, labels, event numbers and `exclude` (the target)."""
    barred = {*exclude, *table.attrs.get("bookkeeping", ())}
    return [
        name
        for name, dtype in table.dtypes.items()
        if dtype.kind in "biuf" and name not in barred and not is_bookkeeping(name)
    ]


def report_reading(events: Events) -> None:
    """Print what the last pass over the events found, on standard error."""
    weight = "" if events.weight_name is None else f", weighted by {events.weight_name}"
    files = listing((path.name for path in events.paths), 3)
    read = f"Read {events.tally.cut_flow[0].events:,} events from {files}{weight}"
    print(read, *str(events.tally).splitlines(), sep="\n  ", file=sys.stderr)
