"""The resolution of a template fit of the mass, for several variables side by side."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from pydantic import Field

from experiments.analyses.compatibility import check_target
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.resolution_analysis import MODES, VariableStudy, study_events
from experiments.analyses.likelihood.resolution_report import (
    add_resolution,
    ratios_to_first,
    resolution_results,
)
from experiments.report.page import Report
from experiments.settings import Many, SampleName, Shown, Some, Variable, unknown
from experiments.studies.kinds._templates import Templates
from experiments.studies.sample_settings import Masses
from stats.base.estimates import Estimate
from stats.mass.resolution import MAX_TOYS


@dataclass(frozen=True)
class MassFits:
    studies: dict[str, VariableStudy]
    unit: str
    notes: list[str]


class MassFit(Templates):
    signal: Some[SampleName]
    variables: Some[Some[Variable]]
    target: str = "m_h"
    at: Masses = []  # noqa: RUF012
    normalisation: float = Field(0.1, ge=0, le=1)
    toys: int = Field(10_000, ge=20, le=MAX_TOYS)
    checks: Shown[Many[str] | None] = None

    def _templates(self, inputs: StageInputs) -> dict[str, list[str]]:
        """The columns of each template. A list of names is one template in all of them."""
        templates: dict[str, list[str]] = {}
        for entry in self.variables:
            names = inputs.expand(self.signal[0], entry)
            templates |= {":".join(names): names} if len(entry) > 1 else {it: [it] for it in names}
        return templates

    def _true_masses(self, inputs: StageInputs) -> list[float] | None:
        """None where only reading the files can tell."""
        simulations = [inputs.samples[name].simulation for name in self.signal]
        if not all(simulations):
            return None
        return [mass for it in simulations if it for mass in it.with_defaults().masses]

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        check_target(inputs, self.signal, self.target)
        if (masses := self._true_masses(inputs)) is not None:
            if len(set(masses)) < 3:
                raise ValueError("signal: a mass fit needs three masses or more")
            for mass in (mass for mass in self.at if not np.isclose(masses, mass).any()):
                raise ValueError(f"at: no signal is generated at {mass:g}")
        templates = self._templates(inputs)
        for name in (name for name in self.checks or () if name not in templates):
            raise ValueError(f"checks: {unknown('variable', name, templates)}")

    def compute(self, inputs: StageInputs) -> MassFits:
        templates = self._templates(inputs)
        columns = list(dict.fromkeys(chain(*templates.values())))
        events = self.event_samples(inputs, columns, self.target)
        settings = {"normalisation": self.normalisation, "at": self.at or None, "toys": self.toys}
        studies = {
            name: study_events(
                events, names, self.bins, **settings, seed=inputs.seed, jobs=inputs.jobs
            )
            for name, names in templates.items()
        }
        return MassFits(studies, events.mass_unit, events.notes)

    def number_names(self, inputs: StageInputs) -> list[str]:
        masses = [f"{mass:g}" for mass in self.at or self._true_masses(inputs) or ()] or ["*"]
        names = []
        for place, name in enumerate(self._templates(inputs)):
            endings = [*masses, *["ratio"] * (place > 0), *["measured"] * bool(self.data)]
            names += [f"{mode}.{name}.{ending}" for mode in MODES for ending in endings]
        return names

    def numbers(self, result: MassFits) -> dict[str, Estimate]:
        numbers = {}
        for mode in MODES:
            for name, each in result.studies.items():
                curve, fit = getattr(each.study, mode), each.fits[mode]
                for mass, *estimate in zip(curve.mass, curve.resolution, curve.error, strict=True):
                    numbers[f"{mode}.{name}.{mass:g}"] = Estimate(*map(float, estimate))
                if self.data:
                    numbers[f"{mode}.{name}.measured"] = Estimate(fit.mass, fit.total_error)
            for name, ratio in ratios_to_first(result.studies, mode).items():
                numbers[f"{mode}.{name}.ratio"] = Estimate(ratio.mean, ratio.mean_error)
        return numbers

    def details(self, result: MassFits) -> dict[str, object]:
        return resolution_results(result.studies, result.unit) | {"notes": result.notes}

    def show(self, report: Report, result: MassFits) -> None:
        for note in result.notes:
            report.text(note)
        first = next(iter(result.studies.values())).study
        masses, model = first.shape.mass, first.model
        report.table(
            ["Mass", *(f"{mass:g}" for mass in masses)],
            [["Signal", *model.signal(masses).sum(axis=1)]],
            f"Expected events, over a background of {model.background.sum():.4g}.",
        )
        add_resolution(report, result.studies, result.unit, self.checks)


KIND = MassFit
