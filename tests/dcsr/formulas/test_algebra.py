from random import Random

import numpy as np
import pytest

from dcsr.formulas.algebra import simplified
from dcsr.formulas.parsing import Scope
from dcsr.formulas.printing import to_text
from dcsr.formulas.trees import evaluate
from dcsr.search.grammar import Grammar
from dcsr.tables.operators import operator_set

SCOPE = Scope({"x": "GeV", "y": "GeV", "p": "GeV", "t": ""})
POSITIVE = {SCOPE.leaf("p")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x + y + 2*x - y", "3*x"),
        ("x*y/x", "y"),
        ("-(x - y)*t", "t*(y - x)"),
        ("x*x*x/p", "x**3/p"),
        ("2*x*y - 2*p*p", "2*(x*y - p**2)"),
        ("3*(2*x + 4*y)/12", "y + 0.5*x"),
        ("sqrt(p*p)", "p"),
        ("sqrt(x*x)", "abs(x)"),
        ("sqrt(p*x)", "sqrt(p*abs(x))"),
        ("2*sqrt(x**2 + y**2)", "sqrt(4*(x**2 + y**2))"),
        ("abs(x)**2 + abs(p**2 + y**2)", "p**2 + x**2 + y**2"),
        ("log(t)*x", "x*log(abs(t))"),
        ("max(2*x, 2*y) + min(p, p)", "p + 2*max(x, y)"),
        ("x*cos(0) + 0*y", "x"),
        ("abs(0.5*x - 40 GeV)", "0.5*abs(x - 80 GeV)"),
        ("tanh(x*(0.02 GeV^-1))", "tanh(x/(50 GeV))"),
    ],
)
def test_examples(text, expected):
    assert to_text(simplified(SCOPE.parse(text), POSITIVE)) == expected


def test_a_discriminant_loses_its_scale_and_offset():
    nodes = SCOPE.parse("3 + abs(x - 85 GeV)/(10 GeV)")
    assert to_text(simplified(nodes, POSITIVE, "free")) == "abs(x - 85 GeV)"


def test_division_by_zero_gives_nothing():
    assert simplified(SCOPE.parse("x/(y - y)"), POSITIVE) is None


def test_random_trees_keep_their_dimension_and_values():
    leaves = [SCOPE.leaf(name) for name in "xypt"]
    values = np.random.default_rng(0).uniform(-2, 2, (4, 50))
    columns = dict(zip("xypt", values, strict=True)) | {"p": abs(values[2])}
    nudged = {
        name: column * (1 + 1e-13 * (1 + i)) for i, (name, column) in enumerate(columns.items())
    }
    rng, compared = Random(0), 0
    for scales in (False, True):
        grammar = Grammar(leaves, operator_set(None), leaves[0].ret, scales)
        for _ in range(600):
            tree = grammar.random_tree(rng.randint(3, 30), rng)
            if tidy := simplified(tree, POSITIVE):
                before = evaluate(tree, columns, 50)
                with np.errstate(invalid="ignore"):
                    is_stable = abs(evaluate(tree, nudged, 50) - before) < 1e-9 * abs(before)
                assert tidy[0].ret is tree[0].ret
                assert evaluate(tidy, columns, 50)[is_stable] == pytest.approx(
                    before[is_stable], rel=1e-7
                )
                compared += is_stable.sum()
    assert compared > 30_000
