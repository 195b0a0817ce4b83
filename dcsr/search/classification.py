"""The objective of a discriminant: trained on log-loss, chosen by maximum SIC or AUC."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from dcsr.kernels import layout
from dcsr.search.algebra import FRAME_SIZE, Frame
from dcsr.search.objectives import Objective
from dcsr.search.scoring import Lesson
from dcsr.tables.arrays import Floats, Indices

METRICS = ("auc", "sic")
# Beyond a cut that leaves fewer effective background events, SIC is mostly noise.
_LEAST_BACKGROUND = 25
_NUISANCE_DEGREE = 4
# A correlation of 0.1 with the nuisance costs a tenth of the figure of merit.
_CORRELATION_COST = 10


@dataclass
class Classification(Objective):
    """`target` is 1 for signal and 0 for background. `nuisance` is a mass to stay blind to."""

    frame: Frame = "fitted"
    reserved_size: int = -FRAME_SIZE
    tolerance: float = 0.001
    metric: str = "auc"
    nuisance: Floats | None = None

    def lesson(self, events: Indices, scale: float = 1.0) -> tuple[Indices, Lesson]:
        return events, Lesson(
            layout.LOGISTIC, self.target[events], self.shares(events), basis=self._basis(events)
        )

    def floor(self, events: Indices, precision: float, scale: float = 1.0) -> float:
        return 1e-4

    def demerit_on(self, events: Indices) -> Callable[[Floats], float]:
        is_signal, weight = self.target[events], self.weight[events]
        signal, background = weight * is_signal, weight * (1 - is_signal)
        basis = self._basis(events)
        if signal.sum() <= 0 or background.sum() <= 0:
            return lambda values: 0.0

        def demerit(values: Floats) -> float:
            merit = figure_of_merit(self.metric, values, signal, background)
            if basis is not None:
                ranks = _orthonormal(rankdata(values), abs(background), 1)
                correlations = basis @ (ranks[0] * abs(background)) / abs(background).sum()
                merit *= 1 - _CORRELATION_COST * float(correlations @ correlations)
            return -merit

        return demerit

    def _basis(self, events: Indices) -> Floats | None:
        if self.nuisance is None:
            return None
        background = abs(self.weight[events]) * (1 - self.target[events])
        return _orthonormal(rankdata(self.nuisance[events]), background, _NUISANCE_DEGREE)


def figure_of_merit(metric: str, values: Floats, signal: Floats, background: Floats) -> float:
    """The AUC or maximum SIC of cuts that keep high values, from each event's two weights."""
    _, level = np.unique(-values, return_inverse=True)
    kept_signal, kept_background, squares = (
        np.cumsum(np.bincount(level, each)) for each in (signal, background, background**2)
    )
    efficiency, acceptance = kept_signal / signal.sum(), kept_background / background.sum()
    if metric == "auc":
        return float(np.trapezoid(np.append(0, efficiency), np.append(0, acceptance)))
    # A small sample has to allow some cut, or every formula would tie at 1.
    least = min(_LEAST_BACKGROUND, kept_background[-1] ** 2 / squares[-1] / 4)
    is_sound = (kept_background > 0) & (kept_background**2 >= least * squares)
    return float(np.max(efficiency[is_sound] / np.sqrt(acceptance[is_sound]), initial=1.0))


def _orthonormal(ranks: Floats, weight: Floats, degree: int) -> Floats:
    """Polynomials in the ranks with no mean, unit variance and no correlation under the weights."""
    shares = weight / (weight.sum() or 1)
    rows = [np.ones(len(ranks))]
    for power in range(1, degree + 1):
        row = (2 * ranks / len(ranks) - 1) ** power
        for earlier in rows:
            row = row - earlier * np.sum(shares * row * earlier)
        size = np.sqrt(np.sum(shares * row**2))
        rows.append(row / size if size > 1e-6 else 0 * row)
    return np.array(rows[1:])
