"""A trained selection: an observable that can be saved and applied to new events."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import numpy as np
import pandas as pd

from dcsr.tables.files import note_input, write_bytes
from dcsr.tables.fingerprints import fingerprints
from dcsr.tables.frames import as_frame, in_units
from dcsr.tables.identity import Identity
from dcsr.tables.training_events import TrainingEvents
from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.inputs import numeric_columns
from stats.classifiers.training import score
from stats.display import Row, Tabulated

FILE_NAME = "selection.skops"
_FORMAT, _VERSION = "dcsr-selection", 2
_MAX_UNPACKED_BYTES = 2**31
_OWN_TYPES = (
    "dcsr.estimators.features.SymbolicFeatures",
    "stats.classifiers.boosting.BoostedTrees",
    "stats.classifiers.discriminants.BinnedLikelihood",
    "stats.classifiers.discriminants.Fisher",
    "stats.classifiers.forest.Forest",
    "numpy.dtype",
)
# A damaged archive, other content, or a class that the installed libraries no longer have.
_UNREADABLE = (
    *(BadZipFile, zlib.error, EOFError, RuntimeError),
    *(LookupError, TypeError, ValueError, AttributeError, ImportError),
)


@dataclass(frozen=True)
class Selection(Tabulated):
    """The classifiers of all folds. Called on a table, it gives each event a score from −1 to 1.

    A training event, or a varied copy of one, is scored by the classifier that never saw it. Any
    other goes to a classifier that its event number or entry picks, so that both follow one
    distribution. `choosing` is None in a file with no record of the events that chose the inputs.
    """

    name: str
    inputs: tuple[str, ...]
    units: dict[str, str]
    models: tuple[Any, ...]
    training: TrainingEvents
    training_folds: Indices
    choosing: TrainingEvents | None = None

    unit = ""

    def __call__(self, table: Any) -> Floats:
        events = self._events(table)
        inputs = in_units(numeric_columns(events, self.inputs), self.units)
        if self.training.identity is None:
            # A file of version 1 keeps the scores that it has always given.
            others = (fingerprints(inputs.to_numpy().T) % len(self.models)).astype(int)
        else:
            others = (Identity.of(events).place(0) * len(self.models)).astype(int)
        recorded = self.training.find(events)
        folds = np.where(recorded < 0, others, self.training_folds[recorded])
        scores = np.empty(len(inputs))
        for fold in np.unique(folds):
            scores[folds == fold] = score(self.models[fold], inputs[folds == fold])
        return scores

    def seen(self, table: Any) -> Flags:
        """The events that chose the inputs, to which no fold is blind. Take no figure on them.

        Without a record of those, every training event may be one.
        """
        return (self.training if self.choosing is None else self.choosing).seen(self._events(table))

    def _events(self, table: Any) -> pd.DataFrame:
        events = as_frame(table)
        if np.ndim(table) == 2 and not hasattr(table, "columns"):
            if events.shape[1] != len(self.inputs):
                raise ValueError(f"the selection takes the columns {', '.join(self.inputs)}")
            events.columns = list(self.inputs)
        return events

    def _rows(self) -> list[Row]:
        return [{"Input": name, "Unit": self.units.get(name)} for name in self.inputs]

    def _caption(self) -> str:
        return f"The selection {self.name}, of {len(self.models)} classifiers."

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a skops file, which holds arrays and class names but no code."""
        import skops.io  # It imports all of scikit-learn.

        content = {field.name: getattr(self, field.name) for field in fields(self)}
        content |= {it: content[it] and content[it].arrays() for it in ("training", "choosing")}
        packed = skops.io.dumps(
            {"format": _FORMAT, "version": _VERSION, **content}, compression=ZIP_DEFLATED
        )
        write_bytes(path, packed, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path, *, trusted: Sequence[str] = ()) -> "Selection":
        """Read a saved selection, or that of a `dcsr bdt` folder.

        Classes other than this package's and those that skops trusts must be named in `trusted`.
        """
        import skops.io

        file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        note_input(file)
        try:
            with ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > _MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to over 2 GB")
            types = skops.io.get_untrusted_types(file=file)
            if foreign := sorted(set(types) - {*_OWN_TYPES, *trusted}):
                raise ValueError(
                    f"it holds {', '.join(foreign)}; if you trust the file, name each such class "
                    "with --trust, or in `trusted`"
                )
            content = skops.io.load(file, trusted=types)
            if content["format"] != _FORMAT:
                raise ValueError("it holds something else")
            if content["version"] > _VERSION:
                raise ValueError(f"it has version {content['version']}; update dcsr to read it")
            content = _from_version_1(content) if content["version"] == 1 else content
            units = {name: content["units"].get(name) for name in content["inputs"]}
            for key in ("training", "choosing"):
                content[key] = content[key] and TrainingEvents.from_arrays(content[key], units)
            return cls(**{it.name: content[it.name] for it in fields(cls)})
        except _UNREADABLE as error:
            raise ValueError(f"cannot read {file} as a selection: {error}") from error


def _from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 knew events only by hashes of their inputs."""

    def record(prints: Any) -> dict[str, Any] | None:
        arrays = TrainingEvents({}, {}, None, prints).arrays()
        return None if prints is None else arrays

    records = {key: record(content.get(f"{key}_keys")) for key in ("training", "choosing")}
    return content | records
