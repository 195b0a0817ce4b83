"""The histograms of a ROOT file."""

from pathlib import Path
from typing import Any

import hist
import numpy as np

from dcsr.tables.files import note_input
from observables.base.names import listing
from observables.formats.source import FileError

# Profiles derive from these classes too, but hold means instead of yields.
_CLASSES = tuple(f"TH{dimensions}{kind}" for dimensions in "123" for kind in "CSIFD")


def read_histograms(path: Path, directory: str | None = None) -> dict[str, hist.Hist]:
    """Every TH1, TH2 and TH3 in or below a directory, by its path from there, with its flow bins.

    Only a histogram whose errors are known has weighted storage.
    """
    import uproot  # It is slow to import.

    if not path.is_file():
        raise FileError(f"there is no file {path}")
    note_input(path)
    start = f"{directory.strip('/')}/" if directory else ""
    try:
        with uproot.open(path) as file:
            # A file may hold several cycles of one name, of which uproot reads the latest.
            every = [
                name for name, kind in file.classnames(cycle=False).items() if kind in _CLASSES
            ]
            found = {
                name.removeprefix(start): _converted(file[name])
                for name in every
                if name.startswith(start)
            }
    except Exception as error:
        # A damaged file can make uproot raise nearly anything.
        cause = str(error).strip().partition("\n")[0]
        raise FileError(f"{path} cannot be read as a ROOT file: {cause}") from error
    if not found:
        others = f" in {directory!r}; it has {listing(every)}" if every else ""
        raise FileError(f"{path} has no histogram{others}")
    return found


def _converted(stored: Any) -> hist.Hist:
    values = np.asarray(stored.values(flow=True), float)
    axes = [
        hist.axis.Variable(axis.edges(), label=axis.member("fTitle") or " ") for axis in stored.axes
    ]
    # Without stored squares, the contents are their own variances only if each entry weighed one.
    is_count = (values == values.round()).all() and values.sum() == stored.member("fEntries")
    if not (stored.weighted or is_count):
        return hist.Hist(*axes, data=values)
    sums = np.stack([values, stored.variances(flow=True) if stored.weighted else values], axis=-1)
    return hist.Hist(*axes, storage=hist.storage.Weight(), data=sums)
