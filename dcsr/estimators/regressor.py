"""`SymbolicRegressor`."""

import time
import warnings
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from random import Random
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from deap.base import Toolbox
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from dcsr.estimators import tables
from dcsr.estimators.guided import GuidedSearch
from dcsr.estimators.outliers import gross_outliers
from dcsr.estimators.scales import comes_near, hints_at_scales, need_scales
from dcsr.estimators.several import fit_each, targets_of
from dcsr.estimators.tables import FitData
from dcsr.estimators.variations import (
    VariedTable,
    check_expected_events,
    layered,
    refuse_unused,
    variations_of,
    with_variations,
)
from dcsr.objectives.base import LossEvents
from dcsr.objectives.builtin import REGRESSION_LOSSES, ResolutionLoss, objective_of
from dcsr.objectives.objective import Objective
from dcsr.search.checkpoint import Checkpoint, holding_checkpoint
from dcsr.search.constraints.shape import Ends, ShapeOptions
from dcsr.search.grammar import ScaleNeededError
from dcsr.search.long_sums import with_any_long_sum
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome, load_kernels
from dcsr.search.toolbox import make_toolbox
from dcsr.tables.arrays import Floats, Table, bare, stated_units, unit_of
from dcsr.tables.columns import finite
from dcsr.tables.dimensions import UnitSystem
from dcsr.tables.identity import row_hashes, signature
from dcsr.tables.lists import totals
from dcsr.tables.operators import MUL, operator_set
from dcsr.tables.placeholders import refuse_placeholders
from dcsr.tables.roles import with_role
from dcsr.tables.units import conversion
from dcsr.tables.wording import Argument, ParameterError

_LONGEST_SUM = 200


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicRegressor(RegressorMixin, GuidedSearch):
    """Evolves a formula in the target's unit.

    `SymbolicSearch` and `GuidedSearch` have the shared parameters.

    Parameters
    ----------
    target_unit : str
        The unit of `y`, unless its table states it. Several targets may have a mapping or a list.
    loss : str, Objective or callable
        "squared", "absolute", "relative", "relative_rms", "resolution", an `Objective` of your
        own, or a function of the arrays `(target, prediction)` that returns each event's loss.
    scales : "auto" or bool
        Whether constants with a unit may be fitted, such as the lifetime in exp(−t/τ). By default
        they are taken only if no formula without them comes near, so never for a mass variable.
    max_size : int
        The most nodes in a formula. By default 40, but 200 for a plain sum of terms that predicts
        clearly better than any shorter formula.
    keep_outliers : bool
        Under "squared": fit the gross outliers of the target too. By default they are left out,
        with a warning.
    positive : bool
        Allow only formulas that are proved to be above 0 throughout the `ranges`.
    bounds : pair
        Likewise for the least and the greatest value, in the target's unit. Either may be None.
    hypothesis, window : float
        Under "resolution": the one target value to be best around, and the half-width of the
        range that counts as near a value. By default every value, and an eighth of the range.
    given : str or observable
        Under "resolution": a column or formula to which the result should add most.
    expected_events : float
        Under "resolution" with the `variations` of `fit`: the number of signal events in the
        measurement. The loss is then the total error on the target, statistical and systematic.

    Attributes
    ----------
    formula_ : Formula
    front_ : DataFrame
        The best formula of each size, with its training and validation loss. With
        `expected_events`, `error_statistical` and `error_NAME` break the validation error down.
    history_ : DataFrame
        The best training loss after each generation; past 10,000, after every few.
    outliers_ : array of int
        The positions of the rows that were left out as gross outliers.
    scales_ : bool
        Whether the search that gave `formula_` could fit scales.
    seed_, generations_ : int
        As `random_state` and `generations`, they repeat this fit.
    """

    target_unit: Any = None
    loss: str | Objective | Callable[[Floats, Floats], Floats] = "squared"
    scales: bool | Literal["auto"] = "auto"
    max_size: int | None = None  # type: ignore[assignment]
    keep_outliers: bool = False
    positive: bool = False
    bounds: Ends | None = None
    hypothesis: float | None = None
    window: float | None = None
    given: Any = None
    expected_events: float | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @holding_checkpoint
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        background: Table = None,
        background_weight: Any = None,
        variations: Mapping[str, Any] | None = None,
        background_variations: Mapping[str, Any] | None = None,
    ) -> Self:
        """`y` may have several columns, each of which gets a search with the whole budget.

        Without weights, those of a table's `weight` column are used; pass 1 for none.

        `background` events are for the resolution loss. Their weights sum to their expected
        number, as the signal's do at each value of the target.

        `variations` are for the resolution loss too. Each source of systematic error has a table
        of the columns that it changes, for the same rows one standard deviation up, or an array of
        their varied weights, or a pair (up, down) of either. A table may have the varied weights
        in the column "@weight". `background_variations` are the same for the background, and a
        name that is in both is one source."""
        varied = {"variations": variations, "background_variations": background_variations}
        if (targets := targets_of(y)) is not None:
            others = {"background": background, "background_weight": background_weight, **varied}
            units = self._target_units(list(targets))
            fit_each(
                self, X, targets, [*targets.values()], units, sample_weight=sample_weight, **others
            )
            return self
        table, start = self._begin(X, y)
        sample, unit, parts = self._read(table, y, sample_weight, background, background_weight)
        sample = self._with_variations(
            sample, [each for each, _ in parts], background_weight, varied
        )
        weights = np.split(sample.weight, [len(table)])
        parts = [(each, weight) for (each, _), weight in zip(parts, weights, strict=False)]
        loss = sample.described(self._objective())
        size = self._limited.max_size
        checkpoint = self._checkpoint(sample, target_unit=unit, loss=loss, max_size=size)
        # Compiling does not count towards `max_time`, though the search for outliers does.
        start -= time.perf_counter()
        load_kernels()
        start += time.perf_counter()
        sample = self._without_outliers(sample)
        problem, outcome = self._search_with_any_scales(sample, unit, start, checkpoint)
        outcome = with_any_long_sum(problem, outcome, self.max_size or _LONGEST_SUM)
        self.scales_ = problem.has_scales
        more = {}
        if self.expected_events and not sample.varied:
            widths = [problem.objective.figure(each.validation_loss) for each in outcome.front]
            more["error_statistical"] = np.divide(widths, np.sqrt(self.expected_events))
        self._keep(problem, outcome, unit, **more)
        tables.remember_events(self.front_["formula"].tolist(), *parts)
        return self

    def predict(self, X: Table) -> Floats:
        """One value per event, or a column for each of several targets."""
        if hasattr(self, "estimators_"):
            return np.column_stack([each.predict(X) for each in self.estimators_.values()])
        return self._values(X)

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        if hasattr(self, "estimators_"):
            given, parts = targets_of(y) or {}, self.estimators_
            if len(given) != len(parts):
                raise ValueError(f"y must have the {len(parts)} targets of the fit")
            if given.keys() != parts.keys():
                given = dict(zip(parts, given.values(), strict=True))
            return float(
                np.mean([it.score(X, given[key], sample_weight) for key, it in parts.items()])
            )
        weights = self._scoring_weights(X, sample_weight)
        if (unit := unit_of(y)) is not None and self.formula_.unit:
            y = bare(y) * conversion("target", unit, self.formula_.unit)
        return float(super().score(X, bare(y), weights))

    def toolbox(self, X: Table, y: Any, sample_weight: Any = None) -> Toolbox:
        """This problem as a DEAP toolbox, for `eaSimple` and DEAP's other algorithms."""
        table, _ = self._begin(X, y)
        sample, unit, _ = self._read(table, y, sample_weight, None, None)
        problem = self._regression(sample.shuffled(self.seed_), unit, self._forces_scales)
        return make_toolbox(problem, self.name, unit, Random(self.seed_))

    def _check_parameters(self) -> None:
        GuidedSearch._check_parameters(self._limited)
        if isinstance(self.target_unit, Mapping | list | tuple):
            raise ValueError(
                f"target_unit must be one unit for one target, not {self.target_unit!r}"
            )
        if not isinstance(self.scales, bool | np.bool_) and self.scales != "auto":
            raise ValueError(f"scales must be 'auto', True or False, not {self.scales!r}")
        if self._forces_scales and not self._can_fit_scales:
            raise ParameterError(
                Argument("scales", True),
                " needs * among the operators, and a loss other than the resolution, which is for "
                "mass variables; declare a scale for those in ",
                Argument("constants"),
            )

    def _target_units(self, names: list[Any]) -> dict[Any, dict[str, Any]]:
        """The parameter `target_unit` of the search for each of several targets."""
        units: Any = self.target_unit
        if not isinstance(units, Mapping | list | tuple):
            return {}
        if not isinstance(units, Mapping) and len(units) == len(names):
            units = dict(zip(names, units, strict=True))
        if not isinstance(units, Mapping) or not set(units) <= set(names):
            raise ValueError(f"target_unit must give the units of the targets {names}")
        return {name: {"target_unit": units.get(name)} for name in names}

    def _shape(self) -> ShapeOptions:
        limits = self.monotonic or {}, self.ranges or {}, bool(self.positive), self.bounds
        return ShapeOptions(*limits)

    @property
    def _limited(self) -> Self:
        """The estimator with the limit on size that its trees have."""
        usual = GuidedSearch.max_size
        return copy(self).set_params(max_size=usual) if self.max_size is None else self

    def _without_outliers(self, given: FitData) -> FitData:
        """The shuffled events to search on. Sets `outliers_`."""
        sample, self.outliers_ = given.shuffled(self.seed_), np.array([], np.intp)
        if self.keep_outliers or not (isinstance(self.loss, str) and self.loss == "squared"):
            return sample
        columns = [totals(each) for each in sample.columns.values()]
        flags = gross_outliers(columns, sample.target, sample.weight, self._rough_fit)
        if not flags.any():
            return sample
        # The shuffled events are known by their values, since copies among them are merged.
        wanted, known = (
            row_hashes([it.target, *map(signature, it.columns.values())])
            for it in (sample.take(np.flatnonzero(flags)), given)
        )
        self.outliers_ = rows = np.flatnonzero(np.isin(known, wanted) & (given.weight != 0))
        worst = rows[np.argmax(abs(given.target[rows] - np.median(sample.target)))]
        warnings.warn(
            f"{len(rows):,} of {np.count_nonzero(given.weight):,} rows are left out of the fit as "
            "gross outliers, which neither the inputs nor a tail of the target explain; the worst "
            f"is {given.target[worst]:.4g} in row {worst}, counting from 0; "
            f"{Argument('keep_outliers', True)} fits them too",
            stacklevel=4,
        )
        return sample.take(np.flatnonzero(~flags))

    def _rough_fit(self, inputs: Floats, target: Floats) -> Callable[[Floats], Floats]:
        """A formula from a search of a second or so, without units."""
        model = SymbolicRegressor(
            keep_outliers=True, max_size=30, generations=3, population_size=64, n_jobs=1
        ).set_params(random_state=self.seed_, genuine=self.genuine)
        return model.fit(inputs, target).predict

    @property
    def _forces_scales(self) -> bool:
        return self.scales != "auto" and bool(self.scales)

    @property
    def _can_fit_scales(self) -> bool:
        is_resolution = isinstance(objective_of(self.loss, REGRESSION_LOSSES), ResolutionLoss)
        return not is_resolution and MUL in operator_set(self.operators)

    def _search_with_any_scales(
        self, sample: FitData, unit: str | None, start: float, checkpoint: Checkpoint
    ) -> tuple[Problem, Outcome]:
        """One search, or, if the events hint at a scale, one without scales and one with them."""
        build = partial(self._regression, sample, unit)
        if self.scales != "auto" or not self._can_fit_scales:
            return self._search(partial(build, self._forces_scales), start, checkpoint)
        is_open = hints_at_scales(sample, self.inputs_, unit, self.constants or {})
        first = copy(self) if is_open else self
        if is_open and self.max_time:
            first.max_time = self.max_time / 2
        try:
            problem, outcome = first._search(partial(build, False), start, checkpoint)
        except ScaleNeededError as error:
            found = self._search(partial(build, True), start, checkpoint)
            reason = error.reason
        else:
            self.forbidden_, self._reached = first.forbidden_, first._reached
            if not is_open or outcome.interrupted or comes_near(problem, outcome):
                return problem, outcome
            found = self._search(partial(build, True), start, checkpoint, number=1)
            if not need_scales(problem, outcome, found[1]):
                return problem, replace(outcome, interrupted=found[1].interrupted)
            reason = "no formula without one comes near the target"
        refusal = Argument("scales", False)
        warnings.warn(
            f"the formula may hold fitted constants with a unit, since {reason}; "
            f"{refusal} rules them out",
            stacklevel=4,
        )
        return found

    def _read(
        self, table: pd.DataFrame, y: Any, weight: Any, background: Table, background_weight: Any
    ) -> tuple[FitData, str | None, list[tuple[pd.DataFrame, Floats]]]:
        """The events, the target's unit, and each table with its weights."""
        objective = self._objective(background)
        side = self._side_columns(table, objective)
        name = tables.own_name(y)
        label = "the target" if name is None else f"the target {name!r}"
        target = finite(column_or_1d(bare(y), warn=True), label, len(table))
        names, weight = self._assign_roles(table, y, weight, has_classes=False, side=side)
        # A target that was computed from a column has that column's name, but not its unit.
        name = name if name not in table or self._roles[name][0] == "target" else None
        refuse_placeholders(target, label, self.genuine, str(name or ""))
        parts = [(table, weight)]
        stated = {**stated_units(y), **stated_units(table)}.get(name) if name else unit_of(y)
        sample = self._without_scales(self._sample(table, names, target, weight), stated)
        objective._check_target(target, sample.weight != 0, label)
        sample = replace(sample, extra=side | self._given(table))
        if background is not None:
            others = self._table(background, reset=False)
            own = tables.event_weights(others, background_weight, names, "background_weight")[0]
            parts.append((others, own))
            sample = sample.joined(
                FitData(
                    self._columns(others, "the background"),
                    np.full(len(others), np.nan),
                    own,
                    self._given(others),
                    tables.repeated_events(others),
                )
            )
        return sample, self._unit(label, stated), parts

    def _with_variations(
        self,
        sample: FitData,
        parts: list[pd.DataFrame],
        background_weight: Any,
        given: dict[str, Any],
    ) -> FitData:
        """`parts` are the tables of the signal and any background, and `given` their variations."""
        if not isinstance(self._objective(), ResolutionLoss):
            refuse_unused(self.loss, "resolution", **given, expected_events=self.expected_events)
        if all(each is None or (isinstance(each, Mapping) and not each) for each in given.values()):
            return sample
        if given["background_variations"] and len(parts) == 1:
            raise ValueError("background_variations need the background events, as `background`")
        if self.expected_events is None:
            raise ParameterError(
                "the total error needs the number of signal events in the measurement, to weigh "
                "the statistical error against the variations; pass ",
                Argument("expected_events"),
            )

        def read(table: pd.DataFrame) -> dict[str, Floats]:
            return self._columns(table) | {f"@{k}": v for k, v in self._given(table).items()}

        holders = [self._weight_column]
        if len(parts) > 1:
            roles = tables.event_weights(parts[1], background_weight, self.inputs_)[1]
            own = with_role(roles, "weight") if background_weight is None else []
            holders.append(next(iter(own), None))
        shared = self._columns_of_y(), self.inputs_
        varied = [
            VariedTable(table, given[parameter], read, holder, *shared, parameter)
            for table, parameter, holder in zip(parts, given, holders, strict=False)
        ]
        return with_variations(sample, varied)

    def _without_scales(self, sample: FitData, stated_unit: str | None) -> FitData:
        """A constant with a unit takes part only if a parameter names it."""
        if self.inputs is not None or not isinstance(self.units, Mapping | None):
            return sample
        named = {*(self.units or ()), *chain(*(self.vectors or {}).values())}
        # This name is longer than any column's, so it hides none.
        target = max(sample.columns, key=len) + " target"
        found = tables.scales_among(
            [name for name in sample.columns if name not in named],
            sample.columns | {target: sample.target},
            self.inputs_ | {target: self.target_unit or stated_unit},
            self.constants or {},
        )
        columns = {name: values for name, values in sample.columns.items() if name not in found}
        if scales := ", ".join(map(repr, found)):
            if not columns:
                raise ValueError("every input is constant; name those to use in inputs=[...]")
            warnings.warn(
                f"{scales} left out as a constant with a unit; to use it, name it in inputs",
                stacklevel=4,
            )
        self._leave_out(sample.columns.keys() - columns.keys(), "a constant with a unit")
        self.inputs_ = {name: self.inputs_[name] for name in columns}
        return replace(sample, columns=columns)

    def _objective(self, background: Table = None) -> Objective:
        objective = objective_of(self.loss, REGRESSION_LOSSES)
        if isinstance(objective, ResolutionLoss):
            if self.window is not None and not self.window > 0:
                raise ValueError(f"window must be positive, not {self.window!r}")
            check_expected_events(self.expected_events)
            return replace(
                objective,
                hypothesis=self.hypothesis,
                window=self.window,
                expected_events=self.expected_events,
            )
        options = {"hypothesis": self.hypothesis, "window": self.window, "given": self.given}
        for option, value in (options | {"background": background}).items():
            if value is not None:
                raise ValueError(f"{option} belongs to the resolution loss, not to {self.loss!r}")
        return objective

    def _given(self, table: pd.DataFrame) -> dict[str, Floats]:
        if self.given is None:
            return {}
        return {"given": self._variable(table, self.given, "the given variable")}

    def _unit(self, label: str, stated: str | None) -> str | None:
        units = [unit for unit in self.inputs_.values() if unit is not None]
        if self.units is False or (not units and self.target_unit is None):
            return None
        if conversion("target", stated, self.target_unit) != 1:
            raise ValueError(f"{label} is in {stated} by its table, not in {self.target_unit}")
        unit = stated if self.target_unit is None else self.target_unit
        if unit is None and any(UnitSystem().resolve(each)[0].powers for each in units):
            raise ValueError(f"{label} has no unit; give target_unit ('' for a pure number)")
        return unit

    def _regression(self, sample: FitData, unit: str | None, scales: bool) -> Problem:
        vocabulary = self._vocabulary(sample, unit)
        factor = vocabulary.target_factor
        constant = vocabulary.constant_in(vocabulary.target)
        side = tuple(layered(sample, {f"@{k}": v for k, v in sample.extra.items()}).values())
        varied = variations_of(sample) if sample.varied else None
        events = LossEvents(sample.target * factor, sample.weight, side, factor, constant, varied)
        objective = self._objective()._for_regression(events)
        return self._limited._problem(vocabulary, objective, vocabulary.target, scales)
