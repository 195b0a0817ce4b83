"""The caches that a long search fills have bounds, and emptying them changes no result."""

import gc
from fractions import Fraction

from dcsr import SymbolicClassifier
from dcsr.formulas import trees
from dcsr.search import grammar
from dcsr.tables import dimensions
from dcsr.tables.dimensions import Dimension


def test_dimensions_that_nothing_uses_are_forgotten(monkeypatch):
    monkeypatch.setattr(dimensions, "_REMEMBERED_RESULTS", 100)
    metre = Dimension([("m", Fraction(1))])
    area = metre * metre
    for exponent in range(3, 3000):
        metre**exponent
    gc.collect()
    assert sum(len(powers) == 1 and powers[0][1] > 1000 for powers in Dimension._known) <= 100
    assert metre * metre is area


def test_forgetting_changes_no_result(uniform, monkeypatch):
    table = uniform(200, a="GeV", b="m")
    model = SymbolicClassifier(
        generations=2, population_size=8, islands=2, random_state=0, n_jobs=1
    )
    labels = table["a"] * table["b"] ** 2 % 1 > 0.5
    expected = model.fit(table, labels).front_
    monkeypatch.setattr(dimensions, "_REMEMBERED_RESULTS", 5000)
    monkeypatch.setattr(grammar, "_REMEMBERED", 16)
    model.set_params(callback=lambda _: trees.call.cache_clear())
    assert model.fit(table, labels).front_.equals(expected)
