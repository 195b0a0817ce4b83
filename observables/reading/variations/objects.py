"""Varied objects: finding the columns that hold them, and letting the rest of the event follow."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from dcsr.tables.lists import Lists, Values, as_lists
from dcsr.tables.wording import Argument
from observables.base.names import CARTESIAN, MOMENTA
from observables.base.spellings import DEPENDENT, KINEMATIC
from observables.expressions.columns import Column, converted, derived, key_of_step, substituted
from observables.expressions.refusals import refused, unit_mismatch
from observables.library.jet_choice import JetChoice
from observables.library.reconstruction import DEFAULT_JETS
from observables.objects.changes import place_of
from observables.objects.components import Components
from observables.objects.copies import carried_over, rows_among
from observables.objects.keys import Key, ObjectKeys
from observables.objects.mapping import COLLECTIONS
from observables.objects.shifts import Shift, dependent
from observables.physics.collection import Collection
from observables.physics.particles import sort_particles
from observables.reading.resolver import Resolver
from observables.reading.variations.stored import StoredColumns

# What a variation makes of an object. It is given the object's key and its components.
Move = Callable[[Key, Components], Components]
# The letters of the numbered objects that each list stands for.
_LETTERS = {name: [letter] for letter, name in COLLECTIONS.items()} | {"jet": ["j", "b"]}
_MISSING_MOMENTUM = re.compile(r"(?i)met$|miss")
# So many leptons, photons or b jets are varied where they have to be built from particles.
BUILT_RANKS = 4


def objects_named(resolver: Resolver, name: str) -> list[str]:
    """The objects and lists that a name stands for. A list includes its numbered objects."""
    objects = resolver.unchanged.objects
    keys = ObjectKeys(objects, resolver.stored)
    found = [name] if keys.of_object(name) else []
    if name not in _LETTERS or name in objects.mapping:
        return found
    others = ["bjet"] * (name == "jet")
    others += [f"{letter}{rank}" for letter in _LETTERS[name] for rank in range(1, 10)]
    found += [it for it in others if it in objects.mapping or objects.stored(it)]
    if found or name == "jet":
        return found
    return [it for it in others[:BUILT_RANKS] if keys.of_object(it)]


def built_objects(resolver: Resolver, targets: list[str]) -> list[str]:
    """The objects that a variation of `targets` changes, and that are built from particles."""
    keys = ObjectKeys(resolver.unchanged.objects, resolver.stored)
    names = [it for target in (*targets, "met") for it in objects_named(resolver, target)]
    return [it for it in names if (key := keys.of_object(it)) and keys.is_built(key)]


class VariedObjects:
    """The objects of a file under one member of a variation, as they change step by step."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver, self.objects = resolver, resolver.unchanged.objects
        self.keys = ObjectKeys(self.objects, resolver.stored)
        self.current: dict[Key, Components] = {}
        # The objects before and after each step that the missing momentum has to balance.
        self.steps: list[tuple[Components, Components]] = []
        self.missing = self.holders("met") if self.keys.of_object("met") else []
        self.particles = self.keys.of_object("particle")
        # The objects that were all scaled by one factor, which cannot change their order.
        self.even: set[Key] = set()
        self.has_moved_hadrons = False

    def nominal(self, key: Key) -> Components:
        if not key.is_stored:
            assert self.resolver.redefined is not None
            return self.resolver.redefined.change(key).before
        parts = self.objects.of_columns(key.name)
        assert parts is not None
        return parts

    def now(self, key: Key) -> Components:
        return self.current.get(key) or self.nominal(key)

    def holders(self, name: str) -> list[Key]:
        """The stored objects or lists that an object is taken from, or itself if it is built."""
        if (parts := self.objects.find(name)) is None:
            return [Key(name, False)]
        owners = {own["pt"]: owner for owner, own in self.objects.read.items() if own}
        found, pending = [], [parts["pt"]]
        for step in pending:
            if step in owners:
                found.append(Key(owners[step], True))
            elif step.kind != "condition":
                pending += [it for it in step.inputs if it not in pending]
        return found

    def place(self, name: str) -> tuple[Key, str] | None:
        """The stored object and the part of its momentum that a column holds."""
        owner, part = place_of(name) or ("", "")
        parts = self.objects.of_columns(owner) if part and owner in self.objects.groups else None
        if parts is None or name not in self.objects.names:
            return None
        column = self.objects.column(name)
        fits = column.jagged == parts["pt"].jagged and column.kind != "text"
        is_known = part in parts or (part in DEPENDENT and "pz" in parts)
        return (Key(owner, True), part) if fits and is_known else None

    def move(self, names: list[str], move: Move, *, keeps_met: bool, is_even: bool) -> None:
        """Change each of the named objects once, however many of the names include it."""
        chosen: dict[Key, list[str]] = {}
        for name in names:
            for key in self.holders(name):
                chosen.setdefault(key, []).append(name)
        moved = {key: move(key, self.now(key)) for key in chosen}
        done: set[Key] = set()
        for key, own in chosen.items():
            masks = [self.chosen_rows(key, name, moved[key]) for name in own]
            if None in masks:
                done |= {key} if is_even else set()
                self.apply(key, moved[key], keeps_met, done)
            else:
                mask = derived("chosen", "", _any, *filter(None, masks), kind="condition")
                self.apply(key, _where(mask, moved[key], self.now(key)), keeps_met, done)
        self.even |= done

    def chosen_rows(self, key: Key, name: str, moved: Components) -> Column | None:
        """Which of a list's objects a name means, or None if it means all of them."""
        named = self.objects.find(name)
        if named is None or named["pt"] is self.nominal(key)["pt"]:
            return None
        final = self.resolver.objects
        whole, part = final.of_columns(key.name), final.as_chosen(name)
        assert whole is not None
        assert part is not None
        rows = [rows_among(whole, part)]
        if part["pt"].jagged:
            # A selected list also takes in the objects that the change lifts above its threshold.
            columns = StoredColumns(self.resolver)
            self.store(columns, key, moved)
            rows += substituted(rows, columns.new)
        return derived("chosen", "", lambda *its: np.max(its, 0) >= 0, *rows, kind="condition")

    def hadrons(self) -> tuple[Key, Column] | None:
        """The list of the event's particles, and which of them go into jets."""
        key = self.particles and self.holders("particle")[0]
        if key is None or not {"pdgid", "e"} <= (parts := self.nominal(key)).keys():
            return None
        inputs = [converted(parts[it], "GeV") for it in CARTESIAN] + [parts["pdgid"]]
        inputs += [parts["status"]] if "status" in parts else []
        return key, Column("hadrons", "", "condition", True, tuple(inputs), _in_jets)

    def follow_in_hadrons(self) -> None:
        """Give the particles within each stored jet's radius the factor by which that jet changed.

        Jets of another radius, and jet shapes, are computed from those particles.
        """
        jets = self.holders("jet")[0] if self.objects.find("jet") else None
        if self.has_moved_hadrons or jets not in self.current or not (found := self.hadrons()):
            return
        (key, mask), before, after = found, self.nominal(jets), self.current[jets]
        if "e" not in before:
            return
        parts, radius = (
            self.nominal(key),
            JetChoice.parse(self.resolver.source.jets or DEFAULT_JETS["j"]).radius,
        )
        ratio = derived("ratio", "", np.divide, after["pt"], before["pt"])
        inputs = (ratio, *(own[axis] for own in (parts, before) for axis in CARTESIAN))
        factor = Column("factor", "", "real", True, inputs, partial(_of_nearest, radius))
        self.current[key] = _where(mask, scaled(key, parts, factor, False), self.now(key))

    def move_hadrons(self, move: Move, *, keeps_met: bool) -> bool:
        """Scale the particles that jets are clustered from. False if the file has none."""
        if (found := self.hadrons()) is None:
            return False
        key, mask = found
        parts, self.has_moved_hadrons = self.nominal(key), True
        before, self.current[key] = self.now(key), _where(mask, move(key, parts), self.now(key))
        # Where the file stores jets, they have told the missing momentum already.
        if not (keeps_met or objects_named(self.resolver, "jet")):
            self.steps.append((before, self.current[key]))
        return True

    def replace(self, key: Key, defined: Components, *, keeps_met: bool) -> None:
        """Give some components of a stored object new values, which the others follow."""
        stored = {part: self.objects.column(name) for name, part in self.columns_of(key)}
        before = self.now(key) | {it: stored[it] for it in defined if it in DEPENDENT}
        self.apply(key, Shift(key.name, before, defined).components(), keeps_met, set())

    def apply(self, key: Key, after: Components, keeps_met: bool, done: set[Key]) -> None:
        """Change an object and all its copies, except for those in `done`."""
        before, self.current[key] = self.now(key), after
        if key in self.missing or _MISSING_MOMENTUM.search(key.name):
            return
        if not keeps_met:
            self.steps.append((before, after))
        for other in (Key(owner, True) for owner in self.objects.groups) if key.is_stored else ():
            is_copy = self.keys.may_share(key, other) or self.particles == other != key
            if is_copy and other not in done:
                self.current[other] = carried_over(self.now(other), before, after)

    def balance(self, columns: StoredColumns) -> None:
        """Let the missing momentum follow, unless the variation has changed that itself."""
        for key in self.missing:
            if self.steps and key not in self.current:
                met = self.nominal(key)
                parts = {axis: self.balanced(met[axis], axis) for axis in ("px", "py")}
                self.current[key] = Shift("met", met, parts).components()
            elif self.current and not key.is_stored:
                # It would otherwise be built anew from the changed particles.
                self.current.setdefault(key, self.nominal(key))
        if self.steps and not self.missing:
            reason = (
                "the missing momentum cannot follow the varied objects, as it is unclear which "
                f"columns hold it; name it with {Argument('mapping', {'met': 'OBJECT'})}, or add "
                "'with met fixed' to the variation"
            )
            for name in self.resolver.stored:
                owner = (place_of(name) or ("", ""))[0]
                if _MISSING_MOMENTUM.search(owner) and Key(owner, True) not in self.current:
                    columns.new[name] = refused(columns.column(name), reason)

    def balanced(self, met: Column, axis: str) -> Column:
        changes = []
        for before, after in self.steps:
            if mismatch := unit_mismatch([met, before[axis]]):
                return refused(met, mismatch)
            both = (converted(it[axis], met.unit) for it in (after, before))
            change = derived(axis, met.unit, lambda new, old: np.nan_to_num(new - old), *both)
            if change.jagged:
                change = Column(axis, inputs=(change,), compute=lambda it: it.sum(it.values))
            changes.append(change)
        return derived(met.name, met.unit, lambda own, *its: own - sum(its), met, *changes)

    def columns_of(self, key: Key) -> Iterator[tuple[str, str]]:
        """The name and the part of each column that holds something of an object's momentum."""
        for name in dict.fromkeys(it for it in self.objects.names if key.name in it):
            if (place := self.place(name)) and place[0] == key:
                yield name, place[1]

    def store(self, columns: StoredColumns, key: Key, after: Components) -> None:
        """Put an object's new components into the columns that hold it."""
        before = self.nominal(key)
        if not key.is_stored:
            columns.new |= {key_of_step(before[axis]): after[axis] for axis in key.axes}
            return
        for name, part in self.columns_of(key):
            old = self.objects.column(name)
            if part in DEPENDENT:
                columns.set(name, dependent(name, part, old, before, after))
            elif after[part] is before[part]:
                continue
            elif old is before[part]:
                columns.set(name, after[part])
            else:
                # A second column for one component may differ from the first, and keeps doing so.
                both = (converted(it[part], old.unit) for it in (after, before))
                columns.set(name, derived(name, old.unit, lambda a, b, c: a + (b - c), old, *both))


def scaled(key: Key, parts: Components, factor: Column, keeps_mass: bool) -> Components:
    """An object whose momentum is multiplied by a factor, and its mass too unless that is kept."""
    if factor.jagged and not parts["pt"].jagged:
        raise ValueError(f"its size is a list, but {key.name} is one object; choose one with [0]")

    def times(column: Column) -> Column:
        return derived(column.name, column.unit, np.multiply, column, factor)

    if keeps_mass:
        return Shift(key.name, parts, {"pt": times(parts["pt"])}).components()
    return parts | {part: times(parts[part]) for part in MOMENTA if part in parts}


def _any(*masks: np.ndarray) -> np.ndarray:
    return np.max(masks, axis=0)


def _where(mask: Column, changed: Components, others: Components) -> Components:
    choose = partial(derived, "varied")
    return others | {
        part: choose(changed[part].unit, np.where, mask, changed[part], others[part])
        for part in KINEMATIC
        if part in changed and changed[part] is not others[part]
    }


def _collection(*components: Values) -> Collection:
    px, py, pz, e = (np.asarray(as_lists(it).values, float) for it in components)
    return Collection(px, py, pz, e, as_lists(components[0]).offsets)


def _of_nearest(radius: float, ratios: Values, *both: Values) -> Lists:
    """Each particle's factor. `both` are the components of the particles, and then of the jets."""
    rows = _collection(*both[:4]).nearest_rows(_collection(*both[4:]), radius)
    return Lists(as_lists(both[0]).counts, np.append(as_lists(ratios).values, 1.0)[rows])


def _in_jets(px: Lists, py: Lists, pz: Lists, e: Lists, pdgid: Lists, *status: Lists) -> Lists:
    """Which particles go into jets: the visible ones, without isolated leptons and photons."""
    is_final = status[0].values == 1 if status else np.ones(len(px.values), bool)
    final = _collection(px, py, pz, e).select(is_final)
    is_final[is_final] = sort_particles(final, pdgid.values[is_final], None).is_jet_input
    return Lists(px.counts, is_final)
