"""The units of a file's columns: stated by it, fixed by its layout, or declared by the user."""

import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from dcsr.tables.roles import is_identifier, looks_like_weight
from dcsr.tables.units import ENERGY, is_same
from observables.columns import Column
from observables.formats.layouts import layout_units
from observables.names import (
    MOMENTA,
    SEPARATION,
    group_components,
    is_azimuth,
    split_component,
    standard_column,
    standard_object,
)
from observables.options import Options

COUNTER = re.compile(r"[nN]_?[A-Za-z]\w*|\w+_(?:n|num|size)")


def with_units(
    stored: Mapping[str, Column], options: Options
) -> tuple[dict[str, Column], dict[str, list[str]]]:
    """The stored columns with their units, and the columns that each declaration matched."""
    units = layout_units(stored)
    aliases = other_names(list(stored), options)
    matched: dict[str, list[str]] = {}
    # A column's own name outranks any pattern, in whichever order they were given.
    exact = {alias for names in aliases.values() for alias in names}
    for pattern, unit in sorted(options.units.items(), key=lambda it: it[0] in exact):
        matched[pattern] = []
        for name, column in stored.items():
            names = aliases.get(name, [name])
            if column.kind == "text" or not any(matches(alias, pattern) for alias in names):
                continue
            if pattern not in names and (is_identifier(name) or looks_like_weight(name)):
                continue
            matched[pattern].append(name)
            # `l?_*=GeV` means the momenta, not the angles, charges and counts beside them.
            counts = column.kind == "condition" or COUNTER.fullmatch(name)
            own = "" if counts and column.kind != "real" else natural(names[-1])
            if pattern not in names and ENERGY.search(unit) and own is not None:
                units.setdefault(name, own)
            elif column.unit is not None and not is_same(column.unit, unit):
                raise ValueError(
                    f"the file says that {name!r} is in {column.unit or 'no unit'}, "
                    f"but --unit {pattern} says {unit or 'no unit'}"
                )
            else:
                units[name] = unit
    units |= {name: column.unit for name, column in stored.items() if column.unit is not None}
    for group in group_components(stored).values():
        if group.get("pt", group.get("px")) in units:
            for name in group.values():
                if stored[name].kind != "text" and (own := natural(name)) is not None:
                    units.setdefault(name, own)
    return {name: replace(column, unit=units.get(name)) for name, column in stored.items()}, matched


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def natural(name: str) -> str | None:
    """The unit of an object's component that is no momentum, or of a distance between two."""
    if parts := split_component(name):
        return None if parts[1] in MOMENTA else "rad" if parts[1] == "phi" else ""
    return "rad" if is_azimuth(name) else "" if SEPARATION.fullmatch(name) else None


def other_names(names: list[str], options: Options) -> dict[str, list[str]]:
    """Each column's own name and those it also goes by, such as `l1_px` for `px1`."""
    aliases = {name: [name] for name in names}
    for owner, group in group_components(names).items():
        labels = [standard_object(owner)]
        labels += [new for new, old in options.mapping.items() if old.split("[")[0] == owner]
        for part, name in group.items():
            aliases[name] += filter(None, (standard_column(label, part) for label in labels))
    for new, old in options.mapping.items():
        aliases.get(old.split("[")[0], []).append(new)
    return aliases
