"""Which names mean the same object, and which objects are taken from which.

An object has one key whatever it is called, so `pt1`, `l1_px` and `pt_l1` all lead to the same one.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from observables.base.names import CARTESIAN, standard_object
from observables.base.spellings import DEPENDENT, KINEMATIC
from observables.expressions.columns import Column, steps, stored_inputs
from observables.objects.changes import object_columns, place_of
from observables.objects.components import Components
from observables.objects.mapping import COLLECTIONS, FLAVOURS, NUMBERED, Objects
from observables.objects.shifts import TRANSVERSE

# The standard objects that may be copies of each other, as `j1` and `b1` may be.
FAMILIES = (r"b?jet|[jb]\d+", r"lepton|electron|muon|l\d+", r"photon|a\d+", r"tau\d*")


class Key(NamedTuple):
    """What identifies an object, under whichever name it is asked for.

    If it `is_stored`, then `name` is the prefix of its columns. Otherwise `name` is a standard or
    mapped name, such as `l1`.
    """

    name: str
    is_stored: bool

    @property
    def axes(self) -> tuple[str, ...]:
        """The Cartesian components of an object that is built from particles."""
        return CARTESIAN[:2] if self.name == "met" else CARTESIAN


class ObjectKeys:
    """Finds the key behind a name. `objects` are those of the file before any change."""

    def __init__(self, objects: Objects, stored: Mapping[str, Column]) -> None:
        self.objects, self.stored = objects, stored
        self.known: dict[str, Key | None] = {}

    def parts(self, key: Key) -> Components | None:
        """An object's unchanged components, or None if it is built from particles."""
        return self.objects.of_columns(key.name) if key.is_stored else self.objects.find(key.name)

    def is_built(self, key: Key) -> bool:
        """Whether the object is built from the event's particles."""
        return self.parts(key) is None

    def of_object(self, name: str) -> Key | None:
        """The key of an object's name, or None if the file has no such object."""
        if name not in self.known:
            self.known[name] = self.found(name)
        return self.known[name]

    def found(self, name: str) -> Key | None:
        parts = self.objects.find(name)
        if parts is None:
            is_single = name == "met" or re.fullmatch(r"[lajb][1-9]", name)
            is_built = is_single and "pdgid" in (self.objects.find("particle") or ())
            return Key(name, False) if is_built else None
        for owner, own in self.objects.read.items():
            if own is not None and own["pt"] is parts["pt"]:
                return Key(owner, True)
        # `l1` is another name for a mapped `lepton` that is a single object.
        rank = NUMBERED.fullmatch(name)
        whole = self.objects.find(COLLECTIONS[rank[1]]) if rank else None
        is_whole = whole is not None and whole["pt"] is parts["pt"]
        return Key(COLLECTIONS[rank[1]] if rank and is_whole else name, False)

    def of_name(self, name: str) -> tuple[Key, str] | None:
        """The object and component that a name means."""
        place = (name, "pt") if name in self.objects.groups else place_of(name)
        if place is None:
            return None
        owner, part = place
        is_stored, group = name in self.stored, self.objects.groups.get(owner)
        key: Key | None
        if not is_stored and part in DEPENDENT:
            return None
        if group is not None and not self.objects.is_mapped(owner):
            is_other = not is_stored and name not in object_columns([name], self.stored)
            key = None if is_other or not self.objects.of_columns(owner) else Key(owner, True)
            key = key if is_stored or key is None or not owner else self.of_object(owner) or key
        elif (key := self.of_object(owner) if owner else None) is None and owner and is_stored:
            key = self.of_object(standard_object(owner))
            key = key if key and key.is_stored else None
        if key is None:
            return None
        parts = self.parts(key) or (TRANSVERSE if key.name == "met" else KINEMATIC)
        return (key, part) if part in parts or (part in DEPENDENT and "pz" in parts) else None

    def of_definition(self, name: str) -> tuple[Key, str] | None:
        """The object and component that a definition of this name changes.

        That is what `of_name` gives, except where a mapping selects from a stored list of the same
        name. The list then changes first, and the mapping selects from the changed list.
        """
        found, place = self.of_name(name), place_of(name)
        if found and place and name in self.stored and place[0] in self.objects.groups:
            source = Key(place[0], True)
            return (source, found[1]) if self.feeds(source, found[0]) else found
        return found

    def feeds(self, source: Key, key: Key) -> bool:
        """Whether the object `key` is selected or built from the object `source`."""
        ours, theirs = self.parts(key), self.parts(source)
        if ours is None or theirs is None:
            return ours is None and theirs is not None and source == self.of_object("particle")
        return source != key and not key.is_stored and theirs["pt"] in steps([ours["pt"]])

    def may_share(self, first: Key, second: Key) -> bool:
        """Whether two objects or lists may hold the same physical object, as `j1` and `b1` may."""
        ours, theirs = self.parts(first), self.parts(second)
        if first == second or ours is None or theirs is None:
            return False
        names = [standard_object(key.name) for key in (first, second)]
        ranks = [NUMBERED.fullmatch(name) for name in names]
        if (ranks[0] and ranks[1] and ranks[0][1] == ranks[1][1]) or set(names) == set(FLAVOURS):
            return False
        lists = [{it for it in stored_inputs([own["pt"]]) if it.jagged} for own in (ours, theirs)]
        is_family = any(all(re.fullmatch(family, it) for it in names) for family in FAMILIES)
        return is_family or not lists[0].isdisjoint(lists[1])
