"""How this package's loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """numba's `njit`, run without the interpreter's lock, and cached wherever it can write."""

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        # With `cache=True`, a read-only installation without a home folder could not be imported.
        with suppress(RuntimeError):
            dispatcher.enable_caching()
        return dispatcher

    return decorate
