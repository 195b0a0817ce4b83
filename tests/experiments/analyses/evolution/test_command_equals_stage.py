"""`dcsr evolve` and its study stages give one result from the same events, settings and seed."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from experiments.samples.rows import held_out
from experiments.store.runs import load_formula, load_front
from experiments.studies import check_study, run_study

SEARCH_FLAGS = "--generations 3 --population-size 32 --islands 2 --max-size 9 --seed 4 --jobs 1"
STUDY = """
title = "One stage"
seed = 4
samples.signal.files = "signal.parquet"
samples.more.files = "more.parquet"
samples.flat.files = "flat.parquet"
samples.soft.files = "soft.parquet"
[stages.learned]
generations = 3
population_size = 32
islands = 2
max_size = 9
"""


@pytest.fixture(autouse=True)
def tables(tmp_path, monkeypatch):
    """One weight in twenty is negative, and `gappy` is missing in a tenth of the events."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DCSR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    rng, tables = np.random.default_rng(0), {}
    for name, hardness in {"signal": 1.3, "more": 1.3, "flat": 1, "soft": 0.8}.items():
        a, b = rng.gamma(8, 6 * hardness, 1500), rng.gamma(8, 6, 1500)
        table = pd.DataFrame({"a": a, "b": b, "m": (a + b) * rng.normal(1, 0.05, 1500)})
        table["gappy"] = np.where(rng.random(1500) < 0.1, np.nan, a * rng.normal(1, 0.1, 1500))
        table.attrs["units"] = dict.fromkeys(table, "GeV")
        table["weight"] = rng.choice([-1.0, 1, 2], 1500, p=[0.05, 0.75, 0.2])
        table["bare"] = rng.random(1500)
        table.to_parquet(f"{name}.parquet")
        tables[name] = table
    return tables


def stage(keys):
    Path("study.toml").write_text(STUDY + keys)
    return run_study("study.toml", "study", jobs=1).numbers


def command(cli, flags):
    """The scores on test events, once the formulas are known to be those of the stage."""
    outcome = cli("evolve", *shlex.split(f"{flags} {SEARCH_FLAGS}"), "--out", "run")
    assert outcome.status == 0, outcome.err
    assert load_formula("run") == load_formula("study/stages/learned")
    assert load_front("run") == load_front("study/stages/learned")
    return json.loads(Path("run/results.json").read_bytes())["results"]["test"].values()


@pytest.mark.parametrize("runs", [1, 2])
def test_a_regression(cli, runs):
    numbers = stage(f"""
        kind = "learn-formula"
        signal = "signal"
        target = "m"
        exclude = "gappy"
        loss = "relative"
        rivals = "a"
        runs = {runs}
    """)
    flags = f"signal.parquet --target m --exclude gappy --loss relative --compare a --runs {runs}"
    for prefix, row in zip(("learned", "learned.rivals.a"), command(cli, flags), strict=True):
        assert vars(numbers[f"{prefix}.relative_error"]) == pytest.approx(row["relative error"])
        assert vars(numbers[f"{prefix}.slope"]) == pytest.approx(row["slope"])


def test_a_discriminant(cli):
    numbers = stage("""
        kind = "learn-discriminant"
        signal = "signal"
        background = ["flat", "soft"]
        inputs = ["gappy", "b"]
        rivals = "m"
    """)
    flags = (
        "--signal signal.parquet --background flat.parquet soft.parquet --variable gappy b "
        "--compare m --test-fraction 0.7 --drop-missing training --sic-cut window"
    )
    for prefix, row in zip(("learned", "learned.rivals.m"), command(cli, flags), strict=True):
        assert vars(numbers[f"{prefix}.auc"]) == pytest.approx(row["AUC"])
        assert vars(numbers[f"{prefix}.max_sic"]) == pytest.approx(row["maximum SIC"])


def test_test_events_without_a_value_fail_every_cut(tables):
    numbers = stage("""
        kind = "learn-discriminant"
        signal = "signal"
        background = "flat"
        inputs = "gappy"
    """)
    tests = [tables[name][held_out(tables[name], 0.7, 4)] for name in ("signal", "flat")]
    formula = load_formula("study/stages/learned")
    signal, background = (np.nan_to_num(formula(test), nan=-1e30) for test in tests)
    wins = (1 + np.sign(signal[:, None] - background)) / 2
    expected = np.average(wins, weights=np.outer(*(test["weight"] for test in tests)))
    assert numbers["learned.auc"].value == pytest.approx(expected)


def test_a_stage_learns_from_several_signals_and_from_an_earlier_formula(tables):
    numbers = stage("""
        kind = "learn-formula"
        signal = ["signal", "more"]
        target = "m"
        inputs = ["a", "b"]
        [stages.again]
        kind = "learn-formula"
        signal = "more"
        target = "m"
        inputs = "learned"
        known = "learned"
        generations = 1
        max_size = 3
    """)
    assert load_formula("study/stages/learned").seen(tables["more"]).sum() == 1200
    assert numbers["again.is_known"].value == 1
    assert numbers["again.relative_error"].value == pytest.approx(0.04, abs=0.01)


@pytest.mark.parametrize(
    ("keys", "flags", "as_keys", "as_flags"),
    [
        ("window = 5", "--window 5", 'window is for loss = "resolution"', "--loss resolution"),
        ('inputs = "bare"', "--variable bare", "units = false", "--no-units"),
    ],
)
def test_a_refusal_names_keys_or_flags(cli, keys, flags, as_keys, as_flags):
    Path("study.toml").write_text(
        f'{STUDY}kind = "learn-formula"\nsignal = "signal"\ntarget = "m"\n{keys}'
    )
    with pytest.raises(ValueError, match=as_keys):
        check_study("study.toml")
    outcome = cli("evolve", "signal.parquet", "--target", "m", *flags.split(), "--out", "run")
    assert as_flags in outcome.err
