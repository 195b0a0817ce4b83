"""The information on the Higgs mass in variables learned with the resolution loss."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import stats
from experiments.benchmarks.base.hww_trials import (
    VECTORS,
    W_MASS,
    independent_events,
    timed_fit,
    training_events,
)
from experiments.benchmarks.base.measurement import Measurement, Setup
from observables import catalogue

HYPOTHESES = (130, 145, 160, 175, 190)


def measure(setup: Setup) -> Iterator[Measurement]:
    training, test = training_events(setup), independent_events(setup, many=True)
    options = {"loss": "resolution", "vectors": VECTORS, "constants": W_MASS}

    def over_s_mass(variable: Any, hypotheses: tuple[int, ...]) -> tuple[float, float]:
        # The targets were set with one straight line across each window.
        own, reference = (
            stats.mass_information(
                each(test), test["m_h"], hypotheses=hypotheses, window=10, narrow=False
            )
            for each in (variable, catalogue["s_mass"])
        )
        return own.ratio(reference)

    ratio, error = over_s_mass(catalogue["mt_true"], HYPOTHESES)
    yield Measurement("Information ÷ S_mass's, mT^true", ratio, error=error)
    model, note = timed_fit(setup, 120, training, "m_h", **options)
    ratio, error = over_s_mass(model.formula_, HYPOTHESES)
    yield Measurement(
        "Information ÷ S_mass's, one formula", ratio, error=error, at_least=2.0, note=note
    )

    found = []
    for hypothesis in HYPOTHESES[: 1 if setup.quick else None]:
        model, note = timed_fit(setup, 60, training, "m_h", hypothesis=hypothesis, **options)
        found.append(over_s_mass(model.formula_, (hypothesis,)))
        name = f"Information ÷ S_mass's, a formula for {hypothesis} GeV"
        yield Measurement(name, found[-1][0], error=found[-1][1], note=note)
    ratios, errors = np.transpose(found)
    # Neighbouring windows share events, so this error is a little too small.
    error = float(np.linalg.norm(errors) / len(errors))
    yield Measurement("Their mean", ratios.mean(), error=error, at_least=2.35)
