"""Keeping objects in the order of falling pT, where the file has them in that order."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from dcsr.tables.lists import Lists, Values, as_lists
from observables.base.names import standard_object
from observables.expressions.columns import Column, converted, stored_inputs
from observables.expressions.evaluation import evaluate
from observables.objects.copies import SAME_MOMENTUM
from observables.objects.mapping import NUMBERED
from observables.reading.resolver import Resolver
from observables.reading.variations.stored import StoredColumns

# The prefixes of the columns of one list, or of numbered objects such as `l1` and `l2`.
Family = tuple[str, ...]


def family_of(owner: str, owners: Iterable[str]) -> Family:
    """The stored objects that are ranked together with this one."""
    if not NUMBERED.fullmatch(standard_object(owner)):
        return (owner,)
    stem = owner.rstrip("0123456789")
    alike = (it for it in owners if re.fullmatch(rf"{re.escape(stem)}[1-9][0-9]*", it))
    return tuple(sorted(alike, key=lambda it: int(it.removeprefix(stem))))


def is_ordered(resolver: Resolver, momenta: Sequence[Column]) -> bool:
    """Whether these pTs fall in every event of the file's first chunk.

    Objects may also be stored by charge or by role, and must then keep their places.
    """
    if not (momenta[0].jagged or momenta[1:]):
        return False
    names = list(dict.fromkeys(it.name for it in stored_inputs(momenta)))
    chunk = next(resolver.source.chunks(names), None)
    if chunk is None:
        return False
    alike = [converted(it, momenta[0].unit) for it in momenta]
    values = [as_lists(it) for it in evaluate(alike, chunk, len(chunk[names[0]]))]
    if momenta[0].jagged:
        pt, is_neighbour = values[0].values, np.diff(values[0].owners) == 0
        harder, softer = pt[:-1][is_neighbour], pt[1:][is_neighbour]
    else:
        harder, softer = np.hstack([(a.values, b.values) for a, b in pairwise(values)])
    is_there = softer > 0
    return bool(is_there.any() and not (is_there & (softer > harder * (1 + SAME_MOMENTUM))).any())


def reorder(columns: StoredColumns, family: Family, momenta: Sequence[Column]) -> None:
    """Sort all the columns of a family, tags and charges included, by the new pTs."""
    stored = columns.resolver.stored
    named = columns.resolver.unchanged.objects.groups[family[0]].values()
    names = [it for it in dict.fromkeys([*stored, *named]) if columns.column(it).kind != "text"]
    if momenta[0].jagged:
        order = Column("order", inputs=(momenta[0],), compute=_falling_rows)
        prefixes = (f"{family[0]}_", f"{family[0]}.")
        sets = [[it] for it in names if it in named or it.startswith(prefixes)]
    else:
        alike = tuple(converted(it, momenta[0].unit) for it in momenta)
        order = Column("order", inputs=alike, compute=_falling_places)
        own = re.compile(rf"^{re.escape(family[0])}(?=[_.])|(?<!\d){re.escape(family[0])}$")
        sets = [[own.sub(it, name, 1) for it in family] for name in names if own.search(name)]
    known, sorted_columns = set(names), {}
    for siblings in filter(known.issuperset, sets):
        current = [columns.current(name) for name in siblings]
        if any(it.jagged != momenta[0].jagged for it in current):
            continue
        for place, (name, it) in enumerate(zip(siblings, current, strict=True)):
            take: Callable[..., Values] = _in_rows if it.jagged else partial(_at_place, place)
            inputs = (order, *(converted(other, it.unit) for other in current))
            sorted_columns[name] = Column(name, it.unit, it.kind, it.jagged, inputs, take)
    for name, column in sorted_columns.items():
        columns.set(name, column)


def _falling_rows(pt: Lists) -> Lists:
    return Lists(pt.counts, np.lexsort((-pt.values, pt.owners)))


def _in_rows(rows: Lists, column: Lists) -> Lists:
    # A list of another length only shares its prefix with the objects.
    is_theirs = np.array_equal(rows.counts, column.counts)
    return Lists(column.counts, column.values[rows.values]) if is_theirs else column


def _falling_places(*momenta: np.ndarray) -> np.ndarray:
    return np.argsort(-np.array(momenta), axis=0, kind="stable")


def _at_place(place: int, order: np.ndarray, *siblings: np.ndarray) -> np.ndarray:
    return np.choose(order[place], siblings)
