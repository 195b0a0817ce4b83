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
    picked = chosen({each.name: each for each in equations}, setup.problem, "problem")
    if setup.quick and not setup.problem:
        picked = sorted(picked, key=lambda equation: len(equation.text))[:2]
    rows, seconds = (500, setup.time or 0.3) if setup.quick else (ROWS, setup.time or SECONDS)
    levels, seed = list(dict.fromkeys(setup.noise or NOISE_LEVELS)), setup.seed or 0
    trials = []
    for noise in levels:
        for equation in picked:
            settings = {"noise": noise, "rows": rows, "max_time": seconds, "seed": seed}
            described = {"problem": equation.name, "truth": equation.text, **settings}
            run = partial(recover, equation, noise, rows, seconds, seed)
            trials.append(Trial(f"{equation.name}-noise-{noise:g}", described, run))
    load_kernels()
    records = []
    for record in setup.records.run(trials, setup.workers):
        records.append(record)
        print(f"[{len(records)}/{len(trials)}] {_describe(record)}", file=sys.stderr, flush=True)
    is_standard = len(picked) == len(equations) and seconds == SECONDS
    for noise in levels:
        own = [record for record in records if record["noise"] == noise]
        label = f"at {100 * noise:g}% noise"
        yield _rate(f"Strict, {label}", own, "strict", goals.get(noise) if is_standard else None)
        yield _rate(f"Lenient, {label}", own, "lenient", None)
        times = [record["seconds"] for record in own]
        note = f"the longest took {max(times):.1f} s of {seconds:g} s"
        yield Measurement(f"Median time of a fit, {label}", float(np.median(times)), "s", note=note)


def sample(equation: Equation, rows: int, noise: float, seed: int) -> tuple[pd.DataFrame, Floats]:
    """The noise is Gaussian, with a width of `noise` times the target's root mean square."""
    rng = np.random.default_rng([seed, zlib.crc32(equation.name.encode())])
    points = equation.uniform_points(rows, rng)
    target = Program(equation.truth, is_exact=True)(points)
    table = pd.DataFrame(points)
    if equation.needs_scale:
        # SRSD's ranges reach beyond some domains, so it keeps the targets that suit a float32.
        kept = (np.finfo(np.float32).tiny <= abs(target)) & (
            abs(target) <= np.finfo(np.float32).max
        )
        table, target = table[kept], target[kept]
    target = target + noise * np.sqrt(np.mean(target**2)) * rng.standard_normal(len(target))
    return table[list(equation.variables)], target


def recover(
    equation: Equation,
    noise: float,
    rows: int,
    max_time: float,
    seed: int,
    tuning: Tuning | None = None,
) -> Record:
    table, target = sample(equation, rows, noise, seed)
    model = SymbolicRegressor(
        units={name: variable.unit for name, variable in equation.variables.items()},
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
        f"{record['problem']}, {100 * record['noise']:g}% noise, {record['seconds']:.1f} s, "
        f"{verdict}: {record['formula'] or record['error']}"
    )


def _rate(name: str, records: Sequence[Record], key: str, goal: float | None) -> Measurement:
    solved = sum(record[key] for record in records)
    share = solved / len(records)
    error = 100 * (share * (1 - share) / len(records)) ** 0.5
    note = f"{solved} of {len(records)}"
    return Measurement(name, 100 * share, "%", error, at_least=goal, note=note)
