"""Operon (Burlacu et al., GECCO 2020), through its own scikit-learn estimator."""

from collections.abc import Iterator
from typing import Any
from unittest.mock import Mock, patch

import numpy as np

from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.measurement import bench_extra
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import OPERATORS, Chooser, Model, Watch

operon = bench_extra("pyoperon")
estimators = bench_extra("pyoperon.sklearn")

_UNLIMITED = 2**40
_MANY_ROWS = 10_000
_CANDIDATES = 40


def settings(rows: int) -> dict[str, Any]:
    """From SRBench's settings and short trials. On many rows, fitting constants does not pay."""
    if rows <= _MANY_ROWS:
        return {
            "objectives": ["nmse"],
            "population_size": 1000,
            "optimizer_iterations": 3,
            "initialization_max_length": 30,
            # By default, errors that differ by less than 1e-5 count as equal.
            "epsilon": 1e-12,
        }
    return {"objectives": ["r2", "length"], "population_size": 300, "optimizer_iterations": 0}


def estimator(seed: int, **options: Any) -> Any:
    return estimators.SymbolicRegressor(
        allowed_symbols=",".join([*OPERATORS, "constant", "variable"]),
        generations=_UNLIMITED,
        max_evaluations=_UNLIMITED,
        n_threads=1,
        random_state=seed,
        **options,
    )


def fit(rows: Rows, watch: Watch, seed: int) -> None:
    chooser, chosen = Chooser(rows, watch), settings(len(rows.y))
    name = "NSGA2Algorithm" if len(chosen["objectives"]) > 1 else "GeneticProgrammingAlgorithm"

    class WatchedAlgorithm(getattr(operon, name)):  # type: ignore[misc]
        def Run(self, rng: Any, _: None, *more: Any) -> None:
            super().Run(rng, self.report, *more)

        def report(self) -> None:
            chooser.after_generation(lambda: _models(self.Individuals, chooser.training))
            if watch.is_over:
                evaluator = generator.call_args.args[0]
                evaluator.Budget = 0

    # The algorithm reports each generation, but the estimator has no way to pass a callback on.
    generator = Mock(wraps=operon.BasicOffspringGenerator)
    with patch.dict(vars(operon), {name: WatchedAlgorithm, "BasicOffspringGenerator": generator}):
        estimator(seed, **chosen).fit(chooser.training.X, chooser.training.y)
    if not (watch.snapshots and watch.snapshots[-1][0] >= watch.budget):
        # Operon ends a run without a word if its callback raises.
        raise RuntimeError("Operon stopped before its time was up")


def _models(population: list[Any], training: Rows) -> Iterator[Model]:
    """The best distinct ones, with the scale and offset that Operon's estimator appends."""
    trees = {each.GetFitness(0): each.Genotype for each in population if not each.Genotype.Empty}
    table = _table(training.X)
    names = {variable.Hash: f"x{variable.Index}" for variable in table.Variables}
    for tree in map(trees.__getitem__, sorted(trees)[:_CANDIDATES]):
        scale, offset = operon.FitLeastSquares(_values(tree, table), training.y)
        node = operon.Node
        nodes = [*tree.Nodes, node.Constant(scale), node.Mul(), node.Constant(offset), node.Add()]
        yield _model(operon.Tree(nodes).UpdateNodes(), names)


def _model(tree: Any, names: dict[int, str]) -> Model:
    text = operon.InfixFormatter.Format(tree, names, 9)
    # The adjusted length counts a weighted variable as it is written: weight × variable.
    return Model(text, tree.AdjustedLength, lambda X: _values(tree, _table(X)).astype(float))


def _table(X: Floats) -> Any:
    # Operon misreads an array in C order.
    return operon.Dataset(np.asfortranarray(X))


def _values(tree: Any, table: Any) -> Floats:
    return operon.Evaluate(tree, table, operon.Range(0, table.Rows))
