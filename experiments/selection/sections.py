"""The sections of a selection's report. Each adds its numbers, and prints its conclusion."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dcsr import Formula
from experiments.report import Report, with_error
from experiments.selection.learning import Learned
from stats import classifier_plots, curve_plots, search_plots
from stats.curves import SicCurve
from stats.dataset import Dataset
from stats.diagnostics import ScoreComparison, correlations, overtraining
from stats.estimates import Estimate
from stats.mass_window import MassWindow
from stats.ranking import PairMatrix, RankedVariable
from stats.search import ChosenSets, VariableSearch
from stats.significance import SignificanceScan
from stats.two_step import TwoStep, WorkingPoint
from stats.validation import CrossValidation, Gain, paired_gain

TALL = (6.4, 5.8)
_RANKED_ROWS = 40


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


def performance(validation: CrossValidation) -> dict[str, Any]:
    figures = {"auc": validation.auc, "max_sic": validation.max_sic}
    return {"variables": validation.variables, **curve_numbers(validation.curve), **figures}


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


def samples(report: Report, data: Dataset, group: str | None) -> None:
    report.section("Samples")
    rows = []
    for code, name in enumerate(data.processes):
        weights = data.weights[data.process == code]
        by_event = np.bincount(data.groups[data.process == code], weights)
        effective = round(weights.sum() ** 2 / (by_event @ by_event))
        rows.append((name, len(weights), weights.sum(), effective, np.count_nonzero(weights < 0)))
    header = "Sample", "Events", "Sum of weights", "Effective events", "Negative weights"
    report.table(
        header,
        rows,
        f"Rows with one value of {group} share a fold, and are one event in errors."
        if group
        else "",
    )
    keys = "name", "events", "sum_of_weights", "effective_events", "negative_weights"
    report.results["samples"] = [dict(zip(keys, row, strict=True)) for row in rows]
    report.results["leaks"] = data.leaks
    for name in data.leaks:
        fate = "used, since it was named" if name in data.variables else "left out"
        warn(report, f"Likely leak: {name} separates the classes perfectly. It is {fate}.")


def ranking(report: Report, data: Dataset, ranked: Sequence[RankedVariable]) -> None:
    report.section("Single variables")
    best = ", ".join(f"{v.name} ({shown(max_sic(v.curve))})" for v in ranked[:3])
    say(report, f"Best single variables by maximum SIC, out of {len(ranked)}: {best}.")
    report.results["ranking"] = entries = ranking_entries(ranked)
    ranking_table(report, entries[:_RANKED_ROWS])
    three_curves(
        report, "single", "windows on the best variables", {v.name: v.curve for v in ranked[:10]}
    )
    name = ranked[0].name
    with report.figure("best variable", f"The shape of {name} in each sample.") as ax:
        classifier_plots.plot_distributions(data, data.table[name], with_unit(data, name), ax=ax)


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


def correlation_matrices(report: Report, data: Dataset, variables: Sequence[str]) -> None:
    matrices = correlations(data, variables)
    report.results["correlations"] = matrices
    correlation_figures(report, matrices)


def correlation_figures(report: Report, matrices: Mapping[str, pd.DataFrame]) -> None:
    for name, matrix in matrices.items():
        with report.figure(f"correlations {name}", f"Correlations in the {name}.", size=TALL) as ax:
            search_plots.plot_correlations(matrix.iloc[:12, :12], ax)


def pairs(report: Report, matrix: PairMatrix) -> None:
    report.section("Pairs")
    report.results["pairs"] = {**vars(matrix), "improvement": matrix.improvement}
    pair_figures(report, matrix)


def pair_figures(report: Report, matrix: PairMatrix) -> None:
    errors = f"The median error is {100 * np.nanmedian(matrix.error):.1f} points."
    caption = f"Held-out maximum SIC of pairs, with single windows on the diagonal. {errors}"
    with report.figure("pairs", caption, size=TALL) as ax:
        search_plots.plot_pairs(matrix, False, ax)
    with report.figure("pair improvement", "What each pair gains.", size=TALL) as ax:
        search_plots.plot_pairs(matrix, True, ax)


def mass_window(report: Report, data: Dataset, name: str, window: MassWindow) -> None:
    report.section("Mass window")
    curve, label = window.curve, with_unit(data, name)
    say(report, f"Best window: {curve.best_cut.describe(name)}, SIC {shown(max_sic(curve))}.")
    report.results["mass_window"] = curve_numbers(curve) | {
        "edges": window.edges,
        "sic": window.sic,
    }
    window_figures(report, window, name, label)


def window_figures(report: Report, window: MassWindow, name: str, label: str) -> None:
    with report.figure("mass", f"The shape of {name}.") as ax:
        curve_plots.plot_window(window, label, ax)
    with report.figure("mass window map", "The SIC of every window.") as ax:
        curve_plots.plot_window_map(window, label, ax)


def search(report: Report, result: VariableSearch) -> None:
    report.section("Variable search")
    say(
        report, f"Chosen, after training {result.sets_trained} sets: {', '.join(result.variables)}."
    )
    figures = f"maximum SIC {shown(max_sic(result.curve))}, AUC {shown(result.auc)}"
    say(report, f"With the search's classifier, on events that it never saw: {figures}.")
    report.text("Every figure from here on comes from those events, a quarter of the total.")
    rows = [
        (number, shown(max_sic(stage[0].curve)), ", ".join(stage[0].variables))
        for number, stage in enumerate(result.stages, 1)
    ]
    report.table(("Stage", "Maximum SIC", "Best set"), rows)
    if result.dropped:
        examples = [f"{name} ({kept})" for name, kept in list(result.dropped.items())[:20]]
        report.text(
            f"Dropped as over 99% correlated with a better variable: {len(result.dropped)}, "
            f"beginning with {', '.join(examples)}."
        )
    with report.figure("growth", "The best set of each size.", size=TALL) as ax:
        search_plots.plot_growth(result, ax)
    search_figures(report, result)
    report.results["search"] = {
        "variables": result.variables,
        "max_sic": max_sic(result.curve),
        "auc": result.auc,
        "sets_trained": result.sets_trained,
        "dropped": result.dropped,
        "stage_ranges": result.stage_ranges,
        "stages": [
            [{"variables": kept.variables, **curve_numbers(kept.curve)} for kept in stage]
            for stage in result.stages
        ],
    }


def search_figures(report: Report, result: ChosenSets) -> None:
    caption = "The best, second and third sets of each size, as solid, dashed and dotted lines."
    with report.figure("convergence", caption, size=TALL) as ax:
        search_plots.plot_convergence(result, ax)
    caption = "The stages at which each variable was in a kept set. The final ones are blue."
    with report.figure("stages", caption, size=(6.4, 1.5 + 0.2 * len(result.stage_ranges))) as ax:
        search_plots.plot_stages(result, ax)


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


def check_figures(
    report: Report, comparisons: Mapping[str, ScoreComparison], losses: Mapping[str, Estimate]
) -> None:
    with report.figure("overtraining", "Training and test scores of one fold's classifier.") as ax:
        classifier_plots.plot_overtraining(comparisons, ax)
    with report.figure("importances", "The variables that the classifier relies on.") as ax:
        classifier_plots.plot_importances(losses, ax)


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


def learned(report: Report, baseline: CrossValidation, result: Learned) -> None:
    report.section("Learned variables")
    count = len(result.overall.formulas_)
    gain(
        report,
        f"{count} learned variable{'s' * (count > 1)}",
        paired_gain(baseline, result.validation),
    )
    for each in result.overall.formulas_:
        print(f"  {each.name} = {each}")
    fold_formulas(report, result.overall.formulas_, [fold.formulas_ for fold in result.by_fold])
    report.results["learned"] = {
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

    points = {f"One step, {name}": point for name, point in result.one_step.items()}
    points["Two steps"] = chosen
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
        survives = result.first.scores >= chosen.cuts[0]
        classifier_plots.plot_distributions(
            data, result.second.scores, "Second score", survives, ax
        )
    report.results["two_step"] = {
        "two_step": numbers(chosen),
        "one_step": {name: numbers(point) for name, point in result.one_step.items()},
        "contamination_ratios": result.contamination_ratios,
        "scan": [numbers(point) for point in result.scan],
    }
