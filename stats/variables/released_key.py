"""The key by which a checkpoint of version 1 knew its events and settings.

It was a hash of a pickle, so it depends on the modules that the classes had in release 0.3.0, and
on that release's way to spell the default leaf size.
"""

import pickle
from dataclasses import replace
from typing import Any

from joblib.hashing import NumpyHasher
from sklearn.base import clone

from stats.classifiers.boosting import DEFAULT_LEAF, BoostedTrees
from stats.classifiers.discriminants import BinnedLikelihood, Fisher
from stats.variables.trials import Trials

_MODULES: dict[type, str] = {
    Trials: "stats.trials",
    BoostedTrees: "stats.boosting",
    Fisher: "stats.discriminants",
    BinnedLikelihood: "stats.discriminants",
}


class _ReleasedHasher(NumpyHasher):
    def save(self, obj: Any) -> None:
        if isinstance(obj, type) and obj in _MODULES and id(obj) not in self.memo:
            self.write(pickle.GLOBAL + f"{_MODULES[obj]}\n{obj.__name__}\n".encode())
            self.memoize(obj)
        else:
            super().save(obj)


def released_key(trials: Trials) -> str:
    model = clone(trials.classifier)
    for each in (model, *model.get_params().values()):
        if isinstance(each, BoostedTrees) and each.min_leaf is None:
            each.min_leaf = DEFAULT_LEAF
    return _ReleasedHasher().hash(replace(trials, classifier=model))
