"""The exchange operator against brute force over the orders of the objects."""

import pickle
from itertools import permutations, product

import numpy as np
import pytest
import sympy
from matplotlib.mathtext import MathTextParser

from dcsr import Formula

NAMES = ("j1", "j2", "j3", "j4", "l1", "l2")
UNITS = {f"{name}_{part}": "GeV" for name in NAMES for part in "xy"} | {"met": "GeV"}
TABLE = dict(zip(UNITS, np.random.default_rng(0).normal(1, 2, (len(UNITS), 30)), strict=True))
REDUCE = {"sum": np.sum, "min": np.min, "max": np.max}


def reordered(table, groups):
    for orders in product(*map(permutations, groups)):
        source = dict(zip(sum(groups, ()), sum(orders, ()), strict=True))
        yield {name: table[source.get(name[:2], name[:2]) + name[2:]] for name in table}


@pytest.mark.parametrize("kind", REDUCE)
@pytest.mark.parametrize(
    "groups", [[NAMES[:2]], [NAMES[:3]], [NAMES[:4]], [NAMES[:3], NAMES[4:]]], ids=str
)
@pytest.mark.parametrize("body", ["j1_x*l1_y", "(j1_x - 2*both)*max(j2_y, l2_x + j3_x)"])
def test_it_runs_over_every_order(kind, groups, body):
    named = {"both": "j1_y + 3*j2_x - met"}
    clause = ", ".join(" <-> ".join(group) for group in groups)
    formula = Formula.parse(f"{kind}({body} for {clause})", UNITS, definitions=named)
    plain = Formula.parse(body, UNITS, definitions=named)
    expected = REDUCE[kind]([plain(each) for each in reordered(TABLE, groups)], axis=0)
    assert formula(TABLE) == pytest.approx(expected, rel=1e-10)
    assert formula.size == plain.size + 1
    assert Formula.from_dict(formula.to_dict())(TABLE) == pytest.approx(expected, rel=1e-10)


def test_exchanges_nest_and_may_be_named():
    inner = "sum(j1_x*l1_y**2 for l1 <-> l2)"
    x, y = ([TABLE[f"{it}{rank}_{part}"] for rank in (1, 2)] for it, part in ("jx", "ly"))
    expected = np.minimum(*(each * (y[0] ** 2 + y[1] ** 2) for each in x))
    for text, named in ((inner, {}), ("inner", {"inner": inner})):
        formula = Formula.parse(f"min({text} for j1 ↔ j2)", UNITS, definitions=named)
        assert formula(TABLE) == pytest.approx(expected)
        assert formula.definitions == named


def test_it_prints_saves_and_exports(tmp_path):
    text = "min(max(m_l1j1, 2*j2_y) for j1 <-> j2) + sum(l1_x for l1 <-> l2)"
    units, named = UNITS | {"j2_y": "MeV"}, {"m_l1j1": "hypot(l1_x, j1_x)"}
    formula = Formula.parse(text, units, definitions=named)
    assert str(formula) == text
    assert formula.definitions == named
    formula.save(tmp_path / "f.json")
    assert Formula.load(tmp_path / "f.json") == formula == pickle.loads(pickle.dumps(formula))

    columns, values = [TABLE[name] for name in formula.inputs], formula(TABLE)
    module = {}
    exec(formula.to_python(), module)
    assert module["formula"](*columns) == pytest.approx(values, rel=1e-12)
    assert formula.expand()(TABLE) == pytest.approx(values, rel=1e-12)
    first = {sympy.Symbol(name): TABLE[name][0] for name in formula.inputs}
    assert float(formula.to_sympy().subs(first)) == pytest.approx(values[0], rel=1e-12)
    assert "m_l1j2 = std::hypot(l1_x, j2_x);" in formula.to_cpp()
    assert r"\min_{\mathrm{j1} \leftrightarrow \mathrm{j2}}" in formula.to_latex()
    MathTextParser("path").parse(f"${formula.to_latex()}$")


def test_components_swap_whatever_their_names():
    vectors = {"a": ("px1", "py1"), "b": ("px2", "py2")}
    formula = Formula.parse("max(px1 - py2 for a <-> b)", vectors=vectors)
    table = {"px1": [1.0], "py1": [2.0], "px2": [9.0], "py2": [4.0]}
    assert Formula.from_dict(formula.to_dict())(table) == [7]


def test_a_column_of_two_objects_swaps_only_with_a_partner():
    units = dict.fromkeys(["dr_l1_b1", "dr_l1_b2", "dr_b1_b2"], "")
    formula = Formula.parse("min(dr_l1_b1/dr_b1_b2 for b1 <-> b2)", units)
    assert formula({"dr_l1_b1": [3.0], "dr_l1_b2": [1.0], "dr_b1_b2": [2.0]}) == [0.5]


def test_a_sum_over_a_list_may_stand_inside():
    formula = Formula.parse("max(sum(pt[i]*a_x for i in Jet) for a <-> b)")
    assert formula({"Jet_pt": [[1.0, 2.0]], "a_x": [2.0], "b_x": [5.0]}) == [15]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("min(j1_x for j1 <-> j9)", "'j1_x' has no partner 'j9_x'"),
        ("min(met for j1 <-> j2)", "no column of the branch has a partner under j1 <-> j2"),
        ("mean(j1_x for j1 <-> j2)", "choose from sum, max, min"),
        ("min(j1_x for j1 <-> j2, j2 <-> j3)", "'j2' is exchanged twice"),
        ("min(j1_x for j1 <-> j2 <-> j3 <-> j4 <-> l1 <-> l2)", "more than 120 orders"),
        ("min(j1_x for j1 <-> j2, l1)", "expected '<->'"),
        ("sum(min(l1_x for l1 <-> l2) for i in j1)", "within a sum over a list"),
        ("min(" * 6 + "j1_x" + " for j1 <-> j2 <-> j3 <-> j4)" * 6, "exchanges written out"),
    ],
)
def test_bad_exchanges(text, message):
    with pytest.raises(ValueError, match=message):
        Formula.parse(text, UNITS)
