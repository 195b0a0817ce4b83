"""Signed invariants, exchanges and parity in the search."""

import pickle
from itertools import permutations
from random import Random

import numpy as np
import pandas as pd
import pytest
import vector

from dcsr import Formula, SymbolicClassifier, SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.variation import Variation
from dcsr.search.vectors import signed_invariants
from observables import catalogue

AXES = ("px", "py", "pz", "e")
QUICK = {"generations": 3, "population_size": 48, "random_state": 0, "n_jobs": 1}


def events(*names, size=400, met=False):
    random, columns = np.random.default_rng(0), {}
    vectors = {name: tuple(f"{name}_{axis}" for axis in AXES) for name in names}
    for parts in vectors.values():
        momentum = random.normal(0, 40, (3, size))
        energy = np.sqrt((momentum**2).sum(axis=0) + random.uniform(5, 30, size) ** 2)
        columns |= dict(zip(parts, [*momentum, energy], strict=True))
    if met:
        vectors["met"] = ("met_x", "met_y")
        columns |= dict(zip(vectors["met"], random.normal(0, 40, (2, size)), strict=True))
    table = pd.DataFrame(columns)
    table.attrs["units"] = dict.fromkeys(table, "GeV")
    return table, vectors


def four(table, name):
    return vector.array({axis: table[f"{name}_{axis}"] for axis in AXES})


def mirrored(table, *more):
    return table.assign(**{it: -table[it] for it in table if it.endswith(("py", "_y", *more))})


def swapped(table, first, second):
    other = {first: second, second: first}
    return table.rename(columns=lambda it: other.get(it[:2], it[:2]) + it[2:])


def test_signed_invariants_agree_with_vector_and_with_the_catalogue():
    table, vectors = events("l1", "l2", "b1", "b2", met=True)
    a, b, c, d = (four(table, name) for name in ("l1", "l2", "b1", "b2"))
    pair = a + b
    at_rest = a.boostCM_of_p4(pair).to_xyz().unit()
    beams = [vector.obj(px=0, py=0, pz=side, E=1) for side in (1, -1)]
    forward, backward = ((0 * pair + it).boostCM_of_p4(pair).to_xyz().unit() for it in beams)
    rows = [[it.E, it.px, it.py, it.pz] for it in (a, b, c, d)]
    expected = {
        "crossT_l1_l2": a.to_xyz().cross(b.to_xyz()).z,
        "sdphi_l1_l2": a.deltaphi(b),
        "sdy_l1_l2": a.rapidity - b.rapidity,
        "costheta_l1_along_l1l2": at_rest.dot(pair.to_xyz().unit()),
        "coscs_l1_l2": at_rest.dot((forward - backward).unit()),
        "triple_l1_l2_b1": a.to_xyz().dot(b.to_xyz().cross(c.to_xyz())),
        "eps_l1_l2_b1_b2": np.linalg.det(np.transpose(rows, (2, 0, 1))),
    }
    found = {k: Formula.parse(it.text)(table) for k, it in signed_invariants(vectors).items()}
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, rel=1e-8), name
    for name, values in found.items():
        assert catalogue[name](table) == pytest.approx(values, rel=1e-8), name


def test_only_triple_products_and_helicity_angles_change_under_a_boost_along_the_beam():
    table, vectors = events("l1", "l2", "b1", "b2", size=5)
    boosted = table.copy()
    for name in vectors:
        moved = four(table, name).boostZ(beta=0.6)
        boosted[f"{name}_pz"], boosted[f"{name}_e"] = moved.pz, moved.E
    formulas = {k: Formula.parse(it.text) for k, it in signed_invariants(vectors).items()}
    changed = {
        k.split("_")[0] for k, it in formulas.items() if not np.allclose(it(table), it(boosted))
    }
    assert changed == {"triple", "costheta"}


def test_a_product_of_two_signed_invariants_is_found_by_default():
    table, vectors = events("j1", "j2", "j3")
    a, b = four(table, "j1"), four(table, "j3")
    target = (a.rapidity - b.rapidity) * a.pt * b.pt * np.sin(b.phi - a.phi)
    model = SymbolicRegressor(vectors=vectors, target_unit="GeV**2", **QUICK).fit(table, target)
    assert str(model.formula_) == "crossT_j1_j3*sdy_j1_j3"


def test_noise_in_proportion_to_a_cross_product_is_not_fitted(cli, tmp_path):
    random = np.random.default_rng(0)
    pt, phi = 30 + random.exponential(50, (2, 3000)), random.uniform(-np.pi, np.pi, (2, 3000))
    columns = {f"j{i + 1}_pt [GeV]": pt[i] for i in (0, 1)} | {
        f"j{i + 1}_phi [rad]": phi[i] for i in (0, 1)
    }
    columns |= {f"j{i}_eta": random.normal(0, 1, 3000) for i in (1, 2)}
    columns |= {f"j{i}_m [GeV]": random.uniform(4, 15, 3000) for i in (1, 2)}
    truth = pt[0] * pt[1] * np.sin(phi[1] - phi[0])
    columns["score [GeV**2]"] = truth * random.normal(1, 0.1, 3000)
    pd.DataFrame(columns).to_csv(tmp_path / "cp.csv", index=False)
    options = ("--generations", "8", "--seed", "0", "--jobs", "1", "--parity", "odd")
    cli("evolve", tmp_path / "cp.csv", "--target", "score", *options, "--out", tmp_path / "run")
    assert str(Formula.load(tmp_path / "run" / "formula.json")).endswith("crossT_j1_j2")


def test_signed_invariants_that_are_zero_or_undefined_are_left_out():
    table, vectors = events("j1", "j2", "j3", size=900)
    table[["j2_px", "j2_py"]] = -table[["j1_px", "j1_py"]].astype("float32").to_numpy(float)
    table["j2_e"] = 1.1 * np.linalg.norm(table[["j2_px", "j2_py", "j2_pz"]], axis=1)
    table.loc[899, list(vectors["j3"])] = 0
    model = SymbolicRegressor(vectors=vectors, target_unit="GeV", **QUICK | {"generations": 1})
    problem = problem_of(model, table, table["j1_e"].to_numpy() + 1)
    names = {leaf.name for leaf in problem.vocabulary.rare}
    assert {"sdy_j1_j2", "crossT_j1_j3"} <= names
    assert not {"crossT_j1_j2", "sdy_j1_j3", "coscs_j2_j3"} & names


def problem_of(model, table, target):
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dcsr.estimators.regressor.make_toolbox", lambda it, *_: found.append(it))
        model.toolbox(table, target)
    return found[0]


def test_the_minimax_mass_is_four_nodes():
    table, vectors = events("l1", "l2", "b1", "b2")
    l1, l2, b1, b2 = (four(table, name) for name in vectors)
    target = np.minimum(*(np.maximum((l1 + x).m, (l2 + y).m) for x, y in permutations((b1, b2))))
    options = {"vectors": vectors, "target_unit": "GeV", "random_state": 0, "n_jobs": 1}
    model = SymbolicRegressor(symmetric=[("l1", "l2"), ("b1", "b2")], generations=30, **options)
    assert model.fit(table, target).predict(table) == pytest.approx(target, rel=1e-9)
    assert model.formula_.size == 4
    assert len(str(model.formula_)) < 40


@pytest.mark.parametrize("parity", [None, "even", "odd"])
def test_every_child_has_the_symmetry_and_the_parity(parity):
    table, vectors = events("j1", "j2", "j3", "l1", "l2", size=40)
    groups = [("j1", "j2", "j3"), ("l1", "l2")]
    model = SymbolicRegressor(vectors=vectors, symmetric=groups, parity=parity, target_unit="GeV")
    problem = pickle.loads(pickle.dumps(problem_of(model, table, table["j1_e"].to_numpy() + 1)))
    rng, symmetry = Random(0), problem.vocabulary.symmetry
    variation, checked = Variation(problem.grammar, 15, rng), 0
    images = [swapped(table, *pair) for pair in (("j1", "j2"), ("j1", "j3"), ("l1", "l2"))]
    for _ in range(25):
        parent = problem.conformed(variation.individual(), rng) or variation.individual()
        child = symmetry.mutated(parent, problem.grammar.operators, rng)
        child = problem.conformed(variation.mutate(child)[0], rng)
        if not child or not (nodes := problem.in_working_units(child)):
            continue
        formula = Formula.from_tree(problem.written_out(nodes))
        if problem.is_fragile(child) or np.isinf(formula(table)).any():
            # A signed sum over all orders may be 0 or rounding error. A search drops those trees.
            continue
        values = pytest.approx(formula(table), rel=1e-6, abs=1e-6, nan_ok=True)
        assert all(formula(image) == values for image in images), formula
        if parity:
            assert formula(mirrored(table)) * (1 if parity == "even" else -1) == values, formula
        checked += 1
    assert checked > 10


def test_the_copies_of_a_constant_are_fitted_as_one():
    scope, (a, b) = Scope(None), np.random.default_rng(0).uniform(0, 2, (2, 600))
    tree = scope.parse("1.5*max(a + 0.5*b**2 for a <-> b) + sum(sin(1.2*a) for a <-> b)")
    target = 2 * np.maximum(a + 0.3 * b**2, b + 0.3 * a**2) + np.sin(1.4 * a) + np.sin(1.4 * b)
    data = LossData(SQUARED, target, np.ones(600) / 600)
    scorer = Scorer([scope.leaf("a"), scope.leaf("b")], [a, b], data, precision=np.float64)
    # Only exact derivatives converge in so few steps.
    (fitted,) = scorer.fitted([tree], 5)
    constants = [node.value for node in fitted if node.name == "constant"]
    assert constants == pytest.approx([2, 0.3, 1.4], rel=1e-5)


def test_a_guard_stays_if_any_image_needs_it():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.uniform(1, 2, 600), "b": random.uniform(-2, 2, 600)})
    start = "sum(sqrt(abs(a))*b for a <-> b)"
    target = Formula.parse(start)(table)
    model = SymbolicRegressor(symmetric=[("a", "b")], start=start, **QUICK).fit(table, target)
    assert model.predict(table) == pytest.approx(target)


@pytest.mark.parametrize(("parity", "sign"), [("even", 1), ("odd", -1)])
def test_parity_holds_for_a_discriminant_whatever_the_labels_want(parity, sign):
    table, vectors = events("j1", "j2", met=True)
    # In these events the angle happens to keep one sign, which must not make it pass for even.
    table["twist"] = np.random.default_rng(1).uniform(1, 2, len(table))
    table.attrs["units"]["twist"] = ""
    labels = table["twist"] * 40 + four(table, "j1").pt > 110
    model = SymbolicClassifier(
        vectors=vectors, parity=parity, input_parity={"twist": "odd"}, **QUICK
    )
    for formula in model.fit(table, labels).front_["formula"]:
        assert sign * formula(mirrored(table, "twist")) == pytest.approx(formula(table)), formula


def test_an_odd_formula_gets_no_offset_from_its_calibration():
    random = np.random.default_rng(0)
    target = random.uniform(1, 2, 3000)
    table = pd.DataFrame({"x": target + random.normal(3, 0.2, 3000)})
    model = SymbolicRegressor(loss="resolution", parity="odd", input_parity={"x": "odd"}, **QUICK)
    assert model.fit(table, target).predict(-table) == pytest.approx(-model.predict(table))


def test_a_symmetric_search_resumes_exactly(tmp_path):
    table, vectors = events("l1", "l2", met=True)
    target = np.maximum(four(table, "l1").pt, four(table, "l2").pt) + table["l1_e"]
    options = QUICK | {"vectors": vectors, "symmetric": [("l1", "l2")], "target_unit": "GeV"}
    whole = SymbolicRegressor(**options).fit(table, target)
    options |= {"checkpoint": tmp_path / "c.json.gz", "warm_start": True}
    SymbolicRegressor(**options | {"generations": 2}).fit(table, target)
    resumed = SymbolicRegressor(**options).fit(table, target)
    assert list(resumed.front_["formula"]) == list(whole.front_["formula"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parity": "odd"}, r"may or may not reverse s, phi; state input_parity=\{'s': 'odd'\}"),
        ({"parity": "odd", "input_parity": {"*": "even"}}, "no formula can be odd"),
        ({"parity": "up"}, "is 'even' or 'odd', not 'up'"),
        ({"input_parity": {"s": "odd"}}, "needs `parity`"),
        ({"parity": "odd", "input_parity": {"z": "odd"}}, "'z', which matches no input"),
        ({"parity": "odd", "input_parity": {"s": -1}}, "not 'even' or 'odd'"),
        ({"parity": "odd", "input_parity": {"s": "odd", "phi": "odd"}, "start": "a"}, "is not odd"),
        (
            {
                "parity": "even",
                "input_parity": {"s": "odd", "phi": "odd"},
                "blocks": {"b": "a + s"},
            },
            "'b' is neither even nor odd",
        ),
        (
            {
                "parity": "even",
                "input_parity": {"s": "odd", "phi": "odd"},
                "symmetric": [("a", "s")],
            },
            "swaps with an input of the other parity",
        ),
    ],
)
def test_bad_parities(options, message):
    a, s, phi = np.random.default_rng(0).uniform((1, -1, 0), (2, 1, 360), (50, 3)).T
    units = {"a": "", "s": "", "phi": "deg"}
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(units=units, **options).fit({"a": a, "s": s, "phi": phi}, a * s)
