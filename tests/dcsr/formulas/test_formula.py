import json
import pickle
import shutil
import subprocess
from random import Random

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

from dcsr import Formula, define_operator
from dcsr.formulas.algebra import simplified
from dcsr.formulas.parsing import Scope
from dcsr.formulas.symbolic import sympy_text
from dcsr.search.grammar import Grammar
from dcsr.tables.operators import operator_set

MT = "sqrt(2*pt*met*(1 - cos(dphi)))"
MT_UNITS = {"pt": "GeV", "met": "GeV", "dphi": "rad"}
AWKWARD = {
    "E": "GeV",
    "S": "MeV",
    "lambda": "GeV**2",
    "p T": "GeV/c",
    "p_T": "TeV",
    "Jet.PT": "GeV",
    "Muon_pt[0]": "GeV",
    "pi": "deg",
    "np": "",
    "double": "",
    "η": "",
    "`*/\n#$\\bad{": "GeV",
}
CUSTOM = [
    define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u"),
    define_operator("erf", sympy.erf, "1 -> 1"),
    define_operator("angle", sympy.atan2, "u, u -> 1"),
    define_operator("ramp", lambda a: sympy.Max(a, 0), "u -> u"),
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    typical = {"MeV": 1e3, "TeV": 1e-3, "deg": 50}
    return {name: rng.uniform(0.5, 2, 20) * typical.get(unit, 1) for name, unit in AWKWARD.items()}


@pytest.fixture(scope="module")
def formulas(table):
    """Random formulas on awkwardly named columns, raw and simplified, with fitted scales."""
    scope = Scope(AWKWARD, {"m_W": "80.4 GeV", "sum": "E + S"}, CUSTOM)
    leaves = [scope.leaf(name) for name in (*AWKWARD, "m_W", "sum")]
    grammar = Grammar(leaves, [*operator_set(None), *CUSTOM], None, scales=True)
    rng, found = Random(0), []
    while len(found) < 120:
        tree = grammar.random_tree(rng.randint(3, 25), rng)
        if nodes := simplified(tree, ()) if len(found) % 2 else tree:
            formula = Formula.from_tree(nodes, f"f{len(found)}")
            values = formula(table)
            nudged = formula({name: column * (1 + 1e-14) for name, column in table.items()})
            # Round-off alone would separate the exports of an ill-conditioned formula.
            if (
                formula.inputs
                and np.isfinite(values).all()
                and np.allclose(values, nudged, 1e-11, 0)
            ):
                found.append(formula)
    return found


def test_transverse_mass():
    formula = Formula.parse(MT, MT_UNITS)
    assert (formula.unit, formula.inputs, formula.size) == ("GeV", ("pt", "met", "dphi"), 11)
    assert formula({"pt": [40, 10], "met": [40, 90], "dphi": [np.pi, np.pi / 3]}) == pytest.approx(
        [80, 30]
    )
    pt, met, dphi = sympy.symbols("pt met dphi")
    assert formula.to_sympy() == sympy.sqrt(2 * pt * met * (1 - sympy.cos(dphi)))


def test_a_table_in_other_units_is_converted():
    table = pd.DataFrame({"pt": [40e3], "met": [0.04], "dphi": [180.0]})
    table.attrs["units"] = {"pt": "MeV", "met": "TeV", "dphi": "deg"}
    assert Formula.parse(MT, MT_UNITS)(table) == pytest.approx([80])
    assert Formula.parse(MT, MT_UNITS, unit="MeV")(table) == pytest.approx([80e3])
    table.attrs["units"]["pt"] = "mm"
    with pytest.raises(ValueError, match="'pt' is in 'mm'"):
        Formula.parse(MT, MT_UNITS)(table)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-x**2", -9),
        ("2**-1*x", 1.5),
        ("2**x**0", 2),
        ("x - (1 - x)", 5),
        ("12/x/2", 2),
        ("x^3 × 2 − 1", 53),
        ("2**x", 8),
        ("(9*x)**(1/3)", 3),
        ("cos(pi)*x", -3),
    ],
)
def test_precedence_is_pythons(text, value):
    assert Formula.parse(text)({"x": [3.0]}) == pytest.approx([value])


def test_quantities_and_guards_are_visible():
    formula = Formula.parse("abs(m - 85000 MeV) + sqrt(max(0, m**2 - 100 GeV^2))", {"m": "GeV"})
    assert str(formula) == "abs(m - 85 GeV) + sqrt(max(0, m**2 - 100 GeV**2))"
    assert formula({"m": [5.0, 26.0]}) == pytest.approx([80, 83])
    assert np.isnan(Formula.parse("sqrt(x)")({"x": [-1.0]})).all()


def test_text_file_and_pickle_give_the_same_formula(formulas, table, tmp_path):
    for formula in formulas:
        formula.save(tmp_path / "f.json", overwrite=True)
        for copy in (Formula.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(formula))):
            assert copy == formula
            assert np.array_equal(copy(table), formula(table))
        assert formula.expand()(table) == pytest.approx(formula(table), rel=1e-9)


def test_python_and_sympy_exports_agree(formulas, table):
    for formula in formulas:
        columns = [table[name] for name in formula.inputs]
        for expand in (False, True):
            namespace = {}
            exec(formula.to_python(expand), namespace)
            assert namespace[formula.name](*columns) == pytest.approx(formula(table), rel=1e-9)
        symbols = [sympy.Symbol(name) for name in formula.inputs]
        function = sympy.lambdify(symbols, formula.to_sympy(), ["scipy", "numpy"], dummify=True)
        assert function(*columns) + 0 * columns[0] == pytest.approx(formula(table), rel=1e-9)


def test_sympy_reads_the_printed_expression_back():
    formula = Formula.parse(" + ".join(f"`{name.replace('`', '``')}`" for name in AWKWARD))
    assert sympy.sympify(sympy_text(formula.to_sympy())) == sum(map(sympy.Symbol, AWKWARD))


@pytest.mark.skipif(not shutil.which("c++"), reason="no C++ compiler")
def test_cpp_export_agrees(formulas, table, tmp_path):
    calls = [
        f'printf("%.17g\\n", {f.name}({", ".join(repr(float(table[n][row])) for n in f.inputs)}));'
        for f in formulas
        for row in range(3)
    ]
    source = (
        "".join(f.to_cpp() for f in formulas)
        + f"#include <cstdio>\nint main() {{{''.join(calls)}}}"
    )
    (tmp_path / "f.cpp").write_text(source)
    subprocess.run(
        ["c++", "-std=c++17", "-Wall", "-Werror", "f.cpp", "-o", "f"], cwd=tmp_path, check=True
    )
    found = np.array(subprocess.check_output([tmp_path / "f"]).split(), dtype=float)
    assert found == pytest.approx(np.concatenate([f(table)[:3] for f in formulas]), rel=1e-9)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(formulas, tmp_path):
    accented = Formula.parse("énergie/(2 [µm])", {"énergie": "µm"})
    body = "\n\n".join(each._repr_latex_() for each in [*formulas, accented])
    page = r"\documentclass{article}\usepackage{amsmath}\begin{document}" + body + r"\end{document}"
    (tmp_path / "page.tex").write_text(page, "utf-8")
    done = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, input=b"")
    assert done.returncode == 0


def test_latex(formulas):
    formula = Formula.parse(
        "sqrt(m_W**2 + 2e-7*theta*x1**2)/(a_b_c - 3 GeV)",
        {"m_W": "GeV", "x1": "GeV", "theta": "", "a_b_c": "GeV"},
    )
    assert formula.to_latex() == (
        r"\frac{\sqrt{m_{W}^{2} + 2\times 10^{-7}\,\theta\,x_{1}^{2}}}"
        r"{\mathrm{a\_b\_c} - 3\,\mathrm{GeV}}"
    )
    assert r"\bad" not in "".join(each.to_latex() for each in formulas)
    for each in formulas[:30]:
        assert MathTextParser("path").parse(f"${each.to_latex()}$").width > 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pt + dphi", "add needs one dimension, not GeV and dimensionless.*character 4"),
        ("sin(pt)", "sin needs pure numbers"),
        ("pt**dphi", "needs a fixed exponent"),
        ("pt + eta", "'eta' has no unit"),
        ("pt +", "found its end"),
        ("(pt", r"expected '\)'"),
        ("pt met", "expected an operator at character 4"),
        ("", "found its end"),
        ("cot(dphi)", "unknown function 'cot'"),
        ("max(pt)", "takes 2"),
        ("1e999*pt", "too large"),
        ("dphi**9**9**9", "beyond"),
        ("__import__('os').system('true')", "expected an operator"),
        ("__import__(pt)", "unknown function"),
        ("pt > met", "cannot use '>' at character 4"),
        ("not pt", "cannot use 'not'"),
        ("sum(pt)", "needs a for clause"),
        ("pt[-1]", r"cannot use '\['"),
        ("pt + 'a'", "as a number, since it is text"),
        ("2 GeV**2**2", "in brackets"),
        ("(" * 5000 + "pt" + ")" * 5000, "nested more than"),
        ("-" * 5000 + "pt", "nested more than"),
        ("+".join(["pt"] * 20_000), "more than 10000 nodes"),
        ("pt" * 100_000, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_text(text, message):
    with pytest.raises(ValueError, match=message):
        Formula.parse(text, MT_UNITS)


def test_a_long_flat_sum_is_no_nesting():
    assert Formula.parse(" + ".join(["x"] * 2000))({"x": [1.0]}) == [2000]


def test_definitions_cannot_loop_or_explode():
    with pytest.raises(ValueError, match="in terms of itself"):
        Formula.parse("a", definitions={"a": "b", "b": "a"})
    with pytest.raises(ValueError, match="when written out"):
        Formula.parse("a50", definitions={f"a{n + 1}": f"a{n} + a{n}" for n in range(50)})


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from([*"+-*/(),`[] 02.", "**", "pt", "dphi", "GeV", "max(", "sqrt(", "e"]),
        max_size=12,
    )
)
def test_any_text_parses_or_is_refused(pieces):
    try:
        formula = Formula.parse("".join(pieces), MT_UNITS)
    except ValueError:
        return
    assert Formula.parse(str(formula), MT_UNITS) == formula


JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "GeV", "pt", "Pow", "argument_0", "any"]),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["pt", "name"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_file_loads_or_is_refused(data):
    stored = Formula.parse("hypot(pt, met)", MT_UNITS, operators=CUSTOM).to_dict()
    part = data.draw(st.sampled_from([stored, stored["operators"][0]]))
    part[data.draw(st.sampled_from(sorted(part)))] = data.draw(JSON)
    try:
        formula = Formula.from_dict(stored)
    except ValueError:
        return
    assert Formula.from_dict(formula.to_dict()) == formula


def test_files(tmp_path):
    path = tmp_path / "mt.json"
    Formula.parse(MT, MT_UNITS).save(path)
    with pytest.raises(FileExistsError):
        Formula.parse("1").save(path)
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "resaved.json").write_text(path.read_text(), encoding=encoding)
        assert Formula.load(tmp_path / "resaved.json") == Formula.parse(MT, MT_UNITS)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        Formula.load(path)
    path.write_text("[" * 100_000)
    with pytest.raises(ValueError, match="damaged, or not a dcsr formula"):
        Formula.load(path)


def test_version_1_files_keep_opening():
    stored = """{"format": "dcsr-formula", "version": 1, "name": "m", "unit": "GeV",
    "text": "hypot(`p T`, k) + 2 GeV", "units": {"p T": "MeV"}, "definitions": {"k": "4 GeV"},
    "operators": [{"name": "hypot", "takes": "same", "powers": [1.0, 0.0], "definition":
    ["Pow", ["Add", ["Pow", "argument_0", 2.0], ["Pow", "argument_1", 2.0]], 0.5]}]}"""
    assert Formula.from_dict(json.loads(stored))({"p T": [3000]}) == pytest.approx([7])


def test_bad_tables():
    formula = Formula.parse("a + b")
    for table, message in (
        ({"a": [1]}, "no column 'b'"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": [1], "b": ["x"]}, "'b' does not hold"),
    ):
        with pytest.raises(ValueError, match=message):
            formula(table)


@pytest.mark.parametrize(
    ("name", "definition", "rule", "message"),
    [
        ("cube", lambda a: a**3, "u -> u**2", "does not scale"),
        ("shift", lambda a: a + 1, "u -> u", "does not scale"),
        ("cube", lambda a: a**3, "u => u", "cannot read the unit rule"),
        ("sqrt", lambda a: a, "u -> u", "cannot name"),
        ("arctan", np.arctan, "1 -> 1", "SymPy's functions"),
        ("gamma", sympy.gamma, "1 -> 1", "cannot use gamma"),
    ],
)
def test_bad_operators(name, definition, rule, message):
    with pytest.raises(ValueError, match=message):
        define_operator(name, definition, rule)


@pytest.mark.parametrize("units", [None, {"pt": "GeV"}])
def test_a_column_after_a_number_is_never_read_as_a_unit(units):
    with pytest.raises(ValueError, match=r"write 2\*pt for a product"):
        Formula.parse("2 pt", units)


def test_a_unit_with_the_name_of_a_column_survives_printing():
    formula = Formula.parse("m + 2 [m]", {"m": "m"})
    assert Formula.from_dict(formula.to_dict())({"m": [1.0]}) == 3


def test_an_energy_needs_no_space_before_its_unit():
    assert str(Formula.parse("a + 85GeV", {"a": "GeV"})) == "a + 85 GeV"
