import pickle

import numpy as np
import pytest

from dcsr import SymbolicRegressor
from dcsr.tables.dimensions import DIMENSIONLESS, UnitSystem
from dcsr.tables.units import conversion


@pytest.mark.parametrize(
    ("given", "wanted", "factor"),
    [
        ("MeV", "GeV", 1e-3),
        ("GeV/c", "GeV", 1),
        ("MeV/c^2", "GeV/c", 1e-3),
        ("MeV**2", "GeV²", 1e-6),
        ("deg", "rad", 3.141592653589793 / 180),
        ("kg*m**2/s**2", "J", 1),
        ("km/h", "m/s", 1 / 3.6),
        ("TeV**(1/3)", "GeV**(1/3)", 10),
        ("1/pb", "1/fb", 1e-3),
    ],
)
def test_conversion(given, wanted, factor):
    assert conversion("x", given, wanted) == pytest.approx(factor, rel=1e-13)


def test_si_units_stay_as_they_are():
    system = UnitSystem()
    assert [system.resolve(unit)[1] for unit in ("J", "kg", "m/s", "N", "W*s", "V/m")] == [1] * 6
    assert system.resolve("J")[0] is system.resolve("kg")[0] * system.resolve("m/s")[0] ** 2


def test_dimensions_are_one_object_even_after_pickling():
    energy = UnitSystem().resolve("GeV")[0]
    assert pickle.loads(pickle.dumps(energy**0.5)) ** 2 is energy
    assert energy / energy is DIMENSIONLESS


@pytest.mark.parametrize("unit", ["Gev", "GeV**9**9**9", "(9**99)**(9**99)", "1000*GeV", "(", "m/"])
def test_unknown_units_are_named(unit):
    with pytest.raises(ValueError, match="unknown unit"):
        UnitSystem().resolve(unit)


def test_units_that_cannot_be_scaled_are_refused():
    with pytest.raises(ValueError, match="not proportional"):
        UnitSystem().resolve("degC")
    with pytest.raises(ValueError, match="'x' is in 'm'"):
        conversion("x", "m", "GeV")


def test_a_pure_number_needs_inputs_whose_units_can_cancel():
    mass, time = np.random.default_rng(0).uniform(1, 5, (2, 60))
    table = {"m": mass, "t": time}
    options = {"units": {"m": "GeV", "t": "ns"}, "target_unit": "", "generations": 2, "n_jobs": 1}
    with pytest.raises(ValueError, match="declare a constant"):
        SymbolicRegressor(scales=False, **options).fit(table, mass / 2)
    model = SymbolicRegressor(constants={"m0": "2 GeV"}, random_state=0, **options)
    assert str(model.fit(table, mass / 2).formula_) == "m/m0"
