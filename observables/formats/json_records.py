"""JSON records: one list of objects, or one object per line."""

import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from observables.formats.arrow import ArrowSource
from observables.formats.source import Chunk, FileError
from observables.formats.text import opened

BATCH_RECORDS = 10_000
# A list must be parsed whole, into about ten times this much memory.
MAX_LIST_CHARACTERS = 200_000_000
MAX_NESTING = 50


class JsonSource(ArrowSource):
    format = "JSON records"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        # A key may first appear, or first hold a fraction, in any record.
        self.size = 0
        self.is_list = False
        self.schema = pa.schema([])
        for records in self.batches():
            self.size += len(records)
            self.require_shallow(records)
            try:
                found = pa.schema(pa.infer_type(records))
                self.schema = pa.unify_schemas([self.schema, found], promote_options="permissive")
            except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
                raise FileError(f"{path}: a key holds values of different types: {error}") from None
        nested = any(pa.types.is_nested(field.type) for field in self.schema)
        if self.size == 1 and nested and not self.is_list and ".jsonl" not in path.suffixes:
            raise FileError(
                f"{path} holds one object, which may be a whole table or one event; "
                'save a list of records, as pandas does with orient="records"'
            )
        self.describe_schema(self.schema, {})

    def require_shallow(self, values: list[Any]) -> None:
        for _ in range(MAX_NESTING):
            inside = (it.values() if isinstance(it, dict) else it for it in values)
            values = [it for held in inside for it in held if isinstance(it, dict | list)]
        if values:
            raise self.too_deep()

    def too_deep(self) -> FileError:
        return FileError(f"{self.path} has a record that is nested more than {MAX_NESTING} deep")

    def count(self) -> int:
        return self.size

    def chunks(self, names: list[str]) -> Iterator[Chunk]:
        keys = dict.fromkeys(self.routes[name][0] for name in names)
        for records in self.batches():
            yield self.chunk(
                pa.record_batch({key: self.array(records, key) for key in keys}), names
            )

    def array(self, records: list[Any], key: str) -> pa.Array:
        try:
            return pa.array([record.get(key) for record in records], self.schema.field(key).type)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
            raise FileError(f"{self.path}, key {key!r}: {error}") from None

    def batches(self) -> Iterator[list[Any]]:
        records = self.records()
        while batch := list(islice(records, BATCH_RECORDS)):
            if not all(isinstance(record, dict) for record in batch):
                raise FileError(f'{self.path} must hold one object an event, like {{"pt": 25.0}}')
            yield batch

    def records(self) -> Iterator[Any]:
        with opened(self.path) as file:
            lines = iter(partial(file.readline, MAX_LIST_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if line.lstrip().startswith("["):
                    self.is_list = True
                    rest = file.read(MAX_LIST_CHARACTERS + 1 - len(line))
                    yield from self.parsed(line + rest, number)
                elif line.strip():
                    yield self.parsed(line.rstrip(), number)

    def parsed(self, text: str, first_line: int) -> Any:
        if len(text) > MAX_LIST_CHARACTERS:
            raise FileError(
                f"{self.path} has a list or a line of over {MAX_LIST_CHARACTERS:,} characters; "
                "save it with one record a line"
            )
        try:
            return DECODER.decode(text)
        except json.JSONDecodeError as error:
            raise FileError(
                f"{self.path}, line {first_line + error.lineno - 1}: {error.msg}; "
                "it must be a list of records, or one whole record a line"
            ) from None
        except KeyError as error:
            raise FileError(f"{self.path} has a record with two keys called {error}") from None
        except RecursionError:
            raise self.too_deep() from None


def record_of(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A record from its keys and values. It refuses a repeated key, which `json` would accept."""
    record = dict(pairs)
    if len(record) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return record


DECODER = json.JSONDecoder(object_pairs_hook=record_of)
