"""The significance of ZH over Z+bb under a 3% jet energy scale, for formulas and for a BDT.

Every event is scored by a learner that never saw it. The scores of the folds are made comparable
as ranks among their training signal, and then fill one fit with the whole sample's errors.
The learners see one draw of each event's jet resolution. The fit averages over several, which
lowers the noise of the figures, but it keeps the simulation errors of one.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import stats
from dcsr import SymbolicClassifier
from dcsr.objectives.significance import BinnedFit, jackknife_error
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.benchmarks.base.variation_cost import cost_of_variations
from experiments.simulation import DETECTORS, Simulation, generate
from observables import catalogue, find_vectors
from stats.base.estimates import Flags, Floats

OPTIONS = ("seed", "jobs", "problem")
RAW = [f"{name}_{part}" for name in ("l1", "l2", "b1", "b2") for part in ("px", "py", "pz", "e")]
# The lower cuts in GeV lie well above those of the simulation, so that events can cross them.
LEAST_PT, LEAST_MASS = 22, 65
JET_RESOLUTION, DRAWS = 0.1, 8
LUMINOSITY, SCALES, FOLDS, GENERATIONS = 30, (1, 1.03, 0.97), 3, 30
# The bins of each fit. The sidebands of a shape fit measure the scale, and a count has none.
FITS = {"count": 1, "shape": 10}
KNOWING = "formula that knew the scale"
_QUICK: dict[str, Any] = {"generations": 1, "population_size": 4, "islands": 1}

Learner = Callable[[Flags], Callable[[pd.DataFrame], Floats]]


def measure(setup: Setup) -> Iterator[Measurement]:
    events, is_signal = _events(setup)
    draws = 1 if setup.quick else DRAWS
    smeared, count = _smeared(events, draws), len(events)
    all_tables = [_scaled(smeared, factor) for factor in SCALES]
    all_weights = [LUMINOSITY * smeared["weight"].to_numpy() * _passes(it) for it in all_tables]
    tables, weights = [it[:count] for it in all_tables], [it[:count] for it in all_weights]
    budget: dict[str, Any] = _QUICK if setup.quick else {"generations": GENERATIONS}
    new_search = partial(
        SymbolicClassifier,
        vectors=find_vectors(RAW),
        random_state=setup.seed or 0,
        n_jobs=setup.workers,
        **budget,
    )

    def formula(rows: Flags, knows: bool = False, **options: Any) -> Any:
        sides = (
            table[rows].assign(**{"@weight": weight[rows]})
            for table, weight in zip(tables[1:], weights[1:], strict=True)
        )
        variations = {"jes": tuple(sides)} if knows else None
        model = new_search(**options)
        return model.fit(tables[0][rows], is_signal[rows], weights[0][rows], variations).formula_

    def trees(rows: Flags) -> Any:
        """They get the invariants that the formulas are built from."""
        rows = rows & (weights[0] != 0)
        parts = is_signal[rows], weights[0][rows]
        search = new_search(generations=1, population_size=4).fit(tables[0][rows], *parts)
        model = stats.BoostedTrees().fit(search.leaves(tables[0][rows]), *parts)
        return lambda table: model.decision_function(search.leaves(table))

    def scored(learner: Learner) -> Floats:
        ranks, fold = np.empty((len(SCALES), len(smeared))), np.arange(count) % FOLDS
        for held_out in range(FOLDS):
            training, rows = fold != held_out, np.tile(fold == held_out, draws)
            score = learner(training)
            known = np.sort(score(tables[0][training & is_signal & (weights[0] != 0)]))
            for own, table in zip(ranks, all_tables, strict=True):
                own[rows] = np.searchsorted(known, score(table[rows])) / len(known)
        return ranks

    problems = setup.problem or (["count"] if setup.quick else [*FITS, "cost"])
    for name in set(problems) - {*FITS, "cost"}:
        raise ValueError(f"there is no problem {name!r}; choose from {', '.join(FITS)}, cost")
    if "cost" in problems:
        jets = tuple(
            it.assign(**{"@weight": w}) for it, w in zip(tables[1:], weights[1:], strict=True)
        )
        variations = {
            "jes": jets,
            "leptons": (1.01 * tables[0][RAW[:8]], 0.99 * tables[0][RAW[:8]]),
        }
        model = new_search(loss="significance", n_jobs=1, generations=2 if setup.quick else 10)
        parts = tables[0], is_signal, weights[0]
        yield from cost_of_variations(model, parts, {"up and down": variations})
    fits = [name for name in problems if name in FITS]
    shared = (
        {"formula trained on the log-loss": scored(formula), "BDT": scored(trees)} if fits else {}
    )
    for fit in fits:
        signal_yield = weights[0][is_signal].sum()
        options = {"loss": "significance", "fit_bins": FITS[fit], "expected_events": signal_yield}
        own = {
            KNOWING: scored(partial(formula, knows=True, **options)),
            "formula that did not": scored(partial(formula, **options)),
        }
        yield from _comparison(fit, own | shared, is_signal, all_weights)


def _comparison(
    fit: str, scores: dict[str, Floats], is_signal: Flags, weights: list[Floats]
) -> Iterator[Measurement]:
    draws = len(weights[0]) // len(is_signal)
    event, labels = (np.tile(it, draws) for it in (np.arange(len(is_signal)), 1.0 * is_signal))
    weights, found, replicas = [each / draws for each in weights], {}, {}
    for name, (nominal, *moved) in scores.items():
        varied = {"jes": list(zip(moved, weights[1:], strict=True))}
        binned = BinnedFit(nominal, labels, weights[0], varied, draws, FITS[fit])
        figures = binned.figures()
        found[name] = figures["significance"]
        replicas[name] = binned.jackknife(event)["significance"]
        note = f"{found[name] + figures['lost_jes']:.2f} without the scale"
        error = jackknife_error(replicas[name])
        yield Measurement(f"{fit.capitalize()}: {name}", found[name], "σ", error, note=note)
    for name in list(scores)[1:]:
        gain, error = (
            found[KNOWING] - found[name],
            jackknife_error(replicas[KNOWING] - replicas[name]),
        )
        yield Measurement(
            f"{fit.capitalize()}: lead over the {name}",
            gain,
            "σ",
            error,
            at_least=2 * error if fit == "count" else None,
        )


def _events(setup: Setup) -> tuple[pd.DataFrame, Flags]:
    shared: dict[str, Any] = {"detector": DETECTORS["vh"], "hadronise": False}
    shared["cuts"] = ["n_leptons >= 2", "n_b >= 2"]
    counts = (1000, 1000) if setup.quick else (60_000, 120_000)
    runs = (
        Simulation("zh", counts[0], [120], **shared),
        Simulation("zbb-heavy", counts[1], **shared),
    )
    signal, background = (generate(each, jobs=setup.workers)[[*RAW, "weight"]] for each in runs)
    events = pd.concat([signal, background], ignore_index=True).astype(float)
    return events, np.arange(len(events)) < len(signal)


def _smeared(events: pd.DataFrame, draws: int) -> pd.DataFrame:
    """The events so many times in turn, with jet resolution, which their detector lacks."""
    rng, copies = np.random.default_rng(0), [events.copy() for _ in range(draws)]
    for table in copies:
        for jet in (RAW[8:12], RAW[12:]):
            table[jet] *= rng.normal(1, JET_RESOLUTION, (len(events), 1))
    return pd.concat(copies, ignore_index=True)


def _scaled(events: pd.DataFrame, factor: float) -> pd.DataFrame:
    """Jets are made massless, since trees would find those that have exactly the quark's mass."""
    table = events[RAW].copy()
    for jet in ("b1", "b2"):
        momentum = [f"{jet}_p{axis}" for axis in "xyz"]
        table[momentum] *= factor
        table[f"{jet}_e"] = np.linalg.norm(table[momentum], axis=1)
    table.attrs = {"units": dict.fromkeys(RAW, "GeV")}
    return table


def _passes(table: pd.DataFrame) -> Flags:
    softer = np.minimum(*(np.hypot(table[f"{jet}_px"], table[f"{jet}_py"]) for jet in ("b1", "b2")))
    return np.asarray((softer > LEAST_PT) & (catalogue["m_bb"](table) > LEAST_MASS))
