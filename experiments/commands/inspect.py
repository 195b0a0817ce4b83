"""`dcsr inspect`."""

from pathlib import Path
from typing import Annotated

import observables
from experiments.samples.reading import Reading, Several, open_events, report_reading
from observables.base.names import listing


def inspect(
    files: list[Path],
    /,
    *,
    variable: Annotated[list[str] | None, Several] = None,
    reading: Reading | None = None,
) -> None:
    """Show the events, columns, units and ranges of files, and anything suspicious in them.

    Parameters
    ----------
    files
        Event files or globs.
    variable
        Show only these columns, patterns, expressions or observables.
    """
    events = open_events(files, reading)
    found = observables.inspect(events, variable)
    if events.options.cuts:
        report_reading(events)
    print(f"{listing(map(str, events.paths), 3)}: {found}")
