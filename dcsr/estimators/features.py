"""`SymbolicFeatures`."""

import time
import warnings
from collections.abc import Mapping, Sequence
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
from dcsr.formulas.formula import Formula
from dcsr.notebook import FormulaTable
from dcsr.objectives.base import BoundObjective
from dcsr.objectives.decorrelation import Protected
from dcsr.objectives.improvement import Improvement, unwrapped
from dcsr.search.checkpoint import holding_checkpoint
from dcsr.search.finishing import Finalist
from dcsr.search.running import Outcome, load_kernels
from dcsr.search.vectors import Vectors
from dcsr.tables.arrays import Floats, Table, stated_units
from dcsr.tables.columns import column_of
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
        The columns that the classifier has already. By default, the inputs.
    decorrelate : str or observable
        A column or formula, such as a mass. Formulas then gain only by what they add at equal
        values of it, and the background's efficiency for cuts on each is flat in it. Events in
        which it is missing are left out of the search.

    Attributes
    ----------
    formulas_ : list of Formula
    short_formulas_ : list of Formula
        For each, the shortest formula of its search that keeps 90% of its gain.
    gains_ : list of float
        The log-loss that each takes off the classifier before it, on validation events.
    inputs_, baseline_ : dict
        The columns learned from and those passed on, with their units.
    interrupted_ : bool
        Whether Ctrl-C ended the search, which may then have fewer formulas.
    """

    n_formulas: int = 3
    baseline: Sequence[str] | None = None
    decorrelate: Any = None
    max_size: int = 20

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        # scikit-learn's way to say that y has two classes.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    @holding_checkpoint
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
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
        self.baseline_: dict[str, str | None] = {
            name: units.get(name) for name in (offered if baseline is None else baseline)
        }
        names = [f"{self.name}_{number}" for number in range(1, self.n_formulas + 1)]
        if taken := next((name for name in names if name in table), None):
            raise ValueError(f"the table has a column {taken!r} already; choose another name")
        known = {name: column_of(table, name) for name in (*offered, *self.baseline_)}
        self._roles |= {it: ("input", "of the baseline") for it in known if it not in offered}
        given = FitData(known, labels, weight, event=tables.repeated_events(table))
        if (variable := self.decorrelate) is not None:
            values = variable(table) if callable(variable) else column_of(table, variable)
            values = np.asarray(values, float)
            refuse_placeholders(values, "the variable to decorrelate from", self.genuine)
            given = replace(given, extra={"nuisance": values})
        sample, vectors, protected = self._complete_sample(table, offered, given)
        checkpoint = self._checkpoint(given, baseline=list(self.baseline_))
        vocabulary = copy(self).set_params(vectors=vectors)._vocabulary(sample)
        prepare_leaves(self, vocabulary, protected)

        self.formulas_: list[Formula] = []
        self.short_formulas_: list[Formula] = []
        self.gains_: list[float] = []
        features = list(sample.extra.values())
        for number, name in enumerate(names):
            logits = out_of_fold_logits(features, sample.target, sample.weight)
            objective = Improvement(
                sample.target, sample.weight, protected=protected, baseline=logits
            )
            build = partial(self._problem, vocabulary, objective, None)
            _, outcome = self._search(build, start, checkpoint, number)
            chosen = outcome.chosen
            formula = Formula.from_tree(unwrapped(chosen.shown, vocabulary.non_negative), name)
            values, self.interrupted_ = formula(sample.columns), outcome.interrupted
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
            short = unwrapped(_short(outcome, objective).shown, vocabulary.non_negative)
            self.short_formulas_.append(Formula.from_tree(short, f"{name}_short"))
            self.gains_.append(-chosen.validation_loss)
            if outcome.interrupted:
                break
            features.append(values)
            start = time.perf_counter()
        tables.remember_events([*self.formulas_, *self.short_formulas_], (table, weight))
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
                values, label = column_of(table, name), f"column {name!r}"
                refuse_placeholders(values, label, self.genuine, name, only_nines=True)
            values = formula(table)
            # Boosted trees take a missing value, but not an infinite one.
            columns[formula.name] = np.where(np.isinf(values), np.nan, values)
        if not isinstance(X, pd.DataFrame | Mapping):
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
    ) -> tuple[FitData, Vectors, Protected | None]:
        """The vectors and the shuffled, balanced events to search on; `extra` is the baseline."""
        # Only events that agree in the baseline too are copies of one another.
        sample = balanced(given.shuffled(self.seed_))
        names, complete = _seldom_missing(sample, offered)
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
        sample = balanced(replace(sample, weight=without_outliers(sample.weight, sample.target)))
        protected = None
        if self.decorrelate is not None:
            masses = sample.extra["nuisance"]
            protected = Protected(masses, sample.target, sample.weight, both_tails=True)
            sample = replace(sample, weight=protected.equalised)
        units = tables.input_units(table, names, self.units)
        self.inputs_ = units or dict.fromkeys(names)
        columns = self._columns(pd.DataFrame({name: sample.columns[name] for name in names}))
        extra = {name: sample.columns[name] for name in self.baseline_}
        return replace(sample, columns=columns, extra=extra), vectors, protected


def _short(outcome: Outcome, objective: BoundObjective) -> Finalist:
    """The gain is judged as in the choice itself, on training and validation events together."""
    front, share = outcome.front, objective.training_weight
    gains = [-(share * it.loss + (1 - share) * it.validation_loss + it.sculpting) for it in front]
    return front[shortest(gains, [it is outcome.chosen for it in front].index(True), baseline=0)]


def _in_one_order(first: Floats, second: Floats) -> bool:
    """Whether two variables put the events in the same order, or in the reverse one."""
    ranks = rankdata(first)
    return any(np.array_equal(ranks, rankdata(sign * second)) for sign in (1, -1))


def _seldom_missing(sample: FitData, offered: list[str]) -> tuple[list[str], Any]:
    """As many columns as leave most events of each class complete, and those events."""
    gaps = {name: ~np.isfinite(sample.columns[name]) for name in offered}
    incomplete, kept = np.zeros(len(sample.target), dtype=bool), set()
    for name in sorted(offered, key=lambda name: gaps[name].sum()):
        lost = np.bincount(sample.target.astype(int), sample.weight * (incomplete | gaps[name]))
        if lost.max() <= _MOST_INCOMPLETE:
            incomplete |= gaps[name]
            kept.add(name)
    return [name for name in offered if name in kept], ~incomplete
