"""How −2 ln Q tells signal from background in a toy model's one histogram of the mass."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.likelihood.limit_report import add_distributions
from experiments.analyses.likelihood.settings import Confidence
from experiments.analyses.likelihood.toy_model import RECONSTRUCTED, TESTED, Toy, toy_stage
from experiments.analyses.stage import Stage
from experiments.report.labels import panels
from experiments.report.page import Report
from experiments.samples.masses import Masses
from experiments.settings import StageName
from stats.analyses.limits import require_tested
from stats.base.estimates import Estimate
from stats.limit_plots import MINUS_2_LN_Q
from stats.limits.confidence import MAX_TOYS, HypothesisTest, Toys
from stats.limits.ensembles import error_rates, injected_minimum
from stats.limits.scans import Scan, mass_scan
from stats.templates.histograms import splitting_rng
from stats.templates.model import Channel, TemplateModel

EXAMPLES = 5
FIGURES = {
    "background_like_signal": "Background with −2 ln Q < 0",
    "signal_like_background": "Signal + background with −2 ln Q > 0",
    "false_exclusion": "Signal excluded by CLs",
    "false_exclusion_cl_sb": "Signal excluded by CL_s+b",
}


@dataclass(frozen=True)
class Ensembles:
    """`examples` are a few experiments under each hypothesis, with their −2 ln Q."""

    scan: Scan
    tests: dict[float, HypothesisTest]
    examples: dict[str, list[tuple[Channel, float]]]
    rates: dict[float, dict[str, Estimate]]
    minimum: Estimate


class PseudoExperiments(Stage):
    model: StageName
    mass: float
    at: Masses = []  # noqa: RUF012
    toys: int = Field(20_000, ge=100, le=MAX_TOYS // 20)
    confidence: Confidence = 0.95

    @property
    def _masses(self) -> list[float]:
        return sorted({self.mass, *self.at})

    def check(self, inputs: StageInputs) -> None:
        tested = toy_stage(inputs, self.model).test_masses
        require_tested("mass", [self.mass], tested)
        require_tested("at", self.at, tested)

    def compute(self, inputs: StageInputs) -> Ensembles:
        toy: Toy = inputs.results[self.model]
        models = {float(mass): TemplateModel([toy.summed(mass)]) for mass in toy.masses}
        planted, rng = models[self.mass], splitting_rng(inputs.seed + 1)
        toys = Toys(self.toys, inputs.seed)
        scan = mass_scan(
            models, toys, injected=planted, confidence=self.confidence, jobs=inputs.jobs
        )
        tests = {mass: scan.tests[list(models).index(mass)] for mass in self._masses}
        examples = {}
        for name, signal in (("background", 0), ("signal + background", planted.signal)):
            counts = rng.poisson(planted.background + signal, (EXAMPLES, len(planted.signal)))
            channels = (replace(planted.channels[0], observed=row.astype(float)) for row in counts)
            examples[name] = list(zip(channels, planted.minus_2_ln_q(counts).tolist(), strict=True))
        minimum = injected_minimum(models, planted, self.toys, seed=rng)
        rates = {
            mass: vars(error_rates(models[mass], self.toys, confidence=self.confidence, seed=rng))
            for mass in self._masses
        }
        return Ensembles(scan.levels_only(), tests, examples, rates, minimum)

    def number_names(self, inputs: StageInputs) -> list[str]:
        return ["minimum", *(f"{name}.{mass:g}" for name in FIGURES for mass in self._masses)]

    def numbers(self, result: Ensembles) -> dict[str, Estimate]:
        return {"minimum": result.minimum} | {
            f"{name}.{mass:g}": rate
            for mass, rates in result.rates.items()
            for name, rate in rates.items()
        }

    def details(self, result: Ensembles) -> dict[str, Any]:
        medians = [
            {
                "background": it.expected[2],
                "signal": it.expected_with_signal,
                "planted": it.injected,
            }
            for it in result.scan.tests
        ]
        return {"masses": result.scan.points, "medians": medians, "examples": result.examples}

    def show(self, report: Report, result: Ensembles) -> None:
        for name, examples in result.examples.items():
            caption = (
                f"Five experiments with {name}, tested at {self.mass:g} GeV. The last panel shows "
                "their −2 ln Q among those of many."
            )
            with panels(report, f"experiments {name}", caption, EXAMPLES + 1) as axes:
                _draw_examples(axes, examples, result.tests[self.mass])
        add_distributions(report, result.tests, "The separation of the two hypotheses.")
        rows = [[f"{mass:g}", *rates.values()] for mass, rates in result.rates.items()]
        caption = (
            f"Shares of experiments. Exclusions are of a true signal, at {self.confidence:.0%}."
        )
        report.table(["Test mass", *FIGURES.values()], rows, caption)
        caption = (
            f"Median −2 ln Q. With a signal planted at {self.mass:g} GeV, the minimum lies at "
            f"{result.minimum} GeV."
        )
        with report.figure("medians", caption) as ax:
            stats.plot_likelihood_ratio(result.scan, ax, label=TESTED)


def _draw_examples(
    axes: list[Any], examples: list[tuple[Channel, float]], test: HypothesisTest
) -> None:
    stats.plot_distributions(test, axes[-1])
    ranks = np.argsort(np.argsort([value for _, value in examples]))
    for place, (channel, value) in enumerate(examples):
        stats.plot_templates(channel, axes[place], label=RECONSTRUCTED)
        axes[place].set_title(f"{place + 1}: {MINUS_2_LN_Q} = ${value:.1f}$")
        axes[-1].annotate(
            str(place + 1),
            (value, 0),
            (value, 0.14 + 0.08 * ranks[place]),
            xycoords=("data", "axes fraction"),
            ha="center",
            arrowprops={"arrowstyle": "-|>", "color": "black"},
        )


KIND = PseudoExperiments
