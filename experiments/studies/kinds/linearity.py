"""How mass variables follow the generated mass: their mean, width and information."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

import stats
from experiments.analyses.compatibility import check_target
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.report.labels import label_of, panels
from experiments.report.page import Report
from experiments.samples.rows import Rows
from experiments.settings import SampleName, Shown, Some, Variable
from stats.base.estimates import Estimate, Floats
from stats.mass.response import equal_mass_weights
from stats.templates.morphing import MAX_MASSES

FIGURES = {
    "slope": "Slope",
    "response": "Mean ÷ mass",
    "width": "RMS ÷ mean",
    "relative_error": "Relative error",
    "information": "Information ratio",
}
SHAPES_SHOWN, BINS = 5, 40


@dataclass(frozen=True)
class Response:
    """One variable in one sample, with its histograms at a few masses in `shapes`."""

    unit: str
    linearity: stats.Linearity
    information_ratio: Estimate
    edges: Floats
    shapes: dict[float, Floats]

    @property
    def figures(self) -> dict[str, Estimate]:
        every = vars(self.linearity) | {"information": self.information_ratio}
        return {name: every[name] for name in FIGURES}


@dataclass(frozen=True)
class Responses:
    mass_unit: str
    events: int
    undefined: int
    variables: dict[str, Response]
    flags: str = ""


class Linearity(Stage):
    samples: Some[SampleName]
    variables: Some[Variable]
    target: str = "m_h"
    shapes: Shown[bool] = True

    def check(self, inputs: StageInputs) -> None:
        check_target(inputs, self.samples, self.target)

    def compute(self, inputs: StageInputs) -> dict[str, Responses]:
        return {sample: self._measure(inputs, sample) for sample in self.samples}

    def _measure(self, inputs: StageInputs, sample: str) -> Responses:
        names = inputs.expand(sample, self.variables)
        every = inputs.read(sample, [*names, self.target])
        every = every.unseen(every.values(self.target))
        rows = every[np.isfinite(every.table.to_numpy(float)).all(axis=1)]
        masses = rows.values(self.target)
        if not 2 <= (count := len(np.unique(masses))) <= MAX_MASSES:
            raise ValueError(f"{sample!r} needs 2 to {MAX_MASSES} masses, and has {count:,}")
        weights = equal_mass_weights(masses, rows.weights)
        # The report gives the flags, with each variable's name.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            information = {
                it: stats.mass_information(rows.values(it), masses, weights, groups=rows.events)
                for it in names
            }
        flags = " ".join(f"For {it}, {flag}." for it in names for flag in information[it].flags)
        responses = {
            name: _response(rows, name, masses, weights, information[name], information[names[0]])
            for name in names
        }
        undefined = len(every.table) - len(masses)
        return Responses(rows.unit(self.target), len(masses), undefined, responses, flags)

    def number_names(self, inputs: StageInputs) -> list[str]:
        return [
            f"{figure}.{name}.{sample}"
            for sample in self.samples
            for name in inputs.expand(sample, self.variables)
            for figure in FIGURES
        ]

    def numbers(self, result: dict[str, Responses]) -> dict[str, Estimate]:
        return {
            f"{figure}.{name}.{sample}": estimate
            for sample, responses in result.items()
            for name, response in responses.variables.items()
            for figure, estimate in response.figures.items()
        }

    def show(self, report: Report, result: dict[str, Responses]) -> None:
        for sample, responses in result.items():
            variables = responses.variables
            if len(result) > 1:
                report.section(sample)
            rows = [[name, *response.figures.values()] for name, response in variables.items()]
            caption = (
                f"On {responses.events:,} events that no search saw, each mass weighted alike. "
                f"The information is Fisher's on the mass, over that of {next(iter(variables))}."
            )
            if responses.undefined:
                caption += f" Left out, as a variable is undefined: {responses.undefined:,} events."
            report.table(["Variable", *FIGURES.values()], rows, caption)
            if responses.flags:
                report.warning(responses.flags)
            caption = f"Linearity and fractional width in {sample}."
            with report.figure(f"mean {sample}", caption, size=(13, 4.8), ncols=2) as axes:
                _draw_curves(axes, responses)
            if self.shapes:
                caption = f"The variables' distributions in {sample}, at several masses."
                with panels(report, f"shapes {sample}", caption, len(variables)) as axes:
                    _draw_shapes(axes, responses)


def _response(
    rows: Rows,
    name: str,
    masses: Floats,
    weights: Floats,
    own: stats.Information,
    first: stats.Information,
) -> Response:
    values, points = rows.values(name), np.unique(masses)
    linearity = stats.linearity(values, masses, weights, groups=rows.events)
    ratio = Estimate(*(own.ratio(first) if first.value > 0 else (np.nan, np.nan)))
    edges = np.histogram_bin_edges([], BINS, tuple(np.quantile(values, [0.002, 0.998])))
    shown = points[np.unique(np.linspace(0, len(points) - 1, SHAPES_SHOWN).round().astype(int))]
    shapes = {
        float(mass): np.histogram(values, edges, weights=weights * (masses == mass))[0]
        for mass in shown
    }
    return Response(rows.unit(name), linearity, ratio, edges, shapes)


def _draw_curves(axes: Any, responses: Responses) -> None:
    unit = responses.mass_unit
    for name, response in responses.variables.items():
        table = response.linearity.by_mass
        for ax, key in zip(axes, ("mean", "width"), strict=True):
            errors = table[f"{key}_error"]
            ax.errorbar(
                table["mass"], table[key], errors, fmt="-o", ms=3, lw=1.2, label=label_of(name)
            )
    axes[0].plot(table["mass"], table["mass"], "k:", lw=1)
    for ax, label in zip(axes, (label_of("Mean", unit), "RMS ÷ mean"), strict=True):
        ax.set(xlabel=label_of("Generated mass", unit), ylabel=label)
        ax.margins(0.04)
    axes[1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="medium")


def _draw_shapes(axes: list[Any], responses: Responses) -> None:
    for ax, (name, response) in zip(axes, responses.variables.items(), strict=True):
        for mass, shape in response.shapes.items():
            label = f"{mass:g} {responses.mass_unit}"
            ax.stairs(shape, response.edges, lw=1.5, label=label_of(label))
        ax.set(xlabel=label_of(name, response.unit), ylabel="Share of events")
        ax.set(xlim=response.edges[[0, -1]], ylim=(0, 1.05 * ax.get_ylim()[1]))
    axes[0].legend(loc="upper right", fontsize="x-small")


KIND = Linearity
