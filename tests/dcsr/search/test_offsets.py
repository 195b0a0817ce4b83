"""Inputs and targets with a large offset, and leaves that are written out as several nodes."""

import numpy as np
import pandas as pd
import pytest

from dcsr import SymbolicClassifier, SymbolicRegressor

QUICK = {"generations": 6, "population_size": 96, "random_state": 0, "n_jobs": 1}
RNG = np.random.default_rng(0)
EPOCH = 1.7e9
T0, GAP = EPOCH + RNG.uniform(0, 1000, 400), RNG.uniform(1, 50, 400)
X, NOISE = RNG.uniform(1, 5, 400), RNG.normal(0, 1, 400)
TIMES = {"t0": T0, "t1": T0 + GAP, "x": X}
SCATTERED = RNG.uniform(1e8, 2e9, 400)


def fitted(table, target, units=None, **options):
    """`units` lists those of the columns, and then that of the target."""
    if units:
        *own, options["target_unit"] = units.split(",")
        options["units"] = dict(zip(table, own, strict=True))
    return SymbolicRegressor(**QUICK | options).fit(table, target)


@pytest.mark.parametrize(
    ("table", "target", "units", "expected"),
    [
        (TIMES, GAP, None, "t1 - t0"),
        (TIMES | {"t0": 1000 * T0}, GAP + NOISE, "ms,s,m,s", "t1 - t0"),
        ({"t0": SCATTERED, "t1": SCATTERED + GAP}, GAP + NOISE, "s,s,s", "t1 - t0"),
        ({"a": -T0, "b": T0 + GAP}, GAP, "s,s,s", "a + b"),
        (TIMES, GAP / X, "s,s,s,", "(t1 - t0)/x"),
        (TIMES, X / GAP, "s,s,m,m/s", "x/(t1 - t0)"),
        ({"t0": T0, "x": X}, T0 + 2 * X + 0.05 * NOISE, "s,s,s", "t0 + 2*x"),
        ({"t0": T0, "x": X}, 2 * T0 - X, None, "2*t0 - x"),
        ({"x": X}, EPOCH + 123.4 + 3 * X, None, "3*x + 1700000123.4"),
    ],
)
def test_an_offset_hides_no_law(table, target, units, expected):
    assert str(fitted(table, target, units).formula_) == expected


def test_a_declared_constant_can_be_the_origin():
    model = fitted({"t": T0, "a": X}, X * (T0 - EPOCH), "s,m/s,m", constants={"t_ref": "1.7e9 s"})
    assert str(model.formula_) == "a*(t - t_ref)"


def test_time_stamps_are_kept_where_a_beam_energy_is_left_out():
    table = pd.DataFrame(TIMES | {"beam": 6500 + 0.01 * NOISE})
    table.attrs["units"] = {"t0": "s", "t1": "s", "x": "m", "beam": "GeV"}
    with pytest.warns(UserWarning, match="^'beam' left out"):
        assert str(fitted(table, X / GAP, target_unit="m/s").formula_) == "x/(t1 - t0)"
    alone = table[["t0", "x"]]
    model = fitted(alone, X / (T0 - EPOCH), target_unit="m/s", constants={"t_ref": "1.7e9 s"})
    assert str(model.formula_) == "x/(t0 - t_ref)"
    assert str(fitted(alone, T0 + 0.05 * NOISE, target_unit="s").formula_) == "t0"


def test_a_pure_number_needs_no_declared_origin():
    target = 5 * np.exp((EPOCH - T0) / 300)
    assert fitted({"t": T0}, target).predict({"t": T0}) == pytest.approx(target, rel=1e-6)


def test_a_users_loss_sees_the_target_with_its_offset():
    def loss(target, prediction):
        assert target.min() > EPOCH
        return abs(target - prediction)

    model = fitted({"t0": T0, "x": X}, T0 + X + 0.05 * NOISE, loss=loss, generations=2)
    assert str(model.formula_) == "t0 + x"


def test_a_relative_loss_is_relative_to_the_whole_target():
    target = T0 + X + 0.05 * NOISE
    model = fitted({"t0": T0, "x": X}, target, loss="relative", validation_fraction=0)
    expected = np.mean(abs(0.05 * NOISE / target))
    assert model.front_["loss"][model.front_["chosen"]].item() == pytest.approx(expected, rel=1e-3)


def test_a_discriminant_sees_a_difference_of_times():
    model = SymbolicClassifier(**QUICK).fit(TIMES, GAP + 3 * NOISE > 25)
    assert str(model.formula_) == "t1 - t0"


def test_a_starting_formula_keeps_its_digits():
    model = fitted(TIMES, np.sin(X * GAP), start="-sin(x*(t0 - t1))", generations=1)
    assert model.predict(TIMES) == pytest.approx(np.sin(X * GAP), abs=1e-5)


def test_close_times_do_not_pass_for_symmetric():
    model = fitted(TIMES, GAP, symmetric=[("t0", "t1")])
    assert model.predict(TIMES | {"t0": TIMES["t1"], "t1": T0}) == pytest.approx(GAP, abs=1e-5)


def test_a_search_with_an_offset_resumes_exactly():
    table, target = TIMES, T0 + np.sqrt(GAP) * X + 0.1 * NOISE
    resumed = fitted(table, target, generations=2, warm_start=True)
    resumed.set_params(generations=4).fit(table, target)
    assert str(resumed.formula_) == str(fitted(table, target, generations=4).formula_)


def test_the_best_symmetric_formula_of_the_search_is_kept():
    a, b, c, d = RNG.uniform(1, 3, (4, 400))
    table, target = {"p_x": a, "q_x": b, "p_y": c, "q_y": d}, np.hypot(a - b, c - d) + a * c + b * d
    model = fitted(table, target, symmetric=[("p", "q")], max_size=15)
    assert model.front_["loss"].min() < 1.05 * model.history_.iloc[-1, -1]
    assert model.front_["size"].max() <= 15


def test_whole_numbers_that_float64_would_blur_are_refused():
    start = 1_700_000_000 * 10**9 + np.random.default_rng(1).integers(0, 10**12, 400)
    gap = (100 * GAP).astype(int)
    with pytest.raises(ValueError, match=r"'t0'.*steps of 256.*common origin"):
        fitted({"t0": start, "t1": start + gap}, gap)
    near = start - start.min()
    assert str(fitted({"t0": near, "t1": near + gap}, gap).formula_) == "t1 - t0"
    assert str(fitted({"t0": start, "x": X}, 2 * X).formula_) == "2*x"
