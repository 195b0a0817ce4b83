"""Ctrl-C and lack of memory end a command with one line."""

import os
import signal
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from joblib import Parallel, delayed

from observables.formats.source import blaming

PROGRAM = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
from experiments import cli
assert "cyclopts" not in sys.modules

def command(arguments):
    {}
    for _ in range(3000):
        time.sleep(0.01)

cli._dispatch = command
sys.exit(cli.main())
"""
# NumPy's C extensions treat an interrupted import in this way.
LIBRARY = """
import signal, traceback
try:
    signal.raise_signal(signal.SIGINT)
except BaseException:
    traceback.print_exc()
"""


def run(folder, statement):
    (folder / "library.py").write_text(LIBRARY)
    command = [sys.executable, "-c", PROGRAM.format(statement)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "statement",
    [
        "import library",
        "import filelock, library",
        "type('Dropped', (), {'__del__': lambda self: signal.raise_signal(signal.SIGINT)})()",
    ],
)
def test_ctrl_c_in_an_import_or_a_destructor(tmp_path, statement):
    outcome = run(tmp_path, statement)
    assert (outcome.returncode, outcome.stderr) == (130, "interrupted\n")


def test_workers_start_with_ctrl_c_blocked(tmp_path):
    task = "joblib.delayed(signal.pthread_sigmask)(signal.SIG_BLOCK, [])"
    outcome = run(tmp_path, f"import joblib; return print(joblib.Parallel(2)([{task}]))")
    assert "SIGINT" in outcome.stdout


def in_a_reader():
    with blaming("sound.parquet"):
        raise pa.ArrowException("Unknown error: Failed to launch worker thread")


def killed_worker():
    Parallel(2)([delayed(lambda: os.kill(os.getpid(), signal.SIGKILL))()])


@pytest.mark.parametrize(
    "fail",
    [lambda: np.empty(2**58), lambda: pa.allocate_buffer(2**60), in_a_reader, killed_worker],
)
def test_lack_of_memory(cli, monkeypatch, fail):
    monkeypatch.setattr("experiments.commands.dispatch.app", lambda *arguments, **options: fail())
    outcome = cli("evolve")
    (line,) = outcome.err.splitlines()
    assert outcome.status == 2 and "of memory; use fewer events" in line


def test_a_fault_of_ours_keeps_its_traceback(cli, monkeypatch):
    monkeypatch.setattr(
        "experiments.commands.dispatch.app", lambda *arguments, **options: {}["key"]
    )
    with pytest.raises(KeyError):
        cli("evolve")
