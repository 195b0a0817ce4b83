"""How soon a search starts, and how much memory it takes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from experiments.benchmarks.base.hww_trials import resampled_events
from experiments.benchmarks.base.measurement import (
    Measurement,
    Setup,
    command_time,
    command_usage,
    dcsr_command,
    timed,
)
from experiments.samples import HWW


def measure(setup: Setup) -> Iterator[Measurement]:
    yield Measurement("dcsr --help", command_time("--help", repeats=3), "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as folder:
        out = "--out", f"{folder}/run", "--overwrite"
        evolve = "evolve", "--target", "m_h", "--loss", "relative", *out
        seconds = _time_to_first_generation(dcsr_command(*evolve, HWW, "--generations", 1))
        yield Measurement(
            "dcsr evolve, until its first generation is done", seconds, "s", at_most=3
        )
        if setup.quick:
            return
        yield Measurement("The first compile", _first_compile(f"{folder}/cache"), "s", at_most=45)
        resampled_events(1_000_000).to_parquet(path := Path(folder, "million.parquet"))
        for inputs, options in (("13 raw columns", ["--raw"]), ("their invariants", [])):
            used = command_usage(*evolve, path, "--time", 10, *options)
            note = f"{used.wall:.0f} s in all, with --time 10"
            name = f"Peak memory of dcsr evolve, a million events, {inputs}"
            yield Measurement(name, used.megabytes, "MB", at_most=1000, note=note)


def _time_to_first_generation(command: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr is not None
        times = [time.perf_counter() for line in process.stderr if line.startswith("Generation 1,")]
    return times[0] - start


def _first_compile(cache: str) -> float:
    command = [sys.executable, "-c", "from dcsr.search.running import load_kernels; load_kernels()"]
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return timed(subprocess.run, command, env=environment, capture_output=True, check=True)[1]
