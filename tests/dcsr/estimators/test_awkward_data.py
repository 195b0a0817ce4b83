import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from dcsr import SymbolicRegressor
from dcsr.estimators.outliers import gross_outliers

QUICK = {"generations": 2, "population_size": 32, "n_jobs": 1, "random_state": 0}


def inputs(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.uniform(1, 4, (rows, columns))).add_prefix("x"), rng


def test_gross_outliers_are_left_out_and_named():
    X, rng = inputs(200, 2)
    truth = (X.x0 * X.x1).to_numpy()
    y = truth + rng.normal(0, 0.1, 200)
    y[[3, 50, 51, 120]] += [900, -200, 400, 150]
    with pytest.warns(UserWarning, match="4 of 200 rows are left out.* in row 3,"):
        model = SymbolicRegressor(**QUICK).fit(X, y)
    assert model.outliers_.tolist() == [3, 50, 51, 120]
    assert model.score(X, truth) > 0.999
    for options in ({"keep_outliers": True}, {"loss": "absolute"}):
        assert not len(SymbolicRegressor(**QUICK, **options, max_size=3).fit(X, y).outliers_)


@pytest.mark.parametrize("kind", ["resonance", "spectrum", "corner", "errors", "rare"])
def test_physics_is_no_outlier(kind):
    X, rng = inputs(500, 2)
    sigma = np.where(rng.random(500) < 0.02, 300, 0.1)
    y = {
        "resonance": 1 / ((X.x0 - 2) ** 2 + 0.02**2),
        "spectrum": X.x1 * X.x0**-12,
        "corner": X.x0 + 100 * ((X.x0 > 3.5) & (X.x1 > 3.5)),
        "errors": X.x0 + rng.normal(0, sigma),
        "rare": rng.exponential(50, 500) * (rng.random(500) < 0.04),
    }[kind]
    weight = sigma**-2 if kind == "errors" else np.ones(500)

    def no_formula(_, target):
        return lambda rows: np.full(len(rows), np.median(target))

    assert not gross_outliers(X.to_numpy().T, np.asarray(y), weight, no_formula).any()


@pytest.mark.parametrize("rows", [6, 10])
def test_few_noisy_rows_give_a_simple_formula(rows):
    X, rng = inputs(500, 1, seed=rows)
    truth = 3 * X.x0.to_numpy() ** 2
    model = SymbolicRegressor(**QUICK).fit(X[:rows], truth[:rows] + rng.normal(0, 1, rows))
    assert model.formula_.size <= 7 and model.score(X, truth) > 0.97


def test_a_sum_of_twenty_terms_passes_the_default_size_but_no_given_one():
    X, rng = inputs(300, 20)
    X.attrs["units"] = dict.fromkeys(X, "GeV")
    y = X.to_numpy() @ rng.uniform(0.5, 1.5, 20).round(2)
    model = SymbolicRegressor(target_unit="GeV", **QUICK).fit(X[:200], y[:200])
    np.testing.assert_allclose(model.predict(2 * X), 2 * y)
    assert model.front_["size"].is_monotonic_increasing and model.front_["chosen"].sum() == 1
    assert model.set_params(max_size=40).fit(X, y).front_["size"].max() <= 40


def test_a_noisy_table_is_fitted_as_well_as_by_a_linear_model():
    X, rng = inputs(2300, 16)
    truth = X.to_numpy() @ rng.uniform(0.5, 1.5, 16)
    y = truth[:300] + rng.normal(0, truth.std(), 300)
    line = LinearRegression().fit(X[:300], y).score(X[300:], truth[300:])
    assert SymbolicRegressor(**QUICK).fit(X[:300], y).score(X[300:], truth[300:]) > line - 0.02


@pytest.mark.parametrize("has_units", [False, True])
def test_a_hundred_cycles_are_found(has_units):
    X, _ = inputs(600, 3)
    y = X.x2 * np.sin((40 * X.x1 if has_units else 210) * X.x0 + 0.5)
    units = {"units": {"x0": "s", "x1": "1/s", "x2": "V"}, "target_unit": "V", "scales": False}
    model = SymbolicRegressor(**QUICK, **units if has_units else {}).fit(
        X[:400], y[:400].to_numpy()
    )
    np.testing.assert_allclose(model.predict(X), y, atol=1e-5)
