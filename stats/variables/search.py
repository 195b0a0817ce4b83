"""Growing the best sets of variables one at a time (arXiv:1010.3698, section 6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.base import clone

from stats.base.estimates import Estimate, Estimates, Flags, Floats
from stats.classifiers.boosting import BoostedTrees
from stats.classifiers.dataset import Dataset
from stats.classifiers.diagnostics import correlation_matrix
from stats.classifiers.training import score, train
from stats.classifiers.validation import cross_validate, paired_gain
from stats.cuts.curves import SicCurve, auc_tally, curve_of
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND
from stats.display import Row, Tabulated, with_error
from stats.variables.checkpoint import Checkpoint
from stats.variables.ranking import Ranking, rank_variables
from stats.variables.trials import Trials

Names = tuple[str, ...]
Progress = Callable[[int, int, int], None]

_MAX_CORRELATION = 0.99
_CORRELATION_EVENTS = 5000
_SAVE_EVERY = 50


@dataclass(frozen=True)
class VariableSet:
    """Variables in the order they joined. `merit` chose the set; `curve` is held out."""

    variables: Names
    merit: float
    curve: SicCurve


@dataclass(frozen=True)
class ChosenSets(Tabulated):
    """`stages[n]` holds the best sets of n + 1 variables, best first.

    `curve` and `auc` are those of the best final set, trained on all the events that the search
    used and scored on the rest. `dropped` maps each variable that was set aside to the better one
    that it follows.
    """

    dropped: dict[str, str]
    stages: list[list[VariableSet]]
    curve: SicCurve
    auc: Estimate
    sets_trained: int

    @property
    def variables(self) -> Names:
        return self.stages[-1][0].variables

    @property
    def stage_ranges(self) -> dict[str, tuple[int, int]]:
        """The first and last stage at which each variable was in a kept set (table 4)."""
        ranges: dict[str, tuple[int, int]] = {}
        for number, stage in enumerate(self.stages, 1):
            for name in chain.from_iterable(kept.variables for kept in stage):
                ranges[name] = ranges.get(name, (number,))[0], number
        return ranges

    def _rows(self) -> list[Row]:
        return [
            {
                "Stage": number,
                "Maximum SIC": with_error(best.curve.max_sic, best.curve.max_sic_error),
                "Best set": ", ".join(best.variables),
            }
            for number, (best, *_) in enumerate(self.stages, 1)
        ]

    def _caption(self) -> str:
        return f"On events that the search never saw. The last set has AUC {self.auc}."


@dataclass(frozen=True)
class VariableSearch(ChosenSets):
    """`held_out` is the data set, judged only on the events that the search never saw."""

    ranking: Ranking
    held_out: Dataset = field(repr=False)

    def growth(self, classifier: Any = None, *, folds: int = 4, **options: Any) -> list[Estimates]:
        """The figures of the best set of each size, when it is trained again out of fold.

        That trains on more events than the search could spare. Beside `max_sic` and `auc`, `share`
        is the SIC over that of the final set, and `auc_left` is the final set's AUC less this
        set's. Those two have paired errors. The arguments go to `cross_validate`.
        """
        best = [
            cross_validate(self.held_out, stage[0].variables, classifier, folds=folds, **options)
            for stage in self.stages
        ]
        return [
            Estimates(
                max_sic=each.max_sic,
                share=paired_gain(best[-1], each).max_sic_ratio,
                auc=each.auc,
                auc_left=paired_gain(each, best[-1]).auc,
            )
            for each in best
        ]


def search_variables(
    data: Dataset,
    size: int,
    variables: Sequence[str] | None = None,
    classifier: Any = None,
    *,
    always: Sequence[str] = (),
    beam: int = 3,
    shortlist: int = 8,
    exhaustive: bool = False,
    min_background: float = MIN_BACKGROUND,
    checkpoint: str | Path | None = None,
    resume: bool = True,
    progress: Progress | None = None,
    seed: int = 0,
    jobs: int = -1,
) -> VariableSearch:
    """Choose `size` variables to use together, on top of those in `always`.

    Each of the `beam` best sets is extended by its `shortlist` most promising variables or, if
    `exhaustive`, by every one. Three eighths of the events train, three eighths choose, and a
    quarter give the figures. A `checkpoint` file that exists is resumed from or, without `resume`,
    replaced at the first save. `progress` is called with the stage, the sets done and the sets in
    that stage.
    """
    if min(size, beam, shortlist) < 1:
        raise ValueError("the search's size, beam and shortlist must each be at least 1")
    model = BoostedTrees.preset("search") if classifier is None else classifier
    # With the folds' own seed, the unseen quarter would lie in only two of four or eight folds.
    part, counted = data.folds(8, seed + 1), data.weights != 0
    trains, chooses, unseen = counted & (part < 3), counted & (part // 3 == 1), part >= 6
    seen = replace(data, judging_weights=np.where(unseen, 0, data.weights))
    ranking = rank_variables(seen, variables, min_background=min_background, seed=seed, jobs=jobs)
    # The curve of a constant has the one point of no cut.
    names = list(dict.fromkeys([*always, *(v.name for v in ranking if len(v.curve.low) > 1)]))
    dropped = _redundant(data, names, trains | chooses, len(set(always)), seed)
    names = [name for name in names if name not in dropped]
    candidates = [name for name in names if name not in always]
    if size > len(candidates):
        raise ValueError(
            f"cannot choose {size} variables: there are {len(candidates)} candidates, after "
            f"dropping constants and {len(dropped)} that are nearly copies of others"
        )
    trials = Trials.of(data, names, trains, chooses, clone(model), min_background, seed)
    record = Checkpoint(Path(checkpoint) if checkpoint else None, trials, resume)
    held_out = data.not_judged_on(~unseen)
    cut_folds = data.folds(FOLDS, seed)

    def unseen_scores(fitted: Any, chosen: Names) -> Floats:
        scores = np.zeros(len(data))
        scores[unseen] = score(fitted, data.inputs(trials.ordered(chosen))[unseen])
        return scores

    def unseen_curve(scores: Floats) -> SicCurve:
        return curve_of(*held_out.sorted_classes(scores, cut_folds), "above", min_background)

    stages: list[list[VariableSet]] = []
    merits: dict[Names, float]
    growth = _Growth(trials, record, candidates, None if exhaustive else shortlist, progress)
    with record.held(), Parallel(jobs, return_as="generator") as parallel:
        growth.keep(parallel, [tuple(dict.fromkeys(always))] if always else [])
        for stage in range(1, size + 1):
            if stage == 1 and not always:
                alone = {(v.name,): v.curve.max_sic for v in ranking if v.name in candidates}
                merits = dict(list(alone.items())[:beam])
            else:
                merits = dict(list(growth.extend(parallel, stage).items())[:beam])
            models = growth.keep(parallel, list(merits), last=stage == size)
            stages.append(
                [
                    VariableSet(chosen, merits[chosen], unseen_curve(unseen_scores(fitted, chosen)))
                    for chosen, fitted in zip(merits, models, strict=True)
                ]
            )
    best, used = stages[-1][0].variables, trains | chooses
    inputs = data.inputs(trials.ordered(best))[used]
    scores = unseen_scores(
        train(model, inputs, data.is_signal[used], data.weights[used], seed), best
    )
    area = auc_tally(scores, data.is_signal, held_out.judging_weights).estimate(data.groups)
    return VariableSearch(
        dropped, stages, unseen_curve(scores), area, growth.tried, ranking, held_out
    )


@dataclass
class _Growth:
    """The kept sets, each with the screen's orders of the variables that might join it."""

    trials: Trials
    record: Checkpoint
    candidates: list[str]
    shortlist: int | None
    progress: Progress | None
    kept: dict[Names, list[list[str]]] = field(default_factory=dict)
    runners_up: list[str] = field(default_factory=list)
    tried: int = 0

    def keep(self, parallel: Parallel, sets: list[Names], last: bool = False) -> list[Any]:
        """Make these the sets to extend next, and return their classifiers."""
        screened = self.shortlist is not None and not last
        results = list(parallel(delayed(_fit_and_screen)(self.trials, s, screened) for s in sets))
        self.kept = {chosen: orders for chosen, (_, orders) in zip(sets, results, strict=True)}
        return [model for model, _ in results]

    def extend(self, parallel: Parallel, stage: int) -> dict[Names, float]:
        """The merits of the kept sets' extensions, best first."""
        sets: dict[frozenset[str], Names] = {}
        for parent in self.kept:
            for name in self._additions(parent):
                sets.setdefault(frozenset((*parent, name)), (*parent, name))
        merits = self.record.merits
        new = [key for key in sets if key not in merits]
        results = parallel(delayed(self.trials.merit)(sets[key]) for key in new)
        for done, (key, merit) in enumerate(zip(new, results, strict=True), 1):
            merits[key] = merit
            if done % _SAVE_EVERY == 0 or done == len(new):
                self.record.save()
            if self.progress:
                self.progress(stage, len(sets) - len(new) + done, len(sets))
        self.tried += len(sets)
        ranked = {sets[key]: merits[key] for key in sorted(sets, key=lambda key: -merits[key])}
        self.runners_up = [chosen[-1] for chosen in ranked]
        return ranked

    def _additions(self, parent: Names) -> list[str]:
        if self.shortlist is None:
            return [name for name in self.candidates if name not in parent]
        # Variables that trained well a stage ago take turns with the screen's favourites.
        orders = (
            [name for name in dict.fromkeys(order) if name not in parent]
            for order in (*self.kept[parent], self.runners_up)
        )
        in_turn = dict.fromkeys(chain.from_iterable(zip_longest(*orders)))
        return [name for name in in_turn if name is not None][: self.shortlist]


def _fit_and_screen(trials: Trials, chosen: Names, screened: bool) -> tuple[Any, list[list[str]]]:
    model = trials.fit(chosen)
    return model, trials.screen(chosen, model) if screened else []


def _redundant(
    data: Dataset, names: list[str], rows: Flags, protected: int, seed: int
) -> dict[str, str]:
    """The variables that follow an earlier one in both classes, by rank: trees see only ranks."""
    values, rng = data.inputs(names).to_numpy(), np.random.default_rng(seed)
    follows = np.ones((len(names), len(names)), bool)
    for side in (data.is_signal, ~data.is_signal):
        sample = rng.permutation(np.flatnonzero(side & rows))[:_CORRELATION_EVENTS]
        ranks = rankdata(values[sample].T, axis=1, nan_policy="omit").T
        follows &= (
            np.abs(correlation_matrix(ranks, np.abs(data.weights[sample]))) > _MAX_CORRELATION
        )
        # A variable that is there when the other is missing says something of its own.
        missing = np.isnan(ranks).astype(np.float32)
        only_one = missing.T @ (1 - missing)
        follows &= only_one + only_one.T <= (1 - _MAX_CORRELATION) * len(sample)
    kept, dropped = list(range(protected)), {}
    for index in range(protected, len(names)):
        if (leaders := np.flatnonzero(follows[index, kept])).size:
            dropped[names[index]] = names[kept[leaders[0]]]
        else:
            kept.append(index)
    return dropped
