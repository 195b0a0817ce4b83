"""Errors of columns: those raised only when a column is computed, and what they should name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dcsr.tables.units import in_gev
from dcsr.tables.wording import Argument
from observables.base.names import is_momentum, listing
from observables.expressions.columns import Column, derived, steps


@dataclass(frozen=True, eq=False)
class Refusable(Column):
    """A column that can be named, but whose values are, or may turn out to be, an error."""


def refused(like: Column, reason: str) -> Column:
    """A column that fails when it is computed, so that the rest of its object stays usable."""

    def fail(*_: Any) -> Any:
        raise ValueError(reason)

    return Refusable(like.name, like.unit, like.kind, like.jagged, like.inputs, fail)


def is_refusable(column: Column) -> bool:
    return any(isinstance(step, Refusable) for step in steps([column]))


def lacking_unit(column: Column) -> list[str]:
    """The stored columns without a unit that leave this column without one."""
    found, pending = [], [column]
    for step in pending:
        bare = [part for part in step.inputs if part.unit is None]
        pending += [part for part in dict.fromkeys(bare) if part not in pending]
        if not bare:
            found.append(step.name)
    # An angle needs no unit, so it is not to blame beside a momentum.
    return list(filter(is_momentum, found)) or found


def unit_mismatch(momenta: Iterable[Column]) -> str | None:
    """Why momenta cannot be combined, if some have no unit and others are not in GeV."""
    momenta = list(momenta)
    other = next((it for it in momenta if it.unit != "GeV" and in_gev(it.unit) == "GeV"), None)
    bare = [it for it in momenta if it.unit is None]
    if other is None or not bare:
        return None
    names = list(dict.fromkeys(name for column in bare for name in lacking_unit(column)))
    return (
        f"{listing(map(repr, names), 5)} {'has' if len(names) == 1 else 'have'} no unit, while "
        f"other momenta are in {other.unit}; give one with "
        f"{Argument('units', {names[0]: other.unit})}"
    )


def failing_where(fails: Callable[..., Any], message: str, name: str, *inputs: Column) -> Column:
    """A step that raises `message` if `fails` is true for any of the values of `inputs`."""

    def check(*values: np.ndarray) -> np.ndarray:
        if np.any(fails(*values)):
            raise ValueError(message)
        return values[0]

    return derived(name, "", check, *inputs)


@contextmanager
def context(what: str, text: str) -> Iterator[None]:
    """Say which of the user's expressions an error is in."""
    try:
        yield
    except ValueError as error:
        shown = text if len(text) < 80 else f"{text[:77]}..."
        raise ValueError(f"in {what} {shown!r}: {error}") from None
