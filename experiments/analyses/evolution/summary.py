"""A finished search's report: its formula, its scores on test events, and its figures."""

import sys
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import stats
from dcsr import Formula
from dcsr.tables.arrays import Floats, Indices
from dcsr.tables.units import conversion, is_convertible
from experiments.analyses.evolution import scores
from experiments.analyses.evolution.loading import Loaded
from experiments.analyses.evolution.options import Task
from experiments.analyses.evolution.scores import Scores
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.evolution import plots
from experiments.report.page import Report
from stats.base.estimates import Estimate
from stats.curve_plots import plot_curves
from stats.display import with_error
from stats.mass.calibration import calibration


@dataclass
class Summary:
    """`scores` has a row for the formula and for each variable compared with it."""

    report: Report
    model: Any
    loaded: Loaded
    task: Task
    scores: dict[str, Scores] = field(default_factory=dict)
    scored_events: int = 0
    sculpting: Sculpting | None = None

    def compose(self) -> None:
        formula, report = self.model.formula_, self.report
        report.section("Formula")
        report.formula(
            formula.to_latex(), f"{self._labelled(formula.name, formula.unit)} = {formula}"
        )
        if formula.definitions:
            report.table(("Name", "Definition"), formula.definitions.items())
        report.results["formula"] = formula.to_dict()
        if self.task.target is None:
            report.text(f"The log-odds of signal are {self.model.calibration_}.")
        if self.loaded.is_test.any():
            report.section("On test events")
            self._on_test_events()
            report.results["test"] = self.scores
        else:
            self._warn("No events were held out, so the formula has no independent score.")

    def table(self) -> tuple[list[str], list[list[str]], str]:
        """The header, rows and caption of the scores."""
        names = list(dict.fromkeys(name for row in self.scores.values() for name in row))
        rows = [
            [
                variable,
                *(with_error(row[n].value, row[n].error) if n in row else "–" for n in names),
            ]
            for variable, row in self.scores.items()
        ]
        caption = f"On {self.scored_events:,} events that the search never saw"
        return ["Variable", *(name[0].upper() + name[1:] for name in names)], rows, caption

    def _warn(self, paragraph: str) -> None:
        """In the terminal too, where the scores are read without the report."""
        self.report.warning(paragraph)
        print(f"Note: {paragraph}", file=sys.stderr)

    def _labelled(self, name: str, unit: str | None) -> str:
        return name if unit in (None, "", "dimensionless") else f"{name} [{unit}]"

    def _on_test_events(self) -> None:
        table, formula = self.loaded.table, self.model.formula_
        variables = {formula.name: formula(table)}
        variables |= {name: table[name].to_numpy(float) for name in self.loaded.compared}
        is_regression = self.task.target is not None
        is_test = self.loaded.is_test & ~(self.loaded.is_background & is_regression)
        for name, values in variables.items():
            if failures := np.count_nonzero(~np.isfinite(values[is_test])):
                self._warn(
                    f"{name} is not finite on {failures:,} test event(s), which all scores skip."
                )
        is_scored = is_test & np.isfinite(list(variables.values())).all(axis=0)
        self.scored_events = int(is_scored.sum())
        (self._regressors if is_regression else self._discriminants)(variables, is_scored)

    def _discriminants(self, variables: dict[str, Floats], is_scored: Any) -> None:
        is_signal, weight = ~self.loaded.is_background[is_scored], self.loaded.weight[is_scored]
        if not min(weight[is_signal].sum(), weight[~is_signal].sum()) > 0:
            self._warn("The test events lack a class, so they give no score.")
            return
        event = self.loaded.event[is_scored]
        groups = event[is_signal], event[~is_signal]
        curves, classes, rising = {}, {}, {}
        for name, values in map(self._rising_with_signal, variables.items()):
            kept = values[is_scored]
            classes[name] = (
                kept[is_signal],
                kept[~is_signal],
                weight[is_signal],
                weight[~is_signal],
            )
            curves[name] = curve = stats.sic_curve(*classes[name], groups=groups)
            best = Estimate(curve.max_sic, curve.max_sic_error)
            self.scores[name] = {
                "AUC": stats.auc(*classes[name], groups=groups),
                "maximum SIC": best,
            }
            rising[name] = kept
        self.report.table(*self.table())
        formula = self.model.formula_
        own = classes[formula.name]
        with self.report.figure("distributions", "The discriminant on test events.") as ax:
            samples = {"Signal": own[::2], "Background": own[1::2]}
            plots.plot_distributions(samples, self._labelled(formula.name, formula.unit), ax)
        with self.report.figure("sic", "Significance improvement on test events.") as ax:
            plot_curves(curves, ax=ax)
        if mass := self.task.decorrelate:
            table = self.loaded.table[[mass]][is_scored]
            self.sculpting = Sculpting.measured(rising, table, mass, is_signal, weight, event)
            self.report.section(f"Flatness in {mass}")
            self.sculpting.show(self.report)
            self.report.results["flatness"] = self.sculpting.numbers()

    def _rising_with_signal(self, variable: tuple[str, Floats]) -> tuple[str, Floats]:
        """No rival is to lose for want of a sign, so it gets its better one on training events."""
        name, values = variable
        loaded = self.loaded
        is_training = ~loaded.is_test & np.isfinite(values)
        signal, background = (is_training & (loaded.is_background == it) for it in (False, True))
        if name not in loaded.compared or not (signal.any() and background.any()):
            return variable
        weights = loaded.weight[signal], loaded.weight[background]
        is_rising = stats.auc(values[signal], values[background], *weights).value >= 0.5
        return variable if is_rising else (f"−({name})", -values)

    def _regressors(self, variables: dict[str, Floats], is_scored: Any) -> None:
        loaded, task, formula = self.loaded, self.task, self.model.formula_
        all_targets, loss = loaded.table[task.target].to_numpy(float), self.model.loss
        target, weight = all_targets[is_scored], loaded.weight[is_scored]
        if not weight.sum() > 0:
            self._warn("The test events have no weight, so they give no score.")
            return
        units, is_training = loaded.table.attrs["units"], ~loaded.is_test & ~loaded.is_background
        shown = {formula.name: variables.pop(formula.name)[is_scored]}
        for name, values in variables.items():
            values = values * conversion(name, units.get(name), formula.unit or None)
            # No rival is to lose for want of a calibration, so it gets one on training events.
            training = (x[is_training] for x in (values, all_targets, loaded.weight))
            factor, shift = calibration(loss, *training, shifts=self._shifts())
            label = name if factor == 1 else f"{factor:g} × {name}"
            label += f" {'+' if shift > 0 else '−'} {abs(shift):g}" if shift else ""
            shown[label] = factor * values[is_scored] + shift
        for name, values in shown.items():
            self.scores[name] = scores.regression_scores(
                loss, values, target, weight, loaded.event[is_scored]
            )
        if loss == "resolution" or (loaded.compared and np.ptp(target)):
            self._add_information(shown, target, weight, loaded.event[is_scored])
        self.report.table(*self.table())

        label = self._labelled(str(task.target), formula.unit)
        with self.report.figure("response", "The response by true value, on test events.") as ax:
            plots.plot_response(shown, target, weight, label, ax)
        if target.all() and loss != "squared":
            with self.report.figure("ratio", "The ratio to the true value, on test events.") as ax:
                ratios = {name: (values / target, weight) for name, values in shown.items()}
                plots.plot_distributions(ratios, f"Value ÷ true {task.target}", ax)

    def _shifts(self) -> bool:
        """Whether the resolution loss could add a constant to the formula, besides scaling it."""
        unit, constants = self.model.formula_.unit or "", self.model.constants or {}
        units = ["", *(Formula.parse("k", constants={"k": it}).unit for it in constants.values())]
        return not self.task.given and any(is_convertible(each, unit) for each in units)

    def _add_information(
        self, variables: dict[str, Floats], target: Floats, weight: Floats, event: Indices
    ) -> None:
        hypotheses = None if self.task.hypothesis is None else [self.task.hypothesis]
        found = {}
        for name, values in variables.items():
            try:
                # The flags are reported below, with the variable's name.
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    found[name] = stats.mass_information(
                        values, target, weight, hypotheses=hypotheses, window=self.task.window, groups=event
                    )
            except ValueError as error:
                self._warn(f"The test events give no information figure: {error}.")
                return
        resolutions = {name: each.resolution for name, each in found.items()}
        # A ratio's error means little unless the denominator stands clear of zero.
        clear = [name for name in list(found)[1:] if found[name].value > 2 * found[name].error]
        for name, information in found.items():
            row = self.scores[name]
            row["resolution × √N"] = resolutions[name]
            if any(np.isinf(each.value) for each in resolutions.values()):
                row["information"] = Estimate(information.value, information.error)
            if clear:
                row[f"information ÷ {clear[0]}'s"] = Estimate(*information.ratio(found[clear[0]]))
            if np.isinf(resolutions[name].value) and information.error:
                bound = (max(information.value, 0) + 1.645 * information.error) ** -0.5
                self._warn(
                    f"The test events cannot tell the information in {name} from none. Its "
                    f"resolution × √N is above {bound:.2g}, at 95% confidence."
                )
            for flag in information.flags:
                self._warn(f"For {name}, {flag}.")
        self.report.text(
            "Resolution × √N is 1/√I, with I the Fisher information on the target in one signal "
            "event's value. It counts no background; dcsr resolution --add does."
        )
        if self.task.given:
            self._warn(
                f"These scores are of the formula alone. What it adds to {self.task.given} is "
                "the validation loss of the front."
            )

    def compose_search(self, title: str, options: str) -> None:
        """`options` are those that single this search out of an experiment."""
        model, report = self.model, self.report
        label = LOSS_LABELS[getattr(model, "loss", None)]
        report.section(title)
        last = model.history_.iloc[-1] if len(model.history_) else None
        if last is not None:
            report.text(
                f"{model.generations_} generations tried {last['candidates']:,.0f} formulas in "
                f"{last['seconds']:.0f} s{', until it was interrupted' * model.interrupted_}. "
                f"With {options}--generations {model.generations_} and no --time"
                f"{', --runs or --grid' * bool(options)}, the command repeats it."
            )
            with report.figure("history", "The best training loss by generation.") as ax:
                plots.plot_history(model.history_, label, ax)
        with report.figure("front", "The best formula of each size.") as ax:
            plots.plot_front(model.front_, label, ax)
        caption = "The front."
        if self.task.decorrelate:
            caption += (
                f" Its figures are for classes with one spectrum of {self.task.decorrelate}, and "
                "its losses include the penalty on sculpting it."
            )
        columns = [name for name in FRONT_HEADINGS if name in model.front_]
        rows = [
            (f"{row['size']}{' (chosen)' * row['chosen']}", *(row[name] for name in columns))
            for row in model.front_.to_dict("records")
        ]
        report.table(("Size", *(FRONT_HEADINGS[name] for name in columns)), rows, caption)


FRONT_HEADINGS = {
    "loss": "Training loss",
    "validation_loss": "Validation loss",
    "validation_auc": "Validation AUC",
    "validation_sic": "Validation SIC",
    "formula": "Formula",
}
LOSS_LABELS = {
    None: "Log-loss",
    "squared": "Mean squared error",
    "absolute": "Mean absolute error",
    "relative": "Mean relative error",
    "relative_rms": "Relative RMS",
    "resolution": "Resolution × √N",
}
