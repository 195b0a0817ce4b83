"""An observable, and the evaluation of many of them together."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from observables.base.spellings import REDEFINED
from observables.library.view import ColumnRecorder, Columns, Table, View
from observables.physics.kinematics import Floats

# Blocks keep intermediate arrays in the processor's cache, and bound the memory that they take.
BLOCK_ROWS = 32_768
BLOCK_ROWS_WITH_PARTICLES = 1_024


@dataclass(frozen=True, eq=False)
class Observable:
    """A named quantity with one value per event. Call it on a table to get the values in `unit`.

    `label` is LaTeX for math mode. An event that lacks an object, or for which the quantity is
    undefined, gives NaN.
    """

    name: str
    unit: str
    label: str = field(repr=False)
    source: str = field(repr=False)
    description: str = field(repr=False)
    function: Callable[[View], Floats] = field(repr=False)

    def __call__(self, table: Table) -> Floats:
        return evaluate([self], table)[0]

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it prefers to read. `columns_read` gives those for a given table."""
        return tuple(columns_read([self], _EveryName()))


def evaluate(observables: Sequence[Observable], table: Table) -> Floats:
    """A row of values for each observable. Objects, boosts and jets are computed once for all."""
    columns = Columns(table)
    has_particles = any(f"particle_{part}" in table for part in ("pdgid", "px", "pt"))
    step = BLOCK_ROWS_WITH_PARTICLES if has_particles else BLOCK_ROWS
    values = np.empty((len(observables), columns.length))
    # An empty table is one empty block, so that it meets the same checks as any other.
    for start in range(0, max(columns.length, 1), step):
        view = View(columns, slice(start, start + step))
        for observable, row in zip(observables, values[:, view.rows], strict=True):
            row[:] = _values(observable, view)
            row[np.isinf(row)] = np.nan
    return values


def columns_read(observables: Sequence[Observable], available: Container[str]) -> list[str]:
    """The columns that these observables read from a table with the available ones."""
    return list(_dry_run(observables, available, None).read)


def clusterings(
    observable: Observable, available: Container[str], jets: str | None = None
) -> set[tuple[str, float]]:
    """The algorithms and radii that it clusters with, if the table's `attrs["jets"]` is `jets`."""
    return _dry_run([observable], available, jets).clusterings


def _dry_run(
    observables: Sequence[Observable], available: Container[str], jets: str | None
) -> ColumnRecorder:
    """Evaluate observables on a table with no rows, to record what they read and cluster."""
    recorder = ColumnRecorder(available, jets)
    view = View(recorder, slice(0))
    for observable in observables:
        _values(observable, view)
    return recorder


def _values(observable: Observable, view: View) -> Floats:
    try:
        with np.errstate(all="ignore"):
            return observable.function(view)
    except ValueError as error:
        raise ValueError(f"{observable.name}: {error}") from error


class _EveryName:
    def __contains__(self, name: object) -> bool:
        return not str(name).startswith(REDEFINED)
