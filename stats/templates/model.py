"""A binned model: channels of signal and background yields, and what is uncertain about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import hist
import numpy as np
from numpy.typing import ArrayLike

from stats.base.estimates import Floats, Indices
from stats.display import Row, Tabulated, with_error
from stats.templates.histograms import (
    Binning,
    Yields,
    bin_contents,
    bin_name,
    require_background,
    require_same_binning,
    simulation_errors,
)


@dataclass(frozen=True)
class Plane:
    """The cells of two variables, and the number of the bin that each cell is a part of."""

    titles: tuple[str, ...]
    edges: tuple[Floats, ...]
    bin_of_cell: Indices

    @classmethod
    def of(cls, binning: Binning, titles: Sequence[str]) -> "Plane | None":
        """None unless the binning has two variables, and more than one bin."""
        is_plane = len(binning.edges) == 2 and binning.size > 1
        return cls(tuple(titles), binning.edges, binning.bin_of_cell) if is_plane else None


@dataclass(frozen=True)
class Channel(Tabulated):
    """One search channel's bins. Build it with `Channel.of`."""

    name: str
    experiment: str
    signal: Floats
    background: Floats
    observed: Floats | None
    signal_errors: Floats
    background_errors: Floats
    """Simulation errors, independent from bin to bin."""
    labels: tuple[str, ...]
    edges: Floats | None
    plane: Plane | None = None
    """Where the bins lie, if the channel has two variables."""

    @classmethod
    def of(
        cls,
        signal: Yields,
        background: Yields,
        observed: Yields | None = None,
        *,
        name: str = "channel",
        experiment: str = "",
        signal_errors: ArrayLike | None = None,
        background_errors: ArrayLike | None = None,
        labels: Sequence[str] = (),
        edges: ArrayLike | None = None,
    ) -> "Channel":
        """From arrays or histograms of any dimension.

        A weighted histogram brings its simulation errors and its edges with it.
        """
        given = {
            "the signal": signal,
            "the background": background,
            "the data": observed,
            "the signal error": signal_errors,
            "the background error": background_errors,
        }
        present = {what: yields for what, yields in given.items() if yields is not None}
        try:
            require_same_binning(present)
            flat = {what: bin_contents(what, yields, labels) for what, yields in present.items()}
        except ValueError as error:
            raise ValueError(f"{_full_name(experiment, name)}: {error}") from None
        if edges is None and isinstance(background, hist.Hist) and background.ndim == 1:
            edges = background.axes[0].edges
        return cls(
            name,
            experiment,
            flat["the signal"],
            flat["the background"],
            flat.get("the data"),
            flat.get("the signal error", simulation_errors(signal)),
            flat.get("the background error", simulation_errors(background)),
            tuple(labels) or tuple(map(str, range(len(flat["the signal"])))),
            None if edges is None else np.asarray(edges, dtype=float),
        )

    @property
    def full_name(self) -> str:
        return _full_name(self.experiment, self.name)

    @property
    def names(self) -> set[str]:
        """Each name that picks this channel."""
        return {self.name, self.experiment, self.full_name} - {""}

    def require_finite_evidence(self) -> None:
        """Refuse bins that would make a likelihood ratio to the background infinite."""
        labels = [f"{label} of {self.full_name}" for label in self.labels]
        require_background(self.signal, self.background, labels)
        if self.observed is not None:
            for position in np.flatnonzero((self.observed > 0) & (self.background == 0)):
                raise ValueError(f"{bin_name(position, labels)} has data but no background")

    def _rows(self) -> list[Row]:
        return [
            {
                "Channel": self.full_name,
                "Bin": label,
                "Signal": with_error(self.signal[at], self.signal_errors[at]),
                "Background": with_error(self.background[at], self.background_errors[at]),
                "Observed": None if self.observed is None else f"{self.observed[at]:.10g}",
            }
            for at, label in enumerate(self.labels)
        ]


def _full_name(experiment: str, channel: str) -> str:
    return f"{experiment} {channel}".strip()


@dataclass(frozen=True)
class Normalisation:
    """A log-normal uncertainty: the yields it covers are multiplied by (1 + size)^z, z ~ N(0, 1).

    It is common to the `channels` named (by channel, experiment or both), by default to all.
    """

    size: float
    on: Literal["signal", "background", "both"] = "both"
    channels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 <= self.size <= 1:
            raise ValueError(
                f"a normalisation uncertainty is a fraction from 0 to 1 (0.1 is 10%), "
                f"not {self.size:g}"
            )
        if self.on not in ("signal", "background", "both"):
            raise ValueError(f"an uncertainty is on signal, background or both, not {self.on!r}")

    def covers(self, channel: Channel, sample: str) -> bool:
        in_channel = not self.channels or not channel.names.isdisjoint(self.channels)
        return self.size > 0 and in_channel and self.on in (sample, "both")


@dataclass(frozen=True)
class TemplateModel(Tabulated):
    """Any number of channels and experiments at one test mass."""

    channels: Sequence[Channel]
    normalisations: Sequence[Normalisation] = ()

    def __post_init__(self) -> None:
        names = [channel.full_name for channel in self.channels]
        if not names or len(set(names)) < len(names):
            raise ValueError("a model needs at least one channel, and a different name for each")
        if len({channel.observed is None for channel in self.channels}) > 1:
            raise ValueError("give observed data for every channel or for none")
        for uncertainty in self.normalisations:
            for name in uncertainty.channels:
                self._named(name)

    def _named(self, name: str) -> list[Channel]:
        chosen = [channel for channel in self.channels if name in channel.names]
        if not chosen:
            listed = ", ".join(channel.full_name for channel in self.channels)
            raise ValueError(f"no channel or experiment {name!r} among {listed}")
        if len({channel.experiment == name for channel in chosen}) > 1:
            raise ValueError(f"{name!r} names both an experiment and a channel; rename one")
        return chosen

    def _rows(self) -> list[Row]:
        return [row for channel in self.channels for row in channel._rows()]

    def _joined(self, contents: Callable[[Channel], ArrayLike]) -> Floats:
        return np.concatenate([contents(channel) for channel in self.channels], dtype=float)

    @property
    def signal(self) -> Floats:
        return self._joined(lambda channel: channel.signal)

    @property
    def background(self) -> Floats:
        return self._joined(lambda channel: channel.background)

    @property
    def signal_errors(self) -> Floats:
        return self._joined(lambda channel: channel.signal_errors)

    @property
    def background_errors(self) -> Floats:
        return self._joined(lambda channel: channel.background_errors)

    @property
    def observed(self) -> Floats | None:
        counts = [channel.observed for channel in self.channels if channel.observed is not None]
        return np.concatenate(counts) if counts else None

    @property
    def event_weights(self) -> Floats:
        """ln(1 + s/b), the weight of a candidate in each bin (Gross and Klier, section 2)."""
        for channel in self.channels:
            channel.require_finite_evidence()
        background = self.background
        return np.log1p(self.signal / np.where(background > 0, background, 1))

    def minus_2_ln_q(self, counts: ArrayLike) -> Floats:
        """LEP's test statistic for each row of counts, with the yields taken as exact."""
        return 2 * self.signal.sum() - 2 * np.asarray(counts) @ self.event_weights

    def log_slopes(self, sample: str) -> Floats:
        """∂ ln(yield)/∂z of the signal or the background: a row for each normalisation."""
        sizes = [len(channel.signal) for channel in self.channels]
        rows = [
            np.repeat([each.covers(c, sample) for c in self.channels], sizes) * np.log1p(each.size)
            for each in self.normalisations
            if each.size > 0
        ]
        return np.reshape(rows, (len(rows), sum(sizes)))

    def scaled(self, strength: float) -> "TemplateModel":
        """The model with its signal multiplied by `strength`."""
        channels = [
            replace(
                each, signal=strength * each.signal, signal_errors=strength * each.signal_errors
            )
            for each in self.channels
        ]
        return replace(self, channels=channels)

    def only(self, *names: str) -> "TemplateModel":
        """The part of the model in these experiments or channels."""
        named = {channel.full_name for name in names for channel in self._named(name)}
        chosen = [channel for channel in self.channels if channel.full_name in named]
        normalisations = [
            replace(each, channels=covered)
            for each in self.normalisations
            for sample in ["signal" if each.on == "both" else each.on]
            if (covered := tuple(c.full_name for c in chosen if each.covers(c, sample)))
        ]
        return TemplateModel(chosen, normalisations)


def require_same_bins(models: Mapping[float, TemplateModel]) -> None:
    layouts = {
        mass: [(channel.full_name, channel.labels) for channel in model.channels]
        for mass, model in models.items()
    }
    first = min(layouts)
    for mass, layout in layouts.items():
        if layout != layouts[first]:
            raise ValueError(f"mismatched binning: masses {first:g} and {mass:g} differ in bins")
