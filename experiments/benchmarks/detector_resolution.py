"""Template mass resolution of a learned variable, with backgrounds, a detector and Choi's cuts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import stats
from experiments.benchmarks.base.hww_trials import VECTORS, W_MASS, timed_fit
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.simulation import DETECTORS, Simulation, generate
from observables import catalogue

LUMINOSITY = 10
CUTS = [
    *("n_leptons >= 2", "l2_pt > 15", "m_ll > 12 and m_ll < 300"),
    *("met > 30", "mt2 > 50", "dphi_ll < 1.8", "n_jets == 0"),
]


def measure(setup: Setup) -> Iterator[Measurement]:
    cuts = CUTS[:1] if setup.quick else CUTS

    def halves(process: str, events: int, masses: Any = ()) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Events to learn from and events to measure on, each weighted to the expected yield."""
        settings = Simulation(
            process, events, masses, detector=DETECTORS["lhc"], hadronise=False, cuts=cuts
        )
        table = generate(settings, jobs=1 if setup.quick else -1)
        table["weight"] *= 2 * LUMINOSITY
        return table[::2], table[1::2]

    if setup.quick:
        signal, others = halves("hww", 1000, np.arange(130, 191, 15)), [halves("ww", 1500)]
        masses = np.array([160.0])
    else:
        signal = halves("hww", 40_000, np.arange(110, 210.1, 2.5))
        others = [halves("ww", 600_000), halves("ttbar", 200_000)]
        masses = np.arange(120, 200.1, 10)
    background = [pd.concat(parts) for parts in zip(*others, strict=True)]
    weights = (signal[0]["weight"], background[0], background[0]["weight"])
    model, note = timed_fit(
        setup, 120, signal[0], "m_h", *weights, loss="resolution", vectors=VECTORS, constants=W_MASS
    )
    yield Measurement("Test events after the cuts", len(signal[1]) + len(background[1]), note=note)

    variables: dict[str, Any] = {
        "learned": model.formula_,
        "S_mass": catalogue["s_mass"],
        "mT^true": catalogue["mt_true"],
    }
    studies = {
        name: stats.mass_resolution(
            variable(signal[1]),
            signal[1]["m_h"],
            variable(background[1]),
            signal_weights=signal[1]["weight"],
            background_weights=background[1]["weight"],
            at=masses,
            toys=200 if setup.quick else 10_000,
            jobs=1 if setup.quick else -1,
        )
        for name, variable in variables.items()
    }
    for fit in ("shape_and_rate", "shape")[: 1 if setup.quick else 2]:
        curves = {name: getattr(study, fit) for name, study in studies.items()}
        label = fit.replace("_", " ").capitalize()
        gain = curves["learned"].ratio(curves["S_mass"])
        ratios = dict(zip(gain.masses, zip(gain.ratios, gain.errors, strict=True), strict=True))
        for index, mass in enumerate(masses):
            ratio, error = ratios.get(mass, (np.nan, None))
            widths = ", ".join(
                f"{name} {curve.resolution[index]:.2f} ± {curve.error[index]:.2f}"
                for name, curve in curves.items()
            )
            name = f"{label}, {mass:g} GeV: resolution ÷ S_mass's"
            yield Measurement(name, ratio, error=error, at_most=1, note=f"{widths} GeV")
        for rival in ("S_mass", "mT^true"):
            gain = curves["learned"].ratio(curves[rival])
            name = f"{label}: resolution ÷ {rival}'s, geometric mean"
            yield Measurement(name, gain.mean, error=gain.mean_error, at_most=1)
