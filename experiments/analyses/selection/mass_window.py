"""The best window in each of several masses, such as those of different jets."""

from dataclasses import dataclass
from typing import Any

import stats
from dcsr.tables.frames import units_of
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.sections import max_sic, shown
from experiments.analyses.selection.separating import Cutting, passing, prefixed
from experiments.report.page import Report
from experiments.settings import Shown, Some, Variable
from stats import curve_plots
from stats.base.estimates import Estimate

WINDOW = {"low": "From", "high": "To", "max_sic": "SIC"}
REFERENCE = {
    "signal": "Signal events",
    "background": "Background events",
    "b_over_s": "B/S",
    "significance": "S/√B",
}


@dataclass(frozen=True)
class Windows:
    """`first` maps the windows of the first mass. The rest is relative to any reference cut."""

    first: stats.MassWindow
    label: str
    curves: dict[str, stats.SicCurve]
    figures: dict[str, dict[str, Estimate]]
    reference: dict[str, Estimate]


class MassWindow(Cutting):
    masses: Some[Variable]
    reference: Variable | None = None
    checks: Shown[bool] = True

    def compute(self, inputs: StageInputs) -> Windows:
        data = self.dataset(inputs, self.masses, [self.reference])
        windows = {
            name: stats.best_window(
                *data.by_class(masses),
                groups=data.class_groups,
                min_background=self.min_background,
                seed=inputs.seed,
            )
            for name, masses in data.inputs().items()
        }
        curves = {name: window.curve for name, window in windows.items()}
        reference: dict[str, Estimate] = {}
        if self.reference:
            passed = passing(data, self.reference)
            kept, reference = data.efficiencies(passed), data.yields(passed)
            curves = {name: curve.relative_to(kept) for name, curve in curves.items()}
        mass, first = next(iter(windows.items()))
        figures = {
            name: window.ends() | {"max_sic": max_sic(curves[name])}
            for name, window in windows.items()
        }
        unit = units_of(data.table).get(mass)
        return Windows(first, f"{mass} [{unit}]" if unit else mass, curves, figures, reference)

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = [f"{mass}.{it}" for mass in self.spelled(inputs, self.masses) for it in WINDOW]
        return names + [f"reference.{name}" for name in REFERENCE if self.reference]

    def numbers(self, result: Windows) -> dict[str, Estimate]:
        numbers = prefixed("reference", result.reference)
        for name, figures in result.figures.items():
            numbers |= prefixed(name, figures)
        return numbers

    def command_results(self, result: Windows) -> dict[str, Any]:
        window = result.first
        own = sections.curve_numbers(window.curve) | {"edges": window.edges, "sic": window.sic}
        return {"mass_window": own}

    def summary(self, result: Windows) -> list[str]:
        name, curve = next(iter(result.curves.items()))
        return [f"Best window: {curve.best_cut.describe(name)}, SIC {shown(max_sic(curve))}."]

    def show(self, report: Report, result: Windows) -> None:
        is_alone = len(result.curves) == 1 and not self.reference
        if is_alone:
            sections.findings(report, self.summary(result))
        caption = "Each window is scored on events that did not choose it."
        if self.reference:
            cells = map(shown, result.reference.values())
            report.table(["Reference cut", *REFERENCE.values()], [[self.reference, *cells]])
            caption += " SIC is relative to the reference cut."
        rows = [[name, *map(shown, figures.values())] for name, figures in result.figures.items()]
        report.table(["Mass", *WINDOW.values()], rows, caption)
        if self.checks:
            with report.figure("mass", f"The shape of {next(iter(result.curves))}.") as ax:
                curve_plots.plot_window(result.first, result.label, ax)
            with report.figure("mass window map", "The SIC of every window.") as ax:
                curve_plots.plot_window_map(result.first, result.label, ax)
        if not (is_alone and self.checks):
            caption = "The best window at each signal efficiency."
            sections.curve_figure(report, "sic", caption, result.curves)
