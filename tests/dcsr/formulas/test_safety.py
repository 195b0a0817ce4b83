"""The proof of infrared and collinear safety, against particles that are really split or added."""

from random import Random

import numpy as np
import pytest

from dcsr import Formula

from .list_samples import UNITS, jets, random_reduction

TABLE = jets([1, 1, 2, 3, 3, 5, 5, 8])
FIELDS = [name for name in UNITS if name != "met"]


def with_one_more(rng, soft):
    """The table with a soft particle added anywhere, or with one split at a tiny angle."""
    changed = {name: [] for name in FIELDS}
    for row in range(len(TABLE["met"])):
        pt, eta, phi, charge = (TABLE[name][row].copy() for name in FIELDS)
        parent = rng.integers(len(pt))
        share, angle = (1e-16, 1) if soft else (rng.uniform(0.1, 0.9), 1e-11)
        shift = angle * rng.normal(size=2)
        new = (share * pt[parent], eta[parent] + shift[0], phi[parent] + 57 * shift[1], 1)
        pt[parent] *= 1 - share
        place = rng.integers(len(pt) + 1)
        for name, values, value in zip(FIELDS, (pt, eta, phi, charge), new, strict=True):
            changed[name].append(np.insert(values, place, value))
    return TABLE | changed


CHANGED = [with_one_more(np.random.default_rng(seed), seed % 2) for seed in range(4)]


def is_unchanged(formula):
    """A root magnifies the tiny angle, which the tolerance allows for."""
    before = formula(TABLE)
    return np.isfinite(before).all() and all(
        np.allclose(formula(table), before, rtol=1e-4, atol=1e-4) for table in CHANGED
    )


@pytest.mark.parametrize(
    "text",
    [
        "sum(pt[i] for i in p)",
        "sum(z[i]*dr[i]**0.5 for i in p)",
        "sum(z[i]*cos(phi[i])*eta[i]/(dr[i] + 0.1) for i in p)",
        "sum(max(0, z[i]*deta[i]) + pt[i]/met for i in p)",
        "sum(sqrt(z[i]**2*dr[i]**2 + z[i]*pt[i]/met) for i in p)",
        "sum(z[i]*(1 + sign(0.2 - dr[i])) for i in p)",
        "sum(z[i]*z[j]*dr[i,j]**0.5 for i, j in p)",
        "sum(z[i]*z[j]*min(dr[i,j], 0.3)/(1 + dr[i]) for i, j in p)",
        "sum(z[i]*z[j]*(tanh(3*dr[i,j]) + 1 - exp(-2*dr[i,j])) for i, j in p)",
        "sum(z[i]*z[j]*(cosh(eta[i] - eta[j]) - cos(phi[i] - phi[j])) for i, j in p)",
        "sum(z[i]*z[j]*abs(dr[i]**2 - dr[j]**2) for i, j in p)",
        "sum(z[i]*sum(z[j]*dr[i,j]**1.2 for j in p)**0.7 for i in p)",
        "sum(sum(z[i]*z[j]*dr[i,j] for j in p) for i in p)",
        "sum(z[i]*exp(-sum(z[j]*dr[i,j] for j in p)) for i in p)",
        "log(1 + sum(pt[i]/ht*dr[i] for i in p))*met/ht",
    ],
)
def test_safe_formulas_are_recognised(text):
    formula = Formula.parse(text, UNITS, definitions={"ht": "sum(pt[i] for i in p)"})
    assert is_unchanged(formula) and formula.is_irc_safe


@pytest.mark.parametrize(
    "text",
    [
        "sum(1 for i in p)",
        "sum(z[i]**2 for i in p)",
        "sum(z[i]**1.0004 for i in p)",
        "sum(z[i]*charge[i] for i in p)",
        "sum(z[i] + dr[i] for i in p)",
        "sum(tanh(z[i]) for i in p)",
        "sum(min(z[i], 0.3) for i in p)",
        "mean(z[i]*dr[i] for i in p)",
        "max(dr[i] for i in p)",
        "max(z[i]*dr[i] for i in p)",
        "sum(z[i]*log(dr[i]) for i in p)",
        "sum(z[i]*dr[i]**-0.3 for i in p)",
        "sum(z[i]*sign(dr[i]) for i in p)",
        "sum(z[i]*z[j] for i, j in p)",
        "sum(z[i]*dr[i,j] for i, j in p)",
        "sum(z[i]*z[j]*dr[i]*dr[j] for i, j in p)",
        "sum(z[i]*z[j]*sign(dr[i,j]) for i, j in p)",
        "sum(z[i]*z[j]*(1.01 - exp(-dr[i,j])) for i, j in p)",
        "sum(z[i]*z[j]*dr[i,j]/abs(eta[i] + 1 - eta[j] - 1) for i, j in p)",
        "sum(z[i]*z[j]*dr[i,j]/(dr[i,j] + max(0, eta[i])) for i, j in p)",
        "sum(min(z[i], z[j])*dr[i,j] for i, j in p)",
        "sum(z[i]*sum(z[j] for j in p) for i in p)",
        "sum(z[i]*min(dr[i,j] for j in p) for i in p)",
        "sum(z[i]/sum(z[j]*dr[i,j] for j in p) for i in p)",
        "sum(z[i]*sum(z[i]*z[j]*dr[i,j] for j in p) for i in p)",
        "sum(z[i]*n for i in p)",
    ],
)
def test_unsafe_formulas_are_not(text):
    formula = Formula.parse(text, UNITS, definitions={"n": "sum(1 for i in p)"})
    assert not is_unchanged(formula) and not formula.is_irc_safe


def test_no_random_formula_that_is_called_safe_changes():
    rng, weights = Random(1), [*["z[#]", "pt[#]/met"] * 4, "z[#]**2", "1"]
    texts = [random_reduction(rng, [*["sum"] * 8, "mean", "max"], weights) for _ in range(500)]
    safe = [it for it in (Formula.parse(text, UNITS) for text in texts) if it.is_irc_safe]
    assert [str(it) for it in safe if not is_unchanged(it)] == []
    assert sum("[j]" in str(it) for it in safe) > 30
