"""Trained trees as plain arrays: quick to evaluate, and the same under any scikit-learn."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stats.base.compiling import compiled
from stats.base.estimates import Flags, Floats
from stats.classifiers.binning import bin_numbers

_BLOCK = 256
_PROBES = 128


@dataclass(frozen=True)
class BinnedBooster:
    """A booster that was trained on bin numbers, evaluated by scikit-learn's public method."""

    booster: Any
    edges: list[Floats]

    def __call__(self, events: Floats) -> Floats:
        """The log-odds of each row."""
        if not len(events):
            return np.zeros(0)
        numbers = [bin_numbers(x, edges) for x, edges in zip(events.T, self.edges, strict=True)]
        binned = np.where(np.isnan(events), np.nan, np.column_stack(numbers))
        return _raw_values(self.booster, binned)


@dataclass(frozen=True)
class Forest:
    """The nodes of all trees. A value above `threshold` goes to the second of `children`.

    A leaf is its own child, so every event can take `depth` steps without a branch.
    """

    roots: NDArray[np.uint32]
    column: NDArray[np.uint32]
    threshold: Floats
    missing_goes_right: Flags
    children: NDArray[np.uint32]
    value: Floats
    depth: int
    baseline: float

    @classmethod
    def checked(
        cls, booster: Any, edges: list[Floats], events: Floats, binned: Floats
    ) -> "Forest | BinnedBooster":
        """As `of`, or the booster itself if that does not reproduce its predictions.

        `of` reads private attributes, which any release of scikit-learn may change.
        The probes mix the training events' values at random, and have gaps in every column.
        """
        rng, columns = np.random.default_rng(0), np.arange(events.shape[1])
        rows = rng.integers(len(events), size=(_PROBES, len(columns)))
        gaps = np.where(rng.random(rows.shape) < 0.15, np.nan, 0)
        events, binned = events[rows, columns] + gaps, binned[rows, columns] + gaps
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            forest = cls.of(booster, edges)
            if np.allclose(forest(events), _raw_values(booster, binned), 1e-9, 1e-9):
                return forest
        return BinnedBooster(booster, edges)

    @classmethod
    def of(cls, booster: Any, edges: list[Floats]) -> "Forest":
        """From a histogram booster trained on bin numbers, and the bins' upper edges."""
        trees = [predictor.nodes for (predictor,) in booster._predictors]
        sizes = [len(tree) for tree in trees]
        nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
        children = (
            np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
        )
        leaves = np.flatnonzero(nodes["is_leaf"])
        children[leaves] = leaves[:, None]
        upper_edges = np.full((len(edges), 256), np.inf)
        for row, column_edges in zip(upper_edges, edges, strict=True):
            row[: len(column_edges)] = column_edges
        last_bin = np.minimum(nodes["num_threshold"], 255).astype(int)
        return cls(
            roots.astype(np.uint32),
            nodes["feature_idx"].astype(np.uint32),
            upper_edges[nodes["feature_idx"], last_bin],
            nodes["missing_go_to_left"] == 0,
            children.ravel().astype(np.uint32),
            nodes["value"].astype(float),
            int(nodes["depth"].max()),
            booster._baseline_prediction.item(),
        )

    def __call__(self, events: Floats) -> Floats:
        """The log-odds of each row."""
        # The arrays may come from a file, and compiled code checks no index.
        nodes = len(self.value)
        links = np.concatenate([self.roots, self.children])
        sizes = {len(self.column), len(self.threshold), len(self.missing_goes_right)}
        if not (
            sizes == {nodes}
            and len(self.children) == 2 * nodes > self.depth
            and links.dtype == self.column.dtype == np.uint32
            and links.max() < nodes
            and self.column.max() < events.shape[1]
        ):
            raise ValueError("the stored trees are damaged")
        arrays = self.column, self.threshold, self.missing_goes_right, self.children, self.value
        columns = np.require(events.T, float, "C").view()
        columns.flags.writeable = False  # One array type, so one compilation.
        return self.baseline + _sum_of_leaves(columns, self.roots, *arrays, self.depth)


def _raw_values(booster: Any, binned: Floats) -> Floats:
    """A classifier's log-odds, or a regressor's predictions."""
    return getattr(booster, "decision_function", booster.predict)(binned)


@compiled()
def _sum_of_leaves(
    columns: Floats,
    roots: NDArray[np.uint32],
    column: NDArray[np.uint32],
    threshold: Floats,
    missing_goes_right: Flags,
    children: NDArray[np.uint32],
    value: Floats,
    depth: int,
) -> Floats:
    total = np.zeros(columns.shape[1])
    at = np.empty(_BLOCK, np.uint32)
    for first in range(0, len(total), _BLOCK):
        size = min(_BLOCK, len(total) - first)
        for root in roots:
            for i in range(size):
                at[i] = root
            for _ in range(depth):
                for i in range(size):
                    node = at[i]
                    x = columns[column[node], np.uint64(first + i)]
                    right = (x > threshold[node]) | (np.isnan(x) & missing_goes_right[node])
                    at[i] = children[np.uint64(2 * node + right)]
            for i in range(size):
                total[first + i] += value[at[i]]
    return total
