"""Formulas and cuts have one grammar, and give the same values for the same text."""

from random import Random

import numpy as np
import pandas as pd
import pytest

import observables
from dcsr import Formula
from dcsr.formulas.algebra import simplified
from dcsr.formulas.parsing import Scope
from dcsr.search.grammar import Grammar
from dcsr.tables import operators as ops
from dcsr.tables import syntax
from dcsr.tables.units import factor
from observables.expressions.operations import FUNCTIONS

UNITS = {
    **{"a": "GeV", "Jet.A": "MeV", "lambda": "GeV**2", "p T": "TeV", "b[0]": "GeV", "L": "m"},
    **{"t": "s", "m": "mm", "pi": "rad", "turn": "deg", "not": "", "and": "", "η": "", "q`*": ""},
}
TYPICAL = {"MeV": 1e3, "TeV": 1e-3, "mm": 1e3, "deg": 50}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {name: rng.uniform(0.5, 2, 12) * TYPICAL.get(unit, 1) for name, unit in UNITS.items()}
    )


@pytest.fixture(scope="module")
def defined(table, tmp_path_factory):
    """The values that a text has as a definition, in the unit given."""
    path = tmp_path_factory.mktemp("syntax") / "events.parquet"
    table.attrs["units"] = UNITS
    table.to_parquet(path)

    def values(text, unit):
        found = observables.read(path, definitions={"f": text}).table(["f"])
        return found["f"].to_numpy() * factor(found.attrs["units"].get("f", ""), unit)

    return values


def random_formulas(names, count):
    scope, rng = Scope(UNITS), Random(0)
    operators = [each for each in ops.BUILT_IN.values() if each is not ops.NEG]
    grammar = Grammar([scope.leaf(name) for name in names], operators, None, scales=True)
    for index in range(count):
        tree = grammar.random_tree(rng.randint(2, 25), rng)
        yield Formula.from_tree((index % 2 and simplified(tree, ())) or tree)


def assert_same_values(found, formula, table):
    """The two convert units at different steps, which moves the inputs by a few roundings."""
    expected, rng = formula(table), np.random.default_rng(1)
    nudged = [formula(table * (1 + rng.normal(0, 1e-13, table.shape))) for _ in range(6)]
    with np.errstate(invalid="ignore"):
        bound = np.max(abs(nudged - expected), axis=0) + 1e-12 * (1 + abs(expected))
        assert np.all((abs(found - expected) <= bound) | ~np.isfinite(bound)), str(formula)
    return np.isfinite(bound).any()


def test_every_printed_formula_is_a_definition_with_the_same_values(table, defined):
    names = [name for name, unit in UNITS.items() if unit not in TYPICAL]
    formulas = random_formulas(names, 200)
    compared = [assert_same_values(defined(str(it), it.unit), it, table) for it in formulas]
    assert sum(compared) > 150


@pytest.mark.parametrize("name", ops.FUNCTIONS)
def test_every_function_is_known_both_ways(name, table, defined):
    operator = ops.FUNCTIONS[name]
    arguments = ("`η`/3", "turn") if operator.rule.takes == "dimensionless" else ("a", "Jet.A")
    text = f"{name}({', '.join(arguments[: operator.arity])})"
    formula = Formula.parse(text, UNITS)
    assert defined(text, formula.unit) == pytest.approx(formula(table), rel=1e-12)


def test_in_mixed_units_a_definition_agrees_or_asks_for_the_unit_of_a_number(table, defined):
    compared = 0
    for formula in random_formulas(UNITS, 200):
        try:
            found = defined(str(formula), formula.unit)
        except ValueError as error:
            assert "so say which unit" in str(error)
        else:
            compared += assert_same_values(found, formula, table)
    assert compared > 130


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2 + 2**3**2 − 2**-1", 507.5),
        ("-7 % 3 × 2 ÷ 4", 1),
        ("2·Square(3)", 18),
        ("4 GeV^2/(2000MeV)**2", 1),
        ("3 [m/s]*(2 s)/(1 km)", 0.006),
        ("sin(30deg) + log10(100) + sign(-3 GeV)", 1.5),
        ("hypot(3 GeV, 4000 MeV)/(1 GeV)", 5),
        ("atan2(1 GeV, -1000 MeV) + deltaphi(170 deg, -170 deg)", np.radians(135 - 20)),
    ],
)
def test_typed_text_means_the_same_both_ways(text, value, table, defined):
    assert Formula.parse(text, UNITS)(table) == pytest.approx(value)
    assert defined(text, "") == pytest.approx(value)


@pytest.mark.parametrize("power", [" ** 2", "** 2", " ^2", "**+2", "**(2.0)"])
def test_a_formula_refuses_a_power_that_might_be_of_the_quantity(power, table, defined):
    """Release 0.3.0 raised the quantity to such a power in a formula, and the unit in a cut."""
    with pytest.raises(ValueError, match=r"write \(3 GeV\)\*\*.* or 3 \[GeV\*\*"):
        Formula.parse(f"3 GeV{power}", UNITS)
    assert Formula.parse(f"(3 GeV)**2/1 GeV{power}", UNITS)(table) == pytest.approx(9)
    assert defined(f"3 GeV{power}/(1 GeV)**2", "") == pytest.approx(3)


def test_only_conditions_and_lists_are_kept_from_formulas():
    known = {syntax.BEST_PAIR, *(name for name, _ in FUNCTIONS)}
    assert known - set(ops.FUNCTIONS) == set(syntax.CUT_FUNCTIONS)


def test_a_stored_formula_may_name_columns_after_keywords():
    formula = Formula.parse("not - and*or", dict.fromkeys(("not", "and", "or")))
    assert formula({"not": [7], "and": [2], "or": [3]}) == [1]
    assert str(formula) == "`not` - `and`*`or`"


def test_numbers_are_enclosed_unless_they_have_a_unit():
    assert (
        syntax.with_numbers_enclosed("l1[0]/1e3 > 2 GeV^2 or 3") == "l1[0]/(1e3) > 2 GeV^2 or (3)"
    )
