"""A whole search: its budget, its checkpoints and its result."""

import time
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from math import inf
from random import Random

from joblib import cpu_count

from dcsr.formulas.formula import Formula
from dcsr.formulas.printing import to_text
from dcsr.formulas.trees import Constant
from dcsr.garbage import rare_collections
from dcsr.objectives.loading import load_both_precisions
from dcsr.search.checkpoint import Checkpoint
from dcsr.search.evolution import Evolution
from dcsr.search.finishing import Finalist, ModelSelection
from dcsr.search.history import History, Row
from dcsr.search.host import Host, Layout
from dcsr.search.island_model import IslandModel, WorkerPool
from dcsr.search.problem import Problem

DEFAULT_GENERATIONS = 100
# Tidying and choosing take about as long as this many generations.
_FINISHING_GENERATIONS = 12
# They take about this long on a table of this many events, and no longer on a larger one.
_FINISHING_SECONDS, _LARGE_TABLE = 1.0, 500_000
# A search is saved this often, unless that would take over this share of its time.
_SAVING_SECONDS, _SAVING_SHARE = 2.0, 0.02


@dataclass(frozen=True)
class Progress:
    """The state of a search after a generation."""

    generation: int
    seconds: float
    candidates: int
    best_loss: float
    _evolution: Evolution = field(repr=False, compare=False)

    @property
    def workers(self) -> int:
        """How many other processes have islands now, on this machine or on a cluster."""
        return self._evolution.islands.workers

    def front(self) -> list[tuple[int, float, str]]:
        """Size, training loss and text of each formula on the front, before tidying."""
        problem = self._evolution.problem
        rows = []
        for tree in self._evolution.front:
            if nodes := problem.in_working_units(tree):
                nodes = problem.written_out(problem.objective.body(nodes))
                short = [
                    Constant(float(f"{node.value:.3g}"), node.ret)
                    if isinstance(node, Constant)
                    else node
                    for node in nodes
                ]
                loss = problem.figure(tree.loss)
                rows.append((len(nodes), loss, to_text(short)))
        return rows

    def formula(self) -> Formula:
        """The one that the search would choose if it ended now, in the inputs' base units."""
        evolution = self._evolution
        return Formula.from_tree(
            ModelSelection(evolution.problem, None).select(evolution.front)[1].shown
        )


@dataclass(frozen=True)
class Settings:
    """The budget is that of the whole search, with what a checkpoint has spent of it."""

    layout: Layout
    generations: int | None
    max_time: float | None
    threads: int
    callback: Callable[[Progress], object] | None
    checkpoint: Checkpoint
    # This search's place among those of the checkpoint.
    number: int


@dataclass(frozen=True)
class Outcome:
    front: list[Finalist]
    chosen: Finalist
    history: list[Row]
    generations: int
    interrupted: bool
    layout: Layout


@rare_collections()
def run_search(
    problem: Problem, settings: Settings, rng: Random, start: float, worker_pool: WorkerPool | None
) -> Outcome:
    """`start` is the `time.perf_counter` from which `max_time` counts."""
    interrupted = False
    with closing(
        IslandModel(Host(problem, settings.layout), settings.threads, worker_pool)
    ) as islands:
        evolution = Evolution(islands)
        search = _Search(evolution, settings, start)
        try:
            search.run(rng)
        except KeyboardInterrupt:
            if not evolution.front:
                raise
            interrupted = True
    with ThreadPoolExecutor(settings.threads) if settings.threads > 1 else nullcontext() as pool:
        try:
            front, chosen = ModelSelection(problem, pool).select(evolution.front)
        except KeyboardInterrupt:
            # The search had just ended by itself. Only a second Ctrl-C gives its result up.
            if interrupted:
                raise
            front, chosen = ModelSelection(problem, pool).select(evolution.front)
    history = search.history.rows
    return Outcome(front, chosen, history, evolution.generation, interrupted, settings.layout)


class _Search:
    def __init__(self, evolution: Evolution, settings: Settings, start: float) -> None:
        self.evolution, self.settings, self.start = evolution, settings, start
        self.history = History()
        self._max_time = settings.max_time or inf
        self._generations = settings.generations or (
            inf if settings.max_time else DEFAULT_GENERATIONS
        )
        self._next_saving = 0 if settings.checkpoint.path else start + _SAVING_SECONDS

    def run(self, rng: Random) -> None:
        evolution = self.evolution
        if self.settings.number >= len(self.settings.checkpoint.searches):
            evolution.begin(rng)
        elif self._resume(rng):
            return
        began, first = time.perf_counter(), evolution.generation
        while not self._is_complete():
            evolution.step()
            now = time.perf_counter()
            loss = evolution.problem.figure(evolution.best_loss)
            self.history.add(
                Row(evolution.generation, now - self.start, evolution.candidates, loss)
            )
            try:
                is_called_off = self._is_called_off()
            except BaseException:
                self._save()
                raise
            pace = (now - began) / (evolution.generation - first)
            seconds_left = self._max_time - self._reserve(pace) - (now - self.start)
            if is_called_off or seconds_left <= 0:
                self._save(is_called_off, is_out_of_time=seconds_left <= 0)
                return
            if now >= self._next_saving or self._is_complete():
                self._save()
            generations_left = self._generations - evolution.generation
            evolution.islands.regroup(min(seconds_left, pace * generations_left))

    def _reserve(self, pace: float) -> float:
        """For one more generation, and for finishing.

        The first generations are slow, so the estimate counts only up to a third of the budget,
        or up to what a table of this size can need.
        """
        size = min(len(self.evolution.problem.training) / _LARGE_TABLE, 1)
        most = max(self._max_time / 3, size * _FINISHING_SECONDS)
        return pace + min(_FINISHING_GENERATIONS * pace, most)

    def _is_complete(self) -> bool:
        """A first guess may be exact, but a history and a checkpoint need one generation."""
        generation = self.evolution.generation
        return generation >= self._generations or (generation > 0 and self.evolution.is_solved)

    def _is_called_off(self) -> bool:
        callback = self.settings.callback
        return bool(callback and callback(Progress(*self.history.rows[-1], self.evolution)))

    def _resume(self, rng: Random) -> bool:
        """Whether the search had ended, for a reason that still holds."""
        saved = self.settings.checkpoint.searches[self.settings.number]
        if saved["generation"] > self._generations:
            raise ValueError(
                f"cannot resume: the search has reached generation {saved['generation']}, "
                f"but generations is {self._generations}"
            )
        self.history = History(saved["history"])
        spent = self.history.rows[-1].seconds
        # A search may overrun its own limit, but a longer one must not pass for a shorter.
        if self._max_time < min(spent, saved["time_limit"] or inf):
            raise ValueError(
                f"cannot resume: the search has run for {spent:.3g} s, "
                f"but max_time is {self._max_time:g}"
            )
        self.start -= spent
        if not self.evolution.resume(saved, rng):
            warnings.warn(
                "the checkpoint is from another release of dcsr; the search goes on from its "
                "best formulas, and so ends otherwise than an uninterrupted one",
                stacklevel=7,
            )
        is_out_of_time = self._max_time <= (saved["time_limit"] or spent)
        return is_out_of_time or (saved["called_off"] and self._is_called_off())

    def _save(self, is_called_off: bool = False, is_out_of_time: bool = False) -> None:
        before = time.perf_counter()
        own = {
            "history": [list(row) for row in self.history.rows],
            "called_off": is_called_off,
            "time_limit": float(self._max_time) if is_out_of_time else None,
        }
        self.settings.checkpoint.keep(self.settings.number, self.evolution.state() | own)
        now = time.perf_counter()
        self._next_saving = now + max(_SAVING_SECONDS, (now - before) / _SAVING_SHARE)


def load_kernels(jobs: int | None = -1) -> None:
    """Compile the kernels or load them from numba's cache, before any search's clock starts."""
    load_both_precisions(has_second_core=jobs not in (1, None) and cpu_count() > 1)
