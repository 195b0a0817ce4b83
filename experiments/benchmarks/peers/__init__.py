"""Held-out error against time: dcsr beside Operon, PySR, gplearn and plain DEAP."""

import io
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib import import_module
from math import inf
from pathlib import Path
from statistics import median, median_high
from types import ModuleType

import matplotlib.pyplot as plt

from dcsr.search.running import load_kernels
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Record, Trial, chosen
from experiments.benchmarks.peers import problems
from experiments.benchmarks.peers.plots import plot_errors
from experiments.benchmarks.peers.watching import Watch, error
from experiments.store.output import write_bytes

OPTIONS = ("time", "seed", "jobs", "problem", "engine", "rows", "resume")
SECONDS, SIZES = 30.0, (1000, 100_000)
LABELS = {"dcsr": "dcsr", "operon": "Operon", "gplearn": "gplearn", "deap": "DEAP", "pysr": "PySR"}


def measure(setup: Setup) -> Iterator[Measurement]:
    seconds = setup.time or (0.1 if setup.quick else SECONDS)
    sizes = list(dict.fromkeys(setup.rows or ([200] if setup.quick else SIZES)))
    # PySR needs an environment of its own, so it runs only when asked for.
    wanted = setup.engine or tuple(name for name in LABELS if name != "pysr")
    engines = chosen({name: name for name in LABELS}, wanted, "engine")
    named = chosen({name: name for name in problems.NAMES}, setup.problem, "problem")
    for engine in engines:
        _module(engine)
    if "dcsr" in engines:
        load_kernels()
    cases = [(rows, name) for rows in sizes for name in problems.names_at(rows) if name in named]
    if not cases:
        raise ValueError("diabetes is run on up to 1000 rows, and flower on more; change --rows")
    every = [
        _trial(engine, name, rows, seconds, setup.seed or 0)
        for rows, name in (cases[:1] if setup.quick else cases)
        for engine in LABELS
    ]
    trials = [trial for trial in every if trial.settings["engine"] in engines]
    others = [setup.records.stored(trial) for trial in every if trial not in trials]
    records = [record for record in others if record is not None]
    for count, record in enumerate(setup.records.run(trials, setup.workers), 1):
        records.append(record)
        print(f"[{count}/{len(trials)}] {_describe(record)}", file=sys.stderr, flush=True)
    order = [_key(trial.settings) for trial in every]
    records.sort(key=lambda record: order.index(_key(record)))
    if setup.records.folder is not None:
        _save_plot(records, setup.records.folder / "errors.png")
    is_standard = seconds == SECONDS and not setup.problem
    for rows in sizes:
        own = [record for record in records if record["rows"] == rows]
        yield from _summaries(own, engines)
        yield from _races(own, "pysr", None)
        yield from _races(own, "operon", seconds / 2 if is_standard and rows in SIZES else None)


def run(engine: str, problem: str, rows: int, max_time: float, seed: int) -> Record:
    training, test = problems.load(problem, rows, seed)
    module = _module(engine)
    watch = Watch(max_time)
    module.fit(training, watch, seed)
    return {
        "training_rows": len(training.y),
        "engine_settings": module.settings(len(training.y)),
        "formula": watch.snapshots[-1][1].text,
        "curve": [
            {"seconds": seconds, "error": error(model, test, training), "size": model.size}
            for seconds, model in watch.snapshots
        ],
    }


def time_to_match(own: Record, goal: Record) -> float:
    """When `own` first has the error of a point on a peer's curve, with a formula no larger."""
    matches = [
        point["seconds"]
        for point in own["curve"]
        if point["error"] <= goal["error"] and point["size"] <= goal["size"]
    ]
    return min(matches, default=inf)


def _module(engine: str) -> ModuleType:
    return import_module(f"{__name__}.{'own' if engine == 'dcsr' else engine}")


def _trial(engine: str, problem: str, rows: int, max_time: float, seed: int) -> Trial:
    settings = {"problem": problem, "rows": rows, "max_time": max_time, "seed": seed}
    run_it = partial(run, engine, problem, rows, max_time, seed)
    return Trial(f"{problem}-{rows}-{engine}", {"engine": engine, **settings}, run_it)


def _key(record: Record) -> tuple[int, str, str]:
    return record["rows"], record["problem"], record["engine"]


def _describe(record: Record) -> str:
    return f"{record['problem']}, {record['rows']:,} rows, {_outcome(record)}"


def _outcome(record: Record) -> str:
    last = record["curve"][-1]
    return (
        f"{LABELS[record['engine']]} {last['error']:.4g} with {last['size']} nodes "
        f"after {last['seconds']:.1f} s"
    )


def _summaries(records: Sequence[Record], engines_run: Sequence[str]) -> Iterator[Measurement]:
    for engine, label in LABELS.items():
        if finals := [each["curve"][-1] for each in records if each["engine"] == engine]:
            size = median(each["size"] for each in finals)
            source = "" if engine in engines_run else ", from an earlier run"
            yield Measurement(
                f"Median held-out error of {label}, {records[0]['rows']:,} rows",
                median(each["error"] for each in finals),
                note=f"median size {size:g}, {len(finals)} problem(s){source}",
            )


def _races(records: Sequence[Record], rival: str, goal: float | None) -> Iterator[Measurement]:
    """The times to match each peer. Where dcsr never does, the whole budget is shown."""
    peers = {each["problem"]: each for each in records if each["engine"] == rival}
    pairs = [
        (each, peers[each["problem"]])
        for each in records
        if each["engine"] == "dcsr" and each["problem"] in peers
    ]
    if not pairs:
        return
    rows, budget = records[0]["rows"], records[0]["max_time"]
    label = LABELS[rival]
    times = [time_to_match(own, peer["curve"][-1]) for own, peer in pairs]
    for (own, peer), seconds in zip(pairs, times, strict=True):
        note = f"{'NOT REACHED; ' * (seconds == inf)}{_outcome(own)}, {_outcome(peer)}"
        name = f"Time to {label}'s error, {own['problem']}, {rows:,} rows"
        yield Measurement(name, budget if seconds == inf else seconds, "s", note=note)
    # A peer may overfit late in its run. This holds dcsr to the peer's best moment, in hindsight.
    harder = [
        time_to_match(own, min(peer["curve"], key=lambda point: (point["error"], point["size"])))
        for own, peer in pairs
    ]
    where = f"median problem, {rows:,} rows"
    if any(len(peer["curve"]) > 1 for _, peer in pairs):
        name = f"Time to {label}'s lowest error at any time, {where}"
        yield _median_time(name, harder, budget, None)
    goal = goal if len(times) == len(problems.names_at(rows)) else None
    yield _median_time(f"Time to {label}'s error, {where}", times, budget, goal)


def _median_time(name: str, times: list[float], budget: float, goal: float | None) -> Measurement:
    # The upper median is used, so that winning only half the problems is not enough.
    typical = median_high(times)
    note = f"reached on {sum(each < inf for each in times)} of {len(times)}"
    if typical == inf:
        typical, note = budget, f"NOT REACHED; {note}"
    return Measurement(name, typical, "s", at_most=goal, note=note)


def _save_plot(records: Sequence[Record], path: Path) -> None:
    figure, picture = plot_errors(records, LABELS), io.BytesIO()
    figure.savefig(picture, format="png", dpi=110)
    plt.close(figure)
    write_bytes(path, picture.getvalue())
    print(f"The plot is in {path}", file=sys.stderr)
