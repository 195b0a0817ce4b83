"""A search for a mass peak, from parameters instead of events, with one pseudo-experiment."""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator
from scipy.interpolate import PchipInterpolator

import stats
from experiments.analyses.inputs import StageInputs
from experiments.analyses.stage import Stage
from experiments.report.labels import panels
from experiments.report.page import Report
from experiments.samples.masses import Masses
from experiments.settings import Settings, Shown, Some
from stats.analyses.limits import require_tested
from stats.base.estimates import Estimate, Floats
from stats.style import plain
from stats.templates.histograms import splitting_rng
from stats.templates.model import Channel, TemplateModel
from stats.templates.shapes import peak_shares

Share = Annotated[float, Field(gt=0, le=1)]
MOST_YIELDS = 2_000_000
RECONSTRUCTED, TESTED = "Reconstructed mass [GeV]", "Test mass [GeV]"


class Bump(Settings):
    """A Gaussian part of a background, in fb over all masses."""

    cross_section: PositiveFloat
    mass: float
    width: PositiveFloat


class ToyChannel(Settings):
    """The signal is a Gaussian of width `resolution`, less an exponential of mean `tail`."""

    branching: Share = 1
    efficiency: Share = 1
    resolution: PositiveFloat
    tail: NonNegativeFloat = 0
    background: Some[Bump]

    def signal_shares(self, edges: Floats, mass: float) -> Floats:
        shares = peak_shares(edges, mass, self.resolution, self.tail)
        return self.branching * self.efficiency * shares

    def background_fb(self, edges: Floats) -> Floats:
        parts = [it.cross_section * peak_shares(edges, it.mass, it.width) for it in self.background]
        return np.sum(parts, axis=0)


class ToySelection(Settings):
    """The shares that a cut on a second variable, such as a b tag, keeps."""

    signal: Share
    background: Share


@dataclass(frozen=True)
class Toy:
    """Yields by experiment, channel, selection and bin; the signal's first by test mass.

    A selection's yields are those that the next tighter one rejects.
    """

    edges: Floats
    masses: Floats
    experiments: list[str]
    channels: list[str]
    selections: list[str]
    signal: Floats
    background: Floats
    observed: Floats

    def by_mass(self) -> dict[float | None, list[Channel]]:
        spans = [f"{low:g}–{high:g} GeV" for low, high in pairwise(self.edges)]
        labels = [f"{name} {span}".strip() for name in self.selections for span in spans]
        places = list(product(enumerate(self.experiments), enumerate(self.channels)))
        return {
            float(mass): [
                Channel.of(
                    signal[i, j],
                    self.background[i, j],
                    self.observed[i, j],
                    name=channel,
                    experiment=experiment,
                    labels=labels,
                )
                for (i, experiment), (j, channel) in places
            ]
            for mass, signal in zip(self.masses, self.signal, strict=True)
        }

    def summed(self, mass: float, selection: int = 0, *, observed: bool = False) -> Channel:
        """One histogram of the mass, of all events that pass a selection."""
        signal = self.signal[abs(self.masses - mass).argmin()]
        parts = (signal, self.background, *[self.observed] * observed)
        sums: Any = (part[:, :, selection:].sum(axis=(0, 1, 2)) for part in parts)
        return Channel.of(*sums, edges=self.edges)


class ToyModel(Stage):
    edges: Masses = Field(min_length=2)
    test_masses: Masses = Field(min_length=2, max_length=200)
    cross_sections: Annotated[list[tuple[float, PositiveFloat]], Field(min_length=2)]
    experiments: dict[str, PositiveFloat] = Field(min_length=1)
    channels: dict[str, ToyChannel] = Field(min_length=1)
    selections: dict[str, ToySelection] = {}  # noqa: RUF012
    signal_in_data: float | None = None
    mass: Shown[float]
    above: Shown[float | None] = None
    candidates: Shown[list[float]] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        tabulated = [mass for mass, _ in self.cross_sections]
        rising = {"edges": self.edges, "test_masses": self.test_masses, "cross_sections": tabulated}
        for key, values in rising.items():
            if (np.diff(values) <= 0).any():
                raise ValueError(f"the masses of {key} must rise")
        if not tabulated[0] <= self.test_masses[0] < self.test_masses[-1] <= tabulated[-1]:
            raise ValueError("test_masses reach beyond the masses of cross_sections")
        require_tested("mass", [self.mass], self.test_masses)
        require_tested("signal_in_data", [self.signal_in_data], self.test_masses)
        if any(not self.edges[0] <= mass < self.edges[-1] for mass in self.candidates):
            raise ValueError("candidates must lie within the edges")
        if (self._exclusive_shares() <= 0).any():
            raise ValueError("each selection must keep less signal and background than the last")
        sizes = (self.edges, self.test_masses, self.experiments, self.channels)
        if np.prod([*map(len, sizes), len(self.selections) or 1], dtype=float) > MOST_YIELDS:
            raise ValueError(f"bins × test masses may be at most {MOST_YIELDS:,}")
        return self

    def _exclusive_shares(self) -> Floats:
        """The shares of signal and of background that pass each selection but not the next."""
        kept = [(it.signal, it.background) for it in self.selections.values()] or [(1, 1)]
        return -np.diff([*kept, (0, 0)], axis=0).T

    def compute(self, inputs: StageInputs) -> Toy:
        edges, masses = np.array(self.edges), np.array(self.test_masses)
        tabulated, values = np.transpose(self.cross_sections)
        cross_sections = np.exp(PchipInterpolator(tabulated, np.log(values))(masses))
        luminosities, shares = list(self.experiments.values()), self._exclusive_shares()
        channels = self.channels.values()
        peaks = [[channel.signal_shares(edges, mass) for channel in channels] for mass in masses]
        signal = np.einsum("m,e,mcb,s->mecsb", cross_sections, luminosities, peaks, shares[0])
        spectra = [channel.background_fb(edges) for channel in channels]
        background = np.einsum("e,cb,s->ecsb", luminosities, spectra, shares[1])
        expected = background
        if self.signal_in_data is not None:
            expected = background + signal[self.test_masses.index(self.signal_in_data)]
        observed = splitting_rng(inputs.seed).poisson(expected).astype(float)
        names = list(self.experiments), list(self.channels), list(self.selections) or [""]
        return Toy(edges, masses, *names, signal, background, observed)

    def number_names(self, inputs: StageInputs) -> list[str]:
        return ["signal", "background", *(f"purity.{name}" for name in self.selections)]

    def numbers(self, result: Toy) -> dict[str, Estimate]:
        whole = result.summed(self.mass)
        numbers = {"signal": whole.signal.sum(), "background": whole.background.sum()}
        for place, name in enumerate(self.selections):
            signal, background, _ = self._counts(result, place)
            numbers[f"purity.{name}"] = signal / background if background else np.nan
        return {name: Estimate(float(value), 0.0) for name, value in numbers.items()}

    def _counts(self, toy: Toy, selection: int) -> list[float]:
        channel = toy.summed(self.mass, selection, observed=True)
        region = toy.edges[:-1] >= (toy.edges[0] if self.above is None else self.above)
        parts: Any = (channel.signal, channel.background, channel.observed)
        return [float(part[region].sum()) for part in parts]

    def details(self, result: Toy) -> dict[str, Any]:
        summed = [result.summed(mass).signal for mass in result.masses]
        return {key: value for key, value in vars(result).items() if key != "signal"} | {
            "summed_signal": summed
        }

    def show(self, report: Report, result: Toy) -> None:
        signal = result.signal[self.test_masses.index(self.mass)]
        rows = [
            [
                name,
                *(
                    it.take(place, axis).sum()
                    for it in (signal, result.background, result.observed)
                ),
            ]
            for axis, names in enumerate((result.experiments, result.channels))
            for place, name in enumerate(names)
        ]
        header = [f"Signal at {self.mass:g} GeV", "Background", "Pseudo-data"]
        source = (
            "background alone"
            if self.signal_in_data is None
            else f"a signal at {self.signal_in_data:g} GeV"
        )
        report.table(["", *header], rows, f"Events. The pseudo-data are one draw with {source}.")
        caption = f"The mass in all channels and experiments, with a signal at {self.mass:g} GeV."
        with panels(report, "selections", caption, len(result.selections)) as axes:
            for place, (ax, name) in enumerate(zip(axes, result.selections, strict=True)):
                channel = result.summed(self.mass, place, observed=True)
                stats.plot_templates(channel, ax, label=RECONSTRUCTED).set_title(plain(name))
        if self.selections:
            rows = [
                [name, *self._counts(result, place)] for place, name in enumerate(self.selections)
            ]
            region = "" if self.above is None else f" above {self.above:g} GeV"
            report.table(["Selection", *header], rows, f"Events{region}.")
        if self.candidates:
            caption = (
                "How a spaghetti plot arises. The arrow is a candidate, of weight ln(1 + s/b) "
                "in its bin. The last panel follows the weights through all test masses."
            )
            with panels(report, "weights", caption, 6) as axes:
                self._draw_weights(axes, result)

    def _draw_weights(self, axes: list[Any], toy: Toy) -> None:
        weights = np.array([TemplateModel([toy.summed(it)]).event_weights for it in toy.masses])
        bins = np.searchsorted(toy.edges, self.candidates, side="right") - 1
        shown = np.linspace(0, len(toy.masses) - 1, len(axes) - 1).round().astype(int)
        for ax, row in zip(axes, shown, strict=False):
            channel = toy.summed(toy.masses[row])
            stats.plot_templates(channel, ax, label=RECONSTRUCTED)
            ax.set_title(f"Test mass {toy.masses[row]:g} GeV: weight {weights[row, bins[0]]:.2f}")
            centre = toy.edges[bins[0] : bins[0] + 2].mean()
            ax.annotate(
                "",
                (centre, 0),
                (centre, 0.3),
                xycoords=("data", "axes fraction"),
                arrowprops={"arrowstyle": "-|>", "color": "black", "lw": 2},
            )
        for mass, column in zip(self.candidates, bins, strict=True):
            axes[-1].plot(toy.masses, weights[:, column], label=f"Candidate at {mass:g} GeV")
        axes[-1].plot(toy.masses[shown], weights[shown, bins[0]], "ko")
        axes[-1].set(xlabel=TESTED, ylabel=r"Event weight $\ln(1 + s/b)$")
        axes[-1].set_ylim(0, 1.35 * axes[-1].get_ylim()[1])
        axes[-1].legend(loc="upper right")


def toy_stage(inputs: StageInputs, name: str) -> ToyModel:
    stage = inputs.stages[name]
    if not isinstance(stage, ToyModel):
        raise ValueError(f"model: the stage {name!r} is no toy-model")
    return stage
