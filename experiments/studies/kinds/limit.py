"""CLs limits on a signal's strength and mass, from samples or a toy model."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.stats import norm

import stats
from experiments.analyses.compatibility import check_target
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.limit_analysis import LimitAnalysis, analyse
from experiments.analyses.likelihood.limit_models import (
    Channels,
    Combination,
    Discriminant,
    channels_from_events,
)
from experiments.analyses.likelihood.limit_report import (
    add_limits,
    add_templates,
    add_yields,
    limit_results,
    mass_label,
    strength_flags,
    yield_flags,
)
from experiments.analyses.likelihood.presentation import write_workspaces
from experiments.report.labels import panels
from experiments.report.page import Report
from experiments.settings import Many, Shown, Some, StageName, Variable, unknown
from experiments.studies.kinds._scans import (
    levels_only,
    show_distributions,
    without_distributions,
)
from experiments.studies.kinds._templates import Templates
from experiments.studies.kinds.toy_model import toy_stage
from experiments.studies.sample_settings import Masses
from stats.base.estimates import Estimate
from stats.display import with_error
from stats.limits.confidence import MAX_TOYS, HypothesisTest, Levels, Toys, hypothesis_test
from stats.limits.scans import Scan, mass_scan
from stats.style import plain
from stats.templates.model import Normalisation

Fraction = Annotated[float, Field(ge=0, le=1)]
COMBINED = "Combined"
LEVELS = ("cls", "cl_sb", "one_minus_cl_b", "significance", "expected_significance")
MASS_LIMITS = ("expected_mass", "observed_mass", "reach_2_sigma", "reach_3_sigma")
EVENT_KEYS = (
    *("signal", "background", "data", "variables", "combine", "window", "bins", "target"),
    *("channel", "experiment", "test_masses"),
)


@dataclass(frozen=True)
class Limits:
    """`scans` and `tests` are of each experiment, channel and group, and at each mass shown."""

    analysis: LimitAnalysis
    channels: Channels
    scans: dict[str, Scan]
    tests: dict[float, HypothesisTest]


class Limit(Templates):
    model: StageName | None = None
    variables: Many[Variable] = []  # noqa: RUF012
    combine: Combination = "grid"
    window: tuple[float, float] | None = None
    target: str | None = None
    channel: Variable | None = None
    experiment: Variable | None = None
    test_masses: Masses = []  # noqa: RUF012
    mass: float | None = None
    inject: float | None = None
    at: Masses = []  # noqa: RUF012
    groups: dict[str, Some[str]] = {}  # noqa: RUF012
    scan_parts: bool = False
    every_strength: bool = True
    signal_uncertainty: Fraction = 0
    background_uncertainty: Fraction = 0
    normalisation: Fraction = 0
    channel_uncertainty: dict[str, Fraction] = {}  # noqa: RUF012
    profile: bool = True
    confidence: float = Field(0.95, ge=0.5, lt=1)
    toys: int = Field(20_000, ge=100, le=MAX_TOYS)
    templates: Shown[bool] = True
    yields: Shown[bool] = True

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.model is not None:
            for key in self.model_fields_set.intersection(EVENT_KEYS):
                raise ValueError(f"{key} is for samples, and cannot go with a model")
        elif not (self.signal and self.background and self.variables):
            raise ValueError("give signal, background and variables, or a model")
        if (self.combine == "window") != (self.window is not None):
            raise ValueError('combine = "window" and window = [LOW, HIGH] go together')
        return self

    def check(self, inputs: StageInputs) -> None:
        super().check(inputs)
        if self.target:
            check_target(inputs, self.signal, self.target)
        if self.model is None:
            simulations = (inputs.samples[name].simulation for name in self.signal)
            has_several = any(it and len(it.masses) > 1 for it in simulations)
            if not self._target(inputs) and (
                has_several or self.mass or self.inject or self.at or self.test_masses
            ):
                raise ValueError(
                    "the signal has no column m_h; name that of its masses with target"
                )
            return
        toy = toy_stage(inputs, self.model)
        for key, masses in (("mass", [self.mass]), ("inject", [self.inject]), ("at", self.at)):
            toy.require_tested(key, masses)
        known = [*toy.experiments, *toy.channels]
        known += [f"{experiment} {name}" for experiment in toy.experiments for name in toy.channels]
        for name in (
            *self.channel_uncertainty,
            *(it for group in self.groups.values() for it in group),
        ):
            if name not in known:
                raise ValueError(unknown("channel or experiment", name, known))

    def _target(self, inputs: StageInputs) -> str | None:
        has_masses = all("m_h" in inputs.samples[name].outline for name in self.signal)
        return self.target or ("m_h" if has_masses else None)

    def _channels(self, inputs: StageInputs) -> Channels:
        if self.model is not None:
            return Channels(inputs.results[self.model].by_mass(), mass_unit="GeV")
        names = inputs.expand(self.signal[0], self.variables)
        keys = [name for name in (self.experiment, self.channel) if name]
        return channels_from_events(
            self.event_samples(inputs, [*names, *keys], self._target(inputs)),
            Discriminant(names, self.combine, self.window, self.bins),
            experiment=self.experiment,
            channel=self.channel,
            test_masses=self.test_masses,
            seed=inputs.seed,
            jobs=inputs.jobs,
        )

    def compute(self, inputs: StageInputs) -> Limits:
        channels, toys = self._channels(inputs), Toys(self.toys, inputs.seed, profile=self.profile)
        normalisations = [
            Normalisation(self.signal_uncertainty, "signal"),
            Normalisation(self.background_uncertainty, "background"),
            Normalisation(self.normalisation),
            *(
                Normalisation(size, "background", (it,))
                for it, size in self.channel_uncertainty.items()
            ),
        ]
        options: dict[str, Any] = {"confidence": self.confidence, "jobs": inputs.jobs}
        analysis = analyse(
            channels,
            normalisations,
            toys,
            mass=self.mass,
            inject=self.inject,
            every_strength=self.every_strength,
            **options,
        )
        models = {mass: model for mass, model in analysis.models.items() if mass is not None}
        for mass in (mass for mass in self.at if mass not in models):
            raise ValueError(f"at: {mass:g} is not among the test masses")
        model = analysis.models[analysis.mass]
        parts = {name: [name] for name in analysis.tests if name != COMBINED} | self.groups
        tests = {name: levels_only(test) for name, test in analysis.tests.items()}
        tests |= {
            name: levels_only(hypothesis_test(model.only(*members), toys))
            for name, members in self.groups.items()
        }
        tests[COMBINED] = analysis.tests[COMBINED]
        scans = {
            name: without_distributions(
                mass_scan({mass: it.only(*members) for mass, it in models.items()}, toys, **options)
            )
            for name, members in parts.items()
            if self.scan_parts and len(models) > 1
        }
        name = "model" if analysis.mass is None else f"mass-{analysis.mass:g}"
        write_workspaces(inputs.folder, {name: model})
        scan = analysis.mass_scan
        shown = {mass: scan.tests[sorted(models).index(mass)] for mass in self.at} if scan else {}
        kept = replace(analysis, tests=tests, mass_scan=scan and without_distributions(scan))
        return Limits(kept, replace(channels, by_mass={}, events={}, candidates=None), scans, shown)

    def number_names(self, inputs: StageInputs) -> list[str]:
        parts = [COMBINED, *self.groups]
        if self.model is not None:
            toy = toy_stage(inputs, self.model)
            parts += [*toy.experiments, *toy.channels]
        elif self.channel or self.experiment:
            parts.append("*")
        names = [f"{figure}.{part}" for figure in (*LEVELS, *MASS_LIMITS) for part in parts]
        return ["expected_strength", "observed_strength", *names]

    def numbers(self, result: Limits) -> dict[str, Estimate]:
        analysis = result.analysis
        strengths = analysis.strengths[analysis.mass]
        limits = {
            "expected_strength": strengths.expected_limits[2],
            "observed_strength": strengths.observed_limit,
        }
        numbers: dict[str, Estimate] = {}
        for part, scan in self._scans(result).items():
            limits[f"expected_mass.{part}"] = scan.expected_limits[2]
            limits[f"observed_mass.{part}"] = scan.observed_limit
            numbers |= {f"reach_{it}_sigma.{part}": _reach(scan, it) for it in (2, 3)}
        for part, test in analysis.tests.items():
            numbers |= {f"{name}.{part}": level for name, level in self._levels(test).items()}
        return numbers | {
            name: Estimate(limit.value, limit.error)
            for name, limit in limits.items()
            if limit is not None and limit.value is not None
        }

    def _scans(self, result: Limits) -> dict[str, Scan]:
        combined = result.analysis.mass_scan
        return {COMBINED: combined, **result.scans} if combined else {}

    def _levels(self, test: HypothesisTest) -> dict[str, Estimate]:
        levels = {"expected_significance": _measured_significance(test.expected_with_signal)}
        if seen := test.observed:
            levels["cls"] = Estimate(seen.cls, seen.cls_error)
            levels["cl_sb"] = Estimate(seen.cl_sb, seen.cl_sb_error)
            levels["one_minus_cl_b"] = Estimate(seen.one_minus_cl_b, seen.one_minus_cl_b_error)
            levels["significance"] = _measured_significance(seen)
        return levels

    def details(self, result: Limits) -> dict[str, object]:
        parts = {
            name: {"observed": scan.observed, "expected": scan.expected[2]}
            for name, scan in result.scans.items()
        }
        return limit_results(result.analysis) | {"parts": parts}

    def show(self, report: Report, result: Limits) -> None:
        analysis = result.analysis
        for note in result.channels.notes:
            report.text(note)
        for flag in strength_flags(analysis):
            report.warning(flag)
        if self.templates:
            add_templates(report, analysis, result.channels)
        add_limits(report, analysis, result.channels)
        if self.yields:
            add_yields(report, analysis)
            for flag in yield_flags(analysis):
                report.warning(flag)
        if result.tests:
            report.section("At other test masses")
            show_distributions(report, result.tests, "−2 ln Q under both hypotheses.")
        if result.scans:
            self._show_parts(report, result)

    def _show_parts(self, report: Report, result: Limits) -> None:
        report.section("By experiment and channel")
        rows = [
            [
                name,
                *(it and str(it) for it in (scan.expected_limits[2], scan.observed_limit)),
                *(with_error(**vars(_reach(scan, sigmas))) for sigmas in (2, 3)),
            ]
            for name, scan in self._scans(result).items()
        ]
        header = ["", "Expected mass limit", "Observed", "2σ reach", "3σ reach"]
        caption = "Up to the reach, a signal's median significance is that high, one-sided."
        report.table(header, rows, caption)
        channels = result.analysis.models[result.analysis.mass].channels
        families = {
            "experiment": [it.experiment for it in channels],
            "channel": [it.name for it in channels],
            "group": list(self.groups),
        }
        label = mass_label(result.channels.mass_unit)
        plots = {"−2 ln Q": stats.plot_likelihood_ratio, "1 − CL_b": stats.plot_p_values}
        for (family, members), (what, plot) in product(families.items(), plots.items()):
            if scans := {name: scan for name, scan in result.scans.items() if name in members}:
                title = f"{what} by {family}"
                with panels(report, title, f"{title}.", len(scans)) as axes:
                    for ax, (name, scan) in zip(axes, scans.items(), strict=True):
                        plot(scan, ax, label=label)
                        ax.get_legend().set_title(plain(name), {"weight": "bold"})


def _significance(levels: Levels) -> Estimate:
    sigmas = levels.significance
    return Estimate(sigmas, float(levels.p_value_error / norm.pdf(sigmas)))


def _measured_significance(levels: Levels) -> Estimate:
    """Beyond the toys' reach it is only a lower bound, which has no error and decides no claim."""
    found = _significance(levels)
    return Estimate(found.value, np.nan) if "p_value" in levels.bounds else found


def _reach(scan: Scan, sigmas: float) -> Estimate:
    """Where the significance expected of a signal first falls to this level."""
    expected = [_significance(test.expected_with_signal) for test in scan.tests]
    after = next((place for place, it in enumerate(expected) if it.value < sigmas), 0)
    if after == 0:
        return Estimate(np.nan, np.nan)
    high, low = expected[after - 1 : after + 1]
    slope = (scan.points[after] - scan.points[after - 1]) / (high.value - low.value)
    mass = scan.points[after - 1] + slope * (high.value - sigmas)
    return Estimate(float(mass), float(slope * max(high.error, low.error)))


KIND = Limit
