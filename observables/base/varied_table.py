"""Events under several variations, held in one table whose rows line up.

Beside the nominal columns, that table has the `WEIGHT` of each row and whether it `PASSED` the
cuts. Each member of a variation adds a column, named by `key_of`, for any of these that it changes.
"""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dcsr.tables.arrays import Floats
from dcsr.tables.weights import Weights
from observables.base.names import choices, listing
from observables.base.variation import Variation

WEIGHT, PASSED = "@weight", "@passed"


def key_of(member: str | None, name: str) -> str:
    """The column that holds a member's values, or the nominal ones if the member is None."""
    return name if member is None else f"@{member}/{name}"


def member_and_name(key: str) -> tuple[str | None, str]:
    """This undoes `key_of`."""
    member, slash, name = key.partition("/")
    return (member[1:], name) if slash and key.startswith("@") else (None, key)


def completed(table: pd.DataFrame, keys: Iterable[str]) -> pd.DataFrame:
    """The table with the nominal values in each member's column that it lacks."""
    names = {key: member_and_name(key)[1] for key in keys if key not in table}
    copies = {key: name for key, name in names.items() if name in table}
    return picked(table, {name: name for name in table} | copies) if copies else table


def with_same_members(tables: Sequence[pd.DataFrame]) -> list[pd.DataFrame]:
    """The tables, ready to be joined although a variation changes only some of them."""
    keys = list(dict.fromkeys(key for table in tables for key in table))
    return [completed(table, keys) for table in tables]


def as_member(table: pd.DataFrame, members: Sequence[str], keys: Iterable[str]) -> pd.DataFrame:
    """Further rows for a table with the columns `keys`, which pass only under the `members`."""
    flags = [key for key in keys if member_and_name(key)[1] == PASSED]
    passing = [key_of(member, PASSED) for member in members]
    return assigned(completed(table, keys), {key: key in passing for key in [*flags, *passing]})


def assigned(table: pd.DataFrame, values: Mapping[str, Any]) -> pd.DataFrame:
    """As `DataFrame.assign`, which warns when it is given the hundreds of columns of a PDF set."""
    columns = {**dict(pd.DataFrame(table, copy=False).items()), **values}
    result = pd.DataFrame(columns, table.index, copy=False)
    result.attrs = deepcopy(table.attrs)
    return result


def picked(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
    """A table of the column `names[key]`, with its unit, under each key."""
    result = pd.DataFrame(table, copy=False)[list(names.values())].set_axis(list(names), axis=1)
    units = table.attrs.get("units", {})
    result.attrs = {**table.attrs, "units": {k: units[v] for k, v in names.items() if v in units}}
    return result


@dataclass(frozen=True, eq=False)
class VariedTable:
    """The events that pass the cuts nominally or under any variation. `Events.varied` makes it.

    Parameters
    ----------
    whole
        The nominal and the varied columns. Use `table`, `tables` and `for_fit` to get at them.
    variations
        The variations, in the order in which they were declared.
    """

    whole: pd.DataFrame
    variations: Sequence[Variation]

    def __len__(self) -> int:
        return len(self.whole)

    def __getitem__(self, rows: Any) -> "VariedTable":
        return VariedTable(self.whole[rows], self.variations)

    def __repr__(self) -> str:
        return f"<{len(self):,} events varied by {listing(it.name for it in self.variations)}>"

    @property
    def table(self) -> pd.DataFrame:
        """The nominal values of every row, followed by its identity."""
        return self.table_of(None)

    @property
    def weights(self) -> Weights:
        """The nominal weights, which are 0 where an event fails the nominal cuts."""
        return self.weights_of(None)

    def variation(self, name: str) -> Variation:
        """The variation that has this `name`."""
        known = {it.name: it for it in self.variations}
        if name not in known:
            raise ValueError(f"no variation {name!r}; there are {choices(name, known) or 'none'}")
        return known[name]

    def tables(self, name: str | None = None) -> list[tuple[pd.DataFrame, Floats]]:
        """For each member of a variation, the events that pass its cuts and their weights.

        Without a `name`, the one entry is the nominal events.
        """
        members: Sequence[str | None] = [None] if name is None else self.variation(name).members
        kept = [(member, self.passed(member)) for member in members]
        return [(self.table_of(it)[rows], self.weights_of(it)[rows]) for it, rows in kept]

    def table_of(self, member: str | None) -> pd.DataFrame:
        """The values of every row under a `member`, such as `"jes_up"`."""
        return picked(self.whole, {name: self._key(member, name) for name in self.names})

    def passed(self, member: str | None = None) -> np.ndarray:
        """Which rows pass the cuts under a `member`, or nominally."""
        return self._plain[self._key(member, PASSED)].to_numpy(bool)

    @property
    def passed_any(self) -> np.ndarray:
        """Which rows pass the cuts nominally or under any member."""
        flags = [key for key in self.whole if member_and_name(key)[1] == PASSED]
        return self._plain[flags].to_numpy(bool).any(axis=1)

    def weights_of(self, member: str | None) -> Weights:
        """The weights under a `member`, which are 0 where an event fails its cuts."""
        weights = self._plain[self._key(member, WEIGHT)].to_numpy(float)
        return np.where(self.passed(member), weights, 0.0)

    def changed(self, name: str) -> list[str]:
        """The columns whose values differ under any member of the variation with this `name`."""
        found = {it for member in self.variation(name).members for it in self._changed(member)}
        return [name for name in self.names if name in found]

    def changes_anything(self, name: str) -> bool:
        """Whether the variation with this `name` changes a value, a weight, or what passes."""
        nominal, members = self.weights, self.variation(name).members
        return any(
            self._changed(it) or not np.array_equal(self.weights_of(it), nominal, equal_nan=True)
            for it in members
        )

    def for_fit(self, columns: Iterable[str] | None = None) -> dict[str, Any]:
        """What an estimator takes as `fit(X, y, sample_weight=weights, variations=...)`.

        A value is one side, or a pair of the up and the down. A side is an array of the varied
        weights, or a table of the changed columns. If the weights change too, as they do when
        events cross a cut, that table holds them in the column "@weight".

        An envelope is represented by the two members whose weights differ most, and a PDF set by
        the principal components of its weights. A variation of size zero, or one for other
        samples, is left out.

        Parameters
        ----------
        columns
            The columns of `X`. By default, all of them.
        """
        names = self.names if columns is None else list(columns)
        result: dict[str, Any] = {}
        for variation in (it for it in self.variations if self.changes_anything(it.name)):
            members = variation.members
            sides = [self._side(member, names) for member in members]
            if variation.combination == "pair":
                result[variation.name] = tuple(sides) if sides[1:] else sides[0]
            elif any(isinstance(side, pd.DataFrame) for side in sides):
                raise ValueError(
                    f"a formula cannot be learned with the {variation.combination} "
                    f"{variation.name!r}, whose members change the inputs; give an up and a down"
                )
            elif variation.combination == "envelope":
                result[variation.name] = _furthest_apart(np.array([self.weights, *sides]))
            else:
                sources = variation.sources(self.weights, sides)
                result |= {name: up for name, (up, _) in sources.items()}
        return result

    def _side(self, member: str, names: list[str]) -> pd.DataFrame | Floats:
        weights, passed = self.weights_of(member), self.passed(member)
        changed = [name for name in self._changed(member) if name in names]
        if not changed:
            return weights
        side = picked(self.whole, {name: key_of(member, name) for name in changed})
        for name in changed if not passed.all() else ():
            # An event that fails may have no value, as when its jet falls below a threshold.
            side[name] = side[name].where(passed, self._plain[name])
        return side if np.array_equal(weights, self.weights) else assigned(side, {WEIGHT: weights})

    def filled(self) -> "VariedTable":
        """The same, but a row that fails nominally has the values of a member in which it passes.

        Its nominal values may be missing, and have a weight of 0, so they only have to be usable.
        """
        whole, pending = self.whole.copy(deep=False), ~self.passed()
        for member in (it for variation in self.variations for it in variation.members):
            if (rows := pending & self.passed(member)).any():
                for name in self.varied_names(member):
                    absent = rows & self._plain[name].isna().to_numpy()
                    if absent.any():
                        whole[name] = whole[name].mask(absent, self._plain[key_of(member, name)])
                pending &= ~rows
        return VariedTable(whole, self.variations)

    @cached_property
    def _plain(self) -> pd.DataFrame:
        """The table without its `attrs`, which pandas would copy into each column taken."""
        return pd.DataFrame(self.whole, copy=False)

    @cached_property
    def names(self) -> list[str]:
        """The columns of `table`."""
        nominal = (key for key in self.whole if member_and_name(key)[0] is None)
        return [name for name in nominal if name not in (WEIGHT, PASSED)]

    def _key(self, member: str | None, name: str) -> str:
        key = key_of(member, name)
        return key if key in self.whole else name

    def varied_names(self, member: str) -> list[str]:
        """The columns for which a `member` has values of its own."""
        return [name for name in self.names if key_of(member, name) in self.whole]

    def _changed(self, member: str) -> list[str]:
        rows, plain = self.passed(member), self._plain
        names = self.varied_names(member)
        return [it for it in names if _differ(plain[key_of(member, it)][rows], plain[it][rows])]


def _differ(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return not np.array_equal(first, second, equal_nan=True)
    return not first.equals(second)


def _furthest_apart(weights: Floats) -> tuple[Floats, Floats]:
    """The two rows that differ most, with the one of the larger sum first."""
    shifts = weights - weights[0]
    products = shifts @ shifts.T
    distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    down, up = sorted(weights[list(divmod(int(distances.argmax()), len(weights)))], key=np.sum)
    return up, down
