"""Single variables in order of merit, and what pairs of them add (arXiv:1010.3698, section 6)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from stats.base.estimates import Floats
from stats.classifiers.boosting import BoostedTrees
from stats.classifiers.dataset import Dataset
from stats.classifiers.validation import cross_validate
from stats.cuts.curves import SicCurve, curve_of
from stats.cuts.scanning import FOLDS, MIN_BACKGROUND, CutKind
from stats.display import Row, Tabulated, with_error

_RESOLUTION = 80


@dataclass(frozen=True)
class RankedVariable(Tabulated):
    name: str
    curve: SicCurve

    def _rows(self) -> list[Row]:
        return [{"Variable": self.name, **self.curve._rows()[0]}]


class Ranking(Tabulated, list[RankedVariable]):
    """A list of variables, best first."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Ranking(found) if isinstance(index, slice) else found

    def _rows(self) -> list[Row]:
        return [row for variable in self for row in variable._rows()]


def rank_variables(
    data: Dataset,
    variables: Sequence[str] | None = None,
    *,
    kind: CutKind = "window",
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
    jobs: int = -1,
) -> Ranking:
    """Variables by the held-out maximum SIC of a cut on each, best first.

    Those that raise SIC by less than twice its error follow in order of separation.
    """
    inputs, folds = data.inputs(variables), data.folds(FOLDS, seed)

    def ranked(name: str, values: Floats) -> RankedVariable:
        classes = data.sorted_classes(values, folds)
        return RankedVariable(name, curve_of(*classes, kind, min_background, _RESOLUTION))

    def merit(variable: RankedVariable) -> tuple[float, float]:
        helps = variable.curve.max_sic - 2 * variable.curve.max_sic_error > 1
        return variable.curve.max_sic if helps else 1, variable.curve.separation

    tasks = (delayed(ranked)(*column) for column in zip(inputs, inputs.to_numpy().T, strict=True))
    return Ranking(sorted(Parallel(jobs, prefer="threads")(tasks), key=merit, reverse=True))


def best_variable(
    data: Dataset,
    variables: Sequence[str] | None = None,
    *,
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
    jobs: int = -1,
) -> RankedVariable:
    """The variable that ranks first on half of the events, with its curve on the other half.

    The top of a ranking runs high, because it was picked for its figure; this one does not.
    `data`, `variables`, `min_background`, `seed` and `jobs` are as for `rank_variables`.
    """
    rank = partial(rank_variables, min_background=min_background, seed=seed, jobs=jobs)
    half = data.folds(2, seed + 1) == 0
    winner = rank(data.not_judged_on(half), variables)[0]
    return rank(data.not_judged_on(~half), [winner.name])[0]


@dataclass(frozen=True)
class PairMatrix(Tabulated):
    """Held-out maximum SIC of each pair, with each variable's own window on the diagonal."""

    variables: tuple[str, ...]
    max_sic: Floats
    error: Floats

    @property
    def improvement(self) -> Floats:
        """What a pair gains over the better of its two variables."""
        alone = np.diag(self.max_sic)
        return self.max_sic - np.maximum.outer(alone, alone)

    def best_pairs(self) -> list[tuple[str, str]]:
        """Every pair, in order of falling maximum SIC."""
        places = combinations(range(len(self.variables)), 2)
        ranked = sorted(places, key=lambda place: -np.nan_to_num(self.max_sic[place]))
        return [(self.variables[first], self.variables[second]) for first, second in ranked]

    def _rows(self) -> list[Row]:
        return [
            {" ": name, **dict(zip(self.variables, map(with_error, values, errors), strict=True))}
            for name, values, errors in zip(self.variables, self.max_sic, self.error, strict=True)
        ]

    def _caption(self) -> str:
        return "Maximum SIC of each pair"


def pair_improvement(
    data: Dataset,
    variables: Sequence[str],
    classifier: Any = None,
    *,
    min_background: float = MIN_BACKGROUND,
    seed: int = 0,
    jobs: int = -1,
) -> PairMatrix:
    """Train every pair on each half of the events and score it on the other (figure 22)."""
    names = tuple(data.inputs(variables))
    model = BoostedTrees.preset("search") if classifier is None else classifier
    figures = np.zeros((2, len(names), len(names)))
    for single in rank_variables(data, names, min_background=min_background, seed=seed, jobs=jobs):
        at = names.index(single.name)
        figures[:, at, at] = single.curve.max_sic, single.curve.max_sic_error
    for (i, first), (j, second) in combinations(enumerate(names), 2):
        sic = cross_validate(
            data,
            [first, second],
            model,
            folds=2,
            min_background=min_background,
            seed=seed,
            jobs=jobs,
        ).max_sic
        figures[:, i, j] = figures[:, j, i] = sic.value, sic.error
    return PairMatrix(names, *figures)
