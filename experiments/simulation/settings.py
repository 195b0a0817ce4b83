"""What to simulate."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.wording import Argument, ParameterError
from experiments.simulation.detector import DETECTORS, Detector, named_detector
from experiments.simulation.processes import (
    DECAYS,
    FIXED_DECAY,
    FROM_FILE,
    PROCESSES,
    Decay,
    Process,
)
from experiments.simulation.scans import Scan, as_scans

BEAMS = {"pp": 2212, "ppbar": -2212}
DEFAULT_EVENTS = 10_000
MOST_EVENTS = 100_000_000
DEFAULT_PT_RANGE = (550.0, 650.0)
# Below half the W mass, Pythia has no H → WW.
LEAST_MASS, LEAST_MASS_FOR_WW = 15, 45


@dataclass(frozen=True)
class Simulation:
    """The settings that fix a sample. Masses and energies are in GeV.

    Attributes
    ----------
    process
        A name from `PROCESSES`, or "card" or "lhe" with the file in the field of that name.
    events
        Events to simulate for each mass or point, before `cuts`. By default 10,000, a card's
        `Main:numberOfEvents`, or all of an LHE file.
    masses
        Pole masses of the Higgs boson, or of the W in "wlv".
    decay
        The Higgs decay: "ww", "bb", "aa" or "tautau".
    beams, energy
        "pp" or "ppbar", and √s. By default pp at 14 TeV, or what a card or an LHE file says.
    detector
        A `Detector`, or the name of one in `DETECTORS`.
    jets
        Whether to cluster jets. By default yes, except for "hww" and "wlv" with no detector.
    hadronise, underlying_event
        By default events are hadronised if they have jets, and have no underlying event.
        A card keeps its own settings. Taus decay with or without hadronisation.
    particles
        Keep every stable particle, and the B hadrons.
    observables
        Catalogue names to compute while the particles are at hand.
    cuts
        Conditions that an event must pass.
    k_factor
        Multiplies Pythia's cross section, in place of the process's own normalisation.
    card, pythia
        A file of Pythia commands, and single commands, applied in this order after the process's.
    scan
        Pythia settings with the values that each takes in turn, as in `{"6:m0": [170, 175]}`, or
        a list of `Scan`s. Every combination is simulated, and each setting becomes a column.
    taus
        Whether hadronic taus are objects of their own, and not jets. By default only in the
        built-in processes that have taus.
    pt_range, radius
        The least and greatest p_T of boosted jets, by default 550 and 650 GeV, and their radius.
    """

    process: str
    events: int | None = None
    masses: Sequence[float] = ()
    decay: str | None = None
    beams: str | None = None
    energy: float | None = None
    seed: int = 0
    detector: Detector = DETECTORS["none"]
    jets: bool | None = None
    hadronise: bool | None = None
    underlying_event: bool | None = None
    particles: bool = False
    observables: Sequence[str] = ()
    cuts: Sequence[str] = ()
    k_factor: float | None = None
    card: Path | None = None
    lhe: Path | None = None
    pythia: Sequence[str] = ()
    scan: Mapping[str, Sequence[float]] | Sequence[Scan] = ()
    taus: bool | None = None
    pt_range: Sequence[float] = ()
    radius: float | None = None

    def __post_init__(self) -> None:
        values: dict[str, object] = {"scan": self.scans}
        for name in ("masses", "pt_range"):
            values[name] = tuple(map(float, np.ravel(getattr(self, name))))
        if isinstance(self.detector, str):
            values["detector"] = named_detector(self.detector)
        if self.events is not None:
            if self.events % 1:
                raise ValueError(f"events must be a whole number, not {self.events}")
            values["events"] = int(self.events)
        for name in ("observables", "cuts", "pythia"):
            given = getattr(self, name)
            values[name] = (given,) if isinstance(given, str) else tuple(given)
        for name in ("process", "decay", "beams"):
            values[name] = (given := getattr(self, name)) and given.lower()
        values |= {
            name: Path(path).expanduser()
            for name in ("card", "lhe")
            if (path := getattr(self, name))
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)
        self._check_process()
        self._check_values()
        self._check_boosted_jets()

    def with_defaults(self) -> "Simulation":
        """The same sample, with the defaults that depend on other settings spelled out."""
        process = self.definition
        jets = process.jets or self.particles or self.detector != DETECTORS["none"]
        defaults: dict[str, Any] = {"decay": process.decay, "jets": jets}
        if self.process != "card":
            defaults["hadronise"] = jets if self.jets is None else self.jets
            defaults["underlying_event"] = False
        if self.process in PROCESSES:
            scans_energy = any(it.setting.lower() == "beams:ecm" for it in self.scans)
            defaults |= {"beams": "pp", "energy": None if scans_energy else 14000.0}
        if process.taus or (self.decay or process.decay) == "tautau":
            defaults["taus"] = True
        defaults["radius"] = process.radius
        values = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if process.resonance and not self.masses:
            values["masses"] = (process.resonance.mass,)
        if process.radius and not self.pt_range:
            values["pt_range"] = DEFAULT_PT_RANGE
        return replace(self, **values)

    @property
    def scans(self) -> tuple[Scan, ...]:
        return as_scans(self.scan)

    @property
    def jet_detector(self) -> Detector:
        """The detector, with the radius of boosted jets if the rows are such jets."""
        return replace(self.detector, jet_radius=self.radius) if self.radius else self.detector

    @property
    def definition(self) -> Process:
        return PROCESSES.get(self.process, FROM_FILE)

    @property
    def higgs_decay(self) -> Decay:
        return DECAYS[self.decay] if self.decay else Decay(())

    def _check_process(self) -> None:
        if self.process not in (*PROCESSES, "card", "lhe"):
            raise ValueError(
                f"no process {self.process!r}; choose from {', '.join(PROCESSES)}, "
                "or give a Pythia card or an LHE file"
            )
        if self.process == "card" and self.card is None:
            raise ValueError("the process 'card' needs a card file")
        if (self.process == "lhe") != (self.lhe is not None):
            raise ValueError("an LHE file goes with the process 'lhe', and only with it")
        if self.lhe and (self.beams or self.energy is not None):
            raise ValueError("an LHE file fixes the beams and their energy; leave those out")
        if self.masses and self.definition.resonance is None:
            raise ParameterError(
                f"{self.process} has no mass to vary; leave the masses out, or name the particle, "
                "as for the top quark in ",
                Argument("scan", {"6:m0": "170:175:1"}),
            )
        if self.decay is not None:
            if self.definition.decay is None:
                raise ValueError(f"{self.process} has no Higgs decay to choose")
            choices = (self.definition.decay,) if self.process in FIXED_DECAY else tuple(DECAYS)
            if self.decay not in choices:
                raise ValueError(
                    f"{self.process} has no decay {self.decay!r}; choose from {', '.join(choices)}"
                )

    def _check_boosted_jets(self) -> None:
        if self.definition.radius is None:
            if self.pt_range or self.radius is not None:
                raise ParameterError(
                    Argument("pt_range"),
                    " and ",
                    Argument("radius"),
                    " belong to boosted jets, such as jet-top; for the jets of whole events, set "
                    "the detector's jet_pt and jet_radius",
                )
            return
        if self.detector != DETECTORS["none"] or self.taus or self.jets is False:
            raise ValueError(
                f"{self.process} lists the generated particles of jets, so it takes no detector "
                "or taus, and cannot do without jets"
            )
        bounds = self.pt_range or DEFAULT_PT_RANGE
        if len(bounds) != 2 or not 10 <= bounds[0] < bounds[1] < math.inf:
            raise ParameterError(
                Argument("pt_range"), " needs the least and the greatest p_T, from 10 GeV upwards"
            )
        if self.radius is not None and not 0.01 <= self.radius <= 2:
            raise ValueError(f"the radius must lie in 0.01…2, not {self.radius:g}")

    def _check_values(self) -> None:
        if self.beams not in (None, *BEAMS):
            raise ValueError(f"no beams {self.beams!r}; choose from {', '.join(BEAMS)}")
        if self.energy is not None and not 100 <= self.energy < math.inf:
            raise ValueError(
                f"the energy is in GeV and must be at least 100, not {self.energy:g}; "
                "14 TeV is 14000"
            )
        to_ww = (self.decay or self.definition.decay) == "ww"
        least = LEAST_MASS_FOR_WW if to_ww else LEAST_MASS
        for mass, count in Counter(self.masses).items():
            if not least <= mass < (self.energy or math.inf):
                raise ValueError(
                    f"a mass must lie between {least} GeV and the energy, not {mass:g}"
                )
            if count > 1:
                raise ValueError(f"the mass {mass:g} is given twice")
        if self.events is not None and self.events < len(self.definition.channels):
            raise ValueError(
                f"events must be at least {len(self.definition.channels)}, not {self.events}"
            )
        if self.seed < 0:
            raise ValueError(f"the seed must not be negative, and is {self.seed}")
        if self.k_factor is not None and not 0 < self.k_factor < math.inf:
            raise ValueError(f"the K-factor must be positive, not {self.k_factor:g}")
