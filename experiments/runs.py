"""The files of a run folder: its formulas, and which events they have seen."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from dcsr import Formula
from dcsr.tables.arrays import Table, stated_units
from dcsr.tables.files import note_input
from dcsr.tables.units import conversion
from experiments.output import write_bytes, write_json

RUN_FORMAT: dict[str, Any] = {"format": "dcsr-run", "version": 1}
FRONT_FORMAT: dict[str, Any] = {"format": "dcsr-front", "version": 1}
SETTINGS_FILE, FRONT_FILE, SEEN_FILE = "settings.json", "front.json", "seen.npz"
FORMULA_FILE, CALIBRATION_FILE = "formula.json", "calibration.json"


def load_formula(run: str | Path) -> Formula:
    """The formula of a run folder, or of a formula file."""
    path = _formula_file(run)
    if not path.is_file():
        raise FileNotFoundError(
            f"{run} is neither a run folder with a {FORMULA_FILE} nor a formula file"
        )
    return Formula.load(path)


def load_front(run: str | Path) -> list[Formula]:
    """A run's best formula of each size, from the smallest up."""
    path = Path(run) / FRONT_FILE
    if not path.is_file():
        raise FileNotFoundError(f"{run} is no run folder with a {FRONT_FILE}")
    note_input(path)
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != FRONT_FORMAT["version"]:
            raise ValueError("it was written by a newer dcsr")
        return [Formula.from_dict(row["formula"]) for row in stored["front"]]
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def save_results(
    folder: Path, model: Any, seen: Table, merged: Any = None, rows: Any = slice(None)
) -> None:
    """A fitted estimator's formulas, and a record of the events that it was fitted on.

    `merged` is the front of many runs, which then takes the place of the estimator's own.
    `rows` picks those events from `seen`, which spares a copy of a large table.
    """
    front = model.front_
    if merged is not None:
        front = merged.assign(chosen=[each == model.formula_ for each in merged["formula"]])
    record_seen(folder, model.formula_, seen, front["formula"], rows)
    write_json(folder / FORMULA_FILE, model.formula_.to_dict())
    if hasattr(model, "calibration_"):
        write_json(folder / CALIBRATION_FILE, model.calibration_.to_dict())
    records = front.replace([np.inf, -np.inf], None).to_dict("records")
    rows = [row | {"formula": row["formula"].to_dict()} for row in records]
    write_json(folder / FRONT_FILE, FRONT_FORMAT | {"front": rows})


def record_seen(
    folder: Path, learned: Any, seen: Table, others: Iterable[Formula] = (), rows: Any = slice(None)
) -> None:
    """Store what it takes to recognise these events, for a formula or selection and any others."""
    units = {name: each.units.get(name) for each in (learned, *others) for name in each.inputs}
    names = sorted(units)
    marks = np.array([_marks(seen, name, units[name])[rows] for name in names])
    content = io.BytesIO()
    np.savez(content, version=1, names=np.array(names, dtype=str), marks=marks)
    write_bytes(folder / SEEN_FILE, content.getvalue())


def seen_rows(run: str | Path, table: Table) -> NDArray[np.bool_]:
    """Which rows the run trained or chose on, recognised by the values of the formula's inputs.

    A formula file counts as part of the run in whose folder it lies.
    """
    formula = load_formula(run)
    return recorded_rows(_formula_file(run).parent, formula, table, len(formula(table)))


def recorded_rows(folder: Path, learned: Any, table: Table, rows: int) -> NDArray[np.bool_]:
    """The rows that `record_seen` stored there for this formula or selection."""
    record, inputs = folder / SEEN_FILE, learned.inputs
    nothing = np.zeros(rows, dtype=bool)
    if not record.exists():
        return nothing
    note_input(record)
    try:
        with record.open("rb") as file, np.load(file) as stored:
            if stored["version"] != 1:
                raise ValueError("it was written by a newer dcsr")
            theirs = dict(zip(stored["names"].tolist(), stored["marks"], strict=True))
    except (ValueError, KeyError, EOFError, BadZipFile) as error:
        raise ValueError(f"cannot read {record}: {error}") from None
    if not inputs or not set(inputs) <= set(theirs):
        return nothing
    ours = [_marks(table, name, learned.units.get(name)) for name in inputs]
    return _recognised(ours, [theirs[name] for name in inputs])


def _formula_file(run: str | Path) -> Path:
    return Path(run) / FORMULA_FILE if Path(run).is_dir() else Path(run)


def _marks(table: Table, name: str, unit: str | None) -> NDArray[np.uint32]:
    """Single precision, so that an event is recognised after a change of unit or of file type."""
    factor = conversion(name, stated_units(table).get(name), unit)
    with np.errstate(over="ignore"):
        return (np.asarray(table[name], dtype=float) * factor).astype(np.float32).view(np.uint32)


def _recognised(*marks: Sequence[NDArray[np.uint32]]) -> NDArray[np.bool_]:
    """Which rows of the first columns of marks are among those of the second."""
    # Imported here so that `dcsr export` need not wait for pandas.
    import pandas as pd

    from stats.tables import fingerprints, recognised

    ours, theirs = (fingerprints(pd.DataFrame(np.array(it).view(np.float32).T)) for it in marks)
    return recognised(ours, theirs)
