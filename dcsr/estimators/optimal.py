"""`OptimalObservable`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from dcsr.estimators import tables
from dcsr.estimators.base import SymbolicSearch
from dcsr.estimators.calibration import line_in
from dcsr.estimators.tables import FitData
from dcsr.objectives.score import ScoreRegression
from dcsr.search import interference
from dcsr.search.checkpoint import holding_checkpoint
from dcsr.search.problem import Problem
from dcsr.tables import couplings
from dcsr.tables.arrays import Floats, Table, bare
from dcsr.tables.columns import finite
from dcsr.tables.placeholders import refuse_placeholders
from dcsr.tables.wording import Argument, ParameterError

# So many events fix the two numbers of a straight line, and more would only overrun `max_time`.
_CALIBRATION_EVENTS = 262_144


@dataclass(kw_only=True, eq=False, repr=False)
class OptimalObservable(SymbolicSearch):
    """Evolves the formula with the most Fisher information on a coupling.

    It learns from each event's score, or from its weights at several values of the coupling. The
    formula rises with the score. Like a discriminant, it may have any one dimension, and fitted
    scales with units. `SymbolicSearch` has the shared parameters.

    Parameters
    ----------
    reweighted : mapping
        The coupling's value for each column of weights: `{"w_sm": 0, "w_up": 1, "w_down": -1}`.
        One column is at `nominal`, and only the ratios to it count. If the columns are such
        ratios already, list "1" as that column. None of them is ever an input.
    nominal : float
        The value at which the events were generated, and at which their event weights hold.
    hypothesis : float
        The value at which the formula is to be optimal. By default `nominal`.

    Attributes
    ----------
    formula_ : Formula
        The observable.
    calibration_ : Formula
        The estimate of the score: a straight line in the observable.
    front_, history_, seed_, generations_
        As for `SymbolicRegressor`. The losses are 1/√I, where I is the information in the mean of
        the formula, per event and without the rate. `front_` has I as `validation_information`.
    """

    reweighted: Mapping[str, float] | None = None
    nominal: float = 0.0
    hypothesis: float | None = None

    loss: ClassVar[str] = "information"
    _metric: ClassVar[str] = "information"

    @holding_checkpoint
    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        background: Table = None,
        background_weight: Any = None,
    ) -> Self:
        """`y` is each event's score, d ln(weight)/d(coupling), unless `reweighted` gives it.

        `background` events do not depend on the coupling. Their weights and the signal's must be
        in the ratio of the expected yields."""
        self._check_source(y)
        table, start = self._begin(X, () if y is None else y)
        names, weight = self._read_roles(table, y, sample_weight)
        is_weighted = sample_weight is not None or self._weight_column is not None
        signal = self._reweighting(table, y, weight if is_weighted else None)
        sample = self._sample(table, names, signal.scores, signal.weights)
        parts = [(table, weight)]
        if background is not None:
            others = self._table(background, reset=False)
            own = tables.event_weights(others, background_weight, names, "background_weight")[0]
            parts.append((others, own))
            columns, event = self._columns(others, "the background"), tables.repeated_events(others)
            sample = sample.joined(FitData(columns, np.zeros(len(own)), own, event=event))
        if not sample.weight.sum() > 0:
            raise ParameterError("the weights have no positive sum at the ", Argument("hypothesis"))
        scores = sample.target[sample.weight != 0]
        if np.ptp(scores) <= 1e-6 * abs(scores).max():
            raise ValueError(
                f"every event has the score {scores[0]:g}, so the coupling changes only the rate, "
                "and no observable adds to counting the events"
            )
        checkpoint = self._checkpoint(sample)
        sample = sample.shuffled(self.seed_)
        problem, outcome = self._search(lambda: self._score_problem(sample), start, checkpoint)
        widths = [problem.objective.figure(each.validation_loss) for each in outcome.front]
        self._keep(problem, outcome, None, validation_information=np.power(widths, -2.0))
        events = np.arange(min(len(sample.target), _CALIBRATION_EVENTS))
        values = problem.values(outcome.chosen.shown, events)
        events, values = events[np.isfinite(values)], values[np.isfinite(values)]
        line = couplings.score_line(values, sample.target[events], sample.weight[events])
        self.calibration_ = line_in(self.formula_, outcome.chosen.shown, *line, "score")
        tables.remember_events([*self.front_["formula"], self.calibration_], *parts)
        return self

    def predict(self, X: Table) -> Floats:
        """The estimate of each event's score. `formula_(X)` is the observable itself."""
        self._values(X)
        return self.calibration_(self._table(X, reset=False))

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """The information in the formula's mean on these events, per event and without the rate."""
        self._check_source(y)
        values, weight = self._values(X), self._scoring_weights(X, sample_weight)
        weight = sample_weight if weight is None else weight
        events = self._reweighting(self._table(X, reset=False), y, weight)
        slope, _ = couplings.score_line(values, events.scores, events.weights)
        deviations = values - np.average(values, weights=events.weights)
        return float(np.average((slope * deviations) ** 2, weights=events.weights))

    def _score_problem(self, sample: FitData) -> Problem:
        vocabulary, count = self._vocabulary(sample), len(sample.target)
        # The first events are for validation, so they must not shape a guess.
        first = max(round(self.validation_fraction * count), count - interference.EVENTS)
        events = np.arange(min(first, count - 1), count)
        guesses = interference.interference_terms(
            vocabulary, events, sample.target[events], sample.weight[events]
        )
        vocabulary.starts += [it for it in guesses if vocabulary.size(it) <= self.max_size]
        return self._problem(vocabulary, ScoreRegression.of(sample.target, sample.weight), None)

    def _check_source(self, y: Any) -> None:
        if (y is None) == (self.reweighted is None):
            raise ParameterError(
                "give either each event's score as y, or the columns of its weights as ",
                Argument("reweighted"),
            )
        if self.reweighted is not None:
            couplings.nominal_column(self.reweighted, self.nominal, self.hypothesis)
        elif self.nominal or self.hypothesis is not None:
            raise ValueError("nominal and hypothesis need reweighted; a score holds at one value")

    def _read_roles(self, table: pd.DataFrame, y: Any, given: Any) -> tuple[list[str], Floats]:
        """The inputs and the event weights. The nominal column may hold the event weight too."""
        side = couplings.weight_columns(self.reweighted or {})
        named = [self.inputs] if isinstance(self.inputs, str) else self.inputs or ()
        for name in (name for name in side if name in named):
            raise ValueError(f"{name!r} is in reweighted, so it cannot be one of the inputs")
        others = [it for it in side if self.reweighted and self.reweighted[it] != self.nominal]
        holders = tables.event_weights(table, given, {*others, *named})[1] if side else {}
        side = [name for name in side if name not in holders]
        return self._assign_roles(table, () if y is None else y, given, True, side)

    def _reweighting(self, table: pd.DataFrame, y: Any, weight: Any) -> couplings.Reweighting:
        if self.reweighted is not None:
            return couplings.reweighting(
                table, self.reweighted, weight, nominal=self.nominal, hypothesis=self.hypothesis
            )
        scores = finite(column_or_1d(bare(y), warn=True), "the score", len(table))
        refuse_placeholders(scores, "the score", self.genuine, "")
        weight = np.ones(len(table)) if weight is None or np.isscalar(weight) else weight
        return couplings.Reweighting(finite(weight, "sample_weight", len(table)), scores[None])
