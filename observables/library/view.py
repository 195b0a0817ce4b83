"""A table as observables see it: a block of rows in GeV and radians, with shared work kept."""

import functools
from collections.abc import Callable, Container, Hashable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from dcsr.tables.lists import Lists
from dcsr.tables.units import ENERGY, factor, parse_unit
from dcsr.tables.wording import Argument, ParameterError
from observables.base.scales import looks_like_degrees, looks_like_mev
from observables.library.jet_choice import JetChoice
from observables.physics.kinematics import Floats

Table: TypeAlias = pd.DataFrame | Mapping[str, Any]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
# Enough to tell MeV from GeV.
_SAMPLE_VALUES = 1000


class Columns:
    """A table's columns, each brought into Arrow form once."""

    def __init__(self, table: Table) -> None:
        self.table = table
        attributes = getattr(table, "attrs", {})
        self.units: Mapping[str, str] = attributes.get("units", {})
        self.jets: str | None = attributes.get("jets")
        self.names: Container[str] = table
        first = table if isinstance(table, pd.DataFrame) else next(iter(table.values()), ())
        self.length = len(first)
        self.clusterings: set[tuple[str, float]] = set()
        self._arrays: dict[str, pa.Array] = {}

    def numbers(self, name: str, rows: slice) -> Floats:
        return _floats(name, self._array(name)[rows])

    def lists(self, name: str, rows: slice) -> Lists:
        array = self._array(name)[rows]
        if not hasattr(array.type, "value_type"):
            raise ValueError(f"column {name!r} must hold a list an event, not {array.type}")
        return Lists.from_arrow(array, lambda entries: _floats(name, entries))

    def factor(self, name: str, unit: str) -> float:
        """The factor that converts a column to `unit`, which is 1 if it states no unit."""
        if name not in self.units:
            if unit == "GeV" and any(map(_is_other_energy, set(self.units.values()))):
                raise ParameterError(
                    f"column {name!r} has no unit, and the table's other energies are not in GeV; "
                    "give one with ",
                    Argument("units", {name: "UNIT"}),
                )
            return 1.0
        try:
            return factor(parse_unit(self.units[name]), unit)
        except ValueError as error:
            raise ValueError(f"column {name!r}: {error}") from error

    def _array(self, name: str) -> pa.Array:
        if name not in self._arrays:
            array = pa.array(self.table[name], from_pandas=False)
            if len(array) != self.length:
                raise ValueError(f"column {name!r} has {len(array)} rows, not {self.length}")
            self._arrays[name] = array
        return self._arrays[name]


class ColumnRecorder(Columns):
    """A table with no rows, which notes the columns that are asked of it."""

    def __init__(self, names: Container[str], jets: str | None) -> None:
        super().__init__({})
        self.names, self.jets = names, jets
        self.read: dict[str, None] = {}

    def numbers(self, name: str, rows: slice) -> Floats:
        self.read[name] = None
        return np.empty(0)

    def lists(self, name: str, rows: slice) -> Lists:
        return Lists(np.empty(0, np.intp), self.numbers(name, rows))


class View:
    """Some rows of a table. If `jets` is set, its jets are clustered anew from the particles."""

    def __init__(self, columns: Columns, rows: slice) -> None:
        self.columns = columns
        self.rows = rows
        self.jets: JetChoice | None = None
        # One store for all jet choices; it refers to no view, so it is freed with its block.
        self.results: dict[Hashable, Any] = {}

    def with_jets(self, jets: JetChoice | None) -> "View":
        view = View(self.columns, self.rows)
        view.jets, view.results = jets, self.results
        return view

    def has(self, *names: str) -> bool:
        return all(name in self.columns.names for name in names)

    def numbers(self, name: str, unit: str) -> Floats:
        return self._in_unit(name, self.columns.numbers(name, self.rows), unit)

    def lists(self, name: str, unit: str) -> Lists:
        stored = self.columns.lists(name, self.rows)
        return Lists(stored.counts, self._in_unit(name, stored.values, unit))

    def _in_unit(self, name: str, values: Floats, unit: str) -> Floats:
        scale = self.columns.factor(name, unit)
        if name not in self.columns.units and not self.rows.start:
            _refuse_other_unit(name, values[:_SAMPLE_VALUES], unit)
        return values if scale == 1 else values * scale


def shared(
    function: Callable[Concatenate[View, Arguments], Result],
) -> Callable[Concatenate[View, Arguments], Result]:
    """Compute a function of a view once for each block, jet choice and set of arguments."""

    @functools.wraps(function)
    def once(view: View, /, *arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        key = (function, view.jets, arguments, *options.items())
        if key not in view.results:
            view.results[key] = function(view, *arguments, **options)
        return view.results[key]

    return once


def _floats(name: str, array: pa.Array) -> Floats:
    kind = array.type
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_null)
    if not any(test(kind) for test in tests):
        raise ValueError(f"column {name!r} must hold numbers, not {kind}")
    return np.asarray(array.to_numpy(zero_copy_only=False), dtype=np.float64)


def _refuse_other_unit(name: str, values: Floats, unit: str) -> None:
    """Refuse values without a unit that look like MeV or degrees.

    Only transverse momenta are judged, because thousands of GeV are common along the beam.
    """
    is_transverse = unit == "GeV" and not name.endswith(("_pz", "_e", "_m"))
    if (is_transverse and looks_like_mev(values)) or (unit == "rad" and looks_like_degrees(values)):
        raise ValueError(
            f"column {name!r} has no unit and its values look like "
            f'{"MeV" if is_transverse else "degrees"}; state its unit in attrs["units"]'
        )


def _is_other_energy(unit: str) -> bool:
    return ENERGY.fullmatch(unit.partition("/c")[0]) is not None and not unit.startswith("GeV")
