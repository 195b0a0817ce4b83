import re
from random import Random

import numpy as np
import pandas as pd
import pytest
import sympy

from dcsr import Formula, SymbolicRegressor
from dcsr.formulas.parsing import Scope
from dcsr.formulas.trees import Leaf, on_leaves
from dcsr.kernels.layout import SQUARED
from dcsr.objectives.scoring import LossData, Scorer
from dcsr.search.grammar import Grammar
from dcsr.search.sketching.batch import EXPONENT, Batch
from dcsr.search.sketching.edits import Editor
from dcsr.search.sketching.groups import Groups
from dcsr.search.sketching.sketch import BRACKET, Factor, Term
from dcsr.search.sketching.translation import TreeWriter, to_sketch
from dcsr.tables import operators as ops
from dcsr.tables.dimensions import DIMENSIONLESS

UNITS = {"m": "kg", "M": "kg", "v": "m/s", "r": "m", "t": "s", "angle": "", "x": "m"}
SCOPE = Scope(UNITS)
EVENTS = 200
VALUES = np.random.default_rng(0).uniform(1, 3, (len(UNITS), EVENTS))
COLUMNS = {SCOPE.leaf(n): row - 2 * (n == "x") for n, row in zip(UNITS, VALUES, strict=True)}
ENERGY = SCOPE.system.resolve("J")[0]
GROUPS = Groups(COLUMNS.items(), ENERGY)
GRAMMAR = Grammar(list(COLUMNS), ops.operator_set(None), ENERGY)
WRITER = TreeWriter(GROUPS, GRAMMAR)


def values(nodes):
    return on_leaves(nodes, COLUMNS, EVENTS)


def scorer_aiming_at(target):
    columns = GROUPS.columns(COLUMNS)
    leaves = [Leaf(str(index), DIMENSIONLESS) for index in range(len(columns))]
    data = LossData(SQUARED, target, np.full(EVENTS, 1 / (target @ target)))
    return Scorer(leaves, columns, data, precision=np.float64)


def test_the_groups_span_the_null_space_of_the_units():
    bases = sorted({base for leaf in GROUPS.positive for base, _ in leaf.ret.powers})
    matrix = sympy.Matrix([[dict(x.ret.powers).get(b, 0) for x in GROUPS.positive] for b in bases])
    assert np.linalg.matrix_rank(GROUPS.powers) == len(GROUPS.powers) == len(matrix.nullspace())
    assert not (np.array(matrix, float) @ GROUPS.powers.T).any()
    assert np.array(matrix, float) @ GROUPS.scale == pytest.approx(
        [dict(ENERGY.powers).get(base, 0) for base in bases]
    )
    assert [leaf.name for leaf, _ in GROUPS.signed] == ["x"]


@pytest.mark.parametrize(
    "text",
    [
        "m*M*v**2/(m + M)",
        "m*(r - t*v)**2/t**2",
        "M*v*sqrt(r**2 + x**2)/t",
        "m*v**2*cos(angle)/(exp(r/(t*v)) - 1)",
        "M*v*x/t - 3*m*v**2*sin((r - t*v)/r)",
    ],
)
def test_a_tree_keeps_its_values_and_its_size_through_a_sketch(text):
    tree = SCOPE.parse(text)
    sketch = to_sketch(tree, GROUPS)
    assert Batch.of([sketch], GROUPS).fit(scorer_aiming_at(values(tree)), EXPONENT, 0)[0] < 1e-24
    written = WRITER.tree(sketch, 1e-6)
    assert values(written) == pytest.approx(values(tree), rel=1e-9)
    leaves = [sum(isinstance(node, Leaf) for node in each) for each in (written, tree)]
    assert leaves[0] <= leaves[1]


def test_random_sketches_are_written_with_the_right_unit_and_score_as_written():
    editor, losses = Editor(GROUPS, GRAMMAR, Random(0)), []
    for _ in range(200):
        sketch = (first := editor.edited((editor.one,))) and editor.edited(first)
        if sketch and (tree := WRITER.tree(sketch, 0)) and (abs(values(tree)) < 1e6).all():
            assert tree[0].ret is ENERGY
            scorer = scorer_aiming_at(values(tree))
            losses.append(Batch.of([sketch], GROUPS).fit(scorer, EXPONENT, 0)[0])
    # A few magnify round-off, as sin(1/sin(x)**4) does.
    assert len(losses) > 80
    assert np.quantile(losses, 0.95) < 1e-18
    assert max(losses) < 1e-4


def test_exponents_are_fitted_and_rounded():
    truth = SCOPE.parse("m*v**2/sqrt(1 + 3*M*t*v/(m*r))")
    one, scorer = Term(1.0, GROUPS.zero), scorer_aiming_at(values(truth))
    guess = (one._replace(factors=(Factor(BRACKET, -0.5, (one, Term(1.0, (0.1, 0.1, 0.1)))),)),)
    batch = Batch.of([guess], GROUPS)
    batch.fit(scorer, EXPONENT, 100)
    batch.round(scorer, np.array([False]))
    assert values(WRITER.tree(batch.fitted(0), 1e-3)) == pytest.approx(values(truth), rel=1e-8)


def fitted(text, inputs, unit, noise=0.0, constants=None, **options):
    rng = np.random.default_rng(1)
    units = {name: own_unit for name, (own_unit, *_) in inputs.items()}
    table = pd.DataFrame({name: rng.uniform(*ends, 3000) for name, (_, *ends) in inputs.items()})
    target = Formula.parse(text, units, constants=constants)(table)
    target += noise * np.sqrt(np.mean(target**2)) * rng.standard_normal(len(table))
    settings = {"generations": 40, "n_jobs": 1, "random_state": 0} | options
    model = SymbolicRegressor(units=units, target_unit=unit, constants=constants, **settings)
    return model.fit(table, target)


def test_recovers_a_law_in_si_magnitudes_with_its_pi_and_stops():
    model = fitted(
        "hbar*c**3/(8*pi*G*k*(a + b))",
        {"a": ("kg", 1e30, 9e30), "b": ("kg", 1e30, 9e30)},
        "K",
        constants={
            "hbar": "1.054571817e-34 J*s",
            "c": "299792458 m/s",
            "G": "6.6743e-11 m**3/kg/s**2",
            "k": "1.380649e-23 J/K",
        },
    )
    assert str(model.formula_) == "c**3*hbar/(8*pi*G*k*(a + b))"
    assert model.generations_ < 15


def test_recovers_a_cube_root():
    model = fitted("(3*v/(4*pi))**(1/3)", {"v": ("m**3", 1, 9)}, "m")
    volume = sympy.Symbol("v")
    radius = float(model.formula_.to_sympy().subs(volume, 4 * sympy.pi / 3))
    assert radius == pytest.approx(1, rel=1e-7)


def test_chooses_the_true_formula_under_noise():
    inputs = {"a": ("GeV", 1, 5), "b": ("GeV", 1, 5), "g": ("", 1, 3)}
    model = fitted("g*a**2/(a + 2*b)", inputs, "GeV", noise=0.1, generations=12)
    # These events put the coefficient at 2.014 ± 0.007, so it may or may not be rounded to 2.
    assert re.fullmatch(r"a\*\*2\*g/\(a \+ 2(\.0[12]\d?)?\*b\)", str(model.formula_))
