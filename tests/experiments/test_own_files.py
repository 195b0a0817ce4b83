"""No command removes or replaces a file that it reads or that dcsr did not write."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcsr import Formula
from dcsr.tables.files import locked
from experiments.cli import main
from experiments.report import page as report
from experiments.store.run_folder import MANIFEST_FILE

SEARCH = "--target", "y", "--generations", 1, "--population-size", 8, "--jobs", 1
EVOLVE = "evolve", "s.csv", *SEARCH
SAMPLES = "--signal", "s.csv", "--background", "b.csv", "--jobs", 1
BDT = "bdt", *SAMPLES, "--search", 2, "--rank-only", "--classifier", "LogisticRegression"
LIMIT = "limit", *SAMPLES, "--variable", "x", "--toys", 100
STUDY = "study", "study.toml", "--jobs", 1, "--cache", "cache"
STUDY_FILE = """
title = "One ranking"
[samples.signal]
files = ["s.csv"]
[samples.background]
files = ["b.csv"]
[stages.rank]
kind = "ranking"
signal = "signal"
background = "background"
inputs = ["x"]
"""


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    for name, mean in (("s", 1), ("b", 0)):
        table = pd.DataFrame(rng.normal(mean, 1, (400, 3)), columns=list("xyz"))
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "study.toml").write_text(STUDY_FILE)
    arguments = "evolve", folder / "s.csv", *SEARCH, "--runs", 2, "--out", folder / "run"
    assert main(list(map(str, arguments))) == 0
    return folder


@pytest.fixture(autouse=True)
def here(prepared, tmp_path, monkeypatch):
    shutil.copytree(prepared, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def assert_refused(cli, message, *arguments):
    before = contents()
    outcome = cli(*arguments)
    assert outcome.status == 2 and message in outcome.err
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (EVOLVE, "history.csv"),
        (EVOLVE, "settings.json"),
        ((*EVOLVE, "--runs", 2), "convergence.csv"),
        (("demo",), "report.html"),
        (BDT, "formula.json"),
        (LIMIT, "workspaces/model.json"),
        (LIMIT, "workspaces"),
        (("resolution", *SAMPLES), "results.json"),
        (STUDY, "study.used.toml"),
        (STUDY, "stages/rank/formula.json"),
    ],
)
def test_a_file_of_the_users_in_the_way_is_refused(cli, command, name):
    Path("mine", name).parent.mkdir(parents=True)
    Path("mine", name).write_text("{}")
    assert_refused(cli, f"{name} was not written by", *command, "--out", "mine", "--overwrite")


def test_an_input_with_a_name_that_other_runs_use_is_left_alone(cli):
    shutil.copy("s.csv", "runs.csv")
    before = contents()
    assert cli("evolve", "runs.csv", *SEARCH, "--out", ".", "--overwrite").status == 0
    assert before.items() <= contents().items()


@pytest.mark.parametrize(
    "arguments",
    [
        (*EVOLVE, "--start", "run", "--out", "run"),
        (*EVOLVE, "--start", "link.json", "--out", "run"),
        ("evolve", "run/r*.csv", *SEARCH, "--out", "run"),
        ("export", "run", "--out", "run/formula.json"),
        ("export", "run", "--size", 9, "--out", "run/front.json"),
        ("export", "link.json", "--out", "run/../run/formula.json"),
        ("compute", "?.csv", "--out", "s.csv"),
        ("apply", "run", "hard.csv", "--out", "s.csv"),
        ("study", "study.toml", "--copy", "study.toml"),
        ("generate", "ww", "--card", "card.csv", "--out", "card.csv"),
        ("bench", "information", "--data", "run", "--out", "run/runs.csv"),
    ],
)
def test_an_input_is_never_the_output(cli, arguments):
    Path("link.json").symlink_to("run/formula.json")
    Path("hard.csv").hardlink_to("s.csv")
    Path("card.csv").write_text("Beams:eCM = 8000\n")
    assert_refused(cli, "is one of the input files", *arguments, "--overwrite")


def test_other_line_endings_are_no_edit(cli):
    for path, content in contents("run").items():
        if path.suffix in (".json", ".jsonl", ".csv", ".html"):
            path.write_bytes(content.replace(b"\n", b"\r\n").rstrip() + b"\r\n")
    assert cli(*EVOLVE, "--out", "run", "--overwrite").status == 0
    assert not Path("run/runs.csv").exists()


def test_a_result_that_the_user_has_replaced_is_theirs(cli):
    Formula.parse("2*x").save("run/formula.json", overwrite=True)
    assert_refused(cli, "formula.json has changed", *EVOLVE, "--out", "run", "--overwrite")


@pytest.mark.parametrize("has_manifest", [True, False])
def test_overwriting_clears_the_earlier_run_and_nothing_else(cli, has_manifest):
    if not has_manifest:
        Path("run", MANIFEST_FILE).unlink()
    names = "runs.csv", "runs/notes.json", "figures/mine.pdf", "checkpoint.json.gz.old"
    mine = {Path("run", name): b"%PDF mine" for name in names}
    for path, content in mine.items():
        path.write_bytes(content)
    for out in ("run", "fresh"):
        assert cli(*EVOLVE, "--out", out, "--overwrite").status == 0
    fresh = {"run" / path.relative_to("fresh") for path in contents("fresh")}
    assert contents("run").keys() == fresh | mine.keys()
    assert mine.items() <= contents().items()


@pytest.mark.parametrize("command", [EVOLVE, BDT, LIMIT, STUDY, ("compute", "s.csv")])
def test_a_second_command_on_one_output_is_refused(cli, command):
    with locked("out.csv", is_folder=command[0] != "compute"), ThreadPoolExecutor() as threads:
        outcome = threads.submit(cli, *command, "--out", "out.csv", "--overwrite").result()
    assert outcome.status == 2 and "another run is writing out.csv" in outcome.err
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("command", [(*EVOLVE, "--resume"), (*BDT, "--resume"), STUDY])
def test_a_stop_while_the_report_is_written_does_not_block_going_on(cli, monkeypatch, command):
    def stop_at_a_figure(path, content, write=report.write_bytes):
        if path.suffix == ".pdf":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(report, "write_bytes", stop_at_a_figure)
        assert cli(*command, "--out", "out").status == 130
    assert Path("out/results.json").exists()
    assert cli(*command, "--out", "out").status == 0
    assert list(Path("out").glob("figures/*.pdf"))
    if command[0] != "evolve":
        assert_refused(cli, "already in use", *command, "--out", "out")
