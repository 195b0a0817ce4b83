"""A trained selection: an observable that can be saved and applied to new events."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd

from dcsr.tables.files import note_input, write_bytes
from dcsr.tables.fingerprints import fingerprints
from dcsr.tables.frames import as_frame, in_units
from dcsr.tables.identity import Identity
from dcsr.tables.stored import formats
from dcsr.tables.stored.moved_names import MOVED
from dcsr.tables.training_events import TrainingEvents
from dcsr.tables.wording import Argument, ParameterError
from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.inputs import numeric_columns
from stats.classifiers.training import score
from stats.display import Row, Tabulated

FILE_NAME = "selection.skops"
_MAX_UNPACKED_BYTES = 2**31
# A file names these classes as release 0.3.0 did, wherever they are now.
_OWN_TYPES = (
    "dcsr.estimators.features.SymbolicFeatures",
    "stats.boosting.BoostedTrees",
    "stats.discriminants.BinnedLikelihood",
    "stats.discriminants.Fisher",
    "stats.forest.BinnedBooster",
    "stats.forest.Forest",
    "numpy.dtype",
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
        inputs = in_units(numeric_columns(events, self.inputs, lists=True), self.units)
        folds, scores = self._folds(events, inputs), np.empty(len(inputs))
        for fold in np.unique(folds):
            scores[folds == fold] = score(self.models[fold], inputs[folds == fold])
        return scores

    def folds_of(self, table: Any) -> Indices:
        """For each event, which of the `models` scores it."""
        events = self._events(table)
        return self._folds(
            events, in_units(numeric_columns(events, self.inputs, lists=True), self.units)
        )

    def _folds(self, events: pd.DataFrame, inputs: pd.DataFrame) -> Indices:
        if self.training.identity is None:
            # A record without identities is from release 0.3.0, which chose the fold this way.
            others = (fingerprints(inputs.to_numpy().T) % len(self.models)).astype(int)
        else:
            others = (Identity.of(events).place(0) * len(self.models)).astype(int)
        recorded = self.training.find(events)
        return np.where(recorded < 0, others, self.training_folds[recorded])

    def seen(self, table: Any) -> Flags:
        """The events that chose the inputs, to which no fold is blind. Take no figure on them.

        Without a record of those, every training event may be one.
        """
        return (self.training if self.choosing is None else self.choosing).seen(self._events(table))

    def _events(self, table: Any) -> pd.DataFrame:
        events = as_frame(table)
        if not (hasattr(table, "columns") or hasattr(table, "fields")) and np.ndim(table) == 2:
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
        packed = _with_stored_names(skops.io.dumps(formats.SELECTION.stamped(content)))
        write_bytes(path, packed, overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path, *, trusted: Sequence[str] = ()) -> "Selection":
        """Read a saved selection, or that of a `dcsr bdt` folder.

        Classes other than this package's and those that skops trusts must be named in `trusted`.
        """
        import skops.io

        file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        note_input(file)
        with formats.SELECTION.reading(file):
            with ZipFile(file) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            if unpacked > _MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to over 2 GB")
            types = skops.io.get_untrusted_types(file=file)
            if foreign := sorted(set(types) - {*_OWN_TYPES, *trusted}):
                raise ParameterError(
                    f"it holds {', '.join(foreign)}; if you trust the file, name each such class "
                    "with ",
                    Argument("trusted"),
                )
            try:
                stored = skops.io.load(file, trusted=types)
            except (ImportError, RuntimeError) as error:
                raise ValueError(f"the installed libraries cannot rebuild it ({error})") from error
            return cls(**_field_values(formats.SELECTION.upgraded(stored)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle of release 0.3.0 has the fields of a file of version 1."""
        if "training" not in state:
            state = _field_values(formats.SELECTION.migrations[1](state))
        vars(self).update(state)


def _field_values(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Selection`, from the content of its file."""
    values = {field.name: content[field.name] for field in fields(Selection)}
    units = {name: values["units"].get(name) for name in values["inputs"]}
    for key in ("training", "choosing"):
        values[key] = values[key] and TrainingEvents.from_arrays(values[key], units)
    return values


def _with_stored_names(archive: bytes) -> bytes:
    """A skops archive, compressed, in which each class that has moved has its first name."""
    stored_names = {present: stored for stored, present in MOVED.items()}

    def renamed(node: dict[str, Any]) -> dict[str, Any]:
        if name := stored_names.get(f"{node.get('__module__')}.{node.get('__class__')}"):
            node["__module__"], _, node["__class__"] = name.rpartition(".")
        return node

    packed = io.BytesIO()
    with ZipFile(io.BytesIO(archive)) as source, ZipFile(packed, "w", ZIP_DEFLATED) as target:
        for member in source.namelist():
            content = source.read(member)
            if member == "schema.json":
                content = json.dumps(json.loads(content, object_hook=renamed)).encode()
            target.writestr(member, content)
    return packed.getvalue()
