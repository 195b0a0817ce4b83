"""One fit's clock, and the formulas that it would have returned if stopped early."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from dcsr.tables.arrays import Floats
from experiments.benchmarks.peers.problems import Rows

OPERATORS = ("add", "sub", "mul", "div", "square", "sqrt", "exp", "log", "sin", "cos")
# The engines search in single precision, so smaller errors count as equal.
ERROR_FLOOR = 1e-6
_SHARES_OF_BUDGET = (0.01, 0.02, 0.04, 0.08, 0.16, 0.25, 0.33, 0.42, 0.67)


@dataclass(frozen=True)
class Model:
    """`size` counts each operator, variable and number of the formula as it is written."""

    text: str
    size: int
    predict: Callable[[Floats], Floats]


class Watch:
    """The CPU time of a fit, without the time that the benchmark spends on snapshots."""

    def __init__(self, budget: float) -> None:
        self.budget = budget
        self.snapshots: list[tuple[float, Model]] = []
        self._due = [share * budget for share in _SHARES_OF_BUDGET]
        self._start = time.process_time()

    @property
    def seconds(self) -> float:
        return time.process_time() - self._start

    @property
    def is_over(self) -> bool:
        return self.seconds >= self.budget

    def take_turn(self) -> bool:
        """Whether a time for a snapshot has passed since the last one."""
        seconds, waiting = self.seconds, len(self._due)
        self._due = [due for due in self._due if due > seconds]
        return len(self._due) < waiting

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Time spent inside is taken off the clock on leaving."""
        began = time.process_time()
        yield
        self._start += time.process_time() - began


class Chooser:
    """Chooses a peer's formula on its validation rows, with the clock stopped."""

    def __init__(self, rows: Rows, watch: Watch) -> None:
        self.training, self._validation = rows.split()
        self._watch = watch

    def after_generation(self, candidates: Callable[[], Iterable[Model]]) -> None:
        watch = self._watch
        if watch.take_turn() or watch.is_over:
            seconds = watch.seconds
            with watch.aside():
                earlier = [model for _, model in watch.snapshots[-1:]]
                watch.snapshots.append((seconds, self.best_of([*earlier, *candidates()])))

    def best_of(self, models: Iterable[Model]) -> Model:
        return min(models, key=lambda it: (error(it, self._validation, self.training), it.size))


def error(model: Model, rows: Rows, training: Rows) -> float:
    """The RMS error over the target's standard deviation.

    So that one pole or undefined value does not decide a comparison, predictions are held within
    the training target's range, widened by its length on each side, and NaN becomes its mean.
    """
    low, high = training.y.min(), training.y.max()
    with np.errstate(all="ignore"):
        predicted = np.clip(model.predict(rows.X), 2 * low - high, 2 * high - low)
    predicted = np.nan_to_num(predicted, nan=training.y.mean())
    return max(float(np.sqrt(np.mean((predicted - rows.y) ** 2)) / rows.y.std()), ERROR_FLOOR)
