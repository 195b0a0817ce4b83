"""The total error on the Higgs mass from a formula that was learned with two variations."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr import SymbolicRegressor
from dcsr.search.running import load_kernels
from experiments.benchmarks.base.hww_trials import (
    COLUMNS,
    QUICK_BUDGET,
    VECTORS,
    independent_events,
    training_events,
)
from experiments.benchmarks.base.measurement import Measurement, Setup, timed
from experiments.benchmarks.base.variation_cost import cost_of_variations
from experiments.benchmarks.information import HYPOTHESES
from observables import catalogue, compute

OPTIONS = ("time", "seed", "jobs", "problem")
EXPECTED_EVENTS, LUMINOSITY = 10_000, 300
# Each variation's columns, and its relative size.
VARIATIONS = {"met": (COLUMNS[-3:], 0.03), "leptons": (COLUMNS[:-3], 0.002)}
# The lower cuts of arXiv:1006.4998 that the variations act on, in GeV, and its other cuts.
MOVING_CUTS = {"l2_pt": 15, "m_ll": 12, "met": 30, "mt2": 50}
FIXED_CUTS = ["n_leptons >= 2", "n_jets == 0", "m_ll < 300", "dphi_ll < 1.8"]


def measure(setup: Setup) -> Iterator[Measurement]:
    # Compiling is no part of any figure.
    load_kernels()
    import_module("dcsr.kernels.varied.total_error")
    problems = {"reference": _reference, "cost": _cost, "detector": _detector}
    for name in setup.problem or problems:
        if name not in problems:
            raise ValueError(f"there is no problem {name!r}; choose from {', '.join(problems)}")
        yield from problems[name](setup)


def _varied(table: pd.DataFrame, sign: int = 1) -> dict[str, pd.DataFrame]:
    return {
        name: table[COLUMNS].assign(**table[columns] * (1 + sign * size))
        for name, (columns, size) in VARIATIONS.items()
    }


def _search(setup: Setup, **options: Any) -> SymbolicRegressor:
    budget = QUICK_BUDGET if setup.quick else {"max_time": setup.time or 120}
    model = SymbolicRegressor(loss="resolution", expected_events=EXPECTED_EVENTS, inputs=COLUMNS)
    model.set_params(vectors=VECTORS, random_state=setup.seed or 0, n_jobs=setup.workers)
    return model.set_params(**budget | options)


def _figure(name: str, errors: stats.MassErrors, **more: Any) -> Measurement:
    parts = {"statistical": errors.statistical, **errors.systematic}
    note = ", ".join(f"{source} {error}" for source, error in parts.items())
    return Measurement(name, errors.total.value, "GeV", errors.total.error, note=note, **more)


def _fit_time(model: SymbolicRegressor, seconds: float) -> Measurement:
    note = f"{model.generations_} generations, {model.formula_.size} nodes: {model.formula_}"
    return Measurement("Its search", seconds, "s", note=note)


def _reference(setup: Setup) -> Iterator[Measurement]:
    training, test = training_events(setup), independent_events(setup, many=True).astype(float)
    model, varied = _search(setup), _varied(test)
    _, seconds = timed(model.fit, training, training["m_h"], 1, variations=_varied(training))
    variables: dict[str, Any] = {
        "mT^true": catalogue["mt_true"],
        "short formula": model.short_formula(),
        "learned": model.formula_,
    }
    for name, variable in variables.items():
        errors = stats.mass_errors(
            variable(test[COLUMNS]),
            test["m_h"],
            expected_events=EXPECTED_EVENTS,
            variations={source: variable(table) for source, table in varied.items()},
            hypotheses=HYPOTHESES,
            window=10,
            bins=None if setup.quick else 25,
        )
        yield _figure(f"Total error, {name}", errors, at_most=0.52 if name == "learned" else None)
    yield _fit_time(model, seconds)


def _cost(setup: Setup) -> Iterator[Measurement]:
    training = training_events(setup)
    up, down = _varied(training), _varied(training, -1)

    model = _search(setup, n_jobs=1, max_time=None, generations=2 if setup.quick else 20)
    choices = {"up": up, "up and down": {name: (up[name], down[name]) for name in up}}
    yield from cost_of_variations(model, (training, training["m_h"], 1), choices)


def _detector(setup: Setup) -> Iterator[Measurement]:
    """The samples are those of `detector-resolution`, and the errors those of template fits."""
    from experiments.simulation import DETECTORS, Simulation, generate

    cuts = {"l2_pt": 15} if setup.quick else MOVING_CUTS
    loose = FIXED_CUTS[: 1 if setup.quick else None] + [
        f"{k} > {0.9 * v:g}" for k, v in cuts.items()
    ]

    def simulated(process: str, events: int, masses: Any = ()) -> pd.DataFrame:
        run = Simulation(
            process, events, masses, detector=DETECTORS["lhc"], hadronise=False, cuts=loose
        )
        return generate(run, jobs=setup.workers).filter([*COLUMNS, "weight", "m_h"]).astype(float)

    def half(events: pd.DataFrame, first: int) -> tuple[pd.DataFrame, Any, dict[str, pd.DataFrame]]:
        """Every other event, with its weight after the cuts, and its variations with theirs."""
        events = events[first::2].reset_index(drop=True)

        def weight(table: pd.DataFrame) -> Any:
            passes = (compute(table[COLUMNS], list(cuts)) > list(cuts.values())).all(axis=1)
            return 2 * LUMINOSITY * events["weight"].to_numpy() * passes.to_numpy()

        sides = {k: it.assign(**{"@weight": weight(it)}) for k, it in _varied(events).items()}
        return events, weight(events), sides

    if setup.quick:
        signal, others = simulated("hww", 1000, np.arange(130, 191, 15)), [simulated("ww", 1500)]
    else:
        signal = simulated("hww", 40_000, np.arange(110, 210.1, 2.5))
        others = [simulated("ww", 600_000), simulated("ttbar", 200_000)]
    (table, weight, sides), background = half(signal, 0), half(pd.concat(others), 0)
    expected = pd.Series(weight).groupby(table["m_h"]).sum().median()
    yield Measurement(f"Signal events in {LUMINOSITY} fb⁻¹, at the median mass", expected)
    events = table, table["m_h"], weight, *background[:2]
    knowing, unaware = (_search(setup, expected_events=expected) for _ in range(2))
    _, seconds = timed(knowing.fit, *events, variations=sides, background_variations=background[2])
    variables: dict[str, Any] = {
        "mT^true": catalogue["mt_true"],
        "S_mass": catalogue["s_mass"],
        "learned without the variations": unaware.fit(*events).formula_,
        "learned": knowing.formula_,
    }

    def process(events: pd.DataFrame) -> stats.Process:
        table, weight, sides = half(events, 1)

        def of(each: pd.DataFrame, weights: Any, **more: Any) -> stats.Process:
            values = {name: variable(each[COLUMNS]) for name, variable in variables.items()}
            return stats.Process.of(values, weights, table.get("m_h"), **more)

        return of(table, weight, variations={k: of(it, it["@weight"]) for k, it in sides.items()})

    comparison = stats.compare_resolutions(
        stats.EventSamples.of(process(signal), {"background": process(pd.concat(others))}),
        list(variables),
        at=[160] if setup.quick else HYPOTHESES,
        toys=200 if setup.quick else 2000,
        jobs=setup.workers,
    )
    for name, study in comparison.studies.items():
        errors, title = study.errors["shape"].mean, f"With the detector and backgrounds, {name}"
        yield _figure(title, errors) if errors else Measurement(title, np.inf, "GeV")
    yield _fit_time(knowing, seconds)
