import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from observables.library.catalogue import compute


def test_inputs_agree_with_vector(objects, table):
    l1, l2, a1, a2, b1, b2, j1, j2, j3, met = objects.values()
    centre, gap = (j1.eta + j2.eta) / 2, abs(j1.deltaeta(j2))
    expected = {
        "m_jj": (j1 + j2).mass,
        "deta_jj": gap,
        "pt_sum": (l1 + l2 + met + j1 + j2 + j3 + b1 + b2).pt,
        "sum_m_lj": sum((lepton + jet).mass for lepton in (l1, l2) for jet in (j1, j2)),
        "sum_c_l": sum(abs(lepton.eta - centre) / (gap / 2) for lepton in (l1, l2)),
        "ptt": (a1 + a2).pt * abs(np.sin((a1 + a2).deltaphi(a1 - a2))),
        "dr_aj_min": np.min([a.deltaR(j) for a in (a1, a2) for j in (j1, j2)], axis=0),
        "eta_star": abs((a1 + a2).eta - centre),
        "phi_star": abs((a1 + a2).deltaphi(j1 + j2)),
    }
    result = compute(table, ["vbf_ww", "vbf_aa"])
    for name, values in expected.items():
        assert_allclose(result[name], values, err_msg=name)


def test_vetoes(objects, table):
    low, high = np.sort([objects["j1"].rapidity, objects["j2"].rapidity], axis=0)
    inside = {name: (low < one.rapidity) & (one.rapidity < high) for name, one in objects.items()}
    central = [inside[name] & (objects[name].pt > 20) for name in ("j3", "b1", "b2")]
    result = compute(table, "vbf_vetoes")
    assert_array_equal(result.olv, inside["l1"] & inside["l2"])
    assert_array_equal(result.cjv, ~np.any(central, axis=0))
    assert (result.nunique() == 2).all()


def test_a_rounded_tagging_jet_does_not_veto_itself(table):
    rounded = table.astype({name: "float32" for name in table if not name.startswith("jet")})
    assert_array_equal(compute(rounded, "cjv"), compute(table, "cjv"))
