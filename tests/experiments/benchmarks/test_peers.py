import ast
import json
import time
from math import inf

import numpy as np
import pytest

from dcsr import Formula
from experiments.benchmarks import peers
from experiments.benchmarks.peers import own, problems
from experiments.benchmarks.peers.problems import Rows
from experiments.benchmarks.peers.watching import Chooser, Model, Watch, error


def written_size(text):
    """Operators, variables and numbers, by Python's parser; a number's sign is a part of it."""
    nodes = list(ast.walk(ast.parse(text)))
    squares = sum(
        isinstance(node, ast.BinOp)
        and isinstance(node.op, ast.Pow)
        and ast.unparse(node.right) == "2"
        for node in nodes
    )
    negations = sum(
        isinstance(node, ast.UnaryOp) and not ast.unparse(node.operand)[0].isdigit()
        for node in nodes
    )
    parts = sum(isinstance(node, ast.BinOp | ast.Name | ast.Constant) for node in nodes)
    return parts + negations - squares


def record(engine, problem, *curve):
    points = [dict(zip(("seconds", "error", "size"), each, strict=True)) for each in curve]
    return {"engine": engine, "problem": problem, "rows": 1000, "max_time": 30, "curve": points}


@pytest.mark.parametrize("rows", [1000, 100_000])
def test_there_are_ten_problems_of_each_size(rows):
    names = problems.names_at(rows)
    assert len(names) == 10
    for name in names:
        training, test = problems.load(name, rows, 0)
        assert len(training.y) == (294 if name == "diabetes" else rows)
        assert np.isfinite(training.y).all() and 0.1 < np.sqrt(np.mean(training.y**2)) < 10
        assert not set(map(bytes, test.X[:2000])) & set(map(bytes, training.X))


@pytest.mark.parametrize("engine", peers.LABELS)
def test_sizes_are_counted_alike_and_every_engine_learns(engine):
    pytest.importorskip(
        f"experiments.benchmarks.peers.{engine.replace('dcsr', 'own')}", exc_type=ImportError
    )
    result = peers.run(engine, "friedman-2", 200, 0.5, 0)
    last = result["curve"][-1]
    assert last["error"] < 0.95
    assert last["size"] == written_size(result["formula"].replace("^", "**"))


def test_an_exponent_is_a_node():
    assert own._model(Formula.parse("x0**3 + x1**2 + x1**2.5")).size == 10


def test_a_snapshot_is_what_a_fit_stopped_there_returns_and_changes_nothing():
    training, _ = problems.load("friedman-3", 200, 0)
    seen = []

    def look(progress):
        seen.append(str(progress.formula()))

    watched = own.estimator(0, generations=3, n_jobs=1, callback=look).fit(training.X, training.y)
    plain = own.estimator(0, generations=3, n_jobs=1).fit(training.X, training.y)
    assert seen[-1] == str(watched.formula_) == str(plain.formula_)


def test_a_peer_is_chosen_on_validation_rows_with_the_clock_stopped():
    x = np.arange(10.0)
    watch = Watch(0)
    chooser = Chooser(Rows(x[:, None], x), watch)

    def candidates():
        began = time.process_time()
        while time.process_time() - began < 0.2:
            pass
        yield Model("memorised", 1, lambda X: np.minimum(X[:, 0], 7))
        yield Model("general", 9, lambda X: X[:, 0] + 0.1)

    chooser.after_generation(candidates)
    assert watch.snapshots[0][1].text == "general" and watch.seconds < 0.2


def test_a_pole_costs_a_bounded_error():
    rows = Rows(np.zeros((4, 1)), np.array([0.0, 0, 2, 2]))
    model = Model("", 1, lambda X: np.array([np.nan, 0, 2, np.inf]))
    assert error(model, rows, rows) == pytest.approx(np.sqrt((1 + 4) / 4))


def test_a_match_needs_both_the_error_and_the_size():
    peer = {"error": 0.1, "size": 20}
    mine = record("dcsr", "a", (1, 0.2, 5), (2, 0.05, 21), (4, 0.1, 20))
    assert peers.time_to_match(mine, peer) == 4
    assert peers.time_to_match(record("dcsr", "a", (1, 0.2, 5)), peer) == inf


@pytest.mark.parametrize(("wins", "is_met"), [(5, False), (6, True)])
def test_half_the_problems_are_not_enough(wins, is_met):
    records = [record("operon", str(each), (9, 0.05, 9), (30, 0.1, 20)) for each in range(10)]
    records += [record("dcsr", str(each), (1, 0.1 + (each >= wins), 5)) for each in range(10)]
    *_, in_hindsight, final = peers._races(records, "operon", 15)
    assert final.met == is_met and "reached on 0 of 10" in in_hindsight.note


def test_one_engine_is_run_again_beside_the_stored_others(cli, tmp_path):
    pytest.importorskip("pyoperon")
    command = ("bench", "peers", "--quick", "--out", tmp_path / "p.json", "--engine")
    assert cli(*command, "operon", "deap").status == 0
    outcome = cli(*command, "dcsr", "--overwrite")
    assert "from an earlier run" in outcome.out and "median problem" in outcome.out
    assert (tmp_path / "p.records/errors.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "needs"), [("scaling", "pyoperon"), ("memory", "psutil")])
def test_the_scaling_benchmarks_run(cli, tmp_path, name, needs):
    pytest.importorskip(needs)
    assert cli("bench", name, "--quick", "--out", tmp_path / "s.json").status == 0
    figures = json.loads((tmp_path / "s.json").read_text())["figures"]
    assert len(figures) > 1 and figures[0]["value"] > 0
