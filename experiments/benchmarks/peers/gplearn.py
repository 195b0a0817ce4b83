"""gplearn, a generation at a time through `warm_start`."""

from typing import Any

import numpy as np

from experiments.benchmarks.base.measurement import bench_extra
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import OPERATORS, Chooser, Model, Watch

functions = bench_extra("gplearn.functions")
genetic = bench_extra("gplearn.genetic")

# gplearn lacks these two, and requires operators to be finite everywhere.
_ADDED = {
    "exp": lambda x: np.exp(np.minimum(x, 50)),
    "square": lambda x: np.square(np.clip(x, -1e20, 1e20)),
}
_MANY_ROWS = 10_000


def settings(rows: int) -> dict[str, Any]:
    return {
        "population_size": 1000 if rows <= _MANY_ROWS else 500,
        "metric": "rmse",
        "const_range": (-3.0, 3.0),
        "parsimony_coefficient": 0.0001,
        "p_crossover": 0.7,
        "p_subtree_mutation": 0.1,
        "p_hoist_mutation": 0.05,
        "p_point_mutation": 0.1,
    }


def fit(rows: Rows, watch: Watch, seed: int) -> None:
    chooser = Chooser(rows, watch)
    function_set = [
        functions.make_function(function=_ADDED[name], name=name, arity=1, wrap=False)
        if name in _ADDED
        else name
        for name in OPERATORS
    ]
    model = genetic.SymbolicRegressor(
        function_set=function_set,
        generations=0,
        warm_start=True,
        low_memory=True,
        random_state=seed,
        **settings(len(rows.y)),
    )

    def candidates() -> list[Model]:
        best = model._program
        return [Model(str(best), best.length_, best.execute)]

    while not watch.is_over:
        model.generations += 1
        with np.errstate(all="ignore"):
            model.fit(chooser.training.X, chooser.training.y)
        chooser.after_generation(candidates)
