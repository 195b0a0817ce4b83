"""List columns in the forms that users hold them in: Arrow, Awkward Array, or a list of arrays."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from dcsr.tables.arrays import bare
from dcsr.tables.lists import Lists


def is_awkward(values: Any) -> bool:
    # Awkward Array is slow to import, and whoever holds such an array has imported it already.
    return "awkward" in sys.modules and isinstance(values, sys.modules["awkward"].Array)


def _arrow_type(values: Any) -> Any:
    """The type of an Arrow array or of a pandas column that holds one, or else None."""
    if type(values).__module__.startswith("pyarrow"):
        return values.type
    return getattr(getattr(values, "dtype", None), "pyarrow_dtype", None)


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def is_jagged(values: Any) -> bool:
    """Whether a column holds a list for each event."""
    if isinstance(values, Lists):
        return True
    if is_awkward(values):
        return bool(values.ndim > 1)
    if (kind := _arrow_type(values)) is not None:
        return "list<" in str(kind).partition(":")[0]
    if hasattr(values, "dtype") and values.dtype != object:
        return bool(np.ndim(values) == 2)
    # An event with no objects may hold None or NaN, so the first entry alone does not tell.
    entries = (it for it in (values if _is_list(values) else ()) if not _is_absent(it))
    return _is_list(next(entries, None))


def _is_absent(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def to_lists(values: Any, label: str) -> Lists:
    """A column of lists of numbers, in their own type. An absent list is empty.

    An absent value within a list is NaN. `label` is what an error calls the column.
    """
    if isinstance(values, Lists):
        return values
    if is_awkward(values) and (lists := _viewed(values.layout)) is not None:
        return lists
    import pyarrow as pa

    refusal = ValueError(f"{label} does not hold one list of numbers for each event")
    if not is_jagged(values) and len(values):
        raise refusal
    try:
        array = _to_arrow(values)
        lists = Lists.from_arrow(array, lambda flat: flat.to_numpy(zero_copy_only=False))
        inner = array.type.value_type
    except (pa.ArrowException, TypeError, ValueError, AttributeError):
        raise refusal from None
    if pa.types.is_null(inner) or (pa.types.is_boolean(inner) and lists.values.dtype == object):
        return Lists(lists.counts, lists.values.astype(float))
    if lists.values.dtype.kind not in "biuf":
        raise refusal
    return lists


def _viewed(layout: Any) -> Lists | None:
    """Awkward's usual layout is ours, and needs no conversion. Any other gives None."""
    if not hasattr(layout, "offsets") or not layout.content.is_numpy or layout.parameters:
        return None
    values = layout.content.data
    is_plain = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf"
    return Lists.from_offsets(layout.offsets.data, values) if is_plain else None


def _to_arrow(values: Any) -> Any:
    import pyarrow as pa

    if is_awkward(values):
        return sys.modules["awkward"].to_arrow(values, extensionarray=False)
    if _arrow_type(values) is not None:
        return values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    entries = [np.empty(0) if _is_absent(it) else np.asarray(it, float) for it in values]
    return pa.array(entries, pa.large_list(pa.float64()))


def for_frame(values: Any, label: str) -> Any:
    """A column as a DataFrame can hold it, which for lists is an Arrow array."""
    import pandas as pd

    if isinstance(values, pd.Series) or not is_jagged(values):
        return bare(values.to_numpy() if is_awkward(values) else values)
    return pd.arrays.ArrowExtensionArray(to_lists(bare(values), label).to_arrow())


def flattened(table: Any) -> Any:
    """A table in which each field of an Awkward record is a column, as `Jet_pt` for `Jet.pt`.

    A table with no records is returned as it is.
    """
    if is_awkward(table) and table.fields:
        table = {name: table[name] for name in table.fields}
    if not isinstance(table, dict) or not any(map(_has_fields, table.values())):
        return table
    columns: dict[str, Any] = {}
    for name, values in table.items():
        if _has_fields(values):
            columns |= {f"{name}_{field}": it for field, it in flattened(values).items()}
        else:
            columns[name] = values
    return columns


def _has_fields(values: Any) -> bool:
    return is_awkward(values) and bool(values.fields)
