"""How every command reads event files."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcsr.tables.units import parse_unit
from experiments.wording import assignments
from observables.base.names import listing
from observables.base.options import Options
from observables.reading.event_files import find_files
from observables.reading.events import Events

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


def report_reading(events: Events) -> None:
    """Print what the last pass over the events found, on standard error."""
    weight = "" if events.weight_name is None else f", weighted by {events.weight_name}"
    files = listing((path.name for path in events.paths), 3)
    read = f"Read {events.tally.cut_flow[0].events:,} events from {files}{weight}"
    print(read, *str(events.tally).splitlines(), sep="\n  ", file=sys.stderr)
