"""What a run learned, as observables, and how that run read its events."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dcsr.tables.files import note_input
from dcsr.tables.stored import formats
from dcsr.tables.syntax import with_numbers_enclosed
from dcsr.tables.units import parse_unit
from dcsr.tables.wording import Argument
from experiments.samples.reading import Reading, options_of
from experiments.store.migrations.definitions import with_linked_components
from experiments.wording import as_flag
from observables.base.options import Options
from observables.reading.events import Events
from stats.base.estimates import Flags

READING_FILE = "reading.json"
SELECTION_FILE, SEARCH_FILE = "selection.skops", "search.json"
RESULT_FILES = ("formula.json", SELECTION_FILE)
# The fields of `Options` that say what a column's values mean.
SAVED_OPTIONS = ("units", "mapping", "definitions", "missing", "genuine")
NAMING = ("mapping", "definitions")


@dataclass(frozen=True, eq=False)
class Renamed:
    """An observable under another name."""

    observable: Any
    name: str

    def __getattr__(self, attribute: str) -> Any:
        return getattr(self.observable, attribute)

    def __call__(self, table: Any) -> Any:
        return self.observable(table)


def result_files(run: Path) -> list[Path]:
    """A run folder's formula and its selection, as far as it has them; or the file given."""
    # Imported here so that a run without formulas need not wait for them.
    from experiments.store.runs import formula_files

    if several := formula_files(run):
        return several
    files = [run / name for name in RESULT_FILES] if run.is_dir() else [run]
    if found := [file for file in files if file.is_file()]:
        return found
    raise FileNotFoundError(
        f"{run} is no run folder with {' or '.join(RESULT_FILES)}, and no such file"
    )


def load_learned(run: Path, trusted: Sequence[str] = ()) -> Any:
    """A run's formula or, if it has none, its selection. `trusted` names classes for skops."""
    from experiments.store.runs import load_formula, require_one_formula

    require_one_formula(run)
    file = result_files(run)[0]
    if file.suffix == ".skops":
        from stats.classifiers.selection import Selection

        return Selection.load(file, trusted=trusted)
    return load_formula(file)


def seen_by(run: Path, learned: Any, table: Any, only_seen: bool = False) -> Flags:
    """The rows that trained a formula or chose a selection's inputs, and so would bias it.

    A selection's other training events are scored out of fold, and so do not count. Unless
    `only_seen` is set, a formula's rows include those that only its cuts kept from training, so
    that the rest are a fair sample.
    """
    is_selection = hasattr(learned, "choosing")
    if is_selection and learned.choosing is None and not (folder_of(run) / SEARCH_FILE).exists():
        return np.zeros(len(table), bool)
    if is_selection or only_seen or learned.training_events is None:
        return learned.seen(table)
    return learned.training_events.training_side(table)


def folder_of(run: Path) -> Path:
    return run if run.is_dir() else run.parent


@dataclass(frozen=True)
class Choice:
    """One use of an option: `value` for the name or pattern `key`, in a field of `Options`."""

    field: str
    key: str
    value: Any
    # Whether the run was made when a definition changed only its own column.
    is_unlinked: bool = False

    def __str__(self) -> str:
        value = f"{self.value:.7g}" if isinstance(self.value, float) else self.value
        flag = as_flag(Argument(self.field))
        everywhere = self.key == "*" and self.field != "units"
        return f"{flag} {value if everywhere else f'{self.key}={value}'}"

    @property
    def corrects_a_column(self) -> bool:
        """Whether a definition uses the column that it replaces, as `met=met*k` does."""
        pattern = rf"(?<!\w){re.escape(self.key)}(?!\w)"
        return self.field == "definitions" and re.search(pattern, self.value) is not None

    def is_settled_by(self, options: Options) -> bool:
        # A correction such as `met=1.1*met` builds on the mapping of that name.
        if self.field == "mapping":
            defined = Choice("definitions", self.key, options.definitions.get(self.key, self.key))
            return self.key in options.mapping or not defined.corrects_a_column
        if self.field == "definitions":
            is_mapped = self.key in options.mapping and not self.corrects_a_column
            return is_mapped or self.key in options.definitions
        if self.field == "units":
            return self.key in options.units
        return self.value in options.genuine or (self.key, self.value) in options.missing

    def added_to(self, options: Options) -> Options:
        earlier = getattr(options, self.field)
        changed: dict[str, Any] = {
            self.field: {**earlier, self.key: self.value}
            if isinstance(earlier, dict)
            else [*earlier, self.value if self.field == "genuine" else (self.key, self.value)]
        }
        # A definition of this name that is there already is the user's own, and so a present one.
        if self.is_unlinked and self.key not in options.definitions:
            changed["unlinked"] = [*options.unlinked, self.key]
        return replace(options, **changed)


def save_reading(reading: Reading | None, run: Path) -> None:
    """Record what the values of a run's inputs meant, for those who apply it."""
    options = options_of(reading)
    formats.READING.save(run / READING_FILE, {it: getattr(options, it) for it in SAVED_OPTIONS})


def saved_choices(run: Path) -> list[Choice]:
    path = folder_of(run) / READING_FILE
    if not path.exists():
        return []
    note_input(path)
    with formats.READING.opened(path) as saved:
        return [
            *(
                Choice(it, key, str(text), is_unlinked=saved.get("unlinked", False))
                for it in NAMING
                for key, text in saved[it].items()
            ),
            *(Choice("units", key, parse_unit(unit)) for key, unit in saved["units"].items()),
            *(Choice("missing", str(key), float(value)) for key, value in saved["missing"]),
            *(Choice("genuine", "*", float(value)) for value in saved["genuine"]),
        ]


def read_as_in_run(events: Events, *runs: Path) -> Events:
    """Adopt the runs' reading options, where the files allow it and the user gave no other."""
    choices = dict.fromkeys(choice for run in runs for choice in saved_choices(run))
    pending = [choice for choice in choices if not choice.is_settled_by(events.options)]
    # Two passes are needed, since mappings, definitions and units may depend on each other.
    for choice in pending * 2:
        if choice in pending and (changed := adopting(events, choice)) is not None:
            events = changed
            pending.remove(choice)
            print(f"As in the run: {choice}", file=sys.stderr)
    for choice in pending:
        if choice.is_settled_by(events.options):
            raise ValueError(f"the runs differ on {choice}; apply them one at a time")
        if choice.corrects_a_column and choice.key in events.columns:
            raise ValueError(
                f"the run has {choice}, which these files do not allow; if their column needs no "
                f"such change, pass --define '{choice.key}={choice.key}'"
            )
        if choice.field in NAMING:
            print(f"Left out, as these files do not allow it: {choice}", file=sys.stderr)
    if not events.options.unlinked:
        return events
    older = [run for run in runs if any(it.is_unlinked for it in saved_choices(run))]
    return with_linked_components(events, older, inputs_of)


def inputs_of(run: Path) -> list[str]:
    return [name for file in result_files(run) for name in load_learned(file).inputs]


def adopting(events: Events, choice: Choice, is_retry: bool = False) -> Events | None:
    """The events with one more option, unless it does not fit them or changes a known unit."""
    if choice.is_settled_by(events.options):
        return None
    try:
        changed = Events(events.paths, choice.added_to(events.options), events.first.source)
    except ValueError:
        if is_retry or choice.field != "definitions":
            return None
        # A stored `met/1000` has to give what the run learned from, whatever was meant by it.
        return adopting(events, replace(choice, value=with_numbers_enclosed(choice.value)), True)
    known = (column for column in events.first.stored.values() if column.unit is not None)
    return changed if all(changed.first.stored[it.name].unit == it.unit for it in known) else None
