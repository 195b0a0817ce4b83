"""What each part of the search adds: Feynman equations recovered with that part taken out."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from dcsr.search.running import load_kernels
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Record, Trial
from experiments.benchmarks.base.recovery.equations import Equation
from experiments.benchmarks.base.recovery.trials import ROWS, recover
from experiments.benchmarks.feynman import equations

OPTIONS = ("time", "seed", "jobs", "resume")
SECONDS, EQUATIONS = 3.0, 24
WHOLE = "the whole search"

Changes = dict[str, Any]
_NO_SKETCHES: Changes = {"search.problem.Problem.groups": None}
_WITHOUT_NOISE: dict[str, Changes] = {
    WHOLE: {},
    "no sketches or groups": _NO_SKETCHES,
    "nor any fitting of constants": _NO_SKETCHES
    | {"search.island._SCREENING_ITERATIONS": 0, "search.island._FULL_ITERATIONS": 0},
    "one outline of each complexity": {"search.sketching.archive._CELL_CAPACITY": 1},
    "no steps uphill": {"search.sketching.batch._CLIMBS": 0},
    "every exponent always fitted": {"search.sketching.sketcher._TURNS": (0,)},
}
_WITH_NOISE: dict[str, Changes] = {
    WHOLE: {},
    "sketches on the noisy target": {"search.sketching.focus._LEAST_STRUCTURE": -2},
    "decimals only": {"formulas.numbers._tables": lambda: ([], [])},
    "the least validation loss chosen": {
        "search.finishing.ModelSelection._choice": lambda _, front, __: min(
            front, key=lambda each: each.scores[0]
        )
    },
}


def measure(setup: Setup) -> Iterator[Measurement]:
    """The longest equations are tried without noise, and the next longest with it."""
    count, rows = (1, 500) if setup.quick else (EQUATIONS, ROWS)
    seconds = setup.time or (0.1 if setup.quick else SECONDS)
    longest = sorted(equations(setup), key=lambda equation: -len(equation.text))
    load_kernels()
    for noise, variants, first in ((0.0, _WITHOUT_NOISE, 0), (0.1, _WITH_NOISE, count)):
        settings = {"noise": noise, "rows": rows, "max_time": seconds, "seed": setup.seed or 0}
        for number, (variant, changes) in enumerate(variants.items()):
            trials = [
                Trial(
                    f"{equation.name}-noise-{noise:g}-variant-{number}",
                    {"problem": equation.name, "variant": variant, **settings},
                    partial(_recover_with, changes, equation, settings),
                )
                for equation in longest[first : first + count]
            ]
            records = list(setup.records.run(trials, setup.workers))
            yield Measurement(
                f"Recovered at {100 * noise:g}% noise, {variant}",
                sum(record["strict"] for record in records),
                f"of {count}",
                note=f"{np.mean([record['seconds'] for record in records]):.1f} s a fit",
            )


def _recover_with(changes: Changes, equation: Equation, settings: dict[str, Any]) -> Record:
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(patch(f"dcsr.{name}", value))
        return recover(equation, **settings)
