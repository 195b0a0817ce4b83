"""The first use of the kernels on a machine, when they have to be compiled."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

from dcsr.garbage import rare_collections

_announced: set[str] = set()


class _OnFirstCompile(event.Listener):
    def __init__(self, action: Callable[[], None]) -> None:
        self._actions = [action]

    def on_start(self, _: Any) -> None:
        if self._actions:
            self._actions.pop()()

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announced(what: str, also: Callable[[], None] = lambda: None) -> Iterator[None]:
    """If the block has to compile, tell the user why it waits, and `also` do something first."""

    def announce() -> None:
        if what not in _announced:
            _announced.add(what)
            message = f"dcsr: compiling {what} for this processor. It takes about 10 s, once."
            print(message, file=sys.stderr, flush=True)
        also()

    with event.install_listener("numba:compile", _OnFirstCompile(announce)), rare_collections():
        yield
