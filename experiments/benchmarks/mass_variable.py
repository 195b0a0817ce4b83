"""A Higgs mass variable under Choi's fitness, from raw columns and from vector invariants."""

from collections.abc import Iterator

from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.hww_trials import (
    VECTORS,
    independent_events,
    timed_fit,
    training_events,
)
from experiments.benchmarks.base.measurement import Measurement, Setup
from observables import catalogue
from stats import relative_error, slope

ONE_LINE = 160


def measure(setup: Setup) -> Iterator[Measurement]:
    training, test = training_events(setup), independent_events(setup)
    mass = test["m_h"].to_numpy()

    def error_of(
        name: str, values: Floats, at_most: float | None = None, note: str = ""
    ) -> Measurement:
        found = relative_error(values, mass)
        return Measurement(
            f"Relative error, {name}", found.value, "", found.error, None, at_most, note
        )

    yield error_of("S_mass", catalogue["s_mass"](test))
    seeds = range(1 if setup.quick else 5)
    for seed in seeds:
        model, note = timed_fit(setup, 10, training, "m_h", loss="relative", random_state=seed)
        yield error_of(f"raw columns, 10 s, seed {seed}", model.predict(test), 0.196, note)
    for seed in seeds:
        model, note = timed_fit(setup, 60, training, "m_h", loss="relative", random_state=seed)
        values = model.predict(test)
        yield error_of(f"raw columns, 60 s, seed {seed}", values, 0.190, note)
        line = slope(values, mass)
        yield Measurement("Its slope", line.value, error=line.error, at_least=0.8)
        doubling = abs(model.predict(2 * test) / values - 2).max()
        yield Measurement(
            "Its largest departure from doubling with its inputs", doubling, at_most=1e-9
        )

    model, note = timed_fit(setup, 60, training, "m_h", loss="relative", vectors=VECTORS)
    yield error_of("invariants, 60 s", model.predict(test), 0.176, note)
    line = slope(model.predict(test), mass)
    yield Measurement("Its slope", line.value, error=line.error)
    yield Measurement("Its length", len(str(model.formula_)), "characters", at_most=ONE_LINE)
