"""The groups of options of `dcsr resolution` and `dcsr limit`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from experiments.samples.naming import positive
from experiments.samples.reading import Several
from experiments.store.learned import folder_of
from stats.templates.histograms import Bins
from stats.templates.model import Normalisation


@Parameter(name="*", group="Samples")
@dataclass
class Samples:
    """Event files, or one file of binned yields.

    Parameters
    ----------
    signal
        Signal files or globs, from simulation. FILE:TREE or 'FILE:label == 1' takes a part.
    background
        Background files or globs, each its own sample. NAME=FILE names one, or adds to it.
    data
        Files of observed events, each of which counts once.
    yields
        A table of binned yields, in place of event files.
    variable
        Columns, expressions or catalogue names to make templates of.
    add
        Run folders whose formulas or BDT scores are variables too, named as the folders.
    trust
        A class in a selection's file that skops does not know to be safe, by its full name.
    target
        The signal's generated mass. By default m_h, if there is such a column.
    signal_masses
        The generated mass of each --signal file, if no column holds it.
    scale
        A factor on one sample's weights: ttbar=1.5.
    cross_section
        A sample's cross section before any skim or cut, to which its weights are scaled:
        'ttbar=831 pb'. LHE and HepMC files state their own.
    luminosity
        In fb⁻¹. It turns cross sections into expected events.
    signal_events
        Scale the signal to this many events at each mass instead.
    background_events
        Scale the background to this many events instead.
    bins
        Bins for each variable, before those with too little background are merged.
    edges
        Bin edges, in place of automatic ones.
    """

    signal: Annotated[list[str], Several] = field(default_factory=list)
    background: Annotated[list[str], Several] = field(default_factory=list)
    data: Annotated[list[str], Several] = field(default_factory=list)
    yields: Path | None = None
    variable: Annotated[list[str], Several] = field(default_factory=list)
    add: Annotated[list[Path], Several] = field(default_factory=list)
    trust: Annotated[list[str], Several] = field(default_factory=list)
    target: str | None = None
    signal_masses: Annotated[list[float], Several] = field(default_factory=list)
    scale: list[str] = field(default_factory=list)
    cross_section: list[str] = field(default_factory=list)
    luminosity: float | None = None
    signal_events: float | None = None
    background_events: float | None = None
    bins: int | None = None
    edges: Annotated[list[float], Several] = field(default_factory=list)

    def check(self) -> None:
        if self.yields is not None:
            for name, value in vars(self).items():
                if name != "yields" and value != getattr(Samples(), name):
                    raise ValueError(f"--{name.replace('_', '-')} is for event files, not --yields")
        elif not self.signal:
            raise ValueError("give event files with --signal, or binned yields with --yields")
        if self.bins is not None and self.edges:
            raise ValueError("give --bins or --edges, not both")
        if self.signal_masses and (self.target or len(self.signal_masses) != len(self.signal)):
            raise ValueError("--signal-masses takes one mass for each --signal, and no --target")
        if self.background_events is not None and not self.background:
            raise ValueError("--background-events needs --background")
        for name in ("luminosity", "signal_events", "background_events"):
            if (value := getattr(self, name)) is not None:
                positive(f"--{name.replace('_', '-')}", value)

    @property
    def binning(self) -> Bins | None:
        return self.edges or self.bins

    @property
    def runs(self) -> dict[str, Path]:
        """The runs of --add by the names that their variables get."""
        runs = {}
        for path in self.add:
            has_name = path.is_file() and path.stem != "formula"
            name = path.stem if has_name else folder_of(path).resolve().name
            runs[str(path) if name in runs else name] = path
        return runs


@Parameter(name="*", group="Uncertainties")
@dataclass
class Uncertainties:
    """Relative uncertainties on normalisations.

    Parameters
    ----------
    signal_uncertainty
        On all the signal: 0.1 for 10%.
    background_uncertainty
        On all the background.
    normalisation
        On signal and background together, such as the luminosity's.
    channel_uncertainty
        On the background of one channel or experiment alone: ALEPH=0.05.
    """

    signal_uncertainty: float = 0.0
    background_uncertainty: float = 0.0
    normalisation: float = 0.0
    channel_uncertainty: Annotated[list[str], Several] = field(default_factory=list)

    def normalisations(self) -> list[Normalisation]:
        result = [
            Normalisation(self.signal_uncertainty, "signal"),
            Normalisation(self.background_uncertainty, "background"),
            Normalisation(self.normalisation),
        ]
        for entry in self.channel_uncertainty:
            name, _, size = entry.rpartition("=")
            try:
                fraction = float(size)
            except ValueError:
                raise ValueError(
                    f"write --channel-uncertainty as NAME=0.1, not {entry!r}"
                ) from None
            result.append(Normalisation(fraction, "background", (name.strip(),)))
        return result
