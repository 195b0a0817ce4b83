"""Learning within folds, with transformers whose best result is known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

import stats


class Lookup(TransformerMixin, BaseEstimator):
    """Gives the label of an event that it was fitted on, and one half for any other."""

    def fit(self, X, y):
        self.labels_ = dict(zip(X["x0"], y, strict=True))
        return self

    def transform(self, X):
        return np.array([[self.labels_.get(value, 0.5)] for value in X["x0"]])


def test_no_event_is_scored_with_what_was_learned_from_it():
    rng = np.random.default_rng(0)
    data = stats.Dataset.from_samples(rng.normal(size=(300, 1)), rng.normal(size=(300, 1)))
    usable = np.arange(600) % 3 > 0
    learned = stats.learn_variables(data, Lookup(), None, stats.Fisher(), train_on=usable, folds=2)
    assert learned.validation.auc.value == pytest.approx(0.5, abs=0.01)
    assert len(learned.overall.labels_) == 400
    assert sum(len(fitted.labels_) for fitted in learned.by_fold) == 400


def test_squares_give_the_best_separation_of_two_widths():
    rng = np.random.default_rng(1)
    data = stats.Dataset.from_samples(rng.normal(0, 1, (3000, 2)), rng.normal(0, 2, (3000, 2)))
    squares = PolynomialFeatures(include_bias=False).set_output(transform="pandas")
    learned = stats.learn_variables(data, squares, classifier=stats.Fisher())
    gain = learned.compared_with(stats.cross_validate(data, None, stats.Fisher(), jobs=1)).gain
    # The squared radii are exponential, with means in the ratio of 1 to 4.
    assert gain.after.auc.value == pytest.approx(0.8, abs=3 * gain.after.auc.error)
    assert set(list(stats.importances(learned.classifiers()))[:2]) == {"x0^2", "x1^2"}


def test_at_equal_mass_only_the_other_variable_is_a_gain():
    rng = np.random.default_rng(2)
    samples = (
        pd.DataFrame(rng.normal([0, shift, shift], 1, (6000, 3)), columns=["noise", "tag", "m"])
        for shift in (1, 0)
    )
    data, model = stats.Dataset.from_samples(*samples), stats.Fisher()
    everything = FunctionTransformer()
    learned = stats.learn_variables(data, everything, classifier=model, folds=2)
    baseline = stats.cross_validate(data, ["noise"], model, folds=2, jobs=1)
    for mass, distance in ((None, np.sqrt(2)), ("m", 1)):
        found = learned.compared_with(baseline, mass, jobs=1)
        exact = norm.cdf(distance / np.sqrt(2)) - 0.5
        assert found.gain.auc.value == pytest.approx(exact, abs=2 * found.gain.auc.error)
        assert found.equalised_in == mass


def test_other_variables_are_judged_on_the_same_folds():
    rng = np.random.default_rng(0)
    data = stats.Dataset.from_samples(rng.normal(0, 1, (400, 2)), rng.normal(0, 2, (400, 2)))
    baseline = stats.cross_validate(data, None, stats.Fisher())
    linear, square = (
        stats.learn_variables(data, PolynomialFeatures(n), classifier=stats.Fisher())
        for n in (1, 2)
    )
    compared, expected = linear.compared_with(baseline), square.compared_with(baseline).gain.auc
    assert compared.gain.auc.value < 0.01 < expected.value
    assert compared.gain_with(square.by_fold).auc == expected
    x, y = data.inputs().to_numpy().T
    products = pd.DataFrame({"xx": x * x, "xy": x * y, "yy": y * y})
    assert compared.gain_from(products).auc.value == pytest.approx(expected.value, abs=1e-3)
