"""Copies of a changed object in other columns, which are recognised by their momentum.

The leading jet may be stored as `j1`, as `b1` and in the list `Jet`, and a change to it under one
of those names must reach the others.
"""

from typing import Any

import numpy as np

from dcsr.tables.lists import Values, as_lists, flat, shaped_like
from observables.base.spellings import KINEMATIC
from observables.expressions.columns import Column, converted
from observables.expressions.refusals import failing_where
from observables.objects.components import AGREEMENT, Components, cartesian
from observables.physics.kinematics import Floats

# Two columns hold one object if its momenta differ by less than this, as float32 and float64 do.
SAME_MOMENTUM = 1e-5


def rows_among(ours: Components, theirs: Components) -> Column:
    """For each object in `ours`, the row in `theirs` that has the same momentum, or −1."""
    axes = [axis for axis in ("px", "py", "pz") if axis in ours and axis in theirs]
    inputs = [ours[axis] for axis in axes]
    inputs += [converted(theirs[axis], ours[axis].unit) for axis in axes]

    def rows(*columns: Values) -> Values:
        own, other = as_lists(columns[0]), as_lists(columns[len(axes)])
        left, right = own.pairs_with(other)
        first = np.array([flat(it)[left] for it in columns[: len(axes)]], float)
        second = np.array([flat(it)[right] for it in columns[len(axes) :]], float)
        # The strict comparison keeps the zeros that pad a list from matching each other.
        same = abs(first - second).sum(axis=0) < SAME_MOMENTUM * abs(first).sum(axis=0)
        found = np.full(len(own.values), -1)
        found[left[same]] = right[same]
        return shaped_like(columns[0], found)

    return Column("rows", "", "integer", ours["pt"].jagged, tuple(inputs), rows)


def taken(rows: Column, theirs: Column, ours: Column) -> Column:
    """A column with the values of `theirs` at the given rows, and of `ours` where a row is −1."""

    def values(rows: Values, theirs: Values, ours: Values) -> Values:
        result, found = np.array(flat(ours), float), flat(rows) >= 0
        result[found] = flat(theirs)[flat(rows)[found]]
        return shaped_like(ours, result)

    inputs = (rows, converted(theirs, ours.unit), ours)
    return Column(ours.name, ours.unit, "real", ours.jagged, inputs, values)


def carried_over(target: Components, before: Components, after: Components) -> Components:
    """An object or list in which each copy of a redefined object has its new components."""
    rows = rows_among(target, before)
    return target | {
        part: taken(rows, after[part], target[part])
        for part in KINEMATIC
        if part in target and after.get(part) is not before.get(part)
    }


def same_where_copies(
    message: str, first: tuple[Components, Components], second: tuple[Components, Components]
) -> Column:
    """A check that fails where two changes give one physical object different momenta.

    `first` and `second` each hold an object's components before and after its change.
    """
    rows = rows_among(first[0], second[0])
    ours = [(part, column) for part, column in cartesian(first[1]) if part in second[1]]
    theirs = [taken(rows, second[1][part], column) for part, column in ours]

    def differ(*both: Floats) -> Any:
        own, other = np.split(np.array(both), 2)
        return abs(own - other).max(axis=0) > AGREEMENT * abs(own).max(axis=0)

    return failing_where(differ, message, first[1]["pt"].name, *dict(ours).values(), *theirs)
