"""A study's samples: generated or read, cut, normalised, and their columns computed once."""

import glob
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import joblib
import pandas as pd
import pyarrow.parquet as pq
from pyarrow import ArrowInvalid

from dcsr.tables.files import locked, note_input
from dcsr.tables.roles import IDENTITY_COLUMNS
from experiments.samples.reading import options_of
from experiments.samples.sample import (
    EventSample,
    read_events,
    read_varied_events,
    sources_of,
    with_weights_times,
)
from experiments.settings import unknown
from experiments.simulation import DETECTORS, Simulation, generate
from experiments.simulation.plan import input_files, streams
from experiments.simulation.pythia import pythia_version
from experiments.store.caching import file_digest
from experiments.studies.cache import key_of, store, stored
from experiments.studies.sample_settings import FileSampleKeys, GeneratedSampleKeys
from observables.base.variation import Variation
from observables.base.varied_table import WEIGHT
from observables.formats.writing import write
from observables.library.catalogue import catalogue
from observables.reading.event_files import find_files
from observables.reading.events import Events
from observables.reading.normalisation import unknown_cross_section
from observables.reading.weight_units import weight_unit
from stats.base.estimates import Floats

# Enough to show which columns a generated sample will have.
PROBE_EVENTS = 4
# Only some collisions have a boosted jet.
PROBE_COLLISIONS = 60


class StudySample(EventSample):
    """Nothing is generated or read in full before `events`, `read` or `cut_flow` is used."""

    def __init__(
        self,
        name: str,
        settings: FileSampleKeys | GeneratedSampleKeys,
        folder: Path,
        cache: Path,
        jobs: int,
    ) -> None:
        self.name, self.settings, self.cache, self.jobs = name, settings, cache, jobs
        self._study_folder = folder
        self.observed = isinstance(settings, FileSampleKeys) and settings.observed
        self.reading = settings.reading()
        self.options = options_of(self.reading)
        self.files: list[Path] = []
        self._generated_files: set[Path] = set()
        if isinstance(settings, GeneratedSampleKeys):
            self.simulation = settings.simulation(folder)
        else:
            self.files = find_files(_located(folder, file) for file in settings.files)

    @property
    def has_own_rate(self) -> bool:
        return bool(self.settings.cross_section or self.settings.expected_events)

    @cached_property
    def outline(self) -> Events:
        """The sample's columns, units and objects. Its events may be only a few."""
        if self.simulation is None:
            return Events(self.files, self.options)
        few = replace(
            self.simulation,
            events=PROBE_COLLISIONS if self.simulation.definition.radius else PROBE_EVENTS,
            masses=self.simulation.masses[:1],
            scan=[replace(it, values=it.values[:1]) for it in self.simulation.scans],
            cuts=(),
        )
        cuts = [*self.simulation.cuts, *self.options.cuts]
        return Events([self._generated(few, 1)], replace(self.options, cuts=cuts))

    @cached_property
    def events(self) -> Events:
        """The events after the cuts, with the weights of their files."""
        if self.simulation is None:
            return self.outline
        return Events([self._generated(self.simulation, self.jobs)], self.options)

    @cached_property
    def key(self) -> str:
        """A digest of all that fixes the sample's rows and weights."""
        return key_of(self._rows_key, self._normalisation)

    def check(self) -> None:
        with self.explaining():
            first = self.outline.first
            first.cuts  # noqa: B018
            first.require_clear_weight()
        settings = self.settings
        if not self._needs_femtobarns or settings.cross_section or weight_unit(first) != "":
            return
        if not self.outline.states_cross_section:
            raise ValueError(
                f"{unknown_cross_section(first)} with the key cross_section, or set "
                "observed = true for data"
            )
        if settings.weight and settings.scale != 1:
            raise ValueError(
                "the files state a cross section, so it is unclear whether scale corrects it or "
                "takes the named weight to fb; remove the key weight to use the stated cross "
                'section, or put the factor in the weight, as in "0.01 fb * weight"'
            )

    @property
    def measure(self) -> Literal["in fb", "in events", "absent"]:
        """What the weights are."""
        settings, weight = self.settings, self.outline.first.weight
        if settings.luminosity or settings.expected_events:
            return "in events"
        if settings.cross_section or self._needs_femtobarns or (weight and weight.unit == "fb"):
            return "in fb"
        return (
            "absent" if weight is None and "scale" not in settings.model_fields_set else "in events"
        )

    def overlaps(self, other: EventSample) -> bool:
        """Other cuts are taken to exclude each other."""
        assert isinstance(other, StudySample)
        ours, theirs = (replace(it.options, cuts=()) for it in (self, other))
        alike = (ours.definitions, ours.mapping) == (theirs.definitions, theirs.mapping)
        # One file may hold several processes, which its weights tell apart.
        alike &= ours.weight == theirs.weight or self.observed or other.observed
        nested = self._cuts <= other._cuts or other._cuts <= self._cuts
        return nested and bool(self._sources & other._sources) and (alike or not self.files)

    def disguises(self, other: EventSample) -> bool:
        assert isinstance(other, StudySample)
        return bool(self._sources & other._sources) and self._response != other._response

    @property
    def sources(self) -> list[object]:
        # Whether two samples share events is checked before any is read, by `overlaps`.
        return [(self.name, source) for source in sources_of(self.events)]

    def read(self, names: Sequence[str], gev: bool = True) -> tuple[pd.DataFrame, Floats]:
        """Stages get all columns in GeV and radians, and so do the variables that they learn."""
        table = self._columns(list(names))
        return table, self._factor * table.pop(WEIGHT).to_numpy()

    def read_varied(
        self, names: Sequence[str], variations: Sequence[Variation], gev: bool = True
    ) -> pd.DataFrame:
        factor = self._factor
        with self.explaining():
            table = read_varied_events(self.events, names, variations, self, gev=True)
        return with_weights_times(table, factor)

    def alternative(
        self, name: str, known: Mapping[str, EventSample], keeps_yield: bool
    ) -> EventSample:
        """Another of the study's samples, which has its own cuts and normalisation."""
        if name not in known:
            raise ValueError(unknown("sample", name, known))
        other = known[name]
        if other is self or other.observed:
            raise ValueError(f"only other simulated events can take the place of {self.name!r}")
        if not keeps_yield and (other.measure != self.measure or self.measure == "absent"):
            raise ValueError(
                f"the weights are {self.measure} in {self.name!r} and {other.measure} in {name!r}, "
                "so their yields cannot be compared; normalise both, or add 'with yield fixed' to "
                "the variation"
            )
        return other

    def with_cuts(self, cuts: Sequence[str]) -> "StudySample":
        more = {"more_cuts": [*self.settings.more_cuts, *cuts]}
        settings = self.settings.model_copy(update=more)
        return StudySample(self.name, settings, self._study_folder, self.cache, self.jobs)

    def check_units(self, name: str, observable: Any) -> None:
        for column, unit in observable.units.items():
            if unit not in (None, "", "rad") and self.members(column) and self.unit(column) is None:
                raise ValueError(
                    f"{name!r} was learned from {column!r} in {unit}, which has no unit in "
                    f"the sample {self.name!r}; give it with units"
                )

    @cached_property
    def cut_flow(self) -> pd.DataFrame:
        """Simulated and expected events after each cut."""
        flow = pd.DataFrame(self._record["cut_flow"], columns=["cut", "events", "expected"])
        return flow.assign(expected=self._factor * flow["expected"])

    @property
    def provenance(self) -> dict[str, Any]:
        """The files' names and digests, or Pythia's commands, version and cross sections."""
        return self._record["simulation"] or {"files": self._digests}

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Name the sample, where the readers name its generated file in the cache."""
        try:
            yield
        except ValueError as error:
            text = str(error)
            for path in self._generated_files:
                text = text.replace(str(path), f"the sample {self.name!r}")
            raise ValueError(text) from error

    @cached_property
    def _sources(self) -> set[object]:
        if self.simulation is None:
            return {(file.resolve(), self.options.tree) for file in self.files}
        if self.simulation.lhe:
            return {self.simulation.lhe.resolve()}
        return {*streams(self.simulation.with_defaults())}

    @cached_property
    def _cuts(self) -> set[str]:
        return {*(self.simulation.cuts if self.simulation else ()), *self.options.cuts}

    @property
    def _response(self) -> Simulation | None:
        """The settings that turn a generated event into its values."""
        if self.simulation is None:
            return None
        whole = self.simulation.with_defaults()
        # The detector draws its random numbers for many events at once.
        events = None if whole.detector == DETECTORS["none"] else whole.events
        return replace(
            whole,
            events=events,
            masses=(),
            scan=(),
            cuts=(),
            k_factor=None,
            particles=False,
            observables=(),
        )

    @property
    def _normalisation(self) -> list[object]:
        it = self.settings
        if self.observed:
            return ["observed"]
        return [it.cross_section, it.expected_events, it.scale, it.luminosity, *it.more_cuts]

    @cached_property
    def _factor(self) -> float:
        """From the files' weights to expected events."""
        settings, flow = self.settings, self._record["cut_flow"]
        if self.observed:
            return 1.0
        if settings.expected_events:
            return (
                settings.scale
                * settings.expected_events
                / self._positive(flow[-1 - len(settings.more_cuts)][2])
            )
        factor = settings.scale * (settings.luminosity or 1)
        if self._needs_femtobarns:
            with self.explaining():
                return self.events.to_yields(factor, settings.cross_section)
        if settings.cross_section:
            factor *= settings.cross_section / self._positive(flow[0][2])
        return factor

    @property
    def _needs_femtobarns(self) -> bool:
        """Whether `Events.to_yields` converts the weights, as it would for a command."""
        settings = self.settings
        if not self.files or self.observed or settings.expected_events:
            return False
        if settings.cross_section:
            return True
        first, is_stated = self.outline.first, self.outline.states_cross_section
        if not settings.luminosity:
            # Weights that are only scaled by hand stay as they are written.
            return is_stated and (settings.scale == 1 or weight_unit(first) == "fb")
        # A weight that nothing else normalises may be named, and taken to fb by the scale.
        is_by_hand = settings.weight and settings.scale != 1 and weight_unit(first) == ""
        return is_stated or not is_by_hand

    def _positive(self, total: float) -> float:
        if not 0 < total < math.inf:
            raise ValueError(f"the weights of the sample {self.name!r} sum to {total:g}")
        return total

    @cached_property
    def _digests(self) -> list[tuple[str, str]]:
        return [(file.name, file_digest(file)) for file in self.files]

    @cached_property
    def _rows_key(self) -> str:
        source = _simulation_key(self.simulation) if self.simulation else self._digests
        # A function that the user has registered can change at any time, so its values count.
        own = [it for it in catalogue if catalogue[it].source == "user" and it in self.outline]
        values = joblib.hash(self.events.table(own)) if own else None
        return key_of(source, asdict(self.options), values)

    @property
    def _folder(self) -> Path:
        return self.cache / "studies" / "columns" / self._rows_key

    @cached_property
    def _record(self) -> dict[str, Any]:
        if (record := stored(self._folder)) is None:
            self._compute([])
            record = stored(self._folder)
        assert record is not None
        return record

    def _generated(self, simulation: Simulation, jobs: int) -> Path:
        folder = self.cache / "studies" / "generated" / _simulation_key(simulation)
        path = folder / "events.parquet"
        self._generated_files.add(path)
        if stored(folder) is None or not path.exists():
            is_whole = simulation is self.simulation
            table = generate(simulation, jobs=jobs, cache=self.cache, progress=is_whole)
            if table.empty:
                raise ValueError(f"no event of the sample {self.name!r} passes its preselection")
            with locked(path, wait=True):
                write(table, path, overwrite=True)
            store(folder, table.attrs["simulation"])
        return path

    def _columns(self, names: list[str]) -> pd.DataFrame:
        """Each request's new columns make one file, which later requests draw on."""
        wanted = list(dict.fromkeys([*names, *IDENTITY_COLUMNS, WEIGHT]))
        places: dict[str, Path] = {}
        for path in self._folder.glob("*.parquet"):
            # The columns of a damaged file are computed again.
            with suppress(ArrowInvalid):
                places |= dict.fromkeys(pq.read_schema(path).names, path)
        if absent := [name for name in wanted if name not in places]:
            places |= dict.fromkeys(absent, self._compute([it for it in absent if it in names]))
        parts = [
            pd.read_parquet(
                path,
                columns=[name for name in wanted if places[name] == path],
                page_checksum_verification=True,
            )
            for path in {places[name] for name in wanted}
        ]
        units = {name: unit for part in parts for name, unit in part.attrs["units"].items()}
        table = pd.concat(parts, axis=1)[wanted].copy()
        table.attrs = {"units": {name: units[name] for name in wanted if name in units}}
        return table

    def _compute(self, names: list[str]) -> Path:
        with self.explaining():
            table, weights = read_events(self.events, names, gev=True)
        table[WEIGHT] = weights
        flow = [(it.cut, it.events, it.sum_of_weights) for it in self.events.tally.cut_flow]
        generated = stored(self.events.paths[0].parent) if self.simulation else None
        if generated:
            # With a weight of the user's own, what came before the stored events has no sum.
            is_own = self.settings.weight is None
            steps = generated["cut_flow"]
            before = [(it["cut"], it["events"], it["fb"] if is_own else math.nan) for it in steps]
            flow = [*before[:-1], (*before[-1][:2], flow[0][2]), *flow[1:]]
        if table.empty:
            emptying = next(cut for cut, events, _ in flow if events == 0)
            raise ValueError(f"no event of the sample {self.name!r} passes the cut {emptying!r}")
        path = self._folder / f"{key_of(names)}.parquet"
        # Another study may be storing the same columns.
        with locked(path, wait=True):
            write(table, path, overwrite=True)
        store(self._folder, {"cut_flow": flow, "simulation": generated})
        return path


def _located(folder: Path, file: str) -> Path:
    """A file or glob of the study file, whose own folder may have brackets in its name."""
    path = Path(file).expanduser()
    is_glob = not (folder / path).exists() and glob.escape(file) != file
    return (Path(glob.escape(str(folder))) if is_glob else folder) / path


def _simulation_key(simulation: Simulation) -> str:
    note_input(*(files := input_files(simulation)))
    settings = asdict(simulation) | {"card": None, "lhe": None}
    return key_of(settings, [file_digest(file) for file in files], pythia_version())
