import os
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

from experiments.cli import main

from .regression import stored

# On a busy machine, the waiting threads of boosted trees slow them a hundredfold.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of reference data sets."""
    if "DCSR_TEST_DATA" not in os.environ:
        pytest.skip("DCSR_TEST_DATA is not set")
    return Path(os.environ["DCSR_TEST_DATA"])


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `dcsr ARGUMENTS...` in this process."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def stored_results():
    """`stored_results(name, results)` compares them with those in `regression/results`."""
    return stored.compare


@pytest.fixture
def stored_study(stored_results):
    """The same for the numbers, formulas and verdicts of a finished study."""

    def compare(name, done):
        results = {
            "numbers": {name: [it.value, it.error] for name, it in done.numbers.items()},
            "formulas": {stage: list(map(str, each)) for stage, each in done.formulas.items()},
            "verdicts": {claim: str(verdict) for claim, verdict in done.verdicts.items()},
        }
        stored_results(f"study-{name}", results)

    return compare


@pytest.fixture(scope="session")
def same_platform():
    """Skips a test that only compares stored results, where those need not hold."""
    if differences := stored.platform_differences():
        pytest.skip(f"the results were stored with another {', '.join(differences)}")


def pytest_configure(config):
    config.addinivalue_line("markers", "stored_results: compares with tests/regression/results")


def pytest_collection_modifyitems(items):
    for item in items:
        if "stored_results" in getattr(item, "fixturenames", ()):
            item.add_marker("stored_results")
