"""Process-wide settings for the `dcsr` command and the workers that a search starts.

Importing or calling the libraries changes none of these, since a user's program owns its process.
"""

import atexit
import gc
import os
import subprocess
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any

from dcsr import cache_folder


def prepare() -> None:
    """Call this once, before NumPy, numba or matplotlib is imported."""
    # Full collections walk every library's objects, many times on import and once more on exit.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    # The cores are shared out by --jobs. OpenBLAS's own threads would spin on them after each of
    # our small matrix products, which doubles the time of a limit.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it hands
    # each batch's arrays back to the system, and pays a page fault for every 4 kB of the next.
    bytes(16 << 20)
    if folder := cache_folder.fallback():
        os.environ["XDG_CACHE_HOME"] = str(folder)
        os.environ.setdefault("MPLCONFIGDIR", str(folder / "matplotlib"))
    sys.meta_path.insert(0, _NoNumbaExtensions())


def can_start() -> bool:
    """Whether there is an interpreter to start, which a frozen application lacks."""
    return bool(sys.executable) and not hasattr(sys, "frozen")


def start(function: Callable[[], object], streams: int) -> "subprocess.Popen[bytes]":
    """Call a function in a fresh, prepared interpreter, with these standard input and output.

    Unlike a fork it inherits no locks, and it never runs `__main__`.
    """
    program = (
        f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import prepare; prepare(); "
        f"from {function.__module__} import {function.__name__}; {function.__name__}()"
    )
    # BLAS sums in an order that depends on its number of threads.
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return subprocess.Popen(
        [sys.executable, "-c", program, *map(str, sys.path)],
        stdin=streams,
        stdout=streams,
        stderr=subprocess.DEVNULL,
        env=os.environ | dict.fromkeys(limits, "1"),
    )


def is_prepared() -> bool:
    """Whether this process is dcsr's own, and not a user's program that calls it."""
    return any(isinstance(finder, _NoNumbaExtensions) for finder in sys.meta_path)


class _NoNumbaExtensions:
    """An import hook that replaces the module with which numba loads its extensions.

    That module would import awkward, vector and SymPy for their types, which no compiled function
    of ours takes. A hook spares the commands that compile nothing from importing numba at all.
    """

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader) if name == "numba.core.entrypoints" else None

    def create_module(self, _: ModuleSpec) -> None:
        """None asks Python for an ordinary module."""

    def exec_module(self, module: Any) -> None:
        module.init_all = lambda: None
