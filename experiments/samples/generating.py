"""What to simulate, as the flags of `dcsr generate` and the keys of a study's generated sample."""

import re
from typing import Annotated, Any

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from dcsr.tables.units import ENERGY, factor
from experiments.samples.masses import MOST_MASSES, Masses, mass_list
from experiments.settings import Energy, Many, Option, Settings
from experiments.simulation import Simulation
from experiments.simulation.detector import changed, named_detector
from experiments.simulation.scans import Scan, known_unit


def _masses(words: list[str]) -> list[float]:
    return [mass for word in words for mass in mass_list(word)]


def _scan(setting: str, given: str | float | list[float]) -> Scan:
    """A text lists numbers and ranges, which a unit may follow.

    >>> _scan("32:m0", "1:2:0.5 TeV")
    Scan(setting='32:m0', values=(1000.0, 1500.0, 2000.0), unit='GeV')
    """
    if not isinstance(given, str):
        return Scan(setting, given if isinstance(given, list) else [given])
    text = re.sub(r"(?i)\boff\b", "0", re.sub(r"(?i)\bon\b", "1", given))
    numbers, unit = re.split(r"(?=[a-z]{2})|(?=\bm\b)|$", text, maxsplit=1, flags=re.IGNORECASE)
    try:
        values = mass_list(numbers)
    except ValueError:
        raise ValueError(
            f"cannot read the values {given[:60]!r} of {setting}; write 170,175 or "
            f"first:last:step, with any unit at the end, for up to {MOST_MASSES:,} values"
        ) from None
    if not unit:
        return Scan(setting, values)
    # Pythia takes every energy in GeV.
    wanted = known_unit(setting) or ENERGY.sub("GeV", unit)
    return Scan(setting, [float(f"{it * factor(unit, wanted):.15g}") for it in values], wanted)


class SimulationSettings(Settings):
    events: PositiveInt | None = None
    """Events for each mass or point, before cuts. By default 10,000, a card's number or all of an
    LHE file."""
    masses: Annotated[Masses, Option("--mass", several=True, type=list[str], read=_masses)] = []  # noqa: RUF012
    """Higgs masses in GeV, or W masses for wlv: 125, or 120,160, or 120:200:2.5 with both ends."""
    scan: Annotated[dict[str, list[float] | float | str], Option(example="6:m0=170:175:1")] = {}  # noqa: RUF012
    """A Pythia setting and its values, which become a column: 6:m0=170:175:1 gives gen_6_m0."""
    decay: str | None = None
    """The Higgs decay: ww, bb, aa or tautau."""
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
    taus: bool | None = None
    """Make hadronic taus objects of their own, not jets. On for built-in processes with taus."""
    pt_range: Annotated[list[Energy], Option(several=True, type=list[str])] = []  # noqa: RUF012
    """The least and greatest pT of boosted jets, in GeV; by default 550 650."""
    radius: PositiveFloat | None = None
    """The radius of boosted jets; by default 0.4 for jet-quark and jet-gluon, and else 0.8."""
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
        values["scan"] = [_scan(setting, given) for setting, given in self.scan.items()]
        return Simulation(**values | source)
