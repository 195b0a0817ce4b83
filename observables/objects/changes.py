"""Which definitions may change an object, judged from their names and text alone."""

from collections.abc import Container, Iterable, Mapping

from dcsr.tables.syntax import names_in
from observables.base.names import COMPONENTS, group_components, standard_object
from observables.base.spellings import component_of
from observables.expressions.columns import Column

BARE_MASSES = {spelling for spelling, part in COMPONENTS.items() if part in ("e", "m")}


def place_of(name: str) -> tuple[str, str] | None:
    """The object and component that a name may stand for. A bare `met` is the pT of `met`."""
    if standard_object(name) == "met" or (name.lower().endswith("met") and not component_of(name)):
        return name, "pt"
    return component_of(name)


def names_behind(name: str, definitions: Mapping[str, str]) -> set[str]:
    """The names that a definition uses, directly or through other definitions."""
    found: set[str] = set()
    pending = [name]
    while pending:
        text = definitions[pending.pop()]
        used = {text, *names_in(text)}
        pending += (used - found) & definitions.keys()
        found |= used
    return found


def possible_changes(
    defined: Mapping[str, str], renamed: Mapping[str, str], stored: Container[str]
) -> list[str]:
    """The definitions and renamings that may change a component of an existing object.

    Those that together describe a whole new object, without using an older one of that name, are
    left out.
    """
    definitions = {**defined, **renamed}
    places = {name: place for name in definitions if (place := place_of(name))}
    for owner, group in group_components(places).items():
        names = set(group.values())
        is_whole = not group.keys().isdisjoint({"pz", "eta"}) or names <= renamed.keys()
        used = (place_of(it) for name in names for it in names_behind(name, definitions))
        uses_itself = any(it and standard_object(it[0]) == standard_object(owner) for it in used)
        if is_whole and not uses_itself and not any(name in stored for name in names):
            places = {name: place for name, place in places.items() if place[0] != owner}
    # A definition of a renamed column changes what the renaming gave.
    return [
        it
        for it in definitions
        if it in places or (it in defined and it in renamed and place_of(it))
    ]


def object_columns(definitions: Iterable[str], stored: Mapping[str, Column]) -> list[str]:
    """The names that objects are read from.

    Beside a bare `pt` and `E`, a newly defined `M` is some other mass than that object's own.
    """
    has_mass = any(name.lower() in BARE_MASSES for name in stored)
    return [*(it for it in definitions if not (has_mass and it.lower() in BARE_MASSES)), *stored]
