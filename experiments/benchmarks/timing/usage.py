"""What one call in this process costs."""

import ctypes
import gc
import io
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
from threadpoolctl import threadpool_limits

from experiments.benchmarks.base.measurement import Usage

_LIMITS = ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def on_one_core() -> Iterator[None]:
    """Silently, and with no worker process that could hide time or memory. Commands inherit it."""
    with (
        patch.dict(os.environ, dict.fromkeys(_LIMITS, "1")),
        threadpool_limits(1),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        yield


def call_usage(call: Callable[[], object]) -> Usage:
    """The memory is how far the process grows beyond what it held before the call."""
    # What earlier calls freed goes back to the system, or this one would reuse it unseen.
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    # This spares the next collection the objects that have survived.
    gc.freeze()
    # Linux resets the peak to the present size.
    Path("/proc/self/clear_refs").write_text("5")
    before, wall, processor = _peak(), time.perf_counter(), time.process_time()
    call()
    return Usage(
        time.perf_counter() - wall, time.process_time() - processor, max(_peak() - before, 0)
    )


def _peak() -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6
