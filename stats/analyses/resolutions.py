"""The mass resolution of several variables side by side, from events or from binned yields."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stats.analyses.channels import Channels
from stats.base.estimates import Floats
from stats.display import Row, Tabulated
from stats.mass.fit import MassFit
from stats.mass.resolution import ResolutionStudy, binned_mass_resolution, mass_resolution
from stats.mass.resolution_curve import ResolutionCurve, ResolutionRatio
from stats.mass.systematics import (
    Changes,
    ErrorBudget,
    Shifts,
    changes_of_events,
    changes_of_regions,
)
from stats.templates.histograms import Bins
from stats.templates.model import Channel, Plane
from stats.templates.processes import EventSamples, column_values

MODES = {"shape": "Shape only", "shape_and_rate": "Shape and rate"}
"""The two fits, by their names as fields of a `ResolutionStudy`, with their titles."""


@dataclass(frozen=True)
class VariableStudy:
    """One variable's resolution, with its templates and its fits to the data."""

    study: ResolutionStudy
    label: str
    edges: Floats | None
    observed: Floats | None
    backgrounds: dict[str, Floats] = field(default_factory=dict)
    plane: Plane | None = None
    fits: dict[str, MassFit] = field(init=False)
    """For each mode, the fit to the data, or without any to those expected at the middle mass."""
    errors: dict[str, ErrorBudget] = field(default_factory=dict)
    """For each mode, the statistical, systematic and total errors, if there are variations."""

    def __post_init__(self) -> None:
        model, masses = self.study.model, self.study.shape.mass
        expected = model.signal(masses[len(masses) // 2]) + model.background
        counts = expected if self.observed is None else self.observed
        fits = {mode: self.study.measure(counts, use_rate=mode != "shape") for mode in MODES}
        object.__setattr__(self, "fits", fits)

    def with_variations(self, changes: Changes) -> "VariableStudy":
        """The same with the shifts of the mass that some variations cause."""
        if not changes:
            return self
        shifts, varied = Shifts(self.study, changes), copy(self)
        errors = {mode: shifts.budget(use_rate=mode != "shape") for mode in MODES}
        fits = {
            mode: shifts.added_to(it, use_rate=mode != "shape") for mode, it in self.fits.items()
        }
        object.__setattr__(varied, "errors", errors)
        object.__setattr__(varied, "fits", fits)
        return varied

    def channel(self, mass: float) -> Channel:
        """The templates at one mass, with the data."""
        channel = self.study.model.at(mass, self.observed).channels[0]
        return replace(channel, edges=self.edges, plane=self.plane)


@dataclass(frozen=True)
class ResolutionComparison(Tabulated):
    """The study of each variable, by its name. The first is the reference of the ratios."""

    studies: dict[str, VariableStudy]

    def curves(self, mode: str = "shape") -> dict[str, ResolutionCurve]:
        """Each variable's resolution from the fit `"shape"` or `"shape_and_rate"`."""
        return {name: getattr(each.study, mode) for name, each in self.studies.items()}

    def ratios(self, mode: str = "shape") -> dict[str, ResolutionRatio]:
        """The later variables' resolutions over the first's, where both have one at some mass."""
        (_, reference), *others = self.curves(mode).items()
        return {
            name: curve.ratio(reference)
            for name, curve in others
            if np.isfinite(curve.resolution + reference.resolution).any()
        }

    def _rows(self) -> list[Row]:
        return [
            {"Variable": name, **row}
            for name, each in self.studies.items()
            for row in each.study._rows()
        ]

    def _caption(self) -> str:
        return "Mass resolution"


def compare_resolutions(
    samples: EventSamples | Mapping[str, Channels],
    variables: Sequence[str] | Mapping[str, Sequence[str]] = (),
    *,
    bins: Bins | None = None,
    normalisation: float = 0.1,
    at: ArrayLike | None = None,
    toys: int = 10_000,
    seed: int = 0,
    jobs: int | None = None,
) -> ResolutionComparison:
    """Find how well each variable measures the mass, and measure it in any data.

    Parameters
    ----------
    samples
        Events whose signal is simulated at three masses or more. In their place you may give the
        result of `channels_from_yields` or `channels_from_histograms` for each name, whose channels
        are then fitted together. Any variations give systematic errors.
    variables
        For events, the columns to compare. A mapping gives a name to each list of columns that
        makes one template.
    bins
        For events, the number of bins for each variable, or their edges.
    normalisation
        The relative uncertainty on the overall normalisation.
    at
        The true masses to study; by default all that are simulated.
    toys
        The number of pseudo-experiments at each true mass.
    seed
        Fixes the split of the simulation and the pseudo-experiments. All variables share them,
        so that their ratios have paired errors.
    jobs
        The number of cores to use.
    """
    fit = {"normalisation": normalisation, "at": at, "toys": toys, "seed": seed, "jobs": jobs}
    if not isinstance(samples, EventSamples):
        if len(variables) or bins is not None:
            raise ValueError("`variables` and `bins` are for events, and not for binned yields")
        studies = {name: _study_yields(channels, fit) for name, channels in samples.items()}
    else:
        if not isinstance(variables, Mapping):
            variables = {
                it: [it] for it in ([variables] if isinstance(variables, str) else variables)
            }
        samples.require_columns([name for columns in variables.values() for name in columns])
        studies = {name: _study_events(samples, it, bins, fit) for name, it in variables.items()}
    if not studies:
        raise ValueError("there is nothing to compare; name at least one variable")
    return ResolutionComparison(studies)


def _study_events(
    samples: EventSamples, columns: Sequence[str], bins: Bins | None, fit: dict[str, Any]
) -> VariableStudy:
    signal, data = samples.signal, samples.data
    if np.isnan(signal.masses).any():
        raise ValueError("a mass fit needs the generated `masses` of the signal")
    background = samples.background if samples.backgrounds else None
    study = mass_resolution(
        signal.values(columns),
        signal.masses,
        None if background is None else background.values(columns),
        signal_weights=signal.weights,
        background_weights=None if background is None else background.weights,
        bins=bins,
        **fit,
    )
    binning = study.binning
    assert binning is not None
    return VariableStudy(
        study,
        samples.label(columns),
        binning.axis.edges if len(columns) == 1 else None,
        None if data is None else binning.fill(column_values(data, columns)).values(),
        samples.background_yields(binning, columns),
        Plane.of(binning, [samples.label([it]) for it in columns]),
    ).with_variations(changes_of_events(samples, binning, columns, fit["seed"]))


def _study_yields(channels: Channels, fit: dict[str, Any]) -> VariableStudy:
    models = channels.signal_series("a mass fit")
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
        **fit,
    )
    edges = first.channels[0].edges if len(first.channels) == 1 else None
    changes = changes_of_regions(study, [channels.regions_at(mass) for mass in sorted(models)])
    parts = next(iter(channels.backgrounds.values())) if len(channels.backgrounds) == 1 else {}
    plane = first.channels[0].plane if len(first.channels) == 1 else None
    nominal = VariableStudy(study, channels.label, edges, first.observed, parts, plane=plane)
    return nominal.with_variations(changes)
