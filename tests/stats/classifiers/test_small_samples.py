import numpy as np
import pytest

import stats


def scores(signal_rows, background_rows, weights, **settings):
    """For one input that is 1 in the signal and 0 in the background."""
    labels = np.repeat([1, 0], [signal_rows, background_rows])
    model = stats.BoostedTrees.preset("search", **settings).fit(labels[:, None], labels, weights)
    return model.predict_proba([[0.0], [1.0]])[:, 1]


@pytest.mark.parametrize(("signal", "background"), [(10, 10), (3, 4), (10, 2000), (2000, 10)])
def test_a_few_separable_rows_are_separated_at_any_scale_of_the_weights(signal, background):
    heavy, light = (
        scores(signal, background, np.full(signal + background, w)) for w in (100, 1e-7)
    )
    assert heavy[0] < 0.1 and heavy[1] > 0.9
    assert heavy.tolist() == light.tolist()


def test_a_few_heavy_rows_among_many_light_ones_get_a_leaf():
    values = np.r_[np.ones(10), np.zeros(990)][:, None]
    labels, weights = np.arange(1000) < 500, np.r_[np.full(10, 1000.0), np.ones(990)]
    model = stats.BoostedTrees.preset("search").fit(values, labels, weights)
    # At 0 the signal has 490 of its 10,490, and the background everything.
    assert model.predict_proba([[0.0], [1.0]])[:, 1] == pytest.approx([0.0446, 1], abs=0.01)


def test_heavy_rows_get_a_leaf_in_a_class_of_many_effective_events():
    values = np.r_[np.ones(20), np.zeros(7980)][:, None]
    labels, weights = np.arange(8000) < 4000, np.r_[np.full(20, 30.0), np.ones(7980)]
    model = stats.BoostedTrees.preset("search").fit(values, labels, weights)
    # At 0 the signal has 3,980 of its 4,580, and the background everything.
    assert model.predict_proba([[0.0], [1.0]])[:, 1] == pytest.approx([0.465, 1], abs=0.01)


@pytest.mark.parametrize("size", [11, 30])
def test_a_chosen_leaf_size_is_kept(size):
    assert scores(10, 10, np.ones(20), min_leaf=size).tolist() == [0.5, 0.5]
