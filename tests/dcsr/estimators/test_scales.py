import numpy as np
import pandas as pd
import pytest

from dcsr import SymbolicRegressor
from dcsr.estimators import regressor
from dcsr.estimators.scales import hints_at_scales
from dcsr.estimators.tables import FitData
from experiments.samples import HWW

TAKEN = "may hold fitted constants with a unit"
RNG = np.random.default_rng(0)
A, B = RNG.uniform(0.1, 3, (2, 300))
NOISE = RNG.normal(size=300)


def model(units, unit, **options):
    options = {"generations": 5, "population_size": 64, "n_jobs": 1, "random_state": 0} | options
    return SymbolicRegressor(units=units, target_unit=unit, **options)


def in_unit(unit, **columns):
    table = pd.DataFrame(columns)
    table.attrs["units"] = dict.fromkeys(columns, unit)
    return table


def test_a_lifetime_is_printed_with_its_unit_and_follows_a_change_of_units():
    with pytest.warns(UserWarning, match=TAKEN):
        fitted = model({"t": "ps"}, "").fit({"t": A}, np.exp(-A / 1.52))
    assert fitted.scales_
    assert "1.52 [ps]" in str(fitted.formula_)
    assert fitted.predict(in_unit("ns", t=[0.01])) == pytest.approx(np.exp(-10 / 1.52))


def test_a_mass_is_fitted_only_unless_scales_are_ruled_out():
    with pytest.warns(UserWarning, match=TAKEN):
        fitted = model({"p": "GeV"}, "GeV", generations=8).fit({"p": A}, np.hypot(A, 0.5))
    assert str(fitted.formula_) == "sqrt(p**2 + 0.25 GeV**2)"
    free = model({"p": "GeV"}, "GeV", scales=False).fit({"p": A}, np.hypot(A, 0.5))
    assert not free.scales_
    assert free.predict({"p": 2 * A}) == pytest.approx(2 * free.predict({"p": A}))


def test_forced_scales_infer_a_compound_unit():
    fitted = model({"m": "kg", "r": "m"}, "N", scales=True).fit({"m": A, "r": B}, 3.7e-9 * A / B**2)
    assert str(fitted.formula_) == "(3.7e-09 [N*kg**-1*m**2])*m/r**2"


@pytest.mark.parametrize("loss", ["squared", "absolute", "relative", "relative_rms", "resolution"])
def test_a_mass_variable_doubles_even_if_scales_are_tried(loss, monkeypatch):
    monkeypatch.setattr(regressor, "hints_at_scales", lambda *_: True)
    events = pd.read_parquet(HWW)[:600].astype(float)
    inputs = events[["l1_pt", "l2_pt", "met"]]
    fitted = model({"*": "GeV"}, "GeV", loss=loss, generations=2).fit(inputs, events["m_h"])
    assert not fitted.scales_
    assert fitted.predict(2 * inputs) == pytest.approx(2 * fitted.predict(inputs))


def hints(target, unit="GeV", constants=None, **columns):
    sample = FitData(columns, target, np.ones(len(target)))
    return hints_at_scales(sample, dict.fromkeys(columns, "GeV"), unit, constants or {})


@pytest.mark.parametrize("noise", [0, 0.01, 0.1, 0.5])
def test_scale_free_laws_give_no_hint(noise):
    for law in (np.hypot(A, B), A - B, A * np.sin(A / B), A * np.exp(-B / A)):
        assert not hints(law + noise * law.std() * NOISE, a=A, b=B)
        assert not hints(law * np.exp(noise * NOISE), a=A, b=B)


def test_laws_with_a_scale_give_a_hint_unless_it_is_declared():
    assert hints(np.hypot(A, 1) * (1 + 0.01 * NOISE), a=A)
    assert hints(np.sin(2 * A) * B + 0.02 * NOISE, a=A, b=B)
    assert hints(1 / ((A - 1.5) ** 2 + 0.1), "GeV**-2", a=A)
    assert not hints(np.hypot(A, 1), constants={"m": "1 GeV"}, a=A)


@pytest.mark.parametrize("spread", [0.01, 0.1, 0.3, 1])
@pytest.mark.parametrize("smearing", [0.03, 0.3])
def test_a_smeared_mass_gives_no_hint_however_its_true_values_are_spread(spread, smearing):
    drawn = np.random.default_rng(1).normal(size=300)
    for mass in (np.exp(spread * drawn), np.where(drawn > 0, 3, 1) * np.exp(0.01 * spread * drawn)):
        assert not hints(100 * mass, a=100 * mass * np.exp(smearing * NOISE))


def test_a_resumed_search_with_scales_ends_like_an_uninterrupted_one(tmp_path):
    events = {"p": A}, np.hypot(A, 1) * (1 + 0.01 * NOISE)
    kept = {"checkpoint": tmp_path / "search", "warm_start": True}
    with pytest.warns(UserWarning, match=TAKEN):
        whole, _, resumed = (
            model({"p": "GeV"}, "GeV", generations=count, **options).fit(*events)
            for count, options in ((4, {}), (2, kept), (4, kept))
        )
    assert list(whole.front_["formula"]) == list(resumed.front_["formula"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scales": "yes"}, "scales must be"),
        ({"scales": True, "loss": "resolution"}, "other than the resolution"),
        ({"scales": True, "operators": "+ -"}, "needs \\* among"),
    ],
)
def test_scales_that_cannot_be_fitted_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model({"p": "GeV"}, "GeV", **options).fit({"p": A}, A)


@pytest.mark.parametrize(("power", "size"), [(9, 12), (9, 4), (-7, 6)])
def test_a_high_power_needs_few_nodes(power, size):
    fitted = model({"m": "GeV"}, f"GeV**{power}", max_size=size).fit({"m": A + 1}, (A + 1) ** power)
    assert fitted.predict({"m": [5.0]}) == pytest.approx(5.0**power)
