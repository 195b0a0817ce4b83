"""Boosted decision trees on scikit-learn's histogram boosting."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from stats.base.estimates import Flags, Floats
from stats.classifiers.binning import binned_inputs, quantile_edges
from stats.classifiers.forest import Forest
from stats.cuts.scanning import checked_weights

DEFAULT_LEAF = 30
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    # Small enough to train thousands of times.
    "search": {"trees": 50, "depth": 3, "learning_rate": 0.3, "bins": 63},
    # arXiv:1010.3698, sections 5 and 8, which give only the numbers of trees.
    "vh": {"trees": 400, "depth": 3, "learning_rate": 0.1},
    "vh-final": {"trees": 3000, "depth": 3, "learning_rate": 0.02},
    # arXiv:1706.02864, table 3. Twenty cut positions make 21 bins.
    "vbf": {"trees": 1000, "depth": 2, "learning_rate": 0.1, "bins": 21},
    "vbf-800": {"trees": 800, "depth": 2, "learning_rate": 0.1, "bins": 21},
}

NEGATIVE_WEIGHTS = (
    "Training cannot take negative weights, so it used each weight's size times the local mean "
    "sign, which keeps the distributions. Every figure uses the signed weights."
)


class BalancedClassifier(ClassifierMixin, BaseEstimator, ABC):
    """A two-class scikit-learn classifier that balances the classes and takes missing values."""

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """The second of the two sorted labels is the signal."""
        events, labels = validate_data(self, X, y, dtype=float, ensure_all_finite=False)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) != 2:
            raise ValueError(f"two classes are needed, but the labels hold {len(self.classes_)}")
        is_signal = labels == self.classes_[1]
        weights = checked_weights(sample_weight, len(labels), "training sample")
        weights = training_weights(events, is_signal, weights)
        rows = slice(None) if weights.all() else weights > 0
        self._learn(events[rows], is_signal[rows], weights[rows])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The log-odds of signal."""
        check_is_fitted(self)
        events = validate_data(
            self, X, reset=False, dtype=float, ensure_all_finite=False, ensure_min_samples=0
        )
        return self._log_odds(events)

    def predict_proba(self, X: ArrayLike) -> Floats:
        signal = expit(self.decision_function(X))
        return np.column_stack([1 - signal, signal])

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        signal = self.decision_function(X) > 0
        return self.classes_[signal.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    @abstractmethod
    def _learn(self, events: Floats, is_signal: Flags, weights: Floats) -> None: ...

    @abstractmethod
    def _log_odds(self, events: Floats) -> Floats: ...


class BoostedTrees(BalancedClassifier):
    """Gradient-boosted trees with at least `min_leaf` rows in a leaf, and no early stopping.

    By default a leaf has 30 rows, or half the effective events of the smaller class if those are
    fewer, so that a leaf can hold that class alone, and a heavy row counts as up to four.
    A `min_leaf` that is given is used as it is.
    """

    def __init__(
        self,
        trees: int = 300,
        depth: int = 4,
        learning_rate: float = 0.05,
        bins: int = 255,
        min_leaf: int | None = None,
    ) -> None:
        self.trees = trees
        self.depth = depth
        self.learning_rate = learning_rate
        self.bins = bins
        self.min_leaf = min_leaf

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """One of `PRESETS`, with any settings changed."""
        if name not in PRESETS:
            raise ValueError(f"no preset {name!r}; choose from {', '.join(PRESETS)}")
        return cls(**PRESETS[name]).set_params(**changes)

    def _learn(self, events: Floats, is_signal: Flags, weights: Floats) -> None:
        limits = {"trees": (1, 100_000), "depth": (1, 16), "bins": (2, 255)}
        if self.min_leaf is not None:
            limits["min_leaf"] = 1, 10**9
        for name, (low, high) in limits.items():
            if getattr(self, name) not in range(low, high + 1):
                raise ValueError(f"{name} must be a whole number from {low} to {high}")
        # scikit-learn's own binning sorts a weighted column once for every edge.
        edges = [quantile_edges(column, self.bins) for column in events.T]
        min_leaf = self.min_leaf
        if min_leaf is None:
            min_leaf = _default_leaf(is_signal, weights)
            if (copies := _copies(is_signal, weights)).max() > 1:
                events, is_signal = events.repeat(copies, axis=0), is_signal.repeat(copies)
                weights = (weights / copies).repeat(copies)
        binned = binned_inputs(events, edges)
        booster = HistGradientBoostingClassifier(
            max_iter=self.trees,
            max_depth=self.depth,
            max_leaf_nodes=None,
            learning_rate=self.learning_rate,
            min_samples_leaf=min_leaf,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=0,
        )
        booster.fit(binned, is_signal, sample_weight=weights)
        self.forest_ = Forest.checked(booster, edges, events, binned)

    def _log_odds(self, events: Floats) -> Floats:
        return self.forest_(events)


def _default_leaf(is_signal: Flags, weights: Floats) -> int:
    """Effective events, (Σw)²/Σw², count a few heavy rows as few, whatever the weights' scale."""
    classes = weights[is_signal], weights[~is_signal]
    effective = min(round(each.sum() ** 2 / (each @ each)) for each in classes)
    return int(np.clip(effective // 2, 1, DEFAULT_LEAF))


def _copies(is_signal: Flags, weights: Floats) -> NDArray[np.intp]:
    """The rows that each row counts as, because scikit-learn sizes a leaf by rows alone.

    The cap of four keeps at least eight different events in a leaf of 30.
    """
    mean = np.where(is_signal, weights[is_signal].mean(), weights[~is_signal].mean())
    return np.clip(weights // (4 * mean), 1, 4).astype(np.intp)


def training_weights(events: Floats, is_signal: Flags, weights: Floats) -> Floats:
    """Weights of mean 1, none negative, with equal sums for the two classes."""
    balanced = np.empty(len(weights))
    for side, name in ((is_signal, "signal"), (~is_signal, "background")):
        own = checked_weights(weights[side], side.sum(), f"{name} in training")
        if (own < 0).any():
            own = without_signs(events[side], own)
        balanced[side] = own * (len(weights) / 2 / own.sum())
    # Rounding hides the last digits, in which weights of another overall scale would differ.
    return balanced.astype(np.float32).astype(float)


def without_signs(events: Floats, weights: Floats) -> Floats:
    """Weights in which the negative ones have cancelled against their positive neighbours.

    Each becomes its size times the mean sign at that point (Nachman and Noll, arXiv:2505.03724).
    """
    positive, sizes = weights > 0, np.abs(weights)
    leaf = int(np.clip(len(weights) // 4, 1, 50))
    signs = BoostedTrees(60, 3, 0.15, 63, leaf).fit(events, positive, sizes)
    prior = np.log(sizes[positive].sum() / sizes[~positive].sum())
    return sizes * np.maximum(np.tanh((signs.decision_function(events) + prior) / 2), 1e-3)
