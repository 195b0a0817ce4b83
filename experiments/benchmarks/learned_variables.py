"""What three learned variables add to a BDT for ZH against Z+bb, beside three from the menu.

Learning and choosing are steps of a pipeline, so each fold is scored with variables found on the
other folds. As in arXiv:1010.3698, SIC is ε_S/√ε_B among the events in the m_bb window.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline

import dcsr
import stats
from experiments.benchmarks.base.measurement import Measurement, Setup
from experiments.simulation import DETECTORS, Simulation, generate
from observables import catalogue, compute, find_vectors
from stats.cuts.scanning import MIN_BACKGROUND as USUAL_MINIMUM
from stats.display import with_error

RAW = [f"{name}_{part}" for name in ("l1", "l2", "b1", "b2") for part in ("px", "py", "pz", "e")]
WINDOW = 90, 124
FOLDS = 3
# Without the window there is five times the background, more than the comparison needs.
MOST_EVENTS = 20_000
# The curves rise until the background runs out. This many events fix their maxima to 5%.
MIN_BACKGROUND = 100

PLAIN, LEARNED, TEN, TEN_AND_LEARNED = "raw", "learned", "ten", "ten and learned"
MENUS = "by the variable search", "by the formulas' loss"


@dataclass
class BestOfMenu(BaseEstimator):
    """The raw columns, and the three others that the variable search adds to them."""

    def fit(self, X: pd.DataFrame, y: Any, sample_weight: Any) -> Self:
        data = stats.Dataset.of(X, y, sample_weight, variables=list(X))
        search = stats.search_variables(data, 3, always=RAW, min_background=50, jobs=1)
        self.chosen_ = list(search.variables)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X[self.chosen_]


def measure(setup: Setup) -> Iterator[Measurement]:
    menu = list(catalogue.expand(["zh_menu"]))[:: 40 if setup.quick else 1]
    ten = list(catalogue.expand(["zh_best"]))
    samples = _samples(setup, [*RAW, "m_bb", *menu, *ten])
    regions = {
        f"{WINDOW[0]} < m_bb < {WINDOW[1]} GeV": [s[s.m_bb.between(*WINDOW)] for s in samples],
        "no m_bb window": [sample[:MOST_EVENTS] for sample in samples],
    }
    shared: dict[str, Any] = {"n_jobs": 1, "random_state": 0}
    if setup.quick:
        shared |= {"population_size": 16, "islands": 1}
    formulas = dcsr.SymbolicFeatures(
        inputs=RAW, vectors=find_vectors(RAW), generations=1 if setup.quick else None, **shared
    )
    # A formula of one node is a menu variable, chosen just as the formulas are.
    leaves = dcsr.SymbolicFeatures(inputs=menu, baseline=RAW, max_size=1, generations=3, **shared)
    methods = {
        LEARNED: (RAW, [formulas]),
        TEN_AND_LEARNED: (ten + RAW, [replace(formulas, baseline=ten)]),
        MENUS[0]: (RAW + menu, [BestOfMenu()]),
        MENUS[1]: (RAW + menu, [leaves]),
        PLAIN: (RAW, []),
        TEN: (ten, []),
    }
    trees = stats.BoostedTrees(5) if setup.quick else stats.BoostedTrees()
    for number, (region, tables) in enumerate(regions.items()):
        data = stats.Dataset.from_samples(*tables, variables=RAW)
        results = Parallel(1 if setup.quick else -1)(
            delayed(_validated)(data, variables, make_pipeline(*steps, trees))
            for variables, steps in methods.values()
        )
        yield from _comparisons(region, dict(zip(methods, results, strict=True)), number == 0)


def _samples(setup: Setup, columns: list[str]) -> list[pd.DataFrame]:
    shared: dict[str, Any] = {
        "detector": DETECTORS["vh"],
        "particles": True,
        "cuts": ["n_leptons >= 2", "n_b >= 2"],
    }
    signal, background = (500, 2500) if setup.quick else (47_500, 600_000)
    simulations = Simulation("zh", signal, [120], **shared), Simulation("zbb", background, **shared)
    return [compute(generate(each), [*dict.fromkeys(columns), "weight"]) for each in simulations]


def _validated(data: stats.Dataset, variables: list[str], model: Any) -> stats.CrossValidation:
    validation = stats.cross_validate(
        data, variables, model, folds=FOLDS, min_background=MIN_BACKGROUND, jobs=1
    )
    # The scores are all that is needed back from the worker.
    return replace(validation, data=replace(data, table=data.table[[]]))


def _comparisons(
    region: str, results: dict[str, stats.CrossValidation], has_targets: bool
) -> Iterator[Measurement]:
    plain = results[PLAIN].max_sic
    counts = results[PLAIN].data.is_signal.sum(), (~results[PLAIN].data.is_signal).sum()
    note = f"{counts[0]:,} ZH and {counts[1]:,} Z+bb events"
    yield Measurement(
        f"{region}: maximum SIC of raw four-vectors", plain.value, "", plain.error, note=note
    )
    best_menu = max(MENUS, key=lambda name: results[name].max_sic.value)
    pairs = {
        "three learned, over raw": (PLAIN, LEARNED, 10),
        **{f"three of the menu {how}, over raw": (PLAIN, how, None) for how in MENUS},
        "three learned, over the better three of the menu": (best_menu, LEARNED, 0),
        "three learned, on top of the paper's ten": (TEN, TEN_AND_LEARNED, None),
    }
    for name, (before, after, least) in pairs.items():
        gain = stats.paired_gain(results[before], results[after])
        usual = stats.paired_gain(
            *(replace(results[each], min_background=USUAL_MINIMUM) for each in (before, after))
        ).max_sic_ratio
        yield Measurement(
            f"{region}: SIC gain of {name}",
            100 * (gain.max_sic_ratio.value - 1),
            "%",
            100 * gain.max_sic_ratio.error,
            at_least=least if has_targets else None,
            note=(
                f"{gain.before.max_sic.value:.2f} to {gain.after.max_sic.value:.2f}; "
                f"AUC {with_error(gain.auc.value, gain.auc.error, signed=True)}; with cuts down to "
                f"{USUAL_MINIMUM:g} events, {usual.value - 1:+.0%} ± {usual.error:.0%}"
            ),
        )
