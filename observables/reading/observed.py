"""Observables as columns of a file: the catalogue's entries, and learned formulas."""

from collections.abc import Callable
from typing import Any

from dcsr.tables.units import in_gev
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import (
    MOMENTA,
    is_momentum,
)
from observables.expressions.columns import Column, Observed
from observables.expressions.refusals import context
from observables.formats.source import Source
from observables.library.observable import Observable, clusterings, columns_read
from observables.library.reconstruction import from_particles
from observables.library.view import View
from observables.objects.mapping import NUMBERED
from observables.shapes import UnknownRadiusError


def particle_component(name: str, owner: str, component: str) -> Observable | None:
    """The observable for a component of a single object that is built from particles."""
    units = {**dict.fromkeys(MOMENTA, "GeV"), "eta": "", "phi": "rad"}
    is_built = owner == "met" or (NUMBERED.fullmatch(owner) and not owner.startswith("tau"))
    if component not in units or not is_built:
        return None

    def values(view: View) -> Any:
        return getattr(from_particles(view, owner), component)

    return Observable(name, units[component], "", "", "", values)


def catalogue_column(
    entry: Observable, source: Source, available: set[str], column: Callable[[str], Column]
) -> Observed:
    """An entry as a column. It picks its inputs among `available`, and `column` resolves them."""
    try:
        names = tuple(columns_read([entry], available - {entry.name}))
    except ValueError as error:
        if isinstance(error.__cause__, UnknownRadiusError):
            raise ValueError(f"{source.path}: {error}") from None
        raise ParameterError(
            f"{source.path}: {error}; name its objects with ",
            Argument("mapping"),
            ", as in ",
            Argument("mapping", {"l1": "Muon[0]"}),
            " or ",
            Argument("mapping", {"bjet": "Jet[Jet_btag > 0.8]"}),
        ) from None
    inputs = tuple(map(column, names))
    lacks_unit = in_gev(entry.unit) not in ("", "rad") and any(
        part.unit is None and is_momentum(name) for name, part in zip(names, inputs, strict=True)
    )
    return Observed(
        entry.name,
        None if lacks_unit else entry.unit,
        inputs=inputs,
        names=names,
        observable=entry,
        jets=source.jets,
        catalogued=True,
        clusterings=frozenset(clusterings(entry, names, source.jets)),
    )


def formula_column(formula: Any, column: Callable[[str], Column]) -> Observed:
    """Anything with `name`, `unit`, `inputs` and a call, with its inputs resolved by `column`."""
    names = tuple(formula.inputs)
    with context("the observable", formula.name):
        inputs = tuple(map(column, names))
    return Observed(formula.name, formula.unit, inputs=inputs, names=names, observable=formula)
