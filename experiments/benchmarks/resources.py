"""How soon a search starts, and how much memory it takes."""

import os
import subprocess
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
        command = dcsr_command(*evolve, HWW, "--generations", 1)
        seconds = _time_to_first_generation(command, NUMBA_CACHE_DIR=f"{folder}/cache")
        yield Measurement("The same with nothing compiled yet", seconds, "s", at_most=15)
        resampled_events(1_000_000).to_parquet(path := Path(folder, "million.parquet"))
        for inputs, options in (("13 raw columns", ["--raw"]), ("their invariants", [])):
            used = command_usage(*evolve, path, "--time", 10, *options)
            note = f"{used.wall:.0f} s in all, with --time 10"
            name = f"Peak memory of dcsr evolve, a million events, {inputs}"
            yield Measurement(name, used.megabytes, "MB", at_most=1000, note=note)


def _time_to_first_generation(command: list[str], **variables: str) -> float:
    start, environment = time.perf_counter(), os.environ | variables
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=environment
    ) as process:
        assert process.stderr is not None
        times = [time.perf_counter() for line in process.stderr if line.startswith("Generation 1,")]
    return times[0] - start
