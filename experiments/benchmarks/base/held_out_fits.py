"""One default regression on a table, scored on other rows beside ridge regression."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dcsr import SymbolicRegressor
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.records import Record

Rows = tuple[pd.DataFrame, Floats]
# How far a formula may fall behind ridge regression in R².
BEHIND_RIDGE = 0.02
# A formula that is not finite on every test row gets this R², and none gets less.
_WORST = -1.0


def held_out_fit(training: Rows, test: Rows, **parameters: Any) -> Record:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = SymbolicRegressor(n_jobs=1, **parameters).fit(*training)
    values = model.predict(test[0])
    numeric = [pd.get_dummies(rows[0], dtype=float) for rows in (training, test)]
    ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-4, 4, 17)))
    return {
        "r2": max(r2_score(test[1], values), _WORST) if np.isfinite(values).all() else _WORST,
        "ridge": ridge.fit(numeric[0], training[1]).score(numeric[1], test[1]),
        "formula": str(model.formula_),
        "size": model.formula_.size,
        "outliers": len(model.outliers_),
    }


def median_error(values: Any) -> float | None:
    """The bootstrap's standard error of a median."""
    if len(values) < 2:
        return None
    draws = np.random.default_rng(0).choice(np.asarray(values), (1000, len(values)))
    return float(np.median(draws, axis=1).std())
