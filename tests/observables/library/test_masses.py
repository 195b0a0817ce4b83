import numpy as np
import pandas as pd
import pytest
import vector
from numpy.testing import assert_allclose
from scipy.optimize import minimize

from observables.library.catalogue import catalogue, compute
from observables.physics.kinematics import Momentum
from observables.physics.masses import maos_neutrinos, mt2, transverse_mass


def one_event(l1, l2, met):
    names = [f"{lepton}_p{axis}" for lepton in ("l1", "l2") for axis in "xyz"] + ["met_x", "met_y"]
    return {name: [float(value)] for name, value in zip(names, [*l1, *l2, *met], strict=True)}


def momenta(objects, *names):
    return [Momentum(objects[n].px, objects[n].py, objects[n].pz, objects[n].E) for n in names]


def test_the_two_worked_examples_of_a_160_gev_higgs():
    parallel = compute(one_event((40, 0, 0), (40, 0, 0), (-80, 0)), "hww_masses").iloc[0]
    assert parallel.s_mass == pytest.approx(5 / 4 * 160)
    assert parallel.s_mass_2p1p2 == pytest.approx(np.sqrt(200**2 + 3 * 40**2))
    assert_allclose(parallel[["mt_true", "mt_approx", "mt_cms", "maos"]], 160)
    assert parallel.mt2 == pytest.approx(80, abs=1e-3)
    opposite = one_event((40, 0, 0), (-40, 0, 0), (0, 0))
    assert catalogue["s_mass"](opposite) == pytest.approx(np.sqrt(13) / 4 * 160)
    assert catalogue["mt_true"](opposite) == pytest.approx(80)


def test_transverse_masses_match_their_textbook_forms(objects, table):
    pair, met = objects["l1"] + objects["l2"], objects["met"]
    result = compute(table, ["hww_masses", "mt_w"])
    for name, missing in (("mt_true", met.pt), ("mt_approx", np.hypot(met.pt, pair.mass))):
        assert_allclose(result[name], np.sqrt((pair.Mt + missing) ** 2 - (pair + met).pt ** 2))
    for name, seen in (("mt_cms", pair), ("mt_w", objects["l1"])):
        expected = np.sqrt(2 * seen.pt * met.pt * (1 - np.cos(seen.deltaphi(met))))
        assert_allclose(result[name], expected, rtol=1e-6)


def test_relative_errors_on_the_reference_sample(data):
    events = pd.read_parquet(data / "hww" / "hww_14tev.parquet")
    result = compute(events, "hww_masses")
    for name, scale, error in (("s_mass", 1, 0.196), ("mt_true", 1.25, 0.192)):
        assert abs(scale * result[name] / events.m_h - 1).mean() == pytest.approx(error, abs=1e-3)
    assert not result.isna().any(axis=None)


def test_mt2_is_the_minimum_over_splittings(objects, table):
    values = catalogue["mt2"](table)
    for event in range(8):
        l1, l2, met = (
            np.array([objects[n].px, objects[n].py])[:, event] for n in ("l1", "l2", "met")
        )

        def larger_square(k, l1=l1, l2=l2, met=met):
            pairs = ((l1, k), (l2, met - k))
            return max(2 * (np.hypot(*p) * np.hypot(*q) - p @ q) for p, q in pairs)

        best = met / 2
        for _ in range(5):
            best = minimize(larger_square, best, method="Nelder-Mead", tol=1e-9).x
        assert values[event] == pytest.approx(np.sqrt(max(larger_square(best), 0)), abs=0.05)


def test_maos_neutrinos_sit_at_the_mt2_minimum(objects):
    l1, l2, met = momenta(objects, "l1", "l2", "met")
    first, second = maos_neutrinos(l1, l2, met)
    minimum = mt2(l1, l2, met)
    assert 0 < (minimum < 0.05).sum() < 100
    assert_allclose((first + second).px, met.px)
    assert_allclose((first + second).py, met.py)
    for lepton, neutrino in ((l1, first), (l2, second)):
        assert_allclose(transverse_mass(lepton, neutrino, 0.0, 0.0), minimum, atol=0.05)
        assert_allclose((lepton + neutrino).m, minimum, atol=0.05)


def test_parallel_and_opposite_leptons(objects, make_table):
    l1, met = objects["l1"], objects["met"]
    # Twins share the missing momentum equally.
    twins = compute(make_table(objects | {"l2": l1}), "mt2").mt2
    assert_allclose(twins, np.sqrt(l1.pt * met.pt * (1 - np.cos(l1.deltaphi(met)))), atol=0.05)
    opposite = (40, 0, 0), (-30, 0, 0)
    assert catalogue["maos"](one_event(*opposite, (0, 0))) == pytest.approx(2 * np.sqrt(1200))
    assert np.isnan(catalogue["maos"](one_event(*opposite, (0, 5))))


def test_maos_without_recoil_mirrors_the_leptons(objects, make_table):
    l1, l2 = objects["l1"], objects["l2"]
    neutrinos = [
        vector.array({"pt": b.pt, "phi": b.phi + np.pi, "eta": a.eta, "mass": 0 * a.pt})
        for a, b in ((l1, l2), (l2, l1))
    ]
    table = make_table(objects | {"met": neutrinos[0] + neutrinos[1]})
    assert_allclose(catalogue["maos"](table), (l1 + l2 + neutrinos[0] + neutrinos[1]).mass, 1e-6)


def test_one_neutrino_solution_is_the_true_one(objects, make_table):
    lepton, neutrino = objects["l1"], objects["l2"]
    neutrino = neutrino * (80.4**2 / (lepton + neutrino).mass2)
    result = compute(make_table(objects | {"met": neutrino}), ["pz_nu", "pz_nu_larger", "m_lnu"])
    assert_allclose(result.m_lnu, 80.4, rtol=1e-5)
    assert (abs(result.pz_nu) <= abs(result.pz_nu_larger)).all()
    off = np.minimum(abs(result.pz_nu - neutrino.pz), abs(result.pz_nu_larger - neutrino.pz))
    assert (off < 1e-5 * neutrino.E).all()


def test_beyond_the_w_mass_the_neutrino_takes_the_real_part():
    event = one_event((60, 0, 30), (0, 0, 0), (-60, 0))
    assert catalogue["pz_nu"](event) == pytest.approx((80.4**2 / 2 - 3600) * 30 / 3600)


@pytest.mark.parametrize("mass", [140, 160, 180])
def test_maos_peaks_at_the_higgs_mass_where_mt2_is_high(data, mass):
    """The finding of arXiv:0908.0079, which holds below the WW threshold too."""
    events = pd.read_parquet(data / "hww" / "hww_14tev.parquet").query(f"abs(m_h - {mass}) < 6")
    result = compute(events, ["maos", "mt2", "mt_true"])
    assert (result.maos > result.mt_true - 0.01).all()
    high = result.mt2 > result.mt2.quantile(0.8)
    counts, edges = np.histogram((result.maos / events.m_h)[high], np.arange(0.525, 1.5, 0.05))
    assert edges[counts.argmax()] + 0.025 == pytest.approx(1, abs=0.051)
