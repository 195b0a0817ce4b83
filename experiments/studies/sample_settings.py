"""The keys of `[samples.NAME]`."""

import re
from dataclasses import fields, replace
from pathlib import Path, PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    PositiveFloat,
    ValidationInfo,
    field_validator,
    model_validator,
)

from experiments.samples.generating import SimulationSettings
from experiments.samples.reading import PLURAL_KEYS, EventOptions, Reading
from experiments.settings import CrossSection, Luminosity, Many, Settings, Shown, Some, unknown
from experiments.simulation import PROCESSES, Simulation


def _portable(path: str) -> str:
    if re.search(r"[\b\t\n\f\r]", path):
        raise ValueError(f"{path!r} has a backslash escape; put a Windows path in single quotes")
    return PureWindowsPath(path).as_posix() if "\\" in path else path


File = Annotated[str, AfterValidator(_portable)]


class SampleKeys(Settings, EventOptions):
    """What generated samples and files have in common."""

    model_config = ConfigDict(alias_generator=lambda name: PLURAL_KEYS.get(name, name))

    text: Shown[str] = ""
    more_cuts: Many[str] = []  # noqa: RUF012
    cross_section: CrossSection | None = None
    expected_events: PositiveFloat | None = None
    scale: PositiveFloat = 1
    luminosity: Luminosity | None = None

    @field_validator("define", "unit", "map", mode="before", check_fields=False)
    @classmethod
    def _as_entries(cls, given: Any) -> Any:
        """As on the command line, a table's entries are NAME=VALUE."""
        if isinstance(given, list | tuple):
            return given
        if not isinstance(given, dict):
            raise ValueError('it should be a table, like { name = "value" }')
        for name, value in given.items():
            if "=" in name:
                raise ValueError(f"the name {name!r} cannot hold an equals sign")
            if not isinstance(value, str):
                raise ValueError(f"the value of {name!r} must be a text, in quotes")
        return [f"{name}={value}" for name, value in given.items()]

    @field_validator("cut", "missing", "genuine", mode="before", check_fields=False)
    @classmethod
    def _as_list(cls, given: Any, info: ValidationInfo) -> Any:
        """A single entry may be written bare, and a missing value as a number."""
        entries = given if isinstance(given, list | tuple) else [given]
        return [str(it) for it in entries] if info.field_name == "missing" else entries

    @model_validator(mode="after")
    def _one_normalisation(self) -> Self:
        if self.cross_section and self.expected_events:
            raise ValueError("give cross_section or expected_events, not both")
        return self

    def reading(self) -> Reading:
        """The keys that say how to read the events, with all the cuts."""
        keys = {field.name for field in fields(Reading)}
        reading = Reading(**{key: value for key, value in self if key in keys})
        return replace(reading, cut=[*self.cut, *self.more_cuts])


class FileSampleKeys(SampleKeys, Reading):
    files: Some[File]
    observed: bool = False

    @model_validator(mode="after")
    def _data_count_once(self) -> Self:
        if self.observed and (self.cross_section or self.expected_events or self.scale != 1):
            raise ValueError("observed events count once, so they take no normalisation")
        return self

    def reading(self) -> Reading:
        reading = super().reading()
        return replace(reading, weight="1") if self.observed else reading


class GeneratedSampleKeys(SimulationSettings, SampleKeys):
    process: str
    card: File | None = None
    lhe: File | None = None

    @model_validator(mode="after")
    def _known_process(self) -> Self:
        if self.process.lower() not in (known := [*PROCESSES, "card", "lhe"]):
            raise ValueError(unknown("process", self.process, known))
        if len(self.masses) > 1 and (self.cross_section or self.expected_events):
            raise ValueError("each mass has its own cross section; use k_factor or scale")
        if self.scan and (self.cross_section or self.expected_events):
            raise ValueError(
                "each point of a scan has its own cross section; use k_factor or scale"
            )
        return self

    def simulation(self, folder: Path) -> Simulation:
        """`folder` is where the study file's own paths start."""
        given = {"card": self.card, "lhe": self.lhe}
        paths = {key: folder / Path(path).expanduser() for key, path in given.items() if path}
        return self.simulation_of(**paths)
