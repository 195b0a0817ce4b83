"""Results as JSON and back: arrays, tables, splines, formulas and this project's dataclasses."""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from dcsr import Formula
from stats.curve_plots import thinned
from stats.cuts.curves import SicCurve

OWN_PACKAGES = ("stats", "observables", "experiments")


def encode(value: Any) -> Any:
    """Lists and scalars stay as they are, and anything else becomes `{sort: content}`."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value))}
    if isinstance(value, Mapping):
        return {"mapping": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        items = value.ravel().tolist()
        return {
            "array": [
                value.dtype.str,
                value.shape,
                encode(items) if value.dtype == object else items,
            ]
        }
    if isinstance(value, pd.DataFrame):
        columns = {name: value[name].to_numpy() for name in value}
        return {"table": encode([columns, value.index.to_numpy(), value.attrs])}
    if isinstance(value, BSpline):
        return {"spline": encode([value.t, value.c, value.k])}
    if isinstance(value, Formula):
        return {"formula": value.to_dict()}
    if isinstance(value, SicCurve):
        # A figure needs only a few hundred of a curve's points.
        value = thinned(value)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": [type(value).__module__, type(value).__name__, encode(fields)]}
    raise TypeError(f"a stage's result cannot hold a {type(value).__name__}")


def decode(stored: Any) -> Any:
    match stored:
        case list():
            return [decode(item) for item in stored]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"mapping": pairs}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"array": [dtype, shape, items]}:
            return np.fromiter(decode(items), dtype, len(items)).reshape(shape)
        case {"table": parts}:
            columns, index, attributes = decode(parts)
            table = pd.DataFrame(columns, index=index)
            table.attrs = attributes
            return table
        case {"spline": parts}:
            return BSpline(*decode(parts))
        case {"formula": formula}:
            return Formula.from_dict(formula)
        case {"record": [module, name, fields]}:
            return _record(module, name, decode(fields))
    return stored


def _record(module: str, name: str, fields: dict[str, Any]) -> Any:
    """Filled in directly, so that a stored file can call nothing."""
    own = module.partition(".")[0] in OWN_PACKAGES
    sort: Any = getattr(import_module(module), name, None) if own else None
    if not (isinstance(sort, type) and dataclasses.is_dataclass(sort)):
        raise ValueError(f"{module}.{name} is no result type")
    if fields.keys() != {field.name for field in dataclasses.fields(sort)}:
        raise ValueError(f"{module}.{name} has other fields now")
    record = object.__new__(sort)
    for field, value in fields.items():
        object.__setattr__(record, field, value)
    return record
