"""Arrow tables as columns, for the formats that Arrow reads."""

from collections.abc import Iterable, Iterator, Mapping

import pyarrow as pa
import pyarrow.compute as pc

from dcsr.tables.headers import split_header
from dcsr.tables.lists import Lists, Values
from observables.expressions.columns import Column, Kind
from observables.formats.source import Chunk, Source


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def kind_of(arrow_type: pa.DataType) -> Kind | None:
    if pa.types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type)
    if pa.types.is_boolean(arrow_type):
        return "condition"
    if pa.types.is_integer(arrow_type):
        return "integer"
    if pa.types.is_floating(arrow_type) or pa.types.is_null(arrow_type):
        return "real"
    return (
        "text" if pa.types.is_string(arrow_type) or pa.types.is_large_string(arrow_type) else None
    )


def leaves(
    arrow_type: pa.DataType, route: tuple[str, ...], depth: int = 0
) -> Iterator[tuple[tuple[str, ...], Kind | None, bool]]:
    """Each value inside records and lists: its route, its kind if readable, and if it is jagged."""
    arrow_type = getattr(arrow_type, "storage_type", arrow_type)
    if pa.types.is_struct(arrow_type):
        for field in arrow_type:
            yield from leaves(field.type, (*route, field.name), depth)
    elif is_list(arrow_type):
        yield from leaves(arrow_type.value_type, route, depth + 1)
    else:
        kind = kind_of(arrow_type)
        readable = depth == 0 or (depth == 1 and kind != "text")
        yield route, kind if readable else None, depth > 0


def values_of(array: pa.Array | pa.ChunkedArray, route: tuple[str, ...] = ()) -> Values:
    """The values at the end of a route through records, with NaN for nulls."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    array = getattr(array, "storage", array)
    if is_list(array.type):
        return Lists.from_arrow(array, lambda entries: values_of(entries, route))
    if route:
        return values_of(pc.struct_field(array, [route[0]]), route[1:])
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_null(array.type) or (array.null_count and pa.types.is_boolean(array.type)):
        array = array.cast(pa.float64())
    if pa.types.is_float16(array.type):
        array = array.cast(pa.float32())
    return array.to_numpy(zero_copy_only=False)


class ArrowSource(Source):
    """A file with an Arrow schema. A record's fields become columns such as `Muon.pt`."""

    def describe_schema(self, fields: Iterable[pa.Field], units: Mapping[str, str]) -> None:
        self.routes: dict[str, tuple[str, ...]] = {}
        columns = []
        for field in fields:
            for route, kind, jagged in leaves(field.type, (field.name,)):
                key = ".".join(route)
                name, unit = split_header(key)
                if kind is None:
                    self.unreadable.append(name)
                    continue
                self.routes[name] = route
                unit = self.checked(name, units[key]) if units.get(key) is not None else unit
                columns.append(Column(name, unit, kind, jagged))
        self.describe(columns)

    def chunk(self, batch: pa.RecordBatch, names: list[str]) -> Chunk:
        return {
            name: values_of(batch[self.routes[name][0]], self.routes[name][1:]) for name in names
        }
