import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from dcsr import Formula, SymbolicClassifier, SymbolicRegressor, repeat

SMALL = {"generations": 2, "population_size": 32, "islands": 2, "n_jobs": 1, "random_state": 0}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"e": rng.uniform(1, 5, 100), "t": rng.uniform(1, 2, 100)})
    table = table.assign(action=table["e"] * table["t"], power=table["e"] / table["t"])
    table["weight"] = rng.uniform(-0.1, 1, 100)
    table.attrs["units"] = {"e": "GeV", "t": "s", "action": "GeV*s", "power": "GeV/s"}
    return table


def test_each_target_gets_the_fit_that_it_gets_alone_without_the_others(table):
    targets = table[["action", "power"]]
    model = SymbolicRegressor(**SMALL).fit(table, targets)
    assert {key: str(it) for key, it in model.formulas_.items()} == {
        "action": "e*t",
        "power": "e/t",
    }
    assert model.roles_["role"][["action", "power", "weight"]].tolist() == [
        *["target"] * 2,
        "weight",
    ]
    alone = SymbolicRegressor(**SMALL, name="learned_power")
    alone.fit(table.drop(columns="action"), table["power"])
    assert model.estimators_["power"].front_["formula"].tolist() == alone.front_["formula"].tolist()
    assert model.predict(table) == pytest.approx(targets.to_numpy())
    assert model.score(table, targets[["power", "action"]]) == pytest.approx(1)
    with pytest.raises(AttributeError, match="see formulas_"):
        model.formula_  # noqa: B018
    assert model.fit(table, table["power"]).predict(table).shape == (100,)


def test_targets_have_their_own_units_and_checkpoints(table, tmp_path):
    X = {name: table[name].to_numpy() for name in "et"}
    y = np.column_stack([1000 * X["e"] + np.sin(np.arange(100)), X["t"] + np.cos(np.arange(100))])
    options = SMALL | {
        "units": {"e": "GeV", "t": "s"},
        "target_unit": ["MeV", "s"],
        "scales": False,
    }
    whole = SymbolicRegressor(**options).fit(X, y)
    options |= {"checkpoint": tmp_path / "saved.json.gz", "warm_start": True}
    SymbolicRegressor(**options | {"generations": 1}).fit(X, y)
    resumed = SymbolicRegressor(**options | {"random_state": None}).fit(X, y)
    assert sorted(it.name for it in tmp_path.iterdir()) == ["saved-1.json.gz", "saved-2.json.gz"]
    assert resumed.formulas_ == whole.formulas_
    assert [it.unit for it in whole.formulas_.values()] == ["MeV", "s"]
    with pytest.raises(ValueError, match="one target"):
        repeat(SymbolicRegressor(**SMALL), X, y, runs=2)


def test_probabilities_of_three_classes_are_near_those_of_bayes(tmp_path):
    rng, centres = np.random.default_rng(1), np.array([[0, 1.5], [-1.3, -0.7], [1.3, -0.7]])
    kind = rng.integers(0, 3, 3000)
    table = pd.DataFrame(rng.normal(centres[kind]), columns=["x", "y"])
    table["kind"], priors = np.array(["b", "c", "u d"])[kind], np.array([1.0, 1.0, 3.0])
    model = SymbolicClassifier(**SMALL).fit(table, table["kind"], priors[kind])
    distances = ((table[["x", "y"]].to_numpy()[:, None] - centres) ** 2).sum(axis=2)
    chances = model.predict_proba(table)
    assert abs(chances - softmax(np.log(priors) - distances / 2, axis=1)).mean() < 0.04
    assert (model.predict(table) == model.classes_[chances.argmax(axis=1)]).all()
    model.probabilities_["u d"].save(tmp_path / "p.json")
    loaded = Formula.load(tmp_path / "p.json")
    assert loaded(table) == pytest.approx(chances[:, 2], abs=1e-9)
    assert "kind" not in loaded.inputs
    assert loaded.seen(table).all()


def test_parameters_of_one_name_stay_apart_in_the_probabilities():
    x = np.random.default_rng(2).normal(size=300)
    model = SymbolicClassifier(template="a*x + b*x**2", free_parameters=["a", "b"], **SMALL)
    model.fit({"x": x}, np.digitize(x + np.sin(np.arange(300)), [-0.5, 0.5]))
    values = np.column_stack([it({"x": x}) for it in model.probabilities_.values()])
    assert values == pytest.approx(model.predict_proba({"x": x}), abs=1e-9)
