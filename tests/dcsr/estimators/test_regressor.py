import pickle
import random

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import stats
from dcsr import Formula, SymbolicRegressor, define_operator
from dcsr.search.finishing import ModelSelection
from experiments.samples import WLV


def regressor(**options):
    return SymbolicRegressor(
        **{"generations": 10, "population_size": 96, "random_state": 0, "n_jobs": 1} | options
    )


@parametrize_with_checks([regressor(generations=2, population_size=16, islands=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_recovers_the_transverse_mass(uniform):
    table = uniform(pt="GeV", met="MeV", dphi="deg") * [30, 30_000, 55]
    mass = np.sqrt(2 * table["pt"] * table["met"] / 1000 * (1 - np.cos(np.radians(table["dphi"]))))
    model = regressor(target_unit="GeV", generations=80).fit(table, mass.to_numpy())
    assert model.predict(table) == pytest.approx(mass.to_numpy(), rel=1e-6)
    assert model.formula_.size <= 12
    assert model.generations_ < 80


def test_recovers_an_invariant_mass_whose_terms_nearly_cancel(hww):
    columns = [f"{lepton}_{part}" for lepton in ("l1", "l2") for part in ("e", "px", "py", "pz")]
    e, px, py, pz = (hww[f"l1_{part}"] * hww[f"l2_{part}"] for part in ("e", "px", "py", "pz"))
    model = regressor(target_unit="GeV").fit(
        hww[columns], np.sqrt(2 * abs(e - px - py - pz)).to_numpy()
    )
    assert str(model.formula_) == "sqrt(2*(l1_e*l2_e - l1_px*l2_px - l1_py*l2_py - l1_pz*l2_pz))"


def test_si_magnitudes_beyond_float32(uniform):
    table = uniform(hbar="J*s", mass="kg", length="m") * [1e-34, 1e-30, 1e-10]
    energy = (4.5 * table["hbar"] ** 2 / table["mass"] / table["length"] ** 2).to_numpy()
    model = regressor(target_unit="J").fit(table, energy)
    assert str(model.formula_) == "4.5*hbar**2/(length**2*mass)"
    in_ev = regressor(target_unit="eV").fit(table, energy / 1.602176634e-19)
    assert in_ev.predict(table) == pytest.approx(energy / 1.602176634e-19, rel=1e-6)


def test_without_units_it_is_ordinary_regression(uniform):
    table = uniform(a="GeV", b="m")
    target = (table["a"] + 2.5 * table["b"] ** 2 - 7).to_numpy()
    for model, inputs in ((regressor(units=False), table), (regressor(), table.to_numpy())):
        assert model.fit(inputs, target).predict(inputs) == pytest.approx(target, abs=1e-6)
        assert model.formula_.unit == ""


def test_constants_are_rounded_as_far_as_the_noise_allows(uniform):
    table = uniform(2000, a="GeV", b="GeV", c="GeV")
    target = table["a"] + 3 * table["b"] + np.random.default_rng(1).normal(0, 0.3, 2000)
    assert str(regressor(target_unit="GeV").fit(table, target.to_numpy()).formula_) == "a + 3*b"


@pytest.fixture(scope="module")
def mass_model(hww):
    return regressor(loss="relative").fit(hww, hww["m_h"])


def test_a_mass_variable_scales_with_its_inputs(mass_model, hww):
    assert "m_h" not in mass_model.inputs_
    for formula in mass_model.front_["formula"]:
        assert formula(2 * hww) == pytest.approx(2 * formula(hww))


def test_the_front_trades_size_against_loss(mass_model, hww):
    front = mass_model.front_
    assert front["size"].is_monotonic_increasing and front["loss"].is_monotonic_decreasing
    assert front["size"].is_unique and front["size"].max() <= 40
    assert list(front["formula"][front["chosen"]]) == [mass_model.formula_]
    for _, row in front.iterrows():
        error = np.mean(abs(row["formula"](hww) / hww["m_h"] - 1))
        assert 0.8 * row["loss"] + 0.2 * row["validation_loss"] == pytest.approx(error, rel=1e-6)


def test_a_seed_fixes_the_result_on_any_workers_and_row_order(mass_model, hww):
    state = random.getstate()
    for jobs, table in ((2, hww), (6, hww[::-1])):
        again = regressor(loss="relative", n_jobs=jobs).fit(table, table["m_h"])
        assert again.front_.equals(mass_model.front_)
    assert random.getstate() == state
    assert (
        not regressor(loss="relative", random_state=1)
        .fit(hww, hww["m_h"])
        .front_.equals(mass_model.front_)
    )


def test_a_run_that_stops_on_time_can_be_replayed(hww):
    timed = regressor(max_time=0.5, generations=None, random_state=None).fit(hww, hww["m_h"])
    replay = regressor(generations=timed.generations_, random_state=timed.seed_).fit(
        hww, hww["m_h"]
    )
    assert replay.formula_ == timed.formula_


def test_an_interruption_keeps_the_best_so_far(hww):
    def press_ctrl_c(progress):
        if progress.generation == 2:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        model = regressor(callback=press_ctrl_c).fit(hww, hww["m_h"])
    assert model.formula_ == regressor(generations=2).fit(hww, hww["m_h"]).formula_


def test_pickles_and_works_in_pipelines(mass_model, hww, uniform):
    assert np.array_equal(
        pickle.loads(pickle.dumps(mass_model)).predict(hww), mass_model.predict(hww)
    )
    table = uniform(a="GeV", b="GeV")
    target = (table["a"] * table["b"]).to_numpy()
    for model in (
        make_pipeline(StandardScaler(), regressor(generations=3)),
        regressor(target_unit="GeV**2"),
    ):
        assert cross_val_score(model, table, target, cv=2).min() > 0.9999


def test_weights_decide_even_when_tiny(uniform):
    table = uniform(a="GeV", b="GeV")
    is_first = np.arange(400) < 200
    target = np.where(is_first, table["a"], table["b"])
    for weight, expected in ((is_first + 1e-9, "a"), (1e-8 * ~is_first, "b")):
        assert str(regressor(target_unit="GeV").fit(table, target, weight).formula_) == expected


def test_bookkeeping_columns_are_no_inputs(uniform):
    table = uniform(a="GeV", weight=None, EventNumber=None, w=None, m="GeV")
    assert list(regressor(generations=1).fit(table, table["m"], table["w"]).inputs_) == ["a"]


def test_the_users_own_loss(uniform):
    def pinball(target, prediction):
        return np.maximum(0.9 * (target - prediction), 0.1 * (prediction - target))

    table = uniform(2000, a="GeV") * 1000
    target = table["a"].to_numpy() * np.random.default_rng(1).uniform(1, 2, 2000)
    model = regressor(target_unit="GeV", loss=pinball, generations=3).fit(table, target)
    assert np.mean(model.predict(table) > target) == pytest.approx(0.9, abs=0.03)

    def failing(target, prediction):
        return abs(target - prediction) if len(target) == 2000 else 1 / 0

    with pytest.raises(ZeroDivisionError):
        regressor(target_unit="GeV", loss=failing).fit(table, target)


def test_the_users_own_operator(uniform, tmp_path):
    angle = define_operator("angle", sympy.atan2, "u, u -> 1")
    table = uniform(x="GeV", y="GeV")
    target = 3 * np.arctan2(table["y"], table["x"]).to_numpy()
    model = regressor(target_unit="", operators=["+", "*", angle]).fit(table, target)
    pickle.loads(pickle.dumps(model)).formula_.save(tmp_path / "f.json")
    assert str(Formula.load(tmp_path / "f.json")) == "3*angle(y, x)"


def test_the_resolution_loss_finds_the_transverse_mass_and_calibrates_it():
    events = pd.read_parquet(WLV).astype(float)
    vectors = {"l1": ("l1_px", "l1_py", "l1_pz", "l1_e"), "met": ("met_x", "met_y")}
    model = regressor(loss="resolution", vectors=vectors, generations=5).fit(events, events["m_w"])
    dot = events["l1_px"] * events["met_x"] + events["l1_py"] * events["met_y"]
    ratio = model.predict(events) / np.sqrt(abs(events["l1_pt"] * events["met"] - dot))
    assert ratio.std() < 1e-3 * ratio.mean()
    assert model.predict(events).mean() == pytest.approx(events["m_w"].mean(), rel=0.01)


@pytest.fixture(scope="module")
def peaks():
    """`sharp` measures the mass twice as well as `wide`, unless its background is counted."""
    rng, count = np.random.default_rng(0), 6000
    mass = rng.choice(np.arange(100, 121.0, 2), count)
    signal = pd.DataFrame(
        {
            "sharp": rng.normal(mass, 3),
            "wide": rng.normal(mass, 6),
            "noise": rng.normal(110, 5, count),
        }
    )
    background = signal.assign(sharp=rng.normal(110, 8, count), wide=rng.normal(300, 5, count))
    return signal, mass, background


def resolver(**options):
    return regressor(
        loss="resolution", units={"*": "GeV"}, target_unit="GeV", generations=3, **options
    )


def test_resolution_combines_measurements_by_their_precision(peaks):
    signal, mass, _ = peaks
    model = resolver(constants={"unit": "1 GeV"}).fit(signal, mass)
    values = model.predict(signal)
    assert "noise" not in model.formula_.inputs
    assert np.polyfit(mass, values, 1)[0] == pytest.approx(1, abs=0.03)
    assert np.std(values - mass) == pytest.approx((3**-2 + 6**-2) ** -0.5, rel=0.05)
    assert (
        stats.mass_information(values, mass).value
        > stats.mass_information(signal["sharp"], mass).value
    )


def test_resolution_heeds_background_and_a_given_variable(peaks):
    signal, mass, background = peaks
    single = {"max_size": 3}
    assert resolver(**single).fit(signal, mass).formula_.inputs == ("sharp",)
    assert resolver(**single).fit(signal, mass, None, background, 10).formula_.inputs == ("wide",)
    assert resolver(**single, given="sharp").fit(signal, mass).formula_.inputs == ("wide",)


def test_resolution_around_one_hypothesis(peaks):
    signal, mass, _ = peaks
    blurred = signal.assign(sharp=np.where(mass < 111, signal["sharp"], signal["noise"]))
    for hypothesis, expected in ((104, "sharp"), (116, "wide")):
        model = resolver(max_size=3, hypothesis=hypothesis, window=4).fit(blurred, mass)
        assert model.formula_.inputs == (expected,)


@pytest.mark.parametrize(
    ("options", "change", "message"),
    [
        ({"units": {"a": "Gev"}}, {}, "unknown unit 'Gev'"),
        ({"units": {"a": "MeV"}}, {}, "'a' is in GeV by the table, but in MeV"),
        ({}, {"c": 1.0}, "'c' has no unit"),
        ({"inputs": ["a", "bb"]}, {}, "no column 'bb'; did you mean 'b'"),
        ({}, {"b": [1, 2, np.nan] + [1] * 397}, "'b' holds NaN in row 2"),
        ({}, {"b": [np.inf] * 400}, "'b' holds infinity in row 0"),
        ({}, {"b": [-999.0, 1.0] * 200}, "'b' holds -999, which looks like a missing value"),
        ({}, {"b": ["1", "n/a"] * 200}, "'b' does not hold one number"),
        ({"loss": "relative"}, {"m": [1, 0] * 200}, "'m' is 0 in row 1"),
        ({"loss": "resolution"}, {"m": 125.0}, "several values of the target, but it is 125"),
        ({"loss": "resolution", "hypothesis": 50}, {}, "no window of"),
        ({"loss": "mse"}, {}, "unknown loss 'mse'"),
        ({"loss": lambda y, p: np.mean(y - p)}, {}, "one value for each event"),
        ({"hypothesis": 2}, {}, "belongs to the resolution loss"),
        ({"operators": "+ cot"}, {}, "unknown operator 'cot'"),
        ({"max_size": 0}, {}, "max_size must be a whole number from 1"),
        ({"generations": 2.5}, {}, "generations must be a whole number"),
        ({"start": "a*b"}, {}, r"starting formula is in GeV\*\*2, but the target in GeV"),
        ({"start": "a + 80 GeV"}, {}, "declare it in constants"),
        ({"constants": {"a": "1 GeV"}}, {}, "has the name of a column"),
        ({"constants": {"k": "heavy"}}, {}, "must be a number and its unit"),
        ({"blocks": {"s": "a + 1"}}, {}, "block 's': add needs one dimension"),
    ],
)
def test_bad_input(uniform, options, change, message):
    table = uniform(a="GeV", b="GeV", m="GeV").assign(**change)
    with pytest.raises(ValueError, match=message):
        regressor(**options).fit(table, table["m"])


def test_losses_are_in_the_unit_of_the_target(uniform):
    table = uniform(a="rad", b="rad")
    angle = np.degrees(table["a"].to_numpy()) + np.random.default_rng(1).choice([-2, 2], len(table))
    largest = []

    def squared(target, prediction):
        largest.append(target.max())
        return (prediction - target) ** 2

    for loss in ("squared", squared):
        model = regressor(target_unit="deg", loss=loss, generations=1).fit(table, angle)
        assert model.front_.query("chosen")["loss"].item() == pytest.approx(4, rel=0.2)
        assert model.history_["best_loss"].item() == pytest.approx(4, rel=0.2)
    assert max(largest) == pytest.approx(angle.max())


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [pd.Series.to_numpy, pd.Series.to_frame, list])
def test_the_target_and_the_weights_are_no_inputs_in_any_form(uniform, form):
    table = uniform(a=None, b=None, w=None).eval("m = a*b")
    model = regressor(generations=1).fit(table, form(table["m"]), table["w"].to_numpy())
    assert list(model.inputs_) == ["a", "b"]


@pytest.mark.parametrize("column", [pd.Timestamp("2020"), 1j])
def test_dates_and_complex_numbers_are_refused(uniform, column):
    table = uniform(a=None, b=None)
    with pytest.raises(ValueError, match="column 'odd' does not hold one number"):
        regressor().fit(table.assign(odd=column), table["a"] * table["b"])


def test_a_bad_name_is_refused_before_the_search(uniform):
    table, generations = uniform(a=None, b=None), []
    with pytest.raises(ValueError, match="name must be text"):
        regressor(name="", callback=generations.append).fit(table, table["a"] * table["b"])
    assert not generations


def test_an_interrupt_while_tidying_keeps_the_result(uniform, monkeypatch):
    verdict = ModelSelection.select

    def interrupted_once(jury, front):
        monkeypatch.setattr(ModelSelection, "select", verdict)
        raise KeyboardInterrupt

    monkeypatch.setattr(ModelSelection, "select", interrupted_once)
    table = uniform(a=None, b=None)
    model = regressor(generations=1).fit(table, table["a"] * table["b"])
    assert str(model.formula_) == "a*b"


@pytest.mark.parametrize("rows", [6, 20, 40])
def test_a_few_noisy_events_are_not_fitted_point_by_point(rows):
    rng = np.random.default_rng(rows)
    table, new = (pd.DataFrame(rng.uniform(1, 3, (n, 2)), columns=["a", "b"]) for n in (rows, 500))
    model = regressor(generations=15).fit(table, table.a * table.b + rng.normal(0, 0.2, rows))
    assert model.formula_.size <= 7
    assert np.std(model.predict(new) - new.a * new.b) < 0.2
