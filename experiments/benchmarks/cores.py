"""The serial share of a search with sixteen islands, and what sixteen cores could gain at most."""

import time
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

from dcsr import SymbolicRegressor
from dcsr.search.host import Host, Report
from dcsr.search.layout import MOST_ADDED_ISLANDS, chosen_layout
from experiments.benchmarks.base import hww_trials
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.peers import problems

OPTIONS = ("seed",)
GENERATIONS, ROWS = 40, 20_000


def measure(setup: Setup) -> Iterator[Measurement]:
    rows, _ = problems.load("friedman-1", 500 if setup.quick else ROWS, setup.seed or 0)
    yield from _shares(setup, "friedman-1", {}, rows.X, rows.y)
    if not setup.quick:
        events = hww_trials.training_events(setup)
        options = {
            "loss": "resolution",
            "inputs": hww_trials.COLUMNS,
            "vectors": hww_trials.VECTORS,
        }
        yield from _shares(setup, "H→WW resolution", options, events, events["m_h"], 1)


def _shares(setup: Setup, name: str, options: dict[str, Any], *data: Any) -> Iterator[Measurement]:
    """One core runs the islands in turn, so each one's processor time is known."""
    steps: list[list[float]] = []
    step = Host.step

    def timed_step(host: Host, *arguments: Any) -> dict[int, Report]:
        reports = step(host, *arguments)
        steps.append([each.seconds for each in reports.values()])
        return reports

    usual = 16 if setup.quick else SymbolicRegressor.population_size
    layout = chosen_layout(None, usual, MOST_ADDED_ISLANDS, float("inf"), ())
    model = SymbolicRegressor(n_jobs=1, random_state=setup.seed or 0, **options)
    # The first fit loads the kernels.
    model.set_params(generations=1, population_size=16).fit(*data)
    model.set_params(generations=2 if setup.quick else GENERATIONS, **layout._asdict())
    with patch.object(Host, "step", timed_step):
        start = time.process_time()
        model.fit(*data)
        total = time.process_time() - start
    serial = total - sum(map(sum, steps))
    yield Measurement(f"Serial share, {name}", 100 * serial / total, "%", note=f"of {total:.1f} s")
    gain = total / (serial + sum(map(max, steps)))
    note = "each generation waits for its slowest island; messages are not counted"
    yield Measurement(f"Greatest gain from {layout.islands} cores, {name}", gain, "×", note=note)
