"""Damaged text and files either load, and then work in every way, or give a ValueError."""

import ast
import json
import os
from random import Random

import numpy as np
import pytest
import sympy

from dcsr import Formula, define_operator

# Raise it for a longer hunt.
ROUNDS = int(os.environ.get("DCSR_FUZZ_ROUNDS", 600))
UNITS = {"pt": "GeV", "met": "MeV", "dphi": "deg", "p T": "GeV/c", "x": "", "L": "µm"}
HYPOT = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
TEXTS = (
    "sqrt(2*pt*met*(1 - cos(dphi)))",
    "max(0, pt - 85 GeV)/hypot(`p T`, m_W) + x^-2.5",
    "exp(-x**2/3e2)*log(abs(x) + 1)**x − atan(L/2 [m])",
    "(pt**(1/3)*2500 GeV**2 × tanh(pi*x))**-1",
)
PIECES = (
    *"+-*/^(),`[] 019.e\n\\'\"$%{}²µ٣\0",
    *("**", "1e308", "1e-320", "0.0", "pt", "x", "pi", "GeV", "m_W", " [dB]", "sqrt(", "exp("),
)
VALUES = (
    *(
        None,
        True,
        0,
        -1,
        1e308,
        float("nan"),
        float("inf"),
        10**400,
        [],
        {},
        [[]],
        "",
        " ",
        "\ud800",
    ),
    *("GeV", "pt", "any", "same", "Pow", "argument_1", ["Pow", 0, -1], {"pt": 3}, {"": "pt"}),
)


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(text) + 1)
        text = text[:start] + rng.choice(("", *PIECES)) + text[start + rng.choice((0, 0, 1, 3)) :]
    return text


def parsed(text):
    return Formula.parse(text, UNITS, constants={"m_W": "80.4 GeV"}, operators=[HYPOT])


def check(formula):
    assert Formula.from_dict(json.loads(json.dumps(formula.to_dict()))) == formula
    table = {name: np.array([0.5, 2.0, 0.0]) + index for index, name in enumerate(formula.inputs)}
    np.testing.assert_allclose(formula.expand()(table), formula(table), rtol=1e-9)
    ast.parse(formula.to_python())
    assert formula.to_latex() and formula.to_cpp()


def places(stored):
    for key in stored if isinstance(stored, dict) else range(len(stored)):
        yield stored, key
        if isinstance(stored[key], dict | list):
            yield from places(stored[key])


def test_damaged_text():
    rng, loaded = Random(0), 0
    for _ in range(4 * ROUNDS):
        try:
            formula = parsed(damaged(rng.choice(TEXTS), rng))
        except ValueError:
            continue
        check(formula)
        loaded += 1
    assert loaded > ROUNDS / 10


def test_damaged_files(tmp_path):
    rng, path, loaded = Random(0), tmp_path / "formula.json", 0
    whole = [json.dumps(parsed(text).to_dict()) for text in TEXTS]
    for _ in range(ROUNDS):
        stored = json.loads(rng.choice(whole))
        owner, key = rng.choice(list(places(stored)))
        is_retyped = isinstance(owner[key], str) and rng.random() < 0.5
        owner[key] = damaged(owner[key], rng) if is_retyped else rng.choice(VALUES)
        text = json.dumps(stored)
        path.write_bytes((damaged(text, rng) if rng.random() < 0.1 else text).encode())
        try:
            formula = Formula.load(path)
        except ValueError as error:
            assert str(path) in str(error)
            continue
        check(formula)
        loaded += 1
    assert loaded > ROUNDS / 50


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    formula, path = parsed(TEXTS[2]), tmp_path / "formula.json"
    text = json.dumps(formula.to_dict(), indent=1, ensure_ascii=False)
    path.write_text(text, encoding, newline="\r\n")
    assert Formula.load(path) == formula


def test_a_unit_with_a_long_exponent_loads_again():
    check(parsed("pt**(-133/3)"))
    with pytest.raises(ValueError, match="too far from the others"):
        Formula.parse("a + b", {"a": "GeV", "b": "TeV**999"})
