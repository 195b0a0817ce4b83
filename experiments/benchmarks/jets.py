"""Formulas over a jet's particles: recovering known sums, and tagging beside a BDT."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

import observables
import stats
from dcsr import SymbolicClassifier, SymbolicRegressor
from dcsr.tables.arrays import Floats
from dcsr.tables.operators import wrap
from experiments.benchmarks.base.hww_trials import QUICK_BUDGET
from experiments.benchmarks.base.measurement import Measurement, Setup, timed

OPTIONS = ("problem", "time", "seed", "jobs")
FIELDS = ["particle_pt", "particle_eta", "particle_phi", "particle_charge"]
# The first jets of each file are for learning, and the others for the figures.
TRAINING_JETS, JETS_OF_A_SUM = 8000, 2000
MOST_NODES, SECONDS_TO_TAG, SECONDS_TO_RECOVER, SEEDS = 60, 240, 30, 3
_EXACT = 1e-9


class Jet:
    """One jet's particles in plain NumPy, so that the true values owe nothing to the kernels."""

    def __init__(self, *fields: Floats) -> None:
        self.pt, eta, phi, self.charge = (np.asarray(each, float) for each in fields)
        self.z = self.pt / self.pt.sum()
        axis = np.angle(self.z @ np.exp(1j * phi))
        self.dr = np.hypot(eta - self.z @ eta, wrap(phi - axis))
        self.pair_dr = np.hypot(eta - eta[:, None], wrap(phi - phi[:, None]))


@dataclass(frozen=True)
class Sum:
    """One that `is_blind` led to no change of the search."""

    truth: Callable[[Jet], float]
    unit: str = ""
    is_blind: bool = False


@dataclass(frozen=True)
class Task:
    """`goal` is the AUC of boosted trees on the `textbook` variables, in the reference figures."""

    background: str
    textbook: str
    goal: float


SUMS = {
    "girth": Sum(lambda it: it.z @ it.dr),
    "angularity": Sum(lambda it: it.z @ it.dr**0.5),
    "correlator": Sum(lambda it: it.z @ it.pair_dr**1.5 @ it.z / 2),
    "ptd": Sum(lambda it: np.sqrt(it.z @ it.z), is_blind=True),
    "jet-charge": Sum(lambda it: it.charge @ it.z**0.4, is_blind=True),
    "general-angularity": Sum(lambda it: it.z**0.7 @ it.dr**1.3, is_blind=True),
    "largest-kt": Sum(lambda it: max(it.pt * it.dr), "GeV", is_blind=True),
}
_BOOSTED = "nconstituents m d2 tau21 tau32"
TASKS = {
    "quark": Task("gluon", "nconstituents m girth ptd", 0.882),
    "w": Task("qcd", _BOOSTED, 0.930),
    "top": Task("qcd", _BOOSTED, 0.949),
}
PROBLEMS = [*SUMS, *TASKS, *(f"{name}-safe" for name in TASKS)]


def measure(setup: Setup) -> Iterator[Measurement]:
    if unknown := set(setup.problem) - set(PROBLEMS):
        raise ValueError(f"there is no problem {min(unknown)!r}; choose from {', '.join(PROBLEMS)}")
    # This loads the kernels for lists, so that no search's clock counts the compiler.
    _recovery(_jets(setup, "quark")[:64], SUMS["correlator"], QUICK_BUDGET)
    for name in setup.problem or (["girth", "quark"] if setup.quick else PROBLEMS):
        yield from _recovered(setup, name) if name in SUMS else _tagged(setup, name)


def _jets(setup: Setup, kind: str, shapes: str = "") -> pd.DataFrame:
    events = observables.read(setup.file(f"jets/{kind}.parquet"), units={"particle_pt": "GeV"})
    jets = events.table([*FIELDS, *(f"{name}_particles" for name in shapes.split())])
    return jets[::40] if setup.quick else jets


def _options(setup: Setup, seconds: float, seed: int = 0) -> dict[str, object]:
    budget = QUICK_BUDGET if setup.quick else {"max_time": setup.time or seconds}
    return {**budget, "random_state": (setup.seed or 0) + seed, "n_jobs": setup.workers}


def _recovered(setup: Setup, name: str) -> Iterator[Measurement]:
    jets, case = _jets(setup, "quark")[: 2 * JETS_OF_A_SUM], SUMS[name]
    trials = [
        _recovery(jets, case, _options(setup, SECONDS_TO_RECOVER, seed))
        for seed in range(1 if setup.quick else SEEDS)
    ]
    found, seconds, texts = zip(*trials, strict=True)
    yield Measurement(
        f"{name}{', blind' * case.is_blind}: seeds that recover it, of {len(found)}",
        sum(found),
        at_least=None if case.is_blind else len(found),
        note=f"median {np.median(seconds):.1f} s, longest {max(seconds):.1f} s; first: {texts[0]}",
        details={"formulas": texts, "recovered": found, "seconds": seconds},
    )


def _recovery(jets: pd.DataFrame, case: Sum, options: dict[str, object]) -> tuple[bool, float, str]:
    truth = np.array([case.truth(Jet(*row)) for row in jets.itertuples(index=False)])
    model, half = SymbolicRegressor(over="particle", target_unit=case.unit), len(jets) // 2
    _, seconds = timed(model.set_params(**options).fit, jets[:half], truth[:half])
    miss = np.max(abs(model.predict(jets[half:]) - truth[half:])) / truth.std()
    return bool(miss < _EXACT), seconds, str(model.formula_)


def _tagged(setup: Setup, name: str) -> Iterator[Measurement]:
    kind, _, safe = name.partition("-")
    task = TASKS[kind]
    signal, background = (_jets(setup, each, task.textbook) for each in (kind, task.background))
    jets = pd.concat([signal, background])
    is_signal, is_test = np.arange(len(jets)) < len(signal), jets.index >= TRAINING_JETS

    def area(model: SymbolicClassifier | stats.BoostedTrees, table: pd.DataFrame) -> stats.Estimate:
        score, truth = model.decision_function(table[is_test]), is_signal[is_test]
        return stats.auc(score[truth], score[~truth])

    if not safe:
        textbook = jets.drop(columns=FIELDS)
        trees = area(stats.BoostedTrees().fit(textbook[~is_test], is_signal[~is_test]), textbook)
        yield Measurement(f"{kind}: AUC of the textbook BDT", trees.value, error=trees.error)
    model = SymbolicClassifier(over="particle", irc_safe=bool(safe), max_size=MOST_NODES)
    model.set_params(**_options(setup, SECONDS_TO_TAG))
    start = time.perf_counter()
    model.fit(jets.loc[~is_test, FIELDS], is_signal[~is_test])
    note = f"{time.perf_counter() - start:.0f} s, {model.formula_.size} nodes: {model.formula_}"
    own = area(model, jets[FIELDS])
    goal = None if safe else task.goal
    yield Measurement(f"{name}: AUC of one formula", own.value, "", own.error, goal, note=note)
