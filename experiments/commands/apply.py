"""`dcsr apply`."""

import sys
from pathlib import Path
from typing import Annotated

from experiments.samples.reading import Reading, Several, open_events
from experiments.store.exporting import copyable, export, is_friend, output_table
from experiments.store.learned import Renamed, load_learned, read_as_in_run, result_files
from observables.base.names import listing


def apply(
    run: Path,
    files: list[Path],
    /,
    *,
    out: Path,
    name: str | None = None,
    variable: Annotated[list[str] | None, Several] = None,
    trust: Annotated[list[str] | None, Several] = None,
    vary: list[str] | None = None,
    overwrite: bool = False,
    reading: Reading | None = None,
) -> None:
    """Add a learned formula or a BDT score to events.

    Parameters
    ----------
    run
        The folder of a `dcsr evolve` or `dcsr bdt` run, or one formula or .skops file.
    files
        Event files or globs.
    out
        A .parquet, .csv or .tsv table, or a .root friend tree.
    name
        The new column's name, in place of the run's; the formula's, if the run has a BDT too.
    variable
        What to write beside it. By default a table keeps the input's columns, and a friend none.
    trust
        A class in the selection's file that skops does not know to be safe, by its full name.
    vary
        A systematic variation, such as 'jes: scale jet by 3%'. Each column that it changes is
        written again, as in m_jj__jes_up.
    overwrite
        Replace the output if it exists.
    """
    with output_table(out, overwrite):
        results = result_files(run)
        learned = [load_learned(file, trust or ()) for file in results]
        learned[0] = learned[0] if name is None else Renamed(learned[0], name)
        events = read_as_in_run(open_events(files, reading), run)
        for file, observable in zip(results, learned, strict=True):
            if observable.name in events.columns:
                raise ValueError(
                    f"the events already have a column {observable.name!r}; "
                    f"apply {file} under another --name"
                )
        kept = variable or []
        if not variable and not is_friend(out):
            kept = events.shared(copyable(events, out), lambda column: True)
        export(
            events,
            [*kept, *learned],
            out,
            weighted=events.options.weight is not None,
            vary=vary or (),
        )
    left_out = sorted({*events.columns, *events.first.source.unreadable} - set(kept))
    if left_out and not variable and not is_friend(out):
        print(f"Not copied, being lists or objects: {listing(left_out, 5)}", file=sys.stderr)
    assumed = [
        f"{column} in {unit}"
        for observable in learned
        for column, unit in observable.units.items()
        if unit and column in observable.inputs and events.first.expression(column).unit is None
    ]
    if assumed:
        shown = listing(dict.fromkeys(assumed), 5)
        print(f"Stating no unit, taken as in the run: {shown}", file=sys.stderr)
