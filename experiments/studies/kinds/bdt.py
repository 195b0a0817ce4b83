"""A classifier on a set of variables, beside rival sets and with learned variables added."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

import stats
from dcsr import Formula
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.equal_mass import compared
from experiments.analyses.selection.flatness_report import Sculpting
from experiments.analyses.selection.loading import kept_by, passing
from experiments.analyses.selection.options import Training
from experiments.report.labels import panels
from experiments.report.page import Report
from experiments.settings import Many, Settings, Shown, StageName, Variable
from experiments.studies.kinds._histograms import Histograms
from experiments.studies.kinds._learner import Formulas, Learner
from experiments.studies.kinds._separating import (
    Classifier,
    Cutting,
    doubted,
    prefixed,
)
from experiments.studies.kinds.variable_search import VariableSearch
from stats import classifier_plots, curve_plots
from stats.base.estimates import Estimate, Flags
from stats.classifiers.diagnostics import ScoreComparison, ScoreGrid, score_grid
from stats.classifiers.selection import FILE_NAME
from stats.cuts.scanning import FOLDS
from stats.style import plain


class VariableSet(Settings):
    """`inputs`, after the variables that the stage `search` chose; of those the `first` few."""

    inputs: Many[Variable] = []  # noqa: RUF012
    search: StageName | None = None
    first: PositiveInt | None = None

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if not (self.inputs or self.search):
            raise ValueError("give inputs, or as search the stage that chose them")
        return self

    def names(self, stage: Cutting, inputs: StageInputs) -> list[str]:
        chosen = inputs.results[self.search].sets.variables if self.search else ()
        return list(dict.fromkeys([*chosen, *stage.spelled(inputs, self.inputs)]))[: self.first]


class Rival(VariableSet):
    classifier: Classifier | None = None


RivalOrNames = Annotated[
    Rival, BeforeValidator(lambda it: it if isinstance(it, dict) else {"inputs": it})
]


class FlatLearner(Learner):
    """The formulas gain nothing from `decorrelate`, which is the stage's `mass` by default."""

    decorrelate: Variable | None = None
    allow_sculpting: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.decorrelate and self.allow_sculpting:
            raise ValueError("decorrelate and allow_sculpting contradict each other; drop one")
        return self


# The names of the two selections in the tables of flatness.
_OWN, _EXTENDED = "Selection", "With learned variables"


@dataclass(frozen=True)
class Performance:
    """`curve` is relative to the reference cut, if there is one."""

    variables: tuple[str, ...]
    figures: dict[str, Estimate]
    curve: stats.SicCurve
    grid: ScoreGrid | None


@dataclass(frozen=True)
class Trained:
    """The checks are those of the final classifier, which has any learned variables."""

    own: Performance
    rivals: dict[str, Performance]
    learned: Performance | None
    formulas: Formulas | None
    scores: Histograms
    overtraining: dict[str, ScoreComparison]
    importances: dict[str, Estimate]
    notes: tuple[str, ...]
    judged_share: float
    sculpting: Sculpting | None = None


class Bdt(Cutting, VariableSet):
    rivals: dict[str, RivalOrNames] = {}  # noqa: RUF012
    classifier: Classifier = Classifier()
    folds: int = Field(default=FOLDS, ge=2, le=100)
    reference: Variable | None = None
    mass: Variable | None = None
    learn: FlatLearner | None = None
    label: Shown[str] = "BDT"
    checks: Shown[bool] = True

    @property
    def _sets(self) -> list[VariableSet]:
        return [self, *self.rivals.values()]

    @property
    def _searches(self) -> set[str]:
        return {each.search for each in self._sets if each.search}

    @property
    def _mass(self) -> str | None:
        """The variable that the report shows the flatness in."""
        return (self.learn and self.learn.decorrelate) or self.mass

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        for name in self._searches:
            search = inputs.stages[name]
            if not isinstance(search, VariableSearch):
                raise ValueError(f"the stage {name!r} is no variable-search")
            if search.samples != self.samples:
                raise ValueError(
                    f"the stage {name!r} has other samples, so the events that chose its variables "
                    "could not be told from the rest; give both stages the same"
                )
        if self.label in self.rivals:
            raise ValueError(f"a rival is called {self.label!r}, which is the stage's own label")
        if self.learn:
            self.learn.material(self, inputs, self.learn.inputs or self.inputs)

    def gives(self, name: str) -> dict[str, str]:
        return {name: "."}

    def compute(self, inputs: StageInputs) -> Trained:
        own = self.names(self, inputs)
        material = self.learn and self.learn.material(self, inputs, self.learn.inputs or own)
        data = self._dataset(inputs, material.columns if material else [])
        data = replace(data, variables=tuple(own))
        reference = passing(data, self.reference) if self.reference else None
        final = main = self._validate(inputs, data, own, self.classifier)
        rivals = {}
        for name, rival in self.rivals.items():
            names, classifier = rival.names(self, inputs), rival.classifier or self.classifier
            other = self._validate(inputs, data, names, classifier)
            rivals[name] = _performance(other, reference, stats.paired_gain(other, main))
        extended = formulas = None
        trees, scores, notes = main, {_OWN: main.scores}, []
        if self.learn and material:
            training, model = (
                Training(folds=self.folds, **self.common(inputs)),
                self.classifier.model(),
            )
            protected = None if self.learn.allow_sculpting else self._mass
            learned = self.learn.learned(
                inputs, data, material, model, training, decorrelate=protected
            )
            comparison = compared(main, learned, model, training)
            learned = comparison.learned
            final, trees, formulas = learned.validation, learned.classifiers(), Formulas.of(learned)
            extended = _performance(trees, reference, comparison.gain)
            scores = {_OWN: comparison.baseline.scores, _EXTENDED: final.scores}
            notes = [comparison.remark()] * bool(comparison.equalised_in)
        final.selection(inputs.name).save(inputs.folder / FILE_NAME, overwrite=True)
        return Trained(
            _performance(main, reference),
            rivals,
            extended,
            formulas,
            Histograms.of_classes(data, final.scores),
            stats.overtraining(final),
            stats.importances(trees, seed=inputs.seed),
            (*final.notes, *notes),
            float((data.judging_weights != 0).sum() / (data.weights != 0).sum()),
            Sculpting.of(scores, data, self._mass) if self._mass else None,
        )

    def _dataset(self, inputs: StageInputs, material: list[str]) -> stats.Dataset:
        searches = [inputs.results[name] for name in sorted(self._searches)]
        names = [name for each in self._sets for name in each.inputs]
        names += [name for search in searches for name in search.sets.variables]
        names += self.learn.inputs if self.learn else []
        data = self.dataset(inputs, names, [*material, self.reference, self._mass])
        for search in searches:
            data = data.not_judged_on(search.used)
        return data

    def _validate(
        self, inputs: StageInputs, data: stats.Dataset, names: list[str], classifier: Classifier
    ) -> stats.CrossValidation:
        return stats.cross_validate(
            data, names, classifier.model(), folds=self.folds, **self.common(inputs)
        )

    def number_names(self, inputs: StageInputs) -> list[str]:
        own = ["auc", "max_sic", *(["relative_sic"] if self.reference else [])]
        others = [*(f"rivals.{name}" for name in self.rivals), *(["learned"] if self.learn else [])]
        names = own + [f"{it}.{name}" for it in others for name in (*own, "gain", "auc_gain")]
        if self._mass:
            names += ["sculpting", *(["learned.sculpting"] if self.learn else [])]
        return names

    def numbers(self, result: Trained) -> dict[str, Estimate]:
        numbers = dict(result.own.figures)
        for name, rival in result.rivals.items():
            numbers |= prefixed(f"rivals.{name}", rival.figures)
        if result.learned:
            numbers |= prefixed("learned", result.learned.figures)
        if result.sculpting:
            numbers["sculpting"] = result.sculpting.largest(_OWN)
            if result.learned:
                numbers["learned.sculpting"] = result.sculpting.largest(_EXTENDED)
        return doubted(numbers)

    def formulas(self, result: Trained) -> list[Formula]:
        return result.formulas.overall if result.formulas else []

    def details(self, result: Trained) -> dict[str, Any]:
        tests = {name: scores.ks for name, scores in result.overtraining.items()}
        return vars(result) | {"overtraining": tests}

    def show(self, report: Report, result: Trained) -> None:
        for note in result.notes:
            report.warning(note)
        sets = {self.label: result.own}
        if result.learned:
            sets[f"{self.label} + learned"] = result.learned
        sets |= result.rivals
        self._show_table(report, sets, result.judged_share)
        curves = {name: each.curve for name, each in sets.items()}
        caption = "Significance improvement, as far as enough background is left."
        if self.reference:
            caption += f" Both axes are relative to {self.reference}."
        with report.figure("sic", caption, size=sections.TALL if len(sets) > 4 else None) as ax:
            curve_plots.plot_curves(curves, "sic", ax)
        if self.checks:
            with report.figure("scores", "The final classifier's out-of-fold scores.") as ax:
                result.scores.draw(ax, "Score")
            sections.check_figures(report, result.overtraining, result.importances)
        if len(result.own.variables) == 2:
            grids = {name: each.grid for name, each in sets.items() if each.grid}
            caption = "Scores over the plane of the two variables; blue is signal."
            with panels(report, "score maps", caption, len(grids)) as axes:
                for ax, (name, grid) in zip(axes, grids.items(), strict=True):
                    classifier_plots.plot_score_grid(grid, ax).set_title(plain(name))
        if result.formulas:
            result.formulas.show(report)
        if result.sculpting:
            result.sculpting.show(report)

    def _show_table(self, report: Report, sets: dict[str, Performance], share: float) -> None:
        columns = {"auc": "AUC", "max_sic": "Maximum SIC", "relative_sic": "÷ reference"}
        columns |= {"gain": "Gain in SIC", "auc_gain": "Gain in AUC"}
        columns = {
            key: title
            for key, title in columns.items()
            if any(key in each.figures for each in sets.values())
        }
        rows = [
            [
                name,
                len(each.variables),
                *(sections.shown(each.figures[it]) if it in each.figures else "" for it in columns),
            ]
            for name, each in sets.items()
        ]
        caption = "Out of fold."
        if len(sets) > 1:
            gains = [f"of “{self.label}” over the row's set"] if self.rivals else []
            gains += [f"of the learned variables over “{self.label}”"] if self.learn else []
            caption += (
                f" Gains are those {', or '.join(gains)}: a ratio in SIC and a difference in AUC, "
                "with errors paired event by event."
            )
        if share < 1:
            caption += f" The figures use the {share:.0%} of events that chose or shaped no input."
        report.table(["Set", "Inputs", *columns.values()], rows, caption)
        listed = [(name, ", ".join(each.variables)) for name, each in sets.items()]
        report.table(["Set", "Variables"], listed)


def _performance(
    validation: stats.CrossValidation, reference: Flags | None, gain: stats.Gain | None = None
) -> Performance:
    figures, curve = {"auc": validation.auc, "max_sic": validation.max_sic}, validation.curve
    if reference is not None:
        figures["relative_sic"] = validation.relative_sic(reference)
        curve = curve.relative_to(kept_by(validation.data, reference))
    if gain:
        figures |= {"gain": gain.max_sic_ratio, "auc_gain": gain.auc}
    grid = score_grid(validation) if len(validation.variables) == 2 else None
    return Performance(validation.variables, figures, curve_plots.thinned(curve), grid)


KIND = Bdt
