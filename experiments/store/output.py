"""Where commands put their results, without losing earlier ones."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from dcsr.tables import files
from dcsr.tables.wording import Argument


def in_use_error(out: Path, parameter: str = "out") -> FileExistsError:
    return FileExistsError(
        f"{out} is already in use; choose another {Argument(parameter)} "
        f"or pass {Argument('overwrite', True)}"
    )


def input_error(path: Path, out: Path, parameter: str = "out") -> ValueError:
    return ValueError(
        f"{path} is one of the input files, and writing to {out} would replace or remove it; "
        f"choose another {Argument(parameter)}"
    )


@dataclass(frozen=True)
class _OutputFile:
    """The guard of a command that writes one file."""

    path: Path
    parameter: str

    def reading(self, path: Path) -> None:
        if path.exists() and self.path.exists() and path.samefile(self.path):
            raise input_error(path, self.path, self.parameter)

    def writing(self, path: Path, content: Path) -> None:
        """The user has named this file, so it may be replaced whoever wrote it."""


@contextmanager
def output_file(path: Path | None, overwrite: bool, parameter: str = "out") -> Iterator[None]:
    """Hold a command's output file, if it has one, from before its inputs are opened.

    A second writer is refused, and so is any input that turns out to be this very file.
    """
    if path is None:
        yield
        return
    files.require_replaceable(path)
    with files.locked(path), files.guarded(_OutputFile(path, parameter)):
        if os.path.lexists(path) and not overwrite:
            raise in_use_error(path, parameter)
        yield


def write_bytes(path: Path, content: bytes) -> None:
    """Write within `output_file` or `run_folder`, which decide what may be replaced."""
    files.write_bytes(path, content, overwrite=True)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=2, ensure_ascii=False) + "\n").encode())
