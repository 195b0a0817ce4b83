from random import Random

import numpy as np
import pandas as pd
import pytest

from dcsr import Formula, SymbolicRegressor
from dcsr.search.sketching import focus

SMALL = {"generations": 4, "population_size": 16, "random_state": 0, "n_jobs": 1}
X = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, (4000, 3)), columns=list("abc"))


@pytest.mark.parametrize("options", [{}, {"units": {"*": "GeV"}, "target_unit": "GeV"}])
def test_a_target_of_zeros_gives_zero(options):
    formula = SymbolicRegressor(**SMALL, **options).fit(X[:100], np.zeros(100)).formula_
    assert formula.size == 1 and not Formula.from_dict(formula.to_dict())(X).any()


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_a_target_that_cannot_be_squared_is_refused(size):
    with pytest.raises(ValueError, match="cannot be squared; rescale it"):
        SymbolicRegressor(**SMALL).fit(X, size * X["a"].to_numpy())


def test_sketches_do_not_aim_at_a_tree_that_is_infinite_somewhere(monkeypatch):
    y, seen = X["a"].to_numpy() + np.random.default_rng(1).normal(size=len(X)), []
    SymbolicRegressor(**SMALL | {"generations": 1}, callback=seen.append).fit(X, y)
    evolution = seen[0]._evolution
    problem, best = evolution.problem, evolution.front[-1]
    values = focus.on_leaves
    monkeypatch.setattr(focus, "on_leaves", lambda *all: np.append(values(*all)[:-1], np.inf))
    assert np.isfinite(focus.new_focus(problem, problem.groups, best, Random(0)).target).all()


def test_a_starting_formula_may_use_a_function_outside_the_set():
    y = X["a"] * np.sin(X["b"] * X["c"]) + np.random.default_rng(1).normal(0, 0.1, len(X))
    model = SymbolicRegressor(**SMALL | {"generations": 30}, operators="+ * /", start="a*sin(b*c)")
    assert str(model.fit(X[:500], y[:500]).formula_) == "a*sin(b*c)"
