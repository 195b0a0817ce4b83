import numpy as np
import pandas as pd
import pytest

from dcsr.tables.couplings import reweighting


def weights_at(values, power=2, count=50):
    """Each weight is scale·(1 + slope·coupling)**power."""
    rng = np.random.default_rng(0)
    slope, scale = rng.uniform(-0.2, 0.2, count), rng.choice([-2e-3, 1e-3, 5e-3], count)
    columns = {f"w{at}": scale * (1 + slope * it) ** power for at, it in enumerate(values)}
    return pd.DataFrame(columns), dict(zip(columns, values, strict=True)), slope


@pytest.mark.parametrize(
    ("values", "power"),
    [([0, 2], 1), ([0, 1, -1], 2), ([0, 0.3, 3], 2), ([0, -2, -1, 1, 2, 3, 4], 4)],
)
@pytest.mark.parametrize("hypothesis", [None, 0.7])
def test_scores_and_weights_are_those_of_the_polynomial(values, power, hypothesis):
    table, reweighted, slope = weights_at(values, power)
    found = reweighting(table, reweighted, 40 * table["w0"], hypothesis=hypothesis)
    amplitude = 1 + slope * (hypothesis or 0)
    assert found.scores == pytest.approx(power * slope / amplitude)
    assert found.weights == pytest.approx(40 * table["w0"] * amplitude**power)
    if power == 2:
        assert found.terms[1] == pytest.approx((slope / amplitude) ** 2)


def test_events_generated_elsewhere_are_reweighted_to_the_hypothesis():
    table, reweighted, slope = weights_at([1, 0, -1])
    found = reweighting(table, reweighted, table["w0"], nominal=1, hypothesis=0)
    assert found.scores == pytest.approx(2 * slope)
    assert found.weights == pytest.approx(table["w1"])
    with pytest.raises(ValueError, match=r"those of 'w0'.*`nominal`"):
        reweighting(table, reweighted, table["w0"])


def test_factors_and_other_units_give_the_same_scores():
    table, reweighted, slope = weights_at([0, 1, -1])
    factors = table[["w1", "w2"]].div(table["w0"], axis=0)
    assert reweighting(factors, {"1": 0, "w1": 1, "w2": -1}).scores == pytest.approx(2 * slope)
    table["w1"] *= 1000
    table.attrs["units"] = {"w0": "pb", "w1": "fb", "w2": "pb"}
    assert reweighting(table, reweighted, 1).scores == pytest.approx(2 * slope)


@pytest.mark.parametrize(
    ("reweighted", "weights", "message"),
    [
        ({"w1": 1, "w2": -1}, 1, "lacks the column at 0"),
        ({"w0": 0}, 1, "two or more"),
        ({"w0": 0, "w1": 1, "w2": 1}, 1, "two columns at one value"),
        ({"w0": 0, "w1": np.nan}, 1, "needs a number"),
        ({0: "w0", 1: "w1"}, 1, "each column's value"),
        ({"w0": 0, "w3": 1}, 1, "no column 'w3'"),
        ({"w0": 0, "w1": 1}, None, "may be the event weight"),
        ({"w0": 0, "w1": 1, "even": -1}, 1, "only as its square"),
        ({"zero": 0, "w1": 1}, 1, "is 0 in row 0"),
    ],
)
def test_unclear_or_useless_weights_are_refused(reweighted, weights, message):
    table = weights_at([0, 1, -1])[0]
    with pytest.raises(ValueError, match=message):
        reweighting(table.assign(even=table["w1"], zero=0.0), reweighted, weights)
