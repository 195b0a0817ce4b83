import numpy as np

from dcsr import SymbolicRegressor


def test_a_front_compares_its_formulas_on_the_same_events():
    """The chosen formula is polished on more events, whose noise differs by more than any gain."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 2))
    y = 0.2 * X[:, 0] + 3 * rng.standard_t(3, 100_000)
    options = {"generations": 1, "max_size": 7, "population_size": 16, "n_jobs": 1}
    front = SymbolicRegressor(**options, random_state=0).fit(X, y).front_
    assert front["size"].tolist()[:2] == [1, 3]
    assert np.ptp(front["loss"]) < 0.08
