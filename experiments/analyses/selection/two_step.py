"""Two BDTs in turn, the second against a process that looks like the signal (arXiv:1706.02864)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import stats
from dcsr import Formula
from experiments.analyses.compatibility import require_yields
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.histograms import Histograms
from experiments.analyses.selection.learning import Formulas, learn
from experiments.analyses.selection.separating import Separating, prefixed, with_known_errors
from experiments.analyses.selection.settings import Classifier, Learner, TwoStepSettings, preset
from experiments.report.labels import panels
from experiments.report.page import Report
from experiments.settings import SampleName, Shown, Some, Variable
from stats import classifier_plots, curve_plots
from stats.base.estimates import Estimate
from stats.classifiers.diagnostics import ScoreComparison
from stats.classifiers.selection import FILE_NAME
from stats.classifiers.two_step import TwoStepYields, WorkingPoint
from stats.style import plain

# The names that `two_step_bdt` gives its one-step BDTs, and ours.
ONE_STEP = {
    "first-step variables": "first",
    "all variables": "all",
    "second-step variables": "second",
}
TITLES = {
    "first": "One step, first step's inputs",
    "all": "One step, all inputs",
    "second": "One step, second step's inputs",
    "two_step": "Two steps",
    "learned": "Two steps + learned",
}


@dataclass(frozen=True)
class Steps:
    """Methods go by the keys of `TITLES`. `curves` are against the look-alike alone."""

    yields: TwoStepYields
    points: dict[str, WorkingPoint]
    ratios: dict[str, Estimate]
    curves: dict[str, stats.SicCurve]
    overtraining: Mapping[str, dict[str, ScoreComparison]]
    scores: dict[str, Histograms]
    formulas: Formulas | None
    notes: tuple[str, ...]


class TwoStep(Separating, TwoStepSettings):
    look_alike: SampleName
    first: Some[Variable]
    classifier: Classifier = preset("vbf")
    learn: Learner | None = None
    checks: Shown[bool] = True

    @property
    def samples(self) -> list[str]:
        return [self.signal, *self.background, self.look_alike]

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        require_yields(inputs, self.samples)
        if self.learn:
            self.terminals(inputs, self.learn, self.second or self.first)

    def gives(self, name: str) -> dict[str, str]:
        return {f"{name}_{step}": step for step in ("first", "second")}

    def selection_files(self, name: str) -> dict[str, str]:
        """The file of each step in the stage's folder, by the name of its score."""
        return {score: f"{folder}/{FILE_NAME}" for score, folder in self.gives(name).items()}

    def compute(self, inputs: StageInputs) -> Steps:
        first, second = (self.spelled(inputs, it or self.first) for it in (self.first, self.second))
        terminals = self.terminals(inputs, self.learn, second) if self.learn else None
        named = [*self.first, *self.second, *(self.learn.inputs if self.learn else [])]
        data = self.dataset(
            inputs, named, *(terminals.columns, terminals.fields) if terminals else ()
        )
        model = self.classifier.model()
        result = stats.two_step_bdt(
            data,
            self.look_alike,
            self.signal_yield,
            first,
            second,
            model,
            first_cuts=self.first_cuts or None,
            folds=self.folds,
            seed=inputs.seed,
            jobs=inputs.jobs,
        )
        bdts = {ONE_STEP[name]: bdt for name, bdt in result.one_step_bdts.items()}
        points = {ONE_STEP[name]: point for name, point in result.one_step.items()}
        points["two_step"] = result.two_step
        ratios = {ONE_STEP[name]: ratio for name, ratio in result.contamination_ratios.items()}
        seconds, formulas = {"two_step": result.second}, None
        if self.learn and terminals:
            own = replace(data, variables=tuple(second))
            options = {"classifier": model, "train_on": result.second_rows}
            learned = learn(self.learn, inputs, own, terminals, folds=self.folds, **options)
            seconds["learned"], formulas = learned.validation, Formulas.of(learned)
            points["learned"], ratios["learned"] = result.with_second(learned.validation.scores)
        last = seconds.get("learned", result.second)
        files = self.selection_files(inputs.name).items()
        for (name, file), step in zip(files, (result.first, last), strict=True):
            (inputs.folder / file).parent.mkdir(exist_ok=True)
            step.selection(name).save(inputs.folder / file, overwrite=True)
        scores = {name: bdt.scores for name, bdt in bdts.items()} | {
            name: np.where(result.survives, bdt.scores, np.nan) for name, bdt in seconds.items()
        }
        checked = {TITLES[name]: stats.overtraining(bdt) for name, bdt in bdts.items()} | {
            "First of two steps": stats.overtraining(result.first, ~result.is_look_alike),
            "Second of two steps": stats.overtraining(result.second, result.second_rows),
        }
        return Steps(
            TwoStepYields(
                self.look_alike,
                _without_events(result.two_step),
                {name: _without_events(point) for name, point in result.one_step.items()},
                result.contamination_ratios,
                [_without_events(point) for point in result.scan],
            ),
            {name: _without_events(point) for name, point in points.items()},
            ratios,
            {name: result.against_look_alike(values) for name, values in scores.items()},
            checked,
            {
                "First score": Histograms.of_classes(data, result.first.scores),
                "Second score": Histograms.of_classes(data, scores["two_step"]),
            },
            formulas,
            result.first.notes,
        )

    def number_names(self, inputs: StageInputs) -> list[str]:
        methods = [name for name in TITLES if self.learn or name != "learned"]
        figures = ["purity", "contamination", *(f"yield.{name}" for name in self.samples)]
        ratios = [f"{name}.ratio" for name in methods if name != "two_step"]
        return [f"{name}.{figure}" for name in methods for figure in figures] + ratios

    def numbers(self, result: Steps) -> dict[str, Estimate]:
        numbers = {f"{name}.ratio": ratio for name, ratio in result.ratios.items()}
        for name, point in result.points.items():
            numbers |= prefixed(name, _figures(point))
        return with_known_errors(numbers)

    def formulas(self, result: Steps) -> list[Formula]:
        return result.formulas.overall if result.formulas else []

    def details(self, result: Steps) -> dict[str, Any]:
        tests = {
            method: {name: scores.ks for name, scores in classes.items()}
            for method, classes in result.overtraining.items()
        }
        return vars(result) | {"overtraining": tests}

    def command_results(self, result: Steps) -> dict[str, Any]:
        def figures(point: WorkingPoint) -> dict[str, Any]:
            return {it: getattr(point, it) for it in ("cuts", "yields", "purity", "contamination")}

        yields = result.yields
        own = {
            "two_step": figures(yields.two_step),
            "one_step": {name: figures(point) for name, point in yields.one_step.items()},
            "contamination_ratios": yields.contamination_ratios,
            "scan": [figures(point) for point in yields.scan],
        }
        return {"two_step": own}

    def summary(self, result: Steps) -> list[str]:
        chosen, shown = result.yields.two_step, sections.shown
        ratios = ", and ".join(
            f"{shown(ratio)} times that of one step on {name}"
            for name, ratio in list(result.yields.contamination_ratios.items())[:2]
        )
        return [
            f"Two steps, cut at {chosen.cuts[0]:.4f} and {chosen.cuts[1]:.4f}: purity "
            f"{shown(chosen.purity, 100)}%, {self.look_alike} contamination "
            f"{shown(chosen.contamination, 100)}%, which is {ratios}."
        ]

    def show(self, report: Report, result: Steps) -> None:
        sections.findings(report, self.summary(result))
        for note in result.notes:
            report.warning(note)
        self._show_tables(report, result)
        with report.figure("first cut scan", "The scan at a fixed signal yield.") as ax:
            classifier_plots.plot_first_cut_scan(result.yields, ax)
        caption = f"ROC curves against {self.look_alike} alone. Two steps end at the first cut."
        with report.figure("rejection", caption, size=sections.TALL) as ax:
            curves = {TITLES[name]: curve for name, curve in result.curves.items()}
            curve_plots.plot_rejection(curves, self.look_alike, ax)
        if self.checks:
            self._show_scores(report, result)
        if result.formulas:
            result.formulas.show(report)

    def _show_tables(self, report: Report, result: Steps) -> None:
        def cells(point: WorkingPoint) -> list[str]:
            return [*map(sections.shown, _figures(point).values())]

        header = [*result.yields.two_step.yields, "Purity [%]", "Contamination [%]"]
        caption = (
            "Out-of-fold yields. Each fold's first cut is the one that is best on the others. "
            "A sample with no simulated event left has the error of one."
        )
        if result.formulas:
            caption += (
                " Learned variables follow the first cut that is best on all events, so judge them "
                "by the ratio below."
            )
        rows = [[TITLES[name], *cells(point)] for name, point in result.points.items()]
        report.table(["Method", *header], rows, caption)
        rows = [
            [
                f"{TITLES[name]} ÷ the same first cut without"
                if name == "learned"
                else f"Two steps ÷ {TITLES[name].lower()}",
                sections.shown(ratio),
            ]
            for name, ratio in result.ratios.items()
        ]
        report.table(["Contamination", "Ratio"], rows, "Errors are paired event by event.")
        scan = [[*point.cuts, *cells(point)] for point in result.yields.scan]
        report.table(["First cut", "Second cut", *header], scan, "The scan of the first cut.")

    def _show_scores(self, report: Report, result: Steps) -> None:
        caption = "Out-of-fold scores of the two steps, the second after the first cut."
        with panels(report, "step scores", caption, len(result.scores)) as axes:
            for ax, (name, histograms) in zip(axes, result.scores.items(), strict=True):
                ax.set_yscale("log")
                histograms.draw(ax, name)
        caption = "Training and test scores of one fold's classifiers."
        with panels(report, "step overtraining", caption, len(result.overtraining)) as axes:
            for ax, (name, classes) in zip(axes, result.overtraining.items(), strict=True):
                classifier_plots.plot_overtraining(classes, ax).set_title(plain(name))


def _figures(point: WorkingPoint) -> dict[str, Estimate]:
    """Purity and contamination are in per cent."""
    shares = {"purity": point.purity, "contamination": point.contamination}
    return prefixed("yield", point.yields) | {
        name: Estimate(100 * share.value, 100 * share.error) for name, share in shares.items()
    }


def _without_events(point: WorkingPoint) -> WorkingPoint:
    return replace(point, passed=point.passed[:0], marginal=point.marginal[:0])
