"""The units of a file's columns: stated by it, fixed by its layout, or declared by the user."""

from dataclasses import replace

from dcsr.tables.patterns import Described, contradicts, covers, declared_unit
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import MOMENTA, group_components, standard_column, standard_object
from observables.base.options import Options
from observables.expressions.columns import Column, schema_of
from observables.formats.layouts import layout_units
from observables.formats.source import Source

KINDS = {"real": "f", "integer": "i", "condition": "b"}


def with_units(source: Source, options: Options) -> tuple[dict[str, Column], dict[str, list[str]]]:
    """The stored columns with their units, and the columns that each declaration matched."""
    stored = source.columns
    schema = schema_of(stored.values(), source.roles)
    counters = set(filter(schema.is_counter, stored))
    numbers = [name for name, column in stored.items() if column.kind != "text"]
    measured = [name for name in numbers if name not in counters]
    layout = layout_units(stored)
    units = {name: unit for name, unit in layout.items() if name not in counters}
    aliases = other_names(measured, options) if options.units else {}
    matched: dict[str, list[str]] = {pattern: [] for pattern in options.units}
    for name in numbers if options.units else ():
        stated, kind = stored[name].unit, KINDS[stored[name].kind]
        column = Described(name, stated, kind, name in counters, aliases.get(name, [name])[1:])
        for pattern, unit in options.units.items():
            if covers(pattern, unit, column):
                matched[pattern].append(name)
        if (declared := declared_unit(column, options.units)) is None:
            continue
        if contradicts(declared, column):
            raise ParameterError(
                f"the file says that {name!r} is in {stated or 'no unit'}, but ",
                Argument("units"),
                f" gives {declared.pattern!r} {declared.unit or 'no unit'}",
            )
        units[name] = declared.unit
    units |= {name: column.unit for name, column in stored.items() if column.unit is not None}
    # Once an object's momentum has a unit, its other components have their usual ones.
    for group in group_components(measured).values():
        if group.get("pt", group.get("px")) in units:
            for part, name in group.items():
                if part not in MOMENTA:
                    units.setdefault(name, "rad" if part == "phi" else "")
    return {name: replace(column, unit=units.get(name)) for name, column in stored.items()}, matched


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
