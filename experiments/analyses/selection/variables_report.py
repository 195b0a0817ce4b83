"""What `dcsr bdt` reports and prints before it trains: the samples and the variables."""

from collections.abc import Sequence

from dcsr.tables.roles import Roles
from experiments.analyses.selection.sections import (
    TALL,
    correlation_figures,
    curve_numbers,
    max_sic,
    pair_figures,
    ranking_entries,
    ranking_table,
    say,
    search_figures,
    shown,
    three_curves,
    warn,
    window_figures,
    with_unit,
)
from experiments.report.page import Report
from experiments.samples.roles import show_roles
from stats import classifier_plots, search_plots
from stats.classifiers.dataset import Dataset
from stats.classifiers.diagnostics import correlations
from stats.cuts.mass_window import MassWindow
from stats.variables.ranking import PairMatrix, RankedVariable
from stats.variables.search import VariableSearch

_RANKED_ROWS = 40


def samples(report: Report, data: Dataset, roles: Roles) -> None:
    report.section("Samples")
    summary = data.summary()
    header = "Sample", "Events", "Sum of weights", "Effective events", "Negative weights"
    caption = "Some rows are one event. They share a fold, and count as one in errors."
    report.table(header, summary.itertuples(index=False), "" if data.events is None else caption)
    report.results["samples"] = summary.to_dict("records")
    report.results["roles"] = show_roles(report, roles)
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


def correlation_matrices(report: Report, data: Dataset, variables: Sequence[str]) -> None:
    matrices = correlations(data, variables)
    report.results["correlations"] = matrices
    correlation_figures(report, matrices)


def pairs(report: Report, matrix: PairMatrix) -> None:
    report.section("Pairs")
    report.results["pairs"] = {**vars(matrix), "improvement": matrix.improvement}
    pair_figures(report, matrix)


def mass_window(report: Report, data: Dataset, name: str, window: MassWindow) -> None:
    report.section("Mass window")
    curve, label = window.curve, with_unit(data, name)
    say(report, f"Best window: {curve.best_cut.describe(name)}, SIC {shown(max_sic(curve))}.")
    report.results["mass_window"] = curve_numbers(curve) | {
        "edges": window.edges,
        "sic": window.sic,
    }
    window_figures(report, window, name, label)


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
