"""Fewer garbage collections while a search runs or numba compiles."""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# A generation's trees are freed by reference counting, and are fewer objects than this.
_THRESHOLD = 20_000
_lock = threading.Lock()


@contextmanager
def rare_collections() -> Iterator[None]:
    """Raise the collector's first threshold, and put it back afterwards.

    Short-lived trees would set off hundreds of collections that find nothing, and now and then a
    full one, which walks the objects of every library. Of searches that overlap in threads, only
    the first changes the threshold. One that the user has set higher, or to 0, stays.
    """
    with _lock:
        before = gc.get_threshold()[0]
        if is_ours := 0 < before < _THRESHOLD:
            gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        if is_ours and gc.get_threshold()[0] == _THRESHOLD:
            gc.set_threshold(before)
