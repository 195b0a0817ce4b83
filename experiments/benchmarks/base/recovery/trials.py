"""Fit data drawn from each equation with the default settings, and count what is recovered."""

import sys
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from dcsr import SymbolicRegressor
from dcsr.search.running import load_kernels
from dcsr.search.tuning import Tuning
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Record, Trial, chosen
from experiments.benchmarks.base.recovery.equations import Equation
from experiments.benchmarks.base.recovery.judge import Judge
from experiments.benchmarks.base.recovery.programs import Program

OPTIONS = ("time", "seed", "jobs", "noise", "problem", "resume")
ROWS, SECONDS, NOISE_LEVELS = 10_000, 30.0, (0.0, 0.1)
EXACT_TOLERANCE, NOISY_TOLERANCE = 1e-4, 1e-2


def recovery_rates(
    setup: Setup, equations: Sequence[Equation], goals: Mapping[float, float]
) -> Iterator[Measurement]:
    """`goals` are the least strict percentages at some noise levels, for the standard run."""
    levels = list(dict.fromkeys(setup.noise or NOISE_LEVELS))
    equations = picked(setup, equations)
    parts = {f"noise-{noise:g}": (equations, noise, ROWS) for noise in levels}
    for noise, records in zip(levels, run_parts(setup, parts).values(), strict=True):
        label = f"at {100 * noise:g}% noise"
        yield rate(f"Strict, {label}", records, goals.get(noise) if is_standard(setup) else None)
        yield rate(f"Lenient, {label}", records, None, "lenient")
        yield median_time(label, records)


def picked(setup: Setup, equations: Sequence[Equation]) -> list[Equation]:
    """Those that the user named, or all of them, or two short ones for a quick run."""
    named = chosen({each.name: each for each in equations}, setup.problem, "problem")
    is_cut = setup.quick and not setup.problem
    return sorted(named, key=lambda equation: len(equation.text))[:2] if is_cut else named


def is_standard(setup: Setup) -> bool:
    """Whether the run is the one that the targets are set for."""
    return not setup.problem and setup.time in (None, SECONDS)


def run_parts(
    setup: Setup, parts: Mapping[str, tuple[Sequence[Equation], float, int]]
) -> dict[str, list[Record]]:
    """The records of each part, given its equations, its noise and its number of rows."""
    seconds, seed = setup.time or (0.3 if setup.quick else SECONDS), setup.seed or 0
    trials = []
    for part, (equations, noise, rows) in parts.items():
        rows = min(rows, 500) if setup.quick else rows
        settings = {"part": part, "noise": noise, "rows": rows, "max_time": seconds, "seed": seed}
        for equation in equations:
            described = {"problem": equation.name, "truth": equation.text, **settings}
            run = partial(recover, equation, noise, rows, seconds, seed)
            trials.append(Trial(f"{equation.name}-{part}", described, run))
    load_kernels()
    records: dict[str, list[Record]] = {part: [] for part in parts}
    for done, record in enumerate(setup.records.run(trials, setup.workers), 1):
        records[record["part"]].append(record)
        print(f"[{done}/{len(trials)}] {_describe(record)}", file=sys.stderr, flush=True)
    return records


def sample(equation: Equation, rows: int, noise: float, seed: int) -> tuple[pd.DataFrame, Floats]:
    """The noise is Gaussian, with a width of `noise` times the target's root mean square."""
    rng = np.random.default_rng([seed, zlib.crc32(equation.name.encode())])
    points = equation.uniform_points(rows, rng)
    target = Program(equation.truth, is_exact=True)(points)
    if noise:
        target = target + noise * np.sqrt(np.mean(target**2)) * rng.standard_normal(rows)
    return pd.DataFrame({name: points[name] for name in equation.variables}), target


def recover(
    equation: Equation,
    noise: float,
    rows: int,
    max_time: float,
    seed: int,
    tuning: Tuning | None = None,
) -> Record:
    table, target = sample(equation, rows, noise, seed)
    units = {name: variable.unit for name, variable in equation.variables.items()}
    model = SymbolicRegressor(
        units=None if equation.unit is None else units,
        target_unit=equation.unit,
        constants={name: f"{each.low!r} {each.unit}" for name, each in equation.constants.items()},
        scales=equation.needs_scale or "auto",
        max_time=max_time,
        n_jobs=1,
        random_state=seed,
        tuning=tuning,
    )
    load_kernels()
    start = time.perf_counter()
    try:
        model.fit(table, target)
    except ValueError as error:
        failure = {"formula": None, "error": str(error), "strict": False, "lenient": False}
        return failure | {"seconds": time.perf_counter() - start}
    if model.interrupted_:
        # A fit that is cut short must not be recorded as a miss.
        raise KeyboardInterrupt
    seconds = time.perf_counter() - start
    judge, front = Judge(equation), model.front_["formula"]
    tolerance = NOISY_TOLERANCE if noise else EXACT_TOLERANCE
    strict = judge.is_strict_match(model.formula_.to_sympy(), tolerance)
    return {
        "formula": str(model.formula_),
        "definitions": model.formula_.definitions,
        "seconds": seconds,
        "generations": model.generations_,
        "strict": strict,
        "lenient": strict or any(judge.is_lenient_match(each.to_sympy()) for each in front),
        "front": [str(each) for each in front],
    }


def _describe(record: Record) -> str:
    verdict = "strict" if record["strict"] else "lenient" if record["lenient"] else "missed"
    return (
        f"{record['problem']}, {record['part']}, {record['seconds']:.1f} s, "
        f"{verdict}: {record['formula'] or record['error']}"
    )


def median_time(label: str, records: Sequence[Record]) -> Measurement:
    times = [record["seconds"] for record in records]
    note = f"the longest took {max(times):.1f} s of {records[0]['max_time']:g} s"
    return Measurement(f"Median time of a fit, {label}", float(np.median(times)), "s", note=note)


def rate(
    name: str, records: Sequence[Record], goal: float | None, key: str = "strict"
) -> Measurement:
    solved = sum(record[key] for record in records)
    share = solved / len(records)
    error = 100 * (share * (1 - share) / len(records)) ** 0.5
    note = f"{solved} of {len(records)}"
    return Measurement(name, 100 * share, "%", error, at_least=goal, note=note)
