"""What each part of the search adds: Feynman equations recovered with that part taken out."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dcsr.search.running import load_kernels
from dcsr.search.tuning import Tuning
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Trial
from experiments.benchmarks.base.recovery.trials import ROWS, recover
from experiments.benchmarks.feynman import equations

OPTIONS = ("time", "seed", "jobs", "resume")
SECONDS, EQUATIONS = 3.0, 24
WHOLE = "the whole search"

WITHOUT_NOISE = {
    WHOLE: Tuning(),
    "no sketches or groups": Tuning(uses_sketches=False),
    "nor any fitting of constants": Tuning(fits_constants=False),
    "one outline of each complexity": Tuning(archive_capacity=1),
    "no steps uphill": Tuning(uphill_steps=0),
    "every exponent always fitted": Tuning(alternates_exponents=False),
}
WITH_NOISE = {
    WHOLE: Tuning(),
    "sketches on the noisy target": Tuning(smooths_target=False),
    "decimals only": Tuning(uses_fractions=False),
    "the least validation loss chosen": Tuning(prefers_simple=False),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    """The longest equations are tried without noise, and the next longest with it."""
    count, rows = (1, 500) if setup.quick else (EQUATIONS, ROWS)
    seconds = setup.time or (0.1 if setup.quick else SECONDS)
    seed = setup.seed or 0
    longest = sorted(equations(setup), key=lambda equation: -len(equation.text))
    load_kernels()
    for noise, variants, first in ((0.0, WITHOUT_NOISE, 0), (0.1, WITH_NOISE, count)):
        settings = {"noise": noise, "rows": rows, "max_time": seconds, "seed": seed}
        for number, (variant, tuning) in enumerate(variants.items()):
            trials = [
                Trial(
                    f"{equation.name}-noise-{noise:g}-variant-{number}",
                    {"problem": equation.name, "variant": variant, **settings},
                    partial(recover, equation, noise, rows, seconds, seed, tuning),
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
