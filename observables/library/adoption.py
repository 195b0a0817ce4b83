"""A user's function or a learned formula as an `Observable`."""

import inspect
import re
from collections.abc import Callable, Container, Iterable
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
import pandas as pd

from dcsr.tables.lists import Values
from dcsr.tables.units import factor, in_gev, parse_unit
from observables.base.frames import as_table
from observables.library.observable import Observable
from observables.library.view import View
from observables.physics.kinematics import Floats

# The observable of a name, or `None` if the name is among the given columns.
Lookup: TypeAlias = Callable[[str, Container[str]], Observable | None]


@runtime_checkable
class ObservableLike(Protocol):
    """What a learned formula, or any other object, needs in order to serve as an observable."""

    @property
    def name(self) -> str: ...
    @property
    def unit(self) -> str: ...
    @property
    def inputs(self) -> Iterable[str]: ...
    def __call__(self, table: Any) -> Any: ...


def adopt(
    function: ObservableLike | Callable[..., Any],
    lookup: Lookup,
    name: str | None = None,
    unit: str | None = None,
) -> Observable:
    """Any observable or function as an `Observable`, whose inputs may be catalogue names."""
    if isinstance(function, Observable) and name is None and unit is None:
        return function
    if not isinstance(function, ObservableLike):
        function = _Function(function, name, unit)
    outside, name = function, name or function.name
    unit = outside.unit if unit is None else parse_unit(unit)
    scale = factor(outside.unit, unit)

    def values(view: View) -> Floats:
        if isinstance(outside, Observable):
            return scale * outside.function(view)
        table = _input_table(view, outside, lookup)
        if table.empty:
            return np.empty(0)
        result = np.asarray(outside(table), dtype=float)
        if result.shape != (len(table),):
            raise ValueError(f"gave the shape {result.shape} instead of one value an event")
        return scale * result

    label = outside.to_latex() if hasattr(outside, "to_latex") else _upright(name)
    return Observable(name, unit, label, "user", f"from {', '.join(outside.inputs)}", values)


def _input_table(view: View, outside: ObservableLike, lookup: Lookup) -> pd.DataFrame:
    busy = (id(outside), "busy")
    if view.results.get(busy):
        raise ValueError("is defined in terms of itself")
    view.results[busy] = True
    columns: dict[str, Values] = {}
    units = {}
    # A formula that sums over objects says which of its inputs are lists.
    lists = {name for fields in getattr(outside, "lists", {}).values() for name in fields}
    for name in outside.inputs:
        if observable := lookup(name, view.columns.names):
            columns[name], units[name] = observable.function(view), observable.unit
        else:
            read = view.columns.lists if name in lists else view.columns.numbers
            columns[name] = read(name, view.rows)
            if name in view.columns.units:
                units[name] = view.columns.units[name]
    view.results[busy] = False
    return as_table(columns, units, pd.Index(range(view.columns.length)[view.rows]))


class _Function:
    """A plain function of arrays, as an observable."""

    def __init__(self, function: Callable[..., Any], name: str | None, unit: str | None) -> None:
        self.function = function
        self.name = name or getattr(function, "__name__", "<lambda>")
        if self.name == "<lambda>":
            raise ValueError("this function has no name; give it one with name=")
        if unit is None:
            raise ValueError(f'give the unit of {self.name!r} with unit=, or unit="" for a number')
        self.unit = parse_unit(unit)
        parameters = inspect.signature(function).parameters.values()
        self.inputs = [one.name for one in parameters if one.default is one.empty]

    def __call__(self, table: pd.DataFrame) -> Any:
        units = {name: parse_unit(unit) for name, unit in table.attrs["units"].items()}
        scales = {name: factor(unit, in_gev(unit) or "") for name, unit in units.items()}
        arrays = {name: table[name].to_numpy() * scales.get(name, 1.0) for name in self.inputs}
        return self.function(**arrays)


def _upright(name: str) -> str:
    """A name as a label, without the characters that LaTeX would act on."""
    return (
        r"\mathrm{" + re.sub(r"[^\w.+-]", " ", name).replace("_", r"\_").replace(" ", r"\ ") + "}"
    )
