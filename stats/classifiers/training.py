"""Fitting any scikit-learn classifier to weighted events, and its score from −1 to 1."""

import inspect
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from threadpoolctl import ThreadpoolController

from dcsr.tables.frames import with_totals
from stats.base.estimates import Flags, Floats
from stats.classifiers.boosting import BalancedClassifier, BoostedTrees, training_weights

_thread_pools = cache(ThreadpoolController)


def train(
    classifier: Any, inputs: pd.DataFrame, is_signal: Flags, weights: Floats, seed: int
) -> Any:
    """A fitted copy of the classifier, or of the default boosted trees if it is None.

    It gets the DataFrame and balanced, non-negative weights. If it takes no weights, events are
    drawn in proportion to theirs. If it takes no missing values, they are filled and flagged.
    """
    model = BoostedTrees() if classifier is None else clone(classifier)
    if (
        not isinstance(model, BalancedClassifier | Pipeline)
        and (infinite := np.isinf(inputs).any()).any()
    ):
        raise ValueError(f"{model} cannot take the infinite values in {infinite.idxmax()!r}")
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    model.set_params(**dict.fromkeys(unseeded, seed))
    # Folds and candidates run side by side, and OpenMP threads would fight over the same cores.
    with _thread_pools().limit(limits=1, user_api="openmp"):
        weights = training_weights(with_totals(inputs, inputs).to_numpy(), is_signal, weights)
        if not isinstance(model, Pipeline) and len(steps := steps_for(model)) > 1:
            model = make_pipeline(*steps)
        takers = _weight_arguments(model)
        if not _weight_arguments(model[-1] if isinstance(model, Pipeline) else model):
            rows = np.random.default_rng(seed).choice(
                len(weights), len(weights), p=weights / weights.sum()
            )
            return model.fit(inputs.iloc[rows], is_signal[rows].astype(int))
        return model.fit(inputs, is_signal.astype(int), **dict.fromkeys(takers, weights))


def steps_for(classifier: Any) -> list[Any]:
    """The classifier, after the steps that it needs if it takes no missing values."""
    if get_tags(classifier).input_tags.allow_nan:
        return [classifier]
    filler = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    return [filler, StandardScaler(), classifier]


def score(model: Any, inputs: pd.DataFrame) -> Floats:
    """2p − 1, where p is the probability of signal if the classes were equally common."""
    with _thread_pools().limit(limits=1, user_api="openmp"):
        if hasattr(model, "predict_proba"):
            return 2 * model.predict_proba(inputs)[:, 1].astype(float) - 1
        return np.tanh(model.decision_function(inputs) / 2)


def _weight_arguments(model: Any) -> list[str]:
    """The keywords that pass weights to the model, or to each of its steps that takes them."""
    if isinstance(model, Pipeline):
        steps = [(name, step) for name, step in model.steps if hasattr(step, "fit")]
        return [f"{name}__{key}" for name, step in steps for key in _weight_arguments(step)]
    arguments = inspect.getfullargspec(inspect.unwrap(model.fit))
    takes = "sample_weight" in arguments.args + arguments.kwonlyargs or arguments.varkw
    return ["sample_weight"] if takes else []
