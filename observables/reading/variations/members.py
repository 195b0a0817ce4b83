"""What each member of a variation makes of a file's columns, cuts and weight."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from dcsr.tables.patterns import matches
from dcsr.tables.units import is_convertible
from observables.base.names import choices, listing
from observables.base.variation import Variation
from observables.base.variation_syntax import Change
from observables.base.varied_table import WEIGHT
from observables.expressions.columns import (
    Column,
    converted,
    derived,
    key_of_step,
    steps,
    stored_inputs,
    substituted,
)
from observables.expressions.operations import constant, in_common_unit
from observables.expressions.refusals import context
from observables.objects.changes import place_of
from observables.objects.components import Components
from observables.objects.keys import Key
from observables.objects.shifts import Shift
from observables.reading.resolver import Resolver
from observables.reading.variations.objects import VariedObjects, objects_named, scaled
from observables.reading.variations.ordering import Family, family_of, is_ordered, reorder
from observables.reading.variations.smearing import normal_numbers
from observables.reading.variations.stored import StoredColumns, in_place_of

# A wide smearing must not reverse a momentum, or leave it without a direction.
LEAST_FACTOR = 1e-6


@dataclass(frozen=True)
class Member:
    """The `columns` that a member changes, and its `cuts` if it changes any of those."""

    label: str
    variation: Variation
    columns: dict[str, Column]
    cuts: list[Column] | None


class Members:
    """Finds the members of some variations in each file of one sample."""

    def __init__(self, variations: Sequence[Variation], sample: str | None) -> None:
        self.variations, self.sample = variations, sample
        # The first file decides these, so that all the files are varied alike.
        self.ordered: dict[Family, bool] = {}
        self.first: list[Member] | None = None

    def of(self, resolver: Resolver, wanted: Mapping[str, Column]) -> list[Member]:
        """`wanted` are the nominal columns, among which is the weight."""
        members = []
        for variation in self.variations:
            changes = [it for it in variation.changes_for(self.sample) if not it.reads_other_events]
            with context("the variation", variation.text):
                for number, label in enumerate(variation.members if changes else ()):
                    side = _Side(resolver, variation.name, number, self.ordered)
                    columns, cuts = side.applied(changes, wanted)
                    # A size of zero has now been checked like any other, and changes nothing.
                    if any(change.values[number] != 0 for change in changes):
                        members.append(Member(label, variation, columns, cuts))
        self.first = members if self.first is None else self.first
        for ours, first in zip(members, self.first, strict=True):
            if ours.columns.keys() != first.columns.keys() or bool(ours.cuts) != bool(first.cuts):
                raise ValueError(
                    f"the variation {ours.variation.name!r} changes other columns in "
                    f"{resolver.source.path} than in the first file; read them as separate samples"
                )
        return members


class _Side:
    """Builds the member that has this `number` in the variation with this `name`."""

    def __init__(
        self, resolver: Resolver, name: str, number: int, ordered: dict[Family, bool]
    ) -> None:
        self.resolver, self.name, self.number, self.ordered = resolver, name, number, ordered
        self.columns = StoredColumns(resolver)

    def applied(
        self, changes: list[Change], wanted: Mapping[str, Column]
    ) -> tuple[dict[str, Column], list[Column] | None]:
        nominal, cuts = [*wanted.values(), *self.resolver.cuts], self.resolver.cuts
        if of_values := [change for change in changes if not change.changes_weight]:
            self.change_values(of_values)
            self.follow_in_stored_observables(nominal)
        varied = substituted(nominal, self.columns.new)
        columns = dict(zip(wanted, varied, strict=False))
        for change in (change for change in changes if change.changes_weight):
            columns[WEIGHT] = self.reweighted(columns[WEIGHT], change)
        changed = {name: it for name, it in columns.items() if it is not wanted[name]}
        return changed, None if varied[len(wanted) :] == cuts else varied[len(wanted) :]

    def reweighted(self, weight: Column, change: Change) -> Column:
        value = change.values[self.number]
        if not isinstance(value, str):
            return derived(weight.name, weight.unit, lambda it: it * (1 + value), weight)
        (given,) = substituted([self.columns.expression(value)], self.columns.new)
        if given.jagged:
            raise ValueError(f"{value!r} is a list; choose from it, as in {value}[0]")
        if change.verb == "multiply":
            return derived(weight.name, weight.unit, np.multiply, weight, converted(given, ""))
        # In an event weight such as `weight*sf`, only the stored weight is replaced.
        old = next((it for it in stored_inputs([weight]) if it.name == "weight"), weight)
        return substituted([weight], {key_of_step(old): in_place_of(old, given)})[0]

    def change_values(self, changes: list[Change]) -> None:
        objects = VariedObjects(self.resolver)
        # The replacements come first and together, since each gives a final value.
        replaced: dict[Key, Components] = {}
        keeps_met: set[Key] = set()
        for change in changes:
            for name, column in self.replacements(change).items():
                if place := objects.place(name):
                    replaced.setdefault(place[0], {})[place[1]] = column
                    keeps_met |= {place[0]} if change.keeps_met else set()
                else:
                    self.columns.set(name, column)
        for key, defined in replaced.items():
            objects.replace(key, defined, keeps_met=key in keeps_met)
        for change in (change for change in changes if change.verb != "replace"):
            self.move_objects(objects, change, is_alone=len(changes) == 1)
        objects.follow_in_hadrons()
        objects.balance(self.columns)
        for key, after in objects.current.items():
            objects.store(self.columns, key, after)
        self.restore_order(objects)

    def is_object(self, name: str) -> bool:
        has_particles = name == "jet" and self.resolver.unchanged.objects.find("particle")
        return bool(objects_named(self.resolver, name) or has_particles)

    def replacements(self, change: Change) -> dict[str, Column]:
        """The new values of the columns that a change names, as opposed to its objects."""
        columns, value = self.columns, change.values[self.number]
        if change.verb == "replace":
            texts = self.replacing_texts(change)
            return {
                name: in_place_of(self.plain_column(name), columns.expression(text))
                for name, text in texts.items()
            }
        result = {}
        for name in (name for name in change.targets if not self.is_object(name)):
            self.plain_column(name)
            old, size = columns.current(name), self.size(value)
            if change.verb == "smear" and not _is_relative(size):
                new = self.with_noise(old, size, f"{change.seed} {name}", old)
            else:
                factor = self.factor(change, name, old, old)
                new = derived(name, old.unit, np.multiply, old, factor)
            result[name] = in_place_of(old, new)
        return result

    def plain_column(self, name: str) -> Column:
        """A column that may be changed by itself, or as a stored part of its object."""
        resolver = self.resolver
        is_given = name in resolver.stored or name in resolver.definitions
        try:
            column = self.columns.column(name)
        except ValueError as error:
            known = choices(name, resolver.unchanged.objects.groups) or "none"
            raise ValueError(f"{error}. The objects there are {known}") from None
        if not is_given and (place := place_of(name)) and self.is_object(place[0]):
            behind = listing(it.name for it in stored_inputs([column]))
            raise ValueError(
                f"{name!r} is not stored; scale or smear the whole of {place[0]}, or name a column "
                f"that it comes from: {behind}"
            )
        return column

    def replacing_texts(self, change: Change) -> dict[str, str]:
        """What replaces each column. In `*_up` or `up_*`, the star stands for its name."""
        text, stored = str(change.values[self.number]), self.resolver.stored
        is_template = text.startswith("*") or text.endswith("*")
        texts: dict[str, str] = {}
        for target in change.targets:
            is_pattern = target not in stored and ("*" in target or "?" in target)
            if not is_template and (is_pattern or change.targets[1:]):
                raise ValueError(
                    "for several columns, write the new names like *_up, or give each its own "
                    "'replace', joined by semicolons"
                )
            names = [target]
            if is_pattern:
                templates = list(map(str, change.values))
                names = [name for name in stored if matches(name, target)]
                names = [it for it in names if any(t.replace("*", it) in stored for t in templates)]
            if not names:
                path = self.resolver.source.path
                raise ValueError(f"{path} has no column {text} for any column {target}")
            texts |= {name: text.replace("*", name) if is_template else text for name in names}
        return texts

    def size(self, value: float | str) -> Column:
        if isinstance(value, str):
            return self.columns.expression(value)
        return constant(f"{value:.3%}", value, "")

    def factor(self, change: Change, name: str, length: Column, mark: Column) -> Column:
        """What a column or an object is multiplied by. `length` is its value or its pT."""
        size = self.size(change.values[self.number])
        if change.verb == "scale":
            if not _is_relative(size):
                raise ValueError(f"a scale is a fraction, but {size.name!r} is in {size.unit}")
            return derived(size.name, "", _positive_factor, converted(size, ""))
        if not _is_relative(size):
            size = derived(size.name, "", np.divide, *in_common_unit(size, length)[1])
        noise = normal_numbers(f"{self.name} {change.seed} {name}", mark)
        return derived(size.name, "", _smeared_factor, converted(size, ""), noise)

    def with_noise(self, column: Column, size: Column, seed: str, mark: Column) -> Column:
        noise = normal_numbers(f"{self.name} {seed}", mark)
        both = in_common_unit(column, size)[1]
        return derived(column.name, column.unit, lambda it, by, z: it + by * z, *both, noise)

    def moved(
        self, change: Change, objects: VariedObjects, key: Key, now: Components
    ) -> Components:
        size, mark = self.size(change.values[self.number]), objects.nominal(key)["phi"]
        if change.verb == "smear" and key in objects.missing and not _is_relative(size):
            # The missing momentum is a sum, whose two components fluctuate independently.
            seeds = {axis: f"{change.seed} met {axis}" for axis in ("px", "py")}
            parts = {it: self.with_noise(now[it], size, seed, mark) for it, seed in seeds.items()}
            return Shift("met", now, parts).components()
        return scaled(key, now, self.factor(change, key.name, now["pt"], mark), change.keeps_mass)

    def move_objects(self, objects: VariedObjects, change: Change, is_alone: bool) -> None:
        names = [it for target in change.targets for it in objects_named(self.resolver, target)]
        move = partial(self.moved, change, objects)
        is_even = change.verb == "scale" and not isinstance(change.values[self.number], str)
        objects.move(names, move, keeps_met=change.keeps_met, is_even=is_even and is_alone)
        if "jet" not in change.targets or not self.is_object("jet"):
            return
        # Jets are clustered alike if all their particles are scaled alike.
        is_done = is_even and not change.keeps_mass
        is_done = is_done and objects.move_hadrons(move, keeps_met=change.keeps_met)
        if not (is_done or objects_named(self.resolver, "jet")):
            raise ValueError(
                "these jets are clustered from particles, so all of them can only be scaled by a "
                "percentage; name single ones, as in 'smear j1, j2 by 10%'"
            )

    def restore_order(self, objects: VariedObjects) -> None:
        changed = (key for key in objects.current if key.is_stored and key != objects.particles)
        for family in dict.fromkeys(family_of(key.name, objects.objects.groups) for key in changed):
            keys = [Key(owner, True) for owner in family]
            if objects.even.issuperset(keys) or any(map(objects.keys.is_built, keys)):
                continue
            if family not in self.ordered:
                momenta = [objects.nominal(key)["pt"] for key in keys]
                self.ordered[family] = is_ordered(self.resolver, momenta)
            if self.ordered[family]:
                reorder(self.columns, family, [objects.now(key)["pt"] for key in keys])

    def follow_in_stored_observables(self, needed: list[Column]) -> None:
        """A stored column with a name of the catalogue changes as much as that observable does."""
        from observables.library.catalogue import catalogue

        new, groups = dict(self.columns.new), self.resolver.unchanged.objects.groups
        for stored in stored_inputs(needed):
            is_component = (place_of(stored.name) or ("",))[0] in groups.keys() - {""}
            if stored.name in new or is_component or stored.jagged or stored.name not in catalogue:
                continue
            with suppress(ValueError):
                nominal = converted(self.resolver.observable(catalogue[stored.name]), stored.unit)
                (varied,) = substituted([nominal], new)
                if varied is not nominal and stored not in steps([nominal]):
                    sum_of = derived(stored.name, stored.unit, _followed, stored, varied, nominal)
                    self.columns.set(stored.name, sum_of)


def _is_relative(size: Column) -> bool:
    return size.unit is None or (size.unit not in ("rad", "deg") and is_convertible(size.unit, ""))


def _positive_factor(size: np.ndarray) -> np.ndarray:
    if np.any(size <= -1):
        raise ValueError("the size of a scale is a fraction such as 0.03, and not a factor")
    return 1 + size


def _smeared_factor(size: np.ndarray, noise: np.ndarray) -> np.ndarray:
    # The zeros that pad a list have no relative size.
    return np.maximum(1 + np.where(np.isinf(size), 0, size) * noise, LEAST_FACTOR)


def _followed(stored: np.ndarray, varied: np.ndarray, nominal: np.ndarray) -> np.ndarray:
    return stored + np.nan_to_num(varied - nominal)
