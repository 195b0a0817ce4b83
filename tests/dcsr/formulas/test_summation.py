"""The compiled reductions, against plain loops over each event's objects."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from random import Random

import numpy as np
import pytest
import sympy

from dcsr import Formula, define_operator
from dcsr.formulas.parsing import Scope
from dcsr.formulas.reductions import Field, Reduction
from dcsr.formulas.summation import Summation, parameters_of
from dcsr.formulas.trees import Leaf, fold
from dcsr.tables.lists import Lists
from dcsr.tables.operators import BUILT_IN

UNITS = dict.fromkeys(("p_pt", "p_eta", "p_phi", "p_q", "x"))
TEXTS = [
    "sum(z[i]*dr[i]**1.3 for i in p)",
    "mean(pt[i]*x + deta[i] for i in p)",
    "min(dphi[i]*q[i] for i in p)",
    "max(sqrt(pt[i])/(1.5 + dr[i]**3) for i in p)",
    "sum(2.5 for i in p)",
    "sum(z[i]*z[j]*dr[i,j]**0.5 for i, j in p)",
    "sum(z[i]**0.7*dr[i,j]**1.1*z[j]**2/(1.5 + dr[j]) for i, j in p)",
    "sum(x*z[i]*dphi[i,j]*pt[j]**2 + deta[j,i]*q[j] for i, j in p)",
    "mean(exp(-0.7*abs(deta[i,j]))*cos(dphi[i,j]) for i, j in p)",
    "mean(x for i, j in p)",
    "sum((z[i]*pt[j]/x**2)**0.6*(dr[i,j]/0.3)*2.5*(1.1 - min(0.4, dr[i,j])) for i, j in p)",
    "sum(sqrt(z[i]*z[j])*(0.7/(dr[i,j] + 0.2) - 3.1)*max(dr[i,j], 0.5) for i, j in p)",
    "min(dr[i,j]**0.8*min(pt[i], 1.2*pt[j]) for i, j in p)",
    "max(z[i]**1.5*dphi[i,j] - 0.3*q[j] for i, j in p)",
    "sum(z[i]*sum(z[j]*dr[i,j]**1.4 for j in p)**2 for i in p)",
    "mean(tanh(0.4*mean(deta[i,j]*z[j]*pt[i] for j in p)) for i in p)",
    "max(z[i]*min(dr[i,j]**1.2*z[j]**0.3 for j in p) for i in p)",
    "min(max(1.7*pt[j] for j in p) - sum(pt[i] for j in p) for i in p)",
    "sum(log(1.5 + z[i]*x**2) for i in p)",
]


def reductions(texts, operators=()):
    scope = Scope(UNITS, {}, operators)
    return [scope.parse(text)[0] for text in texts]


def table_of(counts, seed=0):
    """Lists that lie across φ = ±π, so that every difference in φ may need wrapping."""
    rng, counts = np.random.default_rng(seed), np.asarray(counts, np.intp)
    size = counts.sum()
    fields = {
        "p_pt": rng.exponential(3, size) + 0.5,
        "p_eta": rng.normal(1, 0.4, size),
        "p_phi": (rng.normal(0, 0.5, size) % (2 * np.pi)) - np.pi,
        "p_q": rng.integers(-1, 2, size).astype(float),
    }
    return {name: Lists(counts, it) for name, it in fields.items()} | {
        "x": rng.normal(size=len(counts))
    }


def field_of(event, quantity, indices):
    pt, eta, phi = event["p_pt"], event["p_eta"], event["p_phi"]
    i = indices[0]
    if f"p_{quantity}" in event:
        return event[f"p_{quantity}"][i]
    if quantity == "z":
        return pt[i] / pt.sum()
    if len(indices) == 2:
        origin = eta[indices[1]], phi[indices[1]]
    elif len({*zip(eta, phi, strict=True)}) == 1:
        origin = eta[0], phi[0]
    else:
        origin = pt @ eta / pt.sum(), math.atan2(pt @ np.sin(phi), pt @ np.cos(phi))
    deta, dphi = eta[i] - origin[0], math.remainder(phi[i] - origin[1], math.tau)
    return {"deta": deta, "dphi": dphi, "dr": math.hypot(deta, dphi)}[quantity]


def looped(reduction, event, bound):
    def terminal(node, at):
        if isinstance(node, Reduction):
            return looped(node, event, at)
        if isinstance(node, Field):
            return np.float64(field_of(event, node.quantity, [at[it] for it in node.indices]))
        return event[node.name] if isinstance(node, Leaf) else np.float64(node.value)

    free = [index for index in range(len(event["p_pt"])) if index not in bound.values()]
    terms = []
    for chosen in permutations(free, len(reduction.indices)):
        at = bound | dict(zip(reduction.indices, chosen, strict=True))
        terms.append(fold(reduction.body, partial(terminal, at=at), lambda f, *a: f.function(*a)))
    return getattr(np, reduction.kind)(terms) if terms else np.float64(0)


def brute_force(sums, table):
    def event(row):
        return {
            name: it.values[it.offsets[row] : it.offsets[row + 1]] if name != "x" else it[row]
            for name, it in table.items()
        }

    with np.errstate(all="ignore"):
        rows = range(len(table["x"]))
        return np.array([[looped(each, event(row), {}) for row in rows] for each in sums])


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-11), (False, 1e-4)])
def test_values_are_those_of_plain_loops(exact, tolerance):
    table, sums = table_of([0, 1, 2, 3, 4, 5, 2, 0, 1, 3, 4, 4, 7, 18, 35, 0]), reductions(TEXTS)
    found = Summation(table, exact).values(sums)
    assert found.dtype == (np.float64 if exact else np.float32)
    for text, values, expected in zip(TEXTS, found, brute_force(sums, table), strict=True):
        np.testing.assert_allclose(values, expected, tolerance, tolerance, err_msg=text)


def random_body(rng, leaves, depth):
    """Every value is finite, and none is so steep that rounding would show."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*leaves, "x", "0.7", "2"])
    shapes = [
        "{} + {}",
        "{} - {}",
        "{}*{}",
        "{}*{}",
        "{}/(1 + {}**2)",
        "min({}, {})",
        "max({}, {})",
    ]
    shapes += ["-{}", "abs({})**1.3", "{}**3", "cos({})", "tanh({})", "deltaphi({}, {}/9)**2"]
    parts = (f"({random_body(rng, leaves, depth - 1)})" for _ in range(2))
    return rng.choice(shapes).format(*parts)


def test_random_bodies_are_those_of_plain_loops():
    rng, kinds = Random(0), ("sum", "mean", "min", "max")
    own = ["z[i]", "dr[i]", "q[i]"]
    pair = [*own, "z[j]", "dr[j]", "q[j]", "dr[i,j]", "deta[i,j]", "deta[j,i]", "dphi[j,i]"]
    texts = []
    for _ in range(60):
        inner = [f"{rng.choice(kinds)}({random_body(rng, pair, 2)} for j in p)" for _ in range(2)]
        texts.append(f"{rng.choice(kinds)}({random_body(rng, own + 2 * inner, 2)} for i in p)")
        texts.append(f"{rng.choice(kinds)}({random_body(rng, pair, 3)} for i, j in p)")
    table, sums = table_of([0, 1, 2, 3, 4, 4, 5]), reductions(texts)
    expected = brute_force(sums, table)
    for exact, tolerance in ((True, 1e-10), (False, 2e-4)):
        summation = Summation(table, exact)
        found = summation.values(sums)
        np.testing.assert_allclose(found, expected, tolerance, tolerance)
        np.testing.assert_array_equal(found, [summation.values([each])[0] for each in sums])


def test_every_operator_is_exactly_its_function():
    special = [0, 1, -1, 0.5, -2.5, 3, 40, -800, 800, 1e-310, 1e9, 3e300, np.inf, -np.inf, np.nan]
    values = np.concatenate([special, np.random.default_rng(0).normal(0, 3, 40)])
    a, b = (it.ravel() for it in np.meshgrid(values, values))
    counts = np.ones(len(a), np.intp)
    table = {"p_pt": Lists(counts, a), "p_q": Lists(counts, b)}
    own = [
        define_operator("own", lambda a, b: sympy.Max(a, b) * sympy.erf(b), "1, 1 -> 1"),
        define_operator("rough", lambda a: sympy.Abs(sympy.asin(a)), "1 -> 1"),
    ]
    cases = {}
    with np.errstate(all="ignore"):
        for exponent in (0.3, -1.7, 3, -2, 5, 17, -18, 0.5):
            cases[f"pt[i]**({exponent})"] = np.power(a, exponent)
        cases["pt[i]**q[i]"] = np.exp(b * np.log(a))
        for each in (*(it for it in BUILT_IN.values() if it.name != "**"), *own):
            names = ["pt[i]", "q[i]"][: each.arity]
            text = each.sign.join(["", *names][each.arity - 1 :])
            cases[text if each.sign else f"{each.name}({', '.join(names)})"] = each.function(
                *(a, b)[: each.arity]
            )
    sums = reductions([f"max({text} for i in p)" for text in cases], own)
    for text, found in zip(cases, Summation(table, exact=True).values(sums), strict=True):
        # No digit is left of the difference between angles that large.
        kept = (np.abs(a) < 1e3) & (np.abs(b) < 1e3) if "deltaphi" in text else slice(None)
        np.testing.assert_allclose(found[kept], cases[text][kept], 1e-12, 1e-300, err_msg=text)


def test_the_axis_is_the_direction_of_the_summed_momentum_at_any_azimuth():
    table = table_of([2, 3, 5] * 100)
    table["p_phi"].values[:] = np.random.default_rng(0).uniform(-7, 7, 1000)
    sums = reductions(["max(dphi[i] for i in p)", "min(dphi[i] for i in p)"])
    found = Summation(table, exact=True).values(sums)
    np.testing.assert_allclose(found, brute_force(sums, table), 0, 1e-13)


def test_the_search_takes_the_size_under_roots_and_logarithms():
    table = table_of([3, 6])
    bodies = ["sqrt({})", "log({})", "({})**1.3"]
    plain, guarded = (
        reductions([f"sum({it.format(base)} for i, j in p)" for it in bodies])
        for base in ("deta[i,j]", "abs(deta[i,j])")
    )
    assert np.isnan(Summation(table, exact=True).values(plain)).all()
    np.testing.assert_allclose(Summation(table).values(plain), brute_force(guarded, table), 1e-5)


@pytest.mark.parametrize("exact", [True, False])
def test_a_value_depends_on_no_other_event_or_reduction(exact):
    rng = np.random.default_rng(1)
    table = table_of([*rng.integers(0, 7, 5000), *rng.integers(30, 60, 200), 600, 700, 600])
    sums, summation = reductions(TEXTS), Summation(table, exact)
    whole = summation.values(sums)

    def agrees(size):
        rng = np.random.default_rng(size)
        events = np.append(rng.integers(0, 5000, size), rng.integers(5000, 5203, size))
        chosen = rng.permutation(len(sums))[: 1 + size % len(sums)]
        part = summation.values([sums[index] for index in chosen], events)
        return np.array_equal(part, whole[chosen][:, events])

    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(agrees, range(1, 60)))
    np.testing.assert_array_equal(summation.slopes(sums)[0], whole)
    np.testing.assert_array_equal(
        summation.values(sums * 20, [5100]), np.tile(whole[:, [5100]], (20, 1))
    )


def test_the_order_of_the_objects_does_not_matter():
    table, sums = table_of([2, 3, 8, 41]), reductions(TEXTS)
    owners = table["p_pt"].owners
    order = np.lexsort((np.random.default_rng(0).random(len(owners)), owners))
    shuffled = table | {
        name: Lists(it.counts, it.values[order]) for name, it in table.items() if name != "x"
    }
    first, second = (Summation(it, exact=True).values(sums) for it in (table, shuffled))
    np.testing.assert_allclose(first, second, 1e-11, 1e-11)


@pytest.mark.parametrize("exact", [True, False])
def test_coincident_objects_lie_exactly_on_each_other_and_on_the_axis(exact):
    table = table_of([1, 2, 5])
    for name in ("p_eta", "p_phi"):
        table[name].values[:] = np.repeat([0.1, 0.7, -2.3], [1, 2, 5])
    sums = reductions(["sum(dr[i]**0.01 for i in p)", "sum(z[i]*dr[i,j]**0.01 for i, j in p)"])
    values, slopes = Summation(table, exact).slopes(sums)
    assert not values.any()
    assert not np.concatenate(slopes).any()


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("place", range(5))
def test_a_nan_spoils_its_own_event_and_no_other(exact, place):
    table = table_of([5, 5, 5, 1])
    table["p_q"].values[[5 + place, 15]] = np.nan
    texts = ["{}(q[i] for i in p)", "{}(q[j] for i, j in p)", "sum({}(q[j] for j in p) for i in p)"]
    sums = reductions([it.format(kind) for it in texts for kind in ("sum", "mean", "min", "max")])
    expected = [[False, True, False, True]] * 4 + [[False, True, False, False]] * 8
    assert np.isnan(Summation(table, exact).values(sums)).tolist() == expected


@pytest.mark.parametrize(("exact", "tolerance"), [(True, 1e-6), (False, 2e-3)])
def test_slopes_are_the_finite_differences(exact, tolerance):
    table = table_of([0, 1, 2, 3, 6, 21])
    own = define_operator("own", lambda a, b: a * sympy.erf(b), "1, 1 -> 1")
    calls = [f"{name}(0.3*z[j])" for name, it in BUILT_IN.items() if it.kernel and it.arity == 1]
    extra = [
        f"sum({it} for i, j in p)" for it in calls if not it.startswith(("neg", "sign", "step"))
    ]
    extra += ["sum(own(1.2*z[i], 0.7*dr[i]) for i in p)"]
    # A square of either sign has no power near 2, so it has no derivative by the exponent.
    sums = reductions([it for it in TEXTS if "x**2" not in it] + extra, [own])
    reference = Summation(table, exact=True)
    _, slopes = Summation(table, exact).slopes(sums)
    for each, found in zip(sums, slopes, strict=True):
        numbers = np.array(parameters_of(each))
        assert found.shape == (len(numbers), 6)
        for slope, step in zip(found, 1e-6 * np.eye(len(numbers)), strict=True):
            up, down = reference.values([each] * 2, parameters=[numbers + step, numbers - step])
            np.testing.assert_allclose(
                slope, (up - down) / 2e-6, tolerance, tolerance, err_msg=each.name
            )


def test_parameters_stand_in_prefix_order():
    text = "sum(z[i]**{}*sum({}*dr[i,j]**{} for j in p)**{} for i in p)"
    given, wanted = reductions([text.format(0.5, 1.5, 2, 1.7), text.format(1.1, 0.2, 0.6, 3)])
    assert parameters_of(wanted) == [1.1, 3, 0.2, 0.6]
    summation = Summation(table_of([4, 9]))
    found = summation.values([given], parameters=[parameters_of(wanted)])
    np.testing.assert_array_equal(found, summation.values([wanted]))


def test_a_long_list_has_its_closed_form():
    count = 3001
    table = {"p_pt": Lists(np.array([count]), np.arange(1.0, count + 1))}
    texts = ["sum(abs(pt[i] - pt[j]) for i, j in p)", "max(sum(pt[j] for j in p) for i in p)"]
    found = Summation(table, exact=True).values(reductions(texts))
    assert found.ravel().tolist() == [count * (count**2 - 1) / 3, count * (count + 1) / 2 - 1]


def test_what_the_kernels_cannot_take_is_refused():
    single, pairs = reductions(["sum(pt[i]*q[i]*x for i in p)", "sum(pt[i] for i, j in p)"])
    table = table_of([2, 10_001])
    assert np.isfinite(Summation(table).values([single])).all()
    with pytest.raises(ValueError, match="10,001 objects in the list 'p'"):
        Summation(table).values([pairs])
    with pytest.raises(ValueError, match="lists differ in length"):
        Summation(table | {"p_q": table_of([3, 10_000])["p_q"]}).values([single])
    with pytest.raises(ValueError, match="'x' must hold one number for each event"):
        Summation(table | {"x": np.ones(1)}).values([single])
    with pytest.raises(IndexError):
        Summation(table).values([single], [2])


def test_a_formula_converts_units_and_agrees_with_awkward():
    ak = pytest.importorskip("awkward")
    table = table_of(np.random.default_rng(0).integers(0, 30, 300))
    pt, eta, phi = (
        ak.unflatten(table[name].values, table[name].counts) for name in ("p_pt", "p_eta", "p_phi")
    )
    a, b = ak.unzip(ak.combinations(ak.zip({"pt": pt, "eta": eta, "phi": phi}), 2))
    dr = np.hypot(a.eta - b.eta, (a.phi - b.phi + np.pi) % (2 * np.pi) - np.pi)
    units = {"p_pt": "MeV", "p_eta": "", "p_phi": "deg"}
    formula = Formula.parse("sum(pt[i]*pt[j]*dr[i,j]**0.7 for i, j in p)", units, unit="GeV**2")
    found = formula({"p_pt": 1000 * pt, "p_eta": eta, "p_phi": phi * (180 / np.pi)})
    np.testing.assert_allclose(found, 2 * ak.sum(a.pt * b.pt * dr**0.7, axis=1).to_numpy(), 1e-11)


def test_a_formula_reads_any_view_of_an_awkward_array():
    ak = pytest.importorskip("awkward")
    lists = [[1, 2], [], [3], [4, 5, 6], [7]]
    array, formula = ak.Array(lists), Formula.parse("sum(pt[i] for i in p)")
    for view in (array[2:4], array[::-2], array[[3, 0]], array[:, 1:], array[5:], array[array > 2]):
        assert formula({"p_pt": view}).tolist() == [sum(it) for it in view.tolist()]


def test_a_body_may_be_thousands_of_nodes_long():
    formula = Formula.parse(f"sum({' + '.join(['pt[i]/pt[j]'] * 1500)} for i, j in p)")
    assert formula({"p_pt": [[1.0, 2.0]]}).tolist() == [1500 * 2.5]


def test_the_benchmark_runs(cli):
    outcome = cli("bench", "lists", "--quick")
    assert outcome.status == 0
    assert outcome.out.count("over awkward") == 8


def test_memory_does_not_grow_with_the_pairs():
    summation, sums = Summation(table_of([3000]), exact=True), reductions(TEXTS[5:6])
    summation.values(sums, [])
    tracemalloc.start()
    summation.values(sums)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    # The lower bound shows that the kernel's own registers are counted.
    assert 5 * 8 * 3000 < peak < 50 * 8 * 3000
