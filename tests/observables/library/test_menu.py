import numpy as np
import pytest
import vector
from numpy.testing import assert_allclose

from observables.library.catalogue import catalogue, compute

ONE = {"pt": "pt", "eta": "eta", "y": "rapidity", "costheta": "costheta", "p": "p", "e": "E"}
ONE |= {"m": "mass", "mt": "Mt", "phi": "phi", "et": "Et", "theta": "theta", "pz": "pz"}
TWO = {
    "deta": lambda a, b: abs(a.deltaeta(b)),
    "sdeta": lambda a, b: a.deltaeta(b),
    "dphi": lambda a, b: abs(a.deltaphi(b)),
    "sdphi": lambda a, b: a.deltaphi(b),
    "dy": lambda a, b: abs(a.rapidity - b.rapidity),
    "sdy": lambda a, b: a.rapidity - b.rapidity,
    "dr": lambda a, b: a.deltaR(b),
    "angle": lambda a, b: a.deltaangle(b),
    "twist": lambda a, b: np.arctan(abs(a.deltaphi(b) / a.deltaeta(b))),
    "sumeta": lambda a, b: a.eta + b.eta,
    "sumy": lambda a, b: a.rapidity + b.rapidity,
    "sumpt": lambda a, b: a.pt + b.pt,
    "dpt": lambda a, b: a.pt - b.pt,
    "adpt": lambda a, b: abs(a.pt - b.pt),
    "sump": lambda a, b: a.p + b.p,
    "dp": lambda a, b: a.p - b.p,
    "sume": lambda a, b: a.E + b.E,
    "de": lambda a, b: a.E - b.E,
    "vdpt": lambda a, b: (a - b).pt,
    "vdp": lambda a, b: (a - b).p,
    "acoplanarity": lambda a, b: abs(np.pi - abs(a.deltaphi(b))) + abs(np.pi - a.theta - b.theta),
}
SYSTEMS = {"bb": ("b1", "b2"), "ll": ("l1", "l2"), "llbb": ("ll", "bb")}


def by_vector(name, objects):
    def find(word):
        return objects[word] if word in objects else find(SYSTEMS[word][0]) + find(SYSTEMS[word][1])

    key, *words = name.split("_")
    relation = frame = None
    if len(words) > 2 and words[-2] in ("in", "along"):
        *words, relation, frame = words
    parts = [
        find(word) for word in (SYSTEMS[words[0]] if key in TWO and len(words) == 1 else words)
    ]
    if relation:
        frame = find(frame)
        parts = [part.boostCM_of_p4(frame) for part in parts]
    if relation == "along":
        parts = [part.rotateZ(-frame.phi).rotateY(-frame.theta).rotateZ(np.pi) for part in parts]
    if key in TWO:
        return TWO[key](*parts)
    whole = sum(parts[1:], parts[0])
    return whole.mass / whole.pt if key == "mpt" else getattr(whole, ONE[key])


def test_the_whole_menu_agrees_with_vector(objects, table):
    others = [f"{key}_j1_a2" for key in (*ONE, *TWO)] + ["m_j1_j2_j3", "dphi_ll_met"]
    result = compute(table, ["zh_menu", *others])
    assert len(result.columns) > 800
    for name in result:
        assert_allclose(result[name], by_vector(name, objects), rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("group", ["zh_menu", "wh_menu"])
def test_the_menu_holds_no_constant_and_no_repetition(table, group):
    result = compute(table, group)
    assert (result.std() > 1e-3).all()
    assert not result.abs().round(5).T.duplicated().any()


@pytest.mark.parametrize(("parent", "recoil"), [("bb", "ll"), ("ll", "bb")])
def test_decay_angles_are_angles_between_directions_and_planes(objects, table, parent, recoil):
    first, second = (objects[name] for name in SYSTEMS[parent])
    other = objects[SYSTEMS[recoil][0]] + objects[SYSTEMS[recoil][1]]
    ones = np.ones(len(first))
    beam = vector.array({"px": 0 * ones, "py": 0 * ones, "pz": ones, "E": ones})
    seen, south = (one.boostCM_of_p4(first + second) for one in (first, other))
    assert_allclose(catalogue[f"helicity_{parent}_{recoil}"](table), np.pi - seen.deltaangle(south))

    # In the frame of the whole event, azilicity lies between the decay and production planes.
    a, b, beam = (x.boostCM_of_p4(first + second + other).to_xyz() for x in (first, second, beam))
    between = a.cross(b).deltaangle(beam.cross(a + b))
    expected = np.minimum(between, np.pi - between)
    assert_allclose(catalogue[f"azilicity_{parent}_{recoil}"](table), expected, atol=1e-6)


def test_variables_of_earlier_searches(objects, table):
    b1, b2, l1, l2, met = (objects[name] for name in ("b1", "b2", "l1", "l2", "met"))
    masses = [(l1 + l2 + b).mass for b in (b1, b2)]
    assert_allclose(catalogue["m_llb_min"](table), np.min(masses, axis=0))
    assert_allclose(catalogue["m_llb_max"](table), np.max(masses, axis=0))
    assert_allclose(catalogue["pt_imbalance"](table), (b1 + b2 + l1 - met).pt)
    bearing = np.angle(b2.rapidity - b1.rapidity + 1j * b2.deltaphi(b1)) % (2 * np.pi)
    assert_allclose(catalogue["bearing_bb"](table), bearing)


@pytest.mark.parametrize(
    "name", ["eta_met", "dr_l1_met", "pt_bb_in_bb", "dr_b1", "dr_b1_b2_l1", "m_h", "m_w", "pt_l0"]
)
def test_meaningless_names_are_not_found(name):
    assert name not in catalogue


def test_leptons_can_be_chosen_by_charge(objects, table):
    with pytest.raises(ValueError, match="l1_charge"):
        compute(table, "pt_lp")
    table["l1_charge"], table["l2_charge"] = np.tile([[1, -1, 1, np.nan], [-1, 1, 1, -1]], 50)
    first, second = objects["l1"].eta, objects["l2"].eta
    result = compute(table, ["sdeta_lp_lm", "eta_lp", "eta_lm"])
    assert_allclose(result.sdeta_lp_lm, (first - second) * np.tile([1, -1, np.nan, np.nan], 50))
    assert_allclose(result.eta_lp[2::4], first[2::4])
    assert_allclose(result.eta_lm[3::4], second[3::4])
