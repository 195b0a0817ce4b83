"""What reports say of a learned variable: data, the ceiling, its likeness and its short form."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import experiments
import stats
from dcsr import Formula
from experiments.studies import run_study

SAMPLES = "--signal signal.parquet --background bg.parquet --variable a b --jobs 1"
SEARCH = "--generations 2 --population-size 32"
EVOLVE, BDT = f"evolve {SAMPLES} {SEARCH}", f"bdt {SAMPLES} --folds 2 --param trees=10"
DATA = "--data data.parquet --control-region 'top=n >= 2' --luminosity 1"
STUDY = """
title = "Blind"
[samples.signal]
files = "signal.parquet"
[samples.bg]
files = "bg.parquet"
[samples.data]
files = "data.parquet"
observed = true
[stages.f]
kind = "learn-discriminant"
signal = "signal"
background = "bg"
data = "data"
control_regions = { top = "n >= 2" }
inputs = ["a", "b"]
generations = 2
population_size = 32
"""


def events(seed, size, hardness=1.0):
    rng = np.random.default_rng(seed)
    a, b = rng.gamma(8, [[6 * hardness], [6 / hardness]], (2, size))
    table = pd.DataFrame({"a": a, "b": b, "n": rng.integers(0, 4, size)})
    table.attrs["units"] = {"a": "GeV", "b": "GeV", "n": ""}
    return table


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Runs a command, and gives its results and all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    signs = np.where(np.arange(2000) % 10, 1, -1)
    events(0, 2000, 1.3).assign(weight=signs / 100).to_parquet("signal.parquet")
    events(1, 2000).assign(weight=signs / 2).to_parquet("bg.parquet")
    events(2, 800).to_parquet("data.parquet")

    def results(command):
        outcome = cli(*shlex.split(command), "--out", "run", "--overwrite")
        assert outcome.status == 0, outcome.err
        found = json.loads(Path("run/results.json").read_bytes())["results"]
        return found, outcome.out + outcome.err

    return results


def add_excess_in_the_signal_region():
    pd.concat([events(2, 800), events(3, 555, 2).assign(n=0)]).to_parquet("data.parquet")


@pytest.mark.parametrize(("command", "name"), [(EVOLVE, "learned"), (BDT, "bdt")])
def test_the_signal_region_is_blind_until_asked(command, name, run):
    before, printed = run(f"{command} {DATA}")
    page = Path("run/report.html").read_text()
    top = before["data"]["regions"]["top"][name]
    simulated = pd.read_parquet("bg.parquet").query("n >= 2")
    assert sum(top["observed"]) == (events(2, 800).n >= 2).sum()
    assert sum(top["expected"]) == pytest.approx(simulated.weight.sum())
    assert top["goodness"]["p_value"] > 0.01
    add_excess_in_the_signal_region()
    after, again = run(f"{command} {DATA}")
    assert after == before
    assert "1,355" not in again
    assert "data.parquet" not in printed
    assert (
        Path("run/report.html").read_text().split("generations tried")[0]
        == (page.split("generations tried")[0])
    )
    signal = run(f"{command} {DATA} --unblind")[0]["data"]["regions"]["signal"][name]
    assert sum(signal["observed"]) == (events(2, 800).n < 2).sum() + 555
    assert sum(signal["expected"]) == pytest.approx(800 - simulated.weight.sum())
    assert signal["goodness"]["p_value"] < 1e-6


def test_a_study_does_not_count_its_blind_data(run):
    Path("study.toml").write_text(STUDY)

    def results():
        run_study("study.toml", "study", jobs=1, cache=Path("cache").resolve(), overwrite=True)
        found = json.loads(Path("study/results.json").read_bytes())["results"]
        del found["samples"]["data"]["files"]
        return found

    before = results()
    add_excess_in_the_signal_region()
    assert results() == before
    assert before["numbers"]["f.data.top.p_value"]["value"] > 0.01
    assert "1,355" not in Path("study/report.html").read_text()


def test_a_control_region_is_not_learned_from(run):
    cut = run(f"{BDT} --cut 'n < 2' --luminosity 1")[0]
    assert run(f"{BDT} {DATA}")[0]["selection"] == cut["selection"]


@pytest.mark.parametrize(
    ("command", "name"),
    [(BDT, "bdt"), (EVOLVE, "learned"), (f"{EVOLVE.replace(' a b', ' b')} --target a", "learned")],
)
def test_variations_widen_the_band_and_move_events_between_regions(command, name, run):
    regions = "--data data.parquet --control-region 'hard=b > 50 GeV' --luminosity 1"
    vary = "--vary 'rate: normalise by 20% for bg' --vary 'scale: replace b by 1.1*b'"
    found = run(f"{command} {regions} {vary}")[0]["data"]["regions"]["hard"][name]
    expected, (scaled,) = np.array(found["expected"]), found["varied"]["scale"]
    simulated = pd.read_parquet("bg.parquet").query("1.1*b > 50")
    assert sum(scaled) == pytest.approx(simulated.weight.sum())
    parts = found["simulation_errors"], 0.2 * expected, scaled - expected
    np.testing.assert_allclose(found["errors"], np.linalg.norm(parts, axis=0))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--data data.parquet", "needs --control-region"),
        ("--unblind", "needs --data"),
        ("--data data.parquet --control-region 'signal=n > 1'", "cannot be called 'signal'"),
        ("--data data.parquet --control-region 'top=nb > 1'", "nb"),
    ],
)
def test_refusals(flags, message, run, cli):
    outcome = cli(*shlex.split(f"{EVOLVE} {flags} --out run"))
    assert outcome.status != 0
    assert message in outcome.err


def test_a_mass_variable_is_recognised_and_its_short_form_can_be_applied(run, cli):
    table = pd.read_parquet(Path(experiments.__file__).parent / "data" / "hww.parquet")[:4000]
    table.to_parquet("hww.parquet")
    command = f"evolve hww.parquet --target m_h --loss relative {SEARCH} --jobs 1"
    results, printed = run(f"{command} --variable s_mass --operators '*'")
    assert "learned is 100% correlated with s_mass, and 100% at equal m_h." in printed
    assert "mt_approx" in [it["name"] for it in results["resemblances"]["learned"]["closest"]]

    results, _ = run(command)
    short = Formula.load("run/short.json")
    assert cli("apply", "run/short.json", "hww.parquet", "--out", "new.parquet").status == 0
    test = pd.read_parquet("new.parquet")[~short.seen(table)]
    row = results["short"]["test"]
    error = stats.relative_error(test["learned_short"], test["m_h"])
    assert row["relative error"]["value"] == pytest.approx(error.value)
    # Trees that ignored the units would reach 0.10.
    assert 0.16 < results["ceiling"]["relative error"]["value"] < 0.2


def test_a_window_takes_its_sign_from_the_training_events(run):
    """On the test events alone, the rival is reversed."""
    run(EVOLVE)
    for name in ("signal.parquet", "bg.parquet"):
        table = pd.read_parquet(name)
        signs = np.where(Formula.load("run/formula.json").seen(table), 1, -1)
        table.assign(rival=signs * np.log(table.a / table.b)).to_parquet(name)
    rows = run(f"{EVOLVE} --compare rival --sic-cut window")[0]["test"]
    assert rows["rival"]["AUC"]["value"] < 0.3
