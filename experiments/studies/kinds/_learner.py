"""The keys that set up a search for discriminating formulas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import Field

import stats
from dcsr import Formula
from dcsr.tables.operators import operator_set
from experiments.analyses.evolution.ingredients import recognised_vectors, with_vectors
from experiments.analyses.inputs import StageInputs
from experiments.analyses.selection import sections
from experiments.analyses.selection.learning import Learned, learn
from experiments.analyses.selection.loading import Material
from experiments.analyses.selection.options import DEFAULT_GENERATIONS, Training
from experiments.report.page import Report
from experiments.settings import Many, Variable
from experiments.studies.kinds._search_keys import SearchKeys
from experiments.studies.kinds._separating import Separating
from stats.base.estimates import Flags


class FormulaSearch(SearchKeys):
    generations: int = Field(default=DEFAULT_GENERATIONS, ge=1)
    max_size: int = Field(default=20, ge=1, le=200)

    def material(self, stage: Separating, inputs: StageInputs, names: Sequence[str]) -> Material:
        """The columns that formulas are built from, and the vectors among them."""
        operator_set(self.operators)
        events, columns = inputs.samples[stage.signal].outline, stage.spelled(inputs, names)
        vectors = recognised_vectors(events, columns) if self.vectors else {}
        return Material(with_vectors(events, columns, vectors), vectors, inputs.genuine)

    def parameters(self, inputs: StageInputs) -> dict[str, Any]:
        """As the estimators take them."""
        shared = FormulaSearch.model_fields.keys() - {"vectors"}
        return self.model_dump(include=shared) | {
            "random_state": inputs.seed,
            "n_jobs": inputs.jobs,
        }


class Learner(FormulaSearch):
    """Formulas that are learned inside each fold, each the one that adds most to a classifier."""

    formulas: int = Field(default=1, ge=1, le=100)
    inputs: Many[Variable] = []  # noqa: RUF012

    def learned(
        self,
        inputs: StageInputs,
        data: stats.Dataset,
        material: Material,
        model: Any,
        training: Training,
        train_on: Flags | None = None,
        decorrelate: str | None = None,
    ) -> Learned:
        """The formulas are also saved in the stage's folder."""
        parameters = self.parameters(inputs) | {
            "n_formulas": self.formulas,
            "decorrelate": decorrelate,
        }
        learned = learn(data, material, model, parameters, training, train_on)
        learned.save(inputs.folder, None)
        return learned


@dataclass(frozen=True)
class Formulas:
    """Those learned from all events, and from each fold's training events."""

    overall: list[Formula]
    by_fold: list[list[Formula]]

    @classmethod
    def of(cls, learned: Learned) -> "Formulas":
        return cls(learned.overall.formulas_, [fold.formulas_ for fold in learned.by_fold])

    def show(self, report: Report) -> None:
        sections.fold_formulas(report, self.overall, self.by_fold)
