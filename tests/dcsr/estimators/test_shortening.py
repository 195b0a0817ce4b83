"""The short formula beside the chosen one, and the leaves that another learner can be given."""

import pickle

import numpy as np
import pandas as pd
import pytest

from dcsr import SymbolicFeatures, SymbolicRegressor
from dcsr.estimators.shortening import shortest_of_front
from dcsr.tables.columns import column_of

SEARCH = {"generations": 6, "population_size": 48, "random_state": 0, "n_jobs": 1}


def front(**columns):
    sizes = [1, 3, 7, 12, 30, 35]
    return pd.DataFrame({"size": sizes, "chosen": [size == 30 for size in sizes], **columns})


@pytest.mark.parametrize(
    ("losses", "keep", "size"),
    [
        # From 100 to 1, a tenth of the logarithm is a factor of 1.58.
        ([1e6, 100, 1.6, 1.5, 1, 0.9], 0.9, 12),
        ([1e6, 100, 1.6, 1.5, 1, 0.9], 0.8, 7),
        ([1e6, 100, 1.6, 1.5, 1, 0.9], 1, 30),
        ([np.inf, np.inf, 100, 1.5, 1, 0.9], 0.9, 12),
        # An exact law has no approximation that is nearly as good.
        ([9, 1, 1e-3, 1e-9, 0, 0], 0.9, 30),
        # A user's loss may be negative, and has no logarithm.
        ([5, 0, -9.1, -9.5, -10, -10], 0.9, 7),
        ([np.inf] * 6, 0.9, 30),
    ],
)
def test_the_shortest_regression_within_the_share(losses, keep, size):
    table = front(validation_loss=losses)
    assert table["size"][shortest_of_front(table, None, keep)] == size


def test_a_discriminant_goes_by_its_metric_less_its_sculpting():
    table = front(validation_auc=[0.7, 0.8, 0.895, 0.893, 0.9, 0.9])
    assert shortest_of_front(table, "auc", 0.9) == 2
    assert shortest_of_front(table.assign(sculpting=[0, 0, 0.05, 0, 0, 0]), "auc", 0.9) == 3
    with pytest.raises(ValueError, match="keep must be"):
        shortest_of_front(table, "auc", 90)


def test_a_small_term_is_dropped_and_the_leaves_are_invariants():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(10, 90, (1500, 5)), columns=["a", "b", "c", "x", "y"])
    table.attrs["units"] = dict.fromkeys(table, "GeV") | {"x": "MeV", "y": "MeV"}
    target = (table.a * table.b / table.c + 0.03 * np.sqrt(table.a * table.c)) * rng.normal(
        1, 0.01, len(table)
    )
    law = "a*b/c + 0.03*sqrt(a*c)"
    model = SymbolicRegressor(
        target_unit="GeV", loss="relative", vectors={"v": ("x", "y")}, start=law
    )
    model.set_params(**SEARCH).fit(table, target.to_numpy())
    short = model.short_formula(0.7)
    assert (short.name, short.unit) == ("learned_short", "GeV")
    assert short.size < model.formula_.size
    assert np.median(short(table) / target) == pytest.approx(1, abs=0.05)
    assert short.seen(table).all()

    table.loc[0, "x"] = np.nan
    leaves = model.leaves(table)
    assert list(leaves) == ["a", "b", "c", "pt_v"]
    np.testing.assert_allclose(column_of(leaves, "a", "GeV"), table.a)
    np.testing.assert_allclose(column_of(leaves, "pt_v", "MeV"), np.hypot(table.x, table.y))


def test_shortened_features_transform_with_the_short_formulas():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1500, 3)), columns=["a", "b", "c"])
    labels = table.a * table.b + 0.2 * table.c > rng.normal(0, 0.3, len(table))
    model = SymbolicFeatures(n_formulas=1, baseline=["c"], **SEARCH).fit(table, labels)
    model = pickle.loads(pickle.dumps(model))
    (short,), (full,) = model.short_formulas_, model.formulas_
    assert short.size <= full.size
    np.testing.assert_array_equal(model.shortened().transform(table)["learned_1"], short(table))
    np.testing.assert_array_equal(model.transform(table)["learned_1"], full(table))
