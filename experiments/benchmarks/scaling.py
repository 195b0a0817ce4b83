"""Candidates a second beside Operon's, and a search's time against its cores and its events."""

from collections.abc import Iterator
from math import ceil
from typing import Any

from dcsr import SymbolicRegressor
from experiments.benchmarks.base.measurement import Measurement, Setup, bench_extra, timed
from experiments.benchmarks.peers import own, problems
from experiments.benchmarks.peers.problems import Rows

OPTIONS = ("time", "seed")
SECONDS, EVENTS = 30, 100_000
# Both are noisy, so that no search ends early on an exact fit. The first has any number of rows.
PROBLEMS = ("friedman-1", "china")


def measure(setup: Setup) -> Iterator[Measurement]:
    bench_extra("pyoperon")
    seconds, seed = setup.time or (0.2 if setup.quick else SECONDS), setup.seed or 0
    events = 1000 if setup.quick else EVENTS
    for name in PROBLEMS[: 1 if setup.quick else None]:
        rows, _ = problems.load(name, events, seed)
        label = f"{name}, {events:,} events"
        # Loading the kernels and starting workers is no part of a search's time.
        _timed_fit(rows[:200], seed, n_jobs=2, generations=1)
        alone, one = _timed_fit(rows, seed, n_jobs=1, max_time=seconds)
        rate = alone.history_["candidates"].iloc[-1] / one
        peer_rate = _operon_rate(rows, seed, seconds)
        note = f"{rate:,.0f} against {peer_rate:,.0f}, one core each"
        yield Measurement(
            f"Candidates a second over Operon's, {label}",
            rate / peer_rate,
            "×",
            at_least=5,
            note=note,
        )

        paired, two = _timed_fit(rows, seed, n_jobs=2, generations=alone.generations_)
        if paired.formula_ != alone.formula_:
            raise RuntimeError("one core and two did not do the same search")
        note = f"{one:.2f} s and {two:.2f} s for the same {alone.generations_} generations"
        yield Measurement(f"Two cores over one, {label}", one / two, "×", at_least=1.7, note=note)
        if name == PROBLEMS[0]:
            yield from _growth(name, seed, events, alone.generations_, one)


def _growth(
    name: str, seed: int, events: int, generations: int, seconds: float
) -> Iterator[Measurement]:
    """`seconds` is what these generations took on this many events."""
    times = {events: seconds}
    for count in (events // 10, events * 10):
        rows, _ = problems.load(name, count, seed)
        fitted, times[count] = _timed_fit(rows, seed, n_jobs=1, generations=generations)
        if fitted.generations_ != generations:
            raise RuntimeError(f"the search on {count} events ended early")
    for count in (events // 10, events):
        yield Measurement(
            f"Time for {10 * count:,} events over {count:,}, {name}",
            times[10 * count] / times[count],
            "×",
            at_most=10,
            note=f"{times[10 * count]:.2f} s and {times[count]:.2f} s, {generations} generations",
        )


def _timed_fit(rows: Rows, seed: int, **options: Any) -> tuple[SymbolicRegressor, float]:
    """The wall-clock time of all of `fit`, from reading the table to the finished formula."""
    return timed(own.estimator(seed, **options).fit, rows.X, rows.y)


def _operon_rate(rows: Rows, seed: int, seconds: float) -> float:
    """Operon's top speed: without fitting constants, on the rows that dcsr would train on."""
    from experiments.benchmarks.peers import operon

    training, _ = rows.split()
    model = operon.estimator(seed, optimizer_iterations=0, max_time=ceil(seconds))
    _, spent = timed(model.fit, training.X, training.y)
    return model.stats_["evaluation_count"] / spent
