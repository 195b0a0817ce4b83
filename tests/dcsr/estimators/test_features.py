import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.stats import norm, spearmanr
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

from dcsr import Formula, SymbolicFeatures
from dcsr.formulas.parsing import Scope
from dcsr.objectives.improvement import unwrapped

QUICK = {"generations": 6, "population_size": 64, "islands": 1, "n_jobs": 1, "random_state": 0}
TINY = QUICK | {"generations": 1, "population_size": 8, "n_formulas": 1}
VECTORS = {name: (f"{name}_x", f"{name}_y") for name in "ab"}


def events(seed, count=3000):
    """The classes differ in x − y and, less, in u/v; in no column alone."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(count) % 2
    y, v = rng.normal(200, 40, count), rng.lognormal(3, 1, count)
    table = pd.DataFrame(
        {
            "x": y + rng.normal(1.5 * is_signal, 1),
            "y": y,
            "u": v * rng.lognormal(0.04 * is_signal, 0.04),
            "v": v,
            "noise": rng.normal(size=count),
        }
    )
    table.attrs["units"] = {"x": "GeV", "y": "GeV", "u": "mm", "v": "mm", "noise": ""}
    return table, is_signal


def follows(values, truth):
    return abs(spearmanr(values, truth).statistic)


@pytest.fixture(scope="module")
def fitted():
    return SymbolicFeatures(n_formulas=2, **QUICK | {"generations": 12}).fit(*events(0))


def test_it_passes_scikit_learns_checks():
    features = SymbolicFeatures(**TINY)
    estimator_checks.check_estimator(features, on_skip=None)
    for check in ("check_transformer_get_feature_names_out", "check_set_output_transform"):
        getattr(estimator_checks, check)("SymbolicFeatures", features)
    estimator_checks.check_transformer_get_feature_names_out_pandas("SymbolicFeatures", features)


def test_two_formulas_carry_nearly_all_that_is_known_to_tell_the_classes_apart(fitted):
    table, is_signal = events(1)
    result = fitted.transform(table)
    assert list(result) == [*table, "learned_1", "learned_2"]
    trees = HistGradientBoostingClassifier(max_iter=40, max_depth=2)
    area = cross_val_score(trees, result.iloc[:, -2:], is_signal, cv=3, scoring="roc_auc").mean()
    assert area > norm.cdf(np.hypot(1.5, 1) / np.sqrt(2)) - 0.015
    assert fitted.gains_[0] > fitted.gains_[1]


def test_what_the_baseline_holds_is_not_learned_again():
    table, is_signal = events(0)
    table["difference"] = table.x - table.y
    table.attrs["units"]["difference"] = "GeV"
    features = SymbolicFeatures(n_formulas=1, inputs=list("xyuv"), baseline="difference", **QUICK)
    result = features.fit_transform(table, is_signal)
    assert list(result) == ["difference", "learned_1"]
    assert follows(result.learned_1, table.u / table.v) > 0.9


def test_weights_decide_what_is_learned_and_their_scale_does_not():
    table, _ = events(0)
    labels = np.random.default_rng(0).integers(2, size=len(table))
    weight = np.where((table.noise > 0) == labels, 5, 1)
    usual, tiny = (
        SymbolicFeatures(n_formulas=1, baseline=["x"], **QUICK).fit(table, labels, scale * weight)
        for scale in (1, 2.0**-30)
    )
    assert usual.formulas_ == tiny.formulas_
    assert "noise" in usual.formulas_[0].inputs
    assert usual.gains_[0] > 0.05


def test_a_few_very_heavy_events_do_not_take_over_the_search():
    table, is_signal = events(0)
    weight = np.where(np.arange(len(table)) % 601 == 0, 500, 1)
    (formula,) = SymbolicFeatures(n_formulas=1, **QUICK).fit(table, is_signal, weight).formulas_
    assert follows(formula(table), table.x - table.y) > 0.8


@pytest.mark.parametrize(
    ("text", "bare"),
    [
        ("3 - 2*exp(tanh(x*y)/5)", "x*y"),
        ("sqrt(abs(x - y))**4", "abs(x - y)"),
        ("1/(x**2 + y**2)", "x**2 + y**2"),
        *((text, text) for text in ("(x - y)**2", "1/x", "cos(x)", "max(x, 1)", "exp(x) + y")),
    ],
)
def test_only_monotone_wrapping_is_removed(text, bare):
    nodes = unwrapped(Scope(None, {}, ()).parse(text), set())
    assert Formula.from_tree(nodes) == Formula.parse(bare)


def test_other_units_are_converted_in_baseline_and_formulas(fitted):
    table, _ = events(1)
    in_mev = table.assign(x=1000 * table.x)
    in_mev.attrs["units"] = table.attrs["units"] | {"x": "MeV"}
    result = fitted.transform(in_mev)
    pd.testing.assert_frame_equal(result, fitted.transform(table))
    assert result.attrs["units"]["x"] == "GeV"
    assert result.attrs["units"]["learned_1"] == fitted.formulas_[0].unit


def test_a_seldom_missing_column_is_used_and_an_often_missing_vector_is_not():
    table, is_signal = events(0)
    table[["a_x", "a_y", "b_x", "b_y"]] = np.random.default_rng(1).normal(size=(len(table), 4))
    table.attrs["units"] |= dict.fromkeys(["a_x", "a_y", "b_x", "b_y"], "GeV")
    table.loc[::51, "x"] = table.loc[::3, "b_y"] = np.nan
    features = SymbolicFeatures(n_formulas=1, vectors=VECTORS, **QUICK).fit(table, is_signal)
    assert features.vectors is VECTORS
    assert {"x", "y"} <= set(features.formulas_[0].inputs)
    assert not {"b_x", "b_y"} & set(features.inputs_)
    result = features.transform(table)
    assert result.learned_1.isna().equals(table.x.isna())
    assert result.b_y.equals(table.b_y)


def test_events_that_differ_only_in_the_baseline_are_not_merged():
    rng = np.random.default_rng(0)
    jets, known = rng.integers(4, size=3000), rng.normal(size=3000)
    is_signal = known + 2 * (jets % 2) + rng.normal(size=3000) > 1
    features = SymbolicFeatures(inputs=["jets"], baseline=["known"], **TINY)
    assert features.fit({"jets": jets, "known": known}, is_signal).gains_[0] > 0.05


def test_it_survives_pickle_and_skops(fitted):
    table, _ = events(1, 50)
    trusted = ["dcsr.estimators.features.SymbolicFeatures"]
    for copy in (
        pickle.loads(pickle.dumps(fitted)),
        skops.io.loads(skops.io.dumps(fitted), trusted),
    ):
        assert copy.formulas_ == fitted.formulas_
        pd.testing.assert_frame_equal(copy.transform(table), fitted.transform(table))


def test_in_a_pipeline_noise_gives_no_gain():
    table, _ = events(0, 600)
    labels = np.random.default_rng(5).integers(2, size=600)
    features = SymbolicFeatures(n_formulas=1, operators="+ - *", **QUICK)
    pipeline = make_pipeline(features, StandardScaler(), LogisticRegression())
    assert (
        abs(cross_val_score(pipeline, table, labels, cv=3, scoring="roc_auc").mean() - 0.5) < 0.08
    )


def test_the_order_of_rows_and_the_threads_change_nothing():
    table, is_signal = events(0, 1000)
    features = SymbolicFeatures(n_formulas=2, **QUICK | {"generations": 2, "islands": 2})
    again = clone(features).set_params(n_jobs=2).fit(table[::-1], is_signal[::-1])
    assert features.fit(table, is_signal).formulas_ == again.formulas_


@pytest.mark.parametrize(
    ("change", "parameters", "message"),
    [
        ({}, {"n_formulas": 0}, "n_formulas must be"),
        ({}, {"baseline": ["xx"]}, "no column 'xx'"),
        ({"learned_1": 0.0}, {"inputs": ["x"]}, "has a column 'learned_1' already"),
        ({"x": np.nan}, {"inputs": ["x"]}, "every input is missing"),
        ({"x": [-999.0, 1] * 50}, {}, "looks like a missing value"),
    ],
)
def test_bad_input_is_named(change, parameters, message):
    table, is_signal = events(0, 100)
    with pytest.raises(ValueError, match=message):
        SymbolicFeatures(**TINY | parameters).fit(table.assign(**change), is_signal)


def test_no_formula_is_learned_twice_when_one_holds_all_there_is():
    rng = np.random.default_rng(0)
    is_signal, start = np.arange(2000) % 2, rng.uniform(0, 1000, 2000)
    table = pd.DataFrame({"start": start, "end": start + rng.normal(2 * is_signal, 1)})
    model = SymbolicFeatures(n_formulas=8, **QUICK | {"generations": 3})
    with pytest.warns(UserWarning, match="of 8 formulas were learned"):
        model.fit(table, is_signal)
    assert len({str(each) for each in model.formulas_}) == len(model.formulas_) == len(model.gains_)
    assert list(model.transform(table)) == list(model.get_feature_names_out())
