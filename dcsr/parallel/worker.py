"""Islands in another process. As a program, it answers requests on its standard input."""

import os
import pickle
import signal
import sys
from contextlib import suppress
from typing import Any

from dcsr.search.encoding import State
from dcsr.search.host import Host, Layout
from dcsr.search.problem import Problem
from dcsr.search.running import load_kernels


class Worker:
    """Each method answers with plain data for each island."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        load_kernels()
        self._host = Host(problem, layout)
        self._answered = 0

    def answer(self, request: bytes) -> bytes:
        number, method, arguments = pickle.loads(request)
        # Dask runs a task again if its result is lost, and would so step an island twice.
        if number != self._answered:
            raise RuntimeError("its islands are out of step")
        self._answered += 1
        return pickle.dumps(getattr(self, method)(*arguments))

    def hold(self, indices: list[int], arrivals: dict[int, State], threads: int) -> dict[int, Any]:
        self._host.hold(indices, arrivals, threads)
        return {}

    def step(self, front: list[Any]) -> dict[int, Any]:
        host, codec = self._host, self._host.codec
        reports = host.step(list(host.islands), codec.decode_scored(front))
        return {i: (codec.encode_scored(best), *rest) for i, (best, *rest) in reports.items()}

    def states(self) -> dict[int, State]:
        return self._host.states(list(self._host.islands))


def serve() -> None:
    """Ends with its input, and so with the process that started it, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    # Whatever a library prints must stay out of the answers.
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        worker, answer = Worker(*pickle.load(requests)), b""
        while True:
            pickle.dump(answer, answers)
            answers.flush()
            answer = worker.answer(pickle.load(requests))
