"""Worker processes on this machine. Threads cannot breed at once, since breeding is Python."""

import multiprocessing
import pickle
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from joblib.parallel import get_active_backend

from dcsr import own_process
from dcsr.parallel.worker import serve
from dcsr.search.host import Layout
from dcsr.search.island_model import Link, LostWorker
from dcsr.search.problem import Problem

# A process takes a second or two to start, which a search must have time to win back.
LEAST_SECONDS_LEFT = 4.0
# Many exact fits are found within this time, and then no process is needed.
LEAST_SECONDS_SPENT = 0.25
# Each process has its own copy. On larger tables, threads spend their time in the kernels anyway.
_MOST_TABLE_BYTES = 64_000_000


def suits_processes(problem: Problem) -> bool:
    """Not within other parallel work, nor with a loss that cannot be sent to a process."""
    is_nested = multiprocessing.parent_process() or getattr(
        get_active_backend()[0], "uses_threads", False
    )
    size = sum(column.nbytes for column in problem.vocabulary.columns.values())
    is_portable = size <= _MOST_TABLE_BYTES and problem.objective.is_portable()
    return own_process.can_start() and is_portable and not is_nested


class Processes:
    """This process works too. If the others fail, the search goes on without them."""

    def __init__(self, problem: Problem, layout: Layout, threads: int) -> None:
        self._task = problem, layout
        hosts = min(threads, layout.islands)
        self.threads_here, *self._shares = (len(range(i, threads, hosts)) for i in range(hosts))
        self._began = time.perf_counter()
        self._processes: list[_Process] = []

    def ready(self, seconds_left: float) -> list[Link]:
        is_due = time.perf_counter() - self._began >= LEAST_SECONDS_SPENT
        if self._shares and is_due and seconds_left >= LEAST_SECONDS_LEFT:
            task, shares, self._shares = pickle.dumps(self._task), self._shares, []
            with suppress(OSError):
                self._processes.extend(_Process(task, threads) for threads in shares)
        if not all(each.greeting.done() for each in self._processes):
            return []
        return [each for each in self._processes if not each.greeting.exception()]

    def dismiss(self, link: Link, reason: LostWorker) -> None:
        assert isinstance(link, _Process)
        self._processes.remove(link)
        self.threads_here += link.threads
        link.close()

    def close(self) -> None:
        for each in self._processes:
            each.close()


class _Process:
    """A worker in a fresh interpreter.

    A plain pipe serves better than loky here. loky passes each request through two threads, which
    wait for the interpreter's lock while this process breeds, and so delays every generation.
    """

    def __init__(self, task: bytes, threads: int) -> None:
        self.threads, self._numbers = threads, count()
        self._process: Any = own_process.start(serve, subprocess.PIPE)
        self._starter = ThreadPoolExecutor(1)
        self.greeting = self._starter.submit(self._greet, task)

    def _greet(self, task: bytes) -> None:
        self._write(task)
        self._read()

    def send(self, method: str, *arguments: Any) -> None:
        self._write(pickle.dumps(pickle.dumps((next(self._numbers), method, arguments))))

    def receive(self) -> Any:
        return pickle.loads(self._read())

    def close(self) -> None:
        self._process.kill()
        self._starter.shutdown()
        with suppress(OSError):
            self._process.stdin.close()
        self._process.stdout.close()
        self._process.wait()

    def _write(self, content: bytes) -> None:
        with suppress(OSError):
            self._process.stdin.write(content)
            self._process.stdin.flush()

    def _read(self) -> bytes:
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            raise LostWorker("its process ended") from error
