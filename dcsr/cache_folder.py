"""A place for caches where the home folder is missing or read-only, as on many batch nodes."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def fallback() -> Path | None:
    """A private temporary folder to stand in for `~/.cache`, or None if that needs none.

    It is also None where nothing at all can be written, since formulas need no cache.
    """
    usual = os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")  # noqa: PTH111
    if sys.platform == "linux" and not _can_write_in(Path(usual)):
        with suppress(OSError):
            return _private_folder()
    return None


def with_disk_cache(dispatcher: Any) -> Any:
    """A numba function, cached in numba's usual places, or else in the fallback folder.

    With `cache=True`, numba refuses to define a function for which it finds no place.
    """
    try:
        dispatcher.enable_caching()
    except RuntimeError:
        # This relies on numba's inner classes. If they change, the function is only not cached.
        with suppress(ImportError, RuntimeError):
            if folder := fallback():
                dispatcher._cache = _cache_in(folder / "numba", dispatcher.py_func)
    return dispatcher


def _cache_in(folder: Path, function: Any) -> Any:
    """numba's only setting for the folder is global, so it would move the user's caches too."""
    from numba.core.caching import CompileResultCacheImpl, FunctionCache, UserWideCacheLocator

    class Locator(UserWideCacheLocator):
        def get_cache_path(self) -> str:
            return str(folder / self.get_suitable_cache_subpath(function.__code__.co_filename))

    class Implementation(CompileResultCacheImpl):
        _locator_classes = [Locator]  # noqa: RUF012

    class Cache(FunctionCache):
        _impl_class = Implementation

    return Cache(function)


def _can_write_in(folder: Path) -> bool:
    if not folder.is_absolute():
        return False
    nearest = next(filter(os.path.exists, (folder, *folder.parents)))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)


def _private_folder() -> Path:
    """The same one on every run, unless others could write there: numba runs what it finds."""
    folder = Path(tempfile.gettempdir(), f"dcsr-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and not status.st_mode & 0o077
    return folder if is_private else Path(tempfile.mkdtemp(prefix="dcsr-"))
