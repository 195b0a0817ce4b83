"""Pickle fitted models with an installed release, for the tests that later releases open them.

Run it with that release's Python, in the folder that `store.py` has filled.
"""

import gzip
import pickle
from pathlib import Path

import pandas as pd
import sympy

import dcsr
import stats

SEARCH = {"generations": 2, "population_size": 24, "islands": 2, "random_state": 1, "n_jobs": 1}
INPUTS = ["a", "b", "phi"]


def store(name, content):
    Path("pickles", f"{name}.pkl.gz").write_bytes(gzip.compress(pickle.dumps(content), mtime=0))


if __name__ == "__main__":
    Path("pickles").mkdir()
    signal, background = (pd.read_parquet(f"{name}.parquet") for name in ("signal", "background"))
    both = pd.concat([signal, background], ignore_index=True)
    X, is_signal, pair = both[INPUTS], both.index < len(signal), both[["a", "b"]]
    hypot = dcsr.define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    data = stats.Dataset.from_samples(signal, background)
    validation = stats.cross_validate(data, INPUTS, stats.BoostedTrees(trees=4), folds=2, jobs=1)
    models = {
        "regressor": (dcsr.SymbolicRegressor(**SEARCH).fit(X, both["m"]), "predict", X),
        "classifier": (dcsr.SymbolicClassifier(**SEARCH).fit(X, is_signal), "predict_proba", X),
        "features": (dcsr.SymbolicFeatures(**SEARCH).fit(X, is_signal), "transform", X),
        "trees": (stats.BoostedTrees(trees=4).fit(X, is_signal), "decision_function", X),
        "fisher": (stats.Fisher().fit(X, is_signal), "decision_function", X),
        "likelihood": (stats.BinnedLikelihood().fit(pair, is_signal), "decision_function", pair),
        "selection": (validation.selection(), "__call__", X),
    }
    for name, (model, method, table) in models.items():
        values = pd.DataFrame(getattr(model, method)(table[::8])).to_numpy().tolist()
        store(name, (model, method, list(table), values))

    operators = [*dcsr.DEFAULT_OPERATORS, hypot]
    regressor = dcsr.SymbolicRegressor(operators=operators, target_unit="GeV", random_state=1)
    toolbox = regressor.toolbox(X, both["m"])
    population = toolbox.population(60)
    for tree in population:
        tree.fitness.values = toolbox.evaluate(tree)
    store("population", (population, [str(toolbox.formula(tree)) for tree in population]))
