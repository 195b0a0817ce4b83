"""What a file's event weight is measured in, as far as that is known without reading events."""

import math
import re

import numpy as np

from dcsr.tables.units import Unit, factor, is_convertible, is_usual
from observables.columns import Column, evaluate, observed_steps, stored_inputs
from observables.lists import Lists
from observables.operations import Number
from observables.resolver import Resolver

# The weights that formats define as the generator's own, whose scale is arbitrary.
GENERATOR_WEIGHT = re.compile(
    r"(?:gen|mc)_?weight|Event\.Weight|Generator_weight|.*mcEventWeights?|LHEWeight_originalXWGTUP",
    re.IGNORECASE,
)
CORRECTION = re.compile(r"scale_?factor|prefir|btag|pileup|^pu_?w", re.IGNORECASE)


def weight_unit(resolver: Resolver) -> Unit:
    """The unit of the event weight, if that is a cross section.

    A weight that is not normalised is a pure number, `""`. None means that the weight states no
    unit, and is in fb by convention: it is the column `weight`, or the user's own expression.
    """
    weight = resolver.weight
    if weight is None:
        return ""
    # An LHE weight is in pb, but it is their mean and not their sum that is the cross section.
    if is_copy(weight, resolver.source.generator_weight):
        return ""
    parts = factors(weight)
    if unit := cross_section_unit(weight, parts):
        return "" if is_converted_by_hand(parts, unit) else unit
    is_chosen = resolver.options.weight is not None or "weight" in resolver.definitions
    if not is_chosen:
        return None if weight.name == "weight" and weight.unit is None else ""
    return "" if is_only_corrected(resolver, parts) else None


def unit_in_table(resolver: Resolver, column: Column, unit: Unit) -> Unit:
    """The unit to state for a table's column `weight`, which without one would pass for fb."""
    if unit is not None and not is_cross_section(unit):
        return unit
    if is_copy(column, resolver.source.generator_weight):
        return ""
    weight = resolver.weight
    if weight is not None and (column is weight or resolver.options.weight is None):
        return weight_unit(resolver)
    # The name may also stand for another stored weight, such as genWeight.
    return unit if "weight" in resolver.stored else unit or ""


def is_cross_section(unit: Unit) -> bool:
    return unit is not None and unit != "" and not is_usual(unit) and is_convertible(unit, "fb")


def cross_section_unit(weight: Column, parts: list[Column]) -> Unit:
    """In `831.8 pb * genWeight / genEventSumw`, the factors without a unit are pure numbers."""
    units = [it.unit for it in parts if it.unit] if weight.unit is None else [weight.unit]
    return units[0] if len(set(units)) == 1 and is_cross_section(units[0]) else None


def factors(column: Column) -> list[Column]:
    """The stored columns and the constants in an expression, apart from those in conditions."""
    found: dict[Column, None] = {}
    pending = [column]
    while pending:
        part = pending.pop()
        if part.kind != "condition" and part not in found:
            found[part] = None
            pending.extend(part.inputs)
    return [part for part in found if not part.inputs]


def is_converted_by_hand(parts: list[Column], unit: str) -> bool:
    """`1000*w` keeps the unit pb of `w`, and so would be converted to fb a second time."""
    numbers = [it.value for it in parts if isinstance(it, Number) and not it.is_meant]
    scale = factor(unit, "fb")
    return scale != 1 and any(math.isclose(number, scale) for number in numbers)


def is_only_corrected(resolver: Resolver, parts: list[Column]) -> bool:
    """Whether an expression holds a weight that is not normalised, and nothing to normalise it."""
    if any(part.compute is not None for part in parts):
        return False
    raw = [
        part
        for part in parts
        if GENERATOR_WEIGHT.fullmatch(part.name)
        or part.name == resolver.source.generator_weight
        or (part.name == "weight" and part.unit == "")
    ]
    return bool(raw) and all(part in raw or CORRECTION.search(part.name) for part in parts)


def constant_multiple(weight: Column, name: str | None) -> float | None:
    """The number c if the weight is c times the stored column `name`, and nothing else."""
    stored = stored_inputs([weight])
    if [part.name for part in stored] != [name] or stored[0].kind == "text":
        return None
    if observed_steps([weight]) or weight.jagged:
        return None
    probe = np.array([1.0, -2.0, 1e-9, 1e9])
    given = Lists(np.ones(len(probe), int), probe) if stored[0].jagged else probe
    values = np.asarray(evaluate([weight], {name: given}, len(probe))[0], float)
    return float(values[0]) if np.allclose(values, values[0] * probe, atol=0) else None


def is_copy(weight: Column | None, name: str | None) -> bool:
    """Whether the weight is the stored column `name` under any name, or both are absent."""
    return name is None if weight is None else constant_multiple(weight, name) == 1
