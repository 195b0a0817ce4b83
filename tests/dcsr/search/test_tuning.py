import pickle

import numpy as np
import pytest

from dcsr import SymbolicRegressor
from dcsr.kernels import fitting
from dcsr.search import problem
from dcsr.search.tuning import Tuning

X = np.random.default_rng(0).uniform(1, 2, 5000)
QUICK = {"generations": 3, "population_size": 32, "n_jobs": 1, "random_state": 0}


def test_without_fitting_no_constant_is_ever_fitted(monkeypatch):
    iterations, guesses = set(), []
    fit, guess = fitting.fit_programs, problem.first_guesses
    monkeypatch.setattr(fitting, "fit_programs", lambda *all: iterations.add(all[5]) or fit(*all))
    monkeypatch.setattr(problem, "first_guesses", lambda *all: guesses.append(1) or guess(*all))
    model = SymbolicRegressor(tuning=Tuning(fits_constants=False), **QUICK)
    assert "3.7182" not in str(model.fit({"x": X}, 3.7182 * X).formula_)
    assert iterations == {0} and not guesses
    assert str(model.set_params(tuning=None).fit({"x": X}, 3.7182 * X).formula_) == "3.7182*x"
    assert max(iterations) > 0 and guesses


def test_workers_get_the_tuning_and_a_checkpoint_remembers_it():
    tuning, sent = Tuning(uses_sketches=False, children_per_member=1), []

    def send(progress):
        sent.append(pickle.loads(pickle.dumps(progress._evolution.problem)))

    model = SymbolicRegressor(tuning=tuning, callback=send, warm_start=True, **QUICK)
    model.fit({"x": X[:100]}, X[100:200])
    assert sent[0].tuning == tuning and sent[0].groups is None
    with pytest.raises(ValueError, match="tuning is None, but was"):
        model.set_params(tuning=None, generations=4).fit({"x": X[:100]}, X[100:200])
