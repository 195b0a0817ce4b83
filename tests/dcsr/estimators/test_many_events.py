import numpy as np
import pytest

import dcsr
from dcsr.estimators import tables
from dcsr.estimators.tables import FitData


def test_thinning_keeps_a_rare_class_the_heavy_events_and_the_yields(monkeypatch):
    monkeypatch.setattr(tables, "MOST_EVENTS", 5000)
    random = np.random.default_rng(0)
    x, is_signal = random.random(100_000), np.arange(100_000) < 300
    weight = np.where(np.arange(100_000) >= 99_950, 1000.0, random.choice([1, 1, 1, -1], 100_000))
    thinned = FitData({"x": x}, is_signal.astype(float), weight).shuffled(1)
    assert len(thinned.target) == pytest.approx(5300, rel=0.05)
    assert set(x[is_signal | (weight == 1000)]) <= set(thinned.columns["x"])
    # About 5,000 light events of weight ±20 are left, so their sum scatters by 1,400.
    assert thinned.weight.sum() == pytest.approx(weight.sum(), abs=4500)


def test_the_runs_of_an_experiment_hold_one_record_of_their_events(uniform):
    table = uniform(a=None, b=None)
    model = dcsr.SymbolicRegressor(generations=1, population_size=16, n_jobs=1, random_state=0)
    runs = dcsr.repeat(model, table[:300], (table["a"] * table["b"])[:300], runs=3)
    assert len({id(it.formula_.training_events.identity) for it in runs.models}) == 1
    assert runs.best.formula_.seen(table).sum() == 300
