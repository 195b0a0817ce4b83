import importlib
import json
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

from experiments.benchmarks import timing
from experiments.benchmarks.base.measurement import Measurement, command_usage
from experiments.benchmarks.timing.cases import CASES, SLOW
from experiments.benchmarks.timing.usage import call_usage
from experiments.commands.dispatch import COMMANDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")

PACKAGES = "dcsr", "observables", "stats", "experiments.simulation", "experiments.studies"
# Classes that only hold a result or settings, and do no work to time.
PLAIN_DATA = {
    *("LearnedGain", "LearnedVariables"),
    *("Progress", "Runs", "Inspection", "Detector", "Simulation", "Study", "Binning", "CLs"),
    *("CrossValidation", "Cut", "Efficiencies", "Estimate", "Gain", "HypothesisTest"),
    *("Information", "LeakWarning", "Levels", "Limit", "MassFit", "MassWindow", "Normalisation"),
    *("Linearity", "Measurements", "MeasurementFit"),
    *("PairMatrix", "ResolutionCurve", "ResolutionRatio", "ResolutionStudy", "Scan", "SicCurve"),
    *("SignalMorph", "Significances", "Toys", "TwoStep", "VariableSearch", "YieldFit"),
    *("Flatness", "Channels", "ErrorRates", "LimitAnalysis", "ResolutionComparison"),
    *("MassErrors", "ProfileFit", "Varied", "CouplingInformation"),
}


def test_every_command_and_public_function_has_a_row():
    public = set(COMMANDS)
    for package in map(importlib.import_module, PACKAGES):
        public |= {
            f"{package.__name__.removeprefix('experiments.')}.{name}"
            for name in package.__all__
            if not name.isupper() and name not in PLAIN_DATA
        }
    assert {case.subject for case in CASES.values()} == public


def test_a_quick_run_times_and_saves_each_row(cli, tmp_path):
    outcome = cli("bench", "timing", "--quick", "--out", tmp_path / "timing.json")
    assert outcome.status == 0, outcome.err
    figures = json.loads((tmp_path / "timing.json").read_bytes())["figures"]
    assert {figure["name"] for figure in figures} == CASES.keys() - SLOW
    slowest = max(figures, key=lambda figure: figure["value"])
    assert outcome.out.splitlines()[1].startswith(slowest["name"])


def test_rows_can_be_chosen_and_a_missing_extra_skips_its_row(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pythia8mc", None)
    case = CASES["stats.auc"]
    smaller = replace(case, scale=replace(case.scale, sizes=(100, 1234)))
    monkeypatch.setitem(CASES, case.name, smaller)
    outcome = cli("bench", "timing", "--jobs", 1, "--problem", "stats.auc", "generate")
    _, timed, skipped = outcome.out.splitlines()
    assert timed.startswith("stats.auc") and "1,234" in timed
    assert skipped.split(maxsplit=1) == ["generate", "skipped: needs the pythia extra"]
    assert "no row 'auc'" in cli("bench", "timing", "--problem", "auc").err


def test_a_call_is_charged_its_own_peak_and_no_earlier_one():
    np.ones(20_000_000)
    assert call_usage(lambda: np.ones(5_000_000)).megabytes == pytest.approx(40, abs=5)
    idle = call_usage(lambda: time.sleep(0.2))
    assert idle.wall >= 0.2 > idle.processor and idle.megabytes < 5


def test_a_command_that_fails_gives_no_figure():
    with pytest.raises(ChildProcessError, match="no-such-command"):
        command_usage("no-such-command")


def test_the_table_marks_a_row_that_outgrows_its_input():
    def figure(name, seconds):
        runs = [
            {"size": size, "wall": spent, "processor": spent, "megabytes": 1}
            for size, spent in ((10, 1), (100, seconds))
        ]
        return Measurement(name, seconds, details={"runs": runs})

    _, first, second = timing.summary([figure("linear", 10), figure("square", 100)]).splitlines()
    assert first.startswith("square") and "OUTGROWS" in first and "OUTGROWS" not in second
