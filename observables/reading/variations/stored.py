"""A file's columns as a variation sees them, which is before any definition changes them."""

import numpy as np

from dcsr.tables.lists import Lists, Values, flat, shaped_like
from observables.expressions.columns import Column, Replacements, converted, key_of_step
from observables.expressions.parser import parse
from observables.reading.resolver import Resolver


class StoredColumns:
    """Collects the `new` values of a file's columns under one member of a variation.

    A variation makes, in effect, another file. Mappings, definitions, observables and cuts are then
    computed from that just as they are from the nominal one.
    """

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.new: Replacements = {}

    def origin(self, name: str) -> str:
        """The stored column that a mapping or a definition only renames, or else the name."""
        stored, text = self.resolver.stored, self.resolver.definitions.get(name, name)
        return text if name not in stored and text in stored else name

    def column(self, name: str) -> Column:
        name, resolver = self.origin(name), self.resolver
        if name in resolver.stored:
            return resolver.stored[name]
        return resolver.as_named(name) if name in resolver.definitions else resolver.column(name)

    def expression(self, text: str) -> Column:
        column = self.column(text) if text in self.resolver.stored else parse(text, self.column)
        if column.kind == "text":
            raise ValueError(f"{text!r} holds text, where a number is needed")
        return column

    def current(self, name: str) -> Column:
        """A column with the changes that have been made so far."""
        column = self.column(name)
        return self.new.get(key_of_step(column), column)

    def set(self, name: str, values: Column) -> None:
        column = self.column(name)
        self.new[key_of_step(column)] = in_place_of(column, values)


def in_place_of(old: Column, new: Column) -> Column:
    """New values with the unit, the shape and the precision of the old ones.

    Values without a unit take that of the column they stand for. A float32 stays one, because
    comparisons with typed numbers allow for its rounding.
    """
    if old.jagged != new.jagged:
        many, one = (old, new) if old.jagged else (new, old)
        raise ValueError(
            f"{many.name!r} holds a list for each event and {one.name!r} one value, so they have "
            "other rows"
        )

    def values(earlier: Values, later: Values) -> Values:
        if isinstance(earlier, Lists) and isinstance(later, Lists):
            if count := np.count_nonzero(earlier.counts != later.counts):
                raise ValueError(
                    f"{new.name!r} has other rows than the nominal column: their lists differ in "
                    f"length in {count:,} of the events read"
                )
        elif not np.ndim(later) or not np.ndim(earlier):  # type: ignore[arg-type]
            return later
        is_single = flat(earlier).dtype == np.float32
        return shaped_like(later, flat(later).astype(np.float32 if is_single else float))

    kind = "real" if old.kind == "integer" else old.kind
    return Column(old.name, old.unit, kind, old.jagged, (old, converted(new, old.unit)), values)
