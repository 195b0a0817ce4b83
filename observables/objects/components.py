"""An object as the columns of its components, completed from those that are stored."""

from collections.abc import Callable, Mapping
from typing import Any

from dcsr.tables.units import Unit
from observables.base.names import CARTESIAN
from observables.base.spellings import KINEMATIC
from observables.expressions.columns import Column, converted, derived
from observables.expressions.refusals import refused, unit_mismatch
from observables.physics.coordinates import PLAIN_UNITS, completion

# The column of each component, such as "pt" or "charge".
Components = dict[str, Column]
# Definitions agree if they differ by less than this, which allows for values of four digits.
AGREEMENT = 1e-3


def completed(name: str, given: Components) -> Components:
    """The `given` columns of an object, with all components that follow from them."""
    parts = dict(given)
    unit = parts["pt" if "pt" in parts else "px"].unit
    for component, rule in completion(frozenset(given)).items():
        sources = [(source, parts[source]) for source in rule.sources]
        parts[component] = following(name, component, unit, rule.function, *sources)
    return {part: column for part, column in parts.items() if part not in ("cos", "sin")}


def following(
    name: str,
    component: str,
    unit: Unit,
    function: Callable[..., Any],
    *sources: tuple[str, Column],
) -> Column:
    """A column for one component as a function of others.

    Each source is a component's name and its column. The function receives momenta in `unit` and
    angles in radians.
    """
    momenta = [column for part, column in sources if part not in PLAIN_UNITS]
    inputs = [converted(column, PLAIN_UNITS.get(part, unit)) for part, column in sources]
    is_known = all(column.unit is not None for column in momenta)
    result = PLAIN_UNITS.get(component, unit) if is_known else None
    column = derived(f"{name}_{component}", result, function, *inputs)
    mismatch = unit_mismatch(momenta)
    return refused(column, mismatch) if mismatch else column


def cartesian(parts: Components) -> list[tuple[str, Column]]:
    """The names and columns of px, py, pz and E, or of px and py for a transverse vector."""
    return [(part, parts[part]) for part in CARTESIAN[: 4 if "pz" in parts else 2]]


def checked(parts: Mapping[str, Column], checks: list[Column]) -> Components:
    """The same components, which can be computed only if the checks pass."""
    return {
        part: Column(it.name, it.unit, it.kind, it.jagged, (it, *checks), lambda own, *_: own)
        if checks and part in KINEMATIC
        else it
        for part, it in parts.items()
    }
