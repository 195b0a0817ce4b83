"""From what users pass to `fit` to checked columns in a canonical order."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Literal

import numpy as np
import pandas as pd

from dcsr.formulas.formula import Formula
from dcsr.formulas.parsing import Scope, constant_text
from dcsr.formulas.trees import Nodes, evaluate
from dcsr.objectives.objective import Objective
from dcsr.search.offsets import are_close
from dcsr.search.subsampling import MOST_EVENTS, thinned
from dcsr.search.vocabulary import is_constant, is_light
from dcsr.tables.arrays import Floats, Indices, blocks, stated_units
from dcsr.tables.categories import holds_text
from dcsr.tables.columns import column_of
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.fields import Over, field_roles, list_without_over
from dcsr.tables.identity import events_of, first_rows, original_rows, signature
from dcsr.tables.jagged import to_lists
from dcsr.tables.lists import Lists, concatenated, flat
from dcsr.tables.patterns import Described, declared_unit
from dcsr.tables.roles import (
    CATEGORIES,
    EVENT,
    NOT_A_NUMBER,
    Role,
    Roles,
    Schema,
    assign_roles,
    left_out,
    with_role,
)
from dcsr.tables.training_events import TrainingEvents
from dcsr.tables.units import conversion
from dcsr.tables.weights import columns_holding, table_weights, weighting_of

Units = Mapping[str, str] | Sequence[str] | Literal[False] | None
# A variation's name, its side (0 for up and 1 for down), and the column that it changes.
VariedKey = tuple[str, int, str]
_COMPARED_EVENTS = 1024


@dataclass(frozen=True)
class FitData:
    """`extra` holds further values per event that an objective needs.

    `event` is equal for the rows of one event, and None if each row is an event of its own.
    `varied` holds what the systematic variations change; see `variations.py`.
    """

    # A list column is a `Lists`, which is indexed by event as an array is.
    columns: dict[str, Any]
    target: Floats
    weight: Floats
    extra: dict[str, Floats] = field(default_factory=dict)
    event: Indices | None = None
    varied: dict[VariedKey, Any] = field(default_factory=dict)

    def take(self, events: Indices) -> "FitData":
        columns, extra = (
            {k: v[events] for k, v in each.items()} for each in (self.columns, self.extra)
        )
        event = None if self.event is None else self.event[events]
        varied = {key: values[events] for key, values in self.varied.items()}
        return FitData(columns, self.target[events], self.weight[events], extra, event, varied)

    def described(self, objective: Objective) -> str:
        """What a checkpoint of a fit to these events knows the loss by."""
        counted = self.weight != 0
        side = [values[counted] for values in self.extra.values()]
        return objective._description(self.target[counted], side)

    def joined(self, other: "FitData") -> "FitData":
        def join(ours: dict[str, Any], theirs: dict[str, Any]) -> dict[str, Any]:
            return {name: concatenated([values, theirs[name]]) for name, values in ours.items()}

        event = None
        if self.event is not None or other.event is not None:
            ours, theirs = (
                np.arange(len(it.target)) if it.event is None else it.event for it in (self, other)
            )
            event = np.append(ours, theirs + len(ours))
        return FitData(
            join(self.columns, other.columns),
            np.append(self.target, other.target),
            np.append(self.weight, other.weight),
            join(self.extra, other.extra),
            event,
        )

    def shuffled(self, seed: int) -> "FitData":
        """In an order that only the seed and the events' values decide, with copies merged.

        So up to a million rows, their order changes no result. The rows of one event stay
        together, and so on one side of the split into training and validation. Rows that are equal
        only by chance, as whole numbers are, stay separate events.
        """
        return self._thinned(seed)._shuffled(seed)

    def _thinned(self, seed: int) -> "FitData":
        """About `MOST_EVENTS` of each class, with every heavy event, and weights to match."""
        if np.count_nonzero(self.weight) <= MOST_EVENTS:
            return self
        # A background has no target, and a classifier's targets are 0 and 1.
        is_other = np.isnan(self.target)
        if np.all((self.target == 0) | (self.target == 1)):
            is_other = self.target == 0
        draws = np.random.default_rng([seed, 1]).random(len(self.weight), np.float32)
        drawn, weight = thinned(self.weight, is_other, draws, MOST_EVENTS)
        return replace(self.take(np.flatnonzero(drawn)), weight=weight)

    def _shuffled(self, seed: int) -> "FitData":
        values = [*map(signature, self.columns.values()), self.target]
        prints = np.zeros(len(self.target), dtype=np.uint64)
        for part in blocks(len(prints)):
            for column in values:
                prints[part] = prints[part] * np.uint64(1_000_003) + pd.util.hash_array(
                    column[part]
                )
        rows, weight = np.argsort(prints), self.weight
        if not np.diff(prints[rows]).all():
            # Rows that differ in what the loss reads are no copies of one another.
            others = [*self.extra.values(), *map(signature, self.varied.values())]
            originals = original_rows([*values, *others])
            weight = np.bincount(originals, weight, len(rows)).astype(float)
            rows = np.lexsort((*others, weight, prints))
        # Freeing them here keeps them out of the peak of memory, which the shuffled copy sets.
        del prints
        rows = rows if weight.all() else rows[weight[rows] != 0]
        np.random.default_rng(seed).shuffle(rows)
        if self.event is not None:
            rows = rows[np.argsort(first_rows(self.event[rows]), kind="stable")]
        return replace(self, weight=weight).take(rows)


class _Shared(dict[Any, Any]):
    def __deepcopy__(self, memo: Any) -> "_Shared":
        return self


def with_shared_attrs(table: pd.DataFrame) -> pd.DataFrame:
    """A view whose columns can be read quickly, and whose units and roles must not be changed.

    pandas copies `attrs` for each column that is read, which is slow if there are thousands.
    """
    view = table.copy(deep=False)
    view.attrs = {key: _Shared(it) if type(it) is dict else it for key, it in view.attrs.items()}
    return view


def repeated_events(table: pd.DataFrame) -> Indices | None:
    """`FitData.event`, by a table's event numbers."""
    if EVENT not in table and Schema.of(table).event_number is None:
        return None
    events = events_of(table)
    return None if np.array_equal(events, np.arange(len(table))) else events


def event_weights(
    table: pd.DataFrame, given: Any, taken: Collection[str], parameter: str = "sample_weight"
) -> tuple[Floats, Roles]:
    """Those given, or else the table's own; and the roles of the columns that hold them."""
    weights, roles = table_weights(table, given, taken, parameter)
    if not weights.sum() > 0:
        raise ValueError(f"{parameter} must have a positive sum, not zero or less")
    return weights, roles


def column_roles(
    table: pd.DataFrame,
    inputs: Sequence[str] | None,
    units: Units,
    answers: Roles,
    sample_weight: Any,
    has_classes: bool,
    is_named: bool,
    side: Collection[str] = (),
    over: Over = None,
) -> tuple[Roles, Floats]:
    """Each column's role, and the event weights.

    `answers` are the columns that hold `y`, and `side` those that the loss reads.
    """
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise ValueError(f"the table has several columns called {repeated[0]!r}")
    named = list(dict.fromkeys([inputs] if isinstance(inputs, str) else inputs or ()))
    uses = {name: role for name, role in answers.items() if name not in named}
    for_loss = {name: Role("side column", "read by the loss") for name in side if name not in named}
    schema = Schema.of(table)
    if inputs is None and isinstance(units, Mapping):
        # A unit that is given by name says that the column is a measured quantity.
        named = [name for name in units if name in table and name not in uses and schema.role(name)]
    of_lists = field_roles(schema, over, () if inputs is None else named)
    uses |= of_lists
    weights, holders = event_weights(table, sample_weight, {*named, *uses, *side})
    roles = assign_roles(
        schema,
        offered=None if inputs is None else named,
        named=named,
        uses=for_loss | (uses | holders if is_named else {}),
        weighting="none" if weighting_of(sample_weight) == "none" else "given",
        has_classes=has_classes,
    )
    for name in (name for name, role in roles.items() if role == NOT_A_NUMBER and inputs is None):
        if name in schema.lists:
            if not of_lists:
                raise list_without_over(name, schema)
            continue
        # Text may be numbers that were misread, which must not go unnoticed.
        if not (is_text := holds_text(table[name])):
            column_of(table, name)
        roles[name] = CATEGORIES if is_text else Role("input", "has no other role")
    for name in with_role(roles, "input"):
        if name in schema.lists and name not in uses:
            raise list_without_over(name, schema)
    others = [name for name in with_role(roles, "input") if not schema.may_be_data(name)]
    if inputs is None and input_units(table, others, units):
        spared = set(with_role(roles, "input")) - {*others, *named, *stated_units(table)}
        roles = left_out(roles, dict.fromkeys(spared, "no unit"))
    if not with_role(roles, "input"):
        raise ValueError("no column is left to learn from; name the inputs with inputs=[...]")
    return roles, weights


def columns_of_target(y: Any, table: pd.DataFrame, has_classes: bool) -> Roles:
    """The columns that hold `y`. Its name is not enough, since pandas calls `3 * pt**2` pt."""
    names, own = columns_holding(y, table), own_name(y)
    if own in Schema.of(table).names and own not in names and np.size(y) == len(table):
        column, values = table[own], np.asarray(y).ravel()
        if has_classes:
            # As after `table["kind"] == "signal"`.
            is_same = column.nunique() <= max(2, len(np.unique(values)))
        else:
            # As after a change to single precision.
            is_same = {column.dtype, values.dtype} == {np.dtype("f4"), np.dtype("f8")}
            is_same = is_same and np.array_equal(column.astype("f4"), values.astype("f4"))
        names += [own] * bool(is_same)
    return dict.fromkeys(names, Role("label" if has_classes else "target", "passed as y"))


def remember_events(formulas: Sequence[Formula], *parts: tuple[pd.DataFrame, Floats]) -> None:
    """Tell the formulas of their events: the rows of each table that have a weight."""
    units = {name: unit for formula in formulas for name, unit in formula.units.items()}
    records = [TrainingEvents.of(table, units, weights != 0) for table, weights in parts]
    events = reduce(TrainingEvents.joined, records)
    for formula in formulas:
        formula.learned_from(events)


def scales_among(
    names: Sequence[str],
    columns: Mapping[str, Any],
    units: Mapping[str, str | None],
    constants: Mapping[str, str | float],
) -> list[str]:
    """Those of `names` that are constants with a unit, and so could memorise the target's range.

    A time stamp barely varies either. It is no such constant if it lies close to another of the
    `columns` or to a declared constant, since their difference is then a measurement.
    """
    steady = [
        name
        for name in names
        if units.get(name)
        and np.isfinite(flat(columns[name])).all()
        and _is_steady(name, columns)
        and UnitSystem().resolve(units[name])[0].powers
    ]
    of_lists = [name for name in steady if isinstance(columns[name], Lists)]
    if not (steady := [name for name in steady if name not in of_lists]):
        return of_lists
    columns = {name: it for name, it in columns.items() if not isinstance(it, Lists)}
    scope = Scope({name: units.get(name) for name in columns})
    trees: dict[object, Nodes] = {name: [scope.leaf(name)] for name in columns}
    for name, quantity in constants.items():
        # A faulty constant is reported when the search reads it.
        with suppress(ValueError):
            trees["constant", name] = scope.parse(constant_text(name, quantity))
    # The rows may be in the order of time, so the sample is spread over the table.
    step = len(columns[steady[0]]) // _COMPARED_EVENTS + 1
    few = {name: values[::step] for name, values in columns.items()}
    values = {key: evaluate(nodes, few, len(few[steady[0]])) for key, nodes in trees.items()}
    return of_lists + [
        name
        for name in steady
        if not any(
            nodes[0].ret is trees[name][0].ret and are_close(values[name], values[key])
            for key, nodes in trees.items()
        )
    ]


def _is_steady(name: str, columns: Mapping[str, Any]) -> bool:
    """Whether a column is constant, or is the mass of listed objects such as electrons."""
    values, (owner, _, quantity) = flat(columns[name]), name.rpartition("_")
    momenta = columns.get(f"{owner}_pt")
    if not len(values):
        return False
    if (
        quantity in ("m", "mass")
        and isinstance(columns[name], Lists)
        and isinstance(momenta, Lists)
    ):
        return is_constant(values) or is_light(values, momenta.values)
    return is_constant(values)


def own_name(values: Any) -> Any:
    """The name of a Series, or of a table's only column."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.columns[0]
    return values.name if isinstance(values, pd.Series) else None


def input_units(table: pd.DataFrame, names: Sequence[str], units: Units) -> dict[str, str] | None:
    """The unit of every input, from `units` and then from the table; None if there are none."""
    stated = stated_units(table)
    if units is False or (units is None and not any(name in stated for name in names)):
        return None
    if units is not None and not isinstance(units, Mapping):
        if isinstance(units, str) or len(units) != table.shape[1]:
            raise ValueError("units must map column names to units, or list one for each column")
        units = dict(zip(table.columns, units, strict=True))
    given, schema = units or {}, Schema.of(table)
    kinds = {name: dtype.kind for name, dtype in table.dtypes.items()}
    kinds |= {
        it: to_lists(table[it][:1], it).values.dtype.kind for it in names if it in schema.lists
    }
    found = {}
    for name in names:
        if name in schema.texts and holds_text(table[name]):
            found[name] = ""
            continue
        column = Described(name, stated.get(name), kinds[name], schema.is_counter(name))
        declared = declared_unit(column, given)
        unit = column.stated if declared is None else declared.unit
        if unit is None:
            raise ValueError(
                f"column {name!r} has no unit; give one in units ('' for a pure number), "
                "or leave it out with inputs=[...]"
            )
        if conversion(name, stated.get(name), unit) != 1:
            raise ValueError(
                f"column {name!r} is in {stated[name]} by the table, but in {unit} by units"
            )
        found[name] = unit
    return found


def check_whole_numbers(table: pd.DataFrame, names: Sequence[str]) -> None:
    """Refuse integer columns whose rounding to float64 would blur what varies in them."""
    dtypes = table.dtypes
    wide = [name for name in names if dtypes[name].kind in "iu" and dtypes[name].itemsize == 8]
    sizes = {}
    for name in wide:
        # A thousand rows give the scale, and keep the comparison of all pairs quick.
        rows = table[name].iloc[:: max(len(table) // 1000, 1)]
        size = np.abs(rows.to_numpy(float, na_value=np.nan))
        # float64 holds every whole number below 2**53, so only larger ones need a closer look.
        if any(int(value) != float(value) for value in rows[size >= 2**53].tolist()):
            sizes[name] = size
    for name, size in sizes.items():
        step = np.spacing(np.nanmax(size))
        gaps = [np.nanmedian(np.abs(size - sizes[other])) for other in sizes if other != name]
        if min([np.nanmax(size) - np.nanmin(size), *gaps]) < 1e4 * step:
            raise ValueError(
                f"the whole numbers in {name!r} have more than sixteen digits, and rounding them "
                f"to steps of {step:g} would blur their differences; subtract a common origin "
                "from such columns first"
            )
