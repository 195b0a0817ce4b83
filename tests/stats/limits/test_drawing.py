import numpy as np
import pytest

from stats.limits.drawing import normal_numbers, poisson_counts

RANGES = [(1e-6, 10), (9, 11), (10, 100), (100, 9e5), (1e5, 1e15)]


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.Philox])
@pytest.mark.parametrize("ends", RANGES)
def test_the_numbers_and_the_state_after_them_are_numpys(kind, ends):
    ours, theirs = (np.random.Generator(kind(5)) for _ in range(2))
    means = np.geomspace(*ends, 200_000).reshape(20, -1).T
    for each in (means, np.array([[10.0, 0.0, 3.0]]), np.empty((4, 0))):
        assert np.array_equal(normal_numbers(ours, 5000, 3), theirs.standard_normal((5000, 3)))
        assert np.array_equal(poisson_counts(ours, each), theirs.poisson(each))
    assert ours.random() == theirs.random()


@pytest.mark.parametrize("mean", [-1, np.nan, np.inf])
def test_an_impossible_mean_is_refused(mean):
    with pytest.raises(ValueError, match="lam"):
        poisson_counts(np.random.default_rng(0), np.array([3.0, mean]))
