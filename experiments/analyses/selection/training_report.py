"""What `dcsr bdt` reports and prints of its classifiers: performance, gains and two steps."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from experiments.analyses.selection.equal_mass import Comparison
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.learning import Learned
from experiments.analyses.selection.sections import (
    check_figures,
    curve_numbers,
    fold_formulas,
    say,
    shown,
    three_curves,
    warn,
)
from experiments.report.page import Report
from stats import classifier_plots, curve_plots
from stats.base.estimates import Estimate
from stats.classifiers.diagnostics import overtraining
from stats.classifiers.two_step import TwoStep, WorkingPoint
from stats.classifiers.validation import CrossValidation, Gain
from stats.cuts.curves import SicCurve
from stats.cuts.significance import SignificanceScan


def performance(validation: CrossValidation) -> dict[str, Any]:
    figures = {"auc": validation.auc, "max_sic": validation.max_sic}
    return {"variables": validation.variables, **curve_numbers(validation.curve), **figures}


def selection(report: Report, validation: CrossValidation, losses: Mapping[str, Estimate]) -> None:
    report.section("Selection")
    curve = validation.curve
    say(
        report,
        f"The {len(losses)}-variable selection, out of fold: AUC "
        f"{shown(validation.auc)}, maximum SIC {shown(validation.max_sic)}, "
        f"best at {curve.best_cut.describe('score')}.",
    )
    if not curve.reliable[1:].any():
        warn(report, "No cut leaves enough background to judge it by; see --min-background.")
    for note in validation.notes:
        warn(report, note)
    comparisons = overtraining(validation)
    check_figures(report, comparisons, losses)
    tests = {name: comparison.ks for name, comparison in comparisons.items()}
    report.results["selection"] = performance(validation) | {"importances": losses, "ks": tests}


def relative_sic(report: Report, cut: str, ratio: Estimate, relative: SicCurve) -> None:
    say(report, f"Maximum SIC relative to {cut}: {shown(ratio)}.")
    report.results["reference"] = {"cut": cut, "relative_sic": ratio}
    with report.figure("relative sic", f"Efficiency and SIC relative to {cut}.") as ax:
        curve_plots.plot_curves({"Selection": relative}, "sic", ax)


def significance(report: Report, validation: CrossValidation, best: SignificanceScan) -> None:
    percent = 100 * best.background_uncertainty
    say(
        report,
        f"Expected significance with {percent:g}% uncertainty on the background: "
        f"{shown(best.significance)} σ at {best.cut.describe('score')}, from "
        f"{shown(best.signal)} signal and {shown(best.background)} background events.",
    )
    report.results["significance"] = best
    yields = [weights.sum() for weights in validation.data.by_class(validation.scores)[2:]]
    with report.figure("significance", "The weights are taken as expected event counts.") as ax:
        curve_plots.plot_significance(validation.curve, best, yields[0], yields[1], ax)


def methods(report: Report, validations: Mapping[str, CrossValidation]) -> None:
    report.section("Methods compared")
    rows = [(name, shown(v.auc), shown(v.max_sic)) for name, v in validations.items()]
    caption = "Curves end where too little background is left. Points mark the held-out maxima."
    report.table(("Method", "AUC", "Maximum SIC"), rows, caption)
    report.results["methods"] = {name: performance(v) for name, v in validations.items()}
    three_curves(
        report, "methods", "each method", {name: v.curve for name, v in validations.items()}
    )
    for name, validation in validations.items():
        if len(validation.variables) == 2:
            with report.figure(f"score map {name}", f"Score: {name}.") as ax:
                classifier_plots.plot_score_map(validation, ax)


def flatness(report: Report, mass: str, baseline: CrossValidation, result: Learned | None) -> None:
    scores = {"Selection": baseline.scores}
    if result:
        scores = {
            "Without learned variables": baseline.scores,
            "With learned variables": result.validation.scores,
        }
    report.section(f"Flatness in {mass}")
    if mass in baseline.variables:
        say(report, f"{mass} is an input, so the selection cuts on it; --exclude takes it out.")
    sculpting = Sculpting.of(scores, baseline.data, mass)
    print(*sculpting.findings(), sep="\n", flush=True)
    sculpting.show(report)
    report.results["flatness"] = sculpting.numbers()


def learned(report: Report, comparison: Comparison) -> None:
    report.section("Learned variables")
    result = comparison.learned
    if comparison.equalised_in:
        say(report, comparison.remark())
    count = len(result.overall.formulas_)
    gain(report, f"{count} learned variable{'s' * (count > 1)}", comparison.gain)
    for each in result.overall.formulas_:
        print(f"  {each.name} = {each}")
        for name, definition in each.definitions.items():
            if name.endswith("_flat"):
                print(f"    where {name} = {definition}")
    fold_formulas(report, result.overall.formulas_, [fold.formulas_ for fold in result.by_fold])
    report.results["learned"] = {
        "decorrelated_from": result.overall.decorrelate,
        "equalised_in": comparison.equalised_in,
        "formulas": [each.to_dict() for each in result.overall.formulas_],
        "by_fold": [[each.to_dict() for each in fold.formulas_] for fold in result.by_fold],
    }


def gain(report: Report, name: str, result: Gain) -> None:
    """Whether the variables called `name` help."""
    before, after = result.before, result.after
    say(
        report,
        f"Adding {name} changes maximum SIC by {shown(result.max_sic, signed=True)} "
        f"(from {before.max_sic.value:.3f} to {after.max_sic.value:.3f}) and AUC by "
        f"{shown(result.auc, signed=True)} (from {before.auc.value:.4f} to {after.auc.value:.4f}).",
    )
    report.results.setdefault("gains", {})[name] = {
        "max_sic": result.max_sic,
        "max_sic_ratio": result.max_sic_ratio,
        "auc": result.auc,
        "judged_events": np.count_nonzero(before.data.judging_weights),
        "without": performance(before),
        "with": performance(after),
    }
    caption = "The same folds and events, so the change is known better than the bands suggest."
    with report.figure(f"gain {name}", caption) as ax:
        curve_plots.plot_curves({"Without": before.curve, f"With {name}": after.curve}, "sic", ax)


def two_step(report: Report, result: TwoStep) -> None:
    report.section("Two steps")
    chosen, data = result.two_step, result.first.data
    ratios = ", and ".join(
        f"{shown(ratio)} times that of one step on {'' if name.startswith('all') else 'the '}{name}"
        for name, ratio in list(result.contamination_ratios.items())[:2]
    )
    say(
        report,
        f"Two steps, cut at {chosen.cuts[0]:.4f} and {chosen.cuts[1]:.4f}: purity "
        f"{shown(chosen.purity, 100)}%, {result.look_alike} contamination "
        f"{shown(chosen.contamination, 100)}%, which is {ratios}.",
    )

    def cells(point: WorkingPoint) -> list[str]:
        shares = shown(point.purity, 100), shown(point.contamination, 100)
        return [*map(shown, point.yields.values()), *shares]

    def numbers(point: WorkingPoint) -> dict[str, Any]:
        return {
            name: getattr(point, name) for name in ("cuts", "yields", "purity", "contamination")
        }

    points = result.methods
    header = *data.processes, "Purity [%]", "Contamination [%]"
    caption = "Out-of-fold yields. Each fold's first cut is the one that is best on the others."
    report.table(("Method", *header), [(name, *cells(p)) for name, p in points.items()], caption)
    report.table(("First cut", "Second cut", *header), [(*p.cuts, *cells(p)) for p in result.scan])
    with report.figure("first cut scan", "The scan at a fixed signal yield.") as ax:
        classifier_plots.plot_first_cut_scan(result, ax)
    with report.figure("one step roc", "The one-step BDTs against all backgrounds.") as ax:
        curve_plots.plot_curves(
            {n: bdt.curve for n, bdt in result.one_step_bdts.items()}, "roc", ax
        )
    with report.figure("first score", "The first step, trained on ordinary backgrounds.") as ax:
        classifier_plots.plot_distributions(data, result.first.scores, "First score", ax=ax)
    with report.figure("second score", "The second step, after the first cut.") as ax:
        classifier_plots.plot_distributions(
            data, result.second.scores, "Second score", result.survives, ax
        )
    report.results["two_step"] = {
        "two_step": numbers(chosen),
        "one_step": {name: numbers(point) for name, point in result.one_step.items()},
        "contamination_ratios": result.contamination_ratios,
        "scan": [numbers(point) for point in result.scan],
    }
