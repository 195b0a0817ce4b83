"""The two-step BDT, against a process that looks like the signal (arXiv:1706.02864)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from stats.base.estimates import Estimate, Flags, Floats, Tally
from stats.classifiers.boosting import BoostedTrees
from stats.classifiers.dataset import Dataset
from stats.classifiers.validation import CrossValidation, cross_validate
from stats.cuts.curves import SicCurve, sic_curve
from stats.cuts.scanning import FOLDS
from stats.display import Row, Tabulated

_SCAN_POINTS = 7
_MIN_TRAINING_EVENTS = 50
# How fast yields change with the last cut is measured within this factor of the target.
_MARGIN = 1.3


@dataclass(frozen=True)
class WorkingPoint(Tabulated):
    """What a method keeps at the target signal yield, by its out-of-fold scores.

    Purity is signal over everything; contamination is look-alike over look-alike plus signal.
    `cuts` are the lowest scores kept at each step, to use on new events. `passed` flags the events
    kept, and `marginal` those near the last cut. Errors are for a fixed signal yield.
    """

    cuts: tuple[float, ...]
    yields: dict[str, Estimate]
    purity: Estimate
    contamination: Estimate
    passed: Flags = field(repr=False)
    marginal: Flags = field(repr=False)

    def _rows(self) -> list[Row]:
        return [{**self.yields, "Purity": self.purity, "Contamination": self.contamination}]


@dataclass(frozen=True)
class TwoStepYields(Tabulated):
    """`two_step` beside the `one_step` BDTs, which train against all backgrounds at once.

    `contamination_ratios` is the two-step contamination over each one-step BDT's, with a paired
    error. `scan` has a point for each first cut.
    """

    look_alike: str
    two_step: WorkingPoint
    one_step: dict[str, WorkingPoint]
    contamination_ratios: dict[str, Estimate]
    scan: list[WorkingPoint]

    @property
    def methods(self) -> dict[str, WorkingPoint]:
        one_step = {f"One step, {name}": point for name, point in self.one_step.items()}
        return one_step | {"Two steps": self.two_step}

    def _rows(self) -> list[Row]:
        return [{"Method": name, **point._rows()[0]} for name, point in self.methods.items()]


@dataclass(frozen=True)
class TwoStep(TwoStepYields):
    """With the classifiers. `second` is the second step at the best first cut."""

    first: CrossValidation
    second: CrossValidation
    one_step_bdts: dict[str, CrossValidation]
    signal_yield: float

    @property
    def is_look_alike(self) -> Flags:
        data = self.first.data
        return data.process == data.processes.index(self.look_alike)

    @property
    def survives(self) -> Flags:
        """The events that pass the best first cut."""
        return self.first.scores >= self.two_step.cuts[0]

    @property
    def second_rows(self) -> Flags:
        """The events that a second step trains on."""
        return self.survives & (self.first.data.is_signal | self.is_look_alike)

    def against_look_alike(self, scores: Floats) -> SicCurve:
        """The curve of cuts on any scores of these events, with the look-alike as background."""
        data = self.first.data
        sides = data.is_signal, self.is_look_alike
        return sic_curve(
            *(scores[side] for side in sides),
            *(data.judging_weights[side] for side in sides),
            kind="above",
            min_background=1,
        )

    def with_second(self, scores: Floats) -> tuple[WorkingPoint, Estimate]:
        """What other out-of-fold scores keep as the second step, after the best first cut.

        The estimate is their contamination over that of `second` there, with a paired error.
        """
        tally = _Yields(self.first.data, self.is_look_alike, self.signal_yield)
        point, own = (tally.at_target(it, self.survives) for it in (scores, self.second.scores))
        cuts = (self.two_step.cuts[0], *point.cuts)
        return replace(point, cuts=cuts), tally.contamination_ratio(point, own)


def two_step_bdt(
    data: Dataset,
    look_alike: str,
    signal_yield: float,
    first_variables: Sequence[str] | None = None,
    second_variables: Sequence[str] | None = None,
    classifier: Any = None,
    *,
    first_cuts: Sequence[float] | None = None,
    folds: int = FOLDS,
    seed: int = 0,
    jobs: int = -1,
) -> TwoStep:
    """Train against the ordinary backgrounds, cut, and train against the sample `look_alike`.

    The second step is trained anew for each of `first_cuts`, and its cut keeps `signal_yield`, in
    the units of the weights. The best first cut has the highest purity × (1 − contamination);
    in the two-step figures, each fold has the first cut that is best on the other folds.
    """
    check_goal(data, look_alike, signal_yield)
    tally = _Yields(data, data.process == data.processes.index(look_alike), signal_yield)
    model = BoostedTrees.preset("vbf") if classifier is None else classifier
    validate = partial(cross_validate, data, classifier=model, folds=folds, seed=seed, jobs=jobs)
    first = validate(first_variables, train_on=~tally.is_look_alike)
    second_names = tuple(data.inputs(second_variables))
    scan, seconds = [], []
    cuts = sorted(tally.first_cuts(first.scores) if first_cuts is None else first_cuts)
    most_rivals = (first.scores >= cuts[0]) & tally.is_look_alike
    if first_cuts is None and np.count_nonzero(data.weights[most_rivals]) < _MIN_TRAINING_EVENTS:
        # A small sample leaves the second step enough events only without a first cut.
        cuts = [first.scores.min()]
    for cut in cuts:
        survives = first.scores >= cut
        left = data.judging_weights[survives & data.is_signal].sum()
        rivals = np.count_nonzero(data.weights[survives & tally.is_look_alike])
        if left >= signal_yield and rivals >= _MIN_TRAINING_EVENTS:
            rows = survives & (data.is_signal | tally.is_look_alike)
            seconds.append(validate(second_names, train_on=rows))
            point = tally.at_target(seconds[-1].scores, survives)
            scan.append(replace(point, cuts=(float(cut), *point.cuts)))
    if not scan:
        raise ValueError(
            f"no first cut leaves both a signal yield of {signal_yield:g} and the "
            f"{_MIN_TRAINING_EVENTS} events of {look_alike!r} that the second step needs; loosen it"
        )

    def best(rows: Flags) -> int:
        return int(np.argmax([tally.merit(point.passed & rows) for point in scan]))

    passed = np.zeros(len(data), bool)
    for fold in range(folds):
        passed |= scan[best(first.folds != fold)].passed & (first.folds == fold)
    everything = np.ones(len(data), bool)
    chosen = best(everything)
    sets = {
        "first-step variables": first.variables,
        "all variables": tuple(dict.fromkeys(first.variables + second_names)),
        "second-step variables": second_names,
    }
    bdts: dict[str, CrossValidation] = {}
    for name, names in sets.items():
        if all(set(names) != set(bdt.variables) for bdt in bdts.values()):
            bdts[name] = validate(names)
    one_step = {name: tally.at_target(bdt.scores, everything) for name, bdt in bdts.items()}
    two_step = tally.working_point(scan[chosen].cuts, passed, scan[chosen].marginal)
    ratios = {name: tally.contamination_ratio(two_step, point) for name, point in one_step.items()}
    second = seconds[chosen]
    return TwoStep(look_alike, two_step, one_step, ratios, scan, first, second, bdts, signal_yield)


def check_goal(data: Dataset, look_alike: str, signal_yield: float) -> None:
    """Refuse, before any training, two steps that cannot work."""
    backgrounds = [data.processes[code] for code in np.unique(data.process[~data.is_signal])]
    if look_alike not in backgrounds:
        raise ValueError(f"no background {look_alike!r}; choose from {', '.join(backgrounds)}")
    if len(backgrounds) < 2:
        raise ValueError(f"the first step needs an ordinary background besides {look_alike!r}")
    weights = data.weights[data.is_signal]
    if not weights.mean() <= signal_yield < weights.sum():
        raise ValueError(
            f"a signal yield of {signal_yield:g} cannot be reached: it must lie between the weight "
            f"of one signal event, {weights.mean():.3g}, and that of all, {weights.sum():.6g}"
        )


@dataclass(frozen=True)
class _Yields:
    """The counting that all the methods share."""

    data: Dataset
    is_look_alike: Flags
    target: float

    def first_cuts(self, scores: Floats) -> Floats:
        """Cuts that keep from a little more than the target to nearly all of the signal."""
        signal = self.data.is_signal
        weights = self.data.judging_weights[signal]
        yields = np.geomspace(self.target, weights.sum(), _SCAN_POINTS + 2)[1:-1]
        return np.unique([_cut_keeping(scores[signal], weights, amount) for amount in yields])

    def at_target(self, scores: Floats, survives: Flags) -> WorkingPoint:
        """The cut on the survivors' scores that leaves the target yield.

        It looks at no background and optimises nothing, so it needs no events of its own.
        """
        signal = self.data.is_signal & survives
        weights = self.data.judging_weights[signal]
        loosest = min(self.target * _MARGIN, weights.sum())
        cut, low, high = (
            _cut_keeping(scores[signal], weights, amount)
            for amount in (self.target, loosest, self.target / _MARGIN)
        )
        marginal = survives & (scores >= low) & (scores <= high)
        return self.working_point((cut,), survives & (scores >= cut), marginal)

    def working_point(
        self, cuts: tuple[float, ...], passed: Flags, marginal: Flags
    ) -> WorkingPoint:
        groups = self.data.groups
        yields = {
            name: self._sum(self.data.process == code, passed, marginal).estimate(groups)
            for code, name in enumerate(self.data.processes)
        }
        purity, contamination = (share.estimate(groups) for share in self._shares(passed, marginal))
        total = sum(each.value for each in yields.values())
        for code, name in enumerate(self.data.processes):
            weights = self.data.judging_weights * (self.data.process == code)
            if not weights[passed].any():
                # None left does not mean none expected: the error is that of one event.
                one = float(weights @ weights / np.abs(weights).sum())
                yields[name] = Estimate(0.0, one)
                purity = _widened(purity, purity.value * one / (total + one))
                if weights[self.is_look_alike].any():
                    contamination = _widened(contamination, one / (self.target + one))
        return WorkingPoint(cuts, yields, purity, contamination, passed, marginal)

    def contamination_ratio(self, point: WorkingPoint, other: WorkingPoint) -> Estimate:
        ours, theirs = (self._shares(each.passed, each.marginal)[1] for each in (point, other))
        return (ours / theirs).estimate(self.data.groups)

    def merit(self, passed: Flags) -> float:
        purity, contamination = self._shares(passed, passed)
        return np.nan_to_num(purity.value * (1 - contamination.value))

    def _shares(self, passed: Flags, marginal: Flags) -> tuple[Tally, Tally]:
        """Purity and contamination."""
        signal, rival, background = (
            self._sum(rows, passed, marginal)
            for rows in (self.data.is_signal, self.is_look_alike, ~self.data.is_signal)
        )
        return signal / (signal + background), rival / (signal + rival)

    def _sum(self, rows: Flags, passed: Flags, marginal: Flags) -> Tally:
        """One more signal event tightens the cut, which takes away some of every process."""
        weights, is_signal = self.data.judging_weights, self.data.is_signal
        kept, marginal_signal = weights * passed, weights[marginal & is_signal].sum()
        slope = weights[marginal & rows].sum() / marginal_signal if marginal_signal > 0 else 0
        return Tally(kept[rows].sum(), kept * (rows - slope * is_signal))


def _widened(figure: Estimate, error: float) -> Estimate:
    return Estimate(figure.value, float(np.hypot(figure.error, error)))


def _cut_keeping(scores: Floats, weights: Floats, amount: float) -> float:
    """The highest score with at least that weight at or above it."""
    order = np.argsort(-scores)
    reached = np.cumsum(weights[order]) >= amount * (1 - 1e-12)
    return float(scores[order[reached.argmax()]])
