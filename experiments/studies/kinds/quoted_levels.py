"""Published confidence levels as significances and exclusions, and the table that converts them."""

from typing import Annotated

from pydantic import Field
from scipy.special import ndtr

from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.report.page import Report
from experiments.settings import Settings
from stats.base.estimates import Estimate
from stats.limits.confidence import exclusion_confidence, gaussian_significance

SIGMAS = range(1, 6)
FIGURES = {
    "exclusion": "Exclusion, 1 − CLs",
    "significance": "σ one-sided",
    "two_sided_significance": "σ two-sided",
}


class Quoted(Settings):
    one_minus_cl_b: Annotated[float, Field(gt=0, lt=1)]
    cl_sb: Annotated[float, Field(ge=0, le=1)]


class QuotedLevels(Stage):
    levels: dict[str, Quoted] = {}  # noqa: RUF012

    def compute(self, inputs: StageInputs) -> dict[str, float]:
        found = {f"one_sided.{sigmas}": float(ndtr(-sigmas)) for sigmas in SIGMAS}
        found |= {f"two_sided.{sigmas}": float(2 * ndtr(-sigmas)) for sigmas in SIGMAS}
        for name, it in self.levels.items():
            values = (
                exclusion_confidence(it.cl_sb, 1 - it.one_minus_cl_b),
                gaussian_significance(it.one_minus_cl_b),
                gaussian_significance(it.one_minus_cl_b, two_sided=True),
            )
            found |= {f"{key}.{name}": value for key, value in zip(FIGURES, values, strict=True)}
        return found

    def number_names(self, inputs: StageInputs) -> list[str]:
        return list(self.compute(inputs))

    def numbers(self, result: dict[str, float]) -> dict[str, Estimate]:
        return {name: Estimate(value, 0.0) for name, value in result.items()}

    def show(self, report: Report, result: dict[str, float]) -> None:
        rows = [
            [title, *(f"{result[f'{key}.{sigmas}']:.2g}" for sigmas in SIGMAS)]
            for key, title in (("two_sided", "Two-sided"), ("one_sided", "One-sided"))
        ]
        report.table(["1 − CL_b", *(f"{sigmas}σ" for sigmas in SIGMAS)], rows, "Significances.")
        if self.levels:
            rows = [
                [
                    name,
                    *(
                        f"{value:.3g}"
                        for value in (
                            it.one_minus_cl_b,
                            it.cl_sb,
                            *(result[f"{key}.{name}"] for key in FIGURES),
                        )
                    ),
                ]
                for name, it in self.levels.items()
            ]
            header = ["", "1 − CL_b", "CL_s+b", *FIGURES.values()]
            report.table(header, rows, "The quoted levels, and what follows from them.")


KIND = QuotedLevels
