"""An island rebuilt from its state goes on exactly as the original, whatever its kind."""

import json
from random import Random

import numpy as np
import pandas as pd
import pytest
import sympy

from dcsr import SymbolicClassifier, SymbolicRegressor, define_operator
from dcsr.estimators.base import SymbolicSearch
from dcsr.formulas import trees
from dcsr.search.host import Host, Layout
from dcsr.search.kinds import new_island
from dcsr.search.selection import pareto_front

ISLANDS = 4


class Built(Exception):
    pass


def problem_of(kind, monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 3, (300, 4)), columns=["a_e", "b_e", "angle", "$t"])
    units = {"?_e": "GeV", "angle": "rad", "$t": "s"}
    target = table.a_e * np.sin(table.angle * table.b_e / table.a_e) + rng.normal(0, 0.1, 300)
    hypot = define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    model = {
        "units": SymbolicRegressor(units=units, target_unit="GeV"),
        "plain": SymbolicRegressor(operators=["+", "*", "/", "sin", hypot]),
        "scales": SymbolicClassifier(units=units, symmetric=[("a", "b")]),
    }[kind].set_params(random_state=0)
    build = SymbolicSearch._problem

    def stop(*arguments):
        raise Built(build(*arguments))

    with monkeypatch.context() as patch, pytest.raises(Built) as built:
        patch.setattr(SymbolicSearch, "_problem", stop)
        model.fit(table, target > target.median() if kind == "scales" else target)
    problem = built.value.args[0]
    return problem, Host(problem, Layout(ISLANDS, 96)).codec


@pytest.mark.parametrize("kind", ["units", "plain", "scales"])
def test_a_rebuilt_island_goes_on_as_the_original(kind, monkeypatch):
    problem, codec = problem_of(kind, monkeypatch)
    # Another process has its own problem, and has cached nothing.
    other, other_codec = problem_of(kind, monkeypatch)
    originals = [new_island(problem, index, ISLANDS, 96, Random(index)) for index in range(ISLANDS)]
    originals[0].settle(problem.starting_trees(Random(0)))
    front = pareto_front(originals[0].members)
    for _ in range(8):
        for index, original in enumerate(originals):
            state = original.state(codec)
            assert json.loads(json.dumps(state)) == state
            trees.call.cache_clear()
            rebuilt = new_island(other, index, ISLANDS, 96, Random(99))
            rebuilt.restore(json.loads(json.dumps(state)), other_codec)
            rebuilt.step(other_codec.decode_scored(codec.encode_scored(front)))
            original.step(front)
            assert rebuilt.state(other_codec) == original.state(codec) != state
        front = pareto_front([*front, *(tree for each in originals for tree in each.members)])
