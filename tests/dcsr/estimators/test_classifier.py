import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.utils.estimator_checks import parametrize_with_checks

from dcsr import SymbolicClassifier
from dcsr.objectives.classification import figure_of_merit


def classifier(**options):
    return SymbolicClassifier(
        **{"generations": 10, "population_size": 96, "random_state": 0, "n_jobs": 1} | options
    )


@parametrize_with_checks([classifier(generations=2, population_size=16, islands=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def resonance(seed, count=4000):
    """A peak on a flat background. `pt` follows the mass, and `tag` does not."""
    rng = np.random.default_rng(seed)
    is_signal = np.arange(count) % 2 == 0
    mass = np.where(is_signal, rng.normal(85, 6, count), rng.uniform(30, 170, count))
    table = pd.DataFrame(
        {"m": mass, "pt": mass * rng.normal(1, 0.1, count), "tag": rng.normal(is_signal)}
    )
    table.attrs["units"] = {"m": "GeV", "pt": "GeV", "tag": ""}
    return table, is_signal


def test_finds_a_peak_with_a_scale_that_shows_its_unit():
    model = classifier(inputs=["m"], max_size=5, operators="+ - * abs square").fit(*resonance(0))
    assert str(model.formula_) in (
        "-abs(m - 85 GeV)",
        "-abs(85 GeV - m)",
        "-(m - 85 GeV)**2",
        "-(85 GeV - m)**2",
    )
    assert model.formula_.unit in ("GeV", "GeV**2")


@pytest.mark.parametrize("metric", ["auc", "sic"])
def test_comes_close_to_the_likelihood_ratio(metric):
    model = classifier(metric=metric).fit(*resonance(0))
    table, is_signal = resonance(1, 20_000)
    ideal = norm.logpdf(table["m"], 85, 6) + table["tag"]
    assert roc_auc_score(is_signal, model.formula_(table)) > roc_auc_score(is_signal, ideal) - 0.005
    assert model.front_[f"validation_{metric}"].max() > (0.9 if metric == "auc" else 2)


def test_probabilities_follow_the_weights_and_the_formula_converts_units():
    table, is_signal = resonance(0)
    weight = np.where(is_signal, 1e-9, 1e-8)
    model = classifier(inputs=["tag"]).fit(table, np.where(is_signal, "s", "b"), weight)
    # Two unit Gaussians one apart: the log-odds are tag − ½, plus the prior's.
    expected = table["tag"].to_numpy() - 0.5 + np.log(0.1)
    assert np.median(abs(model.decision_function(table) - expected)) < 0.1
    assert model.calibration_(table) == pytest.approx(model.decision_function(table))

    model = classifier(generations=3).fit(table, is_signal)
    in_mev = table * [1e3, 1e3, 1]
    in_mev.attrs["units"] = {"m": "MeV", "pt": "MeV", "tag": ""}
    assert model.predict_proba(in_mev) == pytest.approx(model.predict_proba(table))


def test_figures_of_merit_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    is_signal, weight = rng.random(3000) < 0.4, rng.uniform(0.5, 1, 3000)
    values = np.round(rng.normal(is_signal))
    classes = (weight * is_signal, weight * ~is_signal)
    assert figure_of_merit("auc", values, *classes) == pytest.approx(
        roc_auc_score(is_signal, values, sample_weight=weight)
    )
    false, true, _ = roc_curve(is_signal, values, sample_weight=weight)
    sound = false > 0.02
    assert figure_of_merit("sic", values, *classes) == pytest.approx(
        max(true[sound] / np.sqrt(false[sound]))
    )


def test_bad_input():
    table, is_signal = resonance(0, 200)
    for options, labels, message in (
        ({}, np.ones(200), "only one class"),
        ({}, np.arange(200) % 60, "60 targets or classes"),
        ({"metric": "f1"}, is_signal, "unknown metric"),
        ({"decorrelate": "mass"}, is_signal, "no column 'mass'"),
    ):
        with pytest.raises(ValueError, match=message):
            classifier(**options).fit(table, labels)


def test_fitted_scales_need_multiplication(uniform):
    table = uniform(a="GeV", b="GeV")
    with pytest.raises(ValueError, match=r"needs \* among its operators"):
        SymbolicClassifier(operators="+ -").fit(table, table["a"] > table["b"])


def test_sic_tells_formulas_apart_on_a_small_sample(uniform):
    table = uniform(events=150, a=None, b=None)
    is_signal = table["a"] > table["b"]
    model = SymbolicClassifier(metric="sic", generations=2, random_state=0).fit(table, is_signal)
    assert model.score(table, is_signal) > 0.95
