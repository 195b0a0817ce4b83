import pickle
from html import escape

import pytest
from matplotlib.mathtext import MathTextParser

import dcsr
from dcsr import Formula, SymbolicFeatures, SymbolicRegressor
from dcsr.notebook import FormulaTable

QUICK = {"generations": 2, "population_size": 32, "n_jobs": 1, "random_state": 0}


@pytest.mark.parametrize(
    ("unit", "shown"),
    [
        ("GeV**2", r"\quad[\mathrm{GeV}^{2}]"),
        ("m^(1/2)*s**-1", r"\quad[\mathrm{m}^{1/2}\mathrm{\ s}^{-1}]"),
        ("", ""),
    ],
)
def test_a_formula_shows_with_its_name_and_unit(unit, shown):
    text = Formula.parse("2*x", {"x": unit}, name="m_1", unit=unit)._repr_latex_()
    assert text == rf"$\mathrm{{m\_1}} = 2\,x{shown}$"
    MathTextParser("path").parse(text)


def test_long_formulas_are_typeset_whole_and_names_stay_text():
    formula = Formula.parse(" + ".join(f"sqrt(`<b>{index}`)" for index in range(20)))
    html = FormulaTable({"size": [1, 2], "formula": [formula] * 2}).tail(1)._repr_html_()
    assert f"${escape(formula.to_latex())}$" in html
    assert "<b>" not in html


def test_fitted_estimators_and_runs_show_their_formulas(uniform):
    table = uniform(a="GeV", b="GeV")
    y = (table["a"] ** 2 / table["b"]).to_numpy()
    model = SymbolicRegressor(target_unit="GeV", **QUICK)
    assert r"\frac" not in model._repr_mimebundle_()["text/html"]
    runs = dcsr.repeat(model, table, y, runs=2)
    features = SymbolicFeatures(n_formulas=1, **QUICK).fit(table, y > 2)
    best = pickle.loads(pickle.dumps(runs.best))
    for fitted in (best, features):
        assert "<td>a, b</td>" in fitted._repr_mimebundle_()["text/html"]
    for html, formula in (
        (best._repr_mimebundle_()["text/html"], best.formula_),
        (best.front_._repr_html_(), best.formula_),
        (runs._repr_html_(), best.formula_),
        (runs.table._repr_html_(), best.formula_),
        (runs.front._repr_html_(), runs.front["formula"].iloc[0]),
        (features._repr_mimebundle_()["text/html"], features.formulas_[0]),
    ):
        assert f"${escape(formula.to_latex())}$" in html
