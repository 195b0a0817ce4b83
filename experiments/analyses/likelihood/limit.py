"""CLs limits on a signal's strength and mass, from events, binned yields or a toy model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from dcsr.tables.display import TextTable
from dcsr.tables.wording import Argument, ParameterError
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood import limit_report, profile_report
from experiments.analyses.likelihood.events import with_normalisations
from experiments.analyses.likelihood.limit_report import REACH_SIGMAS, Limits
from experiments.analyses.likelihood.opening import named_runs
from experiments.analyses.likelihood.settings import LimitSettings
from experiments.analyses.likelihood.smooth import SmoothBackground
from experiments.analyses.likelihood.templates import EVENT_KEYS, TemplateStage, write_workspaces
from experiments.analyses.likelihood.toy_model import toy_stage
from experiments.report.page import Report
from experiments.settings import unknown
from stats.analyses.channels import Channels, Mass
from stats.analyses.from_events import channels_from_events, require_window
from stats.analyses.limits import COMBINED, analyse_limits, require_tested
from stats.base.estimates import Estimate
from stats.limits.confidence import Toys
from stats.limits.scans import mass_reach
from stats.templates.model import Normalisation, TemplateModel
from stats.templates.regions import ProfileModel

LEVELS = ("cls", "cl_sb", "one_minus_cl_b", "significance")
MASS_LIMITS = ("expected_mass", "observed_mass", *(f"reach_{it}_sigma" for it in REACH_SIGMAS))


class Limit(TemplateStage, LimitSettings):
    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.background_formula and self.histograms is None:
            raise ParameterError(Argument("background_formula"), " needs ", Argument("histograms"))
        if self.constrain_formula and not self.background_formula:
            formula = Argument("background_formula")
            raise ParameterError(Argument("constrain_formula"), " needs ", formula)
        if self.model is not None:
            self.refuse_beside("model", (*EVENT_KEYS, "test_masses", "yield_table", "histograms"))
        elif self.histograms is not None:
            if not (self.histograms.background or self.background_formula):
                raise ParameterError("a limit needs ", Argument("background"))
        elif self.yield_table is None:
            if not self.signal:
                raise ValueError(
                    "give signal, background and variables, or histograms, a yield_table or a model"
                )
            if not self.background:
                raise ParameterError("a limit needs ", Argument("background"))
            if not (self.variables or self.add):
                raise ParameterError("name what to make templates of with ", Argument("variables"))
        if self.control_bins > 1 and not self.control_regions:
            raise ParameterError(Argument("control_bins"), " needs ", Argument("control_regions"))
        for name in (name for name in self.free if self.signal and name not in self.background):
            raise ParameterError(
                Argument("free"), f": {unknown('background', name, self.background)}"
            )
        require_window(self.combine, self.window)
        # This refuses too many toys before any work is done.
        Toys(self.toys)
        return self

    @property
    def smooth_background(self) -> SmoothBackground | None:
        path = self.background_formula
        return SmoothBackground(path, self.constrain_formula) if path else None

    def located(self, folder: Path) -> Self:
        path = self.background_formula and folder / self.background_formula.expanduser()
        return super().located(folder).model_copy(update={"background_formula": path})

    def identity(self) -> Any:
        formula = self.smooth_background
        return (super().identity(), formula.digest) if formula else super().identity()

    def columns(self, inputs: StageInputs) -> list[str]:
        return inputs.expand(self.signal[0], [*self.variables, *named_runs(self.add)])

    @property
    def splitting_columns(self) -> list[str]:
        return [name for name in (self.experiment, self.channel) if name]

    @property
    def region_cuts(self) -> list[str]:
        return list(self.control_regions.values())

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        if self.model is not None:
            toy = toy_stage(inputs, self.model)
            for key, masses in (("mass", [self.mass]), ("inject", [self.inject]), ("at", self.at)):
                require_tested(key, masses, toy.test_masses)
            known = [*toy.experiments, *toy.channels]
            known += [f"{first} {second}" for first in toy.experiments for second in toy.channels]
            members = (name for group in self.groups.values() for name in group)
            for name in (*self.channel_uncertainty, *members):
                if name not in known:
                    raise ValueError(unknown("channel or experiment", name, known))
        elif self.signal:
            simulations = (inputs.samples[name].simulation for name in self.signal)
            has_several = any(it and len(it.masses) > 1 for it in simulations)
            if has_several or self.mass or self.inject or self.at or self.test_masses:
                self.require_masses(inputs)

    def _channels(self, inputs: StageInputs) -> tuple[Channels, str]:
        """The channels, and the unit of their test masses."""
        if self.model is not None:
            channels = Channels(inputs.results[self.model].by_mass())
            return with_normalisations(channels, self.vary), "GeV"
        if self.is_binned:
            return self.binned(inputs, self.test_masses), ""
        events = self.events(inputs)
        channels = channels_from_events(
            events.samples,
            self.columns(inputs),
            combine=self.combine,
            window=self.window,
            bins=self.binning,
            experiment=self.experiment,
            channel=self.channel,
            control_regions=self.control_regions,
            control_bins=self.control_bins,
            test_masses=self.test_masses,
            seed=inputs.seed,
            jobs=inputs.jobs,
        )
        return replace(channels, notes=[*events.notes, *channels.notes]), events.mass_unit

    def _normalisations(self) -> list[Normalisation]:
        sizes = self.channel_uncertainty.items()
        return [
            Normalisation(self.signal_uncertainty, "signal"),
            Normalisation(self.background_uncertainty, "background"),
            Normalisation(self.normalisation),
            *(Normalisation(size, "background", (name,)) for name, size in sizes),
        ]

    def compute(self, inputs: StageInputs) -> Limits:
        channels, mass_unit = self._channels(inputs)
        unconstrained = self.smooth_background.free if self.smooth_background else []
        analysis = analyse_limits(
            channels,
            self._normalisations(),
            Toys(self.toys, inputs.seed, profile=self.profile),
            free=[*self.free, *unconstrained],
            smooth=self.smooth,
            method=self.method,
            mass=self.mass,
            at=self.at,
            inject=self.inject,
            confidence=self.confidence,
            every_strength=self.every_strength,
            groups=self.groups,
            scan_parts=self.scan_parts,
            jobs=inputs.jobs,
        )
        models: Mapping[Mass, TemplateModel | ProfileModel] = analysis.models
        if analysis.fits:
            models = channels.profile_models(self._normalisations(), self.free, self.smooth)
        written = models if self.every_workspace else {analysis.mass: models[analysis.mass]}
        # HistFactory has no variation without a constraint.
        written = {} if unconstrained else written
        write_workspaces(
            inputs, {"model" if m is None else f"mass-{m:g}": it for m, it in written.items()}
        )
        # A study stores the result, so the events and the toys that no figure shows are dropped.
        scan = analysis.mass_scan
        shown = {}
        if scan and not analysis.fits:
            shown = {it: scan.tests[list(scan.points).index(it)] for it in self.at}
        tests = {name: test.levels_only() for name, test in analysis.tests.items()}
        tests[COMBINED] = analysis.tests[COMBINED]
        return Limits(
            replace(analysis, tests=tests, mass_scan=scan and scan.levels_only()),
            replace(channels, by_mass={}, events={}, candidates=None, regions={}),
            mass_unit,
            shown,
        )

    def number_names(self, inputs: StageInputs) -> list[str]:
        parts = [COMBINED, *self.groups]
        if self.model is not None:
            toy = toy_stage(inputs, self.model)
            parts += [*toy.experiments, *toy.channels]
        elif self.splitting_columns or self.is_binned:
            parts.append("*")
        figures = (*LEVELS, "expected_significance", *MASS_LIMITS)
        names = [f"{figure}.{part}" for figure in figures for part in parts]
        fitted = ["fitted_strength", "goodness_of_fit", "pull.*"]
        return ["expected_strength", "observed_strength", *names, *fitted]

    def numbers(self, result: Limits) -> dict[str, Estimate]:
        strength = result.analysis.strength
        limits = {
            "expected_strength": strength.expected_limits[2],
            "observed_strength": strength.observed_limit,
        }
        numbers: dict[str, Estimate] = {}
        if result.analysis.fit:
            numbers |= profile_report.numbers(result.analysis.fit)
        for part, scan in result.mass_scans.items():
            limits[f"expected_mass.{part}"] = scan.expected_limits[2]
            limits[f"observed_mass.{part}"] = scan.observed_limit
            numbers |= {f"reach_{it}_sigma.{part}": mass_reach(scan, it) for it in REACH_SIGMAS}
        for part, test in result.analysis.tests.items():
            expected = test.expected_with_signal.estimate("significance")
            numbers[f"expected_significance.{part}"] = expected
            if test.observed:
                numbers |= {f"{name}.{part}": test.observed.estimate(name) for name in LEVELS}
        return numbers | {
            name: Estimate(limit.value, limit.error)
            for name, limit in limits.items()
            if limit is not None and limit.value is not None
        }

    def details(self, result: Limits) -> dict[str, object]:
        return {"notes": limit_report.notes(result)} | limit_report.results(result.analysis)

    def summary(self, result: Limits) -> list[str | TextTable]:
        tables = limit_report.summary_tables(result, self.yields)
        method = [profile_report.METHODS[result.analysis.method]] if result.analysis.fits else []
        return [*(it for table in tables for it in ("", table)), "", *method, *self._notes(result)]

    def _notes(self, result: Limits) -> list[str]:
        return limit_report.notes(result, self.yields)

    def show(self, report: Report, result: Limits) -> None:
        for note in self._notes(result):
            report.warning(note)
        analysis = result.analysis
        if self.templates and not analysis.fits:
            limit_report.add_templates(report, result)
        limit_report.add_limits(report, analysis, result.mass_unit)
        if analysis.fits:
            labels = result.channels.label, limit_report.mass_label(result.mass_unit)
            profile_report.add_fits(report, analysis, *labels, self.at, self.templates)
            if self.templates and any(it.plane for it in analysis.model.channels):
                report.section("The bins in two variables")
                for channel in analysis.model.channels:
                    limit_report.add_template_map(report, channel, channel.full_name)
        elif self.yields:
            limit_report.add_yields(report, result.analysis)
        if result.tests:
            report.section("At other test masses")
            limit_report.add_distributions(report, result.tests, "−2 ln Q under both hypotheses.")
        if result.analysis.part_scans:
            limit_report.add_parts(report, result, list(self.groups))
