"""All the islands of a search, wherever they are."""

import time
from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import Any, Protocol

from dcsr.formulas.trees import Tree
from dcsr.search.encoding import State
from dcsr.search.host import Host, Report

_LOOKING_SECONDS = 0.1
# How often islands are shared out anew, and so how much work a lost worker takes with it.
_BALANCING_SECONDS = 1.0
_BALANCING_SHARE = 0.01
_WORTHWHILE_GAIN = 0.04


class LostWorker(Exception):
    pass


class Link(Protocol):
    """The way to a `worker.Worker`. A failure shows only in `receive`, as `LostWorker`."""

    threads: int

    def send(self, method: str, *arguments: Any) -> None: ...

    def receive(self) -> Any: ...


class WorkerPool(Protocol):
    """`threads_here` are left to this process while the pool works; with 0, it only directs."""

    threads_here: int

    def ready(self, seconds_left: float) -> list[Link]:
        """The workers that can take islands now. It may start others, but waits for none."""

    def dismiss(self, link: Link, reason: LostWorker) -> None: ...

    def close(self) -> None: ...


# None is this process.
Places = dict[Link | None, list[int]]


class IslandModel:
    """Islands start here, and move out as workers become ready.

    A lost worker's islands are rebuilt here from their last states and the fronts since then.
    """

    def __init__(self, here: Host, threads: int, worker_pool: WorkerPool | None) -> None:
        self.here, self._threads, self._pool = here, threads, worker_pool
        self._indices = range(here.layout.islands)
        self._places: Places = {None: list(self._indices)}
        self._states: dict[int, State] = {}
        self._fronts_since: list[Any] = []
        self._costs = dict.fromkeys(self._indices, 0.0)
        self._next_look = self._next_balancing = 0.0

    @property
    def workers(self) -> int:
        return len(self._places) - 1

    def begin(self) -> None:
        """Once every island has been added or restored here."""
        self.here.hold(self._indices, {}, self._threads)

    def step(self, front: Sequence[Tree]) -> list[Report]:
        codec, is_spread = self.here.codec, self.workers > 0
        encoded = codec.encode_scored(front) if is_spread else None
        for link in filter(None, self._places):
            link.send("step", encoded)
        reports = self._gather(
            lambda indices: self.here.step(indices, front),
            lambda answer: Report(codec.decode_scored(answer[0]), *answer[1:]),
        )
        if is_spread:
            self._fronts_since.append(encoded)
        for index, report in reports.items():
            self._costs[index] = 0.95 * self._costs[index] + report.seconds
        return [reports[index] for index in self._indices]

    def states(self) -> list[State]:
        for link in filter(None, self._places):
            link.send("states")
        self._states, self._fronts_since = self._gather(self.here.states, dict), []
        return [self._states[index] for index in self._indices]

    def regroup(self, seconds_left: float) -> None:
        """Between generations, take in new workers and even out the work."""
        if self._pool is None or (now := time.perf_counter()) < self._next_look:
            return
        links = self._pool.ready(seconds_left)
        self._next_look = now + _LOOKING_SECONDS
        is_same = set(links) == set(self._places) - {None}
        if is_same and (not links or now < self._next_balancing):
            return
        self.states()
        self._next_balancing = now + max(
            _BALANCING_SECONDS, (time.perf_counter() - now) / _BALANCING_SHARE
        )
        # One may have been lost in giving its states.
        links = self._pool.ready(seconds_left)
        threads = self._pool.threads_here if links else self._threads
        places = self._shared_out([*links, *[None] * (threads > 0)])
        gain = 1 - self._longest(places) / (self._longest(self._places) or inf)
        if places.keys() != self._places.keys() or gain > _WORTHWHILE_GAIN:
            self._move(places, threads)

    def close(self) -> None:
        self.here.close()
        if self._pool:
            self._pool.close()

    def _shared_out(self, hosts: Sequence[Link | None]) -> Places:
        """The costliest island first, each to the host that has least to do."""
        places: Places = {host: [] for host in hosts}
        for index in sorted(self._indices, key=lambda index: -self._costs[index]):
            min(places.values(), key=lambda held: (self._load(held), len(held))).append(index)
        return {None: [], **places}

    def _load(self, indices: Sequence[int]) -> float:
        return sum(self._costs[index] for index in indices)

    def _longest(self, places: Places) -> float:
        return max(map(self._load, places.values()))

    def _move(self, places: Places, threads_here: int) -> None:
        before, self._places = self._places, places

        def arrivals(host: Link | None) -> dict[int, State]:
            return {i: self._states[i] for i in places[host] if i not in before.get(host, ())}

        for link in filter(None, places):
            link.send("hold", places[link], arrivals(link), link.threads)
        self.here.hold(places[None], arrivals(None), threads_here)
        self._gather(lambda indices: {}, dict)

    def _gather(
        self, do_here: Callable[[list[int]], Mapping[int, Any]], read: Callable[[Any], Any]
    ) -> dict[int, Any]:
        """Each island's answer to what has been sent."""
        answers = dict(do_here(self._places[None]))
        for link in [*filter(None, self._places)]:
            try:
                answers |= {index: read(answer) for index, answer in link.receive().items()}
            except LostWorker as reason:
                answers |= do_here(self._recover(link))
                assert self._pool is not None
                self._pool.dismiss(link, reason)
        return answers

    def _recover(self, link: Link) -> list[int]:
        lost = self._places.pop(link)
        self._places[None] = [*self._places[None], *lost]
        self.here.hold(self._places[None], {i: self._states[i] for i in lost}, self._threads)
        for front in self._fronts_since:
            self.here.step(lost, self.here.codec.decode_scored(front))
        return lost
