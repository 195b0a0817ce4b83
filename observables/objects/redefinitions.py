"""Definitions of an object's components, which reach that object under all of its names.

An object passes through three stages. `before` reads it from the file, or takes it from a list that
has already been changed. `change` applies the object's own definitions, and lets the other
components follow (see `shifts`). `final` adds the changes that were made to the same physical
object under other names (see `copies`).
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import listing, standard_object
from observables.base.spellings import DEPENDENT, KINEMATIC, REDEFINED
from observables.expressions.columns import Column, converted, derived, stored_inputs
from observables.expressions.operations import Number, in_common_unit
from observables.expressions.refusals import failing_where, refused
from observables.objects.changes import names_behind, place_of
from observables.objects.components import AGREEMENT, Components, checked, completed
from observables.objects.copies import carried_over, same_where_copies
from observables.objects.keys import Key, ObjectKeys
from observables.objects.mapping import Objects
from observables.objects.shifts import TRANSVERSE, Shift, dependent
from observables.physics.coordinates import PLAIN_UNITS


class Change(NamedTuple):
    before: Components
    after: Components


class Names(Protocol):
    """The part of the resolver that is needed here, to turn names and text into columns."""

    stored: dict[str, Column]
    definitions: dict[str, str]
    defining: list[str]

    def expression(self, text: str) -> Column: ...
    def unmapped(self, name: str) -> Column: ...
    def as_named(self, name: str) -> Column: ...
    def from_particles(self, name: str, owner: str, component: str) -> Column | None: ...


class RedefinedObjects(Objects):
    """The objects of a file, after the definitions in `changes`."""

    def __init__(self, names: Names, keys: ObjectKeys, changes: list[str]) -> None:
        unchanged = keys.objects
        super().__init__(
            unchanged.names, unchanged.mapping, self.unchanged_column, names.expression
        )
        self.resolver, self.keys = names, keys
        self.changes = {name: place for name in changes if (place := keys.of_definition(name))}
        chosen = dict.fromkeys(key for key, _ in self.changes.values())
        # Each object comes after those that it is taken from.
        self.changed = sorted(chosen, key=lambda key: sum(keys.feeds(it, key) for it in chosen))
        # The objects whose definitions are being read, as those definitions see them.
        self.changing: dict[Key, Components] = {}
        # The objects whose momenta are being read, and those whose other columns are.
        self.building: list[Key] = []
        self.tagging: list[Key] = []
        self.applied: dict[Key, Change] = {}
        self.finished: dict[Key, Components] = {}
        # Definitions that only share a component's name, as `jet_pt=Jet_pt[0]` does.
        self.unrelated: set[str] = set()

    @property
    def is_settled(self) -> bool:
        """Whether names have their final meaning.

        While a definition or a mapping is being read, its names mean an earlier stage of an object,
        so the columns found for them must not be cached.
        """
        return not (self.changing or self.building or self.tagging)

    @property
    def built_columns(self) -> list[str]:
        """The columns through which the catalogue gets the objects built from particles."""
        return [
            f"{REDEFINED}{key.name}_{part}"
            for key in filter(self.keys.is_built, self.changed)
            for part in key.axes
        ]

    def find(self, name: str) -> Components | None:
        key = self.keys.of_object(name)
        if key is None or self.keys.is_built(key) or key in self.building:
            return None
        if key.is_stored or key.name != name:
            return super().find(name)
        return self.change(key).after

    def of_columns(self, owner: str) -> Components | None:
        key = Key(owner, True)
        return None if self.keys.is_built(key) else self.change(key).after

    def unchanged_column(self, name: str) -> Column:
        """The column from which a component is read, before any definition changes it."""
        if name in self.changes:
            return self.resolver.stored[name]
        if self.building and self.building[-1] in self.changed and not place_of(name):
            # A defined tag or charge may use the new momentum, so `change` reads it again later.
            return self.keys.objects.column(name)
        return self.resolver.unmapped(name)

    def as_chosen(self, name: str) -> Components | None:
        key = self.keys.of_object(name)
        if key is None or key.is_stored or key in self.building:
            return self.find(name)
        return self.before(key)

    def before(self, key: Key) -> Components:
        """An object before its own definitions, but after those of the list that it is from."""
        self.building.append(key)
        try:
            parts = self.read_columns(key.name) if key.is_stored else self.build(key.name)
        finally:
            self.building.pop()
        if parts is not None:
            return parts
        built = {
            it: self.resolver.from_particles(f"{key.name}_{it}", key.name, it) for it in key.axes
        }
        return completed(key.name, {part: column for part, column in built.items() if column})

    def change(self, key: Key) -> Change:
        """An object before and after its own definitions."""
        if self.changing and key == next(reversed(self.changing)):
            return Change(self.changing[key], self.changing[key])
        is_downstream = any(self.keys.feeds(other, key) for other in self.changing)
        if key in self.changing or (is_downstream and key in self.changed):
            chosen = {key, *self.changing}
            names = [name for name, (own, _) in self.changes.items() if own in chosen]
            raise ParameterError(
                f"the definitions of {listing(names)} use each other's objects; "
                "to exchange or choose objects, use ",
                Argument("mapping"),
            )
        if key not in self.applied:
            before = self.before(key)
            after = self.redefined(key, before) if key in self.changed else before
            self.applied[key] = Change(before, after)
            if key in self.changed and key.is_stored:
                self.tagging.append(key)
                read = self.read_columns(key.name) or {}
                self.tagging.pop()
                after |= {part: it for part, it in read.items() if part not in KINEMATIC}
        return self.applied[key]

    @contextmanager
    def seeing(self, key: Key, parts: Components) -> Iterator[None]:
        """Within this block, the names of an object mean the given components.

        Objects that are derived from it meanwhile are discarded afterwards, since they are not
        final.
        """
        kept = self.found, self.applied
        self.found, self.changing[key] = {}, parts
        self.applied = {
            other: change
            for other, change in self.applied.items()
            if not self.keys.feeds(key, other)
        }
        try:
            yield
        finally:
            del self.changing[key]
            self.found, self.applied = kept

    def redefined(self, key: Key, before: Components) -> Components:
        """Read an object's definitions, and return its components after them."""
        own = {name: part for name, (other, part) in self.changes.items() if other == key}
        label = key.name if key.name and not key.name.isdigit() else standard_object(key.name)
        stored = {part: self.column(name) for name, part in own.items() if part in DEPENDENT}
        with self.seeing(key, before):
            given = {it: self.resolver.as_named(it) for it in own if own[it] not in ("e", "m")}
        # A defined energy or mass sees the new momentum, as in `l1_e=hypot(l1_pt, l1_pz)`.
        moved = self.shifted(label, before | stored, own, given)
        with self.seeing(key, moved | {part: before[part] for part in "em" if part in before}):
            given |= {name: self.resolver.as_named(name) for name in own if name not in given}
        return self.shifted(label, before | stored, own, given)

    def shifted(
        self, label: str, before: Components, own: Mapping[str, str], given: Components
    ) -> Components:
        """The components of an object after the definitions in `given`.

        `given` holds the column of each defined name, `own` says which component each name is, and
        `label` names the object in errors.
        """
        # With nothing left to hold fixed, the new lists may even have another length.
        is_whole = is_all_stored(before, set(own.values()))
        defined: Components = {}
        checks = []
        for name, column in given.items():
            part = own[name]
            is_list = before["pt"].jagged
            from_lists = any(it.jagged for it in stored_inputs([column]))
            if not is_whole and column.jagged != is_list and from_lists:
                self.unrelated.add(name)
                continue
            try:
                column = like_component(column, before[part], before["pt"], part, is_whole)
            except ValueError as error:
                reason = f"the definition of {name} does not fit {label}: {error}"
                self.unrelated.add(name)
                return before | {
                    it: refused(before[it], reason) for it in KINEMATIC if it in before
                }
            if defined.setdefault(part, column) is not column:
                checks.append(same_values(defined[part], column))
        if not defined:
            return {part: column for part, column in before.items() if part not in DEPENDENT}
        if is_whole:
            others = {part: column for part, column in before.items() if part not in KINEMATIC}
            return checked(others | completed(label, defined), checks)
        return checked(Shift(label, before, defined).components(), checks)

    def final(self, key: Key) -> Components:
        """An object with its own changes, and with those made to it under other names."""
        if self.is_settled and key in self.finished:
            return self.finished[key]
        keys, busy = self.keys, [*self.changing, *self.building, *self.tagging]
        parts = self.change(key).after
        others = [
            other
            for other in self.changed
            if keys.may_share(key, other)
            and not keys.feeds(other, key)
            and not any(it in (key, other) or keys.may_share(it, other) for it in busy)
        ]
        for other in others:
            # Where both have changed one object, they have to agree, which is checked below.
            if key not in self.changed or keys.feeds(key, other):
                parts = carried_over(parts, *self.change(other))
        parts = checked(parts, list(self.agreements([key, *others])))
        if self.is_settled:
            self.finished[key] = parts
        return parts

    def agreements(self, chosen: list[Key]) -> Iterator[Column]:
        """The checks that changes under different names agree for the same physical object."""
        keys = self.keys
        for first, second in combinations([key for key in chosen if key in self.changed], 2):
            is_nested = keys.feeds(first, second) or keys.feeds(second, first)
            if keys.may_share(first, second) and not is_nested:
                names = [name for name, (key, _) in self.changes.items() if key in (first, second)]
                message = (
                    f"{first.name} and {second.name} are the same object in some events, and the "
                    f"definitions of {listing(names)} differ for it; change it under one name"
                )
                yield same_where_copies(message, self.change(first), self.change(second))

    def component(self, name: str) -> Column | None:
        """What a name means if it is a component of a changed object; otherwise None."""
        keys, stored = self.keys, self.resolver.stored.get(name)
        if name.startswith(REDEFINED):
            owner, _, part = name.removeprefix(REDEFINED).partition("_")
            return self.change(Key(owner, False)).after[part]
        place = keys.of_name(name)
        source = Key((place_of(name) or ("", ""))[0], True)
        is_read = stored is not None and source.name in self.groups and source not in self.building
        is_source = place and source in self.changing and keys.feeds(source, place[0])
        if place and is_read and (is_source or place[0] in self.building):
            # Within its own mapping or definition, a stored name means the stored object.
            place = source, place[1]
        elif place and place[0] in self.building:
            return stored if name in self.changes else None
        if place is None or not self.is_affected(place[0]):
            return None
        key, part = place
        if key in self.changing and name in self.changes and not self.is_circular(name):
            return None
        parts = self.final(key)
        if name in self.unrelated:
            return None
        is_own = stored is not None and (key == source or not self.is_mapped(source.name))
        if stored is None or not is_own:
            return parts.get(part)
        earlier = keys.parts(key)
        if earlier is None or stored.jagged != earlier["pt"].jagged or stored.kind == "text":
            return None
        if part in DEPENDENT:
            return dependent(name, part, stored, earlier, parts)
        is_own_definition = key in self.changing and (name in self.changes or part in ("e", "m"))
        if key.is_stored and (is_own_definition or not parts[part].inputs):
            return stored
        return parts[part] if name in self.changes else converted(parts[part], stored.unit)

    def is_affected(self, key: Key) -> bool:
        """Whether an object is changed, or may be taken from or be a copy of a changed one."""
        keys = self.keys
        return key in self.changed or any(
            keys.may_share(key, it) or keys.feeds(it, key) for it in self.changed
        )

    def is_circular(self, name: str) -> bool:
        """Whether a definition depends on one that is being read.

        Definitions that use each other, as those of a rotation do, all see the earlier values.
        """
        defining = self.resolver.defining
        return name in defining or not names_behind(name, self.resolver.definitions).isdisjoint(
            defining
        )


def is_all_stored(parts: Components, chosen: set[str]) -> bool:
    """Whether the `chosen` components are exactly the stored ones, with none of them redundant."""
    stored = stored_inputs(column for part, column in parts.items() if part in KINEMATIC)
    is_repeated = len(chosen & TRANSVERSE) != 2 or {"pz", "eta"} <= chosen or {"e", "m"} <= chosen
    return not is_repeated and set(stored) == {parts[part] for part in chosen}


def like_component(column: Column, old: Column, pt: Column, part: str, is_whole: bool) -> Column:
    """A definition with a unit that fits its component, and with a value for each object."""
    name = column.name
    if isinstance(number := column.inputs[0] if len(column.inputs) == 1 else column, Number):
        unit = PLAIN_UNITS[part] if part in PLAIN_UNITS else in_common_unit(pt, number)[0]
        column = Column(name, unit, inputs=(number,), compute=lambda value: value)
    elif part in PLAIN_UNITS:
        converted(column, PLAIN_UNITS[part])
    elif not is_whole:
        converted(column, pt.unit)
    if column.kind == "text" or (column.jagged and not pt.jagged):
        raise ValueError("it must be one number for each object")
    is_constant = not stored_inputs([column])
    if not is_constant and (is_whole or column.jagged == pt.jagged):
        return column
    return derived(name, column.unit, lambda it, pt: np.where(np.isnan(pt), pt, it), column, pt)


def same_values(first: Column, second: Column) -> Column:
    """A step that fails where two names of one component are defined differently."""

    def differ(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        return abs(ours - theirs) > AGREEMENT * abs(ours)

    message = f"{first.name} and {second.name} are one component, and their definitions differ"
    return failing_where(differ, message, first.name, first, converted(second, first.unit))
