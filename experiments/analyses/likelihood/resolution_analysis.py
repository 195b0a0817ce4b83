"""Mass resolution of several variables side by side, from event files or binned yields."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from experiments.analyses.likelihood.binned_yields import BinnedYields, signal_series
from experiments.analyses.likelihood.loading import expanded, signal_events
from experiments.analyses.likelihood.options import Samples
from experiments.analyses.likelihood.samples import EventSamples
from experiments.samples.reading import Reading
from stats.mass.fit import MassFit
from stats.mass.resolution import ResolutionStudy, binned_mass_resolution, mass_resolution
from stats.templates.histograms import Bins
from stats.templates.model import Channel

USUAL_VARIABLES = ("s_mass", "mt_true", "mt_approx")
MODES = {"shape": "Shape only", "shape_and_rate": "Shape and rate"}


@dataclass(frozen=True)
class VariableStudy:
    """One variable's study, with what its figures need."""

    study: ResolutionStudy
    label: str
    edges: np.ndarray | None
    observed: np.ndarray | None
    backgrounds: dict[str, np.ndarray] = field(default_factory=dict)
    fits: dict[str, MassFit] = field(init=False)
    """For each mode: to the data, or without any to those expected at the middle mass."""

    def __post_init__(self) -> None:
        model, masses = self.study.model, self.study.shape.mass
        expected = model.signal(masses[len(masses) // 2]) + model.background
        counts = expected if self.observed is None else self.observed
        fits = {mode: self.study.measure(counts, use_rate=mode != "shape") for mode in MODES}
        object.__setattr__(self, "fits", fits)

    def channel(self, mass: float) -> Channel:
        return replace(self.study.model.at(mass, self.observed).channels[0], edges=self.edges)


def choose_variables(samples: Samples, reading: Reading) -> dict[str, list[str]]:
    """The columns of each template. `a:b` is one template in two variables."""
    names = samples.variable
    if not names:
        events = signal_events(samples, reading)
        names = [name for name in USUAL_VARIABLES if name in events]
    chosen: dict[str, list[str]] = {}
    for name in [*names, *samples.runs]:
        members = expanded(samples, reading, [part.strip() for part in name.split(":")])
        chosen |= {name: members} if ":" in name else {each: [each] for each in members}
    if not chosen:
        raise ValueError("name the variables to compare with --variable or --add")
    return chosen


def study_events(
    events: EventSamples, variables: Sequence[str], bins: Bins | None, **settings: Any
) -> VariableStudy:
    """`settings` go to `mass_resolution`."""
    signal, background = events.signal, events.background
    if np.isnan(signal.origin).any():
        raise ValueError("name the signal's generated mass with --target or --signal-masses")
    study = mass_resolution(
        signal.values(variables),
        signal.origin,
        None if background is None else background.values(variables),
        signal_weights=signal.weights,
        background_weights=None if background is None else background.weights,
        bins=bins,
        **settings,
    )
    binning = study.binning
    assert binning is not None
    return VariableStudy(
        study,
        events.label(variables),
        binning.axis.edges if len(variables) == 1 else None,
        None if events.data is None else binning.fill(events.data.values(variables)).values(),
        {} if background is None else background.templates(binning, variables),
    )


def study_yields(yields: BinnedYields, **settings: Any) -> VariableStudy:
    """`settings` go to `binned_mass_resolution`. Channels are fitted together."""
    models = signal_series(yields, "a mass fit")
    first = models[min(models)]
    if first.background.any():
        for model in models.values():
            for channel in model.channels:
                channel.require_finite_evidence()
    study = binned_mass_resolution(
        [model.signal for model in models.values()],
        list(models),
        first.background,
        signal_errors=[model.signal_errors for model in models.values()],
        background_errors=first.background_errors,
        **settings,
    )
    edges = first.channels[0].edges if len(first.channels) == 1 else None
    return VariableStudy(study, "", edges, first.observed)
