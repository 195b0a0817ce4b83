"""Whatever release 0.3.0 stored opens whole, and gives the values that it gave then.

`store.py` made the files in `0.3.0/`. A failure here calls for a migration, never for new files.
"""

import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import observables
import stats
from dcsr import Formula, SymbolicRegressor
from experiments.simulation import summary
from experiments.studies import run_study

STORED = Path(__file__).with_name("0.3.0")
COMMANDS = json.loads((STORED / "commands.json").read_bytes())
RUNS = [*COMMANDS, "study/stages/formula", "study/stages/score"]
EVOLVED = "regression", "defined", "discriminant", "experiment"

# A checkpoint of another release opens with a warning that says so.
pytestmark = pytest.mark.filterwarnings("ignore:the checkpoint is from another release")


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    """Each test works in its own copy of the files, since resuming changes them."""
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


@pytest.fixture
def run(cli):
    def printed(command):
        outcome = cli(*shlex.split(command))
        assert outcome.status == 0, outcome.err
        return " ".join((outcome.out + outcome.err).split())

    return printed


def read_json(path):
    return json.loads(Path(path).read_bytes())


def classes(suffix=""):
    return [f"signal{suffix}.parquet", f"background{suffix}.parquet"]


def training_events():
    return pd.concat(map(pd.read_parquet, classes()), ignore_index=True)


def test_formulas_keep_their_values_and_units():
    table = pd.read_parquet("new.parquet").astype(float)
    a, b, phi = table.a, table.b, table.phi
    expected = {
        "named-parts": 1000 * (np.sqrt(2 * a * b * (1 - np.cos(phi))) + (a + b) ** 2 / 80.4 - 5),
        "operator": np.hypot(a, 2 * b),
        "no-units": a / (1 + np.exp(-phi)),
        "fitted": 0.75 * (phi * np.exp(-0.003 * phi**4) + 0.4) * np.sqrt(a * b),
    }
    for name, values in expected.items():
        formula = Formula.load(f"python/{name}.json")
        assert formula(table) == pytest.approx(values.to_numpy(), rel=1e-12)
    formula = Formula.load("python/named-parts.json")
    assert (formula.name, formula.unit, formula.units["a"]) == ("named_parts", "MeV", "GeV")
    assert "ht" in str(formula)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_gives_its_training_events_and_new_ones_the_same_values(name, run):
    """For a selection these are out-of-fold scores, so it must recognise its training events."""
    source = f"{name}/selection.skops" if name.startswith("bdt") else name
    values = []
    for file in (*classes("-numbered" if name == "bdt-numbered" else ""), "new.parquet"):
        run(f"apply {source} {file} --name value --out with-{file}")
        values += pd.read_parquet(f"with-{file}")["value"].tolist()
    assert values == pytest.approx(pd.read_parquet("applied.parquet")[name].tolist(), rel=1e-9)


@pytest.mark.parametrize("name", ["trees", "fisher"])
def test_a_selection_saved_in_python_scores_its_training_events_out_of_fold(name):
    selection = stats.Selection.load(f"python/{name}.skops")
    expected = pd.read_parquet("python/out-of-fold.parquet")[name].to_numpy()
    assert selection(training_events()) == pytest.approx(expected, rel=1e-9)
    selection.save("again.skops")
    assert stats.Selection.load("again.skops")(training_events()) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "count"), [("bdt", 0), ("bdt-search", 600), ("bdt-learn", 0)])
def test_a_selection_knows_the_events_that_chose_its_inputs(name, count):
    selection = stats.Selection.load(f"{name}/selection.skops")
    assert selection.seen(training_events()).sum() == count
    assert not selection.seen(pd.read_parquet("new.parquet")).any()


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("regression", 320),
        ("discriminant", 317),
        ("experiment", 320),
        ("bdt-search", 300),
        ("study/stages/formula", 114),
    ],
)
def test_a_limit_leaves_out_the_events_that_an_added_run_has_seen(name, count, run):
    printed = run(
        "limit --signal signal.parquet --background background.parquet "
        f"--add {name} --bins 2 --signal-events 5 --background-events 20 --toys 100"
    )
    assert f"{count} of 400 signal events" in printed


def test_a_bdt_is_not_judged_on_the_events_that_an_added_run_has_seen(run):
    printed = run(f"{COMMANDS['bdt']} --add discriminant --out new")
    assert re.search(r"\b640 events", printed + Path("new/report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EVOLVED)
def test_each_formula_of_a_front_can_be_exported(name, run):
    for row in read_json(f"{name}/front.json")["front"]:
        assert row["formula"]["text"] in run(f"export {name} --size {row['size']} --to text")


@pytest.mark.parametrize("name", EVOLVED)
def test_an_evolution_resumes(name, run):
    """The history goes on from the stored one, which a fresh start would not repeat."""
    before = pd.read_csv(f"{name}/history.csv")
    run(re.sub(r"--generations \d", "--generations 4", COMMANDS[name]) + f" --out {name} --resume")
    assert read_json(f"{name}/settings.json")["generations"] == 4
    if name != "experiment":
        after = pd.read_csv(f"{name}/history.csv")
        assert len(after) > len(before)
        pd.testing.assert_frame_equal(after[before.columns][: len(before)], before)


def test_a_checkpoint_saved_in_python_resumes():
    signal = pd.read_parquet("signal.parquet")
    X, y = signal[["a", "b", "phi"]], signal["m"]
    model = SymbolicRegressor(
        generations=2,
        population_size=24,
        islands=2,
        random_state=1,
        n_jobs=1,
        checkpoint="python/checkpoint.json.gz",
        warm_start=True,
    )
    # Only the checkpoint can tell that three generations are spent already.
    with pytest.raises(ValueError, match=r"\b3\b"):
        model.fit(X, y)
    model.set_params(generations=4).fit(X, y)
    assert model.generations_ == 4
    assert np.std(model.predict(X) - y) < 1.1 * np.std(Formula.load("python/fitted.json")(X) - y)


def test_a_variable_search_resumes(run):
    """A merit that no training would give shows that the stored one is used."""
    checkpoint = read_json("bdt-search/search.json")
    worst = min(checkpoint["sets"], key=lambda entry: entry[1])
    worst[1] = 99.0
    Path("bdt-search/search.json").write_text(json.dumps(checkpoint))
    run(f"{COMMANDS['bdt-search']} --out bdt-search --resume --overwrite")
    assert sorted(stats.Selection.load("bdt-search/selection.skops").inputs) == worst[0]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "root"])
def test_computed_columns_open(suffix):
    source = pd.read_parquet("new.parquet").query("a > 50").astype(float)
    events = observables.read(f"computed.{suffix}", cuts=["passed"] if suffix == "root" else [])
    table = events.table(["a", "phi", "c", "area"], weighted=True)
    expected = source.assign(c=source.a + source.b, area=source.a * source.b)[table.columns]
    assert table.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-6)
    assert "weight" in table
    # Release 0.3.0 left GeV and radians out of a CSV file's header.
    if suffix != "csv":
        assert events.table(["area > 1e9 MeV^2"]).sum().item() == (expected.area > 1000).sum()
        assert (table.attrs["units"]["c"], table.attrs["units"]["phi"]) == ("GeV", "rad")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_column_in_mev_keeps_its_unit(suffix):
    events = observables.read(f"mixed.{suffix}", cuts=["pt > 30 GeV", "tag == 'mu'"])
    assert events.table(["met"])["met"].tolist() == [12.25]


def test_a_generated_sample_opens_with_its_weights_and_its_record():
    stored = pd.read_parquet("generated.parquet")
    table = observables.read("generated.parquet").table(["l1_pt", "s_mass", "m_h"], weighted=True)
    assert table["l1_pt"].to_numpy() == pytest.approx(stored["l1_pt"].to_numpy())
    assert table.attrs["units"]["s_mass"] == "GeV"
    assert table["weight"].sum() == pytest.approx(2040.423485)
    totals = {each.mass: each.total for each in summary(stored).cross_sections}
    assert totals == pytest.approx(table.groupby("m_h")["weight"].sum().to_dict())


def test_cached_events_open_but_are_simulated_again(run):
    """Release 0.3.0 left some branching ratios out of their weights."""
    chunks = sorted(Path("cached/samples").iterdir())
    cached = observables.read(chunks).table(["l1_pt"])["l1_pt"]
    assert sorted(cached) == pytest.approx(sorted(pd.read_parquet("generated.parquet")["l1_pt"]))
    if not find_spec("pythia8mc"):
        pytest.skip("Pythia is not installed")
    run("generate hww --mass 130,160 --events 15 --jobs 1 --cache cached --out again.parquet")
    assert len(list(Path("cached/samples").glob("*.parquet"))) == 2 * len(chunks)


def test_a_study_file_gives_the_same_numbers():
    stored = read_json("study-numbers.json")
    done = run_study("study.toml", "again", jobs=1)
    assert done.numbers.keys() >= stored.keys()
    for name, before in stored.items():
        # A later release may search, split and draw its toys differently.
        tolerance = 1e-6 if name.startswith("shapes.") else 0.25
        assert done.numbers[name].value == pytest.approx(before["value"], rel=tolerance), name
