"""The held-out loss after 8 s, beside that of another checkout of dcsr after 24 s."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import log_loss, mean_squared_error

import dcsr
import stats
from dcsr.tables.arrays import Floats
from experiments.benchmarks import discriminant, information
from experiments.benchmarks.base import hww_trials, timed_fits
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import chosen
from experiments.benchmarks.peers import problems

OPTIONS = ("against", "time", "seed", "jobs", "problem")
SECONDS, HANDICAP = 8, 3
# Each seed has another problem. All are noisy, since a loss near 0 would make any ratio wild.
_REGRESSIONS = ("china", "friedman-1", "flower", "friedman-3")
_SEEDS = len(_REGRESSIONS)


@dataclass(frozen=True)
class _Case:
    """`fit` is what `timed_fits` takes, and `loss` scores its predictions."""

    fit: dict[str, Any]
    loss: Callable[[Floats], float]


def measure(setup: Setup) -> Iterator[Measurement]:
    own = Path(dcsr.__file__).resolve().parents[1]
    other = own if setup.quick and not setup.against else setup.against
    if other is None or not (other / "dcsr" / "__init__.py").is_file():
        raise ValueError("this benchmark needs --against FOLDER, a checkout that holds dcsr/")
    if setup.jobs not in (None, 1, 2):
        raise ValueError("--jobs is 2 for the time on two cores, or 1 for the CPU time on one")
    seconds, first = setup.time or (0.01 if setup.quick else SECONDS), setup.seed or 0
    names = setup.problem or (list(_CASES)[:1] if setup.quick else ())
    for name, make in chosen({name: (name, it) for name, it in _CASES.items()}, names, "problem"):
        cases = [make(setup, seed) for seed in range(first, first + (2 if setup.quick else _SEEDS))]
        ours, our_time = _losses(own, cases, seconds, setup.jobs == 1)
        theirs, their_time = _losses(other.resolve(), cases, HANDICAP * seconds, setup.jobs == 1)
        logs = np.log(ours / theirs)
        ratio = float(np.exp(logs.mean()))
        pairs = ", ".join(f"{a:.4g} to {b:.4g}" for a, b in zip(ours, theirs, strict=True))
        yield Measurement(
            f"{name}: loss after {seconds:g} s ÷ the other's after {HANDICAP * seconds:g} s",
            ratio,
            error=ratio * float(logs.std(ddof=1) / np.sqrt(len(logs))),
            at_most=1,
            note=f"{pairs}; fits took {our_time:.1f} s and {their_time:.1f} s",
            details={"losses": ours.tolist(), "other_losses": theirs.tolist()},
        )


def _losses(
    checkout: Path, cases: list[_Case], seconds: float, by_processor: bool
) -> tuple[Floats, float]:
    """The held-out losses that one checkout reaches, and the mean time of its fits."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fits")
        path.write_bytes(pickle.dumps((checkout, [it.fit for it in cases], seconds, by_processor)))
        done = subprocess.run(
            [sys.executable, "-P", timed_fits.__file__, path],
            env=os.environ | {"PYTHONPATH": str(checkout)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ChildProcessError(f"the fits with {checkout} failed: {done.stderr[-500:]}")
        predictions, times = zip(*pickle.loads(path.read_bytes()), strict=True)
    losses = [case.loss(values) for case, values in zip(cases, predictions, strict=True)]
    return np.array(losses), float(np.mean(times))


def _fit(estimator: str, training: Any, test: Any, seed: int, **options: Any) -> dict[str, Any]:
    options |= {"random_state": seed}
    return {"estimator": estimator, "options": options, "training": training, "test": test}


def _regression(rows: int, _: Setup, seed: int) -> _Case:
    training, test = problems.load(_REGRESSIONS[seed % _SEEDS], rows, seed)
    fit = _fit("SymbolicRegressor", (training.X, training.y), test.X, seed)
    return _Case(fit, partial(mean_squared_error, test.y))


def _mass(loss: str, setup: Setup, seed: int) -> _Case:
    training, test = hww_trials.training_events(setup), hww_trials.independent_events(setup)
    options = {"loss": loss, "inputs": hww_trials.COLUMNS, "vectors": hww_trials.VECTORS}
    fit = _fit("SymbolicRegressor", (training, training["m_h"], 1), test, seed, **options)

    def error(values: Floats) -> float:
        if loss == "relative":
            return stats.relative_error(values, test["m_h"]).value
        found = stats.mass_information(
            values, test["m_h"], hypotheses=information.HYPOTHESES, window=10, narrow=False
        )
        return found.resolution.value

    return _Case(fit, error)


def _higgs(setup: Setup, seed: int) -> _Case:
    table, is_signal, units = discriminant.higgs_events(setup)
    fit = _fit("SymbolicClassifier", (table[::2], is_signal[::2]), table[1::2], seed, units=units)
    return _Case(fit, partial(log_loss, is_signal[1::2]))


_CASES: dict[str, Callable[[Setup, int], _Case]] = {
    "rows-500": partial(_regression, 500),
    "rows-20000": partial(_regression, 20_000),
    "hww-relative": partial(_mass, "relative"),
    "hww-resolution": partial(_mass, "resolution"),
    "higgsml": _higgs,
}
