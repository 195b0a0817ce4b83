import json

import numpy as np
import pandas as pd
import pytest

import observables
from dcsr import Formula
from experiments.commands.dispatch import COMMANDS, app
from experiments.samples.reading import Reading
from experiments.store.learned import save_reading


@pytest.mark.parametrize("command", COMMANDS)
def test_files_and_names_may_follow_their_option_in_a_row(command):
    shared = {"--variable", "--add", "--signal", "--background", "--exclude", "--observable"}
    arguments = app[command].assemble_argument_collection()
    assert not [
        it.name for it in arguments if it.name in shared and not it.parameter.consume_multiple
    ]


def test_likelihood_commands_refuse_runs_that_differ(cli, tmp_path):
    pd.DataFrame({"x": [1.0, 2], "m_h": [120.0, 130]}).to_parquet(tmp_path / "s.parquet")
    runs = [tmp_path / "a", tmp_path / "b"]
    for factor, run in enumerate(runs, 2):
        save_reading(Reading(define=[f"y={factor}*x"]), run)
        Formula.parse("y").save(run / "formula.json")
    outcome = cli("resolution", "--signal", tmp_path / "s.parquet", "--add", *runs)
    assert "the runs differ on --define y=3*x" in outcome.err


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".root"])
def test_whole_numbers_in_one_file_and_fractions_in_the_next(cli, tmp_path, suffix):
    files = [tmp_path / name for name in ("a.parquet", "b.csv", "c.csv")]
    pd.DataFrame({"event": [2**60 + 1], "run": 1, "x": 1}).to_parquet(files[0])
    files[1].write_text("event,run,x\n2,1,2\n")
    files[2].write_text("event,run,x\n3,1.5,2.5\n")
    out = tmp_path / f"out{suffix}"
    outcome = cli("compute", *files, "--variable", "x", "run", "--out", out)
    assert "Wrote 3 rows" in outcome.out, outcome.err
    found = observables.read(out).table(["event", "run", "x"]).to_dict("list")
    assert found == {"event": [2**60 + 1, 2, 3], "run": [1, 1, 1.5], "x": [1, 2, 2.5]}


def test_bdt_figures_count_events_and_not_rows(cli, tmp_path):
    def errors(copies):
        rng, options = np.random.default_rng(0), []
        for name, centre in (("signal", 1), ("background", 0)):
            table = pd.DataFrame({"event": range(400), "x": rng.normal(centre, 1, 400).round(1)})
            pd.concat([table] * copies).to_parquet(tmp_path / f"{name}.parquet")
            options += [f"--{name}", tmp_path / f"{name}.parquet"]
        out = tmp_path / str(copies)
        outcome = cli("bdt", *options, "--mass", "x", "--rank-only", "--jobs", 1, "--out", out)
        assert outcome.status == 0, outcome.err
        found = json.loads((out / "results.json").read_text())["results"]
        assert found["samples"][0]["effective_events"] == 400
        return [it["max_sic"]["error"] for it in (found["ranking"][0], found["mass_window"])]

    assert errors(2) == pytest.approx(errors(6))
