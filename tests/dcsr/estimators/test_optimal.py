import pickle

import numpy as np
import pandas as pd
import pytest

import dcsr
import stats
from experiments.benchmarks.base.coupling_toys import REWEIGHTED, TOYS


def search(**options):
    return dcsr.OptimalObservable(**{"generations": 4, "random_state": 0, "n_jobs": 1} | options)


def events(count=2000, seed=0):
    """The score is 0.3 + x·m/(200 GeV), with noise that no input shows."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.uniform(-1, 1, count), "m": rng.uniform(50, 300, count)})
    table.attrs["units"] = {"x": "", "m": "GeV"}
    optimal = 0.3 + table["x"].to_numpy() * table["m"].to_numpy() / 200
    score = optimal + rng.normal(0, 0.3, count)
    table["weight"] = rng.choice([-1.0, 1.0, 2.0], count, p=[0.1, 0.6, 0.3])
    for name, value in (("up", 1), ("down", -1)):
        table[name] = table["weight"] * (1 + value * score / 2) ** 2
    return table, score, optimal


COLUMNS = {"weight": 0, "up": 1, "down": -1}


@pytest.mark.parametrize("name", TOYS)
def test_a_toys_optimal_observable_is_its_mean_score(name):
    toy = TOYS[name](200_000, np.random.default_rng(0))
    weight = toy.table["weight"].to_numpy()
    misses = weight * (stats.reweighting(toy.table, REWEIGHTED, weight).scores - toy.optimal)
    for values in (toy.optimal, abs(toy.optimal), *toy.table.drop(columns=[*REWEIGHTED]).T.values):
        assert abs(misses @ values) <= 4 * np.linalg.norm(misses * values) + 1e-6


def test_signed_weights_at_three_values_give_the_score():
    table, (test, _, optimal) = events()[0], events(20_000, seed=1)
    model = search(reweighted=COLUMNS).fit(table)
    assert set(model.inputs_) == {"x", "m"}
    assert model.roles_["role"][["weight", "up"]].tolist() == ["weight", "side column"]
    assert model.predict(test[["x", "m"]]) == pytest.approx(optimal, abs=0.1)
    information = model.front_.query("chosen")["validation_information"].item()
    assert information == pytest.approx(optimal.var(), rel=0.25)
    assert model.front_.query("chosen")["loss"].item() == pytest.approx(1 / optimal.std(), rel=0.1)
    assert model.score(test) == pytest.approx(optimal.var(), rel=0.05)
    assert pickle.loads(pickle.dumps(model)).formula_ == model.formula_
    assert model.formula_.seen(table).all()


def test_a_score_column_is_no_input_and_its_scale_does_not_matter():
    table, score, _ = events()
    table = table[["x", "m", "weight"]].assign(t=score * 2.0**-40)
    tiny, plain = search().fit(table, table["t"]), search().fit(table.drop(columns="t"), score)
    assert "t" not in tiny.inputs_
    assert tiny.predict(table) * 2.0**40 == pytest.approx(plain.predict(table), abs=0.05)


def test_a_background_turns_the_formula_towards_the_pure_region():
    rng = np.random.default_rng(0)

    def sample(count):
        signal = pd.DataFrame({"x": rng.uniform(-1, 1, count), "z": np.sqrt(rng.random(count))})
        return signal, signal.assign(x=rng.permutation(signal["x"]), z=1 - signal["z"])

    signal, background = sample(3000)
    model = search().fit(signal, signal["x"].to_numpy() * 2, background=background)
    test = pd.concat(sample(1000))
    # The signal's share of the events at z is z.
    assert np.std(model.predict(test) - 2 * test["x"] * test["z"]) < 0.06


def test_a_product_is_found_whose_factors_alone_say_nothing():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-np.pi, np.pi, (4000, 4)), columns=["a", "b", "c", "d"])
    optimal = (table["a"] * np.sin(2 * table["b"]) * np.cos(2 * table["c"])).to_numpy()
    model = search(generations=1).fit(table, optimal + rng.normal(0, 2, 4000))
    assert np.corrcoef(model.predict(table), optimal)[0, 1] > 0.99


def test_an_odd_parity_leaves_out_the_even_part_of_the_score():
    table, score, optimal = events()
    model = search(inputs=["x", "m"], parity="odd", input_parity={"x": "odd"})
    formula = model.fit(table, score + table["m"] / 200).formula_
    assert formula(table.assign(x=-table["x"])) == pytest.approx(-formula(table))
    assert np.corrcoef(formula(table), optimal)[0, 1] > 0.99


def test_a_score_that_is_a_sum_over_jets():
    rng = np.random.default_rng(0)
    signal = [rng.uniform(1, 3, it) for it in rng.integers(0, 5, 2000)]
    optimal = np.array([it @ it for it in signal])
    model = search(over="jet", generations=2)
    model.fit({"jet_pt": signal}, optimal, background={"jet_pt": signal})
    # The background has the same jets, so it halves the score.
    assert np.std(model.predict({"jet_pt": signal}) - optimal / 2) < 0.1 * optimal.std()


def test_runs_repeat_and_a_checkpoint_knows_the_couplings(tmp_path):
    table = events(400)[0]
    runs = dcsr.repeat(search(reweighted=COLUMNS, generations=1), table, None, runs=2)
    options = {"checkpoint": tmp_path / "state.json.gz", "warm_start": True, "generations": 1}
    assert search(reweighted=COLUMNS, **options).fit(table).formula_ == runs.models[0].formula_
    with pytest.raises(ValueError, match="cannot resume"):
        search(reweighted=COLUMNS, hypothesis=0.1, **options).fit(table)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, None, "give either"),
        ({"reweighted": COLUMNS}, np.ones(100), "give either"),
        ({"reweighted": COLUMNS, "inputs": ["x", "up"]}, None, "cannot be one of the inputs"),
        ({"hypothesis": 1, "inputs": ["x"]}, np.arange(100), "need reweighted"),
        ({"inputs": ["x"]}, np.ones(100), "only the rate"),
        ({"inputs": ["x"]}, np.full(100, np.nan), "the score holds NaN"),
    ],
)
def test_bad_input_is_refused(options, y, message):
    with pytest.raises(ValueError, match=message):
        search(**options).fit(events(100)[0], y)
