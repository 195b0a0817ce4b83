"""Plain DEAP: `eaSimple` on untyped trees, evaluated with NumPy."""

import random
from functools import partial
from typing import Any

import numpy as np
from deap import algorithms, base, gp, tools

from dcsr.tables.arrays import Floats
from dcsr.tables.operators import built_in
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import OPERATORS, Chooser, Model, Watch

_MANY_ROWS = 10_000


class _Loss(base.Fitness):
    weights = (-1.0,)


class _Individual(gp.PrimitiveTree):
    def __init__(self, nodes: Any) -> None:
        super().__init__(nodes)
        self.fitness = _Loss()


def settings(rows: int) -> dict[str, Any]:
    return {
        "population_size": 1000 if rows <= _MANY_ROWS else 300,
        "tournament_size": 5,
        "crossover": 0.8,
        "mutation": 0.2,
        "max_size": 50,
    }


def fit(rows: Rows, watch: Watch, seed: int) -> None:
    chooser, chosen = Chooser(rows, watch), settings(len(rows.y))
    primitives = _primitives(rows.X.shape[1])
    X, y = np.asfortranarray(chooser.training.X), chooser.training.y

    def values(tree: _Individual, X: Floats) -> Floats:
        return np.broadcast_to(gp.compile(tree, primitives)(*X.T), len(X))

    def loss(tree: _Individual) -> tuple[float]:
        # To DEAP, a NaN fitness is the best of all.
        return (float(np.nan_to_num(np.mean((values(tree, X) - y) ** 2), nan=np.inf)),)

    toolbox = base.Toolbox()
    limited = gp.staticLimit(len, chosen["max_size"])
    sprout = partial(gp.genFull, min_=0, max_=2)
    toolbox.register("evaluate", loss)
    toolbox.register("select", tools.selTournament, tournsize=chosen["tournament_size"])
    toolbox.register("mate", limited(gp.cxOnePoint))
    toolbox.register("mutate", limited(partial(gp.mutUniform, expr=sprout, pset=primitives)))
    best = tools.HallOfFame(1)

    def candidates() -> list[Model]:
        return [Model(str(tree), len(tree), partial(values, tree)) for tree in best]

    # DEAP draws from the global generator.
    random.seed(seed)
    population = [
        _Individual(gp.genHalfAndHalf(primitives, 1, 4)) for _ in range(chosen["population_size"])
    ]
    while not watch.is_over:
        with np.errstate(all="ignore"):
            rates = chosen["crossover"], chosen["mutation"]
            algorithms.eaSimple(population, toolbox, *rates, 1, halloffame=best, verbose=False)
        chooser.after_generation(candidates)


def _primitives(inputs: int) -> gp.PrimitiveSet:
    primitives = gp.PrimitiveSet("formula", inputs, prefix="x")
    for operator in map(built_in, OPERATORS):
        primitives.addPrimitive(operator.function, operator.arity, operator.name)
    primitives.addEphemeralConstant("constant", partial(random.uniform, -3, 3))
    return primitives
