"""Time and peak memory of every command and public function, on a small and a large input."""

import gc
import sys
import warnings
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from experiments.benchmarks.base.measurement import Measurement, Setup, Usage, command_usage
from experiments.benchmarks.base.records import Record, Trial, chosen
from experiments.benchmarks.timing.cases import CASES, EXTRAS, SLOW, Case
from experiments.benchmarks.timing.inputs import TimingInputs
from experiments.benchmarks.timing.table import summary
from experiments.benchmarks.timing.usage import call_usage, on_one_core

__all__ = ["OPTIONS", "measure", "summary"]

OPTIONS = ("jobs", "problem", "resume")


def measure(setup: Setup) -> Iterator[Measurement]:
    """A figure for each row: the processor time on its largest input, with the rest as details."""
    if sys.platform != "linux":
        raise OSError("the benchmark timing needs Linux, to measure the peak memory of one call")
    names = [case.name for case in chosen(CASES, setup.problem, "row")]
    if setup.quick and not setup.problem:
        names = [name for name in names if name not in SLOW]
    with TemporaryDirectory() as folder, warnings.catch_warnings():
        # joblib replaces a worker whose memory has grown, which then only remakes its inputs.
        warnings.filterwarnings("ignore", "A worker stopped")
        trials = [
            Trial(
                name, {"row": name, "quick": setup.quick}, partial(_row, name, setup.quick, folder)
            )
            for name in names
        ]
        try:
            for record in setup.records.run(trials, setup.workers):
                runs = record["runs"]
                seconds = runs[-1]["processor"] if runs else 0.0
                yield Measurement(
                    record["row"], seconds, "s", note=record["note"], details={"runs": runs}
                )
        finally:
            _inputs.cache_clear()
            gc.unfreeze()


def _row(name: str, quick: bool, folder: str) -> Record:
    case = CASES[name]
    if name in EXTRAS and not find_spec(EXTRAS[name][0]):
        return {"note": f"skipped: needs the {EXTRAS[name][1]} extra", "runs": []}
    sizes = case.scale.sizes[: 1 if quick else None]
    with on_one_core():
        if not quick and not case.is_command:
            # This warm-up imports and compiles. It has its own inputs, since some cache results.
            case.call(_inputs(folder, sizes[0], "rehearsal"))()
        runs = [{"size": size, **asdict(_usage(case, _inputs(folder, size)))} for size in sizes]
    return {"note": case.scale.counts, "runs": runs}


def _usage(case: Case, inputs: TimingInputs) -> Usage:
    if case.is_command:
        return command_usage(case.subject, *case.job(inputs))
    return call_usage(case.call(inputs))


@cache
def _inputs(folder: str, size: int, purpose: str = "timing") -> TimingInputs:
    """The inputs of one size, which each worker makes once and keeps for its later rows."""
    return TimingInputs(size, Path(mkdtemp(prefix=purpose, dir=folder)))
