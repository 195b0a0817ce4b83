"""Test R² on nine measured tables, against the best published figure and ridge regression."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from dcsr.search.running import load_kernels
from experiments.benchmarks.base.held_out_fits import BEHIND_RIDGE, Rows, held_out_fit, median_error
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Record, Trial, chosen

OPTIONS = ("time", "seed", "jobs", "problem", "resume")
SECONDS, SEEDS = 10.0, 3
# Each table's name in the results of arXiv:2501.17848, and its limit on size there.
TABLES = {
    "chemical_1_tower": ("chemical 1", 30),
    "chemical_2_competition": ("chemical 2", 30),
    "flow_stress_phip0.1": ("flow", 20),
    "friction_dyn_one-hot": ("friction dyn", 30),
    "friction_stat_one-hot": ("friction", 30),
    "nasa_battery_1_10min": ("nasa 1", 20),
    "nasa_battery_2_20min": ("nasa 2", 20),
    "nikuradse_1": ("niku 1", 20),
    "nikuradse_2": ("niku 2", 20),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    names = chosen(
        {it: it for it in TABLES}, setup.problem or ["nikuradse_2"] * setup.quick, "table"
    )
    published = pd.read_csv(setup.file("tables/r2_perf.csv")).groupby("dataset")
    seconds, first = setup.time or (0.2 if setup.quick else SECONDS), setup.seed or 0
    trials = [
        Trial(
            f"{name}-seed-{seed}",
            {"problem": name, "max_time": seconds, "seed": seed},
            partial(_fit, setup.file("tables"), name, seconds, seed),
        )
        for name in names
        for seed in range(first, first + (1 if setup.quick else SEEDS))
    ]
    load_kernels()
    records = pd.DataFrame(setup.records.run(trials, setup.workers)).groupby("problem")
    for name in names:
        own, (known_as, size) = records.get_group(name), TABLES[name]
        engines = published.get_group(known_as).groupby("algorithm")["r2_test"]
        best = engines.get_group(engine := engines.median().idxmax())
        yield Measurement(
            f"{name}, median test R² within {size} nodes",
            float(np.median(own["r2"])),
            error=median_error(own["r2"]),
            at_least=float(best.median()),
            note=f"{engine} has {best.median():.4f} ± {median_error(best.dropna()):.4f}",
            details={"formulas": own["formula"].tolist(), "r2": own["r2"].tolist()},
        )
        yield Measurement(
            f"{name}, worst run less ridge regression",
            float((own["r2"] - own["ridge"]).min()),
            at_least=-BEHIND_RIDGE,
        )


def _fit(folder: Path, name: str, seconds: float, seed: int) -> Record:
    def rows(part: str) -> Rows:
        table = pd.read_csv(folder / f"{name}_{part}.csv")
        return table.drop(columns="target"), table["target"].to_numpy(float)

    settings = {"max_size": TABLES[name][1], "max_time": seconds, "random_state": seed}
    return held_out_fit(rows("train"), rows("test"), **settings)
