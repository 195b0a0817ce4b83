"""How every command and every study reads event files."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from dcsr.tables.wording import Argument, ParameterError
from experiments.wording import assignments
from observables.base.names import listing
from observables.base.options import Options

if TYPE_CHECKING:
    from observables.reading.events import Events

Files = Sequence[str | Path]
# Files, names and numbers may follow their option in a row. NAME=VALUE and conditions repeat it.
Several = Parameter(consume_multiple=True)
Flag = Parameter(negative=())
# A value or an expression may start with a minus sign.
Signed = Parameter(allow_leading_hyphen=True)
Entries = Annotated[Sequence[str], Parameter(metavar="NAME=VALUE")]


# A flag gives one entry, and these keys of a study give them all.
PLURAL_KEYS = {"unit": "units", "cut": "cuts"}


# These two classes give commands their flags and a study's samples their keys. They are dataclasses
# and not `Settings`, so that commands which only read files need not wait for pydantic.
@dataclass
class EventOptions:
    """The options that apply to generated events too.

    Parameters
    ----------
    define
        A derived column: 'ht=sum(Jet_pt)'.
    cut
        A condition that events must meet: 'l1_pt > 25 GeV'.
    weight
        The event weight, a column or expression; 1 for none. By default the file's own.
    """

    define: Entries = ()
    cut: Annotated[Sequence[str], Signed] = ()
    weight: str | None = None


@Parameter(name="*", group="Reading files", show_default=False)
@dataclass
class Reading(EventOptions):
    """The options of everything that reads event files.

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
    """

    tree: str | None = None
    unit: Entries = ()
    map: Entries = ()
    missing: Annotated[Sequence[str], Signed] = ()
    genuine: Annotated[Sequence[float], Signed] = ()


def _placeholder(entry: str) -> tuple[str, float]:
    pattern, _, value = entry.rpartition("=")
    try:
        return pattern.strip() or "*", float(value.replace("−", "-"))
    except ValueError:
        raise ParameterError(
            "cannot read ", Argument("missing"), f" {entry!r}; write it like -999 or 'Jet_btag*=-1'"
        ) from None


def options_of(reading: Reading | None) -> Options:
    """The same options as the readers take them."""
    # The libraries are imported only here and below, so that `--help` need not wait for pandas.
    from dcsr.tables.units import parse_unit

    reading = reading or Reading()
    units = assignments(Argument("units"), reading.unit, "l?_*=GeV")
    return Options(
        tree=reading.tree,
        units={pattern: parse_unit(unit) for pattern, unit in units.items()},
        mapping=assignments(Argument("mapping"), reading.map, "l1=Muon[0]"),
        missing=[_placeholder(entry) for entry in reading.missing],
        genuine=list(reading.genuine),
        definitions=assignments(Argument("definitions"), reading.define, "ht=sum(Jet_pt)"),
        cuts=list(reading.cut),
        weight=reading.weight,
    )


def open_events(files: Files, reading: Reading | None = None) -> "Events":
    """The events of files and globs, to ask what columns they have or to read them in chunks."""
    from observables.reading.event_files import find_files
    from observables.reading.events import Events

    return Events(find_files(files), options_of(reading))


def report_reading(events: "Events") -> None:
    """Print what the last pass over the events found, on standard error."""
    weight = "" if events.weight_name is None else f", weighted by {events.weight_name}"
    files = listing((path.name for path in events.paths), 3)
    read = f"Read {events.tally.cut_flow[0].events:,} events from {files}{weight}"
    print(read, *str(events.tally).splitlines(), sep="\n  ", file=sys.stderr)
