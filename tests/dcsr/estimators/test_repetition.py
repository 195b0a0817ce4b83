import numpy as np
import pandas as pd
import pytest

from dcsr import Formula, SymbolicClassifier, SymbolicFeatures, SymbolicRegressor, repeat, scan

SMALL = {"generations": 4, "population_size": 32, "max_size": 11, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 3, (300, 3)), columns=["a", "b", "c"])
    return table, table["a"] * np.sin(table["b"] * table["c"]) + rng.normal(0, 0.1, 300)


@pytest.fixture(scope="module")
def runs(events):
    return repeat(SymbolicRegressor(**SMALL), *events, runs=6)


def test_runs_are_independent_and_each_can_be_made_alone(runs, events):
    assert runs.table["run"].tolist() == [1, 2, 3, 4, 5, 6] and runs.table["loss"].nunique() > 2
    alone = SymbolicRegressor(**SMALL, repetition=5).fit(*events)
    assert alone.front_.equals(runs.models[4].front_)


def test_the_merged_front_is_what_nothing_beats(runs):
    every = {(row.size, row.loss) for model in runs.models for row in model.front_.itertuples()}
    unbeaten = {
        a for a in every if not any(b != a and b[0] <= a[0] and b[1] <= a[1] for b in every)
    }
    assert set(zip(runs.front["size"], runs.front["loss"], strict=True)) == unbeaten
    for row in runs.front.itertuples():
        holders = [m.repetition for m in runs.models if row.formula in set(m.front_["formula"])]
        assert row.run in holders and len(holders) <= row.runs <= 6


def test_the_best_run_and_the_convergence(runs):
    chosen = runs.table.set_index("run")["validation_loss"]
    assert chosen[runs.best.repetition] <= 1.003 * chosen.min()
    losses = np.array([model.history_["best_loss"] for model in runs.models])
    course = runs.convergence
    assert course["generation"].tolist() == [1, 2, 3, 4]
    assert np.array_equal(course[["best", "worst"]].T, [losses.min(axis=0), losses.max(axis=0)])
    assert ((losses <= course["median"].to_numpy()).sum(axis=0) >= 3).all()


def test_a_formula_is_counted_however_it_is_written(events):
    X, _ = events
    model = SymbolicRegressor(**SMALL | {"generations": 50})
    runs = repeat(model, X, 2 * X["a"] * (X["b"] + X["c"]), runs=3)
    assert runs.frequencies[["runs", "share"]].to_numpy().tolist() == [[3, 1]]
    assert runs.count(Formula.parse("a*b + a*b + 2*c*a")) == 3
    assert runs.count(Formula.parse("2*a*(b + c) + 0.001*c")) == 0
    assert runs.front["formula"].iloc[-1].size == runs.best.formula_.size == 7


def test_a_grid_of_classifiers(events):
    X, y = events
    grid = {"max_size": [3, 9], "operators": ["+ *", "+ * sin"]}
    groups = scan(SymbolicClassifier(**SMALL), grid, X, y > 0, runs=2, sample_weight=X["a"])
    assert [tuple(each.settings.values()) for each in groups] == [
        (size, operators) for size in grid["max_size"] for operators in grid["operators"]
    ]
    for each in groups:
        assert each.front["size"].max() <= each.settings["max_size"]
        assert each.frequencies["runs"].sum() == 2
        assert ("sin" in each.settings["operators"]) or "sin" not in str(each.best.formula_)


def test_an_interrupted_experiment_keeps_its_runs_and_resumes(runs, events, tmp_path):
    steps = []

    def press_ctrl_c(progress):
        steps.append(progress.generation)
        if len(steps) == 10:
            raise KeyboardInterrupt

    model = SymbolicRegressor(**SMALL, callback=press_ctrl_c)
    with pytest.warns(UserWarning, match="interrupted after 2 of 6 runs"):
        partial = repeat(model, *events, runs=6, folder=tmp_path)
    assert partial.interrupted and len(partial.models) == 2
    with pytest.raises(FileExistsError, match="resume=True"):
        repeat(model, *events, runs=6, folder=tmp_path)
    with pytest.raises(ValueError, match="values differ in the target"):
        repeat(model, events[0], -events[1], runs=6, folder=tmp_path, resume=True)
    resumed = repeat(
        model.set_params(random_state=None), *events, runs=6, folder=tmp_path, resume=True
    )
    assert len(steps) == 6 * 4
    assert resumed.table.drop(columns="seconds").equals(runs.table.drop(columns="seconds"))


@pytest.mark.parametrize(
    ("model", "grid", "count", "message"),
    [
        (SymbolicFeatures(), {}, 2, "not a SymbolicFeatures"),
        (SymbolicRegressor(checkpoint="x"), {}, 2, "give a folder"),
        (SymbolicRegressor(), {}, 0, "at least 1"),
        (SymbolicRegressor(), {"depth": [1]}, 1, "cannot vary 'depth'"),
        (SymbolicRegressor(), {"operators": "+ *"}, 1, "list of values"),
        (SymbolicRegressor(), {"max_size": [9, 0]}, 1, "max_size must be"),
        (SymbolicRegressor(), {"islands": range(1, 200)}, 100, "10,000 runs"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_run(events, model, grid, count, message):
    with pytest.raises(ValueError, match=message):
        scan(model, grid, *events, runs=count, on_run=pytest.fail)
