"""The event weight that a file has when the user names none."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from dcsr.tables.roles import Schema, UnclearWeightError
from dcsr.tables.wording import Argument
from observables.base.names import (
    listing,
)
from observables.expressions.columns import Column, item


@dataclass(frozen=True)
class DefaultWeight:
    """The file's weight, or else the `doubt` that says why a likely one cannot be used."""

    column: Column | None = None
    doubt: str | None = None


def default_weight(
    path: Path, stored: Mapping[str, Column], schema: Schema, data_columns: Collection[str]
) -> DefaultWeight:
    """Find the weight among the stored columns. The `data_columns` have other uses."""
    try:
        name = schema.weight(data_columns)
    except UnclearWeightError as error:
        names = error.candidates
        found = "several possible event weights" if names[1:] else "a possible event weight"
        return DefaultWeight(
            doubt=f"{path} has {found} ({listing(names)}); give the weight with "
            f"{Argument('weight')}, or pass {Argument('weight', '1')} for none"
        )
    if name is None:
        return DefaultWeight()
    if stored[name].kind == "text":
        return DefaultWeight(
            doubt=f"the event weight {name!r} of {path} holds text; save it as plain "
            f"numbers, or pass {Argument('weight', '1')} for none"
        )
    return DefaultWeight(item(stored[name], 0) if stored[name].jagged else stored[name])
