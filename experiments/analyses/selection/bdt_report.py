"""What the BDT analysis prints and reports."""

from dataclasses import dataclass

from experiments.analyses.checks import known
from experiments.analyses.selection import sections
from experiments.analyses.selection.bdt_results import Change, Learned, Performance, Trained
from experiments.analyses.selection.sections import shown
from experiments.report.labels import panels
from experiments.report.page import Report
from stats import classifier_plots, curve_plots
from stats.style import plain

_COLUMNS = {
    "auc": "AUC",
    "max_sic": "Maximum SIC",
    "relative_sic": "÷ reference",
    "gain": "Gain in SIC",
    "auc_gain": "Gain in AUC",
}


@dataclass(frozen=True)
class BdtReport:
    """`label` names the stage's own set, and `reference` is the text of its reference cut."""

    result: Trained
    label: str
    reference: str | None

    def summary(self) -> list[str]:
        result, lines = self.result, []
        if learned := result.learned:
            lines += [*learned.notes, _gain(learned.name, learned.change), *_beside(learned)]
            for each in (*learned.formulas.overall, *learned.formulas.short):
                lines.append(f"  {each.name} = {each}")
                flattened = (it for it in each.definitions.items() if it[0].endswith("_flat"))
                lines += [f"    where {name} = {definition}" for name, definition in flattened]
        lines += [*self._findings(), *known.findings(result.resemblances), *result.warnings]
        for name, rival in result.rivals.items():
            ratio = shown(rival.figures["gain"])
            lines.append(f"Maximum SIC of the given variables relative to {name}: {ratio}.")
        if result.sculpting:
            lines += [*self._mass_as_input(), *result.sculpting.findings()]
        lines += [*result.data.summary(), *result.added.warnings]
        return lines + [_gain(name, change) for name, change in result.added.changes.items()]

    def show(self, report: Report, checks: bool) -> None:
        result = self.result
        sections.findings(report, [*self._findings(), *known.findings(result.resemblances)])
        for warning in result.warnings:
            report.warning(warning)
        self._show_sets(report)
        if (table := known.table_of(result.resemblances)).rows:
            report.add(table)
        if checks:
            self._show_checks(report)
        if best := result.significance:
            signal, background = result.yields
            caption = "The weights are taken as expected event counts."
            with report.figure("significance", caption) as ax:
                curve_plots.plot_significance(result.final.curve, best, signal, background, ax)
        result.data.show(report)
        if learned := result.learned:
            report.section("Learned variables")
            sections.findings(report, learned.notes)
            # Otherwise a figure of the sets or of the methods has the same two curves.
            _show_change(report, learned.name, learned.change, bool(learned.equalised_in))
            sections.findings(report, _beside(learned))
            learned.formulas.show(report)
        if result.methods:
            self._show_methods(report)
        if result.sculpting:
            report.section(f"Flatness in {result.sculpting.mass}")
            sections.findings(report, self._mass_as_input())
            result.sculpting.show(report)
        if result.added.changes:
            self._show_added(report)

    def _findings(self) -> list[str]:
        final = self.result.final
        figures = {name: shown(figure) for name, figure in final.figures.items()}
        lines = [
            f"The {len(self.result.importances)}-variable selection, out of fold: "
            f"AUC {figures['auc']}, maximum SIC {figures['max_sic']}, "
            f"best at {final.curve.best_cut.describe('score')}."
        ]
        if self.reference:
            lines.append(f"Maximum SIC relative to {self.reference}: {figures['relative_sic']}.")
        if best := self.result.significance:
            lines.append(
                f"Expected significance with {100 * best.background_uncertainty:g}% uncertainty on "
                f"the background: {shown(best.significance)} σ at {best.cut.describe('score')}, "
                f"from {shown(best.signal)} signal and {shown(best.background)} background events."
            )
        return lines

    def _mass_as_input(self) -> list[str]:
        mass = self.result.sculpting and self.result.sculpting.mass
        line = f"{mass} is an input, so the selection cuts on it; leave it out to avoid that."
        return [line] if mass in self.result.own.variables else []

    def _show_sets(self, report: Report) -> None:
        result, own = self.result, self.result.own
        sets, variables = {self.label: own}, {}
        if learned := result.learned:
            sets[name := f"{self.label} + learned"] = learned.performance
            variables[name] = (*own.variables, *(each.name for each in learned.formulas.overall))
        sets |= result.rivals
        variables = {name: variables.get(name, each.variables) for name, each in sets.items()}
        columns = [key for key in _COLUMNS if any(key in each.figures for each in sets.values())]
        rows = [
            [name, len(variables[name])]
            + [shown(each.figures[key]) if key in each.figures else "" for key in columns]
            for name, each in sets.items()
        ]
        report.table(["Set", "Inputs", *(_COLUMNS[key] for key in columns)], rows, self._caption())
        listed = [(name, ", ".join(names)) for name, names in variables.items()]
        report.table(["Set", "Variables"], listed)
        curves = {name: each.curve for name, each in sets.items()}
        caption = "Significance improvement, as far as enough background is left."
        if result.reference:
            curves = {name: curve.relative_to(result.reference) for name, curve in curves.items()}
            caption += f" Both axes are relative to {self.reference}."
        # Otherwise a figure of the methods has the same curves.
        if result.reference or result.rivals or not result.methods:
            sections.curve_figure(report, "sic", caption, curves)
        if not result.methods:
            curves = {name: each.curve for name, each in sets.items()}
            sections.curve_figure(report, "roc", "ROC curves, out of fold.", curves, "roc")
        if len(own.variables) == 2 and (result.rivals or not result.methods):
            _score_maps(report, "score maps", sets)

    def _caption(self) -> str:
        result, caption = self.result, "Out of fold."
        gains = [f"of “{self.label}” over the row's set"] if result.rivals else []
        gains += [f"of the learned variables over “{self.label}”"] if result.learned else []
        if gains:
            caption += (
                f" Gains are those {', or '.join(gains)}: a ratio in SIC and a difference in AUC, "
                "with errors paired event by event."
            )
        if (share := result.judged_share) < 1:
            caption += f" The figures use the {share:.0%} of events that chose or shaped no input."
        return caption

    def _show_checks(self, report: Report) -> None:
        with report.figure("scores", "The final classifier's out-of-fold scores.") as ax:
            self.result.scores.draw(ax, "Score")
        caption = "Training and test scores of one fold's classifier."
        with report.figure("overtraining", caption) as ax:
            classifier_plots.plot_overtraining(self.result.overtraining, ax)
        with report.figure("importances", "The variables that the classifier relies on.") as ax:
            classifier_plots.plot_importances(self.result.importances, ax)

    def _show_methods(self, report: Report) -> None:
        methods = self.result.methods
        report.section("Methods compared")
        rows = [(name, *map(shown, each.figures.values())) for name, each in methods.items()]
        caption = "Curves end where too little background is left. Points mark the held-out maxima."
        report.table(("Method", "AUC", "Maximum SIC"), rows, caption)
        curves = {name: each.curve for name, each in methods.items()}
        sections.three_curves(report, "methods", "each method", curves)
        _score_maps(report, "methods score maps", methods)
        sections.correlation_figures(report, self.result.correlations)

    def _show_added(self, report: Report) -> None:
        added = self.result.added
        report.section("Added variables")
        sections.formulas(report, added.formulas)
        for warning in added.warnings:
            report.warning(warning)
        if not added.warnings:
            report.text("No record shows that they were learned from an event of the comparison.")
        for name, change in added.changes.items():
            _show_change(report, name, change)


def _gain(name: str, change: Change) -> str:
    sic, auc = (shown(change.figures[key], signed=True) for key in ("max_sic", "auc"))
    before, after = change.before.figures, change.after.figures
    return (
        f"Adding {name} changes maximum SIC by {sic} (from {before['max_sic'].value:.3f} to "
        f"{after['max_sic'].value:.3f}) and AUC by {auc} (from {before['auc'].value:.4f} to "
        f"{after['auc'].value:.4f})."
    )


def _beside(learned: Learned) -> list[str]:
    """What the short formulas gain, and what the classifier would with all of the leaves."""
    changes = {"each fold's short formulas instead": learned.short}
    changes["all the search's inputs instead, as a ceiling,"] = learned.ceiling
    return [_gain(name, change) for name, change in changes.items() if change]


def _show_change(report: Report, name: str, change: Change, with_figure: bool = True) -> None:
    sections.findings(report, [_gain(name, change)])
    if with_figure:
        caption = "The same folds and events, so the change is known better than the bands suggest."
        curves = {"Without": change.before.curve, f"With {name}": change.after.curve}
        sections.curve_figure(report, f"gain {name}", caption, curves)


def _score_maps(report: Report, name: str, sets: dict[str, Performance]) -> None:
    if grids := {title: each.grid for title, each in sets.items() if each.grid}:
        caption = "Scores over the plane of the two variables; blue is signal."
        with panels(report, name, caption, len(grids)) as axes:
            for ax, (title, grid) in zip(axes, grids.items(), strict=True):
                classifier_plots.plot_score_grid(grid, ax).set_title(plain(title))
