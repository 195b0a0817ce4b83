"""How to read a file: the choices that `read` takes, checked once for all its files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    """The arguments of `observables.read`, in checked form.

    `missing` pairs a pattern of column names with a placeholder. `data_columns` are the inputs and
    the target of an analysis, which therefore cannot be the event weight. `unlinked` are
    definitions that change only their own column, as all did in the runs that release 0.3.0 stored.
    """

    tree: str | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    mapping: Mapping[str, str] = field(default_factory=dict)
    missing: Sequence[tuple[str, float]] = ()
    genuine: Sequence[float] = ()
    definitions: Mapping[str, str] = field(default_factory=dict)
    cuts: Sequence[str] = ()
    weight: str | None = None
    data_columns: Sequence[str] = ()
    unlinked: Sequence[str] = ()
