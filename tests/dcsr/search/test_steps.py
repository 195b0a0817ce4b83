"""First guesses that are sums of steps."""

import numpy as np
import pandas as pd
import pytest

import stats
from dcsr import SymbolicRegressor


def edges(rng, count):
    """Two variables whose densities change with the mass only near an edge, and one of noise."""
    mass = rng.choice([-1.0, 0.0, 1.0], count)
    columns, score = {"noise": rng.uniform(0, 300, count)}, np.zeros(count)
    for name, place in {"a": 90, "b": 240}.items():
        x = rng.uniform(0, 300, (40, count))
        step = 0.25 * np.tanh((x - place) / 10)
        mean = 0.25 * (1 - place / 150)
        is_kept = 1.5 * rng.random(x.shape) < 1 + mass * (step - mean)
        first = is_kept.argmax(axis=0), np.arange(count)
        columns[name], score = x[first], score + step[first]
    return pd.DataFrame(columns), 100 + mass, score


@pytest.mark.parametrize(("unit", "factor"), [("GeV", 1), ("MeV", 1000)])
def test_the_first_generation_has_nearly_all_the_information_of_two_edges(unit, factor):
    rng = np.random.default_rng(0)
    (table, mass, _), (test, test_mass, score) = edges(rng, 12_000), edges(rng, 30_000)
    window = {"window": 1.0}
    model = SymbolicRegressor(
        loss="resolution",
        hypothesis=100,
        units={"*": unit},
        target_unit="GeV",
        constants={"k": "50 GeV"},
        generations=1,
        population_size=16,
        random_state=0,
        n_jobs=1,
        **window,
    ).fit(factor * table, mass)
    found, best = (
        stats.mass_information(it, test_mass, hypotheses=[100], **window)
        for it in (model.predict(factor * test), score)
    )
    assert found.ratio(best)[0] > 0.93
    assert "noise" not in model.formula_.inputs
