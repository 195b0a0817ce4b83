"""The information on a coupling in a formula, its rivals and its ceilings, on the test events."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import ArrayLike

import stats
from dcsr import Formula
from dcsr.tables.couplings import Reweighting
from experiments.analyses.evolution.ceiling import TREES, Ceiling
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.scores import NO_TEST_EVENTS, Figures, Scores
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection.histograms import DEFAULT_BINS, Histograms, edges_for
from experiments.report.page import Report
from stats.base.estimates import Estimate, Flags, Floats
from stats.coupling_plots import plot_score_profile, score_profile

_TITLES = {
    "information": "shape information",
    "mean_information": "in the mean",
    "share_of_bound": "shape ÷ bound",
    "expected_error": "expected error",
    "gap": "shape ÷ the formula's",
}
# The histograms are shown at couplings that change a typical weight by about this share.
_SHOWN_CHANGE = 0.3
_SCORE = "@score"


def number_names(rivals: list[str]) -> list[str]:
    """The figures that a study can name."""
    prefixes = ["", "short.", "ceiling.", *(f"rivals.{name}." for name in rivals)]
    names = [prefix + name for prefix in prefixes for name in _TITLES]
    return [*(it for it in names if it != "gap"), "bound", "rate", "error_with_rate"]


@dataclass
class CouplingScores(Scores):
    """`profile` is the formula's `score_profile`, and `meaning` explains the table."""

    profile: Floats | None = None
    meaning: str = ""

    def show(self, report: Report, label: str) -> None:
        report.text(self.meaning)
        if self.profile is not None:
            caption = "The mean score on test events. It is straight for an optimal observable."
            with report.figure("score", caption) as ax:
                plot_score_profile(self.profile, label, ax)
        if self.shapes:
            caption = "The shape at three values of the coupling. The outer bins hold the overflow."
            with report.figure("distributions", caption) as ax:
                self.shapes.draw(ax, label)


@dataclass(frozen=True)
class CouplingScorer:
    """Scores formulas on the test events of one search. `sample` has all its rows."""

    settings: EvolveSettings
    events: SearchEvents
    sample: Reweighting

    @classmethod
    def of(
        cls, settings: EvolveSettings, events: SearchEvents, inputs: StageInputs
    ) -> "CouplingScorer":
        count = np.count_nonzero(~events.is_background)
        table, weight = events.table[:count], events.weight[:count]
        if settings.score:
            signal = Reweighting(weight, events.values(settings.score)[None, :count])
        else:
            values: Any = {"nominal": settings.nominal, "hypothesis": settings.hypothesis}
            files = [inputs.samples[name].outline for name in settings.signal]
            if not any(it.weight_name or it.options.weight for it in files):
                # This asks for the event weight, if the nominal column might be it.
                stats.reweighting(table, settings.reweighted, None, **values)
            signal = stats.reweighting(table, settings.reweighted, weight, **values)
        return cls(settings, events, signal.with_background(events.weight[count:]))

    def scores(self, model: Any) -> Scores:
        """The scores of a fitted estimator's formula and of its rivals, all on the same events."""
        rows, formula, scores = self.events.is_test, model.formula_, CouplingScores()
        if not (self.sample.weights[rows & ~self.events.is_background].sum() > 0):
            scores.notes.append(NO_TEST_EVENTS)
            return scores
        table, scores.events = self.events.table[rows], int(rows.sum())
        variables = {formula.name: formula(table)}
        prefixes = {formula.name: ""}
        if (short := model.short_formula()).size < formula.size:
            variables[short.name], prefixes[short.name] = short(table), "short."
        for name in self.events.rivals:
            variables[name], prefixes[name] = self.events.values(name)[rows], f"rivals.{name}."
        found = {name: self._information(values, rows) for name, values in variables.items()}
        own = found[formula.name]
        for name, information in found.items():
            self._add(scores, name, prefixes[name], information, own)
            if failures := np.count_nonzero(~np.isfinite(variables[name])):
                note = f"{name} is not finite on {failures:,} test event(s), which still count."
                scores.notes.append(note)
        if short.name not in found:
            scores.numbers |= {f"short.{k}": v for k, v in self._figures(own, own).items()}
        scores.notes += [f"For {formula.name}, {flag}." for flag in own.flags]
        self._add_findings(scores, formula.name, own)
        try:
            self._add_ceiling(scores, variables[formula.name], model)
        except ValueError as error:
            scores.notes.append(f"Boosted trees give no ceiling: {error}.")
        with suppress(ValueError):
            self._add_figures(scores, variables[formula.name], own)
        return scores

    def main_score(self, formula: Formula, loss: str | None) -> tuple[str, Estimate]:
        """The title and the value of the one figure by which runs are compared."""
        rows, figure = self.events.is_test, Estimate(np.nan, np.nan)
        with suppress(ValueError):
            figure = self._information(formula(self.events.table[rows]), rows).shape
        return _TITLES["information"], figure

    @property
    def _count(self) -> float:
        """The events of the measurement, with the background; 1 if their number is not given."""
        weights = self.sample.weights
        signal = weights[~self.events.is_background].sum() / weights.sum()
        return self.settings.expected_events / signal if self.settings.expected_events else 1.0

    @property
    def _centre(self) -> float:
        hypothesis = self.settings.hypothesis
        return self.settings.nominal if hypothesis is None else hypothesis

    def _information(self, values: ArrayLike, rows: Flags) -> stats.CouplingInformation:
        return stats.coupling_information(values, self.sample[rows], groups=self.events.event[rows])

    def _figures(
        self, found: stats.CouplingInformation, own: stats.CouplingInformation | None
    ) -> Figures:
        """With the formula's `own` information on the same events, they have the ratio to that."""
        figures = {
            "information": found.shape,
            "mean_information": found.mean,
            "share_of_bound": found.share_of_bound,
            "expected_error": found.expected_error(self._count),
        }
        # A ratio's error means little unless the denominator stands clear of zero.
        is_clear = own and own.shape.value > 2 * own.shape.error
        return figures | ({"gap": found.ratio(own)} if own and is_clear else {})

    def _add(
        self,
        scores: Scores,
        name: str,
        prefix: str,
        found: stats.CouplingInformation,
        own: stats.CouplingInformation,
    ) -> None:
        figures = self._figures(found, own if prefix else None)
        titles = dict(_TITLES)
        titles["expected_error"] += " × √N" * (not self.settings.expected_events)
        scores.rows[name] = {titles[key]: it for key, it in figures.items()}
        scores.numbers |= {prefix + key: it for key, it in figures.items()}

    def _add_findings(
        self, scores: CouplingScores, name: str, own: stats.CouplingInformation
    ) -> None:
        count, signal = self._count, self.settings.expected_events
        errors = own.expected_error(count), own.expected_error(count, rate=True)
        scores.numbers |= {"bound": own.bound, "rate": own.rate, "error_with_rate": errors[1]}
        others = " and their background" * bool(self.settings.background)
        events = f"{signal:,g} signal events{others}" if signal else "N events"
        scores.meaning = (
            f"The information is per event{', counting the background' * bool(others)}, and leaves "
            "the total yield free. The bound is the variance of each event's own score, which a "
            "variable reaches only if its inputs hold all that the weights depend on. The expected "
            f"error is 1/√(N·I), for {events} and with no systematic errors."
        )
        scores.findings.append(
            f"The shape of {name} has the information {own.shape} per event, of the {own.bound} "
            f"in the joint score. The rate adds {own.rate}, if its normalisation is known."
        )
        if not np.isfinite(errors[0].value):
            scores.notes.append(f"The test events cannot tell the information in {name} from none.")
        elif signal:
            ends = (own.interval(count, rate=it) for it in (False, True))
            shape, both = (
                f"{self._centre + low:.3g} to {self._centre + high:.3g}" for low, high in ends
            )
            terms = "all terms of the weights" if len(own.yields) > 2 else "linear weights"
            scores.findings.append(
                f"For {events}, the expected 68% interval with {terms} is {shape} from the shape, "
                f"and {both} with the rate."
            )
        if len(self.settings.reweighted) == 2:
            scores.notes.append(
                "With two values of the coupling, the weights are taken as linear in it. If they "
                "have a quadratic term, give a third."
            )

    def _add_ceiling(self, scores: Scores, values: Floats, model: Any) -> None:
        """To the trees, this is a regression of the score on the events of both classes."""
        events = replace(
            self.events,
            table=self.events.table.assign(**{_SCORE: self.sample.scores}),
            weight=self.sample.weights,
            is_background=np.zeros_like(self.events.is_background),
        )
        settings = self.settings.model_copy(update={"target": _SCORE})
        trees = Ceiling.of(settings, events, model, events.is_test)
        if (count := trees.rows.sum()) < scores.events:
            scores.notes.append(f"The boosted trees are scored on {count:,} of the test events.")
        parts = trees.leaves, trees.target, trees.is_test, trees.weight
        found = stats.coupling_ceiling(*parts, groups=trees.event, seed=trees.seed)
        own = self._information(values[trees.rows[events.is_test]], trees.rows)
        self._add(scores, TREES, "ceiling.", found, own)
        line = f"{TREES} on the same inputs reach {found.shape}"
        if gap := scores.numbers.get("ceiling.gap"):
            line += f" ({gap} times the formula's information)"
        is_beaten = gap is not None and 1 - gap.value > 2 * gap.error
        verdict = " The formula beats them, so they set it no ceiling." * is_beaten
        scores.findings.insert(1, f"{line}.{verdict}")

    def _add_figures(
        self, scores: CouplingScores, values: Floats, own: stats.CouplingInformation
    ) -> None:
        test = self.sample[self.events.is_test]
        scores.profile = score_profile(values, test.scores, test.weights)
        if not (size := own.bound.value + own.rate.value) > 0:
            return
        step, count = float(f"{_SHOWN_CHANGE / np.sqrt(size):.1g}"), len(values)
        terms = np.vstack([np.ones(count), test.terms])
        weights = [test.weights * polynomial.polyval(it * step, terms) for it in (0, 1, -1)]
        lead = "Coupling" if self.settings.reweighted else "Change of the coupling:"
        parts = {
            f"{lead} {self._centre + it * step:g}": np.arange(3 * count) // count == at
            for at, it in enumerate((0, 1, -1))
        }
        edges = edges_for(values, DEFAULT_BINS)
        scores.shapes = Histograms.of(np.tile(values, 3), np.concatenate(weights), parts, edges)
