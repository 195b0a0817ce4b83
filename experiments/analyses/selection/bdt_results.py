"""What the BDT analysis finds, as plain data that a study can cache."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr import Formula
from experiments.analyses.checks.data import DataChecks
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.histograms import Histograms
from experiments.analyses.selection.learning import Formulas
from experiments.analyses.selection.sections import curve_numbers
from experiments.analyses.selection.systematics import Systematics
from stats.base.estimates import Estimate, Flags
from stats.classifiers.diagnostics import ScoreComparison, ScoreGrid, score_grid
from stats.cuts.significance import SignificanceScan
from stats.variables.resemblance import Resemblance

# The names of the selections in the tables of flatness.
ALONE, WITHOUT, WITH = "Selection", "Without learned variables", "With learned variables"


@dataclass(frozen=True)
class Performance:
    """One classifier out of fold. `grid` maps its score, if it has two variables."""

    variables: tuple[str, ...]
    figures: dict[str, Estimate]
    curve: stats.SicCurve
    grid: ScoreGrid | None

    @classmethod
    def of(
        cls,
        validation: stats.CrossValidation,
        reference: Flags | None = None,
        gain: stats.Gain | None = None,
    ) -> "Performance":
        figures = {"auc": validation.auc, "max_sic": validation.max_sic}
        if reference is not None:
            figures["relative_sic"] = validation.relative_sic(reference)
        if gain:
            figures |= {"gain": gain.max_sic_ratio, "auc_gain": gain.auc}
        grid = score_grid(validation) if len(validation.variables) == 2 else None
        return cls(validation.variables, figures, validation.curve, grid)

    def command_results(self) -> dict[str, Any]:
        figures = {name: it for name, it in self.figures.items() if name in ("auc", "max_sic")}
        return {"variables": self.variables, **curve_numbers(self.curve), **figures}


@dataclass(frozen=True)
class Change:
    """What some variables add to a classifier, with paired errors."""

    before: Performance
    after: Performance
    figures: dict[str, Estimate]
    judged_events: int

    @classmethod
    def of(cls, gain: stats.Gain) -> "Change":
        before, after = (
            Performance(it.variables, {"auc": it.auc, "max_sic": it.max_sic}, it.curve, None)
            for it in (gain.before, gain.after)
        )
        figures = {"max_sic": gain.max_sic, "max_sic_ratio": gain.max_sic_ratio, "auc": gain.auc}
        return cls(before, after, figures, int(np.count_nonzero(gain.before.data.judging_weights)))

    def command_results(self) -> dict[str, Any]:
        sides = {"without": self.before.command_results(), "with": self.after.command_results()}
        return self.figures | {"judged_events": self.judged_events} | sides


@dataclass(frozen=True)
class Learned:
    """The selection with learned variables. `equalised_in` is as in `stats.LearnedGain`.

    `short` is the change with each fold's short formulas instead, and `ceiling` that with all the
    leaves of the search. Either is None if it would repeat another classifier.
    """

    performance: Performance
    formulas: Formulas
    change: Change
    decorrelated_from: str | None
    equalised_in: str | None
    notes: tuple[str, ...]
    short: Change | None
    ceiling: Change | None

    @property
    def name(self) -> str:
        count = len(self.formulas.overall)
        return f"{count} learned variable{'s' * (count > 1)}"


@dataclass(frozen=True)
class Added:
    """The gain of each added variable and of all together, and those that are formulas."""

    changes: dict[str, Change] = field(default_factory=dict)
    formulas: list[Formula] = field(default_factory=list)
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trained:
    """From `scores` on, all is of the final classifier, which has any learned variables.

    `reference` is what the reference cut keeps, and `yields` those of the classes before any cut.
    """

    own: Performance
    rivals: dict[str, Performance]
    learned: Learned | None
    added: Added
    methods: dict[str, Performance]
    correlations: dict[str, pd.DataFrame]
    reference: stats.Efficiencies | None
    judged_share: float
    yields: list[float]
    scores: Histograms
    overtraining: dict[str, ScoreComparison]
    importances: dict[str, Estimate]
    significance: SignificanceScan | None
    sculpting: Sculpting | None
    systematics: Systematics | None
    resemblances: dict[str, Resemblance]
    data: DataChecks
    warnings: tuple[str, ...]

    @property
    def final(self) -> Performance:
        return self.learned.performance if self.learned else self.own

    @property
    def tests(self) -> dict[str, Any]:
        """The overtraining test of each class."""
        return {name: scores.ks for name, scores in self.overtraining.items()}

    def command_results(self, reference: str | None) -> dict[str, Any]:
        checks = {"importances": self.importances, "ks": self.tests}
        changes = {self.learned.name: self.learned.change} if self.learned else {}
        changes |= self.added.changes
        results = {
            "selection": self.final.command_results() | checks,
            "correlations": self.correlations,
            "significance": self.significance,
            "methods": {name: it.command_results() for name, it in self.methods.items()},
            "rivals": {name: it.command_results() | it.figures for name, it in self.rivals.items()},
            "gains": {name: change.command_results() for name, change in changes.items()},
            "flatness": self.sculpting and self.sculpting.numbers(),
            "systematics": self.systematics,
            "resemblances": self.resemblances,
            **self.data.results(),
            "warnings": [*self.warnings, *self.added.warnings],
        }
        if reference:
            ratio = self.final.figures["relative_sic"]
            results["reference"] = {"cut": reference, "relative_sic": ratio}
        if learned := self.learned:
            results["learned"] = {
                "decorrelated_from": learned.decorrelated_from,
                "equalised_in": learned.equalised_in,
                "formulas": [each.to_dict() for each in learned.formulas.overall],
                "by_fold": [[each.to_dict() for each in it] for it in learned.formulas.by_fold],
                "short_formulas": [each.to_dict() for each in learned.formulas.short],
                "short": learned.short and learned.short.command_results(),
                "ceiling": learned.ceiling and learned.ceiling.command_results(),
            }
        return {name: value for name, value in results.items() if value}
