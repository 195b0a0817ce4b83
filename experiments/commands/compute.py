"""`dcsr compute`."""

from pathlib import Path
from typing import Annotated

from dcsr.tables.roles import is_identifier
from experiments.samples.reading import Reading, Several, open_events
from experiments.store.exporting import copyable, export, output_table
from experiments.store.learned import load_learned, read_as_in_run
from observables.reading.events import Events

USUAL_OBJECTS = ("l1", "l2", "a1", "a2", "b1", "b2", "j1", "j2", "j3", "met")


def compute(
    files: list[Path],
    /,
    *,
    out: Path,
    variable: Annotated[list[str] | None, Several] = None,
    add: Annotated[list[Path] | None, Several] = None,
    vary: list[str] | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Write a table of columns and observables, with event numbers and the event weight.

    Parameters
    ----------
    files
        Event files or globs.
    out
        A .parquet, .csv or .tsv table, or a .root friend tree.
    variable
        A column, pattern, expression, or an observable or group of `dcsr catalogue`. By default,
        every column with one value an event, and the leading objects of any lists.
    add
        The folder of a `dcsr evolve` or `dcsr bdt` run, whose result becomes a column.
    vary
        A systematic variation, such as 'jes: scale jet by 3%'. Each column that it changes is
        written again, as in m_jj__jes_up.
    overwrite
        Replace the output if it exists.
    """
    with output_table(out, overwrite):
        learned = [load_learned(run) for run in add or []]
        events = read_as_in_run(open_events(files, reading), *(add or []))
        numbers = [name for name in events.flat_columns if is_identifier(name)]
        defined = [name for name in copyable(events, out) if name in events.options.definitions]
        chosen = [*numbers, *variable, *defined] if variable else flattened(events)
        export(events, [*chosen, *learned], out, weighted=True, vary=vary or ())


def flattened(events: Events) -> list[str]:
    """The flat columns, and the momenta of the standard objects that are taken from lists."""
    flat = [name for name in events.columns if not events.first.column(name).jagged]
    names = events.shared(flat, lambda column: not column.jagged)
    for owner in USUAL_OBJECTS:
        parts = ("x", "y") if owner == "met" else ("px", "py", "pz", "e")
        columns = [f"{owner}_{part}" for part in parts]
        if all(name in events for name in columns) and any(
            events.first.stored[name].jagged for name in events.stored_behind(columns[0])
        ):
            names += columns
    return names
