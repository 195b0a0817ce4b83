"""The libraries leave a user's process as it was. Only dcsr's own processes are adjusted."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest

from dcsr import SymbolicRegressor

# The other libraries are imported first, since some of them do set variables and filters.
USER_PROGRAM = """
import gc, os, sys, warnings
import matplotlib.pyplot, numba.core.entrypoints, numpy as np, pandas, pint, sklearn.ensemble
import awkward, sympy, threadpoolctl

def state():
    return {
        "environment": dict(os.environ),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "numba": (numba.core.entrypoints.init_all, numba.config.CACHE_DIR),
        "import hooks": [it for it in sys.meta_path if "dcsr" in repr(it)],
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "numpy": np.geterr(),
        "warnings": list(warnings.filters),
    }

def check(*_):
    changed = [name for name, value in state().items() if value != before[name]]
    assert not changed, changed

numba.njit(lambda: 0)()
before = state()
import dcsr, experiments.cli, observables, stats
for package in (dcsr, observables, stats):
    for name in package.__all__:
        getattr(package, name)
check()

def check_gc(_):
    assert not gc.get_freeze_count()

numba.core.event.register("numba:compiler_lock", type(
    "Check", (numba.core.event.Listener,), {
        "on_start": lambda *_: seen.add(numba.core.entrypoints.init_all), "on_end": lambda *_: None
    }
)())
seen = set()
X = np.random.default_rng(0).uniform(1, 2, (100, 2))
search = {"generations": 2, "population_size": 24, "n_jobs": 1, "callback": check_gc}
dcsr.SymbolicRegressor(**search).fit(X, X[:, 0] * X[:, 1] + X[:, 0] ** 0.3)
stats.BoostedTrees(trees=2).fit(X, X[:, 0] > 1.5).predict(X)
check()
assert seen == {before["numba"][0]}, "numba was patched while the kernels were loaded"
"""

OWN_PROGRAM = """
import os, sys
from dcsr.own_process import prepare
prepare()
import numba
assert numba.njit(lambda: 1)() == 1
assert "awkward" not in sys.modules
assert os.path.isdir(os.environ["XDG_CACHE_HOME"]) and os.environ["MPLCONFIGDIR"]
"""


def run_without_a_home(program, tmp_path):
    environment = os.environ | {"XDG_CACHE_HOME": os.devnull, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_importing_and_fitting_leave_the_process_as_it_was(tmp_path):
    run_without_a_home(USER_PROGRAM, tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a home")
def test_an_own_process_gets_a_cache_folder_and_skips_numba_s_extensions(tmp_path):
    run_without_a_home(OWN_PROGRAM, tmp_path)


@pytest.mark.parametrize(("first", "during"), [(700, 20_000), (0, 0), (10**6, 10**6)])
def test_a_search_collects_garbage_rarely_and_restores_the_threshold_if_it_fails(first, during):
    def fail(_):
        raise RuntimeError(gc.get_threshold())

    before, X = gc.get_threshold(), np.random.default_rng(0).random((50, 2))
    gc.set_threshold(first, 7, 9)
    try:
        with pytest.raises(RuntimeError) as caught:
            SymbolicRegressor(population_size=24, n_jobs=1, callback=fail).fit(X, X[:, 0] ** 0.3)
        assert (caught.value.args[0], gc.get_threshold()) == ((during, 7, 9), (first, 7, 9))
    finally:
        gc.set_threshold(*before)
