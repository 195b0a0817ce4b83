"""Rediscovering the W's transverse mass, and the dimuon mass in CMS data, from raw columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from experiments.benchmarks.base.hww_trials import timed_fit
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.samples import WLV
from stats import relative_error
from stats.mass.calibration import best_factor


def measure(setup: Setup) -> Iterator[Measurement]:
    yield from _transverse_mass(setup)
    if setup.data or not setup.quick:
        yield from _dimuon_mass(setup)


def _transverse_mass(setup: Setup) -> Iterator[Measurement]:
    events = pd.read_parquet(WLV).astype(float)
    training, test = events[:11_000], events[11_000:]
    product = test["l1_px"] * test["met_x"] + test["l1_py"] * test["met_y"]
    textbook = np.sqrt(2 * abs(test["l1_pt"] * test["met"] - product)).to_numpy()
    mass, weight = test["m_w"].to_numpy(), np.ones(len(test))
    scaled = best_factor(textbook, mass, weight) * textbook
    for loss in ("resolution", "relative"):
        model, note = timed_fit(setup, 30, training, "m_w", loss=loss, inputs=None)
        ratio = model.predict(test) / textbook
        spread = np.quantile(abs(ratio / np.median(ratio) - 1), 0.99)
        name = f"W→ℓν, {loss} loss: departure from a multiple of mT, 99th percentile"
        yield Measurement(name, spread, at_most=1e-3 if loss == "resolution" else None, note=note)
    for name, values in (
        ("that formula", model.predict(test)),
        ("mT times its best factor", scaled),
    ):
        found = relative_error(values, mass, weight)
        yield Measurement(f"W→ℓν, relative error of {name}", found.value, error=found.error)


def _dimuon_mass(setup: Setup) -> Iterator[Measurement]:
    events = pd.read_csv(setup.file("public/Zmumu_Run2011A_masses.csv")).rename(columns=str.strip)
    inputs = [f"{part}{muon}" for muon in (1, 2) for part in ("E", "px", "py", "pz")]
    options = {"inputs": inputs, "units": {"*": "GeV"}, "target_unit": "GeV"}
    model, note = timed_fit(setup, 20, events[::2], "M", **options)
    residual = np.median(abs(model.predict(events[1::2]) - events["M"][1::2]))
    yield Measurement("Z→μμ, median residual", residual, "GeV", at_most=0.01, note=note)
