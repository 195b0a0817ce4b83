"""Parquet files, with the units that pandas keeps from `attrs["units"]`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from observables.formats.arrow import ArrowSource
from observables.formats.generation import GENERATION_KEY, Generation, simulated
from observables.formats.source import Chunk, chunk_events

ATTRIBUTES = b"PANDAS_ATTRS"


def pandas_attributes(metadata: Mapping[bytes, bytes]) -> dict[str, Any]:
    """pandas stores `attrs` under a key of its own, and pyarrow in its description of the table."""
    if ATTRIBUTES in metadata:
        return dict(json.loads(metadata[ATTRIBUTES]))
    return dict(json.loads(metadata.get(b"pandas", b"{}")).get("attributes") or {})


class ParquetSource(ArrowSource):
    format = "Parquet"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with pq.ParquetFile(path) as file:
            self.metadata = file.metadata
            schema = file.schema_arrow
        stored = {**(schema.metadata or {}), **(self.metadata.metadata or {})}
        attributes = pandas_attributes(stored)
        if record := stored.get(GENERATION_KEY.encode()):
            self.restore(Generation.from_json(record, self.count()))
        else:
            self.restore(simulated(attributes) or Generation())
        self.jets, self.roles = attributes.get("jets"), dict(attributes.get("roles", {}))
        fields = [field for field in schema if not field.name.startswith("__index_level_")]
        self.describe_schema(fields, attributes.get("units", {}))

    def count(self) -> int:
        return int(self.metadata.num_rows)

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        if self.count() == 0:
            return
        fields = list(dict.fromkeys(self.routes[name][0] for name in names))
        size = chunk_events(self.values_an_event(fields))
        # Without a bounded buffer, Arrow holds whole row groups, and all that it has prefetched.
        with pq.ParquetFile(
            self.path, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
        ) as file:
            for batch in file.iter_batches(size, columns=fields):
                yield self.chunk(batch, names)

    def values_an_event(self, fields: list[str]) -> float:
        group = self.metadata.row_group(0)
        stored = [group.column(index) for index in range(group.num_columns)]
        prefixes = tuple(f"{field}." for field in fields)
        wanted = [part for part in stored if f"{part.path_in_schema}.".startswith(prefixes)]
        return float(sum(part.num_values for part in wanted) / max(group.num_rows, 1))
