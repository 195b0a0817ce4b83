import numpy as np
import pandas as pd
import pytest
import vector
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from observables.library.catalogue import catalogue, compute

FLAT = catalogue.expand(
    ["hww_masses", "mt_w", "zh_kinematic", "wh_kinematic", "vbf_ww", "vbf_aa", "vbf_vetoes"]
) + [name for name in catalogue if "_objects" in name or "extra" in name]
SHOWERED = ["zh_radiation", "m_bb_trimmed", "m_bb_kt07", "m_bb_ca10", "vbf_shapes", "m_ll"]
BOOST_INVARIANT = """
    hww_masses mt_w m_bb m_ll_b1 mt_bb pt_ll dphi_ll dy_bb_ll dy_bb_b2 deta_ll dr_ll twist_ll
    bearing_bb helicity_bb_ll azilicity_bb_ll helicity_ll_bb azilicity_ll_bb shat_llbb
    sumpt_objects sphericity_llbb_cm fw2_objects_cm p_l1_in_bb angle_b1_l1_in_llbb pt_sum
    sum_m_lj ptt phi_star vbf_vetoes
"""
# Hypothesis would print the fixtures with a failing example.
pytestmark = pytest.mark.filterwarnings("ignore:Generating overly large repr")
angles = st.floats(-np.pi, np.pi)
few = settings(max_examples=6)


def assert_same(found, expected, tolerance=1e-6):
    # Where M_T2 vanishes, its solver is good to some tens of MeV.
    absolute = np.where(expected.columns == "mt2", 0.05, tolerance)
    close = np.isclose(found, expected, rtol=tolerance, atol=absolute, equal_nan=True)
    assert list(expected.columns[~close.all(axis=0)]) == []


def moved(showers, move):
    return [([(k, move(p)) for k, p in final], list(map(move, b))) for final, b in showers]


@few
@given(angles)
def test_rotation_about_the_beam(objects, make_table, angle):
    turned = make_table({name: one.rotateZ(angle) for name, one in objects.items()})
    assert_same(compute(turned, FLAT), compute(make_table(objects), FLAT), 1e-4)


@few
@given(st.floats(-0.95, 0.95))
def test_boost_along_the_beam(objects, make_table, beta):
    boosted = make_table({name: one.boostZ(beta=beta) for name, one in objects.items()})
    expected = compute(make_table(objects), BOOST_INVARIANT.split())
    assert_same(compute(boosted, BOOST_INVARIANT.split()), expected, 1e-4)


@few
@given(angles)
def test_rotation_of_particles(showers, make_particles, angle):
    turned = make_particles(moved(showers[:4], lambda one: one.rotateZ(angle)))
    assert_same(compute(turned, SHOWERED), compute(make_particles(showers[:4]), SHOWERED))


@few
@given(st.floats(-0.5, 0.5))
def test_boost_of_particles(showers, make_particles, beta):
    names = ["m_bb_trimmed", "vbf_shapes", "girth_b2", "pull_b1", "pull_alpha", "nsub_kt01_b1"]
    boosted = make_particles(moved(showers[:4], lambda one: one.boostZ(beta=beta)))
    assert_same(compute(boosted, names), compute(make_particles(showers[:4]), names))


def test_splitting_a_particle_in_two_changes_no_safe_shape(showers, make_particles):
    split = [
        ([(k, p * share) for k, p in final for share in (0.3, 0.7)], b) for final, b in showers
    ]
    names = ["girth_b1", "pull_alpha", "angularity_m09_b2", "planar_flow_b1", "m_bb_trimmed"]
    names += ["nsub_kt02_b1", "spherocity_particles", "fw3_particles", "vbf_shapes"]
    assert_same(compute(make_particles(split), names), compute(make_particles(showers), names))


@given(st.floats(0, 0.5), st.floats(0, 0.5))
def test_azimuths_on_either_side_of_pi(below, above):
    table = {
        f"{n}_{part}": [value] for n in ("l1", "l2") for part, value in (("pt", 9), ("eta", 1))
    }
    for l2_phi in (above - np.pi, above + np.pi):
        result = compute(
            table | {"l1_phi": [np.pi - below], "l2_phi": [l2_phi]}, ["dphi_ll", "dr_ll", "m_ll"]
        )
        gap = below + above
        assert_allclose(result.iloc[0], [gap, gap, 18 * np.sin(gap / 2)], atol=1e-6)


def test_collinear_objects(objects, make_table):
    table = make_table(objects | {"l2": objects["l1"] * 0.3})
    result = compute(table, [*FLAT, "angle_ll"])
    assert_allclose(result[["m_ll", "dr_ll", "dphi_ll", "angle_ll"]], 0, atol=1e-4)
    assert np.isfinite(result[catalogue.expand(["hww_masses"])]).all(axis=None)
    assert not np.isinf(result).any(axis=None)


def test_zero_momenta(objects, make_table):
    table = make_table(objects | {"l2": objects["l2"] * 0, "met": objects["met"] * 0})
    result = compute(table, FLAT)
    assert not np.isinf(result).any(axis=None)
    assert_allclose(result.s_mass, np.sqrt(2) * objects["l1"].pt)
    assert_allclose(result[["pt_l2", "mt_true", "mt_cms", "mt2"]], 0, atol=1e-3)
    assert result[["eta_l2", "dphi_ll", "dr_ll", "twist_ll", "angle_ll"]].isna().all(axis=None)


def test_a_pair_at_rest_has_a_helicity_angle_but_no_azimuth(objects, make_table):
    l1 = objects["l1"]
    l2 = vector.array({"px": -l1.px, "py": -l1.py, "pz": -l1.pz, "E": l1.E})
    result = compute(make_table(objects | {"l2": l2}), ["m_ll", "phi_ll", "helicity_ll_bb"])
    assert_allclose(result.m_ll, 2 * l1.E)
    assert result.phi_ll.isna().all()
    assert_allclose(result.helicity_ll_bb, np.pi - l1.deltaangle(objects["b1"] + objects["b2"]))


def test_float32_columns_are_computed_in_float64(table):
    single = table.astype({name: "float32" for name in table if not name.startswith("jet")})
    result = compute(single, FLAT)
    assert_same(result, compute(single.astype(table.dtypes), FLAT), 0)
    assert not result.drop(columns="pt_extra_jet").isna().any(axis=None)
    names = ["s_mass", "mt_true", "m_bb", "m_ll", "dr_bb", "helicity_bb_ll", "sphericity_llbb"]
    assert_same(result[names], compute(table, names), 1e-3)


def in_mev(table):
    scaled = {
        name: values if "pdgid" in name else values.map(lambda value: 1000 * np.array(value))
        for name, values in table.items()
    }
    result = pd.DataFrame(scaled)
    result.attrs["units"] = dict.fromkeys(table.attrs["units"], "MeV/c")
    return result


def test_mev_gives_what_gev_gives(table):
    assert_same(compute(in_mev(table), FLAT), compute(table, FLAT), 1e-4)


def test_mev_particles_give_what_gev_particles_give(particles):
    assert_same(compute(in_mev(particles), SHOWERED), compute(particles, SHOWERED))


@pytest.mark.parametrize("fourth", ["m", "e"])
def test_polar_columns_in_degrees_give_what_cartesian_ones_give(objects, table, fourth):
    polar = table.filter(like="jet_").assign(met=objects["met"].pt, met_phi=objects["met"].phi)
    for name, one in objects.items():
        parts = {"pt": one.pt, "eta": one.eta, "phi": np.degrees(one.phi)}
        parts[fourth] = one.E if fourth == "e" else one.mass
        if name != "met":
            polar = polar.assign(**{f"{name}_{part}": values for part, values in parts.items()})
            polar.attrs["units"][f"{name}_phi"] = "deg"
    assert_same(compute(polar, FLAT), compute(table, FLAT), 1e-4)


@pytest.mark.parametrize("absent", ["l1", "l2", "b2", "j2", "a2", "met"])
def test_a_missing_object_gives_nan_in_all_that_uses_it(table, absent):
    table.loc[0, table.filter(regex=f"^{absent}_").columns] = np.nan
    names = [name for name in FLAT if "_objects" not in name]
    uses = [any(n.startswith(absent) for n in catalogue[name].inputs) for name in names]
    result = compute(table[:2], names)
    assert any(uses)
    assert list(result.columns[result.iloc[0].isna() != uses]) == []
    assert not result.iloc[1].isna().any()
