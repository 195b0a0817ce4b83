"""What a benchmark is given and what it reports."""

import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from joblib import cpu_count

from dcsr.extras import require_extra
from experiments.benchmarks.base.records import Records


@dataclass(frozen=True)
class Setup:
    """`quick` shrinks a benchmark to seconds, to check that it runs; its figures mean little.

    The fields after it are options of `dcsr bench`, for the benchmarks that list them in `OPTIONS`.
    """

    data: Path | None = None
    quick: bool = False
    time: float | None = None
    seed: int | None = None
    jobs: int | None = None
    noise: tuple[float, ...] = ()
    problem: tuple[str, ...] = ()
    engine: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()
    against: Path | None = None
    records: Records = field(default_factory=Records)

    @property
    def workers(self) -> int:
        """How many single-threaded trials run at a time."""
        return self.jobs or (1 if self.quick else cpu_count(only_physical_cores=True))

    def file(self, relative_path: str) -> Path:
        """A reference data file."""
        if self.data is None:
            raise ValueError(f"this benchmark reads {relative_path}; give --data or DCSR_TEST_DATA")
        return self.data / relative_path


@dataclass(frozen=True)
class Measurement:
    """One figure, with the bounds that it should meet, if any. `details` are only saved."""

    name: str
    value: float
    unit: str = ""
    error: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def met(self) -> bool | None:
        if self.at_least is None and self.at_most is None:
            return None
        return bool(
            (self.at_least is None or self.value >= self.at_least)
            and (self.at_most is None or self.value <= self.at_most)
        )


def timed(job: Callable[..., Any], /, *arguments: Any, **options: Any) -> tuple[Any, float]:
    """The result of one call, and its wall-clock time in seconds."""
    start = time.perf_counter()
    return job(*arguments, **options), time.perf_counter() - start


def best_time(job: Callable[[], object], repeats: int = 3) -> float:
    """The shortest of several wall-clock times in seconds, as other load only ever adds."""
    return min(timed(job)[1] for _ in range(repeats))


def dcsr_command(*arguments: object) -> list[str]:
    """The `dcsr` command of this environment, for a benchmark to start as a user would."""
    return [str(Path(sys.executable).with_name("dcsr")), *map(str, arguments)]


def command_time(*arguments: object, repeats: int = 1) -> float:
    """The best wall-clock time of `dcsr ARGUMENTS...`."""
    command = dcsr_command(*arguments)
    return best_time(lambda: subprocess.run(command, check=True, capture_output=True), repeats)


@dataclass(frozen=True)
class Usage:
    """Wall-clock seconds, CPU seconds and the peak resident memory."""

    wall: float
    processor: float
    megabytes: float


# A child inherits its parent's peak memory, so a small process in between does the measuring.
_PROBE = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
sys.exit(status)
"""


def command_usage(*arguments: object) -> Usage:
    """Run `dcsr ARGUMENTS...`. The memory is that of its largest process."""
    probe = [sys.executable, "-c", _PROBE, *dcsr_command(*arguments)]
    done = subprocess.run(probe, capture_output=True, text=True)
    if done.returncode:
        raise ChildProcessError(f"dcsr {arguments[0]} failed: {done.stderr[-500:]}")
    wall, processor, peak = map(float, done.stdout.split())
    return Usage(wall, processor, peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6)


def bench_extra(module: str) -> ModuleType:
    require_extra("bench", "this benchmark", module.partition(".")[0])
    return import_module(module)
