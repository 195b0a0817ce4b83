"""Formulas over lists: their meaning, text, files and exports."""

import pickle
import shutil
import subprocess
from itertools import permutations
from random import Random

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.mathtext import MathTextParser

import observables
from dcsr import Formula
from dcsr.formulas.algebra import simplified
from dcsr.formulas.parsing import Scope
from dcsr.formulas.printing import to_text
from dcsr.formulas.symbolic import SYMPY_NAMES, sympy_text

from .list_samples import UNITS, jets, random_reduction

TABLE = jets([3, 0, 1, 2, 6])
NAMED = {"definitions": {"ht": "sum(pt[i] for i in p)"}, "constants": {"m_W": "80.4 GeV"}}


class Jet:
    """One event of the table, with the derived fields worked out with complex numbers."""

    def __init__(self, row):
        self.pt, self.eta, degrees, self.charge, self.met = (TABLE[name][row] for name in UNITS)
        self.objects = range(len(self.pt))
        self.pairs = list(permutations(self.objects, 2))
        self.z, self.turn = self.pt / self.pt.sum(), np.exp(1j * np.radians(degrees))
        self.deta = self.eta - self.z @ self.eta
        self.dphi = np.angle(self.turn * np.conj(self.z @ self.turn))
        self.dr = np.hypot(self.deta, self.dphi)

    def between(self, i, j):
        return complex(self.eta[i] - self.eta[j], np.angle(self.turn[i] / self.turn[j]))

    def others(self, i):
        return [j for j in self.objects if j != i]


def mean(terms):
    return sum(terms) / max(len(terms), 1)


# Each text, with its value in GeV or as a pure number.
CASES = {
    "sum(1 for i in p)": lambda e: len(e.pt),
    "sum(z[i]*dr[i]**1.3 for i in p)": lambda e: e.z @ e.dr**1.3,
    "max(dphi[i] - 2*deta[i] - 9 for i in p)": lambda e: max(e.dphi - 2 * e.deta - 9, default=0),
    "mean(charge[i]*pt[i] + met for i in p)": lambda e: mean(e.charge * e.pt / 1e3 + e.met),
    "sum(cos(phi[i]) for i in p)": lambda e: e.turn.real.sum(),
    "min(pt[i]/ht*m_W for i in p) + ht": lambda e: min(e.z * 80.4, default=0) + e.pt.sum() / 1e3,
    "min(dr[i,j] for i, j in p)": lambda e: min((abs(e.between(*it)) for it in e.pairs), default=0),
    "mean(z[i]*dphi[i,j] + z[j]*deta[i,j] for i, j in p)": lambda e: mean(
        [e.z[i] * e.between(i, j).imag + e.z[j] * e.between(i, j).real for i, j in e.pairs]
    ),
    "sum(z[i]*sum(z[j]*dr[i,j]**2 for j in p)**2 for i in p)": lambda e: sum(
        e.z[i] * sum(e.z[j] * abs(e.between(i, j)) ** 2 for j in e.others(i)) ** 2
        for i in e.objects
    ),
    "max(mean(z[j] for j in p) + min(deta[j,i] for j in p) for i in p)": lambda e: max(
        (mean(e.z[e.others(i)]) + min(e.eta[e.others(i)] - e.eta[i], default=0) for i in e.objects),
        default=0,
    ),
}


def parsed(text, **options):
    unit = Formula.parse(text, UNITS, **NAMED).unit.replace("MeV", "GeV")
    return Formula.parse(text, UNITS, unit=unit, **NAMED, **options)


def close_to(values):
    return pytest.approx(values, rel=1e-9, abs=1e-12)


@pytest.fixture(scope="module")
def formulas():
    """The cases above, random formulas, and one whose names clash with those in the exports."""
    rng, kinds = Random(0), ["sum", "mean", "min", "max"]
    texts = [*CASES, *(random_reduction(rng, kinds, ["1", "z[#]"]) for _ in range(20))]
    found = [(parsed(text, name=f"f{number}"), TABLE) for number, text in enumerate(texts)]
    columns = {"a b_c d": TABLE["p_eta"], "a b_z": TABLE["p_pt"], "p_pt": TABLE["p_pt"][::-1]}
    columns |= {name: TABLE["met"] + len(name) for name in ("i", "n_p", "sum_1", "over", "t")}
    text = "max(`c d`[i]*i + z[i]/t for i in `a b`) + n_p*sum(pt[i]*sum_1/over for i in p)"
    return [*found, (Formula.parse(text, dict.fromkeys(columns), name="events"), columns)]


@pytest.mark.parametrize("text", CASES)
def test_values_are_those_of_plain_loops(text):
    assert parsed(text)(TABLE) == close_to([CASES[text](Jet(row)) for row in range(5)])


def test_the_order_of_the_objects_does_not_matter(formulas):
    turned = {name: [np.flip(it) for it in column] for name, column in TABLE.items()}
    for formula, _ in formulas[:-1]:
        assert formula(turned) == close_to(formula(TABLE)), str(formula)


def test_lists_in_other_units_are_converted():
    table = pd.DataFrame(
        TABLE
        | {"p_pt": [it / 1e6 for it in TABLE["p_pt"]], "p_phi": [*map(np.radians, TABLE["p_phi"])]}
    )
    table.attrs["units"] = UNITS | {"p_pt": "TeV", "p_phi": "rad"}
    formula = parsed("sum(pt[i]*dr[i] + met for i in p)")
    assert formula(table) == close_to(formula(TABLE))


def test_a_formula_describes_its_lists():
    formula = Formula.parse("sum(pt[a]*dphi[a,b]**2 for a, b in p)/met**2", UNITS)
    assert str(formula) == "sum(pt[i]*dphi[i,j]**2 for i, j in p)/met**2"
    assert (formula.size, formula.unit) == (8, "MeV**-1")
    assert formula.units == {"p_pt": "MeV", "p_phi": "deg", "met": "GeV"}
    assert formula.lists == {"p": ("p_pt", "p_phi")}


def test_text_files_and_pickles_give_the_formula_back(formulas, tmp_path):
    for formula, table in formulas:
        formula.save(tmp_path / "f.json", overwrite=True)
        for copy in (Formula.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(formula))):
            assert copy == formula and copy.inputs == formula.inputs
            assert np.array_equal(copy(table), formula(table))
    assert [str(parsed(text)) for text in CASES] == list(CASES)


def test_equal_sums_are_one_leaf():
    scope = Scope(UNITS)
    nodes = scope.parse("sum(2*z[a] for a in p) + sum(2*z[b] for b in p) - sum(3*z[i] for i in p)")
    assert nodes[2] is nodes[3] is pickle.loads(pickle.dumps(nodes[2])) is not nodes[4]
    assert to_text(simplified(nodes, ())) == "2*sum(2*z[i] for i in p) - sum(3*z[i] for i in p)"


def test_a_scale_stays_within_a_fitted_power():
    scope = Scope(UNITS)
    nodes = simplified(scope.parse("abs((met/(4 GeV))**0.3712)"), [scope.leaf("met")])
    assert to_text(nodes) == "(met/(4 GeV))**0.3712"


def test_expansion_keeps_the_name_of_a_total_within_a_sum():
    formula = parsed("min(pt[i]/ht*m_W for i in p) + ht")
    assert str(formula.expand()) == "min(pt[i]/ht*(80.4 GeV) for i in p) + sum(pt[i] for i in p)"
    assert formula.expand()(TABLE) == close_to(formula(TABLE))


def test_a_stored_field_comes_before_a_derived_one():
    formula = Formula.parse("sum(z[i] for i in track)", {"track_pt": "GeV", "track_z": "mm"})
    assert (formula.unit, formula({"track_z": [[2, 3]]})) == ("mm", [5])
    assert not formula.is_irc_safe


def test_a_term_that_is_not_a_number_is_not_hidden():
    for kind in ("sum", "mean", "min", "max"):
        formula = Formula.parse(f"{kind}(sqrt(x[i]) for i in p)")
        assert np.isnan(formula({"p_x": [[4, -1], [-1, 4], [4]]})).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(ptt[i] for i in p)", "no field 'ptt'; did you mean 'pt'"),
        ("sum(pt[i,j] for i, j in p)", "a pair .* has deta, dphi, dr"),
        ("sum(dr[i] for i in q)", r"dr\[i\] needs the column 'q_eta'"),
        ("sum(dphi[i] for i in q)", "'q_phi' as an angle"),
        ("sum(pt[i] for i in jet)", "no list 'jet'"),
        ("sum(pt[j] for i in p)", "gives the index 'j'"),
        ("sum(pt[i] for i in p)*pt[i]", "gives the index 'i'"),
        ("sum(term for i in p)", "gives the index 'i'"),
        ("sum(pt for i in p)", r"needs an index, as in pt\[i\]"),
        ("sum(i for i in p)", "is an object"),
        ("sum(p_pt*pt[i] for i in p)", "'p_pt' is a field of a list"),
        ("sum(dr[i,i] for i in p)", "same index twice"),
        ("sum(1 for i, i in p)", "in use already"),
        ("sum(sum(1 for i in p) for i in p)", "in use already"),
        ("sum(1 for i, j, k in p)", "one index or two"),
        ("sum(sum(1 for k in p) for i, j in p)", "nested too deep"),
        ("sum(sum(sum(1 for k in p) for j in p) for i in p)", "nested too deep"),
        ("sum(sum(1 for j in q) for i in p)", "must run over 'p' too"),
        ("sum(1 for i in p for j in p)", "for i, j in LIST"),
        ("sum(1 for i in p if z[i])", "cannot follow"),
        ("sum(1 for i p)", "expected 'in'"),
        ("cos(1 for i in p)", "choose from sum, mean, min, max"),
        ("sum(pt[i] + z[i] for i in p)", "needs one dimension"),
        ("sum(pt[i]**z[i] for i in p)", "needs a fixed exponent"),
        ("sum(" + "+".join(["many"] * 20) + " for i in p)", "more than 10000 nodes"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text(text, message):
    definitions = {"term": "pt[i]", "many": f"sum({'+'.join(['z[i]'] * 300)} for i in p)"}
    with pytest.raises(ValueError, match=message):
        Formula.parse(text, UNITS | {"q_pt": "GeV", "q_phi": "mm"}, definitions=definitions)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"p_eta": TABLE["p_eta"][::-1]}, "'p_eta' and 'p_pt' .* differ in length"),
        ({"p_eta": TABLE["p_eta"][1:]}, "columns differ in length"),
        ({"p_eta": TABLE["met"]}, "'p_eta' does not hold one list"),
        ({"met": TABLE["p_eta"]}, "'met' does not hold one number"),
    ],
)
def test_bad_tables(changed, message):
    with pytest.raises(ValueError, match=message):
        parsed("sum(pt[i]*eta[i] + met for i in p)")(TABLE | changed)


def test_a_cut_shows_how_to_use_a_sum_over_a_list(tmp_path):
    pd.DataFrame(TABLE).to_parquet(path := tmp_path / "jets.parquet")
    with pytest.raises(ValueError, match="only a formula can use 'for i in p'"):
        observables.read(path, definitions={"f": "sum(z[i] for i in p)"}).table(["f"])


def test_the_catalogue_computes_a_formula_over_lists():
    formula = parsed("sum(pt[i]*dr[i] + met for i in p)", name="spread")
    table = pd.DataFrame(TABLE)
    table.attrs["units"] = UNITS
    assert list(observables.compute(table, [formula])["spread"]) == close_to(formula(TABLE))


def test_numpy_agrees_on_lists_and_on_awkward_arrays(formulas):
    for formula, table in formulas:
        exec(source := formula.to_python(), names := {})
        assert "dcsr" not in source
        (function,) = (it for name, it in names.items() if name.rstrip("_") == formula.name)
        columns = [table[name] for name in formula.inputs]
        assert function(*columns) == close_to(formula(table)), source
        assert function(*map(ak.Array, columns)) == close_to(formula(table)), source
    with pytest.raises(ValueError, match="differ in length"):
        function(table["p_pt"], *columns[1:])


def in_one_event(formula, table, row):
    """The values of the symbols in a formula's SymPy form."""
    values = {}
    for name in formula.inputs:
        is_list = np.ndim(table[name][row])
        values[(sympy.IndexedBase if is_list else sympy.Symbol)(name)] = table[name][row].tolist()
    for over, columns in formula.lists.items():
        length = f"n_{over}" + "_" * (f"n_{over}" in formula.inputs)
        values[sympy.Symbol(length)] = len(table[columns[0]][row])
    return values


def test_sympy_agrees_when_it_is_compiled(formulas):
    for formula, table in formulas[:-1]:
        events = [in_one_event(formula, table, row) for row in range(5)]
        function = sympy.lambdify(list(events[0]), formula.to_sympy(), "math")
        assert [function(*it.values()) for it in events] == close_to(formula(table)), str(formula)


@pytest.mark.parametrize("case", [1, 2, 3, 5, 6, 8, 9, -1])
def test_sympys_text_agrees_when_it_is_evaluated(formulas, case):
    formula, table = formulas[case]
    expression = sympy.sympify(sympy_text(formula.to_sympy()), dict(SYMPY_NAMES))
    for row, expected in enumerate(formula(table)[:4]):
        values = in_one_event(formula, table, row)
        numbers = {key: it for key, it in values.items() if key.is_Symbol}
        fields = {
            base[place]: it
            for base in values.keys() - numbers.keys()
            for place, it in enumerate(values[base])
        }
        assert float(expression.subs(numbers).doit().subs(fields)) == close_to(expected)


def test_sympy_writes_a_sum_as_a_sum():
    (i, n), pt = sympy.symbols("i n_p"), sympy.IndexedBase("p_pt")
    expression = Formula.parse("sum(pt[i]**2 for i in p)").to_sympy()
    assert expression == sympy.Sum(pt[i] ** 2, (i, 0, n - 1))


def test_latex_shows_where_a_sum_ends(formulas):
    formula = Formula.parse("2*sum(z[i]*dr[i]**1.3 for i in p)*x - sum(1 + pt[j] for i, j in p)")
    assert formula.to_latex() == (
        r"\left(2\,\sum_{i \in \mathrm{p}} z_{i}\,\Delta R_{i}^{1.3}\right)\,x"
        r" - \sum_{i \neq j \in \mathrm{p}} \left(1 + p_{T,j}\right)"
    )
    for formula, _ in (*formulas[: len(CASES)], formulas[-1]):
        MathTextParser("path").parse(f"${formula.to_latex()}$")


# As much of ROOT's class as the exports use, for machines without ROOT.
RVEC = """
#include <vector>
namespace ROOT {
template <class T> struct RVec : std::vector<T> { using std::vector<T>::vector; };
inline RVec<double> operator*(RVec<double> v, double f) { for (auto& x : v) x *= f; return v; }
}
"""


def cpp_value(value):
    if np.ndim(value):
        return f"ROOT::RVec<double>{{{', '.join(map(cpp_value, value))}}}"
    return repr(float(value))


def cpp_name(formula):
    return formula.to_cpp().partition("inline double ")[2].partition("(")[0]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_cpp_agrees(formulas, tmp_path):
    (tmp_path / "ROOT").mkdir()
    (tmp_path / "ROOT" / "RVec.hxx").write_text("#pragma once" + RVEC)
    calls = [
        f"{cpp_name(formula)}({', '.join(cpp_value(table[it][row]) for it in formula.inputs)})"
        for formula, table in formulas
        for row in range(5)
    ]
    printed = "".join(f'std::printf("%.17g\\n", {call});\n' for call in calls)
    refused = "try { f1({1.0}, {1.0}, {}); } catch (std::invalid_argument&) { return 0; } return 1;"
    sources = "".join(formula.to_cpp() for formula, _ in formulas)
    (tmp_path / "f.cpp").write_text(
        f"{sources}#include <cstdio>\nint main() {{{printed}{refused}}}"
    )
    command = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Werror", "-I.", "f.cpp", "-o", "f"]
    subprocess.run(command, cwd=tmp_path, check=True)
    output = subprocess.run([tmp_path / "f"], capture_output=True, check=True).stdout
    expected = np.concatenate([formula(table) for formula, table in formulas])
    assert list(map(float, output.split())) == close_to(expected)


@pytest.mark.skipif(not shutil.which("root"), reason="needs ROOT")
def test_rdataframe_agrees_on_a_tree_of_floats_and_integers(formulas, tmp_path):
    import uproot

    types = {"p_charge": np.int32}
    table = {name: ak.values_astype(it, types.get(name, np.float32)) for name, it in TABLE.items()}
    with uproot.recreate(tmp_path / "jets.root") as file:
        file.mktree("Events", {name: it.type.content for name, it in table.items()}).extend(table)
    chosen = [formula for formula, _ in formulas[: len(CASES)]]
    (tmp_path / "f.h").write_text("".join(formula.to_cpp() for formula in chosen))
    lines = ['#include "f.h"', "void run() {", 'ROOT::RDataFrame frame("Events", "jets.root");']
    for formula in chosen:
        define = formula.to_cpp().partition("RDataFrame: ")[2].splitlines()[0]
        values = f'frame.{define}.Take<double>("{formula.name}")'
        lines.append(f'for (double x : {values}) printf("%.17g\\n", x);')
    (tmp_path / "run.C").write_text("\n".join([*lines, "}"]))
    command = ["root", "-l", "-b", "-q", "run.C"]
    output = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout
    expected = np.concatenate([formula(table) for formula in chosen])
    assert list(map(float, output.split()[-len(expected) :])) == close_to(expected)
