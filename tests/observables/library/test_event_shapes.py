import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import eval_legendre

from observables.library.catalogue import catalogue, compute
from observables.physics.collection import Collection
from observables.physics.event_shapes import fox_wolfram, tensor_eigenvalues


def directly(momenta):
    p = np.array([[one.px, one.py, one.pz] for one in momenta])
    size, energy = np.linalg.norm(p, axis=1), sum(one.E for one in momenta)
    s = np.linalg.svd(p, compute_uv=False) ** 2 / (size**2).sum()
    o = np.linalg.svd(p / np.sqrt(size)[:, None], compute_uv=False) ** 2 / size.sum()
    cosines = p @ p.T / np.outer(size, size)
    return {
        "shat": np.sqrt(energy**2 - (p.sum(axis=0) ** 2).sum()),
        "hz": p[:, 2].sum() / energy,
        "evis": energy,
        "ht": sum(one.Et for one in momenta),
        "sumpt": sum(one.pt for one in momenta),
        "centrality": sum(one.pt for one in momenta) / energy,
        "sphericity": 1.5 * (s[1] + s[2]),
        "aplanarity": 1.5 * s[2],
        "yshape": np.sqrt(3) / 2 * (s[1] - s[2]),
        "spherocity": 1.5 * (o[1] + o[2]),
        "aplanority": 1.5 * o[2],
        "dshape": 27 * o.prod(),
    } | {f"fw{n}": size @ eval_legendre(n, cosines) @ size / energy**2 for n in range(5)}


def check(table, members, events):
    for row, momenta in enumerate(events):
        whole = sum(momenta[1:], momenta[0])
        frames = {"": momenta, "_cm": [one.boostCM_of_p4(whole) for one in momenta]}
        for suffix, seen in frames.items():
            expected = {f"{key}_{members}{suffix}": value for key, value in directly(seen).items()}
            names = [name for name in expected if name in catalogue]
            assert len(names) >= 13
            result = compute(table, names).iloc[row]
            assert_allclose(result, [expected[name] for name in names], atol=1e-9)


def test_primary_objects_and_all_objects(objects, table):
    for members, names in (("llbb", "l1 l2 b1 b2"), ("objects", "l1 l2 a1 a2 b1 b2 j1 j2 j3")):
        check(table, members, [[objects[n][row] for n in names.split()] for row in range(4)])


def test_particles_leave_out_neutrinos(showers, particles):
    check(
        particles, "particles", [[p for kind, p in final if kind != 14] for final, _ in showers[:3]]
    )


def test_absent_objects_are_left_out_of_the_sum(objects, table):
    before = catalogue["evis_objects"](table)
    table[["a2_px", "a2_py", "a2_pz", "a2_e"]] = np.nan
    assert_allclose(catalogue["evis_objects"](table), before - objects["a2"].E)


def test_pencil_sphere_and_nothing():
    axes = np.vstack([[1, 0, 0], [-1, 0, 0], np.eye(3), -np.eye(3), [0, 0, 0]])
    momenta = Collection(*axes.T, np.linalg.norm(axes, axis=1), np.array([0, 2, 2, 9]))
    for linear in (False, True):
        expected = [[1, 0, 0], [np.nan] * 3, [1 / 3] * 3]
        assert_allclose(tensor_eigenvalues(momenta, linear=linear).T, expected)
    assert fox_wolfram(momenta, 2) == pytest.approx([1, np.nan, 0], nan_ok=True)
