"""`--over` from each kind of file, through to the commands that use what was learned."""

import json
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot
from matplotlib.figure import Figure

from dcsr import Formula
from dcsr.tables.frames import as_frame
from dcsr.tables.roles import with_role
from experiments.analyses.checks.list_variables import list_variables
from experiments.samples.lists import list_roles
from experiments.samples.naming import named_places, open_samples
from experiments.samples.reading import Reading

QUICK = ["--generations", 2, "--population-size", 32, "--islands", 1, "--jobs", 1]
GOOD = ["--map", "good=Jet[Jet_pt > 30 GeV]", "--unit", "Jet*=GeV"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)


def jets(seed, size=400, mean=3, spread=1.5):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(mean, size)
    pt = 15 + rng.exponential(40, total := counts.sum())
    angles = {it: rng.normal(0, spread, total).clip(-3, 3) for it in ("eta", "phi")}
    return ak.unflatten(ak.zip({"pt": pt, **angles}), counts)


def ht(of, scale=1.0):
    return ak.sum(scale * of.pt[scale * of.pt > 30], axis=1).to_numpy()


def write_nano(path, of, **columns):
    with uproot.recreate(path) as file:
        types = {"Jet": of.type.content, **dict.fromkeys(columns, "float64")}
        file.mktree("Events", types).extend({"Jet": of, **columns})


def test_a_sum_over_selected_jets_is_found_and_applies_to_cartesian_ones(cli):
    write_nano("nano.root", own := jets(0), total=ht(own))
    options = ["--target", "total", "--unit", "total=GeV", "--over", "good", *GOOD, *QUICK]
    done = cli("evolve", "nano.root", *options, "--out", "run")
    assert done.status == 0, done.err
    assert Formula.load("run/formula.json").inputs == ("good_pt",)

    new = jets(1)
    parts = {"Px": np.cos(new.phi), "Py": np.sin(new.phi), "Pz": np.sinh(new.eta)}
    ak.to_parquet(
        ak.Array({f"Jet.{k}": 1000 * new.pt * it for k, it in parts.items()}), "new.parquet"
    )
    options = ["--unit", "Jet*=MeV", "--vary", "jes: scale jet by 10%"]
    done = cli("apply", "run", "new.parquet", *options, "--out", "out.parquet")
    assert done.status == 0, done.err
    table = pd.read_parquet("out.parquet")
    assert table["learned"].to_numpy() == pytest.approx(ht(new))
    assert table["learned__jes_up"].to_numpy() == pytest.approx(ht(new, 1.1))


def test_a_bdt_learns_over_lists_and_its_selection_scores_other_events(cli):
    for seed, (name, mean) in enumerate({"sig": 6, "bg": 2, "new": 6}.items()):
        noise = np.random.default_rng(seed + 9).normal(size=300)
        write_nano(f"{name}.root", jets(seed, 300, mean), noise=noise)
    options = ["--variable", "noise", "--unit", "noise=", "--learn", 1, "--over", "good", *GOOD]
    options += ["--learn-from", "good_*"]
    options += ["--folds", 2, "--param", "trees=10", "--vary", "jes: scale jet by 3%", *QUICK]
    done = cli("bdt", "--signal", "sig.root", "--background", "bg.root", *options, "--out", "bdt")
    assert done.status == 0, done.err
    results = json.loads(Path("bdt/results.json").read_text())["results"]
    assert results["roles"]["good_pt"]["role"] == "input"
    for name in ("new", "bg"):
        done = cli("apply", "bdt", f"{name}.root", "--out", f"{name}.parquet")
        assert done.status == 0, done.err
    signal, background = (pd.read_parquet(f"{it}.parquet")["bdt"] for it in ("new", "bg"))
    assert (signal > background).mean() > 0.75


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "add --over Jet"),
        (["--variable", "Jet_pt"], "pass --over Jet"),
        (["--over", "Jets"], "the lists are Jet"),
        (["--over", "Jet=pt,mass"], "no field 'mass'; --over may choose from pt, eta, phi"),
        (["--over", "Jet[Jet_pt >= 30]"], "--map 'chosen=Jet[Jet_pt >= 30]' and --over chosen"),
    ],
)
def test_the_way_to_use_a_list_is_told(cli, options, message):
    write_nano("nano.root", own := jets(0, 50), total=ht(own))
    done = cli("evolve", "nano.root", "--target", "total", *options, "--out", "run")
    assert done.status != 0
    assert message in " ".join(done.err.split())


@pytest.mark.parametrize(
    ("file", "name", "fields"),
    [
        ("inputConvert1.hepmc", "visible", "pt eta phi m"),
        ("pylhe-testfile-pythia-6.413-ttbar.lhe", "jet", "pt eta phi m"),
        ("uproot-HZZ.root", "Muon", "pt eta phi m charge Iso"),
    ],
)
def test_the_default_fields_of_public_files(data, file, name, fields):
    samples = open_samples(named_places([str(data / "public" / file)], []), Reading(), [])
    roles = list_roles(samples, {name: []})
    assert with_role(roles, "input") == [f"{name}_{it}" for it in fields.split()]


def test_only_a_narrow_list_gets_the_shapes_of_a_jet():
    fields = {"c": ["pt", "eta", "phi"]}
    narrow, wide = (jets(0, 40, 12, spread) for spread in (0.1, 1.5))
    found = list_variables(as_frame({"c": narrow}), fields)
    # The catalogue and the sum over pairs compute the mass independently.
    by_pairs = next(it for name, it in found.items() if "cosh" in name)
    assert found["m of c"].to_numpy() == pytest.approx(by_pairs.to_numpy())
    assert "m of c" not in list_variables(as_frame({"c": wide}), fields)
    safe = list_variables(as_frame({"c": narrow}), fields, irc_safe=True)
    assert {"sum(1 for i in c)", "ptd of c"} <= set(found) - set(safe)
