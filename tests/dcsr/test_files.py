"""One writer at a time, and nothing left behind by one that fails or is killed."""

import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import observables
from dcsr import Formula, SymbolicRegressor
from dcsr.tables import files
from dcsr.tables.files import BusyError, atomic_write, locked, write_bytes

WRITER = """
import sys
from dcsr.tables.files import atomic_write
with atomic_write(sys.argv[1], overwrite=False) as file:
    file.write(b"first")
    print(flush=True)
    sys.stdin.read()
"""


@contextmanager
def another_writer(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as process:
        process.stdout.readline()
        yield process


def test_the_second_writer_is_refused_and_the_first_publishes_its_own(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    path = tmp_path / "out.csv"
    with another_writer(path):
        for spelling in (path, tmp_path / "link" / "out.csv"):
            with pytest.raises(BusyError, match=r"another run is writing .*out\.csv"):
                observables.write(pd.DataFrame({"x": [1]}), spelling, overwrite=True)
            with pytest.raises(BusyError):
                Formula.parse("x").save(spelling)
    assert path.read_bytes() == b"first"
    assert sorted(it.name for it in tmp_path.iterdir()) == ["link", "out.csv"]


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    with another_writer(tmp_path / "out") as process:
        process.kill()
    assert len(list(tmp_path.iterdir())) == 2
    write_bytes(tmp_path / "out", b"second", overwrite=False)
    assert [it.read_bytes() for it in tmp_path.iterdir()] == [b"second"]


def test_a_second_writer_in_the_same_process_is_refused(tmp_path):
    path = tmp_path / "out"
    with atomic_write(path, overwrite=True) as file, ThreadPoolExecutor() as threads:
        file.write(b"first")
        with pytest.raises(BusyError):
            write_bytes(path, b"second", overwrite=True)
        with pytest.raises(BusyError):
            threads.submit(write_bytes, path, b"third", overwrite=True).result()
    assert path.read_bytes() == b"first"


def test_writers_to_a_cache_take_turns(tmp_path):
    def store(number):
        write_bytes(tmp_path / "entry", bytes([number]) * 10_000, overwrite=True, wait=True)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(store, range(12)))
    (entry,) = tmp_path.iterdir()
    assert len(entry.read_bytes()) == 10_000 and len(set(entry.read_bytes())) == 1


def test_a_fit_holds_its_checkpoint_between_saves(tmp_path):
    x = np.arange(1.0, 30)
    options = {"generations": 2, "population_size": 8, "islands": 1, "n_jobs": 1}
    options |= {"checkpoint": tmp_path / "fit.gz", "warm_start": True, "random_state": 0}
    refused = []

    def start_another(progress):
        with pytest.raises(BusyError):
            SymbolicRegressor(**options).fit({"x": x}, x % 7)
        refused.append(progress.generation)

    SymbolicRegressor(callback=start_another, **options).fit({"x": x}, x % 7)
    assert refused and [it.name for it in tmp_path.iterdir()] == ["fit.gz"]


def test_other_files_and_permissions_are_kept(tmp_path):
    path = tmp_path / ("n" * 250)
    theirs = tmp_path / f"{path.name}.part"
    theirs.write_text("mine")
    with pytest.raises(FileExistsError), atomic_write(path, overwrite=False):
        path.write_text("made meanwhile")
    assert path.read_text() == "made meanwhile"
    path.chmod(0o600)
    write_bytes(path, b"new", overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600 and theirs.read_text() == "mine"
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="pipe or a device"):
        write_bytes(tmp_path / "pipe", b"", overwrite=True)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".root"])
def test_a_table_that_starts_again_keeps_nothing_of_its_first_attempt(tmp_path, suffix):
    whole = np.random.default_rng(0).integers(10**6, size=20_000)
    observables.write([pd.DataFrame({"x": x}) for x in (whole, [0.5])], tmp_path / f"a{suffix}")
    assert observables.read(tmp_path / f"a{suffix}")["x"].tolist() == [*whole, 0.5]


def test_a_failure_leaves_no_new_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), atomic_write(tmp_path / "a/b/c", overwrite=False):
        raise ZeroDivisionError
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_without_locks_can_still_be_written(tmp_path, monkeypatch, caplog, code):
    def unsupported(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", unsupported)
    with locked(tmp_path, is_folder=True):
        write_bytes(tmp_path / "out", b"whole", overwrite=False)
    files._warn_of_no_locks.cache_clear()
    assert [it.read_bytes() for it in tmp_path.iterdir()] == [b"whole"]
    assert caplog.text.count("has no locks") == 1
