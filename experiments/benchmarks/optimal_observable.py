"""The share of the optimal observable's information on a coupling that one formula reaches."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import stats
from dcsr import OptimalObservable
from dcsr.search.running import load_kernels
from experiments.benchmarks.base.coupling_toys import REWEIGHTED, TOYS
from experiments.benchmarks.base.measurement import Measurement, Setup, timed
from stats.base.estimates import mean_of_trials

OPTIONS = ("problem",)
_SEEDS, _GENERATIONS, _EVENTS, _TEST_EVENTS = 5, 40, 50_000, 200_000
_REFERENCES = {
    "optimal": "the optimal observable's own histogram",
    "trees": "boosted trees",
    "input": "the best single input",
}


def measure(setup: Setup) -> Iterator[Measurement]:
    """Each seed draws its own events. The search sees only the inputs and the three weights.

    On the test events, the known optimal observable stands in for the noisy joint score. Both
    have the same mean at given inputs, so the share is the same, with a smaller error.
    """
    if unknown := set(setup.problem) - set(TOYS):
        raise ValueError(f"there is no toy {min(unknown)!r}; choose from {', '.join(TOYS)}")
    sizes = (2, 2, 2000, 2000) if setup.quick else (_SEEDS, _GENERATIONS, _EVENTS, _TEST_EVENTS)
    load_kernels()
    for name in setup.problem or TOYS:
        trials = pd.DataFrame([_trial(name, seed, *sizes[1:]) for seed in range(sizes[0])])
        shares, worst = trials["share"].to_numpy(), trials.loc[trials["share"].idxmin()]
        note = f"median of {trials['nodes'].median():g} nodes in {trials['seconds'].median():.1f} s"
        mean, details = mean_of_trials(shares), {"trials": trials.to_dict("records")}
        title = f"{name}: share of the optimal information"
        yield Measurement(
            f"{title}, mean", mean.value, error=mean.error, note=note, details=details
        )
        goal = {"error": worst["error"], "at_least": 0.95, "note": worst["formula"]}
        yield Measurement(f"{title}, worst of {len(shares)} seeds", worst["share"], **goal)
        for column, what in _REFERENCES.items():
            mean = mean_of_trials(trials[column].to_numpy())
            yield Measurement(f"{title}, {what}", mean.value, error=mean.error)


def _trial(name: str, seed: int, generations: int, events: int, tested: int) -> dict[str, object]:
    rng = np.random.default_rng(seed)
    training, test = (TOYS[name](count, rng) for count in (events, tested))
    model = OptimalObservable(
        reweighted=REWEIGHTED, generations=generations, random_state=seed, n_jobs=1
    )
    _, seconds = timed(model.fit, training.table)
    both = pd.concat([training.table, test.table], ignore_index=True)
    scores = stats.reweighting(both, REWEIGHTED, both["weight"]).scores
    is_test = np.arange(len(both)) >= len(training.table)
    trees = stats.tree_ceiling(model.leaves(both), scores, is_test, both["weight"], loss="squared")

    def share(values: object) -> stats.Estimate:
        found = stats.coupling_information(np.asarray(values), test.optimal, test.table["weight"])
        return found.share_of_bound

    own = share(model.formula_(test.table))
    return {
        "share": own.value,
        "error": own.error,
        "optimal": share(test.optimal).value,
        "trees": share(trees).value,
        "input": max(share(test.table[it]).value for it in model.inputs_),
        "nodes": model.formula_.size,
        "seconds": seconds,
        "formula": str(model.formula_),
    }
