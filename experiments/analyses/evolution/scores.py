"""How a formula and its rivals do on the test events."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr import Formula
from dcsr.tables.display import TextTable
from dcsr.tables.units import conversion, is_convertible
from experiments.analyses.evolution.breakdown import Breakdown, figures_on_test_events
from experiments.analyses.evolution.ceiling import CEILINGS, NETWORKS, TREES, Ceiling
from experiments.analyses.evolution.loading import SearchEvents
from experiments.analyses.evolution.settings import EvolveSettings
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.histograms import DEFAULT_BINS, Histograms
from experiments.evolution.plots import response_table
from stats.base.estimates import Estimate, Flags, Floats, Tally, weighted_mean
from stats.base.ranges import even_edges, visible_range
from stats.curve_plots import thinned
from stats.cuts.curves import auc_tally
from stats.cuts.scanning import MIN_BACKGROUND
from stats.display import with_error
from stats.mass.calibration import calibration
from stats.mass.response import is_multiple, root_mean_square

Figures = dict[str, Estimate]
RESOLUTION = "resolution × √N"
NO_TEST_EVENTS = "No events were held out, so the formula has no independent score."
# The figures that a study can name.
REGRESSION_NUMBERS = "rms_error", "relative_error", "slope"
INFORMATION_NUMBERS = "resolution", "share"
DISCRIMINANT_TITLES = {"auc": "AUC", "max_sic": "maximum SIC"}
_LARGEST_RATIO = 1e4
# The figure that measures what each loss minimises, and its title.
_FIGURE_OF_LOSS = {
    "squared": ("rms_error", "RMS error"),
    "absolute": ("absolute_error", "absolute error"),
    "relative_rms": ("relative_rms", "relative RMS"),
    "relative": ("relative_error", "relative error"),
    "resolution": ("relative_error", "relative error"),
}


@dataclass
class Scores:
    """The scores on the test events, and what the report draws of them.

    `rows` has the figures of the formula and of each rival, by their titles. `numbers` has them by
    the names that a study uses, and `notes` says what a reader of either should know. `findings`
    set the short formula and the boosted trees against the formula.
    """

    events: int = 0
    rows: dict[str, Figures] = field(default_factory=dict)
    numbers: Figures = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    responses: dict[str, pd.DataFrame] = field(default_factory=dict)
    shapes: Histograms | None = None
    curves: dict[str, stats.SicCurve] = field(default_factory=dict)
    sculpting: Sculpting | None = None
    breakdown: Breakdown | None = None

    def table(self) -> TextTable:
        titles = list(dict.fromkeys(title for row in self.rows.values() for title in row))
        return TextTable(
            ["Variable", *(title[0].upper() + title[1:] for title in titles)],
            ([name, *map(row.get, titles)] for name, row in self.rows.items()),
            f"On {self.events:,} events that the search never saw",
        )


@dataclass(frozen=True)
class Scorer:
    """Scores formulas on the test events of one search."""

    settings: EvolveSettings
    events: SearchEvents

    def scores(self, model: Any) -> Scores:
        """The scores of a fitted estimator's formula and of its rivals, all on the same events."""
        events, formula, scores = self.events, model.formula_, Scores()
        if not events.is_test.any():
            scores.notes.append(NO_TEST_EVENTS)
            return scores
        variables = {formula.name: formula(events.table)}
        if (short := model.short_formula()).size < formula.size:
            variables[short.name] = short(events.table)
        variables |= {name: events.values(name) for name in events.rivals}
        for name, values in variables.items():
            if failures := np.count_nonzero(~np.isfinite(values[self._is_test])):
                effect = "fail every cut" if self._scores_missing else "all scores skip"
                note = f"{name} is not finite on {failures:,} test event(s), which {effect}."
                scores.notes.append(note)
        rows = self._scored_rows(list(variables.values()))
        scores.events = int(rows.sum())
        if self.settings.target is not None and events.weight[self._is_test].sum() > 0:
            is_undefined = ~np.isfinite(variables[formula.name][self._is_test])
            parts = events.weight[self._is_test], events.event[self._is_test]
            scores.numbers["undefined"] = weighted_mean(1.0 * is_undefined, *parts)
        if not self._can_score(rows):
            lack = "lack a class" if self.settings.target is None else "have no weight"
            scores.notes.append(f"The test events {lack}, so they give no score.")
            return scores
        if self.settings.target is None:
            self._add_discriminants(scores, variables, rows)
        else:
            self._add_regressions(scores, variables, rows, model)
        if events.varied:
            try:
                scores.breakdown = Breakdown.of(self.settings, events.varied, model, events.rivals)
                scores.numbers |= scores.breakdown.numbers()
            except ValueError as error:
                scores.notes.append(f"The test events give no figures by source: {error}.")
        own = variables[formula.name]
        if short.name in variables:
            lead = f"{short.name}, with {short.size} nodes in place of {formula.size}, has"
            self._add_gap(scores, short.name, lead, variables[short.name][rows], own, rows, model)
        try:
            self._add_ceiling(scores, variables, rows, model)
        except ValueError as error:
            scores.notes.append(f"Boosted trees give no ceiling: {error}.")
        if short.name not in variables:
            scores.numbers |= {f"short.{key}": scores.numbers[key] for key in _own(scores.numbers)}
        return scores

    def figures(self, formula: Formula) -> Figures:
        """A regression's figures on the test events where its formula is finite."""
        values, rows = self._test_values(formula)
        return self._regression_figures(values[rows], rows) if self._can_score(rows) else {}

    def main_score(self, formula: Formula, loss: str | None) -> tuple[str, Estimate]:
        """The title and the value of the one figure by which runs with this loss are compared."""
        values, rows = self._test_values(formula)
        if self.events.varied:
            with suppress(ValueError):
                figures = figures_on_test_events(self.settings, self.events.varied)(formula)
                key, figure = next(iter(figures.items()))
                return key.replace("_", " "), figure
        elif self._can_score(rows):
            if loss is None:
                name = "max_sic" if self.settings.metric == "sic" else "auc"
                return DISCRIMINANT_TITLES[name], self._separation(values[rows], rows)[0][name]
            if loss != "resolution":
                titled = _titled(self._regression_figures(values[rows], rows), loss)
                return next(iter(titled.items()))
            # Too few events give no figure, which the scores of the best run explain.
            with suppress(ValueError):
                return RESOLUTION, self._information(values[rows], rows).resolution
        return "score", Estimate(np.nan, np.nan)

    def is_known(self, formula: Formula) -> bool:
        """Whether the formula is a multiple of the variable that `known` names."""
        known = self.events.values(str(self.settings.known))[self._is_test]
        return is_multiple(self._test_values(formula)[0][self._is_test], known)

    @property
    def _is_test(self) -> Flags:
        """A regression is scored on the signal alone, since only that has a target."""
        is_regression = self.settings.target is not None
        return self.events.is_test & ~(self.events.is_background & is_regression)

    @property
    def _scores_missing(self) -> bool:
        return self.settings.target is None and self.settings.drop_missing == "training"

    def _scored_rows(self, variables: list[Floats]) -> Flags:
        return self._is_test & (np.isfinite(variables).all(axis=0) | self._scores_missing)

    def _test_values(self, formula: Formula) -> tuple[Floats, Flags]:
        """The formula's values, computed only for test events, and the rows to score."""
        values = np.full(len(self.events.table), np.nan)
        values[self._is_test] = formula(self.events.table[self._is_test])
        return values, self._scored_rows([values])

    def _can_score(self, rows: Flags) -> bool:
        weight, is_background = self.events.weight[rows], self.events.is_background[rows]
        has_background = self.settings.target is not None or weight[is_background].sum() > 0
        return bool(weight[~is_background].sum() > 0 and has_background)

    def _add_discriminants(self, scores: Scores, variables: dict[str, Floats], rows: Flags) -> None:
        events, shown = self.events, {}
        for name, values in variables.items():
            is_falling = name in events.rivals and self._falls_with_signal(values)
            label = f"−({name})" if is_falling else name
            shown[label] = -values[rows] if is_falling else values[rows]
            figures, scores.curves[label] = self._separation(shown[label], rows)
            scores.rows[label] = {DISCRIMINANT_TITLES[key]: it for key, it in figures.items()}
            scores.numbers |= self._named(name, figures, variables)
        (name, own), *_ = shown.items()
        weight, sample = events.weight[rows], events.sample[rows]
        samples = {str(it): sample == it for it in sample.unique()}
        span = visible_range(own[it] for it in samples.values())
        scores.shapes = Histograms.of(own, weight, samples, even_edges(own, span, DEFAULT_BINS))
        if mass := self.settings.decorrelate:
            parts = ~events.is_background[rows], weight, events.event[rows]
            scores.sculpting = Sculpting.measured(
                shown, events.table[[mass]][rows], str(mass), *parts
            )
            scores.numbers["sculpting"] = scores.sculpting.largest(name)

    def _separation(self, values: Floats, rows: Flags) -> tuple[Figures, stats.SicCurve]:
        events, least = self.events, self.settings.min_background
        sides = ~events.is_background[rows], events.is_background[rows]
        classes = [each[side] for each in (values, events.weight[rows]) for side in sides]
        groups = events.event[rows][sides[0]], events.event[rows][sides[1]]
        curve = stats.sic_curve(
            *classes,
            groups=groups,
            kind=self.settings.sic_cut,
            min_background=MIN_BACKGROUND if least is None else least,
        )
        best = Estimate(curve.max_sic, curve.max_sic_error)
        return {"auc": stats.auc(*classes, groups=groups), "max_sic": best}, thinned(curve)

    def _falls_with_signal(self, values: Floats) -> bool:
        """No rival should lose for want of a sign, so it gets its better one on training events."""
        events = self.events
        is_training = ~events.is_test & np.isfinite(values)
        signal, background = is_training & ~events.is_background, is_training & events.is_background
        if not (signal.any() and background.any()):
            return False
        weights = events.weight[signal], events.weight[background]
        return stats.auc(values[signal], values[background], *weights).value < 0.5

    def _add_regressions(
        self, scores: Scores, variables: dict[str, Floats], rows: Flags, model: Any
    ) -> None:
        target, weight = self._target[rows], self.events.weight[rows]
        shown = {}
        for name, values in variables.items():
            is_rival = name in self.events.rivals
            label, values = self._calibrated(name, values, model) if is_rival else (name, values)
            shown[label] = values[rows]
            figures = self._regression_figures(shown[label], rows)
            scores.rows[label] = _titled(figures, model.loss)
            scores.numbers |= self._named(
                name, {key: figures[key] for key in REGRESSION_NUMBERS if key in figures}, variables
            )
            scores.responses[label] = response_table(shown[label], target, weight)
        if model.loss == "resolution" or (self.events.rivals and np.ptp(target)):
            rivals = list(shown)[len(shown) - len(self.events.rivals) :]
            self._add_information(scores, shown, rivals, rows)
        if target.all() and model.loss != "squared":
            ratios = np.concatenate([values / target for values in shown.values()])
            parts = {it: np.arange(len(ratios)) // len(target) == at for at, it in enumerate(shown)}
            own, *others = (ratios[part] for part in parts.values())
            edges = even_edges(ratios, visible_range([own], others), DEFAULT_BINS)
            scores.shapes = Histograms.of(ratios, np.tile(weight, len(shown)), parts, edges)
        if self.settings.known:
            scores.numbers["is_known"] = Estimate(int(self.is_known(model.formula_)), 0)

    @property
    def _target(self) -> Floats:
        return self.events.values(str(self.settings.target))

    def _add_shares(
        self, scores: Scores, ceiling: stats.Information, variables: dict[str, Floats], rows: Flags
    ) -> None:
        """Each variable's information over the ceiling's. Their rows are in the same order."""
        for (name, values), row in zip(variables.items(), scores.rows.values(), strict=False):
            found = self._information(values[rows], rows)
            figures = {"resolution": found.resolution, "share": Estimate(*found.ratio(ceiling))}
            scores.numbers |= self._named(name, figures, variables)
            if self.settings.networks:
                row["share of the ceiling"] = figures["share"]

    def _add_ceiling(
        self, scores: Scores, variables: dict[str, Floats], rows: Flags, model: Any
    ) -> None:
        own = next(iter(variables.values()))
        trees = Ceiling.of(self.settings, self.events, model, rows)
        if (count := trees.rows.sum()) < rows.sum():
            scores.notes.append(f"The boosted trees are scored on {count:,} of the test events.")
        blind = " but without the variations" * bool(self.settings.vary)
        name = NETWORKS if self.settings.networks else TREES
        rivals = " and the rivals" * bool(self.settings.networks and self.events.rivals)
        inputs = "the usual variables of the same" if self.events.lists else "the same"
        rows, lead = trees.rows, f"{name} on {inputs} inputs{rivals}{blind}"
        values: Floats | stats.Information
        if self.settings.target is None:
            values = trees.values(model)
            figures, scores.curves[TREES] = self._separation(values, rows)
            scores.rows[TREES] = {DISCRIMINANT_TITLES[key]: it for key, it in figures.items()}
            if mass := self.settings.decorrelate:
                lead += f", trained at equal {mass} but not kept flat in it,"
        elif model.loss == "resolution":
            values, lead = trees.information(), f"{lead}, one set for each hypothesis,"
            figures, scores.rows[name] = {}, {RESOLUTION: values.resolution}
            scores.numbers["ceiling.resolution"] = values.resolution
            if values.value > 0:
                self._add_shares(scores, values, variables, rows)
        else:
            values = trees.values(model)
            figures = self._regression_figures(values, rows)
            scores.rows[TREES] = _titled(figures, model.loss)
        scores.numbers |= {f"ceiling.{key}": figures[key] for key in _own(figures)}
        self._add_gap(scores, name, f"{lead} reach", values, own, rows, model)

    def _add_gap(
        self,
        scores: Scores,
        name: str,
        lead: str,
        other: "Floats | stats.Information",
        own: Floats,
        rows: Flags,
        model: Any,
    ) -> None:
        """Set a variable's values on `rows` against the formula's, with an error that is paired."""
        weight, event, own = self.events.weight[rows], self.events.event[rows], own[rows]
        if self.settings.target is None:
            is_signal = ~self.events.is_background[rows]
            one, two = (auc_tally(np.asarray(it), is_signal, weight) for it in (other, own))
            title, column, gap = "AUC", "AUC − the formula's", (one - two).estimate(event)
            against = f"{with_error(gap.value, gap.error, signed=True)} against the formula"
            deficit = -gap.value
        elif model.loss == "resolution":
            title, column = RESOLUTION, "information ÷ the formula's"
            try:
                found = (
                    other
                    if isinstance(other, stats.Information)
                    else self._information(other, rows)
                )
                gap = Estimate(*found.ratio(self._information(own, rows)))
            except ValueError:
                return
            against, deficit = f"{gap} times the formula's information", 1 - gap.value
        else:
            title, target = _FIGURE_OF_LOSS[model.loss][1], self._target[rows]
            one, two = (_loss(np.asarray(it), target, weight, model.loss) for it in (other, own))
            column, gap = f"{title} ÷ the formula's", (one / two).estimate(event)
            against, deficit = f"{gap} times the formula's", gap.value - 1
        # Beside an exact formula, a ratio says nothing.
        is_told = abs(gap.value) < _LARGEST_RATIO
        if is_told:
            scores.rows[name][column] = gap
            scores.numbers[f"{'ceiling' if name in CEILINGS else 'short'}.gap"] = gap
        if figure := scores.rows[name].get(title):
            is_beaten = name in CEILINGS and (deficit > 2 * gap.error or not is_told)
            verdict = " The formula beats them, so they set it no ceiling." * is_beaten
            scores.findings.append(f"{lead} {title} {figure}{f' ({against})' * is_told}.{verdict}")

    def _named(self, variable: str, figures: Figures, variables: dict[str, Floats]) -> Figures:
        """The first of `variables` is the formula, and any other that is no rival the short one."""
        prefix = "" if variable == next(iter(variables)) else "short."
        prefix = f"rivals.{variable}." if variable in self.events.rivals else prefix
        return {prefix + name: figure for name, figure in figures.items()}

    def _regression_figures(self, values: Floats, rows: Flags) -> Figures:
        target, weight, event = (
            self._target[rows],
            self.events.weight[rows],
            self.events.event[rows],
        )
        figures = {
            "rms_error": root_mean_square(values - target, weight, event),
            "absolute_error": weighted_mean(abs(values - target), weight, event),
        }
        if target.all():
            figures["relative_rms"] = root_mean_square(values / target - 1, weight, event)
            figures["relative_error"] = stats.relative_error(values, target, weight, groups=event)
        if np.ptp(target):
            figures["slope"] = stats.slope(values, target, weight, groups=event)
        return figures

    def _calibrated(self, name: str, values: Floats, model: Any) -> tuple[str, Floats]:
        """No rival should lose for want of a calibration, so it gets one on training events."""
        events, unit = self.events, model.formula_.unit
        values = values * conversion(name, events.table.attrs["units"].get(name), unit or None)
        # The resolution loss can shift a formula only by a constant that has the formula's unit.
        constants = self.settings.constants.values()
        units = ["", *(Formula.parse("k", constants={"k": it}).unit for it in constants)]
        shifts = not self.settings.given and any(is_convertible(it, unit or "") for it in units)
        is_training = ~events.is_test & ~events.is_background
        training = (each[is_training] for each in (values, self._target, events.weight))
        factor, shift = calibration(model.loss, *training, shifts=shifts)
        label = name if factor == 1 else f"{factor:g} × {name}"
        label += f" {'+' if shift > 0 else '−'} {abs(shift):g}" if shift else ""
        return label, factor * values + shift

    def _information(self, values: Floats, rows: Flags) -> stats.Information:
        hypothesis = self.settings.hypothesis
        # The result's flags are reported instead, with the variable's name.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return stats.mass_information(
                values,
                self._target[rows],
                self.events.weight[rows],
                hypotheses=None if hypothesis is None else [hypothesis],
                window=self.settings.window,
                groups=self.events.event[rows],
            )

    def _add_information(
        self, scores: Scores, variables: dict[str, Floats], rivals: list[str], rows: Flags
    ) -> None:
        try:
            found = {name: self._information(values, rows) for name, values in variables.items()}
        except ValueError as error:
            scores.notes.append(f"The test events give no information figure: {error}.")
            return
        # A ratio's error means little unless the denominator stands clear of zero.
        clear = [name for name in rivals if found[name].value > 2 * found[name].error]
        for name, information in found.items():
            row = scores.rows[name]
            row[RESOLUTION] = information.resolution
            if any(np.isinf(each.resolution.value) for each in found.values()):
                row["information"] = Estimate(information.value, information.error)
            if clear:
                row[f"information ÷ {clear[0]}'s"] = Estimate(*information.ratio(found[clear[0]]))
            if np.isinf(information.resolution.value) and information.error:
                bound = (max(information.value, 0) + 1.645 * information.error) ** -0.5
                scores.notes.append(
                    f"The test events cannot tell the information in {name} from none. Its "
                    f"{RESOLUTION} is above {bound:.2g}, at 95% confidence."
                )
            scores.notes += [f"For {name}, {flag}." for flag in information.flags]
        if self.settings.given:
            scores.notes.append(
                f"These scores are of the formula alone. What it adds to {self.settings.given} is "
                "the validation loss of the front."
            )


def _own(figures: Figures) -> list[str]:
    """The names of those figures that a study can give for any variable."""
    names = (*REGRESSION_NUMBERS, *INFORMATION_NUMBERS, *DISCRIMINANT_TITLES)
    return [name for name in names if name in figures]


def _loss(values: Floats, target: Floats, weight: Floats, loss: str) -> Tally:
    """The figure of a regression's loss, with each event's influence on it."""
    errors = abs(values - target) / (abs(target) if loss.startswith("relative") else 1)
    if loss in ("absolute", "relative"):
        return Tally.of(weight * errors) / Tally.of(weight)
    return (Tally.of(weight * errors**2) / Tally.of(weight)).sqrt()


def _titled(figures: Figures, loss: str) -> Figures:
    """The figures that a report shows for a regression with this loss."""
    titles = dict([_FIGURE_OF_LOSS[loss], ("slope", "slope")])
    return {title: figures[name] for name, title in titles.items() if name in figures}
