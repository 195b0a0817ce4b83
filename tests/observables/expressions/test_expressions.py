import contextlib
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcsr.tables.lists import Lists
from observables.expressions.columns import Column
from observables.expressions.evaluation import evaluate
from observables.expressions.operations import BINARY, FUNCTIONS, UNARY
from observables.expressions.parser import parse

NAN = np.nan
STORED = {
    Column("pt", "GeV"): np.array([10.0, 30.0, NAN]),
    Column("met", "MeV"): np.array([20e3, 20e3, 5e3]),
    Column("phi", "deg"): np.array([180.0, 60.0, -170.0]),
    Column("phi2"): np.array([170.0, 60.0, -100.0]),
    Column("p T"): np.array([1.0, 2.0, 3.0]),
    Column("n", "", "integer"): np.array([0, 1, 2], np.uint8),
    Column("tag", kind="text"): np.array(["s", "b", "s"], object),
    Column("Jet.PT", "GeV", jagged=True): Lists(np.array([2, 0, 1]), np.array([20.0, 50.0, 40.0])),
    Column("other", "GeV", jagged=True): Lists(np.array([1, 1, 1]), np.ones(3)),
}


def lookup(name):
    for column in STORED:
        if column.name == name:
            return column
    raise ValueError(f"no column {name}")


def run(text):
    column = parse(text, lookup)
    return evaluate([column], {it.name: values for it, values in STORED.items()}, 3)[0], column.unit


@pytest.mark.parametrize(
    ("text", "values", "unit"),
    [
        ("pt + met", [30, 50, NAN], "GeV"),
        ("pt / met", [0.5, 1.5, NAN], ""),
        ("sqrt(2*pt*met)", [20, 1200**0.5, NAN], "GeV"),
        ("-pt^2", [-100, -900, NAN], "GeV**2"),
        ("pt**2 > 400 GeV^2", [0, 1, NAN], ""),
        ("2**3**2 - 2**-1", [511.5] * 3, ""),
        ("met / (1 GeV) + 0", [20, 20, 5], ""),
        ("cos(phi2 * pi / 180)", np.cos(np.radians([170, 60, 100])), ""),
        ("met**0 * pt", [10, 30, NAN], "GeV"),
        ("n - 1", [-1, 0, 1], ""),
        ("cos(phi)", [-1, 0.5, np.cos(np.radians(170))], ""),
        ("deltaphi(phi, 170 deg)", np.radians([10, -110, 20]), "rad"),
        ("`p T` * pt", [10, 60, NAN], None),
        ("`sum(Jet.PT)` + `Jet.PT[-1]`", [120, NAN, 80], "GeV"),
        ("pt > 20000 [MeV] and 1 < 2 <= n < 3", [0, 0, NAN], ""),
        ("(3 < 2) < 1", [1, 1, 1], ""),
        ("phi**2 > 3 [1]", [1, 0, 1], ""),
        ("pt > 25", [0, 1, NAN], ""),
        ("met > 0.01 TeV", [1, 1, 0], ""),
        ("5 GeV < pt <= 10 GeV", [1, 0, NAN], ""),
        ("pt > 20 & n == 1 | n == 0", [1, 1, 0], ""),
        ("not pt > 20", [1, 0, NAN], ""),
        ("pt > 20 or n", [0, 1, 1], ""),
        ("tag == 's' && !missing(pt)", [1, 0, 0], ""),
        ("where(n > 0, pt, 0)", [0, 30, NAN], "GeV"),
        ("Jet.PT[1]", [50, NAN, NAN], "GeV"),
        ("Jet.PT[-1]", [50, NAN, 40], "GeV"),
        ("Jet.PT[Jet.PT > 30 GeV][0]", [50, NAN, 40], "GeV"),
        ("count(Jet.PT > met)", [1, 0, 1], ""),
        ("sum(Jet.PT)", [70, 0, 40], "GeV"),
        ("min(Jet.PT)", [20, NAN, 40], "GeV"),
        ("any(Jet.PT < 30)", [1, 0, 0], ""),
        ("all(Jet.PT > 30)", [0, 1, 1], ""),
    ],
)
def test_values_and_units(text, values, unit):
    result, result_unit = run(text)
    np.testing.assert_allclose(result, values)
    assert result_unit == unit


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("met > 25", "is in MeV, so say which unit"),
        ("`p T` > 25 GeV", "has no unit"),
        ("pt + phi", "cannot convert"),
        ("exp(pt)", "cannot convert"),
        ("pt > 3 GeVs2", "unknown unit"),
        ("2 pt", r"write 2\*pt"),
        ("met / 1000", "would still be in MeV"),
        ("cos(phi * pi / 180)", "would still be in deg"),
        ("cos(phi2 - 1)", "looks like degrees"),
        ("deltaphi(phi2, 0)", "looks like degrees"),
        ("(pt**99)**99", "power 100 at most"),
        ("`2`", "no column 2"),
        ("pt = 3", "compare with =="),
        ("pt and n", "no condition"),
        ("pt[0]", "takes no index"),
        ("tag + 1", "holds text"),
        ("Jet.PT + other", "different lengths"),
        ("(pt", "found its end"),
        ("__import__('os')", "unknown function"),
        ("(" * 200 + "1" + ")" * 200, "nested"),
        ("-" * 200 + "1", "nested"),
        ("1+" * 6000 + "1", "10000 nodes"),
        ("pt" * 60_000, "longer than"),
        ("phi**2 > 3", r"3 \[1\] or 3 \[deg\*\*2\]"),
    ],
)
def test_errors_name_the_cause(text, message):
    with pytest.raises(ValueError, match=message):
        run(text)


def test_a_long_sum_needs_no_recursion():
    assert run("+".join(["n"] * 3000))[0].tolist() == [0, 3000, 6000]


ARITHMETIC = st.recursive(
    st.integers(1, 9).map(lambda digit: (str(digit), float(digit), 9)),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner).map(lambda it: spelled(*it)),
)


def spelled(left, sign, right):
    """Text with only the brackets that precedence needs, its value, and how tightly it binds."""
    binding = 2 if sign == "*" else 1
    first = left[0] if left[2] >= binding else f"({left[0]})"
    second = right[0] if right[2] > binding else f"({right[0]})"
    value = {"+": left[1] + right[1], "-": left[1] - right[1], "*": left[1] * right[1]}[sign]
    return f"{first}{sign}{second}", value, binding


@given(ARITHMETIC)
def test_precedence(example):
    assert run(example[0])[0][0] == example[1]


LEAVES = [
    *("pt", "met", "phi", "phi2", "tag", "n", "Jet.PT", "other", "`p T`", "'s'", "pi", "0", "2"),
    *("0.5", "1e999", "1e300", "99", "3 GeV", "1 degC", "2 dB", "1 GeV^99", "1 eV^1e999", "1 nan"),
]
NOISE = [*"()[],+-*/%<&!`'\"=.\\ \0²", "**", "1", "e", "GeV"]


def random_expression(generator, depth):
    if depth == 0 or generator.random() < 0.2:
        return generator.choice(LEAVES)
    a, b, c = (random_expression(generator, depth - 1) for _ in range(3))
    name, count = generator.choice(list(FUNCTIONS))
    call = f"{name}({', '.join([a, b, c][:count])})"
    binary = f"({a} {generator.choice(list(BINARY))} {b})"
    unary = f"{generator.choice(list(UNARY))} {a}"
    return generator.choice([call, call, binary, binary, binary, unary, f"{a}[{b}]", f"{a}**{b}"])


def test_any_text_gives_a_value_an_event_or_a_value_error():
    generator = random.Random(0)
    accepted = 0
    for _ in range(3000):
        text = random_expression(generator, generator.randint(1, 3))
        if generator.random() < 0.3:
            at = generator.randrange(len(text))
            text = text[:at] + generator.choice(NOISE) + text[at + generator.randint(0, 2) :]
        with contextlib.suppress(ValueError):
            assert len(run(text)[0]) == 3
            accepted += 1
    assert accepted > 500
