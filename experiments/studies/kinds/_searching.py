"""What the stages that search for a formula of a target share: settings, events and scores."""

import warnings
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

import dcsr
import stats
from dcsr import Formula
from dcsr.tables.operators import operator_set
from dcsr.tables.roles import IDENTITY_COLUMNS, SOURCE
from experiments.analyses.evolution.ingredients import recognised_vectors, with_vectors
from experiments.report.page import Report
from experiments.samples.roles import TARGET
from experiments.samples.rows import Rows
from experiments.studies.compatibility import check_target, require_distinct
from experiments.studies.inputs import Inputs
from experiments.studies.kinds._search_keys import SearchKeys
from experiments.studies.settings import Many, SampleName, Settings, Some, Variable
from stats.base.estimates import Estimate, weighted_mean
from stats.mass.response import is_multiple, root_mean_square

Loss = Literal["squared", "absolute", "relative", "relative_rms", "resolution"]
LOSS_LABELS = {
    "squared": "Mean squared error",
    "absolute": "Mean absolute error",
    "relative": "Mean relative error",
    "relative_rms": "Relative RMS",
    "resolution": "Resolution × √N",
}


class SearchSettings(SearchKeys):
    """The options of `SymbolicRegressor`."""

    loss: Loss = "squared"
    units: bool = True
    start: Many[str] = []  # noqa: RUF012
    hypothesis: float | None = None
    window: PositiveFloat | None = None
    max_size: int = Field(40, ge=1, le=200)
    islands: int = Field(4, ge=1, le=1000)
    generations: PositiveInt | None = None
    time: PositiveFloat | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        operator_set(self.operators)
        if self.loss != "resolution" and (self.hypothesis is not None or self.window):
            raise ValueError("hypothesis and window are for the resolution loss")
        return self


class Task(Settings):
    """The events of a search."""

    signal: Some[SampleName]
    background: Many[SampleName] = []  # noqa: RUF012
    target: str = "m_h"
    inputs: Some[Variable]
    test_fraction: float = Field(0.2, gt=0, le=0.9)
    known: Variable | None = None
    runs: int = Field(1, ge=1, le=10_000)

    def check_task(self, inputs: Inputs, settings: SearchSettings) -> None:
        require_distinct(inputs, [*self.signal, *self.background])
        check_target(inputs, self.signal, self.target)
        if self.background and settings.loss != "resolution":
            raise ValueError("a background is for the resolution loss")
        names, _ = self._leaves(inputs, settings)
        if not names:
            raise ValueError("inputs: none is left without the target, weights and event numbers")
        outline = inputs.samples[self.signal[0]].outline
        for name in (*names, self.target) if settings.units else ():
            if name not in inputs.learned and outline.first.expression(name).unit is None:
                raise ValueError(f"{name!r} has no unit; give it in the sample's units")

    def search(self, inputs: Inputs, settings: SearchSettings, folder: str) -> "Searched":
        """Checkpoints go in a folder of this name, from which an interrupted stage goes on."""
        names, vectors = self._leaves(inputs, settings)
        known = [self.known] if self.known else []
        signal = inputs.read(self.signal, [*names, self.target, *known])
        is_test = signal.test_events(self.test_fraction, inputs.seed)
        if not (is_test.any() or signal.seen.any()):
            raise ValueError(
                f"none of the {len(signal)} events is a test event; raise test_fraction, or give "
                "more events"
            )
        training, extras = signal[~is_test], {}
        seen = [training.identified]
        if self.background:
            background = inputs.read(self.background, names)
            background = background[~background.test_events(self.test_fraction, inputs.seed)]
            extras = {"background": background.identified, "background_weight": background.weights}
            # Each table numbers its sources from 0.
            sources = background.identity[SOURCE] + signal.identity[SOURCE].max() + 1
            seen.append(background.identified.assign(**{SOURCE: sources}))
        options = {name: getattr(settings, name) for name in SearchSettings.model_fields}
        options |= {"units": None if settings.units else False, "vectors": vectors}
        options |= {"max_time": options.pop("time"), "genuine": inputs.genuine}
        model = dcsr.SymbolicRegressor(
            **options, inputs=names, name=inputs.name, random_state=inputs.seed, n_jobs=inputs.jobs
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "interrupted after")
            runs = dcsr.repeat(
                model,
                training.identified,
                training.table[self.target],
                sample_weight=training.weights,
                runs=self.runs,
                folder=inputs.folder / "work" / folder,
                resume=True,
                **extras,
            )
        # What was cut short must not be cached as finished.
        if runs.interrupted:
            raise KeyboardInterrupt
        table = pd.concat([each[[*names, *IDENTITY_COLUMNS]] for each in seen])
        table.attrs = signal.table.attrs
        return Searched(runs, table, signal[is_test])

    def score(self, formula: Formula, test: Rows) -> dict[str, Estimate]:
        """On the test events where the formula is finite; `undefined` is the rest's share."""
        values = formula(test.table)
        finite = np.isfinite(values)
        parts = values[finite], test.values(self.target)[finite], test.weights[finite]
        found = {"undefined": weighted_mean(1.0 - finite, test.weights)}
        if not parts[2].sum() > 0:
            return found
        found["rms_error"] = root_mean_square(parts[0] - parts[1], parts[2])
        if parts[1].all():
            found["relative_error"] = stats.relative_error(*parts)
        if np.ptp(parts[1]):
            found["slope"] = stats.slope(*parts)
        return found

    def is_known(self, formula: Formula, test: Rows) -> bool:
        """Whether the formula is a multiple of the known variable."""
        assert self.known is not None
        return is_multiple(formula(test.table), test.values(self.known))

    def _leaves(
        self, inputs: Inputs, settings: SearchSettings
    ) -> tuple[list[str], dict[str, tuple[str, ...]]]:
        outline = inputs.samples[self.signal[0]].outline
        names = inputs.inputs(self.signal, self.inputs, {self.target: TARGET}, has_classes=False)
        if not (settings.vectors and settings.units):
            return names, {}
        vectors = recognised_vectors(outline, names)
        return with_vectors(outline, names, vectors), vectors


@dataclass(frozen=True)
class Searched:
    runs: "dcsr.Runs"
    seen: pd.DataFrame
    test: Rows


SCORES = {
    "relative_error": "Relative error",
    "rms_error": "RMS error",
    "slope": "Slope",
    "undefined": "Share undefined",
}


def show_formula(report: Report, formula: Formula, caption: str) -> None:
    report.formula(formula.to_latex(), f"{caption}: {formula}")
    if formula.definitions:
        report.table(("Name", "Definition"), formula.definitions.items())
