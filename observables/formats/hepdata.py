"""HEPData's tables, as the YAML of a submission or the CSV of a download."""

import csv
import re
import warnings
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.arrays import Floats
from dcsr.tables.files import note_input
from dcsr.tables.headers import RETYPED
from dcsr.tables.units import Unit, parse_unit
from observables.formats.source import FileError

MAX_BYTES = 20_000_000
# Older records have their units in capitals, in which pint would read PB as petabytes.
_WORDS = {
    **RETYPED,
    **{unit.upper(): unit for unit in ("fb", "pb", "nb", "mb", "ps", "ns", "mm", "cm", "sr")},
    **dict.fromkeys(("MUB", "mub"), "ub"),
}
_COUNTED = re.compile(r"^(number of )?(events?|entries|counts?)\b( ?/ ?bin$| per bin$)?", re.I)
_RANGE = re.compile(r"\s*(-?[\d.]+)\s*-\s*(-?[\d.]+)\s*")


@dataclass(frozen=True)
class Column:
    """A variable. A dependent one has the signed shifts (plus, minus) of each source of error."""

    name: str
    unit_text: str
    values: Floats
    errors: dict[str, Floats]

    @property
    def unit(self) -> Unit:
        text = re.sub(r"\\(mathrm|text|rm)\b|\\[,;! ]|[${}]", "", self.unit_text).replace(
            "\\mu", "u"
        )
        text = re.sub(
            "[A-Za-z]+", lambda word: _WORDS.get(word[0], word[0]), _COUNTED.sub("1", text)
        )
        try:
            return parse_unit(text) if text else None
        except ValueError:
            warnings.warn(
                f"the unit {self.unit_text!r} of {self.name!r} is unknown, so it is left out",
                stacklevel=2,
            )
            return None


@dataclass(frozen=True)
class HepTable:
    """An independent variable's values are rows (low, high). A missing value is NaN."""

    independent: list[Column]
    dependent: list[Column]


def is_hepdata(path: Path) -> bool:
    if path.suffix.lower() in (".yaml", ".yml"):
        return True
    with path.open("rb") as file:
        return file.read(8).lstrip(b'\xef\xbb\xbf" ').startswith(b"#:")


def read_hepdata(path: Path) -> HepTable:
    import yaml

    note_input(path)
    if path.stat().st_size > MAX_BYTES:
        raise FileError(f"{path} is too large for a HEPData table: over {MAX_BYTES:,} bytes")
    try:
        text = path.read_text("utf-8-sig")
        stored = _from_csv(text) if path.suffix.lower() == ".csv" else yaml.safe_load(text)
        table = HepTable(
            [_independent(each) for each in stored["independent_variables"]],
            [_dependent(each) for each in stored["dependent_variables"]],
        )
        if len({len(it.values) for it in (*table.independent, *table.dependent)}) != 1:
            raise ValueError("its variables differ in length")
        if not (table.independent and table.dependent):
            raise ValueError("it needs an independent and a dependent variable")
    except (
        yaml.YAMLError,
        csv.Error,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise FileError(f"{path} cannot be read as one HEPData table: {cause[:200]}") from None
    return table


def _column(stored: Any, values: Any, errors: dict[str, Floats]) -> Column:
    header = stored["header"]
    if not all(isinstance(header.get(key) or "", str | int | float) for key in ("name", "units")):
        raise ValueError("a variable's name and unit must be text")
    return Column(str(header["name"]), str(header.get("units") or ""), np.array(values), errors)


def _independent(stored: Any) -> Column:
    def ends(row: Any) -> tuple[float, float]:
        if "low" in row and "high" in row:
            return float(row["low"]), float(row["high"])
        # Many records have a bin as the text "800 - 1000".
        found = isinstance(row["value"], str) and _RANGE.fullmatch(row["value"])
        return (float(found[1]), float(found[2])) if found else (float(row["value"]),) * 2

    return _column(stored, [ends(row) for row in stored["values"]], {})


def _dependent(stored: Any) -> Column:
    rows = stored["values"]
    values = [np.nan if row["value"] in ("-", "") else float(row["value"]) for row in rows]
    errors: dict[str, Floats] = {}
    for place, (row, value) in enumerate(zip(rows, values, strict=True)):
        labels: list[str] = []
        for error in row.get("errors") or ():
            label = error.get("label") or "error"
            if not isinstance(label, str | int):
                raise ValueError("an error's label must be text")
            labels.append(str(label))
            label = f"{label}_{repeat}" if (repeat := labels.count(str(label))) > 1 else str(label)
            if "symerror" in error:
                shifts = np.array([1, -1]) * _shift(error["symerror"], value)
            else:
                shifts = np.array(
                    [_shift(error["asymerror"][it], value) for it in ("plus", "minus")]
                )
            errors.setdefault(label, np.zeros((2, len(rows))))[:, place] = shifts
    return _column(stored, values, errors)


def _shift(stored: Any, value: float) -> float:
    if isinstance(stored, str) and stored.strip().endswith("%"):
        return float(stored.strip()[:-1]) / 100 * abs(value)
    return 0.0 if stored in ("", "-") else float(stored)


def _from_csv(text: str) -> dict[str, Any]:
    """The same table as its YAML has it. Each dependent variable has its own block of lines."""
    lines = (line for line in text.splitlines() if not line.lstrip('"').startswith("#:"))
    rows = ([cell.strip() for cell in row] for row in csv.reader(lines, skipinitialspace=True))
    blocks = [list(block) for is_filled, block in groupby(rows, any) if is_filled]
    independent, dependent = [], []
    for header, *body in blocks:
        if len(header) < 2 or not all(header) or any(len(row) != len(header) for row in body):
            raise ValueError("each row needs one value under each title, with commas between them")
        columns = list(zip(*body, strict=True))
        pluses = [at for at, name in enumerate(header[:-1]) if name.endswith(" +")]
        own = min(pluses, default=len(header)) - 1
        if header[own + 1 :] != [header[at][:-1] + sign for at in pluses for sign in "+-"]:
            raise ValueError("each error needs the two columns 'NAME +' and 'NAME -'")
        values = [
            {
                "value": row[own],
                "errors": [
                    {"label": header[at][:-2], "asymerror": {"plus": row[at], "minus": row[at + 1]}}
                    for at in pluses
                ],
            }
            for row in body
        ]
        dependent.append({"header": _header(header[own]), "values": values})
        found: dict[str, list[dict[str, str]]] = {}
        for title, column in zip(header[:own], columns, strict=False):
            name, _, end = title.rpartition(" ")
            name, key = (name, end.lower()) if end.lower() in ("low", "high") else (title, "value")
            for entry, cell in zip(found.setdefault(name, [{} for _ in body]), column, strict=True):
                entry[key] = cell
        independent.append([{"header": _header(k), "values": it} for k, it in found.items()])
    if any(each != independent[0] for each in independent):
        raise ValueError("its blocks have different bins; use its YAML file")
    return {"independent_variables": independent[0], "dependent_variables": dependent}


def _header(title: str) -> dict[str, str]:
    found = re.fullmatch(r"(.*\S) \[([^\[\]]*)\]", title)
    return {"name": found[1], "units": found[2]} if found else {"name": title}
