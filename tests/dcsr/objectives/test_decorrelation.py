"""Toys in which the best flat discriminant is a known Gaussian shift."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, poisson
from sklearn.metrics import roc_auc_score

from dcsr import Formula, SymbolicClassifier, SymbolicFeatures, repeat
from dcsr.tables.spectra import equal_spectrum_weights

QUICK = {"generations": 5, "population_size": 128, "islands": 2, "n_jobs": 1, "random_state": 0}
# The AUC of two unit Gaussians one apart.
OPTIMUM = norm.cdf(0.5**0.5)


def events(seed, count, width=8):
    rng = np.random.default_rng(seed)
    is_signal = np.arange(2 * count) < count
    m = np.where(is_signal, rng.normal(125, width, 2 * count), 50 + rng.exponential(60, 2 * count))
    return rng, is_signal, m, rng.normal(is_signal)


INPUTS = {
    "independent": lambda rng, m, z: {"t": z},
    "shift": lambda rng, m, z: {"t": z + m / 50},
    "ratio": lambda rng, m, z: {"t": m * np.exp(0.3 * z)},
    "mean and width": lambda rng, m, z: {"t": z * np.sqrt(m / 100) + m / 80},
    "count": lambda rng, m, z: {"t": poisson.ppf(norm.cdf(z), 5 + m / 10)},
    "proxy": lambda rng, m, z: {"t": z + m / 40, "u": m / 40 + rng.normal(0, 0.1, len(m))},
}


def toy(kind, seed, count, width=8):
    rng, is_signal, m, z = events(seed, count, width)
    return pd.DataFrame(INPUTS[kind](rng, m, z) | {"m": m}), is_signal


def worst_change(score, m):
    """The largest relative change of the efficiency, in fifths of the spectrum and in the peak."""
    edges = np.quantile(m, np.linspace(0, 1, 6))
    ranges = [*pairwise(edges), (117, 133)]
    return max(
        abs(passed[(m >= low) & (m <= high)].mean() / passed.mean() - 1)
        for passed in (score >= np.quantile(score, 1 - kept) for kept in (0.5, 0.1, 0.01))
        for low, high in ranges
    )


def assert_flat_and_optimal(formula, kind, width=8):
    table, is_signal = toy(kind, 1, 250_000, width)
    score = formula(table)
    assert worst_change(score[~is_signal], table["m"].to_numpy()[~is_signal]) < 0.2
    assert roc_auc_score(is_signal, score) == pytest.approx(OPTIMUM, abs=0.01)


@pytest.mark.parametrize("kind", INPUTS)
def test_cuts_are_flat_and_keep_the_power_that_is_independent_of_the_mass(kind):
    inputs = ["t", "u"] if kind == "proxy" else None
    model = SymbolicClassifier(decorrelate="m", inputs=inputs, **QUICK).fit(*toy(kind, 0, 20_000))
    assert_flat_and_optimal(model.formula_, kind)
    assert set(model.formula_.inputs) <= set(model.inputs_)


def test_without_decorrelation_the_same_toy_is_sculpted():
    table, is_signal = toy("independent", 0, 5000)
    score = SymbolicClassifier(**QUICK).fit(table, is_signal).formula_(table)
    assert worst_change(score[~is_signal], table["m"].to_numpy()[~is_signal]) > 2


def test_a_narrow_peak_over_a_background_with_signed_weights():
    table, is_signal = toy("shift", 0, 30_000, width=1.5)
    # A tenth of the background comes with two copies of another shape, which cancel.
    rng, background = np.random.default_rng(2), table[~is_signal]
    extras = [pd.DataFrame({"m": 50 + rng.exponential(20, 3000)}) for _ in range(2)]
    extras = [each.assign(t=rng.normal(2.5, 1, 3000)) for each in extras]
    weight = np.repeat([1, 1, 1, -1], [30_000, len(background), 3000, 3000])
    labels = np.arange(len(weight)) < 30_000
    model = SymbolicClassifier(decorrelate="m", **QUICK)
    model.fit(pd.concat([table, *extras], ignore_index=True), labels, weight)
    assert_flat_and_optimal(model.formula_, "shift", width=1.5)


def decays(seed, count):
    """Two massless daughters, whose angle is all that differs apart from the mass."""
    rng, is_signal, m, z = events(seed, count)
    cosine, phi = np.tanh(np.exp(z / 2) / 2), rng.uniform(0, 2 * np.pi, len(m))
    pt = m / 2 * np.sqrt(1 - cosine**2)
    first = {"x": pt * np.cos(phi), "y": pt * np.sin(phi), "z": m / 2 * cosine}
    table = pd.DataFrame({f"a{k}": v for k, v in first.items()} | {"ae": m / 2, "be": m / 2})
    table = table.assign(**{f"b{k}": -v for k, v in first.items()}, m=m, noise=rng.random(len(m)))
    table.attrs["units"] = dict.fromkeys(table, "GeV")
    return table, is_signal


VECTORS = {name: [name + part for part in "xyze"] for name in "ab"}
FOUR_VECTORS = {"inputs": [*VECTORS["a"], *VECTORS["b"]], "vectors": VECTORS}


def test_a_mass_that_four_vectors_rebuild_earns_a_learned_variable_nothing():
    table, is_signal = decays(0, 6000)
    fresh, is_fresh_signal = decays(1, 100_000)
    mass = fresh["m"].to_numpy()[~is_fresh_signal]

    def learned(**options):
        model = SymbolicFeatures(n_formulas=1, baseline=["noise"], **FOUR_VECTORS, **QUICK)
        return model.set_params(**options).fit(table, is_signal).formulas_[0](fresh)

    assert worst_change(learned()[~is_fresh_signal], mass) > 1
    score = learned(decorrelate="m")
    assert max(worst_change(sign * score[~is_fresh_signal], mass) for sign in (1, -1)) < 0.2
    assert abs(roc_auc_score(is_fresh_signal, score) - 0.5) > OPTIMUM - 0.51


def test_a_formula_can_be_the_protected_variable():
    table, is_signal = toy("shift", 0, 10_000)
    share = np.random.default_rng(0).random(len(table))
    table = table.assign(a=table["m"] * share, b=table["m"] * (1 - share)).drop(columns="m")
    mass = Formula.parse("a + b", name="total")
    model = SymbolicClassifier(decorrelate=mass, **QUICK).fit(table, is_signal)
    assert np.corrcoef(model.formula_(table), table["t"] - mass(table) / 50)[0, 1] > 0.998


def test_the_best_run_is_not_one_that_sculpts():
    model = SymbolicClassifier(decorrelate="m", **QUICK).set_params(generations=1)
    runs = repeat(model, *toy("independent", 0, 2000), runs=2)
    runs.models[0].front_["validation_auc"] += 0.1
    runs.models[0].front_["sculpting"] += 0.5
    # Runs that found one formula count as equally good, so this one gets another.
    runs.models[0].front_["formula"] = [Formula.parse("m")] * len(runs.models[0].front_)
    assert runs.best is runs.models[1]


def test_reweighted_classes_have_one_spectrum():
    rng, is_signal, m, _ = events(0, 20_000)
    weight = equal_spectrum_weights(m, 1.0 * is_signal, rng.choice([1, 2, -0.5], len(m)))
    area = roc_auc_score(is_signal, abs(m - 125), sample_weight=weight.clip(0))
    assert area == pytest.approx(0.5, abs=0.02)


def test_what_cannot_be_flat_is_said():
    table, is_signal = toy("shift", 0, 3000)
    model = SymbolicClassifier(decorrelate="m", inputs=["t"], operators="+ - *", max_size=3)
    with pytest.warns(UserWarning, match="make the variable to decorrelate from an input"):
        model.set_params(**QUICK).fit(table, is_signal)
    with pytest.raises(ValueError, match="hardly overlap"):
        model.fit(table.assign(m=table["m"] + 1e4 * is_signal), is_signal)
    with pytest.raises(ValueError, match="one value in all the background"):
        model.fit(table.assign(m=table["m"] * is_signal), is_signal)
