"""Models that release 0.3.0 pickled still open, and stored files survive moves of their classes.

`store_pickles.py` made the files. If a name is not found, see `dcsr.tables.stored.moved_names`.
"""

import gzip
import json
import pickle
import pkgutil
import re
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import sympy
from deap.algorithms import eaSimple
from sklearn.base import clone

import dcsr
import stats
from dcsr.tables.stored.moved_names import MOVED

STORED = Path(__file__).with_name("0.3.0")
ESTIMATORS = ["regressor", "classifier", "features", "trees", "fisher", "likelihood"]


def unpickled(name):
    return pickle.loads(gzip.decompress((STORED / "pickles" / f"{name}.pkl.gz").read_bytes()))


@pytest.fixture(scope="module")
def events():
    files = [STORED / f"{name}.parquet" for name in ("signal", "background")]
    return pd.concat(map(pd.read_parquet, files), ignore_index=True)


@pytest.mark.parametrize("name", [*ESTIMATORS, "selection"])
def test_a_pickled_model_gives_the_same_values(name, events):
    model, method, inputs, expected = unpickled(name)
    for copy in (model, pickle.loads(pickle.dumps(model))):
        values = pd.DataFrame(getattr(copy, method)(events[inputs][::8])).to_numpy()
        assert values == pytest.approx(np.array(expected), rel=1e-9)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickled_estimator_has_every_present_parameter(name):
    model = unpickled(name)[0]
    assert clone(model).get_params().keys() == type(model)().get_params().keys()
    assert type(model).__name__ in model._repr_mimebundle_()["text/html"]


@pytest.mark.filterwarnings("ignore:the checkpoint is from another release")
def test_a_pickled_regressor_goes_on_from_its_last_generation(events):
    model, _, inputs, _ = unpickled("regressor")
    before = model.history_
    model.set_params(warm_start=True, generations=3).fit(events[inputs], events["m"])
    assert model.generations_ == 3
    assert model.history_["seconds"][: len(before)].tolist() == before["seconds"].tolist()


def test_a_pickled_population_goes_on_in_a_new_toolbox(events):
    population, texts = unpickled("population")
    hypot = dcsr.define_operator("hypot", lambda a, b: sympy.sqrt(a**2 + b**2), "u, u -> u")
    operators = [*dcsr.DEFAULT_OPERATORS, hypot]
    regressor = dcsr.SymbolicRegressor(operators=operators, target_unit="GeV", random_state=1)
    toolbox = regressor.toolbox(events[["a", "b", "phi"]], events["m"])
    assert [str(toolbox.formula(tree)) for tree in population] == texts
    stored = [tree.fitness.values[0] for tree in population]
    assert [toolbox.evaluate(tree)[0] for tree in population] == pytest.approx(stored, rel=1e-3)
    assert len(eaSimple(population, toolbox, 0.7, 0.3, 1, verbose=False)[0]) == len(texts)


def test_unpickling_needs_no_earlier_import():
    program = "import gzip, pickle, sys; pickle.load(gzip.open(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", program, STORED / "pickles/trees.pkl.gz"], check=True)


@pytest.mark.parametrize(("stored", "present"), MOVED.items())
def test_a_moved_name_leads_to_where_it_is_defined(stored, present):
    """Saving looks a class up by its own module, so a re-export would not do."""
    module, _, name = stored.rpartition(".")
    found = getattr(sys.modules[module], name)
    assert found is pkgutil.resolve_name(present)
    assert f"{found.__module__}.{found.__name__}" == present


def class_names(path):
    with ZipFile(path) as archive:
        schema = json.dumps(json.loads(archive.read("schema.json")))
    pattern = r'"__class__": "(\w+)", "__module__": "((?:dcsr|stats)\.[\w.]+)"'
    return {f"{module}.{name}" for name, module in re.findall(pattern, schema)}


@pytest.mark.parametrize("name", ["python/trees", "python/fisher", "bdt-learn/selection"])
def test_a_new_selection_names_its_classes_as_the_release_did(name, tmp_path):
    stats.Selection.load(STORED / f"{name}.skops").save(tmp_path / "new.skops")
    assert class_names(tmp_path / "new.skops") == class_names(STORED / f"{name}.skops") != set()
