"""The estimators on tables with lists of objects."""

import pickle

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from dcsr.estimators.tables import FitData
from dcsr.estimators.variations import VariedTable, layered, variations_of, with_variations
from dcsr.tables.columns import lists_of
from dcsr.tables.frames import as_frame

UNITS = {"Jet_*": "GeV", "met": "GeV"}
QUICK = {"over": "Jet", "units": UNITS, "generations": 2, "population_size": 32, "islands": 1}
QUICK |= {"n_jobs": 1, "random_state": 0}


def events(seed, size=300):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 6, size)
    total = counts.sum()
    fields = {"pt": 20 + rng.exponential(40, total), "eta": rng.normal(0, 1.5, total)}
    fields |= {"phi": rng.uniform(-3, 3, total), "genJetIdx": rng.integers(0, 5, total)}
    jets = ak.unflatten(ak.zip(fields), counts)
    return ak.Array({"Jet": jets, "met": rng.exponential(50, size)})


def ht(table):
    return ak.sum(table.Jet.pt, axis=1).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return SymbolicRegressor(target_unit="GeV", **QUICK).fit(events(0), ht(events(0)))


def test_a_sum_is_found_and_survives_a_pickle_and_other_units(fitted):
    new = events(1)
    assert fitted.predict(new) == pytest.approx(ht(new))
    table = as_frame({"Jet_pt": 1000 * new.Jet.pt})
    table.attrs["units"] = {"Jet_pt": "MeV"}
    assert pickle.loads(pickle.dumps(fitted)).score(table, ht(new)) == pytest.approx(1)
    assert fitted.roles_.loc["Jet_genJetIdx", "role"] == "unused"
    assert any(np.allclose(it, ht(new)) for _, it in fitted.leaves(new).items())


def test_training_events_are_known_by_their_lists(fitted):
    own = as_frame({"Jet_pt": 1.03 * events(0).Jet.pt, "met": events(0).met})
    assert fitted.formula_.seen(own).all()
    assert not fitted.formula_.seen(as_frame(events(1))).any()


def test_neither_the_tables_form_nor_its_order_changes_the_result():
    table = events(2)
    labels = ak.max(table.Jet.eta, axis=1, initial=-5.0, mask_identity=False).to_numpy() > 1
    frame = pd.DataFrame({name: it.tolist() for name, it in as_frame(table).items()})
    models = [
        SymbolicClassifier(**QUICK).fit(table, labels),
        SymbolicClassifier(**QUICK).fit(frame[::-1], labels[::-1]),
    ]
    assert models[0].front_["loss"].tolist() == models[1].front_["loss"].tolist()
    assert models[0].score(table, labels) > 0.9


def test_a_checkpoint_refuses_lists_that_are_divided_otherwise(tmp_path):
    table = events(0)
    model = SymbolicRegressor(
        target_unit="GeV", checkpoint=tmp_path / "c", warm_start=True, **QUICK
    )
    model.fit(table, ht(table))
    moved = ak.unflatten(ak.flatten(table.Jet), np.roll(ak.num(table.Jet).to_numpy(), 1))
    with pytest.raises(ValueError, match=r"cannot resume.*Jet_"):
        model.fit({"Jet": moved, "met": table.met}, ht(table))
    with pytest.raises(ValueError, match=r"cannot resume.*irc_safe"):
        model.set_params(irc_safe=True).fit(table, ht(table))


@pytest.mark.parametrize("baseline", [["met"], []])
def test_learned_variables_pass_on_the_ordinary_columns_alone(baseline):
    table, new = (events(seed)[["Jet", *baseline]] for seed in (3, 4))
    model = SymbolicFeatures(n_formulas=1, **QUICK).fit(table, ht(table) > 150)
    result = model.transform(new)
    assert list(result) == [*baseline, "learned_1"]
    assert abs(roc_auc_score(ht(new) > 150, result["learned_1"]) - 0.5) > 0.45


def test_a_variation_may_change_the_lengths_of_lists():
    table = as_frame({"Jet_pt": [[30.0, 20.0], [50.0], []]})
    down = {"Jet_pt": [[29.0], [50.0], []]}

    def read(part):
        return {"Jet_pt": lists_of(part, "Jet_pt")}

    sample = FitData(read(table), np.zeros(3), np.ones(3))
    sample = with_variations(sample, [VariedTable(table, {"jes": down}, read)])
    sample = sample.take(np.array([1, 0]))
    layers = layered(sample, sample.columns)["Jet_pt"]
    assert layers.to_arrow().to_pylist() == [[50], [30, 20], [50], [29]]
    assert variations_of(sample).sides[0].moves.tolist() == [False, True]


def test_a_mass_in_disguise_gives_no_scale():
    table = events(0)
    table["Jet", "mass"] = 0.1 + 0.001 * table.Jet.eta
    with pytest.warns(UserWarning, match="'Jet_mass' left out as a constant with a unit"):
        SymbolicRegressor(target_unit="GeV", **QUICK).fit(table, ht(table))


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({}, {}, "pass over='Jet'"),
        ({"inputs": ["Jet_pt"]}, {}, "pass over='Jet'"),
        ({"irc_safe": True}, {}, "name a list with `over`"),
        ({"over": "Jet"}, {"Jet_eta": [[1.0], [2.0], [3.0]]}, "2 value.s. in row 0 and 'Jet_eta'"),
    ],
)
def test_mistakes_are_named(options, columns, message):
    table = {"Jet_pt": [[1.0, 2.0], [3.0], []], **columns}
    with pytest.raises(ValueError, match=message):
        SymbolicRegressor(**options).fit(table, [1, 2, 3])


def test_a_list_without_a_name_is_refused():
    with pytest.raises(ValueError, match=r"named columns, as in \{'Jet_pt': values\}"):
        SymbolicRegressor(over="Jet").fit(ak.Array([[1.0], []]), [1, 2])
