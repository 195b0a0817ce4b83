import numpy as np
import pandas as pd
import pint
import pytest

from dcsr import Formula, SymbolicClassifier, SymbolicFeatures, SymbolicRegressor

QUICK = {"generations": 2, "population_size": 32, "n_jobs": 1, "random_state": 0}
UNITS = pint.UnitRegistry()


@pytest.fixture
def two_laws(uniform):
    """y is 2a on the few events that carry the weight, and 5a on the rest."""
    table = uniform(a="GeV", b="GeV")
    is_heavy = np.arange(len(table)) % 4 == 0
    return table, np.where(is_heavy, 2, 5) * table["a"].to_numpy(), np.where(is_heavy, 1, 1e-9)


def slope(model, table):
    return np.median(model.predict(table) / table["a"])


@pytest.mark.parametrize("name", ["weight", "genWeight", "Event.Weight"])
def test_a_tables_weight_column_is_used_unless_others_are_given(two_laws, name):
    table, y, weight = two_laws
    table[name] = weight
    model = SymbolicRegressor(target_unit="GeV", **QUICK)
    assert slope(model.fit(table, y), table) == pytest.approx(2, rel=1e-3)
    assert model.score(table, y) > 0.999 > 0 > model.score(table, y, sample_weight=1)
    assert slope(model.fit(table, y, sample_weight=1), table) > 3.5


def test_a_weight_column_sets_a_classifiers_prior(uniform):
    table = uniform(a="")
    is_signal = np.arange(len(table)) % 2
    table["weight"] = np.where(is_signal, 0.01, 1)
    probability = SymbolicClassifier(**QUICK).fit(table, is_signal).predict_proba(table)[:, 1]
    assert np.median(probability) == pytest.approx(0.01, rel=0.3)


def test_several_weight_columns_are_ambiguous(two_laws):
    table, y, weight = two_laws
    with pytest.raises(ValueError, match="'genWeight' and 'mcWeight' could each be"):
        SymbolicRegressor(target_unit="GeV").fit(table.assign(genWeight=weight, mcWeight=1.0), y)


def test_a_weight_that_is_an_input_or_the_target_weighs_nothing(uniform):
    table = uniform(a=None)
    table["weight"] = -3 * table["a"]
    as_target = SymbolicRegressor(**QUICK).fit(table, table["weight"].to_numpy())
    as_input = SymbolicRegressor(inputs=["weight"], **QUICK).fit(table, table["a"])
    assert as_target.predict(table) == pytest.approx(table["weight"])
    assert as_input.predict(table) == pytest.approx(table["a"])


def test_an_energy_pattern_leaves_angles_alone(uniform):
    names = "l1_pt", "l1_phi", "eta2", "dR_bb", "m_eta", "l1_theta", "Electron_dr03TkSumPt"
    table = uniform(**dict.fromkeys(names))
    table.attrs["units"] = {"l1_theta": "deg"}
    model = SymbolicRegressor(units={"*": "GeV"}, target_unit="GeV", **QUICK)
    found = model.fit(table, 2 * table["l1_pt"].to_numpy()).inputs_
    assert found == dict(zip(names, ("GeV", "rad", "", "", "GeV", "deg", "GeV"), strict=True))


def test_a_constant_column_with_a_unit_is_an_input_only_by_name(uniform):
    table = uniform(a="GeV", beam="GeV").assign(beam=7000.0)
    y = np.full(len(table), 160.0)
    model = SymbolicRegressor(target_unit="GeV", **QUICK)
    with pytest.warns(UserWarning, match="'beam' left out"):
        model.fit(table, y)
    assert model.formula_.inputs == ("a",)
    assert model.set_params(units={"beam": "GeV"}).fit(table, y).formula_.inputs == ("beam",)


@pytest.mark.parametrize("placeholder", [-999, 9999])
def test_placeholders_are_refused_wherever_a_column_is_read(uniform, placeholder):
    table = uniform(a="GeV", m="GeV")
    y, labels = 2 * table["a"].to_numpy(), table["a"].to_numpy() > 2
    spoiled = table.copy()
    spoiled.loc[3] = placeholder
    in_mev = spoiled.copy()
    in_mev.attrs["units"] = {"a": "MeV", "m": "MeV"}
    regressor = SymbolicRegressor(target_unit="GeV", **QUICK).fit(table, y)
    features = SymbolicFeatures(n_formulas=1, **QUICK).fit(table, labels)
    decorrelated = SymbolicClassifier(inputs=["a"], decorrelate="m", **QUICK)
    resolving = SymbolicRegressor(target_unit="GeV", loss="resolution", **QUICK)
    for use in (
        lambda: regressor.predict(spoiled),
        lambda: features.transform(spoiled),
        lambda: decorrelated.fit(table.assign(m=spoiled["m"]), labels),
        lambda: resolving.fit(table, y, background=in_mev),
    ):
        with pytest.raises(ValueError, match=f"holds {placeholder}, which looks like a missing"):
            use()
    assert regressor.set_params(genuine=[placeholder]).predict(spoiled)[3] == 2 * placeholder


def test_pint_quantities_keep_their_units(uniform):
    a = uniform(a=None)["a"].to_numpy()
    model = SymbolicRegressor(**QUICK).fit({"a": a * UNITS.GeV}, 3000 * a**2 * UNITS("MeV*GeV"))
    assert model.predict({"a": [500.0] * UNITS.MeV}) == pytest.approx([750])
    assert model.score({"a": a * UNITS.GeV}, 3 * a**2 * UNITS("GeV**2")) == pytest.approx(1)
    assert Formula.parse("2*a", {"a": "GeV"})({"a": [500.0] * UNITS.MeV}) == pytest.approx([1])


def test_masked_values_are_missing(uniform):
    assert np.isnan(Formula.parse("2*a")({"a": pd.array([1.0, None])})).tolist() == [False, True]
    masked = np.ma.masked_greater([1.0, 2.0, 7.0], 5)
    assert Formula.parse("2*a")({"a": masked}) == pytest.approx([2, 4, np.nan], nan_ok=True)
    for X, y in (
        ({"a": [1, 2, 3]}, masked),
        ({"a": masked}, [1, 2, 3]),
        (masked[:, None], [1] * 3),
    ):
        with pytest.raises(ValueError, match="NaN"):
            SymbolicRegressor(**QUICK).fit(X, y)


def test_a_formula_refuses_dates():
    with pytest.raises(ValueError, match="column 'a' does not hold one number"):
        Formula.parse("2*a")(pd.DataFrame({"a": pd.date_range("2020", periods=2)}))


def test_a_target_beyond_single_precision_names_the_cause(uniform):
    table = uniform(a=None)
    with pytest.raises(ValueError, match="times its median"):
        SymbolicRegressor(**QUICK).fit(table, np.where(table.index < 2, 1e30, table["a"]))
