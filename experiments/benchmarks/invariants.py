"""Recovering signed invariants and pairings of objects under the default settings."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from dcsr import SymbolicRegressor
from dcsr.search.running import load_kernels
from dcsr.tables.arrays import Floats
from experiments.benchmarks.base.hww_trials import QUICK_BUDGET, W_MASS
from experiments.benchmarks.base.measurement import Measurement, Setup
from observables import find_vectors
from observables.physics import kinematics
from observables.physics.kinematics import Momentum, delta_phi, transverse_cross

OPTIONS = ("problem",)
EVENTS, SEEDS = 4000, 5
ONE_SHORT_LINE = 60
# The RMS miss of the true values, as a share of their spread, that counts as recovered.
_EXACT, _UNDER_NOISE = 1e-6, 0.01
_TOP_PAIR = {"symmetric": [("l1", "l2"), ("b1", "b2")]}


@dataclass(frozen=True)
class Case:
    """`truth` takes the `objects`. A case that `is_blind` led to no change of the search."""

    objects: str
    truth: Callable[..., Floats]
    unit: str
    noise: float = 0.0
    declared: dict[str, Any] = field(default_factory=dict)
    is_blind: bool = True
    is_target: bool = False


def _minimax(l1: Momentum, l2: Momentum, b1: Momentum, b2: Momentum, _: Momentum) -> Floats:
    return np.minimum(np.maximum((l1 + b1).m, (l2 + b2).m), np.maximum((l1 + b2).m, (l2 + b1).m))


def _least_squares(l1: Momentum, l2: Momentum, b1: Momentum, b2: Momentum) -> Floats:
    return np.minimum(np.hypot((l1 + b1).m, (l2 + b2).m), np.hypot((l1 + b2).m, (l2 + b1).m))


def _nearest_w(*jets: Momentum) -> Floats:
    return np.min([abs((a + b).m - 80.4) for a, b in combinations(jets, 2)], axis=0)


def _mass_gap(a: Momentum, b: Momentum, c: Momentum, d: Momentum) -> Floats:
    pairings = ((a + b, c + d), (a + c, b + d), (a + d, b + c))
    return np.min([abs(first.m - second.m) for first, second in pairings], axis=0)


CASES = {
    "cross-product": Case("j1 j2", transverse_cross, "GeV**2", 0.1, is_blind=False, is_target=True),
    "triple-product": Case(
        "l1 l2 j1 met",
        lambda *p: kinematics.triple_product(*p[:3]),
        "GeV**3",
        is_blind=False,
        is_target=True,
    ),
    "minimax": Case(
        "l1 l2 b1 b2 met", _minimax, "GeV", declared=_TOP_PAIR, is_blind=False, is_target=True
    ),
    "ordered-angle": Case(
        "j1 j2 a1 a2", lambda a, b, *_: (a.y - b.y) * np.sin(delta_phi(a, b)), "", 0.1
    ),
    "epsilon": Case(
        "l1 l2 b1 b2",
        lambda *p: kinematics.epsilon(*p) / (p[0] + p[1]).m ** 2,
        "GeV**2",
        declared={"parity": "odd"},
    ),
    "drell-yan": Case(
        "l1 l2 met", lambda a, b, _: 1 + kinematics.collins_soper(a, b) ** 2, "", 0.1
    ),
    "recoil": Case("l1 l2 met", lambda a, b, q: transverse_cross(a + b, q) / (a + b).pt, "GeV"),
    "least-squares-pairing": Case("l1 l2 b1 b2", _least_squares, "GeV", declared=_TOP_PAIR),
    "nearest-w": Case(
        "j1 j2 j3",
        _nearest_w,
        "GeV",
        declared={"symmetric": [("j1", "j2", "j3")], "constants": W_MASS},
    ),
    "four-jets": Case(
        "j1 j2 j3 j4",
        _mass_gap,
        "GeV",
        declared={"symmetric": [("j1", "j2", "j3", "j4")]},
        is_blind=False,
    ),
}


def measure(setup: Setup) -> Iterator[Measurement]:
    if unknown := set(setup.problem) - CASES.keys():
        raise ValueError(f"there is no problem {min(unknown)!r}; choose from {', '.join(CASES)}")
    load_kernels()
    for name in setup.problem or list(CASES)[: 3 if setup.quick else None]:
        case = CASES[name]
        trials = [_trial(case, seed, setup.quick) for seed in range(1 if setup.quick else SEEDS)]
        found, proportional, seconds, texts = zip(*trials, strict=True)
        yield Measurement(
            f"{name}{', blind' * case.is_blind}: seeds that recover it, of {len(found)}",
            sum(found),
            at_least=len(found) if case.is_target and not case.noise else None,
            note=f"median {np.median(seconds):.1f} CPU s; seed 0: {texts[0]}",
            details={"formulas": texts, "recovered": found, "seconds": seconds},
        )
        if case.noise:
            # The events fix a factor only to about 1%, so the right form may miss the bound above.
            least = len(found) if case.is_target else None
            yield Measurement("Seeds that give a multiple of it", sum(proportional), at_least=least)
        if name == "minimax":
            longest = max(map(len, texts))
            yield Measurement("Its longest text", longest, "characters", at_most=ONE_SHORT_LINE)


def _trial(case: Case, seed: int, is_quick: bool) -> tuple[bool, bool, float, str]:
    rng = np.random.default_rng(seed)
    (training, target), (test, truth) = _events(case, rng), _events(case, rng)
    options = {"vectors": find_vectors(training.columns), "target_unit": case.unit, **case.declared}
    model = SymbolicRegressor(
        random_state=seed, n_jobs=1, **options, **(QUICK_BUDGET if is_quick else {})
    )
    start = time.process_time()
    model.fit(training, target * rng.normal(1, case.noise, EVENTS))
    values = model.predict(test)
    factors = 1, values @ truth / (values @ values)
    miss, rest = (np.sqrt(np.mean((it * values - truth) ** 2)) / truth.std() for it in factors)
    is_found = bool(miss < (_UNDER_NOISE if case.noise else _EXACT))
    return is_found, bool(rest < _EXACT), time.process_time() - start, str(model.formula_)


def _events(case: Case, rng: np.random.Generator) -> tuple[pd.DataFrame, Floats]:
    """Independent objects, with masses for the jets, and the true values."""
    columns: dict[str, Floats] = {}
    momenta = []
    for name in case.objects.split():
        pt, phi = 20 + rng.exponential(40, EVENTS), rng.uniform(-np.pi, np.pi, EVENTS)
        px, py, pz = pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(rng.normal(0, 1.2, EVENTS))
        mass = rng.uniform(4, 15, EVENTS) * (name[0] in "jb")
        momenta.append(Momentum(px, py, pz, np.sqrt(pt**2 + pz**2 + mass**2)))
        axes = ("x", "y") if name == "met" else ("px", "py", "pz", "e")
        columns |= {f"{name}_{it}": v for it, v in zip(axes, momenta[-1].components, strict=False)}
    table = pd.DataFrame(columns)
    table.attrs["units"] = dict.fromkeys(table, "GeV")
    return table, case.truth(*momenta)
