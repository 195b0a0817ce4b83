"""Speed of event generation, beside Pythia alone and a Python loop over its particles."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from dcsr.extras import require_extra
from experiments.benchmarks.base.measurement import Measurement, Setup, best_time
from experiments.samples import HWW
from experiments.simulation import DETECTORS, PROCESSES, Simulation, generate
from experiments.simulation.plan import plan
from experiments.simulation.pythia import started
from observables.library.catalogue import catalogue
from stats import relative_error


def measure(setup: Setup) -> Iterator[Measurement]:
    require_extra("pythia", "this benchmark", "pythia8mc", "fastjet")
    yield from bundled_sample()
    yield from against_pythia(Simulation("hww", 50 if setup.quick else 5000))
    if not setup.quick:
        yield from against_pythia(Simulation("zh", 2500, detector=DETECTORS["lhc"], particles=True))
    for name in ["ww"] if setup.quick else PROCESSES:
        settings = Simulation(name, 50 if setup.quick else 1000, detector=DETECTORS["lhc"])
        rate = (settings.events or 0) / uncached_time(settings, jobs=1)
        yield Measurement(f"{name}, hadronised, with the detector, one core", rate, "events/s")
    if not setup.quick:
        scan = Simulation("hww", 2500, masses=range(120, 200, 5))
        yield Measurement(
            "two workers against one", uncached_time(scan, 1) / uncached_time(scan, 2), "×"
        )


def bundled_sample() -> Iterator[Measurement]:
    table = pd.read_parquet(HWW)
    found = relative_error(catalogue["s_mass"](table), table["m_h"])
    yield Measurement("bundled sample, size", HWW.stat().st_size / 1e6, "MB", at_most=4)
    name, note = "bundled sample, relative error of S_mass", "0.196 on the reference sample"
    yield Measurement(name, found.value, error=found.error, note=note)


def uncached_time(settings: Simulation, jobs: int) -> float:
    with tempfile.TemporaryDirectory() as cache:
        return best_time(lambda: generate(settings, jobs=jobs, cache=Path(cache)), repeats=1)


def against_pythia(settings: Simulation) -> Iterator[Measurement]:
    """Compare with Pythia alone, which sets the limit, and with reading its events in a loop."""
    chunks = plan(settings.with_defaults(), Path())[0].chunks

    def run(read: Callable[[Any], object]) -> None:
        for chunk in chunks:
            with started(chunk.commands, (), chunk.seed) as generator:
                for _ in range(chunk.events):
                    generator.pythia.next()
                    read(generator.pythia.event)

    def stable_particles(event: Any) -> object:
        return [(p.id(), p.px(), p.py(), p.pz(), p.e()) for p in event if p.isFinal()]

    name, events = settings.process, settings.events or 0
    ours = min(uncached_time(settings, jobs=1) for _ in range(2))
    alone = best_time(partial(run, lambda event: None), repeats=2)
    loop = best_time(partial(run, stable_particles), repeats=2)
    yield Measurement(f"{name}, finished table, one core", events / ours, "events/s")
    yield Measurement(f"{name}, Pythia with nothing read", events / alone, "events/s")
    yield Measurement(f"{name}, Python loop that only lists particles", events / loop, "events/s")
