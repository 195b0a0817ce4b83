import numpy as np
import pytest

from dcsr import SymbolicRegressor
from dcsr.formulas.trees import Constant, Leaf, apply
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.parallel import processes
from dcsr.search.selection import least_losses
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

RNG = np.random.default_rng(0)
X = RNG.uniform(0, 2, (600, 2))
Y = np.exp(X[:, 0]) + RNG.normal(0, 0.3, 600)


def test_least_losses_agree_with_brute_force():
    sizes, losses = RNG.integers(3, 20, 30).tolist(), RNG.normal(size=30).tolist()
    expected = [
        min(
            (loss for size, loss in zip(sizes, losses, strict=True) if size <= most), default=np.inf
        )
        for most in range(-1, 25)
    ]
    assert least_losses(sizes, losses, range(-1, 25)).tolist() == expected
    assert least_losses([], [], [4]).tolist() == [np.inf]


def test_a_fit_is_given_up_only_if_it_cannot_reach_its_bar():
    x = Leaf("x", DIMENSIONLESS)
    scorer = Scorer([x], [X[:, 0]], LossData(SQUARED, Y, np.full(600, 1 / 600)))
    line = apply(ops.ADD, [Constant(1.0)], apply(ops.MUL, [Constant(2.0)], [x]))
    start = np.mean((1 + 2 * X[:, 0] - Y) ** 2)
    best = np.mean((np.polyval(np.polyfit(X[:, 0], Y, 1), X[:, 0]) - Y) ** 2)
    hopeful, hopeless = scorer.fitted([line, line], 5, bars=np.array([1.01, 0.7]) * best)
    assert hopeful.loss == pytest.approx(best, rel=1e-4)
    assert hopeless.loss == pytest.approx(start, rel=1e-4) and list(hopeless) == line


def test_a_timed_search_adds_islands_and_can_be_repeated_on_any_number_of_workers(monkeypatch):
    # Threads do here, as other tests show that processes give the same result.
    monkeypatch.setattr(processes, "LEAST_SECONDS_SPENT", np.inf)

    def stop(progress):
        return progress.generation >= 2

    options = {"population_size": 16, "random_state": 0, "max_size": 9}
    timed = SymbolicRegressor(max_time=600, n_jobs=6, callback=stop, warm_start=True, **options)
    assert (timed.fit(X, Y).islands_, timed.population_size_) == (6, 24)
    counted = SymbolicRegressor(generations=3, n_jobs=6, **options).fit(X, Y)
    assert (counted.islands_, counted.population_size_) == (4, 16)

    # It resumes with its own islands, whatever the machine.
    timed.set_params(n_jobs=1, callback=None, generations=3).fit(X, Y)
    options |= {"islands": 6, "population_size": 24}
    repeated = SymbolicRegressor(generations=3, n_jobs=1, **options).fit(X, Y)
    assert timed.history_["candidates"].equals(repeated.history_["candidates"])
    assert timed.formula_ == repeated.formula_
