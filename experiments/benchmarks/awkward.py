"""The default regression on outliers, few rows, long sums, fast waves, categories and noise."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from sklearn import datasets

from dcsr.search.running import load_kernels
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.held_out_fits import BEHIND_RIDGE, held_out_fit, median_error
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.records import Record, Trial, chosen

OPTIONS = ("time", "seed", "jobs", "problem", "resume")
SECONDS, SEEDS, TEST_ROWS = 3.0, 5, 2000
Law = Callable[[pd.DataFrame, Generator], Floats]


class Case(NamedTuple):
    """Inputs from 1 to 4. `noise` is a share of the spread, and `outliers` one of the rows."""

    law: Law
    inputs: int
    rows: int
    noise: float
    outliers: float = 0.0
    least_r2: float = 0.99


def _terms(X: pd.DataFrame, rng: Generator) -> Floats:
    """Twenty terms of like size, of which some are squares, products and logarithms."""
    a = X.to_numpy()
    terms = np.c_[
        a[:, :11], a[:, 11:14] ** 2 / 5, a[:, 14:17] * a[:, :3] / 3, np.log(a[:, 17:]) * 2
    ]
    return terms @ (rng.uniform(0.5, 1.5, 20) * rng.choice([-1, 1], 20))


def _wave(X: pd.DataFrame, rng: Generator) -> Floats:
    return X.x1 * np.cos(rng.uniform(200, 220) * X.x0 + rng.uniform(0, 6))


def _categories(X: pd.DataFrame, rng: Generator) -> Floats:
    X["part"] = rng.choice(["barrel", "endcap", "forward", "gap"], len(X))
    gain = X["part"].map({"barrel": 1.0, "endcap": 1.3, "forward": 2.1, "gap": 0.6})
    return gain * X.x0 * np.sqrt(X.x1)


CASES = {
    "outliers": Case(lambda X, _: X.x0 * np.sin(X.x1) + X.x2, 3, 500, 0.05, outliers=0.02),
    "outliers-skewed": Case(lambda X, _: X.x0**3 / (X.x1 + X.x2), 3, 200, 0.05, outliers=0.02),
    # These two have no outliers, and must not be treated as if they had.
    "resonance": Case(lambda X, _: X.x1 / ((X.x0 - 2.5) ** 2 + 0.04**2), 2, 1000, 0.01),
    "decades": Case(lambda X, _: X.x1**2 * np.exp(-8 * X.x0), 2, 1000, 0.0),
    "6-rows": Case(lambda X, _: 7 / X.x0, 1, 6, 0.1, least_r2=0.9),
    "12-rows": Case(lambda X, _: X.x0 * X.x1 + 3, 2, 12, 0.1, least_r2=0.95),
    "25-rows": Case(lambda X, _: X.x0 * np.log(X.x1) - X.x2 / 2, 4, 25, 0.2, least_r2=0.95),
    "twenty-terms": Case(_terms, 20, 1000, 0.05),
    "hundred-cycles": Case(_wave, 2, 1000, 0.1),
    "categories": Case(_categories, 2, 500, 0.05),
}
# Measured tables that scikit-learn bundles, each with the column to predict, if not its own target.
NOISY_TABLES = {
    "diabetes": (partial(datasets.load_diabetes, scaled=False), "target"),
    "wine": (datasets.load_wine, "proline"),
    "iris": (datasets.load_iris, "sepal width (cm)"),
    "breast-cancer": (datasets.load_breast_cancer, "mean smoothness"),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    known = {name: name for name in (*CASES, *NOISY_TABLES)}
    names = chosen(known, setup.problem or ["categories", "iris"] * setup.quick, "problem")
    seconds, first = setup.time or (0.2 if setup.quick else SECONDS), setup.seed or 0
    trials = [
        Trial(
            f"{name}-seed-{seed}",
            {"problem": name, "max_time": seconds, "seed": seed},
            partial(_fit, name, seconds, seed),
        )
        for name in names
        for seed in range(first, first + (1 if setup.quick else SEEDS))
    ]
    load_kernels()
    records = pd.DataFrame(setup.records.run(trials, setup.workers)).groupby("problem")
    for name in names:
        own = records.get_group(name)
        label, values, least = "R² less ridge regression's", own["r2"] - own["ridge"], -BEHIND_RIDGE
        if name in CASES:
            label, values, least = "R² against the law", own["r2"], CASES[name].least_r2
        yield Measurement(
            f"{name}, median {label}",
            float(values.median()),
            error=median_error(values),
            at_least=least,
            note=f"worst {values.min():.3f}; {own['outliers'].mean():.1f} rows left out a fit",
            details={"formulas": own["formula"].tolist()},
        )


def _fit(name: str, seconds: float, seed: int) -> Record:
    rng = np.random.default_rng(seed)
    if name in NOISY_TABLES:
        load, column = NOISY_TABLES[name]
        table = load(as_frame=True).frame.sample(frac=1, random_state=seed)
        y = truth = table.pop(column).to_numpy(float)
        X, rows = table.drop(columns="target", errors="ignore"), len(table) * 2 // 3
    else:
        case = CASES[name]
        X = pd.DataFrame(rng.uniform(1, 4, (case.rows + TEST_ROWS, case.inputs))).add_prefix("x")
        truth, rows = np.asarray(case.law(X, rng)), case.rows
        y = truth + case.noise * truth.std() * rng.normal(size=len(truth))
        wrong = round(case.outliers * rows)
        y[:wrong] += truth.std() * rng.uniform(10, 200, wrong) * rng.choice([1, 1, -1], wrong)
    split = (X[:rows], y[:rows]), (X[rows:], truth[rows:])
    return held_out_fit(*split, max_time=seconds, random_state=seed)
