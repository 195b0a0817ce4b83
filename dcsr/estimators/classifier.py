"""`SymbolicClassifier`."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, log_expit, softmax
from sklearn.base import ClassifierMixin
from sklearn.linear_model import LogisticRegression

from dcsr.estimators.base import balanced
from dcsr.estimators.calibration import line_in
from dcsr.estimators.guided import GuidedSearch
from dcsr.estimators.protection import prepare_leaves, warn_of_sculpting
from dcsr.estimators.several import classes_of, fit_each, probabilities
from dcsr.estimators.tables import FitData, remember_events
from dcsr.estimators.variations import (
    VariedTable,
    nominal_weights,
    significance_of,
    wants_significance,
    with_variations,
)
from dcsr.formulas.formula import Formula
from dcsr.formulas.trees import Nodes, substituted
from dcsr.objectives.base import LossEvents
from dcsr.objectives.builtin import CLASSIFICATION_LOSSES, LogLoss, SignificanceLoss, objective_of
from dcsr.objectives.classification import METRICS
from dcsr.objectives.objective import Objective
from dcsr.objectives.significance import FIT_BINS
from dcsr.search.checkpoint import Checkpoint, holding_checkpoint
from dcsr.search.problem import Problem
from dcsr.search.subsampling import drawn, importance
from dcsr.tables.arrays import Floats, Table
from dcsr.tables.training_events import TrainingEvents

# Of each class. They fix a straight line's two numbers, and more would only overrun `max_time`.
_CALIBRATION_EVENTS = 100_000
# A search for the significance first spends these generations on the log-loss, within this share
# of its time.
_FIRST_GENERATIONS, _FIRST_SHARE = 40, 0.4


@dataclass(kw_only=True, eq=False, repr=False)
class SymbolicClassifier(ClassifierMixin, GuidedSearch):
    """Evolves a discriminant that is high for signal, the later of the two classes.

    With more classes, each gets a discriminant against all the others, and the whole budget.

    It is trained on the log-loss with both classes given equal total weight. It may have any one
    dimension, and fitted scales with units. `SymbolicSearch` and `GuidedSearch` have the shared
    parameters.

    Parameters
    ----------
    loss : "significance", Objective or callable
        What to train on in place of the log-loss. "significance" is the expected significance of a
        binned fit, profiled over the `variations` of `fit` and with the simulation's errors. For a
        loss of your own, the target is 1 or 0, and the prediction is a straight line in the
        formula, which stands for the log-odds.
    expected_events : float
        Under "significance": both classes' weights are scaled so that the signal's sum to this. By
        default, the weights are the expected yields as they are.
    fit_bins : int
        Under "significance": the number of bins of the fit, which hold equal shares of the signal.
        By default 10. With 1, it counts the events above the cut that keeps half of the signal.
    metric : "auc" or "sic"
        What the formula is chosen by on validation events: AUC or maximum SIC. The significance
        loss chooses by the significance.
    decorrelate : str or observable
        A column or formula, such as a mass, in which the background's efficiency is to be flat
        at every cut from 50% to 1%. Only separation at equal values of it counts.

    Attributes
    ----------
    formula_ : Formula
        The discriminant.
    calibration_ : Formula
        The log-odds of signal under the event weights: a straight line in the discriminant.
    probabilities_ : dict
        With more than two classes, the probability of each as a `Formula`.
    front_, history_, seed_, generations_
        As for `SymbolicRegressor`. Under "significance", the losses are 1/Z, and `front_` has
        `validation_significance`, with `lost_simulation` and `lost_NAME` for each source.
    """

    loss: str | Objective | Callable[[Floats, Floats], Floats] | None = None
    expected_events: float | None = None
    fit_bins: int | None = None
    metric: str = "auc"
    decorrelate: Any = None

    @property
    def probabilities_(self) -> dict[Any, Formula]:
        formulas = probabilities(
            {key: each.calibration_ for key, each in self.estimators_.items()}, f"{self.name}_p"
        )
        records = [it.calibration_.training_events for it in self.estimators_.values()]
        values = {name: each for it in records if it for name, each in it.values.items()}
        units = {name: unit for it in formulas.values() for name, unit in it.units.items()}
        events = records[0] and TrainingEvents(units, values, records[0].identity)
        return {key: formula.learned_from(events) for key, formula in formulas.items()}

    @property
    def _metric(self) -> str:
        return "significance" if self.loss == "significance" else self.metric

    @holding_checkpoint
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        variations: Mapping[str, Any] | None = None,
    ) -> Self:
        """`variations` are for the significance loss, and are as for `SymbolicRegressor.fit`."""
        if self.metric not in METRICS:
            raise ValueError(f"unknown metric {self.metric!r}; choose from {', '.join(METRICS)}")
        loss = objective_of(self.loss or "log_loss", CLASSIFICATION_LOSSES)
        is_built_in = isinstance(loss, LogLoss | SignificanceLoss)
        is_binned = wants_significance(self.loss, variations, self.expected_events, self.fit_bins)
        if is_binned and self.metric != METRICS[0]:
            raise ValueError(f"the significance loss chooses by itself, and not by {self.metric!r}")
        if self.decorrelate is not None and not is_built_in:
            raise ValueError(
                "decorrelate needs the log-loss, since its penalty is set on that scale; with a "
                "loss of your own, read the variable as a side column"
            )
        classes, places = (np.empty(0), np.empty(0)) if y is None else classes_of(y)
        if len(classes) > 2:
            targets = {key: places == place for place, key in enumerate(classes.tolist())}
            fit_each(self, X, targets, [y], {}, sample_weight=sample_weight, variations=variations)
            self.classes_ = classes
            return self
        table, start = self._begin(X, y)
        side = self._side_columns(table, loss)
        labels = self._labels(y, len(table))
        names, weights = self._assign_roles(table, y, sample_weight, has_classes=True, side=side)
        sample = replace(self._sample(table, names, labels, weights), extra=side)
        if self.decorrelate is not None:
            extra = self._variable(table, self.decorrelate, "the variable to decorrelate from")
            sample = replace(sample, extra={"nuisance": extra})
        if is_binned:
            own = self._columns, self._weight_column, self._columns_of_y(), self.inputs_
            sample = with_variations(sample, [VariedTable(table, variations, *own)])
            weights = sample.weight
        checkpoint = self._checkpoint(
            sample, **{} if is_built_in else {"loss": sample.described(loss)}
        )
        sample = sample.shuffled(self.seed_)
        events = LossEvents(sample.target, balanced(sample).weight, tuple(sample.extra.values()))

        def build() -> Problem:
            objective = loss._for_classes(events, self.metric)
            vocabulary = prepare_leaves(self, self._vocabulary(sample), objective.protected)
            return self._problem(vocabulary, objective, None)

        builder = (
            self._significance_search(sample, events, start, checkpoint) if is_binned else build
        )
        problem, outcome = self._search(builder, start, checkpoint)
        warn_of_sculpting(self.name, outcome.chosen)
        figures = {f"validation_{self.metric}": [-each.scores[0] for each in outcome.front]}
        figures = {} if is_binned else figures
        if self.decorrelate is not None:
            figures["sculpting"] = [each.sculpting for each in outcome.front]
        self._keep(problem, outcome, None, **figures)
        self.calibration_ = self._calibration(
            problem, outcome.chosen.shown, nominal_weights(sample)
        )
        remember_events([*self.front_["formula"], self.calibration_], (table, weights))
        return self

    def decision_function(self, X: Table) -> Floats:
        """The log-odds of signal. `formula_(X)` is the discriminant itself.

        With more than two classes, each has a column with its log-odds against all the others.
        """
        if hasattr(self, "estimators_"):
            return np.column_stack([it.decision_function(X) for it in self.estimators_.values()])
        self._values(X)
        return self.calibration_(self._table(X, reset=False))

    def predict_proba(self, X: Table) -> Floats:
        log_odds = self.decision_function(X)
        if log_odds.ndim > 1:
            return softmax(log_expit(log_odds), axis=1)
        return np.column_stack([expit(-log_odds), expit(log_odds)])

    def predict(self, X: Table) -> Any:
        log_odds = self.decision_function(X)
        return self.classes_[log_odds.argmax(axis=1) if log_odds.ndim > 1 else 1 * (log_odds > 0)]

    def score(self, X: Table, y: Any, sample_weight: Any = None) -> float:
        return float(super().score(X, y, self._scoring_weights(X, sample_weight)))

    def _significance_search(
        self, sample: FitData, events: LossEvents, start: float, checkpoint: Checkpoint
    ) -> Callable[[], Problem]:
        """What builds the search for the significance, which starts from one for the log-loss.

        A significance rests on the few background events in the best bins. The log-loss learns from
        all events, so it finds the structure of a good discriminant far sooner.
        """
        bind = significance_of(sample, self.expected_events, sample.extra.get("nuisance"))
        objective = bind(bins=self.fit_bins or FIT_BINS)
        vocabulary = prepare_leaves(self, self._vocabulary(sample), objective.protected)
        if not checkpoint.searches:
            # A fixed number lets a search be repeated, or resumed with more generations, exactly.
            seconds = self.max_time and _FIRST_SHARE * self.max_time
            first = copy(self).set_params(
                callback=None, generations=_FIRST_GENERATIONS, max_time=seconds
            )
            log_loss = LogLoss("log_loss")._for_classes(events, self.metric)
            build = partial(self._problem, vocabulary, log_loss, None)
            problem, outcome = first._search(
                build, start, Checkpoint(checkpoint.identity, [], None)
            )
            if outcome.interrupted:
                raise KeyboardInterrupt
            added = [leaf for leaf in problem.vocabulary.leaves if leaf not in vocabulary.leaves]
            branches = {leaf: leaf.definition or [leaf] for leaf in added}
            found = [substituted(log_loss.body(each.fitted), branches) for each in outcome.front]
            vocabulary.starts += [it for it in found if vocabulary.size(it) <= self.max_size]
        return partial(self._problem, vocabulary, objective, None)

    def _calibration(self, problem: Problem, discriminant: Nodes, weight: Floats) -> Formula:
        target = problem.objective.target
        classes = [_ordered_class(problem, discriminant, weight, side) for side in (0, 1)]
        values, is_signal, shares = map(np.concatenate, zip(*classes, strict=True))
        centre = np.median(values)
        width = np.mean(abs(values - centre)) or 1.0
        # Fitted on balanced classes, which keeps a rare one from being swamped, then shifted.
        # Large weights weaken the penalty, whose parameter scikit-learn 1.10 renamed.
        line = LogisticRegression(solver="newton-cholesky")
        line.fit(((values - centre) / width)[:, None], is_signal, 1e3 * shares / shares.mean())
        slope = line.coef_[0, 0] / width
        # The log-odds must not fall where the discriminant is proved to rise.
        slope = max(slope, 0) if self.monotonic else slope
        prior = np.log(weight @ target / (weight @ (1 - target)))
        offset = line.intercept_[0] - slope * centre + prior
        return line_in(self.formula_, discriminant, slope, offset, "log_odds")


def _ordered_class(
    problem: Problem, discriminant: Nodes, weight: Floats, side: int
) -> tuple[Floats, Floats, Floats]:
    """One class's values in rising order, with its label and with weights that sum to 1.

    Each negative weight is merged with its neighbours until none is left. That keeps the
    distribution of the values, which is all that the calibration depends on.
    """
    members = np.flatnonzero(problem.objective.target == side)
    places, chance = drawn(importance(weight[members]), _CALIBRATION_EVENTS)
    values, shares = problem.values(discriminant, members[places]), weight[members[places]] / chance
    order = np.argsort(values, kind="stable")
    order = order[np.isfinite(values[order])]
    cumulative = isotonic_regression(np.cumsum(shares[order]) / shares[order].sum()).x.clip(0, 1)
    return values[order], np.full(len(order), side), np.diff(cumulative, prepend=0)
