"""The files of a run folder: its formulas, and which events they have seen."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dcsr import Formula
from dcsr.formulas.formula import SEEN_FILE
from dcsr.tables.arrays import Table
from dcsr.tables.files import atomic_write, note_input
from dcsr.tables.stored import formats
from experiments.store.output import write_json

if TYPE_CHECKING:
    from dcsr.tables.training_events import Split

SETTINGS_FILE, FRONT_FILE = "settings.json", "front.json"
FORMULA_FILE, CALIBRATION_FILE = "formula.json", "calibration.json"
SHORT_FILE, PARTS_FILE = "short.json", "parts.json"


def load_formula(run: str | Path) -> Formula:
    """The formula of a run folder, or of a formula file."""
    path = Path(run) / FORMULA_FILE if Path(run).is_dir() else Path(run)
    if not path.is_file():
        require_one_formula(Path(run))
        raise FileNotFoundError(
            f"{run} is neither a run folder with a {FORMULA_FILE} nor a formula file"
        )
    return Formula.load(path)


def formula_files(run: Path) -> list[Path]:
    """The formulas of a run with several targets or classes. Any other run has none of these."""
    if not (path := run / PARTS_FILE).is_file():
        return []
    note_input(path)
    with formats.PARTS.opened(path) as stored:
        files = [run / name for name in stored["formulas"]]
        if not all(file.resolve().is_relative_to(run.resolve()) for file in files):
            raise ValueError("it names a file outside its folder")
    return files


def require_one_formula(run: Path) -> None:
    if files := formula_files(run):
        raise ValueError(
            f"{run} has a formula for each target or class; name one, as in {files[0]}"
        )


def load_front(run: str | Path) -> list[Formula]:
    """A run's best formula of each size, from the smallest up."""
    path = Path(run) / FRONT_FILE
    if not path.is_file():
        require_one_formula(Path(run))
        raise FileNotFoundError(f"{run} is no run folder with a {FRONT_FILE}")
    note_input(path)
    with formats.FRONT.opened(path) as stored:
        return [Formula.from_dict(row["formula"]) for row in stored["front"]]


def save_results(
    folder: Path, model: Any, seen: Table = None, merged: Any = None, split: "Split | None" = None
) -> None:
    """A fitted estimator's formulas, and a record of its events, or of those in `seen`.

    `merged` is the front of many runs, which then takes the place of the estimator's own.
    """
    front = model.front_
    if merged is not None:
        front = merged.assign(chosen=[each == model.formula_ for each in merged["formula"]])
    short = model.short_formula()
    record_seen(folder, [model.formula_, short, *front["formula"]], seen, split)
    write_json(folder / SHORT_FILE, short.to_dict())
    write_json(folder / FORMULA_FILE, model.formula_.to_dict())
    if hasattr(model, "calibration_"):
        write_json(folder / CALIBRATION_FILE, model.calibration_.to_dict())
    records = front.replace([np.inf, -np.inf], None).to_dict("records")
    rows = [row | {"formula": row["formula"].to_dict()} for row in records]
    formats.FRONT.save(folder / FRONT_FILE, {"front": rows})


def record_seen(
    folder: Path, formulas: Iterable[Formula], seen: Table = None, split: "Split | None" = None
) -> None:
    """Store the record of some events, which serves every formula file in the folder.

    Without a table, they are the events that all the formulas were fitted on. `split` says how
    the test events were held out.
    """
    # Imported here so that `dcsr export` need not wait for pandas.
    from dcsr.tables.training_events import TrainingEvents

    formulas = list(formulas)
    units = {name: unit for formula in formulas for name, unit in formula.units.items()}
    if seen is None:
        records = [it.training_events for it in formulas if it.training_events]
        values = {name: values for it in records for name, values in it.values.items()}
        events = TrainingEvents(units, values, records[0].identity)
    else:
        events = TrainingEvents.of(seen, units)
    with atomic_write(folder / SEEN_FILE, overwrite=True) as file:
        np.savez(file, allow_pickle=False, **replace(events, split=split).arrays())
