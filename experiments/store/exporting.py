"""Writing events so that their rows line up with the input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dcsr.tables.roles import Role
from experiments.samples.reading import report_reading
from experiments.samples.roles import say_roles
from experiments.store.output import output_file
from experiments.store.varied_output import varied_tables
from observables.formats.generation import TREE_NAME
from observables.formats.writing import write, writer_for
from observables.reading.events import Events
from observables.reading.output_normalisation import (
    generation_of_output,
    mark_for_text,
    mark_mixed_weights,
)


@contextmanager
def output_table(out: Path, overwrite: bool) -> Iterator[None]:
    """`output_file` for a table, whose format must be known before any work starts."""
    writer_for(out)
    with output_file(out, overwrite):
        yield


def is_friend(out: Path) -> bool:
    return out.suffix.lower() == ".root"


def is_text(out: Path) -> bool:
    return out.suffix.lower() in (".csv", ".tsv")


def copyable(events: Events, out: Path) -> list[str]:
    """The stored and defined columns that the output's format can hold."""
    holds_lists = not is_text(out)
    return [name for name in events.columns if holds_lists or not events.first.column(name).jagged]


def export(
    events: Events, columns: Sequence[Any], out: Path, *, weighted: bool, vary: Sequence[str] = ()
) -> None:
    """Stream columns to a file, each followed by its values under the variations in `vary`.

    After cuts, a ROOT friend keeps every row and marks those that `passed`. The other formats
    keep those alone, with their `entry` number in the input.
    """
    cut, friend = bool(events.options.cuts), is_friend(out)
    if weighted:
        events, columns = _keeping_stored_weight(events, columns)
    rows = 0
    names: list[str] = []

    def tables() -> Iterator[pd.DataFrame]:
        nonlocal rows, names
        rows, names = 0, []
        for table in (
            varied_tables(events, columns, vary, weighted, friend)
            if vary
            else events.chunks(
                columns, weighted=weighted, keep_failed=cut and friend, guard="computed"
            )
        ):
            if cut and not friend:
                name = "entry"
                while name in table:
                    name += "_"
                table = table.reset_index(names=name)
            # The first chunk's attributes become those of the file.
            if not names:
                mark_mixed_weights(events, table)
                if is_text(out):
                    mark_for_text(events, table, cut)
            rows, names = rows + len(table), list(table)
            yield table

    write(
        tables,
        out,
        overwrite=True,
        generation=lambda: generation_of_output(events, names, cut and not friend),
    )
    width = len(names)
    report_reading(events)
    # Nothing is learned here, so the ordinary columns are only written or not.
    written, omitted = Role("input", "written"), Role("unused", "not written")
    say_roles(
        {
            name: (written if name in names else omitted) if it.kind in ("input", "unused") else it
            for name, it in events.roles().items()
        }
    )
    tree = f" as the tree {TREE_NAME!r}" if friend else ""
    print(f"Wrote {rows:,} rows of {width} column{'s' * (width != 1)} to {out}{tree}")


def _keeping_stored_weight(events: Events, columns: Sequence[Any]) -> tuple[Events, Sequence[Any]]:
    """The event weight is written as `weight`, so a stored column of that name gets another."""
    is_replaced = events.weighting == "given" and events.options.weight not in (None, "weight")
    if not (is_replaced and "weight" in events.first.stored and "weight" in events.expand(columns)):
        return events, columns
    name = "stored_weight"
    while name in events.columns:
        name += "_"
    options = replace(events.options, definitions={**events.options.definitions, name: "weight"})
    return Events(events.paths, options, events.first.source), [*columns, name]
