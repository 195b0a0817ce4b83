import pickle
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import sympy
from matplotlib.mathtext import MathTextParser

from dcsr import Formula, SymbolicRegressor
from dcsr.formulas.symbolic import sympy_text

ODD = ["barrel", 'it\'s "odd"\\n', "µ??/ $x$", ""]
TEXT = "x*(2*(`a b` == 'it''s \"odd\"\\n') + ('µ??/ $x$' == `a b`)) - x*(`a b` != '')/4"
TABLE = {"x": [1.0, 2.0, 3.0, 4.0], "a b": ODD}
VALUES = [-0.25, 3.5, 2.25, 0.0]


@pytest.fixture
def formula():
    return Formula.parse(TEXT, {"x": "GeV"}, categories={"a b": ODD}, name="f")


def test_any_text_survives_saving_and_every_export(formula, tmp_path):
    formula.save(tmp_path / "f.json")
    copies = Formula.load(tmp_path / "f.json"), pickle.loads(pickle.dumps(formula))
    for each in (formula, formula.expand(), *copies):
        assert each == formula and each.categories == {"a b": tuple(ODD)}
        assert each(TABLE).tolist() == VALUES
    assert formula.inputs == ("x", "a b") and not formula.definitions
    exec(formula.to_python(), scope := {})
    assert scope["f"](*TABLE.values()).tolist() == VALUES
    with pytest.raises(ValueError, match="unknown category"):
        scope["f"]([1.0], ["Barrel"])
    expression = sympy.sympify(sympy_text(formula.to_sympy()))
    given = {it: 2 if it.name == "x" else int("odd" in it.name) for it in expression.free_symbols}
    assert float(expression.subs(given)) == 3.5
    MathTextParser("path").parse(f"${formula.to_latex()}$")


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_cpp_compares_the_same_texts(formula, tmp_path):
    main = 'int main(int, char** a) { for (int i = 1; a[i]; ++i) printf("%g ", f(i, a[i])); }'
    (tmp_path / "f.cpp").write_text(f"#include <cstdio>\n{formula.to_cpp()}{main}")
    subprocess.run(["g++", "-Wall", "-Werror", "f.cpp", "-o", "f"], cwd=tmp_path, check=True)
    assert [*map(float, subprocess.check_output([tmp_path / "f", *ODD]).split())] == VALUES
    assert subprocess.run([tmp_path / "f", "new"], capture_output=True, check=False).returncode


def test_an_unknown_category_is_refused_only_if_the_categories_are_stated(formula):
    table = {"x": [1.0, 1.0], "a b": ["Barrel", None]}
    with pytest.raises(ValueError, match="holds 'Barrel', which is none of the categories"):
        formula(table)
    np.testing.assert_array_equal(Formula.parse(TEXT)(table), [-0.25, np.nan])


@pytest.mark.parametrize(
    "text", ["x + 'a'", "'a' == 'a'", "2*x == 'a'", "c", "c == 'z'", "x*(x == 'a')", "c < 'a'"]
)
def test_text_is_no_number(text):
    with pytest.raises(ValueError, match=r"text|categories"):
        Formula.parse(text, categories={"c": ["a"]})


@pytest.mark.parametrize("dtype", [object, "category", "string[pyarrow]"])
def test_a_law_with_a_factor_for_each_category_is_found(dtype):
    rng = np.random.default_rng(0)
    regions = rng.choice(["barrel", "endcap", "gap"], 300)
    X = pd.DataFrame({"e": rng.uniform(1, 9, 300), "region": pd.Series(regions, dtype=dtype)})
    y = X["e"].to_numpy() * np.where(regions == "endcap", 1.5, 1)
    settings = {"generations": 3, "n_jobs": 1, "random_state": 0, "population_size": 32}
    model = SymbolicRegressor(units={"e": "GeV"}, target_unit="GeV", **settings)
    model.fit(X[:200], y[:200])
    np.testing.assert_allclose(model.predict(X), y)
    assert "(region == 'endcap')" in str(model.formula_)
    assert model.roles_.loc["region", "reason"] == "text, taken as categories"
    assert model.formula_.seen(X).tolist() == [True] * 200 + [False] * 100


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1.5", "2", "n/a"] * 9, "text such as 'n/a'"),
        (["1,5", "2,5", "3"] * 9, "look like numbers"),
        ([f"name {i}" for i in range(27)], "27 different texts"),
        (["a", "b", None] * 9, "NaN in row 2"),
    ],
)
def test_other_text_is_refused(texts, message):
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor().fit({"x": np.arange(27.0), "c": texts}, np.arange(27.0) ** 2)
