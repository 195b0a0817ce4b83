import json
import random

import numpy as np
import pytest
import sympy

from dcsr import Formula
from dcsr.tables.dimensions import UnitSystem
from experiments.benchmarks import ablation, collider_laws, feynman, laws, srsd
from experiments.benchmarks.base.measurement import Setup
from experiments.benchmarks.base.recovery import trials
from experiments.benchmarks.base.recovery.equations import Equation, Variable
from experiments.benchmarks.base.recovery.judge import Judge


@pytest.fixture(params=["feynman", "laws", "open", "blind"])
def equations(request):
    if request.param in collider_laws.FILES:
        return collider_laws.equations(request.param)
    if request.param == "laws":
        return laws.equations()
    return feynman.equations(Setup(request.getfixturevalue("data")))


def jittered(expression, size, rng):
    """With every constant off by up to `size`, as a fit would leave it."""
    if expression.is_number:
        is_unit = expression in (1, -1)
        return expression if is_unit else expression.evalf() * (1 + rng.uniform(-size, size))
    if expression.is_Pow:
        return jittered(expression.base, size, rng) ** expression.exp
    parts = expression.args
    if expression.is_Mul:
        number, rest = expression.as_independent(*expression.free_symbols)
        parts = (number, *sympy.Mul.make_args(rest))
    return expression.func(*(jittered(each, size, rng) for each in parts)) if parts else expression


def test_the_tables_are_read_whole(data):
    equations = {each.name: each for each in feynman.equations(Setup(data))}
    assert len(equations) == 120 and len(laws.equations()) == 40
    assert list(equations["I.18.12"].variables) == ["r", "F", "theta"]


def test_every_equation_is_finite_and_has_its_stated_unit(equations):
    """A change of base units must rescale the result by just its own unit's factor."""
    rng = np.random.default_rng(0)
    for equation in equations:
        system, factors = UnitSystem(), {}

        def rescaling(unit, system=system, factors=factors):
            dimension, factor = system.resolve(unit)
            assert factor == pytest.approx(1)
            return np.prod(
                [factors.setdefault(b, rng.uniform(1, 2)) ** float(p) for b, p in dimension.powers]
            )

        assert np.isfinite(trials.sample(equation, 10_000, 0, 0)[1]).all(), equation.name
        point = {name: each.at(rng.random()) for name, each in equation.symbols.items()}
        scaled = {
            name: point[name] * rescaling(each.unit) for name, each in equation.symbols.items()
        }
        before, after = (
            equation.truth.xreplace({sympy.Symbol(k): sympy.Float(v) for k, v in values.items()})
            for values in (point, scaled)
        )
        assert float(after / before) == pytest.approx(rescaling(equation.unit)), equation.name


def test_the_judge_knows_equations_in_another_form_from_near_misses(equations):
    rng = random.Random(0)
    for equation in rng.sample(equations, 20):
        judge = Judge(equation)
        constants = {sympy.Symbol(name): each.low for name, each in equation.constants.items()}
        truth = equation.truth.xreplace(constants)
        found = jittered(sympy.expand_mul(truth), 2e-5, rng)
        assert judge.is_strict_match(found, 1e-4), equation.name
        name, variable = next(iter(equation.variables.items()))
        bent = truth * (1 + 1e-7 * sympy.Symbol(name) / variable.high)
        assert not judge.is_strict_match(bent, 1e-2), equation.name
        assert not judge.is_strict_match(1.011 * truth, 1e-2), equation.name


def test_srsd_has_the_published_numbers_of_equations(data):
    equations = {each.name: each for each in srsd.equations(Setup(data))}
    assert len(equations) == 120
    assert sum(map(srsd.needs_scale, equations.values())) == 67
    table, target = trials.sample(equations["II.24.17"], 500, 0, 0)
    assert len(target) == 500 and np.isfinite(target).all()
    assert 0.4 < np.mean(table["v1"] < 0) < 0.6 and abs(table["v1"]).min() >= 1e9


@pytest.mark.parametrize(
    ("truth", "found", "is_match"),
    [
        ("3*x**-2.73", "3.0001*x**-2.73001", True),
        ("3*x**-2.73", "3*x**-2.74", False),
        ("1 + erf(x - 2)", "1 - erf(2.00001 - x)", True),
        ("erf(x - 2)", "tanh(1.2*(x - 2))", False),
        ("x*step(x - 2)", "x*(1 + sign(x - 2))/2", True),
        ("x*step(x - 2)", "x*step(x - 2.01)", False),
        ("x", "x*step(x)", False),
    ],
)
def test_the_judge_knows_free_exponents_and_steps(truth, found, is_match):
    judge = Judge(Equation("law", truth, "", {"x": Variable("", 1, 3)}))
    assert judge.is_strict_match(Formula.parse(found).to_sympy(), 1e-4) == is_match


@pytest.mark.parametrize("name", ["srsd", "collider-laws"])
def test_the_benchmarks_of_realistic_ranges_run(cli, data, name):
    outcome = cli("bench", name, "--quick", "--data", data)
    assert outcome.status == 0 and "Median time of a fit" in outcome.out


def test_noise_is_a_share_of_the_root_mean_square():
    equation = laws.equations()[1]
    (table, clean), (same, noisy) = (trials.sample(equation, 10_000, each, 3) for each in (0, 0.1))
    assert table.equals(same)
    assert np.std(noisy - clean) == pytest.approx(0.1 * np.sqrt(np.mean(clean**2)), rel=0.03)


def test_a_run_resumes_and_is_never_overwritten_unasked(cli, data, tmp_path):
    command = ("bench", "feynman", "--quick", "--data", data, "--out", tmp_path / "f.json")
    command += ("--noise", 0, "--problem", "I.12.1", "I.25.13")
    assert "Strict, at 0% noise: 100" in cli(*command).out
    assert "already in use" in cli(*command).err
    (tmp_path / "f.json").unlink()
    assert "pass --resume or --overwrite" in cli(*command).err

    kept, lost = sorted((tmp_path / "f.records").iterdir())
    kept.write_text(json.dumps(json.loads(kept.read_text()) | {"strict": False}))
    lost.unlink()
    assert "was run with seed 0, not 1" in cli(*command, "--resume", "--seed", 1).err
    assert "Strict, at 0% noise: 50" in cli(*command, "--resume").out
    assert json.loads(lost.read_text())["formula"] == "q/C"
    kept.write_text(json.dumps(json.loads(kept.read_text()) | {"version": 2}))
    assert "upgrade dcsr" in cli(*command, "--resume").err
    assert "Strict, at 0% noise: 100" in cli(*command, "--overwrite").out


def test_the_laws_benchmark_runs(cli):
    outcome = cli("bench", "laws", "--quick")
    assert outcome.status == 0 and "Lenient, at 10% noise" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("laws", "--problem", "nothing"), "no problem 'nothing'"),
        (("laws", "--resume"), "--resume needs the --out"),
        (("laws", "--noise", "-1"), "--noise"),
        (("laws", "--time", "0"), "--time"),
        (("laws", "--engine", "dcsr"), "takes no --engine"),
        (("scorer", "--seed", "0"), "takes no --seed"),
    ],
)
def test_bad_options_are_named(cli, arguments, message):
    outcome = cli("bench", *arguments)
    assert outcome.status == 2 and message in outcome.err


def test_an_ablation_takes_its_part_out_and_puts_it_back():
    sides = {"a": Variable("m", 1, 3), "b": Variable("m", 1, 3)}
    equation = Equation("cone", "pi*a**2*b/3", "m**3", sides)
    settings = {"noise": 0.0, "rows": 300, "max_time": 0.05, "seed": 0}
    without = ablation.recover(equation, **settings, tuning=ablation.WITH_NOISE["decimals only"])
    whole = ablation.recover(equation, **settings)
    assert without["formula"].startswith("1.0471976*")
    assert whole["formula"].startswith("pi*")
    assert whole["strict"]


def test_every_ablation_runs(cli, data):
    assert cli("bench", "ablation", "--quick", "--data", data).status == 0
