import subprocess
import sys

import pytest

from dcsr.search.evolution import Evolution


@pytest.mark.filterwarnings("ignore:the search was interrupted")
@pytest.mark.parametrize("benchmark", [("laws",), ("peers", "--engine", "dcsr")])
def test_ctrl_c_ends_a_benchmark_and_records_no_cut_fit(benchmark, cli, monkeypatch, tmp_path):
    step = Evolution.step

    def interrupted(evolution):
        step(evolution)
        raise KeyboardInterrupt

    monkeypatch.setattr(Evolution, "step", interrupted)
    outcome = cli("bench", *benchmark, "--quick", "--jobs", 1, "--out", tmp_path / "b.json")
    assert outcome.status == 130 and not list(tmp_path.rglob("*.json"))


def test_a_killed_benchmark_leaves_no_worker():
    program = """
import time
from experiments.benchmarks.base.records import Records, Trial
slow = lambda: print("begun", flush=True) or time.sleep(60) or {}
list(Records().run([Trial(name, {}, slow) for name in "ab"], jobs=2))
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert process.stdout.readline() and process.stdout.readline()
        process.kill()
        # The pipe ends only when the last worker does.
        process.communicate(timeout=30)
