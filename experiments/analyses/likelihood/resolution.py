"""The resolution of a template fit of the mass, for several variables side by side."""

from itertools import chain
from typing import Self

import numpy as np
from boltons.strutils import slugify
from pydantic import model_validator

from dcsr.tables.display import TextTable
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood import resolution_report
from experiments.analyses.likelihood.opening import named_runs
from experiments.analyses.likelihood.resolution_report import MassFits
from experiments.analyses.likelihood.settings import ResolutionSettings
from experiments.analyses.likelihood.templates import TemplateStage, write_workspaces
from experiments.report.page import Report
from experiments.settings import unknown
from stats.analyses.channels import Channels
from stats.analyses.resolutions import MODES, compare_resolutions
from stats.base.estimates import Estimate
from stats.mass.resolution import require_toys
from stats.templates.processes import EventSamples

USUAL_VARIABLES = ("s_mass", "mt_true", "mt_approx")
# The name of the one fit to a table of yields or to histograms.
YIELDS = "yields"
# The errors that variations bring, as means over the true masses.
ERRORS = ("statistical", "systematic", "total", "systematic.*")


class MassFit(ResolutionSettings, TemplateStage):
    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not (self.signal or self.is_binned):
            raise ValueError("give a signal, histograms or a yield_table")
        if self.histograms is not None and len(self.signal_masses) < 3:
            raise ParameterError(
                "a mass fit needs three masses or more in ", Argument("signal_masses")
            )
        require_toys(self.toys)
        return self

    def _templates(self, inputs: StageInputs) -> dict[str, list[str]]:
        """The columns of each template. A list of names is one template in all of them."""
        if self.is_binned:
            return {YIELDS: []}
        signal = inputs.samples[self.signal[0]].outline
        entries = self.variables or [[name] for name in USUAL_VARIABLES if name in signal]
        templates: dict[str, list[str]] = {}
        for entry in [*entries, *([name] for name in named_runs(self.add))]:
            names = inputs.expand(self.signal[0], entry)
            templates |= {":".join(names): names} if len(entry) > 1 else {it: [it] for it in names}
        if not templates:
            raise ParameterError("name the variables to compare with ", Argument("variables"))
        return templates

    def columns(self, inputs: StageInputs) -> list[str]:
        return list(dict.fromkeys(chain(*self._templates(inputs).values())))

    def _true_masses(self, inputs: StageInputs) -> list[float]:
        """The signal's masses, or none where only reading the files can tell."""
        simulations = [inputs.samples[name].simulation for name in self.signal]
        if self.signal_masses or not all(simulations):
            return self.signal_masses
        return [mass for it in simulations if it for mass in it.with_defaults().masses]

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        if self.signal:
            self.require_masses(inputs)
        if masses := self._true_masses(inputs):
            if len(set(masses)) < 3:
                raise ParameterError(Argument("signal"), ": a mass fit needs three masses or more")
            for mass in (it for it in self.at if not np.isclose(masses, it).any()):
                raise ParameterError(Argument("at"), f": no signal is generated at {mass:g}")
        templates = self._templates(inputs)
        for name in (name for name in self.checks or () if name not in templates):
            raise ParameterError(Argument("checks"), f": {unknown('variable', name, templates)}")

    def compute(self, inputs: StageInputs) -> MassFits:
        samples: EventSamples | dict[str, Channels]
        if not self.is_binned:
            events, variables = self.events(inputs), self._templates(inputs)
            samples, unit, notes = events.samples, events.mass_unit, events.notes
        else:
            channels = self.binned(inputs)
            samples, variables, unit, notes = {YIELDS: channels}, {}, "", list(channels.notes)
            models = channels.models().values()
            if self.yield_table and not any(model.signal_errors.any() for model in models):
                notes.append("The table has no signal_error, so its yields are taken as exact.")
        studies = compare_resolutions(
            samples,
            variables,
            bins=self.binning,
            normalisation=self.normalisation,
            at=self.at or None,
            toys=self.toys,
            seed=inputs.seed,
            jobs=inputs.jobs,
        ).studies
        for number, (name, each) in enumerate(studies.items() if self.workspaces else (), start=1):
            stem, model = f"{number}-{slugify(name, delim='-')[:60]}", each.study.model
            at_masses = {
                f"{stem}-mass-{it:g}": model.at(it, each.observed) for it in model.signal.masses
            }
            write_workspaces(inputs, at_masses)
        return MassFits(studies, unit, notes)

    def number_names(self, inputs: StageInputs) -> list[str]:
        masses = [f"{mass:g}" for mass in self.at or self._true_masses(inputs)] or ["*"]
        measured = ["measured"] if self.data or self.is_binned else []
        names = []
        for place, name in enumerate(self._templates(inputs)):
            endings = [*masses, *["ratio"] * (place > 0), *measured]
            names += [f"{mode}.{name}.{ending}" for mode in MODES for ending in endings]
            if self.vary or self.histograms:
                names += [f"{mode}.{name}.{it}" for mode in MODES for it in ERRORS]
        return names

    def numbers(self, result: MassFits) -> dict[str, Estimate]:
        numbers = {}
        for mode in MODES:
            for name, each in result.studies.items():
                curve, fit = getattr(each.study, mode), each.fits[mode]
                for mass, *estimate in zip(curve.mass, curve.resolution, curve.error, strict=True):
                    numbers[f"{mode}.{name}.{mass:g}"] = Estimate(*map(float, estimate))
                if each.observed is not None:
                    numbers[f"{mode}.{name}.measured"] = Estimate(fit.mass, fit.total_error)
                if each.errors and (mean := each.errors[mode].mean):
                    errors = mean.statistical, mean.systematic_total, mean.total
                    numbers |= {
                        f"{mode}.{name}.{key}": it for key, it in zip(ERRORS, errors, strict=False)
                    }
                    numbers |= {
                        f"{mode}.{name}.systematic.{k}": it for k, it in mean.systematic.items()
                    }
            for name, ratio in result.ratios(mode).items():
                numbers[f"{mode}.{name}.ratio"] = Estimate(ratio.mean, ratio.mean_error)
        return numbers

    def details(self, result: MassFits) -> dict[str, object]:
        return resolution_report.results(result)

    def summary(self, result: MassFits) -> list[str | TextTable]:
        return resolution_report.summary(result)

    def show(self, report: Report, result: MassFits) -> None:
        resolution_report.add_resolution(report, result, self.checks)
