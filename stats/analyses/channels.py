"""The channels of a search at each of its test masses, and what is known of their events."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from stats.base.estimates import Floats
from stats.mass.interpolation import require_close_masses
from stats.templates.histograms import Bins
from stats.templates.model import Channel, Normalisation, TemplateModel, require_same_bins
from stats.templates.morphing import morph_signal
from stats.templates.processes import EventSamples, column_values
from stats.templates.regions import SIGNAL, ProfileModel, Region
from stats.templates.variations import Template, interpolated_variations
from stats.yields.interpretations import Search

Mass = float | None
"""A test mass, which is None for a signal that has no mass."""


@dataclass(frozen=True)
class ChannelEvents:
    """One channel's events, with the columns and bins that its yield fit takes."""

    samples: EventSamples
    columns: Sequence[str]
    merged: bool
    bins: Bins | None

    def search(self, mass: Mass) -> Search:
        """The search for the signal simulated at `mass`, or for all of it if that is None."""
        signal, background = self.samples.signal, self.samples.background
        signal = signal if mass is None else signal[signal.masses == mass]
        return Search.of(
            signal.values(self.columns),
            background.values(self.columns),
            signal.weights,
            background.weights,
            merged=self.merged,
            bins=self.bins,
        )

    @property
    def observed(self) -> Floats | None:
        data = self.samples.data
        return None if data is None else column_values(data, self.columns)


@dataclass(frozen=True)
class Channels:
    """A search's channels at each test mass. The other fields are known only from events."""

    by_mass: dict[Mass, list[Channel]]
    label: str = ""
    """The title of the templates' axis."""
    notes: list[str] = field(default_factory=list)
    """What was changed in the templates to make them usable."""
    backgrounds: dict[str, dict[str, Floats]] = field(default_factory=dict)
    """For each channel, the yields of each background process."""
    events: dict[str, ChannelEvents] = field(default_factory=dict, repr=False)
    candidates: pd.DataFrame | None = field(default=None, repr=False)
    """Each observed event's values and its bin, counted through all channels."""
    regions: dict[Mass, list[Region]] = field(default_factory=dict, repr=False)
    """The same channels with their processes apart and their variations, where those are known."""

    @classmethod
    def of(cls, regions: Mapping[Mass, Sequence[Region]] | Sequence[Region]) -> "Channels":
        """From the `regions` at each test mass, or from one list for a signal without a mass."""
        by_mass = regions if isinstance(regions, Mapping) else {None: regions}
        backgrounds = {
            region.channel.full_name: {name: it.yields for name, it in region.backgrounds.items()}
            for region in next(iter(by_mass.values()))
        }
        return cls(
            {mass: [region.channel for region in each] for mass, each in by_mass.items()},
            backgrounds=backgrounds,
            regions={mass: list(each) for mass, each in by_mass.items()},
        )

    def regions_at(self, mass: Mass) -> list[Region]:
        return self.regions.get(mass) or [Region.of_channel(it) for it in self.by_mass[mass]]

    def profile_models(
        self,
        normalisations: Sequence[Normalisation] = (),
        free: Sequence[str] = (),
        smooth: bool = True,
    ) -> dict[Mass, ProfileModel]:
        """The `ProfileModel` at each test mass, with these arguments."""
        return {
            mass: ProfileModel(self.regions_at(mass), normalisations, free, smooth)
            for mass in self.by_mass
        }

    def with_rates(self, name: str, factors: Mapping[str, Sequence[float]]) -> "Channels":
        """With one more variation, whose `factors` on some processes are up, or up and down."""

        def varied(process: str, template: Template) -> Template:
            if name in template.variations:
                raise ValueError(f"there is already a variation {name!r}; rename one")
            added = {name: tuple(factors[process])} if process in factors else {}
            sides = Template.of(template.yields, variations=added).variations
            return replace(template, variations={**template.variations, **sides})

        def changed(region: Region) -> Region:
            every = {key: varied(key, it) for key, it in region.processes.items()}
            return replace(region, signal=every.pop(SIGNAL), backgrounds=every)

        regions = {mass: [changed(it) for it in self.regions_at(mass)] for mass in self.by_mass}
        return replace(self, regions=regions)

    def models(self, normalisations: Sequence[Normalisation] = ()) -> dict[Mass, TemplateModel]:
        """The model at each test mass, with these uncertainties."""
        return {mass: TemplateModel(each, normalisations) for mass, each in self.by_mass.items()}

    def signal_series(self, purpose: str) -> dict[float, TemplateModel]:
        """The model at each mass, for a `purpose` that allows only the signal to change with it."""
        models = {mass: model for mass, model in self.models().items() if mass is not None}
        if not models:
            raise ValueError(f"{purpose} needs a column 'mass' in the table of yields")
        require_same_bins(models)
        first = models[min(models)]
        for mass, model in models.items():
            for name in ("background", "background_errors", "observed"):
                if not np.array_equal(getattr(model, name), getattr(first, name)):
                    raise ValueError(
                        f"{name} changes at mass {mass:g}; for {purpose}, only signal may"
                    )
        return models

    def interpolated(self, test_masses: Sequence[float]) -> "Channels":
        """The same channels with their signal interpolated to other masses."""
        models = self.signal_series("interpolating the signal")
        channels = models[min(models)].channels
        signals = np.array([model.signal for model in models.values()])
        variances = np.array([model.signal_errors**2 for model in models.values()])
        morph = morph_signal(list(models), signals, variances)
        require_close_masses(np.array(list(models)), signals, variances, test_masses)
        starts = np.cumsum([len(channel.signal) for channel in channels])[:-1]
        by_mass: dict[Mass, list[Channel]] = {}
        for mass in sorted(set(test_masses)):
            by_mass[mass] = []
            parts = morph(mass) * signals.any(axis=0), signals, variances
            split = (np.split(each, starts, axis=-1) for each in parts)
            for channel, signal, *simulated in zip(channels, *split, strict=True):
                errors = interpolated_errors(signal, mass, list(models), *simulated)
                by_mass[mass].append(replace(channel, signal=signal, signal_errors=errors))
        regions: dict[Mass, list[Region]] = {mass: [] for mass in by_mass if self.regions}
        for place, region in enumerate(next(iter(self.regions.values()), ())):
            own = {mass: by_mass[mass][place] for mass in sorted(set(test_masses))}
            varied = interpolated_variations(
                {mass: self.regions[mass][place].signal for mass in models},
                {mass: Template(it.signal, it.signal_errors) for mass, it in own.items()},
            )
            for mass, channel in own.items():
                regions[mass].append(replace(region, channel=channel, signal=varied[mass]))
        return replace(self, by_mass=by_mass, regions=regions)


def interpolated_errors(
    signal: Floats, mass: float, masses: ArrayLike, yields: Floats, variances: Floats
) -> Floats:
    """The simulation errors that `signal` would have in a sample like its neighbours in mass.

    They err on the safe side, because the interpolation smooths some of the noise away.
    """
    event_weight = variances.sum(axis=1) / np.maximum(yields.sum(axis=1), np.finfo(float).tiny)
    return np.sqrt(signal * np.interp(mass, np.asarray(masses, float), event_weight))
