"""Where scikit-learn's private trees cannot be read, its fitted model gives the same scores."""

import copy

import numpy as np
import pandas as pd
import pytest
import skops.io

import stats
from stats.classifiers.forest import BinnedBooster, Forest


def events(seed):
    """A smooth column with gaps, one of whole numbers, and one that is always missing."""
    rng = np.random.default_rng(seed)
    label = np.arange(400) % 2 == 0
    table = pd.DataFrame({"a": rng.normal(label, 1), "n": rng.poisson(2 + label), "none": np.nan})
    table.loc[::7, "a"] = np.nan
    return table, label


def change_storage(monkeypatch, field):
    """As if a new scikit-learn gave this field of its nodes another meaning, or had no nodes."""
    read = Forest.of

    def misread(booster, edges):
        changed = copy.deepcopy(booster)
        if field is None:
            del changed._predictors
        else:
            for (predictor,) in changed._predictors:
                predictor.nodes[field] = predictor.nodes[field] == 0
        return read(changed, edges)

    monkeypatch.setattr(Forest, "of", misread)


@pytest.mark.parametrize("field", [None, "missing_go_to_left", "num_threshold", "value"])
def test_the_fitted_model_serves_where_its_trees_cannot_be_read(monkeypatch, field):
    usual = stats.BoostedTrees(5).fit(*events(0))
    change_storage(monkeypatch, field)
    model = stats.BoostedTrees(5).fit(*events(0))
    assert (type(usual.forest_), type(model.forest_)) == (Forest, BinnedBooster)
    new = events(1)[0].assign(none=1.0).astype(float)
    new.loc[:2, "n"] = np.nan, 100, -100
    new.loc[1:2, "a"] = np.inf, -np.inf
    assert model.decision_function(new) == pytest.approx(usual.decision_function(new), abs=1e-12)
    assert model.decision_function(new[:0]).shape == (0,)


def test_such_a_selection_loads_once_scikit_learn_s_trees_are_trusted(monkeypatch, tmp_path):
    change_storage(monkeypatch, None)
    data, path = stats.Dataset.of(*events(0)), tmp_path / "selection.skops"
    validation = stats.cross_validate(data, ["a", "n"], stats.BoostedTrees(3), folds=2, jobs=1)
    validation.selection().save(path)
    trusted = [it for it in skops.io.get_untrusted_types(file=path) if it.startswith("sklearn.")]
    loaded = stats.Selection.load(path, trusted=trusted)
    assert loaded(data.table) == pytest.approx(validation.scores)
