"""Ways to combine several interpretations of each event, compared (arXiv:1407.2892, table 1)."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator
from sklearn.pipeline import make_pipeline

import dcsr
import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection.learning import Formulas, Terminals, what_to_learn_from
from experiments.analyses.selection.separating import Separating, prefixed
from experiments.analyses.selection.settings import Classifier, FormulaSearch
from experiments.report.page import Report
from experiments.settings import Settings, Shown, Some, Variable, unknown
from experiments.store.output import write_json
from experiments.store.runs import record_seen
from stats.analyses.from_events import require_window
from stats.base.estimates import Estimate, Floats
from stats.classifier_plots import name_rows
from stats.classifiers.training import train
from stats.cuts.scanning import FOLDS
from stats.style import COLOURS

METHODS = {"xs": "Background known", "eml": "Background fitted"}
SINGULAR = Estimate(np.nan, np.nan)


class Row(Settings):
    inputs: Some[Variable]
    combine: Literal["grid", "merged", "window", "bdt", "formula"] = "grid"
    window: tuple[float, float] | None = None
    bins: PositiveInt | list[float] | None = None
    over: str | None = None
    label: Shown[str] = ""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_window(self.combine, self.window)
        edges = self.bins if isinstance(self.bins, list) else [0, 1]
        for name, values in (("bins", edges), ("window", self.window or (0, 1))):
            if len(values) < 2 or any(low >= high for low, high in pairwise(values)):
                raise ValueError(f"{name} must be at least two rising numbers")
        return self


@dataclass(frozen=True)
class Compared:
    """The numbers of each row, and the formulas of those that learned one."""

    rows: dict[str, dict[str, Estimate]]
    formulas: dict[str, Formulas]


class Interpretations(Separating):
    rows: dict[str, Row] = Field(min_length=1)
    baseline: str
    classifier: Classifier = Classifier()
    folds: int = Field(default=FOLDS, ge=2, le=100)
    learn: FormulaSearch = FormulaSearch()

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        for name in (self.baseline, *(row.over for row in self.rows.values())):
            if name is not None and name not in self.rows:
                raise ValueError(unknown("row", name, self.rows))

    def compute(self, inputs: StageInputs) -> Compared:
        data = self.dataset(inputs, [name for row in self.rows.values() for name in row.inputs])
        if data.events is not None:
            raise ValueError("some events have several rows; give each interpretation a column")
        searches, formulas = {}, {}
        for position, (name, row) in enumerate(self.rows.items(), 1):
            own = replace(data, variables=tuple(self.spelled(inputs, row.inputs)))
            if row.combine == "formula":
                values, formulas[name] = self._learned(inputs, own, position)
            else:
                values = self._combined(inputs, own, row)
            searches[name] = stats.Search.of(
                *data.by_class(values), merged=row.combine == "merged", bins=row.bins
            )
        rows = {}
        for name, search in searches.items():
            rows[name] = _named(search.relative_to(searches[self.baseline], inputs.seed))
            rows[name] |= _named(search.significances(inputs.seed), "_significance")
            if other := self.rows[name].over:
                rows[name] |= _named(search.relative_to(searches[other], inputs.seed), "_gain")
        return Compared(rows, formulas)

    def _combined(self, inputs: StageInputs, data: stats.Dataset, row: Row) -> Floats:
        if row.combine == "bdt":
            return stats.cross_validate(
                data,
                None,
                self.classifier.model(),
                folds=self.folds,
                seed=inputs.seed,
                jobs=inputs.jobs,
            ).scores
        values = data.inputs().to_numpy()
        return stats.fraction_in_window(values, *row.window) if row.window else values

    def _learned(
        self, inputs: StageInputs, data: stats.Dataset, position: int
    ) -> tuple[Floats, Formulas]:
        """Out-of-fold log-odds. A missing value counts as 0, as it is the lowest in a histogram."""
        events, data = data.table, replace(data, table=data.inputs().fillna(0))
        formula = dcsr.SymbolicClassifier(
            **self.learn.parameters(inputs.seed, inputs.jobs),
            **what_to_learn_from(data, Terminals(list(data.variables), {}, inputs.genuine)),
        )
        # In a pipeline it is trained as it stands, with no scaling that would lose the units.
        model = make_pipeline(formula)
        # The folds take turns, since each search uses every core.
        folds = stats.cross_validate(data, None, model, folds=self.folds, seed=inputs.seed, jobs=1)
        overall = train(model, data.table, data.is_signal, data.weights, inputs.seed)[0].formula_
        folder = inputs.folder / f"row-{position}"
        write_json(folder / "formula.json", overall.to_dict())
        record_seen(folder, [overall], events)
        return folds.scores, Formulas([overall], [[fold[0].formula_] for fold in folds.models])

    def number_names(self, inputs: StageInputs) -> list[str]:
        return [
            f"{name}.{method}{ending}"
            for name, row in self.rows.items()
            for method in METHODS
            for ending in ("", "_significance", *(["_gain"] if row.over else []))
        ]

    def numbers(self, result: Compared) -> dict[str, Estimate]:
        each = (prefixed(name, figures) for name, figures in result.rows.items())
        return {name: number for numbers in each for name, number in numbers.items()}

    def formulas(self, result: Compared) -> list[dcsr.Formula]:
        return [formula for row in result.formulas.values() for formula in row.overall]

    def show(self, report: Report, result: Compared) -> None:
        labels = {name: row.label or name for name, row in self.rows.items()}
        keys = [*METHODS, *(f"{method}_significance" for method in METHODS)]
        report.table(
            ["Method", *METHODS.values(), "Known, in σ", "Fitted, in σ"],
            [[labels[name], *(row[key] for key in keys)] for name, row in result.rows.items()],
            f"Expected significance relative to “{labels[self.baseline]}”, with paired errors, and "
            "in standard deviations. Each event is weighted by s/b from the other events.",
        )
        gains = [
            [labels[name], labels[row.over], *(result.rows[name][f"{it}_gain"] for it in METHODS)]
            for name, row in self.rows.items()
            if row.over
        ]
        if gains:
            report.table(["Method", "Relative to", *METHODS.values()], gains)
        size = (9, 1.4 + 0.36 * len(labels))
        with report.figure("rows", "The table as a figure.", size=size) as ax:
            self._draw(ax, result)
            name_rows(ax, list(labels.values()))
        for name, formulas in result.formulas.items():
            report.text(f"{labels[name]}. A missing input counts as 0.")
            formulas.show(report)

    def _draw(self, ax: Any, result: Compared) -> None:
        published = {it.number: it.paper for it in self.compare if len(it.names) == 1}
        for shift, (method, title), colour in zip((-0.17, 0.17), METHODS.items(), COLOURS):  # noqa: B905
            places = np.arange(len(result.rows)) + shift
            ours = np.array(
                [(row[method].value, row[method].error) for row in result.rows.values()]
            )
            ax.errorbar(ours[:, 0], places, xerr=ours[:, 1], fmt="o", color=colour, label=title)
            paper = [published.get(f"{name}.{method}", np.nan) for name in result.rows]
            if not np.isnan(paper).all():
                ax.plot(paper, places, "D", color=colour, fillstyle="none", label=f"{title}, paper")
        ax.axvline(1, color="grey", linewidth=0.8, linestyle=":")
        ax.set_xlabel("Relative significance")
        ax.margins(x=0.05)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _named(significances: stats.Significances, ending: str = "") -> dict[str, Estimate]:
    return {
        f"xs{ending}": significances.cross_section,
        f"eml{ending}": significances.fit or SINGULAR,
    }


KIND = Interpretations
