"""Writing events so that their rows line up with the input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from experiments.inputs import report_reading
from experiments.output import output_file
from observables.events import Events
from observables.writing import TREE_NAME, write, writer_for


@contextmanager
def output_table(out: Path, overwrite: bool) -> Iterator[None]:
    """`output_file` for a table, whose format must be known before any work starts."""
    writer_for(out)
    with output_file(out, overwrite):
        yield


def is_friend(out: Path) -> bool:
    return out.suffix.lower() == ".root"


def copyable(events: Events, out: Path) -> list[str]:
    """The stored and defined columns that the output's format can hold."""
    holds_lists = out.suffix.lower() not in (".csv", ".tsv")
    return [name for name in events.columns if holds_lists or not events.first.column(name).jagged]


def export(events: Events, columns: Sequence[Any], out: Path, *, weighted: bool) -> None:
    """Stream columns to a file.

    After cuts, a ROOT friend keeps every row and marks those that `passed`. The other formats
    keep those alone, with their `entry` number in the input.
    """
    cut, friend = bool(events.options.cuts), is_friend(out)
    rows = width = 0

    def tables() -> Iterator[pd.DataFrame]:
        nonlocal rows, width
        rows = 0
        for table in events.chunks(
            columns, weighted=weighted, keep_failed=cut and friend, guard="computed"
        ):
            if cut and not friend:
                name = "entry"
                while name in table:
                    name += "_"
                table = table.reset_index(names=name)
            if len(events.paths) > 1:
                # A later file may have more digits than the first, which sets the types.
                table = table.astype({it: float for it in table if table[it].dtype == "float32"})
            rows, width = rows + len(table), table.shape[1]
            yield table

    write(tables, out, overwrite=True)
    report_reading(events)
    tree = f" as the tree {TREE_NAME!r}" if friend else ""
    print(f"Wrote {rows:,} rows of {width} column{'s' * (width != 1)} to {out}{tree}")
