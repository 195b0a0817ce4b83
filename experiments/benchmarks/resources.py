"""How soon a search starts, and how much memory it takes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.hww_trials import COLUMNS
from experiments.measurement import Measurement, Setup, best_time, dcsr_command, peak_memory
from experiments.samples import HWW


def measure(setup: Setup) -> Iterator[Measurement]:
    seconds = best_time(
        lambda: subprocess.run(dcsr_command("--help"), capture_output=True, check=True)
    )
    yield Measurement("dcsr --help", seconds, "s", at_most=0.5)
    with tempfile.TemporaryDirectory() as folder:
        evolve = (
            "evolve",
            "--target",
            "m_h",
            "--loss",
            "relative",
            "--out",
            f"{folder}/run",
            "--overwrite",
        )
        seconds = _time_to_first_generation(dcsr_command(*evolve, HWW, "--generations", 1))
        yield Measurement(
            "dcsr evolve, until its first generation is done", seconds, "s", at_most=3
        )
        if setup.quick:
            return
        yield Measurement("The first compile", _first_compile(f"{folder}/cache"), "s", at_most=45)
        _million_events().to_parquet(path := Path(folder, "million.parquet"))
        for inputs, options in (("13 raw columns", ["--raw"]), ("their invariants", [])):
            start = time.perf_counter()
            memory = peak_memory(dcsr_command(*evolve, path, "--time", 10, *options))
            note = f"{time.perf_counter() - start:.0f} s in all, with --time 10"
            name = f"Peak memory of dcsr evolve, a million events, {inputs}"
            yield Measurement(name, memory, "MB", at_most=1000, note=note)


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
    return best_time(
        lambda: subprocess.run(command, env=environment, capture_output=True, check=True), 1
    )


def _million_events() -> pd.DataFrame:
    """Drawn from the sample and each rescaled a little, since exact copies would be merged."""
    events, rng = pd.read_parquet(HWW).astype(float), np.random.default_rng(0)
    many = events.iloc[rng.integers(len(events), size=1_000_000)].reset_index(drop=True)
    many[COLUMNS] *= rng.normal(1, 0.01, (len(many), 1))
    return many
