"""Masses of two decays, against a numerical minimisation, vector and closed forms."""

from fnmatch import filter as matching

import numpy as np
import pytest
import vector
from matplotlib.mathtext import MathTextParser
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar

from observables.library.catalogue import catalogue, compute

NAMES = catalogue.expand(["top_masses", "tau_masses", "mt2_l1j1_l2j2_inv50", "m_lj_minimax"])


def mt2_by_minimisation(a, b, met, mass):
    """The larger transverse mass is convex, so two nested searches find its minimum."""
    sides = [(float(it.mass), float(it.px), float(it.py)) for it in (a, b)]
    met_x, met_y = float(met.px), float(met.py)

    def square(side, x, y):
        m, px, py = side
        energies = ((m * m + px * px + py * py) * (mass * mass + x * x + y * y)) ** 0.5
        return m * m + mass * mass + 2 * (energies - px * x - py * y)

    def least(function):
        return minimize_scalar(function, bounds=(-3e3, 3e3), options={"xatol": 1e-6}).fun

    def larger(x, y):
        return max(square(sides[0], x, y), square(sides[1], met_x - x, met_y - y))

    return least(lambda x: least(lambda y: larger(x, y))) ** 0.5


def test_mt2_is_the_minimum_over_the_invisible_momenta(objects, table):
    found = compute(table, ["mt2_bb", "mt2_l1b1_l2b2_inv50", "mt2_bb_with_ll_inv80p4"])
    for row in range(4):
        l1, l2, b1, b2, met = (objects[name][row] for name in ("l1", "l2", "b1", "b2", "met"))
        expected = [
            mt2_by_minimisation(b1, b2, met, 0),
            mt2_by_minimisation(l1 + b1, l2 + b2, met, 50),
            mt2_by_minimisation(b1, b2, met + l1 + l2, 80.4),
        ]
        assert_allclose(found.iloc[row], expected, rtol=1e-4)
    assert_array_equal(catalogue["mt2_ll"](table), catalogue["mt2"](table))


def test_mt2_without_recoil_follows_from_mct(objects, make_table):
    """The closed form of Lester, arXiv:1103.5682, for massless visible particles."""
    table = make_table(objects | {"met": (objects["l1"] + objects["l2"]) * -1})
    half = catalogue["mct_ll"](table) ** 2 / 4
    expected = np.sqrt(half) + np.sqrt(half + 70**2)
    assert_allclose(catalogue["mt2_ll_inv70"](table), expected, rtol=1e-4)


def test_the_definitions(objects, table):
    l1, l2, b1, b2, met = (objects[name] for name in ("l1", "l2", "b1", "b2", "met"))
    energy = np.hypot(b1.mass, b1.pt) + np.hypot(b2.mass, b2.pt)
    pairings = [[(l1 + x).mass, (l2 + y).mass] for x, y in ((b1, b2), (b2, b1))]
    expected = {
        "mct_bb": np.sqrt(energy**2 - (b1 - b2).pt ** 2),
        "mttot_l1_b1": np.sqrt((l1.pt + b1.pt + met.pt) ** 2 - (l1 + b1 + met).pt ** 2),
        "m_lb_minimax": np.max(pairings, axis=1).min(axis=0),
        "mt2_lb_min_inv9": compute(table, ["mt2_l1b1_l2b2_inv9", "mt2_l1b2_l2b1_inv9"]).min(axis=1),
    }
    assert_allclose(compute(table, expected).T, list(expected.values()), rtol=1e-8)


def test_the_collinear_mass_is_exact_for_collinear_neutrinos(objects, make_table):
    x1, x2 = np.random.default_rng(5).uniform(0.1, 1.3, (2, 200))
    l1, l2 = objects["l1"], objects["l2"]
    taus = l1 * (1 / x1) + l2 * (1 / x2)
    table = make_table(objects | {"met": taus - l1 - l2})
    found = compute(table, ["mcol_ll", "xcol_ll", "xcol_l2_l1"])
    assert_allclose(found.T, [taus.mass, x1, x2], rtol=1e-7)
    for unsolvable in ({"met": (l1 + l2) * -2}, {"l2": l1 * 0.4}, {"l2": l1.rotateZ(np.pi)}):
        assert np.isnan(catalogue["mcol_ll"](make_table(objects | unsolvable))).all()


def test_rotations_boosts_and_exchanges_change_nothing(objects, table, make_table):
    moved = {name: one.rotateZ(2.0).boostZ(beta=0.6) for name, one in objects.items()}
    for kind in "lbj":
        moved[f"{kind}1"], moved[f"{kind}2"] = moved[f"{kind}2"], moved[f"{kind}1"]
    assert_allclose(compute(make_table(moved), NAMES), compute(table, NAMES), rtol=1e-5, atol=0.05)


def test_a_missing_jet_gives_nan(objects, make_table):
    absent = vector.array(dict.fromkeys(("px", "py", "pz", "E"), np.full(200, np.nan)))
    names = ["m_lb_minimax", "mt2_lb_min", "mct_bb", "mcol_bb", "mttot_bb"]
    assert compute(make_table(objects | {"b2": absent}), names).isna().all(axis=None)


@pytest.mark.parametrize(
    "name", ["mt2_l1", "mt2_l1_l1", "mt2_l1_met", "mct_bb_inv50", "mt2_ll_with_l1", "mcol_ll_b1_b2"]
)
def test_doubtful_names_are_not_found(name):
    assert name not in catalogue


def test_they_are_shown_but_join_no_older_pattern(cli):
    assert matching(catalogue, "mt2*") == ["mt2"]
    assert "mcol_ll" in cli("catalogue", "mcol*").out
    for name in NAMES:
        assert MathTextParser("path").parse(f"${catalogue[name].label}$").width > 0
