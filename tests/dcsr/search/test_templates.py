import pickle
from random import Random

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit
from sklearn.linear_model import LogisticRegression

from dcsr import Formula, SymbolicClassifier, SymbolicRegressor
from dcsr.search.templates.template import Parts

pytestmark = pytest.mark.filterwarnings("ignore:the formula may hold fitted constants")

SMALL = {"generations": 4, "population_size": 64, "islands": 2, "n_jobs": 1, "random_state": 0}
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RNG.uniform(0.5, 3, 200), "y": RNG.uniform(-2, 2, 200)})
TABLE["run"] = RNG.choice([7, 8, 13], 200)
X, Y, RUN = (TABLE[name].to_numpy() for name in TABLE)
GAIN = np.select([RUN == 7, RUN == 8], [1.5, -0.5], 4.0)
NOISE = RNG.normal(0, 0.02, 200)


def fitted(y, table=TABLE[["x", "y"]], weight=None, **options):
    return SymbolicRegressor(**SMALL | options).fit(table, y, weight)


def problem_of(y, table, **options):
    model = SymbolicRegressor(**SMALL | options)
    sample, unit, _ = model._read(model._begin(table, y)[0], y, None, None, None)
    return model._regression(sample.shuffled(0), unit, scales=True)


def test_a_product_is_factorised_and_its_parameter_has_the_inferred_unit(tmp_path):
    units = {"units": {"x": "GeV", "y": ""}, "target_unit": "GeV**2"}
    model = fitted(X**2 * np.cosh(Y) + 2.5, template="f(x)*g(y) + c", free_parameters="c", **units)
    f, g = model.functions_["f"], model.functions_["g"]
    assert (f.inputs, f.unit, g.inputs, g.unit) == (("x",), "GeV**2", ("y",), "dimensionless")
    assert model.parameters_.to_numpy().tolist() == [["c", None, 2.5, "GeV**2"]]
    assert not model.scales_
    model.formula_.save(tmp_path / "formula.json")
    far = {"x": np.array([10.0]), "y": np.array([5.0])}
    for values in (Formula.load(tmp_path / "formula.json")(far), f(far) * g(far) + 2.5):
        assert values == pytest.approx(100 * np.cosh(5) + 2.5)


def test_every_formula_of_the_front_has_the_form_whatever_the_data_say():
    model = fitted(X * Y + X + NOISE, template="f(x) - f(y)")
    for formula in model.front_["formula"]:
        assert formula({"x": X, "y": X + 1}) == pytest.approx(-formula({"x": X + 1, "y": X}))


def test_parameters_are_those_of_a_weighted_least_squares_fit():
    def peak(x, a, m, s):
        return a * np.exp(-((x - m) ** 2) / (2 * s**2))

    x, weight = 1000 * X, 1 + X
    y = peak(x, 40, 2200, 90) + 20 * NOISE
    form = {"template": "a*exp(-(x - m)**2/(2*s**2))", "free_parameters": ["a", "m", "s"]}
    model = fitted(y, {"x": x}, weight, units={"x": "MeV"}, target_unit="fb", **form)
    found = model.parameters_.set_index("parameter").loc[["a", "m", "s"]]
    expected = curve_fit(peak, x, y, [40, 2200, 90], weight**-0.5)[0]
    assert abs(found["value"].to_numpy()) == pytest.approx(expected, rel=1e-4)
    assert found["unit"].tolist() == ["fb", "MeV", "MeV"]


def test_the_kernels_fit_what_is_written_out_for_random_bodies_on_scaled_columns():
    table = TABLE.assign(x=3e4 * X, z=1e-3 * Y)
    form = {"template": "b*f(x/(2 GeV), a[run]) - f(g(z, y), b)", "free_parameters": ["a", "b"]}
    units = {"units": {"x": "MeV", "y": "", "z": ""}, "target_unit": "GeV"}
    problem, rng, checked = (
        problem_of(X + GAIN, table, operators="+ * tanh", **form, **units),
        Random(0),
        0,
    )
    events = problem.scored.events
    for _ in range(20):
        bodies = [each.grammar.random_tree(7, rng) for each in problem.functions]
        tree = problem.template.joined(Parts(problem.starting_values(), bodies))
        (tree,) = problem.scorer.fitted([tree], 3)
        formula = Formula.from_tree(problem.written_out(problem.in_working_units(tree)), unit="GeV")
        columns = {name: it[events] for name, it in problem.vocabulary.columns.items()}
        columns["run"] = np.array(["13", "7", "8"])[columns["run"].astype(int)]
        target = problem.objective.target[events] / problem.objective.unit_factor
        loss = np.mean((formula(columns) - target) ** 2)
        assert loss == pytest.approx(problem.figure(tree.loss), rel=1e-2)
        checked += loss < 10
    assert checked > 10


def test_a_constant_for_each_category_is_that_category_s_own_fit():
    y = GAIN * X**2 + NOISE
    model = fitted(y, TABLE, template="a[run]*x**2", free_parameters="a")
    for run, value in model.parameters_[["category", "value"]].to_numpy():
        own = int(run) == RUN
        assert value == pytest.approx(y[own] @ X[own] ** 2 / np.sum(X[own] ** 4), rel=1e-5)
    source = {}
    exec(model.formula_.to_python(), source)
    arguments = [TABLE[name].astype(str) if name == "run" else X for name in model.formula_.inputs]
    assert source["learned"](*arguments) == pytest.approx(model.predict(TABLE))
    with pytest.raises(ValueError, match="'9', which is none of the categories"):
        model.predict(TABLE.assign(run=9))


def test_without_a_template_only_the_constant_that_differs_is_kept_apart():
    model = fitted(GAIN * X + 2 * Y + NOISE, TABLE, per="run", operators="+ - *", generations=6)
    found = model.parameters_.set_index("category")["value"]
    assert found.to_dict() == pytest.approx({"7": 1.5, "8": -0.5, "13": 4}, abs=0.01)
    assert len(found) == 3


def test_limits_on_values_hold_in_every_category():
    form = {"template": "a[run]*f(x)", "free_parameters": "a", "generations": 2}
    model = fitted(abs(GAIN) * np.sin(X), TABLE, monotonic={"x": 1}, positive=True, **form)
    for formula in model.front_["formula"]:
        for run in (7, 8, 13):
            values = formula({"x": np.linspace(X.min(), X.max(), 200), "run": [run] * 200})
            assert values.min() > 0
            assert np.diff(values).min() >= -1e-12


def test_a_classifier_s_template_is_the_logarithm_of_the_likelihood_ratio():
    rng = np.random.default_rng(1)
    is_signal = rng.random(4000) < 0.2
    model = SymbolicClassifier(template="a*x + b", free_parameters=["a", "b"], **SMALL)
    x = rng.normal(is_signal * -1.0)
    model.set_params(validation_fraction=0).fit({"x": x}, is_signal)
    peer = LogisticRegression(C=1e9, class_weight="balanced", tol=1e-8).fit(x[:, None], is_signal)
    expected = [peer.coef_[0, 0], peer.intercept_[0]]
    assert model.parameters_["value"].tolist() == pytest.approx(expected, abs=3e-3)


def test_a_search_is_the_same_when_resumed_on_threads_or_rebuilt_elsewhere(tmp_path):
    y = GAIN * np.exp(X) + Y + NOISE
    form = {"template": "f(x, a[run]) + g(y)", "free_parameters": "a", "population_size": 32}
    saved = {"checkpoint": tmp_path / "saved.json.gz", "warm_start": True}
    whole = fitted(y, TABLE, **form, generations=3)
    fitted(y, TABLE, **form, **saved, generations=1)
    resumed = fitted(y, TABLE, **form, **saved, generations=3, n_jobs=2)
    assert resumed.front_["formula"].tolist() == whole.front_["formula"].tolist()
    with pytest.raises(ValueError, match="template is"):
        fitted(y, TABLE, **form | {"template": "f(x, a[run])*g(y)"}, **saved)
    problem = problem_of(y, TABLE, **form)
    assert len(pickle.loads(pickle.dumps(problem)).template.skeleton) == len(
        problem.template.skeleton
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "f(x) + c"}, "'c' at character 8 is no input.*free_parameters"),
        ({"template": "f(x)", "free_parameters": "c"}, "no parameter or function 'c'"),
        ({"template": "f(x) + x", "free_parameters": "x"}, "name of an input"),
        ({"template": "f(x) + f(x, y)"}, "as many arguments"),
        ({"template": "x*y"}, "no function or parameter"),
        ({"template": "f(x"}, "template"),
        ({"template": "a[era]*x", "free_parameters": "a"}, "era"),
        ({"template": "a[run]*x + a", "free_parameters": "a"}, "same index"),
        ({"template": "f(x)", "per": "run"}, "without"),
        ({"free_parameters": "a"}, "needs `template` or `per`"),
        ({"template": "f(x)", "start": "x"}, "cannot be combined with `start`"),
        ({"template": "f(x)", "loss": "resolution"}, "scale and offset"),
        ({"template": "f(x) + x*x*x", "max_size": 5}, "7 nodes by itself"),
        ({"template": "hypot(x, a)", "free_parameters": "a"}, "hypot cannot"),
    ],
)
def test_bad_templates_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(X + Y, TABLE, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": "f(y) + x", "template_units": {"f": "s"}}, "one dimension"),
        ({"template": "exp(a*y)", "free_parameters": "a"}, "has the unit dimensionless"),
        ({"template": "f(x, y)*g(x, y)", "scales": False}, "leaves the unit of g open"),
    ],
)
def test_units_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(X + Y, units={"x": "GeV", "y": "GeV"}, target_unit="GeV", **options)
