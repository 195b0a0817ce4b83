"""The simpler methods that boosted trees are compared with (arXiv:1010.3698, section 5)."""

import numpy as np

from stats.base.estimates import Flags, Floats, Indices
from stats.classifiers.binning import bin_numbers, quantile_edges
from stats.classifiers.boosting import BalancedClassifier


class Fisher(BalancedClassifier):
    """The linear discriminant. A missing value counts as the mean, and sets a flag of its own."""

    def _learn(self, events: Floats, is_signal: Flags, weights: Floats) -> None:
        present = np.isfinite(events)
        totals = weights @ present
        self.fill_ = weights @ np.where(present, events, 0) / np.where(totals > 0, totals, 1)
        self.flagged_ = ~present.all(axis=0)
        filled = self._filled(events)
        sides = is_signal, ~is_signal
        signal, background = (np.average(filled[side], 0, weights[side]) for side in sides)
        residuals = filled - np.where(is_signal[:, None], signal, background)
        scatter = residuals.T * weights @ residuals / weights.sum()
        # In units of each column's spread, so that only true collinearity is discarded.
        spread = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0), np.inf)
        scaled = scatter / np.outer(spread, spread) + 1e-9 * np.eye(len(spread))
        self.coef_ = np.linalg.solve(scaled, (signal - background) / spread) / spread
        self.intercept_ = float(-self.coef_ @ (signal + background) / 2)

    def _log_odds(self, events: Floats) -> Floats:
        return self._filled(events) @ self.coef_ + self.intercept_

    def _filled(self, events: Floats) -> Floats:
        present = np.isfinite(events)
        return np.hstack([np.where(present, events, self.fill_), ~present[:, self.flagged_]])


class BinnedLikelihood(BalancedClassifier):
    """s/(s + b) in the cells of a histogram of one or two variables; ½ in an empty cell.

    Each axis has `bins` bins of equal population, and one for missing values. By default that
    is the paper's 50, or fewer if a cell would hold under 100 events.
    """

    def __init__(self, bins: int | None = None) -> None:
        self.bins = bins

    def _learn(self, events: Floats, is_signal: Flags, weights: Floats) -> None:
        count, variables = events.shape
        if variables > 2:
            raise ValueError(f"the binned likelihood takes one or two variables, not {variables}")
        bins = self.bins or int(np.clip((count / 100) ** (1 / variables), 2, 50))
        self.edges_ = [quantile_edges(column, bins) for column in events.T]
        cell, cells = self._cells(events), np.prod(self._shape)
        # Half an event of each class keeps a sparse cell from looking pure.
        signal, background = (
            np.bincount(cell, weights * side, cells) + 0.5 for side in (is_signal, ~is_signal)
        )
        self.log_odds_ = np.log(signal / background)

    def _log_odds(self, events: Floats) -> Floats:
        return self.log_odds_[self._cells(events)]

    @property
    def _shape(self) -> list[int]:
        return [len(edges) + 2 for edges in self.edges_]

    def _cells(self, events: Floats) -> Indices:
        numbers = [bin_numbers(x, edges) for x, edges in zip(events.T, self.edges_, strict=True)]
        return np.ravel_multi_index(tuple(numbers), self._shape)
