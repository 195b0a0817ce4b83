"""Writing a file whole or not at all, with one writer at a time.

Everything that dcsr stores goes through `atomic_write`. A command can also install a `Guard`,
which hears of each file that is read or written and may refuse it.
"""

import errno
import hashlib
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import IO, Protocol
from uuid import uuid4

StrPath = str | os.PathLike[str]
_PREFIX = ".dcsr-"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class BusyError(FileExistsError):
    """Another process or thread is writing to the same place."""


class Guard(Protocol):
    """Each method may raise an error, which stops the reading or writing."""

    def reading(self, path: Path) -> None:
        """Called for each file that is taken as an input."""

    def writing(self, path: Path, content: Path) -> None:
        """Called just before the finished temporary file `content` takes the place of `path`."""


class _Held(threading.local):
    """The lock files of this thread, and the temporary files that it is filling."""

    def __init__(self) -> None:
        self.locks: set[Path] = set()
        self.parts: set[Path] = set()


_held = _Held()
_guards: ContextVar[tuple[Guard, ...]] = ContextVar("guards", default=())


@contextmanager
def guarded(guard: Guard) -> Iterator[None]:
    """Tell `guard` of what is read and written in this block."""
    token = _guards.set((*_guards.get(), guard))
    try:
        yield
    finally:
        _guards.reset(token)


def note_input(*paths: StrPath) -> None:
    """Declare files as inputs, so that a running command refuses to replace or remove them."""
    for guard in _guards.get():
        for path in paths:
            guard.reading(Path(path))


def helper_file(path: Path, purpose: str) -> Path:
    """A hidden file beside `path`, whose name is short and cannot be one of the user's."""
    digest = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]
    return path.with_name(f"{_PREFIX}{digest}.{purpose}")


def is_helper_file(path: Path) -> bool:
    """Whether this is a lock, a temporary file or the like, which a killed writer may leave."""
    return path.name.startswith(_PREFIX)


@contextmanager
def locked(path: StrPath, *, is_folder: bool = False, wait: bool = False) -> Iterator[None]:
    """Be the only writer of a file or folder, or raise `BusyError`. With `wait`, queue for it.

    The operating system holds the lock, so it ends with the process, however that ends. Missing
    folders are made, and are removed again if nothing was written to them.
    """
    # Imported here so that a program that only reads need not wait for it.
    from filelock import FileLock, Timeout

    file = _lock_file(Path(path), is_folder)
    if file in _held.locks:
        raise _busy(path)
    made = list(takewhile(lambda folder: not folder.exists(), file.parents))
    if not (nearest := file.parents[len(made)]).is_dir():
        raise NotADirectoryError(f"cannot write {path}, since {nearest} is not a folder")
    # The library's fallback is a marker file, which would outlast a job killed on another machine.
    lock = FileLock(file, blocking=wait, fallback_to_soft=False)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise _busy(path) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        _warn_of_no_locks()
    _held.locks.add(file)
    try:
        yield
    finally:
        _held.locks.remove(file)
        # Removing it after the release could take it from under the next writer.
        with suppress(OSError):
            file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in made:
                folder.rmdir()


@contextmanager
def atomic_write(path: StrPath, *, overwrite: bool, wait: bool = False) -> Iterator[IO[bytes]]:
    """A binary file to fill, which appears at `path` only if the block ends without an error.

    A second writer gets `BusyError`. In a cache, where both would write the same, pass `wait`.
    """
    path = Path(path)
    require_replaceable(path)
    lock = _lock_file(path)
    part = lock.with_suffix(".part")
    if part in _held.parts:
        raise _busy(path)
    with ExitStack() as stack:
        if lock not in _held.locks:
            stack.enter_context(locked(path, wait=wait))
        _require_absent(path, overwrite)
        _held.parts.add(part)
        stack.callback(_held.parts.remove, part)
        # With one name for each output, the next writer clears what a killed one has left.
        part.unlink(missing_ok=True)
        if _warn_of_no_locks.cache_info().currsize:
            part = part.with_suffix(f".{uuid4().hex}.part")
        stack.callback(part.unlink, missing_ok=True)
        with part.open("x+b") as file:
            with suppress(OSError):
                # The new content of a private file must stay private.
                part.chmod(path.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        # Another program, which knows nothing of the lock, may have made it in the meantime.
        _require_absent(path, overwrite)
        for guard in _guards.get():
            guard.writing(path, part)
        part.replace(path)


def write_bytes(path: StrPath, content: bytes, *, overwrite: bool, wait: bool = False) -> None:
    """`atomic_write` for content that is already in memory."""
    with atomic_write(path, overwrite=overwrite, wait=wait) as file:
        file.write(content)


def require_replaceable(path: Path) -> None:
    """Refuse a folder, pipe or device. Renaming a file onto /dev/null would remove the device."""
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, but a file is needed")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is a pipe or a device; name a file to write")


def _require_absent(path: Path, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")


def _lock_file(path: Path, is_folder: bool = False) -> Path:
    """The path of a lock. A folder's lies inside it, since the folder above may be read-only."""
    if is_folder:
        return path.resolve() / f"{_PREFIX}folder.lock"
    return helper_file(path.parent.resolve() / path.name, "lock")


def _busy(path: StrPath) -> BusyError:
    return BusyError(f"another run is writing {path}; wait for it to end, or write elsewhere")


@cache
def _warn_of_no_locks() -> None:
    logging.getLogger(__name__).warning(
        "This file system has no locks, so two runs must not be given the same output."
    )
