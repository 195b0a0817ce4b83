"""A sample: the events of one process, from some files, with weights in expected events."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from dcsr.tables.frames import in_units, units_of
from dcsr.tables.roles import EVENT, IDENTITY_COLUMNS, SOURCE
from dcsr.tables.units import Unit, in_gev
from dcsr.tables.wording import Argument, ParameterError
from experiments.samples.reading import Reading, report_reading
from experiments.store.learned import read_as_in_run
from observables.base.names import listing
from observables.base.variation import Variation
from observables.base.varied_table import (
    PASSED,
    WEIGHT,
    assigned,
    member_and_name,
    with_same_members,
)
from observables.reading.event_files import is_flat
from observables.reading.events import Events
from stats.base.estimates import Floats

if TYPE_CHECKING:
    from experiments.simulation import Simulation


class EventSample:
    """What the loader asks of a sample. A study's samples generate and cache their events."""

    name: str
    # Whether the events are data, and not simulation.
    observed: bool
    # What the columns mean, for a run to read other files in the same way.
    reading: Reading
    # A column or expression that takes the place of the event number.
    group: str | None = None
    # How its events are generated, unless they come from files.
    simulation: "Simulation | None" = None

    @property
    def process(self) -> str:
        """The name by which a variation knows it. Several samples may be one signal."""
        return self.name

    @property
    def measure(self) -> Literal["in fb", "in events", "absent"]:
        """What the weights are. A command has already refused weights that do not go together."""
        return "in events"

    @property
    def has_own_rate(self) -> bool:
        """Whether a study gives one cross section or yield for all of its events."""
        return False

    @property
    def outline(self) -> Events:
        """The sample's columns, units and objects."""
        raise NotImplementedError

    @property
    def sources(self) -> Sequence[object]:
        """What each number in the column of sources stands for, such as a tree of a file."""
        raise NotImplementedError

    @property
    def label_columns(self) -> list[str]:
        """The columns by which its rows were picked from among those of other samples."""
        return []

    def read(self, names: Sequence[str], gev: bool = True) -> tuple[pd.DataFrame, Floats]:
        """The named columns after the cuts with each row's identity, and the rows' weights."""
        raise NotImplementedError

    def read_varied(
        self, names: Sequence[str], variations: Sequence[Variation], gev: bool = True
    ) -> pd.DataFrame:
        """As `read`, in the form that a `VariedTable` holds.

        All the weights get the nominal events' normalisation factor, so that a variation keeps its
        effect on the rate.
        """
        raise NotImplementedError

    def is_varied_by(self, variation: Variation) -> bool:
        return not self.observed and variation.applies_to(self.process)

    def alternative(
        self, name: str, known: Mapping[str, "EventSample"], keeps_yield: bool
    ) -> "EventSample":
        """The sample that a variation names to take the place of this one."""
        raise NotImplementedError

    def unit(self, name: str) -> Unit:
        """As a stage gets the column."""
        return in_gev(self.outline.first.resolve(name).unit)

    def expand(self, name: str) -> list[str]:
        """A checked name, or the members of a pattern or group."""
        with self.explaining():
            names = list(self.outline.expand([name]))
            # As on the command line, a pattern passes over the lists and text that it matches.
            flat = [it for it in names if is_flat(self.outline.first.resolve(it))]
            if names and not flat:
                raise ValueError(f"{names[0]!r} does not hold one number an event")
        return flat

    def members(self, name: str) -> list[str]:
        """As `expand`, but none for a name that is not this sample's, such as a learned one."""
        try:
            return self.expand(name)
        except ValueError:
            return []

    def explaining(self) -> AbstractContextManager[None]:
        """Reword the readers' errors, where they speak of files that the user does not know."""
        return nullcontext()

    def overlaps(self, other: "EventSample") -> bool:
        """Whether one is known to be the other or a region of it, before any event is read."""
        return False

    def disguises(self, other: "EventSample") -> bool:
        """Whether the two share generated events, but give them other values."""
        return False

    def as_in_run(self, run: Path) -> "EventSample":
        """The same rows, with their columns read as a run read its own."""
        return self

    def with_cuts(self, cuts: Sequence[str]) -> "EventSample":
        """Those of its events that also pass these cuts, with the weights that they had."""
        raise NotImplementedError

    def quiet(self) -> "EventSample":
        """The same sample, which prints no cut flow when it is read."""
        return self

    def check_units(self, name: str, observable: Any) -> None:
        """Refuse a learned variable whose inputs' units this sample does not have."""


@dataclass(frozen=True)
class FileGroup:
    """Files that are read alike. `condition`, which is their first cut, picks the sample's rows."""

    events: Events
    condition: str | None = None


@dataclass(frozen=True)
class FileSample(EventSample):
    """A sample named on the command line. With a `luminosity`, its weights are taken to fb."""

    name: str
    parts: Sequence[FileGroup]
    scale: float = 1.0
    luminosity: float | None = None
    cross_section: str | None = None
    group: str | None = None
    is_quiet: bool = False
    observed: bool = False
    reading: Reading = field(default_factory=Reading)
    # The name by which the options know it, if that is not its own.
    known_as: str | None = None

    @property
    def process(self) -> str:
        return self.known_as or self.name

    @property
    def outline(self) -> Events:
        return self.parts[0].events

    @property
    def sources(self) -> list[object]:
        return [source for part in self.parts for source in sources_of(part.events)]

    @property
    def label_columns(self) -> list[str]:
        conditions = [(it.events, it.condition) for it in self.parts if it.condition]
        return [name for events, text in conditions for name in events.stored_behind(text)]

    @property
    def is_weighted(self) -> bool:
        return self.outline.weight_name is not None or self.cross_section is not None

    def read(self, names: Sequence[str], gev: bool = True) -> tuple[pd.DataFrame, Floats]:
        tables, weights = [], []
        for part in self._alike_parts():
            table, own = read_events(part.events, names, gev, self.group)
            self._require_events(part, not table.empty)
            tables.append(table)
            weights.append(own * self._factor(part))
        return self._joined(tables), np.concatenate(weights) if weights[1:] else weights[0]

    def read_varied(
        self, names: Sequence[str], variations: Sequence[Variation], gev: bool = True
    ) -> pd.DataFrame:
        tables = []
        for part in self._alike_parts():
            table = read_varied_events(part.events, names, variations, self, gev)
            self._require_events(part, table[PASSED].any())
            tables.append(with_weights_times(table, self._factor(part)))
        return self._joined(with_same_members(tables))

    def alternative(
        self, name: str, known: Mapping[str, EventSample], keeps_yield: bool
    ) -> "FileSample":
        """Other files, which are read with the same options and get the same cross section."""
        from experiments.samples.naming import Place, open_sample

        part, place = self.parts[0], Place.of(name)
        options = part.events.options
        options = replace(options, cuts=options.cuts[bool(part.condition) :])
        other = replace(self, name=name, parts=open_sample(name, [place], options).parts)
        if keeps_yield:
            return replace(other, luminosity=None)
        if not (self.is_weighted and other.is_weighted):
            raise ValueError(
                f"without event weights, the yields of {self.name!r} and {name!r} cannot be "
                f"compared; give {Argument('cross_section')}, or add 'with yield fixed' to the "
                "variation"
            )
        return other

    def _alike_parts(self) -> Sequence[FileGroup]:
        if len({part.events.weight_name is None for part in self.parts}) > 1:
            raise ValueError(f"only some files of the sample {self.name!r} have event weights")
        return self.parts

    def _require_events(self, part: FileGroup, has_any: bool) -> None:
        """Report the reading of some files, and refuse them if none of their events is left."""
        if not self.is_quiet:
            report_reading(part.events)
        if not has_any:
            files = listing(map(str, part.events.paths), 3)
            raise ValueError(f"no event of {files} passes the cuts")

    def _joined(self, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        labels = [f"{self.name} ({part.events.paths[0]})" for part in self.parts]
        return joined(labels, tables, [sources_of(it.events) for it in self.parts], self.sources)

    def as_in_run(self, run: Path) -> "FileSample":
        parts = [replace(part, events=read_as_in_run(part.events, run)) for part in self.parts]
        return replace(self, parts=parts, luminosity=None, is_quiet=True)

    def with_cuts(self, cuts: Sequence[str]) -> "FileSample":
        def narrowed(events: Events) -> Events:
            options = replace(events.options, cuts=[*events.options.cuts, *cuts])
            return Events(events.paths, options, events.first.source)

        return replace(self, parts=[replace(it, events=narrowed(it.events)) for it in self.parts])

    def quiet(self) -> "FileSample":
        return replace(self, is_quiet=True)

    def _factor(self, part: FileGroup) -> float:
        if self.luminosity is None:
            return self.scale
        try:
            luminosity, own_cuts = self.scale * self.luminosity, int(bool(part.condition))
            return part.events.to_yields(luminosity, self.cross_section, process_cuts=own_cuts)
        except ValueError as error:
            option = f"--cross-section '{self.name}=1.2 pb'"
            advice = f", as in {option}" if str(error).endswith("sample's cross section") else ""
            raise ValueError(f"the sample {self.name!r}: {error}{advice}") from None


def sources_of(events: Events) -> list[object]:
    return [(path.resolve(), events.first.source.format) for path in events.paths]


def read_events(
    events: Events, names: Sequence[str], gev: bool, group: str | None = None
) -> tuple[pd.DataFrame, Floats]:
    """Columns after the cuts with each row's identity, and the weights that the files give."""
    table, weights = events.identified(names, gev=gev, group=group)
    _require_finite(weights, events)
    return table, weights


def read_varied_events(
    events: Events,
    names: Sequence[str],
    variations: Sequence[Variation],
    sample: EventSample,
    gev: bool,
) -> pd.DataFrame:
    """The same under a sample's variations, in the form that a `VariedTable` holds."""
    from observables.reading.variations.reading import varied_table

    varied = varied_table(events, names, variations, sample.process, gev=gev, group=sample.group)
    _require_finite(varied.weights, events)
    return varied.whole


def with_weights_times(table: pd.DataFrame, factor: float) -> pd.DataFrame:
    """A varied table with its nominal and its varied weights in expected events."""
    keys = [key for key in table if member_and_name(key)[1] == WEIGHT]
    table.attrs["units"] = {key: it for key, it in units_of(table).items() if key not in keys}
    return assigned(table, {key: factor * table[key].to_numpy(float) for key in keys})


def _require_finite(weights: Floats, events: Events) -> None:
    if bad := np.count_nonzero(~np.isfinite(weights)):
        raise ParameterError(
            f"the event weight is missing or infinite in {bad} events; remove them with ",
            Argument("cuts", [f"not missing({events.options.weight or 'weight'})"]),
        )


def joined(
    labels: Sequence[str],
    tables: Sequence[pd.DataFrame],
    sources: Sequence[Sequence[object]],
    every_source: Sequence[object],
) -> pd.DataFrame:
    """Tables in turn, in the first one's units, with `sources` numbered as in `every_source`."""
    if len(tables) == 1:
        return tables[0]
    units = common_units(labels, tables)
    numbers = {source: number for number, source in reversed(list(enumerate(every_source)))}
    parts, start = [], 0
    for table, own in zip(tables, sources, strict=True):
        part = pd.DataFrame(in_units(table, units), copy=False)
        part[SOURCE] = np.array([numbers[it] for it in own], np.int32)[table[SOURCE].to_numpy()]
        part[EVENT] = table[EVENT].to_numpy() + start
        parts.append(part)
        start += len(table)
    whole = pd.concat(parts, ignore_index=True)
    whole.attrs = {"units": units}
    _require_distinct(labels, parts, sources)
    return whole


def common_units(labels: Sequence[str], tables: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Refuse a column whose unit only some tables state: the others' may be MeV or GeV."""
    stated: dict[str, tuple[str, str]] = {}
    for label, table in zip(labels, tables, strict=True):
        for column, unit in units_of(table).items():
            stated.setdefault(column, (unit, label))
    for label, table in zip(labels, tables, strict=True):
        for column in table.columns.intersection(list(stated)).difference(list(units_of(table))):
            if stated[column][0] not in ("", "rad"):
                raise ValueError(
                    f"{column!r} has a unit in the sample {stated[column][1]!r} but none in "
                    f"{label!r}; give it with {Argument('units')}, or in that file's header"
                )
    return {column: unit for column, (unit, _) in stated.items()}


def _require_distinct(
    labels: Sequence[str], tables: Sequence[pd.DataFrame], sources: Sequence[Sequence[object]]
) -> None:
    """Samples may share a file, but no row of it."""
    for later, table in enumerate(tables):
        for earlier in (it for it in range(later) if set(sources[it]) & set(sources[later])):
            keys = list(IDENTITY_COLUMNS[:2])
            if shared := len(table[keys].merge(tables[earlier][keys].drop_duplicates())):
                raise ValueError(
                    f"{shared:,} rows of one file are in both {labels[earlier]!r} and "
                    f"{labels[later]!r}, and would count twice; give conditions that exclude "
                    "each other"
                )
