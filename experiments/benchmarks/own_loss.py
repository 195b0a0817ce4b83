"""What a loss of the user's own costs, beside the built-in absolute loss."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from dcsr import Objective, Progress, SymbolicRegressor
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.measurement import Measurement, Setup

OPTIONS = ("seed", "rows")
ROWS, GENERATIONS, SEEDS = (1000, 20_000), 6, 3


def absolute(target: Floats, prediction: Floats) -> Floats:
    return np.abs(prediction - target)


class Pull(Objective):
    columns = ("sigma",)

    def event_loss(self, target: Floats, prediction: Floats, sigma: Floats) -> Floats:
        return np.abs(prediction - target) / sigma


class Huber(Pull):
    def event_loss(self, target: Floats, prediction: Floats, sigma: Floats) -> Floats:
        pull = np.abs(prediction - target) / sigma
        return np.where(pull < 0.1, pull**2 / 0.2, pull - 0.05)


class Logarithm(Pull):
    def event_loss(self, target: Floats, prediction: Floats, sigma: Floats) -> Floats:
        return np.log1p(((prediction - target) / sigma) ** 2)


class Total(Objective):
    def total_loss(self, target: Floats, prediction: Floats, weight: Floats) -> float:
        return float(weight @ np.abs(prediction - target))


class Interpreted:
    """numba compiles functions, but not objects that can be called."""

    def __call__(self, target: Floats, prediction: Floats) -> Floats:
        return absolute(target, prediction)


def measure(setup: Setup) -> Iterator[Measurement]:
    """Most losses are at or near the mean absolute error, so the searches breed similar trees."""
    losses = [
        ("A plain function", absolute, 2),
        ("An event_loss with a side column", Pull(), 2),
        ("The same with np.where", Huber(), 2),
        ("The same with a logarithm", Logarithm(), 2),
        ("A function that is not compiled", Interpreted(), None),
        ("A total_loss", Total(), None),
    ]
    first, generations = setup.seed or 0, 2 if setup.quick else GENERATIONS
    seeds = range(first, first + (1 if setup.quick else SEEDS))
    for rows in setup.rows or ((200,) if setup.quick else ROWS):
        built_in = np.array([_cost("absolute", rows, generations, seed) for seed in seeds])
        for label, loss, goal in losses:
            ratios = np.array([_cost(loss, rows, generations, seed) for seed in seeds]) / built_in
            yield Measurement(
                f"{label}, {rows:,} rows: processor time per candidate over the built-in loss's",
                float(ratios.mean()),
                "×",
                float(ratios.std(ddof=1) / np.sqrt(len(ratios))) if len(ratios) > 1 else None,
                at_most=None if setup.quick else goal,
                note=f"the built-in loss takes {1e6 * built_in.mean():.0f} µs",
            )


def _cost(loss: Any, rows: int, generations: int, seed: int) -> float:
    """Processor seconds per candidate on Friedman's first problem, after the first generation."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, 5)), columns=list("abcde"))
    a, b, c, d, e = table.to_numpy().T
    target = rng.normal(10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e)
    marks = []

    def watch(progress: Progress) -> None:
        marks.append((time.process_time(), progress.candidates))

    model = SymbolicRegressor(
        loss=loss,
        inputs=list(table),
        generations=generations,
        n_jobs=1,
        random_state=seed,
        callback=watch,
    )
    model.fit(table.assign(sigma=1.0), target)
    seconds, candidates = np.subtract(marks[-1], marks[0])
    return float(seconds / candidates)
