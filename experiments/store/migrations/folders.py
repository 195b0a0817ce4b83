"""Which files dcsr wrote in a run folder without a manifest, such as one of release 0.3.0.

A file counts if the folder holds a run of the command that writes it, and if it also starts as
such a file does. Checkpoints say what they are, so they need no such reasoning.
"""

import gzip
import re
import zlib
from pathlib import Path

from dcsr.tables.stored import formats
from experiments.store import layouts

_LAYOUTS = {
    it.command: it for it in (layouts.EVOLVE, layouts.BDT, layouts.LIMIT, layouts.RESOLUTION)
}
_STARTS = {
    ".json": rb'\s*\{\s*"(?:format":\s*"dcsr-|channels")',
    ".csv": rb"generation,seconds,candidates,|setting,(?:run|generation),",
    ".html": rb"(?i)<!doctype html>",
    ".npz": rb"(?s)PK.{28}version\.npy",
    ".skops": rb"PK",
    ".pdf": rb"%PDF",
}


def is_checkpoint(path: Path) -> bool:
    return re.match(rb'\{"format": ?"dcsr-(?:checkpoint|variable-search)"', _head(path)) is not None


def written_files(folder: Path) -> list[Path]:
    results = formats.RESULTS.peek(folder / layouts.RESULTS_FILE)
    checkpoints = [[*filter(is_checkpoint, folder.glob(it))] for it in layouts.CHECKPOINTS]
    commands = {str(results.get("kind"))}
    if formats.RUN.peek(folder / "settings.json") or any(checkpoints[:2]):
        commands.add("evolve")
    if checkpoints[2]:
        commands.add("bdt")
    patterns = [*layouts.REPORT] if results else []
    for layout in (_LAYOUTS[name] for name in commands & _LAYOUTS.keys()):
        patterns += {*layout.reserved, *layout.cleared} - {*layouts.REPORT, layouts.FIGURES}
    found = [path for pattern in patterns for path in folder.glob(pattern)] + _figures(folder)
    found = [it for it in found if it.suffix in _STARTS and re.match(_STARTS[it.suffix], _head(it))]
    if "study" in commands:
        listed = results.get("results", {}).get("files", ())
        found += folder.glob(layouts.STUDY_FILE)
        found += [it for it in folder.glob("stages/**/*") if _name(it, folder) in listed]
    return [path for path in found if path.is_file() and not path.is_symlink()]


def unfinished_command(folder: Path) -> str | None:
    """The command that was stopped while it wrote its report here, if any."""
    results = formats.RESULTS.peek(folder / layouts.RESULTS_FILE)
    # The figures come last. Only `dcsr bdt` goes by them, since it needs --resume as well.
    lacks_figures = results.get("kind") == "bdt" and len(_figures(folder)) < len(results["figures"])
    is_stopped = lacks_figures or not (folder / layouts.REPORT_FILE).exists()
    return results.get("kind") if is_stopped else None


def _figures(folder: Path) -> list[Path]:
    stems = formats.RESULTS.peek(folder / layouts.RESULTS_FILE).get("figures", ())
    return [path for path in folder.glob(layouts.FIGURES) if path.stem in stems]


def _name(path: Path, folder: Path) -> str:
    return path.relative_to(folder).as_posix()


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return file.read(100)
    except (OSError, EOFError, zlib.error):
        return b""
