"""From a name, an expression or an observable to the column that it means in one file.

The library of observables is imported only where it is used, so that reading stored columns starts
quickly.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from dcsr.tables.roles import Schema
from dcsr.tables.wording import Argument
from observables.base.names import (
    choices,
    listing,
    object_and_component,
    standard_column,
)
from observables.base.options import Options
from observables.expressions.columns import Column, renamed, schema_of
from observables.expressions.operations import as_condition, constant
from observables.expressions.pairs import BestPair
from observables.expressions.parser import parse
from observables.expressions.refusals import context
from observables.formats.generation import SUM_OF_WEIGHTS
from observables.formats.source import Source
from observables.objects.changes import object_columns, possible_changes
from observables.objects.fields import further_fields
from observables.objects.keys import ObjectKeys
from observables.objects.mapping import COLLECTIONS, Objects
from observables.objects.redefinitions import RedefinedObjects
from observables.reading.declared_units import with_units
from observables.reading.default_weight import DefaultWeight, default_weight

MAX_NESTED_DEFINITIONS = 30
STANDARD_OBJECTS = (
    *(f"{letter}{rank}" for letter in COLLECTIONS for rank in (1, 2, 3, 4)),
    *("met", *COLLECTIONS.values(), "particle", "bhadron"),
)


class Resolver:
    """Turns names, expressions and observables into the columns of one file.

    A name means, in this order: a definition, a mapped object's component, a stored column, a
    standard object's component, or an entry of the catalogue.
    """

    def __init__(
        self,
        source: Source,
        options: Options,
        generated_sum: Callable[[], float],
        ignored: Collection[str] = (),
    ) -> None:
        """`generated_sum` gives `genEventSumw`, which spans all the files of a sample.

        A definition in `ignored` is used only if its name has no other meaning. That is how a
        second resolver shows the objects as they were before those definitions changed them.
        """
        self.source = source
        self.generated_sum = generated_sum
        self.options = options
        self.stored, self.declared = with_units(source, options)
        self.known: dict[str, Column] = {}
        self.defining: list[str] = []
        self.ignored = ignored
        self.components: dict[str, Column | None] = {}
        self.redefined: RedefinedObjects | None = None
        in_file = Objects(list(self.stored), {}, self.unmapped, self.expression)
        mapped = {
            new: old
            for new, old in options.mapping.items()
            # `met`, `tau` and `tau1` are also usual names for single numbers.
            if in_file.describes_object(old)
            or (new in STANDARD_OBJECTS and not new.startswith(("met", "tau")))
        }
        renamings = {new: old for new, old in options.mapping.items() if new not in mapped}
        self.definitions = {**renamings, **options.definitions}
        self.stored |= self.renamed_then_defined(renamings)
        names = [name for name in self.definitions if name not in ignored]
        self.objects = Objects(
            object_columns(names, self.stored), mapped, self.unmapped, self.expression
        )
        self.unchanged = self
        if not ignored:
            self.apply_changes(renamings)
        for name, text in mapped.items():
            with context("the mapping", f"{name}={text}"):
                self.objects.find(name)
        for name in () if ignored else self.definitions:
            self.column(name)

    def renamed_then_defined(self, renamings: Mapping[str, str]) -> dict[str, Column]:
        """The columns that a mapping renames and a definition then changes.

        They count as stored under their new names, so that the definition can use their earlier
        values.
        """

        def stored(name: str) -> Column:
            if name not in self.stored:
                raise ValueError(f"a column that is also defined needs stored ones, not {name!r}")
            return self.stored[name]

        columns = {}
        for name, text in renamings.items():
            if name in self.options.definitions and name not in self.options.unlinked:
                with context("the mapping", f"{name}={text}"):
                    columns[name] = renamed(self.stored.get(text) or parse(text, stored), name)
        return columns

    def apply_changes(self, renamings: Mapping[str, str]) -> None:
        """Find the definitions that change an object's components, and let the others follow."""
        changes = possible_changes(self.options.definitions, renamings, self.source.columns)
        changes = [name for name in changes if name not in self.options.unlinked]
        while changes:
            unchanged = Resolver(self.source, self.options, self.generated_sum, ignored=changes)
            keys = ObjectKeys(unchanged.objects, self.stored)
            # What an object lacks is no change but a part of it, which others may then change.
            absent = [name for name in changes if keys.of_definition(name) is None]
            if not absent:
                self.unchanged = unchanged
                self.objects = self.redefined = RedefinedObjects(self, keys, changes)
                for key in self.redefined.changed:
                    self.redefined.change(key)
                return
            added = [name for name in absent if name not in self.stored] or absent
            changes = [name for name in changes if name not in added]

    def states_unit(self, name: str) -> bool:
        """Whether the file or the user gave a stored column its unit, rather than its name."""
        unit = self.stored[name].unit
        return self.source.columns[name].unit is not None or any(
            name in matched and self.options.units[pattern] == unit
            for pattern, matched in self.declared.items()
        )

    def expression(self, text: str) -> Column:
        """A column's name, whatever characters it has, or else an expression."""
        if text in self.stored or text in self.definitions:
            return self.column(text)
        return parse(text, self.column)

    def resolve(self, request: Any) -> Column:
        """The column of a name, an expression or an observable."""
        if not isinstance(request, str):
            return self.observable(request)
        if request.isidentifier():
            return self.column(request)
        with context("the column", request):
            return self.expression(request)

    @property
    def is_settled(self) -> bool:
        return self.redefined is None or self.redefined.is_settled

    def column(self, name: str) -> Column:
        """The column of a single name, after all changes to the object that it belongs to."""
        return self.changed_component(name) or self.as_named(name)

    def changed_component(self, name: str) -> Column | None:
        """The column of a name, if that is a component of an object which a definition changes."""
        if self.redefined is None:
            return None
        if self.is_settled and name in self.components:
            return self.components[name]
        column = self.redefined.component(name)
        column = None if column is None else renamed(column, name)
        if self.is_settled:
            self.components[name] = column
        return column

    def unmapped(self, name: str) -> Column:
        """A defined or stored column, even if a mapping gives its name to another object's."""
        is_defined = name in self.definitions and name not in self.ignored
        if is_defined and not (name in self.defining and name in self.stored):
            return self.as_named(name)
        return self.stored[name]

    def as_named(self, name: str) -> Column:
        """The column of a name, before the changes to the object that it may belong to."""
        if name in self.ignored:
            with suppress(ValueError):
                return self.undefined(name)
        # Within its own definition, a name keeps its earlier meaning.
        if name in self.defining or not (name in self.definitions or self.is_settled):
            return self.undefined(name)
        if name not in self.known:
            self.known[name] = (
                self.defined(name) if name in self.definitions else self.undefined(name)
            )
        return self.known[name]

    def defined(self, name: str) -> Column:
        if len(self.defining) == MAX_NESTED_DEFINITIONS:
            raise ValueError(f"definitions are nested more than {MAX_NESTED_DEFINITIONS} deep")
        self.defining.append(name)
        try:
            with context("the definition", f"{name}={self.definitions[name]}"):
                column = self.expression(self.definitions[name])
                # A pair has to stay one, so that `NAME.pt` can be taken from it.
                is_pair = isinstance(column, BestPair)
                return replace(column, name=name) if is_pair else renamed(column, name)
        except RecursionError:
            raise ValueError("the brackets of these definitions are nested too deep") from None
        finally:
            self.defining.pop()

    def undefined(self, name: str) -> Column:
        """The column that a name means if no definition applies to it."""
        owner, component = object_and_component(name)
        mapped = self.objects.is_mapped(owner)
        if name in self.stored and not mapped:
            return self.stored[name]
        parts = self.objects.find(owner) if owner else None
        if parts is not None and component in parts:
            return renamed(parts[component], name)
        if name in self.stored and parts is None:
            return self.stored[name]
        head, _, field = name.partition(".")
        is_defined = field and head in self.definitions and head not in self.defining
        if is_defined and isinstance(pair := self.column(head), BestPair):
            return pair.part(name, field)
        if name == "weight" and self.default_weight.column is not None:
            return renamed(self.default_weight.column, name)
        if name.startswith("weight_") and name in self.source.weight_ids:
            return Column(name, self.stored["weight"].unit)
        if name == SUM_OF_WEIGHTS:
            return constant(name, self.generated_sum(), None)
        alike = [other for other in self.stored if other.lower() == name.lower()]
        if len(alike) == 1 and not mapped:
            return self.changed_component(alike[0]) or self.stored[alike[0]]
        if (of_list := self.list_field(name)) is not None:
            return renamed(of_list, name)
        if parts is None and (built := self.from_particles(name, owner, component)):
            return built
        from observables.library.catalogue import catalogue

        if name not in catalogue:
            raise self.unknown(name, catalogue.suggest(name))
        return self.observable(catalogue[name])

    def further_fields(self, name: str, ending: str = "") -> dict[str, Column]:
        """The fields of a list other than its standard components, or those with an `ending`."""
        defined = (it for it in self.definitions if it not in (*self.defining, *self.ignored))
        names = dict.fromkeys(it for it in (*self.stored, *defined) if it.endswith(ending))
        return further_fields(self.objects, name, names, self.unmapped) if names else {}

    def list_field(self, name: str) -> Column | None:
        """The column of a name such as `Jet_NCharged`, where the file has `Jet.NCharged`."""
        for end in (at for at, letter in enumerate(name[:100]) if letter == "_" and at):
            field = name[end + 1 :]
            if field in (fields := self.further_fields(name[:end], field)):
                return fields[field]
        return None

    def from_particles(self, name: str, owner: str, component: str) -> Column | None:
        """A component of an object that must first be isolated or clustered, as in HepMC."""
        from observables.reading.observed import particle_component

        entry = particle_component(name, owner, component)
        return self.observable(entry) if entry and self.unchanged.objects.find("particle") else None

    def observable(self, observable: Any) -> Column:
        """The column of a catalogue entry, a learned formula or any other observable."""
        from observables.library.observable import Observable
        from observables.reading.observed import catalogue_column, formula_column

        if isinstance(observable, Observable):
            return catalogue_column(observable, self.source, self.available, self.column)
        return formula_column(observable, self.expression)

    def unknown(self, name: str, near: list[str]) -> ValueError:
        """The error for a name that means nothing. `near` are similar names in the catalogue."""
        path = self.source.path
        if name in self.source.unreadable:
            return ValueError(f"{name!r} in {path} holds neither numbers nor lists of numbers")
        owner, _ = object_and_component(name)
        hint = ""
        if owner in STANDARD_OBJECTS and self.objects.find(owner) is None and self.objects.groups:
            hint = (
                f"; or choose {owner} with {Argument('mapping', {owner: 'OBJECT'})} "
                f"from {listing(self.objects.groups)}"
            )
        if near:
            hint += f"; the catalogue has {listing(near)}"
        ids = self.source.weight_ids if name.startswith("weight_") else []
        known = choices(name, ids or [*self.definitions, *self.stored])
        return ValueError(f"no column {name!r} in {path}; it has {known}{hint}")

    @cached_property
    def standard(self) -> dict[str, list[str]]:
        """The standard objects that this file has, each with its columns."""
        if self.unchanged is not self:
            return self.unchanged.standard
        found = {}
        for owner in dict.fromkeys([*self.objects.mapping, *STANDARD_OBJECTS]):
            if parts := self.objects.find(owner):
                found[owner] = list(filter(None, (standard_column(owner, part) for part in parts)))
        return found

    @cached_property
    def available(self) -> set[str]:
        """The names from which the catalogue may choose its inputs."""
        standard = (name for names in self.standard.values() for name in names)
        defined = set(self.definitions).difference(self.ignored)
        if self.redefined is not None:
            defined = defined.difference(self.redefined.changes).union(self.redefined.built_columns)
        return {*self.stored, *defined, *standard}

    @cached_property
    def cuts(self) -> list[Column]:
        conditions = []
        for text in self.options.cuts:
            with context("the cut", text):
                condition = as_condition(self.expression(text))
                if condition.jagged:
                    raise ValueError(
                        "it gives a list for each event; use [0], any(...) or all(...)"
                    )
            conditions.append(condition)
        return conditions

    @cached_property
    def schema(self) -> Schema:
        """The stored columns, as the rules for roles need them."""
        return schema_of(self.stored.values(), self.source.roles)

    @cached_property
    def default_weight(self) -> DefaultWeight:
        return default_weight(self.source.path, self.stored, self.schema, self.options.data_columns)

    @property
    def weight_doubt(self) -> str | None:
        """Why the event weight is not known, though the file seems to have one."""
        return self.default_weight.doubt if self.weight is None else None

    def require_clear_weight(self) -> None:
        if self.weight_doubt:
            raise ValueError(self.weight_doubt)

    @cached_property
    def weight(self) -> Column | None:
        if self.options.weight is None and "weight" not in self.definitions:
            return self.default_weight.column
        text = self.options.weight or "weight"
        with context("the weight", text):
            column = self.expression(text)
            if column.jagged or column.kind == "text":
                raise ValueError("it must be one number an event")
        return column
