"""Tables written chunk by chunk, and atomically, as Parquet, CSV or a ROOT tree."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from dcsr.tables.files import atomic_write
from dcsr.tables.headers import join_header
from dcsr.tables.lists import Lists
from dcsr.tables.stored import formats
from dcsr.tables.wording import Argument, ParameterError
from observables.base.names import listing
from observables.formats.arrow import is_list, values_of
from observables.formats.generation import GENERATION_KEY, TREE_NAME, Generation, simulated
from observables.formats.parquet import ATTRIBUTES
from observables.formats.quoting import marked

# What the file states about its generation, which may be known only after the last chunk.
Statement = Callable[[], Generation | None]


class Content(NamedTuple):
    """What a writer is to put in a file."""

    schema: pa.Schema
    tables: Iterator[pa.Table]
    attributes: Mapping[str, Any]
    statement: Statement


Writer = Callable[[IO[bytes], Content], None]


class NarrowTypeError(ValueError):
    """A chunk holds values that the types of the first one cannot."""


def write(
    tables: pd.DataFrame | Iterable[pd.DataFrame] | Callable[[], Iterable[pd.DataFrame]],
    path: str | Path,
    *,
    overwrite: bool = False,
    generation: Statement | None = None,
) -> None:
    """Write a table, or chunks of one, in the format that the suffix names, with its units.

    If a later chunk needs a wider type, as fractions after whole numbers do, writing starts again.
    That takes a list of chunks or a function that gives them, since an iterator runs only once.
    `generation` is called after the last chunk, for the normalisation that the file should state.
    """
    path = Path(path)
    writer = writer_for(path)

    def from_start() -> Iterator[pd.DataFrame]:
        if isinstance(tables, pd.DataFrame):
            return iter([tables])
        return iter(tables() if callable(tables) else tables)

    def save(file: IO[bytes], schema: pa.Schema | None) -> None:
        chunks = from_start()
        if (first := next(chunks, None)) is None:
            raise ValueError(f"there is no table to write to {path}")
        types, attributes = schema or common_schema([first]), first.attrs
        # So that the first chunk, like the others, is freed once it is written.
        chunks = chain(iter([first]), chunks)
        del first
        statement = generation or partial(simulated, attributes)
        can_widen = schema is None and not isinstance(tables, Iterator)
        parts = (conformed(it, types, can_widen) for it in chunks)
        writer(file, Content(types, parts, attributes, statement))

    with atomic_write(path, overwrite=overwrite) as file:
        try:
            save(file, None)
        except NarrowTypeError as error:
            if isinstance(tables, Iterator):
                raise ValueError(f"{error}; pass a function that gives the chunks") from None
            rewind(file)
            save(file, common_schema(from_start()))


def rewind(file: IO[bytes]) -> None:
    """Empty a file. uproot writes through a duplicate, so the buffer's position may be stale."""
    file.flush()
    file.truncate(0)
    file.seek(0, os.SEEK_END)


def common_schema(tables: Iterable[pd.DataFrame]) -> pa.Schema:
    """The narrowest types that hold every chunk."""
    schemas = list(dict.fromkeys(to_arrow(table).schema for table in tables))
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise ValueError(f"a column changes its type between the files: {error}") from None
    # Text with no value has no type yet.
    return pa.schema(it.with_type(pa.string()) if it.type == pa.null() else it for it in schema)


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise ValueError(f"cannot tell the format of {path}; end it in {', '.join(WRITERS)}")
    return WRITERS[path.suffix.lower()]


def to_arrow(table: pd.DataFrame) -> pa.Table:
    # This drops the `attrs`, which pandas would copy into every column that is taken.
    columns = pd.DataFrame(table, copy=False).items()
    return pa.table({name: pa.array(column.array, from_pandas=True) for name, column in columns})


def conformed(table: pd.DataFrame, schema: pa.Schema, can_widen: bool) -> pa.Table:
    """A chunk in the file's types. Arrow refuses a cast that would change a whole number.

    It rounds doubles to single precision silently, so that is refused here if writing `can_widen`.
    """
    try:
        chunk = to_arrow(table)
        for own, wanted in zip(chunk.schema.types, schema.types, strict=False) if can_widen else ():
            own, wanted = (it.value_type if is_list(it) else it for it in (own, wanted))
            if (own, wanted) == (pa.float64(), pa.float32()):
                raise NarrowTypeError("a column has more digits in a later file")
        return chunk.cast(schema)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise NarrowTypeError(f"a column changes its type between the files: {error}") from None


def write_parquet(file: IO[bytes], content: Content) -> None:
    schema, tables, attributes, statement = content
    described = schema.with_metadata({ATTRIBUTES: json.dumps(attributes)})
    # Measured values rarely repeat, so a dictionary of them only costs time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(
        file, described, use_dictionary=repeating, write_page_checksum=True
    ) as writer:
        rows = 0
        for table in tables:
            rows += len(table)
            if len(table):
                writer.write_table(table)
        if (generation := statement()) is not None:
            writer.add_key_value_metadata({GENERATION_KEY: generation.to_json(rows)})


def write_text(file: IO[bytes], content: Content, separator: str) -> None:
    schema, tables, attributes, _ = content
    if lists := [field.name for field in schema if is_list(field.type)]:
        raise ValueError(
            f"a text table cannot hold the lists in {listing(lists, 5)}; "
            f"take one entry, as in {lists[0]}[0], or write Parquet or ROOT"
        )
    units = attributes.get("units", {})
    skimmed = attributes.get("skimmed")
    streams = {
        "weight": attributes.get("streams") or (simulated(attributes) or Generation()).streams
    }
    header = [
        join_header(name, units.get(name), name == skimmed, streams.get(name, ()))
        for name in schema.names
    ]
    header = marked(pa.array(header, pa.string())).to_pylist()
    for position, table in enumerate(tables):
        options = pyarrow.csv.WriteOptions(include_header=position == 0, delimiter=separator)
        cells = pa.table([as_cells(column) for column in table.columns], names=header)
        pyarrow.csv.write_csv(cells, file, options)


def as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        # A row of empty cells would be skipped on reading, and the rows would no longer line up.
        return column.fill_null(np.nan)
    return marked(column) if column.type in (pa.string(), pa.large_string()) else column


def write_root(file: IO[bytes], content: Content) -> None:
    import uproot

    from observables.formats.root import UNITS_KEY

    schema, tables, attributes, statement = content
    # ROOT would take the brackets in Muon_pt[0] for an array's size.
    names = {re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_"): name for name in schema.names}
    if len(names) < len(schema) or "" in names:
        clashing = [name for name in schema.names if name not in names.values()] or [names[""]]
        raise ParameterError(
            f"{listing(clashing)} has no branch name of its own; rename with ",
            Argument("definitions"),
        )
    units = attributes.get("units", {})
    # uproot closes the file that it is given, which must stay open until it is renamed.
    duplicate = os.fdopen(os.dup(file.fileno()), "r+b")
    # Measured values shrink no further under zlib, which takes five times as long.
    with uproot.recreate(duplicate, compression=uproot.ZSTD(1)) as output:
        stated = {branch: units[name] for branch, name in names.items() if name in units}
        output[UNITS_KEY] = json.dumps(
            formats.UNITS.stamped({"units": stated, "jets": attributes.get("jets")})
        )
        types = {branch: branch_type(schema.field(name).type) for branch, name in names.items()}
        tree = output.mktree(TREE_NAME, types)
        for table in tables:
            if len(table):
                tree.extend({key: branch_values(name, table[name]) for key, name in names.items()})
        if (generation := statement()) is not None:
            branches = {name: branch for branch, name in names.items()}
            weight = branches.get(generation.weight or "", generation.weight)
            output[GENERATION_KEY] = replace(generation, weight=weight).to_json(tree.num_entries)


def branch_type(arrow_type: pa.DataType) -> str:
    if is_list(arrow_type):
        return f"var * {branch_type(arrow_type.value_type)}"
    if arrow_type in (pa.string(), pa.large_string()):
        return "string"
    return str(np.dtype(arrow_type.to_pandas_dtype()))


def branch_values(name: str, column: pa.ChunkedArray) -> Any:
    import awkward as ak

    if column.null_count and not pa.types.is_floating(column.type):
        raise ValueError(f"a ROOT branch cannot mark the missing values of {name!r}; write Parquet")
    values = values_of(column)
    if isinstance(values, Lists):
        return ak.unflatten(values.values, values.counts)
    return ak.Array(values.tolist()) if values.dtype == object else values


WRITERS: dict[str, Writer] = {
    ".parquet": write_parquet,
    ".csv": partial(write_text, separator=","),
    ".tsv": partial(write_text, separator="\t"),
    ".root": write_root,
}
