"""The unit of work and of the cache: some events from one Pythia run with its own seed."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dcsr.tables.files import atomic_write
from dcsr.tables.stored import formats
from experiments.simulation.boosted_jets import BoostedJets
from experiments.simulation.cards import named_files
from experiments.simulation.columns import Columns, Content, tabulate
from experiments.simulation.detector import Detector, settings_in_use
from experiments.simulation.processes import Requirement
from experiments.simulation.pythia import pythia_version, started
from experiments.simulation.reconstruction import reconstruct
from experiments.simulation.record import Record
from experiments.simulation.scans import Point, require_obeyed, require_within_limits
from experiments.store.caching import file_digest, source_digest
from observables.formats.parquet import ATTRIBUTES

# Raise this with any change to the code that alters events, so that caches start afresh.
PHYSICS_REVISION = 2


def digest(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Totals:
    """A chunk's event count, the sum of its events' weights, and its cross section in fb."""

    events: int
    weights: float
    cross_section: float
    error: float


@dataclass(frozen=True)
class Chunk:
    commands: tuple[str, ...]
    requirements: tuple[Requirement, ...]
    seed: int
    events: int
    detector: Detector
    content: Content
    lhe: Path | None = None
    point: Point = ()
    boosted: BoostedJets | None = None

    @cached_property
    def file_name(self) -> str:
        # A piece of an LHE file is named after its content, in a folder that changes.
        settings: dict[str, Any] = asdict(self) | {"lhe": self.lhe and self.lhe.name}
        settings["detector"] = settings_in_use(self.detector, bool(self.content.taus))
        # A feature that a chunk does not use has no part in its name, so caches outlive new ones.
        for table, key in (
            (settings, "point"),
            (settings, "boosted"),
            (settings["content"], "taus"),
        ):
            if not table[key]:
                del table[key]
        if self.content.observables:
            settings["catalogue"] = source_digest("observables")
        if files := named_files(self.commands):
            settings["files"] = [file_digest(path) for path in files]
        versions = pythia_version(), formats.CHUNK.version, PHYSICS_REVISION
        return f"{digest([settings, *versions])[:32]}.parquet"

    def simulate(self, folder: Path) -> None:
        """Write the events, with unscaled weights. The file appears only once complete."""
        commands = self.commands
        if self.lhe:
            commands += ("Beams:frameType = 4", f"Beams:LHEF = {self.lhe}")
        rng = np.random.default_rng(self.seed)
        batches, weights = [], np.empty(0)
        with started(commands, self.requirements, self.seed) as generator:
            require_obeyed(generator.pythia, self.point)
            require_within_limits(generator.pythia, self.point)
            for record in generator.records(self.events):
                columns, more = self._tabulated(record, len(weights), rng)
                batches.append(pa.table(columns.arrays | more))
                weights = np.append(weights, record.weights)
            table = pa.concat_tables(batches)
            totals = Totals(len(weights), float(weights.sum()), *generator.cross_section())
        attributes = {
            "units": columns.units,
            "jets": self.detector.jet_definition,
            "totals": asdict(totals),
        }
        table = table.replace_schema_metadata(
            {ATTRIBUTES: json.dumps(formats.CHUNK.stamped(attributes))}
        )
        with storing(folder / self.file_name) as file:
            pq.write_table(table, file, use_dictionary=False, write_page_checksum=True)

    def _tabulated(
        self, record: Record, first_event: int, rng: np.random.Generator
    ) -> tuple[Columns, dict[str, np.ndarray]]:
        """A batch's columns and weights, with the event of each row if the rows are jets."""
        content = self.content
        if self.boosted is None:
            objects = reconstruct(record, self.detector, content.jets, rng, bool(content.taus))
            return tabulate(record, objects, content, self.detector), {"weight": record.weights}
        columns, events = self.boosted.tabulate(record, content.particles)
        if content.observables:
            columns.add_observables(content.observables, self.detector.jet_definition, columns)
        return columns, {"weight": record.weights[events], "event": first_event + events}


def storing(path: Path) -> Any:
    """A file to write, which appears in the cache only once complete."""
    # Two jobs may be making the same chunk.
    return atomic_write(path, overwrite=True, wait=True)


def load(path: Path) -> tuple[pa.Table, dict[str, str], Totals]:
    """A chunk's events, their units and its totals."""
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"the cached file {path} is damaged; delete it and run again") from error
    with formats.CHUNK.reading(path):
        attributes = formats.CHUNK.parse(table.schema.metadata[ATTRIBUTES])
        return table.replace_schema_metadata(), attributes["units"], Totals(**attributes["totals"])
