"""The keys of `[samples.NAME]`."""

import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from experiments.samples.reading import Reading, options_of
from experiments.settings import (
    CrossSection,
    Energy,
    Luminosity,
    Many,
    Settings,
    Shown,
    Some,
    unknown,
)
from experiments.simulation import PROCESSES, Simulation
from experiments.simulation.detector import changed, named_detector
from experiments.simulation.settings import mass_list
from observables.base.options import Options


def _mass_list(given: Any) -> Any:
    if isinstance(given, str) and {*":,"} & {*given}:
        # A comma between digits could be a list's or a decimal one.
        if re.search(r"\d,\d", given):
            raise ValueError(f"{given[:60]!r} may have a decimal comma; write 125.5 or [120, 160]")
        return mass_list(given)
    return given if isinstance(given, list) else [given]


def _assigned(table: dict[str, str]) -> list[str]:
    for name in (name for name in table if "=" in name):
        raise ValueError(f"the name {name!r} cannot hold an equals sign")
    return [f"{name}={value}" for name, value in table.items()]


def _portable(path: str) -> str:
    if re.search(r"[\b\t\n\f\r]", path):
        raise ValueError(f"{path!r} has a backslash escape; put a Windows path in single quotes")
    return PureWindowsPath(path).as_posix() if "\\" in path else path


File = Annotated[str, AfterValidator(_portable)]
# A number, a list, or "first:last:step".
Masses = Annotated[list[Energy], BeforeValidator(_mass_list)]


class SampleSettings(Settings):
    """What generated samples and files have in common."""

    text: Shown[str] = ""
    define: dict[str, str] = {}  # noqa: RUF012
    cuts: Many[str] = []  # noqa: RUF012
    more_cuts: Many[str] = []  # noqa: RUF012
    weight: str | None = None
    cross_section: CrossSection | None = None
    expected_events: PositiveFloat | None = None
    scale: PositiveFloat = 1
    luminosity: Luminosity | None = None

    @model_validator(mode="after")
    def _one_normalisation(self) -> Self:
        if self.cross_section and self.expected_events:
            raise ValueError("give cross_section or expected_events, not both")
        return self

    def reading(self) -> Reading:
        """What the columns mean, as the options of a command."""
        return Reading(define=_assigned(self.define))

    def options(self) -> Options:
        cuts = [*self.cuts, *self.more_cuts]
        return replace(options_of(self.reading()), cuts=cuts, weight=self.weight)


class FileSample(SampleSettings):
    files: Some[File]
    tree: str | None = None
    units: dict[str, str] = {}  # noqa: RUF012
    map: dict[str, str] = {}  # noqa: RUF012
    missing: Many[float | str] = []  # noqa: RUF012
    genuine: Many[float] = []  # noqa: RUF012
    observed: bool = False

    @model_validator(mode="after")
    def _data_count_once(self) -> Self:
        if self.observed and (self.cross_section or self.expected_events or self.scale != 1):
            raise ValueError("observed events count once, so they take no normalisation")
        return self

    def reading(self) -> Reading:
        return replace(
            super().reading(),
            tree=self.tree,
            unit=_assigned(self.units),
            map=_assigned(self.map),
            missing=[str(entry) for entry in self.missing],
            genuine=self.genuine,
        )

    def options(self) -> Options:
        options = super().options()
        return replace(options, weight="1") if self.observed else options


class GeneratedSample(SampleSettings):
    process: str
    events: PositiveInt | None = None
    masses: Masses = []  # noqa: RUF012
    decay: str | None = None
    beams: str | None = None
    energy: Energy | None = None
    seed: NonNegativeInt = 0
    detector: str = "none"
    detector_set: dict[str, float | str] = {}  # noqa: RUF012
    jets: bool | None = None
    hadronise: bool | None = None
    underlying_event: bool | None = None
    particles: bool = False
    observables: Many[str] = []  # noqa: RUF012
    preselection: Many[str] = []  # noqa: RUF012
    k_factor: PositiveFloat | None = None
    card: File | None = None
    lhe: File | None = None
    pythia: Many[str] = []  # noqa: RUF012

    @model_validator(mode="after")
    def _known_process(self) -> Self:
        if self.process.lower() not in (known := [*PROCESSES, "card", "lhe"]):
            raise ValueError(unknown("process", self.process, known))
        if len(self.masses) > 1 and (self.cross_section or self.expected_events):
            raise ValueError("each mass has its own cross section; use k_factor or scale")
        return self

    def simulation(self, folder: Path) -> Simulation:
        """`folder` is where the study file's own paths start."""
        values = {key: value for key, value in self if key in Simulation.__dataclass_fields__}
        values |= {
            key: folder / Path(values[key]).expanduser() for key in ("card", "lhe") if values[key]
        }
        detector = changed(named_detector(self.detector), self.detector_set)
        values |= {"detector": detector, "cuts": self.preselection}
        return Simulation(**values)
