"""Variations in the sample loader, and in `dcsr compute` and `dcsr apply`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import uproot

import observables
import stats
from dcsr import Formula
from experiments.samples.naming import named_places, open_samples
from experiments.samples.normalising import normalised
from experiments.samples.options import SampleOptions
from experiments.samples.reading import Reading
from experiments.samples.rows import load
from experiments.samples.varied import load_varied

SIZES = {"signal": 400, "tt": 500, "data": 300, "herwig": 800}


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    return {
        name: pd.DataFrame(
            {
                "x": rng.normal(5 + (name == "signal"), 1, size),
                "y": rng.normal(size=size),
                "weight": rng.choice([1.0, 1.5, -0.5], size),
            }
        )
        for name, size in SIZES.items()
    }


@pytest.fixture
def folder(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in tables.items():
        table.to_parquet(f"{name}.parquet")
    return tmp_path


@pytest.fixture
def samples(folder):
    places = named_places(["signal.parquet"], ["tt.parquet", "data.parquet"])
    options = SampleOptions(cross_section=["signal=2 fb", "tt=50 fb", "data=1 fb"], luminosity=10)
    *simulated, data = normalised(open_samples(places, Reading(cut=["x > 5"])), options, places)
    return [*simulated, replace(data, observed=True)]


def yields(rows):
    return [rows.weights[rows.sample == name].sum() for name in ("signal", "tt", "data")]


def test_varied_samples_keep_the_nominal_normalisation(samples, tables):
    def expected(name, total, scale=1.0):
        table = tables[name]
        return total * table.weight[scale * table.x > 5].sum() / table.weight.sum()

    vary = [
        "x: scale x by 5%",
        "xs: normalise by +10% for tt",
        "shower: use sample herwig.parquet for tt",
        "zero: scale x by 0%",
    ]
    varied = load_varied(samples, ["x", "y"], vary=vary)
    signal, tt, data = expected("signal", 20), expected("tt", 500), expected("data", 10)
    nominal, sources = varied.of(yields)
    np.testing.assert_allclose(nominal, [signal, tt, data])
    for side, scale in zip(sources["x"], (1.05, 0.95), strict=True):
        scaled = expected("signal", 20, scale), expected("tt", 500, scale)
        np.testing.assert_allclose(side, [*scaled, data])
    np.testing.assert_allclose(sources["xs"][0], [signal, 1.1 * tt, data])
    np.testing.assert_allclose(sources["shower"][0], [signal, expected("herwig", 500), data])
    np.testing.assert_array_equal(sources["zero"], [nominal, nominal])

    plain = load(samples, ["x", "y"])
    np.testing.assert_array_equal(varied.nominal.table, plain.table)
    np.testing.assert_array_equal(varied.nominal.weights, plain.weights)
    np.testing.assert_array_equal(varied.nominal.test_events(0.3, 1), plain.test_events(0.3, 1))
    # For a fit, another sample is a change of the weights of the rows of both.
    weights = varied.for_fit(["x", "y"])["shower"]
    assert weights[varied.sample == "tt"].sum() == pytest.approx(expected("herwig", 500))


def test_another_sample_may_change_only_the_shape(samples):
    varied = load_varied(
        samples, ["x"], vary="v: use sample herwig.parquet with yield fixed for tt"
    )
    np.testing.assert_allclose(yields(varied.members("v")[0]), yields(varied.nominal))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("v: normalise by 5% for data", "never varied"),
        ("v: normalise by 5% for ttbar", "samples are signal, tt"),
        ("v: scale y by 5%", "changes nothing"),
        ("v: use sample signal.parquet for tt", "count twice"),
    ],
)
def test_a_variation_that_does_not_fit_the_samples(samples, text, message):
    with pytest.raises(ValueError, match=message):
        load_varied(samples, ["x"], vary=text)


@pytest.fixture
def validation(samples, folder):
    dataset = load(samples[:2], ["x", "y"]).dataset("signal", ["x", "y"])
    validation = stats.cross_validate(dataset, ["x", "y"], stats.Fisher(), folds=3)
    validation.selection("score").save(folder / "selection.skops")
    return validation


def test_a_varied_training_event_is_scored_out_of_fold(cli, samples, validation, folder):
    # So small a change leaves each score that of its own fold, which differs from the others'.
    vary = "v: scale y by +0.0001%"
    varied = load_varied(samples[:2], ["score"], {"score": folder / "selection.skops"}, vary=vary)
    (rows,) = varied.members("v")
    assert varied.changed("v") == ["score"]
    np.testing.assert_allclose(rows.values("score"), validation.scores, atol=1e-5)
    cli(
        "apply", "selection.skops", "tt.parquet", "--cut", "x > 5", "--vary", vary, "--out", "o.csv"
    )
    written = observables.read("o.csv")["score__v_up"]
    np.testing.assert_allclose(written, validation.scores[rows.sample == "tt"], atol=1e-5)


def test_apply_notes_a_variation_that_a_formula_does_not_see(cli, folder, tables):
    Formula.parse("x**2").renamed("f").save("f.json")
    vary = ["--vary", "x: scale x by +10%", "--vary", "y: scale y by 10%"]
    outcome = cli("apply", "f.json", "tt.parquet", *vary, "--out", "friend.root")
    written = uproot.open("friend.root")["dcsr"].arrays(library="pd")
    assert list(written) == ["f", "f__x_up"]
    np.testing.assert_allclose(written["f__x_up"], 1.21 * tables["tt"].x ** 2)
    assert "'y: scale y by 10%' changes nothing" in outcome.err


def test_compute_writes_varied_columns_that_can_be_read_back(cli, folder, tables):
    vary = ["--vary", "s: scale x by 5%", "--vary", "w: multiply weight by 1 + y/10"]
    cli("compute", "tt.parquet", "--cut", "x > 5", *vary, "--out", "out.parquet")
    table = tables["tt"][1.05 * tables["tt"].x > 5]
    wanted = {
        "entry": table.index,
        "x__s_down": 0.95 * table.x,
        "passed": table.x > 5,
        "weight": table.weight * (table.x > 5),
        "weight__s_up": table.weight,
        "weight__s_down": table.weight * (0.95 * table.x > 5),
        "weight__w_up": table.weight * (table.x > 5) * (1 + table.y / 10),
    }
    written = pd.read_parquet("out.parquet")
    for name, values in wanted.items():
        np.testing.assert_allclose(written[name], values)
    events = observables.read("out.parquet", cuts=["x > 5"])
    assert [it for it, role in events.roles().items() if role.kind == "input"] == ["x", "y"]
    again = events.varied(["x"], "s: replace x by *__s_up; replace weight by weight__s_up")
    np.testing.assert_allclose(again.weights_of("s_up"), table.weight)


@pytest.mark.parametrize(
    ("text", "message"),
    [("v: scale y by 5%", "changes nothing"), ("v: use sample herwig.parquet for tt", "'for'")],
)
def test_compute_writes_nothing_for_a_variation_that_it_cannot_show(cli, folder, text, message):
    outcome = cli("compute", "tt.parquet", "--variable", "x", "--vary", text, "--out", "out.csv")
    assert message in outcome.err
    assert not (folder / "out.csv").exists()


def test_compute_puts_a_varied_tree_beside_the_nominal_one(cli, folder):
    with uproot.recreate("trees.root") as file:
        file.mktree("nominal", {"event": np.arange(1, 6), "x": np.array([1.0, 4, 5, 6, 7])})
        file.mktree("up", {"event": np.array([4, 1, 3, 9, 2]), "x": np.array([6.5, 3, 5.5, 8, 1])})
    given = ["compute", "trees.root", "--tree", "nominal", "--cut", "x > 2", "--vary"]
    cli(*given, "v: use tree up", "--out", "out.parquet")
    written = pd.read_parquet("out.parquet")
    assert written["entry"].tolist() == [0, 1, 2, 3, 4, -1]
    assert written["weight"].tolist() == [0, 1, 1, 1, 1, 0]
    assert (written["x__v_up"] * written["weight__v_up"]).tolist() == [3, 0, 5.5, 6.5, 0, 8]
    assert "no rows for them" in cli(*given, "v: use tree up", "--out", "friend.root").err
