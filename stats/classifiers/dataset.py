"""Signal and background events with their weights, checked once for every method."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from dcsr.tables.frames import as_frame, in_units, units_of
from dcsr.tables.identity import Identity, event_numbers, events_of, first_rows
from dcsr.tables.roles import (
    NOT_CHOSEN,
    Role,
    Roles,
    Schema,
    assign_roles,
    left_out,
    role_table,
    with_role,
)
from dcsr.tables.weights import columns_holding, table_weights, without_events
from stats.base.estimates import Estimates, Flags, Floats, Indices, Tally
from stats.classifiers.inputs import likely_leaks, numeric_columns
from stats.cuts.curves import Efficiencies, score_cut
from stats.cuts.scanning import (
    UNGROUPED,
    Cut,
    Groups,
    SortedSample,
    checked_groups,
    checked_weights,
)
from stats.display import Row, Tabulated

LEAK = "separates the classes perfectly, a likely leak"


class LeakWarning(UserWarning):
    """A column separates signal from background too well to be physics."""


@dataclass(frozen=True)
class Dataset(Tabulated):
    """Labelled events. Build one with `Dataset.of` or `Dataset.from_samples`.

    `variables` are the inputs that methods use unless told otherwise; `table` may hold more
    columns. `process` numbers each row's entry in `processes`. Rows with the same number in
    `groups` always share a fold, and those with the same `first_row` are one event. Methods train
    with `weights` and take their figures with `judging_weights`, which differ only after
    `not_judged_on`.
    """

    table: pd.DataFrame
    variables: tuple[str, ...]
    is_signal: Flags
    weights: Floats
    judging_weights: Floats
    processes: tuple[str, ...]
    process: Indices
    groups: Indices
    leaks: tuple[str, ...]
    identity: Identity
    first_row: Indices
    column_roles: Roles

    @classmethod
    def of(
        cls,
        events: Any,
        labels: ArrayLike,
        weights: ArrayLike | None = None,
        *,
        variables: Sequence[str] | None = None,
        groups: ArrayLike | None = None,
        process: ArrayLike | None = None,
    ) -> "Dataset":
        """From a table or 2-d array, and labels that are 1 for signal and 0 for background.

        `weights` defaults to the column `weight` or a generator's weight, and 1 means none.
        `groups` are event numbers, and default to a column such as `event`. `process` names each
        event's sample. `variables` defaults to every numeric column that has no other role.
        """
        table = as_frame(events)
        label = _one_a_row(labels, table, "labels")
        if not np.isin(label, (0, 1)).all():
            raise ValueError("labels must be 1 for signal and 0 for background")
        uses = dict.fromkeys(columns_holding(label, table), Role("label", "passed as labels"))
        identity = Identity.of(table)
        if groups is not None:
            numbers = _one_a_row(groups, table, "event numbers")
            identity = replace(identity, number=event_numbers(numbers))
            role = Role("event number", "passed as groups")
            uses |= dict.fromkeys(columns_holding(numbers, table), role)
        if weights is not None and np.ndim(weights):
            _one_a_row(weights, table, "weights")
        weight, used = table_weights(table, weights, {*uses, *(variables or ())}, "weights")
        if process is None:
            process = np.array(["background", "signal"], object)[label.astype(int)]
        process = _one_a_row(process, table, "processes")
        parts = label.astype(bool), weight, process, identity
        return cls._checked(table, *parts, variables, uses | used)

    @classmethod
    def _checked(
        cls,
        table: pd.DataFrame,
        is_signal: Flags,
        weight: Floats,
        process: NDArray[Any],
        identity: Identity,
        variables: Sequence[str] | None,
        uses: Roles,
    ) -> "Dataset":
        codes, names = pd.factorize(process, use_na_sentinel=False)
        for code, name in enumerate(names):
            checked_weights(weight[codes == code], (codes == code).sum(), f"sample {str(name)!r}")
        checked_weights(weight[is_signal], is_signal.sum(), "signal")
        checked_weights(weight[~is_signal], (~is_signal).sum(), "background")
        table = table.reset_index(drop=True)
        roles, leaks = _choose_inputs(table, is_signal, variables, uses)
        # Samples number their events independently, so each is a source of its own.
        source = pd.factorize(identity.source.astype(np.int64) * len(names) + codes)[0]
        identity = replace(identity, source=source.astype(np.int32))
        first_row = np.asarray(events_of(table, identity), np.intp)
        # Rows of different samples may come from one collision, if they have one event number.
        together = np.where(identity.number > 0, first_rows(identity.number), first_row)
        inputs, processes = tuple(with_role(roles, "input")), tuple(map(str, names))
        parts = processes, codes, pd.factorize(together)[0], leaks, identity, first_row, roles
        return cls(table, inputs, is_signal, weight, weight, *parts)

    @classmethod
    def from_samples(
        cls,
        signal: Any,
        *backgrounds: Any,
        names: Sequence[str] | None = None,
        weights: Sequence[ArrayLike | None] | float | None = None,
        variables: Sequence[str] | None = None,
        group_by: str | None = None,
    ) -> "Dataset":
        """From a table or array for each sample, with `names` and `weights` in the same order.

        Columns are converted to the signal's units. `group_by` names the event-number column.
        """
        tables = [as_frame(sample) for sample in (signal, *backgrounds)]
        if names is None:
            numbered = [f"background {number}" for number in range(1, len(tables))]
            names = ["signal", *(["background"] if len(numbered) == 1 else numbered)]
        if weights is None or isinstance(weights, int | float):
            weights = [weights] * len(tables)
        if not len(set(names)) == len(names) == len(weights) == len(tables):
            raise ValueError(f"{len(tables)} samples need as many weights and different names")
        taken = {*(variables or ()), *filter(None, [group_by])}
        parts, uses = [], {group_by: Role("event number", "passed as group_by")} if group_by else {}
        is_weighted: dict[str, bool] = {}
        for name, table, given in zip(names, tables, weights, strict=True):
            own, used = table_weights(table, given, taken, "weights")
            parts.append(checked_weights(own, len(table), f"sample {name!r}"))
            uses |= used
            is_weighted |= {name: bool(used)} if given is None and name != names[0] else {}
        _require_same_weighting(is_weighted)
        table = _stack(dict(zip(names, tables, strict=True)), variables, group_by, uses)
        process = np.repeat(np.array(names, object), [len(part) for part in tables])
        identity = Identity.joined([Identity.of(it) for it in tables])
        if group_by is not None:
            identity = replace(identity, number=event_numbers(table[group_by].to_numpy()))
        weight = np.concatenate(parts)
        return cls._checked(table, process == names[0], weight, process, identity, variables, uses)

    @property
    def roles(self) -> pd.DataFrame:
        """Each column's role, and the reason for it."""
        inputs = with_role(self.column_roles, "input")
        dropped = dict.fromkeys(set(inputs) - set(self.variables), NOT_CHOSEN)
        added = dict.fromkeys(set(self.variables) - set(inputs), Role("input", "named"))
        return role_table(self.column_roles | dropped | added)

    def __len__(self) -> int:
        return len(self.table)

    def summary(self) -> pd.DataFrame:
        """The size of each sample. Effective events are (Σw)²/Σw², with an event's rows added."""
        rows = []
        for code, name in enumerate(self.processes):
            weights = self.weights[self.process == code]
            by_event = np.bincount(self.first_row[self.process == code], weights)
            effective = round(weights.sum() ** 2 / (by_event @ by_event))
            rows.append((name, len(weights), weights.sum(), effective, (weights < 0).sum()))
        columns = ["name", "events", "sum_of_weights", "effective_events", "negative_weights"]
        return pd.DataFrame(rows, columns=columns)

    def _rows(self) -> list[Row]:
        titled = self.summary().rename(columns=lambda name: name.replace("_", " ").capitalize())
        return titled.to_dict("records")

    def _caption(self) -> str:
        return f"Variables: {', '.join(self.variables[:20])}" + ", ..." * (len(self.variables) > 20)

    def inputs(
        self, variables: Sequence[str] | None = None, *, lists: bool = False
    ) -> pd.DataFrame:
        """The default or the named `variables` as floats with their units, or also as `lists`."""
        names = list(dict.fromkeys(self.variables if variables is None else variables))
        if not names:
            raise ValueError("no variables were given")
        return numeric_columns(self.table, names, lists)

    def by_class(self, values: ArrayLike) -> tuple[Floats, Floats, Floats, Floats]:
        """Signal values, background values and their judging weights, as `sic_curve` takes them."""
        column, weights = np.asarray(values, float), self.judging_weights
        signal, background = self.is_signal & (weights != 0), ~self.is_signal & (weights != 0)
        return column[signal], column[background], weights[signal], weights[background]

    @cached_property
    def events(self) -> Indices | None:
        """Each row's event, or None if no two rows are one event."""
        # A copy that stands in two samples is an event of each.
        return checked_groups(
            self.first_row * len(self.processes) + self.process, len(self), "table"
        )

    @property
    def class_groups(self) -> Groups:
        """The `groups` that go with `by_class`."""
        return UNGROUPED if self.events is None else self.by_class(self.events)[:2]

    def sorted_classes(self, values: Floats, folds: Indices) -> tuple[SortedSample, SortedSample]:
        """Signal and background in order of a value, with their judging weights and these folds."""
        signal, background = (
            SortedSample.of(
                values[side],
                self.judging_weights[side],
                name,
                folds=folds[side],
                groups=None if self.events is None else self.events[side],
            )
            for side, name in ((self.is_signal, "signal"), (~self.is_signal, "background"))
        )
        return signal, background

    def efficiencies(self, passed: Flags) -> Efficiencies:
        """The shares of the two classes that a cut keeps, given a flag for each event it keeps."""
        return score_cut(Cut(low=1), *self.by_class(passed), groups=self.class_groups)

    def yields(self, passed: Flags) -> Estimates:
        """The `signal`, `background`, `b_over_s` and `significance` (S/√B) within a cut."""
        signal, background = (
            Tally.of(self.judging_weights * (passed & side))
            for side in (self.is_signal, ~self.is_signal)
        )
        tallies = {"signal": signal, "background": background, "b_over_s": background / signal}
        tallies["significance"] = signal / background.sqrt()
        return Estimates({name: tally.estimate(self.groups) for name, tally in tallies.items()})

    def with_column(self, name: str, values: ArrayLike, unit: str | None = None) -> "Dataset":
        """With one more column, which is not among the default variables."""
        if name in self.table:
            raise ValueError(f"there is already a column {name!r}")
        column = pd.Series(_one_a_row(values, self.table, f"values of {name!r}"), name=name)
        table = pd.concat([self.table, column], axis=1)
        table.attrs["units"] = units_of(self.table) | ({} if unit is None else {name: unit})
        return replace(self, table=table)

    def not_judged_on(self, rows: ArrayLike) -> "Dataset":
        """The same events, with those flagged in `rows` still trained on but in no figure.

        Use it for events that chose a variable. The rest are reweighted to each sample's yield.
        """
        event = np.arange(len(self)) if self.events is None else self.events
        used = np.bincount(event, _one_a_row(rows, self.table, "flags"))[event] > 0
        names = np.array(self.processes, object)[self.process]
        used |= self.is_unjudged
        return replace(self, judging_weights=without_events(self.weights, used, names))

    @property
    def is_unjudged(self) -> Flags:
        """The events that `not_judged_on` has taken out of the figures."""
        return (self.judging_weights == 0) & (self.weights != 0)

    def folds(self, count: int, seed: int) -> Indices:
        """Each row's fold: groups are shuffled and dealt out sample by sample."""
        if count < 2:
            raise ValueError(f"at least 2 folds are needed, not {count}")
        _, first_rows = np.unique(self.groups, return_index=True)
        shuffled = np.random.default_rng(seed).permutation(len(first_rows))
        fold = np.empty(len(first_rows), np.intp)
        fold[np.lexsort((shuffled, self.process[first_rows]))] = np.arange(len(fold)) % count
        fold = fold[self.groups]
        for side, name in ((self.is_signal, "signal"), (~self.is_signal, "background")):
            if (np.bincount(fold[side], self.weights[side], count) <= 0).any():
                events = len(np.unique(self.groups[side]))
                raise ValueError(
                    f"the {name} has {events} distinct events or event numbers, "
                    f"too few to give each of {count} folds a positive weight"
                )
        return fold


def _one_a_row(values: Any, table: pd.DataFrame, what: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (len(table),):
        raise ValueError(f"there are {len(table)} events but {what} of shape {array.shape}")
    return array


def _require_same_weighting(is_weighted: Mapping[str, bool]) -> None:
    """A count of rows beside a sum of cross sections would mix the backgrounds at random."""
    if any(is_weighted.values()) and not all(is_weighted.values()):
        name = min(is_weighted, key=is_weighted.__getitem__)
        raise ValueError(
            f"the background {name!r} has no weight column, but another has; give `weights`"
        )


def _roles(table: pd.DataFrame, variables: Sequence[str] | None, uses: Roles) -> Roles:
    named = list(variables or ())
    uses = {name: role for name, role in uses.items() if name not in named and name in table}
    choices: dict[str, Any] = {"offered": variables, "named": named, "uses": uses}
    return assign_roles(Schema.of(table), weighting="given", has_classes=True, **choices)


def _choose_inputs(
    table: pd.DataFrame, is_signal: Flags, variables: Sequence[str] | None, uses: Roles
) -> tuple[Roles, tuple[str, ...]]:
    """The roles and the likely leaks, which stay inputs only if they were asked for by name."""
    roles = _roles(table, variables, uses)
    leaks = likely_leaks(numeric_columns(table, with_role(roles, "input")), is_signal)
    message = f"likely leak: {', '.join(map(repr, leaks))} separates the classes perfectly"
    if variables is None:
        roles = left_out(roles, dict.fromkeys(leaks, LEAK))
        message += ", and is used only if named as a variable"
    if not with_role(roles, "input"):
        raise ValueError(message if leaks else "the events have no numeric column to use as input")
    if leaks:
        warnings.warn(message, LeakWarning, stacklevel=4)
    return roles, tuple(leaks)


def _stack(
    samples: Mapping[str, pd.DataFrame],
    variables: Sequence[str] | None,
    group_by: str | None,
    uses: Roles,
) -> pd.DataFrame:
    tables = list(samples.values())
    needed = [name for it in tables for name in with_role(_roles(it, variables, uses), "input")]
    needed += filter(None, [group_by])
    for sample, table in samples.items():
        if lacking := [name for name in dict.fromkeys(needed) if name not in table]:
            raise ValueError(
                f"the samples' columns differ: {sample!r} lacks {', '.join(lacking[:12])}; "
                "name the variables that all of them have"
            )
    units = {name: unit for table in reversed(tables) for name, unit in units_of(table).items()}
    units = {name: unit for name, unit in units.items() if name not in uses}
    stacked = pd.concat([in_units(t, units) for t in tables], join="inner", ignore_index=True)
    stated = {name: role for table in tables for name, role in Schema.of(table).stated.items()}
    stacked.attrs = {"units": units, "roles": stated}
    return stacked
