import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import observables
import stats
from dcsr import SymbolicClassifier, SymbolicFeatures, SymbolicRegressor
from dcsr.tables.placeholders import find_placeholders
from dcsr.tables.roles import Schema, UnclearWeightError, assign_roles, role_table
from experiments.samples.naming import named_places, open_samples
from experiments.samples.reading import Reading
from experiments.samples.roles import choose_inputs

QUICK = {"generations": 2, "population_size": 32, "n_jobs": 1, "random_state": 0}
KINDS = {
    "input": "x w m_W m_H mH n_jets nJet mt_true MCT Gender generation luminosity pt_weighted mc",
    "truth": "truth_met GenMET_pt genMet gen_pt l1_gen_pt MClepton_px B_TRUEID LHE_HT m_h mcPDG "
    "pt_true B_BKGCAT D_isSignal K_mcErrors Jet_hadronFlavour HTXS_Higgs_pt",
    "event number": "event __event__ __run__ EventInfoAuxDyn.eventNumber EvtNum runNumber entry "
    "nCandidate EventInSequence",
    "label": "label isSignal target",
    "metadata": "xsec sum_of_weights",
    "other weight": "xsec_weight puWeight totalWeight scaleFactor_ELE genWeight weight Weight",
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}


def test_each_name_has_its_role():
    roles = assign_roles(Schema(list(KIND_OF)), weighting="given")
    assert {name: role.kind for name, role in roles.items()} == KIND_OF


def test_a_count_is_a_counter_only_beside_its_list():
    names = ["nJet", "nJet_phi", "jet_n", "Track_size", "nVertices"]
    lists = ["Jet_pt", "Jet_phi", "jet_pt", "Track.PT"]
    schema = Schema(names + lists, lists)
    assert [schema.is_counter(name) for name in names] == [True] * 4 + [False]


@pytest.mark.parametrize(
    ("names", "weight"),
    [
        ("x", None),
        ("Weight KaggleWeight", "Weight"),
        ("genWeight puWeight btagWeight_CSVV2 LHEScaleWeight[] L1PreFiringWeight_Nom", "genWeight"),
        ("PSWeight[] nPSWeight", None),
        ("Jet.PT[] Jet.TauWeight[]", None),
        ("Event.Weight[]", "Event.Weight"),
        ("xsec_weight", ValueError),
        ("beamSpotWeight", ValueError),
        ("EventHeader.weight[] MCRecoAssociations.weight[]", "EventHeader.weight"),
        ("mcEventWeights[]", ValueError),
        ("genWeight lumi_wgt", ValueError),
    ],
)
def test_a_weight_is_used_unasked_only_by_an_exact_name(names, weight):
    lists = [name[:-2] for name in names.split() if name.endswith("[]")]
    schema = Schema(names.replace("[]", "").split(), lists)
    if weight is ValueError:
        with pytest.raises(UnclearWeightError):
            schema.weight()
    else:
        assert schema.weight() == weight


def roles_or_refusal(assign):
    try:
        return assign()["role"].to_dict()
    except ValueError as error:
        assert "event weight" in str(error)
        return "refused"


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(list(KIND_OF)), unique=True, max_size=6), st.booleans())
def test_commands_estimators_and_stats_agree_on_every_role(tmp_path, names, unweighted):
    random = np.random.default_rng(len(names))
    table = pd.DataFrame({name: random.uniform(1, 2, 120) for name in dict.fromkeys(["x", *names])})
    table = table.assign(**{it: np.arange(120) for it in names if KIND_OF[it] == "event number"})
    labels, weight = np.arange(120) % 2, 1 if unweighted else None
    table[labels == 1].to_parquet(tmp_path / "s.parquet")
    table[labels == 0].to_parquet(tmp_path / "b.parquet")

    def by_the_commands():
        places = named_places([str(tmp_path / "s.parquet")], [str(tmp_path / "b.parquet")])
        samples = open_samples(places, Reading(weight="1" if unweighted else None))
        samples[0].read([])
        return role_table(choose_inputs(samples, has_classes=True))

    model = SymbolicClassifier(**QUICK | {"generations": 1, "population_size": 4, "islands": 1})
    found = [
        roles_or_refusal(assign)
        for assign in (
            by_the_commands,
            lambda: model.fit(table, labels, sample_weight=weight).roles_,
            lambda: stats.Dataset.of(table, labels, weight).roles,
            lambda: stats.Dataset.from_samples(table[1::2], table[::2], weights=weight).roles,
        )
    ]
    assert all(each == found[0] for each in found)
    assert found[0] == "refused" or set(found[0]) == set(table)


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    height, weight = random.normal(1.72, 0.1, 400), random.normal(75, 12, 400)
    return pd.DataFrame({"height": height, "weight": weight, "ratio": weight / height})


def test_a_weight_of_one_leaves_the_column_as_data(cli, people, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = SymbolicRegressor(**QUICK).fit(people, people["ratio"], sample_weight=1)
    assert str(model.formula_) == "weight/height"
    people.to_csv("people.csv", index=False)
    brief = "--generations", 2, "--jobs", 1, "--weight", 1
    assert (
        "weight/height"
        in cli("evolve", "people.csv", "--target", "ratio", *brief, "--out", "a").out
    )
    assert cli("evolve", "people.csv", "--target", "weight", *brief[:4], "--out", "b").status == 0
    roles = json.loads((tmp_path / "b/results.json").read_text())["results"]["roles"]
    assert {name: it["role"] for name, it in roles.items()} == {
        "height": "input",
        "ratio": "input",
        "weight": "target",
    }
    cli("apply", "a", "people.csv", "--weight", 1, "--out", "one.parquet")
    cli("apply", "a", "people.csv", "--weight", "1/height", "--out", "other.parquet")
    one, other = pd.read_parquet("one.parquet"), pd.read_parquet("other.parquet")
    for values in (one["weight"], other["stored_weight"], other["learned"] * people["height"]):
        assert values.to_numpy() == pytest.approx(people["weight"].to_numpy())
    assert other["weight"].to_numpy() == pytest.approx(1 / people["height"].to_numpy())


@pytest.mark.parametrize("estimator", [SymbolicRegressor, SymbolicClassifier, SymbolicFeatures])
def test_the_estimators_ask_about_a_column_that_looks_like_a_weight(estimator, people):
    table, y = people.rename(columns={"weight": "xsec_weight"}), np.arange(400) % 2
    model = estimator(**QUICK | ({"n_formulas": 1} if estimator is SymbolicFeatures else {}))
    with pytest.raises(ValueError, match=r"'xsec_weight' may be the event weight.*sample_weight=1"):
        model.fit(table, y)
    roles = model.fit(table, y, sample_weight=table["xsec_weight"]).roles_
    assert roles["role"].to_dict() == {"height": "input", "xsec_weight": "weight", "ratio": "input"}


def test_a_target_keeps_neither_the_place_nor_the_unit_of_the_column_it_is_named_after(people):
    table = people[["height"]].copy()
    table.attrs["units"] = {"height": "m"}
    y = 3 * table["height"] ** 2
    with pytest.raises(ValueError, match="has no unit; give target_unit"):
        SymbolicRegressor(**QUICK).fit(table, y)
    model = SymbolicRegressor(target_unit="m**2", **QUICK).fit(table, y)
    assert model.predict(table) == pytest.approx(y.to_numpy())


def test_a_table_from_a_file_keeps_the_roles_that_its_lists_showed(tmp_path):
    table = pd.DataFrame({"x": [1.0, 2.0], "nJet": [1, 2], "Jet_pt": [[1.0], [2.0, 3.0]]})
    table.to_parquet(tmp_path / "a.parquet")
    flat = observables.read(tmp_path / "a.parquet").table()
    assert assign_roles(Schema.of(flat))["nJet"].kind == "counter"


@pytest.mark.parametrize(
    "values",
    [
        [120, 340, 999],
        np.r_[np.random.default_rng(0).exponential(60, 500).round(), 999],
        np.repeat([-1000, -500, 200, 500, 1000], 30),
        np.repeat([500, 999, 1500], 40),
        np.full(50, -1000),
    ],
)
def test_honest_values_are_no_placeholders(values):
    assert find_placeholders(np.asarray(values, float)) == {}


@pytest.mark.parametrize(("placeholder", "count"), [(-999, 1), (999, 5), (-1000, 5), (99999, 1)])
def test_placeholders_beside_a_momentum_are_found(placeholder, count):
    values = np.r_[np.random.default_rng(0).exponential(60, 500), [placeholder] * count]
    assert find_placeholders(values) == {placeholder: count}


def test_a_column_that_is_passed_as_the_weight_with_a_factor_is_no_input():
    table = pd.DataFrame(np.random.default_rng(0).random((300, 3)), columns=["x", "y", "w"])
    labels = np.arange(300) % 2
    assert stats.Dataset.of(table, labels, table["w"] / table["w"].sum()).variables == ("x", "y")
    assert stats.Dataset.of(table, labels, 1 / table["w"]).variables == ("x", "y", "w")


def test_a_flag_of_arrow_type_is_an_input():
    table = pd.DataFrame({"tagged": np.arange(300) % 3 == 0}, dtype="bool[pyarrow]")
    assert stats.Dataset.of(table, np.arange(300) % 2).inputs()["tagged"].sum() == 100


def test_vectors_that_never_vary_are_refused_by_name():
    table = pd.DataFrame({"met_x": np.zeros(30), "met_y": np.zeros(30)})
    with pytest.raises(ValueError, match="invariants of met are the same"):
        SymbolicRegressor(vectors={"met": list(table)}, **QUICK).fit(table, np.arange(30.0))


def test_a_column_of_lists_is_not_compared_with_the_labels():
    table = pd.DataFrame({"x": np.arange(60) % 7, "jets": [np.ones(n % 3) for n in range(60)]})
    assert stats.Dataset.of(table, np.arange(60) % 2).variables == ("x",)
