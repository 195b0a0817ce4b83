"""The figures and tables of selections, for the reports of `dcsr bdt` and of studies."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcsr import Formula
from experiments.report.page import Report
from stats import classifier_plots, curve_plots, search_plots
from stats.base.estimates import Estimate
from stats.classifiers.dataset import Dataset
from stats.classifiers.diagnostics import ScoreComparison
from stats.cuts.curves import SicCurve
from stats.cuts.mass_window import MassWindow
from stats.display import with_error
from stats.variables.ranking import PairMatrix, RankedVariable
from stats.variables.search import ChosenSets

TALL = (6.4, 5.8)


def say(report: Report, text: str) -> None:
    print(text, flush=True)
    report.finding(text)


def warn(report: Report, text: str) -> None:
    print(text, flush=True)
    report.warning(text)
    report.results.setdefault("warnings", []).append(text)


def shown(figure: Estimate, scale: float = 1, signed: bool = False) -> str:
    return with_error(scale * figure.value, scale * figure.error, signed=signed)


def max_sic(curve: SicCurve) -> Estimate:
    return Estimate(curve.max_sic, curve.max_sic_error)


def curve_numbers(curve: SicCurve) -> dict[str, Any]:
    points = curve_plots.points_to_draw(curve)
    along = ("signal_efficiency", "background_efficiency", "sic", "sic_error")
    figures = {"max_sic": max_sic(curve), "peak_sic": curve.peak_sic, "best_cut": curve.best_cut}
    return figures | {"curve": {name: getattr(curve, name)[points] for name in along}}


def three_curves(report: Report, name: str, subject: str, curves: Mapping[str, SicCurve]) -> None:
    captions: dict[curve_plots.Quantity, str] = {
        "sic": "Significance improvement",
        "roc": "ROC curves",
        "s_over_b": "Improvement in S/B",
    }
    for quantity, caption in captions.items():
        size = TALL if len(curves) > 4 else None
        with report.figure(f"{name} {quantity}", f"{caption} of {subject}.", size=size) as ax:
            curve_plots.plot_curves(curves, quantity, ax)


def ranking_entries(ranked: Sequence[RankedVariable]) -> list[dict[str, Any]]:
    return [
        {"variable": v.name, "max_sic": max_sic(v.curve), "best_cut": v.curve.best_cut}
        | {"separation": v.curve.separation}
        for v in ranked
    ]


def ranking_table(report: Report, entries: Sequence[Mapping[str, Any]]) -> None:
    rows = [
        (it["variable"], shown(it["max_sic"]), it["best_cut"].describe("x"), it["separation"])
        for it in entries
    ]
    caption = (
        "Each window is scored on events that did not choose it. Variables that raise SIC by less "
        "than twice its error follow by separation, the largest ε_S − ε_B. results.json lists all."
    )
    report.table(("Variable", "Maximum SIC", "Best window", "Separation"), rows, caption)


def with_unit(data: Dataset, name: str) -> str:
    unit = data.table.attrs["units"].get(name)
    return f"{name} [{unit}]" if unit else name


def correlation_figures(report: Report, matrices: Mapping[str, pd.DataFrame]) -> None:
    for name, matrix in matrices.items():
        with report.figure(f"correlations {name}", f"Correlations in the {name}.", size=TALL) as ax:
            search_plots.plot_correlations(matrix.iloc[:12, :12], ax)


def pair_figures(report: Report, matrix: PairMatrix) -> None:
    errors = f"The median error is {100 * np.nanmedian(matrix.error):.1f} points."
    caption = f"Held-out maximum SIC of pairs, with single windows on the diagonal. {errors}"
    with report.figure("pairs", caption, size=TALL) as ax:
        search_plots.plot_pairs(matrix, False, ax)
    with report.figure("pair improvement", "What each pair gains.", size=TALL) as ax:
        search_plots.plot_pairs(matrix, True, ax)


def window_figures(report: Report, window: MassWindow, name: str, label: str) -> None:
    with report.figure("mass", f"The shape of {name}.") as ax:
        curve_plots.plot_window(window, label, ax)
    with report.figure("mass window map", "The SIC of every window.") as ax:
        curve_plots.plot_window_map(window, label, ax)


def search_figures(report: Report, result: ChosenSets) -> None:
    caption = "The best, second and third sets of each size, as solid, dashed and dotted lines."
    with report.figure("convergence", caption, size=TALL) as ax:
        search_plots.plot_convergence(result, ax)
    caption = "The stages at which each variable was in a kept set. The final ones are blue."
    with report.figure("stages", caption, size=(6.4, 1.5 + 0.2 * len(result.stage_ranges))) as ax:
        search_plots.plot_stages(result, ax)


def check_figures(
    report: Report, comparisons: Mapping[str, ScoreComparison], losses: Mapping[str, Estimate]
) -> None:
    with report.figure("overtraining", "Training and test scores of one fold's classifier.") as ax:
        classifier_plots.plot_overtraining(comparisons, ax)
    with report.figure("importances", "The variables that the classifier relies on.") as ax:
        classifier_plots.plot_importances(losses, ax)


def formula(report: Report, typeset: Formula) -> None:
    unit = f" [{typeset.unit}]" if typeset.unit not in ("", "dimensionless") else ""
    report.formula(typeset.to_latex(), f"{typeset.name}{unit} = {typeset}")


def formulas(report: Report, typeset: Sequence[Formula]) -> None:
    definitions: dict[str, str] = {}
    for each in typeset:
        formula(report, each)
        definitions |= each.definitions
    if definitions:
        report.table(("Name", "Definition"), definitions.items())


def fold_formulas(
    report: Report, overall: Sequence[Formula], by_fold: Sequence[Sequence[Formula]]
) -> None:
    report.text(
        "Each fold is scored with formulas learned from the other folds alone, so the gain is the "
        "method's. These formulas come from the same search on all events:"
    )
    formulas(report, overall)
    rows = [(number, each.name, each) for number, fold in enumerate(by_fold, 1) for each in fold]
    caption = "The formulas that gave the scores. Those that recur can be trusted most."
    report.table(("Fold", "Name", "Formula"), rows, caption)
