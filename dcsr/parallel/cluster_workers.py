"""Islands on the workers of a Dask cluster."""

import logging
import pickle
import time
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

from dcsr.parallel.cluster import Cluster
from dcsr.parallel.worker import Worker
from dcsr.search.host import Layout
from dcsr.search.island_model import Link, LostWorker
from dcsr.search.problem import Problem

_ASKING_SECONDS = 1.0
# A worker that is busy with others' tasks for this long, and longer than it ever took, is given up.
_PATIENCE_SECONDS, _PATIENCE_FACTOR = 120, 20


class ClusterWorkers:
    """At most one worker an island. While there is none, the search runs here."""

    threads_here = 0

    def __init__(self, problem: Problem, layout: Layout, cluster: Cluster) -> None:
        self._build, self._most = partial(Worker, problem, layout), layout.islands
        self._cluster = cluster
        self._seats: list[_Seat] = []
        self._tried: set[str] = set()
        self._next_asking = 0.0
        self._recruit()

    def ready(self, seconds_left: float) -> list[Link]:
        for seat in [each for each in self._seats if each.worker.status == "error"]:
            if not seat.has_worked:
                self.dismiss(seat, LostWorker(seat.worker.exception()))
        if time.perf_counter() >= self._next_asking:
            self._recruit()
        return [seat for seat in self._seats if seat.has_worked or seat.worker.status == "finished"]

    def dismiss(self, link: Link, reason: LostWorker) -> None:
        assert isinstance(link, _Seat)
        self._seats.remove(link)
        link.worker.release()
        message = "The search goes on without the worker at %s: %s"
        logging.getLogger(__name__).warning(message, link.address, reason)

    def close(self) -> None:
        for seat in self._seats:
            seat.worker.release()
        self._cluster.stop_call()

    def _recruit(self) -> None:
        self._next_asking = time.perf_counter() + _ASKING_SECONDS
        present = _workers(self._cluster.client)
        for seat in [each for each in self._seats if not each.has_worked]:
            if seat.address not in present:
                self.dismiss(seat, LostWorker("it left the cluster"))
        for address, threads in present.items():
            if address not in self._tried and len(self._seats) < self._most:
                self._tried.add(address)
                worker = self._cluster.start(self._build, workers=[address])
                self._seats.append(_Seat(self._cluster.client, address, threads, worker))


class _Seat:
    """The `Worker` is a task's result, so Dask frees it even if this process is killed."""

    def __init__(self, client: Any, address: str, threads: int, worker: Any) -> None:
        self.client, self.address, self.threads, self.worker = client, address, threads, worker
        self.has_worked = False
        self._numbers = count()
        self._answer: Any = None
        self._longest = 0.0

    def send(self, method: str, *arguments: Any) -> None:
        self.has_worked = True
        self._answer = (next(self._numbers), method, arguments)
        try:
            self._answer = self.client.submit(
                Worker.answer,
                self.worker,
                pickle.dumps(self._answer),
                key=f"dcsr-islands-{uuid4().hex}",
                workers=[self.address],
                priority=1,
            )
        except Exception as error:  # Dask's own is a bare Exception once the client has closed.
            self._answer = error

    def receive(self) -> Any:
        start = time.perf_counter()
        if isinstance(self._answer, Exception):
            raise LostWorker(self._answer)
        while True:
            try:
                answer = pickle.loads(self._answer.result(timeout=_ASKING_SECONDS))
                self._longest = max(self._longest, time.perf_counter() - start)
                return answer
            except TimeoutError:
                if self.address not in _workers(self.client):
                    raise LostWorker("it left the cluster") from None
                waited = time.perf_counter() - start
                if waited > max(_PATIENCE_SECONDS, _PATIENCE_FACTOR * self._longest):
                    raise LostWorker(f"it gave no answer in {waited:.0f} s") from None
            except Exception as error:
                # If the fault is the search's own, it comes up again when the step is redone here.
                raise LostWorker(error) from error


def _workers(client: Any) -> dict[str, int]:
    """The threads of each worker, by its address; none if the scheduler is gone."""
    try:
        return dict(client.nthreads()) if client.status == "running" else {}
    except OSError:
        return {}
