"""Whether a search's memory stays flat over an hour."""

from collections.abc import Iterator

import numpy as np

from dcsr import SymbolicRegressor
from dcsr.search.running import Progress
from experiments.benchmarks.base.measurement import Measurement, Setup, bench_extra
from experiments.benchmarks.peers import problems

OPTIONS = ("time", "seed")
SECONDS, EVENTS = 3600, 100_000
_READINGS, _PARTS = 1000, 10


def measure(setup: Setup) -> Iterator[Measurement]:
    process = bench_extra("psutil").Process()
    seconds, seed = setup.time or (1 if setup.quick else SECONDS), setup.seed or 0
    # Its noise keeps the search from ending early on an exact fit.
    rows, _ = problems.load("friedman-1", 1000 if setup.quick else EVENTS, seed)
    times: list[float] = []
    megabytes: list[float] = []

    def read(progress: Progress) -> None:
        if not times or progress.seconds - times[-1] >= seconds / _READINGS:
            family = [process, *process.children(recursive=True)]
            times.append(progress.seconds)
            megabytes.append(sum(each.memory_info().rss for each in family) / 1e6)

    model = SymbolicRegressor(max_time=seconds, random_state=seed, callback=read)
    model.fit(rows.X, rows.y)
    ends = np.searchsorted(times, np.linspace(0, times[-1], _PARTS + 1)[1:], side="right")
    peaks = np.maximum.accumulate(megabytes)[np.maximum(ends - 1, 0)]
    note = f"{model.generations_:,} generations in {times[-1]:.0f} s"
    yield Measurement("Peak memory, with the workers'", float(peaks[-1]), "MB", note=note)
    yield Measurement(
        "Growth of the peak after the first tenth of the run",
        float(100 * (peaks[-1] / peaks[0] - 1)),
        "%",
        at_most=5,
        note=f"MB after each tenth: {' '.join(f'{peak:.0f}' for peak in peaks)}",
    )
