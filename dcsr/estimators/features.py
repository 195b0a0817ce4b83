"""`SymbolicFeatures`."""

import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.base import TransformerMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from dcsr.estimators import tables
from dcsr.estimators.base import SymbolicSearch, balanced
from dcsr.estimators.baseline import out_of_fold_logits, without_outliers
from dcsr.estimators.protection import prepare_leaves, warn_of_sculpting
from dcsr.estimators.shortening import shortest
from dcsr.estimators.tables import FitData
from dcsr.estimators.variations import (
    VariedTable,
    layered,
    nominal_weights,
    significance_of,
    wants_significance,
    with_variations,
)
from dcsr.formulas.formula import Formula
from dcsr.notebook import FormulaTable
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.decorrelation import Protected
from dcsr.objectives.improvement import Improvement, unwrapped
from dcsr.objectives.significance import Significance
from dcsr.search.checkpoint import holding_checkpoint
from dcsr.search.finishing import Finalist
from dcsr.search.problem import Problem
from dcsr.search.running import Outcome, load_kernels
from dcsr.search.subsampling import Subsample
from dcsr.search.vectors import Vectors
from dcsr.tables.arrays import Floats, Table, stated_units
from dcsr.tables.columns import column_of, values_of
from dcsr.tables.frames import frame_of
from dcsr.tables.jagged import flattened
from dcsr.tables.lists import flat, mixed, totals
from dcsr.tables.placeholders import refuse_placeholders

MAX_FORMULAS = 100
# The search does without this share of the events, to use columns that are seldom missing.
_MOST_INCOMPLETE = 0.1
_FORMULA_LISTS = {"formulas_", "short_formulas_"}


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicFeatures(TransformerMixin, SymbolicSearch):
    """Evolves the short formulas that add most to a boosted classifier, one after another.

    `transform` gives the baseline columns and then the learned ones. In a pipeline, formulas are
    learned within each training fold. `SymbolicSearch` has the shared parameters; `generations`
    and `max_time` are for each formula. An input that is missing in over a tenth of the events
    enters no formula.

    Parameters
    ----------
    n_formulas : int
        How many to learn. There are fewer if a search only repeats an earlier formula.
    baseline : sequence of str
        The columns that the classifier has already. By default, the inputs that are no lists.
    decorrelate : str or observable
        A column or formula, such as a mass. Formulas then gain only by what they add at equal
        values of it, and the background's efficiency for cuts on each is flat in it. Events in
        which it is missing are left out of the search.
    loss : "significance"
        Maximise the expected significance of a binned fit to the classifier's score and the formula
        together, profiled over the `variations` of `fit` and with the simulation's errors. By
        default, formulas lower the classifier's log-loss.
    expected_events : float
        As for `SymbolicClassifier`.

    Attributes
    ----------
    formulas_ : list of Formula
    short_formulas_ : list of Formula
        For each, the shortest formula of its search that keeps 90% of its gain.
    gains_ : list of float
        The log-loss that each takes off the classifier before it, on validation events. Under
        "significance", it is the significance that each adds.
    inputs_, baseline_ : dict
        The columns learned from and those passed on, with their units.
    interrupted_ : bool
        Whether Ctrl-C ended the search, which may then have fewer formulas.
    """

    n_formulas: int = 3
    baseline: Sequence[str] | None = None
    decorrelate: Any = None
    loss: str | None = None
    expected_events: float | None = None
    max_size: int = 20

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # scikit-learn's way to say that y has two classes.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    @holding_checkpoint
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        variations: Mapping[str, Any] | None = None,
    ) -> Self:
        """`variations` are for the significance loss, and are as for `SymbolicRegressor.fit`."""
        if self.loss not in (None, "log_loss", "significance"):
            raise ValueError(f"unknown loss {self.loss!r}; choose from log_loss, significance")
        is_binned = wants_significance(self.loss, variations, self.expected_events)
        if not isinstance(self.n_formulas, Integral) or not 1 <= self.n_formulas <= MAX_FORMULAS:
            raise ValueError(
                f"n_formulas must be a whole number from 1 to {MAX_FORMULAS}, "
                f"not {self.n_formulas!r}"
            )
        load_kernels()
        table, start = self._begin(X, y)
        labels = self._labels(y, len(table))
        offered, weight = self._assign_roles(table, y, sample_weight, has_classes=True)
        baseline = [self.baseline] if isinstance(self.baseline, str) else self.baseline
        units = {**stated_units(table), **(tables.input_units(table, offered, self.units) or {})}
        ordinary = [name for name in offered if name not in self._list_columns]
        self.baseline_: dict[str, str | None] = {
            name: units.get(name) for name in (ordinary if baseline is None else baseline)
        }
        names = [f"{self.name}_{number}" for number in range(1, self.n_formulas + 1)]
        if taken := next((name for name in names if name in table), None):
            raise ValueError(f"the table has a column {taken!r} already; choose another name")

        def read(events: pd.DataFrame) -> dict[str, Any]:
            inputs = {name: values_of(events, name) for name in offered}
            return inputs | {name: column_of(events, name) for name in self.baseline_}

        known = read(table)
        self._roles |= {it: ("input", "of the baseline") for it in known if it not in offered}
        given = FitData(known, labels, weight, event=tables.repeated_events(table))
        if (variable := self.decorrelate) is not None:
            values = variable(table) if callable(variable) else column_of(table, variable)
            values = np.asarray(values, float)
            refuse_placeholders(values, "the variable to decorrelate from", self.genuine)
            given = replace(given, extra={"nuisance": values})
        if is_binned:
            own = read, self._weight_column, self._columns_of_y(), units
            given = with_variations(given, [VariedTable(table, variations, *own)])
        sample, vectors, masses = self._complete_sample(table, offered, given)
        shares = balanced(replace(sample, weight=nominal_weights(sample))) if is_binned else sample
        shares = balanced(replace(shares, weight=without_outliers(shares.weight, sample.target)))
        protected, emphasis = None, shares.weight
        if masses is not None:
            protected = Protected(masses, sample.target, emphasis, both_tails=True)
            emphasis = protected.equalised
        bind: Callable[..., BoundObjective] = (
            significance_of(sample, self.expected_events, masses)
            if is_binned
            else partial(Improvement, sample.target, emphasis, protected=protected)
        )
        checkpoint = self._checkpoint(given, baseline=list(self.baseline_))
        vocabulary = copy(self).set_params(vectors=vectors)._vocabulary(sample)
        prepare_leaves(self, vocabulary, protected)

        self.formulas_: list[Formula] = []
        self.short_formulas_: list[Formula] = []
        self.gains_: list[float] = []
        features = list(layered(sample, sample.extra).values())
        for number, name in enumerate(names):
            logits = out_of_fold_logits(features, sample.target, emphasis)
            if not features:
                # With no baseline, the log-odds are zero under each variation too.
                logits = np.zeros(len(next(iter(vocabulary.columns.values()))))
            objective = bind(baseline=logits)
            build = partial(self._problem, vocabulary, objective, None)
            problem, outcome = self._search(build, start, checkpoint, number)
            chosen = outcome.chosen
            formula = Formula.from_tree(unwrapped(chosen.shown, vocabulary.non_negative), name)
            values, self.interrupted_ = formula(vocabulary.columns), outcome.interrupted
            if any(_in_one_order(values, each) for each in features[len(sample.extra) :]):
                # A repeat leaves the classifier as it is, so the next search would find it again.
                warnings.warn(
                    f"only {number} of {self.n_formulas} formulas were learned, because the next "
                    "search found nothing better than an earlier one",
                    stacklevel=3,
                )
                break
            warn_of_sculpting(name, chosen)
            self.formulas_.append(formula)
            short = unwrapped(_short(outcome, problem).shown, vocabulary.non_negative)
            self.short_formulas_.append(Formula.from_tree(short, f"{name}_short"))
            self.gains_.append(_gain(chosen.validation_loss, problem.validation))
            if outcome.interrupted:
                break
            features.append(values)
            start = time.perf_counter()
        tables.remember_events([*self.formulas_, *self.short_formulas_], (table, given.weight))
        return self

    def shortened(self) -> Self:
        """A copy that transforms with `short_formulas_`, under the names of the full ones."""
        check_is_fitted(self, "short_formulas_")
        other = copy(self)
        pairs = zip(self.short_formulas_, self.formulas_, strict=True)
        other.formulas_ = [short.renamed(full.name) for short, full in pairs]
        return other

    def transform(self, X: Table) -> Any:
        """A DataFrame with units for a table, and an array for an array."""
        check_is_fitted(self, "formulas_")
        table = self._table(X, reset=False)
        columns = {name: column_of(table, name, unit) for name, unit in self.baseline_.items()}
        for formula in self.formulas_:
            for name in formula.inputs:
                values, label = flat(values_of(table, name)), f"column {name!r}"
                refuse_placeholders(values, label, self.genuine, name, only_nines=True)
            values = formula(table)
            # Boosted trees take a missing value, but not an infinite one.
            columns[formula.name] = np.where(np.isinf(values), np.nan, values)
        if not isinstance(flattened(X), pd.DataFrame | Mapping):
            return np.column_stack(list(columns.values()))
        result = pd.DataFrame(columns, index=table.index)
        result.attrs["units"] = {
            name: unit for name, unit in self.baseline_.items() if unit is not None
        } | {each.name: each.unit for each in self.formulas_ if None not in each.units.values()}
        return result

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        check_is_fitted(self, "formulas_")
        own = [f"x{index}" for index in range(self.n_features_in_)]
        own = list(getattr(self, "feature_names_in_", own))
        given = own if input_features is None else list(input_features)
        if hasattr(self, "feature_names_in_") and given != own:
            raise ValueError("input_features is not equal to feature_names_in_")
        if len(given) != len(own):
            raise ValueError(f"input_features should have length equal to {len(own)}")
        passed_on = [given[own.index(name)] for name in self.baseline_]
        return np.array([*passed_on, *(each.name for each in self.formulas_)], dtype=object)

    def __getstate__(self) -> dict[str, Any]:
        """With the formulas as plain data, so that a pipeline can be saved without pickle."""
        state = dict(super().__getstate__())
        # The islands of every formula's search would outweigh the rest of a saved selection.
        if not self.warm_start:
            state.pop("_reached", None)
        for key in state.keys() & _FORMULA_LISTS:
            state[key] = [formula.to_dict() for formula in state[key]]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for key in state.keys() & _FORMULA_LISTS:
            setattr(self, key, [Formula.from_dict(stored) for stored in state[key]])

    def _findings_html(self) -> str:
        if not hasattr(self, "formulas_"):
            return ""
        names = [each.name for each in self.formulas_]
        return FormulaTable({"gain": self.gains_, "formula": self.formulas_}, names)._repr_html_()

    def _complete_sample(
        self, table: pd.DataFrame, offered: list[str], given: FitData
    ) -> tuple[FitData, Vectors, Floats | None]:
        """The shuffled events to search on, their vectors, and any variable to decorrelate from.

        `extra` is the baseline. The classes are balanced, unless their yields matter.
        """
        # Only events that agree in the baseline too are copies of one another.
        sample = given.shuffled(self.seed_)
        names, complete = _seldom_missing(even := balanced(sample), offered)
        sample = sample if sample.varied else even
        declared, gappy = self.vectors or {}, set(offered) - set(names)
        vectors = {name: parts for name, parts in declared.items() if gappy.isdisjoint(parts)}
        # The other components of a vector that is left out would break the rotational symmetry.
        strays = {part for name in declared if name not in vectors for part in declared[name]}
        names = [name for name in names if name not in strays]
        if not names:
            raise ValueError(
                "every input is missing (NaN) or infinite in over a tenth of the signal or of the "
                "background, so no formula can be learned"
            )
        if self.decorrelate is not None:
            complete &= np.isfinite(sample.extra["nuisance"])
        sample = sample.take(np.flatnonzero(complete))
        units = tables.input_units(table, names, self.units)
        self.inputs_ = {**(units or dict.fromkeys(names))}
        columns = self._columns(frame_of({name: sample.columns[name] for name in names}))
        extra = {name: sample.columns[name] for name in self.baseline_}
        # An input that only a variation leaves missing keeps its nominal value.
        varied = {
            key: mixed(np.isfinite(totals(values)), values, columns.get(key[2], values))
            for key, values in sample.varied.items()
        }
        masses = sample.extra.get("nuisance")
        return replace(sample, columns=columns, extra=extra, varied=varied), vectors, masses


def _gain(loss: float, events: Subsample) -> float:
    """What a formula with this loss on these events adds to the classifier."""
    objective = events.objective
    if not isinstance(objective, Significance):
        return -loss
    idle = objective.idle_loss(events.events)
    return objective.significance(loss) - objective.significance(idle)


def _short(outcome: Outcome, problem: Problem) -> Finalist:
    """The gain is judged as in the choice itself, on training and validation events together."""
    front, share = outcome.front, problem.objective.training_weight
    gains = [
        share * _gain(it.loss + it.sculpting, problem.ranking)
        + (1 - share) * _gain(it.validation_loss + it.sculpting, problem.validation)
        for it in front
    ]
    return front[shortest(gains, [it is outcome.chosen for it in front].index(True), baseline=0)]


def _in_one_order(first: Floats, second: Floats) -> bool:
    """Whether two variables put the events in the same order, or in the reverse one."""
    ranks = rankdata(first)
    return any(np.array_equal(ranks, rankdata(sign * second)) for sign in (1, -1))


def _seldom_missing(sample: FitData, offered: list[str]) -> tuple[list[str], Any]:
    """As many columns as leave most events of each class complete, and those events."""
    gaps = {name: ~np.isfinite(totals(sample.columns[name])) for name in offered}
    incomplete, kept = np.zeros(len(sample.target), dtype=bool), set()
    for name in sorted(offered, key=lambda name: gaps[name].sum()):
        lost = np.bincount(sample.target.astype(int), sample.weight * (incomplete | gaps[name]))
        if lost.max() <= _MOST_INCOMPLETE:
            incomplete |= gaps[name]
            kept.add(name)
    return [name for name in offered if name in kept], ~incomplete
