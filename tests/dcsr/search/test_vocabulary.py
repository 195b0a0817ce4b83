import numpy as np
import pytest
import vector

from dcsr import Formula, SymbolicRegressor, define_operator
from dcsr.search.vectors import invariants


def fitted(table, target="m_h", **options):
    settings = {"generations": 4, "population_size": 64, "random_state": 0, "loss": "relative"}
    return SymbolicRegressor(**settings | options).fit(table, table[target])


def rotated(table, angle):
    turned = table.copy()
    for x, y in (("l1_px", "l1_py"), ("l2_px", "l2_py"), ("met_x", "met_y")):
        plane = (table[x] + 1j * table[y]).to_numpy() * np.exp(1j * angle)
        turned[x], turned[y] = plane.real, plane.imag
    return turned


def test_invariants_agree_with_vector(hww, leptons):
    l1, l2 = (
        vector.array(
            dict(zip(("px", "py", "pz", "E"), hww[list(leptons[name])].T.to_numpy(), strict=True))
        )
        for name in ("l1", "l2")
    )
    met, pair = vector.array({"px": hww["met_x"], "py": hww["met_y"]}), l1 + l2
    expected = {
        "pt_l1": l1.pt,
        "m_l1l2": pair.mass,
        "mt_l1l2": pair.Mt,
        "pt_l1l2met": (pair.to_2D() + met).pt,
        "dot_l1_l2": l1.dot(l2),
        "dotT_l1l2_met": pair.to_2D().dot(met),
    }
    definitions = invariants(leptons)
    assert "m_l1met" not in definitions
    for name, values in expected.items():
        assert Formula.parse(definitions[name])(hww) == pytest.approx(values, rel=1e-6, abs=1e-3)


def test_results_do_not_change_under_rotation_about_the_beam(hww, leptons):
    table = hww.assign(l1_phi=np.arctan2(hww["l1_py"], hww["l1_px"]))
    model = fitted(table, vectors=leptons, units={"l1_phi": "rad"})
    turned = rotated(table, np.random.default_rng(0).uniform(0, 6, len(table)))
    for formula in model.front_["formula"]:
        assert formula(turned) == pytest.approx(formula(table), rel=1e-6)
        assert "l1_phi" not in formula.inputs
        assert not {"m_l1", "m_l2"} & set(formula.definitions)
    assert model.formula_.definitions and not model.formula_.expand().definitions


def test_a_muons_mass_is_not_magnified_into_a_scale(hww, leptons):
    muons = hww.copy()
    for name in ("l1", "l2"):
        muons[f"{name}_e"] = np.sqrt((muons[list(leptons[name][:3])] ** 2).sum(axis=1) + 0.1057**2)
    cheat = "sqrt(2.3e6*abs(0.5*m_l1l2**2 - dot_l1_l2))"
    assert np.median(fitted(muons, vectors=leptons, blocks={"cheat": cheat}).predict(muons)) > 150
    model = fitted(muons, vectors=leptons, start=cheat)
    assert np.polyfit(muons["m_h"], model.predict(muons), 1)[0] > 0.7


@pytest.mark.parametrize("has_vectors", [True, False])
def test_symmetry_under_exchanging_two_objects(hww, leptons, has_vectors):
    model = fitted(hww, vectors=leptons if has_vectors else None, symmetric=[("l1", "l2")])
    swapped = hww.rename(columns=lambda name: name.translate(str.maketrans("12", "21")))
    assert any("l1" in str(formula) for formula in model.front_["formula"])
    for formula in model.front_["formula"]:
        assert formula(swapped) == pytest.approx(formula(hww), rel=1e-6)


def test_constants_and_blocks_are_used_by_name(uniform):
    table = uniform(a="GeV", b="GeV", t="")
    table["m"] = np.sin(7 * table["t"] ** 3) * table["a"] + 80.4
    table.attrs["units"]["m"] = "GeV"
    blocks = {"wave": "a*sin(7*t**3)"}
    model = fitted(table, "m", constants={"m_W": "80400 MeV/c^2"}, blocks=blocks)
    assert str(model.formula_) == "m_W + wave"
    assert model.formula_.definitions == {"m_W": "80.4 GeV"} | blocks


def test_a_starting_formula_is_improved(uniform):
    table = 100 * uniform(a="GeV", b="GeV", m="GeV")
    table["m"] = table["a"] * (2 + np.cos(9.2 * table["a"] / table["b"]))
    model = fitted(table, "m", start="a*(2 + cos(9*a/b))", generations=1)
    assert model.predict(table) == pytest.approx(table["m"].to_numpy(), rel=1e-6)


@pytest.mark.parametrize(("name", "shown"), [("mine", "2*mine"), ("learned", "2*start1")])
def test_a_start_in_raw_components_takes_part_as_a_whole(hww, leptons, name, shown):
    text = "sqrt(abs(l1_px*met_y - l1_py*met_x)) + met"
    start = Formula.parse(text, hww.attrs["units"], name=name)
    model = fitted(hww.assign(m_h=2 * start(hww)), vectors=leptons, start=start, generations=1)
    assert str(model.formula_) == shown


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vectors": {"v": ("a", "t")}}, "need one dimension, but 't' of 'v'"),
        ({"vectors": {"v": ("a", "b", "a")}}, r"needs the columns \(x, y\)"),
        ({"vectors": {"v": ("a", "q")}}, "'q', which is not an input"),
        ({"symmetric": [("a", "t")]}, "no partner 't' in its unit"),
        ({"symmetric": [("u", "v")]}, "no inputs belong"),
        ({"symmetric": ("a", "b")}, "takes pairs"),
        ({"symmetric": [("a", "b")], "start": "a + 2*b"}, "changes when a and b swap"),
    ],
)
def test_bad_declarations(uniform, options, message):
    with pytest.raises(ValueError, match=message):
        fitted(uniform(a="GeV", b="GeV", t="", m="GeV"), "m", **options)


def test_functions_outside_the_search_serve_in_blocks_and_starts(uniform):
    table = uniform(a="GeV", b="GeV")
    target = np.hypot(table["a"], table["b"])
    for options in ({"blocks": {"h": "hypot(a, b)"}}, {"start": ["hypot(a, b)"]}):
        model = SymbolicRegressor(target_unit="GeV", generations=2, random_state=0, **options)
        assert model.fit(table, target).predict(table) == pytest.approx(target.to_numpy())
    own = define_operator("hypot", lambda a, b: a + 2 * b, "u, u -> u")
    start = Formula.parse("hypot(a, b)", table.attrs["units"], operators=[own])
    with pytest.raises(ValueError, match="uses 'hypot'; add it to the operators"):
        model.set_params(start=[start]).fit(table, target)


def test_a_vector_takes_its_azimuth_and_a_light_mass_with_it(hww):
    table = hww[["l1_px", "l1_py", "l1_pz", "l1_e"]].set_axis(["px1", "py1", "pz1", "E1"], axis=1)
    table = table.assign(phi1=np.arctan2(table["py1"], table["px1"]), m1=0.105, eta1=1.0)
    table.attrs = {}
    table["y"] = 1500 * table["m1"] + table["E1"] * np.cos(table["phi1"])
    model = fitted(
        table,
        "y",
        loss="squared",
        units={"phi1": "rad", "eta1": "", "m1": "GeV", "*": "GeV"},
        target_unit="GeV",
        vectors={"mu": ("px1", "py1", "pz1", "E1")},
    )
    assert not {"phi1", "m1"} & {name for each in model.front_["formula"] for name in each.inputs}


@pytest.mark.parametrize("name", ["mt_l1l2", "et_l1l2"], ids=["present name", "name in 0.3.0"])
def test_a_learned_formula_is_a_start_that_can_be_varied(hww, leptons, name):
    definitions = invariants(leptons) | {name: invariants(leptons)["mt_l1l2"]}
    text = f"m_l1l2*(2 + cos(9*{name}/pt_l1l2met))"
    start = Formula.parse(text, hww.attrs["units"], definitions=definitions)
    truth = Formula.parse(text.replace("2 +", "3 +"), hww.attrs["units"], definitions=definitions)
    model = fitted(hww.assign(m_h=truth(hww)), vectors=leptons, start=start, generations=1)
    assert "start1" not in model.formula_.definitions
    assert model.predict(hww) == pytest.approx(truth(hww), rel=1e-3)
