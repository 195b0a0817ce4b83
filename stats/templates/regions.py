"""A binned model whose processes stay apart, each with its own variations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dcsr.tables.wording import Argument, ParameterError
from stats.display import Row, Tabulated
from stats.templates.histograms import Yields, require_same_binning
from stats.templates.model import Channel, Normalisation, TemplateModel
from stats.templates.variations import Template, without_negative_bins

SIGNAL = "signal"


@dataclass(frozen=True)
class Region:
    """A signal or control region. Build it with `Region.of`."""

    channel: Channel
    """Its name, its data, and the nominal yields with the backgrounds summed."""
    signal: Template
    backgrounds: Mapping[str, Template]
    control: bool = False

    @classmethod
    def of(
        cls,
        signal: Template | Yields | None,
        backgrounds: Mapping[str, Template | Yields],
        observed: Yields | None = None,
        *,
        name: str = "channel",
        experiment: str = "",
        control: bool = False,
        edges: ArrayLike | None = None,
    ) -> "Region":
        """
        Parameters
        ----------
        signal
            Its template, or plain yields. None stands for a region without signal.
        backgrounds
            The same for each background, by its name. One may be negative where their sum is not.
        observed
            The counts in the data.
        name, experiment
            The names of the region and of its experiment.
        control
            It is a control region, so it joins the fit of every part of the model, and gets no
            limit of its own.
        edges
            The bin edges, for figures. By default they are those of the histograms.
        """
        if SIGNAL in backgrounds:
            raise ValueError(f"a background cannot be called {SIGNAL!r}; rename it")
        given = ({} if signal is None else {SIGNAL: signal}) | dict(backgrounds)
        if not given:
            raise ValueError(f"the region {name!r} has no process")
        every = {k: it if isinstance(it, Template) else Template.of(it) for k, it in given.items()}
        require_same_binning({key: it.yields for key, it in every.items()})
        axes = [it.edges for it in every.values() if it.edges is not None]
        if not all(np.allclose(it, axes[0], rtol=1e-9, atol=0) for it in axes):
            raise ValueError(f"mismatched binning: the processes of {name!r} differ in their edges")
        zeros = 0 * next(iter(every.values())).errors
        own = every.pop(SIGNAL, Template(zeros, zeros))
        if (own.yields < -4 * own.errors).any():
            raise ValueError(f"the signal is negative in {name!r}, beyond its simulation error")
        if (own.yields < 0).any():
            own = own.mapped(without_negative_bins)
        channel = Channel.of(
            own.yields,
            sum((it.yields for it in every.values()), zeros),
            None if observed is None else Template.of(observed).yields,
            name=name,
            experiment=experiment,
            signal_errors=own.errors,
            background_errors=np.sqrt(sum((it.errors**2 for it in every.values()), zeros)),
            edges=next(iter(axes), None) if edges is None else edges,
        )
        return cls(channel, own, every, control)

    @classmethod
    def of_channel(cls, channel: Channel) -> "Region":
        """A channel as a region with one background and no variations."""
        background = {"background": Template(channel.background, channel.background_errors)}
        return cls(channel, Template(channel.signal, channel.signal_errors), background)

    @property
    def processes(self) -> dict[str, Template]:
        if SIGNAL in self.backgrounds:
            raise ValueError(f"a background cannot be called {SIGNAL!r}; rename it")
        return {SIGNAL: self.signal, **self.backgrounds}


@dataclass(frozen=True)
class ProfileModel(Tabulated):
    """The regions of a profile-likelihood fit at one test mass.

    Variations that have the same name are one nuisance parameter, in all processes and regions.

    Parameters
    ----------
    regions
        The signal and control regions.
    normalisations
        Further uncertainties, on the signal or on all the backgrounds.
    free
        The backgrounds whose normalisations the fit takes from the data alone, and any variations
        that have no constraint, such as the constants of a smooth background.
    smooth
        Smooth a variation whose change of shape cannot be told from the simulation's noise.
    """

    regions: Sequence[Region]
    normalisations: Sequence[Normalisation] = ()
    free: Sequence[str] = ()
    smooth: bool = True

    def __post_init__(self) -> None:
        if isinstance(self.free, str):
            object.__setattr__(self, "free", [self.free])
        channels = self.nominal.channels
        known = dict.fromkeys(name for region in self.regions for name in region.backgrounds)
        for name in (name for name in self.free_backgrounds if name not in known):
            raise ParameterError(
                Argument("free"), f": there is no background {name!r} among {', '.join(known)}"
            )
        for channel in channels:
            channel.require_finite_evidence()

    @property
    def free_variations(self) -> list[str]:
        """The names in `free` that are those of a background's variation, and of no background."""
        templates = [it for region in self.regions for it in region.backgrounds.items()]
        varied = {name for _, it in templates for name in it.variations} - dict(templates).keys()
        return [name for name in self.free if name in varied]

    @property
    def free_backgrounds(self) -> list[str]:
        return [name for name in self.free if name not in self.free_variations]

    @property
    def nominal(self) -> TemplateModel:
        """The model without its variations and free normalisations."""
        return TemplateModel([region.channel for region in self.regions], self.normalisations)

    @property
    def needs_profiling(self) -> bool:
        """Whether it holds anything that `nominal` cannot express."""
        templates = (
            it for each in self.regions for it in (each.signal, *each.backgrounds.values())
        )
        return (
            bool(self.free)
            or any(it.control for it in self.regions)
            or any(
                not np.allclose(side.yields, template.yields, rtol=1e-9, atol=0)
                for template in templates
                for varied in template.variations.values()
                for side in varied.members
            )
        )

    def only(self, *names: str) -> "ProfileModel":
        """The part of the model in these experiments or channels, with every control region."""
        part = self.nominal.only(
            *names, *(it.channel.full_name for it in self.regions if it.control)
        )
        kept = {channel.full_name for channel in part.channels}
        regions = [region for region in self.regions if region.channel.full_name in kept]
        templates = [it for region in regions for it in region.backgrounds.items()]
        free = [
            k for k in self.free if any(k == name or k in it.variations for name, it in templates)
        ]
        return replace(self, regions=regions, normalisations=part.normalisations, free=free)

    def _rows(self) -> list[Row]:
        return self.nominal._rows()
