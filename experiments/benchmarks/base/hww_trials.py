"""What the H→WW benchmarks share: their events, and a timed search."""

from typing import Any

import numpy as np
import pandas as pd

from dcsr import SymbolicRegressor
from dcsr.search.running import load_kernels
from experiments.benchmarks.base.measurement import Setup, timed
from experiments.samples import HWW
from observables import find_vectors

COLUMNS = [
    *(f"{lepton}_{part}" for lepton in ("l1", "l2") for part in ("pt", "px", "py", "pz", "e")),
    *("met", "met_x", "met_y"),
]
VECTORS = find_vectors(COLUMNS)
W_MASS = {"m_W": "80.4 GeV"}
QUICK_BUDGET: dict[str, Any] = {"generations": 2, "population_size": 32}


def training_events(setup: Setup) -> pd.DataFrame:
    if setup.quick:
        return pd.read_parquet(HWW)[:4000]
    return pd.read_parquet(setup.file("hww/hww_14tev.parquet"))


def independent_events(setup: Setup, many: bool = False) -> pd.DataFrame:
    """Events independent of training: the bundled ones, or with `many` three times as many."""
    if setup.quick or not many:
        return pd.read_parquet(HWW)[-8000 if setup.quick else 0 :].astype(float)
    from experiments.simulation import Simulation, generate

    return generate(Simulation("hww", 6000, np.arange(120, 200.1, 2.5).tolist(), seed=7), jobs=-1)


def resampled_events(count: int) -> pd.DataFrame:
    """Events drawn from the bundled sample, and rescaled since exact copies would be merged."""
    events, rng = pd.read_parquet(HWW).astype(float), np.random.default_rng(0)
    many = events.iloc[rng.integers(len(events), size=count)].reset_index(drop=True)
    many[COLUMNS] *= rng.normal(1, 0.01, (count, 1))
    return many


def timed_fit(
    setup: Setup, seconds: float, table: pd.DataFrame, target: str, *more: Any, **options: Any
) -> tuple[SymbolicRegressor, str]:
    """A search with the default settings, and a note of its time and formula."""
    budget = QUICK_BUDGET if setup.quick else {"max_time": seconds}
    model = SymbolicRegressor(random_state=0, inputs=COLUMNS).set_params(**budget | options)
    load_kernels()
    # Unless weights are given, every mass counts alike, whatever its cross-section.
    _, spent = timed(model.fit, table, table[target], *(more or [1]))
    return model, f"{spent:.1f} s, {model.formula_.size} nodes: {model.formula_}"
