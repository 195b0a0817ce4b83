"""Event generation with Pythia 8: `generate(Simulation("hww", masses=(125, 160)))`."""

# ruff: noqa: E402
from experiments.commands.shadowing import require_own

require_own("observables")

from experiments.simulation.detector import DETECTORS, Detector
from experiments.simulation.processes import PROCESSES
from experiments.simulation.sample import generate
from experiments.simulation.scans import Scan
from experiments.simulation.settings import Simulation
from experiments.simulation.summary import summary

__all__ = ["DETECTORS", "PROCESSES", "Detector", "Scan", "Simulation", "generate", "summary"]
