"""From the `variations` that users pass to `fit` to checked arrays that follow the events."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from dcsr.estimators.tables import FitData, VariedKey
from dcsr.objectives.decorrelation import Protected
from dcsr.objectives.significance import Significance
from dcsr.objectives.variations import Side, Variations
from dcsr.tables.arrays import Floats, bare, stated_units
from dcsr.tables.columns import column_of, finite, lists_of
from dcsr.tables.jagged import flattened, for_frame, is_jagged
from dcsr.tables.lists import concatenated, differences, totals
from dcsr.tables.roles import IDENTITY_COLUMNS
from dcsr.tables.wording import Argument, ParameterError

WEIGHT = "@weight"
MOST_SOURCES, MOST_BINS = 100, 50
# The front has columns of these names beside those of the variations.
_RESERVED = ("statistical", "simulation")
_PASSES: VariedKey = ("", 0, "@passes")
_OWN_WEIGHT: VariedKey = ("", 0, WEIGHT)
# In so many rows, the same events show a correlation above this under any sensible variation.
_COMPARED_ROWS, _LEAST_ROWS, _LEAST_CORRELATION = 2000, 200, 0.25
# No uncertainty changes most events by this factor, but another unit or normalisation does.
_LARGEST_FACTOR = 10


@dataclass(frozen=True)
class VariedTable:
    """A table of the fit, the user's variations of it, and the parameter that they were given as.

    `read` takes from such a table the columns of `FitData`, and its extra values as @name.
    `weight_column` is the column that the weights came from. The `fixed` ones may not vary.
    `units` are those of the inputs, which hold wherever the table states none.
    """

    table: pd.DataFrame
    given: Mapping[str, Any] | None
    read: Callable[[pd.DataFrame], Mapping[str, Floats]]
    weight_column: str | None = None
    fixed: Sequence[str] = ()
    units: Mapping[str, str | None] = field(default_factory=dict)
    parameter: str = "variations"


def refuse_unused(loss: object, wanted: str, **given: object) -> None:
    """Refuse the parameters that only the loss `wanted` can use."""
    for name, value in given.items():
        if value is not None and not (isinstance(value, Mapping) and not value):
            loss = repr(loss) if isinstance(loss, str) else "a loss of your own"
            raise ParameterError(
                Argument(name), f" cannot be used by {loss}; pass ", Argument("loss", wanted)
            )


def wants_significance(
    loss: Any, variations: Any, expected_events: Any, fit_bins: Any = None
) -> bool:
    """Whether a discriminant's loss is the significance. No other takes the further parameters."""
    check_expected_events(expected_events)
    if fit_bins is not None and not (
        isinstance(fit_bins, Integral) and 1 <= int(fit_bins) <= MOST_BINS
    ):
        limits = f" must be a whole number from 1 to {MOST_BINS}, not {fit_bins!r}"
        raise ParameterError(Argument("fit_bins"), limits)
    if isinstance(loss, str) and loss == "significance":
        return True
    unused = {"variations": variations, "expected_events": expected_events, "fit_bins": fit_bins}
    refuse_unused(loss or "log_loss", "significance", **unused)
    return False


def check_expected_events(value: Any) -> None:
    if value is not None and not (
        isinstance(value, int | float | np.number) and 0 < value < np.inf
    ):
        raise ParameterError(Argument("expected_events"), f" must be above 0, not {value!r}")


def with_variations(sample: FitData, parts: Sequence[VariedTable]) -> FitData:
    """The sample, whose rows are those of the parts in turn, with what each side changes."""
    nominal = _values(sample) | {WEIGHT: sample.weight}
    varied: dict[VariedKey, Any] = {}
    counts: dict[str, int] = {}
    start = 0
    for part in parts:
        rows, start = slice(start, start + len(part.table)), start + len(part.table)
        if not isinstance(part.given, Mapping | None):
            raise ValueError(f"{part.parameter} must map each source's name to its varied rows")
        for name, value in (part.given or {}).items():
            sides = _sides(name, value, part)
            if counts.setdefault(name, len(sides)) != len(sides):
                raise ValueError(f"the variation {name!r} has a side down for only some events")
            for number, side in enumerate(sides):
                label = _label(name, number, len(sides))
                for column, values in _read(side, part, label).items():
                    if differences(values, before := nominal[column][rows]).any():
                        _check_size(totals(values), totals(before), column, label)
                        whole = varied.get((name, number, column), nominal[column])
                        pieces = [whole[: rows.start], values, whole[rows.stop :]]
                        varied[name, number, column] = concatenated(pieces)
    if len(counts) > MOST_SOURCES:
        raise ValueError(f"there are {len(counts)} variations, and the limit is {MOST_SOURCES}")
    for name in sorted(counts.keys() - {key[0] for key in varied}):
        raise ValueError(
            f"the variation {name!r} changes neither an input nor the weights; "
            "pass the varied values, or leave it out"
        )
    weights = {
        (name, number, WEIGHT): varied.get((name, number, WEIGHT), sample.weight)
        for name, count in counts.items()
        for number in range(count)
    }
    size = sample.weight
    for (name, number, _), each in weights.items():
        if not each.sum() > 0:
            label = _label(name, number, counts[name])
            raise ValueError(f"the weights of {label} must have a positive sum")
        size = np.where(size != 0, size, each)
    ratios = {
        key: np.divide(each, size, out=np.ones(len(size)), where=size != 0)
        for key, each in weights.items()
    }
    own = {_PASSES: (sample.weight != 0).astype(float), _OWN_WEIGHT: size}
    # The weights come first, since they hold every side in the order in which it was given.
    return replace(sample, weight=size, varied=own | ratios | (varied | ratios))


def variations_of(sample: FitData, factor: float = 1.0) -> Variations:
    """The sample's variations, for events whose weights as given are multiplied by `factor`."""
    names = list(dict.fromkeys(name for name, _, _ in sample.varied if name))
    nominal, layers, sides = sample.extra | _values(sample), _layers(sample), []
    for (name, number, column), ratio in sample.varied.items():
        if name and column == WEIGHT:
            moves = np.zeros(len(ratio), dtype=bool)
            for each, values in nominal.items():
                if (name, number, each) in sample.varied:
                    moves |= differences(sample.varied[name, number, each], values)
            layer = layers.index((name, number)) + 1 if (name, number) in layers else 0
            sides.append(Side(2 * names.index(name) + number, ratio, layer, moves))
    own_weight = sample.varied[_OWN_WEIGHT] * factor
    return Variations(tuple(names), tuple(sides), sample.varied[_PASSES], own_weight)


def significance_of(
    sample: FitData, expected_events: float | None, masses: Floats | None
) -> Callable[..., Significance]:
    """Makes the objective for events whose weights are yields, or scale to so much signal.

    `masses` are the values of the variable to decorrelate from, if there is one.
    """
    side, weight = sample.target.astype(int), nominal_weights(sample)
    yields = np.bincount(side, weight, minlength=2)
    if not (yields > 0).all():
        raise ValueError("both signal and background are needed, but only one class has any weight")
    factor, protected = (expected_events or yields[1]) / yields[1], None
    if masses is not None:
        # The fit does not care at which end the signal lies, so cuts on either must be flat.
        protected = Protected(masses, sample.target, weight / yields[side], both_tails=True)
    return partial(
        Significance,
        sample.target,
        sample.weight / yields[side],
        protected=protected,
        variations=variations_of(sample, factor),
        yields=(factor * yields).tolist(),
    )


def nominal_weights(sample: FitData) -> Floats:
    return sample.weight * sample.varied[_PASSES] if sample.varied else sample.weight


def layered(sample: FitData, columns: Mapping[str, Any]) -> dict[str, Any]:
    """Some of the sample's columns, each followed by its values under every side that moves any."""
    layers = _layers(sample)
    return {
        name: concatenated([values, *(sample.varied.get((*it, name), values) for it in layers)])
        if layers
        else values
        for name, values in columns.items()
    }


def _values(sample: FitData) -> dict[str, Floats]:
    return sample.columns | {f"@{name}": values for name, values in sample.extra.items()}


def _layers(sample: FitData) -> list[tuple[str, int]]:
    moving = (key[:2] for key in sample.varied if key[0] and key[2] != WEIGHT)
    return list(dict.fromkeys(moving))


def _label(name: str, number: int, count: int) -> str:
    return f"the variation {name!r}" + (f" ({('up', 'down')[number]})" if count == 2 else "")


def _sides(name: Any, value: Any, part: VariedTable) -> list[Any]:
    if not isinstance(name, str) or not name or name in _RESERVED:
        raise ValueError(f"{part.parameter} cannot have a source called {name!r}; rename it")
    if not isinstance(value, tuple | list) or not len(value) or np.isscalar(value[0]):
        return [value]
    if len(value) > 2:
        raise ValueError(
            f"the variation {name!r} has {len(value)} members, but must be one side or a pair "
            "(up, down); pass each independent member as a variation of its own"
        )
    return list(value)


def _read(side: Any, part: VariedTable, label: str) -> dict[str, Floats]:
    """One side's weights, if it has any, and all that the fit reads from its varied table."""
    table, side = part.table, flattened(side)
    if isinstance(side, pd.Series) and side.name in table and side.name != part.weight_column:
        raise ValueError(
            f"{label} is one array, which stands for weights, but it has the name of the column "
            f"{side.name!r}; pass {{{side.name!r}: values}} to vary that column, or a plain array"
        )
    if not isinstance(side, pd.DataFrame | Mapping):
        if np.ndim(side) == 1:
            side = {WEIGHT: side}
        elif np.ndim(side) == 2 and np.shape(side)[1] == table.shape[1]:
            side = dict(zip(table.columns, side.T, strict=True))
        else:
            raise ValueError(
                f"{label} must be a table of the varied columns or an array of the varied weights, "
                f"not {type(side).__name__} of shape {np.shape(side)}"
            )
    _check_rows(side, part, label)
    varied, units = table.copy(deep=False), {**part.units, **stated_units(table)}
    try:
        for name in (name for name in side if name != WEIGHT):
            if is_jagged(side[name]):
                varied[name] = for_frame(lists_of(side, name, units.get(name)), name)
                continue
            is_number = np.asarray(bare(side[name])).dtype.kind in "biuf"
            varied[name] = (
                column_of(side, name, units.get(name)) if is_number else np.asarray(side[name])
            )
        found = dict(part.read(varied))
        for name in (part.weight_column, WEIGHT):
            if name is not None and name in side:
                found[WEIGHT] = finite(side[name], "the weight", len(table))
    except ValueError as error:
        raise ValueError(f"in {label}, {error}") from None
    return found


def _check_size(varied: Floats, nominal: Floats, column: str, label: str) -> None:
    both = (varied != 0) & (nominal != 0) & np.isfinite(varied) & np.isfinite(nominal)
    if not both.any():
        return
    factor = np.median(abs(varied[both])) / np.median(abs(nominal[both]))
    if not 1 / _LARGEST_FACTOR <= factor <= _LARGEST_FACTOR:
        what, advice = (
            ("the weights", "pass the varied weights in full, and not as factors")
            if column == WEIGHT
            else (repr(column.removeprefix("@")), "give it in the table's unit, or state its own")
        )
        raise ValueError(f"{label} changes {what} by a factor of {factor:.3g}; {advice}")


def _per_event(table: Any, name: str) -> np.ndarray:
    column = table[name]
    return totals(lists_of(table, name)) if is_jagged(column) else np.asarray(bare(column))


def _check_rows(side: Any, part: VariedTable, label: str) -> None:
    table = part.table
    advice = "it must hold the same events in the same order, with weight 0 for any that fail a cut"
    for name in side:
        if name != WEIGHT and name not in table:
            column_of(table, name, what=f"{label} changes {name!r}, but the table")
        shape = (len(side[name]),) if is_jagged(side[name]) else np.shape(side[name])
        if shape != (len(table),):
            raise ValueError(
                f"{label} has {int(np.prod(shape)):,} rows, but the table has {len(table):,}; "
                + advice
            )
        index = side[name].index if isinstance(side[name], pd.Series) else table.index
        if not (index.equals(table.index) or index.equals(pd.RangeIndex(len(table)))):
            raise ValueError(f"{label} has another index than the table; {advice}")
    step = max(len(table) // _COMPARED_ROWS, 1)
    correlations = []
    for name in (name for name in side if name not in (WEIGHT, part.weight_column)):
        ours, theirs = (pd.Series(_per_event(it, name)[::step]) for it in (table, side))
        if name in IDENTITY_COLUMNS and not ours.equals(theirs):
            raise ValueError(f"{label} has other events than the table; {advice}")
        if not all(it.dtype.kind in "biuf" for it in (ours, theirs)) or ours.equals(theirs):
            continue
        if name in part.fixed and not np.allclose(ours, theirs, equal_nan=True):
            raise ValueError(f"{label} changes {name!r}, which is what is to be learned; {advice}")
        if min(ours.nunique(), theirs.nunique()) > 2 and len(ours) >= _LEAST_ROWS:
            correlations.append(abs(ours.rank().corr(theirs.rank())))
    if correlations and max(correlations) < _LEAST_CORRELATION:
        raise ValueError(
            f"the values of {label} are unrelated to the table's, row by row; {advice}"
        )
