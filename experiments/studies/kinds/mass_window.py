"""The best window in each of several masses, such as those of different jets."""

from dataclasses import dataclass, replace

import numpy as np

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.loading import kept_by, passing
from experiments.report.page import Report
from experiments.settings import Shown, Some, Variable
from experiments.studies.kinds._separating import Cutting, prefixed
from stats import curve_plots
from stats.base.estimates import Estimate, Flags, Tally

WINDOW = {"low": "From", "high": "To", "max_sic": "SIC"}
REFERENCE = {
    "signal": "Signal events",
    "background": "Background events",
    "b_over_s": "B/S",
    "significance": "S/√B",
}


@dataclass(frozen=True)
class Windows:
    """`first` maps the windows of the first mass. Curves are relative to any reference cut."""

    first: stats.MassWindow
    label: str
    curves: dict[str, stats.SicCurve]
    reference: dict[str, Estimate]


class MassWindow(Cutting):
    masses: Some[Variable]
    reference: Variable | None = None
    checks: Shown[bool] = True

    def compute(self, inputs: StageInputs) -> Windows:
        data = self.dataset(inputs, self.masses, [self.reference])
        windows = [
            stats.best_window(
                *data.by_class(masses),
                groups=data.class_groups,
                min_background=self.min_background,
                seed=inputs.seed,
            )
            for _, masses in data.inputs().items()
        ]
        curves, reference = [curve_plots.thinned(window.curve) for window in windows], {}
        first = replace(windows[0], curve=curves[0])
        if self.reference:
            passed = passing(data, self.reference)
            curves = [curve.relative_to(kept_by(data, passed)) for curve in curves]
            reference = _counted(data, passed)
        label = sections.with_unit(data, data.variables[0])
        return Windows(first, label, dict(zip(data.variables, curves, strict=True)), reference)

    def number_names(self, inputs: StageInputs) -> list[str]:
        names = [f"{mass}.{it}" for mass in self.spelled(inputs, self.masses) for it in WINDOW]
        return names + [f"reference.{name}" for name in REFERENCE if self.reference]

    def numbers(self, result: Windows) -> dict[str, Estimate]:
        numbers = prefixed("reference", result.reference)
        for name, curve in result.curves.items():
            numbers |= prefixed(name, _figures(curve, result.first))
        return numbers

    def show(self, report: Report, result: Windows) -> None:
        caption = "Each window is scored on events that did not choose it."
        if self.reference:
            cells = map(sections.shown, result.reference.values())
            report.table(["Reference cut", *REFERENCE.values()], [[self.reference, *cells]])
            caption += " SIC is relative to the reference cut."
        rows = [
            [name, *map(sections.shown, _figures(curve, result.first).values())]
            for name, curve in result.curves.items()
        ]
        report.table(["Mass", *WINDOW.values()], rows, caption)
        if self.checks:
            sections.window_figures(report, result.first, next(iter(result.curves)), result.label)
        size = sections.TALL if len(result.curves) > 4 else None
        with report.figure("sic", "The best window at each signal efficiency.", size=size) as ax:
            curve_plots.plot_curves(result.curves, "sic", ax)


def _figures(curve: stats.SicCurve, mapped: stats.MassWindow) -> dict[str, Estimate]:
    """An edge's error is the jackknife's, from the windows chosen without each fold.

    The folds often choose the very same edge, so it is at least one step of the map.
    """
    figures, step = {}, mapped.edges[1] - mapped.edges[0]
    for side in ("low", "high"):
        edges = np.array([getattr(cut, side) for cut in curve.fold_cuts])
        error = edges.std() * np.sqrt(len(edges) - 1) if np.isfinite(edges).all() else np.nan
        figures[side] = Estimate(getattr(curve.best_cut, side), float(np.maximum(error, step)))
    return figures | {"max_sic": sections.max_sic(curve)}


def _counted(data: stats.Dataset, passed: Flags) -> dict[str, Estimate]:
    signal, background = (
        Tally.of(data.judging_weights * (passed & side))
        for side in (data.is_signal, ~data.is_signal)
    )
    tallies = signal, background, background / signal, signal / background.sqrt()
    return {name: it.estimate(data.groups) for name, it in zip(REFERENCE, tallies, strict=True)}


KIND = MassWindow
