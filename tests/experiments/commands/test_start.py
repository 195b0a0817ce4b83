import subprocess
import sys

import numpy as np
import pytest
from hist import intervals

from stats.template_plots import poisson_interval

UNNEEDED = {
    "likelihood.limit": {"scipy.stats", "sklearn", "uproot", "pyhf", "iminuit", "sympy"},
    "selection.study": {"dcsr.search.running", "uproot", "pyhf", "iminuit", "sympy"},
}


@pytest.mark.parametrize("module", UNNEEDED)
def test_an_analysis_does_not_import_what_most_of_its_runs_do_without(module):
    program = f"import sys, experiments.analyses.{module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not UNNEEDED[module].intersection(loaded)


def test_the_interval_that_spares_an_import_is_that_of_hist():
    counts = np.array([0, 1, 2.5, 10, 1e6])
    np.testing.assert_allclose(poisson_interval(counts), intervals.poisson_interval(counts))


def test_the_benchmark_of_small_inputs_runs(cli):
    assert "limit-yields, 5 bins" in cli("bench", "small-inputs", "--quick").out
