"""What to simulate, as the flags of `dcsr generate` and the keys of a study's generated sample."""

from typing import Annotated, Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from experiments.samples.masses import Masses, mass_list
from experiments.settings import Energy, Many, Option, Settings
from experiments.simulation import Simulation
from experiments.simulation.detector import changed, named_detector


def _masses(words: list[str]) -> list[float]:
    return [mass for word in words for mass in mass_list(word)]


class SimulationSettings(Settings):
    events: PositiveInt | None = None
    """Events for each mass, before cuts. By default 10,000, a card's number or all of an LHE
    file."""
    masses: Annotated[Masses, Option("--mass", several=True, type=list[str], read=_masses)] = []  # noqa: RUF012
    """Higgs masses in GeV, or W masses for wlv: 125, or 120,160, or 120:200:2.5 with both ends."""
    decay: str | None = None
    """The Higgs decay: ww, bb or aa."""
    beams: str | None = None
    """pp (the default) or ppbar."""
    energy: Energy | None = None
    """The collision energy in GeV; by default 14000."""
    seed: NonNegativeInt = 0
    """Fixes the events, for any number of jobs."""
    detector: str = "none"
    """none, lhc, vh or vh-tevatron."""
    detector_set: Annotated[dict[str, float | str], Option(example="jet_radius=0.7")] = {}  # noqa: RUF012
    """Change one of the detector's numbers: jet_radius=0.7."""
    jets: bool | None = None
    """Cluster jets. On by default, except for hww and wlv with no detector."""
    hadronise: bool | None = None
    """On by default if there are jets. Taus decay either way."""
    underlying_event: bool | None = None
    """Off by default, since it takes several times as long as the rest."""
    particles: bool = False
    """Keep every stable particle, to compute jet shapes or other jets later."""
    observables: Annotated[Many[str], Option("--observable", several=True)] = []  # noqa: RUF012
    """A catalogue name or group to compute from the particles without keeping them: vbf_shapes."""
    preselection: Annotated[Many[str], Option("--cut", signed=True)] = []  # noqa: RUF012
    """A condition that events must meet: 'n_b >= 2'."""
    k_factor: PositiveFloat | None = None
    """Multiplies Pythia's cross section, in place of the process's own normalisation."""
    pythia: Many[str] = []  # noqa: RUF012
    """One further Pythia command: 'PartonLevel:FSR = off'."""

    def simulation_of(self, **source: Any) -> Simulation:
        """`source` gives the process, and the paths of any card and LHE file."""
        values = {key: value for key, value in self if key in Simulation.__dataclass_fields__}
        detector = changed(named_detector(self.detector), self.detector_set)
        values |= {"detector": detector, "cuts": self.preselection}
        return Simulation(**values | source)
