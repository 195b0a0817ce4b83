"""Missing extras, no home folder, and a user's own stats.py."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import cyclopts
import numba.core.caching
import pytest
from packaging.requirements import Requirement

from dcsr import cache_folder
from dcsr.extras import require_extra
from experiments.benchmarks.base.measurement import dcsr_command
from experiments.store.caching import PACKAGES, cache_root
from stats.base.compiling import compiled

ROOT = Path(__file__).parents[1]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a home")


def test_the_command_for_an_extra_needs_neither_a_checkout_nor_an_index_with_dcsr():
    with pytest.raises(ImportError, match="simulating needs the pythia extra: ") as caught:
        require_extra("pythia", "simulating", "numpy", "not_installed")
    words = shlex.split(str(caught.value).partition(": ")[2])
    assert words[:4] == [sys.executable, "-m", "pip", "install"]
    names = {Requirement(word).name for word in words[4:]}
    assert {"pythia8mc", "fastjet"} <= names and not {"dcsr", "numpy", "pyhf"} & names


@pytest.mark.parametrize(
    ("arguments", "module", "extra"),
    [
        ("bench generation", "pythia8mc", "pythia"),
        ("bench observables", "fastjet", "pythia"),
        ("bench reproducibility", "distributed", "dask"),
        ("generate hww --scheduler tcp://127.0.0.1:1 --out h.parquet", "distributed", "dask"),
    ],
)
def test_a_missing_extra_is_named_before_any_work(cli, monkeypatch, arguments, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    outcome = cli(*arguments.split())
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert f"needs the {extra} extra" in outcome.err


def test_a_broken_dependency_is_named(cli, monkeypatch):
    broken = cyclopts.App()
    broken.command("experiments.commands.absent:absent", name="absent")
    monkeypatch.setattr("experiments.commands.dispatch.app", broken)
    assert cli("absent").err == "error: No module named 'experiments.commands.absent'\n"


def test_no_pattern_has_a_possessive_group():
    """Python before 3.11.5, such as Debian 12's, matches `(?:...)*+` wrongly."""
    sources = [path for name in PACKAGES for path in (ROOT / name).rglob("*.py")]
    possessive = re.compile(r"\)[*+?]\+")
    assert sources and not [path for path in sources if possessive.search(path.read_text("utf-8"))]


@pytest.fixture
def homeless(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(os, "environ", {"HOME": os.devnull})


@on_linux
def test_only_without_a_home_do_caches_move_and_always_to_one_folder(homeless, tmp_path):
    folder = cache_folder.fallback()
    assert folder == cache_folder.fallback() == cache_root().parent and folder.parent == tmp_path
    os.environ["HOME"] = str(tmp_path)
    assert cache_folder.fallback() is None


@on_linux
def test_a_cache_folder_that_others_can_write_in_is_not_used(homeless):
    folder = cache_folder.fallback()
    folder.chmod(0o777)
    other = cache_folder.fallback()
    assert other != folder and other.stat().st_mode & 0o777 == 0o700


@on_linux
def test_a_kernel_is_still_cached_where_numba_finds_no_place(homeless, monkeypatch):
    def double(value):
        return 2 * value

    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    first, second = (cache_folder.with_disk_cache(numba.njit(double)) for _ in range(2))
    assert first(2) == second(2) == 4
    assert second.stats.cache_hits and not first.stats.cache_hits
    assert Path(second.stats.cache_path).is_relative_to(cache_folder.fallback())
    assert not {"XDG_CACHE_HOME", "NUMBA_CACHE_DIR"} & os.environ.keys()


def test_loops_are_cached_if_they_can_be_and_else_still_compile(monkeypatch):
    def double(value):
        return 2 * value

    assert compiled()(double).stats.cache_path
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert compiled()(double)(2) == 4


@pytest.fixture
def run_beside_own_modules(tmp_path):
    for name in ("stats.py", "observables.py"):
        (tmp_path / name).write_text("mine = True\n")
    (tmp_path / "experiments").mkdir()
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    return lambda *command: subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    )


def test_the_command_is_not_misled_by_a_user_s_modules(run_beside_own_modules):
    done = run_beside_own_modules(*dcsr_command("catalogue", "s_mass"))
    assert done.returncode == 0 and "s_mass" in done.stdout, done.stderr


def test_a_program_keeps_its_own_modules_and_hears_which_is_in_the_way(run_beside_own_modules):
    program = (
        "import dcsr, experiments.samples, stats; print(stats.mine); import experiments.studies"
    )
    done = run_beside_own_modules(sys.executable, "-c", program)
    assert done.stdout == "True\n"
    assert "observables.py hides dcsr's package 'observables'; rename it" in done.stderr
