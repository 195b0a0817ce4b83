"""A command's run folder: one writer at a time, which touches only files that dcsr wrote.

The folder's manifest lists those files with their digests. It has a header and then one JSON line
for each file. A line is added before its file appears, so that a kill leaves no file unlisted.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dcsr.tables.files import guarded, is_helper_file, locked, write_bytes
from dcsr.tables.stored import formats
from dcsr.tables.stored.versions import NewerVersionError
from dcsr.tables.wording import Argument
from experiments.store.caching import file_digest
from experiments.store.layouts import CHECKPOINTS, REPORT_FILE, Layout
from experiments.store.migrations import folders
from experiments.store.output import in_use_error, input_error

MANIFEST_FILE = ".dcsr-manifest.jsonl"
# It stands for the digest of a checkpoint, which changes too often to be listed each time.
ANY_CONTENT = "*"
TEXT_SUFFIXES = (".json", ".csv", ".html", ".toml")


class RunFolder:
    """Decides which files of a locked folder may be replaced. `run_folder` makes one."""

    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self.layout = path, layout
        self._digests: dict[str, set[str]] = {}
        self._stopped_command: str | None = None
        self._read_manifest()
        self._written: dict[str, str] = {}
        self._inputs: dict[tuple[int, int], Path] = {}
        self._earlier = self._own_files((*layout.reserved, *layout.cleared))
        self._at_risk = {_inode(file): file for file in self._earlier}

    @property
    def is_empty(self) -> bool:
        return all(map(is_helper_file, self.path.iterdir()))

    @property
    def was_stopped(self) -> bool:
        """Whether the same command began to write here, and did not get to its end."""
        return self._stopped_command == self.layout.command

    def require_unused(self, overwrite: bool) -> None:
        if not (overwrite or self.is_empty):
            raise in_use_error(self.path)

    def reserve(self, *patterns: str) -> None:
        """Refuse unless the run is free to write files that match these patterns."""
        for pattern in patterns:
            for parent in Path(pattern).parents[:-1]:
                if os.path.lexists(folder := self.path / parent) and not folder.is_dir():
                    raise self._foreign_error(folder)
            for file in self.path.glob(pattern):
                if not is_helper_file(file):
                    self._require_replaceable(file)

    def is_foreign(self, file: Path) -> bool:
        """Whether something lies there that dcsr did not write, or that was changed since."""
        if not os.path.lexists(file):
            return False
        if file.is_symlink() or not file.is_file():
            return True
        name = self._name(file)
        # Worker processes write checkpoints too, and cannot list them.
        if _is_checkpoint_name(name) and folders.is_checkpoint(file):
            return False
        known = self._digests.get(name)
        return known is None or not (ANY_CONTENT in known or _digest(name, file) in known)

    def is_input(self, file: Path) -> bool:
        return file.exists() and _inode(file) in self._inputs

    def remove_earlier(self, keep: Iterable[str] = CHECKPOINTS) -> None:
        """Remove what an earlier run left and this one has not written, but for `keep`."""
        kept = {file for pattern in keep for file in self.path.glob(pattern)}
        for file in self._earlier:
            is_stale = file not in kept and not self._wrote(file)
            if is_stale and not self.is_foreign(file):
                file.unlink(missing_ok=True)

    def reading(self, path: Path) -> None:
        if path.exists():
            self._inputs[_inode(path)] = path
            # Once this run has replaced or removed an earlier file, its inode may be another's.
            earlier = self._at_risk.get(_inode(path))
            if earlier and earlier.exists() and earlier.samefile(path) and not self._wrote(earlier):
                raise input_error(path, self.path)

    def writing(self, path: Path, content: Path) -> None:
        if is_helper_file(path) or not path.absolute().is_relative_to(self.path.absolute()):
            return
        name = self._name(path)
        if self._written.get(name) == ANY_CONTENT:
            return
        self._require_replaceable(path)
        if not self._written:
            self._write_manifest(finished=False)
        digest = ANY_CONTENT if _is_checkpoint_name(name) else _digest(name, content)
        with (self.path / MANIFEST_FILE).open("a") as manifest:
            manifest.write(json.dumps([name, digest]) + "\n")
        self._digests.setdefault(name, set()).add(digest)
        self._written[name] = digest

    def finish(self) -> None:
        self.remove_earlier()
        self._digests |= {name: {digest} for name, digest in self._written.items()}
        self._digests |= {self._name(file): {ANY_CONTENT} for file in self._own_files(CHECKPOINTS)}
        self._write_manifest(finished=True)

    def _own_files(self, patterns: Iterable[str]) -> list[Path]:
        files = {file for pattern in patterns for file in self.path.glob(pattern)}
        return sorted(file for file in files if not self.is_foreign(file))

    def _wrote(self, file: Path) -> bool:
        return self._name(file) in self._written

    def _require_replaceable(self, file: Path) -> None:
        if self.is_input(file):
            raise input_error(file, self.path)
        if self.is_foreign(file):
            raise self._foreign_error(file)

    def _foreign_error(self, file: Path) -> FileExistsError:
        why = "has changed since dcsr wrote it"
        if self._name(file) not in self._digests:
            why = "was not written by a dcsr run"
        if _is_checkpoint_name(self._name(file)):
            why = "is damaged, or not a dcsr checkpoint"
        return FileExistsError(
            f"{file} {why}, and this run needs its name; move it, "
            f"or choose another {Argument('out')}"
        )

    def _name(self, file: Path) -> str:
        return file.absolute().relative_to(self.path.absolute()).as_posix()

    def _read_manifest(self) -> None:
        path = self.path / MANIFEST_FILE
        try:
            first, *lines = path.read_bytes().splitlines()
            header = formats.MANIFEST.parse(first)
            command = header["command"]
            is_finished = header["finished"] and (self.path / REPORT_FILE).exists()
        except NewerVersionError as error:
            raise ValueError(f"cannot read {path}: {error}") from None
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            files = folders.written_files(self.path)
            self._digests = {self._name(file): {_digest(file.name, file)} for file in files}
            self._stopped_command = folders.unfinished_command(self.path)
            return
        self._stopped_command = None if is_finished else command
        for line in lines:
            # A kill may have cut the last line short, in which case its file never appeared.
            with suppress(ValueError, TypeError):
                name, digest = json.loads(line)
                self._digests.setdefault(str(name), set()).add(str(digest))

    def _write_manifest(self, finished: bool) -> None:
        header = formats.MANIFEST.stamped({"command": self.layout.command, "finished": finished})
        entries = [
            [name, digest]
            for name, digests in sorted(self._digests.items())
            if (self.path / name).exists()
            for digest in sorted(digests)
        ]
        text = "".join(f"{json.dumps(it)}\n" for it in [header, *entries])
        write_bytes(self.path / MANIFEST_FILE, text.encode(), overwrite=True)


@contextmanager
def run_folder(path: Path, layout: Layout, *, overwrite: bool) -> Iterator[RunFolder]:
    """Hold a folder for a whole run, from before its inputs are opened.

    Whatever the block writes there is listed in the manifest, and once it ends without an error,
    the rest of an earlier run's results is removed. `overwrite` lets the folder hold files.
    """
    if path.exists() and not path.is_dir():
        raise NotADirectoryError(f"{Argument('out')} {path} is a file, but a folder is needed")
    with locked(path, is_folder=True):
        folder = RunFolder(path, layout)
        folder.require_unused(overwrite)
        folder.reserve(*layout.reserved)
        with guarded(folder):
            yield folder
        folder.finish()


def _digest(name: str, content: Path) -> str:
    """A file's digest. Line endings are ignored, since Git and editors change them unasked."""
    if not name.endswith(TEXT_SUFFIXES):
        return file_digest(content)
    return hashlib.sha256(content.read_bytes().replace(b"\r\n", b"\n").rstrip()).hexdigest()


def _is_checkpoint_name(name: str) -> bool:
    return any(Path("/", name).match(f"/{pattern}") for pattern in CHECKPOINTS)


def _inode(path: Path) -> tuple[int, int]:
    """A file's identity, which is the same for every link to it and spelling of its path."""
    status = path.stat()
    return status.st_dev, status.st_ino
