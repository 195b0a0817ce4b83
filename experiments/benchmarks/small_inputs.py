"""How long `dcsr limit` and `dcsr bdt` take on small inputs, on all cores and with reports."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from experiments.benchmarks.base.measurement import Measurement, Setup, command_usage
from experiments.benchmarks.timing.cases import CASES
from experiments.benchmarks.timing.inputs import TimingInputs

# The rows of the benchmark `timing`, and the seconds that each may take.
TARGETS = {"limit": 3, "limit-yields": 3, "bdt": 4}
RUNS = 5


def measure(setup: Setup) -> Iterator[Measurement]:
    with TemporaryDirectory() as folder:
        for name in ["limit-yields"] if setup.quick else TARGETS:
            case = CASES[name]
            inputs = TimingInputs(case.scale.sizes[0], Path(folder))
            usages = []
            for _ in range(1 if setup.quick else 1 + RUNS):
                arguments = case.job(inputs)
                out = () if "--out" in arguments else inputs.out()
                usages.append(command_usage(case.subject, *arguments, *out))
            # The first run fills numba's cache, so it does not count.
            walls, processor = np.array([(it.wall, it.processor) for it in usages[-RUNS:]]).T
            yield Measurement(
                f"{name}, {inputs.size:,} {case.scale.counts}",
                float(walls.mean()),
                "s",
                error=None if setup.quick else float(walls.std(ddof=1) / RUNS**0.5),
                at_most=TARGETS[name],
                note=f"{processor.mean():.1f} s of processor time",
            )
