"""Processes that render a command's figures on its other cores, while the analysis goes on.

Only a command starts them. This module imports little, so that they can start, and import
matplotlib, while the command is still importing its own libraries.
"""

import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Rendered = tuple[bytes, str]
# The command builds a figure in about a third of the time that it takes to render one.
MOST_WORKERS = 3
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; from experiments.report.serving import serve; serve()"
)
_submit: ContextVar[Callable[["Figure"], Callable[[], Rendered]] | None] = ContextVar(
    "submit", default=None
)


def start_rendering(figure: "Figure") -> Callable[[], Rendered]:
    """Hand a figure to the workers, or render it now if there are none.

    Returns a function that fetches the result, and renders it if no worker has begun to.
    """
    if submit := _submit.get():
        return submit(figure)
    rendered = _render(figure)
    return lambda: rendered


@contextmanager
def rendering_workers(count: int) -> Iterator[None]:
    """Within this block, up to `count` processes render the figures of reports."""
    # One command may call another, which then shares its workers.
    count = 0 if _submit.get() else min(count, MOST_WORKERS)
    idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def ask(packed: bytes) -> Rendered:
        worker = idle.get()
        assert worker.stdin and worker.stdout
        try:
            pickle.dump(packed, worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)
        finally:
            idle.put(worker)

    def submit(figure: "Figure") -> Callable[[], Rendered]:
        # Whatever fails in a worker is done here instead, where any error or warning is seen.
        try:
            future = threads.submit(ask, pickle.dumps(figure))
        except (pickle.PicklingError, AttributeError, TypeError, RuntimeError):
            return partial(_render, figure)

        def fetch() -> Rendered:
            is_missing = future.cancel() or future.exception()
            return (None if is_missing else future.result()) or _render(figure)

        return fetch

    with ExitStack() as stack:
        threads = ThreadPoolExecutor(max(count, 1))
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        with suppress(OSError):
            for _ in range(count):
                stack.callback(_stop, worker := _start())
                idle.put(worker)
        if not idle.empty():
            stack.callback(_submit.reset, _submit.set(submit))
        yield


def _start() -> "subprocess.Popen[bytes]":
    """A worker ends when its input does, so it cannot outlive a command that is killed.

    It has a session of its own, so that Ctrl-C reaches only the command.
    """
    return subprocess.Popen(
        [sys.executable, "-c", _PROGRAM, *sys.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _stop(worker: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), worker:
        worker.kill()


def _render(figure: "Figure") -> Rendered:
    from experiments.report.rendering import render

    return render(figure)
