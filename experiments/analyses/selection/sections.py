"""The parts of a report that several of the selection analyses have."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from dcsr import Formula
from experiments.report.page import Report
from stats import curve_plots, search_plots
from stats.base.estimates import Estimate
from stats.cuts.curves import SicCurve
from stats.display import with_error

TALL = (6.4, 5.8)
MOST_CORRELATED = 12


def findings(report: Report, lines: Iterable[str]) -> None:
    """A command lists these at the top of its report too, where a study lists its claims."""
    for line in lines:
        (report.text if report.kind == "study" else report.finding)(line)


def shown(figure: Estimate, scale: float = 1, signed: bool = False) -> str:
    return with_error(scale * figure.value, scale * figure.error, signed=signed)


def max_sic(curve: SicCurve) -> Estimate:
    return Estimate(curve.max_sic, curve.max_sic_error)


def curve_numbers(curve: SicCurve) -> dict[str, Any]:
    """A curve as a command's results.json has it."""
    points = curve_plots.points_to_draw(curve)
    along = ("signal_efficiency", "background_efficiency", "sic", "sic_error")
    figures = {"max_sic": max_sic(curve), "peak_sic": curve.peak_sic, "best_cut": curve.best_cut}
    return figures | {"curve": {name: getattr(curve, name)[points] for name in along}}


def curve_figure(
    report: Report,
    name: str,
    caption: str,
    curves: Mapping[str, SicCurve],
    quantity: curve_plots.Quantity = "sic",
) -> None:
    with report.figure(name, caption, size=TALL if len(curves) > 4 else None) as ax:
        curve_plots.plot_curves(curves, quantity, ax)


def three_curves(report: Report, name: str, subject: str, curves: Mapping[str, SicCurve]) -> None:
    captions: dict[curve_plots.Quantity, str] = {
        "sic": "Significance improvement",
        "roc": "ROC curves",
        "s_over_b": "Improvement in S/B",
    }
    for quantity, caption in captions.items():
        curve_figure(report, f"{name} {quantity}", f"{caption} of {subject}.", curves, quantity)


def correlation_figures(report: Report, matrices: Mapping[str, pd.DataFrame]) -> None:
    for name, matrix in matrices.items():
        with report.figure(f"correlations {name}", f"Correlations in the {name}.", size=TALL) as ax:
            search_plots.plot_correlations(matrix.iloc[:MOST_CORRELATED, :MOST_CORRELATED], ax)


def formulas(report: Report, typeset: Sequence[Formula]) -> None:
    """Each formula typeset, and then the definitions of the names that they use."""
    definitions: dict[str, str] = {}
    for each in typeset:
        unit = f" [{each.unit}]" if each.unit not in ("", "dimensionless") else ""
        report.formula(each.to_latex(), f"{each.name}{unit} = {each}")
        definitions |= each.definitions
    if definitions:
        report.table(("Name", "Definition"), definitions.items())
