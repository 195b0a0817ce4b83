"""A command and its study stage give the same results from the same events and seed."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import stats
from experiments.studies import run_study

MASSES = [110, 120, 130, 140]
SAMPLES = """
title = "One stage"
seed = 3
samples.peaks = { files = "peak-*.parquet" }
samples.a = { files = "peak-110.parquet" }
samples.b = { files = "peak-120.parquet" }
samples.c = { files = "peak-130.parquet" }
samples.flat = { files = "flat.parquet" }
samples.soft = { files = "soft.parquet" }
samples.data = { files = "data.parquet", observed = true }
samples.table = { files = "yields.csv" }
[stages.only]
toys = 200
"""
EVENT_FLAGS = "--background flat.parquet soft.parquet --data data.parquet"
EVENT_KEYS = "background = ['flat', 'soft']; data = 'data'"
CASES = {
    "limit": (
        f"limit --signal 'peak-*.parquet' {EVENT_FLAGS} --variable m --bins 4 --channel jets "
        "--test-masses 115:135:10 --inject 125 --at 115 --scan-parts --no-every-strength "
        "--channel-group all=jets=0,jets=1 --channel-uncertainty jets=1=0.2",
        f"kind = 'limit'; signal = 'peaks'; {EVENT_KEYS}; variables = 'm'; bins = 4; "
        "channel = 'jets'; test_masses = '115:135:10'; inject = 125; at = 115; scan_parts = true; "
        "every_strength = false; groups.all = ['jets=0', 'jets=1']; every_workspace = true; "
        "channel_uncertainty = { 'jets=1' = 0.2 }",
    ),
    "limit-text-channel": (
        f"limit --signal peak-120.parquet {EVENT_FLAGS} --variable m --bins 2 --channel flavour "
        "--channel-uncertainty ee=0.2",
        f"kind = 'limit'; signal = 'b'; {EVENT_KEYS}; variables = 'm'; bins = 2; "
        "channel = 'flavour'; channel_uncertainty = { ee = 0.2 }",
    ),
    "limit-scaled": (
        f"limit --signal peak-120.parquet {EVENT_FLAGS} --variable m n --combine merged "
        "--edges 60 110 130 200 --signal-events 7 --background-events 40",
        f"kind = 'limit'; signal = 'b'; {EVENT_KEYS}; variables = ['m', 'n']; combine = 'merged'; "
        "edges = [60, 110, 130, 200]; signal_events = 7; background_events = 40",
    ),
    "limit-yields": (
        "limit --yields yields.csv --test-masses 125 --background-uncertainty 0.1",
        "kind = 'limit'; yield_table = 'table'; test_masses = 125; background_uncertainty = 0.1",
    ),
    "resolution": (
        f"resolution --signal peak-110.parquet peak-120.parquet peak-130.parquet {EVENT_FLAGS} "
        "--signal-masses 111 121 131 --variable m m:n --bins 4 --at 121 --checks m",
        f"kind = 'mass-fit'; signal = ['a', 'b', 'c']; {EVENT_KEYS}; bins = 4; at = 121; "
        "signal_masses = [111, 121, 131]; variables = ['m', ['m', 'n']]; workspaces = true",
    ),
    "resolution-joined": (
        "resolution --signal 'peak-1[123]0.parquet' --variable m --at 120 --no-workspaces",
        "kind = 'mass-fit'; signal = ['a', 'b', 'c']; variables = 'm'; at = 120",
    ),
    "resolution-yields": (
        "resolution --yields yields.csv --at 120",
        "kind = 'mass-fit'; yield_table = 'table'; at = 120; workspaces = true",
    ),
}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    rng = np.random.default_rng(0)

    def save(name, values, **columns):
        size = len(values)
        table = {"m": values, "n": rng.normal(values, 10), "jets": rng.integers(2, size=size)}
        table["flavour"] = np.resize(["ee", "mumu"], size)
        pd.DataFrame(table | columns).to_parquet(f"{name}.parquet")

    for mass in MASSES:
        save(f"peak-{mass}", rng.normal(mass, 10, 800), m_h=float(mass), weight=0.03)
    save("flat", rng.uniform(60, 200, 2000), weight=0.02)
    save("soft", rng.normal(90, 20, 900), weight=rng.choice([-0.01, 0.01], 900, p=[0.1, 0.9]))
    save("data", rng.uniform(60, 200, 50), event=np.arange(7000, 7050))
    edges = np.linspace(80, 170, 7)
    signal = np.ravel([40 * stats.peak_shares(edges, mass, 12) for mass in MASSES])
    table = {"mass": np.repeat(MASSES, 6), "signal": signal, "background": 9, "observed": 10}
    pd.DataFrame(table).to_csv("yields.csv", index=False)


def results(folder):
    return json.loads(Path(folder, "results.json").read_bytes())["results"]


def workspaces(folder):
    return {path.name: path.read_bytes() for path in Path(folder).glob("workspaces/*")}


@pytest.mark.parametrize("case", CASES)
def test_a_command_equals_its_stage(cli, case):
    flags, keys = CASES[case]
    outcome = cli(*shlex.split(flags), "--toys", 200, "--seed", 3, "--jobs", 1, "--out", "command")
    assert outcome.status == 0, outcome.err
    Path("study.toml").write_text(SAMPLES + keys.replace("; ", "\n"))
    assert run_study("study.toml", "study", jobs=1, cache=Path("cache")).numbers
    from_command = results("command")
    roles = from_command.pop("roles")
    assert "--yields" not in flags or roles == results("study")["roles"]["table"]
    assert from_command == results("study")["stages"]["only"]["details"]
    assert workspaces("command") == workspaces("study/stages/only")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("limit --yields yields.csv --bins 3", "--bins is for samples of events"),
        (
            "limit --yields yields.csv --data data.parquet",
            "--data is for event files, not --yields",
        ),
        ("limit --yields yields.csv --inject 1", "--inject: 1 is not among the test masses"),
        ("limit --yields yields.csv --test-masses 125,5", "may have a decimal comma"),
        ("resolution --signal flat.parquet --variable m --target x", "--target: no column 'x'"),
        ("limit --signal flat.parquet --edges 3 2", "--edges: bin edges must be"),
        ("limit --signal flat.parquet --variable m", "a limit needs --background"),
        ("resolution --signal flat.parquet --variable m", "with --target or --signal-masses"),
    ],
)
def test_a_command_words_its_errors_as_flags(cli, flags, message):
    assert message in cli(*flags.split()).err


def test_only_a_key_that_splits_events_takes_text():
    keys = "kind = 'limit'\nsignal = 'b'\nbackground = 'flat'\nchannel = 'flavour'\n"
    Path("study.toml").write_text(f"{SAMPLES}{keys}variables = 'flavour'")
    with pytest.raises(ValueError, match="variables: 'flavour' does not hold one number"):
        run_study("study.toml", "study", jobs=1, cache=Path("cache"))
