"""A whole sample: simulate what the cache lacks, then select, weight and join the chunks."""

import math
import tempfile
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa

from dcsr.tables.stored import formats
from experiments.simulation.chunks import Totals, load
from experiments.simulation.columns import as_frame
from experiments.simulation.cross_sections import k_factor
from experiments.simulation.detector import settings_in_use
from experiments.simulation.plan import Part, plan
from experiments.simulation.pythia import pythia_version
from experiments.simulation.scans import column_of
from experiments.simulation.settings import Simulation
from experiments.simulation.workers import cached_files
from experiments.store.caching import cache_root
from observables.reading.events import read
from observables.reading.tally import CutStep


@dataclass(frozen=True)
class Selected:
    """A chunk after the cuts. `events` has the number in the chunk of each row's event."""

    table: pa.Table
    units: dict[str, str]
    events: np.ndarray
    totals: Totals
    cut_flow: list[CutStep]


def generate(
    simulation: Simulation,
    *,
    jobs: int = -1,
    cache: Path | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """The simulated events, in random order if there are several masses, points or channels.

    For each mass and point of a scan, `weight` sums to the cross section after the cuts, in fb.
    `attrs["units"]` has the units, and `attrs["simulation"]` the settings, versions, cross
    sections and cut flow.

    Parameters
    ----------
    jobs
        Worker processes, by default one a core. The events do not depend on it.
    cache
        Where finished chunks are kept: by default `DCSR_CACHE`, or else the user's cache folder.
    progress
        Show a progress bar on standard error.
    """
    if jobs == 0:
        raise ValueError("jobs must be at least 1, or -1 for all cores")
    simulation = simulation.with_defaults()
    folder = cache_root(cache) / "samples"
    with tempfile.TemporaryDirectory() as scratch:
        parts = plan(simulation, Path(scratch))
        chunks = [chunk for part in parts for chunk in part.chunks]
        # Cuts are applied to each chunk as it arrives, so that a mistake in one shows early.
        with closing(
            cached_files(chunks, folder, joblib.effective_n_jobs(jobs), progress)
        ) as files:
            selected = {path.name: _select(path, simulation) for path in files}
    return _join(simulation, parts, selected)


def _select(path: Path, simulation: Simulation) -> Selected:
    table, units, totals = load(path)
    numbers = np.arange(len(table))
    if "event" in table.column_names:
        numbers, table = table["event"].to_numpy(), table.drop_columns("event")
    if not (simulation.cuts and len(table)):
        weights = float(np.sum(table["weight"].to_numpy()))
        flow = [CutStep(cut, len(table), weights) for cut in ("all events", *simulation.cuts)]
        return Selected(table, units, numbers, totals, flow)
    try:
        events = read(path, cuts=simulation.cuts)
        rows = np.concatenate([piece.index for piece in events.chunks([])])
    except ValueError as error:
        raise ValueError(str(error).replace(str(path), "the sample")) from error
    return Selected(table.take(rows), units, numbers[rows], totals, events.tally.cut_flow)


def _join(simulation: Simulation, parts: list[Part], selected: dict[str, Selected]) -> pd.DataFrame:
    resonance = simulation.definition.resonance
    tables, cross_sections, flows = [], [], []
    simulated = 0
    for part in parts:
        pieces = [selected[chunk.file_name] for chunk in part.chunks]
        totals = _combined([piece.totals for piece in pieces], part.correction)
        factor = k_factor(simulation, part.mass, totals.cross_section)
        scale = factor * totals.cross_section / totals.weights
        point = {column_of(setting): value for setting, value in part.point}
        stated = ({resonance.column: part.mass} if resonance else {}) | point
        # Every point showers the same events of an LHE file, which must keep their numbers.
        number = 0 if simulation.lhe else simulated
        for piece in pieces:
            table = piece.table.drop_columns("weight")
            for name, value in stated.items():
                table = table.append_column(name, [np.full(len(table), value)])
            table = table.append_column("weight", [scale * piece.table["weight"].to_numpy()])
            tables.append(table.append_column("event", [number + piece.events]))
            number += piece.totals.events
            simulated += piece.totals.events
            flows.append(
                [
                    replace(step, sum_of_weights=scale * step.sum_of_weights)
                    for step in piece.cut_flow
                ]
            )
        cross_sections.append(
            {
                "mass": part.mass,
                **({"point": dict(part.point)} if point else {}),
                "events": totals.events,
                "pythia_fb": totals.cross_section,
                "pythia_error_fb": totals.error,
                "k_factor": factor,
            }
        )
    table = pa.concat_tables(tables)
    if len(parts) > 1:
        # After shuffling, the first rows, or any split by position, represent the whole sample.
        table = table.take(np.random.default_rng(simulation.seed).permutation(len(table)))
    frame = as_frame(table)
    units = pieces[0].units | {"weight": "fb", "event": ""}
    units |= {column_of(it.setting): it.unit for it in simulation.scans if it.unit is not None}
    frame.attrs = {
        "units": units | ({resonance.column: "GeV"} if resonance else {}),
        "jets": simulation.jet_detector.jet_definition,
        "simulation": {
            **formats.SIMULATION.header,
            "settings": _recorded(simulation),
            "commands": [
                list(part.chunks[0].commands)
                for part in parts[: len(simulation.definition.channels)]
            ],
            "versions": {"dcsr": version("dcsr"), "pythia8mc": pythia_version()},
            "failed": sum(chunk.events for part in parts for chunk in part.chunks) - simulated,
            "cross_sections": cross_sections,
            "cut_flow": [_summed(steps) for steps in zip(*flows, strict=True)],
        },
    }
    return frame


def _combined(chunks: list[Totals], correction: float) -> Totals:
    events = sum(chunk.events for chunk in chunks)
    weights = math.fsum(chunk.weights for chunk in chunks)
    if weights == 0:
        raise ValueError("the event weights sum to zero; simulate more events")
    cross_section = math.fsum(chunk.events * chunk.cross_section for chunk in chunks) / events
    error = math.hypot(*(chunk.events * chunk.error for chunk in chunks)) / events
    return Totals(events, weights, correction * cross_section, correction * error)


def _summed(steps: tuple[CutStep, ...]) -> dict[str, object]:
    return {
        "cut": steps[0].cut,
        "events": sum(step.events for step in steps),
        "fb": math.fsum(step.sum_of_weights for step in steps),
    }


def _recorded(simulation: Simulation) -> dict[str, object]:
    """The settings as JSON. Samples get passed on, so files appear without their folders."""
    settings = asdict(simulation)
    settings["detector"] = settings_in_use(simulation.detector, bool(simulation.taus))
    settings["scan"] = {it.setting: list(it.values) for it in simulation.scans}
    # Runs with equal records are averaged, so unused features must not tell a run from an old one.
    for name in ("scan", "taus", "pt_range", "radius"):
        if not settings[name]:
            del settings[name]
    lists = {name: list(value) for name, value in settings.items() if isinstance(value, tuple)}
    files = {name: value.name for name, value in settings.items() if isinstance(value, Path)}
    return settings | lists | files
