"""Seeded searches through the estimators find the formulas that are stored in `results/`."""

import numpy as np
import pandas as pd
import pytest
import sympy

from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor, define_operator

pytestmark = pytest.mark.usefixtures("same_platform")

SEARCH = {"generations": 5, "population_size": 48, "max_size": 20, "random_state": 3, "n_jobs": 1}


@pytest.fixture
def table():
    values = np.random.default_rng(0).uniform([20, 20, 0.1], [120, 80, 3], (1500, 3))
    table = pd.DataFrame(values, columns=["p", "q", "phi"])
    table.attrs["units"] = {"p": "GeV", "q": "GeV", "phi": "rad"}
    return table


def transverse_mass(table, noise=0.0):
    exact = np.sqrt(2 * table.p * table.q * (1 - np.cos(table.phi))).to_numpy()
    return exact * np.random.default_rng(1).normal(1, noise, len(table))


def pinball(target, prediction):
    return np.maximum(0.9 * (target - prediction), 0.1 * (prediction - target))


def outcome(model):
    front = model.front_.assign(formula=model.front_["formula"].map(str))
    return {"formula": str(model.formula_), "front": front.to_dict("records")}


@pytest.mark.parametrize(
    ("name", "noise", "settings"),
    [
        ("exact", 0, {}),
        ("noisy", 0.1, {"loss": "relative"}),
        ("no-units", 0.02, {"units": False, "target_unit": None}),
        ("own-loss", 0.1, {"loss": pinball, "generations": 2}),
        ("given-parts", 0.05, {"blocks": {"pq": "p*q"}, "start": ["p + q"], "islands": 1}),
    ],
)
def test_regressor(name, noise, settings, table, stored_results):
    model = SymbolicRegressor(**{"target_unit": "GeV"} | SEARCH | settings)
    model.fit(table, transverse_mass(table, noise), sample_weight=1 + np.arange(len(table)) % 3)
    stored_results(f"regressor-{name}", outcome(model))


def test_own_operator(table, stored_results):
    hypot = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    model = SymbolicRegressor(target_unit="GeV", operators=["+", "*", hypot], **SEARCH)
    model.fit(table, np.hypot(table.p, 2 * table.q).to_numpy() + table.q.to_numpy())
    stored_results("regressor-own-operator", outcome(model))


def test_classifier(table, stored_results):
    model = SymbolicClassifier(**SEARCH).fit(table, abs(transverse_mass(table, 0.1) - 80) < 20)
    probabilities = model.predict_proba(table)[:, 1].tolist()
    stored_results("classifier", outcome(model) | {"probabilities": probabilities})


def test_features(table, stored_results):
    model = SymbolicFeatures(n_formulas=2, baseline=["phi"], **SEARCH)
    model.fit(table, transverse_mass(table, 0.1) > 80)
    results = {"formulas": list(map(str, model.formulas_)), "gains": list(model.gains_)}
    stored_results("features", results)
