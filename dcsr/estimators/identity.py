"""An estimator's settings and events, as a checkpoint remembers them."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from dcsr.estimators.tables import FitData
from dcsr.formulas.formula import Formula
from dcsr.search.checkpoint import ROWS, Identity
from dcsr.tables.arrays import blocks
from dcsr.tables.identity import signature
from dcsr.tables.operators import Operator, operator_set

# A resumed fit may change these. Those of the second row show in the seed and in the data.
_FREE = (
    *("generations", "max_time", "n_jobs", "callback", "checkpoint", "warm_start", "n_formulas"),
    *("name", "genuine", "random_state", "inputs", "units", "given", "decorrelate", "baseline"),
    "over",
)


def identity_of(model: Any, sample: FitData, **derived: Any) -> Identity:
    """`derived` are settings as they follow from the parameters and the table."""
    fields = [each for each in dataclasses.fields(model) if each.name not in _FREE]
    given = {each.name: getattr(model, each.name) for each in fields}
    defaults = [
        each.name
        for each in fields
        if each.name not in derived and _plain(given[each.name]) == _plain(each.default)
    ]
    settings = {"estimator": type(model).__name__, **given, **derived}
    settings["operators"] = operator_set(model.operators)
    settings["inputs"] = list(model.inputs_)
    settings |= {f"the unit of {name!r}": unit for name, unit in model.inputs_.items()}
    settings |= {f"the categories of {name!r}": it for name, it in model._categories.items()}

    counted = sample.weight != 0
    parts = {f"column {name!r}": values for name, values in sample.columns.items()}
    parts |= {f"the variable {name!r}": values for name, values in sample.extra.items()}
    parts |= {"the target": sample.target, "the weights": sample.weight}
    for (name, side, column), values in sample.varied.items():
        source = f"the variation {name!r}{' (down)' * side}" if name else "the nominal events"
        parts[f"{column!r} of {source}"] = values
    parts = {name: signature(values) for name, values in parts.items()}
    # Sums do not depend on the order of the rows.
    data = dict.fromkeys([*sorted(parts), ROWS], 0)
    for batch in blocks(len(counted)):
        rows = np.zeros(len(counted[batch]), np.uint64)
        for name in sorted(parts):
            bits = _mixed(parts[name][batch])
            data[name] += int(bits.sum(where=counted[batch]))
            rows = _mixed(rows + bits)
        data[ROWS] += int(rows.sum(where=counted[batch]))
    marks = {name: f"{total % 2**64:016x}" for name, total in data.items()}
    return Identity(model.seed_, _plain(settings), defaults, int(counted.sum()), marks)


def _mixed(values: Any) -> Any:
    bits = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits ^= bits >> np.uint64(29)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(32)
    return bits


def _plain(value: Any) -> Any:
    """As it comes back from JSON. An empty collection is the same setting as None."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()} or None
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value] or None
    if isinstance(value, Formula):
        return [str(value), value.definitions]
    if isinstance(value, Operator):
        return value.name if value.definition is None else f"{value.name}: {value.definition}"
    value = value.item() if isinstance(value, np.generic) else value
    return json.loads(json.dumps(value, default=str))
