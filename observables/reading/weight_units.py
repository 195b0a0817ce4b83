"""What a file's event weight is measured in, as far as that is known without reading events."""

import math
from typing import Any

import numpy as np

from dcsr.tables.lists import Lists, as_lists
from dcsr.tables.roles import is_correction, is_generator_weight
from dcsr.tables.units import Unit, factor, is_convertible, is_usual
from observables.expressions.columns import (
    Column,
    observed_steps,
    steps,
    stored_inputs,
    value_sources,
)
from observables.expressions.evaluation import evaluate
from observables.expressions.operations import Number
from observables.reading.resolver import Resolver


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
    parts = value_sources(weight)
    if unit := cross_section_unit(weight, parts):
        return "fb" if is_converted_by_hand(weight, unit) else unit
    is_chosen = resolver.options.weight is not None or "weight" in resolver.definitions
    if not is_chosen:
        return None if weight.name == "weight" and weight.unit is None else ""
    return "" if alters_stated_weight(resolver) or is_only_corrected(parts) else None


def states_cross_section(resolver: Resolver) -> bool:
    """Whether a file says how the weights make a cross section, and no typed factor rescales them.

    In `139000*w`, the factor may be a luminosity in pb⁻¹, and then the product is a yield already.
    """
    weight, name = resolver.weight, resolver.source.generator_weight
    if weight is None:
        return False
    if name and is_copy(weight, name):
        return True
    unit = weight_unit(resolver)
    is_rescaled = any(isinstance(part, Number) for part in value_sources(weight))
    return unit == "fb" or (is_cross_section(unit) and not is_rescaled)


def alters_stated_weight(resolver: Resolver) -> bool:
    """Whether the weight is made from one that its file normalises, as `1.2*weight` is in LHE.

    The factor could be a correction or a normalisation by hand, and only the user knows which.
    """
    weight, name = resolver.weight, resolver.source.generator_weight
    if weight is None or name is None:
        return False
    used = {part.name for part in value_sources(weight)}
    ids = resolver.source.weight_ids if any(it.startswith("weight_") for it in used) else []
    return not used.isdisjoint([name, "weight_variations", *ids])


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


def is_converted_by_hand(weight: Column, unit: str) -> bool:
    """Whether a typed factor takes the weight to fb, as in `1000*w` for a column in pb.

    The product keeps the unit of `w`, and must not be converted a second time.
    """
    scale = factor(unit, "fb")
    numbers = [it for it in value_sources(weight) if isinstance(it, Number) and not it.is_meant]
    return scale != 1 and any(
        math.isclose(number.value, scale**power) and is_proportional(weight, number, power)
        for number in numbers
        for power in (1, -1)
    )


def is_proportional(weight: Column, number: Number, power: int) -> bool:
    """Whether the weight is a multiple of this power of a number that it contains."""
    conditions = [it for it in steps([weight]) if it.kind == "condition"]
    ones: dict[Any, Any] = {
        part: Lists(np.array([100]), np.ones(100)) if part.jagged else np.ones(1)
        for part in (*stored_inputs([weight]), *observed_steps([weight]), *conditions)
    }
    once, twice = (evaluate([weight], ones | {number: np.array(it)}, 1)[0] for it in (1.0, 2.0))
    return bool(np.allclose(np.asarray(twice), 2.0**power * np.asarray(once), atol=0))


def is_only_corrected(parts: list[Column]) -> bool:
    """Whether an expression holds a weight that is not normalised, and nothing to normalise it."""
    if any(part.compute is not None for part in parts):
        return False
    raw = [
        part
        for part in parts
        if is_generator_weight(part.name) or (part.name == "weight" and part.unit == "")
    ]
    return bool(raw) and all(part in raw or is_correction(part.name) for part in parts)


def constant_multiple(weight: Column, name: str | None) -> float | None:
    """The number c if the weight is c times the stored column `name`, and nothing else."""
    stored = stored_inputs([weight])
    if [part.name for part in stored] != [name] or stored[0].kind == "text":
        return None
    if observed_steps([weight]) or weight.jagged:
        return None
    probe = np.array([1.0, -2.0, 1e-9, 1e9])
    given = as_lists(probe) if stored[0].jagged else probe
    values = np.asarray(evaluate([weight], {name: given}, len(probe))[0], float)
    return float(values[0]) if np.allclose(values, values[0] * probe, atol=0) else None


def is_copy(weight: Column | None, name: str | None) -> bool:
    """Whether the weight is the stored column `name` under any name, or both are absent."""
    return name is None if weight is None else constant_multiple(weight, name) == 1
